/* SPDX-License-Identifier: BSD-2-Clause */
/* Path records. A path is as fast, and its packets as long, as its weakest link allows. */
#include "fabric/forward.h"
#include "mgmt/sm/sa.h"

/*
 * 4.096 us x 2^14 = 67 ms. rdma_cm makes twice that its time-out for acknowledgements, and with
 * OpenSM's 18 each lost packet would cost two seconds.
 */
#define PACKET_LIFETIME 14

#define PATH_COUNT_MASK 0x7f
#define SL_MASK 0xf

/* The ports at one end of the paths asked for. */
struct port_choice {
	struct sm_port *const *ports;
	size_t count;
	struct sm_port *single;
	uint16_t lid; /* if the request names one */
};

struct path_limits {
	uint8_t mtu;
	uint8_t rate;
};

static const struct ibv_path_record *wanted_path(const struct sa_exchange *exchange)
{
	return (const struct ibv_path_record *)exchange->request->data;
}

static void narrow(struct path_limits *limits, const struct port *port)
{
	uint8_t rate = ib_rate_code(port->active_width, port->active_speed);

	limits->mtu = MIN(limits->mtu, port->active_mtu);
	if (!limits->rate || ib_rate_code_mbps(rate) < ib_rate_code_mbps(limits->rate))
		limits->rate = rate;
}

/* Narrows @limits to the way from @from to @to. False if there is none. */
static bool follow(const struct sa_exchange *exchange, const struct ibv_path_record *path,
		   struct port *from, __be16 from_lid, __be16 to_lid, struct path_limits *limits)
{
	struct ib_address address = {
		.slid = be16toh(from_lid),
		.dlid = be16toh(to_lid),
		.sl = be16toh(path->qosclass_sl) & SL_MASK,
	};
	struct fabric_path way;

	if (fabric_trace(exchange->manager->mgmt->fabric, from, &address,
			 port_own_pkey(from, be16toh(path->pkey)), &way, NULL))
		return false;
	if (!way.hop_count)
		narrow(limits, from);
	for (unsigned int i = 0; i < way.hop_count; i++)
		narrow(limits, way.hops[i].from);
	return true;
}

/* The source's P_Key for the partition asked for, or for the first that both are in; else 0. */
static uint16_t choose_pkey(const struct sa_exchange *exchange, const struct port *source,
			    const struct port *destination)
{
	uint16_t wanted = be16toh(wanted_path(exchange)->pkey);

	for (size_t i = 0; i < PORT_PKEY_TABLE_LENGTH; i++) {
		uint16_t pkey = source->pkeys[i];

		if (exchange->components & SA_PATH_PKEY && (pkey ^ wanted) & ~IB_PKEY_FULL_MEMBER)
			continue;
		if (ib_pkeys_match(pkey, port_own_pkey(destination, pkey)))
			return pkey;
	}
	return 0;
}

/*
 * Settles the MTU, rate and lifetime of @path as the request demands, and adds it if they can be.
 */
static void add_within(struct sa_exchange *exchange, struct ibv_path_record *path,
		       struct path_limits limits)
{
	const struct ibv_path_record *wanted = wanted_path(exchange);
	uint64_t components = exchange->components;
	int mtu = sa_meet_demand(sa_read_demand(components, SA_PATH_MTU_SELECTOR, wanted->mtu),
				 sa_mtu_scale, limits.mtu);
	int rate = sa_meet_demand(sa_read_demand(components, SA_PATH_RATE_SELECTOR, wanted->rate),
				  ib_rate_code_mbps, limits.rate);
	int lifetime = sa_meet_demand(
		sa_read_demand(components, SA_PATH_LIFETIME_SELECTOR, wanted->packetlifetime),
		sa_lifetime_scale, PACKET_LIFETIME);

	if (mtu < 0 || rate < 0 || lifetime < 0)
		return;
	path->mtu = sa_exactly(mtu);
	path->rate = sa_exactly(rate);
	path->packetlifetime = sa_exactly(lifetime);
	sa_add(exchange, path);
}

/* What the requester is free to choose comes back as it was asked. */
static struct ibv_path_record start_path(const struct sa_exchange *exchange,
					 const struct port *source)
{
	const struct ibv_path_record *wanted = wanted_path(exchange);
	struct ibv_path_record path = { .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE };

	manager_write_gid(exchange->manager, source, &path.sgid);
	if (exchange->components & SA_PATH_SERVICE_ID)
		path.service_id = wanted->service_id;
	if (exchange->components & SA_PATH_TRAFFIC_CLASS)
		path.tclass = wanted->tclass;
	if (exchange->components & SA_PATH_SL)
		path.qosclass_sl = wanted->qosclass_sl & htobe16(SL_MASK);
	return path;
}

static unsigned int path_count(const struct sa_exchange *exchange, const struct sm_port *source,
			       const struct sm_port *destination)
{
	unsigned int count = 1U << MAX(source->lmc, destination->lmc);
	unsigned int most = wanted_path(exchange)->reversible_numpath & PATH_COUNT_MASK;

	if (exchange->request->mad_hdr.method == UMAD_METHOD_GET ||
	    exchange->components & SA_PATH_DLID)
		return 1;
	return exchange->components & SA_PATH_NUMB_PATH && most ? MIN(count, most) : count;
}

static __be16 nth_lid(const struct sm_port *port, uint16_t named, unsigned int index)
{
	return htobe16(named ? named : port->lid + index % (1U << port->lmc));
}

static void add_paths(struct sa_exchange *exchange, const struct sm_port *source, uint16_t slid,
		      const struct sm_port *destination, uint16_t dlid)
{
	struct ibv_path_record path = start_path(exchange, source->port);

	path.pkey = htobe16(choose_pkey(exchange, source->port, destination->port));
	manager_write_gid(exchange->manager, destination->port, &path.dgid);
	for (unsigned int i = 0; path.pkey && i < path_count(exchange, source, destination); i++) {
		struct path_limits limits = { .mtu = IBV_MTU_4096 };

		path.slid = nth_lid(source, slid, i);
		path.dlid = nth_lid(destination, dlid, i);
		if (follow(exchange, &path, source->port, path.slid, path.dlid, &limits) &&
		    follow(exchange, &path, destination->port, path.dlid, path.slid, &limits))
			add_within(exchange, &path, limits);
	}
}

static void add_path_to_group(struct sa_exchange *exchange, const struct sm_port *source)
{
	const union ibv_gid *mgid = &wanted_path(exchange)->dgid;
	const struct umad_sa_mcmember_record *group = groups_find(exchange->manager, mgid);
	struct ibv_path_record path = start_path(exchange, source->port);
	uint8_t sl;

	if (!group)
		return;
	umad_sa_mcm_get_sl_flow_hop(group->sl_flow_hop, &sl, NULL, NULL);
	path.dgid = *mgid;
	path.dlid = group->mlid;
	path.slid = htobe16(source->lid);
	path.pkey = group->pkey;
	path.tclass = group->tclass;
	path.qosclass_sl = htobe16(sl);
	add_within(exchange, &path,
		   (struct path_limits){ umad_sa_get_rate_mtu_or_life(group->mtu),
					 umad_sa_get_rate_mtu_or_life(group->rate) });
}

/* @gid and @lid are NULL and 0 if the request leaves them open. */
static void choose_ports(const struct subnet_manager *manager, const union ibv_gid *gid,
			 uint16_t lid, struct port_choice *choice)
{
	*choice = (struct port_choice){ manager->reached, manager->reached_count, NULL, lid };
	if (!gid && !lid)
		return;
	choice->single = gid ? manager_find_gid(manager, gid) : manager_find_lid(manager, lid);
	choice->ports = &choice->single;
	choice->count =
		choice->single && (!lid || manager_find_lid(manager, lid) == choice->single);
}

static void get_paths(struct sa_exchange *exchange)
{
	const struct ibv_path_record *wanted = wanted_path(exchange);
	uint64_t components = exchange->components;
	struct port_choice sources;
	struct port_choice destinations;

	choose_ports(exchange->manager, components & SA_PATH_SGID ? &wanted->sgid : NULL,
		     components & SA_PATH_SLID ? be16toh(wanted->slid) : 0, &sources);
	if (components & SA_PATH_DGID && wanted->dgid.raw[0] == SA_MULTICAST_PREFIX) {
		if (sources.count)
			add_path_to_group(exchange, sources.single ?: exchange->requester);
		return;
	}
	choose_ports(exchange->manager, components & SA_PATH_DGID ? &wanted->dgid : NULL,
		     components & SA_PATH_DLID ? be16toh(wanted->dlid) : 0, &destinations);
	if (sources.count * destinations.count > MAD_MAX_MESSAGE_SIZE / sizeof(*wanted))
		sa_fail(exchange, UMAD_SA_STATUS_NO_RESOURCES);

	for (size_t i = 0; i < sources.count && !exchange->status; i++) {
		for (size_t j = 0; j < destinations.count && !exchange->status; j++)
			add_paths(exchange, sources.ports[i], sources.lid, destinations.ports[j],
				  destinations.lid);
	}
}

const struct sa_attribute sa_path_record = {
	.id = UMAD_SA_ATTR_PATH_REC,
	.size = sizeof(struct ibv_path_record),
	.get = get_paths,
};
