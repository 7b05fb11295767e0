/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registering memory. Nothing is pinned: a region is a key, and a promise that the range is mapped.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "preload/provider/internal.h"
#include "preload/provider/memory_map.h"

#define WRITING_ACCESS                                                                             \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |             \
	 IBV_ACCESS_MW_BIND)
#define DRIVER_FLAGS (DRIVER_REGION_NULL | DRIVER_REGION_DEVICE_MEMORY)

/* A range that makes no sense is left for the daemon to refuse. */
static int check_memory(struct ibv_context *context, void *address, size_t length, int access)
{
	bool writes = access & WRITING_ACCESS;

	if (access & DRIVER_FLAGS)
		return -EINVAL;
	if ((access & IBV_ACCESS_ON_DEMAND) || !length || length > ADAPTER_MAX_REGION ||
	    (uintptr_t)address + length < length)
		return 0;
	if (!memory_check(address, length, writes ? PROT_READ | PROT_WRITE : PROT_READ))
		return 0;
	if (writes && !memory_check(address, length, PROT_READ))
		return report_failure(context, 0, -EFAULT,
				      "ibv_reg_mr failed (Bad address): the access flags allow "
				      "writing, and some of the %zu bytes at %p are read-only",
				      length, address);
	return report_failure(
		context, 0, -EFAULT,
		"ibv_reg_mr failed (Bad address): not all of the %zu bytes at %p are mapped",
		length, address);
}

struct ibv_mr *region_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       uint32_t access)
{
	struct ib_uverbs_reg_mr request = {
		.start = (uintptr_t)address,
		.length = length,
		.hca_va = iova,
		.pd_handle = pd->handle,
		.access_flags = access,
	};
	struct ib_uverbs_reg_mr_resp response;
	struct user_mr *region = calloc(1, sizeof(*region));
	int result = region ? attachment_get(pd->context, &region->attachment) : -ENOMEM;

	if (!result)
		result = send_query(pd->context, IB_USER_VERBS_CMD_REG_MR, &request,
				    sizeof(request), &response, sizeof(response));
	if (result) {
		free(region);
		return fail_with(result);
	}

	region->mr =
		(struct ibv_mr){ pd->context,	pd,	      address, length, response.mr_handle,
				 response.lkey, response.rkey };
	/* libibverbs undoes its fork protection for plain regions only, and gave these none. */
	region->type = access & DRIVER_FLAGS ? VERBS_MR_NULL : VERBS_MR_PLAIN;
	region->access = (int)(access & ~DRIVER_FLAGS);
	list_init(&region->link);
	list_init(&region->untried_link);
	if (!(access & (DRIVER_FLAGS | IBV_ACCESS_ON_DEMAND)))
		watch_region(region, address, length);
	return &region->mr;
}

struct ibv_mr *user_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			   int access)
{
	int result = check_memory(pd->context, address, length, access);

	return result ? fail_with(result) : region_register(pd, address, length, iova, access);
}

struct ibv_mr *user_alloc_null_mr(struct ibv_pd *pd)
{
	return region_register(pd, NULL, SIZE_MAX, 0, IBV_ACCESS_LOCAL_WRITE | DRIVER_REGION_NULL);
}

int user_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		  int access)
{
	struct user_mr *region = to_user_mr(mr);
	struct ib_uverbs_rereg_mr request = { .mr_handle = mr->handle, .flags = flags };
	struct ib_uverbs_rereg_mr_resp response;
	int result;

	if (!flags || ((flags & IBV_REREG_MR_CHANGE_PD) && (!pd || pd->context != mr->context)))
		return verb_result(-EINVAL);
	if (!(flags & IBV_REREG_MR_CHANGE_TRANSLATION)) {
		address = mr->addr;
		length = mr->length;
	}
	if (!(flags & IBV_REREG_MR_CHANGE_ACCESS))
		access = region->access;

	request.start = (uintptr_t)address;
	request.hca_va = (uintptr_t)address;
	request.length = length;
	request.pd_handle = flags & IBV_REREG_MR_CHANGE_PD ? pd->handle : 0;
	request.access_flags = access;
	result = check_memory(mr->context, address, length, access)
			 ?: send_query(mr->context, IB_USER_VERBS_CMD_REREG_MR, &request,
				       sizeof(request), &response, sizeof(response));
	if (result)
		return verb_result(result);

	region->access = access;
	unwatch_region(region);
	if (!(access & IBV_ACCESS_ON_DEMAND))
		watch_region(region, address, length);
	return 0;
}

int user_dereg_mr(struct ibv_mr *mr)
{
	struct user_mr *region = to_user_mr(mr);
	int result = send_destroy(mr->context, IB_USER_VERBS_CMD_DEREG_MR, mr->handle);

	if (result)
		return verb_result(result);
	unwatch_region(region);
	if (region->dm)
		region->dm->regions--;
	free(region);
	return 0;
}

static int prefetch(struct arena *arena, const struct access *access, const struct ibv_sge *sge,
		    bool may_fault, bool must_succeed)
{
	int protection = access->rights ? PROT_READ | PROT_WRITE : PROT_READ;
	struct span span;
	void *address;

	switch (key_check(arena, access, sge->lkey, sge->addr, sge->length, &span)) {
	case KEY_OK:
		break;
	case KEY_OUT_OF_BOUNDS:
		return -EFAULT;
	case KEY_WRONG_DOMAIN:
	case KEY_NO_RIGHTS:
		return -EPERM;
	default:
		return -ENOENT;
	}
	if (!(arena_key(arena, sge->lkey)->access & IBV_ACCESS_ON_DEMAND))
		return -EINVAL;

	address = (void *)(uintptr_t)span.address;
	if (!may_fault || !span.length || !memory_populate(address, span.length, protection) ||
	    !must_succeed)
		return 0;
	return memory_check(address, span.length, protection);
}

/* There is no adapter's page table to fill, so all that advice can do is to fault pages in. */
int user_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		   struct ibv_sge *sges, uint32_t count)
{
	struct access access = {
		.domain = to_user_pd(pd)->domain,
		.rights = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE ? IBV_ACCESS_LOCAL_WRITE
									: ACCESS_LOCAL_READ,
	};
	struct attachment *attachment;
	int result;

	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return verb_result(-EOPNOTSUPP);
	if ((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) || !count)
		return verb_result(-EINVAL);
	result = attachment_get(pd->context, &attachment);
	for (uint32_t i = 0; i < count && !result; i++)
		result = prefetch(&attachment->arena, &access, &sges[i],
				  advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, flags);
	return verb_result(result);
}
