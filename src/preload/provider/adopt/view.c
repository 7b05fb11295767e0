/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * This process's mappings of the memory that others lend.
 *
 * A thread that has lost its lease may still load a word, before it finds out and throws the
 * result away. So the addresses of a view are never unmapped: they read as zeros, or hold another.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/bits.h"
#include "preload/provider/adopt/internal.h"

#define MAX_VIEWS 128

struct view {
	const struct loan *loan; /* NULL if the view is free */
	uint64_t token;
	char *memory; /* NULL if the loan could not be mapped */
	uintptr_t room;
	uint64_t room_size;
};

static struct lock lock;
static struct view views[MAX_VIEWS];
static unsigned int view_count;
atomic_uint views_in_use;

static bool blank(const struct view *view)
{
	const long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;

	return !view->room || system_call(SYS_mmap, view->room, view->room_size, (long)PROT_READ,
					  flags, -1L, 0L) >= 0;
}

static void retire(struct view *view)
{
	if (!blank(view))
		return;
	view->loan = NULL;
	views_in_use--;
}

static void retire_ended_loans(void)
{
	for (unsigned int i = 0; i < view_count; i++)
		if (views[i].loan && views[i].loan->token != views[i].token)
			retire(&views[i]);
}

static struct view *find_free_view(uint64_t size)
{
	struct view *view;
	long room;

	for (unsigned int i = 0; i < view_count; i++)
		if (!views[i].loan && views[i].room_size >= size)
			return &views[i];
	if (view_count == MAX_VIEWS)
		return NULL;

	view = &views[view_count++];
	size = size ? round_up_to_power_of_two(size) : 0;
	room = size ? memory_reserve(size) : -1;
	if (room >= 0)
		*view = (struct view){ .room = room, .room_size = size };
	return view;
}

static char *open_view(const struct loan *published, uint64_t token, pid_t pid, uint64_t length)
{
	struct loan loan = *published;
	struct view *view;
	uint64_t size;

	/* The token vouches only for what was read before it. */
	atomic_thread_fence(memory_order_acquire);
	retire_ended_loans();
	if (!token || !pid || published->token != token || views_in_use == MAX_VIEWS)
		return NULL;
	size = loan_room(&loan, length);
	view = find_free_view(size);
	if (!view)
		return NULL;

	view->loan = published;
	view->token = token;
	view->memory =
		size && view->room_size >= size ? loan_map(&loan, pid, length, view->room) : NULL;
	if (view->memory)
		system_call(SYS_madvise, view->room, size, (long)MADV_DONTDUMP);
	views_in_use++;
	return view->memory;
}

static const struct view *find_view(const struct loan *loan, uint64_t token)
{
	for (unsigned int i = 0; i < view_count; i++)
		if (views[i].loan == loan && views[i].token == token)
			return &views[i];
	return NULL;
}

static bool is_still_listed(const struct shared_process *owner, const struct mapping *mapping)
{
	uint32_t count = atomic_load(&owner->mapping_count);

	for (uint32_t i = 0; i < MIN(count, PROCESS_MAX_MAPPINGS); i++)
		if (owner->mappings[i].offset == mapping->offset)
			return owner->mappings[i].is_lent &&
			       owner->mappings[i].length == mapping->length;
	return false;
}

char *views_find(struct arena *arena, uint32_t process, const struct mapping *mapping)
{
	const struct shared_process *owner = &arena->tables->processes[process];
	const struct loan *loan = arena_block(arena, mapping->offset, sizeof(*loan));
	const struct view *view;
	int saved_errno = errno;
	char *memory = NULL;
	uint64_t token;

	if (!loan)
		return NULL;
	lock_take(&lock);
	token = loan->token;
	view = find_view(loan, token);

	/* The block may have gone to another loan, or another use, since @mapping was read. */
	if (view)
		memory = view->memory;
	else if (is_still_listed(owner, mapping))
		memory = open_view(loan, token, owner->pid, mapping->length);
	lock_release(&lock);
	errno = saved_errno;
	return memory;
}

void views_sweep(void)
{
	int saved_errno = errno;

	lock_take(&lock);
	retire_ended_loans();
	lock_release(&lock);
	errno = saved_errno;
}

/* In a forked child, which would otherwise keep its parent's peers' memory alive. */
void views_forget_all(void)
{
	lock_release(&lock);
	for (unsigned int i = 0; i < view_count; i++)
		if (views[i].loan)
			retire(&views[i]);
}
