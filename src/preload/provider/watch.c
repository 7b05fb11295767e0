/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * This process's registered regions, by address. When memory is unmapped or protected while it is
 * registered, its keys are marked, and copies under them go through the kernel, which reports a
 * fault instead of crashing.
 */
#include <unistd.h>

#include "preload/provider/adopt/adopt.h"
#include "preload/provider/internal.h"
#include "preload/signals.h"

/* Those that make a region a target, of receives and reads too. */
#define PEER_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND)

static struct lock lock;
static sigset_t holders_signals;
static struct list regions = { &regions, &regions };
static struct list untried = { &untried, &untried };
atomic_uint watch_region_count;

/* A signal handler may call munmap() or mprotect(), and must not find its own thread in here. */
static void lock_regions(void)
{
	sigset_t saved;

	signals_hold(&saved);
	lock_take(&lock);
	holders_signals = saved;
}

static void unlock_regions(void)
{
	sigset_t saved = holders_signals;

	lock_release(&lock);
	signals_release(&saved);
}

static void offer_for_adoption(struct user_mr *region)
{
	region->slow_cost = 0;
	list_remove(&region->untried_link);
	if ((region->access & PEER_ACCESS) && !region->may_fault &&
	    region->range.end - region->range.start >= (size_t)getpagesize())
		list_append(&untried, &region->untried_link);
}

static void forget(struct user_mr *region)
{
	watch_region_count -= !list_is_empty(&region->link);
	list_remove(&region->link);
	list_remove(&region->untried_link);
}

void watch_region(struct user_mr *region, void *address, size_t length)
{
	region->range = (struct range){ (uintptr_t)address, (uintptr_t)address + length };
	region->may_fault = false;
	adoptions_end_stale(region->range);
	lock_regions();
	list_append(&regions, &region->link);
	offer_for_adoption(region);
	watch_region_count++;
	unlock_regions();
}

void unwatch_region(struct user_mr *region)
{
	lock_regions();
	forget(region);
	unlock_regions();
	adoptions_end_unneeded(region->range);
}

/* With @context NULL, those of all contexts. */
static void forget_context(struct ibv_context *context)
{
	struct user_mr *following;
	struct user_mr *region;

	lock_regions();
	list_for_each_safe(region, following, &regions, link)
		if (!context || region->mr.context == context)
			forget(region);
	unlock_regions();
}

void unwatch_context(struct ibv_context *context)
{
	forget_context(context);
	adoptions_end_unneeded(ALL_ADDRESSES);
}

/* In a forked child, whose keys name its parent's memory. */
void watch_forget_all(void)
{
	lock_release(&lock);
	forget_context(NULL);
}

void watch_note_loss(struct range range)
{
	struct user_mr *region;

	if (likely(!watch_region_count))
		return;
	lock_regions();
	list_for_each(region, &regions, link) {
		struct shared_key *entry = arena_key(&region->attachment->arena, region->mr.lkey);

		if (!ranges_overlap(region->range, range))
			continue;
		region->may_fault = true;
		list_remove(&region->untried_link);
		if (atomic_load(&entry->key) == region->mr.lkey &&
		    !atomic_exchange(&entry->may_fault, true))
			atomic_fetch_add(&region->attachment->arena.tables->memory_epoch, 1);
	}
	unlock_regions();
	adoptions_end(range, ADOPTION_ANY);
}

bool watch_covers(struct range range)
{
	struct user_mr *region;

	lock_regions();
	list_for_each(region, &regions, link)
		if (region->range.start <= range.start && range.end <= region->range.end)
			break;
	unlock_regions();
	return region != NULL;
}

void watch_reconsider(struct range range)
{
	struct user_mr *region;

	lock_regions();
	list_for_each(region, &regions, link)
		if (ranges_overlap(region->range, range))
			offer_for_adoption(region);
	unlock_regions();
}

/* Releases the lock. */
static bool take(struct user_mr *region, struct range *range)
{
	if (region) {
		list_remove(&region->untried_link);
		*range = region->range;
	}
	unlock_regions();
	return region != NULL;
}

bool watch_take_untried(uint64_t max_length, struct range *range)
{
	struct user_mr *region;

	lock_regions();
	list_for_each(region, &untried, untried_link)
		if (region->range.end - region->range.start <= max_length)
			break;
	return take(region, range);
}

bool watch_take_hot(uintptr_t address, uint64_t cost,
		    bool (*is_hot)(struct range range, uint64_t cost), struct range *range)
{
	struct user_mr *region;

	lock_regions();
	list_for_each(region, &untried, untried_link) {
		if (!range_holds(region->range, address))
			continue;
		region->slow_cost += cost;
		if (is_hot(region->range, region->slow_cost))
			break;
	}
	return take(region, range);
}
