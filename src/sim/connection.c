/* SPDX-License-Identifier: BSD-2-Clause */
#include "sim/connection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "adapter/key.h"
#include "base/alloc.h"
#include "sim/values.h"

#define DOMAIN 1
#define QPN 2
#define RETRY_COUNT 7
#define MAX_ACK_TIMEOUT 31

/* No payload exists: the sender's region is never copied, and the receiver's is the null region. */
#define LOCAL_KEY (1 << KEY_TAG_BITS)
#define REMOTE_KEY (2 << KEY_TAG_BITS)

/* Packets that a QP hands its adapter at once, unless a throttle has to see each. */
#define BURST_PACKETS 4

/*
 * Where overflow loses packets, a sender that never stopped would keep its buffer full of those
 * that follow a gap. This many may be unacknowledged, as if its send queue were finite.
 */
#define LOSSY_WINDOW 2048

static struct connection *connection_of(struct transport_qp *qp)
{
	return container_of(qp, struct connection, qp);
}

static uint32_t link_room(struct transport_qp *qp, const struct ib_uverbs_ah_attr *destination)
{
	const struct connection *connection = connection_of(qp);

	if (model_sender_backlog(connection->ways[FORWARD].sender) ||
	    (connection->run->is_lossy_ethernet &&
	     ib_psn_distance(qp->requester.next_psn, qp->requester.unacknowledged_psn) >=
		     LOSSY_WINDOW))
		return 0;
	return qp->throttle ? 1 : BURST_PACKETS;
}

static void *payload_buffer(struct transport_qp *qp, size_t size)
{
	static char untouched[BURST_PACKETS * IB_MAX_MTU];

	return untouched;
}

static int copy_nothing(struct arena *arena, uint32_t slot, bool write, const struct iovec *local,
			const struct iovec *remote, unsigned int count)
{
	return 0;
}

/* Requests are unsignalled, so only failures complete, and the log has told of those. */
static void ignore_completion(struct transport_qp *qp, const struct completion *completion,
			      uint64_t wr_id)
{
}

static void ignore_event(struct transport_qp *qp, enum ibv_event_type event)
{
}

static void ignore_state(struct transport_qp *qp)
{
}

static void ignore_refusal(struct transport_qp *qp, const struct ib_packet *packet, const char *why)
{
}

static bool have_no_other_path(struct transport_qp *qp)
{
	return false;
}

static void wake(struct transport_qp *qp)
{
	connection_run(connection_of(qp));
}

static void take_log_line(struct transport_qp *qp, enum journal_kind kind, const char *text)
{
	if (kind == JOURNAL_ERROR)
		run_fail_flow(connection_of(qp)->run, connection_of(qp)->flow, text);
}

static const struct transport_ops ops = {
	.send = sim_wire_send,
	.link_room = link_room,
	.payload_buffer = payload_buffer,
	.complete_send = ignore_completion,
	.raise_event = ignore_event,
	.state_changed = ignore_state,
	.wake = wake,
	.migrate = have_no_other_path,
	.log = take_log_line,
	.refuse = ignore_refusal,
};

static void register_region(struct arena *arena, uint32_t key, enum key_kind kind)
{
	struct shared_key *entry = arena_key(arena, key);

	entry->domain = DOMAIN;
	entry->access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	entry->length = UINT64_MAX;
	entry->kind = kind;
	entry->key = key;
}

static bool may_lose_packets(const struct run *run)
{
	const struct sim_options *options = run->options;

	return run->simulation->network->lossy_count || options->hoq_life <= PORT_HOQ_LIFE_MAX ||
	       run->is_lossy_ethernet;
}

void connections_init(struct run *run)
{
	/* The tables are large, but only two keys of them are ever touched. */
	run->arena.tables = xmap_sparse(sizeof(struct shared_tables));
	run->arena.copy = copy_nothing;
	register_region(&run->arena, LOCAL_KEY, KEY_REGION);
	register_region(&run->arena, REMOTE_KEY, KEY_NULL_REGION);

	list_init(&run->all_connections);
	run->router = sim_router_create(run->simulation, run->model);
	run->is_lossy_ethernet = sim_is_roce(run->options) && !run->options->model.ethernet.pfc;
	if (may_lose_packets(run))
		run->ack_timeout =
			MIN(MAX(timer_exponent(run->options->ack_timeout), 1), MAX_ACK_TIMEOUT);
}

static void clear_way(struct connection *connection, enum direction direction)
{
	struct way *way = &connection->ways[direction];

	if (way->hop_count >= SHORT_ROUTE_LINKS)
		free(way->route);
	free(way->lossy_ports);
}

void connections_destroy(struct run *run)
{
	struct congestion_settings *settings;
	struct connection *connection;
	struct connection *following;

	list_for_each_safe(connection, following, &run->all_connections, link) {
		transport_destroy(&connection->qp);
		for (size_t i = 0; i < ARRAY_SIZE(connection->ways); i++)
			clear_way(connection, i);
		free(connection);
	}
	map_for_each(settings, &run->congestion_settings)
		free(settings);
	map_clear(&run->congestion_settings);
	map_clear(&run->connections);
	sim_router_destroy(run->router);
	munmap(run->arena.tables, sizeof(struct shared_tables));
	sim_wire_destroy(run);
}

static struct connection *create_connection(struct run *run)
{
	struct connection *connection =
		xcalloc_aligned(alignof(struct connection), sizeof(*connection));

	connection->run = run;
	connection->ways[FORWARD].sender = model_sender_create(run->model, connection, 0);
	connection->ways[BACKWARD].sender = model_sender_create(run->model, run, 0);
	list_append(&run->all_connections, &connection->link);

	connection->qp = (struct transport_qp){
		.ops = &ops,
		.arena = &run->arena,
		.timers = &run->timers,
		.counters = &run->counters,
		.send_queue = { .qp = &connection->shared,
				.slots = (char *)connection->slots,
				.mask = SEND_QUEUE_SLOTS - 1,
				.stride = sizeof(struct queue_slot),
				.max_sge = 1 },
		.qpn = QPN,
		.domain = DOMAIN,
		.type = IBV_QPT_RC,
	};
	transport_init(&connection->qp);
	connection->qp.dest_qpn = QPN;
	connection->qp.access = IBV_ACCESS_REMOTE_WRITE;
	connection->qp.timeout = run->ack_timeout;
	connection->qp.retry_count = RETRY_COUNT;
	connection->qp.is_timed = true;
	transport_set_send_psn(&connection->qp, 0);
	transport_set_state(&connection->qp, IBV_QPS_RTS);
	return connection;
}

/* The copy ends with NULL. */
static void *copy_pointers(const void *pointers, size_t count)
{
	return memcpy(xcalloc(count + 1, sizeof(void *)), pointers, count * sizeof(void *));
}

static void set_way(struct connection *connection, enum direction direction,
		    const struct route *route)
{
	struct way *way = &connection->ways[direction];

	clear_way(connection, direction);
	*way = (struct way){ way->sender, connection->short_routes[direction], NULL,
			     route->hop_count };
	if (route->hop_count < SHORT_ROUTE_LINKS)
		memcpy(way->route, route->links, sizeof(connection->short_routes[direction]));
	else
		way->route = copy_pointers(route->links, route->hop_count);
	if (route->lossy_count)
		way->lossy_ports = copy_pointers(route->lossy_ports, route->lossy_count);
}

static const struct congestion_settings *settings_for(struct run *run, uint64_t line_rate)
{
	struct congestion_settings *settings = map_get(&run->congestion_settings, line_rate);
	const struct sim_options *options = run->options;

	if (settings)
		return settings;
	settings = xcalloc(1, sizeof(*settings));
	congestion_default_settings(settings, line_rate);
	for (size_t sl = 0; sl < ARRAY_SIZE(settings->levels); sl++) {
		struct congestion_level *level = &settings->levels[sl];

		level->increase = options->cc_increase ?: level->increase;
		level->timer = howmany(options->cc_timer, CONGESTION_TICK_NS) ?: level->timer;
	}
	map_put(&run->congestion_settings, line_rate, settings);
	return settings;
}

static void set_throttle(struct connection *connection, const struct port *port)
{
	struct throttle *throttle = &connection->throttle;

	*throttle = (struct throttle){ .line_rate = port_rate(port), .sl = connection->sl };
	if (port->node->is_ethernet)
		throttle->dcqcn = &dcqcn_default_settings;
	else
		throttle->table = settings_for(connection->run, throttle->line_rate);
	connection->qp.throttle = throttle;
	connection->was_notified = false;
}

static uint64_t connection_key(uint32_t flow, uint32_t destination)
{
	return (uint64_t)flow << 32 | destination;
}

/* An idle QP agrees with itself on its PSNs, so a spare one only needs new routes. */
static struct connection *connect_flow(struct source *source, uint32_t destination)
{
	struct run *run = source->run;
	const struct flow *flow = &source->flow;
	struct connection *connection;
	struct round_trip trip;
	struct error why;

	if (sim_router_find(run->router, flow->source, destination, flow->sl,
			    flow->extras ? flow->extras->route : NULL, &trip, &why)) {
		run_fail_flow(run, source->number, why.text);
		return NULL;
	}
	connection = run->spare_connections ?: create_connection(run);
	run->spare_connections = connection->next_spare;
	connection->flow = source->number;
	connection->destination = destination;
	connection->sl = flow->sl;
	connection->is_one_of_many = flow->destination == ANY_ENDPOINT;
	connection->qp.mtu = trip.mtu;
	for (enum direction direction = FORWARD; direction < DIRECTIONS; direction++)
		set_way(connection, direction, &trip.routes[direction]);
	if (run->options->congestion_control)
		set_throttle(connection, run->workload->endpoints[flow->source].port);
	return connection;
}

/* Without congestion control a connection remembers nothing, so any will do for a message. */
static struct connection *find_connection(struct source *source, uint32_t destination)
{
	struct run *run = source->run;
	uint64_t key = connection_key(source->number, destination);
	struct connection *connection;

	if (source->flow.destination != ANY_ENDPOINT)
		return source->connection = source->connection ?: connect_flow(source, destination);
	if (!run->options->congestion_control)
		return connect_flow(source, destination);
	connection = map_get(&run->connections, key) ?: connect_flow(source, destination);
	if (connection)
		map_put(&run->connections, key, connection);
	return connection;
}

/* A flow to many destinations keeps only the connections that have congestion to remember. */
static bool is_spare(const struct connection *connection)
{
	return !connection->packets_under_way && !connection->source &&
	       !connection->qp.requester.owns_queue && connection->qp.state == IBV_QPS_RTS &&
	       ((connection->is_one_of_many && !connection->was_notified) ||
		flow_is_over(connection->run, connection->flow));
}

static bool has_sent_all(const struct connection *connection)
{
	const struct requester *requester = &connection->qp.requester;

	return connection->qp.state != IBV_QPS_RTS ||
	       (!requester->sending && requester->next_position == connection->posted &&
		!model_sender_backlog(connection->ways[FORWARD].sender));
}

void connection_run(struct connection *connection)
{
	struct source *source = connection->source;
	struct run *run = connection->run;

	transport_run(&connection->qp);
	if (source && has_sent_all(connection)) {
		connection->source = NULL;
		source_continue(source);
	} else if (is_spare(connection)) {
		if (connection->qp.throttle) {
			timer_stop(&run->timers, &connection->qp.pace.timer);
			map_remove(&run->connections,
				   connection_key(connection->flow, connection->destination));
		}
		connection->next_spare = run->spare_connections;
		run->spare_connections = connection;
	}
}

bool connection_post(struct source *source, uint32_t destination, uint32_t length, uint64_t due)
{
	struct connection *connection = find_connection(source, destination);

	if (!connection)
		return false;

	/* The address that a message is written to tells its receiver when it was due. */
	connection->slots[connection->posted % SEND_QUEUE_SLOTS] = (struct queue_slot){
		.wqe = { .opcode = IBV_WR_RDMA_WRITE,
			 .sge_count = 1,
			 .length = length,
			 .remote = { .address = due, .rkey = REMOTE_KEY } },
		.sge = { .length = length, .lkey = LOCAL_KEY },
	};

	/* As send_queue_submit(), less the locked instruction: nobody races with this. */
	atomic_store_explicit(&connection->shared.posted,
			      SEND_QUEUE_WITH_DAEMON | ++connection->posted, memory_order_relaxed);
	connection->source = source;
	transport_run(&connection->qp);
	return true;
}
