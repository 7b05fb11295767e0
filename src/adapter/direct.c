/* SPDX-License-Identifier: BSD-2-Clause */
/* Planning a request for the direct path with every check, and keeping what that finds out. */
#include "adapter/direct.h"

#include <string.h>

#include "adapter/direct_plan.h"

struct planner {
	struct plan plan;
	uint32_t route_epoch;
	uint32_t own_version;
	uint32_t receive_key; /* of the receive's first buffer */
	struct span_list local;
	struct span_list remote;
	struct window window;
	struct transfer transfer;
};

static bool is_stale(const struct direct_sender *sender, struct shared_route *route,
		     uint32_t route_epoch, uint32_t peer_version)
{
	if (atomic_load(&route->epoch) != route_epoch)
		return true;
	return sender->type == IBV_QPT_UD ? route->pkey != sender->qp->pkey
					  : route->peer_version != peer_version;
}

bool direct_route_is_stale(const struct direct_sender *sender, const struct send_wqe *wqe)
{
	struct shared_tables *tables = sender->arena->tables;

	return is_stale(sender, &tables->routes[direct_route_of(sender, wqe)],
			atomic_load(&tables->route_epoch),
			atomic_load(&arena_qp(sender->arena, sender->qp->dest_qpn)->version));
}

static bool datagram_is_welcome(const struct plan *plan)
{
	const struct send_wqe *wqe = plan->request->wqe;
	const struct shared_qp *own = plan->sender->qp;
	const struct shared_qp *peer = plan->peer;
	uint32_t qkey = wqe->datagram.qkey & IB_QKEY_USE_OWN ? own->qkey : wqe->datagram.qkey;

	return peer->type == IBV_QPT_UD && peer->port == plan->route->destination &&
	       peer->qkey == qkey && ib_pkeys_match(peer->pkey, own->pkey) &&
	       wqe->length <= plan->route->mtu &&
	       wqe->datagram.address.port_num == (uint8_t)own->port;
}

/* What the responder, and the route to it, let a request do by an rkey. */
static uint32_t remote_rights(const struct plan *plan)
{
	return plan->peer->access &
	       (plan->route->verdict & ROUTE_ALLOWS_READS ? UINT32_MAX : IBV_ACCESS_REMOTE_WRITE);
}

static bool request_is_welcome(const struct plan *plan)
{
	return !(plan->request->operation->remote_access & ~remote_rights(plan)) &&
	       (plan->lease.phase != LEASE_OPEN || plan->lease.psn == plan->sender->qp->next_psn);
}

/* The daemon keeps a UD QP only while it delivers, but a connection until its trouble is over. */
static bool will_open_soon(const struct plan *plan)
{
	uint8_t state = atomic_load_explicit(&plan->peer->state, memory_order_relaxed);

	return lease_has_holder(plan->lease) ||
	       (plan->is_datagram && state >= IBV_QPS_RTR && state != IBV_QPS_ERR);
}

static enum direct_result find_responder(struct planner *planner)
{
	struct plan *plan = &planner->plan;
	struct direct_sender *sender = plan->sender;
	const struct send_wqe *wqe = plan->request->wqe;
	struct shared_tables *tables = sender->arena->tables;
	uint32_t version;

	planner->own_version = atomic_load(&sender->qp->version);
	planner->route_epoch = atomic_load(&tables->route_epoch);
	plan->route = &tables->routes[direct_route_of(sender, wqe)];
	plan->peer_qpn = plan->is_datagram ? wqe->datagram.qpn : sender->qp->dest_qpn;
	plan->peer = arena_qp(sender->arena, plan->peer_qpn);
	plan->lease = lease_load(plan->peer);
	plan->memory_epoch = atomic_load(&tables->memory_epoch);
	version = atomic_load(&plan->peer->version);

	if (atomic_load(&sender->qp->state) != IBV_QPS_RTS)
		return DIRECT_DECLINED;
	if (is_stale(sender, plan->route, planner->route_epoch, version))
		return DIRECT_STALE_ROUTE;
	if (!(plan->route->verdict & ROUTE_CLEAN) ||
	    load_relaxed(&plan->peer->qpn) != plan->peer_qpn ||
	    !(plan->is_datagram ? datagram_is_welcome(plan) : request_is_welcome(plan)))
		return DIRECT_DECLINED;
	if (plan->lease.phase != LEASE_OPEN)
		return will_open_soon(plan) ? DIRECT_BUSY : DIRECT_DECLINED;

	if (sender->peer.qp != plan->peer || sender->peer.version != version)
		sender->peer = (struct direct_peer){ .qp = plan->peer,
						     .version = version,
						     .qpn = plan->peer_qpn };
	return DIRECT_DONE;
}

/* Only this process's own, plain memory will do; a forked child's lkeys name its parent's. */
static bool resolve_local(struct planner *planner)
{
	const struct plan *plan = &planner->plan;
	const struct direct_request *request = plan->request;
	struct span_list *list = &planner->local;
	struct access access = {
		.domain = plan->sender->domain,
		.rights = plan->properties & OPERATION_FETCHES_DATA ? IBV_ACCESS_LOCAL_WRITE
								    : ACCESS_LOCAL_READ,
	};

	if (request->wqe->flags & IBV_SEND_INLINE) {
		list->count = 0;
		for (unsigned int i = 0; i < request->sge_count; i++)
			if (request->sges[i].length)
				list->spans[list->count++] =
					(struct span){ request->sges[i].addr,
						       request->sges[i].length };
		return true;
	}

	if (key_resolve_list(plan->sender->arena, &access, request->sges, request->sge_count, 0,
			     request->wqe->length, list, NULL))
		return false;
	for (unsigned int i = 0; i < list->count; i++)
		if (list->spans[i].process != plan->thread->process || list->spans[i].is_null)
			return false;
	return true;
}

static bool any_may_fault(const struct span_list *list)
{
	for (unsigned int i = 0; i < list->count; i++)
		if (list->spans[i].may_fault)
			return true;
	return false;
}

/* An empty write or read needs no key. */
static bool resolve_rkey(struct arena *arena, const struct direct_request *request,
			 uint32_t peer_qpn, struct span_list *list)
{
	const struct send_wqe *wqe = request->wqe;
	struct access access = { arena_qp(arena, peer_qpn)->domain, peer_qpn,
				 request->operation->remote_access };

	list->count = wqe->length ? 1 : 0;
	return !wqe->length || key_check(arena, &access, wqe->remote.rkey, wqe->remote.address,
					 wqe->length, list->spans) == KEY_OK;
}

static bool open_receive_side(struct direct_sender *sender)
{
	struct direct_peer *peer = &sender->peer;
	struct queue_shape shape = peer->qp->receive_queue;

	if (!cq_open(&peer->cq, sender->arena, peer->qp->receive_cq) &&
	    !receive_queue_open(&peer->receives, sender->arena, &shape))
		return true;
	peer->receives.shared = NULL;
	return false;
}

/* Puts a datagram's GRH, which is built in the record, before its payload. */
static bool prepend_grh(struct planner *planner)
{
	const struct plan *plan = &planner->plan;
	uint8_t *grh = plan->thread->record->inline_data;
	struct span_list *list = &planner->local;
	struct ib_packet packet = {
		.address = plan->route->address,
		.opcode = IB_SERVICE_UD | plan->request->operation->only,
		.payload_length = plan->request->wqe->length,
	};

	if (list->count == ADAPTER_MAX_SGE)
		return false;
	ib_packet_write_grh(&packet, grh);
	memmove(&list->spans[1], &list->spans[0], list->count++ * sizeof(list->spans[0]));
	list->spans[0] = (struct span){ (uintptr_t)grh, IB_GRH_SIZE };
	return true;
}

/* A small message rides in its completion, and then there is nothing to copy under the lease. */
static void carry_inline(struct planner *planner, uint32_t length)
{
	struct shared_thread *record = planner->plan.thread->record;
	uint8_t *next = record->inline_data;

	if (length > MIN(planner->plan.peer->inline_receive, ADAPTER_MAX_INLINE_RECEIVE) ||
	    any_may_fault(&planner->local) || any_may_fault(&planner->remote))
		return;
	for (unsigned int i = 0; i < planner->local.count; i++) {
		const struct span *span = &planner->local.spans[i];

		if (span->address != (uintptr_t)next) /* a GRH is in place already */
			copy_small(next, (void *)(uintptr_t)span->address, span->length);
		next += span->length;
	}
	record->completion.inline_length = length;
}

static bool resolve_receive_buffer(struct planner *planner, const struct receive_wqe *wqe)
{
	const struct plan *plan = &planner->plan;
	const struct completion *completion = &plan->thread->record->completion;
	struct access access = { .domain = plan->peer->receive_domain,
				 .rights = IBV_ACCESS_LOCAL_WRITE };
	uint32_t sge_count = load_relaxed(&wqe->sge_count);
	uint32_t length = plan->request->wqe->length;

	if (completion->flags & IBV_WC_GRH) {
		if (!prepend_grh(planner))
			return false;
		length += IB_GRH_SIZE;
	}
	sge_count = MIN(sge_count, plan->sender->peer.receives.max_sge);
	if (plan->is_datagram && sge_list_length(wqe->sges, sge_count) < completion->byte_length)
		return false;
	if (key_resolve_list(plan->sender->arena, &access, wqe->sges, sge_count,
			     completion->byte_length - length, length, &planner->remote, NULL))
		return false;
	for (unsigned int i = 0; i < planner->remote.count; i++)
		if (planner->remote.spans[i].is_null)
			return false;

	planner->receive_key = wqe->sges[0].length ? wqe->sges[0].lkey : 0;
	carry_inline(planner, length);
	return true;
}

static enum direct_result plan_receive(struct planner *planner)
{
	struct plan *plan = &planner->plan;
	const struct receive_wqe *wqe;
	enum direct_result result;

	if (!plan->sender->peer.receives.shared && !open_receive_side(plan->sender))
		return DIRECT_DECLINED;
	result = plan_find_receive(plan, &wqe);
	if (result != DIRECT_DONE)
		return result;
	plan_describe_arrival(plan);
	if (plan->request->operation->remote_access || resolve_receive_buffer(planner, wqe))
		return DIRECT_DONE;

	/* What looked wrong may have been a receive that another sender has taken since. */
	atomic_thread_fence(memory_order_acquire);
	return atomic_load(&wqe->word) == plan->receive.bits ? DIRECT_DECLINED : DIRECT_BUSY;
}

/* Cuts the two scatter lists against each other. */
static bool plan_transfer(struct planner *planner, bool may_use_windows)
{
	struct plan *plan = &planner->plan;
	struct shared_thread *record = plan->thread->record;
	struct transfer *transfer = &planner->transfer;
	const struct span *local = planner->local.spans;
	uint32_t local_done = 0;

	transfer_begin(transfer, plan->sender->arena, load_relaxed(&record->target_process),
		       record->segments, may_use_windows);
	for (unsigned int i = 0; i < planner->remote.count; i++) {
		const struct span *remote = &planner->remote.spans[i];

		if (remote->process != transfer->process)
			return false;
		for (uint32_t remote_done = 0; remote_done < remote->length;) {
			uint32_t length =
				MIN(remote->length - remote_done, local->length - local_done);

			transfer_add(transfer, (char *)(uintptr_t)local->address + local_done,
				     remote->address + remote_done, length);
			remote_done += length;
			local_done += length;
			if (local_done == local->length) {
				local++;
				local_done = 0;
			}
		}
	}
	if (plan->request->operation->remote_access == IBV_ACCESS_REMOTE_WRITE)
		transfer_isolate_last_word(transfer);
	record->segment_count = transfer->count;
	plan->transfer = transfer;
	return true;
}

static bool rides_inline(const struct plan *plan)
{
	return (plan->properties & OPERATION_NEEDS_RECEIVE) &&
	       plan->thread->record->completion.inline_length;
}

static bool plan_copy(struct planner *planner)
{
	struct plan *plan = &planner->plan;
	struct arena *arena = plan->sender->arena;
	struct shared_thread *record = plan->thread->record;
	const struct span *remote = planner->remote.spans;
	bool may_use_windows;

	record->segment_count = 0;
	store_relaxed(&record->target_process, planner->remote.count ? remote->process : 0);
	if (!planner->remote.count)
		return !(plan->properties & OPERATION_IS_ATOMIC);
	if (!atomic_load_explicit(&arena->tables->processes[remote->process].pid,
				  memory_order_relaxed))
		return false;
	if (rides_inline(plan))
		return true;

	/* Only a system call can tell that a local buffer is gone, and survive it. */
	may_use_windows = plan->thread->has_guard && !any_may_fault(&planner->local);
	if (may_use_windows && planner->local.count == 1 && planner->remote.count == 1) {
		planner->window =
			window_find(arena, remote->process, remote->address, remote->length);
		plan->target = window_reach(&planner->window, remote->address, remote->length);
		plan->local = (char *)(uintptr_t)planner->local.spans[0].address;
		plan->length = remote->length;
	}
	if (plan->properties & OPERATION_IS_ATOMIC)
		return plan_is_aligned_for_atomic(plan) && !planner->window.is_lent;
	return plan->target || plan_transfer(planner, may_use_windows);
}

static enum direct_result make_plan(struct planner *planner)
{
	struct plan *plan = &planner->plan;
	enum direct_result result = find_responder(planner);

	if (result != DIRECT_DONE)
		return result;
	if (atomic_load(&plan->thread->record->being_fenced))
		return DIRECT_BUSY;
	if ((plan_is_signalled(plan) && !cq_has_room(&plan->sender->cq, 1)) ||
	    !resolve_local(planner))
		return DIRECT_DECLINED;
	if (plan->request->operation->remote_access &&
	    !resolve_rkey(plan->sender->arena, plan->request, plan->peer_qpn, &planner->remote))
		return DIRECT_DECLINED;
	if (plan->properties & OPERATION_NEEDS_RECEIVE)
		result = plan_receive(planner);
	return result == DIRECT_DONE && !plan_copy(planner) ? DIRECT_DECLINED : result;
}

/* All of a key that has just passed key_check(), or with a @window the part that lies in it. */
static struct known_key know_key(const struct arena *arena, uint32_t key,
				 const struct window *window)
{
	const struct shared_key *entry = arena_key(arena, key);
	uint64_t address = entry->address;
	uint64_t start = window ? MAX(address, window->address) : address;
	uint64_t end = window ? MIN(address + entry->length, window->address + window->length)
			      : address + entry->length;

	return (struct known_key){
		.key = key,
		.rights = entry->access,
		.iova = entry->iova + (start - address),
		.length = start < end ? end - start : 0,
		.memory = window ? window->memory + (start - window->address)
				 : (char *)(uintptr_t)start,
	};
}

/* If what is read here has changed since it was checked, so has a counter, and it is never used. */
static void keep_findings(const struct planner *planner)
{
	const struct plan *plan = &planner->plan;
	const struct direct_request *request = plan->request;
	struct direct_findings *findings = &plan->sender->peer.findings;
	struct arena *arena = plan->sender->arena;
	uint16_t target_process = load_relaxed(&plan->thread->record->target_process);

	if (plan->is_datagram || request->sge_count != 1 || planner->remote.count != 1 ||
	    plan->transfer)
		return;
	if (findings->route_epoch != planner->route_epoch ||
	    findings->memory_epoch != plan->memory_epoch ||
	    findings->own_version != planner->own_version ||
	    findings->own_process != plan->thread->process ||
	    findings->target_process != target_process)
		*findings = (struct direct_findings){ planner->route_epoch, plan->memory_epoch,
						      planner->own_version, plan->thread->process,
						      target_process,	    plan->route };

	if (!(request->wqe->flags & IBV_SEND_INLINE))
		findings->local = know_key(arena, request->sges[0].lkey, NULL);
	if (request->operation->remote_access) {
		findings->remote = know_key(arena, request->wqe->remote.rkey, &planner->window);
		findings->remote.rights &= remote_rights(plan);
		if (planner->window.is_lent)
			findings->remote.rights &= ~IBV_ACCESS_REMOTE_ATOMIC;
	} else if (planner->receive_key && plan->target) {
		findings->mapped_receive = know_key(arena, planner->receive_key, &planner->window);
	} else if (planner->receive_key) {
		findings->receive = know_key(arena, planner->receive_key, NULL);
	}
}

enum direct_result direct_send(struct direct_sender *sender, const struct direct_thread *thread,
			       const struct direct_request *request)
{
	struct planner planner; /* not cleared as a whole, since it is large */
	enum direct_result result;

	planner.plan = (struct plan){
		.sender = sender,
		.thread = thread,
		.request = request,
		.properties = request->operation->properties,
		.is_datagram = sender->type == IBV_QPT_UD,
	};
	result = make_plan(&planner);
	if (result == DIRECT_DONE)
		result = plan_carry_out(&planner.plan);
	if (result == DIRECT_DONE)
		keep_findings(&planner);
	return result;
}

bool direct_is_likely(struct direct_sender *sender, const struct direct_thread *thread,
		      const struct direct_request *request)
{
	uint8_t verdict =
		sender->arena->tables->routes[direct_route_of(sender, request->wqe)].verdict;
	unsigned int properties = request->operation->properties;
	struct span_list word;
	struct window window;

	if (!(verdict & ROUTE_CLEAN) ||
	    ((properties & OPERATION_AWAITS_REPLY) && !(verdict & ROUTE_ALLOWS_READS)))
		return false;
	if (!(properties & OPERATION_IS_ATOMIC))
		return true;
	if (!thread->has_guard ||
	    !resolve_rkey(sender->arena, request, sender->qp->dest_qpn, &word) || !word.count)
		return false;
	window = window_find(sender->arena, word.spans->process, word.spans->address,
			     word.spans->length);
	return window.length && !window.is_lent;
}

bool direct_update_word(const struct guard *guard, const struct send_wqe *wqe, uint64_t *word,
			void *original)
{
	uint64_t found = wqe->remote.compare_add;

	if (wqe->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		if (!guarded_compare_swap(guard, word, &found, wqe->remote.swap))
			return false;
	} else {
		uint64_t expected;

		found = atomic_load_explicit((_Atomic uint64_t *)word, memory_order_relaxed);
		do {
			expected = found;
			if (!guarded_compare_swap(guard, word, &found,
						  expected + wqe->remote.compare_add))
				return false;
		} while (found != expected);
	}
	memcpy(original, &found, sizeof(found));
	return true;
}

void direct_give_up(struct direct_sender *sender, uint32_t first_psn, uint32_t next_psn)
{
	struct driver_give_up_lease command = { sender->peer.qpn, first_psn, next_psn };

	sender->give_up_lease(sender, &command);
}
