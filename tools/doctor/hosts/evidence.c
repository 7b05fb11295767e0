/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/hosts/evidence.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "doctor/fabric/places.h"

static const struct {
	const char *id;
	const char *text;
} outcome_names[OUTCOME_COUNT] = {
	[OUTCOME_LOSSY] = { "lossy", "packets are lost, and retries make up for them" },
	[OUTCOME_LARGE_LOST] = { "large-lost",
				 "small writes pass, and full-size ones get status 12" },
	[OUTCOME_SILENT] = { "silent", "even small writes get status 12" },
	[OUTCOME_UNRESOLVED] = { "unresolved", "ibv_modify_qp cannot resolve the peer's address" },
	[OUTCOME_REFUSED] = { "refused", "writes end with an error other than status 12" },
	[OUTCOME_NEEDS_OTHER_GID] = { "needs-other-gid", "writes fail, but pass with another GID" },
	[OUTCOME_NEEDS_OTHER_PKEY] = { "needs-other-pkey",
				       "writes fail, but pass with another P_Key" },
	[OUTCOME_NEEDS_LONGER_TIMEOUT] = { "needs-longer-timeout",
					   "writes fail, but pass with a longer timeout" },
	[OUTCOME_NO_PARTITION] = { "no-partition", "the ports have no partition in common" },
};

void pair_set_init(struct pair_set *set, const struct cluster *cluster)
{
	*set = (struct pair_set){ cluster, .hosts = xcalloc(cluster->host_count, sizeof(bool)) };
}

void pair_set_clear(struct pair_set *set)
{
	free(set->hosts);
	*set = (struct pair_set){ 0 };
}

void pair_set_take(struct pair_set *set, const struct pair *pair)
{
	const struct host *const ends[] = { pair->from->host, pair->to->host };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (!set->count)
			set->common[i] = ends[i];
		else if (set->common[i] != ends[0] && set->common[i] != ends[1])
			set->common[i] = NULL;
	if (set->count < PAIRS_IN_JSON) {
		set->first[set->count] = *pair;
		set->first_outcomes[set->count] = *pair->outcome;
	}
	set->count++;
	set->by_outcome[*pair->outcome]++;
	set->hosts[pair->from->host->index] = true;
	set->hosts[pair->to->host->index] = true;
	*pair->outcome = OUTCOME_EXPLAINED;
}

void pair_set_take_all(struct pair_set *set, unsigned int outcomes)
{
	cluster_for_each_pair(pair, set->cluster, outcomes)
		pair_set_take(set, &pair);
}

static void set_detail(struct finding *finding, const char *name, json_t *value)
{
	if (!finding->details)
		finding->details = json_object();
	json_object_set_new(finding->details, name, value);
}

static void list_hosts(struct finding *finding, const struct cluster *cluster, const bool *hosts)
{
	json_t *list = json_array();

	for (size_t i = 0; i < cluster->host_count; i++)
		if (hosts[i])
			json_array_append_new(list, json_string(cluster->hosts[i].name));
	set_detail(finding, "hosts", list);
}

static json_t *port_to_json(const struct host_port *port)
{
	char *name = xasprintf("%s:%s", port->host->name, port->name);
	json_t *string = json_escaped(name);

	free(name);
	return string;
}

static json_t *pair_to_json(const struct pair *pair, enum outcome outcome)
{
	return json_pack("{so so ss}", "from", port_to_json(pair->from), "to",
			 port_to_json(pair->to), "outcome", outcome_names[outcome].id);
}

void pair_set_describe(const struct pair_set *set, struct finding *finding)
{
	json_t *list = json_array();

	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		if (set->by_outcome[outcome])
			finding_evidence(finding, "%zu pair%s: %s", set->by_outcome[outcome],
					 plural(set->by_outcome[outcome]),
					 outcome_names[outcome].text);
	for (size_t i = 0; i < MIN(set->count, PAIRS_IN_JSON); i++) {
		const struct pair *pair = &set->first[i];

		json_array_append_new(list, pair_to_json(pair, set->first_outcomes[i]));
		if (i < PAIRS_SHOWN)
			finding_evidence(finding, "%s %s %s to %s %s", i ? "    and" : "such as",
					 pair->from->host->name, pair->from->name,
					 pair->to->host->name, pair->to->name);
	}
	set_detail(finding, "pair_count", json_integer((json_int_t)set->count));
	set_detail(finding, "pairs", list);
	list_hosts(finding, set->cluster, set->hosts);
}

struct finding *findings_add_for_hosts(struct findings *findings, struct finding_kind kind,
				       const struct cluster *cluster, const bool *hosts)
{
	struct text place = { 0 };

	cluster_append_hosts(cluster, hosts, &place);

	struct finding *finding = findings_add(findings, &kind, "%s", text_string(&place));

	list_hosts(finding, cluster, hosts);
	text_clear(&place);
	return finding;
}

struct finding *pair_set_report(const struct pair_set *set, struct findings *findings,
				struct finding_kind kind)
{
	const bool has_one_in_common = !set->common[0] != !set->common[1];
	struct finding *finding =
		has_one_in_common
			? findings_add(findings, &kind, "%s",
				       (set->common[0] ?: set->common[1])->name)
			: findings_add_for_hosts(findings, kind, set->cluster, set->hosts);

	pair_set_describe(set, finding);
	return finding;
}
