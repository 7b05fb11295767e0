/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands written straight to a uverbs file: their lengths, and what their replies hold. */
#include <rdma/ib_user_verbs.h>
#include <unistd.h>

#include "fixture/fixture.h"

#define WORD sizeof(uint32_t)
#define EXTENDED_WORD sizeof(uint64_t)

static struct ib_uverbs_ex_query_device_resp response;

struct plain_command {
	struct ib_uverbs_cmd_hdr header;
	uint64_t response_address; /* all of struct ib_uverbs_query_device */
	uint64_t for_the_driver;
};

struct extended_command {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_ex_cmd_hdr extension;
	struct ib_uverbs_ex_query_device body;
};

/* 0, or the errno. */
static int issue(const void *command, size_t size)
{
	struct ibv_context *context = open_adapter(0);
	int error;

	memset(&response, UNTOUCHED, sizeof(response));
	error = write(context->cmd_fd, command, size) == (ssize_t)size ? 0 : errno;
	assert_int_equal(ibv_close_device(context), 0);
	if (error)
		expect_untouched((uint8_t *)&response, sizeof(response));
	return error;
}

static int issue_plain(size_t size, size_t stated_size, size_t response_size)
{
	const struct plain_command command = {
		.header = { IB_USER_VERBS_CMD_QUERY_DEVICE, stated_size / WORD,
			    response_size / WORD },
		.response_address = (uintptr_t)&response,
	};

	return issue(&command, size);
}

static void a_command_is_as_long_as_it_says_and_has_room_for_its_reply(void **state)
{
	const size_t size = offsetof(struct plain_command, for_the_driver);
	const size_t longer = sizeof(struct plain_command);
	const size_t room = sizeof(response.base);

	assert_int_equal(issue_plain(size, size, room), 0);
	assert_int_equal(issue_plain(longer, longer, room + WORD), 0);
	assert_int_equal(issue_plain(WORD, WORD, room), EINVAL);
	assert_int_equal(issue_plain(size, longer, room), EINVAL);
	assert_int_equal(issue_plain(longer, size, room), EINVAL);
	assert_int_equal(issue_plain(size - WORD, size - WORD, room), ENOSPC);
	assert_int_equal(issue_plain(size, size, room - WORD), ENOSPC);
}

static struct extended_command extended_query(size_t response_size)
{
	return (struct extended_command){
		.header.command =
			IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
		.header.in_words = sizeof(struct ib_uverbs_ex_query_device) / EXTENDED_WORD,
		.header.out_words = response_size / EXTENDED_WORD,
		.extension.response = (uintptr_t)&response,
	};
}

static void an_extended_reply_is_cut_to_what_the_caller_knows(void **state)
{
	const size_t oldest = offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps);
	struct extended_command command = extended_query(oldest);

	assert_int_equal(issue(&command, sizeof(command)), 0);
	assert_int_equal(response.response_length, oldest);
	expect_untouched((uint8_t *)&response + oldest, sizeof(response) - oldest);
	command.header.out_words--;
	assert_int_equal(issue(&command, sizeof(command)), ENOSPC);
}

static void an_extended_command_may_hold_nothing_unknown(void **state)
{
	const struct extended_command good = extended_query(sizeof(response));
	struct extended_command bad[] = { good, good, good, good, good };

	bad[0].extension.provider_in_words = 1;
	bad[1].extension.cmd_hdr_reserved = 1;
	bad[2].extension.response = 0;
	bad[3].body.comp_mask = 1;
	bad[4].body.reserved = 1;
	assert_int_equal(issue(&good, sizeof(good)), 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(issue(&bad[i], sizeof(bad[i])), EINVAL);
}

static void a_path_without_a_grh_is_reported_without_one(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client, server;
	struct ibv_qp_attr attr;

	pair_open_unconnected(&client, &server, &options);
	endpoint_advance(&client, client.qp, IBV_QPS_INIT);

	int mask = endpoint_transition(&client, client.qp, IBV_QPS_RTR, &attr);

	memset(&attr.ah_attr.grh, UNTOUCHED, sizeof(attr.ah_attr.grh));
	assert_int_equal(ibv_modify_qp(client.qp, &attr, mask), 0);
	attr = query_qp(client.qp);
	assert_int_equal(attr.ah_attr.dlid, server.port.lid);
	assert_int_equal(attr.ah_attr.grh.dgid.global.interface_id, 0);
	assert_int_equal(attr.ah_attr.grh.sgid_index, 0);
	pair_close(&client, &server);
}

int main(int argc, char **argv)
{
	ADD_TEST(a_command_is_as_long_as_it_says_and_has_room_for_its_reply);
	ADD_TEST(an_extended_reply_is_cut_to_what_the_caller_knows);
	ADD_TEST(an_extended_command_may_hold_nothing_unknown);
	ADD_TEST(a_path_without_a_grh_is_reported_without_one);
	return suite_run(argc, argv);
}
