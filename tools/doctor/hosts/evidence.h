/* SPDX-License-Identifier: BSD-2-Clause */
/* Wording a set of failing pairs. */
#pragma once

#include "doctor/findings.h"
#include "doctor/hosts/cluster.h"

#define PAIRS_SHOWN 3
#define PAIRS_IN_JSON 256

/* Start with pair_set_init(), and add the pairs that one finding accounts for. */
struct pair_set {
	const struct cluster *cluster;
	size_t count;
	size_t by_outcome[OUTCOME_COUNT];
	bool *hosts;
	const struct host
		*common[2]; /* those of the first pair, for as long as every pair has them */
	struct pair first[PAIRS_IN_JSON];
	enum outcome first_outcomes[PAIRS_IN_JSON];
};

void pair_set_init(struct pair_set *set, const struct cluster *cluster);
void pair_set_clear(struct pair_set *set);

/* Also marks the pair as explained. */
void pair_set_take(struct pair_set *set, const struct pair *pair);
void pair_set_take_all(struct pair_set *set, unsigned int outcomes);

/* Adds how many pairs fail and how, some of them, and their hosts. */
void pair_set_describe(const struct pair_set *set, struct finding *finding);

/*
 * A finding that describes the set. Its place is the one host that all pairs have, or else their
 * hosts.
 */
struct finding *pair_set_report(const struct pair_set *set, struct findings *findings,
				struct finding_kind kind);

/* A finding whose place is the hosts whose flag is set. */
struct finding *findings_add_for_hosts(struct findings *findings, struct finding_kind kind,
				       const struct cluster *cluster, const bool *hosts);
