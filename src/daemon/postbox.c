/* SPDX-License-Identifier: BSD-2-Clause */
#include "daemon/postbox.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"

/*
 * One read takes all that the pipe holds, so a program that keeps posting cannot hold the daemon.
 */
#define CAPACITY (64 * 1024)

struct postbox {
	struct watch watch;
	struct loop *loop;
	struct file *file;
};

void postbox_collect(struct postbox *postbox)
{
	char writes[CAPACITY / POSTED_WRITE_SIZE][POSTED_WRITE_SIZE];
	ssize_t size = read(postbox->watch.fd, writes, sizeof(writes));

	for (ssize_t i = 0; i < size / POSTED_WRITE_SIZE; i++)
		postbox->file->ops->post(postbox->file, writes[i]);
}

static void postbox_ready(struct watch *watch, uint32_t events)
{
	postbox_collect(container_of(watch, struct postbox, watch));
}

static int open_two_way_pipe(void)
{
	char path[32];
	int ends[2];
	int fd;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
	fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	fcntl(ends[0], F_SETPIPE_SZ, CAPACITY);
	close(ends[0]);
	close(ends[1]);
	return fd;
}

struct postbox *postbox_create(struct loop *loop, struct file *file)
{
	int fd = open_two_way_pipe();
	struct postbox *postbox;

	if (fd < 0)
		return NULL;
	postbox = xcalloc(1, sizeof(*postbox));
	postbox->watch = (struct watch){ .fd = fd, .events = EPOLLIN, .ready = postbox_ready };
	postbox->loop = loop;
	postbox->file = file;
	if (loop_can_afford(loop, fd) && !loop_add(loop, &postbox->watch))
		return postbox;
	close(fd);
	free(postbox);
	return NULL;
}

void postbox_destroy(struct postbox *postbox)
{
	if (!postbox)
		return;
	postbox_collect(postbox);
	loop_remove(postbox->loop, &postbox->watch);
	close(postbox->watch.fd);
	free(postbox);
}

int postbox_fd(const struct postbox *postbox)
{
	return postbox->watch.fd;
}
