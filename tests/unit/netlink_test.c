/* SPDX-License-Identifier: BSD-2-Clause */
/* Whatever a program sends to netlink, it gets an error or a well-formed reply. */
#include <linux/rtnetlink.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/random.h"
#include "kernel/netlink.h"
#include "kernel/netlink_message.h"
#include "kernel_rig.h"
#include "netlink_reply.h"

#define ROUNDS 20000
#define SEQUENCE 42

static int create_kernel(void **state)
{
	*state = kernel_rig_create(&(struct fabric_options){ .topology = "rails:2x2" });
	return 0;
}

static int destroy_kernel(void **state)
{
	kernel_rig_destroy(*state);
	return 0;
}

static void put_random_attribute(struct random *random, struct netlink_exchange *writer)
{
	static const uint16_t numbers[] = { RDMA_NLDEV_ATTR_DEV_INDEX, RDMA_NLDEV_ATTR_PORT_INDEX,
					    RDMA_NLDEV_ATTR_RES_LQPN, RTA_OIF };
	static const uint16_t strings[] = { RDMA_NLDEV_ATTR_DEV_NAME, RDMA_NLDEV_ATTR_LINK_TYPE,
					    RDMA_NLDEV_ATTR_NDEV_NAME, RDMA_NLDEV_ATTR_CHARDEV_TYPE,
					    IFLA_IFNAME };
	static const char *const words[] = { "rxe", "rxe", "uverbs", "umad", "ib1", "../x", "" };

	if (random_chance(random, 0.4))
		netlink_put_u32(writer, numbers[random_below(random, ARRAY_SIZE(numbers))],
				random_below(random, 4));
	else
		netlink_put_string(writer, strings[random_below(random, ARRAY_SIZE(strings))],
				   words[random_below(random, ARRAY_SIZE(words))]);
}

/* Plausible, then now and again damaged or cut short; in a block of its exact size. */
static void *make_request(struct random *random, uint16_t type, size_t header_size, size_t *size)
{
	const struct ifinfomsg header = { .ifi_family = random_below(random, AF_INET6 + 1) };
	struct text message = { 0 };
	struct netlink_exchange writer = { .reply = &message, .header.nlmsg_seq = SEQUENCE };

	netlink_begin(&writer, type, &header, header_size);
	for (uint64_t count = random_below(random, 8); count; count--)
		put_random_attribute(random, &writer);
	((struct nlmsghdr *)message.data)->nlmsg_flags =
		NLM_F_REQUEST | (random_next(random) & (NLM_F_ACK | NLM_F_ROOT));
	if (random_chance(random, 0.3))
		message.data[random_below(random, message.length)] = (char)random_next(random);
	*size = random_chance(random, 0.1) ? random_below(random, message.length) : message.length;

	void *request = memcpy(xcalloc(1, MAX(*size, 1)), message.data, *size);

	text_clear(&message);
	return request;
}

static void rdma_requests_get_whole_replies(void **state)
{
	struct kernel_rig *rig = *state;
	const struct process *process = &rig->programs[0];
	struct nldev_names names = { 0 };
	struct random random = { 1 };
	unsigned int answers = 0;

	for (int round = 0; round < ROUNDS; round++) {
		const uint16_t command = random_below(&random, RDMA_NLDEV_NUM_OPS + 1);
		struct text reply = { 0 };
		size_t size;
		void *request =
			make_request(&random, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), 0, &size);

		nldev_request(&rig->kernel, &names, process, request, size, &reply);
		answers += check_netlink_reply(&reply, request);
		free(request);
		for (unsigned int i = 0; i < process->host->adapter_count; i++)
			assert_null(strchr(process->host->adapters[i]->name, '/'));
	}
	nldev_names_clear(&names);
	assert_true(answers > ROUNDS / 20);
}

static void route_requests_get_whole_replies(void **state)
{
	static const uint16_t types[] = { RTM_GETLINK, RTM_GETADDR, RTM_GETROUTE };
	static const size_t sizes[] = { sizeof(struct ifinfomsg), sizeof(struct ifaddrmsg),
					sizeof(struct rtmsg) };
	const struct kernel_rig *rig = *state;
	struct random random = { 2 };
	unsigned int answers = 0;

	for (int round = 0; round < ROUNDS; round++) {
		const size_t kind = random_below(&random, ARRAY_SIZE(types));
		struct text reply = { 0 };
		size_t size;
		void *request = make_request(&random, types[kind], sizes[kind], &size);

		rtnetlink_request(rig->kernel.fabric, rig->programs[0].host, request, size, &reply);
		answers += check_netlink_reply(&reply, request);
		free(request);
	}
	assert_true(answers > ROUNDS / 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rdma_requests_get_whole_replies),
		cmocka_unit_test(route_requests_get_whole_replies),
	};

	return cmocka_run_group_tests(tests, create_kernel, destroy_kernel);
}
