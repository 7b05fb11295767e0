/* SPDX-License-Identifier: BSD-2-Clause */
/* Adapters, the contexts opened on them, and the lifetime of the objects in a context. */
#include <stdlib.h>

#include "base/alloc.h"
#include "kernel/verbs/internal.h"

static const struct {
	const char *name;
	const char *limit_name;
	unsigned int limit;
	void (*destroy)(struct object *object);
} kinds[OBJECT_KINDS] = {
	[OBJECT_WINDOW] = { "memory window", "max_mw", ADAPTER_MAX_MW, window_destroy },
	[OBJECT_QP] = { "QP", "max_qp", ADAPTER_MAX_QP, qp_handle_destroy },
	[OBJECT_AH] = { "address handle", "max_ah", ADAPTER_MAX_AH, address_handle_destroy },
	[OBJECT_SRQ] = { "SRQ", "max_srq", ADAPTER_MAX_SRQ, srq_destroy },
	[OBJECT_CQ] = { "CQ", "max_cq", ADAPTER_MAX_CQ, completion_queue_destroy },
	[OBJECT_REGION] = { "memory region", "max_mr", ADAPTER_MAX_MR, region_destroy },
	[OBJECT_PD] = { "protection domain", "max_pd", ADAPTER_MAX_PD, pd_destroy },
	[OBJECT_XRCD] = { "XRC domain", "max_pd", ADAPTER_MAX_PD, xrcd_destroy },
};

const char *object_kind_name(enum object_kind kind)
{
	return kinds[kind].name;
}

struct hca *hca_find(const struct verbs *verbs, const struct node *node)
{
	return map_get(&verbs->hcas, node->index);
}

static struct hca *hca_create(struct verbs *verbs, struct node *node)
{
	struct hca *hca = xcalloc(1, sizeof(*hca));

	hca->verbs = verbs;
	hca->node = node;
	hca->statistics = xcalloc(node->port_count + 1, sizeof(*hca->statistics));
	list_init(&hca->contexts);
	list_init(&hca->qps);
	list_init(&hca->xrc_domains);
	list_init(&hca->groups);
	map_put(&verbs->hcas, node->index, hca);
	return hca;
}

void hca_destroy(struct hca *hca)
{
	free(hca->statistics);
	free(hca);
}

struct port *hca_port(const struct hca *hca, unsigned int number, struct error *why)
{
	if (number >= 1 && number <= hca->node->port_count)
		return &hca->node->ports[number];
	error_format(why, "%s has no port %u; its ports are numbered from 1 to %u", hca->node->name,
		     number, hca->node->port_count);
	return NULL;
}

int hca_check_limit(const struct hca *hca, enum object_kind kind, struct error *why)
{
	if (hca->counts[kind] < kinds[kind].limit)
		return 0;
	return error_set(why, -ENOMEM, "%s already has as many as its %s, %u", hca->node->name,
			 kinds[kind].limit_name, kinds[kind].limit);
}

void object_add(struct context *context, struct object *object, enum object_kind kind,
		uint64_t user_handle)
{
	do
		context->last_handle++;
	while (context->last_handle == DRIVER_NO_HANDLE ||
	       map_get(&context->handles, context->last_handle));

	*object = (struct object){
		.kind = kind,
		.handle = context->last_handle,
		.serial = ++context->hca->last_serials[kind],
		.context = context,
		.user_handle = user_handle,
	};
	map_put(&context->handles, object->handle, object);
	list_append(&context->objects[kind], &object->link);
	context->hca->counts[kind]++;
}

static void object_destroy(struct object *object)
{
	struct context *context = object->context;

	map_remove(&context->handles, object->handle);
	list_remove(&object->link);
	context->hca->counts[object->kind]--;
	kinds[object->kind].destroy(object);
	free(object);
}

int object_destroy_by_handle(struct command *command, enum object_kind kind, uint32_t handle,
			     uint32_t *events_read)
{
	struct object *object = command_object(command, kind, handle);

	if (!object)
		return -EINVAL;
	if (object->users)
		return error_set(command->why, -EBUSY, "the %s is still used by %u other object%s",
				 kinds[kind].name, object->users, plural(object->users));

	/* The program waits until it has acknowledged this many, so the unread ones must go. */
	*events_read = object->events_sent;
	if (object->events_sent)
		*events_read -=
			event_file_purge(command->context->async_events, object->user_handle);
	object_destroy(object);
	return 0;
}

void context_empty(struct context *context)
{
	/* The newest first: a parent domain is younger than the protection domain that it uses. */
	for (int kind = 0; kind < OBJECT_KINDS; kind++)
		while (!list_is_empty(&context->objects[kind]))
			object_destroy(
				container_of(context->objects[kind].previous, struct object, link));
	context->hca->device_memory -= context->device_memory;
	context->device_memory = 0;
}

void context_release(struct file *file)
{
	struct context *context = container_of(file, struct context, file);

	context->abandoned = true;
	context_empty(context);
	map_clear(&context->handles);
	list_remove(&context->link);
	if (context->async_events)
		event_file_put(context->async_events);
	process_put(context->opener);
	free(context);
}

int uverbs_open(struct call *call, unsigned int adapter_index)
{
	struct verbs *verbs = call->kernel->verbs;
	struct host *host = call->process->host;
	struct context *context;
	struct node *adapter;
	int result;

	if (adapter_index >= host->adapter_count)
		return -ENOENT;
	adapter = host->adapters[adapter_index];
	if (!adapter->powered)
		return error_set(&call->why, -EIO, "cannot open %s: the node is turned off",
				 adapter->name);
	result = process_attach(verbs, call->process, &call->why);
	if (result)
		return result;

	context = xcalloc(1, sizeof(*context));
	result = file_install(&context->file, call, FILE_UVERBS, &uverbs_file_ops, 0);
	if (result) {
		free(context);
		return result;
	}
	context->verbs = verbs;
	context->hca = hca_find(verbs, adapter) ?: hca_create(verbs, adapter);
	context->serial = ++context->hca->last_context_serial;
	context->opener = process_get(call->process->verbs);
	list_append(&context->hca->contexts, &context->link);
	for (int kind = 0; kind < OBJECT_KINDS; kind++)
		list_init(&context->objects[kind]);
	return 0;
}
