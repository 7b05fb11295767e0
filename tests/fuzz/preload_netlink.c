/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a program sends and receives on netlink sockets, through the preload library to the daemon's
 * own handlers. This file plays Linux, so no socket is opened.
 */
#include <linux/rtnetlink.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../unit/kernel_rig.h"
#include "fuzz.h"
#include "kernel/netlink.h"
#include "preload/host/hooks.h"
#include "preload/host/interpose.h"

#define MOST_REQUESTS 4
#define AMPLE_ROOM 8192

/* Far above any that is open. */
enum {
	PROGRAM_FD = 1 << 30,
	DUMP_FD
};

static struct kernel_rig *rig;
static struct nldev_names names;
static ino_t socket_inode;
static struct nlmsghdr acknowledgement; /* what waits in the program's socket, if it has a type */

const char *client_fabric_directory(void)
{
	return "/fabric";
}

bool pretends_interfaces(void)
{
	return true;
}

long client_request(enum control_type type, const void *data, size_t size,
		    struct control_reply *reply)
{
	const struct process *process = &rig->programs[0];
	struct text text = { 0 };
	const int result =
		type == CONTROL_NETLINK_RDMA
			? nldev_request(&rig->kernel, &names, process, data, size, &text)
			: rtnetlink_request(rig->kernel.fabric, process->host, data, size, &text);

	*reply = CONTROL_NO_REPLY;
	reply->data = text.data;
	reply->size = text.length;
	return result;
}

/* The last such socket counts as closed, since its descriptor now has another inode. */
static int play_socket(int domain, int type, int protocol)
{
	socket_inode++;
	return PROGRAM_FD;
}

static ssize_t play_recv(int fd, void *data, size_t size, int flags)
{
	const struct nlmsghdr end_of_dump = { sizeof(end_of_dump), NLMSG_DONE, NLM_F_MULTI };
	const struct nlmsghdr *message = fd == DUMP_FD ? &end_of_dump : &acknowledgement;

	if (!message->nlmsg_type)
		return libc_result(-EAGAIN);
	size = MIN(size, sizeof(*message));
	if (size)
		memcpy(data, message, size);
	if (fd == PROGRAM_FD && !(flags & MSG_PEEK))
		acknowledgement.nlmsg_type = 0;
	return size;
}

static void play_send(int fd, const void *data, size_t size)
{
	struct nlmsghdr *message = exact_copy(data, size);

	if (fd == PROGRAM_FD) {
		assert_int_equal(acknowledgement.nlmsg_type, 0);
		acknowledgement = *message;
		acknowledgement.nlmsg_type = NLMSG_ERROR;
	}
	free(message);
}

void *client_find_next(struct next_function *next)
{
	if (strcmp(next->name, "socket") == 0)
		return play_socket;
	assert_string_equal(next->name, "recv");
	return play_recv;
}

/* The build gives syscall() this name. */
long play_system_call(long number, ...)
{
	long result = number == SYS_socket ? DUMP_FD : 0;
	va_list values;

	va_start(values, number);

	const int fd = va_arg(values, int);

	if (number == SYS_fstat) {
		*va_arg(values, struct stat *) =
			(struct stat){ .st_mode = S_IFSOCK, .st_ino = socket_inode };
	} else if (number == SYS_sendto) {
		const void *data = va_arg(values, const void *);

		play_send(fd, data, va_arg(values, uint32_t));
	} else if (number == SYS_recvfrom) {
		void *data = va_arg(values, void *);
		const uint32_t size = va_arg(values, uint32_t);

		result = play_recv(fd, data, size, va_arg(values, int));
	}
	va_end(values);
	return result;
}

static void send_request(int fd, struct input request)
{
	struct nlmsghdr *message = exact_copy(request.data, request.size);
	ssize_t result;

	/* No fuzzer would keep the length right while it changes the rest. */
	if (request.size >= sizeof(*message) && !message->nlmsg_len)
		message->nlmsg_len = request.size;
	if (netlink_write(fd, message, request.size, &result) && result >= 0)
		assert_int_equal(result, request.size);
	free(message);
}

/* The first reply meets a buffer that may be too small. Each of the others is whole messages. */
static void receive_replies(int fd, size_t first_room)
{
	static struct nlmsghdr datagram[AMPLE_ROOM / sizeof(struct nlmsghdr)];
	void *first = malloc(first_room);
	ssize_t left = recv(fd, first, first_room, MSG_PEEK | MSG_TRUNC);

	assert_int_equal(recv(fd, first, first_room, 0), MIN(left, (ssize_t)first_room));
	free(first);
	while ((left = recv(fd, datagram, sizeof(datagram), 0)) >= 0) {
		const struct nlmsghdr *message = datagram;

		assert_true(left > 0);
		while (NLMSG_OK(message, left))
			message = NLMSG_NEXT(message, left);
		assert_int_equal(left, 0);
	}
}

static void converse(int protocol, struct input input)
{
	const int fd = socket(AF_NETLINK, SOCK_RAW, protocol);

	assert_int_equal(fd, PROGRAM_FD);
	for (int count = 0; input.size && count < MOST_REQUESTS; count++)
		send_request(fd, input_part(&input, input_byte(&input)));
	receive_replies(fd, input_byte(&input) + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct fabric_options options = { .topology = "star:2",
						.link_layers = FABRIC_IB | FABRIC_ROCE };

	if (!rig)
		rig = kernel_rig_create(&options);
	converse(NETLINK_ROUTE, (struct input){ data, size });
	converse(NETLINK_RDMA, (struct input){ data, size });

	/* Only a new name outlasts its request. */
	if (names.original.count) {
		kernel_rig_destroy(rig);
		rig = NULL;
	}
	nldev_names_clear(&names);
	return 0;
}
