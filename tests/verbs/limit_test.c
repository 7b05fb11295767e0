/* SPDX-License-Identifier: BSD-2-Clause */
/* The sizes that the device reports, objects in use, and what the device does not have. */
#include <arpa/inet.h>

#include "fixture/fixture.h"

#define FIRST_MULTICAST_LID 0xc000

static struct ibv_device_attr open_and_query(struct endpoint *endpoint, enum ibv_qp_type type)
{
	struct endpoint_options options = default_options(type);
	struct ibv_device_attr device;

	endpoint_open(endpoint, &options);
	assert_int_equal(ibv_query_device(endpoint->context, &device), 0);
	return device;
}

static const struct capacity {
	const char *name;
	size_t field; /* of struct ibv_qp_cap */
	size_t limit; /* of struct ibv_device_attr */
} capacities[] = {
	{ "max_send_wr", offsetof(struct ibv_qp_cap, max_send_wr),
	  offsetof(struct ibv_device_attr, max_qp_wr) },
	{ "max_recv_wr", offsetof(struct ibv_qp_cap, max_recv_wr),
	  offsetof(struct ibv_device_attr, max_qp_wr) },
	{ "max_send_sge", offsetof(struct ibv_qp_cap, max_send_sge),
	  offsetof(struct ibv_device_attr, max_sge) },
	{ "max_recv_sge", offsetof(struct ibv_qp_cap, max_recv_sge),
	  offsetof(struct ibv_device_attr, max_sge) },
};

static void a_qp_may_be_as_large_as_reported_and_no_larger(void **state)
{
	const struct capacity *capacity = *state;
	struct endpoint endpoint;
	struct ibv_device_attr device = open_and_query(&endpoint, IBV_QPT_RC);
	struct ibv_qp_init_attr_ex attr = endpoint_qp_attributes(&endpoint);
	uint32_t *field = (uint32_t *)((char *)&attr.cap + capacity->field);
	uint32_t limit = *(uint32_t *)((char *)&device + capacity->limit);

	*field = limit + 1;
	expect_refusal(ibv_create_qp_ex(endpoint.context, &attr), EINVAL);
	expect_log("create_qp.*%s", capacity->name);
	*field = UINT32_MAX;
	expect_refusal(ibv_create_qp_ex(endpoint.context, &attr), EINVAL);
	*field = limit;

	struct ibv_qp *qp = ibv_create_qp_ex(endpoint.context, &attr);

	assert_non_null(qp);
	assert_true(*field >= limit);
	assert_int_equal(ibv_destroy_qp(qp), 0);
	endpoint_close(&endpoint);
}

static void the_deepest_queues_hold_all_that_they_promise(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client, server;
	struct ibv_device_attr device = open_and_query(&client, IBV_QPT_RC);
	const size_t depth = (size_t)device.max_qp_wr;

	endpoint_close(&client);
	options.cap.max_send_wr = options.cap.max_recv_wr = device.max_qp_wr;
	options.cq_size = device.max_qp_wr;
	options.buffer_size = roundup(depth, page_size());
	pair_open(&client, &server, &options);
	fill_pattern(client.buffer, depth, 1);
	for (size_t i = 0; i < depth; i++)
		post_receive(&server, i, 1);
	for (size_t i = 0; i < depth; i++)
		post_send(&client, IBV_WR_SEND, i, 1);
	for (size_t i = 0; i < depth; i++)
		assert_int_equal(expect_success(client.send_cq).wr_id, i);
	for (size_t i = 0; i < depth; i++)
		assert_int_equal(expect_success(server.recv_cq).wr_id, i);
	expect_pattern(server.buffer, depth, 1);
	pair_close(&client, &server);
}

static void the_longest_lists_are_followed_to_their_end(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client, server;
	struct ibv_device_attr device = open_and_query(&client, IBV_QPT_RC);
	struct ibv_sge sources[256], targets[256];
	struct request request;
	const size_t piece = 100;

	endpoint_close(&client);
	assert_in_range(device.max_sge, device.max_sge_rd, ARRAY_SIZE(sources));
	options.cap.max_send_sge = options.cap.max_recv_sge = device.max_sge;
	pair_open(&client, &server, &options);
	for (int i = 0; i < device.max_sge; i++) {
		sources[i] = buffer_range(&client, i * piece, piece);
		targets[i] = buffer_range(&server, i * piece, piece);
	}
	fill_pattern(client.buffer, device.max_sge * piece, 1);
	post_receive_list(&server, 0, targets, device.max_sge);
	request_init(&request, &client, IBV_WR_SEND, 0, 0);
	request.wr.sg_list = sources;
	request.wr.num_sge = device.max_sge;
	request_post(&request, client.qp);
	expect_success(client.send_cq);
	expect_success(server.recv_cq);
	expect_pattern(server.buffer, device.max_sge * piece, 1);

	memset(client.buffer, 0, device.max_sge * piece);
	request.wr.opcode = IBV_WR_RDMA_READ;
	request.wr.num_sge = device.max_sge_rd;
	request_post(&request, client.qp);
	expect_success(client.send_cq);
	expect_pattern(client.buffer, device.max_sge_rd * piece, 1);
	pair_close(&client, &server);
}

static void a_qp_may_have_no_queues_at_all(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client, server;

	endpoint_open(&client, &options);
	options.cap = (struct ibv_qp_cap){ 0 };
	endpoint_open(&server, &options);
	pair_connect(&client, &server);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, 8);
	expect_success(client.send_cq);
	pair_close(&client, &server);
}

static void a_qp_needs_its_cqs_and_a_modest_inline_size(void **state)
{
	struct endpoint endpoint;

	open_and_query(&endpoint, IBV_QPT_RC);

	struct ibv_qp_init_attr_ex attr = endpoint_qp_attributes(&endpoint);

	attr.cap.max_inline_data = MIB;
	expect_refusal(ibv_create_qp_ex(endpoint.context, &attr), EINVAL);
	attr = endpoint_qp_attributes(&endpoint);
	attr.recv_cq = NULL;
	expect_refusal(ibv_create_qp_ex(endpoint.context, &attr), EINVAL);
	endpoint_close(&endpoint);
}

static void read_depths_stop_at_the_reported_limits(void **state)
{
	struct endpoint endpoint;
	struct ibv_device_attr device = open_and_query(&endpoint, IBV_QPT_RC);
	struct ibv_qp_attr attr;

	endpoint.remote = endpoint_address(&endpoint);
	endpoint_advance(&endpoint, endpoint.qp, IBV_QPS_INIT);
	for (enum ibv_qp_state next = IBV_QPS_RTR; next <= IBV_QPS_RTS; next++) {
		int mask = endpoint_transition(&endpoint, endpoint.qp, next, &attr);

		attr.max_dest_rd_atomic = device.max_qp_rd_atom + 1;
		attr.max_rd_atomic = device.max_qp_init_rd_atom + 1;
		assert_int_equal(ibv_modify_qp(endpoint.qp, &attr, mask), EINVAL);
		attr.max_dest_rd_atomic--;
		attr.max_rd_atomic--;
		assert_int_equal(ibv_modify_qp(endpoint.qp, &attr, mask), 0);
	}
	endpoint_close(&endpoint);
}

static void a_cq_may_be_as_large_as_reported_and_no_larger(void **state)
{
	struct endpoint endpoint;
	struct ibv_device_attr device = open_and_query(&endpoint, IBV_QPT_RC);
	struct ibv_context *context = endpoint.context;
	int vectors = context->num_comp_vectors;

	expect_refusal(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	expect_refusal(ibv_create_cq(context, -1, NULL, NULL, 0), EINVAL);
	expect_refusal(ibv_create_cq(context, device.max_cqe + 1, NULL, NULL, 0), EINVAL);
	expect_refusal(ibv_create_cq(context, 1, NULL, NULL, vectors), EINVAL);
	assert_int_equal(ibv_resize_cq(endpoint.send_cq, device.max_cqe + 1), EINVAL);

	struct ibv_cq *cq = ibv_create_cq(context, device.max_cqe, NULL, NULL, vectors - 1);

	assert_non_null(cq);
	assert_true(cq->cqe >= device.max_cqe);
	assert_int_equal(ibv_destroy_cq(cq), 0);
	endpoint_close(&endpoint);
}

static void an_srq_may_be_as_large_as_reported_and_no_larger(void **state)
{
	struct endpoint endpoint;
	struct ibv_device_attr device = open_and_query(&endpoint, IBV_QPT_RC);
	struct ibv_srq_init_attr attr = { .attr = { device.max_srq_wr + 1, 1, 0 } };

	expect_refusal(ibv_create_srq(endpoint.pd, &attr), EINVAL);
	attr.attr = (struct ibv_srq_attr){ 1, device.max_srq_sge + 1, 0 };
	expect_refusal(ibv_create_srq(endpoint.pd, &attr), EINVAL);
	attr.attr = (struct ibv_srq_attr){ device.max_srq_wr, device.max_srq_sge, 0 };
	endpoint.srq = ibv_create_srq(endpoint.pd, &attr);
	assert_non_null(endpoint.srq);
	for (int i = 0; i < device.max_srq_wr; i++)
		post_receive(&endpoint, 0, 8);
	endpoint_close(&endpoint);
}

static void device_memory_runs_out_at_the_reported_size(void **state)
{
	struct ibv_context *context = open_adapter(0);
	struct ibv_device_attr_ex device;

	assert_int_equal(ibv_query_device_ex(context, NULL, &device), 0);

	struct ibv_alloc_dm_attr attr = { .length = device.max_dm_size + 1 };

	expect_refusal(ibv_alloc_dm(context, &attr), EINVAL);
	for (int round = 0; round < 2; round++) {
		attr.length = device.max_dm_size;

		struct ibv_dm *dm = ibv_alloc_dm(context, &attr);

		assert_non_null(dm);
		attr.length = 64;
		expect_refusal(ibv_alloc_dm(context, &attr), ENOMEM);
		assert_int_equal(ibv_free_dm(dm), 0);
	}
	assert_int_equal(ibv_close_device(context), 0);
}

static void a_group_takes_as_many_qps_as_reported(void **state)
{
	struct endpoint endpoint;
	struct ibv_device_attr device = open_and_query(&endpoint, IBV_QPT_UD);
	struct ibv_qp **qps = calloc(device.max_mcast_qp_attach, sizeof(*qps));
	union ibv_gid group;

	inet_pton(AF_INET6, "ff15::1", &group);
	for (int i = 0; i < device.max_mcast_qp_attach; i++) {
		qps[i] = endpoint_create_qp(&endpoint);
		assert_int_equal(ibv_attach_mcast(qps[i], &group, FIRST_MULTICAST_LID), 0);
	}
	assert_int_equal(ibv_attach_mcast(endpoint.qp, &group, FIRST_MULTICAST_LID), ENOMEM);
	for (int i = 0; i < device.max_mcast_qp_attach; i++) {
		assert_int_equal(ibv_detach_mcast(qps[i], &group, FIRST_MULTICAST_LID), 0);
		assert_int_equal(ibv_destroy_qp(qps[i]), 0);
	}
	free(qps);
	endpoint_close(&endpoint);
}

static void a_message_longer_than_reported_fails(void **state)
{
	struct endpoint client, server;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_RC);

	struct ibv_mr *null = ibv_alloc_null_mr(client.pd);
	struct ibv_sge list[] = { { 0, client.port.max_msg_sz, null->lkey }, { 0, 1, null->lkey } };

	request_init(&request, &client, IBV_WR_SEND, 0, 0);
	request.wr.sg_list = list;
	request.wr.num_sge = ARRAY_SIZE(list);
	request_post(&request, client.qp);
	expect_status(client.send_cq, IBV_WC_LOC_LEN_ERR);
	assert_int_equal(ibv_dereg_mr(null), 0);
	pair_close(&client, &server);
}

static void an_object_in_use_is_busy_and_keeps_working(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client, server;

	options.use_srq = true;
	pair_open(&client, &server, &options);
	assert_int_equal(ibv_destroy_cq(server.send_cq), EBUSY);
	assert_int_equal(ibv_destroy_cq(server.recv_cq), EBUSY);
	assert_int_equal(ibv_destroy_srq(server.srq), EBUSY);
	assert_int_equal(ibv_destroy_comp_channel(server.channel), EBUSY);
	assert_int_equal(ibv_dealloc_pd(server.pd), EBUSY);
	expect_delivery(&client, &server);
	expect_delivery(&server, &client);
	pair_close(&client, &server);
}

static void each_kind_of_member_keeps_a_pd_busy(void **state)
{
	struct ibv_srq_init_attr srq_attr = { .attr = { 1, 1, 0 } };
	struct ibv_ah_attr route = { .dlid = 1, .port_num = PORT };
	struct endpoint endpoint;

	open_and_query(&endpoint, IBV_QPT_RC);

	struct ibv_pd *own = endpoint.pd, *pd = endpoint.pd = ibv_alloc_pd(endpoint.context);
	struct ibv_qp *qp = endpoint_create_qp(&endpoint);

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_destroy_qp(qp), 0);

	struct ibv_mr *mr = register_memory(pd, endpoint.buffer, 1, 0);

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);

	struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_dealloc_mw(window), 0);

	struct ibv_srq *srq = ibv_create_srq(pd, &srq_attr);

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_destroy_srq(srq), 0);

	struct ibv_ah *ah = ibv_create_ah(pd, &route);

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_destroy_ah(ah), 0);

	assert_int_equal(ibv_dealloc_pd(pd), 0);
	endpoint.pd = own;
	endpoint_close(&endpoint);
}

static void what_the_device_lacks_is_not_supported(void **state)
{
	struct ibv_flow_attr flow = { .size = sizeof(flow), .port = PORT };
	struct ibv_modify_cq_attr moderation = { .attr_mask = IBV_CQ_ATTR_MODERATE };
	struct ibv_qp_rate_limit_attr rate = { .rate_limit = 1 };
	struct ibv_counters_init_attr counters = { 0 };
	struct endpoint endpoint;

	open_and_query(&endpoint, IBV_QPT_UD);

	struct ibv_qp_init_attr_ex attr = endpoint_qp_attributes(&endpoint);
	struct ibv_wq_init_attr wq = {
		.max_wr = 1, .max_sge = 1, .pd = endpoint.pd, .cq = endpoint.recv_cq
	};

	attr.qp_type = IBV_QPT_RAW_PACKET;
	expect_refusal(ibv_create_qp_ex(endpoint.context, &attr), EOPNOTSUPP);
	attr.qp_type = IBV_QPT_DRIVER;
	expect_refusal(ibv_create_qp_ex(endpoint.context, &attr), EOPNOTSUPP);
	expect_refusal(ibv_create_flow(endpoint.qp, &flow), EOPNOTSUPP);
	expect_refusal(ibv_create_wq(endpoint.context, &wq), EOPNOTSUPP);
	expect_refusal(ibv_create_counters(endpoint.context, &counters), EOPNOTSUPP);
	expect_refusal(ibv_reg_dmabuf_mr(endpoint.pd, 0, KIB, 0, -1, 0), EOPNOTSUPP);
	assert_int_equal(ibv_modify_cq(endpoint.recv_cq, &moderation), EOPNOTSUPP);
	assert_int_equal(ibv_modify_qp_rate_limit(endpoint.qp, &rate), EOPNOTSUPP);
	endpoint_close(&endpoint);
}

static const struct creation {
	const char *name;
	enum ibv_qp_type type;
	uint32_t flags;
	int error;
} creations[] = {
	{ "UD, no loopback", IBV_QPT_UD, IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, 0 },
	{ "RC, no loopback", IBV_QPT_RC, IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, EINVAL },
	{ "UD, padding", IBV_QPT_UD, IBV_QP_CREATE_PCI_WRITE_END_PADDING, EOPNOTSUPP },
	{ "UC, padding", IBV_QPT_UC, IBV_QP_CREATE_PCI_WRITE_END_PADDING, EINVAL },
	{ "UD, source QPN", IBV_QPT_UD, IBV_QP_CREATE_SOURCE_QPN, EOPNOTSUPP },
	{ "UD, a raw packet QP's", IBV_QPT_UD, IBV_QP_CREATE_SCATTER_FCS, EINVAL },
	{ "UD, unknown", IBV_QPT_UD, 1U << 30, EINVAL },
};

static void creation_flags_must_suit_the_type_of_qp(void **state)
{
	const struct creation *creation = *state;
	struct endpoint endpoint;

	open_and_query(&endpoint, creation->type);

	struct ibv_qp_init_attr_ex attr = endpoint_qp_attributes(&endpoint);

	attr.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
	attr.create_flags = creation->flags;

	struct ibv_qp *qp = ibv_create_qp_ex(endpoint.context, &attr);

	if (creation->error) {
		expect_refusal(qp, creation->error);
	} else {
		assert_non_null(qp);
		assert_int_equal(ibv_destroy_qp(qp), 0);
	}
	endpoint_close(&endpoint);
}

static void a_plain_srq_has_a_number_too(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client, server;
	uint32_t numbers[2];

	options.use_srq = true;
	pair_open_unconnected(&client, &server, &options);
	assert_int_equal(ibv_get_srq_num(client.srq, &numbers[0]), 0);
	assert_int_equal(ibv_get_srq_num(server.srq, &numbers[1]), 0);
	assert_int_not_equal(numbers[0], numbers[1]);
	pair_close(&client, &server);
}

int main(int argc, char **argv)
{
	ADD_TABLE(a_qp_may_be_as_large_as_reported_and_no_larger, capacities);
	ADD_TEST(the_deepest_queues_hold_all_that_they_promise);
	ADD_TEST(the_longest_lists_are_followed_to_their_end);
	ADD_TEST(a_qp_may_have_no_queues_at_all);
	ADD_TEST(a_qp_needs_its_cqs_and_a_modest_inline_size);
	ADD_TEST(read_depths_stop_at_the_reported_limits);
	ADD_TEST(a_cq_may_be_as_large_as_reported_and_no_larger);
	ADD_TEST(an_srq_may_be_as_large_as_reported_and_no_larger);
	ADD_TEST(device_memory_runs_out_at_the_reported_size);
	ADD_TEST(a_group_takes_as_many_qps_as_reported);
	ADD_TEST(a_message_longer_than_reported_fails);
	ADD_TEST(an_object_in_use_is_busy_and_keeps_working);
	ADD_TEST(each_kind_of_member_keeps_a_pd_busy);
	ADD_TEST(what_the_device_lacks_is_not_supported);
	ADD_TABLE(creation_flags_must_suit_the_type_of_qp, creations);
	ADD_TEST(a_plain_srq_has_a_number_too);
	return suite_run(argc, argv);
}
