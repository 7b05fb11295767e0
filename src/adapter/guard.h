/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copies to and from another process's adopted pages that stop when a lease is taken away.
 *
 * A thread that is stopped halfway through a memcpy would finish it whenever it is continued, long
 * after the target was told that its memory is its own again. These copies are restartable
 * sequences: the kernel sends a thread that lost the processor back to the start, where it looks at
 * the lease again.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GUARD_WORD_SIZE sizeof(uint64_t)

/* Stores go ahead only while *@word is @expected. */
struct guard {
	const _Atomic uint64_t *word;
	uint64_t expected;
};

/* False on other processors, before glibc 2.35, and under valgrind; then use system calls. */
bool guard_is_available(void);

/* Copies in ascending order, storing the last word, or byte, last and once. False if stopped. */
bool guarded_copy(const struct guard *guard, void *to, const void *from, size_t length);

/* A compare-and-swap that leaves the value it found in *@expected. False if stopped. */
bool guarded_compare_swap(const struct guard *guard, uint64_t *target, uint64_t *expected,
			  uint64_t desired);
