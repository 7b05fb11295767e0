/* SPDX-License-Identifier: BSD-2-Clause */
/* write() on /dev/infiniband/uverbsN: taking a command apart, and finding who carries it out. */
#include <string.h>

#include "adapter/doorbell.h"
#include "kernel/verbs/internal.h"

#define COMMAND_COUNT DRIVER_CMD_END

struct command_type {
	const char *verb;
	int (*handler)(struct command *command);
	size_t size;
	size_t response_size; /* at least; a plain command begins with its address */
	bool always_works;    /* even once the adapter is gone, so that a program can clean up */
};

int command_respond(struct command *command, const void *response, size_t size)
{
	call_copy_out(command->call, command->response, response,
		      MIN(size, command->response_size));
	return 0;
}

void *command_object(struct command *command, enum object_kind kind, uint32_t handle)
{
	struct object *object = map_get(&command->context->handles, handle);

	if (object && object->kind == kind)
		return object;
	error_format(command->why, "the %s was destroyed, or belongs to another device context",
		     object_kind_name(kind));
	return NULL;
}

/* For the commands that consist of a handle. */
static int destroy(struct command *command, enum object_kind kind)
{
	uint32_t events_read;

	return object_destroy_by_handle(command, kind, *(const uint32_t *)command->request,
					&events_read);
}

static int command_dealloc_pd(struct command *command)
{
	return destroy(command, OBJECT_PD);
}

static int command_close_xrcd(struct command *command)
{
	return destroy(command, OBJECT_XRCD);
}

static int command_dereg_mr(struct command *command)
{
	return destroy(command, OBJECT_REGION);
}

static int command_dealloc_mw(struct command *command)
{
	return destroy(command, OBJECT_WINDOW);
}

static int command_destroy_ah(struct command *command)
{
	return destroy(command, OBJECT_AH);
}

static int command_destroy_qp(struct command *command)
{
	const struct ib_uverbs_destroy_qp *request = command->request;
	struct ib_uverbs_destroy_qp_resp response;
	struct qp *qp = command_qp(command, request->qp_handle);

	if (qp && qp->group_count)
		return error_set(command->why, -EBUSY,
				 "qp %#x is still attached to a multicast group",
				 qp->transport.qpn);
	return object_destroy_by_handle(command, OBJECT_QP, request->qp_handle,
					&response.events_reported)
		       ?: command_respond(command, &response, sizeof(response));
}

static int command_destroy_srq(struct command *command)
{
	const struct ib_uverbs_destroy_srq *request = command->request;
	struct ib_uverbs_destroy_srq_resp response;

	return object_destroy_by_handle(command, OBJECT_SRQ, request->srq_handle,
					&response.events_reported)
		       ?: command_respond(command, &response, sizeof(response));
}

/* The library is about to close the file. A forked child closes only its own copy of it. */
static int command_close(struct command *command)
{
	if (command->process == command->context->opener)
		context_empty(command->context);
	return 0;
}

static const struct command_type commands[COMMAND_COUNT] = {
	[IB_USER_VERBS_CMD_GET_CONTEXT] = {
		.verb = "ibv_open_device",
		.handler = command_get_context,
		.size = sizeof(struct ib_uverbs_get_context),
		.response_size = sizeof(struct ib_uverbs_get_context_resp),
	},
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = {
		.verb = "ibv_query_device",
		.handler = command_query_device,
		.size = sizeof(struct ib_uverbs_query_device),
		.response_size = sizeof(struct ib_uverbs_query_device_resp),
	},
	[IB_USER_VERBS_CMD_QUERY_PORT] = {
		.verb = "ibv_query_port",
		.handler = command_query_port,
		.size = sizeof(struct ib_uverbs_query_port),
		.response_size = sizeof(struct ib_uverbs_query_port_resp),
	},
	[IB_USER_VERBS_CMD_ALLOC_PD] = {
		.verb = "ibv_alloc_pd",
		.handler = command_alloc_pd,
		.size = sizeof(struct driver_alloc_pd),
		.response_size = sizeof(struct driver_alloc_pd_response),
	},
	[IB_USER_VERBS_CMD_DEALLOC_PD] = {
		.verb = "ibv_dealloc_pd",
		.handler = command_dealloc_pd,
		.size = sizeof(struct ib_uverbs_dealloc_pd),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_OPEN_XRCD] = {
		.verb = "ibv_open_xrcd",
		.handler = command_open_xrcd,
		.size = sizeof(struct driver_open_xrcd),
		.response_size = sizeof(struct ib_uverbs_open_xrcd_resp),
	},
	[IB_USER_VERBS_CMD_CLOSE_XRCD] = {
		.verb = "ibv_close_xrcd",
		.handler = command_close_xrcd,
		.size = sizeof(struct ib_uverbs_close_xrcd),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_CREATE_AH] = {
		.verb = "ibv_create_ah",
		.handler = command_create_ah,
		.size = sizeof(struct ib_uverbs_create_ah),
		.response_size = sizeof(struct driver_create_ah_response),
	},
	[IB_USER_VERBS_CMD_DESTROY_AH] = {
		.verb = "ibv_destroy_ah",
		.handler = command_destroy_ah,
		.size = sizeof(struct ib_uverbs_destroy_ah),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_REG_MR] = {
		.verb = "ibv_reg_mr",
		.handler = command_reg_mr,
		.size = sizeof(struct ib_uverbs_reg_mr),
		.response_size = sizeof(struct ib_uverbs_reg_mr_resp),
	},
	[IB_USER_VERBS_CMD_REREG_MR] = {
		.verb = "ibv_rereg_mr",
		.handler = command_rereg_mr,
		.size = sizeof(struct ib_uverbs_rereg_mr),
		.response_size = sizeof(struct ib_uverbs_rereg_mr_resp),
	},
	[IB_USER_VERBS_CMD_DEREG_MR] = {
		.verb = "ibv_dereg_mr",
		.handler = command_dereg_mr,
		.size = sizeof(struct ib_uverbs_dereg_mr),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_ALLOC_MW] = {
		.verb = "ibv_alloc_mw",
		.handler = command_alloc_mw,
		.size = sizeof(struct ib_uverbs_alloc_mw),
		.response_size = sizeof(struct ib_uverbs_alloc_mw_resp),
	},
	[IB_USER_VERBS_CMD_DEALLOC_MW] = {
		.verb = "ibv_dealloc_mw",
		.handler = command_dealloc_mw,
		.size = sizeof(struct ib_uverbs_dealloc_mw),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = {
		.verb = "ibv_create_comp_channel",
		.handler = command_create_comp_channel,
		.size = sizeof(struct ib_uverbs_create_comp_channel),
		.response_size = sizeof(struct ib_uverbs_create_comp_channel_resp),
	},
	[IB_USER_VERBS_CMD_CREATE_CQ] = {
		.verb = "ibv_create_cq",
		.handler = command_create_cq,
		.size = sizeof(struct driver_create_cq),
		.response_size = sizeof(struct driver_create_cq_response),
	},
	[IB_USER_VERBS_CMD_RESIZE_CQ] = {
		.verb = "ibv_resize_cq",
		.handler = command_resize_cq,
		.size = sizeof(struct ib_uverbs_resize_cq),
		.response_size = sizeof(struct ib_uverbs_resize_cq_resp),
	},
	[IB_USER_VERBS_CMD_DESTROY_CQ] = {
		.verb = "ibv_destroy_cq",
		.handler = command_destroy_cq,
		.size = sizeof(struct ib_uverbs_destroy_cq),
		.response_size = sizeof(struct ib_uverbs_destroy_cq_resp),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_CREATE_QP] = {
		.verb = "ibv_create_qp",
		.handler = command_create_qp,
		.size = sizeof(struct driver_create_qp),
		.response_size = sizeof(struct driver_create_qp_response),
	},
	[IB_USER_VERBS_CMD_OPEN_QP] = {
		.verb = "ibv_open_qp",
		.handler = command_open_qp,
		.size = sizeof(struct ib_uverbs_open_qp),
		.response_size = sizeof(struct driver_create_qp_response),
	},
	[IB_USER_VERBS_CMD_QUERY_QP] = {
		.verb = "ibv_query_qp",
		.handler = command_query_qp,
		.size = sizeof(struct ib_uverbs_query_qp),
		.response_size = sizeof(struct ib_uverbs_query_qp_resp),
	},
	[IB_USER_VERBS_CMD_MODIFY_QP] = {
		.verb = "ibv_modify_qp",
		.handler = command_modify_qp,
		.size = sizeof(struct ib_uverbs_modify_qp),
	},
	[IB_USER_VERBS_CMD_DESTROY_QP] = {
		.verb = "ibv_destroy_qp",
		.handler = command_destroy_qp,
		.size = sizeof(struct ib_uverbs_destroy_qp),
		.response_size = sizeof(struct ib_uverbs_destroy_qp_resp),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_ATTACH_MCAST] = {
		.verb = "ibv_attach_mcast",
		.handler = command_attach_multicast,
		.size = sizeof(struct ib_uverbs_attach_mcast),
	},
	[IB_USER_VERBS_CMD_DETACH_MCAST] = {
		.verb = "ibv_detach_mcast",
		.handler = command_detach_multicast,
		.size = sizeof(struct ib_uverbs_detach_mcast),
		.always_works = true,
	},
	[IB_USER_VERBS_CMD_CREATE_XSRQ] = {
		.verb = "ibv_create_srq",
		.handler = command_create_srq,
		.size = sizeof(struct ib_uverbs_create_xsrq),
		.response_size = sizeof(struct driver_create_srq_response),
	},
	[IB_USER_VERBS_CMD_MODIFY_SRQ] = {
		.verb = "ibv_modify_srq",
		.handler = command_modify_srq,
		.size = sizeof(struct ib_uverbs_modify_srq),
	},
	[IB_USER_VERBS_CMD_QUERY_SRQ] = {
		.verb = "ibv_query_srq",
		.handler = command_query_srq,
		.size = sizeof(struct ib_uverbs_query_srq),
		.response_size = sizeof(struct ib_uverbs_query_srq_resp),
	},
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = {
		.verb = "ibv_destroy_srq",
		.handler = command_destroy_srq,
		.size = sizeof(struct ib_uverbs_destroy_srq),
		.response_size = sizeof(struct ib_uverbs_destroy_srq_resp),
		.always_works = true,
	},

	[DRIVER_CMD_ATTACH] = {
		.verb = "ibv_open_device",
		.handler = command_attach,
		.size = sizeof(struct driver_attach),
		.response_size = sizeof(struct driver_attach_response),
		.always_works = true,
	},
	[DRIVER_CMD_CLOSE] = {
		.verb = "ibv_close_device",
		.handler = command_close,
		.always_works = true,
	},
	[DRIVER_CMD_RESOLVE_ROUTE] = {
		.verb = "ibv_post_send",
		.handler = command_resolve_route,
		.size = sizeof(struct driver_resolve_route),
		.always_works = true,
	},
	[DRIVER_CMD_GIVE_UP_LEASE] = {
		.verb = "ibv_post_send",
		.handler = command_give_up_lease,
		.size = sizeof(struct driver_give_up_lease),
		.always_works = true,
	},
	[DRIVER_CMD_REPORT] = {
		.verb = "a verb",
		.handler = command_report,
		.size = sizeof(struct driver_report),
		.always_works = true,
	},
	[DRIVER_CMD_RESERVE_DEVICE_MEMORY] = {
		.verb = "ibv_alloc_dm",
		.handler = command_reserve_device_memory,
		.size = sizeof(struct driver_reserve_device_memory),
		.always_works = true,
	},
	[DRIVER_CMD_SUSPEND_MEMORY] = {
		.verb = "page adoption",
		.handler = command_suspend_memory,
		.always_works = true,
	},
	[DRIVER_CMD_RESUME_MEMORY] = {
		.verb = "page adoption",
		.handler = command_resume_memory,
		.always_works = true,
	},
	[DRIVER_CMD_ALLOCATE_PAGES] = {
		.verb = "page adoption",
		.handler = command_allocate_pages,
		.size = sizeof(struct driver_allocate_pages),
		.response_size = sizeof(uint64_t),
	},
	[DRIVER_CMD_ADD_MAPPING] = {
		.verb = "page adoption",
		.handler = command_add_mapping,
		.size = sizeof(struct mapping),
	},
	[DRIVER_CMD_REMOVE_MAPPING] = {
		.verb = "page adoption",
		.handler = command_remove_mapping,
		.size = sizeof(struct mapping),
		.always_works = true,
	},
	[DRIVER_CMD_FREE_PAGES] = {
		.verb = "page adoption",
		.handler = command_free_pages,
		.size = sizeof(struct mapping),
		.always_works = true,
	},
};

/* The one extended command that libibverbs sends by itself. Its response has grown over time. */
static const struct command_type query_device_ex = {
	.verb = "ibv_query_device_ex",
	.handler = command_query_device_ex,
	.size = sizeof(struct ib_uverbs_ex_query_device),
	.response_size = offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps),
};

/* What a command's headers say of it. */
struct frame {
	const struct command_type *type;
	const char *body;
	size_t body_size;
};

/* Its header counts words of 4 bytes, and itself too. */
static int parse_plain(struct command *command, const struct ib_uverbs_cmd_hdr *header,
		       const char *data, size_t size, struct frame *frame)
{
	if (header->command >= COMMAND_COUNT || !commands[header->command].handler)
		return -EOPNOTSUPP;
	if (header->in_words * sizeof(uint32_t) != size)
		return -EINVAL;

	*frame = (struct frame){ &commands[header->command], data + sizeof(*header),
				 size - sizeof(*header) };
	if (frame->type->response_size && frame->body_size >= sizeof(command->response))
		memcpy(&command->response, frame->body, sizeof(command->response));
	command->response_size = header->out_words * sizeof(uint32_t);
	return 0;
}

/* Its two headers count words of 8 bytes, and only those that follow them. */
static int parse_extended(struct command *command, const struct ib_uverbs_cmd_hdr *header,
			  const char *data, size_t size, struct frame *frame)
{
	struct ib_uverbs_ex_cmd_hdr extension;
	const size_t offset = sizeof(*header) + sizeof(extension);

	if (header->command !=
	    (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE))
		return -EOPNOTSUPP;
	if (size < offset)
		return -EINVAL;
	memcpy(&extension, data + sizeof(*header), sizeof(extension));
	if ((header->in_words + extension.provider_in_words) * sizeof(uint64_t) != size - offset ||
	    extension.cmd_hdr_reserved || !extension.response)
		return -EINVAL;

	*frame = (struct frame){ &query_device_ex, data + offset,
				 header->in_words * sizeof(uint64_t) };
	command->response = extension.response;
	command->response_size = header->out_words * sizeof(uint64_t);
	return 0;
}

/* Finds the command's type, its body and where its response goes. */
static int parse(struct command *command, const char *data, size_t size,
		 const struct command_type **type, void *body)
{
	struct ib_uverbs_cmd_hdr header;
	struct frame frame;
	int result;

	if (size < sizeof(header))
		return -EINVAL;
	memcpy(&header, data, sizeof(header));
	result = header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED
			 ? parse_extended(command, &header, data, size, &frame)
			 : parse_plain(command, &header, data, size, &frame);
	if (result)
		return result;
	if (frame.body_size < frame.type->size ||
	    command->response_size < frame.type->response_size)
		return -ENOSPC;

	*type = frame.type;
	memcpy(body, frame.body, frame.type->size);
	return 0;
}

static int carry_out(struct command *command, const struct command_type *type)
{
	struct context *context = command->context;
	int result;

	if (!context->async_events && type->handler != command_get_context)
		return -EINVAL;
	if (context->disassociated && !type->always_works)
		return error_set(command->why, -EIO, "the adapter was removed or turned off");

	/* The caller may be a forked child of the process that opened the file. */
	result = process_attach(command->verbs, command->call->process, command->why);
	if (result)
		return result;
	command->process = command->call->process->verbs;
	return type->handler(command);
}

static long uverbs_write(struct file *file, struct call *call, const void *data, size_t size)
{
	uint64_t body[DRIVER_MAX_COMMAND_SIZE / sizeof(uint64_t)];
	struct context *context = container_of(file, struct context, file);
	struct command command = {
		.context = context,
		.verbs = context->verbs,
		.call = call,
		.why = &call->why,
		.request = body,
	};
	const struct command_type *type;
	int result = parse(&command, data, size, &type, body);

	if (result)
		return result;

	/*
	 * An adapter starts on what was posted long before the poster's next system call is served.
	 */
	if (doorbell_any_rung(context->verbs->arena))
		verbs_run(context->verbs);
	result = carry_out(&command, type);
	if (result && result != -ERESTART && call->why.text[0])
		error_format(&call->why, "%s failed (%s): %s", type->verb, strerror(-result),
			     call->why.text);
	return result ?: (long)size;
}

const struct file_ops uverbs_file_ops = {
	.write = uverbs_write,
	.ioctl = uverbs_ioctl,
	.release = context_release,
};
