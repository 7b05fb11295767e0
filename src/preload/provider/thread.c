/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread's record in the arena, and when it lets others have its processor. */
#include <unistd.h>

#include "adapter/doorbell.h"
#include "base/old_libc.h"
#include "preload/provider/adopt/adopt.h"
#include "preload/provider/internal.h"

/* The scheduler does not always switch on a yield, so one that seems in vain proves nothing. */
#define YIELDS_WHEN_CROWDED 16

__thread struct user_thread this_thread;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;

static void leave(void *unused)
{
	if (!this_thread.attachment)
		return;
	store_relaxed(&this_thread.direct.record->target_process, 0);
	atomic_store(&this_thread.direct.record->process, 0);
	this_thread.attachment = NULL;
}

static void create_exit_key(void)
{
	pthread_key_create(&exit_key, leave);
}

static uint32_t claim_slot(struct shared_tables *tables, uint32_t process)
{
	for (uint32_t slot = 1; slot < ARENA_MAX_THREADS; slot++) {
		uint32_t count = atomic_load(&tables->thread_count);
		uint32_t owner = 0;

		/* First the count, so that the daemon finds the slot if this process dies now. */
		while (count <= slot &&
		       !atomic_compare_exchange_weak(&tables->thread_count, &count, slot + 1))
			;
		if (!atomic_load(&tables->threads[slot].process) &&
		    atomic_compare_exchange_strong(&tables->threads[slot].process, &owner, process))
			return slot;
	}
	return 0;
}

const struct direct_thread *thread_join(struct attachment *attachment, struct ibv_context *context)
{
	struct shared_tables *tables = attachment->arena.tables;
	struct attachment *current;
	uint32_t slot;

	if (attachment_get(context, &current) || current != attachment || !attachment->shares_pids)
		return NULL;
	slot = claim_slot(tables, attachment->process);
	if (!slot)
		return NULL;

	tables->threads[slot].tid = gettid();
	this_thread.attachment = attachment;
	this_thread.direct = (struct direct_thread){
		.record = &tables->threads[slot],
		.slot = slot,
		.process = attachment->process,
		.has_guard = guard_is_available(),
	};
	pthread_once(&once, create_exit_key);
	pthread_setspecific(exit_key, &this_thread);
	return &this_thread.direct;
}

void thread_review_adoptions(struct attachment *attachment)
{
	adopt_when_due(attachment);
	views_sweep_if_any();
}

static bool daemon_needs_a_processor(const struct arena *arena)
{
	return !atomic_load_explicit(&arena->tables->doorbells.daemon_asleep,
				     memory_order_relaxed) ||
	       arena->tables->doorbells.daemon_has_sockets || doorbell_any_rung(arena);
}

/*
 * Each poller signs the processor that it is on. Another's name there means that two want the same
 * one, which holds whatever the number of cores and however programs are bound to them.
 */
void thread_consider_giving_way(struct attachment *attachment)
{
	struct shared_cpu *cpu =
		&attachment->arena.tables->cpus[(unsigned int)sched_getcpu() % ARENA_CPUS];

	this_thread.empty_polls = 0;
	thread_review_adoptions(attachment);
	if (unlikely(!this_thread.tid))
		this_thread.tid = gettid();

	if (atomic_load_explicit(&cpu->last_poller, memory_order_relaxed) != this_thread.tid) {
		atomic_store_explicit(&cpu->last_poller, this_thread.tid, memory_order_relaxed);
		this_thread.crowded = YIELDS_WHEN_CROWDED;
	}
	if (this_thread.crowded) {
		this_thread.crowded--;
		sched_yield();
	} else if (daemon_needs_a_processor(&attachment->arena)) {
		sched_yield();
	}
}
