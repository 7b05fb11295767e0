/* SPDX-License-Identifier: BSD-2-Clause */
/* The order of a symptom's causes: by the log, and by the state of this host and its fabric. */
#pragma once

#include "doctor/examine.h"
#include "doctor/explain/knowledge.h"

/* Likeliest first. The log is of the very job, while the fabric may have changed since. */
enum standing {
	SHOWN_BY_LOG,
	SHOWN_HERE, /* by a fault or a warning */
	HINTED_BY_LOG,
	HINTED_HERE, /* by a note */
	UNDECIDED,
	ABSENT_HERE, /* the fabric's checks all ran, and should have shown it */
};

struct ranked_cause {
	const struct cause *cause;
	enum standing standing;
	const struct finding *sign; /* the worst of the surroundings' that bears it out, or NULL */
	size_t sign_place;	    /* among their findings */
};

/* Whether the surroundings could change the order of the causes. */
bool is_worth_a_look(const struct symptom *symptom);

/* False if the log is of one link layer, and this host has only the other. */
bool could_be_from(unsigned int clues, const struct surroundings *here);

/* Leaves out the causes that are ruled out. @here may be NULL. */
size_t rank_causes(const struct symptom *symptom, unsigned int clues,
		   const struct surroundings *here, struct ranked_cause ranked[MOST_CAUSES]);
