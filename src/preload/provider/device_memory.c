/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Device memory: the library's own, which the program reaches only by copies and zero-based keys.
 */
#include <stdlib.h>
#include <string.h>

#include "preload/provider/internal.h"

/* As on ConnectX. */
#define COPY_ALIGNMENT 4

#define MAX_LOG_ALIGNMENT 12

static struct user_dm *to_user_dm(struct ibv_dm *dm)
{
	return container_of(dm, struct user_dm, dm);
}

static bool holds(const struct user_dm *dm, uint64_t offset, size_t length)
{
	return offset <= dm->length && length <= dm->length - offset;
}

static int check_copy(const struct user_dm *dm, uint64_t offset, size_t length)
{
	if (!holds(dm, offset, length))
		return -EFAULT;
	return (offset | length) % COPY_ALIGNMENT ? -EINVAL : 0;
}

static int copy_to(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	int result = check_copy(to_user_dm(dm), offset, length);

	if (!result)
		memcpy(to_user_dm(dm)->memory + offset, from, length);
	return verb_result(result);
}

static int copy_from(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	int result = check_copy(to_user_dm(dm), offset, length);

	if (!result)
		memcpy(to, to_user_dm(dm)->memory + offset, length);
	return verb_result(result);
}

static int reserve(struct ibv_context *context, int64_t bytes)
{
	struct driver_reserve_device_memory request = { bytes };

	return send_command(context, DRIVER_CMD_RESERVE_DEVICE_MEMORY, &request, sizeof(request));
}

struct ibv_dm *user_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attributes)
{
	struct user_dm *dm;
	int result;

	if (attributes->comp_mask || !attributes->length ||
	    attributes->length > ADAPTER_DEVICE_MEMORY ||
	    attributes->log_align_req > MAX_LOG_ALIGNMENT)
		return fail_with(-EINVAL);
	dm = calloc(1, sizeof(*dm));
	if (!dm)
		return NULL;
	dm->memory = calloc(1, attributes->length);
	result = dm->memory ? reserve(context, (int64_t)attributes->length) : -ENOMEM;
	if (result) {
		free(dm->memory);
		free(dm);
		return fail_with(result);
	}
	dm->dm = (struct ibv_dm){ .context = context,
				  .memcpy_to_dm = copy_to,
				  .memcpy_from_dm = copy_from };
	dm->length = attributes->length;
	return &dm->dm;
}

int user_free_dm(struct ibv_dm *ibv_dm)
{
	struct user_dm *dm = to_user_dm(ibv_dm);

	if (dm->regions)
		return verb_result(-EBUSY);
	reserve(ibv_dm->context, -(int64_t)dm->length);
	free(dm->memory);
	free(dm);
	return 0;
}

struct ibv_mr *user_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *ibv_dm, uint64_t offset,
			      size_t length, unsigned int access)
{
	struct user_dm *dm = to_user_dm(ibv_dm);
	struct ibv_mr *mr;

	if (!(access & IBV_ACCESS_ZERO_BASED) ||
	    (access & (IBV_ACCESS_ON_DEMAND | DRIVER_REGION_NULL)) || !holds(dm, offset, length))
		return fail_with(-EINVAL);
	mr = region_register(pd, dm->memory + offset, length, 0,
			     access | DRIVER_REGION_DEVICE_MEMORY);
	if (!mr)
		return NULL;
	mr->addr = NULL;
	to_user_mr(mr)->dm = dm;
	dm->regions++;
	return mr;
}
