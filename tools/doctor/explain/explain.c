/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the tally of a log into findings: the first real error, and then whatever else it has. */
#include "doctor/explain/explain.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "doctor/explain/ranking.h"
#include "doctor/explain/scan.h"

#define NAMES_SHOWN 8

struct report {
	struct findings *findings;
	const struct scan *scan;
	const char *name;
	const struct surroundings *here; /* NULL unless they were examined */
};

static bool comes_before(const struct scan *scan, enum symptom_name one, enum symptom_name other)
{
	if (symptoms[one].role != symptoms[other].role)
		return symptoms[one].role < symptoms[other].role;
	return sighting_is_before(&scan->tallies[one].first, &scan->tallies[other].first);
}

/* Lists the symptoms that the log has, in the order in which to suspect them. */
static size_t order_symptoms(const struct scan *scan, enum symptom_name order[SYMPTOM_COUNT])
{
	size_t count = 0;

	for (enum symptom_name symptom = NO_SYMPTOM + 1; symptom < SYMPTOM_COUNT; symptom++) {
		size_t place = count;

		if (!scan->tallies[symptom].count)
			continue;
		for (count++; place && comes_before(scan, symptom, order[place - 1]); place--)
			order[place] = order[place - 1];
		order[place] = symptom;
	}
	return count;
}

/* A process that reported the error and then died is a victim, and no cause. */
static bool has_peer_died(const struct scan *scan, const struct tally *tally)
{
	const struct fields *dead = &scan->deaths.first.origin;
	const char *pid = dead->text[FIELD_PID];

	return scan->deaths.count && !names_have(&tally->ranks, dead->text[FIELD_RANK]) &&
	       !(*pid && strcmp(pid, tally->first.origin.text[FIELD_PID]) == 0);
}

static unsigned int clues_for(const struct scan *scan, const struct tally *tally)
{
	unsigned int clues = scan->clues;

	if ((clues & CLUE_ROCE) && (clues & CLUE_INFINIBAND))
		clues &= ~(CLUE_ROCE | CLUE_INFINIBAND);
	if (has_peer_died(scan, tally))
		clues |= CLUE_PEER_DIED;
	if (tally->hosts.count > 1 && tally->peers.count == 1)
		clues |= CLUE_ONE_PEER;
	if (tally->is_repeated)
		clues |= CLUE_REPEATED;
	return clues;
}

/* Adds to a cause what the surroundings show of it. */
static void add_sign(struct finding *finding, const struct ranked_cause *ranked)
{
	const struct finding *sign = ranked->sign;

	if (sign)
		finding_cause(finding, "   Here, now: %s, at %s [%s]", sign->kind.title,
			      text_string(&sign->place), sign->kind.id);
	else if (ranked->standing == ABSENT_HERE)
		finding_cause(finding, "   Here, now: no sign of it");
}

static json_t *cause_to_json(const struct ranked_cause *ranked)
{
	const struct cause *cause = ranked->cause;
	json_t *object = json_pack("{ss ss ss ss}", "id", cause->id, "cause", cause->text, "check",
				   cause->check, "fix", cause->fix);

	if (ranked->sign)
		json_object_set_new(object, "sign",
				    json_pack("{ss ss}", "id", ranked->sign->kind.id, "place",
					      text_string(&ranked->sign->place)));
	return object;
}

static void add_causes(struct finding *finding, const struct symptom *symptom, unsigned int clues,
		       const struct surroundings *here, bool in_full)
{
	struct ranked_cause order[MOST_CAUSES];
	const size_t count = rank_causes(symptom, clues, here, order);
	json_t *list = json_array();

	finding_cause(finding, "%s", symptom->meaning);
	for (size_t i = 0; i < count; i++) {
		const struct cause *cause = order[i].cause;

		json_array_append_new(list, cause_to_json(&order[i]));
		if (!in_full)
			continue;
		finding_cause(finding, "%zu. %s", i + 1, cause->text);
		add_sign(finding, &order[i]);
		finding_cause(finding, "   To tell: %s", cause->check);
		finding_fix(finding, "%zu. %s", i + 1, cause->fix);
	}
	if (!in_full)
		finding_fix(finding, "Deal with the first finding, from which this may follow.");
	json_object_set_new(finding->details, "causes", list);
}

static void add_names(struct finding *finding, const char *label, const struct names *names)
{
	json_t *list = json_array();
	struct text line = { 0 };

	for (size_t i = 0; i < names->count; i++) {
		json_array_append_new(list, json_escaped(names->items[i]));
		if (i < NAMES_SHOWN)
			text_printf(&line, "%s%s", i ? ", " : "", names->items[i]);
	}
	if (names->count > NAMES_SHOWN)
		text_printf(&line, " and %s%zu more", names->has_more ? "over " : "",
			    names->count - NAMES_SHOWN);
	if (names->count)
		finding_evidence(finding, "%s: %s", label, line.data);
	json_object_set_new(finding->details, label, list);
	text_clear(&line);
}

static enum severity severity_of(const struct symptom *symptom, const struct tally *tally,
				 bool is_first)
{
	if (symptom->role == ROLE_NOTICE)
		return tally->is_repeated ? SEVERITY_WARNING : SEVERITY_NOTE;
	return is_first && symptom->role != ROLE_WARNING ? SEVERITY_FAULT : SEVERITY_WARNING;
}

static struct finding *report_symptom(const struct report *report, enum symptom_name name, int rank)
{
	const struct symptom *symptom = &symptoms[name];
	const struct tally *tally = &report->scan->tallies[name];
	const struct finding_kind kind = { symptom->id, severity_of(symptom, tally, rank == 0),
					   rank, symptom->title };
	const unsigned int clues = clues_for(report->scan, tally);
	struct finding *finding = findings_add(report->findings, &kind, "%s:%" PRIu64, report->name,
					       tally->first.line);

	finding->details = json_pack("{sI sI}", "line", (json_int_t)tally->first.line, "count",
				     (json_int_t)tally->count);
	finding_evidence(finding, "%s", tally->first.quote);
	if (tally->count > 1)
		finding_evidence(finding, "and %" PRIu64 " more line%s like it", tally->count - 1,
				 plural(tally->count - 1));
	add_names(finding, "hosts", &tally->hosts);
	add_names(finding, "ranks", &tally->ranks);
	add_names(finding, "devices", &tally->devices);
	add_names(finding, "peers", &tally->peers);
	if (rank == 0 && (clues & CLUE_PEER_DIED))
		finding_evidence(finding, "a process died, at line %" PRIu64 ": %s",
				 report->scan->deaths.first.line, report->scan->deaths.first.quote);
	add_causes(finding, symptom, clues, report->here,
		   rank == 0 || symptom->role >= ROLE_WARNING);
	return finding;
}

/* Passes on what was examined, and what could not be. */
static void report_scope(struct findings *findings, const struct findings *examined)
{
	for (const char *line = text_string(&examined->scope); *line;) {
		const size_t length = strcspn(line, "\n");

		findings_scope(findings, "%.*s", (int)length, line);
		line += length + (line[length] != '\0');
	}
	for (size_t i = 0; i < examined->skipped_count; i++)
		findings_skip(findings, examined->skipped[i].check, "%s",
			      examined->skipped[i].reason);
}

/* Returns whether @here has a bearing on @symptom. */
static bool look_around(const struct report *report, enum symptom_name symptom,
			surroundings_reader *look, struct surroundings *here)
{
	if (!is_worth_a_look(&symptoms[symptom]) || !look(here))
		return false;
	if (!could_be_from(clues_for(report->scan, &report->scan->tallies[symptom]), here)) {
		findings_skip(report->findings, "the job's fabric",
			      "the log is of another link layer than this host's");
		return false;
	}
	report_scope(report->findings, &here->findings);
	return true;
}

static void report_symptoms(const struct report *report, const enum symptom_name *order,
			    size_t count)
{
	const struct scan *scan = report->scan;
	struct finding *first = count ? report_symptom(report, order[0], 0) : NULL;

	for (size_t i = 1; i < count; i++) {
		const struct symptom *symptom = &symptoms[order[i]];
		const uint64_t lines = scan->tallies[order[i]].count;

		if (symptom->role == ROLE_VAGUE || symptom->role == ROLE_AFTERMATH)
			finding_evidence(first, "with it, %" PRIu64 " line%s: %s", lines,
					 plural(lines), symptom->title);
		else
			report_symptom(report, order[i], (int)i);
	}
}

static void report_scan(struct findings *findings, const struct scan *scan, const char *name,
			surroundings_reader *look)
{
	struct report report = { findings, scan, name };
	struct surroundings here = { 0 };
	enum symptom_name order[SYMPTOM_COUNT];
	const size_t count = order_symptoms(scan, order);

	findings_scope(findings, "%s: %" PRIu64 " line%s", name, scan->line_count,
		       plural(scan->line_count));
	findings->all_clear = "Nothing found: the log has no RDMA error that softib knows.";
	if (look && count && look_around(&report, order[0], look, &here))
		report.here = &here;
	report_symptoms(&report, order, count);
	findings_clear(&here.findings);
}

int explain_stream(struct findings *findings, FILE *stream, const char *name,
		   surroundings_reader *look, struct error *error)
{
	struct scan *scan = xcalloc(1, sizeof(*scan));
	struct error reason;
	const int result = scan_log(scan, stream, &reason);

	if (result)
		error_format(error, "%s: %s", name, reason.text);
	else
		report_scan(findings, scan, name, look);
	free(scan);
	return result;
}

int explain_file(struct findings *findings, const char *path, surroundings_reader *look,
		 struct error *error)
{
	if (!path || strcmp(path, "-") == 0)
		return explain_stream(findings, stdin, "standard input", look, error);

	FILE *stream = fopen(path, "re");

	if (!stream)
		return error_set(error, -EINVAL, "%s: %m", path);

	const int result = explain_stream(findings, stream, path, look, error);

	fclose(stream);
	return result;
}
