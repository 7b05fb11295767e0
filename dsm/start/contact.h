/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Launchers do not say where rank 0 is. So it leaves its address, and a key that only the job's
 * user can read, in a file: in the first it can write of the working directory, $HOME and /tmp.
 */
#pragma once

#include <limits.h>

#include "base/stream.h"
#include "dsm/start/greeting.h"

struct contact {
	uint32_t magic;
	uint32_t version;
	struct stream_endpoint endpoint;
	char key[KEY_SIZE];
};

/* Writes a file for @job, whose name the caller removes later. */
int contact_publish(uint64_t job, const struct contact *contact, char path[PATH_MAX],
		    struct error *error);

/* -EAGAIN while there is no whole file of this user's. */
int contact_find(uint64_t job, struct contact *contact, struct error *error);
