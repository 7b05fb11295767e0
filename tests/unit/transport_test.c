/* SPDX-License-Identifier: BSD-2-Clause */
/* The transport against a model, over a wire that loses, duplicates and reorders packets. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "transport_rig.h"
#include "unit.h"

#define SEEDS 120
#define REQUESTS 60
#define MAX_STEPS 2000000

/*
 * Each request has a slot of its own in the requester's memory, and each receive in the
 * responder's.
 */
#define SLOT_SIZE 3000
#define TARGET_OFFSET (REQUESTS * SLOT_SIZE)

/* What both memories hold if each request is carried out once, in order. */
struct model {
	uint8_t requester[RIG_MEMORY_SIZE];
	uint8_t responder[RIG_MEMORY_SIZE];
	struct send_wqe requests[REQUESTS];
	uint32_t consumers[REQUESTS]; /* the request that takes each receive */
	uint32_t receive_count;
	bool has_unfenced_read;
};

static struct send_wqe invent_request(struct transport_rig *rig, struct model *model)
{
	static const uint8_t opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	struct random *random = &rig->random;
	uint32_t mtu = rig->requester.qp.mtu;
	uint32_t lengths[] = {
		0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, random_below(random, SLOT_SIZE), SLOT_SIZE
	};
	struct send_wqe wqe = {
		.opcode = opcodes[random_below(random, ARRAY_SIZE(opcodes))],
		.length = lengths[random_below(random, ARRAY_SIZE(lengths))],
		.immediate = random_next(random),
		.remote = { TARGET_OFFSET + random_below(random, SLOT_SIZE), rig->responder.key },
	};

	if (operation_table[wqe.opcode].properties & OPERATION_IS_ATOMIC) {
		wqe.length = IB_ATOMIC_SIZE;
		wqe.remote.address -= wqe.remote.address % IB_ATOMIC_SIZE;
		wqe.remote.swap = random_next(random);
		wqe.remote.compare_add = random_next(random);
		if (random_chance(random, 0.5))
			memcpy(&wqe.remote.compare_add, &model->responder[wqe.remote.address],
			       IB_ATOMIC_SIZE);
	}

	/* A read that is repeated may see later changes, unless a fence holds those back. */
	if (wqe.opcode == IBV_WR_RDMA_READ) {
		model->has_unfenced_read = true;
	} else if (operation_table[wqe.opcode].remote_access && model->has_unfenced_read) {
		wqe.flags |= IBV_SEND_FENCE;
		model->has_unfenced_read = false;
	}
	return wqe;
}

static void model_carry_out(struct model *model, uint32_t index)
{
	const struct send_wqe *wqe = &model->requests[index];
	const struct operation *operation = &operation_table[wqe->opcode];
	uint8_t *local = &model->requester[index * SLOT_SIZE];
	uint8_t *remote =
		&model->responder[operation->remote_access ? wqe->remote.address
							   : model->receive_count * SLOT_SIZE];
	uint64_t word;

	if (operation->properties & OPERATION_NEEDS_RECEIVE)
		model->consumers[model->receive_count++] = index;
	if (operation->properties & OPERATION_SENDS_DATA)
		memcpy(remote, local, wqe->length);
	else
		memcpy(local, remote, wqe->length);

	memcpy(&word, remote, sizeof(word));
	if (wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		word += wqe->remote.compare_add;
	if (wqe->opcode == IBV_WR_ATOMIC_CMP_AND_SWP && word == wqe->remote.compare_add)
		word = wqe->remote.swap;
	memcpy(remote, &word, sizeof(word));
}

static void run_until_quiet(struct transport_rig *rig)
{
	for (int steps = 0; transport_rig_step(rig); steps++)
		assert_true(steps < MAX_STEPS);
}

/* Requests and receives are posted at random moments, so some sends find no receive. */
static void play(struct transport_rig *rig, struct model *model)
{
	struct rig_end *requester = &rig->requester;
	struct rig_end *responder = &rig->responder;

	for (int steps = 0; requester->send_count < REQUESTS; steps++) {
		uint32_t index = requester->sends_posted;

		assert_true(steps < MAX_STEPS);
		if (index < REQUESTS && random_chance(&rig->random, 0.5)) {
			model->requests[index] = invent_request(rig, model);
			model_carry_out(model, index);
			rig_post_send(requester, model->requests[index], index * SLOT_SIZE);
		}
		if (responder->receives_posted < model->receive_count &&
		    random_chance(&rig->random, 0.2))
			rig_post_receive(responder, responder->receives_posted * SLOT_SIZE,
					 SLOT_SIZE);
		transport_rig_step(rig);
	}
	run_until_quiet(rig);
}

static void compare(const struct transport_rig *rig, const struct model *model)
{
	assert_int_equal(rig->requester.send_count, REQUESTS);
	for (uint32_t i = 0; i < REQUESTS; i++) {
		assert_int_equal(rig->requester.sent[i].completion.status, IBV_WC_SUCCESS);
		assert_int_equal(rig->requester.sent[i].wr_id, i);
	}
	assert_int_equal(rig->responder.receive_count, model->receive_count);
	for (uint32_t i = 0; i < model->receive_count; i++) {
		const struct completion *completion = &rig->responder.received[i].completion;
		const struct send_wqe *wqe = &model->requests[model->consumers[i]];
		bool has_immediate =
			operation_table[wqe->opcode].properties & OPERATION_HAS_IMMEDIATE;

		assert_int_equal(completion->status, IBV_WC_SUCCESS);
		assert_int_equal(completion->position, i);
		assert_int_equal(completion->byte_length, wqe->length);
		assert_int_equal(completion->immediate, has_immediate ? wqe->immediate : 0);
	}
	assert_true(!memcmp(rig->requester.memory, model->requester, RIG_MEMORY_SIZE));
	assert_true(!memcmp(rig->responder.memory, model->responder, RIG_MEMORY_SIZE));

	/* The direct path takes over from here, and needs the two ends to agree. */
	assert_false(send_queue_is_with_daemon(&rig->requester.qp.send_queue));
	assert_int_equal(transport_send_psn(&rig->requester.qp),
			 rig->responder.qp.responder.expected_psn);
}

static void rc_does_each_request_once_and_in_order_on_a_bad_wire(void **state)
{
	struct transport_counters seen = { 0 };

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		/* Most runs cross the point where PSNs wrap. */
		struct transport_rig *rig =
			transport_rig_create(IBV_QPT_RC, 256 << seed % 3, IB_PSN_MASK - seed, seed);
		struct model *model = xcalloc(1, sizeof(*model));

		rig->loss = seed & 1 ? 0.05 : 0;
		rig->duplication = seed & 2 ? 0.05 : 0;
		rig->reordering = seed & 4 ? 0.05 : 0;
		rig->absence = seed & 8 ? 0.02 : 0;
		rig->requester.qp.window_limit = seed & 16 ? SLOT_SIZE : 0;
		memcpy(model->requester, rig->requester.memory, RIG_MEMORY_SIZE);
		memcpy(model->responder, rig->responder.memory, RIG_MEMORY_SIZE);
		play(rig, model);
		compare(rig, model);

		seen.timeouts += rig->requester.counters.timeouts;
		seen.implied_naks += rig->requester.counters.implied_naks;
		seen.sequence_naks += rig->requester.counters.sequence_naks;
		seen.rnr_naks += rig->requester.counters.rnr_naks;
		seen.duplicate_requests += rig->responder.counters.duplicate_requests;
		free(model);
		transport_rig_destroy(rig);
	}
	assert_true(seen.timeouts && seen.implied_naks && seen.sequence_naks && seen.rnr_naks &&
		    seen.duplicate_requests);
}

static void uc_delivers_whole_messages_or_none(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS / 4; seed++) {
		struct transport_rig *rig =
			transport_rig_create(IBV_QPT_UC, 256, IB_PSN_MASK - seed, seed);

		rig->loss = 0.05;
		for (uint32_t i = 0; i < REQUESTS; i++) {
			rig_post_receive(&rig->responder, i * SLOT_SIZE, SLOT_SIZE);
			rig_post_send(&rig->requester,
				      (struct send_wqe){ .opcode = IBV_WR_SEND_WITH_IMM,
							 .length = i * 50,
							 .immediate = i },
				      i * SLOT_SIZE);
		}
		run_until_quiet(rig);

		assert_int_equal(rig->requester.send_count, REQUESTS);
		assert_in_range(rig->responder.receive_count, 1, REQUESTS - 1);
		for (size_t i = 0; i < rig->responder.receive_count; i++) {
			const struct completion *completion =
				&rig->responder.received[i].completion;
			uint32_t message = completion->immediate;

			assert_int_equal(completion->byte_length, message * 50);
			assert_memory_equal(&rig->responder.memory[i * SLOT_SIZE],
					    &rig->requester.memory[message * SLOT_SIZE],
					    message * 50);
		}
		transport_rig_destroy(rig);
	}
}

static void a_dead_wire_costs_the_timeout_once_for_each_try(void **state)
{
	for (uint8_t retries = 0; retries <= 7; retries++) {
		struct transport_rig *rig = transport_rig_create(IBV_QPT_RC, 1024, 0, 0);

		rig->loss = 1;
		rig->requester.qp.retry_count = retries;
		rig_post_send(&rig->requester, (struct send_wqe){ .opcode = IBV_WR_SEND }, 0);
		rig_post_send(&rig->requester, (struct send_wqe){ .opcode = IBV_WR_SEND }, 0);
		run_until_quiet(rig);

		assert_int_equal(rig->timers.now,
				 (retries + 1) * ib_ack_timeout(rig->requester.qp.timeout));
		assert_int_equal(rig->requester.sent[0].completion.status, IBV_WC_RETRY_EXC_ERR);
		assert_int_equal(rig->requester.sent[1].completion.status, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(rig->requester.qp.state, IBV_QPS_ERR);
		transport_rig_destroy(rig);
	}
}

static void a_missing_receive_costs_the_responders_timer_for_each_retry(void **state)
{
	struct transport_rig *rig = transport_rig_create(IBV_QPT_RC, 1024, 0, 0);

	rig->requester.qp.rnr_retry = 3;
	rig->responder.qp.min_rnr_timer = 0;
	rig_post_send(&rig->requester, (struct send_wqe){ .opcode = IBV_WR_SEND }, 0);
	run_until_quiet(rig);

	assert_int_equal(rig->timers.now, 3 * 655360 * NS_PER_US);
	assert_int_equal(rig->requester.sent[0].completion.status, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_int_equal(rig->responder.qp.state, IBV_QPS_RTS);
	transport_rig_destroy(rig);
}

/* These two are errors that no well-behaved peer can be made to cause. */
static void a_response_of_the_wrong_kind_is_a_bad_response(void **state)
{
	struct transport_rig *rig = transport_rig_create(IBV_QPT_RC, 1024, 0, 0);
	struct ib_packet response = { .opcode = IB_READ_RESPONSE_ONLY };

	rig->loss = 1;
	rig_post_send(&rig->requester, (struct send_wqe){ .opcode = IBV_WR_SEND }, 0);
	transport_run(&rig->requester.qp);
	transport_receive(&rig->requester.qp, &response, 1, 0);

	assert_int_equal(rig->requester.sent[0].completion.status, IBV_WC_BAD_RESP_ERR);
	assert_int_equal(rig->requester.qp.state, IBV_QPS_ERR);
	assert_int_equal(rig->responder.qp.state, IBV_QPS_RTS);
	transport_rig_destroy(rig);
}

static void opcodes_out_of_order_are_an_invalid_request(void **state)
{
	static const uint8_t payload[1024];
	const struct ib_packet first = { .opcode = IB_SEND_FIRST,
					 .payload = payload,
					 .payload_length = sizeof(payload) };

	for (int is_in_message = 0; is_in_message <= 1; is_in_message++) {
		struct transport_rig *rig = transport_rig_create(IBV_QPT_RC, 1024, 0, 0);
		struct ib_packet stray = { .opcode = is_in_message ? IB_WRITE_ONLY : IB_SEND_LAST,
					   .psn = is_in_message };

		rig_post_receive(&rig->responder, 0, SLOT_SIZE);
		if (is_in_message)
			transport_receive(&rig->responder.qp, &first, 1, 0);
		transport_receive(&rig->responder.qp, &stray, 1, 0);

		assert_int_equal(rig->flights[0]->packet.syndrome, IB_NAK_INVALID_REQUEST);
		assert_int_equal(rig->responder.qp.state, IBV_QPS_ERR);
		assert_int_equal(rig->responder.last_event,
				 is_in_message ? -1 : IBV_EVENT_QP_REQ_ERR);
		assert_int_equal(rig->responder.received[0].completion.status,
				 is_in_message ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_WR_FLUSH_ERR);
		transport_rig_destroy(rig);
	}
}

/* The sanitizers are the judge here too. */
static void random_packets_never_touch_memory_outside_their_keys(void **state)
{
	static uint8_t payload[256];
	static uint8_t before[RIG_MEMORY_SIZE];

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct transport_rig *rig =
			transport_rig_create(IBV_QPT_RC, sizeof(payload), 0, seed);
		struct rig_end *end = &rig->responder;

		memcpy(before, end->memory, sizeof(before));
		rig->loss = 1;
		for (int i = 0; i < 200; i++) {
			struct ib_packet packet = {
				.opcode = random_below(&rig->random, IB_OPERATION_COUNT),
				.psn = ib_psn_add(end->qp.responder.expected_psn,
						  random_below(&rig->random, 4) - 2),
				.remote_address =
					random_below(&rig->random, 2 * RIG_MEMORY_SIZE) & ~7,
				.rkey = end->key + 1,
				.dma_length =
					random_next(&rig->random) >> random_below(&rig->random, 64),
				.syndrome = random_next(&rig->random),
				.payload = payload,
				.payload_length = random_chance(&rig->random, 0.5)
							  ? sizeof(payload)
							  : random_below(&rig->random, 9),
			};

			transport_receive(&end->qp, &packet, 1, 0);
			if (end->qp.state == IBV_QPS_ERR) {
				transport_set_state(&end->qp, IBV_QPS_RESET);
				transport_set_state(&end->qp, IBV_QPS_RTS);
			}
		}
		assert_true(!memcmp(before, end->memory, sizeof(before)));
		transport_rig_destroy(rig);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rc_does_each_request_once_and_in_order_on_a_bad_wire),
		cmocka_unit_test(uc_delivers_whole_messages_or_none),
		cmocka_unit_test(a_dead_wire_costs_the_timeout_once_for_each_try),
		cmocka_unit_test(a_missing_receive_costs_the_responders_timer_for_each_retry),
		cmocka_unit_test(a_response_of_the_wrong_kind_is_a_bad_response),
		cmocka_unit_test(opcodes_out_of_order_are_an_invalid_request),
		cmocka_unit_test(random_packets_never_touch_memory_outside_their_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
