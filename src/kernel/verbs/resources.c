/* SPDX-License-Identifier: BSD-2-Clause */
/* What the adapters show of themselves outside verbs: their objects and their counters. */
#include "kernel/verbs/internal.h"

#define TRANSPORT_COUNTER(name) offsetof(struct port_statistics, transport.name)

/* All but the last have the names that ConnectX gives them, which monitors and guides know. */
static const struct {
	const char *name;
	size_t offset;
} counters[] = {
	{ "duplicate_request", TRANSPORT_COUNTER(duplicate_requests) },
	{ "implied_nak_seq_err", TRANSPORT_COUNTER(implied_naks) },
	{ "local_ack_timeout_err", TRANSPORT_COUNTER(timeouts) },
	{ "np_cnp_sent", TRANSPORT_COUNTER(congestion_notices_sent) },
	{ "np_ecn_marked_roce_packets", TRANSPORT_COUNTER(congestion_marks) },
	{ "out_of_buffer", TRANSPORT_COUNTER(out_of_buffer) },
	{ "out_of_sequence", TRANSPORT_COUNTER(out_of_sequence) },
	{ "packet_seq_err", TRANSPORT_COUNTER(sequence_naks) },
	{ "req_cqe_error", TRANSPORT_COUNTER(send_errors) },
	{ "req_remote_access_errors", TRANSPORT_COUNTER(remote_access_errors) },
	{ "req_remote_invalid_request", TRANSPORT_COUNTER(remote_invalid_requests) },
	{ "resp_cqe_error", TRANSPORT_COUNTER(receive_errors) },
	{ "rnr_nak_retry_err", TRANSPORT_COUNTER(rnr_naks) },
	{ "rp_cnp_handled", TRANSPORT_COUNTER(congestion_notices) },
	{ "rx_refused_packets", offsetof(struct port_statistics, packets_refused) },
};

const char *verbs_counter_name(unsigned int index)
{
	return index < ARRAY_SIZE(counters) ? counters[index].name : NULL;
}

uint64_t verbs_counter_value(struct verbs *verbs, const struct port *port, unsigned int index)
{
	struct hca *hca = hca_find(verbs, port->node);

	return hca ? *(uint64_t *)((char *)&hca->statistics[port->number] + counters[index].offset)
		   : 0;
}

static void describe_qp(struct qp *qp, struct verbs_resource *resource)
{
	resource->kind = VERBS_RESOURCE_QP;
	resource->number = qp->transport.qpn;
	resource->pd = qp->pd ? qp->pd->object.serial : 0;
	resource->qp_type = qp->transport.type;
	resource->qp_state = qp->transport.state;
	resource->migration_state = qp->attributes.path_mig_state;
	resource->port = qp->attributes.port_num;
	resource->dest_qpn = qp->transport.dest_qpn;
	resource->sq_psn = transport_send_psn(&qp->transport);
	resource->rq_psn = qp_expected_psn(qp);
}

static void describe_region(const struct region *region, struct verbs_resource *resource)
{
	resource->kind = VERBS_RESOURCE_MR;
	resource->pd = region->pd->object.serial;
	resource->lkey = region->key;
	resource->iova = region->iova;
	resource->size = region->length;
}

static void describe_srq(const struct srq *srq, struct verbs_resource *resource)
{
	resource->kind = VERBS_RESOURCE_SRQ;
	resource->srq = srq;
	resource->srq_type = srq->xrcd ? IBV_SRQT_XRC : IBV_SRQT_BASIC;
	resource->pd = srq->pd->object.serial;
	resource->cq = srq->cq ? srq->cq->object.serial : 0;
}

static bool is_first_handle(const struct qp_handle *handle)
{
	return handle == list_first(&handle->qp->handles, struct qp_handle, qp_link);
}

/* False for what Linux does not list either: other kinds, and further handles of a shared QP. */
static bool describe(struct object *object, struct verbs_resource *resource)
{
	resource->number = object->serial;
	resource->users = object->users;

	switch (object->kind) {
	case OBJECT_QP:
		describe_qp(container_of(object, struct qp_handle, object)->qp, resource);
		return is_first_handle(container_of(object, struct qp_handle, object));
	case OBJECT_REGION:
		describe_region(container_of(object, struct region, object), resource);
		return true;
	case OBJECT_SRQ:
		describe_srq(container_of(object, struct srq, object), resource);
		return true;
	case OBJECT_CQ:
		resource->kind = VERBS_RESOURCE_CQ;
		resource->size = container_of(object, struct completion_queue, object)->limit;
		return true;
	case OBJECT_PD:
		resource->kind = VERBS_RESOURCE_PD;
		return true;
	default:
		return false;
	}
}

void verbs_list_resources(struct verbs *verbs, const struct node *adapter,
			  void (*visit)(const struct verbs_resource *resource, void *context),
			  void *visit_context)
{
	struct hca *hca = hca_find(verbs, adapter);
	struct context *context;

	if (!hca)
		return;
	list_for_each(context, &hca->contexts, link) {
		const struct verbs_resource owner = {
			.kind = VERBS_RESOURCE_CONTEXT,
			.number = context->serial,
			.context = context->serial,
			.pid = context->opener->pid,
		};
		struct object *object;

		visit(&owner, visit_context);
		for (int kind = 0; kind < OBJECT_KINDS; kind++) {
			list_for_each(object, &context->objects[kind], link) {
				struct verbs_resource resource = owner;

				if (describe(object, &resource))
					visit(&resource, visit_context);
			}
		}
	}
}

size_t verbs_list_srq_users(const struct srq *srq, struct qpn_range *ranges, size_t capacity)
{
	unsigned int left = srq->object.users;
	struct qp_handle *handle;
	size_t count = 0;

	list_for_each(handle, &srq->object.context->objects[OBJECT_QP], object.link) {
		const uint32_t qpn = handle->qp->transport.qpn;

		if (!left)
			break;
		if (handle->qp->srq != srq)
			continue;
		left--;
		if (count && ranges[count - 1].last + 1 == qpn)
			ranges[count - 1].last = qpn;
		else if (count < capacity)
			ranges[count++] = (struct qpn_range){ qpn, qpn };
	}
	return count;
}
