/* SPDX-License-Identifier: BSD-2-Clause */
/* XRC domains, and the target QPs and SRQs that processes share through them. */
#include <fcntl.h>
#include <stdio.h>

#include "fixture/fixture.h"

static struct ibv_xrcd *open_domain(struct ibv_context *context, FILE *file, int flags)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fileno(file),
		.oflags = flags,
	};

	return ibv_open_xrcd(context, &attr);
}

static struct ibv_qp *open_target(struct ibv_xrcd *xrcd, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(xrcd->context, &attr);
}

/* An endpoint on the second adapter, in the domain that @file names. */
static void open_in_domain(struct endpoint *server, FILE *file)
{
	struct endpoint_options options = default_options(IBV_QPT_XRC_SEND);

	options.adapter = 1;
	endpoint_open_device(server, &options);
	server->xrcd = open_domain(server->context, file, O_CREAT);
	assert_non_null(server->xrcd);
	endpoint_add_qp(server);
}

static void open_client(struct endpoint *client, struct endpoint *server)
{
	struct endpoint_options options = impatient_options(IBV_QPT_XRC_SEND);

	endpoint_open(client, &options);
	pair_connect(client, server);
}

static void a_file_names_one_domain_while_it_is_open(void **state)
{
	struct ibv_context *context = open_adapter(0);
	FILE *file = tmpfile();

	expect_refusal(open_domain(context, file, 0), EAGAIN);

	struct ibv_xrcd *first = open_domain(context, file, O_CREAT | O_EXCL);
	struct ibv_xrcd *second = open_domain(context, file, 0);

	assert_non_null(first);
	assert_non_null(second);
	expect_refusal(open_domain(context, file, O_CREAT | O_EXCL), EINVAL);
	assert_int_equal(ibv_close_xrcd(first), 0);
	expect_refusal(open_domain(context, file, O_CREAT | O_EXCL), EINVAL);
	assert_int_equal(ibv_close_xrcd(second), 0);
	expect_refusal(open_domain(context, file, 0), EAGAIN);
	fclose(file);
	assert_int_equal(ibv_close_device(context), 0);
}

/* Some file systems give the inode number of a deleted file to the very next one. */
static void a_new_file_never_names_the_domain_of_a_deleted_one(void **state)
{
	struct ibv_context *context = open_adapter(0);
	struct ibv_xrcd *domains[8];

	for (size_t i = 0; i < ARRAY_SIZE(domains); i++) {
		FILE *file = tmpfile();

		domains[i] = open_domain(context, file, O_CREAT | O_EXCL);
		assert_non_null(domains[i]);
		fclose(file);
	}
	for (size_t i = 0; i < ARRAY_SIZE(domains); i++)
		assert_int_equal(ibv_close_xrcd(domains[i]), 0);
	assert_int_equal(ibv_close_device(context), 0);
}

static void receive_in_the_same_domain(struct peer *parent, const void *file)
{
	struct endpoint member;

	open_in_domain(&member, (FILE *)file);
	post_receive(&member, 0, 4 * KIB);

	struct address address = endpoint_address(&member);

	peer_write(parent, &address, sizeof(address));
	expect_success(member.recv_cq);
	expect_pattern(member.buffer, 4 * KIB, 1);
	peer_meet(parent);
	expect_pattern(member.buffer + 4 * KIB, KIB, 2);
	endpoint_close(&member);
}

static void one_connection_reaches_the_srqs_of_several_processes(void **state)
{
	FILE *file = tmpfile();
	struct endpoint client, server;
	struct address member_address;

	open_in_domain(&server, file);
	open_client(&client, &server);

	struct peer member = peer_start("node1", receive_in_the_same_domain, file);

	peer_read(&member, &member_address, sizeof(member_address));
	expect_delivery(&client, &server);

	client.remote = member_address;
	fill_pattern(client.buffer, 4 * KIB, 1);
	fill_pattern(client.buffer + 4 * KIB, KIB, 2);
	post_send(&client, IBV_WR_SEND, 0, 4 * KIB);
	post_send(&client, IBV_WR_RDMA_WRITE, 4 * KIB, KIB);
	expect_success(client.send_cq);
	expect_success(client.send_cq);
	peer_meet(&member);
	peer_join(&member);

	client.remote = endpoint_address(&server);
	expect_delivery(&client, &server);
	pair_close(&client, &server);
	fclose(file);
}

static void a_target_lives_until_its_last_user_lets_go(void **state)
{
	FILE *file = tmpfile();
	struct endpoint client, creator, heir;

	open_in_domain(&creator, file);
	open_in_domain(&heir, file);
	open_client(&client, &creator);

	uint32_t qpn = creator.xrc_target->qp_num;
	struct ibv_qp *target = open_target(heir.xrcd, qpn);

	assert_non_null(target);
	assert_int_equal(target->qp_num, qpn);
	assert_int_equal(target->state, IBV_QPS_UNKNOWN);
	expect_refusal(open_target(heir.xrcd, creator.qp->qp_num), EINVAL);
	endpoint_close(&creator);

	client.remote = endpoint_address(&heir);
	expect_delivery(&client, &heir);
	assert_int_equal(query_qp(target).qp_state, IBV_QPS_RTR);

	assert_int_equal(ibv_destroy_qp(target), 0);
	expect_refusal(open_target(heir.xrcd, qpn), EINVAL);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, 8);
	expect_status(client.send_cq, IBV_WC_RETRY_EXC_ERR);
	pair_close(&client, &heir);
	fclose(file);
}

static void an_srq_of_another_domain_is_out_of_reach(void **state)
{
	FILE *file = tmpfile(), *other_file = tmpfile();
	struct endpoint client, server, stranger;

	open_in_domain(&server, file);
	open_in_domain(&stranger, other_file);
	open_client(&client, &server);
	expect_refusal(open_target(stranger.xrcd, server.xrc_target->qp_num), EINVAL);

	post_receive(&stranger, 0, KIB);
	client.remote.srqn = endpoint_address(&stranger).srqn;
	post_send(&client, IBV_WR_SEND, 0, 8);
	assert_int_not_equal(next_completion(client.send_cq).status, IBV_WC_SUCCESS);
	expect_state(server.xrc_target, IBV_QPS_ERR);
	expect_no_completion(stranger.recv_cq);
	expect_log("qp %#x.*domain", client.qp->qp_num);
	endpoint_close(&stranger);
	pair_close(&client, &server);
	fclose(file);
	fclose(other_file);
}

static void a_domain_in_use_is_busy(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_XRC_SEND);
	struct endpoint endpoint;

	endpoint_open(&endpoint, &options);
	assert_int_equal(ibv_close_xrcd(endpoint.xrcd), EBUSY);
	assert_int_equal(ibv_destroy_qp(endpoint.xrc_target), 0);
	endpoint.xrc_target = NULL;
	assert_int_equal(ibv_close_xrcd(endpoint.xrcd), EBUSY);
	assert_int_equal(ibv_destroy_cq(endpoint.recv_cq), EBUSY);
	endpoint_close(&endpoint);
}

/* The two contexts are built alike, so each has an object under every handle of the other. */
static void the_objects_of_another_context_are_refused(void **state)
{
	FILE *file = tmpfile();
	struct endpoint own, other;

	open_in_domain(&own, file);
	open_in_domain(&other, file);

	const struct ibv_srq_init_attr_ex good = {
		.attr = { .max_wr = 1, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = own.pd,
		.xrcd = own.xrcd,
		.cq = own.recv_cq,
	};
	struct ibv_srq_init_attr_ex bad[] = { good, good, good };
	struct ibv_qp_open_attr target = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = own.xrc_target->qp_num,
		.xrcd = other.xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	expect_refusal(ibv_create_cq(own.context, 1, NULL, other.channel, 0), EBADF);
	expect_log("create_cq.*another device context");
	bad[0].pd = other.pd;
	bad[1].xrcd = other.xrcd;
	bad[2].cq = other.recv_cq;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		expect_refusal(ibv_create_srq_ex(own.context, &bad[i]), EINVAL);
	expect_refusal(ibv_open_qp(own.context, &target), EINVAL);
	pair_close(&own, &other);
	fclose(file);
}

static void a_sender_takes_no_srq(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_XRC_SEND);
	struct endpoint endpoint;

	endpoint_open(&endpoint, &options);

	struct ibv_qp_init_attr_ex attr = endpoint_qp_attributes(&endpoint);

	attr.srq = endpoint.srq;
	expect_refusal(ibv_create_qp_ex(endpoint.context, &attr), EINVAL);
	expect_log("create_qp.*XRC send QP.*SRQ");
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	ADD_TEST(a_file_names_one_domain_while_it_is_open);
	ADD_TEST(a_new_file_never_names_the_domain_of_a_deleted_one);
	ADD_TEST(one_connection_reaches_the_srqs_of_several_processes);
	ADD_TEST(a_target_lives_until_its_last_user_lets_go);
	ADD_TEST(an_srq_of_another_domain_is_out_of_reach);
	ADD_TEST(a_domain_in_use_is_busy);
	ADD_TEST(the_objects_of_another_context_are_refused);
	ADD_TEST(a_sender_takes_no_srq);
	return suite_run(argc, argv);
}
