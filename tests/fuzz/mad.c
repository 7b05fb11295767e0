/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The agents behind QP1, which on RoCE anyone can reach: the CM with a listener, the PMA, the SA.
 */
#include <infiniband/umad_types.h>

#include "../unit/mgmt_rig.h"
#include "fuzz.h"
#include "mgmt/cm.h"

#define MAX_MADS 8
#define PAUSE_UNIT (100 * NS_PER_MS)
#define PEER_LID 2
#define PEER_QPN 0x11

struct listener {
	struct mad_agent agent;
	struct cm *cm;
	struct cm_id *taken[MAX_MADS];
	size_t taken_count;
};

static void receive_mad(struct mad_agent *agent, const struct mad_message *message)
{
	cm_receive(container_of(agent, struct listener, agent)->cm, message);
}

static void send_nowhere(void *context, struct port *port, const struct mad_address *to,
			 const uint8_t mad[CM_MAD_SIZE])
{
}

static enum cm_verdict take_request(void *context, struct cm_id *id,
				    const struct cm_message *message)
{
	struct listener *listener = context;

	id->owner = listener;
	listener->taken[listener->taken_count++] = id;
	return CM_VERDICT_TAKEN;
}

static void ignore_event(struct cm_id *id, enum cm_event event, const struct cm_message *message)
{
}

/* Chance alone would seldom get past the header, so the input picks a sound one and damages it. */
static void take_mad(struct input *input, union mad *mad)
{
	static const struct {
		uint8_t mgmt_class, class_version, method;
	} kinds[] = {
		{ UMAD_CLASS_CM, CM_CLASS_VERSION, UMAD_METHOD_SEND },
		{ UMAD_CLASS_PERF_MGMT, 1, UMAD_METHOD_GET },
		{ UMAD_CLASS_PERF_MGMT, 1, UMAD_METHOD_SET },
		{ UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_METHOD_GET },
		{ UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_METHOD_SET },
		{ UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_SA_METHOD_GET_TABLE },
		{ UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_SA_METHOD_DELETE },
	};
	const size_t kind = input_byte(input) % ARRAY_SIZE(kinds);

	memset(mad, 0, sizeof(*mad));
	mad->header = (struct umad_hdr){
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = kinds[kind].mgmt_class,
		.class_version = kinds[kind].class_version,
		.method = kinds[kind].method,
		.attr_id = htobe16(input_byte(input)),
	};
	input_take(input, &mad->header + 1,
		   input_byte(input) % (MAD_SIZE - sizeof(mad->header) + 1));
	input_damage(input, mad, sizeof(*mad));
}

/* The first host's port of either link layer, or the subnet manager's. */
static struct port *take_port(struct input *input, const struct rig *rig)
{
	const struct host *host = rig->fabric->hosts[0];
	const size_t choice = input_byte(input) % (host->adapter_count + 1);

	if (choice < host->adapter_count)
		return &host->adapters[choice]->ports[1];
	return port_end_port(host->adapters[0]->ports[1].peer);
}

static void deliver(struct input *input, struct rig *rig)
{
	struct port *port = take_port(input, rig);
	union mad mad;
	struct ib_packet packet = {
		.address = { .slid = PEER_LID, .dlid = port->lid },
		.opcode = IB_OPCODE_UD_SEND_ONLY,
		.pkey = IB_DEFAULT_PKEY,
		.dest_qpn = MAD_GSI_QPN,
		.source_qpn = MAD_GSI_QPN,
		.qkey = UMAD_QKEY,
		.payload = mad.bytes,
		.payload_length = sizeof(mad),
	};

	if (port->node->is_ethernet) {
		packet.address = (struct ib_address){
			.network = IB_NETWORK_ROCE_V2,
			.has_grh = true,
			.sgid.raw = { 0x20, 0x01, 0x0d, 0xb8, [15] = 1 },
			.dgid = gid_from_ip(&port->ipv6),
		};
	}
	take_mad(input, &mad);
	mgmt_receive(rig->mgmt, port, &packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct listener listener = {
		.agent = { .mgmt_class = UMAD_CLASS_CM,
			   .class_version = CM_CLASS_VERSION,
			   .receive = receive_mad },
	};
	const struct cm_hooks hooks = { &listener, send_nowhere, take_request, ignore_event };
	const struct cm_offer offer = { .qpn = PEER_QPN };
	struct input input = { data, size };

	mgmt_rig_command(rig, "node node1 link-layer=both");
	mad_agent_take_method(&listener.agent, UMAD_METHOD_SEND);
	assert_int_equal(mad_agent_register(rig->mgmt, &listener.agent), 0);
	listener.cm = cm_create(&rig->timers, rig->journal, &hooks, 1);

	for (int count = 0; input.size && count < MAX_MADS; count++) {
		deliver(&input, rig);
		if (listener.taken_count && input_byte(&input) % 2)
			cm_accept(listener.taken[listener.taken_count - 1], &offer, NULL);
		rig_run(rig, input_byte(&input) * PAUSE_UNIT);
	}

	for (size_t i = 0; i < listener.taken_count; i++)
		cm_release(listener.taken[i]);
	mad_agent_unregister(&listener.agent);
	cm_destroy(listener.cm);
	mgmt_rig_destroy(rig);
	return 0;
}
