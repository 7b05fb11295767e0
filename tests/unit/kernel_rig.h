/* SPDX-License-Identifier: BSD-2-Clause */
/* Every host's kernel, as the daemon puts it together, but on a virtual clock and with no pipes. */
#pragma once

#include "kernel/file.h"
#include "unit.h"

#define KERNEL_RIG_PROGRAMS 2
#define KERNEL_RIG_MAX_FILES 16

struct kernel_rig {
	struct timers timers;
	struct kernel kernel;
	struct process programs[KERNEL_RIG_PROGRAMS]; /* on the first hosts */

	/* By descriptor, which the programs share; NULL once closed. */
	struct file *files[KERNEL_RIG_MAX_FILES];
	int file_count;
};

struct kernel_rig *kernel_rig_create(const struct fabric_options *options);
void kernel_rig_destroy(struct kernel_rig *rig);

/* Carries packets and expires timers until @duration has passed. */
void kernel_rig_run(struct kernel_rig *rig, uint64_t duration);

void kernel_rig_close(struct kernel_rig *rig, int fd);
