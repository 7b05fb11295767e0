/* SPDX-License-Identifier: BSD-2-Clause */
/* This process's place in the arena, across fork() and exec(). */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/client.h"
#include "preload/provider.h"
#include "preload/provider/adopt/adopt.h"
#include "preload/provider/internal.h"

struct open_context {
	struct list link;
	struct ibv_context *context;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct attachment *) latest;
static struct list contexts = { &contexts, &contexts };

static void wake_daemon(void)
{
	const uint64_t one = 1;
	int doorbell_fd;
	int arena_fd;

	/* Not write(), which is a cancellation point. */
	if (!client_arena_fds(&arena_fd, &doorbell_fd))
		syscall(SYS_write, doorbell_fd, &one, sizeof(one));
}

/* The child keeps the arena and the objects, and must not pass for its parent in it. */
static void after_fork_in_child(void)
{
	struct attachment *attachment = latest;

	pthread_mutex_init(&mutex, NULL);
	this_thread = (struct user_thread){ 0 };
	peer_memory_forget();
	watch_forget_all();
	views_forget_all();
	if (attachment)
		attachment->process = 0;
}

static void *map_table(size_t entries)
{
	void *table = mmap(NULL, entries * sizeof(void *), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return table == MAP_FAILED ? NULL : table;
}

static int create(int arena_fd, uint64_t identity)
{
	struct attachment *attachment = calloc(1, sizeof(*attachment));
	int result = attachment ? arena_map(&attachment->arena, arena_fd) : -ENOMEM;

	if (result)
		goto free_attachment;
	attachment->qps = map_table(ARENA_MAX_QPS + ARENA_MAX_SRQS);
	if (!attachment->qps) {
		result = -ENOMEM;
		goto unmap_arena;
	}
	attachment->srqs = (void *)(attachment->qps + ARENA_MAX_QPS);
	attachment->identity = identity;
	attachment->arena.copy = peer_memory_copy;
	attachment->arena.view = views_find;
	attachment->arena.wake_daemon = wake_daemon;
	if (!latest)
		pthread_atfork(NULL, NULL, after_fork_in_child);
	latest = attachment;
	return 0;

unmap_arena:
	arena_unmap(&attachment->arena);
free_attachment:
	free(attachment);
	return result;
}

static int attach(struct ibv_context *context)
{
	struct driver_attach request = { .layout_version = ARENA_LAYOUT_VERSION };
	struct driver_attach_response response;
	int doorbell_fd;
	int arena_fd;
	int result = send_query(context, DRIVER_CMD_ATTACH, &request, sizeof(request), &response,
				sizeof(response))
			     ?: client_arena_fds(&arena_fd, &doorbell_fd);

	if (result)
		return result;
	if (!latest || latest->identity != response.arena_identity) {
		result = create(arena_fd, response.arena_identity);
		if (result)
			return report_failure(context, 0, result,
					      "cannot map the fabric's %llu GiB of shared address "
					      "space; see ulimit -v",
					      ARENA_MAX_SIZE >> 30);
	}
	latest->pid = getpid();
	latest->shares_pids = response.pid == latest->pid;
	latest->process = response.process;
	return 0;
}

struct attachment *attachment_current(void)
{
	struct attachment *attachment = latest;

	return attachment && attachment->process && !arena_daemon_died(&attachment->arena)
		       ? attachment
		       : NULL;
}

int attachment_get(struct ibv_context *context, struct attachment **attachment)
{
	int result = 0;

	if (!attachment_current()) {
		pthread_mutex_lock(&mutex);
		result = attachment_current() ? 0 : attach(context);
		pthread_mutex_unlock(&mutex);
	}
	*attachment = latest;
	return result;
}

void attachment_add_context(struct ibv_context *context)
{
	struct open_context *open_context = malloc(sizeof(*open_context));

	if (!open_context)
		return;
	open_context->context = context;
	pthread_mutex_lock(&mutex);
	list_append(&contexts, &open_context->link);
	pthread_mutex_unlock(&mutex);
}

void attachment_remove_context(struct ibv_context *context)
{
	struct open_context *open_context;

	pthread_mutex_lock(&mutex);
	list_for_each(open_context, &contexts, link)
		if (open_context->context == context)
			break;
	if (open_context)
		list_remove(&open_context->link);
	pthread_mutex_unlock(&mutex);
	free(open_context);
}

int send_process_command(uint32_t command, void *request, size_t size, void *response,
			 size_t response_size)
{
	struct open_context *open_context;
	int result = -EBADF;

	/* The program may have closed some of their descriptors itself. */
	pthread_mutex_lock(&mutex);
	list_for_each(open_context, &contexts, link) {
		result = response ? send_query(open_context->context, command, request, size,
					       response, response_size)
				  : send_command(open_context->context, command, request, size);
		if (result != -EBADF && result != -EIO)
			break;
	}
	pthread_mutex_unlock(&mutex);
	return result;
}

/* A child of vfork() shares the attachment, and has no memory of its own to protect. */
static void send_if_attached(uint32_t command)
{
	struct attachment *attachment = attachment_current();

	if (attachment && attachment->pid == getpid())
		send_process_command(command, NULL, 0, NULL, 0);
}

void provider_suspend_memory(void)
{
	send_if_attached(DRIVER_CMD_SUSPEND_MEMORY);
}

void provider_resume_memory(void)
{
	send_if_attached(DRIVER_CMD_RESUME_MEMORY);
}
