/* SPDX-License-Identifier: BSD-2-Clause */
/* What iproute2's "rdma resource" shows of a program's objects. */
#include <stdio.h>

#include "fixture/fixture.h"

#define SCATTERED_QPS 1000

static void need_tools(void)
{
	char *missing = output_of(
		"for tool in rdma jq; do command -v $tool >/dev/null || echo $tool; done");
	const bool is_missing = missing[0];

	free(missing);
	if (is_missing) {
		print_message("this needs rdma and jq\n");
		skip();
	}
}

/* What the jq @filter makes of the list that "rdma resource show" gives, for the caller to free. */
static char *listed(const char *arguments, const char *filter)
{
	return output_of("rdma -j resource show %s | jq -cj '%s'", arguments, filter);
}

static void expect_listed(const char *arguments, const char *filter, const char *expected)
{
	char *found = listed(arguments, filter);

	assert_string_equal(found, expected);
	free(found);
}

static void open_with_srq(struct endpoint *endpoint)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);

	need_tools();
	options.use_srq = true;
	endpoint_open(endpoint, &options);
}

static void numbers_are_unique_on_an_adapter_and_last(void **state)
{
	struct endpoint first, second;

	open_with_srq(&first);
	open_with_srq(&second);
	expect_listed("pd", "map(.pdn) | unique | length", "2");
	expect_listed("mr", "map(.mrn) | unique | length", "2");
	expect_listed("cq", "map(.cqn) | unique | length", "4");
	expect_listed("srq", "map(.srqn) | unique | length", "2");

	char *context = listed("ctx", ".[1].ctxn");
	char *pd = listed("pd", ".[1].pdn");

	endpoint_close(&first);
	expect_listed("ctx", ".[].ctxn", context);
	expect_listed("pd", ".[].ctxn", context);
	expect_listed("cq", ".[0].ctxn", context);
	expect_listed("mr", ".[].pdn", pd);
	expect_listed("qp", ".[].pdn", pd);
	expect_listed("srq", ".[].pdn", pd);
	free(context);
	free(pd);
	endpoint_close(&second);
}

static void an_srq_is_listed_with_its_qps(void **state)
{
	struct endpoint endpoint;
	char expected[64];

	open_with_srq(&endpoint);

	struct ibv_qp *next = endpoint_create_qp(&endpoint);
	struct ibv_qp *gap = endpoint_create_qp(&endpoint);
	struct ibv_qp *last = endpoint_create_qp(&endpoint);

	assert_int_equal(ibv_destroy_qp(gap), 0);
	snprintf(expected, sizeof(expected), "BASIC %u-%u,%u", endpoint.qp->qp_num, next->qp_num,
		 last->qp_num);
	expect_listed("srq", ".[] | .type + \" \" + (.lqpn | join(\",\"))", expected);
	assert_int_equal(ibv_destroy_qp(next), 0);
	assert_int_equal(ibv_destroy_qp(last), 0);
	endpoint_close(&endpoint);
}

static void an_srq_with_more_qps_than_a_message_holds_is_listed(void **state)
{
	struct ibv_qp *qps[SCATTERED_QPS];
	struct endpoint endpoint;

	open_with_srq(&endpoint);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
		assert_int_equal(ibv_destroy_qp(endpoint_create_qp(&endpoint)), 0);
		qps[i] = endpoint_create_qp(&endpoint);
	}
	expect_listed("srq", "length", "1");
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		assert_int_equal(ibv_destroy_qp(qps[i]), 0);
	endpoint_close(&endpoint);
}

static void xrc_has_an_srq_with_a_cq_and_one_target_with_no_pd(void **state)
{
	struct endpoint_options options = default_options(IBV_QPT_XRC_SEND);
	struct endpoint endpoint;

	need_tools();
	endpoint_open(&endpoint, &options);

	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = endpoint.xrc_target->qp_num,
		.xrcd = endpoint.xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp *again = ibv_open_qp(endpoint.context, &attr);
	char *receive_cq = listed("cq", ".[1].cqn");

	assert_non_null(again);
	expect_listed("srq", ".[].type", "XRC");
	expect_listed("srq", ".[].cqn", receive_cq);
	expect_listed("qp type XRC_TGT", "map([.pdn, .[\"path-mig-state\"]])",
		      "[[null,\"MIGRATED\"]]");
	free(receive_cq);
	assert_int_equal(ibv_destroy_qp(again), 0);
	endpoint_close(&endpoint);
}

int main(int argc, char **argv)
{
	ADD_TEST(numbers_are_unique_on_an_adapter_and_last);
	ADD_TEST(an_srq_is_listed_with_its_qps);
	ADD_TEST(an_srq_with_more_qps_than_a_message_holds_is_listed);
	ADD_TEST(xrc_has_an_srq_with_a_cq_and_one_target_with_no_pd);
	return suite_run(argc, argv);
}
