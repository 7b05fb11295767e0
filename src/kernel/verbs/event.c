/* SPDX-License-Identifier: BSD-2-Clause */
/* Asynchronous events, and the files that carry them and completion events. */
#include <stdlib.h>

#include "base/alloc.h"
#include "kernel/ucma.h"
#include "kernel/verbs/internal.h"

void event_file_put(struct event_file *file)
{
	if (--file->references == 0)
		free(file);
}

static void event_file_release(struct file *file)
{
	struct event_file *events = container_of(file, struct event_file, file);

	events->is_open = false;
	event_file_put(events);
}

static int event_file_create(struct command *command, enum file_kind kind, uint64_t address,
			     struct event_file **file)
{
	static const struct file_ops ops = { .release = event_file_release };
	struct event_file *events = xcalloc(1, sizeof(*events));
	int result = file_install(&events->file, command->call, kind, &ops, address);

	if (result) {
		free(events);
		return result;
	}
	events->references = 1;
	events->is_open = true;
	events->context_id = command->context->file.id;
	*file = events;
	return 0;
}

/* Both kinds of record begin with the user's handle. */
static bool is_for_handle(const void *record, void *user_handle)
{
	return ((const struct ib_uverbs_comp_event_desc *)record)->cq_handle ==
	       *(uint64_t *)user_handle;
}

uint32_t event_file_purge(struct event_file *file, uint64_t user_handle)
{
	size_t size = file->file.kind == FILE_ASYNC_EVENTS
			      ? sizeof(struct ib_uverbs_async_event_desc)
			      : sizeof(struct ib_uverbs_comp_event_desc);

	return file->is_open ? file_purge(&file->file, size, is_for_handle, &user_handle) : 0;
}

static bool raise_event(struct context *context, uint64_t element, enum ibv_event_type event)
{
	struct ib_uverbs_async_event_desc record = { .element = element, .event_type = event };

	if (!context->async_events || !context->async_events->is_open || context->disassociated)
		return false;
	file_push(&context->async_events->file, &record, sizeof(record));
	return true;
}

void object_raise_event(struct object *object, enum ibv_event_type event)
{
	object->events_sent += raise_event(object->context, object->user_handle, event);
}

void hca_port_event(void *context, struct port *port, enum ibv_event_type event)
{
	struct verbs *verbs = context;
	struct hca *hca = hca_find(verbs, port->node);
	struct context *open_context;
	struct qp *qp;

	if (!hca)
		return;
	routes_changed(verbs);
	if (event == IBV_EVENT_PKEY_CHANGE)
		list_for_each(qp, &hca->qps, hca_link)
			qp_publish(qp);
	list_for_each(open_context, &hca->contexts, link)
		raise_event(open_context, port->number, event);
}

void hca_removed(void *context, struct node *adapter)
{
	struct verbs *verbs = context;
	struct hca *hca = hca_find(verbs, adapter);
	struct context *open_context;
	struct qp *qp;

	if (verbs->kernel->ucma)
		ucma_adapter_removed(verbs->kernel->ucma, adapter);
	if (!hca)
		return;
	list_for_each(open_context, &hca->contexts, link) {
		if (raise_event(open_context, 0, IBV_EVENT_DEVICE_FATAL))
			journal_add(
				hca->verbs->kernel->journal, JOURNAL_ERROR,
				open_context->opener->pid,
				"%s %s: event DEVICE_FATAL: the adapter was removed or turned off",
				node_name(adapter), adapter->name);
		open_context->disassociated = true;
	}
	list_for_each(qp, &hca->qps, hca_link)
		if (qp->transport.state != IBV_QPS_RESET)
			transport_set_state(&qp->transport, IBV_QPS_ERR);
}

int command_get_context(struct command *command)
{
	struct ib_uverbs_get_context_resp response = { .num_comp_vectors =
							       ADAPTER_COMPLETION_VECTORS };
	struct context *context = command->context;
	int result;

	if (context->async_events || !command->response)
		return -EINVAL;
	result = event_file_create(command, FILE_ASYNC_EVENTS,
				   command->response + offsetof(typeof(response), async_fd),
				   &context->async_events);
	if (result)
		return result;
	context->async_events->references++;
	return command_respond(command, &response, sizeof(response));
}

int command_create_comp_channel(struct command *command)
{
	struct event_file *channel;

	static_assert(offsetof(struct ib_uverbs_create_comp_channel_resp, fd) == 0,
		      "it is the whole response");
	return command->response
		       ? event_file_create(command, FILE_COMP_CHANNEL, command->response, &channel)
		       : -EINVAL;
}
