/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Carrying out a request on the direct path, once it has been planned.
 *
 * Planning reads shared memory and changes only the thread's own record. Taking the lease then
 * proves that what was read of the responder still holds, and the memory epoch the same of the
 * keys.
 */
#pragma once

#include "adapter/direct.h"
#include "adapter/lease.h"

struct plan {
	struct direct_sender *sender;
	const struct direct_thread *thread;
	const struct direct_request *request;
	unsigned int properties; /* of the operation */
	bool is_datagram;

	struct shared_route *route;
	struct shared_qp *peer;
	uint32_t peer_qpn;
	union lease lease;
	uint32_t memory_epoch;
	union receive_word receive; /* 0 if it takes none */

	/*
	 * The bytes move by one memcpy if there is a @target, else by the @transfer if there is
	 * one.
	 */
	char *local;
	char *target;
	uint32_t length;
	const struct transfer *transfer;
};

static ALWAYS_INLINE bool plan_is_signalled(const struct plan *plan)
{
	return plan->request->wqe->flags & IBV_SEND_SIGNALED;
}

/* Finds the receive that the message will take. Its buffer is for the caller to check. */
static ALWAYS_INLINE enum direct_result plan_find_receive(struct plan *plan,
							  const struct receive_wqe **wqe)
{
	struct direct_sender *sender = plan->sender;
	struct direct_peer *peer = &sender->peer;
	bool needs_two_entries = peer->cq.shared == sender->cq.shared && plan_is_signalled(plan);
	union receive_word word;
	uint32_t limit;

	if (unlikely(!cq_has_room(&peer->cq, needs_two_entries ? 2 : 1)))
		return DIRECT_DECLINED;
	*wqe = receive_queue_peek(&peer->receives, &word);
	if (unlikely(!*wqe))
		return DIRECT_NO_RECEIVE;
	plan->receive = word;
	limit = load_relaxed(&peer->receives.shared->limit);
	return unlikely(limit) && receive_queue_is_low(&peer->receives, word.position, limit)
		       ? DIRECT_DECLINED
		       : DIRECT_DONE;
}

static ALWAYS_INLINE void plan_describe_arrival(const struct plan *plan)
{
	struct completion *completion = &plan->thread->record->completion;
	const struct send_wqe *wqe = plan->request->wqe;
	const struct ib_address *address = &plan->route->address;
	bool has_immediate = plan->properties & OPERATION_HAS_IMMEDIATE;

	completion->qpn = plan->peer_qpn;
	completion->position = plan->receive.position;
	completion->byte_length = wqe->length + (plan->is_datagram ? IB_GRH_SIZE : 0);
	completion->immediate = has_immediate ? wqe->immediate : 0;
	completion->source_qpn = plan->sender->qpn;
	completion->srq = plan->peer->srq;
	completion->slid = address->slid;
	completion->status = IBV_WC_SUCCESS;
	completion->opcode =
		plan->request->operation->remote_access ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	completion->flags = (has_immediate ? IBV_WC_WITH_IMM : 0) |
			    (plan->is_datagram && address->has_grh ? IBV_WC_GRH : 0);
	completion->sl = ib_address_completion_sl(address);
	completion->path_bits = plan->route->path_bits;
	completion->pkey_index = plan->peer->pkey_index;
	completion->inline_length = 0;
	completion->solicited = wqe->flags & IBV_SEND_SOLICITED;
}

static ALWAYS_INLINE bool plan_is_aligned_for_atomic(const struct plan *plan)
{
	return plan->target && plan->length == IB_ATOMIC_SIZE &&
	       (plan->request->wqe->remote.address | (uintptr_t)plan->target) % IB_ATOMIC_SIZE == 0;
}

bool direct_update_word(const struct guard *guard, const struct send_wqe *wqe, uint64_t *word,
			void *original);

/* Tells the daemon of a lease that was lost, or that comes with a claimed receive. */
void direct_give_up(struct direct_sender *sender, uint32_t first_psn, uint32_t next_psn);

static ALWAYS_INLINE bool plan_move_bytes(const struct plan *plan, union lease held)
{
	const struct guard guard = { &plan->peer->lease, held.bits };

	if (!plan->target && !plan->transfer)
		return true;
	if (plan->properties & OPERATION_SENDS_DATA)
		return plan->target ? guarded_copy(&guard, plan->target, plan->local, plan->length)
				    : !transfer_write(plan->transfer, &guard);
	if (plan->properties & OPERATION_IS_ATOMIC)
		return direct_update_word(&guard, plan->request->wqe, (uint64_t *)plan->target,
					  plan->local);

	/* A guard would slow a read of one word noticeably; docs/verbs.md tells what that risks. */
	if (plan->target && plan->length > GUARD_WORD_SIZE)
		return guarded_copy(&guard, plan->local, plan->target, plan->length);
	if (plan->target)
		copy_small(plan->local, plan->target, plan->length);
	else if (transfer_read(plan->transfer, &guard))
		return false;
	/* Without the lease, the pages may have been another's by the time they were read. */
	atomic_thread_fence(memory_order_acquire);
	return lease_load(plan->peer).bits == held.bits;
}

static ALWAYS_INLINE enum direct_result plan_deliver_to_receive(const struct plan *plan,
								union lease held, uint32_t next_psn)
{
	struct shared_thread *record = plan->thread->record;
	struct direct_peer *peer = &plan->sender->peer;
	union lease committed = held;

	committed.phase = LEASE_COMMITTED;
	if (unlikely(!receive_queue_claim(&peer->receives, plan->receive, plan->peer_qpn))) {
		lease_change(plan->peer, held, lease_reopened(held, held.psn));
		return DIRECT_BUSY;
	}
	if (unlikely(!plan_move_bytes(plan, held) || !lease_change(plan->peer, held, committed))) {
		/* The receive stays with the QP, for the packet path to use. */
		direct_give_up(plan->sender, held.psn, held.psn);
		return DIRECT_DECLINED;
	}
	cq_push(&peer->cq, plan->thread->slot, &record->completion,
		cq_inline_data(record->inline_data, record->completion.inline_length));
	lease_change(plan->peer, committed, lease_reopened(held, next_psn));
	peer->next_entry = cq_entry_at(&peer->cq, load_relaxed(&peer->cq.ring->tail));
	cpu_prefetch_for_write(receive_queue_at(&peer->receives, plan->receive.position + 1));
	return DIRECT_DONE;
}

/* With no completion to give, the copy itself is the commit: it must not be done twice. */
static ALWAYS_INLINE enum direct_result plan_deliver_one_sided(const struct plan *plan,
							       union lease held, uint32_t next_psn)
{
	if (unlikely(!plan_move_bytes(plan, held))) {
		lease_change(plan->peer, held, lease_reopened(held, held.psn));
		return DIRECT_DECLINED;
	}
	if (unlikely(!lease_change(plan->peer, held, lease_reopened(held, next_psn))))
		direct_give_up(plan->sender, held.psn, next_psn);
	return DIRECT_DONE;
}

static ALWAYS_INLINE enum direct_result plan_deliver(const struct plan *plan, uint32_t packets)
{
	struct shared_thread *record = plan->thread->record;
	uint32_t next_psn = ib_psn_add(plan->lease.psn, packets);
	union lease held = plan->lease;
	enum direct_result result;

	record->receive_word = plan->receive.bits;
	record->next_psn = next_psn;
	store_relaxed(&record->target_qpn, plan->peer_qpn);
	held.holder = plan->thread->slot;
	held.phase = LEASE_HELD;
	if (unlikely(!lease_change(plan->peer, plan->lease, held)))
		return DIRECT_BUSY;

	if (unlikely(atomic_load(&plan->sender->arena->tables->memory_epoch) !=
		     plan->memory_epoch)) {
		lease_change(plan->peer, held, lease_reopened(held, held.psn));
		result = DIRECT_BUSY;
	} else if (plan->properties & OPERATION_NEEDS_RECEIVE) {
		result = plan_deliver_to_receive(plan, held, next_psn);
	} else {
		result = plan_deliver_one_sided(plan, held, next_psn);
	}
	atomic_store_explicit(&record->operations, load_relaxed(&record->operations) + 1,
			      memory_order_release);
	return result;
}

/* A connection's route has one writer; that of an address handle may have many. */
static ALWAYS_INLINE void plan_count(const struct plan *plan, _Atomic uint64_t *counter,
				     uint64_t amount)
{
	if (plan->is_datagram)
		atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
	else
		atomic_store_explicit(counter,
				      atomic_load_explicit(counter, memory_order_relaxed) + amount,
				      memory_order_relaxed);
}

/* Counts the packets that the packet path would have sent, with one ACK for the message. */
static ALWAYS_INLINE void plan_count_traffic(const struct plan *plan, uint64_t packets)
{
	struct shared_route *route = plan->route;
	uint64_t payload = roundup(plan->request->wqe->length, 4);
	uint64_t bytes = plan->request->operation->header_size;

	if (plan->properties & OPERATION_FETCHES_DATA) {
		plan_count(plan, &route->reply_packets, packets);
		plan_count(plan, &route->reply_bytes, payload + MIN(packets, 2) * IB_AETH_SIZE);
		packets = 1;
	} else {
		bytes += payload + (plan->is_datagram ? IB_DETH_SIZE : 0);
		if (plan->sender->type == IBV_QPT_RC)
			plan_count(plan, &route->acks, 1);
	}
	plan_count(plan, &route->packets, packets);
	plan_count(plan, &route->bytes, bytes);
}

static ALWAYS_INLINE enum direct_result plan_carry_out(const struct plan *plan)
{
	struct direct_sender *sender = plan->sender;
	const struct direct_request *request = plan->request;
	uint32_t length = request->wqe->length;
	uint32_t mtu = MAX(plan->route->mtu, 1);
	uint32_t packets = likely(length <= mtu) ? 1 : howmany(length, mtu);
	enum direct_result result = plan_deliver(plan, packets);

	if (unlikely(result != DIRECT_DONE))
		return result;
	sender->qp->next_psn = ib_psn_add(sender->qp->next_psn, packets);
	plan_count_traffic(plan, packets);
	if (plan_is_signalled(plan)) {
		struct completion completion = {
			.qpn = sender->qpn,
			.position = request->position,
			.byte_length = length,
			.opcode = request->operation->completion_opcode,
		};

		cq_push(&sender->cq, plan->thread->slot, &completion,
			cq_wr_id(&request->wqe->wr_id));
	}
	return DIRECT_DONE;
}
