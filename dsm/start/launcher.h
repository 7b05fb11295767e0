/* SPDX-License-Identifier: BSD-2-Clause */
/* Which rank this process is, and of which job, by what its launcher or the user told it. */
#pragma once

#include "dsm/start/hosts.h"
#include "dsm/start/settings.h"

struct launch {
	unsigned int rank;
	unsigned int ranks;
	char own_host[LISTED_HOST_SIZE];
	/* Rank 0's; empty if it must be learnt from the contact file. */
	char root_host[LISTED_HOST_SIZE];
	uint64_t job; /* names that file */
};

/* A process that nothing launched is the only rank of its job. */
int launch_identify(struct launch *launch, const struct settings *settings, struct error *error);
