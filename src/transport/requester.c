/* SPDX-License-Identifier: BSD-2-Clause */
/* Sending requests, and sending them again. */
#include <inttypes.h>
#include <string.h>

#include "transport/internal.h"

#define BURST_REQUESTS 128

/* Adapters have a floor too. This one keeps the daemon's own delays from counting as losses. */
#define MIN_ACK_TIMEOUT (1 * NS_PER_MS)

static void watch_for_timeout(struct transport_qp *qp, bool restart)
{
	struct requester *requester = &qp->requester;

	if (requester->waiting_for_receiver)
		return;
	if (!qp->timeout || requester->unacknowledged_psn == requester->next_psn)
		timer_stop(qp->timers, &requester->timer);
	else if (restart || !timer_is_running(&requester->timer))
		timer_start(
			qp->timers, &requester->timer,
			pacing_begin_wait(qp, MAX(ib_ack_timeout(qp->timeout), MIN_ACK_TIMEOUT)));
}

/* Makes the oldest unacknowledged packet the next to be sent. */
void requester_go_back(struct transport_qp *qp)
{
	struct requester *requester = &qp->requester;

	requester->sending = list_first(&requester->requests, struct request, link);
	requester->next_psn = requester->unacknowledged_psn;
	watch_for_timeout(qp, false);
}

/* Unlike soft-RoCE, and as the specification has it, a retry count of 7 means 7. */
void requester_retry(struct transport_qp *qp)
{
	struct requester *requester = &qp->requester;

	if (requester->retries_left) {
		requester->retries_left--;
	} else if (qp->ops->migrate(qp)) {
		requester->retries_left = qp->retry_count;
	} else {
		request_fail(qp, IBV_WC_RETRY_EXC_ERR,
			     qp->last_loss ?: "no acknowledgement came in time");
		return;
	}
	qp_trace(qp, "sends again from PSN %u; %u retries left", requester->unacknowledged_psn,
		 requester->retries_left);
	requester->recovering = true;
	pacing_shrink(qp);
	requester_go_back(qp);
}

void requester_note_progress(struct transport_qp *qp)
{
	struct requester *requester = &qp->requester;

	requester->retries_left = qp->retry_count;
	requester->rnr_retries_left = qp->rnr_retry;
	requester->recovering = false;
	requester->waiting_for_receiver = false;
	if (ib_psn_distance(requester->unacknowledged_psn, requester->next_psn) > 0)
		requester_go_back(qp); /* which here is forward */
	watch_for_timeout(qp, true);
}

static void timer_expired(struct timer *timer)
{
	struct transport_qp *qp = container_of(timer, struct transport_qp, requester.timer);

	if (qp->requester.waiting_for_receiver) {
		qp->requester.waiting_for_receiver = false;
	} else if (qp->requester.probing.is_due) {
		qp_trace(qp, "an answer is late; sends again early, from PSN %u",
			 qp->requester.unacknowledged_psn);
		qp->requester.probing.count++;
		pacing_shrink(qp);
		requester_go_back(qp);
	} else {
		qp_trace(qp, "no acknowledgement came in time");
		qp->counters->timeouts++;
		requester_retry(qp);
	}
	qp->ops->wake(qp);
}

void requester_init(struct transport_qp *qp)
{
	list_init(&qp->requester.requests);
	qp->requester.timer.expire = timer_expired;
}

/* The headers that are the same in all of a request's packets, where they appear at all. */
static struct ib_packet packet_template(const struct transport_qp *qp,
					const struct request *request)
{
	const struct send_wqe *wqe = &request->wqe;
	struct ib_packet packet = {
		.dest_qpn = qp->dest_qpn,
		.immediate = wqe->immediate,
	};

	if (qp->type == IBV_QPT_UD) {
		packet.dest_qpn = wqe->datagram.qpn & IB_QPN_MASK;
		packet.qkey = wqe->datagram.qkey & IB_QKEY_USE_OWN ? qp->qkey : wqe->datagram.qkey;
		return packet;
	}
	packet.srq_number = wqe->srq_number;
	packet.remote_address = wqe->remote.address;
	packet.rkey = wqe->remote.rkey;
	packet.dma_length = wqe->length;
	packet.flush_placement = wqe->remote.flush_placement;
	packet.flush_selectivity = wqe->remote.flush_selectivity;
	if (wqe->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		packet.compare = wqe->remote.compare_add;
		packet.swap_add = wqe->remote.swap;
	} else {
		packet.swap_add = wqe->remote.compare_add;
	}
	return packet;
}

static void advance(struct requester *requester, uint32_t packets)
{
	struct request *request = requester->sending;

	requester->next_psn = ib_psn_add(requester->next_psn, packets);
	if (ib_psn_distance(requester->next_psn, requester->sent_psn) > 0)
		requester->sent_psn = requester->next_psn;
	if (requester->next_psn == request_end_psn(request))
		requester->sending = list_next(&requester->requests, request, link);
}

/*
 * A read, an atomic or a flush. A read that is repeated asks only for what has not come. False if
 * the window has no room.
 */
static bool send_fetch(struct transport_qp *qp, const struct request *request)
{
	struct requester *requester = &qp->requester;
	struct ib_packet packet = packet_template(qp, request);
	uint32_t received = ib_psn_distance(requester->next_psn, request->first_psn);
	uint32_t count = pacing_allows_fetch(qp, received, request->packets - received);

	if (!count)
		return false;
	packet.opcode = qp_service(qp) | request->operation->only;
	packet.psn = requester->next_psn;
	packet.ack_request = true;
	packet.remote_address += (uint64_t)received * qp->mtu;
	packet.dma_length -= received * qp->mtu;
	if (received + count < request->packets)
		packet.dma_length = count * qp->mtu;
	qp->ops->send(qp, &packet, NULL);
	advance(requester, count);
	return true;
}

static int gather(struct transport_qp *qp, struct request *request, uint32_t offset,
		  uint32_t length, char *payload)
{
	const struct send_wqe *wqe = &request->wqe;
	struct access access = { .domain = qp->domain, .rights = ACCESS_LOCAL_READ };
	struct span_list spans;
	struct error why = { "" };
	int result;

	if (wqe->flags & IBV_SEND_INLINE) {
		memcpy(payload, (char *)send_wqe_data(wqe) + offset, length);
		return 0;
	}
	result = key_resolve_list(qp->arena, &access, send_wqe_data(wqe), wqe->sge_count, offset,
				  length, &spans, &why);
	if (!result)
		result = spans_read(qp->arena, &spans, payload);
	if (result && result != -ESRCH)
		request_set_failed(
			request, IBV_WC_LOC_PROT_ERR,
			why.text[0] ? why.text
				    : "its buffer was unmapped or protected while registered");
	return result;
}

static enum ib_operation operation_at(const struct request *request, uint32_t index)
{
	const struct operation *operation = request->operation;

	if (request->packets == 1)
		return operation->only;
	if (index == 0)
		return operation->first;
	return index + 1 == request->packets ? operation->last : operation->middle;
}

/* Sends up to @limit packets of a message that carries data. Returns how many. */
static uint32_t send_data(struct transport_qp *qp, struct request *request, uint32_t limit)
{
	struct requester *requester = &qp->requester;
	const struct send_wqe *wqe = &request->wqe;
	struct ib_packet packet = packet_template(qp, request);
	uint32_t first = ib_psn_distance(requester->next_psn, request->first_psn);
	uint32_t count = MIN(limit, request->packets - first);
	uint32_t length = MIN(count * qp->mtu, wqe->length - first * qp->mtu);
	char *payload = qp->ops->payload_buffer(qp, length);
	bool may_solicit = request->operation->properties & OPERATION_NEEDS_RECEIVE;
	bool wants_acknowledgement;

	if (gather(qp, request, first * qp->mtu, length, payload))
		return 0;
	wants_acknowledgement = qp_is_reliable(qp) && (first + count == request->packets ||
						       pacing_wants_acknowledgement(qp, count));

	for (uint32_t i = 0; i < count; i++) {
		bool is_last = first + i + 1 == request->packets;

		packet.opcode = qp_service(qp) | operation_at(request, first + i);
		packet.psn = ib_psn_add(requester->next_psn, i);
		packet.ack_request = wants_acknowledgement && i + 1 == count;
		packet.solicited = is_last && may_solicit && (wqe->flags & IBV_SEND_SOLICITED);
		packet.payload = payload + (size_t)i * qp->mtu;
		packet.payload_length = MIN(qp->mtu, length - i * qp->mtu);
		qp->ops->send(qp, &packet, request_destination(qp, request));
	}
	if (qp->is_timed)
		pacing_charge(qp, &packet);
	advance(requester, count);

	if (!qp_is_reliable(qp)) {
		requester->unacknowledged_psn = requester->next_psn;
		if (first + count == request->packets)
			request_complete(qp, request);
	}
	return count;
}

static void do_local(struct transport_qp *qp, struct request *request)
{
	const struct send_wqe *wqe = &request->wqe;
	struct error why;

	if (wqe->opcode == IBV_WR_BIND_MW ? qp->ops->bind_window(qp, &wqe->bind, &why)
					  : qp->ops->invalidate(qp, wqe->immediate, false, &why))
		request_set_failed(request, IBV_WC_MW_BIND_ERR, why.text);
	else
		request_complete(qp, request);
}

/* Returns true if it stopped only because its turn was over. */
static bool send_burst(struct transport_qp *qp)
{
	struct requester *requester = &qp->requester;
	uint32_t budget = TRANSPORT_BURST_BYTES / qp->mtu;

	for (unsigned int steps = 0; budget && steps < BURST_REQUESTS; steps++) {
		struct request *request;
		uint32_t sent;

		if (!requester->sending && qp->state == IBV_QPS_RTS)
			requester->sending = request_start(qp);
		request = requester->sending;
		if (!request)
			return false;

		if (request->status != IBV_WC_SUCCESS) {
			if (request == list_first(&requester->requests, struct request, link))
				request_fail(qp, request->status, request->why);
			return false;
		}
		if (request->operation->properties & OPERATION_IS_LOCAL) {
			do_local(qp, request);
		} else if (!(request->operation->properties & OPERATION_SENDS_DATA)) {
			if (!send_fetch(qp, request))
				return false;
		} else {
			uint32_t left = ib_psn_add(request_end_psn(request), -requester->next_psn);
			uint32_t allowed = pacing_allows_data(qp, request, MIN(budget, left));

			if (!allowed)
				return false;
			sent = send_data(qp, request, allowed);
			if (!sent && request->status == IBV_WC_SUCCESS)
				return false; /* its memory is out of reach, for now or for good */
			budget -= sent;
		}
	}
	return true;
}

static void flush_late_requests(struct transport_qp *qp)
{
	if (!requests_are_posted(qp))
		return;
	qp_log(qp, JOURNAL_ERROR,
	       "flushed (%d): a send was posted while the QP was in the %s state",
	       IBV_WC_WR_FLUSH_ERR, qp_state_name(qp->state));
	requests_flush(qp);
}

bool requester_run(struct transport_qp *qp)
{
	struct requester *requester = &qp->requester;
	bool more = false;

	if (qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE)
		flush_late_requests(qp);
	else if ((qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_SQD) &&
		 !requester->waiting_for_receiver)
		more = send_burst(qp);
	if (qp_is_reliable(qp))
		watch_for_timeout(qp, false);

	if (requester->draining && list_is_empty(&requester->requests)) {
		requester->draining = false;
		if (requester->announce_drained)
			qp->ops->raise_event(qp, IBV_EVENT_SQ_DRAINED);
	}
	requests_hand_back(qp);
	return more;
}
