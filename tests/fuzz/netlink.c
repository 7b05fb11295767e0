/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests to NETLINK_RDMA and NETLINK_ROUTE: any reply is made of whole messages. */
#include "kernel/netlink.h"

#include "../unit/kernel_rig.h"
#include "../unit/netlink_reply.h"
#include "fuzz.h"

#define MAX_REQUESTS 4

static void ask(struct kernel_rig *rig, struct nldev_names *names, const struct input *request)
{
	const struct process *process = &rig->programs[0];
	struct nlmsghdr *message = exact_copy(request->data, request->size);
	struct text reply = { 0 };

	/* No fuzzer would keep the length right while it changes the rest. */
	if (request->size >= sizeof(*message) && !message->nlmsg_len)
		message->nlmsg_len = request->size;
	nldev_request(&rig->kernel, names, process, message, request->size, &reply);
	check_netlink_reply(&reply, message);
	rtnetlink_request(rig->kernel.fabric, process->host, message, request->size, &reply);
	check_netlink_reply(&reply, message);
	free(message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct fabric_options options = { .topology = "star:2",
						.link_layers = FABRIC_IB | FABRIC_ROCE };
	static struct kernel_rig *rig;
	struct nldev_names names = { 0 };
	struct input input = { data, size };

	if (!rig)
		rig = kernel_rig_create(&options);
	for (int count = 0; input.size && count < MAX_REQUESTS; count++) {
		const struct input request = input_part(&input, input_byte(&input));

		ask(rig, &names, &request);
	}

	/* Only a new name outlasts its request. */
	if (names.original.count) {
		kernel_rig_destroy(rig);
		rig = NULL;
	}
	nldev_names_clear(&names);
	return 0;
}
