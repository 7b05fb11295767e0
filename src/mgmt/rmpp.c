/* SPDX-License-Identifier: BSD-2-Clause */
/* The reliable multi-packet protocol, which carries messages longer than a MAD. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "mgmt/request.h"

/* These four are Linux's. */
#define WINDOW_SEGMENTS 64
#define ACK_TIMEOUT (2 * NS_PER_SECOND)
#define TRANSFER_TIMEOUT (40 * NS_PER_SECOND)
#define LINGER_TIME (10 * NS_PER_SECOND)

/* For one agent. One more makes it forget the oldest, which has most likely ended. */
#define MAX_TRANSFERS 256

/* A message being received. It lingers when whole, in case the last acknowledgement was lost. */
struct transfer {
	struct mad_agent *agent;
	struct list link;
	struct timer timer;
	struct port *port;
	struct mad_address sender;
	union mad first;
	uint32_t last_received;
	uint32_t window_end;
	bool whole;
	uint8_t *data;
	size_t size;
	size_t capacity;
};

static size_t segment_data_size(uint8_t mgmt_class)
{
	return MAD_SIZE - mad_class_header_size(mgmt_class);
}

uint32_t rmpp_segment_count(uint8_t mgmt_class, size_t size)
{
	size_t header_size = mad_class_header_size(mgmt_class);

	return size > header_size ? howmany(size - header_size, segment_data_size(mgmt_class)) : 1;
}

/* Answers @cause with an acknowledgement, a stop or an abort. */
static void send_control(struct mad_agent *agent, struct port *port, const struct mad_address *to,
			 const union mad *cause, struct umad_rmpp_hdr control)
{
	union mad mad = { 0 };

	memcpy(&mad, cause, mad_class_header_size(cause->header.mgmt_class));
	mad.header.method ^= UMAD_METHOD_RESP_MASK;
	control.rmpp_version = UMAD_RMPP_VERSION;
	control.rmpp_rtime_flags = RMPP_NO_RESPONSE_TIME | RMPP_ACTIVE;
	mad.rmpp.rmpp_hdr = control;
	mad_agent_transmit(agent, port, to, &mad);
}

static void reject(struct mad_agent *agent, const struct mad_message *message,
		   enum rmpp_status status)
{
	struct umad_rmpp_hdr control = {
		.rmpp_type = status == RMPP_NO_RESOURCES ? RMPP_STOP : RMPP_ABORT,
		.rmpp_status = status,
	};

	send_control(agent, message->port, &message->sender, message->data, control);
}

static bool same_peer(const struct mad_address *one, const struct mad_address *other)
{
	if (one->route.network == IB_NETWORK_IB)
		return one->route.dlid == other->route.dlid;
	return memcmp(&one->route.dgid, &other->route.dgid, sizeof(one->route.dgid)) == 0;
}

static bool same_transaction(const struct umad_hdr *one, const struct umad_hdr *other)
{
	return one->tid == other->tid && one->mgmt_class == other->mgmt_class;
}

static void send_segment(struct mad_request *request, uint32_t number)
{
	const struct mad_request_options *options = &request->options;
	size_t header_size = mad_class_header_size(request->mad.header.mgmt_class);
	size_t room = MAD_SIZE - header_size;
	size_t size = MAX(options->size, header_size);
	size_t start = header_size + (number - 1) * room;
	size_t padding = header_size + request->segment_count * room - size;
	struct umad_rmpp_hdr rmpp = {
		.rmpp_version = UMAD_RMPP_VERSION,
		.rmpp_type = RMPP_DATA,
		.rmpp_rtime_flags = RMPP_NO_RESPONSE_TIME | RMPP_ACTIVE,
		.seg_num = htobe32(number),
	};
	union mad mad = { 0 };

	/* The lengths count the class's own header once for each segment. */
	if (number == 1) {
		rmpp.rmpp_rtime_flags |= RMPP_FIRST;
		rmpp.paylen_newwin = htobe32(request->segment_count * UMAD_LEN_RMPP_DATA - padding);
	}
	if (number == request->segment_count) {
		rmpp.rmpp_rtime_flags |= RMPP_LAST;
		rmpp.paylen_newwin = htobe32(UMAD_LEN_RMPP_DATA - padding);
	}
	memcpy(&mad, &request->mad, header_size);
	mad.rmpp.rmpp_hdr = rmpp;
	memcpy(mad.bytes + header_size, (const char *)options->data + start,
	       MIN(room, size - start));
	mad_agent_transmit(request->agent, options->port, &options->to, &mad);
}

static void send_window(struct mad_request *request)
{
	uint64_t timeout = request->options.timeout;

	while (request->last_sent < MIN(request->window_end, request->segment_count))
		send_segment(request, ++request->last_sent);
	timer_start(request->agent->mgmt->timers, &request->timer,
		    timeout ? MIN(timeout, ACK_TIMEOUT) : ACK_TIMEOUT);
}

void rmpp_resume(struct mad_request *request)
{
	/* The receiver has it all, and would take it again for a duplicate. */
	if (request->last_acknowledged == request->segment_count) {
		mad_request_await(request);
		return;
	}
	if (!request->window_end) {
		list_append(&request->agent->sending, &request->sending_link);
		request->window_end = 1;
	}
	request->last_sent = request->last_acknowledged;
	send_window(request);
}

static struct mad_request *find_sending(const struct mad_agent *agent,
					const struct mad_message *message)
{
	struct mad_request *request;

	list_for_each(request, &agent->sending, sending_link) {
		if (same_transaction(&request->mad.header, message->data) &&
		    request->options.port == message->port &&
		    same_peer(&request->options.to, &message->sender))
			return request;
	}
	return NULL;
}

/* A request that awaits a response is left to time out, as in Linux. */
static void stop_sending(struct mad_request *request)
{
	list_remove(&request->sending_link);
	request->retries_left = 0;
	mad_request_await(request);
}

static void receive_ack(struct mad_request *request, const struct mad_message *message)
{
	const struct umad_rmpp_hdr *ack = &((const union mad *)message->data)->rmpp.rmpp_hdr;
	uint32_t acknowledged = be32toh(ack->seg_num);
	uint32_t window_end = be32toh(ack->paylen_newwin);
	enum rmpp_status fault = 0;

	if (ack->rmpp_status)
		fault = RMPP_BAD_STATUS;
	else if (window_end < acknowledged)
		fault = RMPP_WINDOW_TOO_SMALL;
	else if (acknowledged > MIN(request->segment_count, request->window_end))
		fault = RMPP_SEGMENT_TOO_BIG;
	if (fault) {
		reject(request->agent, message, fault);
		stop_sending(request);
		return;
	}
	if (acknowledged < request->last_acknowledged || window_end < request->window_end)
		return;

	if (acknowledged > request->last_acknowledged)
		request->retries_left = request->options.retries;
	request->last_acknowledged = acknowledged;
	request->last_sent = MAX(request->last_sent, acknowledged);
	request->window_end = window_end;
	if (acknowledged < request->segment_count) {
		send_window(request);
		return;
	}

	/* An acknowledgement of segment 0 turns the transfer round for the response. */
	if (request->options.timeout)
		send_control(request->agent, message->port, &message->sender, message->data,
			     (struct umad_rmpp_hdr){ .rmpp_type = RMPP_ACK,
						     .paylen_newwin = htobe32(1) });
	list_remove(&request->sending_link);
	mad_request_await(request);
}

static void free_transfer(struct transfer *transfer)
{
	timer_stop(transfer->agent->mgmt->timers, &transfer->timer);
	list_remove(&transfer->link);
	transfer->agent->receiving_count--;
	free(transfer->data);
	free(transfer);
}

static void transfer_expired(struct timer *timer)
{
	struct transfer *transfer = container_of(timer, struct transfer, timer);
	struct umad_rmpp_hdr control = { .rmpp_type = RMPP_ABORT,
					 .rmpp_status = RMPP_TOOK_TOO_LONG };

	if (!transfer->whole)
		send_control(transfer->agent, transfer->port, &transfer->sender, &transfer->first,
			     control);
	free_transfer(transfer);
}

static struct transfer *find_transfer(const struct mad_agent *agent,
				      const struct mad_message *message)
{
	const struct umad_hdr *header = message->data;
	struct transfer *transfer;

	list_for_each(transfer, &agent->receiving, link) {
		if (same_transaction(&transfer->first.header, header) &&
		    transfer->first.header.method == header->method &&
		    transfer->port == message->port &&
		    same_peer(&transfer->sender, &message->sender))
			return transfer;
	}
	return NULL;
}

static struct transfer *new_transfer(struct mad_agent *agent, const struct mad_message *message)
{
	struct transfer *transfer = xcalloc(1, sizeof(*transfer));

	if (agent->receiving_count == MAX_TRANSFERS)
		free_transfer(list_first(&agent->receiving, struct transfer, link));
	transfer->agent = agent;
	transfer->port = message->port;
	transfer->sender = message->sender;
	transfer->first = *(const union mad *)message->data;
	transfer->window_end = 1;
	transfer->timer.expire = transfer_expired;
	timer_start(agent->mgmt->timers, &transfer->timer, TRANSFER_TIMEOUT);
	list_append(&agent->receiving, &transfer->link);
	agent->receiving_count++;
	return transfer;
}

static void acknowledge(struct transfer *transfer)
{
	struct umad_rmpp_hdr control = {
		.rmpp_type = RMPP_ACK,
		.seg_num = htobe32(transfer->last_received),
		.paylen_newwin = htobe32(transfer->window_end),
	};

	send_control(transfer->agent, transfer->port, &transfer->sender, &transfer->first, control);
}

static void append_segment(struct transfer *transfer, const union mad *segment)
{
	uint8_t mgmt_class = segment->header.mgmt_class;
	size_t start = transfer->size ? mad_class_header_size(mgmt_class) : 0;
	size_t length = be32toh(segment->rmpp.rmpp_hdr.paylen_newwin);
	size_t end = MAD_SIZE;

	if (segment->rmpp.rmpp_hdr.rmpp_rtime_flags & RMPP_LAST && length <= UMAD_LEN_RMPP_DATA)
		end -= MIN(UMAD_LEN_RMPP_DATA - length, segment_data_size(mgmt_class));
	if (transfer->size + MAD_SIZE > transfer->capacity) {
		transfer->capacity = 2 * transfer->size + MAD_SIZE;
		transfer->data = xreallocarray(transfer->data, transfer->capacity, 1);
	}

	/* With its padding, so that even the shortest message can be read as a whole MAD. */
	memcpy(transfer->data + transfer->size, segment->bytes + start, MAD_SIZE - start);
	transfer->size += end - start;
	transfer->last_received++;
}

static void complete_transfer(struct transfer *transfer)
{
	uint8_t *data = transfer->data;
	struct mad_message message = {
		.port = transfer->port,
		.sender = transfer->sender,
		.data = data,
		.size = transfer->size,
	};

	acknowledge(transfer);
	transfer->whole = true;
	transfer->data = NULL;
	timer_start(transfer->agent->mgmt->timers, &transfer->timer, LINGER_TIME);

	/* This may unregister the agent, and so free the transfer. */
	mad_agent_deliver(transfer->agent, &message);
	free(data);
}

static void receive_data(struct mad_agent *agent, const struct mad_message *message)
{
	const union mad *segment = message->data;
	const struct umad_rmpp_hdr *rmpp = &segment->rmpp.rmpp_hdr;
	struct transfer *transfer = find_transfer(agent, message);
	uint32_t number = be32toh(rmpp->seg_num);
	bool first = rmpp->rmpp_rtime_flags & RMPP_FIRST;

	if (rmpp->rmpp_status || first != (number == 1)) {
		reject(agent, message, rmpp->rmpp_status ? RMPP_BAD_STATUS : RMPP_BAD_SEGMENT);
		return;
	}
	if (!transfer && !first)
		return;
	if (!transfer)
		transfer = new_transfer(agent, message);

	/*
	 * After a loss the sender goes back to the last acknowledged segment, and is told better.
	 */
	if (transfer->whole || number <= transfer->last_received) {
		acknowledge(transfer);
		return;
	}
	if (number != transfer->last_received + 1)
		return;
	if (transfer->size >= MAD_MAX_MESSAGE_SIZE) {
		reject(agent, message, RMPP_NO_RESOURCES);
		free_transfer(transfer);
		return;
	}

	append_segment(transfer, segment);
	if (rmpp->rmpp_rtime_flags & RMPP_LAST) {
		complete_transfer(transfer);
	} else if (number == transfer->window_end) {
		transfer->window_end += WINDOW_SEGMENTS;
		acknowledge(transfer);
	}
}

void rmpp_receive(struct mad_agent *agent, const struct mad_message *message)
{
	const struct umad_rmpp_hdr *rmpp = &((const union mad *)message->data)->rmpp.rmpp_hdr;
	struct mad_request *request;

	if (rmpp->rmpp_version != UMAD_RMPP_VERSION) {
		/* Two ends that abort each other's aborts would never finish. */
		if (rmpp->rmpp_type != RMPP_ABORT)
			reject(agent, message, RMPP_BAD_VERSION);
		return;
	}
	switch (rmpp->rmpp_type) {
	case RMPP_DATA:
		receive_data(agent, message);
		break;
	case RMPP_ACK:
		request = find_sending(agent, message);
		if (request)
			receive_ack(request, message);
		break;
	case RMPP_STOP:
	case RMPP_ABORT:
		request = find_sending(agent, message);
		if (request)
			stop_sending(request);
		break;
	default:
		reject(agent, message, RMPP_BAD_TYPE);
		break;
	}
}

void rmpp_release(struct mad_agent *agent)
{
	struct transfer *transfer;
	struct transfer *following;

	list_for_each_safe(transfer, following, &agent->receiving, link)
		free_transfer(transfer);
}
