/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/stream.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/timer.h"

#define PORT_TEXT_SIZE 8

/* So that an address that swallows packets leaves time for a host's others. */
#define CONNECT_TIME (5 * NS_PER_SECOND)

/* Returns a socket, or a negative errno. */
typedef int attempt(const struct addrinfo *address, void *context);

/* Tries each address of @host until one works. @action words what was tried. */
static int open_first(const char *host, uint16_t port, const char *action, attempt *try,
		      void *context, struct error *error)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char service[PORT_TEXT_SIZE];
	struct addrinfo *addresses;
	int fd = -EADDRNOTAVAIL;
	int failure;

	snprintf(service, sizeof(service), "%u", port);
	failure = getaddrinfo(host, service, &hints, &addresses);
	if (failure)
		return error_set(error, failure == EAI_AGAIN ? -EAGAIN : -ENXIO,
				 "cannot resolve %s: %s", host, gai_strerror(failure));
	for (const struct addrinfo *next = addresses; next && fd < 0; next = next->ai_next)
		fd = try(next, context);
	freeaddrinfo(addresses);
	if (fd < 0)
		error_format(error, "cannot %s port %u of %s: %s", action, port, host,
			     strerror(-fd));
	return fd;
}

static int open_socket(const struct addrinfo *address)
{
	const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	return fd < 0 ? -errno : fd;
}

struct listening {
	enum stream_families families;
	struct stream_endpoint *bound;
};

static int listen_at(const struct addrinfo *address, void *context)
{
	const struct listening *listening = context;
	const bool is_ipv6_only =
		address->ai_family == AF_INET6 && listening->families == STREAM_ONE_FAMILY;
	struct stream_endpoint *bound = listening->bound;
	const int fd = open_socket(address);
	struct sockaddr_storage name;
	socklen_t size = sizeof(name);
	char service[PORT_TEXT_SIZE];
	const int yes = true;

	if (fd < 0)
		return fd;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) ||
	    (is_ipv6_only && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof(yes))) ||
	    bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, (struct sockaddr *)&name, &size) ||
	    getnameinfo((struct sockaddr *)&name, size, bound->address, sizeof(bound->address),
			service, sizeof(service), NI_NUMERICHOST | NI_NUMERICSERV)) {
		const int result = errno ? -errno : -EINVAL;

		close(fd);
		return result;
	}
	bound->port = strtoul(service, NULL, 10);
	return fd;
}

int stream_listen(const char *host, uint16_t port, enum stream_families families,
		  struct stream_endpoint *bound, struct error *error)
{
	return open_first(host, port, "listen on", listen_at,
			  &(struct listening){ families, bound }, error);
}

static int await(int fd, short events, uint64_t deadline)
{
	return stream_poll(&(struct pollfd){ .fd = fd, .events = events }, 1, deadline);
}

static int connect_to(const struct addrinfo *address, void *context)
{
	const uint64_t deadline = *(uint64_t *)context;
	const int fd = open_socket(address);
	int failure = 0;
	socklen_t size = sizeof(failure);

	if (fd < 0)
		return fd;
	if (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
		failure = errno;
	if (!failure)
		failure = -await(fd, POLLOUT, MIN(deadline, monotonic_now() + CONNECT_TIME));
	if (!failure)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size);
	if (!failure)
		return fd;
	close(fd);
	return -failure;
}

int stream_connect(const char *host, uint16_t port, uint64_t deadline, struct error *error)
{
	return open_first(host, port, "connect to", connect_to, &deadline, error);
}

int stream_poll(struct pollfd *fds, size_t count, uint64_t deadline)
{
	for (uint64_t now = monotonic_now(); now < deadline; now = monotonic_now()) {
		const int ready = poll(fds, count, howmany(deadline - now, NS_PER_MS));

		if (ready > 0)
			return 0;
		if (ready < 0 && errno != EINTR)
			return -errno;
	}
	return -ETIMEDOUT;
}

static int transfer(int fd, char *data, size_t size, short direction, uint64_t deadline)
{
	while (size) {
		const int result = await(fd, direction, deadline);
		ssize_t moved;

		if (result)
			return result;
		moved = direction == POLLIN ? recv(fd, data, size, MSG_DONTWAIT)
					    : send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
		if (moved < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (moved <= 0)
			return -ECONNRESET;
		data += moved;
		size -= moved;
	}
	return 0;
}

int stream_send(int fd, const void *data, size_t size, uint64_t deadline)
{
	return transfer(fd, (char *)data, size, POLLOUT, deadline);
}

int stream_receive(int fd, void *data, size_t size, uint64_t deadline)
{
	return transfer(fd, data, size, POLLIN, deadline);
}
