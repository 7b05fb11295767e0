/* SPDX-License-Identifier: BSD-2-Clause */
/* NETLINK_RDMA's lists of what programs have made, for "rdma resource". */
#include "kernel/netlink_rdma.h"
#include "kernel/ucma.h"
#include "kernel/verbs.h"

/* Ids of rdma_cm are counted after the kinds of enum verbs_resource_kind. */
#define RESOURCE_CM_ID (VERBS_RESOURCE_SRQ + 1)
#define RESOURCE_KINDS (RESOURCE_CM_ID + 1)

/* Of an SRQ's QPs. Its entry must fit into one message, and "rdma" reads those into a page. */
#define MAX_QPN_RANGES 160

/* In the order of Linux's summary. */
static const struct resource_type {
	const char *name;
	unsigned int kind;
	enum rdma_nldev_command command;
	enum rdma_nldev_attr table;
	enum rdma_nldev_attr entry;
	enum rdma_nldev_attr number;
	bool belongs_to_port;
} resource_types[RESOURCE_KINDS] = {
	{ "pd", VERBS_RESOURCE_PD, RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD,
	  RDMA_NLDEV_ATTR_RES_PD_ENTRY, RDMA_NLDEV_ATTR_RES_PDN },
	{ "cq", VERBS_RESOURCE_CQ, RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ,
	  RDMA_NLDEV_ATTR_RES_CQ_ENTRY, RDMA_NLDEV_ATTR_RES_CQN },
	{ "qp", VERBS_RESOURCE_QP, RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP,
	  RDMA_NLDEV_ATTR_RES_QP_ENTRY, RDMA_NLDEV_ATTR_RES_LQPN, .belongs_to_port = true },
	{ "cm_id", RESOURCE_CM_ID, RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID,
	  RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, RDMA_NLDEV_ATTR_RES_CM_IDN, .belongs_to_port = true },
	{ "mr", VERBS_RESOURCE_MR, RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR,
	  RDMA_NLDEV_ATTR_RES_MR_ENTRY, RDMA_NLDEV_ATTR_RES_MRN },
	{ "ctx", VERBS_RESOURCE_CONTEXT, RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX,
	  RDMA_NLDEV_ATTR_RES_CTX_ENTRY, RDMA_NLDEV_ATTR_RES_CTXN },
	{ "srq", VERBS_RESOURCE_SRQ, RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ,
	  RDMA_NLDEV_ATTR_RES_SRQ_ENTRY, RDMA_NLDEV_ATTR_RES_SRQN },
};

static void count_object(const struct verbs_resource *resource, void *context)
{
	uint64_t *counts = context;

	counts[resource->kind]++;
}

static void count_id(const struct ucma_resource *resource, void *context)
{
	uint64_t *counts = context;

	counts[RESOURCE_CM_ID]++;
}

void nldev_put_resource_summary(struct nldev_call *call, const struct node *adapter)
{
	struct netlink_exchange *exchange = &call->exchange;
	uint64_t counts[RESOURCE_KINDS] = { 0 };

	verbs_list_resources(call->kernel->verbs, adapter, count_object, counts);
	ucma_list_resources(call->kernel->ucma, adapter, count_id, counts);
	nldev_begin(call, adapter);

	const size_t table = netlink_open_nest(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY);

	for (size_t i = 0; i < RESOURCE_KINDS; i++) {
		const size_t entry = netlink_open_nest(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);

		netlink_put_string(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME,
				   resource_types[i].name);
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR,
				counts[resource_types[i].kind]);
		netlink_close_nest(exchange, entry);
	}
	netlink_close_nest(exchange, table);
}

/* A dump has each object in a table, one to a message; a request for one number has no table. */
struct listing {
	struct nldev_call *call;
	const struct resource_type *type;
	bool is_dump;
	uint32_t number; /* the one asked for */
	uint32_t port;	 /* the one asked for, or 0 */
	bool found;
	size_t table;
	size_t entry;
};

/* False if the object was not asked for. */
static bool begin_entry(struct listing *listing, uint32_t number, uint32_t port, pid_t pid)
{
	struct netlink_exchange *exchange = &listing->call->exchange;

	if (!listing->is_dump && (listing->found || number != listing->number))
		return false;
	if (listing->port && listing->type->belongs_to_port && port != listing->port)
		return false;
	listing->found = true;
	nldev_begin(listing->call, listing->call->adapter);
	if (listing->is_dump) {
		listing->table = netlink_open_nest(exchange, listing->type->table);
		listing->entry = netlink_open_nest(exchange, listing->type->entry);
	}
	netlink_put_u32(exchange, listing->type->number, number);
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_PID, pid);
	if (port)
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, port);
	return true;
}

static void end_entry(struct listing *listing)
{
	if (!listing->is_dump)
		return;
	netlink_close_nest(&listing->call->exchange, listing->entry);
	netlink_close_nest(&listing->call->exchange, listing->table);
}

static void put_qp(struct netlink_exchange *exchange, const struct verbs_resource *qp)
{
	if (qp->qp_type == IBV_QPT_RC || qp->qp_type == IBV_QPT_UC) {
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_RQPN, qp->dest_qpn);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_RQ_PSN, qp->rq_psn);
	}
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_SQ_PSN, qp->sq_psn);
	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_RES_TYPE, qp->qp_type);
	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_RES_STATE, qp->qp_state);
	if (qp->qp_type != IBV_QPT_UD)
		netlink_put_u8(exchange, RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, qp->migration_state);
	if (qp->pd)
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_PDN, qp->pd);
}

static void put_qpn_range(struct netlink_exchange *exchange, struct qpn_range range)
{
	const size_t entry = netlink_open_nest(exchange, RDMA_NLDEV_ATTR_RES_QP_ENTRY);

	if (range.first == range.last) {
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_LQPN, range.first);
	} else {
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_MIN_RANGE, range.first);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_MAX_RANGE, range.last);
	}
	netlink_close_nest(exchange, entry);
}

/* "rdma" passes over an SRQ that lacks the table of its QPs, which may be empty. */
static void put_srq(struct netlink_exchange *exchange, const struct verbs_resource *srq)
{
	struct qpn_range ranges[MAX_QPN_RANGES];
	const size_t count = verbs_list_srq_users(srq->srq, ranges, ARRAY_SIZE(ranges));
	const size_t table = netlink_open_nest(exchange, RDMA_NLDEV_ATTR_RES_QP);

	for (size_t i = 0; i < count; i++)
		put_qpn_range(exchange, ranges[i]);
	netlink_close_nest(exchange, table);

	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_RES_TYPE, srq->srq_type);
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_PDN, srq->pd);
	if (srq->cq)
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_CQN, srq->cq);
}

static void put_object(const struct verbs_resource *resource, void *context)
{
	struct listing *listing = context;
	struct netlink_exchange *exchange = &listing->call->exchange;

	if (resource->kind != listing->type->kind ||
	    !begin_entry(listing, resource->number, resource->port, resource->pid))
		return;
	switch (resource->kind) {
	case VERBS_RESOURCE_CONTEXT:
		break;
	case VERBS_RESOURCE_PD:
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_RES_USECNT, resource->users);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_CTXN, resource->context);
		break;
	case VERBS_RESOURCE_MR:
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_RKEY, resource->lkey);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_LKEY, resource->lkey);
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_RES_IOVA, resource->iova);
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_RES_MRLEN, resource->size);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_PDN, resource->pd);
		break;
	case VERBS_RESOURCE_CQ:
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_CQE, resource->size);
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_RES_USECNT, resource->users);
		netlink_put_u8(exchange, RDMA_NLDEV_ATTR_DEV_DIM, false);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_CTXN, resource->context);
		break;
	case VERBS_RESOURCE_QP:
		put_qp(exchange, resource);
		break;
	case VERBS_RESOURCE_SRQ:
		put_srq(exchange, resource);
		break;
	}
	end_entry(listing);
}

static void put_id(const struct ucma_resource *id, void *context)
{
	struct listing *listing = context;
	struct netlink_exchange *exchange = &listing->call->exchange;

	if (!begin_entry(listing, id->number, id->port, id->pid))
		return;
	if (id->qpn) {
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_LQPN, id->qpn);
		netlink_put_u8(exchange, RDMA_NLDEV_ATTR_RES_TYPE, id->qp_type);
	}
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_RES_PS, id->port_space);
	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_RES_STATE, id->state);
	if (id->source.ss_family != AF_UNSPEC)
		netlink_put(exchange, RDMA_NLDEV_ATTR_RES_SRC_ADDR, &id->source,
			    sizeof(id->source));
	if (id->destination.ss_family != AF_UNSPEC)
		netlink_put(exchange, RDMA_NLDEV_ATTR_RES_DST_ADDR, &id->destination,
			    sizeof(id->destination));
	end_entry(listing);
}

int nldev_get_resources(struct nldev_call *call)
{
	const struct netlink_exchange *exchange = &call->exchange;
	const unsigned int type = exchange->header.nlmsg_type;
	struct listing listing = { .call = call,
				   .type = resource_types,
				   .is_dump = netlink_is_dump(exchange) };

	while (listing.type->command != RDMA_NL_GET_OP(type))
		listing.type++;
	netlink_get(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, &listing.port, sizeof(listing.port));
	if (!call->adapter || listing.port > call->adapter->port_count)
		return -EINVAL;
	if (!listing.is_dump &&
	    !netlink_get(exchange, listing.type->number, &listing.number, sizeof(listing.number)))
		return -EINVAL;

	if (listing.type->kind == RESOURCE_CM_ID)
		ucma_list_resources(call->kernel->ucma, call->adapter, put_id, &listing);
	else
		verbs_list_resources(call->kernel->verbs, call->adapter, put_object, &listing);
	return listing.is_dump || listing.found ? 0 : -ENOENT;
}
