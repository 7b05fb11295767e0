/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Everything that a failing pair's packets touch is a suspect. The best suspect is touched by many
 * failing pairs and by few that pass. Its pairs are set aside, and the search goes on with the
 * rest.
 */
#include "doctor/hosts/narrow.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "doctor/fabric/places.h"
#include "doctor/hosts/evidence.h"
#include "doctor/problems.h"

#define MOST_CULPRITS 32
#define MOST_TIES_SHOWN 4

/*
 * A suspect is convincing if its error counters rose. Otherwise its pairs must fail more often than
 * the others, beyond chance; and either most of them fail, or, as when it loses only some packets,
 * it has most of the failures, and several.
 */
#define WEIGHT_OF_ERRORS 4
#define CONVINCING_DEVIATIONS 3
#define CONVINCING_FAILURE_RATE 0.75
#define CONVINCING_COVERAGE 0.8
#define LEAST_FOR_COVERAGE 4

/* Where two explain the failures equally well, the earlier kind is named. */
enum suspect_kind {
	SUSPECT_CABLE,	   /* by the index of its lower port in the survey */
	SUSPECT_DIRECTION, /* of a cable, by the index of the port that sends */
	SUSPECT_PORT,	   /* by its index in the cluster */
	SUSPECT_SWITCH,	   /* by its index in the survey */
	SUSPECT_HOST,
	SUSPECT_KIND_COUNT,
};

struct suspect {
	enum suspect_kind kind;
	const void *subject; /* a survey's port or node, or a cluster's port or host */
	size_t failing;
	size_t passing;
	size_t last_visit;
};

struct inquiry {
	struct cluster *cluster;
	const struct routes *routes;
	struct findings *findings;
	struct suspect *suspects;
	size_t count;
	size_t starts[SUSPECT_KIND_COUNT];
	size_t failures;
	size_t passes;

	/* Those of the pair that was traced last, each once. */
	struct suspect *touched[2 * (3 * ROUTE_MAX_HOPS + 2)];
	size_t touched_count;
	size_t visit;
};

static const struct finding_kind cable_fails = {
	"cable-fails",
	SEVERITY_FAULT,
	PROBLEM_LINK_ERRORS,
	"the pairs that fail share one cable",
	"The cable, or a port at either end, loses packets. Pairs whose routes avoid it work, so "
	"ibstat and a test between two hosts may show nothing.",
	"Reseat or replace the cable. Until then disable its port (ibportstate), so that routes "
	"avoid it.",
};

static const struct finding_kind switch_fails = {
	"switch-fails",
	SEVERITY_FAULT,
	PROBLEM_LINK_ERRORS,
	"the pairs that fail share one switch",
	"The switch loses packets, or several of its cables do.",
	"Read its log, and compare its firmware and settings with the others'; then restart it.",
};

static const struct finding_kind port_fails = {
	"port-fails",
	SEVERITY_FAULT,
	PROBLEM_LINK_ERRORS,
	"the pairs that fail share one port",
	"Its cable, its adapter or its switch port loses packets; on RoCE its address, VLAN or MTU "
	"may be wrong.",
	"Run \"softib doctor\" on that host. If it is sound, replace the cable.",
};

static const struct finding_kind host_fails = {
	"host-fails",
	SEVERITY_FAULT,
	PROBLEM_LINK_ERRORS,
	"the pairs that fail share one host",
	"All of its ports fail, which points to its driver, its IOMMU or its network settings.",
	"Run \"softib doctor\" on that host, and read dmesg there.",
};

static const struct finding_kind pairs_fail = {
	"pairs-fail",
	SEVERITY_FAULT,
	PROBLEM_ROUTE_MISSING,
	"some pairs of ports cannot talk",
	"They share no port or host, nor any cable that is known here, so look between the "
	"switches. If only full-size writes fail, a link there has a smaller MTU or is damaged.",
	"Look at the error counters and MTUs of the switches that join these hosts.",
};

static void touch(struct inquiry *inquiry, enum suspect_kind kind, size_t index,
		  const void *subject)
{
	struct suspect *suspect = &inquiry->suspects[inquiry->starts[kind] + index];

	if (suspect->last_visit == inquiry->visit)
		return;
	suspect->last_visit = inquiry->visit;
	suspect->kind = kind;
	suspect->subject = subject;
	inquiry->touched[inquiry->touched_count++] = suspect;
}

static const struct survey_port *lower_end(const struct survey_port *port)
{
	return port->peer && port->peer->index < port->index ? port->peer : port;
}

static void touch_route(struct inquiry *inquiry, const struct host_port *from,
			const struct host_port *to)
{
	struct route route;

	routes_trace(inquiry->routes, from, to, &route);
	/* A port that is seen to be down leaves no doubt. */
	for (size_t i = route.end == ROUTE_BLOCKED ? route.hop_count - 1 : 0; i < route.hop_count;
	     i++) {
		const struct survey_port *port = route.hops[i];
		const struct survey_port *lower = lower_end(port);

		touch(inquiry, SUSPECT_CABLE, lower->index, lower);
		touch(inquiry, SUSPECT_DIRECTION, port->index, port);
		if (port->node->kind == NODE_SWITCH && route.end != ROUTE_BLOCKED)
			touch(inquiry, SUSPECT_SWITCH, port->node->index, port->node);
	}
}

/*
 * Large packets go one way, and only small acknowledgements come back. So the way back is under
 * suspicion only if small packets may be lost, and a pair that passes does not clear it.
 */
static void trace_pair(struct inquiry *inquiry, const struct pair *pair)
{
	inquiry->visit++;
	inquiry->touched_count = 0;
	touch(inquiry, SUSPECT_PORT, pair->from->index, pair->from);
	touch(inquiry, SUSPECT_PORT, pair->to->index, pair->to);
	touch(inquiry, SUSPECT_HOST, pair->from->host->index, pair->from->host);
	touch(inquiry, SUSPECT_HOST, pair->to->host->index, pair->to->host);
	touch_route(inquiry, pair->from, pair->to);
	if (*pair->outcome != OUTCOME_PASSED && *pair->outcome != OUTCOME_LARGE_LOST)
		touch_route(inquiry, pair->to, pair->from);
}

/* Failures are counted afresh each time, and passes add up. */
static void count_pairs(struct inquiry *inquiry, unsigned int outcomes)
{
	inquiry->failures = 0;
	for (size_t i = 0; i < inquiry->count; i++)
		inquiry->suspects[i].failing = 0;
	cluster_for_each_pair(pair, inquiry->cluster, outcomes) {
		const bool passed = *pair.outcome == OUTCOME_PASSED;

		trace_pair(inquiry, &pair);
		for (size_t i = 0; i < inquiry->touched_count; i++) {
			inquiry->touched[i]->passing += passed;
			inquiry->touched[i]->failing += !passed;
		}
		inquiry->passes += passed;
		inquiry->failures += !passed;
	}
}

static bool is_of_a_cable(const struct suspect *suspect)
{
	return suspect->kind == SUSPECT_CABLE || suspect->kind == SUSPECT_DIRECTION;
}

static uint64_t errors_on_cable(const struct inquiry *inquiry, const struct survey_port *port)
{
	const uint64_t *errors = inquiry->routes->errors;

	return errors[port->index] + (port->peer ? errors[port->peer->index] : 0);
}

static double failure_rate(size_t failing, size_t passing)
{
	return failing ? (double)failing / (double)(failing + passing) : 0;
}

/* Errors on one cable of a switch are that cable's. */
static bool has_errors(const struct inquiry *inquiry, const struct suspect *suspect)
{
	const struct survey_node *node = suspect->subject;
	unsigned int cables = 0;

	if (is_of_a_cable(suspect))
		return errors_on_cable(inquiry, suspect->subject) > 0;
	for (unsigned int n = 1; suspect->kind == SUSPECT_SWITCH && n <= node->port_count; n++)
		cables += errors_on_cable(inquiry, &node->ports[n]) > 0;
	return cables > 1;
}

/* The usual test of two proportions. */
static bool stands_out(const struct inquiry *inquiry, const struct suspect *suspect)
{
	const size_t own = suspect->failing + suspect->passing;
	const size_t others = inquiry->failures + inquiry->passes - own;
	const double overall = failure_rate(inquiry->failures, inquiry->passes);
	const double difference = failure_rate(suspect->failing, suspect->passing) -
				  failure_rate(inquiry->failures - suspect->failing,
					       inquiry->passes - suspect->passing);

	return difference >
	       CONVINCING_DEVIATIONS *
		       sqrt(overall * (1 - overall) * (1.0 / (double)own + 1.0 / (double)others));
}

static bool is_convincing(const struct inquiry *inquiry, const struct suspect *suspect)
{
	const size_t other_failures = inquiry->failures - suspect->failing;
	const double rate = failure_rate(suspect->failing, suspect->passing);

	if (other_failures && !stands_out(inquiry, suspect))
		return false;
	return rate >= CONVINCING_FAILURE_RATE ||
	       (suspect->failing >= LEAST_FOR_COVERAGE &&
		failure_rate(suspect->failing, other_failures) >= CONVINCING_COVERAGE);
}

static double guilt(const struct inquiry *inquiry, const struct suspect *suspect)
{
	const double score =
		(double)suspect->failing * failure_rate(suspect->failing, suspect->passing);

	if (!suspect->failing)
		return 0;
	if (has_errors(inquiry, suspect))
		return WEIGHT_OF_ERRORS * score;
	return is_convincing(inquiry, suspect) ? score : 0;
}

/* By chance one direction may look worse than both; and a loss does not show its direction. */
static const struct suspect *widen(const struct inquiry *inquiry, const struct suspect *culprit)
{
	if (culprit->kind != SUSPECT_DIRECTION)
		return culprit;

	const struct suspect *cable = &inquiry->suspects[inquiry->starts[SUSPECT_CABLE] +
							 lower_end(culprit->subject)->index];

	if (cable->failing > culprit->failing ||
	    cluster_count_pairs(inquiry->cluster, OUTCOME_BIT(OUTCOME_LOSSY)))
		return cable;
	return culprit;
}

static const struct suspect *find_culprit(const struct inquiry *inquiry)
{
	const struct suspect *culprit = NULL;
	double most = 0;

	for (size_t i = 0; i < inquiry->count; i++) {
		const double score = guilt(inquiry, &inquiry->suspects[i]);

		if (score > most) {
			most = score;
			culprit = &inquiry->suspects[i];
		}
	}
	return culprit ? widen(inquiry, culprit) : NULL;
}

static void append_name(struct text *text, const struct suspect *suspect)
{
	const struct host_port *port = suspect->subject;

	if (is_of_a_cable(suspect)) {
		text_printf(text, "%s", name_link(suspect->subject).text);
	} else if (suspect->kind == SUSPECT_PORT) {
		text_printf(text, "%s %s", port->host->name, port->name);
	} else if (suspect->kind == SUSPECT_SWITCH) {
		text_printf(text, "%s", ((const struct survey_node *)suspect->subject)->name);
	} else {
		text_printf(text, "%s", ((const struct host *)suspect->subject)->name);
	}
}

/* Others of its kind that just the same pairs touch: more hosts would tell them apart. */
static void mention_ties(const struct inquiry *inquiry, const struct suspect *culprit,
			 const size_t *shared, struct finding *finding)
{
	struct text names = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < inquiry->count && count < MOST_TIES_SHOWN; i++) {
		const struct suspect *other = &inquiry->suspects[i];

		if (other != culprit && shared[i] == culprit->failing &&
		    other->kind == culprit->kind && other->passing == culprit->passing &&
		    has_errors(inquiry, other) == has_errors(inquiry, culprit)) {
			text_printf(&names, "%s", count++ ? ", " : "");
			append_name(&names, other);
		}
	}
	if (count)
		finding_evidence(finding, "it could as well be %s; more hosts would tell",
				 names.data);
	text_clear(&names);
}

static void describe_cable(const struct inquiry *inquiry, const struct suspect *culprit,
			   struct finding *finding)
{
	const struct survey_port *port = culprit->subject;

	if (culprit->kind == SUSPECT_DIRECTION)
		finding_evidence(finding, "they cross it from %s", port->node->name);
	if (port->state != IBV_PORT_ACTIVE)
		finding_evidence(finding, "the link is not Active, and routes still lead to it");
	else if (!port->peer)
		finding_evidence(finding, "nothing answers across it");
	if (errors_on_cable(inquiry, port))
		finding_evidence(finding, "its error counters rose by %" PRIu64 " meanwhile",
				 errors_on_cable(inquiry, port));
}

static void report_culprit(struct inquiry *inquiry, const struct suspect *culprit)
{
	static const struct finding_kind *const kinds[SUSPECT_KIND_COUNT] = {
		[SUSPECT_CABLE] = &cable_fails,	  [SUSPECT_DIRECTION] = &cable_fails,
		[SUSPECT_PORT] = &port_fails,	  [SUSPECT_HOST] = &host_fails,
		[SUSPECT_SWITCH] = &switch_fails,
	};
	size_t *shared = xcalloc(inquiry->count, sizeof(*shared));
	struct text place = { 0 };
	struct pair_set set;

	pair_set_init(&set, inquiry->cluster);
	cluster_for_each_pair(pair, inquiry->cluster, OUTCOMES_OF_BAD_PATHS) {
		trace_pair(inquiry, &pair);
		if (culprit->last_visit != inquiry->visit)
			continue;
		pair_set_take(&set, &pair);
		for (size_t i = 0; i < inquiry->touched_count; i++)
			shared[inquiry->touched[i] - inquiry->suspects]++;
	}
	append_name(&place, culprit);

	struct finding *finding =
		findings_add(inquiry->findings, kinds[culprit->kind], "%s", place.data);
	const struct survey_port *end = is_of_a_cable(culprit) ? culprit->subject : NULL;

	if (end)
		finding_locate(finding, end);
	if (end && end->peer)
		finding_locate(finding, end->peer);
	finding->weight = (double)set.count;
	finding_evidence(finding, "of the %zu pairs that use it, %zu fail",
			 culprit->failing + culprit->passing, culprit->failing);
	pair_set_describe(&set, finding);
	if (end)
		describe_cable(inquiry, culprit, finding);
	mention_ties(inquiry, culprit, shared, finding);
	pair_set_clear(&set);
	text_clear(&place);
	free(shared);
}

/* The route either way of a pair that gets no answer, if a table is what breaks it. */
static bool find_broken_route(const struct routes *routes, const struct pair *pair,
			      struct route *route)
{
	routes_trace(routes, pair->from, pair->to, route);
	if (route->end != ROUTE_MISSING && route->end != ROUTE_LOOPS)
		routes_trace(routes, pair->to, pair->from, route);
	return route->last_switch && (route->end == ROUTE_MISSING || route->end == ROUTE_LOOPS);
}

static void report_table(struct inquiry *inquiry, const struct route *broken)
{
	const enum problem problem =
		broken->end == ROUTE_LOOPS ? PROBLEM_ROUTE_LOOP : PROBLEM_ROUTE_MISSING;
	struct pair_set set;
	struct route route;

	pair_set_init(&set, inquiry->cluster);
	cluster_for_each_pair(pair, inquiry->cluster, OUTCOME_BIT(OUTCOME_SILENT))
		if (find_broken_route(inquiry->routes, &pair, &route) && route.end == broken->end &&
		    (route.last_switch == broken->last_switch || route.end == ROUTE_LOOPS))
			pair_set_take(&set, &pair);
	pair_set_describe(&set,
			  problem_add(inquiry->findings, problem, "%s", broken->last_switch->name));
	pair_set_clear(&set);
}

static void report_tables(struct inquiry *inquiry)
{
	size_t reported = 0;
	struct route route;

	cluster_for_each_pair(pair, inquiry->cluster, OUTCOME_BIT(OUTCOME_SILENT))
		if (find_broken_route(inquiry->routes, &pair, &route) && reported++ < MOST_CULPRITS)
			report_table(inquiry, &route);
}

static void report_rest(struct inquiry *inquiry)
{
	struct pair_set set;

	pair_set_init(&set, inquiry->cluster);
	pair_set_take_all(&set, OUTCOMES_OF_BAD_PATHS);
	if (set.count > 2 * set.by_outcome[OUTCOME_LOSSY]) {
		pair_set_report(&set, inquiry->findings, pairs_fail);
	} else if (set.count) {
		struct finding_kind kind = problem_kind(PROBLEM_PACKETS_LOST);

		if (set.count > set.by_outcome[OUTCOME_LOSSY])
			kind.severity = SEVERITY_FAULT;
		kind.title = "the network between these hosts loses packets";
		kind.fix = "On RoCE make the priority lossless (PFC) and send in its traffic "
			   "class, or turn on the adapters' support for lossy networks.";
		pair_set_report(&set, inquiry->findings, kind);
	}
	pair_set_clear(&set);
}

void narrow_failures(struct cluster *cluster, const struct routes *routes,
		     struct findings *findings)
{
	const size_t sizes[SUSPECT_KIND_COUNT] = {
		[SUSPECT_CABLE] = routes->survey.port_count,
		[SUSPECT_DIRECTION] = routes->survey.port_count,
		[SUSPECT_PORT] = cluster->port_count,
		[SUSPECT_SWITCH] = routes->survey.node_count,
		[SUSPECT_HOST] = cluster->host_count,
	};
	struct inquiry inquiry = { cluster, routes, findings };

	for (enum suspect_kind kind = 0; kind < SUSPECT_KIND_COUNT; kind++) {
		inquiry.starts[kind] = inquiry.count;
		inquiry.count += sizes[kind];
	}
	inquiry.suspects = xcalloc(inquiry.count, sizeof(*inquiry.suspects));
	report_tables(&inquiry);
	if (cluster_count_pairs(cluster, OUTCOMES_OF_BAD_PATHS))
		count_pairs(&inquiry, OUTCOME_BIT(OUTCOME_PASSED));
	for (size_t i = 0; i < MOST_CULPRITS; i++) {
		count_pairs(&inquiry, OUTCOMES_OF_BAD_PATHS);

		const struct suspect *culprit = find_culprit(&inquiry);

		if (!culprit)
			break;
		report_culprit(&inquiry, culprit);
	}
	report_rest(&inquiry);
	free(inquiry.suspects);
}
