/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each error of the reliable transport: both sides' status, event, state and memory, and the log.
 */
#include "fixture/fixture.h"

#define NONE (-1)
#define BUFFER_SIZE (64 * KIB)
#define OFFSET (16 * KIB)
#define SHORT_MESSAGE 40
#define LONG_MESSAGE 3000
#define UNUSED_QPN 0xabcdef
#define UNUSED_LID 0xbeef

/* A request that would succeed, and its receive, before the two ends are connected. */
struct scene {
	struct endpoint client;
	struct endpoint server;
	struct request request;
	struct ibv_sge receive; /* posted unless its length is 0 */
	enum ibv_qp_state server_state;
	struct ibv_pd *other_pd;
	struct ibv_mr *other_mr;
};

static uint32_t register_again(struct scene *scene, struct endpoint *owner, unsigned int access)
{
	struct ibv_pd *pd = scene->other_pd ? scene->other_pd : owner->pd;

	scene->other_mr = register_memory(pd, owner->buffer, BUFFER_SIZE, access);
	return scene->other_mr->lkey;
}

static void aim_at_other_mr(struct scene *scene)
{
	request_aim(&scene->request, scene->client.remote.buffer + OFFSET, scene->other_mr->rkey);
}

static void deregister_other_mr(struct scene *scene)
{
	assert_int_equal(ibv_dereg_mr(scene->other_mr), 0);
	scene->other_mr = NULL;
}

static void aim_at_offset(struct scene *scene, int64_t offset)
{
	request_aim(&scene->request, scene->client.remote.buffer + offset,
		    scene->client.remote.rkey);
}

static void wrong_qpn(struct scene *scene)
{
	scene->client.remote.qpn = UNUSED_QPN;
}

static void wrong_lid(struct scene *scene)
{
	scene->client.remote.lid = UNUSED_LID;
}

static void wrong_gid(struct scene *scene)
{
	scene->client.options.use_grh = true;
	scene->client.remote.gid.raw[15] ^= 0xff;
}

static void wrong_way_back(struct scene *scene)
{
	scene->server.remote.lid = UNUSED_LID;
}

static void psn_ahead(struct scene *scene)
{
	scene->client.options.psn += 100;
}

static void server_in_init(struct scene *scene)
{
	scene->server_state = IBV_QPS_INIT;
}

static void no_receive(struct scene *scene)
{
	scene->receive.length = 0;
}

static void short_receive(struct scene *scene)
{
	scene->receive.length = SHORT_MESSAGE - 1;
}

static void qp_forbids_access(struct scene *scene)
{
	scene->server.options.qp_access = 0;
}

static void smaller_server_mtu(struct scene *scene)
{
	scene->server.options.mtu = IBV_MTU_256;
	scene->request.sge.length = LONG_MESSAGE;
}

static void larger_server_mtu(struct scene *scene)
{
	scene->server.options.mtu = IBV_MTU_4096;
	scene->request.sge.length = LONG_MESSAGE;
}

static void misaligned(struct scene *scene)
{
	aim_at_offset(scene, OFFSET + 4);
}

static void no_read_resources(struct scene *scene)
{
	scene->server.options.max_dest_reads = 0;
}

static void unknown_rkey(struct scene *scene)
{
	request_aim(&scene->request, scene->client.remote.buffer, 0xdeadbeef);
}

static void rkey_with_wrong_tag(struct scene *scene)
{
	request_aim(&scene->request, scene->client.remote.buffer,
		    ibv_inc_rkey(scene->client.remote.rkey));
}

static void deregistered_rkey(struct scene *scene)
{
	register_again(scene, &scene->server, FULL_ACCESS);
	aim_at_other_mr(scene);
	deregister_other_mr(scene);
}

static void rkey_of_other_pd(struct scene *scene)
{
	scene->other_pd = ibv_alloc_pd(scene->server.context);
	register_again(scene, &scene->server, FULL_ACCESS);
	aim_at_other_mr(scene);
}

static void rkey_of_other_adapter(struct scene *scene)
{
	/* Keys of two adapters may be equal; the address then lies outside the region. */
	request_aim(&scene->request, (uintptr_t)scene->client.buffer, scene->client.mr->rkey);
}

static void past_the_end(struct scene *scene)
{
	aim_at_offset(scene, (int64_t)(BUFFER_SIZE - scene->request.sge.length + 8));
}

static void before_the_start(struct scene *scene)
{
	aim_at_offset(scene, -8);
}

static void address_wraps(struct scene *scene)
{
	request_aim(&scene->request, UINT64_MAX - 7, scene->client.remote.rkey);
}

static void region_lacks_the_right(struct scene *scene)
{
	unsigned int needed = IBV_ACCESS_REMOTE_WRITE;

	if (scene->request.wr.opcode == IBV_WR_RDMA_READ)
		needed = IBV_ACCESS_REMOTE_READ;
	if (is_atomic(scene->request.wr.opcode))
		needed = IBV_ACCESS_REMOTE_ATOMIC;
	register_again(scene, &scene->server, FULL_ACCESS & ~needed);
	aim_at_other_mr(scene);
}

static void unknown_receive_lkey(struct scene *scene)
{
	scene->receive.lkey = 0xdeadbeef;
}

static void read_only_receive(struct scene *scene)
{
	scene->receive.lkey = register_again(scene, &scene->server, 0);
}

static void receive_of_other_pd(struct scene *scene)
{
	scene->other_pd = ibv_alloc_pd(scene->server.context);
	scene->receive.lkey = register_again(scene, &scene->server, FULL_ACCESS);
}

static void receive_past_the_end(struct scene *scene)
{
	scene->receive.addr = (uintptr_t)scene->server.buffer + BUFFER_SIZE - 8;
}

static void unknown_lkey(struct scene *scene)
{
	scene->request.sge.lkey = 0xdeadbeef;
}

static void deregistered_lkey(struct scene *scene)
{
	scene->request.sge.lkey = register_again(scene, &scene->client, FULL_ACCESS);
	deregister_other_mr(scene);
}

static void lkey_of_other_pd(struct scene *scene)
{
	scene->other_pd = ibv_alloc_pd(scene->client.context);
	scene->request.sge.lkey = register_again(scene, &scene->client, FULL_ACCESS);
}

static void source_past_the_end(struct scene *scene)
{
	scene->request.sge.addr = (uintptr_t)scene->client.buffer + BUFFER_SIZE - 8;
}

static void read_only_lkey(struct scene *scene)
{
	scene->request.sge.lkey = register_again(scene, &scene->client, 0);
}

/* What the two ends see. The responder fails too if it sees anything. */
struct outcome {
	enum ibv_wc_status requester;
	int receive; /* a status, or NONE */
	int event;   /* at the responder, or NONE */
};

static const struct outcome silence = { IBV_WC_RETRY_EXC_ERR, NONE, NONE };
static const struct outcome not_ready = { IBV_WC_RNR_RETRY_EXC_ERR, NONE, NONE };
static const struct outcome too_long = { IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR, NONE };
static const struct outcome invalid = { IBV_WC_REM_INV_REQ_ERR, NONE, IBV_EVENT_QP_REQ_ERR };
static const struct outcome improper = { IBV_WC_REM_INV_REQ_ERR, NONE, IBV_EVENT_QP_ACCESS_ERR };
static const struct outcome denied = { IBV_WC_REM_ACCESS_ERR, NONE, IBV_EVENT_QP_ACCESS_ERR };
static const struct outcome denied_receive = { IBV_WC_REM_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR, NONE };
static const struct outcome bad_receive = { IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR, NONE };
static const struct outcome bad_local = { IBV_WC_LOC_PROT_ERR, NONE, NONE };

#define SEND IBV_WR_SEND
#define WRITE IBV_WR_RDMA_WRITE
#define WRITE_IMM IBV_WR_RDMA_WRITE_WITH_IMM
#define READ IBV_WR_RDMA_READ
#define ADD IBV_WR_ATOMIC_FETCH_AND_ADD
#define SWAP IBV_WR_ATOMIC_CMP_AND_SWP

static const struct mistake {
	const char *name;
	enum ibv_wr_opcode opcode;
	void (*make)(struct scene *scene);
	const struct outcome *outcome;
	const char *cause; /* in the log's line about the requester */
} mistakes[] = {
	{ "no such QP", SEND, wrong_qpn, &silence, "0xabcdef" },
	{ "no such LID", WRITE, wrong_lid, &silence, "LID 48879" },
	{ "no such GID", WRITE, wrong_gid, &silence, "GID" },
	{ "responder connected elsewhere", WRITE, wrong_way_back, &silence, "LID" },
	{ "PSN ahead of the responder's", SEND, psn_ahead, &silence, "PSN" },
	{ "responder in INIT", WRITE, server_in_init, &silence, "INIT" },

	{ "send with no receive", SEND, no_receive, &not_ready, "no receive" },
	{ "immediate with no receive", WRITE_IMM, no_receive, &not_ready, "no receive" },

	{ "receive too short", SEND, short_receive, &too_long, "39" },

	{ "QP forbids writes", WRITE, qp_forbids_access, &invalid, "REMOTE_WRITE" },
	{ "QP forbids reads", READ, qp_forbids_access, &invalid, "REMOTE_READ" },
	{ "QP forbids atomics", ADD, qp_forbids_access, &invalid, "REMOTE_ATOMIC" },
	{ "responder's MTU is smaller", WRITE, smaller_server_mtu, &invalid, "MTU" },
	{ "responder's MTU is larger", WRITE, larger_server_mtu, &invalid, "MTU" },
	{ "misaligned add", ADD, misaligned, &improper, "multiple of 8" },
	{ "misaligned swap", SWAP, misaligned, &improper, "multiple of 8" },
	{ "too many reads", READ, no_read_resources, &improper, "max_dest_rd_atomic" },
	{ "too many atomics", ADD, no_read_resources, &improper, "max_dest_rd_atomic" },

	{ "write, unknown rkey", WRITE, unknown_rkey, &denied, "0xdeadbeef" },
	{ "read, unknown rkey", READ, unknown_rkey, &denied, "0xdeadbeef" },
	{ "atomic, unknown rkey", ADD, unknown_rkey, &denied, "0xdeadbeef" },
	{ "immediate, unknown rkey", WRITE_IMM, unknown_rkey, &denied_receive, "0xdeadbeef" },
	{ "rkey with the wrong tag", WRITE, rkey_with_wrong_tag, &denied, "key" },
	{ "deregistered rkey", WRITE, deregistered_rkey, &denied, "deregistered" },
	{ "rkey of another PD", WRITE, rkey_of_other_pd, &denied, "protection domain" },
	{ "rkey of another adapter", WRITE, rkey_of_other_adapter, &denied, "key" },
	{ "write past the end", WRITE, past_the_end, &denied, " 8 bytes" },
	{ "read past the end", READ, past_the_end, &denied, " 8 bytes" },
	{ "atomic past the end", SWAP, past_the_end, &denied, " 8 bytes" },
	{ "write before the start", WRITE, before_the_start, &denied, " 8 bytes" },
	{ "address that wraps around", WRITE, address_wraps, &denied, "key" },
	{ "region forbids writes", WRITE, region_lacks_the_right, &denied, "REMOTE_WRITE" },
	{ "region forbids reads", READ, region_lacks_the_right, &denied, "REMOTE_READ" },
	{ "region forbids atomics", ADD, region_lacks_the_right, &denied, "REMOTE_ATOMIC" },

	{ "receive, unknown lkey", SEND, unknown_receive_lkey, &bad_receive, "0xdeadbeef" },
	{ "receive, read-only region", SEND, read_only_receive, &bad_receive, "LOCAL_WRITE" },
	{ "receive of another PD", SEND, receive_of_other_pd, &bad_receive, "protection domain" },
	{ "receive past the end", SEND, receive_past_the_end, &bad_receive, "bytes" },

	{ "send, unknown lkey", SEND, unknown_lkey, &bad_local, "0xdeadbeef" },
	{ "write, unknown lkey", WRITE, unknown_lkey, &bad_local, "0xdeadbeef" },
	{ "read, unknown lkey", READ, unknown_lkey, &bad_local, "0xdeadbeef" },
	{ "deregistered lkey", SEND, deregistered_lkey, &bad_local, "deregistered" },
	{ "lkey of another PD", WRITE, lkey_of_other_pd, &bad_local, "protection domain" },
	{ "source past the end", WRITE, source_past_the_end, &bad_local, "bytes" },
	{ "read into a read-only region", READ, read_only_lkey, &bad_local, "LOCAL_WRITE" },
};

static void set_scene(struct scene *scene, const struct mistake *mistake, size_t length)
{
	struct endpoint_options options = impatient_options(IBV_QPT_RC);

	if (mistake->outcome != &silence)
		options.timeout = default_options(IBV_QPT_RC).timeout;
	*scene = (struct scene){ .server_state = IBV_QPS_RTS };
	pair_open_unconnected(&scene->client, &scene->server, &options);
	fill_pattern(scene->client.buffer, BUFFER_SIZE, 1);
	request_init(&scene->request, &scene->client, mistake->opcode, OFFSET, length);
	scene->receive = buffer_range(&scene->server, OFFSET, length);
	mistake->make(scene);

	endpoint_advance(&scene->client, scene->client.qp, IBV_QPS_RTS);
	endpoint_advance(&scene->server, scene->server.qp, scene->server_state);
	if (scene->receive.length > 0)
		post_receive_list(&scene->server, OFFSET, &scene->receive, 1);
}

static void strike_scene(struct scene *scene)
{
	if (scene->other_mr)
		assert_int_equal(ibv_dereg_mr(scene->other_mr), 0);
	if (scene->other_pd)
		assert_int_equal(ibv_dealloc_pd(scene->other_pd), 0);
	pair_close(&scene->client, &scene->server);
}

/* Neither request is signalled: failed and flushed ones complete all the same. */
static void check_requester(struct scene *scene, const struct outcome *outcome)
{
	struct endpoint *client = &scene->client;
	struct request follower;

	request_init(&follower, client, IBV_WR_RDMA_WRITE, 0, 8);
	follower.wr.send_flags = 0;
	scene->request.wr.send_flags = 0;
	scene->request.wr.next = &follower.wr;
	post_receive(client, 0, 8);
	request_post(&scene->request, client->qp);

	struct ibv_wc wc = expect_status(client->send_cq, outcome->requester);

	assert_int_equal(wc.wr_id, OFFSET);
	assert_int_equal(wc.qp_num, client->qp->qp_num);
	assert_int_equal(query_qp(client->qp).qp_state, IBV_QPS_ERR);
	assert_int_equal(expect_status(client->send_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 0);
	expect_status(client->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(client->send_cq);
	expect_no_event(client->context);
	expect_pattern(client->buffer, BUFFER_SIZE, 1);
}

static void check_responder(struct scene *scene, const struct outcome *outcome)
{
	struct endpoint *server = &scene->server;
	bool fails = outcome->receive != NONE || outcome->event != NONE;

	if (outcome->receive != NONE)
		assert_int_equal(expect_status(server->recv_cq, outcome->receive).wr_id, OFFSET);
	if (outcome->event != NONE) {
		assert_ptr_equal(expect_event(server->context, outcome->event).element.qp,
				 server->qp);
		expect_status(server->recv_cq, IBV_WC_WR_FLUSH_ERR);
	}
	assert_int_equal(query_qp(server->qp).qp_state, fails ? IBV_QPS_ERR : scene->server_state);
	expect_no_completion(server->recv_cq);
	expect_no_event(server->context);
}

static void play(const struct mistake *mistake, size_t length)
{
	struct scene scene;

	set_scene(&scene, mistake, length);
	check_requester(&scene, mistake->outcome);
	check_responder(&scene, mistake->outcome);
	expect_untouched(scene.server.buffer, BUFFER_SIZE);
	expect_log("qp %#x.*\\(%d\\).*%s", scene.client.qp->qp_num, mistake->outcome->requester,
		   mistake->cause);
	strike_scene(&scene);
}

static void fails_on_both_sides_as_specified(void **state)
{
	const struct mistake *mistake = *state;

	play(mistake, is_atomic(mistake->opcode) ? sizeof(uint64_t) : SHORT_MESSAGE);

	/* A write learns of a missing receive only at its last packet, when the rest has landed. */
	if (!is_atomic(mistake->opcode) && mistake->opcode != WRITE_IMM)
		play(mistake, LONG_MESSAGE);
}

static void a_send_that_outgrows_its_receive_stays_inside_it(void **state)
{
	const size_t room = 2500;
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	fill_pattern(client.buffer, LONG_MESSAGE, 1);
	post_receive(&server, 0, room);
	post_send(&client, SEND, 0, LONG_MESSAGE);
	expect_status(client.send_cq, IBV_WC_REM_INV_REQ_ERR);
	expect_status(server.recv_cq, IBV_WC_LOC_LEN_ERR);
	expect_untouched(server.buffer + room, BUFFER_SIZE - room);
	pair_close(&client, &server);
}

static void a_message_that_starts_inside_another_is_invalid(void **state)
{
	struct endpoint_options options = impatient_options(IBV_QPT_RC);
	struct endpoint client, server;

	options.retry_count = 0;
	pair_open(&client, &server, &options);
	endpoint_change_link(&client, "drop=2");
	post_send(&client, WRITE, 0, 2 * KIB);
	expect_status(client.send_cq, IBV_WC_RETRY_EXC_ERR);

	set_qp_state(client.qp, IBV_QPS_RESET);
	client.options = default_options(IBV_QPT_RC);
	client.options.psn++;
	endpoint_connect(&client, client.remote);
	post_send(&client, WRITE, 0, 8);
	expect_status(client.send_cq, IBV_WC_REM_INV_REQ_ERR);
	expect_event(server.context, IBV_EVENT_QP_REQ_ERR);
	expect_state(server.qp, IBV_QPS_ERR);
	pair_close(&client, &server);
}

/* The server answers the reader's request to the client, which is waiting for a plain ACK. */
static void a_response_of_the_wrong_kind_fails_the_requester(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client, server, reader;

	options.timeout = 0;
	pair_open_unconnected(&client, &server, &options);
	endpoint_open(&reader, &options);
	endpoint_connect(&server, endpoint_address(&client));
	endpoint_connect(&reader, endpoint_address(&server));
	client.remote.qpn = 0xfedcba;
	endpoint_connect(&client, client.remote);

	post_send(&client, WRITE, 0, 8);
	expect_log("0xfedcba");
	post_send(&reader, READ, 0, 8);
	expect_status(client.send_cq, IBV_WC_BAD_RESP_ERR);
	expect_state(client.qp, IBV_QPS_ERR);
	expect_state(server.qp, IBV_QPS_RTS);
	expect_no_completion(reader.send_cq);
	endpoint_close(&reader);
	pair_close(&client, &server);
}

static void requests_before_the_failed_one_succeed(void **state)
{
	struct endpoint client, server;
	struct request requests[3];

	pair_open_default(&client, &server, IBV_QPT_RC);
	fill_pattern(client.buffer, 3 * KIB, 1);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		request_init(&requests[i], &client, WRITE, i * KIB, KIB);
		requests[i].wr.next = i + 1 < ARRAY_SIZE(requests) ? &requests[i + 1].wr : NULL;
	}
	requests[1].sge.lkey = 0xdeadbeef;
	request_post(&requests[0], client.qp);
	expect_success(client.send_cq);
	expect_status(client.send_cq, IBV_WC_LOC_PROT_ERR);
	expect_status(client.send_cq, IBV_WC_WR_FLUSH_ERR);
	expect_pattern(server.buffer, KIB, 1);
	expect_untouched(server.buffer + KIB, 2 * KIB);
	pair_close(&client, &server);
}

static void an_empty_transfer_needs_no_valid_key(void **state)
{
	const enum ibv_wr_opcode opcodes[] = { WRITE, READ };
	struct endpoint client, server;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		request_init(&request, &client, opcodes[i], 0, 0);
		request_aim(&request, 0, 0);
		request_post(&request, client.qp);
		expect_success(client.send_cq);
	}
	pair_close(&client, &server);
}

static void a_late_receive_ends_the_rnr_retries(void **state)
{
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	fill_pattern(client.buffer, LONG_MESSAGE, 1);
	post_send(&client, SEND, 0, LONG_MESSAGE);

	/* A round trip the other way takes long enough for the send to have been turned away. */
	post_send(&server, READ, OFFSET, 8);
	expect_success(server.send_cq);
	expect_no_completion(client.send_cq);

	post_receive(&server, 0, LONG_MESSAGE);
	expect_success(client.send_cq);
	expect_success(server.recv_cq);
	expect_pattern(server.buffer, LONG_MESSAGE, 1);
	expect_delivery(&client, &server);
	pair_close(&client, &server);
}

static void retries_take_at_least_as_long_as_their_timers(void **state)
{
	struct endpoint_options options = impatient_options(IBV_QPT_RC);
	const uint64_t ack_timeout_ns = 4096ULL << options.timeout;
	const uint64_t rnr_wait_ns = 5120000;
	struct endpoint client, server;

	options.rnr_timer = 18;
	pair_open(&client, &server, &options);

	uint64_t start = monotonic_ns();

	post_send(&client, SEND, 0, 8);
	expect_status(client.send_cq, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_true(monotonic_ns() - start >= options.rnr_retry * rnr_wait_ns);

	start = monotonic_ns();
	post_send(&server, WRITE, 0, 8);
	expect_status(server.send_cq, IBV_WC_RETRY_EXC_ERR);
	assert_true(monotonic_ns() - start >= (options.retry_count + 1) * ack_timeout_ns);
	pair_close(&client, &server);
}

int main(int argc, char **argv)
{
	ADD_TABLE(fails_on_both_sides_as_specified, mistakes);
	ADD_TEST(a_send_that_outgrows_its_receive_stays_inside_it);
	ADD_TEST(a_message_that_starts_inside_another_is_invalid);
	ADD_TEST(a_response_of_the_wrong_kind_fails_the_requester);
	ADD_TEST(requests_before_the_failed_one_succeed);
	ADD_TEST(an_empty_transfer_needs_no_valid_key);
	ADD_TEST(a_late_receive_ends_the_rnr_retries);
	ADD_TEST(retries_take_at_least_as_long_as_their_timers);
	return suite_run(argc, argv);
}
