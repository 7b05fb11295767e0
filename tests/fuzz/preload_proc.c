/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The maps, smaps and status of a program's own process. The last two are the input as it is. The
 * reader of maps relies on Linux for a line's shape, so there the input gives the fields and names.
 */
#include <inttypes.h>
#include <sys/syscall.h>

#include "../unit/unit.h"
#include "base/text.h"
#include "fuzz.h"
#include "preload/provider/adopt/internal.h"

#define SOME_ADDRESS 0x1000
#define MOST_AREAS 16

__thread struct user_thread this_thread;

static struct input unread;
static size_t read_size;

/* Whichever file is opened, it is the one that is unread. */
static long play_system_call(long number, ...)
{
	va_list values;

	if (number != SYS_read)
		return 0;
	va_start(values, number);
	(void)va_arg(values, long);

	void *buffer = va_arg(values, void *);
	const size_t room = va_arg(values, size_t);
	const struct input part = input_part(&unread, MIN(room, read_size));

	va_end(values);
	memcpy(buffer, part.data, part.size);
	return part.size;
}

void *client_find_next(struct next_function *next)
{
	assert_string_equal(next->name, "syscall");
	return play_system_call;
}

static struct memory_area take_area(struct input *input, uintptr_t start)
{
	struct memory_area area = { .start = start };

	area.end = start + SOME_ADDRESS * (input_byte(input) + 1UL);
	area.protection = input_byte(input) & (PROT_READ | PROT_WRITE | PROT_EXEC);
	area.is_shared = input_byte(input) % 2;
	input_take(input, &area.offset, sizeof(area.offset));
	input_take(input, &area.device, sizeof(area.device));
	input_take(input, &area.inode, sizeof(area.inode));
	area.name = input_string(input);
	return area;
}

static void print_area(struct text *maps, const struct memory_area *area)
{
	text_printf(maps, "%08" PRIxPTR "-%08" PRIxPTR " %c%c%c%c %08" PRIx64 " %02x:%02x %ju %s\n",
		    area->start, area->end, area->protection & PROT_READ ? 'r' : '-',
		    area->protection & PROT_WRITE ? 'w' : '-',
		    area->protection & PROT_EXEC ? 'x' : '-', area->is_shared ? 's' : 'p',
		    area->offset, major(area->device), minor(area->device), (uintmax_t)area->inode,
		    area->name);
}

static int compare_area(const struct memory_area *area, void *context)
{
	const struct memory_area **next = context;
	const struct memory_area *expected = (*next)++;

	assert_int_equal(area->start, expected->start);
	assert_int_equal(area->end, expected->end);
	assert_int_equal(area->protection, expected->protection);
	assert_int_equal(area->is_shared, expected->is_shared);
	assert_int_equal(area->offset, expected->offset);
	assert_int_equal(area->device, expected->device);
	assert_int_equal(area->inode, expected->inode);
	assert_string_equal(area->name, expected->name + strspn(expected->name, " "));
	return 0;
}

static void check_maps(struct input input)
{
	struct memory_area areas[MOST_AREAS];
	const struct memory_area *next = areas;
	struct text maps = { 0 };
	size_t count = 0;

	for (; input.size && count < MOST_AREAS; count++) {
		areas[count] = take_area(&input, count ? areas[count - 1].end : SOME_ADDRESS);
		print_area(&maps, &areas[count]);
	}
	unread = (struct input){ (const uint8_t *)text_string(&maps), maps.length };
	assert_int_equal(memory_map_visit(0, UINTPTR_MAX, compare_area, &next), 0);
	assert_int_equal(next - areas, count);
	while (count)
		free((char *)areas[--count].name);
	text_clear(&maps);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, MIN(size, PATH_MAX) };
	unsigned int traits;

	read_size = input_byte(&input) + 1;
	check_maps(input);
	unread = input;
	if (area_traits(SOME_ADDRESS, &traits) == 0)
		assert_non_null(memmem(data, size, "VmFlags:", strlen("VmFlags:")));
	unread = input;
	process_has_one_thread();
	return 0;
}
