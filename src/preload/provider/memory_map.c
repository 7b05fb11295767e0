/* SPDX-License-Identifier: BSD-2-Clause */
#include "preload/provider/memory_map.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/compiler.h"

/* Up to here, faulting pages in as Linux's registration does is quicker than reading the map. */
#define SMALL_REGION (256 * 1024UL)

/* "start-end rwxp offset major:minor inode   name" */
static struct memory_area parse_line(char *line)
{
	struct memory_area area = { 0 };
	unsigned int major;

	area.start = strtoul(line, &line, 16);
	area.end = strtoul(line + 1, &line, 16);
	area.protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
			  (line[3] == 'x' ? PROT_EXEC : 0);
	area.is_shared = line[4] == 's';
	area.offset = strtoull(line + 5, &line, 16);
	major = strtoul(line, &line, 16);
	area.device = makedev(major, strtoul(line + 1, &line, 16));
	area.inode = strtoull(line, &line, 10);
	area.name = line + strspn(line, " ");
	return area;
}

/* By system calls, which are not cancellation points and pass by this library's own stand-ins. */
int file_visit_lines(const char *path, int (*visit)(char *line, void *context), void *context)
{
	long fd = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	char buffer[2 * PATH_MAX];
	size_t kept = 0;
	int result = 0;
	long length;

	if (fd < 0)
		return -errno;
	while (!result &&
	       (length = system_call(SYS_read, fd, buffer + kept, sizeof(buffer) - kept)) > 0) {
		char *buffer_end = buffer + kept + length;
		char *line = buffer;
		char *line_end;

		while (!result && (line_end = memchr(line, '\n', buffer_end - line))) {
			*line_end = '\0';
			result = visit(line, context);
			line = line_end + 1;
		}
		kept = buffer_end - line;
		memmove(buffer, line, kept);
		if (kept == sizeof(buffer))
			kept = PATH_MAX;
	}
	system_call(SYS_close, fd);
	return result;
}

struct map_visit {
	struct range range;
	int (*visit)(const struct memory_area *area, void *context);
	void *context;
	int result;
};

static int visit_area(char *line, void *context)
{
	struct map_visit *visit = context;
	struct memory_area area = parse_line(line);

	if (ranges_overlap((struct range){ area.start, area.end }, visit->range))
		visit->result = visit->visit(&area, visit->context);
	return visit->result || area.end >= visit->range.end;
}

int memory_map_visit(uintptr_t start, uintptr_t end,
		     int (*visit)(const struct memory_area *area, void *context), void *context)
{
	struct map_visit map_visit = { { start, end }, visit, context };
	int result = file_visit_lines("/proc/thread-self/maps", visit_area, &map_visit);

	return result < 0 ? result : map_visit.result;
}

void memory_area_clip(struct memory_area *area, struct range range)
{
	uintptr_t start = MAX(area->start, range.start);

	area->offset += start - area->start;
	area->start = start;
	area->end = MIN(area->end, range.end);
}

long memory_reserve(size_t length)
{
	const long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	long address = system_call(SYS_mmap, NULL, length, (long)PROT_NONE, flags, -1L, 0L);

	return address < 0 ? -errno : address;
}

int memory_populate(void *address, size_t length, int protection)
{
	size_t misalignment = (uintptr_t)address % getpagesize();

	if (syscall(SYS_madvise, (char *)address - misalignment, length + misalignment,
		    protection & PROT_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return -errno;
	return 0;
}

struct coverage {
	uintptr_t reached;
	int protection;
};

static int extend_coverage(const struct memory_area *area, void *context)
{
	struct coverage *coverage = context;

	if (area->start > coverage->reached || (coverage->protection & ~area->protection))
		return -EFAULT;
	coverage->reached = area->end;
	return 0;
}

int memory_check(void *address, size_t length, int protection)
{
	struct coverage coverage = { (uintptr_t)address, protection };
	size_t misalignment = (uintptr_t)address % getpagesize();
	uintptr_t end = coverage.reached + length;
	int result;

	if (length <= SMALL_REGION && !memory_populate(address, length, protection))
		return 0;
	result = memory_map_visit(coverage.reached, end, extend_coverage, &coverage);
	if (!result || result == -EFAULT)
		return !result && coverage.reached >= end ? 0 : -EFAULT;

	/* With no /proc, or no descriptor to spare, this at least tells what is mapped. */
	return syscall(SYS_msync, (char *)address - misalignment, length + misalignment, MS_ASYNC)
		       ? -EFAULT
		       : 0;
}
