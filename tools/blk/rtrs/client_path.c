/* SPDX-License-Identifier: BSD-2-Clause */
/* Brings a client's path up: two connections, one after the other, then the greetings. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"
#include "blk/rtrs/client_internal.h"

#define MAX_QUEUE_DEPTH 4096
#define RETRY_COUNT 7
#define RNR_RETRY_FOR_EVER 7
#define ACK_TIMEOUT_UNIT 4096ULL /* nanoseconds */

#define REJECTED_NO_LISTENER 8
#define REJECTED_BY_CONSUMER 28

#define RETIREMENT_DELAY NS_PER_SECOND
#define FIRST_RETRY_DELAY (50 * NS_PER_MS)
#define MOST_DOUBLINGS 4
#define MOST_DOUBLINGS_IF_HARMFUL 8

#define PATH_TIMEOUTS_PER_STALL 30
#define CHECKS_PER_STALL 10

static struct client_path *path_of(struct rtrs_link *link)
{
	return container_of(link, struct client_path, link);
}

/* The longest with which a QP uses up its retries within the path's time-out. */
static uint8_t ack_timeout(const struct client_path *path)
{
	uint64_t per_try = path->client->options.path_timeout / (RETRY_COUNT + 1);
	uint8_t exponent = 1;

	while (ACK_TIMEOUT_UNIT << (exponent + 1) <= per_try)
		exponent++;
	return exponent;
}

/* Shorter than a step, so that rdma_cm's own account of a failure comes first. */
static int resolution_milliseconds(const struct client_path *path)
{
	return path->client->options.path_timeout / 2 / NS_PER_MS;
}

/* rdma_cm takes seconds to repeat a lost message, so it is quicker to start again. */
static void begin_step(struct client_path *path, const char *failure)
{
	rtrs_link_set_deadline(&path->link, path->client->options.path_timeout, failure);
}

static void resolve_address(struct client_path *path, unsigned int index)
{
	struct rtrs_route route = *path->route;
	struct rdma_cm_id *id;

	if (rdma_create_id(path->client->loop.channel, &id, NULL,
			   rtrs_port_space(&route.destination))) {
		rtrs_link_fail(&path->link, "cannot create an rdma_cm id: %s", strerror(errno));
		return;
	}
	rtrs_connection_attach(&path->link.connections[index], id);
	begin_step(path, "the address did not resolve in time");
	if (rdma_resolve_addr(id, route.source.any.sa_family ? &route.source.any : NULL,
			      &route.destination.any, resolution_milliseconds(path)))
		rtrs_link_fail(&path->link, "cannot use the address: %s", strerror(errno));
}

static void resolve_route(struct client_path *path, struct rtrs_connection *connection)
{
	path->source = rtrs_format_address(rdma_get_local_addr(connection->id), false);
	begin_step(path, "the route did not resolve in time");
	if (rdma_resolve_route(connection->id, resolution_milliseconds(path)))
		rtrs_link_fail(&path->link, "cannot resolve the route: %s", strerror(errno));
}

static void request_connection(struct client_path *path, struct rtrs_connection *connection)
{
	struct rtrs_connect connect = {
		.connection = rtrs_connection_index(connection),
		.connection_count = CLIENT_CONNECTIONS,
		.attempt = path->attempt,
		.may_create_session = !path->client->paths_up,
		.offers_stamps = true,
		.ack_timeout = ack_timeout(path),
	};
	uint8_t bytes[RTRS_CONNECT_SIZE];
	struct rdma_conn_param parameters = {
		.private_data = bytes,
		.private_data_len = sizeof(bytes),
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RNR_RETRY_FOR_EVER,
	};

	memcpy(connect.path, path->uuid, RTRS_UUID_SIZE);
	memcpy(connect.session, path->client->uuid, RTRS_UUID_SIZE);
	rtrs_encode_connect(&connect, bytes);
	if (rtrs_connection_open(connection, connect.ack_timeout))
		return;
	begin_step(path, "the server did not answer in time");
	if (rdma_connect(connection->id, &parameters))
		rtrs_link_fail(&path->link, "cannot connect: %s", strerror(errno));
}

static int read_terms(struct client_path *path, const struct rdma_conn_param *parameters,
		      struct error *error)
{
	int result = rtrs_decode_accept(parameters->private_data, parameters->private_data_len,
					&path->terms, error);

	if (result)
		return result;
	if (path->terms.status)
		return error_set(error, -ECONNREFUSED, "the server refused the path: %s",
				 strerror(-path->terms.status));
	if (path->terms.queue_depth > MAX_QUEUE_DEPTH)
		return error_set(error, -EPROTO, "the server's queue depth is over %d",
				 MAX_QUEUE_DEPTH);
	return 0;
}

static void take_acceptance(struct client_path *path, const struct rtrs_connection *connection,
			    const struct rdma_cm_event *event)
{
	uint8_t request[RTRS_INFO_REQUEST_SIZE];
	struct error error;

	if (rtrs_connection_index(connection) == DATA_CONNECTION) {
		begin_step(path, "the server did not list its chunks in time");
		rtrs_encode_info_request(path->client->options.name, request);
		rtrs_link_greet(&path->link, request, sizeof(request));
	} else if (read_terms(path, &event->param.conn, &error) ||
		   client_agree(path->client, &path->terms, &error)) {
		rtrs_link_fail(&path->link, "%s", error.text);
	} else if (!rtrs_link_register(&path->link, &path->client->buffer)) {
		resolve_address(path, DATA_CONNECTION);
	}
}

static void take_rejection(struct client_path *path, const struct rdma_cm_event *event)
{
	struct error error;

	if (event->status == REJECTED_NO_LISTENER)
		rtrs_link_fail(&path->link, "no server listens there");
	else if (event->status == REJECTED_BY_CONSUMER &&
		 read_terms(path, &event->param.conn, &error))
		rtrs_link_fail(&path->link, "%s", error.text);
	else
		rtrs_link_fail(&path->link, "the connection was rejected, for reason %d",
			       event->status);
}

static void progress(struct rtrs_connection *connection, const struct rdma_cm_event *event)
{
	struct client_path *path = path_of(connection->link);

	if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED)
		resolve_route(path, connection);
	else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED)
		request_connection(path, connection);
	else if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		take_acceptance(path, connection, event);
	else
		take_rejection(path, event);
}

static void log_path(struct client_path *path, const char *state, const char *reason)
{
	if (path->client->is_open)
		rtrs_log(&path->client->loop.log, "the path to %s is %s%s",
			 rtrs_format_address(&path->route->destination.any, true).text, state,
			 reason);
}

static uint64_t stall_timeout(const struct client_path *path)
{
	const struct rtrs_client_options *options = &path->client->options;

	return options->stall_timeout ?: options->path_timeout * PATH_TIMEOUTS_PER_STALL;
}

static void schedule_stall_check(struct client_path *path)
{
	rtrs_loop_schedule(&path->client->loop, &path->stall_check,
			   stall_timeout(path) / CHECKS_PER_STALL);
}

/*
 * A server that renews keys posts a registration with each response. When Linux 6.1's soft-RoCE
 * retransmits, it runs those again, fails, and stops that send queue without telling either end.
 * Heartbeats have another connection and go on, so only the lack of answers shows it.
 */
static void check_for_stall(struct timer *timer)
{
	struct client_path *path = container_of(timer, struct client_path, stall_check);

	if (path->figures.in_flight && ++path->stalled_checks > CHECKS_PER_STALL)
		rtrs_link_fail(&path->link,
			       "the server answers heartbeats, but no request for %s; if it is on "
			       "soft-RoCE, load its rtrs_server with always_invalidate=N",
			       format_duration(stall_timeout(path)).text);
	else
		schedule_stall_check(path);
}

static void take_greeting(struct rtrs_link *link, const void *bytes, size_t size)
{
	struct client_path *path = path_of(link);
	struct error error;

	if (!link->chunks || !link->connections[DATA_CONNECTION].send_room) {
		rtrs_link_fail(link, "the server spoke before it was asked");
		return;
	}
	path->chunks = xreallocarray(path->chunks, path->terms.queue_depth, sizeof(*path->chunks));
	if (rtrs_decode_info_reply(bytes, size, &path->terms, path->chunks, &error)) {
		rtrs_link_fail(link, "%s", error.text);
		return;
	}
	rtrs_link_start_heartbeats(link,
				   path->client->options.path_timeout / RTRS_MISSED_HEARTBEATS);
	path->stalled_checks = 0;
	if (path->terms.renews_keys)
		schedule_stall_check(path);
	path->state = PATH_UP;
	path->largest_delivered = 0;
	path->figures.reconnects += path->has_been_up;
	path->has_been_up = path->has_been_tried = true;
	path->client->is_ordered = path->terms.takes_stamps;
	log_path(path, "up", "");
	client_gain_path(path->client);
}

static void take_immediate(struct rtrs_connection *connection, uint32_t immediate,
			   const void *payload, size_t size)
{
	client_take_response(path_of(connection->link), immediate, payload, size);
}

static void has_room(struct rtrs_link *link)
{
	client_send_waiting(path_of(link)->client);
}

/*
 * A path that connects, but fails under requests larger than any that it has delivered, stalls
 * them each time that it returns. It is left out for longer and longer, while there is another.
 */
static uint64_t retry_delay(struct client_path *path, bool is_harmful)
{
	unsigned int most = MOST_DOUBLINGS;

	if (is_harmful && path->client->paths_up)
		most = MOST_DOUBLINGS_IF_HARMFUL;
	path->setbacks = MIN(path->setbacks + 1, most);
	return FIRST_RETRY_DELAY << path->setbacks;
}

static void go_down(struct rtrs_link *link)
{
	struct client_path *path = path_of(link);
	struct rtrs_client *client = path->client;
	bool was_up = path->state == PATH_UP;
	bool is_harmful = false;

	/* First, so that nothing of the old attempt leaves or arrives once its requests move on. */
	rtrs_link_close(link);
	timer_stop(&client->loop.timers, &path->stall_check);
	path->state = PATH_DOWN;
	path->has_been_tried = true;
	if (was_up || strcmp(path->last_failure.text, link->failure.text) != 0)
		log_path(path, "down: ", link->failure.text);
	path->last_failure = link->failure;
	if (was_up) {
		path->figures.failures++;
		path->figures.failed_over += path->figures.in_flight;
		path->figures.in_flight = 0;
		is_harmful = client_lose_path(client, path) > path->largest_delivered;
		if (!is_harmful)
			path->setbacks = 0;
	}
	rtrs_loop_schedule(&client->loop, &path->retry, retry_delay(path, is_harmful));
	pthread_cond_broadcast(&client->paths_changed);
}

static void start_attempt(struct timer *timer)
{
	static const struct rtrs_link_calls calls = {
		.progress = progress,
		.greeting = take_greeting,
		.immediate = take_immediate,
		.has_room = has_room,
		.failed = go_down,
	};
	static const struct rtrs_link_shape shape = {
		.requests = CLIENT_MAX_SLOTS,
		.posts = 1,
		.payload_size = RTRS_NEW_KEY_SIZE,
		.greeting_size = RTRS_INFO_REPLY_SIZE(MAX_QUEUE_DEPTH),
	};
	struct client_path *path = container_of(timer, struct client_path, retry);

	if (path->client->is_shut_down)
		return;
	path->state = PATH_CONNECTING;
	path->attempt++;
	rtrs_link_init(&path->link, &path->client->loop, &calls, CLIENT_CONNECTIONS, &shape);
	resolve_address(path, SERVICE_CONNECTION);
}

void client_path_hurry(struct client_path *path)
{
	if (path->state == PATH_DOWN)
		rtrs_loop_schedule(&path->client->loop, &path->retry, 0);
}

void client_path_retire(struct client_path *path)
{
	static const char reason[] = "the session has ended";

	if (path->state == PATH_UP)
		rtrs_link_set_deadline(&path->link, RETIREMENT_DELAY, reason);
	else if (path->state == PATH_CONNECTING)
		rtrs_link_fail(&path->link, reason);
}

void client_path_init(struct client_path *path, struct rtrs_client *client,
		      const struct rtrs_route *route)
{
	*path = (struct client_path){
		.client = client,
		.route = route,
		.retry = { .expire = start_attempt },
		.stall_check = { .expire = check_for_stall },
		.source = rtrs_format_address(&route->source.any, false),
	};
}

void client_path_destroy(struct client_path *path)
{
	timer_stop(&path->client->loop.timers, &path->retry);
	timer_stop(&path->client->loop.timers, &path->stall_check);
	rtrs_link_close(&path->link);
	free(path->chunks);
}
