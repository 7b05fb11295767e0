/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting receives. */
#include <stdlib.h>

#include "adapter/doorbell.h"
#include "preload/provider/internal.h"

int receives_open(struct user_receives *receives, struct arena *arena,
		  const struct queue_shape *shape)
{
	int result = receive_queue_open(&receives->queue, arena, shape);

	if (result)
		return result;
	receives->capacity =
		receives->is_shared ? shared_receive_queue_capacity(shape) : receives->queue.mask;
	receives->copy_size =
		sizeof(struct posted_receive) + shape->max_sge * sizeof(struct ibv_sge);
	receives->copies = calloc(shape->slots, receives->copy_size);
	return receives->copies ? 0 : -ENOMEM;
}

void receives_close(struct user_receives *receives)
{
	free(receives->copies);
}

/* After a reset of their QP. Its own queue has no holes, so positions count the receives. */
void receives_forget_before(struct user_receives *receives, uint32_t end)
{
	for (uint32_t position = receives->completed; position != end; position++)
		receives_copy_at(receives, position)->is_posted = false;
	receives->completed = end;
}

static ALWAYS_INLINE int post_one(struct user_receives *receives, const struct ibv_recv_wr *request)
{
	const struct receive_queue *queue = &receives->queue;
	uint32_t position = receives->next_position;
	struct posted_receive *copy;
	struct receive_wqe *wqe;

	if (unlikely((unsigned int)request->num_sge > queue->max_sge))
		return -EINVAL;
	if (unlikely(receives->posted -
			     atomic_load_explicit(&receives->completed, memory_order_acquire) >=
		     receives->capacity))
		return -ENOMEM;
	while (unlikely(atomic_load_explicit(&receives_copy_at(receives, position)->is_posted,
					     memory_order_acquire)))
		receive_queue_step_over(queue, position++);

	copy = receives_copy_at(receives, position);
	wqe = receive_queue_at(queue, position);
	copy->wr_id = request->wr_id;
	copy->position = position;
	copy->sge_count = request->num_sge;
	store_relaxed(&wqe->sge_count, request->num_sge);
	store_relaxed(&wqe->ordinal, receives->posted);
	for (int i = 0; i < request->num_sge; i++) {
		copy->sges[i] = request->sg_list[i];
		wqe->sges[i] = request->sg_list[i];
	}
	atomic_store_explicit(&copy->is_posted, true, memory_order_release);
	receive_queue_publish(queue, position);

	receives->next_position = position + 1;
	receives->posted++;
	return 0;
}

/* Leaves *@request at the one that failed. */
static ALWAYS_INLINE int post_list(struct user_receives *receives, struct ibv_recv_wr **request)
{
	int result = 0;

	lock_take(&receives->lock);
	while (*request && likely(!(result = post_one(receives, *request))))
		*request = (*request)->next;
	/* A sender had this slot last, and the next post should not have to wait for it. */
	cpu_prefetch_for_write(receive_queue_at(&receives->queue, receives->next_position));
	lock_release(&receives->lock);
	return result;
}

static __attribute__((cold)) int explain(struct ibv_context *context, uint32_t qpn,
					 struct user_receives *receives,
					 const struct ibv_recv_wr *request, int code)
{
	const char *verb = qpn ? "ibv_post_recv" : "ibv_post_srq_recv";

	if (code == -ENOMEM && atomic_exchange(&receives->was_full, true))
		return code; /* a program may fill the queue as a matter of course */
	if (code == -ENOMEM)
		return report_failure(context, qpn, code,
				      "%s failed (Cannot allocate memory): all %u receives are "
				      "posted or unpolled",
				      verb, receives->capacity);
	return report_failure(context, qpn, code,
			      "%s failed (Invalid argument): num_sge is %d, and the queue takes %u",
			      verb, request->num_sge, receives->queue.max_sge);
}

static int check_qp(struct user_qp *qp)
{
	if (unlikely(qp_is_orphaned(qp)))
		return -EIO;
	if (unlikely(!qp->receives.copies))
		return report_failure(qp->qp.context, qp->qp.qp_num, -EINVAL,
				      "ibv_post_recv failed (Invalid argument): the QP has no "
				      "receive queue of its own");
	if (unlikely(atomic_load_explicit(&qp->direct.qp->state, memory_order_relaxed) ==
		     IBV_QPS_RESET))
		return report_failure(qp->qp.context, qp->qp.qp_num, -EINVAL,
				      "ibv_post_recv failed (Invalid argument): the QP is in "
				      "RESET; move it to INIT first");
	return 0;
}

int user_post_recv(struct ibv_qp *ibv_qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
	struct user_qp *qp = to_user_qp(ibv_qp);
	int result = check_qp(qp);

	if (likely(!result)) {
		result = post_list(&qp->receives, &request);

		/* Pairs with the daemon, which sets the state and then flushes the queue. */
		atomic_thread_fence(memory_order_seq_cst);
		if (unlikely(atomic_load_explicit(&qp->direct.qp->state, memory_order_relaxed) ==
			     IBV_QPS_ERR))
			doorbell_ring(&qp->attachment->arena, qp_doorbell(qp->direct.qpn));
		if (likely(!result))
			return 0;
		explain(ibv_qp->context, ibv_qp->qp_num, &qp->receives, request, result);
	}
	if (bad)
		*bad = request;
	return verb_result(result);
}

int user_post_srq_recv(struct ibv_srq *ibv_srq, struct ibv_recv_wr *request,
		       struct ibv_recv_wr **bad)
{
	struct user_srq *srq = to_user_srq(ibv_srq);
	int result = unlikely(arena_daemon_died(&srq->attachment->arena))
			     ? -EIO
			     : post_list(&srq->receives, &request);

	if (likely(!result))
		return 0;
	if (result != -EIO)
		explain(ibv_srq->context, 0, &srq->receives, request, result);
	if (bad)
		*bad = request;
	return verb_result(result);
}
