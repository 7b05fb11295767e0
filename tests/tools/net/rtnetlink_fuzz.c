/* SPDX-License-Identifier: BSD-2-Clause */
/* One datagram, as Linux's verdict on a request and as its news of an interface. */
#include "net/rtnetlink.h"

#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "net/tap.h"
#include "unit/unit.h"

#define INTERFACE_INDEX 7

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct request request = request_about_link(RTM_SETLINK, INTERFACE_INDEX);
	struct input input = { data, size };
	struct nlmsghdr header;
	struct nlmsgerr verdict;
	int ends[2];

	/* The readers rely on Linux for the fixed part of a message. */
	if (size < sizeof(header) + sizeof(verdict))
		return 0;
	input_take(&input, &header, sizeof(header));
	input_take(&input, &verdict, sizeof(verdict));
	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends), 0);

	struct tap tap = { .watch_fd = ends[0], .index = INTERFACE_INDEX };

	assert_int_equal(send(ends[1], data, size, 0), size);
	assert_int_equal(request_submit(ends[0], &request), verdict.error);
	assert_int_equal(send(ends[1], data, size, 0), size);
	if (tap_take_changes(&tap))
		assert_int_equal(header.nlmsg_type, RTM_NEWLINK);
	assert_false(tap_take_changes(&tap));
	close(ends[0]);
	close(ends[1]);
	return 0;
}
