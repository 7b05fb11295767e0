/* SPDX-License-Identifier: BSD-2-Clause */
/* What holds of any reply from netlink. */
#pragma once

#include <linux/netlink.h>

#include "base/text.h"
#include "unit.h"

/* Empties @reply. Returns how many of its messages are neither errors nor ends. */
static inline unsigned int check_netlink_reply(struct text *reply, const struct nlmsghdr *request)
{
	long left = (long)reply->length;
	unsigned int answers = 0;

	for (struct nlmsghdr *message = (void *)reply->data; NLMSG_OK(message, left);
	     message = NLMSG_NEXT(message, left)) {
		assert_int_equal(message->nlmsg_seq, request->nlmsg_seq);
		answers += message->nlmsg_type >= NLMSG_MIN_TYPE;
	}
	assert_int_equal(left, 0);
	text_clear(reply);
	return answers;
}
