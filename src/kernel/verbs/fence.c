/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking a responder, or memory, back from the direct path; see adapter/lease.h. */
#include <string.h>

#include "adapter/lease.h"
#include "adapter/thread_wait.h"
#include "kernel/verbs/internal.h"

/* After so many holders in a row, the word must be garbage, and is simply overwritten. */
#define MAX_EVICTIONS 1000

struct eviction {
	struct qp *qp;
	struct shared_qp *shared;
	struct shared_thread *record;
	struct verbs_process *process; /* the thread's, or NULL if it has exited */
	uint32_t thread;
	uint32_t operations;
};

static bool still_holds(void *context)
{
	const struct eviction *eviction = context;
	union lease lease = lease_load(eviction->shared);

	return lease_has_holder(lease) && lease.holder == eviction->thread;
}

static bool is_still_inside(void *context)
{
	const struct eviction *eviction = context;

	return atomic_load(&eviction->record->operations) == eviction->operations;
}

static enum thread_state wait_for(struct eviction *eviction, bool (*condition)(void *context))
{
	if (!eviction->process)
		return THREAD_GONE;
	return thread_wait_while(eviction->process->pid, eviction->record->tid, condition,
				 eviction);
}

/* From the last to the first, so that a copy which starts meanwhile moves a prefix. */
static void cancel_copy(struct shared_thread *record)
{
	uint32_t count = MIN(record->segment_count, TRANSFER_MAX_SEGMENTS);

	while (count--)
		__atomic_store_n(&record->segments[count].iov_len, 0, __ATOMIC_SEQ_CST);
}

/* The thread may have pushed the completion already; the poller drops a second one. */
static void finish_message(struct qp *qp, const struct shared_thread *record)
{
	struct completion completion = record->completion;

	completion.opcode |= IBV_WC_RECV;
	qp->transport.responder.expected_psn = record->next_psn & IB_PSN_MASK;
	cq_push(&qp->receive_cq->queue, 0, &completion,
		cq_inline_data(record->inline_data, completion.inline_length));
}

static void undo_message(struct qp *qp, union receive_word planned)
{
	struct transport_qp *transport = &qp->transport;

	if (receive_queue_settle_claim(&transport->receives->queue, planned, transport->qpn,
				       &transport->responder.receive))
		transport->responder.receive_source = transport->receives;
}

/* A thread that is continued some day will go on with the pointers that it has. */
static void keep_queues_for(const struct eviction *eviction)
{
	uint32_t thread = eviction->thread % ARENA_MAX_THREADS;
	struct qp *qp = eviction->qp;

	storage_pin(qp->receive_cq->storage, eviction->process, thread, eviction->operations);
	storage_pin(qp->srq ? qp->srq->storage : qp->storage, eviction->process, thread,
		    eviction->operations);
}

static void clean_up_after(struct eviction *eviction, union lease lease, union receive_word planned)
{
	struct qp *qp = eviction->qp;
	bool uses_queues = planned.bits && qp->transport.receives;
	enum thread_state state;

	qp->lease_was_taken = true;
	cancel_copy(eviction->record);
	if (uses_queues && lease.phase == LEASE_COMMITTED)
		finish_message(qp, eviction->record);
	else if (uses_queues)
		undo_message(qp, planned);

	/* It may have been continued just before it lost the lease, and be copying now. */
	state = wait_for(eviction, is_still_inside);
	if (uses_queues && state == THREAD_HALTED)
		keep_queues_for(eviction);
	if (uses_queues && state == THREAD_GONE && lease.phase == LEASE_COMMITTED)
		cq_forget_producer(&qp->receive_cq->queue, eviction->thread);
}

static bool try_to_close(struct qp *qp, union lease lease)
{
	union lease closed = { .version = lease.version, .phase = LEASE_CLOSED };

	if (!lease_change(qp->transport.send_queue.qp, lease, closed))
		return false;
	qp->transport.responder.expected_psn = lease.psn;
	qp->lease_is_open = false;
	return true;
}

/* Closes the lease once @thread has let go of it, or at once if that thread is not running. */
static void evict(struct qp *qp, uint32_t thread)
{
	struct shared_thread *record =
		&qp->verbs->arena->tables->threads[thread % ARENA_MAX_THREADS];
	struct verbs_process *process =
		map_get(&qp->verbs->processes, atomic_load(&record->process));
	struct eviction eviction = {
		.qp = qp,
		.shared = qp->transport.send_queue.qp,
		.record = record,
		.process = process && process->process ? process : NULL,
		.thread = thread,
	};
	union receive_word planned;
	union lease lease;

	/* This keeps it from taking the lease again, and from changing its record. */
	atomic_store(&record->being_fenced, true);
	wait_for(&eviction, still_holds);

	lease = lease_load(eviction.shared);
	planned.bits = record->receive_word;
	eviction.operations = atomic_load(&record->operations);
	if (!lease_has_holder(lease))
		try_to_close(qp, lease);
	else if (lease.holder == thread && try_to_close(qp, lease))
		clean_up_after(&eviction, lease, planned);
	atomic_store(&record->being_fenced, false);
}

void qp_close_lease(struct qp *qp)
{
	struct shared_qp *shared = qp->transport.send_queue.qp;

	for (int attempt = 0; qp->lease_is_open; attempt++) {
		union lease lease = lease_load(shared);

		if (attempt == MAX_EVICTIONS) {
			atomic_store(&shared->lease, 0);
			qp->lease_is_open = false;
		} else if (lease_has_holder(lease)) {
			evict(qp, lease.holder);
		} else {
			try_to_close(qp, lease);
		}
	}
}

static bool may_receive_directly(const struct qp *qp)
{
	const struct transport_qp *transport = &qp->transport;

	if (transport->state < IBV_QPS_RTR || transport->state == IBV_QPS_ERR ||
	    !transport->receives)
		return false;
	/* The first packet in RTR is due an event. */
	if (transport->state == IBV_QPS_RTR && transport->type != IBV_QPT_UD && !qp->has_heard_peer)
		return false;
	return transport_responder_is_idle(transport);
}

void qp_reopen_lease(struct qp *qp)
{
	struct shared_qp *shared = qp->transport.send_queue.qp;

	if (qp->lease_is_open || qp->verbs->packet_path_only || !may_receive_directly(qp))
		return;
	atomic_store(&shared->lease,
		     lease_reopened(lease_load(shared), qp->transport.responder.expected_psn).bits);
	qp->lease_is_open = true;
}

static void evict_if_holding(struct verbs *verbs, uint32_t thread)
{
	struct qp *qp =
		qp_find(verbs, atomic_load(&verbs->arena->tables->threads[thread].target_qpn));
	union lease lease;

	if (!qp || !qp->lease_is_open)
		return;
	lease = lease_load(qp->transport.send_queue.qp);
	if (lease_has_holder(lease) && lease.holder == thread) {
		qp_close_lease(qp);
		qp_reopen_lease(qp);
	}
}

static uint32_t thread_count(const struct verbs *verbs)
{
	uint32_t count = atomic_load(&verbs->arena->tables->thread_count);

	return MIN(count, ARENA_MAX_THREADS);
}

/* A request has memory at both ends: a read writes the requester's own. */
static bool may_use_memory_of(struct shared_thread *record, const struct verbs_process *process)
{
	return load_relaxed(&record->target_process) == process->slot ||
	       load_relaxed(&record->process) == process->slot;
}

/*
 * Call this after taking away a key or a mapping of @process. On return nobody uses it any more: a
 * thread that takes a lease from now on sees the new epoch, and starts over.
 */
void fence_memory(struct verbs_process *process)
{
	struct shared_tables *tables = process->verbs->arena->tables;

	atomic_fetch_add(&tables->memory_epoch, 1);
	/* Pairs with a sender, which fills its record, takes a lease and then reads the epoch. */
	atomic_thread_fence(memory_order_seq_cst);
	for (uint32_t thread = 1, count = thread_count(process->verbs); thread < count; thread++)
		if (may_use_memory_of(&tables->threads[thread], process))
			evict_if_holding(process->verbs, thread);
}

void fence_exited_process(struct verbs_process *process)
{
	struct shared_thread *threads = process->verbs->arena->tables->threads;

	for (uint32_t thread = 1, count = thread_count(process->verbs); thread < count; thread++) {
		if (atomic_load(&threads[thread].process) == process->slot) {
			evict_if_holding(process->verbs, thread);
			store_relaxed(&threads[thread].target_process, 0);
			atomic_store(&threads[thread].process, 0);
		}
	}
}

int command_give_up_lease(struct command *command)
{
	const struct driver_give_up_lease *request = command->request;
	struct qp *qp = qp_find(command->verbs, request->target_qpn);

	if (!qp)
		return 0;
	qp_close_lease(qp);
	if (qp->lease_was_taken && qp->transport.responder.expected_psn == request->first_psn)
		qp->transport.responder.expected_psn = request->next_psn & IB_PSN_MASK;
	qp_reopen_lease(qp);
	return 0;
}
