/* SPDX-License-Identifier: BSD-2-Clause */
/* The real client, and a server that renews keys as Linux's does and may answer only heartbeats. */
#include <endian.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "blk/rtrs/client.h"
#include "blk/rtrs/link.h"
#include "unit/unit.h"

#define ADDRESS "127.1.0.1"
#define QUEUE_DEPTH 2
#define HALF_CHUNK 4096
#define STALL_TIMEOUT (200 * NS_PER_MS)
#define NEW_KEY_MESSAGE 4
#define REQUESTS 5

/* It has one path at a time. */
static struct {
	struct rtrs_loop loop;
	struct rdma_cm_id *listener;
	struct rtrs_link link;
	struct rtrs_buffer chunks;
	bool renews_keys;
	atomic_uint requests_to_ignore;
} server;

static struct rtrs_client *client;

static void ignore_event(struct rtrs_connection *connection, const struct rdma_cm_event *event)
{
}

static void ignore_room(struct rtrs_link *link)
{
}

static void list_chunks(struct rtrs_link *link, const void *bytes, size_t size)
{
	struct rtrs_region all = { (uintptr_t)server.chunks.bytes, link->chunks->rkey,
				   server.chunks.size };
	uint8_t reply[RTRS_INFO_REPLY_SIZE(1)];

	rtrs_encode_info_reply(&all, reply);
	rtrs_link_greet(link, reply, sizeof(reply));
}

/* One key serves all chunks, which will do for a client that has one request at a time. */
static void answer_with_new_key(struct rtrs_connection *connection, uint32_t chunk)
{
	struct rtrs_link *link = connection->link;
	struct ibv_mr *old = link->chunks;
	struct {
		uint16_t type;
		uint16_t chunk;
		uint32_t key;
	} *message = link->mailbox->addr;
	struct ibv_sge bytes = { (uintptr_t)message, sizeof(*message), link->mailbox->lkey };
	struct ibv_send_wr response = {
		.opcode = IBV_WR_SEND_WITH_IMM,
		.sg_list = &bytes,
		.num_sge = 1,
		.imm_data = htobe32(rtrs_encode_response(chunk, 0, false)),
	};

	assert_int_equal(rtrs_link_register(link, &server.chunks), 0);
	assert_int_equal(ibv_dereg_mr(old), 0);
	message->type = htole16(NEW_KEY_MESSAGE);
	message->chunk = htole16(chunk);
	message->key = htole32(link->chunks->rkey);
	rtrs_connection_post(connection, &response, 1);
}

static void take_request(struct rtrs_connection *connection, uint32_t immediate,
			 const void *payload, size_t size)
{
	uint32_t chunk, header_offset;

	rtrs_decode_request(immediate, QUEUE_DEPTH, &chunk, &header_offset);
	if (server.requests_to_ignore)
		server.requests_to_ignore--;
	else
		answer_with_new_key(connection, chunk);
}

static void accept_connection(struct rdma_cm_id *id, const struct rtrs_connect *connect)
{
	static const struct rtrs_link_calls calls = { ignore_event, list_chunks, take_request,
						      ignore_room, rtrs_link_close };
	static const struct rtrs_link_shape shape = { .requests = QUEUE_DEPTH,
						      .posts = 1,
						      .greeting_size = RTRS_INFO_REQUEST_SIZE };
	struct rtrs_accept terms = { .queue_depth = QUEUE_DEPTH,
				     .max_data = HALF_CHUNK,
				     .max_header = HALF_CHUNK,
				     .renews_keys = server.renews_keys };
	uint8_t bytes[RTRS_ACCEPT_SIZE];
	struct rdma_conn_param parameters = { .private_data = bytes,
					      .private_data_len = sizeof(bytes) };
	struct rtrs_connection *connection;

	if (connect->connection == 0)
		rtrs_link_init(&server.link, &server.loop, &calls, connect->connection_count,
			       &shape);
	connection = &server.link.connections[connect->connection];
	rtrs_connection_attach(connection, id);
	assert_int_equal(rtrs_connection_open(connection, 0), 0);
	if (connect->connection == 0)
		assert_int_equal(rtrs_link_register(&server.link, &server.chunks), 0);
	rtrs_encode_accept(&terms, bytes);
	assert_int_equal(rdma_accept(id, &parameters), 0);
}

static void take_connect_request(struct rtrs_cm_handler *handler, const struct rdma_cm_event *event)
{
	const struct rdma_conn_param *request = &event->param.conn;
	struct rtrs_connect connect;
	bool has_path = server.link.connections;

	assert_int_equal(rtrs_decode_connect(request->private_data, request->private_data_len,
					     &connect, NULL),
			 0);
	if (has_path == (connect.connection != 0)) {
		accept_connection(event->id, &connect);
	} else {
		rdma_reject(event->id, NULL, 0);
		rdma_destroy_id(event->id);
	}
}

static void start(bool renews_keys, unsigned int requests_to_ignore, uint64_t no_path_timeout)
{
	static struct rtrs_cm_handler handler = { take_connect_request };
	struct rtrs_client_options options = {
		.route_count = 1,
		.path_timeout = 10 * NS_PER_SECOND,
		.no_path_timeout = no_path_timeout,
		.stall_timeout = STALL_TIMEOUT,
	};

	server.renews_keys = renews_keys;
	server.requests_to_ignore = requests_to_ignore;
	assert_int_equal(rtrs_parse_route(ADDRESS, options.routes, NULL), 0);
	assert_int_equal(rtrs_buffer_create(&server.chunks, QUEUE_DEPTH * 2 * HALF_CHUNK, NULL), 0);
	assert_int_equal(rtrs_loop_init(&server.loop, NULL, NULL), 0);
	assert_int_equal(
		rdma_create_id(server.loop.channel, &server.listener, &handler, RDMA_PS_TCP), 0);
	assert_int_equal(rdma_bind_addr(server.listener, &options.routes[0].destination.any), 0);
	assert_int_equal(rdma_listen(server.listener, 0), 0);
	assert_int_equal(rtrs_loop_start(&server.loop, NULL), 0);
	assert_int_equal(rtrs_client_open(&options, &client, NULL), 0);
}

static int tear_down(void **state)
{
	rtrs_client_close(client);
	rtrs_loop_stop(&server.loop);
	rtrs_link_close(&server.link);
	rdma_destroy_id(server.listener);
	rtrs_loop_destroy(&server.loop);
	rtrs_buffer_destroy(&server.chunks);
	return 0;
}

static struct rtrs_slot *submit(void)
{
	struct rtrs_slot *slot = rtrs_slot_take(client, true);

	rtrs_slot_submit(slot, false, "", 1, 0);
	return slot;
}

static int exchange(void)
{
	struct rtrs_slot *slot = submit();
	int status = rtrs_slot_wait(slot);

	rtrs_slot_release(slot);
	return status;
}

static struct rtrs_path_status path_status(void)
{
	struct rtrs_client_status status;

	rtrs_client_get_status(client, &status);
	return status.paths[0];
}

static void assert_path_outlasts_stall_timeout(void)
{
	uint64_t failures = path_status().figures.failures;

	nanosleep(&(struct timespec){ .tv_nsec = 2 * STALL_TIMEOUT }, NULL);
	assert_int_equal(path_status().figures.failures, failures);
}

static void a_stalled_path_connects_anew_and_its_request_goes_again(void **state)
{
	start(true, 1, TIME_NEVER);
	assert_int_equal(exchange(), 0);
	assert_true(path_status().figures.reconnects > 0);
}

static void a_request_that_always_stalls_fails(void **state)
{
	start(true, UINT_MAX, STALL_TIMEOUT);
	assert_int_equal(exchange(), -ECONNABORTED);
}

static void keys_are_renewed_and_an_idle_path_has_not_stalled(void **state)
{
	start(true, 0, TIME_NEVER);
	for (int i = 0; i < REQUESTS; i++)
		assert_int_equal(exchange(), 0);
	assert_null(strstr(path_status().last_failure.text, "access"));
	assert_path_outlasts_stall_timeout();
}

static void a_server_that_keeps_its_keys_may_take_any_time(void **state)
{
	start(false, 1, TIME_NEVER);
	submit();
	assert_path_outlasts_stall_timeout();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_stalled_path_connects_anew_and_its_request_goes_again,
					  tear_down),
		cmocka_unit_test_teardown(a_request_that_always_stalls_fails, tear_down),
		cmocka_unit_test_teardown(keys_are_renewed_and_an_idle_path_has_not_stalled,
					  tear_down),
		cmocka_unit_test_teardown(a_server_that_keeps_its_keys_may_take_any_time,
					  tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
