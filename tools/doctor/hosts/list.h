/* SPDX-License-Identifier: BSD-2-Clause */
/* The hosts to test, and their names in short. */
#pragma once

#include "base/error.h"
#include "base/name_map.h"
#include "base/text.h"

#define MOST_HOSTS 4096

/* Each name once, in the order given. A zeroed one is empty. */
struct host_list {
	char **names;
	size_t count;
	struct name_map by_name;
};

/* Adds "node[01-16,20],gpu3", or the hosts of a file: "@FILE", a path with a slash, or "-". */
int host_list_add(struct host_list *list, const char *argument, struct error *error);

/* Adds what a host file holds. */
int host_list_parse(struct host_list *list, const char *text, size_t size, struct error *error);
void host_list_clear(struct host_list *list);

/* Appends "node[1-3,7],gpu3", cut short after a line or so. */
void text_append_hosts(struct text *text, const char *const *names, size_t count);

/*
 * What @typed, which does not answer, was perhaps meant to be, going by how the @known hosts are
 * named; to be freed. NULL if it is unlike them, or unlike only in its numbers, as a dead one is.
 */
char *guess_host_name(const char *typed, const char *const *known, size_t count);
