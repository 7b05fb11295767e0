/* SPDX-License-Identifier: BSD-2-Clause */
/* What client.c shares with the device files and the descriptor interposers, and no one else. */
#pragma once

#include "preload/client.h"

/* client_request() with a body in parts, and with the descriptor @fd unless that is -1. */
long client_exchange(enum control_type type, const struct iovec *parts, size_t count, int fd,
		     struct control_reply *reply);

/* False until this process, or one that it was forked from, first reaches the daemon. */
bool client_has_connected(void);

/* Returns once the daemon has released the files whose last descriptor this process has closed. */
void client_sync(void);

/* A copy of @fd with a number that the program is unlikely to want, or -1 and errno. */
int client_duplicate_high(int fd);

bool client_fd_is_kept(int fd);

/* The lowest kept descriptor that is @first or more, or -1. */
int client_next_kept_fd(unsigned int first);

/* Frees the number @fd for the program, if it is kept. -EBUSY if that descriptor cannot move. */
int client_vacate_fd(int fd);

/* The kind of the device file behind @fd, or 0 for any other descriptor. It leaves errno alone. */
enum file_kind device_identify(int fd, uint64_t *id);

/*
 * For ioctl(), once the system call has failed with ENOTTY: what it gives on a device file, or
 * -ENOTTY on any other descriptor.
 */
long device_ioctl(int fd, unsigned long request, void *argument);

/* For read(), once the system call has put @received bytes in @data: the result to give. */
long device_finish_read(int fd, void *data, size_t size, long received);
