/* SPDX-License-Identifier: BSD-2-Clause */
/* What this process has mapped, as /proc/self/maps tells it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <unistd.h>

#include "preload/client.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* Beneath this library's stand-ins, and the memory hooks of UCX and libfabric. */
#define system_call NEXT(syscall)

struct range {
	uintptr_t start;
	uintptr_t end;
};

#define ALL_ADDRESSES ((struct range){ 0, UINTPTR_MAX })

static inline bool range_holds(struct range range, uintptr_t address)
{
	return range.start <= address && address < range.end;
}

static inline bool ranges_overlap(struct range one, struct range other)
{
	return one.start < other.end && other.start < one.end;
}

struct memory_area {
	uintptr_t start;
	uintptr_t end;
	int protection;
	bool is_shared;
	uint64_t offset;
	dev_t device;
	ino_t inode;	  /* 0 for anonymous memory */
	const char *name; /* a path, a word such as "[stack]", or "" */
};

/*
 * Calls @visit for each area that overlaps the range, in order, until it returns non-zero; that is
 * then the result. It allocates nothing, so it may be called from within an allocator.
 */
int memory_map_visit(uintptr_t start, uintptr_t end,
		     int (*visit)(const struct memory_area *area, void *context), void *context);

/* Cuts @area down to its part within @range. */
void memory_area_clip(struct memory_area *area, struct range range);

/* As memory_map_visit(), for each line of a file of /proc. A very long line loses its middle. */
int file_visit_lines(const char *path, int (*visit)(char *line, void *context), void *context);

/* Addresses that nothing else will be given, or a negative errno. */
long memory_reserve(size_t length);

/* 0 if the whole range is mapped with at least @protection, else -EFAULT. It touches few pages. */
int memory_check(void *address, size_t length, int protection);

/* Faults the range in, for writing if @protection says so. */
int memory_populate(void *address, size_t length, int protection);
