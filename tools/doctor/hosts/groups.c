/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/hosts/groups.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "doctor/hosts/evidence.h"
#include "doctor/problems.h"

#define GROUPS_SHOWN 4

#define OUTCOMES_THAT_REACH                                                                        \
	(~(OUTCOMES_CUT_OFF | OUTCOME_BIT(OUTCOME_UNTESTED) | OUTCOME_BIT(OUTCOME_PENDING) |       \
	   OUTCOME_BIT(OUTCOME_NO_PARTITION) | OUTCOME_BIT(OUTCOME_EXPLAINED)))

/* A forest over the ports' indexes. Each root knows the size of its group. */
struct member {
	size_t parent;
	size_t size;
};

static const struct finding_kind networks_apart = {
	"networks-apart",
	SEVERITY_FAULT,
	PROBLEM_PREFIX_SHARED,
	"the hosts fall into groups that do not reach each other",
	"The links between their switches are down, or they are on separate networks: fabrics "
	"that share a subnet prefix, or IP subnets with no route between them.",
	"Mend the links between the groups, or keep each job within one.",
};

static const struct finding_kind rails_crossed = {
	"rails-crossed",
	SEVERITY_FAULT,
	PROBLEM_CABLE_MISPLACED,
	"a host's ports are on each other's rails",
	"Its cables are swapped, or its devices are numbered in another order. Libraries pair the "
	"ports of the same number.",
	"Swap the cables, or rename the devices.",
};

static size_t group_of(struct member *members, const struct host_port *port)
{
	size_t index = port->index;

	while (members[index].parent != index)
		index = members[index].parent = members[members[index].parent].parent;
	return index;
}

static struct member *find_groups(const struct cluster *cluster)
{
	struct member *members = xcalloc(cluster->port_count + 1, sizeof(*members));

	for (size_t i = 0; i < cluster->port_count; i++)
		members[i] = (struct member){ i, 1 };
	cluster_for_each_pair(pair, cluster, OUTCOMES_THAT_REACH) {
		const size_t one = group_of(members, pair.from);
		const size_t other = group_of(members, pair.to);

		if (one != other) {
			members[MAX(one, other)].parent = MIN(one, other);
			members[MIN(one, other)].size += members[MAX(one, other)].size;
		}
	}
	return members;
}

static bool may_meet(const struct pair *pair)
{
	const struct host_port *from = pair->from;
	const struct host_port *to = pair->to;

	return from->host != to->host && from->is_ethernet == to->is_ethernet &&
	       (from->is_ethernet ||
		from->gid->gid.global.subnet_prefix == to->gid->gid.global.subnet_prefix);
}

/* The tested port of @host that has the name of @like, or NULL. */
static const struct host_port *namesake(const struct host *host, const struct host_port *like)
{
	for (size_t i = 0; i < host->port_count; i++)
		if (host->ports[i]->is_tested && strcmp(host->ports[i]->name, like->name) == 0)
			return host->ports[i];
	return NULL;
}

static bool joins_two_rails(const struct pair *pair)
{
	return strcmp(pair->from->name, pair->to->name) != 0 &&
	       namesake(pair->from->host, pair->to) && namesake(pair->to->host, pair->from);
}

void groups_plan_first_pairs(struct cluster *cluster)
{
	size_t *places = xcalloc(cluster->host_count, sizeof(*places));

	/* Hosts without a port to test do not stand between neighbours. */
	for (size_t i = 1; i < cluster->port_count; i++) {
		const size_t host = cluster->ports[i]->host->index;
		const size_t previous = cluster->ports[i - 1]->host->index;

		places[host] = places[previous] + (host != previous);
	}
	cluster_for_each_pair(pair, cluster, OUTCOME_BIT(OUTCOME_UNTESTED)) {
		const size_t from = places[pair.from->host->index];
		const size_t to = places[pair.to->host->index];

		if (may_meet(&pair) &&
		    (from + 1 == to || to + 1 == from || !joins_two_rails(&pair)))
			*pair.outcome = OUTCOME_PENDING;
	}
	free(places);
}

void groups_plan_other_pairs(struct cluster *cluster)
{
	struct member *members = find_groups(cluster);

	cluster_for_each_pair(pair, cluster, OUTCOME_BIT(OUTCOME_UNTESTED))
		if (may_meet(&pair) && joins_two_rails(&pair) &&
		    group_of(members, pair.from) == group_of(members, pair.to))
			*pair.outcome = OUTCOME_PENDING;
	free(members);
}

static bool has_port_in(struct member *members, const struct host *host, size_t group)
{
	for (size_t i = 0; i < host->port_count; i++)
		if (host->ports[i]->is_tested && group_of(members, host->ports[i]) == group)
			return true;
	return false;
}

/*
 * Whether half or more of the ports of the same name are in another group, where the host has a
 * port too.
 */
static bool is_on_wrong_rail(const struct cluster *cluster, struct member *members,
			     const struct host_port *port)
{
	const size_t own = group_of(members, port);
	size_t with = 0, against = 0;

	for (size_t i = 0; members[own].size > 1 && i < cluster->host_count; i++) {
		const struct host_port *other = namesake(&cluster->hosts[i], port);
		const size_t group = other ? group_of(members, other) : own;

		with += other && group == own;
		against += group != own && has_port_in(members, port->host, group);
	}
	return against >= with && against;
}

static void report_crossed_rails(const struct cluster *cluster, struct member *members,
				 struct findings *findings)
{
	bool *crossed = xcalloc(cluster->host_count, sizeof(*crossed));
	const struct host_port *example = NULL;

	for (size_t i = 0; i < cluster->port_count; i++)
		if (is_on_wrong_rail(cluster, members, cluster->ports[i])) {
			example = example ?: cluster->ports[i];
			crossed[cluster->ports[i]->host->index] = true;
		}
	if (example)
		finding_evidence(
			findings_add_for_hosts(findings, rails_crossed, cluster, crossed),
			"%s %s does not reach %s of other hosts, but another of its ports does",
			example->host->name, example->name, example->name);
	free(crossed);
}

static void list_groups(const struct pair_set *set, struct member *members, struct finding *finding)
{
	const struct cluster *cluster = set->cluster;
	bool *hosts = xcalloc(cluster->host_count, sizeof(*hosts));
	size_t shown = 0;

	for (size_t group = 0; group < cluster->port_count && shown < GROUPS_SHOWN; group++) {
		const struct host_port *port = cluster->ports[group];
		struct text names = { 0 };

		if (members[group].parent != group || members[group].size == 1 ||
		    port->is_ethernet != set->first[0].from->is_ethernet)
			continue;
		for (size_t i = 0; i < cluster->host_count; i++)
			hosts[i] = has_port_in(members, &cluster->hosts[i], group);
		cluster_append_hosts(cluster, hosts, &names);
		finding_evidence(finding, "group %zu: %s of %s", ++shown, port->name, names.data);
		text_clear(&names);
	}
	free(hosts);
}

static bool has_known_route(const struct routes *routes, const struct pair *pair)
{
	struct route there, back;

	routes_trace(routes, pair->from, pair->to, &there);
	routes_trace(routes, pair->to, pair->from, &back);
	return there.end != ROUTE_UNKNOWN || back.end != ROUTE_UNKNOWN;
}

static struct finding_kind kind_of_rails(const struct pair_set *set)
{
	struct finding_kind kind = problem_kind(PROBLEM_RAILS_APART);
	const char *crosses = getenv("NCCL_CROSS_NIC");

	if (!set->first[0].from->is_ethernet)
		return problem_kind(PROBLEM_PREFIX_SHARED);
	kind.severity = crosses && strcmp(crosses, "0") == 0 ? SEVERITY_NOTE : SEVERITY_WARNING;
	return kind;
}

void groups_report(struct cluster *cluster, const struct routes *routes, struct findings *findings)
{
	struct member *members = find_groups(cluster);
	struct pair_set rails, apart;

	pair_set_init(&rails, cluster);
	pair_set_init(&apart, cluster);
	cluster_for_each_pair(pair, cluster, OUTCOMES_CUT_OFF) {
		const size_t from = group_of(members, pair.from);
		const size_t to = group_of(members, pair.to);

		if (from == to || members[from].size == 1 || members[to].size == 1)
			continue;
		if (has_port_in(members, pair.from->host, to) ||
		    has_port_in(members, pair.to->host, from))
			pair_set_take(&rails, &pair);
		else if (!has_known_route(routes, &pair))
			pair_set_take(&apart, &pair);
	}
	report_crossed_rails(cluster, members, findings);
	if (rails.count)
		list_groups(&rails, members,
			    pair_set_report(&rails, findings, kind_of_rails(&rails)));
	if (apart.count)
		list_groups(&apart, members, pair_set_report(&apart, findings, networks_apart));
	pair_set_clear(&apart);
	pair_set_clear(&rails);
	free(members);
}
