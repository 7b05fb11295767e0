/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/hosts/compare.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host_names.h"
#include "doctor/hosts/evidence.h"
#include "doctor/problems.h"
#include "ib/packet.h"

#define VALUES_SHOWN 4
#define MOST_NAMES_COMPARED 512
#define MTU_FACT "the MTU of "
#define ACTIVE_PORTS_FACT "the set of active ports"
#define MEMLOCK_FACT "ulimit -l"
#define KIB 1024

static const struct finding_kind host_unreachable = {
	"host-unreachable",
	SEVERITY_FAULT,
	PROBLEM_NODE_MISSING,
	"a host does not answer",
	"It is down or has hung, its name is wrong, or the launcher cannot log in without a "
	"password. Its pairs were not tested.",
	"Check that \"ssh HOST true\", or the same with your --launcher, works without a question. "
	"For a slow login, raise --timeout.",
};

static const struct finding_kind host_lost = {
	"host-lost",
	SEVERITY_FAULT,
	PROBLEM_NODE_MISSING,
	"a host stopped answering during the test",
	"It crashed or is overloaded, or its RDMA driver hangs. Its remaining pairs were not "
	"tested.",
	"Read dmesg there, and try ibv_devinfo.",
};

static const struct finding_kind hosts_differ = {
	"hosts-differ",
	SEVERITY_WARNING,
	PROBLEM_ADAPTERS_UNEVEN,
	"some hosts are unlike the others",
	"That may be meant. But the ranks of a job must agree on settings and versions, and it "
	"runs at the pace of its slowest link.",
	"Bring these hosts into line, or keep them out of jobs with the others.",
};

/* What is wrong with one host. Hosts with equal complaints share a finding. */
struct complaint {
	struct finding_kind kind; /* with no id if nothing is */
	struct error evidence;
};

static struct finding_kind kind_of_trouble(int code)
{
	switch (code) {
	case ELIBACC:
		return problem_kind(PROBLEM_LIBRARY_MISSING);
	case ENOMEM:
		return problem_kind(PROBLEM_MEMLOCK_LOW);
	case ENOENT:
		return problem_kind(PROBLEM_DEVICE_FILE_MISSING);
	case EACCES:
	case EPERM:
		return problem_kind(PROBLEM_DEVICE_FILE_DENIED);
	default:
		return problem_kind(PROBLEM_DEVICE_UNUSABLE);
	}
}

static bool is_active_elsewhere(const struct cluster *cluster, const struct host_port *port)
{
	size_t count = 0;

	for (size_t i = 0; i < cluster->port_count; i++)
		count += strcmp(cluster->ports[i]->name, port->name) == 0;
	return 2 * count >= cluster->host_count;
}

/* A port without a cable is normal, if the host has another and its like have none either. */
static const struct host_port *find_idle_port(const struct cluster *cluster,
					      const struct host *host)
{
	const struct host_port *idle = NULL;
	bool has_active = false;

	for (size_t i = 0; i < host->port_count; i++) {
		const struct host_port *port = host->ports[i];

		if (port->state == IBV_PORT_ACTIVE)
			has_active = true;
		else if (port->state != IBV_PORT_DOWN || is_active_elsewhere(cluster, port))
			return port;
		else
			idle = idle ?: port;
	}
	return has_active ? NULL : idle;
}

static void complain_of_ports(const struct cluster *cluster, const struct host *host,
			      struct complaint *complaint)
{
	const struct host_port *idle = find_idle_port(cluster, host);
	const char *memlock = host_fact(host, MEMLOCK_FACT) ?: "unlimited";

	if (!host->port_count) {
		complaint->kind = problem_kind(PROBLEM_NO_ADAPTER);
		complaint->kind.title = "libibverbs finds no device on a host";
		complaint->kind.cause =
			"It lacks an adapter, a driver, a provider or device files.";
		complaint->kind.fix = "Run \"softib doctor\" there, which tells these apart.";
		error_format(&complaint->evidence, "ibv_get_device_list returns nothing");
	} else if (idle && idle->state == IBV_PORT_DOWN) {
		complaint->kind = problem_kind(PROBLEM_PORT_DOWN);
		error_format(&complaint->evidence, "%s is Down", idle->name);
	} else if (idle) {
		complaint->kind = problem_kind(cluster->port_count ? PROBLEM_LINK_INACTIVE
								   : PROBLEM_SM_MISSING);
		error_format(&complaint->evidence, "%s has a link, but is not Active", idle->name);
	} else if (strcmp(memlock, "unlimited") != 0 &&
		   strtoull(memlock, NULL, 10) <= STARVING_MEMLOCK / KIB) {
		complaint->kind = problem_kind(PROBLEM_MEMLOCK_LOW);
		/* The batch system's limit may be another. */
		complaint->kind.severity = SEVERITY_WARNING;
		error_format(&complaint->evidence, "ulimit -l is %s under the launcher", memlock);
	}
}

static void complain(const struct cluster *cluster, const struct sessions *sessions,
		     const struct host *host, struct complaint *complaint)
{
	const enum session_state state = session_state(sessions, host->index);

	if (state == SESSION_UNFIT)
		return;
	if (state != SESSION_ALIVE) {
		complaint->kind = state == SESSION_LOST ? host_lost : host_unreachable;
		error_format(&complaint->evidence, "%s", session_trouble(sessions, host->index));
	} else if (host->trouble && host->trouble_code != EPROTONOSUPPORT) {
		complaint->kind = kind_of_trouble(host->trouble_code);
		error_format(&complaint->evidence, "%s", host->trouble);
		if (host->trouble_code == ENOMEM)
			error_format(&complaint->evidence, "%s, and ulimit -l is %s", host->trouble,
				     host_fact(host, MEMLOCK_FACT) ?: "unknown");
	} else if (host->port_count || !host->trouble) {
		complain_of_ports(cluster, host, complaint);
	}
}

static void report_skipped_hosts(const struct cluster *cluster, const struct sessions *sessions,
				 struct findings *findings)
{
	bool *skipped = xcalloc(cluster->host_count, sizeof(*skipped));
	const struct host *first = NULL;
	struct text names = { 0 };

	for (const struct host *host = cluster->hosts; host < cluster->hosts + cluster->host_count;
	     host++) {
		skipped[host->index] = session_state(sessions, host->index) == SESSION_UNFIT ||
				       host->trouble_code == EPROTONOSUPPORT;
		if (skipped[host->index] && !first)
			first = host;
	}
	cluster_append_hosts(cluster, skipped, &names);
	if (first && first->trouble)
		findings_skip(findings, "pairs", "on %s: %s", names.data, first->trouble);
	else if (first)
		findings_skip(findings, "pairs",
			      "on %s: %s; install softib on that host, and its own probe is used",
			      names.data, session_trouble(sessions, first->index));
	text_clear(&names);
	free(skipped);
}

/* The names that are known to be right are this host's, and those that have answered. */
static void suggest_name(const struct cluster *cluster, const struct sessions *sessions,
			 const bool *silent, struct finding *finding)
{
	const char **known = xcalloc(cluster->host_count + 1, sizeof(*known));
	char own[LISTED_HOST_SIZE] = "";
	char *meant = NULL;
	size_t count = 0;

	for (size_t i = 0; i < cluster->host_count; i++)
		if (session_state(sessions, i) != SESSION_UNREACHABLE)
			known[count++] = cluster->hosts[i].name;
	gethostname(own, sizeof(own) - 1);
	own[strcspn(own, ".")] = '\0';
	known[count++] = own;
	for (size_t i = 0; i < cluster->host_count && !meant; i++) {
		const char *typed = cluster->hosts[i].name;

		if (silent[i] && (meant = guess_host_name(typed, known, count)))
			finding_evidence(finding, "by %s, did you mean %s?", typed, meant);
	}
	free(meant);
	free(known);
}

void report_unfit_hosts(const struct cluster *cluster, const struct sessions *sessions,
			struct findings *findings)
{
	struct complaint *complaints = xcalloc(cluster->host_count, sizeof(*complaints));
	bool *alike = xcalloc(cluster->host_count, sizeof(*alike));

	for (size_t i = 0; i < cluster->host_count; i++)
		complain(cluster, sessions, &cluster->hosts[i], &complaints[i]);
	for (size_t i = 0; i < cluster->host_count; i++) {
		const struct complaint first = complaints[i];

		if (!first.kind.id)
			continue;
		for (size_t j = 0; j < cluster->host_count; j++) {
			alike[j] = complaints[j].kind.id == first.kind.id &&
				   strcmp(complaints[j].evidence.text, first.evidence.text) == 0;
			if (alike[j])
				complaints[j].kind.id = NULL;
		}

		struct finding *finding =
			findings_add_for_hosts(findings, first.kind, cluster, alike);

		finding_evidence(finding, "%s", first.evidence.text);

		/* A launcher that knows the hosts may have made a suggestion already. */
		if (session_state(sessions, i) == SESSION_UNREACHABLE &&
		    !strstr(first.evidence.text, "did you mean"))
			suggest_name(cluster, sessions, alike, finding);
	}
	report_skipped_hosts(cluster, sessions, findings);
	free(alike);
	free(complaints);
}

static void add_port_facts(struct host *host)
{
	struct text active = { 0 };
	char name[sizeof(host->ports[0]->name) + sizeof("the subnet prefix of ")];

	for (size_t i = 0; i < host->port_count; i++) {
		const struct host_port *port = host->ports[i];

		if (!port->is_tested)
			continue;
		text_printf(&active, "%s%s", active.length ? " " : "", port->name);
		snprintf(name, sizeof(name), MTU_FACT "%s", port->name);
		host_add_fact(host, name, "%u", ib_mtu_bytes(port->mtu));
		if (port->is_ethernet)
			continue;
		snprintf(name, sizeof(name), "the subnet prefix of %s", port->name);
		host_add_fact(host, name, "%#" PRIx64,
			      (uint64_t)be64toh(port->gid->gid.global.subnet_prefix));
	}
	if (active.length)
		host_add_fact(host, ACTIVE_PORTS_FACT, "%s", active.data);
	text_clear(&active);
}

/* Sorted by value, so that hosts that agree are neighbours. */
struct holder {
	const char *value;
	size_t host;
	size_t agreeing;
};

static int by_value(const void *left, const void *right)
{
	const struct holder *one = left, *other = right;

	if (one->agreeing != other->agreeing)
		return one->agreeing > other->agreeing ? -1 : 1;
	return strcmp(one->value, other->value);
}

/* Lists the hosts that have a say on @name, those with the commonest value first. */
static size_t find_holders(const struct cluster *cluster, const char *name, struct holder *holders)
{
	/* A host may well lack some device, but a variable or a library that it lacks matters. */
	const bool may_lack = strncmp(name, "the ", strlen("the ")) == 0;
	size_t count = 0;

	for (size_t i = 0; i < cluster->host_count; i++) {
		const char *value = host_fact(&cluster->hosts[i], name);

		if (value || (!may_lack && host_fact(&cluster->hosts[i], ACTIVE_PORTS_FACT)))
			holders[count++] = (struct holder){ value ?: "absent", i };
	}
	qsort(holders, count, sizeof(*holders), by_value);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && strcmp(holders[end].value, holders[first].value) == 0)
			end++;
		for (size_t i = first; i < end; i++)
			holders[i].agreeing = end - first;
	}
	qsort(holders, count, sizeof(*holders), by_value);
	return count;
}

static void choose_holders(const struct cluster *cluster, const struct holder *holders,
			   size_t count, bool *chosen)
{
	memset(chosen, 0, cluster->host_count * sizeof(*chosen));
	for (size_t i = 0; i < count; i++)
		chosen[holders[i].host] = true;
}

static void report_difference(const struct cluster *cluster, const char *name,
			      const struct holder *holders, size_t count, struct findings *findings)
{
	const bool is_mtu = strncmp(name, MTU_FACT, strlen(MTU_FACT)) == 0;
	bool *chosen = xcalloc(cluster->host_count, sizeof(*chosen));

	choose_holders(cluster, holders + holders->agreeing, count - holders->agreeing, chosen);

	struct finding *finding = findings_add_for_hosts(
		findings, is_mtu ? problem_kind(PROBLEM_MTU_MIXED) : hosts_differ, cluster, chosen);

	json_object_set_new(finding->details, "differs_in", json_escaped(name));
	for (size_t i = 0, shown = 0; i < count && shown++ < VALUES_SHOWN;
	     i += holders[i].agreeing) {
		struct text names = { 0 };

		choose_holders(cluster, &holders[i], holders[i].agreeing, chosen);
		cluster_append_hosts(cluster, chosen, &names);
		finding_evidence(finding, "%s is %s on %s", name, holders[i].value, names.data);
		text_clear(&names);
	}
	free(chosen);
}

static bool is_among(const char *const *names, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

void compare_hosts(struct cluster *cluster, struct findings *findings)
{
	struct host *const end = cluster->hosts + cluster->host_count;
	struct holder *holders = xcalloc(cluster->host_count, sizeof(*holders));
	const char *names[MOST_NAMES_COMPARED];
	size_t name_count = 0;

	for (struct host *host = cluster->hosts; host < end; host++) {
		add_port_facts(host);
		for (size_t i = 0; i < host->fact_count && name_count < MOST_NAMES_COMPARED; i++)
			if (!is_among(names, name_count, host->facts[i].name))
				names[name_count++] = host->facts[i].name;
	}
	for (size_t i = 0; i < name_count; i++) {
		const size_t count = find_holders(cluster, names[i], holders);

		if (holders->agreeing < count)
			report_difference(cluster, names[i], holders, count, findings);
	}
	free(holders);
}
