/* SPDX-License-Identifier: BSD-2-Clause */
/* Pages of the arena that a process has put in place of its own, and the table that tells peers. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "adapter/transfer.h"
#include "base/alloc.h"
#include "kernel/verbs/internal.h"

static void publish(struct verbs_process *process)
{
	struct shared_process *shared = &process->verbs->arena->tables->processes[process->slot];

	for (unsigned int i = 0; i < process->mapping_count; i++)
		shared->mappings[i] = process->mappings[i];
	atomic_store(&shared->mapping_count, process->mapping_count);
}

/* Peers see no mappings from here until publish(), and none is still using one. */
static void withdraw(struct verbs_process *process)
{
	atomic_store(&process->verbs->arena->tables->processes[process->slot].mapping_count, 0);
	fence_memory(process);
}

/*
 * False once it has exited or called exec. A fabric that stops must not empty a program's memory.
 */
static bool still_has_its_pages(const struct verbs_process *process, int memory_fd)
{
	uint64_t identity = 0;
	struct iovec local = { &identity, sizeof(identity) };
	struct iovec remote = { (void *)(uintptr_t)process->identity_address, sizeof(identity) };
	int result = memory_fd >= 0 ? copy_by_fd(memory_fd, false, &local, &remote, 1)
				    : copy_by_pid(process->pid, false, &local, &remote, 1);

	if (result == -EPERM)
		return true;
	return !result && identity == process->verbs->identity;
}

/* Its forked children never share them. */
void pages_release_all(struct verbs_process *process, int memory_fd)
{
	bool are_in_use = process->pages.count && still_has_its_pages(process, memory_fd);
	struct storage *pages;

	if (process->mapping_count)
		withdraw(process);
	map_for_each(pages, &process->pages) {
		if (are_in_use)
			pages->count = 0; /* so its blocks are never freed */
		storage_put(process->verbs, pages);
	}
	map_clear(&process->pages);
	free(process->mappings);
	process->mappings = NULL;
	process->mapping_count = 0;
}

int command_allocate_pages(struct command *command)
{
	const struct driver_allocate_pages *request = command->request;
	struct storage *pages;
	uint64_t offset;

	if (!request->length || request->length % getpagesize())
		return -EINVAL;
	if (command->process->pages.count >= PROCESS_MAX_MAPPINGS)
		return -ENOSPC;

	/* Queues come first: a program can do without adoption. */
	pages = storage_create();
	offset = command->verbs->heap.used < ARENA_MAX_SIZE / 2 &&
				 request->length < ARENA_MAX_SIZE / 8
			 ? storage_add(command->verbs, pages, request->length, NULL)
			 : 0;
	if (!offset) {
		storage_put(command->verbs, pages);
		return -ENOMEM;
	}
	command->process->identity_address = request->identity_address;
	map_put(&command->process->pages, offset, pages);
	return command_respond(command, &offset, sizeof(offset));
}

static struct mapping *find_mapping(struct verbs_process *process, uint64_t offset)
{
	for (unsigned int i = 0; i < process->mapping_count; i++)
		if (process->mappings[i].offset == offset)
			return &process->mappings[i];
	return NULL;
}

int command_add_mapping(struct command *command)
{
	const struct mapping *mapping = command->request;
	struct verbs_process *process = command->process;
	struct storage *pages = map_get(&process->pages, mapping->offset);

	if (!pages || (!mapping->is_lent && mapping->length > pages->blocks[0].size) ||
	    find_mapping(process, mapping->offset))
		return -EINVAL;
	process->mappings =
		xreallocarray(process->mappings, process->mapping_count + 1, sizeof(*mapping));
	process->mappings[process->mapping_count++] = *mapping;
	publish(process);
	return 0;
}

int command_remove_mapping(struct command *command)
{
	const struct mapping *request = command->request;
	struct verbs_process *process = command->process;
	struct mapping *mapping = find_mapping(process, request->offset);

	if (!mapping)
		return -EINVAL;
	withdraw(process);
	*mapping = process->mappings[--process->mapping_count];
	publish(process);
	return 0;
}

int command_free_pages(struct command *command)
{
	const struct mapping *request = command->request;
	struct verbs_process *process = command->process;
	struct storage *pages = map_get(&process->pages, request->offset);

	if (!pages || find_mapping(process, request->offset))
		return -EINVAL;
	map_remove(&process->pages, request->offset);
	storage_put(command->verbs, pages);
	return 0;
}
