/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/explain/ranking.h"

#include <string.h>

#define LINK_LAYERS (CLUE_ROCE | CLUE_INFINIBAND)

/* These suit more than one cause. */
#define WEAK_CLUES (CLUE_ROCE | CLUE_GPU | CLUE_ONE_PEER)

static bool is_sign_of(const struct sign *sign, const struct cause *cause)
{
	return strcmp(sign->cause, cause->id) == 0;
}

static bool has_signs(const struct cause *cause)
{
	for (const struct sign *sign = signs; sign->cause; sign++)
		if (is_sign_of(sign, cause))
			return true;
	return false;
}

bool is_worth_a_look(const struct symptom *symptom)
{
	if (symptom->role >= ROLE_WARNING || !symptom->causes[1])
		return false;
	for (size_t i = 0; i < MOST_CAUSES && symptom->causes[i]; i++)
		if (has_signs(symptom->causes[i]))
			return true;
	return false;
}

/* 0 if the host has links of both kinds, or of neither. */
static unsigned int link_layer_of(const struct surroundings *here)
{
	if (here->has_infiniband == here->has_ethernet)
		return 0;
	return here->has_infiniband ? CLUE_INFINIBAND : CLUE_ROCE;
}

bool could_be_from(unsigned int clues, const struct surroundings *here)
{
	return ((clues | link_layer_of(here)) & LINK_LAYERS) != LINK_LAYERS;
}

static bool bears_out(const struct finding *finding, const struct cause *cause)
{
	for (const struct sign *sign = signs; sign->cause; sign++)
		if (is_sign_of(sign, cause) &&
		    strcmp(finding->kind.id, problem_id(sign->problem)) == 0)
			return true;
	return false;
}

static struct ranked_cause weigh(const struct cause *cause, unsigned int clues,
				 const struct surroundings *here)
{
	const unsigned int in_favour = cause->likelier_with & clues;
	struct ranked_cause ranked = { cause, UNDECIDED, .sign_place = SIZE_MAX };

	for (size_t i = 0; here && i < here->findings.count && !ranked.sign; i++) {
		if (bears_out(here->findings.items[i], cause)) {
			ranked.sign = here->findings.items[i];
			ranked.sign_place = i;
		}
	}
	if (in_favour & ~WEAK_CLUES)
		ranked.standing = SHOWN_BY_LOG;
	else if (ranked.sign && ranked.sign->kind.severity != SEVERITY_NOTE)
		ranked.standing = SHOWN_HERE;
	else if (in_favour)
		ranked.standing = HINTED_BY_LOG;
	else if (ranked.sign)
		ranked.standing = HINTED_HERE;
	else if (here && cause->shows_in_fabric && !here->findings.skipped_count &&
		 (clues | link_layer_of(here)) & CLUE_INFINIBAND)
		ranked.standing = ABSENT_HERE;
	return ranked;
}

static bool is_likelier(const struct ranked_cause *one, const struct ranked_cause *other)
{
	if (one->standing != other->standing)
		return one->standing < other->standing;
	return one->sign_place < other->sign_place;
}

size_t rank_causes(const struct symptom *symptom, unsigned int clues,
		   const struct surroundings *here, struct ranked_cause ranked[MOST_CAUSES])
{
	const unsigned int known = clues | (here ? link_layer_of(here) : 0);
	size_t count = 0;

	for (size_t i = 0; i < MOST_CAUSES && symptom->causes[i]; i++) {
		const struct ranked_cause next = weigh(symptom->causes[i], clues, here);
		size_t place = count;

		if (next.cause->ruled_out_by & known)
			continue;
		for (count++; place && is_likelier(&next, &ranked[place - 1]); place--)
			ranked[place] = ranked[place - 1];
		ranked[place] = next;
	}
	return count;
}
