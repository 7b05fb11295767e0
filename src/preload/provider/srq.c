/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, arming and destroying shared receive queues. */
#include <stdlib.h>

#include "preload/provider/internal.h"

static int describe(struct ibv_context *context, const struct ibv_srq_init_attr_ex *attributes,
		    struct ib_uverbs_create_xsrq *request)
{
	const uint32_t for_xrc = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
	uint32_t mask = attributes->comp_mask;

	if (mask >= IBV_SRQ_INIT_ATTR_RESERVED)
		return -EOPNOTSUPP;
	if (!(mask & IBV_SRQ_INIT_ATTR_PD) || !attributes->pd)
		return -EINVAL;
	request->srq_type = mask & IBV_SRQ_INIT_ATTR_TYPE ? attributes->srq_type : IBV_SRQT_BASIC;
	request->pd_handle = handle_in(context, attributes->pd->context, attributes->pd->handle);
	request->max_wr = attributes->attr.max_wr;
	request->max_sge = attributes->attr.max_sge;
	if (request->srq_type != IBV_SRQT_XRC)
		return 0;

	if ((mask & for_xrc) != for_xrc || !attributes->xrcd || !attributes->cq)
		return -EINVAL;
	request->xrcd_handle = xrcd_handle_in(context, attributes->xrcd);
	request->cq_handle = cq_handle_in(context, attributes->cq);
	return 0;
}

static int create(struct user_srq *srq, struct ibv_context *context,
		  struct ibv_srq_init_attr_ex *attributes)
{
	struct ib_uverbs_create_xsrq request = { .user_handle = (uintptr_t)&srq->srq };
	struct driver_create_srq_response response;
	struct ib_uverbs_destroy_srq_resp destroyed;
	int result = describe(context, attributes, &request)
			     ?: attachment_get(context, &srq->attachment);

	if (!result)
		result = send_query(context, IB_USER_VERBS_CMD_CREATE_XSRQ, &request,
				    sizeof(request), &response, sizeof(response));
	if (result)
		return result;
	srq->receives.is_shared = true;
	result = receives_open(&srq->receives, &srq->attachment->arena, &response.queue);
	if (result) {
		send_destroy_query(context, IB_USER_VERBS_CMD_DESTROY_SRQ, response.srq_handle,
				   &destroyed, sizeof(destroyed));
		return result;
	}

	srq->srq = (struct ibv_srq){
		.context = context,
		.srq_context = attributes->srq_context,
		.pd = attributes->pd,
		.handle = response.srq_handle,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	srq->number = response.number;
	srq->xrc_cq = request.srq_type == IBV_SRQT_XRC ? to_user_cq(attributes->cq) : NULL;
	srq->attachment->srqs[srq->number] = srq;
	attributes->attr.max_wr = srq->receives.capacity;
	attributes->attr.max_sge = srq->receives.queue.max_sge;
	return 0;
}

struct ibv_srq *user_create_srq_ex(struct ibv_context *context,
				   struct ibv_srq_init_attr_ex *attributes)
{
	struct user_srq *srq = calloc(1, sizeof(*srq));
	int result = srq ? create(srq, context, attributes) : -ENOMEM;

	if (result) {
		free(srq);
		return fail_with(result);
	}
	return &srq->srq;
}

struct ibv_srq *user_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attributes)
{
	struct ibv_srq_init_attr_ex extended = {
		.srq_context = attributes->srq_context,
		.attr = attributes->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_srq *srq = user_create_srq_ex(pd->context, &extended);

	attributes->attr = extended.attr;
	return srq;
}

int user_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attributes, int mask)
{
	struct ib_uverbs_modify_srq request = {
		.srq_handle = srq->handle,
		.attr_mask = mask,
		.srq_limit = mask & IBV_SRQ_LIMIT ? attributes->srq_limit : 0,
	};

	return verb_result(send_command(srq->context, IB_USER_VERBS_CMD_MODIFY_SRQ, &request,
					sizeof(request)));
}

/* As on ConnectX, a plain SRQ has one too. */
int user_get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	*number = to_user_srq(srq)->number;
	return 0;
}

int user_destroy_srq(struct ibv_srq *ibv_srq)
{
	struct user_srq *srq = to_user_srq(ibv_srq);
	struct ib_uverbs_destroy_srq_resp response;
	int result = send_destroy_query(ibv_srq->context, IB_USER_VERBS_CMD_DESTROY_SRQ,
					ibv_srq->handle, &response, sizeof(response));
	struct user_srq *expected = srq;

	if (result)
		return verb_result(result);
	atomic_compare_exchange_strong(&srq->attachment->srqs[srq->number], &expected, NULL);
	if (srq->xrc_cq)
		poll_discard(srq->xrc_cq, 0, srq->number);
	wait_for_acknowledgements(&ibv_srq->mutex, &ibv_srq->cond, &ibv_srq->events_completed,
				  response.events_reported);
	receives_close(&srq->receives);
	free(srq);
	return 0;
}
