/* SPDX-License-Identifier: BSD-2-Clause */
/* TCP with deadlines, which are on the clock of monotonic_now(). */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define NUMERIC_HOST_SIZE 64

struct stream_endpoint {
	char address[NUMERIC_HOST_SIZE];
	uint16_t port;
};

/* Whether a listener on the IPv6 address "::" takes calls over IPv4 too. */
enum stream_families {
	STREAM_ONE_FAMILY,
	STREAM_SYSTEM_FAMILIES, /* as net.ipv6.bindv6only says */
};

/*
 * Both return a socket that does not block; or -ENXIO if @host does not resolve, and -EAGAIN if it
 * may later. A @port of 0 lets the kernel choose, and @bound tells the outcome.
 */
int stream_listen(const char *host, uint16_t port, enum stream_families families,
		  struct stream_endpoint *bound, struct error *error);
int stream_connect(const char *host, uint16_t port, uint64_t deadline, struct error *error);

/* Waits until one of @fds is ready. */
int stream_poll(struct pollfd *fds, size_t count, uint64_t deadline);

/* All @size bytes, or -ETIMEDOUT, or -ECONNRESET if the other end has gone. */
int stream_send(int fd, const void *data, size_t size, uint64_t deadline);
int stream_receive(int fd, void *data, size_t size, uint64_t deadline);
