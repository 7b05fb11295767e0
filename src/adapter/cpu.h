/* SPDX-License-Identifier: BSD-2-Clause */
/* Small things that save the processor time. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Fetches a cache line so that a later store to it need not wait. */
static inline void cpu_prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
	__asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/* For the body of a loop that waits for another core. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* memcpy() for a few bytes, without the cost of a call. */
static inline void copy_small(void *to, const void *from, size_t length)
{
	const size_t word = sizeof(uint64_t);
	const char *source = from;
	char *target = to;

	if (length < word || length > 2 * word) {
		memcpy(to, from, length);
		return;
	}
	memcpy(target, source, word);
	memcpy(target + length - word, source + length - word, word);
}

/* For a word that another may be using, where something else gives the order. */
static inline uint32_t load_relaxed(const _Atomic uint32_t *word)
{
	return atomic_load_explicit(word, memory_order_relaxed);
}

static inline void store_relaxed(_Atomic uint32_t *word, uint32_t value)
{
	atomic_store_explicit(word, value, memory_order_relaxed);
}

/* Takes @expected by value, so that a word put together from fields never goes through memory. */
static inline bool swap_if_equal(_Atomic uint64_t *word, uint64_t expected, uint64_t desired)
{
	return atomic_compare_exchange_strong(word, &expected, desired);
}
