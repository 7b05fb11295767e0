/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where a path really leads. The daemon keeps a tree of real files for the node, and a few names
 * under /sys, /dev and /proc are grafted from that tree onto the machine's own directories.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Far above any pretended path, yet small enough for the stack of a signal handler. */
#define REDIRECT_SIZE 1024

/* In @directory, the entries whose names match come from the node's tree. */
struct graft {
	const char *directory;
	bool (*matches)(const char *name, size_t length);
	bool changes_listing; /* false if the directory is listed as the machine has it */
};

#define GRAFT_COUNT 10
extern const struct graft grafts[GRAFT_COUNT];

/* Whether a port's interface could have this name. The machine's own of such names are hidden. */
bool is_interface_name(const char *name, size_t length);

enum path_flags {
	PATH_NOFOLLOW = 1 << 0, /* a link in last place is itself what is meant */
};

struct redirect {
	const char
		*pretended; /* the canonical path that the program sees, or NULL for a real file */
	char real[REDIRECT_SIZE];
};

/*
 * The path to give libc in place of @path, which is relative to @dirfd. For nearly all paths this
 * is @path itself, at the cost of a glance. It keeps errno.
 */
const char *path_redirect(struct redirect *redirect, int dirfd, const char *path,
			  unsigned int flags);

/* The name below /dev/infiniband that @redirect leads to, or NULL. */
const char *path_device_name(const struct redirect *redirect);

/* How many bytes of the real @path to drop, for the program to see it as it should. Mostly 0. */
size_t path_hidden_prefix(const char *path, size_t length);

/*
 * The path by which @fd was opened, though the file may have been replaced. False for a real file.
 */
bool path_of_descriptor(int fd, char pretended[REDIRECT_SIZE]);

/* Brings @pretended up to date, and writes where it really is. */
void path_in_tree(char real[REDIRECT_SIZE], const char *pretended);

/* Call when a directory of the tree has been opened or entered: relative paths may now be in it. */
void path_note_visit(void);
bool path_tree_was_visited(void);
