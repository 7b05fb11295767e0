/* SPDX-License-Identifier: BSD-2-Clause */
/* The built-in SA, the client that rdma_cm asks it with, and RMPP between the two ends. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/random.h"
#include "fabric/forward.h"
#include "fabric/port.h"
#include "mgmt/sa_client.h"
#include "mgmt_rig.h"

#define NO_OUTCOME 1
#define VENDOR_CLASS 0x30

#define JOIN_COMPONENTS                                                                            \
	(UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |                             \
	 UMAD_SA_MCM_COMP_MASK_JOIN_STATE)
#define CREATE_COMPONENTS                                                                          \
	(JOIN_COMPONENTS | UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_PKEY |               \
	 UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL |                             \
	 UMAD_SA_MCM_COMP_MASK_TCLASS)

struct outcome {
	int status;
	struct ibv_path_record path;
	uint16_t mlid;
	struct sa_membership *membership;
};

static union ibv_gid gid_of(const struct rig *rig, const char *name)
{
	struct gid_entry entry;

	assert_int_equal(port_get_gid(mgmt_rig_port(rig, name), 0, &entry), 0);
	return entry.gid;
}

static void path_found(void *context, int status, const struct ibv_path_record *path)
{
	struct outcome *outcome = context;

	outcome->status = status;
	if (path)
		outcome->path = *path;
}

static struct outcome look_up(struct rig *rig, const char *to, struct ibv_path_record wanted,
			      uint64_t components)
{
	struct outcome outcome = { .status = NO_OUTCOME };
	struct sa_query *query;

	wanted.sgid = gid_of(rig, "node1");
	wanted.dgid = gid_of(rig, to);
	assert_int_equal(sa_query_path(rig->mgmt, mgmt_rig_port(rig, "node1"), &wanted,
				       components | SA_PATH_SGID | SA_PATH_DGID, NS_PER_SECOND,
				       path_found, &outcome, &query),
			 0);
	rig_run(rig, NS_PER_SECOND);
	return outcome;
}

static struct outcome look_up_any(struct rig *rig, const char *to)
{
	return look_up(rig, to, (struct ibv_path_record){ 0 }, 0);
}

static void a_path_is_as_good_as_its_weakest_link(void **state)
{
	struct rig *rig = mgmt_rig_create("leaf-spine:2x2x1", true);
	struct port *uplink = mgmt_rig_port(rig, "node3")->peer + 2;
	struct ibv_path_record path;

	mgmt_rig_command(rig, "link %s speed=ddr mtu=1024", port_name(uplink).text);
	path = look_up_any(rig, "node2").path;
	assert_int_equal(path.rate, sa_exactly(IBV_RATE_200_GBPS));
	assert_int_equal(path.mtu, sa_exactly(IBV_MTU_4096));
	path = look_up_any(rig, "node3").path;
	assert_int_equal(be16toh(path.dlid), mgmt_rig_port(rig, "node3")->lid);
	assert_int_equal(path.rate, sa_exactly(IBV_RATE_20_GBPS));
	assert_int_equal(path.mtu, sa_exactly(IBV_MTU_1024));
	mgmt_rig_destroy(rig);
}

static void selectors_lower_a_path_but_never_raise_it(void **state)
{
	const uint64_t components = SA_PATH_RATE_SELECTOR | SA_PATH_RATE;
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct ibv_path_record wanted = { 0 };

	wanted.rate = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_LESS_THAN, IBV_RATE_40_GBPS);
	assert_int_equal(look_up(rig, "node2", wanted, components).path.rate,
			 sa_exactly(IBV_RATE_30_GBPS));
	wanted.rate =
		umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_GREATER_THAN, IBV_RATE_200_GBPS);
	assert_int_equal(look_up(rig, "node2", wanted, components).status, -EINVAL);
	wanted.rate = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_GREATER_THAN,
						   UMAD_SA_RATE_MTU_PKT_LIFE_MASK);
	assert_int_equal(look_up(rig, "node2", wanted, components).status, -EINVAL);
	mgmt_rig_destroy(rig);
}

static void a_path_needs_a_shared_partition_and_a_live_port(void **state)
{
	const uint16_t limited[PORT_PKEY_TABLE_LENGTH] = { 0x7fff };
	const uint16_t storage[PORT_PKEY_TABLE_LENGTH] = { 0x7fff, 0x8002 };
	struct rig *rig = mgmt_rig_create("star:4", true);

	port_set_pkeys(rig->fabric, mgmt_rig_port(rig, "node1"), storage);
	port_set_pkeys(rig->fabric, mgmt_rig_port(rig, "node2"), storage);
	port_set_pkeys(rig->fabric, mgmt_rig_port(rig, "node3"), limited);
	assert_int_equal(be16toh(look_up_any(rig, "node2").path.pkey), 0x8002);
	assert_int_equal(look_up_any(rig, "node3").status, -EINVAL);
	assert_int_equal(look_up_any(rig, "node4").status, 0);
	mgmt_rig_command(rig, "link node4 state=down");
	assert_int_equal(look_up_any(rig, "node4").status, -EINVAL);
	mgmt_rig_destroy(rig);
}

static void look_ups_suffer_with_the_sm(void **state)
{
	struct rig *rig = mgmt_rig_create("star:2", true);

	mgmt_rig_command(rig, "sm delay=500ms");
	assert_int_equal(look_up_any(rig, "node2").status, 0);
	mgmt_rig_command(rig, "sm delay=2s");
	assert_int_equal(look_up_any(rig, "node2").status, -ETIMEDOUT);
	mgmt_rig_command(rig, "sm reset loss=1");
	assert_int_equal(look_up_any(rig, "node2").status, -ETIMEDOUT);
	mgmt_rig_command(rig, "sm loss=0.3");
	assert_int_equal(look_up_any(rig, "node2").status, 0);
	mgmt_rig_command(rig, "sm reset stop");
	assert_int_equal(look_up_any(rig, "node2").status, -EINVAL);
	assert_non_null(journal_find(rig->journal, "no subnet manager runs there"));
	mgmt_rig_destroy(rig);
}

static void tables_have_a_record_for_each_thing(void **state)
{
	/* fat-tree:4 has 16 hosts, 20 switches of 4 ports, and 48 cables. */
	static const struct {
		uint16_t attribute;
		size_t count;
	} tables[] = {
		{ UMAD_SA_ATTR_NODE_REC, 36 },	     { UMAD_SA_ATTR_PORT_INFO_REC, 116 },
		{ UMAD_SA_ATTR_LINK_REC, 96 },	     { UMAD_SA_ATTR_SWITCH_INFO_REC, 20 },
		{ UMAD_SA_ATTR_LINEAR_FT_REC, 20 },  { UMAD_SA_ATTR_SM_INFO_REC, 1 },
		{ UMAD_SA_ATTR_PATH_REC, 36 * 36 },  { UMAD_SA_ATTR_MCMEMBER_REC, 1 },
		{ UMAD_SA_ATTR_SLVL_REC, 16 + 500 }, { UMAD_SA_ATTR_SERVICE_REC, 0 },
	};
	struct rig *rig = mgmt_rig_create("fat-tree:4", true);
	struct port *port = mgmt_rig_port(rig, "node1");

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		assert_int_equal(rig_ask_sa(rig, port, UMAD_SA_METHOD_GET_TABLE,
					    tables[i].attribute, 0, NULL, 0),
				 0);
		assert_int_equal(rig_record_count(rig), tables[i].count);
	}
	assert_int_equal(rig_ask_sa(rig, port, UMAD_METHOD_GET, UMAD_SA_ATTR_NODE_REC, 0, NULL, 0),
			 SA_STATUS(UMAD_SA_STATUS_TOO_MANY_RECORDS));
	mgmt_rig_destroy(rig);
}

static void what_the_sa_lacks_is_refused_and_not_advertised(void **state)
{
	static const struct {
		uint8_t method;
		uint16_t attribute;
		int status;
	} requests[] = {
		{ UMAD_SA_METHOD_GET_MULTI, UMAD_SA_ATTR_MULTI_PATH_REC,
		  UMAD_STATUS_METHOD_NOT_SUPPORTED },
		{ UMAD_SA_METHOD_GET_TRACE_TABLE, UMAD_SA_ATTR_PATH_REC,
		  UMAD_STATUS_METHOD_NOT_SUPPORTED },
		{ UMAD_METHOD_GET, UMAD_SA_ATTR_MULTI_PATH_REC, UMAD_STATUS_ATTR_NOT_SUPPORTED },
		{ UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_TRACE_REC,
		  UMAD_STATUS_ATTR_NOT_SUPPORTED },
	};
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct port *port = mgmt_rig_port(rig, "node1");

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		assert_int_equal(rig_ask_sa(rig, port, requests[i].method, requests[i].attribute, 0,
					    NULL, 0),
				 requests[i].status);

	assert_int_equal(
		rig_ask_sa(rig, port, UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO, 0, NULL, 0), 0);
	assert_false(mad_get(rig_record(rig, 0), CLASS_PORT_INFO_CAPABILITIES) &
		     (UMAD_SA_CAP_MASK_IS_MULTIPATH_SUP | UMAD_SA_CAP_MASK_IS_SUBNET_OPT_REC_SUP));
	mgmt_rig_destroy(rig);
}

static void joined(void *context, int status, const struct umad_sa_mcmember_record *record)
{
	struct outcome *outcome = context;

	outcome->status = status;
	if (record)
		outcome->mlid = be16toh(record->mlid);
}

static void join(struct rig *rig, const char *host, uint8_t group, uint8_t join_state,
		 uint64_t components, struct outcome *outcome)
{
	struct umad_sa_mcmember_record wanted;

	sa_broadcast_record(mgmt_rig_port(rig, host), IB_DEFAULT_PKEY, &wanted);
	wanted.mgid[15] = group;
	umad_sa_mcm_set_join_state(&wanted, join_state);
	outcome->status = NO_OUTCOME;
	assert_int_equal(sa_join(rig->mgmt, mgmt_rig_port(rig, host), &wanted, components, joined,
				 outcome, &outcome->membership),
			 0);
	assert_int_equal(outcome->status, NO_OUTCOME);
	rig_run(rig, NS_PER_MS);
}

static void join_fully(struct rig *rig, const char *host, uint8_t group, struct outcome *outcome)
{
	join(rig, host, group, UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER, CREATE_COMPONENTS, outcome);
	assert_int_equal(outcome->status, 0);
}

static void leave(struct rig *rig, struct outcome *outcome)
{
	sa_leave(outcome->membership);
	rig_run(rig, NS_PER_MS);
}

/* Sends one packet to @mlid, and returns the set of other hosts that got it. None gets two. */
static uint64_t multicast(struct rig *rig, const char *host, uint16_t mlid)
{
	struct port *source = mgmt_rig_port(rig, host);
	struct ib_packet packet = {
		.address = { .slid = source->lid,
			     .dlid = mlid,
			     .has_grh = true,
			     .dgid.raw = { 0xff } },
		.opcode = IB_OPCODE_UD_SEND_ONLY,
		.pkey = IB_DEFAULT_PKEY,
		.dest_qpn = IB_MULTICAST_QPN,
	};
	uint64_t receivers = 0;

	memset(rig->datagrams, 0, rig->fabric->node_count * sizeof(*rig->datagrams));
	fabric_send(rig->fabric, source, &packet);
	for (size_t i = 0; i < rig->fabric->host_count; i++) {
		const struct node *adapter = rig->fabric->hosts[i]->adapters[0];

		assert_in_range(rig->datagrams[adapter->index], 0, 1);
		if (adapter != source->node)
			receivers |= (uint64_t)rig->datagrams[adapter->index] << i;
	}
	return receivers;
}

static void a_group_reaches_exactly_its_members(void **state)
{
	struct rig *rig = mgmt_rig_create("torus:3x3x3", true);
	struct outcome members[27] = { 0 };
	struct random random = { 3 };
	struct outcome sender;
	uint64_t expected = 0;

	join(rig, "node1", 1, UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER, CREATE_COMPONENTS,
	     &sender);
	for (int round = 0; round < 200; round++) {
		size_t i = 1 + random_below(&random, ARRAY_SIZE(members) - 1);

		expected ^= 1ULL << i;
		if (expected & 1ULL << i)
			join_fully(rig, rig->fabric->hosts[i]->name, 1, &members[i]);
		else
			leave(rig, &members[i]);
		if (round % 20 == 0)
			mgmt_rig_command(rig, "link sw%d:2 state=down", 1 + round / 20);
		assert_int_equal(multicast(rig, "node1", sender.mlid), expected);
		if (expected & 1ULL << i)
			assert_int_equal(multicast(rig, rig->fabric->hosts[i]->name, sender.mlid),
					 expected & ~(1ULL << i));
	}
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		if (expected & 1ULL << i)
			leave(rig, &members[i]);
	}
	leave(rig, &sender);
	assert_int_equal(rig_ask_sa(rig, mgmt_rig_port(rig, "node1"), UMAD_SA_METHOD_GET_TABLE,
				    UMAD_SA_ATTR_MCMEMBER_REC, 0, NULL, 0),
			 0);
	assert_int_equal(rig_record_count(rig), 1);
	mgmt_rig_destroy(rig);
}

static void joins_are_counted_and_outlive_the_sm_and_the_link(void **state)
{
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct outcome sender, first, second;

	join_fully(rig, "node1", 1, &sender);
	join_fully(rig, "node2", 1, &first);
	join_fully(rig, "node2", 1, &second);
	leave(rig, &first);
	assert_int_equal(multicast(rig, "node1", sender.mlid), 2);

	mgmt_rig_command(rig, "sm stop");
	mgmt_rig_command(rig, "sm start");
	rig_run(rig, NS_PER_MS);
	assert_int_equal(multicast(rig, "node1", sender.mlid), 2);
	mgmt_rig_command(rig, "link node2 state=down");
	mgmt_rig_command(rig, "link node2 state=up");
	rig_run(rig, NS_PER_MS);
	assert_int_equal(multicast(rig, "node1", sender.mlid), 2);
	assert_int_equal(second.status, 0);

	leave(rig, &second);
	assert_int_equal(multicast(rig, "node1", sender.mlid), 0);
	leave(rig, &sender);
	mgmt_rig_destroy(rig);
}

static void a_member_hears_when_its_group_gets_another_lid(void **state)
{
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct outcome first, second;

	join_fully(rig, "node1", 1, &first);
	join_fully(rig, "node1", 2, &second);
	leave(rig, &first);
	mgmt_rig_command(rig, "sm stop");
	mgmt_rig_command(rig, "sm start");
	rig_run(rig, NS_PER_MS);
	assert_int_equal(second.status, -ENETRESET);
	leave(rig, &second);
	mgmt_rig_destroy(rig);
}

static void a_refused_join_is_explained(void **state)
{
	static const struct {
		uint8_t group;
		uint8_t join_state;
		const char *reason;
	} cases[] = {
		{ 1, UMAD_SA_MCM_JOIN_STATE_NON_MEMBER, "only a full member can create it" },
		{ 1, UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER, "creating it takes a Q_Key" },
		{ 0xff, UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER, "the port is slower than the group" },
	};
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct outcome outcome;

	mgmt_rig_command(rig, "link node1 width=1x speed=sdr");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		join(rig, "node1", cases[i].group, cases[i].join_state, JOIN_COMPONENTS, &outcome);
		assert_int_equal(outcome.status, -EINVAL);
		assert_non_null(journal_find(rig->journal, cases[i].reason));
		leave(rig, &outcome);
	}
	mgmt_rig_destroy(rig);
}

static void a_service_lasts_as_long_as_its_lease(void **state)
{
	const uint64_t named_and_leased = 0x17;
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct port *port = mgmt_rig_port(rig, "node1");
	uint8_t record[176] = { [7] = 42, [31] = 10 };

	assert_int_equal(rig_ask_sa(rig, port, UMAD_METHOD_SET, UMAD_SA_ATTR_SERVICE_REC,
				    named_and_leased, record, sizeof(record)),
			 0);
	rig_run(rig, 9 * NS_PER_SECOND);
	assert_int_equal(
		rig_ask_sa(rig, port, UMAD_METHOD_GET, UMAD_SA_ATTR_SERVICE_REC, 1, record, 8), 0);
	assert_memory_equal(rig_record(rig, 0), record, sizeof(record));
	rig_run(rig, NS_PER_SECOND);
	assert_int_equal(
		rig_ask_sa(rig, port, UMAD_METHOD_GET, UMAD_SA_ATTR_SERVICE_REC, 1, record, 8),
		SA_STATUS(UMAD_SA_STATUS_NO_RECORDS));
	mgmt_rig_destroy(rig);
}

/* Answers each request with itself, and keeps the last. */
struct echo {
	struct mad_agent agent;
	struct text last;
	unsigned int count;
};

static void echo_back(struct mad_agent *agent, const struct mad_message *message)
{
	struct echo *echo = container_of(agent, struct echo, agent);

	echo->count++;
	text_clear(&echo->last);
	text_append(&echo->last, message->data, message->size);
	mad_make_response((struct umad_hdr *)echo->last.data, 0);
	mad_send(agent, message->port, &message->sender, echo->last.data, echo->last.length);
}

static void start_echo(struct rig *rig, struct echo *echo, uint8_t method)
{
	echo->agent.port = mgmt_rig_port(rig, "node2");
	echo->agent.rmpp = true;
	echo->agent.receive = echo_back;
	mad_agent_take_method(&echo->agent, method);
	assert_int_equal(mad_agent_register(rig->mgmt, &echo->agent), 0);
}

static void stop_echo(struct echo *echo)
{
	mad_agent_unregister(&echo->agent);
	text_clear(&echo->last);
}

static void a_subscriber_hears_of_a_port_that_leaves(void **state)
{
	struct echo echo = { .agent = { .mgmt_class = UMAD_CLASS_SUBN_ADM,
					.class_version = UMAD_SA_CLASS_VERSION } };
	/* Any LID; generic; subscribe; any type; trap 65; any producer. */
	const uint8_t info[36] = { [16] = 0xff, 0xff, [22] = 1,	   1,	 0xff, 0xff,
				   0,		65,   [33] = 0xff, 0xff, 0xff };
	struct rig *rig = mgmt_rig_create("star:3", true);
	union ibv_gid gid = gid_of(rig, "node3");

	start_echo(rig, &echo, UMAD_METHOD_REPORT);
	assert_int_equal(rig_ask_sa(rig, echo.agent.port, UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO, 0,
				    info, sizeof(info)),
			 0);
	mgmt_rig_command(rig, "link node3 state=down");
	mgmt_rig_command(rig, "link node3 state=up");
	rig_run(rig, 10 * NS_PER_SECOND);
	assert_int_equal(echo.count, 1);
	assert_memory_equal(echo.last.data + SA_HEADER_SIZE + TRAP_64_GID_OFFSET, &gid,
			    sizeof(gid));
	stop_echo(&echo);
	mgmt_rig_destroy(rig);
}

static void rmpp_carries_any_length_both_ways_despite_loss(void **state)
{
	const size_t header_size = offsetof(struct umad_vendor_packet, data);
	struct echo echo = { .agent = {
				     .mgmt_class = VENDOR_CLASS, .class_version = 1, .oui = 1 } };
	struct rig *rig = mgmt_rig_create("star:2", true);
	struct random random = { 5 };

	start_echo(rig, &echo, UMAD_METHOD_GET);
	for (size_t round = 0; round < 100; round++) {
		size_t length = round < 50 ? round / 3 * UMAD_LEN_VENDOR_DATA + round % 3
					   : random_below(&random, 40000);
		struct umad_vendor_packet *message = xcalloc(1, MAD_SIZE + length);
		uint8_t *data = (uint8_t *)message + header_size;

		message->mad_hdr = (struct umad_hdr){ .mgmt_class = VENDOR_CLASS,
						      .class_version = 1,
						      .method = UMAD_METHOD_GET };
		message->rmpp_hdr.rmpp_rtime_flags = RMPP_ACTIVE;
		message->oui[2] = 1;
		for (size_t i = 0; i < length; i++)
			data[i] = random_next(&random);

		/* Each end recovers in turn from one loss, wherever that falls. */
		if (round >= 50)
			mgmt_rig_command(rig, "link node2 drop=%u",
					 1 + (unsigned int)random_below(&random, 200));
		assert_int_equal(rig_ask(rig, mgmt_rig_port(rig, "node1"), echo.agent.port->lid,
					 message, header_size + length),
				 0);
		assert_int_equal(rig->answer.length, header_size + length);
		assert_memory_equal(rig->answer.data + header_size, data, length);
		assert_int_equal(echo.count, round + 1);
		free(message);
	}
	stop_echo(&echo);
	mgmt_rig_destroy(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_is_as_good_as_its_weakest_link),
		cmocka_unit_test(selectors_lower_a_path_but_never_raise_it),
		cmocka_unit_test(a_path_needs_a_shared_partition_and_a_live_port),
		cmocka_unit_test(look_ups_suffer_with_the_sm),
		cmocka_unit_test(tables_have_a_record_for_each_thing),
		cmocka_unit_test(what_the_sa_lacks_is_refused_and_not_advertised),
		cmocka_unit_test(a_group_reaches_exactly_its_members),
		cmocka_unit_test(joins_are_counted_and_outlive_the_sm_and_the_link),
		cmocka_unit_test(a_member_hears_when_its_group_gets_another_lid),
		cmocka_unit_test(a_refused_join_is_explained),
		cmocka_unit_test(a_service_lasts_as_long_as_its_lease),
		cmocka_unit_test(a_subscriber_hears_of_a_port_that_leaves),
		cmocka_unit_test(rmpp_carries_any_length_both_ways_despite_loss),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
