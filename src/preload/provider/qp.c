/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, modifying and destroying QPs. */
#include <stdlib.h>
#include <string.h>

#include "preload/provider/adopt/adopt.h"
#include "preload/provider/internal.h"

#define SUPPORTED_ATTRIBUTES                                                                       \
	(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |             \
	 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)

/* The longest message that rides in its completion. */
static uint32_t inline_receive_size(void)
{
	const char *setting = getenv("SOFTIB_INLINE_RECV");
	unsigned long size;
	char *end;

	if (!setting || !*setting)
		return ADAPTER_MAX_INLINE_RECEIVE;
	size = strtoul(setting, &end, 10);
	return *end ? ADAPTER_MAX_INLINE_RECEIVE : MIN(size, ADAPTER_MAX_INLINE_RECEIVE);
}

static void give_up_lease(struct direct_sender *sender, const struct driver_give_up_lease *command)
{
	send_command(container_of(sender, struct user_qp, direct)->qp.context,
		     DRIVER_CMD_GIVE_UP_LEASE, command, sizeof(*command));
}

static int describe(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attributes,
		    struct ib_uverbs_ex_create_qp *request)
{
	uint32_t mask = attributes->comp_mask;

	if ((mask & ~SUPPORTED_ATTRIBUTES) || attributes->qp_type == IBV_QPT_RAW_PACKET)
		return -EOPNOTSUPP;
	request->qp_type = attributes->qp_type;
	request->create_flags = mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? attributes->create_flags : 0;
	if (attributes->qp_type == IBV_QPT_XRC_RECV) {
		if (!(mask & IBV_QP_INIT_ATTR_XRCD) || !attributes->xrcd)
			return -EINVAL;
		request->pd_handle = xrcd_handle_in(context, attributes->xrcd);
		return 0;
	}

	if (!(mask & IBV_QP_INIT_ATTR_PD) || !attributes->pd)
		return -EINVAL;
	request->pd_handle = handle_in(context, attributes->pd->context, attributes->pd->handle);
	request->send_cq_handle = cq_handle_in(context, attributes->send_cq);
	request->max_send_wr = attributes->cap.max_send_wr;
	request->max_send_sge = attributes->cap.max_send_sge;
	request->max_inline_data = attributes->cap.max_inline_data;
	request->sq_sig_all = attributes->sq_sig_all != 0;
	request->is_srq = attributes->srq != NULL;
	if (attributes->qp_type != IBV_QPT_XRC_SEND) {
		request->recv_cq_handle = cq_handle_in(context, attributes->recv_cq);
		request->srq_handle = attributes->srq ? handle_in(context, attributes->srq->context,
								  attributes->srq->handle)
						      : 0;
		request->max_recv_wr = attributes->cap.max_recv_wr;
		request->max_recv_sge = attributes->cap.max_recv_sge;
	}
	return mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
		       ? builder_check_operations(attributes->qp_type, attributes->send_ops_flags)
		       : 0;
}

static struct user_qp *allocate(struct ibv_context *context, enum ibv_qp_type type,
				void *qp_context)
{
	struct user_qp *qp = aligned_alloc(CACHE_LINE, roundup(sizeof(*qp), CACHE_LINE));
	int result;

	if (!qp)
		return NULL;
	memset(qp, 0, sizeof(*qp));
	qp->qp = (struct ibv_qp){
		.context = context,
		.qp_context = qp_context,
		.state = IBV_QPS_RESET,
		.qp_type = type,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	list_init(&qp->sender_link);
	list_init(&qp->receiver_link);
	result = attachment_get(context, &qp->attachment);
	if (!result)
		return qp;
	free(qp);
	return fail_with(result);
}

static void take_identity(struct user_qp *qp, const struct driver_create_qp_response *response)
{
	qp->qp.handle = response->qp_handle;
	qp->qp.qp_num = response->qpn;
	qp->direct = (struct direct_sender){
		.arena = &qp->attachment->arena,
		.qp = arena_qp(&qp->attachment->arena, response->qpn),
		.qpn = response->qpn,
		.route = response->route,
		.type = qp->qp.qp_type,
		.give_up_lease = give_up_lease,
	};
}

static void join_cq(struct user_cq *cq, struct list *members, struct list *link)
{
	lock_take(&cq->lock);
	list_append(members, link);
	lock_release(&cq->lock);
}

static int open_queues(struct user_qp *qp, const struct ibv_qp_init_attr_ex *attributes,
		       const struct driver_create_qp_response *response)
{
	struct arena *arena = &qp->attachment->arena;
	struct user_cq *send_cq = to_user_cq(attributes->send_cq);
	int result = send_queue_open(&qp->send_queue, arena, response->qpn, &response->send_queue);

	if (!result && response->receive_queue.slots)
		result = receives_open(&qp->receives, arena, &response->receive_queue);
	if (!result)
		result = cq_open(&qp->direct.cq, arena,
				 (char *)send_cq->queue.shared - (char *)arena->tables);
	if (result)
		return result;

	qp->qp.send_cq = attributes->send_cq;
	if (attributes->qp_type != IBV_QPT_XRC_SEND) {
		qp->qp.recv_cq = attributes->recv_cq;
		qp->qp.srq = attributes->srq;
	}
	qp->signals_all = attributes->sq_sig_all;
	qp->direct.domain = to_user_pd(attributes->pd)->domain;
	join_cq(send_cq, &send_cq->senders, &qp->sender_link);
	if (qp->receives.copies)
		join_cq(to_user_cq(attributes->recv_cq),
			&to_user_cq(attributes->recv_cq)->receivers, &qp->receiver_link);
	qp->attachment->qps[response->qpn % ARENA_MAX_QPS] = qp;
	return 0;
}

static struct ibv_qp_cap capacities_of(const struct user_qp *qp)
{
	return (struct ibv_qp_cap){
		.max_send_wr = qp->send_queue.mask,
		.max_recv_wr = qp->receives.queue.mask,
		.max_send_sge = qp->send_queue.max_sge,
		.max_recv_sge = qp->receives.queue.max_sge,
		.max_inline_data =
			qp->send_queue.slots ? send_queue_max_inline(&qp->send_queue) : 0,
	};
}

struct ibv_qp *user_create_qp_ex(struct ibv_context *context,
				 struct ibv_qp_init_attr_ex *attributes)
{
	struct driver_create_qp request = { .inline_receive = inline_receive_size() };
	struct driver_create_qp_response response;
	struct user_qp *qp;
	int result = describe(context, attributes, &request.core);

	if (result)
		return fail_with(result);
	qp = allocate(context, attributes->qp_type, attributes->qp_context);
	if (!qp)
		return NULL;
	request.core.user_handle = (uintptr_t)&qp->qp;
	result = send_query(context, IB_USER_VERBS_CMD_CREATE_QP, &request, sizeof(request),
			    &response, sizeof(response));
	if (result) {
		free(qp);
		return fail_with(result);
	}

	take_identity(qp, &response);

	/* An XRC target has no use for its PD, but librdmacm reads it back for the SRQ. */
	if (attributes->comp_mask & IBV_QP_INIT_ATTR_PD)
		qp->qp.pd = attributes->pd;
	result = response.send_queue.slots ? open_queues(qp, attributes, &response) : 0;
	if (result) {
		user_destroy_qp(&qp->qp);
		return fail_with(result);
	}
	if (attributes->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		builder_install(qp);
	attributes->cap = capacities_of(qp);
	return &qp->qp;
}

struct ibv_qp *user_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attributes)
{
	struct ibv_qp_init_attr_ex extended = {
		.qp_context = attributes->qp_context,
		.send_cq = attributes->send_cq,
		.recv_cq = attributes->recv_cq,
		.srq = attributes->srq,
		.cap = attributes->cap,
		.qp_type = attributes->qp_type,
		.sq_sig_all = attributes->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = user_create_qp_ex(pd->context, &extended);

	attributes->cap = extended.cap;
	return qp;
}

struct ibv_qp *user_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attributes)
{
	const uint32_t required =
		IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
	struct driver_create_qp_response response;
	struct ib_uverbs_open_qp request;
	struct user_qp *qp;
	int result;

	if (attributes->comp_mask >= IBV_QP_OPEN_ATTR_RESERVED)
		return fail_with(-EOPNOTSUPP);
	if ((attributes->comp_mask & required) != required || !attributes->xrcd)
		return fail_with(-EINVAL);

	/* libibverbs takes qp_context whether or not the mask has it. */
	qp = allocate(context, attributes->qp_type, attributes->qp_context);
	if (!qp)
		return NULL;
	qp->qp.state = IBV_QPS_UNKNOWN;

	request = (struct ib_uverbs_open_qp){
		.user_handle = (uintptr_t)&qp->qp,
		.pd_handle = xrcd_handle_in(context, attributes->xrcd),
		.qpn = attributes->qp_num,
		.qp_type = attributes->qp_type,
	};
	result = send_query(context, IB_USER_VERBS_CMD_OPEN_QP, &request, sizeof(request),
			    &response, sizeof(response));
	if (result) {
		free(qp);
		return fail_with(result);
	}
	take_identity(qp, &response);
	return &qp->qp;
}

/* As on ConnectX, a QP that is reset or destroyed takes its unpolled completions with it. */
static void discard_completions(struct user_qp *qp)
{
	if (qp->qp.send_cq)
		poll_discard(to_user_cq(qp->qp.send_cq), qp->qp.qp_num, 0);
	if (qp->qp.recv_cq && qp->qp.recv_cq != qp->qp.send_cq)
		poll_discard(to_user_cq(qp->qp.recv_cq), qp->qp.qp_num, 0);
}

/* With both locks held nobody is posting, so the daemon may change the state of the queues. */
int user_modify_qp(struct ibv_qp *ibv_qp, struct ibv_qp_attr *attributes, int mask)
{
	struct user_qp *qp = to_user_qp(ibv_qp);
	uint32_t receives_end;
	uint32_t sends_end;
	int result;

	lock_take(&qp->send_lock);
	lock_take(&qp->receives.lock);
	result = stock_verbs.modify_qp(ibv_qp, attributes, mask);
	sends_end = qp->head;
	receives_end = qp->receives.posted;
	if (!result && (mask & IBV_QP_SQ_PSN)) {
		qp->retries_on_rnr = !(mask & IBV_QP_RNR_RETRY) || attributes->rnr_retry;
		qp->waits_for_receives = qp->retries_on_rnr;
	}
	lock_release(&qp->receives.lock);
	lock_release(&qp->send_lock);

	/* Only now, since a thread that holds a CQ by ibv_start_poll() may be waiting to post. */
	if (!result && (mask & IBV_QP_STATE) && attributes->qp_state == IBV_QPS_RESET) {
		discard_completions(qp);
		receives_forget_before(&qp->receives, receives_end);
		qp->tail = sends_end;
	}
	if (!result && (mask & IBV_QP_STATE) && attributes->qp_state == IBV_QPS_RTR)
		adopt_on_connection();
	return result;
}

static void leave_cq(struct ibv_cq *cq, struct list *link)
{
	if (!cq)
		return;
	lock_take(&to_user_cq(cq)->lock);
	list_remove(link);
	lock_release(&to_user_cq(cq)->lock);
}

int user_destroy_qp(struct ibv_qp *ibv_qp)
{
	struct user_qp *qp = to_user_qp(ibv_qp);
	struct ib_uverbs_destroy_qp_resp response;
	int result = send_destroy_query(ibv_qp->context, IB_USER_VERBS_CMD_DESTROY_QP,
					ibv_qp->handle, &response, sizeof(response));
	struct user_qp *expected = qp;

	if (result)
		return verb_result(result);
	atomic_compare_exchange_strong(&qp->attachment->qps[ibv_qp->qp_num % ARENA_MAX_QPS],
				       &expected, NULL);
	discard_completions(qp);
	leave_cq(ibv_qp->send_cq, &qp->sender_link);
	leave_cq(ibv_qp->recv_cq, &qp->receiver_link);
	wait_for_acknowledgements(&ibv_qp->mutex, &ibv_qp->cond, &ibv_qp->events_completed,
				  response.events_reported);
	receives_close(&qp->receives);
	free(qp);
	return 0;
}
