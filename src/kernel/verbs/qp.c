/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, describing and destroying QPs. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "adapter/lease.h"
#include "base/alloc.h"
#include "kernel/verbs/internal.h"

/* What an adapter would pin for each send request, at the least. */
#define LOCKED_BYTES_PER_SEND 64

struct qp *qp_find(const struct verbs *verbs, uint32_t qpn)
{
	struct qp *qp = map_get(&verbs->qps, qpn % ARENA_MAX_QPS);

	return qp && qp->transport.qpn == qpn ? qp : NULL;
}

struct qp *command_qp(struct command *command, uint32_t handle)
{
	struct qp_handle *reference = command_object(command, OBJECT_QP, handle);

	return reference ? reference->qp : NULL;
}

/* Shows the direct path the QP as it is now. */
void qp_publish(struct qp *qp)
{
	const struct transport_qp *transport = &qp->transport;
	struct shared_qp *shared = transport->send_queue.qp;

	qp_close_lease(qp);
	shared->type = transport->type;
	shared->inline_receive = qp->inline_receive;
	shared->pkey_index = qp->attributes.pkey_index;
	shared->pkey = qp_pkey(qp);
	shared->port = port_identity(qp_port(qp));
	shared->qkey = transport->qkey;
	shared->access = transport->access;
	shared->domain = transport->domain;
	shared->dest_qpn = transport->dest_qpn;
	if (transport->receives) {
		shared->srq = transport->receives->srq;
		shared->receive_domain = transport->receives->domain;
		shared->receive_queue = qp->srq ? qp->srq->shape : qp->receive_shape;
		shared->receive_cq = qp->receive_cq->storage->blocks[0].offset;
	}
	atomic_store(&shared->state, transport->state);
	atomic_store(&shared->qpn, transport->qpn);
	atomic_fetch_add(&shared->version, 1);
	atomic_store(&qp->route.shared->epoch, 0);
	qp->address_epoch = 0;
}

/*
 * Libraries probe for these limits, and without the number asked for their tries fold into one
 * line.
 */
static int check_capacity(const char *name, uint32_t wanted, uint32_t limit, struct error *why)
{
	if (wanted > limit)
		return error_set(why, -EINVAL, "%s exceeds the device's limit, %u", name, limit);
	return 0;
}

/* Linux refuses what cannot apply to the type of QP before a driver may call it unsupported. */
static int check_flags(enum ibv_qp_type type, uint32_t flags, struct error *why)
{
	uint32_t applicable = IBV_QP_CREATE_SOURCE_QPN;

	if (type == IBV_QPT_UD)
		applicable |=
			IBV_QP_CREATE_BLOCK_SELF_MCAST_LB | IBV_QP_CREATE_PCI_WRITE_END_PADDING;
	if (flags & ~applicable)
		return error_set(why, -EINVAL, "create_flags %#x do not apply to this type of QP",
				 flags & ~applicable);
	if (flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB)
		return error_set(why, -EOPNOTSUPP, "create_flags %#x are not supported", flags);
	return 0;
}

static int check_request(const struct ib_uverbs_ex_create_qp *request, struct error *why)
{
	enum ibv_qp_type type = request->qp_type;
	bool has_receive_queue = !request->is_srq && type != IBV_QPT_XRC_SEND;
	int result;

	if (type == IBV_QPT_RAW_PACKET || type == IBV_QPT_DRIVER)
		return error_set(why, -EOPNOTSUPP, "raw packet and vendor QPs are not supported");
	if (type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_UD &&
	    type != IBV_QPT_XRC_SEND && type != IBV_QPT_XRC_RECV)
		return error_set(why, -EINVAL, "there is no QP type %d", type);
	if (type == IBV_QPT_XRC_SEND && request->is_srq)
		return error_set(why, -EINVAL, "an XRC send QP receives nothing, and takes no SRQ");
	result = check_flags(type, request->create_flags, why);
	if (result || type == IBV_QPT_XRC_RECV)
		return result;

	return check_capacity("max_send_wr", request->max_send_wr, ADAPTER_MAX_WR, why)
		?: check_capacity("max_send_sge", request->max_send_sge, ADAPTER_MAX_SGE, why)
		?: check_capacity("max_inline_data", request->max_inline_data, ADAPTER_MAX_INLINE, why)
		?: check_capacity("max_recv_wr", has_receive_queue ? request->max_recv_wr : 0, ADAPTER_MAX_WR, why)
		?: check_capacity("max_recv_sge", has_receive_queue ? request->max_recv_sge : 0, ADAPTER_MAX_SGE, why);
}

static int find_parts(struct command *command, const struct ib_uverbs_ex_create_qp *request,
		      struct qp *qp)
{
	qp->pd = command_object(command, OBJECT_PD, request->pd_handle);
	qp->send_cq = command_object(command, OBJECT_CQ, request->send_cq_handle);
	if (!qp->pd || !qp->send_cq)
		return -EINVAL;
	if (request->qp_type == IBV_QPT_XRC_SEND)
		return 0;

	qp->receive_cq = command_object(command, OBJECT_CQ, request->recv_cq_handle);
	if (request->is_srq)
		qp->srq = command_object(command, OBJECT_SRQ, request->srq_handle);
	if (!qp->receive_cq || (request->is_srq && !qp->srq))
		return -EINVAL;
	if (qp->srq && qp->srq->xrcd)
		return error_set(command->why, -EINVAL, "an XRC SRQ cannot be attached to a QP");
	return 0;
}

static int allocate_queues(struct command *command, const struct ib_uverbs_ex_create_qp *request,
			   struct qp *qp)
{
	struct queue_shape *send = &qp->send_shape;
	struct queue_shape *receive = &qp->receive_shape;
	uint64_t locked = 0;

	if (qp->send_cq) {
		*send = send_queue_shape(request->max_send_wr, MAX(request->max_send_sge, 1),
					 request->max_inline_data);
		send->offset =
			storage_add(qp->verbs, qp->storage, send_queue_bytes(send), command->why);
		if (!send->offset)
			return -ENOMEM;
		locked += (uint64_t)send->slots * LOCKED_BYTES_PER_SEND;
	}
	if (qp->receive_cq && !qp->srq) {
		*receive = receive_queue_shape(request->max_recv_wr, MAX(request->max_recv_sge, 1));
		receive->offset = storage_add(qp->verbs, qp->storage, receive_queue_bytes(receive),
					      command->why);
		if (!receive->offset)
			return -ENOMEM;
		locked += (uint64_t)receive->slots * receive->max_sge * sizeof(struct ibv_sge);
	}
	return charge_set(&qp->charge, command->process, roundup(locked, (uint64_t)getpagesize()),
			  command->why);
}

static void add_users(struct qp *qp, int change)
{
	struct object *used[] = { (void *)qp->pd, (void *)qp->send_cq, (void *)qp->receive_cq,
				  (void *)qp->srq };

	for (size_t i = 0; i < ARRAY_SIZE(used); i++)
		if (used[i])
			used[i]->users += change;
}

static void start_transport(struct qp *qp, enum ibv_qp_type type, uint32_t qpn)
{
	struct transport_qp *transport = &qp->transport;
	struct arena *arena = qp->verbs->arena;
	struct shared_qp *shared = arena_qp(arena, qpn);

	transport->ops = &qp_transport_ops;
	transport->arena = arena;
	transport->timers = fabric_clock(qp->verbs->kernel->fabric);
	transport->counters = &qp->hca->statistics[1].transport;
	transport->qpn = qpn;
	transport->type = type;
	transport->domain = qp->pd ? qp->pd->domain : 0;
	send_queue_open(&transport->send_queue, arena, qpn, &qp->send_shape);
	if (qp->srq) {
		transport->receives = &qp->srq->source;
	} else if (qp->receive_cq) {
		receive_queue_open(&qp->own_receives.queue, arena, &qp->receive_shape);
		qp->own_receives.domain = transport->domain;
		transport->receives = &qp->own_receives;
	}
	transport_init(transport);
	timing_start_qp(qp);

	shared->posted = 0;
	shared->finished = 0;
	shared->next_psn = 0;
	shared->stalled = false;
	qp_publish(qp);
}

static int respond_with_handle(struct command *command, struct qp *qp, struct xrcd *xrcd,
			       uint64_t user_handle)
{
	struct qp_handle *handle = xcalloc(1, sizeof(*handle));
	struct driver_create_qp_response response;

	object_add(command->context, &handle->object, OBJECT_QP, user_handle);
	handle->qp = qp;
	handle->xrcd = xrcd;
	list_append(&qp->handles, &handle->qp_link);
	if (xrcd)
		xrcd->object.users++;

	response = (struct driver_create_qp_response){
		.qp_handle = handle->object.handle,
		.qpn = qp->transport.qpn,
		.route = qp->route.number,
		.send_queue = qp->send_shape,
		.receive_queue = qp->receive_shape,
	};
	return command_respond(command, &response, sizeof(response));
}

int command_create_qp(struct command *command)
{
	const struct driver_create_qp *driver_request = command->request;
	const struct ib_uverbs_ex_create_qp *request = &driver_request->core;
	struct verbs *verbs = command->verbs;
	struct xrcd *xrcd = NULL;
	struct qp *qp;
	uint32_t qpn;
	int result = check_request(request, command->why)
			     ?: hca_check_limit(command->context->hca, OBJECT_QP, command->why);

	if (result)
		return result;
	qp = xcalloc(1, sizeof(*qp));
	qp->verbs = verbs;
	qp->hca = command->context->hca;
	qp->storage = storage_create();

	if (request->qp_type == IBV_QPT_XRC_RECV) {
		xrcd = command_object(command, OBJECT_XRCD, request->pd_handle);
		result = xrcd ? 0 : -EINVAL;
	} else {
		result = find_parts(command, request, qp);
	}
	if (!result)
		result = allocate_queues(command, request, qp);
	if (!result)
		result = route_init(verbs, &qp->route, command->process, command->why);
	if (result)
		goto free_qp;
	qpn = numbers_take(&verbs->qp_numbers);
	if (!qpn) {
		result = error_set(command->why, -ENOMEM, "a fabric takes about %u QPs in all",
				   ARENA_MAX_QPS);
		goto destroy_route;
	}

	qp->signals_all = request->sq_sig_all;
	qp->blocks_own_multicast = request->create_flags & IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
	qp->inline_receive = MIN(driver_request->inline_receive, ADAPTER_MAX_INLINE_RECEIVE);
	if (xrcd) {
		qp->xrc_domain = xrcd->domain;
		qp->xrc_domain->references++;
	}
	list_init(&qp->active_link);
	list_init(&qp->handles);
	list_init(&qp->windows);
	list_append(&qp->hca->qps, &qp->hca_link);
	map_put(&verbs->qps, qpn % ARENA_MAX_QPS, qp);
	add_users(qp, 1);
	start_transport(qp, request->qp_type, qpn);
	return respond_with_handle(command, qp, xrcd, request->user_handle);

destroy_route:
	route_destroy(verbs, &qp->route);
free_qp:
	charge_clear(&qp->charge);
	storage_put(verbs, qp->storage);
	free(qp);
	return result;
}

int command_open_qp(struct command *command)
{
	const struct ib_uverbs_open_qp *request = command->request;
	struct xrcd *xrcd = command_object(command, OBJECT_XRCD, request->pd_handle);
	struct qp *qp = qp_find(command->verbs, request->qpn);

	if (!xrcd)
		return -EINVAL;
	if (request->qp_type != IBV_QPT_XRC_RECV || !qp || qp->xrc_domain != xrcd->domain)
		return error_set(command->why, -EINVAL, "the XRC domain has no receive QP %#x",
				 request->qpn);
	return hca_check_limit(qp->hca, OBJECT_QP, command->why)
		       ?: respond_with_handle(command, qp, xrcd, request->user_handle);
}

uint32_t qp_expected_psn(const struct qp *qp)
{
	return qp->lease_is_open ? lease_load(qp->transport.send_queue.qp).psn
				 : qp->transport.responder.expected_psn;
}

/* Programs leave the GRH of a local path uninitialised. */
static struct ib_uverbs_qp_dest describe_path(const struct ib_uverbs_qp_dest *path)
{
	if (path->is_global)
		return *path;
	return (struct ib_uverbs_qp_dest){
		.dlid = path->dlid,
		.sl = path->sl,
		.src_path_bits = path->src_path_bits,
		.static_rate = path->static_rate,
		.port_num = path->port_num,
	};
}

int command_query_qp(struct command *command)
{
	const struct ib_uverbs_query_qp *request = command->request;
	struct qp *qp = command_qp(command, request->qp_handle);
	const struct ib_uverbs_modify_qp *attributes;
	struct ib_uverbs_query_qp_resp response;

	if (!qp)
		return -EINVAL;
	attributes = &qp->attributes;
	response = (struct ib_uverbs_query_qp_resp){
		.dest = describe_path(&attributes->dest),
		.alt_dest = describe_path(&attributes->alt_dest),
		.max_send_wr = MAX(qp->send_shape.slots, 1) - 1,
		.max_recv_wr = MAX(qp->receive_shape.slots, 1) - 1,
		.max_send_sge = qp->send_shape.max_sge,
		.max_recv_sge = qp->receive_shape.max_sge,
		.max_inline_data =
			qp->send_cq ? send_queue_max_inline(&qp->transport.send_queue) : 0,
		.qkey = attributes->qkey,
		.rq_psn = qp_expected_psn(qp),
		.sq_psn = transport_send_psn(&qp->transport),
		.dest_qp_num = attributes->dest_qp_num,
		.qp_access_flags = attributes->qp_access_flags,
		.pkey_index = attributes->pkey_index,
		.alt_pkey_index = attributes->alt_pkey_index,
		.qp_state = qp->transport.state,
		.cur_qp_state = qp->transport.state,
		.path_mtu = qp->transport.type == IBV_QPT_UD ? qp_port(qp)->active_mtu
							     : attributes->path_mtu,
		.path_mig_state = attributes->path_mig_state,
		.sq_draining = qp->transport.requester.draining,
		.max_rd_atomic = attributes->max_rd_atomic,
		.max_dest_rd_atomic = attributes->max_dest_rd_atomic,
		.min_rnr_timer = attributes->min_rnr_timer,
		.port_num = attributes->port_num,
		.timeout = attributes->timeout,
		.retry_cnt = attributes->retry_cnt,
		.rnr_retry = attributes->rnr_retry,
		.alt_port_num = attributes->alt_port_num,
		.alt_timeout = attributes->alt_timeout,
		.sq_sig_all = qp->signals_all,
	};
	return command_respond(command, &response, sizeof(response));
}

static void write_epitaph(struct qp *qp, const struct context *context)
{
	const struct verbs_process *process = context->opener;
	struct verbs *verbs = qp->verbs;
	struct epitaph *epitaph;

	if (!verbs->epitaphs)
		verbs->epitaphs = xcalloc(EPITAPH_COUNT, sizeof(*verbs->epitaphs));
	epitaph = &verbs->epitaphs[qp->transport.qpn % EPITAPH_COUNT];
	epitaph->qpn = qp->transport.qpn;
	snprintf(epitaph->text, sizeof(epitaph->text),
		 context->abandoned ? "its program, %s (pid %d), has closed the device or exited"
				    : "%s (pid %d) destroyed it",
		 process->name, process->pid);
}

static void qp_destroy(struct qp *qp, struct context *context)
{
	struct shared_qp *shared = qp->transport.send_queue.qp;
	struct verbs *verbs = qp->verbs;

	write_epitaph(qp, context);
	transport_destroy(&qp->transport);
	if (qp->transport.is_timed)
		fabric_sender_close(verbs->kernel->fabric, &qp->sender);
	atomic_store(&shared->qpn, 0);
	atomic_fetch_add(&shared->version, 1);

	multicast_detach_all(qp);
	windows_unbind_from(qp);
	list_remove(&qp->active_link);
	list_remove(&qp->hca_link);
	map_remove(&verbs->qps, qp->transport.qpn % ARENA_MAX_QPS);
	numbers_give_back(&verbs->qp_numbers, qp->transport.qpn);
	add_users(qp, -1);
	if (qp->xrc_domain)
		xrc_domain_put(qp->xrc_domain);
	route_destroy(verbs, &qp->route);
	storage_release(context, qp->storage);
	charge_clear(&qp->charge);
	free(qp);
}

void qp_handle_destroy(struct object *object)
{
	struct qp_handle *handle = container_of(object, struct qp_handle, object);

	list_remove(&handle->qp_link);
	if (handle->xrcd)
		handle->xrcd->object.users--;
	if (list_is_empty(&handle->qp->handles))
		qp_destroy(handle->qp, object->context);
}
