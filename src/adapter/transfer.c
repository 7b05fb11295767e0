/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/transfer.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Below this, one system call for everything beats a memcpy between two for the edges. */
#define WORTH_SPLITTING 16384

/* A system call takes as long to copy this much more than memcpy would as it takes to make. */
#define BYTES_PER_SLOW_COST 16384

/* Segments that transfer_add() keeps free for the calls that may follow. */
#define SPLIT_ALLOWANCE (TRANSFER_MAX_SEGMENTS - 2 * ADAPTER_MAX_SGE - 3)

struct window window_find(struct arena *arena, uint32_t process, uint64_t address, uint64_t length)
{
	struct shared_process *shared = &arena->tables->processes[process % ARENA_MAX_PROCESSES];
	uint32_t count = atomic_load_explicit(&shared->mapping_count, memory_order_acquire);
	struct mapping best = { 0 };
	uint64_t best_overlap = 0;
	char *memory = NULL;

	for (uint32_t i = 0; i < MIN(count, PROCESS_MAX_MAPPINGS) && best_overlap < length; i++) {
		struct mapping mapping = shared->mappings[i];
		uint64_t start = MAX(address, mapping.address);
		uint64_t end = MIN(address + length, mapping.address + mapping.length);

		if (start < end && end - start > best_overlap) {
			best = mapping;
			best_overlap = end - start;
		}
	}
	if (best_overlap && !best.is_lent)
		memory = arena_block(arena, best.offset, best.length);
	else if (best_overlap && arena->view)
		memory = arena->view(arena, process % ARENA_MAX_PROCESSES, &best);
	return memory ? (struct window){ best.address, best.length, memory, best.is_lent }
		      : (struct window){ 0 };
}

static void add_segment(struct transfer *transfer, void *local, uint64_t remote, size_t length,
			char *mapped)
{
	unsigned int index = transfer->count;

	if (!length)
		return;
	transfer->local[index] = (struct iovec){ local, length };
	transfer->remote[index] = (struct iovec){ (void *)(uintptr_t)remote, length };
	transfer->mapped[index] = mapped;
	transfer->count++;
}

void transfer_add(struct transfer *transfer, void *local, uint64_t remote, size_t length)
{
	struct window window = { 0 };
	size_t before = 0;
	size_t inside = 0;

	if (transfer->may_use_windows)
		window = window_find(transfer->arena, transfer->process, remote, length);
	if (window.length) {
		before = window.address > remote ? window.address - remote : 0;
		inside = MIN(remote + length, window.address + window.length) - (remote + before);
	}
	if (inside < length && (inside < WORTH_SPLITTING || transfer->count > SPLIT_ALLOWANCE)) {
		add_segment(transfer, local, remote, length, NULL);
		return;
	}

	add_segment(transfer, local, remote, before, NULL);
	add_segment(transfer, (char *)local + before, remote + before, inside,
		    window_reach(&window, remote + before, inside));
	add_segment(transfer, (char *)local + before + inside, remote + before + inside,
		    length - before - inside, NULL);
}

void transfer_isolate_last_word(struct transfer *transfer)
{
	unsigned int last = transfer->count - 1;
	size_t body;

	if (!transfer->count || transfer->mapped[last] ||
	    transfer->remote[last].iov_len <= GUARD_WORD_SIZE)
		return;
	body = transfer->remote[last].iov_len - GUARD_WORD_SIZE;
	transfer->local[last].iov_len = body;
	transfer->remote[last].iov_len = body;
	add_segment(transfer, (char *)transfer->local[last].iov_base + body,
		    (uintptr_t)transfer->remote[last].iov_base + body, GUARD_WORD_SIZE, NULL);
}

static void copy_last_word_last(char *to, const char *from, size_t length)
{
	const bool has_word = length >= GUARD_WORD_SIZE;
	const size_t body = length - (has_word ? GUARD_WORD_SIZE : 1);

	memcpy(to, from, body);
	atomic_thread_fence(memory_order_release);
	if (has_word)
		memcpy(to + body, from + body, GUARD_WORD_SIZE);
	else
		to[body] = from[body];
}

static int copy_mapped(const struct transfer *transfer, unsigned int index, bool write,
		       const struct guard *guard)
{
	void *local = transfer->local[index].iov_base;
	size_t length = transfer->remote[index].iov_len;
	char *mapped = transfer->mapped[index];
	void *to = write ? mapped : local;
	const void *from = write ? local : mapped;

	if (guard)
		return guarded_copy(guard, to, from, length) ? 0 : -ECANCELED;
	copy_last_word_last(to, from, length);
	return 0;
}

/* Leaves word for the process, which alone can adopt its pages. */
static void note_slow_copy(const struct transfer *transfer, const struct iovec *remote)
{
	struct shared_process *process = &transfer->arena->tables->processes[transfer->process];

	atomic_store_explicit(&process->last_slow_address, (uintptr_t)remote->iov_base,
			      memory_order_relaxed);
	atomic_fetch_add_explicit(&process->slow_cost, 1 + remote->iov_len / BYTES_PER_SLOW_COST,
				  memory_order_relaxed);
}

static int run(const struct transfer *transfer, bool write, const struct guard *guard)
{
	struct arena *arena = transfer->arena;
	int result = 0;

	for (unsigned int first = 0, end; first < transfer->count && !result; first = end) {
		end = first + 1;
		if (transfer->mapped[first]) {
			result = copy_mapped(transfer, first, write, guard);
			continue;
		}
		while (end < transfer->count && !transfer->mapped[end])
			end++;
		result = arena->copy(arena, transfer->process, write, &transfer->local[first],
				     &transfer->remote[first], end - first);
		if (end - first == transfer->count)
			note_slow_copy(transfer, &transfer->remote[first]);
	}
	return result;
}

int transfer_write(const struct transfer *transfer, const struct guard *guard)
{
	return run(transfer, true, guard);
}

int transfer_read(const struct transfer *transfer, const struct guard *guard)
{
	return run(transfer, false, guard);
}

int copy_by_pid(pid_t pid, bool write, const struct iovec *local, const struct iovec *remote,
		unsigned int count)
{
	ssize_t missing = write ? process_vm_writev(pid, local, count, remote, count, 0)
				: process_vm_readv(pid, local, count, remote, count, 0);

	if (missing < 0)
		return -errno;
	for (unsigned int i = 0; i < count; i++)
		missing -= (ssize_t)remote[i].iov_len;
	return missing ? -EFAULT : 0;
}

/* By system call, since preadv() and pwritev() are cancellation points. */
int copy_by_fd(int fd, bool write, const struct iovec *local, const struct iovec *remote,
	       unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		long copied = syscall(write ? SYS_pwritev : SYS_preadv, fd, &local[i], 1,
				      remote[i].iov_base, 0);

		if (copied == 0)
			return -ESRCH; /* the address space is gone */
		if (copied != (long)remote[i].iov_len)
			return -EFAULT;
	}
	return 0;
}

static int copy_spans(struct arena *arena, const struct span_list *list, char *buffer, bool write,
		      bool ends_write)
{
	struct iovec local[TRANSFER_MAX_SEGMENTS];
	struct transfer transfer;
	int result = 0;

	for (unsigned int i = 0; i < list->count && !result; i++) {
		const struct span *span = &list->spans[i];

		if (span->is_null && !write)
			memset(buffer, 0, span->length);
		if (!span->is_null && span->length) {
			transfer_begin(&transfer, arena, span->process, local, true);
			transfer_add(&transfer, buffer, span->address, span->length);
			if (ends_write && i + 1 == list->count)
				transfer_isolate_last_word(&transfer);
			result = run(&transfer, write, NULL);
		}
		buffer += span->length;
	}
	return result;
}

int spans_read(struct arena *arena, const struct span_list *list, void *buffer)
{
	return copy_spans(arena, list, buffer, false, false);
}

int spans_write(struct arena *arena, const struct span_list *list, const void *buffer,
		bool ends_write)
{
	return copy_spans(arena, list, (char *)buffer, true, ends_write);
}

int span_update(struct arena *arena, const struct span *span, const uint64_t *compare,
		uint64_t operand, uint64_t *original)
{
	struct window window = window_find(arena, span->process, span->address, span->length);
	_Atomic uint64_t *word = window_reach(&window, span->address, span->length);
	struct span_list list = { 1, { *span } };
	uint64_t updated;
	int result;

	if (word && (uintptr_t)word % sizeof(*word) == 0) {
		*original = compare ? *compare : atomic_fetch_add(word, operand);
		if (compare)
			atomic_compare_exchange_strong(word, original, operand);
		return 0;
	}

	result = spans_read(arena, &list, original);
	if (result || (compare && *compare != *original))
		return result;
	updated = compare ? operand : *original + operand;
	return spans_write(arena, &list, &updated, false);
}
