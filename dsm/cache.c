/* SPDX-License-Identifier: BSD-2-Clause */
#include "dsm/cache.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dsm/diff.h"

#define READ_AHEAD_SIZE (128 * 1024)
#define TWINS_SIZE (16 * 1024 * 1024)
#define MAX_SEEDS 32768
#define COUNTERS (SOFTIB_DSM_BYTES_SENT_HOME + 1)

struct page_name {
	struct region *region;
	size_t page;
};

static struct cache {
	/* At least one page of every run of copies, so that a drop costs only what is cached. */
	struct page_name *seeds;
	size_t seed_count;

	/* Dirty pages, and in the same order their twins. */
	struct page_name *dirty;
	char *twins;
	size_t dirty_count;
	size_t max_dirty;

	size_t pages_with_memory;
	size_t max_pages;
	size_t max_read_ahead;
	char *arrivals; /* room for so many pages */
	uint64_t generation;
} cache;

static _Atomic uint64_t counts[COUNTERS];

int cache_start(size_t size)
{
	cache = (struct cache){
		.max_dirty = TWINS_SIZE / job.page_size,
		.max_pages = size / job.page_size,
		.max_read_ahead = MAX(READ_AHEAD_SIZE / job.page_size, 1),
	};
	cache.seeds = calloc(MAX_SEEDS, sizeof(*cache.seeds));
	cache.dirty = calloc(cache.max_dirty, sizeof(*cache.dirty));
	cache.twins = malloc(TWINS_SIZE);
	cache.arrivals = calloc(cache.max_read_ahead, job.page_size);
	if (!cache.seeds || !cache.dirty || !cache.twins || !cache.arrivals)
		return error_set(&last_error, -ENOMEM, "out of memory");
	return 0;
}

void cache_stop(void)
{
	free(cache.arrivals);
	free(cache.twins);
	free(cache.dirty);
	free(cache.seeds);
	cache = (struct cache){ 0 };
}

static void count(enum softib_dsm_counter counter, uint64_t amount)
{
	atomic_fetch_add_explicit(&counts[counter], amount, memory_order_relaxed);
}

uint64_t cache_count(enum softib_dsm_counter counter)
{
	if ((unsigned int)counter >= COUNTERS)
		return 0;
	return atomic_load_explicit(&counts[counter], memory_order_relaxed);
}

uint64_t cache_generation(void)
{
	return cache.generation;
}

/* Gives pages @first up to @end the protection of @state, and that state. */
static int set_state(struct region *region, size_t first, size_t end, enum page_state state)
{
	static const int protections[] = {
		[PAGE_ABSENT] = PROT_NONE,
		[PAGE_CLEAN] = PROT_READ,
		[PAGE_DIRTY] = PROT_READ | PROT_WRITE,
	};

	/* Another thread may use the pages at once, with no fault and so without the lock. */
	atomic_thread_fence(memory_order_release);
	if (mprotect(region->start + first * job.page_size, (end - first) * job.page_size,
		     protections[state])) {
		const int result = -errno;

		return error_set(&last_error, result, "cannot change a page's protection: %s",
				 strerror(-result));
	}
	for (size_t page = first; page < end; page++)
		region->pages[page].state = state;
	return 0;
}

static bool is_above(const struct region *region, size_t page, enum page_state state)
{
	return region->pages[page].state > MAX(state, PAGE_HOME);
}

/* Lowers each whole run of copies around the @names to @state. That splits no mapping. */
static int lower_runs(const struct page_name *names, size_t name_count, enum page_state state)
{
	cache.generation += name_count;
	for (size_t i = 0; i < name_count; i++) {
		struct region *region = names[i].region;
		size_t first = names[i].page;
		size_t end = first + 1;

		if (!is_above(region, first, state))
			continue;
		while (first && is_above(region, first - 1, state))
			first--;
		while (end < region->page_count && is_above(region, end, state))
			end++;
		if (set_state(region, first, end, state))
			return job_give_up();
	}
	return 0;
}

/* The pages are no longer writable, so no other thread's store can slip past the comparison. */
static int send_changes(void)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < cache.dirty_count; i++) {
		const struct page_name *name = &cache.dirty[i];
		const struct remote home = region_home_of(name->region, name->page);
		const char *copy = region_copy_of(name->region, name->page);
		const char *twin = cache.twins + i * job.page_size;
		struct change change = { 0 };

		while (diff_next(copy, twin, job.page_size, &change)) {
			link_write(&job.link, remote_plus(home, change.start), copy + change.start,
				   change.end - change.start);
			bytes += change.end - change.start;
		}
	}
	cache.dirty_count = 0;
	count(SOFTIB_DSM_BYTES_SENT_HOME, bytes);
	return job_finish();
}

static int clean(void)
{
	return lower_runs(cache.dirty, cache.dirty_count, PAGE_CLEAN) ?: send_changes();
}

int cache_drop(void)
{
	const int result = lower_runs(cache.seeds, cache.seed_count, PAGE_ABSENT);

	cache.seed_count = 0;
	return result ?: send_changes();
}

/* The fences order the program's plain accesses to home pages with what the adapter does. */
static int synchronize(int (*action)(void))
{
	int result = job_enter();

	if (result)
		return result;
	atomic_thread_fence(memory_order_seq_cst);
	result = action();
	atomic_thread_fence(memory_order_seq_cst);
	job_leave();
	return result;
}

int cache_release(void)
{
	return synchronize(clean);
}

int cache_acquire(void)
{
	return synchronize(cache_drop);
}

/*
 * Where a fetch of @page ends. It reaches as far ahead as the copies before @page reach back, so a
 * scan doubles it each time, however many scans there are, and a lone touch fetches one page.
 */
static size_t read_ahead_end(const struct region *region, size_t page)
{
	size_t reach = 1;
	size_t end = page + 1;

	for (size_t back = 1; back <= page && back < cache.max_read_ahead; back++) {
		if (region->pages[page - back].state == PAGE_ABSENT)
			break;
		if (region->pages[page - back].state != PAGE_HOME)
			reach = back + 1;
	}
	while (end < MIN(page + reach, region->page_count) && !is_above(region, end, PAGE_ABSENT))
		end++;
	return end;
}

/* Memory for a new copy comes cheaper by a write to the file than by a fault for each page. */
static int keep(struct region *region, size_t first, size_t end, const char *data)
{
	const size_t size = (end - first) * job.page_size;
	char *copy = region_copy_of(region, first);
	size_t new_pages = 0;

	for (size_t page = first; page < end; page++) {
		new_pages += !region->pages[page].has_memory;
		region->pages[page].has_memory = true;
	}
	cache.pages_with_memory += new_pages;
	count(SOFTIB_DSM_BYTES_FETCHED, size);
	if (!new_pages)
		memcpy(copy, data, size);
	else if (pwrite(region->fd, data, size, copy - region->file) != (ssize_t)size)
		return error_set(&last_error, -ENOSPC, "it has no memory for a copy of a page");
	return 0;
}

/* One read for each run of pages with one home, all under way together. */
static int fetch(struct region *region, size_t start, size_t end)
{
	int result;

	for (size_t first = start, next; first < end; first = next) {
		next = region_run_end(region, first, end);
		if (region->pages[first].state != PAGE_HOME)
			link_read(&job.link, region_home_of(region, first),
				  cache.arrivals + (first - start) * job.page_size,
				  (next - first) * job.page_size);
	}
	result = job_finish();
	for (size_t first = start, next; first < end && !result; first = next) {
		next = region_run_end(region, first, end);
		if (region->pages[first].state != PAGE_HOME)
			result = keep(region, first, next,
				      cache.arrivals + (first - start) * job.page_size);
	}
	return result;
}

static int expose(struct region *region, size_t first, size_t end, enum page_state state)
{
	const bool joins_run = first && is_above(region, first - 1, PAGE_ABSENT);
	const bool is_new = region->pages[first].state == PAGE_ABSENT;
	const int result = set_state(region, first, end, state);

	if (!result && is_new && !joins_run)
		cache.seeds[cache.seed_count++] = (struct page_name){ region, first };
	return result;
}

static int expose_clean(struct region *region, size_t first, size_t end)
{
	int result = 0;

	for (size_t next; first < end && !result; first = next + 1) {
		next = first;
		while (next < end && region->pages[next].state == PAGE_ABSENT)
			next++;
		if (next > first)
			result = expose(region, first, next, PAGE_CLEAN);
	}
	return result;
}

/* The twin comes first, since other threads write as soon as they may. */
static int expose_dirty(struct region *region, size_t page)
{
	int result;

	memcpy(cache.twins + cache.dirty_count * job.page_size, region_copy_of(region, page),
	       job.page_size);
	result = expose(region, page, page + 1, PAGE_DIRTY);
	if (result)
		return result;
	cache.dirty[cache.dirty_count++] = (struct page_name){ region, page };
	count(SOFTIB_DSM_WRITE_FAULTS, 1);
	return 0;
}

/* Sending changes early and dropping copies are always allowed: a race-free program cannot tell. */
static int make_room(void)
{
	const bool is_full = cache.pages_with_memory > cache.max_pages;
	int result = 0;

	if (is_full || cache.seed_count + cache.max_read_ahead > MAX_SEEDS)
		result = cache_drop();
	else if (cache.dirty_count == cache.max_dirty)
		result = clean();
	if (is_full && !result) {
		regions_discard_copies();
		cache.pages_with_memory = 0;
	}
	return result;
}

static int serve(struct region *region, size_t page, bool is_write)
{
	size_t end;
	int result;

	if (region->pages[page].state == PAGE_CLEAN)
		return expose_dirty(region, page);

	count(SOFTIB_DSM_FETCH_FAULTS, 1);
	end = read_ahead_end(region, page);
	result = fetch(region, page, end);
	if (!result && is_write)
		result = expose_dirty(region, page);
	return result ?: expose_clean(region, page, end);
}

int cache_serve_fault(struct region *region, size_t page, bool is_write)
{
	int result = make_room() ?: serve(region, page, is_write);

	/*
	 * Scattered copies have used up the process's mappings. Dropping them merges those again.
	 */
	if (result == -ENOMEM)
		result = cache_drop() ?: serve(region, page, is_write);
	return result && result != -EHOSTDOWN ? job_give_up() : result;
}
