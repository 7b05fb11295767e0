/* SPDX-License-Identifier: BSD-2-Clause */
/* Addressing on a RoCE port: the GID table, GID indexes and the rules for address handles. */
#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/ip.h>

#include "fixture/fixture.h"

#define IBA_NEXT_HEADER 0x1b

static const struct flavour {
	const char *name;
	enum ibv_gid_type type;
	bool is_ipv4;
} flavours[] = {
	{ "v1, IPv6", IBV_GID_TYPE_ROCE_V1, false },
	{ "v1, IPv4", IBV_GID_TYPE_ROCE_V1, true },
	{ "v2, IPv6", IBV_GID_TYPE_ROCE_V2, false },
	{ "v2, IPv4", IBV_GID_TYPE_ROCE_V2, true },
};

static const struct flavour *const v1_ipv6 = &flavours[0];
static const struct flavour *const v1_ipv4 = &flavours[1];
static const struct flavour *const v2_ipv6 = &flavours[2];
static const struct flavour *const v2_ipv4 = &flavours[3];

static int find_gid(const struct flavour *flavour)
{
	struct ibv_context *context = open_adapter(0);
	struct ibv_gid_entry entries[32];
	ssize_t count = ibv_query_gid_table(context, entries, ARRAY_SIZE(entries), 0);
	char interface[IF_NAMESIZE];

	assert_int_equal(ibv_close_device(context), 0);
	for (ssize_t i = 0; i < count; i++) {
		if (entries[i].gid_type != flavour->type ||
		    IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&entries[i].gid) != flavour->is_ipv4)
			continue;
		assert_non_null(if_indextoname(entries[i].ndev_ifindex, interface));
		return (int)entries[i].gid_index;
	}
	fail_at(HERE, "the GID table has no entry for RoCE %s", flavour->name);
}

static void open_with_gid(struct endpoint *client, struct endpoint *server, enum ibv_qp_type type,
			  const struct flavour *flavour)
{
	struct endpoint_options options = impatient_options(type);

	options.gid_index = find_gid(flavour);
	pair_open_unconnected(client, server, &options);
}

static void the_port_has_no_lid_and_requires_a_grh(void **state)
{
	struct endpoint client, server;
	struct ibv_qp_attr attr;

	open_with_gid(&client, &server, IBV_QPT_RC, v2_ipv4);
	assert_true(endpoint_is_roce(&client));
	assert_int_equal(client.port.lid, 0);
	assert_true(client.port.flags & IBV_QPF_GRH_REQUIRED);
	assert_true(client.port.port_cap_flags & IBV_PORT_IP_BASED_GIDS);

	endpoint_advance(&client, client.qp, IBV_QPS_INIT);

	int mask = endpoint_transition(&client, client.qp, IBV_QPS_RTR, &attr);

	attr.ah_attr.is_global = false;
	expect_refusal(ibv_create_ah(client.pd, &attr.ah_attr), EINVAL);
	assert_int_equal(ibv_modify_qp(client.qp, &attr, mask), EINVAL);
	expect_log("qp %#x.*(GRH|is_global)", client.qp->qp_num);
	pair_close(&client, &server);
}

static void each_kind_of_gid_carries_a_connection(void **state)
{
	struct endpoint client, server;

	open_with_gid(&client, &server, IBV_QPT_RC, *state);
	pair_connect(&client, &server);
	expect_delivery(&client, &server);
	expect_delivery(&server, &client);
	pair_close(&client, &server);
}

static void check_ipv4_header(const struct endpoint *client, const struct endpoint *server)
{
	struct iphdr header;

	memcpy(&header, server->buffer + GRH_SIZE - sizeof(header), sizeof(header));
	assert_int_equal(header.version, 4);
	assert_int_equal(header.protocol, IPPROTO_UDP);
	assert_memory_equal(&header.saddr, &server->remote.gid.raw[12], sizeof(header.saddr));
	assert_memory_equal(&header.daddr, &client->remote.gid.raw[12], sizeof(header.daddr));
}

static void a_datagram_comes_with_its_network_header(void **state)
{
	const struct flavour *flavour = *state;
	struct endpoint client, server;
	struct ibv_ah_attr reply;

	open_with_gid(&client, &server, IBV_QPT_UD, flavour);
	pair_connect(&client, &server);
	post_receive(&server, 0, KIB);
	post_send(&client, IBV_WR_SEND, 0, 8);

	struct ibv_wc wc = expect_success(server.recv_cq);
	struct ibv_grh *grh = (struct ibv_grh *)server.buffer;

	if (flavour == v2_ipv4) {
		check_ipv4_header(&client, &server);
	} else {
		assert_int_equal(grh->next_hdr, flavour == v2_ipv6 ? IPPROTO_UDP : IBA_NEXT_HEADER);
		assert_memory_equal(&grh->sgid, &server.remote.gid, sizeof(grh->sgid));
	}
	/* As on ConnectX, and as UCX 1.13 needs: 0 for RoCE v1, 1 for IPv6 and 2 for IPv4. */
	assert_int_equal(wc.sl, flavour == v2_ipv4 ? 2 : flavour == v2_ipv6);
	assert_int_equal(ibv_init_ah_from_wc(server.context, PORT, &wc, grh, &reply), 0);
	assert_int_equal(reply.grh.sgid_index, server.options.gid_index);
	assert_memory_equal(&reply.grh.dgid, &server.remote.gid, sizeof(reply.grh.dgid));
	pair_close(&client, &server);
}

static void ends_that_chose_different_versions_cannot_talk(void **state)
{
	struct endpoint client, server;

	open_with_gid(&client, &server, IBV_QPT_RC, v2_ipv4);
	server.options.gid_index = find_gid(v1_ipv4);
	pair_connect(&client, &server);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, 8);
	expect_status(client.send_cq, IBV_WC_RETRY_EXC_ERR);
	expect_log("qp %#x.*(v1.*v2|v2.*v1)", client.qp->qp_num);
	pair_close(&client, &server);
}

static void a_route_needs_a_gid_in_use_and_of_the_destinations_family(void **state)
{
	struct endpoint client, server;
	struct ibv_gid_entry entry;

	open_with_gid(&client, &server, IBV_QPT_UD, v2_ipv4);

	struct ibv_ah_attr route = endpoint_route(&client, &client.remote);

	route.grh.sgid_index = (uint8_t)find_gid(v2_ipv6);
	expect_refusal(ibv_create_ah(client.pd, &route), EINVAL);
	route.grh.sgid_index = (uint8_t)client.port.gid_tbl_len;
	expect_refusal(ibv_create_ah(client.pd, &route), EINVAL);
	route.grh.sgid_index--;
	assert_int_equal(ibv_query_gid_ex(client.context, PORT, route.grh.sgid_index, &entry, 0),
			 ENODATA);
	expect_refusal(ibv_create_ah(client.pd, &route), ENODATA);
	pair_close(&client, &server);
}

/* Linux asks for the neighbour's MAC address at this step, and gives up when no one answers. */
static void an_address_that_nobody_has_cannot_be_resolved(void **state)
{
	struct endpoint client, server;
	struct ibv_qp_attr attr;

	open_with_gid(&client, &server, IBV_QPT_RC, v2_ipv4);
	inet_pton(AF_INET6, "::ffff:127.99.99.99", &client.remote.gid);
	endpoint_advance(&client, client.qp, IBV_QPS_INIT);

	int mask = endpoint_transition(&client, client.qp, IBV_QPS_RTR, &attr);

	assert_int_equal(ibv_modify_qp(client.qp, &attr, mask), ETIMEDOUT);
	expect_log("qp %#x.*127.99.99.99", client.qp->qp_num);
	pair_close(&client, &server);
}

static void only_v1_takes_a_link_local_address_on_trust(void **state)
{
	struct endpoint client, server;

	open_with_gid(&client, &server, IBV_QPT_UD, v2_ipv6);

	struct ibv_ah_attr route = endpoint_route(&client, &client.remote);

	inet_pton(AF_INET6, "fe80::99:99ff:fe99:9999", &route.grh.dgid);
	expect_refusal(ibv_create_ah(client.pd, &route), ETIMEDOUT);
	route.grh.sgid_index = (uint8_t)find_gid(v1_ipv6);
	client.ah = ibv_create_ah(client.pd, &route);
	assert_non_null(client.ah);
	pair_close(&client, &server);
}

static void the_ip_route_gives_the_hop_limit(void **state)
{
	struct endpoint client, server;
	struct ibv_ah_attr route;

	open_with_gid(&client, &server, IBV_QPT_UD, v2_ipv6);
	pair_connect(&client, &server);
	route = endpoint_route(&client, &client.remote);
	route.grh.hop_limit = 1;
	assert_int_equal(ibv_destroy_ah(client.ah), 0);
	client.ah = ibv_create_ah(client.pd, &route);
	assert_non_null(client.ah);

	post_receive(&server, 0, KIB);
	post_send(&client, IBV_WR_SEND, 0, 8);
	expect_success(server.recv_cq);
	assert_int_equal(((struct ibv_grh *)server.buffer)->hop_limit, IPDEFTTL);
	pair_close(&client, &server);
}

static void there_are_no_alternate_paths(void **state)
{
	struct endpoint client, server;
	struct ibv_device_attr device;
	struct ibv_qp_attr attr;

	pair_open_default(&client, &server, IBV_QPT_RC);
	assert_int_equal(ibv_query_device(client.context, &device), 0);
	assert_false(device.device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG);
	attr = query_qp(client.qp);
	attr.alt_ah_attr = attr.ah_attr;
	attr.alt_port_num = attr.port_num;
	assert_int_equal(ibv_modify_qp(client.qp, &attr, IBV_QP_ALT_PATH), EINVAL);
	expect_log("qp %#x.*no alternate paths", client.qp->qp_num);
	pair_close(&client, &server);
}

int main(int argc, char **argv)
{
	ADD_TEST(the_port_has_no_lid_and_requires_a_grh);
	ADD_TABLE(each_kind_of_gid_carries_a_connection, flavours);
	ADD_TABLE(a_datagram_comes_with_its_network_header, flavours);
	ADD_TEST(ends_that_chose_different_versions_cannot_talk);
	ADD_TEST(a_route_needs_a_gid_in_use_and_of_the_destinations_family);
	ADD_TEST(an_address_that_nobody_has_cannot_be_resolved);
	ADD_TEST(only_v1_takes_a_link_local_address_on_trust);
	ADD_TEST(the_ip_route_gives_the_hop_limit);
	ADD_TEST(there_are_no_alternate_paths);
	return suite_run(argc, argv);
}
