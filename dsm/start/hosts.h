/* SPDX-License-Identifier: BSD-2-Clause */
/* A list of hosts, one for each rank, as people write it. */
#pragma once

#include "base/host_names.h"

struct host_list {
	unsigned int count;
	char first[LISTED_HOST_SIZE];
	unsigned int own_count; /* how often this host is listed, */
	unsigned int own_place; /* and where last */
};

/* The syntax is that of base/host_names.h, less counts of slots. This host is @own_name. */
int host_list_parse(const char *text, const char *own_name, struct host_list *list,
		    struct error *error);
