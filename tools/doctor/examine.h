/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of this host and its fabrics, or of saved pictures of them. */
#pragma once

#include "base/arguments.h"
#include "doctor/findings.h"

/* Runs those that @arguments ask for. It fails only for wrong usage or unreadable input. */
int doctor_examine(const struct arguments *arguments, struct findings *findings,
		   struct error *error);

/* This host and its fabrics, as they are now. */
struct surroundings {
	struct findings findings; /* worst first */
	bool has_infiniband;	  /* some port of that kind has a link */
	bool has_ethernet;
};

/* Runs the usual checks, with a short watch. False, at once, on a host with no RDMA device. */
bool doctor_look_around(struct surroundings *here);
