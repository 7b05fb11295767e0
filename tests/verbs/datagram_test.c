/* SPDX-License-Identifier: BSD-2-Clause */
/* The unreliable services: what UD and UC drop, Q_Keys, replies to a sender, and multicast. */
#include <arpa/inet.h>

#include "fixture/fixture.h"

#define LENGTH 200
#define MULTICAST_QPN 0xffffff
#define CONTROLLED_QKEY 0x80000000

/* The message was dropped if the receive that waited for it takes the next one instead. */
static void expect_dropped(struct endpoint *client, struct endpoint *server,
			   struct request *request)
{
	post_receive(server, 0, 8 * KIB);
	request_post(request, client->qp);
	expect_success(client->send_cq);
	post_send(client, IBV_WR_SEND, 0, 1);
	expect_success(client->send_cq);
	assert_int_equal(expect_success(server->recv_cq).byte_len, payload_offset(server) + 1);
	expect_no_completion(server->recv_cq);
	expect_state(server->qp, IBV_QPS_RTS);
}

static void a_wrong_qkey_is_dropped_and_counted(void **state)
{
	struct endpoint client, server;
	struct ibv_port_attr port;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_UD);
	request_init(&request, &client, IBV_WR_SEND, 0, LENGTH);
	request.wr.wr.ud.remote_qkey = 0x5eed;
	expect_dropped(&client, &server, &request);
	assert_int_equal(ibv_query_port(server.context, PORT, &port), 0);
	assert_int_equal(port.qkey_viol_cntr, server.port.qkey_viol_cntr + 1);
	expect_log("Q_?Key.*5eed");
	pair_close(&client, &server);
}

static void a_qkey_with_its_top_bit_set_means_the_senders_own(void **state)
{
	struct endpoint client, server;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_UD);
	post_receive(&server, 0, KIB);
	request_init(&request, &client, IBV_WR_SEND, 0, LENGTH);
	request.wr.wr.ud.remote_qkey = CONTROLLED_QKEY;
	request_post(&request, client.qp);
	expect_success(server.recv_cq);
	pair_close(&client, &server);
}

static void a_datagram_for_no_qp_is_dropped(void **state)
{
	struct endpoint client, server;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_UD);
	request_init(&request, &client, IBV_WR_SEND, 0, LENGTH);
	request.wr.wr.ud.remote_qpn = 0xabcdef;
	expect_dropped(&client, &server, &request);
	expect_log("0xabcdef");
	pair_close(&client, &server);
}

static void a_datagram_for_a_connected_qp_is_dropped(void **state)
{
	struct endpoint client, server, rc_client, rc_server;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_UD);
	pair_open_default(&rc_client, &rc_server, IBV_QPT_RC);
	post_receive(&rc_server, 0, KIB);
	request_init(&request, &client, IBV_WR_SEND, 0, LENGTH);
	request.wr.wr.ud.remote_qpn = rc_server.qp->qp_num;
	expect_dropped(&client, &server, &request);
	expect_no_completion(rc_server.recv_cq);
	expect_state(rc_server.qp, IBV_QPS_RTS);
	pair_close(&rc_client, &rc_server);
	pair_close(&client, &server);
}

static void a_message_with_no_receive_is_dropped(void **state)
{
	const struct service *service = *state;
	struct endpoint client, server;

	pair_open_default(&client, &server, service->type);
	post_send(&client, IBV_WR_SEND, 0, LENGTH);
	expect_success(client.send_cq);
	expect_log("qp %#x.*no receive", server.qp->qp_num);
	expect_delivery(&client, &server);
	pair_close(&client, &server);
}

static void a_receive_that_is_too_short_fails(void **state)
{
	const struct service *service = *state;
	struct endpoint client, server;

	pair_open_default(&client, &server, service->type);

	size_t room = payload_offset(&server) + LENGTH - 1;

	fill_pattern(client.buffer, LENGTH, 1);
	post_receive(&server, 0, room);
	post_send(&client, IBV_WR_SEND, 0, LENGTH);
	expect_success(client.send_cq);
	expect_status(server.recv_cq, IBV_WC_LOC_LEN_ERR);
	expect_untouched(server.buffer + room, KIB);
	expect_state(client.qp, IBV_QPS_RTS);
	pair_close(&client, &server);
}

static void a_datagram_longer_than_the_mtu_fails_at_the_sender(void **state)
{
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_UD);
	post_receive(&server, 0, 8 * KIB);
	post_send(&client, IBV_WR_SEND, 0, ((size_t)128 << client.port.active_mtu) + 1);
	expect_status(client.send_cq, IBV_WC_LOC_LEN_ERR);
	expect_no_completion(server.recv_cq);
	expect_log("qp %#x.*MTU", client.qp->qp_num);
	pair_close(&client, &server);
}

static void a_uc_write_with_a_bad_rkey_is_dropped(void **state)
{
	struct endpoint client, server;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_UC);
	fill_pattern(client.buffer, 32 * KIB, 1);
	request_init(&request, &client, IBV_WR_RDMA_WRITE, 16 * KIB, 3 * KIB);
	request.wr.wr.rdma.rkey = 0xdeadbeef;
	expect_dropped(&client, &server, &request);
	expect_untouched(server.buffer + 16 * KIB, 3 * KIB);
	pair_close(&client, &server);
}

static void uc_drops_a_message_that_lost_a_packet(void **state)
{
	struct endpoint client, server;
	struct request request;

	pair_open_default(&client, &server, IBV_QPT_UC);
	endpoint_change_link(&client, "drop=2");
	request_init(&request, &client, IBV_WR_SEND, 0, 3 * KIB);
	expect_dropped(&client, &server, &request);
	pair_close(&client, &server);
}

static const struct routing {
	const char *name;
	bool use_grh;
} routings[] = {
	{ "by LID", false },
	{ "by GID", true },
};

static void a_completion_tells_how_to_reply(void **state)
{
	const struct routing *routing = *state;
	struct endpoint_options options = default_options(IBV_QPT_UD);
	struct endpoint client, server;

	options.use_grh = routing->use_grh;
	pair_open(&client, &server, &options);
	post_receive(&server, 0, KIB);
	post_send(&client, IBV_WR_SEND, 0, LENGTH);
	expect_success(client.send_cq);

	struct ibv_wc wc = expect_success(server.recv_cq);

	assert_int_equal(!!(wc.wc_flags & IBV_WC_GRH),
			 routing->use_grh || endpoint_is_roce(&server));
	if (!endpoint_is_roce(&server))
		assert_int_equal(wc.slid, client.port.lid);
	assert_int_equal(ibv_destroy_ah(server.ah), 0);
	server.ah = ibv_create_ah_from_wc(server.pd, &wc, (struct ibv_grh *)server.buffer, PORT);
	assert_non_null(server.ah);
	server.remote.qpn = wc.src_qp;
	expect_delivery(&server, &client);
	pair_close(&client, &server);
}

static void one_qp_sends_to_many(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_UD);
	struct endpoint client, servers[2];

	endpoint_open(&client, &options);
	for (options.adapter = 0; options.adapter < ARRAY_SIZE(servers); options.adapter++)
		endpoint_open(&servers[options.adapter], &options);
	for (size_t i = 0; i < 3 * ARRAY_SIZE(servers); i++) {
		pair_connect(&client, &servers[i % 2]);
		expect_delivery(&client, &servers[i % 2]);
	}
	pair_close(&servers[0], &servers[1]);
	endpoint_close(&client);
}

/* Opens a UD endpoint that is attached to the group, and that sends to it. */
static void open_member(struct endpoint *member, unsigned int adapter)
{
	struct endpoint_options options = default_options(IBV_QPT_UD);
	struct address group = { .qpn = MULTICAST_QPN };

	options.adapter = adapter;
	options.use_grh = true;
	endpoint_open(member, &options);
	if (endpoint_is_roce(member)) {
		inet_pton(AF_INET6, "::ffff:239.1.2.3", &group.gid);
	} else {
		inet_pton(AF_INET6, "ff15::1234", &group.gid);
		group.lid = join_group(member, &group.gid);
	}
	endpoint_connect(member, group);
	assert_int_equal(ibv_attach_mcast(member->qp, &group.gid, group.lid), 0);
}

static int detach(struct endpoint *member)
{
	return ibv_detach_mcast(member->qp, &member->remote.gid, member->remote.lid);
}

static void expect_multicast(struct endpoint *member, const struct endpoint *sender, uint64_t seed)
{
	struct ibv_wc wc = expect_success(member->recv_cq);

	assert_true(wc.wc_flags & IBV_WC_GRH);
	assert_int_equal(wc.src_qp, sender->qp->qp_num);
	expect_pattern(member->buffer + wc.wr_id + GRH_SIZE, LENGTH, seed);
}

static void multicast_reaches_each_attached_qp_once(void **state)
{
	struct endpoint members[4];
	struct endpoint *sender = &members[0], *leaver = &members[3];

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		open_member(&members[i], i % 2);
		post_receive(&members[i], KIB, KIB);
		post_receive(&members[i], 2 * KIB, KIB);
	}
	assert_int_equal(ibv_attach_mcast(leaver->qp, &leaver->remote.gid, leaver->remote.lid), 0);

	for (size_t count = ARRAY_SIZE(members); count >= 3; count--) {
		fill_pattern(sender->buffer, LENGTH, count);
		post_send(sender, IBV_WR_SEND, 0, LENGTH);
		expect_success(sender->send_cq);
		for (size_t i = 0; i < count; i++)
			expect_multicast(&members[i], sender, count);
		assert_int_equal(detach(leaver), count == ARRAY_SIZE(members) ? 0 : EINVAL);
	}
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		expect_no_completion(members[i].recv_cq);
		if (&members[i] != leaver)
			assert_int_equal(detach(&members[i]), 0);
		endpoint_close(&members[i]);
	}
}

static void attaching_needs_a_ud_qp_and_a_multicast_address(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint member, connected;

	open_member(&member, 0);
	endpoint_open(&connected, &options);

	struct address own = endpoint_address(&member), group = member.remote;

	assert_int_equal(ibv_attach_mcast(connected.qp, &group.gid, group.lid), EINVAL);
	assert_int_equal(ibv_attach_mcast(member.qp, &own.gid, group.lid), EINVAL);
	if (!endpoint_is_roce(&member))
		assert_int_equal(ibv_attach_mcast(member.qp, &group.gid, own.lid), EINVAL);
	assert_int_equal(ibv_destroy_qp(member.qp), EBUSY);
	assert_int_equal(detach(&member), 0);
	pair_close(&member, &connected);
}

static void an_attachment_is_named_by_its_gid_and_its_lid(void **state)
{
	struct endpoint member;

	open_member(&member, 0);

	const union ibv_gid *gid = &member.remote.gid;
	const uint16_t other_lid = member.remote.lid + 1;

	assert_int_equal(ibv_detach_mcast(member.qp, gid, other_lid), EINVAL);
	expect_log("detach_mcast.*LID %#x", other_lid);
	assert_int_equal(ibv_attach_mcast(member.qp, gid, other_lid), 0);

	post_receive(&member, KIB, KIB);
	post_receive(&member, 2 * KIB, KIB);
	for (uint64_t seed = 1; seed <= 2; seed++) {
		fill_pattern(member.buffer, LENGTH, seed);
		post_send(&member, IBV_WR_SEND, 0, LENGTH);
		expect_success(member.send_cq);
		expect_multicast(&member, &member, seed);
	}

	assert_int_equal(detach(&member), 0);
	assert_int_equal(detach(&member), EINVAL);
	assert_int_equal(ibv_destroy_qp(member.qp), EBUSY);
	assert_int_equal(ibv_detach_mcast(member.qp, gid, other_lid), 0);
	endpoint_close(&member);
}

int main(int argc, char **argv)
{
	ADD_TEST(a_wrong_qkey_is_dropped_and_counted);
	ADD_TEST(a_qkey_with_its_top_bit_set_means_the_senders_own);
	ADD_TEST(a_datagram_for_no_qp_is_dropped);
	ADD_TEST(a_datagram_for_a_connected_qp_is_dropped);
	ADD_TABLE(a_message_with_no_receive_is_dropped, unreliable_services);
	ADD_TABLE(a_receive_that_is_too_short_fails, unreliable_services);
	ADD_TEST(a_datagram_longer_than_the_mtu_fails_at_the_sender);
	ADD_TEST(a_uc_write_with_a_bad_rkey_is_dropped);
	ADD_TEST(uc_drops_a_message_that_lost_a_packet);
	ADD_TABLE(a_completion_tells_how_to_reply, routings);
	ADD_TEST(one_qp_sends_to_many);
	ADD_TEST(multicast_reaches_each_attached_qp_once);
	ADD_TEST(attaching_needs_a_ud_qp_and_a_multicast_address);
	ADD_TEST(an_attachment_is_named_by_its_gid_and_its_lid);
	return suite_run(argc, argv);
}
