/* SPDX-License-Identifier: BSD-2-Clause */
/* Moving bytes between this process and another, for both paths. */
#pragma once

#include "adapter/guard.h"
#include "adapter/key.h"

/* One of a process's mappings as this process sees it. */
struct window {
	uint64_t address;
	uint64_t length; /* 0 if there is none */
	char *memory;
	bool is_lent; /* others may register it too, so only the daemon can order its atomics */
};

/* The mapping of @process that holds the most of these bytes. */
struct window window_find(struct arena *arena, uint32_t process, uint64_t address, uint64_t length);

/* Where these bytes are in this process, or NULL unless @window holds them all. */
static inline void *window_reach(const struct window *window, uint64_t address, uint64_t length)
{
	uint64_t offset = address - window->address;

	return offset < window->length && length <= window->length - offset
		       ? window->memory + offset
		       : NULL;
}

/* A copy, cut into segments that are each in one piece on both sides. */
struct transfer {
	struct arena *arena;
	uint32_t process;
	bool may_use_windows;
	unsigned int count;
	struct iovec *local; /* TRANSFER_MAX_SEGMENTS of them, wherever the caller wants */
	struct iovec remote[TRANSFER_MAX_SEGMENTS];
	char *mapped[TRANSFER_MAX_SEGMENTS]; /* where memcpy reaches a segment, or NULL */
};

static inline void transfer_begin(struct transfer *transfer, struct arena *arena, uint32_t process,
				  struct iovec *local, bool may_use_windows)
{
	transfer->arena = arena;
	transfer->process = process;
	transfer->may_use_windows = may_use_windows;
	transfer->count = 0;
	transfer->local = local;
}

/* Adds @length bytes, at least one. Call it at most 2 * ADAPTER_MAX_SGE times. */
void transfer_add(struct transfer *transfer, void *local, uint64_t remote, size_t length);

/*
 * Makes the last word a segment of its own: programs spin on it, and the kernel copies in any order
 * within a segment. Between two it unpins the pages, which is a full barrier.
 */
void transfer_isolate_last_word(struct transfer *transfer);

/*
 * Both give -EFAULT if the memory is not mapped as it must be, and -ESRCH if its process is gone.
 * Without a guard the caller must be the daemon, which no lease outlives.
 */
int transfer_write(const struct transfer *transfer, const struct guard *guard);
int transfer_read(const struct transfer *transfer, const struct guard *guard);

/* The two ways to do struct arena's copy(): process_vm_writev and kin, or /proc/PID/mem. */
int copy_by_pid(pid_t pid, bool write, const struct iovec *local, const struct iovec *remote,
		unsigned int count);
int copy_by_fd(int fd, bool write, const struct iovec *local, const struct iovec *remote,
	       unsigned int count);

/* For the daemon: between its own @buffer and checked spans. */
int spans_read(struct arena *arena, const struct span_list *list, void *buffer);
int spans_write(struct arena *arena, const struct span_list *list, const void *buffer,
		bool ends_write);

/*
 * For the daemon: replaces the word at @span with @operand, or with their sum if @compare is NULL.
 * Unless the word is in a mapping, this is atomic only because the daemon does all such updates.
 */
int span_update(struct arena *arena, const struct span *span, const uint64_t *compare,
		uint64_t operand, uint64_t *original);
