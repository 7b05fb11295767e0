/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/receive_queue.h"

#include <errno.h>
#include <string.h>

#include "base/bits.h"

/* Steps, beyond the ring's size, after which a search must be walking through garbage. */
#define CONTENTION_ALLOWANCE (1U << 16)

struct queue_shape receive_queue_shape(uint32_t max_wr, uint32_t max_sge)
{
	size_t size = sizeof(struct receive_wqe) + max_sge * sizeof(struct ibv_sge);

	return (struct queue_shape){
		.slots = round_up_to_power_of_two(max_wr + 1),
		.stride = roundup(size, CACHE_LINE),
		.max_sge = max_sge,
	};
}

struct queue_shape shared_receive_queue_shape(uint32_t max_wr, uint32_t max_sge)
{
	return receive_queue_shape(2 * max_wr + 1, max_sge);
}

uint64_t receive_queue_bytes(const struct queue_shape *shape)
{
	return sizeof(struct shared_receive_queue) + (uint64_t)shape->slots * shape->stride;
}

int receive_queue_open(struct receive_queue *queue, struct arena *arena,
		       const struct queue_shape *shape)
{
	*queue = (struct receive_queue){
		.shared = arena_block(arena, shape->offset, receive_queue_bytes(shape)),
		.mask = shape->slots - 1,
		.stride = shape->stride,
		.max_sge = MIN(shape->max_sge, ADAPTER_MAX_SGE),
	};
	return queue->shared && shape->slots ? 0 : -EIO;
}

struct receive_wqe *receive_queue_search(const struct receive_queue *queue, uint32_t position,
					 union receive_word *word)
{
	for (uint32_t steps = 0; steps < queue->mask + CONTENTION_ALLOWANCE; steps++) {
		struct receive_wqe *wqe = receive_queue_at(queue, position);

		*word = receive_word_of(wqe);
		if (word->state == RECEIVE_UNUSED || (int32_t)(word->position - position) < 0)
			return NULL;
		if (word->position != position)
			position = word->position - queue->mask; /* the hint is laps behind */
		else if (word->state == RECEIVE_POSTED)
			return wqe;
		else
			position++;
	}
	return NULL;
}

bool receive_queue_is_low(const struct receive_queue *queue, uint32_t position, uint32_t limit)
{
	const uint32_t enough = load_relaxed(&receive_queue_at(queue, position)->ordinal) + limit;

	for (uint32_t ahead = limit; ahead <= queue->mask; ahead++) {
		struct receive_wqe *wqe = receive_queue_at(queue, position + ahead);
		union receive_word word = receive_word_of(wqe);

		if (word.state == RECEIVE_UNUSED ||
		    (int32_t)(word.position - (position + ahead)) < 0)
			break;
		if ((int32_t)(load_relaxed(&wqe->ordinal) - enough) >= 0)
			return false;
	}
	return true;
}

static void copy_out(const struct receive_queue *queue, uint32_t position, struct receive *receive)
{
	const struct receive_wqe *wqe = receive_queue_at(queue, position);
	uint32_t sge_count = load_relaxed(&wqe->sge_count);

	receive->position = position;
	receive->sge_count = MIN(sge_count, queue->max_sge);
	memcpy(receive->sges, wqe->sges, receive->sge_count * sizeof(struct ibv_sge));
}

bool receive_queue_take(const struct receive_queue *queue, uint32_t qpn, struct receive *receive)
{
	union receive_word word;

	for (uint32_t attempts = 0; attempts < CONTENTION_ALLOWANCE; attempts++) {
		if (!receive_queue_peek(queue, &word))
			break;
		if (receive_queue_claim(queue, word, qpn)) {
			copy_out(queue, word.position, receive);
			return true;
		}
	}
	return false;
}

bool receive_queue_settle_claim(const struct receive_queue *queue, union receive_word planned,
				uint32_t qpn, struct receive *receive)
{
	union receive_word spoiled = planned;
	union receive_word found = planned;

	spoiled.version++;
	if (atomic_compare_exchange_strong(&receive_queue_at(queue, planned.position)->word,
					   &found.bits, spoiled.bits))
		return false;

	/* Only the holder of a QP's lease claims for it, so such a claim is that thread's. */
	if (found.state != RECEIVE_CLAIMED || found.claimant != qpn % ARENA_MAX_QPS)
		return false;
	copy_out(queue, planned.position, receive);
	return true;
}

void receive_queue_step_over(const struct receive_queue *queue, uint32_t position)
{
	struct receive_wqe *wqe = receive_queue_at(queue, position);
	union receive_word word = receive_word_of(wqe);

	word.position = position;
	atomic_store_explicit(&wqe->word, word.bits, memory_order_release);
}
