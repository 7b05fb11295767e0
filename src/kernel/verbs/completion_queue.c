/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's side of a CQ: its size, its events, and what an overrun does. */
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/bits.h"
#include "kernel/verbs/internal.h"

/* What an adapter would pin for each entry. */
#define LOCKED_BYTES_PER_ENTRY 64

/* Small rings would soon be full of the entries that stopped producers have left behind. */
#define MIN_RING_LIMIT 15

/* More events than a program can have armed for at once must be garbage. */
#define MAX_EVENTS_AT_ONCE 4096

static void overrun(struct completion_queue *cq)
{
	struct context *context = cq->object.context;

	if (cq->ignores_overrun || cq->has_overrun)
		return;
	cq->has_overrun = true;
	atomic_store(&cq->queue.shared->limit, 0);
	journal_add(context->verbs->kernel->journal, JOURNAL_ERROR, context->opener->pid,
		    "%s cq %u: event CQ_ERR: overrun: a completion came while all its %u entries "
		    "were unpolled",
		    node_name(context->hca->node), cq->number, cq->limit);
	object_raise_event(&cq->object, IBV_EVENT_CQ_ERR);

	/* Not at once: the transport is in the middle of something. */
	list_append(&context->verbs->overrun_cqs, &cq->overrun_link);
}

void completion_queues_fail_users(struct verbs *verbs)
{
	struct completion_queue *cq;
	struct qp *qp;

	while ((cq = list_first(&verbs->overrun_cqs, struct completion_queue, overrun_link))) {
		list_remove(&cq->overrun_link);
		list_for_each(qp, &cq->object.context->hca->qps, hca_link)
			if (qp->send_cq == cq || qp->receive_cq == cq)
				qp_fail_fatally(qp, "its CQ has overrun");
	}
}

void completion_queue_push(struct completion_queue *cq, const struct completion *completion,
			   struct cq_extra extra)
{
	if (cq->has_overrun) {
		/* For a QP that was set up since, or one on XRC. */
		if (list_is_empty(&cq->overrun_link))
			list_append(&cq->object.context->verbs->overrun_cqs, &cq->overrun_link);
	} else if (cq_has_room(&cq->queue, 1) || cq_count(&cq->queue) < cq->limit) {
		cq_push(&cq->queue, 0, completion, extra);
	} else {
		overrun(cq);
	}
}

void completion_queue_answer_doorbell(struct completion_queue *cq)
{
	struct ib_uverbs_comp_event_desc event = { cq->object.user_handle };
	uint32_t signals = cq_take_signals(&cq->queue);

	if (signals & CQ_LOST_COMPLETION)
		overrun(cq);
	if (!cq->channel || !cq->channel->is_open)
		return;
	for (uint32_t i = 0; i < MIN(signals / CQ_ONE_EVENT, MAX_EVENTS_AT_ONCE); i++) {
		file_push(&cq->channel->file, &event, sizeof(event));
		cq->channel_events_sent++;
	}
}

/* One less than a power of two, as on ConnectX. Zero, with the reason, if @entries is too many. */
static uint32_t limit_for(uint32_t entries, struct error *why)
{
	if (entries < 1 || entries > ADAPTER_MAX_CQE)
		return error_set(why, 0, "a CQ has from 1 to %d entries (max_cqe), not %d",
				 ADAPTER_MAX_CQE, (int)entries);
	return round_up_to_power_of_two(entries + 1) - 1;
}

static uint32_t ring_size_for(uint32_t limit)
{
	return cq_ring_size(MAX(limit, MIN_RING_LIMIT));
}

static int charge_for(struct command *command, struct completion_queue *cq, uint32_t limit)
{
	uint64_t bytes =
		roundup((uint64_t)(limit + 1) * LOCKED_BYTES_PER_ENTRY, (uint64_t)getpagesize());

	return charge_set(&cq->charge, command->process, bytes, command->why);
}

static int find_channel(struct command *command, int fd, struct event_file **channel)
{
	struct file *file;
	int result = file_from_fd(command->call, fd, FILE_COMP_CHANNEL, &file);

	if (result)
		return result;
	*channel = container_of(file, struct event_file, file);
	if ((*channel)->context_id != command->context->file.id)
		return error_set(command->why, -EBADF,
				 "the completion channel belongs to another device context");
	return 0;
}

static int check_request(struct command *command, struct event_file **channel)
{
	const struct ib_uverbs_ex_create_cq *request =
		&((const struct driver_create_cq *)command->request)->core;
	int result = request->comp_channel >= 0
			     ? find_channel(command, request->comp_channel, channel)
			     : 0;

	if (result)
		return result;
	if (request->comp_vector >= ADAPTER_COMPLETION_VECTORS)
		return error_set(command->why, -EINVAL,
				 "comp_vector %d is not below num_comp_vectors, %d",
				 (int)request->comp_vector, ADAPTER_COMPLETION_VECTORS);
	if (!limit_for(request->cqe, command->why))
		return -EINVAL;
	return hca_check_limit(command->context->hca, OBJECT_CQ, command->why);
}

static int allocate(struct command *command, struct completion_queue *cq)
{
	struct verbs *verbs = command->verbs;
	uint32_t size = ring_size_for(cq->limit);
	uint64_t header = storage_add(verbs, cq->storage, sizeof(struct shared_cq), command->why);
	uint64_t ring =
		header ? storage_add(verbs, cq->storage, cq_ring_bytes(size), command->why) : 0;

	if (!ring || charge_for(command, cq, cq->limit))
		return -ENOMEM;
	cq->number = numbers_take(&verbs->cq_numbers);
	if (!cq->number)
		return error_set(command->why, -ENOMEM, "a fabric takes about %u CQs in all",
				 ARENA_MAX_CQS);
	cq_create(&cq->queue, verbs->arena, header, ring, size);
	cq->storage->cq = &cq->queue;
	cq->queue.shared->number = cq->number;
	cq->queue.shared->limit = cq->limit;
	return 0;
}

int command_create_cq(struct command *command)
{
	const struct ib_uverbs_ex_create_cq *request =
		&((const struct driver_create_cq *)command->request)->core;
	struct driver_create_cq_response response;
	struct completion_queue *cq;
	struct event_file *channel = NULL;
	int result = check_request(command, &channel);

	if (result)
		return result;
	cq = xcalloc(1, sizeof(*cq));
	cq->storage = storage_create();
	cq->limit = limit_for(request->cqe, NULL);
	result = allocate(command, cq);
	if (result) {
		charge_clear(&cq->charge);
		storage_put(command->verbs, cq->storage);
		free(cq);
		return result;
	}

	object_add(command->context, &cq->object, OBJECT_CQ, request->user_handle);
	map_put(&command->verbs->cqs, cq->number, cq);
	list_init(&cq->overrun_link);
	cq->ignores_overrun = request->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	cq->queue.wants_timestamps = request->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	cq->queue.shared->wants_timestamps = cq->queue.wants_timestamps;
	cq->channel = channel;
	if (channel)
		channel->references++;

	response = (struct driver_create_cq_response){ cq->object.handle, cq->limit,
						       cq->storage->blocks[0].offset };
	return command_respond(command, &response, sizeof(response));
}

/* A ring is never made smaller, so producers need not be stopped. */
int command_resize_cq(struct command *command)
{
	const struct ib_uverbs_resize_cq *request = command->request;
	struct completion_queue *cq = command_object(command, OBJECT_CQ, request->cq_handle);
	uint32_t limit = cq ? limit_for(request->cqe, command->why) : 0;
	struct ib_uverbs_resize_cq_resp response = { .cqe = limit };
	uint32_t size = ring_size_for(limit);

	if (!limit)
		return -EINVAL;
	if (cq->has_overrun)
		return error_set(command->why, -EINVAL, "the CQ has overrun");
	if (cq_count(&cq->queue) > request->cqe)
		return error_set(command->why, -EINVAL, "the CQ holds %u completions, more than %u",
				 cq_count(&cq->queue), request->cqe);
	if (charge_for(command, cq, limit))
		return -ENOMEM;

	if (size > cq->queue.mask + 1) {
		uint64_t ring =
			storage_add(command->verbs, cq->storage, cq_ring_bytes(size), command->why);

		if (!ring || cq_move(&cq->queue, ring, size)) {
			charge_for(command, cq, cq->limit);
			return -ENOMEM;
		}
	}
	cq->limit = limit;
	atomic_store(&cq->queue.shared->limit, limit);
	return command_respond(command, &response, sizeof(response));
}

int command_destroy_cq(struct command *command)
{
	const struct ib_uverbs_destroy_cq *request = command->request;
	struct completion_queue *cq = command_object(command, OBJECT_CQ, request->cq_handle);
	struct ib_uverbs_destroy_cq_resp response = { 0 };

	if (cq && !cq->object.users && cq->channel_events_sent)
		response.comp_events_reported =
			cq->channel_events_sent -
			event_file_purge(cq->channel, cq->object.user_handle);
	return object_destroy_by_handle(command, OBJECT_CQ, request->cq_handle,
					&response.async_events_reported)
		       ?: command_respond(command, &response, sizeof(response));
}

void completion_queue_destroy(struct object *object)
{
	struct completion_queue *cq = container_of(object, struct completion_queue, object);
	struct verbs *verbs = object->context->verbs;

	list_remove(&cq->overrun_link);
	map_remove(&verbs->cqs, cq->number);
	numbers_give_back(&verbs->cq_numbers, cq->number);
	cq->storage->cq = NULL;
	storage_release(object->context, cq->storage);
	charge_clear(&cq->charge);
	if (cq->channel)
		event_file_put(cq->channel);
}
