/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stand-ins for the calls in which glibc's malloc returns memory to the kernel, since it passes by
 * the stand-ins for munmap() and brk() when it does. Other allocators call those like any program.
 */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/provider/internal.h"

/* A constant, since every free() divides by it. */
#define SMALLEST_PAGE 4096

/* The end of the heap. Asking sbrk() would set off UCX's hooks. */
extern void *__curbrk;

static bool allocator_is_glibcs;

static typeof(free) *_Atomic found_free;

/* dlsym() frees its last error message, even while it is looking for free() itself. */
static typeof(free) *next_free(void)
{
	static __thread bool is_looking;

	if (unlikely(!found_free) && !is_looking) {
		is_looking = true;
		found_free = NEXT(free);
		is_looking = false;
	}
	return found_free;
}

static void *object_of(void *function)
{
	Dl_info info;

	return dladdr(function, &info) ? info.dli_fbase : NULL;
}

__attribute__((constructor)) static void identify_allocator(void)
{
	void *libc = object_of(gnu_get_libc_version);

	allocator_is_glibcs =
		object_of(next_free()) == libc && object_of(malloc_usable_size) == libc;
}

/* If not, the call is passed on by a jump, which leaves no frame in AddressSanitizer's reports. */
static bool needs_care(void)
{
	return atomic_load_explicit(&watch_region_count, memory_order_relaxed) &&
	       allocator_is_glibcs;
}

/* Only a block with a mapping of its own ends on a page boundary. */
static void before_release(void *block)
{
	struct range range;

	if (!block)
		return;
	range = (struct range){ (uintptr_t)block, (uintptr_t)block + malloc_usable_size(block) };
	if (unlikely(range.end % SMALLEST_PAGE == 0))
		watch_note_loss(range);
}

static void note_heap_end(uintptr_t old_end, uintptr_t new_end)
{
	size_t page_size = getpagesize();
	struct range lost = { roundup(new_end, page_size), roundup(old_end, page_size) };

	if (new_end && lost.start < lost.end)
		watch_note_loss(lost);
}

/* What the heap loses was free, so it does no harm to learn of it afterwards. */
static void after_release(const void *old_end)
{
	if (unlikely(__curbrk != old_end))
		note_heap_end((uintptr_t)old_end, (uintptr_t)__curbrk);
}

void heap_before_setting_end(uintptr_t new_end)
{
	if (watch_region_count)
		note_heap_end(system_call(SYS_brk, 0L), new_end);
}

static __attribute__((noinline)) void free_with_care(void *block)
{
	const void *old_end = __curbrk;

	before_release(block);
	next_free()(block);
	after_release(old_end);
}

static __attribute__((noinline)) void free_for_the_first_time(void *block)
{
	typeof(free) *next = next_free();

	if (next)
		next(block);
}

INTERPOSER void free(void *block)
{
	typeof(free) *next = found_free;

	if (unlikely(!next))
		free_for_the_first_time(block);
	else if (unlikely(needs_care()))
		free_with_care(block);
	else
		next(block);
}

INTERPOSER void *realloc(void *block, size_t size)
{
	const void *old_end = __curbrk;

	if (likely(!needs_care()))
		return NEXT(realloc)(block, size);
	before_release(block);
	block = NEXT(realloc)(block, size);
	after_release(old_end);
	return block;
}

INTERPOSER int malloc_trim(size_t padding)
{
	const void *old_end = __curbrk;
	int result = NEXT(malloc_trim)(padding);

	after_release(old_end);
	return result;
}

INTERPOSER int brk(void *new_end)
{
	heap_before_setting_end((uintptr_t)new_end);
	return NEXT(brk)(new_end);
}

INTERPOSER void *sbrk(intptr_t increment)
{
	if (increment < 0)
		heap_before_setting_end((uintptr_t)__curbrk + increment);
	return NEXT(sbrk)(increment);
}
