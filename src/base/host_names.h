/* SPDX-License-Identifier: BSD-2-Clause */
/* Lists of hosts, as Slurm, pdsh and the MPIs' host files have them. */
#pragma once

#include "base/error.h"

#define LISTED_HOST_SIZE 256

/* Of a number in a range. */
#define HOST_MOST_DIGITS 9

/* What to make of a count of processes, as in "node1:4", "node1 slots=4" and "node1 4". */
enum host_slots {
	HOST_SLOTS_IGNORED,
	HOST_SLOTS_REFUSED,
};

/* Ends the reading by failing, which it must do once it has had enough: ranges can be vast. */
typedef int host_visitor(const char *name, void *context, struct error *error);

/*
 * Visits each name of "node[01-16,20],gpu3", or of a host file, as often as it is there. Names are
 * parted by commas or white space, and '#' starts a comment. None can pass for an option or a
 * shell's syntax.
 */
int host_names_read(const char *text, enum host_slots slots, host_visitor *visit, void *context,
		    struct error *error);
