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
	[IB_USER_VERBS_CMD_GET_CONTEXT] = { "ibv_open_device", command_get_context,
					    sizeof(struct ib_uverbs_get_context),
					    sizeof(struct ib_uverbs_get_context_resp) },
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = { "ibv_query_device", command_query_device,
					     sizeof(struct ib_uverbs_query_device),
					     sizeof(struct ib_uverbs_query_device_resp) },
	[IB_USER_VERBS_CMD_QUERY_PORT] = { "ibv_query_port", command_query_port,
					   sizeof(struct ib_uverbs_query_port),
					   sizeof(struct ib_uverbs_query_port_resp) },
	[IB_USER_VERBS_CMD_ALLOC_PD] = { "ibv_alloc_pd", command_alloc_pd,
					 sizeof(struct driver_alloc_pd),
					 sizeof(struct driver_alloc_pd_response) },
	[IB_USER_VERBS_CMD_DEALLOC_PD] = { "ibv_dealloc_pd", command_dealloc_pd,
					   sizeof(struct ib_uverbs_dealloc_pd),
					   .always_works = true },
	[IB_USER_VERBS_CMD_OPEN_XRCD] = { "ibv_open_xrcd", command_open_xrcd,
					  sizeof(struct driver_open_xrcd),
					  sizeof(struct ib_uverbs_open_xrcd_resp) },
	[IB_USER_VERBS_CMD_CLOSE_XRCD] = { "ibv_close_xrcd", command_close_xrcd,
					   sizeof(struct ib_uverbs_close_xrcd),
					   .always_works = true },
	[IB_USER_VERBS_CMD_CREATE_AH] = { "ibv_create_ah", command_create_ah,
					  sizeof(struct ib_uverbs_create_ah),
					  sizeof(struct driver_create_ah_response) },
	[IB_USER_VERBS_CMD_DESTROY_AH] = { "ibv_destroy_ah", command_destroy_ah,
					   sizeof(struct ib_uverbs_destroy_ah),
					   .always_works = true },
	[IB_USER_VERBS_CMD_REG_MR] = { "ibv_reg_mr", command_reg_mr,
				       sizeof(struct ib_uverbs_reg_mr),
				       sizeof(struct ib_uverbs_reg_mr_resp) },
	[IB_USER_VERBS_CMD_REREG_MR] = { "ibv_rereg_mr", command_rereg_mr,
					 sizeof(struct ib_uverbs_rereg_mr),
					 sizeof(struct ib_uverbs_rereg_mr_resp) },
	[IB_USER_VERBS_CMD_DEREG_MR] = { "ibv_dereg_mr", command_dereg_mr,
					 sizeof(struct ib_uverbs_dereg_mr), .always_works = true },
	[IB_USER_VERBS_CMD_ALLOC_MW] = { "ibv_alloc_mw", command_alloc_mw,
					 sizeof(struct ib_uverbs_alloc_mw),
					 sizeof(struct ib_uverbs_alloc_mw_resp) },
	[IB_USER_VERBS_CMD_DEALLOC_MW] = { "ibv_dealloc_mw", command_dealloc_mw,
					   sizeof(struct ib_uverbs_dealloc_mw),
					   .always_works = true },
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = { "ibv_create_comp_channel",
						    command_create_comp_channel,
						    sizeof(struct ib_uverbs_create_comp_channel),
						    sizeof(struct
							   ib_uverbs_create_comp_channel_resp) },
	[IB_USER_VERBS_CMD_CREATE_CQ] = { "ibv_create_cq", command_create_cq,
					  sizeof(struct driver_create_cq),
					  sizeof(struct driver_create_cq_response) },
	[IB_USER_VERBS_CMD_RESIZE_CQ] = { "ibv_resize_cq", command_resize_cq,
					  sizeof(struct ib_uverbs_resize_cq),
					  sizeof(struct ib_uverbs_resize_cq_resp) },
	[IB_USER_VERBS_CMD_DESTROY_CQ] = { "ibv_destroy_cq", command_destroy_cq,
					   sizeof(struct ib_uverbs_destroy_cq),
					   sizeof(struct ib_uverbs_destroy_cq_resp),
					   .always_works = true },
	[IB_USER_VERBS_CMD_CREATE_QP] = { "ibv_create_qp", command_create_qp,
					  sizeof(struct driver_create_qp),
					  sizeof(struct driver_create_qp_response) },
	[IB_USER_VERBS_CMD_OPEN_QP] = { "ibv_open_qp", command_open_qp,
					sizeof(struct ib_uverbs_open_qp),
					sizeof(struct driver_create_qp_response) },
	[IB_USER_VERBS_CMD_QUERY_QP] = { "ibv_query_qp", command_query_qp,
					 sizeof(struct ib_uverbs_query_qp),
					 sizeof(struct ib_uverbs_query_qp_resp) },
	[IB_USER_VERBS_CMD_MODIFY_QP] = { "ibv_modify_qp", command_modify_qp,
					  sizeof(struct ib_uverbs_modify_qp) },
	[IB_USER_VERBS_CMD_DESTROY_QP] = { "ibv_destroy_qp", command_destroy_qp,
					   sizeof(struct ib_uverbs_destroy_qp),
					   sizeof(struct ib_uverbs_destroy_qp_resp),
					   .always_works = true },
	[IB_USER_VERBS_CMD_ATTACH_MCAST] = { "ibv_attach_mcast", command_attach_multicast,
					     sizeof(struct ib_uverbs_attach_mcast) },
	[IB_USER_VERBS_CMD_DETACH_MCAST] = { "ibv_detach_mcast", command_detach_multicast,
					     sizeof(struct ib_uverbs_detach_mcast),
					     .always_works = true },
	[IB_USER_VERBS_CMD_CREATE_XSRQ] = { "ibv_create_srq", command_create_srq,
					    sizeof(struct ib_uverbs_create_xsrq),
					    sizeof(struct driver_create_srq_response) },
	[IB_USER_VERBS_CMD_MODIFY_SRQ] = { "ibv_modify_srq", command_modify_srq,
					   sizeof(struct ib_uverbs_modify_srq) },
	[IB_USER_VERBS_CMD_QUERY_SRQ] = { "ibv_query_srq", command_query_srq,
					  sizeof(struct ib_uverbs_query_srq),
					  sizeof(struct ib_uverbs_query_srq_resp) },
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = { "ibv_destroy_srq", command_destroy_srq,
					    sizeof(struct ib_uverbs_destroy_srq),
					    sizeof(struct ib_uverbs_destroy_srq_resp),
					    .always_works = true },

	[DRIVER_CMD_ATTACH] = { "ibv_open_device", command_attach, sizeof(struct driver_attach),
				sizeof(struct driver_attach_response), .always_works = true },
	[DRIVER_CMD_CLOSE] = { "ibv_close_device", command_close, 0, .always_works = true },
	[DRIVER_CMD_RESOLVE_ROUTE] = { "ibv_post_send", command_resolve_route,
				       sizeof(struct driver_resolve_route), .always_works = true },
	[DRIVER_CMD_GIVE_UP_LEASE] = { "ibv_post_send", command_give_up_lease,
				       sizeof(struct driver_give_up_lease), .always_works = true },
	[DRIVER_CMD_REPORT] = { "a verb", command_report, sizeof(struct driver_report),
				.always_works = true },
	[DRIVER_CMD_RESERVE_DEVICE_MEMORY] = { "ibv_alloc_dm", command_reserve_device_memory,
					       sizeof(struct driver_reserve_device_memory),
					       .always_works = true },
	[DRIVER_CMD_SUSPEND_MEMORY] = { "page adoption", command_suspend_memory, 0,
					.always_works = true },
	[DRIVER_CMD_RESUME_MEMORY] = { "page adoption", command_resume_memory, 0,
				       .always_works = true },
	[DRIVER_CMD_ALLOCATE_PAGES] = { "page adoption", command_allocate_pages,
					sizeof(struct driver_allocate_pages), sizeof(uint64_t) },
	[DRIVER_CMD_ADD_MAPPING] = { "page adoption", command_add_mapping, sizeof(struct mapping) },
	[DRIVER_CMD_REMOVE_MAPPING] = { "page adoption", command_remove_mapping,
					sizeof(struct mapping), .always_works = true },
	[DRIVER_CMD_FREE_PAGES] = { "page adoption", command_free_pages, sizeof(struct mapping),
				    .always_works = true },
};

/* The one extended command that libibverbs sends by itself. Its response has grown over time. */
static const struct command_type query_device_ex = {
	"ibv_query_device_ex", command_query_device_ex, sizeof(struct ib_uverbs_ex_query_device),
	offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps)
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

	/* An adapter starts on what was posted long before the poster's next system call is served.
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
