/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A receive queue, shared or not: a ring that one process posts to and senders claim from.
 *
 * A claim is one compare-and-swap that names the responding QP, so a receive is never lost with a
 * sender: it belongs to that QP until it completes. Receives of an SRQ complete in any order, and
 * the poster steps over a slot that is still in use.
 */
#pragma once

#include "adapter/arena.h"
#include "adapter/cpu.h"

enum receive_state {
	RECEIVE_UNUSED,
	RECEIVE_POSTED,
	RECEIVE_CLAIMED,
};

union receive_word {
	uint64_t bits;
	struct {
		uint32_t position;
		uint32_t state : 2;
		uint32_t claimant : 18; /* the QP's slot */
		uint32_t version : 12;	/* spoils a claim that a stopped thread has planned */
	};
};

static_assert(ARENA_MAX_QPS == 1 << 18, "a claim must be able to name every QP");

struct receive_wqe {
	_Atomic uint64_t word;
	_Atomic uint32_t sge_count;
	_Atomic uint32_t ordinal; /* counts receives; positions also count the slots stepped over */
	struct ibv_sge sges[];
};

struct shared_receive_queue {
	alignas(CACHE_LINE) _Atomic uint32_t head; /* a hint, never ahead of the truth */
	_Atomic uint32_t limit;			   /* of an armed SRQ */
	alignas(CACHE_LINE) char slots[];
};

struct receive_queue {
	struct shared_receive_queue *shared;
	uint32_t mask;
	uint16_t stride;
	uint16_t max_sge;
};

/* A claimed receive, copied out of shared memory. */
struct receive {
	uint32_t position;
	uint32_t sge_count;
	struct ibv_sge sges[ADAPTER_MAX_SGE];
};

/* The shape, but for its offset, of the smallest queue that holds this much. */
struct queue_shape receive_queue_shape(uint32_t max_wr, uint32_t max_sge);

/*
 * The same for an SRQ, whose ring has twice the slots. Between the oldest unclaimed receive and the
 * newest there can be as many that were stepped over as posted, and the newest must not lap it.
 */
struct queue_shape shared_receive_queue_shape(uint32_t max_wr, uint32_t max_sge);

static inline uint32_t shared_receive_queue_capacity(const struct queue_shape *shape)
{
	return shape->slots / 2 - 1;
}

uint64_t receive_queue_bytes(const struct queue_shape *shape);
int receive_queue_open(struct receive_queue *queue, struct arena *arena,
		       const struct queue_shape *shape);

static inline struct receive_wqe *receive_queue_at(const struct receive_queue *queue,
						   uint32_t position)
{
	return (struct receive_wqe *)&queue->shared
		->slots[(size_t)(position & queue->mask) * queue->stride];
}

static inline union receive_word receive_word_of(struct receive_wqe *wqe)
{
	return (union receive_word){ atomic_load_explicit(&wqe->word, memory_order_acquire) };
}

struct receive_wqe *receive_queue_search(const struct receive_queue *queue, uint32_t position,
					 union receive_word *word);

/* The oldest posted receive, or NULL. What it says holds only if the claim then succeeds. */
static inline struct receive_wqe *receive_queue_peek(const struct receive_queue *queue,
						     union receive_word *word)
{
	uint32_t head = atomic_load_explicit(&queue->shared->head, memory_order_relaxed);
	struct receive_wqe *wqe = receive_queue_at(queue, head);
	union receive_word found;

	*word = receive_word_of(wqe);
	if (likely(word->position == head && word->state == RECEIVE_POSTED))
		return wqe;
	wqe = receive_queue_search(queue, head, &found);
	*word = found;
	return wqe;
}

static inline bool receive_queue_claim(const struct receive_queue *queue, union receive_word word,
				       uint32_t qpn)
{
	union receive_word claimed = word;

	claimed.state = RECEIVE_CLAIMED;
	claimed.claimant = qpn % ARENA_MAX_QPS;
	if (!swap_if_equal(&receive_queue_at(queue, word.position)->word, word.bits, claimed.bits))
		return false;
	atomic_store_explicit(&queue->shared->head, claimed.position + 1, memory_order_relaxed);
	return true;
}

/* Whether fewer than @limit receives are posted behind the one at @position. */
bool receive_queue_is_low(const struct receive_queue *queue, uint32_t position, uint32_t limit);

/* Claims the oldest posted receive for @qpn and copies it out. False if there is none. */
bool receive_queue_take(const struct receive_queue *queue, uint32_t qpn, struct receive *receive);

/*
 * Settles the claim that a thread planned for @qpn on seeing @planned: true, with a copy in
 * @receive, if it was made; false once it never can be.
 */
bool receive_queue_settle_claim(const struct receive_queue *queue, union receive_word planned,
				uint32_t qpn, struct receive *receive);

/* For the poster: publishes the slot at @position, which it has filled. */
static inline void receive_queue_publish(const struct receive_queue *queue, uint32_t position)
{
	union receive_word word = { .position = position, .state = RECEIVE_POSTED };

	atomic_store_explicit(&receive_queue_at(queue, position)->word, word.bits,
			      memory_order_release);
}

/* For the poster: leaves out @position, whose slot holds a receive claimed in an earlier lap. */
void receive_queue_step_over(const struct receive_queue *queue, uint32_t position);
