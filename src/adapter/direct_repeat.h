/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The direct path for a request like the one before it on its connection: one buffer, keys that
 * were checked then, and nothing changed since. This is where programs spend their time.
 */
#pragma once

#include "adapter/direct_plan.h"

/* Whether @known allows the access. If so, and it has memory, *@memory is where. */
static ALWAYS_INLINE bool known_key_allows(const struct known_key *known, uint32_t key,
					   uint32_t rights, uint64_t iova, uint32_t length,
					   char **memory)
{
	uint64_t offset = iova - known->iova;

	*memory = (char *)((uintptr_t)known->memory + offset);
	return known->key == key && !(rights & ~known->rights) && offset < known->length &&
	       length <= known->length - offset;
}

static ALWAYS_INLINE bool findings_hold(const struct plan *plan)
{
	const struct direct_sender *sender = plan->sender;
	const struct direct_findings *findings = &sender->peer.findings;

	return findings->memory_epoch == atomic_load(&sender->arena->tables->memory_epoch) &&
	       findings->own_version == load_relaxed(&sender->qp->version) &&
	       findings->own_process == plan->thread->process &&
	       sender->peer.version == atomic_load(&plan->peer->version) &&
	       plan->lease.phase == LEASE_OPEN && plan->lease.psn == sender->qp->next_psn &&
	       !atomic_load(&plan->thread->record->being_fenced);
}

static ALWAYS_INLINE bool repeat_local(struct plan *plan)
{
	const struct ibv_sge *sge = plan->request->sges;
	uint32_t rights = plan->properties & OPERATION_FETCHES_DATA ? IBV_ACCESS_LOCAL_WRITE
								    : ACCESS_LOCAL_READ;

	plan->local = (char *)(uintptr_t)sge->addr;
	return (plan->request->wqe->flags & IBV_SEND_INLINE) ||
	       known_key_allows(&plan->sender->peer.findings.local, sge->lkey, rights, sge->addr,
				plan->length, &plan->local);
}

static ALWAYS_INLINE bool repeat_rkey(struct plan *plan)
{
	const struct direct_request *request = plan->request;

	return known_key_allows(&plan->sender->peer.findings.remote, request->wqe->remote.rkey,
				request->operation->remote_access, request->wqe->remote.address,
				plan->length, &plan->target) &&
	       (!(plan->properties & OPERATION_IS_ATOMIC) || plan_is_aligned_for_atomic(plan));
}

static ALWAYS_INLINE bool repeat_receive(struct plan *plan)
{
	const struct direct_findings *findings = &plan->sender->peer.findings;
	struct shared_thread *record = plan->thread->record;
	const struct receive_wqe *wqe;
	struct ibv_sge sge;
	char *unused;

	if (unlikely(!plan->sender->peer.receives.shared ||
		     plan_find_receive(plan, &wqe) != DIRECT_DONE))
		return false;
	plan_describe_arrival(plan);
	if (plan->request->operation->remote_access)
		return true;

	sge = wqe->sges[0];
	if (unlikely(!load_relaxed(&wqe->sge_count) || sge.length < plan->length))
		return false;
	if (plan->length > MIN(plan->peer->inline_receive, ADAPTER_MAX_INLINE_RECEIVE))
		return known_key_allows(&findings->mapped_receive, sge.lkey, IBV_ACCESS_LOCAL_WRITE,
					sge.addr, plan->length, &plan->target);

	if (unlikely(!known_key_allows(&findings->receive, sge.lkey, IBV_ACCESS_LOCAL_WRITE,
				       sge.addr, plan->length, &unused)))
		return false;
	copy_small(record->inline_data, plan->local, plan->length);
	record->completion.inline_length = plan->length;
	return true;
}

static ALWAYS_INLINE bool repeat_as(struct direct_sender *sender,
				    const struct direct_thread *thread,
				    const struct direct_request *request, unsigned int properties)
{
	struct direct_peer *peer = &sender->peer;
	struct plan plan;

	/*
	 * Field by field: for an initialiser, GCC clears the whole with a slow string instruction.
	 */
	plan.sender = sender;
	plan.thread = thread;
	plan.request = request;
	plan.properties = properties;
	plan.is_datagram = false;
	plan.route = peer->findings.route;
	plan.peer = peer->qp;
	plan.peer_qpn = peer->qpn;
	plan.lease = lease_load(peer->qp);
	plan.memory_epoch = peer->findings.memory_epoch;
	plan.receive.bits = 0;
	plan.target = NULL;
	plan.length = request->wqe->length;
	plan.transfer = NULL;

	if (unlikely(!findings_hold(&plan) || !repeat_local(&plan)))
		return false;
	if (plan_is_signalled(&plan) && unlikely(!cq_has_room(&sender->cq, 1)))
		return false;
	if (request->operation->remote_access && unlikely(!repeat_rkey(&plan)))
		return false;
	if ((properties & OPERATION_NEEDS_RECEIVE) && unlikely(!repeat_receive(&plan)))
		return false;

	store_relaxed(&thread->record->target_process, peer->findings.target_process);
	thread->record->segment_count = 0;
	return plan_carry_out(&plan) == DIRECT_DONE;
}

/* True if the request is done. If not, it is for direct_send() to try. */
static ALWAYS_INLINE bool direct_repeat(struct direct_sender *sender,
					const struct direct_thread *thread,
					const struct direct_request *request)
{
	const unsigned int plain_write = OPERATION_SENDS_DATA | OPERATION_MAY_BE_DIRECT;
	unsigned int properties = request->operation->properties;

	if (unlikely(sender->peer.findings.route_epoch !=
			     load_relaxed(&sender->arena->tables->route_epoch) ||
		     request->sge_count != 1 || !request->wqe->length))
		return false;

	/* The two commonest get a copy each, so the compiler can drop what they do not need. */
	if (properties == plain_write)
		return repeat_as(sender, thread, request, plain_write);
	if (properties == (plain_write | OPERATION_NEEDS_RECEIVE))
		return repeat_as(sender, thread, request, plain_write | OPERATION_NEEDS_RECEIVE);
	return (properties & OPERATION_MAY_BE_DIRECT) &&
	       repeat_as(sender, thread, request, properties);
}
