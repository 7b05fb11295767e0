/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection, parent, thread and XRC domains, and address handles. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/client.h"
#include "preload/provider/internal.h"

static struct user_pd *allocate_pd(struct ibv_context *context, uint32_t base_handle)
{
	struct driver_alloc_pd request = { .base_pd_handle = base_handle };
	struct driver_alloc_pd_response response;
	struct user_pd *pd = calloc(1, sizeof(*pd));
	int result = pd ? send_query(context, IB_USER_VERBS_CMD_ALLOC_PD, &request, sizeof(request),
				     &response, sizeof(response))
			: -ENOMEM;

	if (result) {
		free(pd);
		return fail_with(result);
	}
	pd->pd = (struct ibv_pd){ context, response.pd_handle };
	pd->domain = response.domain;
	return pd;
}

struct ibv_pd *user_alloc_pd(struct ibv_context *context)
{
	return (struct ibv_pd *)allocate_pd(context, DRIVER_NO_HANDLE);
}

/* Queues lie in shared memory, so the allocators are never called, which the manual page allows. */
struct ibv_pd *user_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attributes)
{
	const uint32_t known =
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
	struct user_pd *pd;

	if (!attributes->pd || attributes->pd->context != context ||
	    (attributes->comp_mask & ~known))
		return fail_with(-EINVAL);
	pd = allocate_pd(context, attributes->pd->handle);
	if (!pd)
		return NULL;
	pd->is_parent = true;
	if (attributes->td) {
		pd->td = container_of(attributes->td, struct user_td, td);
		pd->td->users++;
	}
	return &pd->pd;
}

int user_dealloc_pd(struct ibv_pd *ibv_pd)
{
	struct user_pd *pd = to_user_pd(ibv_pd);
	int result = pd->cqs ? -EBUSY
			     : send_destroy(ibv_pd->context, IB_USER_VERBS_CMD_DEALLOC_PD,
					    ibv_pd->handle);

	if (result)
		return verb_result(result);
	if (pd->td)
		pd->td->users--;
	free(pd);
	return 0;
}

struct ibv_td *user_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attributes)
{
	struct user_td *td;

	if (attributes->comp_mask)
		return fail_with(-EINVAL);
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->td.context = context;
	return &td->td;
}

int user_dealloc_td(struct ibv_td *ibv_td)
{
	struct user_td *td = container_of(ibv_td, struct user_td, td);

	if (td->users)
		return verb_result(-EBUSY);
	free(td);
	return 0;
}

/*
 * As Linux does, keeps a deleted file's inode number from going to a new file, which would then
 * name the same domain. Unlike a copy of @fd, this can be closed without dropping the file's locks.
 */
static int hold_file(int fd)
{
	char path[sizeof("/proc/self/fd/-2147483648")];
	int held;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	held = (int)syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
	return held < 0 ? -1 : client_keep_fd(held);
}

/* After a raw system call has closed it, its number may be the program's. */
static void release_file(const struct user_xrcd *xrcd)
{
	struct stat status;

	if (xrcd->held_fd >= 0 && !fstat(xrcd->held_fd, &status) && status.st_ino == xrcd->inode)
		client_close_fd(xrcd->held_fd);
}

struct ibv_xrcd *user_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attributes)
{
	struct driver_open_xrcd request = { .oflags = attributes->oflags };
	struct ib_uverbs_open_xrcd_resp response;
	struct user_xrcd *xrcd;
	struct stat status;
	int result;

	if (attributes->comp_mask >= IBV_XRCD_INIT_ATTR_RESERVED)
		return fail_with(-EOPNOTSUPP);
	if (attributes->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
		return fail_with(-EINVAL);
	if (attributes->fd != -1) {
		if (fstat(attributes->fd, &status))
			return NULL;
		request.device = status.st_dev;
		request.inode = status.st_ino;
	}

	xrcd = calloc(1, sizeof(*xrcd));
	result = xrcd ? send_query(context, IB_USER_VERBS_CMD_OPEN_XRCD, &request, sizeof(request),
				   &response, sizeof(response))
		      : -ENOMEM;
	if (result) {
		free(xrcd);
		return fail_with(result);
	}
	*xrcd = (struct user_xrcd){
		.xrcd = { context },
		.handle = response.xrcd_handle,
		.held_fd = attributes->fd == -1 ? -1 : hold_file(attributes->fd),
		.inode = request.inode,
	};
	return &xrcd->xrcd;
}

int user_close_xrcd(struct ibv_xrcd *xrcd)
{
	int result = send_destroy(xrcd->context, IB_USER_VERBS_CMD_CLOSE_XRCD,
				  to_user_xrcd(xrcd)->handle);

	if (result)
		return verb_result(result);
	release_file(to_user_xrcd(xrcd));
	free(to_user_xrcd(xrcd));
	return 0;
}

static struct ib_uverbs_ah_attr encode_address(const struct ibv_ah_attr *attributes)
{
	struct ib_uverbs_ah_attr encoded = {
		.dlid = attributes->dlid,
		.sl = attributes->sl,
		.src_path_bits = attributes->src_path_bits,
		.static_rate = attributes->static_rate,
		.is_global = attributes->is_global,
		.port_num = attributes->port_num,
	};

	if (attributes->is_global) {
		memcpy(encoded.grh.dgid, &attributes->grh.dgid, sizeof(encoded.grh.dgid));
		encoded.grh.flow_label = attributes->grh.flow_label;
		encoded.grh.sgid_index = attributes->grh.sgid_index;
		encoded.grh.hop_limit = attributes->grh.hop_limit;
		encoded.grh.traffic_class = attributes->grh.traffic_class;
	}
	return encoded;
}

struct ibv_ah *user_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attributes)
{
	struct ib_uverbs_create_ah request = { .pd_handle = pd->handle,
					       .attr = encode_address(attributes) };
	struct driver_create_ah_response response;
	struct user_ah *ah = calloc(1, sizeof(*ah));
	int result = ah ? send_query(pd->context, IB_USER_VERBS_CMD_CREATE_AH, &request,
				     sizeof(request), &response, sizeof(response))
			: -ENOMEM;

	if (result) {
		free(ah);
		return fail_with(result);
	}
	*ah = (struct user_ah){ { pd->context, pd, response.ah_handle },
				response.route,
				request.attr };
	return &ah->ah;
}

int user_destroy_ah(struct ibv_ah *ah)
{
	int result = send_destroy(ah->context, IB_USER_VERBS_CMD_DESTROY_AH, ah->handle);

	if (!result)
		free(to_user_ah(ah));
	return verb_result(result);
}
