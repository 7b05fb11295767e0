/* SPDX-License-Identifier: BSD-2-Clause */
/* Tries every pair, tries the failing ones again in other ways, and reports what that shows. */
#include "doctor/hosts/hosts.h"

#include <stdlib.h>
#include <string.h>

#include "base/timer.h"
#include "common/node_names.h"
#include "doctor/fabric/places.h"
#include "doctor/hosts/compare.h"
#include "doctor/hosts/evidence.h"
#include "doctor/hosts/groups.h"
#include "doctor/hosts/narrow.h"
#include "doctor/hosts/settings.h"
#include "doctor/hosts/trials.h"
#include "doctor/problems.h"

#define DEFAULT_TIMEOUT (20 * NS_PER_SECOND)

/* A probe that is waiting for its adapter speaks once a second. */
#define LEAST_TIMEOUT (2 * NS_PER_SECOND)
#define MOST_TIMEOUT (3600 * NS_PER_SECOND)

/* A loss that does not come again in so many rounds is put down to a passing load. */
#define LOSS_CONFIRMATIONS 8

enum link_layer {
	INFINIBAND,
	ETHERNET
};

struct examination {
	struct cluster cluster;
	struct sessions *sessions;
	struct routes routes;
	uint64_t m_key;
	struct node_names names;
	struct error why_no_routes;
	struct findings *findings;
};

static size_t try_pairs(struct examination *exam, unsigned int outcomes, enum variation variation,
			enum outcome if_passed, enum outcome if_failed)
{
	return trials_run(&exam->cluster, exam->sessions,
			  &(struct trial_plan){ outcomes, variation, if_passed, if_failed });
}

static void try_every_pair(struct examination *exam)
{
	const unsigned int pending = OUTCOME_BIT(OUTCOME_PENDING);

	groups_plan_first_pairs(&exam->cluster);
	try_pairs(exam, pending, WITHOUT_RETRIES, OUTCOME_PASSED, AS_SEEN);
	groups_plan_other_pairs(&exam->cluster);
	try_pairs(exam, pending, WITHOUT_RETRIES, OUTCOME_PASSED, AS_SEEN);
}

/* What another GID or P_Key mends is no fault of the path. */
static void try_other_addresses(struct examination *exam)
{
	const struct port_pkey *from, *to;

	try_pairs(exam, OUTCOMES_CUT_OFF, WITH_BEST_GID, OUTCOME_NEEDS_OTHER_GID, AS_BEFORE);
	try_pairs(exam, OUTCOMES_CUT_OFF, WITH_SHARED_PARTITION, OUTCOME_NEEDS_OTHER_PKEY,
		  AS_BEFORE);
	cluster_for_each_pair(pair, &exam->cluster, OUTCOME_BIT(OUTCOME_SILENT))
		if (!pair_find_partition(&pair, &from, &to))
			*pair.outcome = OUTCOME_NO_PARTITION;
}

static bool has_failures_on(const struct cluster *cluster, enum link_layer layer)
{
	cluster_for_each_pair(pair, cluster, OUTCOMES_OF_BAD_PATHS)
		if (pair.from->is_ethernet == (layer == ETHERNET))
			return true;
	return false;
}

/* This tells loss from a cut, and shows at which ports the error counters rise. */
static void try_failures_again(struct examination *exam)
{
	const unsigned int lossy = OUTCOME_BIT(OUTCOME_LOSSY);
	size_t losses = 0;

	if (has_failures_on(&exam->cluster, INFINIBAND) &&
	    routes_load(&exam->routes, &exam->cluster, exam->m_key, &exam->why_no_routes) == 0)
		node_names_apply(&exam->names, &exam->routes.survey);
	routes_start_counting(&exam->routes);
	try_pairs(exam, OUTCOMES_OF_BAD_PATHS & ~OUTCOME_BIT(OUTCOME_UNRESOLVED), WITH_RETRIES,
		  OUTCOME_LOSSY, AS_SEEN);
	for (int i = 0; i < LOSS_CONFIRMATIONS && !losses; i++)
		losses = try_pairs(exam, lossy, WITHOUT_RETRIES, AS_BEFORE, AS_BEFORE);
	if (!losses)
		cluster_replace_outcomes(&exam->cluster, lossy, OUTCOME_PASSED);
	routes_stop_counting(&exam->routes);
}

static void advise_on_gid(const struct pair *pair, struct finding *finding)
{
	const struct setting setting = setting_gid_index(pair->from->host);
	const struct host_port *port =
		port_best_gid(pair->from) != pair->from->gid ? pair->from : pair->to;
	const unsigned int best = port_best_gid(port)->index;

	finding_evidence(finding, "on %s %s, index %u is RoCE v%d; index %u works",
			 port->host->name, port->name, port->gid->index, port->gid->is_v2 ? 2 : 1,
			 best);
	finding_fix(finding, "Set %s=%u, or remove the setting.",
		    setting.name ?: setting_gid_index(pair->to->host).name, best);
}

static void advise_on_pkey(const struct pair *pair, struct finding *finding)
{
	const struct port_pkey *from, *to;

	pair_find_partition(pair, &from, &to);
	finding_evidence(finding,
			 "%s uses %#06x at index %u, and %s %#06x; %#06x, at index %u, works",
			 pair->from->host->name, pair->from->pkey->value, pair->from->pkey->index,
			 pair->to->host->name, pair->to->pkey->value, from->value, from->index);
	finding_fix(
		finding,
		"Set UCX_IB_PKEY=%#x and NCCL_IB_PKEY=%u, or put that partition first (indx0 in "
		"OpenSM's partitions.conf).",
		from->value & PKEY_PARTITION, from->index);
}

static void advise_on_timeout(const struct pair *pair, struct finding *finding)
{
	const struct setting setting = setting_timeout(pair->from->host);

	finding_evidence(finding, "%s=%s", setting.name, setting.text);
}

static void report_remedies(struct examination *exam)
{
	static const struct {
		enum outcome outcome;
		enum problem problem;
		void (*advise)(const struct pair *pair, struct finding *finding);
	} remedies[] = {
		{ OUTCOME_NEEDS_OTHER_GID, PROBLEM_SETTING_GID, advise_on_gid },
		{ OUTCOME_NEEDS_OTHER_PKEY, PROBLEM_PKEY_INDEX, advise_on_pkey },
		{ OUTCOME_NEEDS_LONGER_TIMEOUT, PROBLEM_SETTING_TIMEOUT, advise_on_timeout },
		{ OUTCOME_NO_PARTITION, PROBLEM_PARTITIONS_DIFFER },
	};

	for (size_t i = 0; i < ARRAY_SIZE(remedies); i++) {
		struct finding_kind kind = problem_kind(remedies[i].problem);
		struct pair_set set;

		/* Elsewhere some of these are only risks; here they were seen to fail. */
		kind.severity = SEVERITY_FAULT;
		pair_set_init(&set, &exam->cluster);
		pair_set_take_all(&set, OUTCOME_BIT(remedies[i].outcome));
		if (set.count) {
			struct finding *finding = pair_set_report(&set, exam->findings, kind);

			if (remedies[i].advise)
				remedies[i].advise(&set.first[0], finding);
		}
		pair_set_clear(&set);
	}
}

static void report_scope(const struct examination *exam)
{
	const struct cluster *cluster = &exam->cluster;
	const size_t tested = cluster_count_pairs(cluster, ~OUTCOME_BIT(OUTCOME_UNTESTED));
	const size_t passed = cluster_count_pairs(cluster, OUTCOME_BIT(OUTCOME_PASSED));

	findings_scope(exam->findings, "%zu host%s, %zu active port%s: %zu of %zu pairs pass",
		       cluster->host_count, plural(cluster->host_count), cluster->port_count,
		       plural(cluster->port_count), passed, tested);
	exam->findings->details =
		json_pack("{sI sI sI}", "port_count", (json_int_t)cluster->port_count,
			  "pairs_tested", (json_int_t)tested, "pairs_passed", (json_int_t)passed);
	if (!tested)
		findings_skip(exam->findings, "pairs",
			      "no two hosts have active ports of one kind and subnet");
}

static void report_paths(struct examination *exam)
{
	groups_report(&exam->cluster, &exam->routes, exam->findings);
	if (exam->why_no_routes.text[0] && has_failures_on(&exam->cluster, INFINIBAND))
		findings_skip(exam->findings, "routes",
			      "%s; to have the cable named, run this as root on one of the hosts",
			      exam->why_no_routes.text);
	if (has_failures_on(&exam->cluster, ETHERNET))
		findings_skip(exam->findings, "routes",
			      "Ethernet switches do not tell theirs, so on RoCE no cable is named");
	narrow_failures(&exam->cluster, &exam->routes, exam->findings);
}

static void take_description(size_t host, const char *line, void *cluster)
{
	host_describe(&((struct cluster *)cluster)->hosts[host], line);
}

static int examine(struct examination *exam, struct error *error)
{
	sessions_take_turn(exam->sessions, take_description, &exam->cluster);
	settings_apply(&exam->cluster, exam->findings);

	const int result = cluster_choose_ports(&exam->cluster, error);

	if (result)
		return result;
	try_every_pair(exam);
	try_other_addresses(exam);
	try_failures_again(exam);
	try_pairs(exam, OUTCOME_BIT(OUTCOME_PASSED), WITH_JOB_TIMEOUT, AS_BEFORE,
		  OUTCOME_NEEDS_LONGER_TIMEOUT);

	report_scope(exam);
	report_paths(exam);
	report_remedies(exam);
	report_unfit_hosts(&exam->cluster, exam->sessions, exam->findings);
	compare_hosts(&exam->cluster, exam->findings);
	return 0;
}

static int read_flags(const struct arguments *arguments, struct host_list *list, uint64_t *timeout,
		      struct error *error)
{
	const char *value;
	struct error reason;

	for (size_t i = 0; (value = arguments_nth_flag(arguments, "hosts", i)); i++)
		if (host_list_add(list, value, &reason))
			return error_set(error, -EINVAL, "--hosts: %s", reason.text);
	if (!list->count)
		return error_set(error, -EINVAL, "--hosts names no host");
	value = arguments_flag(arguments, "launcher");
	if (value && !value[strspn(value, " \t")])
		return error_set(error, -EINVAL, "--launcher needs a command, such as ssh");
	return arguments_time(arguments, "timeout", LEAST_TIMEOUT, MOST_TIMEOUT, timeout, error);
}

static int read_fabric_flags(const struct arguments *arguments, struct examination *exam,
			     struct error *error)
{
	const char *names = arguments_flag(arguments, "node-name-map");

	if (arguments_number(arguments, "m-key", 0, UINT64_MAX, &exam->m_key, error))
		return -EINVAL;
	return names ? node_names_load(&exam->names, names, error) : 0;
}

const char *const hosts_finding_ids[] = {
	"cable-fails",
	"switch-fails",
	"port-fails",
	"host-fails",
	"pairs-fail",
	"networks-apart",
	"rails-crossed",
	"host-unreachable",
	"host-lost",
	"hosts-differ",
	NULL,
};

int hosts_examine(const struct arguments *arguments, struct findings *findings, struct error *error)
{
	const char *launcher = arguments_flag(arguments, "launcher") ?: DEFAULT_LAUNCHER;
	struct examination exam = { .findings = findings };
	struct host_list list = { 0 };
	uint64_t timeout = DEFAULT_TIMEOUT;
	int result = read_flags(arguments, &list, &timeout, error);

	if (result == 0)
		result = read_fabric_flags(arguments, &exam, error);
	if (result == 0)
		result = sessions_start(&exam.sessions, &list, launcher, timeout, error);
	if (result == 0) {
		cluster_init(&exam.cluster, &list);
		result = examine(&exam, error);
		sessions_end(exam.sessions);
	}
	routes_clear(&exam.routes);
	node_names_clear(&exam.names);
	cluster_clear(&exam.cluster);
	host_list_clear(&list);
	return result;
}
