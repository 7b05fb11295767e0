/* SPDX-License-Identifier: BSD-2-Clause */
/* What the command and the daemon share as processes: finding, starting and ending programs. */
#pragma once

#include "base/program.h"

/* For program_own_file(). */
#define PRELOAD_LIBRARY "lib/" PRELOAD_NAME
#define DAEMON_PROGRAM "libexec/softibd"
#define PRELOAD_NAME "libsoftib-preload.so"

/* Where execvp() would find @name, given the directories in @path; to be freed. Or NULL. */
char *launch_find_program(const char *name, const char *path);

/* Takes any softib's library out of this process's LD_PRELOAD, and the node with it. */
void launch_leave_fabric(void);

/* Sets this process's environment so that the programs that it starts run on @node. */
int launch_join_fabric(const char *directory, const char *node, struct error *error);

/*
 * Closes all but @keep and the standard three, so that no reader of a pipe waits for this process.
 */
void launch_close_inherited_fds(int keep);
