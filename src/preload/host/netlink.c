/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * NETLINK_RDMA, which the daemon answers, and NETLINK_ROUTE, to whose answers it adds.
 *
 * Either way the program holds a real NETLINK_ROUTE socket, so that bind, poll and socket options
 * need no imitation. Replies wait here. While any do, a token waits in the socket and makes it
 * readable: the kernel's acknowledgement of an empty message.
 */
#include "preload/host/netlink.h"

#include <linux/rtnetlink.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/pretence.h"
#include "preload/host/hooks.h"
#include "preload/host/interpose.h"
#include "preload/host/path.h"

#define MAX_SOCKETS 256
#define MAX_REQUEST_SIZE 2048
#define TOKEN_SEQUENCE 0x50f71b00

/* Linux fills a datagram of a dump up to a page, unless the reader has shown a larger buffer. */
#define DATAGRAM_SIZE 4096
#define KERNEL_DATAGRAM_SIZE 32768

/* What programs built with _FORTIFY_SOURCE call. @room is the real size of the buffer. */
ssize_t __recv_chk(int fd, void *data, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *data, size_t size, size_t room, int flags,
		       struct sockaddr *source, socklen_t *source_size);

struct messages {
	char *data;
	size_t size;
	size_t consumed;
};

/* close() is not watched: an entry is in use for as long as its descriptor has its inode. */
struct netlink_socket {
	atomic_int fd;
	_Atomic ino_t inode;
	int protocol;
	struct messages waiting;
};

static struct netlink_socket sockets[MAX_SOCKETS];
static atomic_size_t socket_count;
static pthread_mutex_t sockets_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_sockets(void)
{
	pthread_mutex_lock(&sockets_lock);
}

static void unlock_sockets(void)
{
	pthread_mutex_unlock(&sockets_lock);
}

/* Another thread may have held the lock at the fork, and does not exist in the child. */
static void reset_lock(void)
{
	pthread_mutex_init(&sockets_lock, NULL);
}

static ino_t socket_inode(int fd)
{
	const int saved_errno = errno;
	struct stat status;
	const bool is_socket = syscall(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode);

	errno = saved_errno;
	return is_socket ? status.st_ino : 0;
}

static bool is_in_use(struct netlink_socket *entry)
{
	ino_t inode = entry->inode;

	if (inode && socket_inode(entry->fd) != inode)
		atomic_compare_exchange_strong(&entry->inode, &inode, 0);
	return entry->inode != 0;
}

static struct netlink_socket *find_socket(int fd)
{
	for (size_t i = 0; i < socket_count; i++) {
		if (sockets[i].fd == fd && is_in_use(&sockets[i]))
			return &sockets[i];
	}
	return NULL;
}

static void clear_messages(struct messages *messages)
{
	free(messages->data);
	*messages = (struct messages){ 0 };
}

static bool add_socket(int fd, int protocol)
{
	size_t i = 0;

	lock_sockets();
	if (socket_count == 0)
		pthread_atfork(NULL, NULL, reset_lock);
	while (i < socket_count && is_in_use(&sockets[i]))
		i++;
	if (i < MAX_SOCKETS) {
		clear_messages(&sockets[i].waiting);
		sockets[i].protocol = protocol;
		sockets[i].fd = fd;
		sockets[i].inode = socket_inode(fd);
		socket_count = MAX(socket_count, i + 1);
	}
	unlock_sockets();
	return i < MAX_SOCKETS;
}

bool netlink_is_rdma(int fd)
{
	const struct netlink_socket *entry = find_socket(fd);

	return entry && entry->protocol == NETLINK_RDMA;
}

INTERPOSER int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || (protocol != NETLINK_RDMA && protocol != NETLINK_ROUTE) ||
	    !(protocol == NETLINK_RDMA ? on_a_node() : pretends_interfaces()))
		return NEXT(socket)(domain, type, protocol);

	const int fd = NEXT(socket)(domain, type, NETLINK_ROUTE);

	if (fd < 0 || add_socket(fd, protocol) || protocol == NETLINK_ROUTE)
		return fd;
	close(fd);
	return (int)libc_result(-EMFILE);
}

static int add_messages(struct messages *messages, const void *data, size_t size)
{
	if (size == 0)
		return 0;

	char *grown = realloc(messages->data, messages->size + size);

	if (!grown)
		return -ENOBUFS;
	memcpy(grown + messages->size, data, size);
	messages->data = grown;
	messages->size += size;
	return 0;
}

static long send_to_kernel(int fd, const struct nlmsghdr *message)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };

	if (syscall(SYS_sendto, fd, message, message->nlmsg_len, 0, &kernel, sizeof(kernel)) < 0)
		return -errno;
	return 0;
}

static int queue_reply(struct netlink_socket *entry, const void *data, size_t size)
{
	const struct nlmsghdr token = {
		.nlmsg_len = sizeof(token),
		.nlmsg_type = NLMSG_NOOP,
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK,
		.nlmsg_seq = TOKEN_SEQUENCE,
	};

	lock_sockets();

	const bool had_token = entry->waiting.size != 0;
	int result = add_messages(&entry->waiting, data, size);

	if (!had_token && entry->waiting.size)
		result = (int)send_to_kernel(entry->fd, &token);
	if (result && !had_token)
		clear_messages(&entry->waiting);
	unlock_sockets();
	return result;
}

/* The socket's address, which replies carry. A socket gets one when it first sends. */
static uint32_t port_id(int fd)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK };
	socklen_t size = sizeof(address);

	syscall(SYS_getsockname, fd, &address, &size);
	if (address.nl_pid == 0 && syscall(SYS_bind, fd, &address, sizeof(address)) == 0)
		syscall(SYS_getsockname, fd, &address, &size);
	return address.nl_pid;
}

/* Whether @message describes one of the machine's interfaces that a pretended one could be. */
static bool is_hidden(int fd, const struct nlmsghdr *message)
{
	struct ifreq interface = { 0 };

	if (message->nlmsg_type == RTM_NEWLINK)
		interface.ifr_ifindex = ((const struct ifinfomsg *)NLMSG_DATA(message))->ifi_index;
	else if (message->nlmsg_type == RTM_NEWADDR)
		interface.ifr_ifindex = ((const struct ifaddrmsg *)NLMSG_DATA(message))->ifa_index;
	else
		return false;
	return syscall(SYS_ioctl, fd, SIOCGIFNAME, &interface) == 0 &&
	       is_interface_name(interface.ifr_name, strlen(interface.ifr_name));
}

/* Reads the kernel's dump from @fd into @dump, with @extra before its end. */
static int read_dump(int fd, uint32_t reader, const struct control_reply *extra,
		     struct messages *dump)
{
	struct nlmsghdr *datagram = malloc(KERNEL_DATAGRAM_SIZE);
	int result = datagram ? 0 : -ENOBUFS;
	bool ended = false;

	while (!ended && !result) {
		long left = syscall(SYS_recvfrom, fd, datagram, KERNEL_DATAGRAM_SIZE, MSG_DONTWAIT,
				    NULL, NULL);

		if (left <= 0)
			result = -ENOBUFS;
		for (struct nlmsghdr *message = datagram; !result && NLMSG_OK(message, left);
		     message = NLMSG_NEXT(message, left)) {
			message->nlmsg_pid = reader;
			ended = message->nlmsg_type == NLMSG_DONE ||
				message->nlmsg_type == NLMSG_ERROR;
			if (message->nlmsg_type == NLMSG_DONE)
				result = add_messages(dump, extra->data, extra->size);
			if (!result && !is_hidden(fd, message))
				result = add_messages(dump, message,
						      NLMSG_ALIGN(message->nlmsg_len));
		}
	}
	free(datagram);
	return result;
}

/* The kernel's part comes by another socket, so that it cannot mix with the program's events. */
static int queue_merged_dump(struct netlink_socket *entry, const struct nlmsghdr *request,
			     const struct control_reply *extra)
{
	const int fd = (int)syscall(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	struct messages dump = { 0 };
	int strict = 0;
	socklen_t size = sizeof(strict);

	if (fd < 0)
		return -errno;
	if (getsockopt(entry->fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK, &strict, &size) == 0)
		setsockopt(fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK, &strict, sizeof(strict));

	int result = (int)send_to_kernel(fd, request);

	if (!result)
		result = read_dump(fd, request->nlmsg_pid, extra, &dump);
	if (!result)
		result = queue_reply(entry, dump.data, dump.size);
	clear_messages(&dump);
	syscall(SYS_close, fd);
	return result;
}

static int send_rdma(struct netlink_socket *entry, const struct nlmsghdr *request, size_t size)
{
	struct control_reply reply;
	int result = (int)client_request(CONTROL_NETLINK_RDMA, request, size, &reply);

	if (result == 0)
		result = queue_reply(entry, reply.data, reply.size);
	control_reply_clear(&reply);
	return result;
}

/* False if the kernel is to have the request instead. */
static bool send_route(struct netlink_socket *entry, const struct nlmsghdr *request, size_t size)
{
	const uint16_t type = request->nlmsg_type;
	struct control_reply reply;
	bool answered = false;

	if (type != RTM_GETLINK && type != RTM_GETADDR && type != RTM_GETROUTE)
		return false;
	/* A batch of requests is the kernel's; iproute2 only pads its one with zeros. */
	if (request->nlmsg_len < size && size - request->nlmsg_len >= sizeof(*request) &&
	    ((const char *)request)[NLMSG_ALIGN(request->nlmsg_len)] != 0)
		return false;

	const long verdict = client_request(CONTROL_NETLINK_ROUTE, request, size, &reply);

	if (verdict == NETLINK_WHOLE_REPLY)
		answered = queue_reply(entry, reply.data, reply.size) == 0;
	else if (verdict == NETLINK_PART_OF_DUMP)
		answered = queue_merged_dump(entry, request, &reply) == 0;
	control_reply_clear(&reply);
	return answered;
}

/* Returns the size of all @parts, which are copied only if they fit. */
static size_t gather(void *buffer, size_t room, const struct iovec *parts, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; size += parts[i++].iov_len) {
		if (parts[i].iov_len && size + parts[i].iov_len <= room)
			memcpy((char *)buffer + size, parts[i].iov_base, parts[i].iov_len);
	}
	return size;
}

static __attribute__((noinline)) bool
send_request(struct netlink_socket *entry, const struct iovec *parts, size_t count, ssize_t *result)
{
	union {
		struct nlmsghdr header;
		char bytes[MAX_REQUEST_SIZE];
	} request;
	const size_t size = gather(&request, sizeof(request), parts, count);
	const bool usable = size >= sizeof(request.header) && size <= sizeof(request);

	if (usable)
		request.header.nlmsg_pid = port_id(entry->fd);
	*result = (ssize_t)size;
	if (entry->protocol == NETLINK_ROUTE)
		return usable && send_route(entry, &request.header, size);
	if (libc_result(usable ? send_rdma(entry, &request.header, size) : -EMSGSIZE) < 0)
		*result = -1;
	return true;
}

static bool send_parts(int fd, const struct iovec *parts, size_t count, ssize_t *result)
{
	struct netlink_socket *entry = find_socket(fd);

	return unlikely(entry) && send_request(entry, parts, count, result);
}

bool netlink_write(int fd, const void *data, size_t size, ssize_t *result)
{
	return unlikely(socket_count) &&
	       send_parts(fd, &(struct iovec){ (void *)data, size }, 1, result);
}

/* Whether the token is the next thing in the socket; with @flags 0, it is taken out. */
static bool read_token(int fd, int flags)
{
	struct nlmsghdr header;

	return syscall(SYS_recvfrom, fd, &header, sizeof(header), flags | MSG_DONTWAIT, NULL,
		       NULL) == sizeof(header) &&
	       header.nlmsg_type == NLMSG_ERROR && header.nlmsg_seq == TOKEN_SEQUENCE;
}

/* The messages of a dump share datagrams. Its end, and every other message, has one alone. */
static size_t next_datagram_size(const struct messages *messages)
{
	const struct nlmsghdr *message = (const void *)(messages->data + messages->consumed);
	long left = (long)(messages->size - messages->consumed);
	size_t size = 0;

	for (; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left)) {
		const bool shares =
			(message->nlmsg_flags & NLM_F_MULTI) && message->nlmsg_type != NLMSG_DONE;

		if (size && (!shares || size + message->nlmsg_len > DATAGRAM_SIZE))
			break;
		size += NLMSG_ALIGN(message->nlmsg_len);
		if (!shares)
			break;
	}
	return size;
}

static ssize_t deliver(struct messages *messages, struct msghdr *header, int flags)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	const size_t size = next_datagram_size(messages);
	size_t copied = 0;

	for (size_t i = 0; i < header->msg_iovlen; i++) {
		const size_t part = MIN(header->msg_iov[i].iov_len, size - copied);

		if (part)
			memcpy(header->msg_iov[i].iov_base,
			       messages->data + messages->consumed + copied, part);
		copied += part;
	}
	if (header->msg_name) {
		memcpy(header->msg_name, &kernel, MIN(header->msg_namelen, sizeof(kernel)));
		header->msg_namelen = sizeof(kernel);
	}
	header->msg_controllen = 0;
	header->msg_flags = copied < size ? MSG_TRUNC : 0;
	if (!(flags & MSG_PEEK))
		messages->consumed += size;
	return (ssize_t)(flags & MSG_TRUNC ? size : copied);
}

static bool receive(int fd, struct msghdr *header, int flags, ssize_t *result)
{
	struct netlink_socket *entry = find_socket(fd);

	if (likely(!entry))
		return false;

	/* Any waiting is done here, or the token for another thread's request would be read. */
	*result = NEXT(recv)(fd, NULL, 0, flags | MSG_PEEK);
	if (*result < 0)
		return true;
	lock_sockets();

	const bool ours = entry->waiting.size && read_token(fd, MSG_PEEK);

	if (ours)
		*result = deliver(&entry->waiting, header, flags);
	if (ours && entry->waiting.consumed >= entry->waiting.size) {
		read_token(fd, 0);
		clear_messages(&entry->waiting);
	}
	unlock_sockets();
	return ours;
}

static bool receive_from(int fd, void *data, size_t size, int flags, struct sockaddr *source,
			 socklen_t *source_size, ssize_t *result)
{
	struct iovec part = { data, size };
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };

	if (source && source_size) {
		header.msg_name = source;
		header.msg_namelen = *source_size;
	}
	if (!receive(fd, &header, flags, result))
		return false;
	if (header.msg_name)
		*source_size = header.msg_namelen;
	return true;
}

bool netlink_read(int fd, void *data, size_t size, ssize_t *result)
{
	return unlikely(socket_count) && receive_from(fd, data, size, 0, NULL, NULL, result);
}

INTERPOSER ssize_t send(int fd, const void *data, size_t size, int flags)
{
	ssize_t result;

	return netlink_write(fd, data, size, &result) ? result : NEXT(send)(fd, data, size, flags);
}

INTERPOSER ssize_t sendto(int fd, const void *data, size_t size, int flags,
			  __CONST_SOCKADDR_ARG destination, socklen_t destination_size)
{
	ssize_t result;

	if (netlink_write(fd, data, size, &result))
		return result;
	return NEXT(sendto)(fd, data, size, flags, destination, destination_size);
}

INTERPOSER ssize_t sendmsg(int fd, const struct msghdr *header, int flags)
{
	ssize_t result;

	if (header && send_parts(fd, header->msg_iov, header->msg_iovlen, &result))
		return result;
	return NEXT(sendmsg)(fd, header, flags);
}

INTERPOSER ssize_t recv(int fd, void *data, size_t size, int flags)
{
	ssize_t result;

	if (receive_from(fd, data, size, flags, NULL, NULL, &result))
		return result;
	return NEXT(recv)(fd, data, size, flags);
}

INTERPOSER ssize_t recvfrom(int fd, void *data, size_t size, int flags, __SOCKADDR_ARG source,
			    socklen_t *source_size)
{
	ssize_t result;

	if (receive_from(fd, data, size, flags, source.__sockaddr__, source_size, &result))
		return result;
	return NEXT(recvfrom)(fd, data, size, flags, source, source_size);
}

INTERPOSER ssize_t recvmsg(int fd, struct msghdr *header, int flags)
{
	ssize_t result;

	return receive(fd, header, flags, &result) ? result : NEXT(recvmsg)(fd, header, flags);
}

INTERPOSER ssize_t __recv_chk(int fd, void *data, size_t size, size_t room, int flags)
{
	if (size > room)
		return NEXT(__recv_chk)(fd, data, size, room, flags);
	return recv(fd, data, size, flags);
}

INTERPOSER ssize_t __recvfrom_chk(int fd, void *data, size_t size, size_t room, int flags,
				  struct sockaddr *source, socklen_t *source_size)
{
	if (size > room)
		return NEXT(__recvfrom_chk)(fd, data, size, room, flags, source, source_size);
	return recvfrom(fd, data, size, flags, source, source_size);
}
