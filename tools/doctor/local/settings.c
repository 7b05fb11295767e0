/* SPDX-License-Identifier: BSD-2-Clause */
/* The libraries' settings against the devices that exist. To know one more, add a row below. */
#include "doctor/local/settings.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/timer.h"
#include "base/units.h"
#include "doctor/local/checks.h"

#define ACK_TIMEOUT_UNIT_NS 4096ULL
#define LARGEST_TIMEOUT_CODE 31
#define MOST_RETRIES 7

/* The wait for one acknowledgement that congestion often exceeds, and a loaded fabric always. */
#define SHORT_TIMEOUT (30 * NS_PER_MS)
#define HOPELESS_TIMEOUT (2 * NS_PER_MS)

struct job {
	const struct machine *machine;
	struct findings *findings;
	const struct setting *setting;
	const char *selector; /* the setting that says which ports this one's library uses */
};

static struct finding *report(const struct job *job, enum problem problem)
{
	return problem_at_setting(job->findings, problem, job->machine, job->setting);
}

/* False for "auto" and the like, which are the library's to judge. */
static bool read_number(const struct job *job, uint64_t *number)
{
	return parse_number(job->setting->value, UINT32_MAX, number, NULL) == 0;
}

/* A list such as "^mlx5_0:1,mlx5_2". NCCL's names are prefixes, unless "=" comes first. */
struct device_list {
	bool excludes;
	bool by_prefix;
	char *copy;
	char *rest;
};

static struct device_list device_list_start(const struct setting *setting)
{
	const char *value = setting->value;
	struct device_list list = { .excludes = *value == '^' };

	value += list.excludes;
	list.by_prefix = strncmp(setting->name, "NCCL_", strlen("NCCL_")) == 0 && *value != '=';
	list.rest = list.copy = xstrdup(value + (*value == '='));
	return list;
}

static char *device_list_next(struct device_list *list)
{
	char *entry;

	while ((entry = strsep(&list->rest, ",")))
		if (*(entry = trim(entry)))
			return entry;
	return NULL;
}

static bool entry_names(const struct device_list *list, const char *entry,
			const struct local_port *port)
{
	const size_t length = strcspn(entry, ":");
	char *pattern = xasprintf("%.*s%s", (int)length, entry, list->by_prefix ? "*" : "");
	const unsigned long number = entry[length] ? strtoul(entry + length + 1, NULL, 10) : 0;
	const bool matches =
		strcmp(entry, "all") == 0 || (fnmatch(pattern, port->adapter->name, 0) == 0 &&
					      (!number || number == port->number));

	free(pattern);
	return matches;
}

static bool list_selects(const struct setting *setting, const struct local_port *port)
{
	struct device_list list = device_list_start(setting);
	bool is_named = false;
	const char *entry;

	while ((entry = device_list_next(&list)))
		is_named |= entry_names(&list, entry, port);
	free(list.copy);
	return is_named != list.excludes;
}

static bool job_uses(const struct job *job, const struct local_port *port)
{
	struct setting selector;

	return port->state == IBV_PORT_ACTIVE &&
	       (!job->selector || !setting_find(job->machine, job->selector, &selector) ||
		list_selects(&selector, port));
}

/* Why @entry is of no use, or NULL. */
static const char *judge_entry(const struct job *job, const struct device_list *list,
			       const char *entry)
{
	const bool is_ucx = strncmp(job->setting->name, "UCX_", strlen("UCX_")) == 0;
	const char *flaw = "is not on this host";
	const struct local_port *port;

	if (is_ucx && machine_has_interface(job->machine, entry))
		return NULL;
	list_for_each(port, &job->machine->ports, link) {
		if (!entry_names(list, entry, port))
			continue;
		if (port->state == IBV_PORT_ACTIVE)
			return NULL;
		flaw = "is not Active";
	}
	return flaw;
}

static void check_device_list(const struct job *job)
{
	struct device_list list = device_list_start(job->setting);
	struct finding *finding = NULL;
	const struct local_port *port;
	bool selects_any = false;
	struct text active = { 0 };
	const char *entry;

	list_for_each(port, &job->machine->ports, link)
		selects_any |= port->state == IBV_PORT_ACTIVE && list_selects(job->setting, port);
	while (!list.excludes && (entry = device_list_next(&list))) {
		const char *flaw = judge_entry(job, &list, entry);

		if (flaw)
			finding_evidence(finding = finding ?: report(job, PROBLEM_SETTING_DEVICE),
					 "%s %s", entry, flaw);
	}
	if (!finding && !selects_any) {
		finding = report(job, PROBLEM_SETTING_NO_RDMA);
		finding_evidence(finding, "it leaves no active RDMA port");
	}
	if (finding) {
		machine_name_active_ports(job->machine, &active);
		finding_fix(finding, "Remove the setting, or choose from the active ports: %s",
			    active.data);
		if (selects_any)
			finding->kind.severity = SEVERITY_WARNING;
	}
	text_clear(&active);
	free(list.copy);
}

static void check_interface(const struct job *job)
{
	if (!machine_has_interface(job->machine, job->setting->value))
		finding_evidence(report(job, PROBLEM_SETTING_DEVICE), "there is no such interface");
}

void advise_gid(struct finding *finding, unsigned int index)
{
	finding_fix(
		finding,
		"Use index %u: NCCL_IB_GID_INDEX=%u, UCX_IB_GID_INDEX=%u, or -x %u for perftest.",
		index, index, index, index);
}

static void check_gid_on(const struct job *job, const struct local_port *port, unsigned int index)
{
	const struct local_gid *routable = local_port_routable_gid(port);
	const struct local_gid *gid = local_port_gid(port, index);
	struct finding *finding;

	if (gid && (!routable || (gid->is_roce_v2 && !IN6_IS_ADDR_LINKLOCAL(&gid->address))))
		return;
	finding = report(job, PROBLEM_SETTING_GID);
	if (gid)
		finding_evidence(finding, "on %s that is %s, which no router forwards", port->name,
				 local_gid_text(port, gid).text);
	else
		finding_evidence(finding, "on %s that entry is empty", port->name);
	if (routable)
		finding_fix(finding, "Set %s=%u, which is %s.", job->setting->name, routable->index,
			    local_gid_text(port, routable).text);
	if (gid && !machine_routes_by(job->machine, routable->interface.text))
		finding->kind.severity = SEVERITY_WARNING;
}

/* On InfiniBand a GID is used only between subnets, so a wrong index does no harm there. */
static void check_gid_index(const struct job *job)
{
	const struct local_port *port;
	uint64_t index;

	list_for_each(port, &job->machine->ports, link) {
		if (job_uses(job, port) && port->is_ethernet && read_number(job, &index))
			check_gid_on(job, port, index);
	}
}

void advise_pkey(struct finding *finding, uint16_t pkey, unsigned int index)
{
	finding_fix(finding,
		    "Select it with NCCL_IB_PKEY=%u, UCX_IB_PKEY=0x%04x or --pkey_index=%u, or put "
		    "that partition first (indx0 in OpenSM's partitions.conf).",
		    index, pkey & PKEY_PARTITION, index);
}

static bool holds_pkey(const struct local_port *port, uint64_t number, bool is_index)
{
	for (size_t i = 0; i < port->pkey_count; i++) {
		const uint16_t partition = port->pkeys[i] & PKEY_PARTITION;

		if (partition && (is_index ? i == number : partition == (number & PKEY_PARTITION)))
			return true;
	}
	return false;
}

static void check_pkey(const struct job *job, bool is_index)
{
	const struct local_port *port;
	uint64_t number;

	if (!read_number(job, &number) || !number)
		return;
	list_for_each(port, &job->machine->ports, link) {
		if (job_uses(job, port) && !port->is_ethernet &&
		    !holds_pkey(port, number, is_index))
			finding_evidence(report(job, PROBLEM_SETTING_PKEY),
					 "%s has no %s; -v lists its keys", port->name,
					 is_index ? "key at that index" : "such key");
	}
}

static void check_pkey_index(const struct job *job)
{
	check_pkey(job, true);
}

static void check_pkey_value(const struct job *job)
{
	check_pkey(job, false);
}

/* UCX takes bytes, and Open MPI the code of enum ibv_mtu. */
static void check_mtu(const struct job *job)
{
	const struct local_port *port;
	uint64_t mtu;

	if (!read_number(job, &mtu))
		return;
	if (mtu <= IBV_MTU_4096)
		mtu = ib_mtu_bytes(mtu);
	list_for_each(port, &job->machine->ports, link) {
		if (job_uses(job, port) && port->mtu && mtu > port->mtu)
			finding_evidence(report(job, PROBLEM_SETTING_MTU), "the MTU of %s is %u",
					 port->name, port->mtu);
	}
}

static void judge_timeout(const struct job *job, uint64_t wait, const char *better)
{
	struct finding *finding;

	if (!wait || wait >= SHORT_TIMEOUT)
		return;
	finding = report(job, PROBLEM_SETTING_TIMEOUT);
	finding_evidence(finding, "each attempt waits only %.3g ms", (double)wait / NS_PER_MS);
	finding_fix(finding, "Remove the setting, or raise it to %s.", better);
	if (wait < HOPELESS_TIMEOUT)
		finding->kind.severity = SEVERITY_FAULT;
}

static void check_timeout_code(const struct job *job)
{
	uint64_t code;

	if (read_number(job, &code) && code && code <= LARGEST_TIMEOUT_CODE)
		judge_timeout(job, ACK_TIMEOUT_UNIT_NS << code, "20, which is 4.3 s");
}

static void check_timeout(const struct job *job)
{
	uint64_t wait;

	if (parse_duration(job->setting->value, &wait, NULL) == 0)
		judge_timeout(job, wait, "1s");
}

static void check_retries(const struct job *job)
{
	uint64_t count;

	if (read_number(job, &count) && count < MOST_RETRIES / 2)
		finding_evidence(report(job, PROBLEM_SETTING_TIMEOUT),
				 "it allows %u retries; the usual number is 7",
				 (unsigned int)count);
}

static void check_rnr_retries(const struct job *job)
{
	uint64_t count;

	if (read_number(job, &count) && count < MOST_RETRIES)
		finding_evidence(report(job, PROBLEM_SETTING_RNR),
				 "it allows %u retries; 7 means no limit", (unsigned int)count);
}

static void check_rnr_timer(const struct job *job)
{
	uint64_t code;

	if (read_number(job, &code) && code == 0)
		finding_evidence(report(job, PROBLEM_SETTING_RNR), "0 is 655 ms; 12 is 0.64 ms");
}

static void check_disabled(const struct job *job)
{
	uint64_t is_disabled;

	if (read_number(job, &is_disabled) && is_disabled)
		finding_evidence(report(job, PROBLEM_SETTING_NO_RDMA), "NCCL will use sockets");
}

/* Whether a list such as "rc,sm" or "^tcp" admits a transport that matches one of @patterns. */
static bool admits(const char *value, const char *const *patterns)
{
	const bool excludes = value[0] == '^';
	char *copy = xstrdup(value + excludes);
	bool is_named = false;
	char *rest = copy;
	char *word;

	while ((word = strsep(&rest, ",:; ")))
		for (const char *const *pattern = patterns; *pattern; pattern++)
			is_named |= fnmatch(*pattern, word, FNM_CASEFOLD) == 0;
	free(copy);
	return is_named != excludes;
}

static void check_transports(const struct job *job)
{
	static const char *const rdma[] = { "all", "ib",  "rc*",  "ud",	  "ud_*", "dc*",
					    "srd", "ofi", "ofa",  "dapl", "tmi",  "verbs",
					    "mlx", "ucx", "psm*", "efa",  "opx",  NULL };
	static const char *const network[] = { "tcp", "sockets", "udp", NULL };

	if (job->setting->value[0] != '^' && !admits(job->setting->value, rdma) &&
	    admits(job->setting->value, network))
		finding_evidence(report(job, PROBLEM_SETTING_NO_RDMA),
				 "it names no RDMA transport");
}

static bool component_allowed(const struct job *job, const char *framework, const char *component)
{
	struct setting setting;

	return !setting_find(job->machine, framework, &setting) ||
	       admits(setting.value, (const char *const[]){ component, NULL });
}

/* Open MPI reaches RDMA by UCX, by a matching transport under cm, or by one of ob1's. */
static void check_components(const struct job *job)
{
	struct finding *finding;

	if (component_allowed(job, "OMPI_MCA_pml", "ucx") ||
	    (component_allowed(job, "OMPI_MCA_pml", "cm") &&
	     component_allowed(job, "OMPI_MCA_mtl", "ofi")) ||
	    component_allowed(job, "OMPI_MCA_btl", "openib") ||
	    component_allowed(job, "OMPI_MCA_btl", "uct") ||
	    component_allowed(job, "OMPI_MCA_btl", "ofi"))
		return;
	finding = report(job, PROBLEM_SETTING_NO_RDMA);
	finding_evidence(finding, "with its btl and mtl settings, Open MPI has no way to verbs");
	finding_fix(finding, "Set OMPI_MCA_pml=ucx.");
}

#define NCCL_PORTS "NCCL_IB_HCA"
#define UCX_PORTS "UCX_NET_DEVICES"
#define OPENIB_PORTS "OMPI_MCA_btl_openib_if_include"
#define NVSHMEM_PORTS "NVSHMEM_HCA_LIST"

static const struct rule {
	const char *name;
	void (*check)(const struct job *job);
	const char *selector;
} rules[] = {
	{ NCCL_PORTS, check_device_list },
	{ "NCCL_IB_DISABLE", check_disabled },
	{ "NCCL_IB_GID_INDEX", check_gid_index, NCCL_PORTS },
	{ "NCCL_IB_PKEY", check_pkey_index, NCCL_PORTS },
	{ "NCCL_IB_TIMEOUT", check_timeout_code },
	{ "NCCL_IB_RETRY_CNT", check_retries },
	{ NVSHMEM_PORTS, check_device_list },
	{ "NVSHMEM_IB_GID_INDEX", check_gid_index, NVSHMEM_PORTS },

	{ UCX_PORTS, check_device_list },
	{ "UCX_TLS", check_transports },
	{ "UCX_IB_GID_INDEX", check_gid_index, UCX_PORTS },
	{ "UCX_IB_PKEY", check_pkey_value, UCX_PORTS },
	{ "UCX_IB_PATH_MTU", check_mtu, UCX_PORTS },
	{ "UCX_RC_PATH_MTU", check_mtu, UCX_PORTS },
	{ "UCX_RC_TIMEOUT", check_timeout },
	{ "UCX_RC_RETRY_COUNT", check_retries },
	{ "UCX_RC_RNR_RETRY_COUNT", check_rnr_retries },

	{ OPENIB_PORTS, check_device_list },
	{ "OMPI_MCA_pml", check_components },
	{ "OMPI_MCA_btl_openib_gid_index", check_gid_index, OPENIB_PORTS },
	{ "OMPI_MCA_btl_openib_pkey", check_pkey_value, OPENIB_PORTS },
	{ "OMPI_MCA_btl_openib_mtu", check_mtu, OPENIB_PORTS },
	{ "OMPI_MCA_btl_openib_ib_timeout", check_timeout_code },
	{ "OMPI_MCA_btl_openib_ib_retry_count", check_retries },
	{ "OMPI_MCA_btl_openib_ib_rnr_retry", check_rnr_retries },
	{ "OMPI_MCA_btl_openib_ib_min_rnr_timer", check_rnr_timer },

	{ "I_MPI_OFA_ADAPTER_NAME", check_device_list },
	{ "I_MPI_FABRICS", check_transports },
	{ "I_MPI_FABRICS_LIST", check_transports },
	{ "I_MPI_OFI_PROVIDER", check_transports },
	{ "FI_PROVIDER", check_transports },
	{ "FI_VERBS_IFACE", check_interface },
	{ "FI_VERBS_GID_IDX", check_gid_index },
};

void check_settings(const struct machine *machine, struct findings *findings)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		struct setting setting;
		const struct job job = { machine, findings, &setting, rules[i].selector };

		if (setting_find(machine, rules[i].name, &setting))
			rules[i].check(&job);
	}
}

bool settings_choose_gid(const struct machine *machine)
{
	struct setting setting;

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (rules[i].check == check_gid_index &&
		    setting_find(machine, rules[i].name, &setting))
			return true;
	return false;
}

static bool is_first_pkey(const struct machine *machine, uint64_t pkey)
{
	const struct local_port *port;

	list_for_each(port, &machine->ports, link) {
		if (!port->is_ethernet && port->pkey_count &&
		    (port->pkeys[0] & PKEY_PARTITION) == (pkey & PKEY_PARTITION))
			return true;
	}
	return false;
}

bool settings_choose_pkey(const struct machine *machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		const bool is_index = rules[i].check == check_pkey_index;
		struct setting setting;
		uint64_t number;

		if ((!is_index && rules[i].check != check_pkey_value) ||
		    !setting_find(machine, rules[i].name, &setting))
			continue;
		/* With "auto", UCX looks for a key of which the port is a full member. */
		if (parse_number(setting.value, UINT16_MAX, &number, NULL) ||
		    (number && (is_index || !is_first_pkey(machine, number))))
			return true;
	}
	return false;
}

struct finding *report_rails_apart(const struct machine *machine, struct findings *findings)
{
	struct finding *finding;
	struct setting crossing;

	if (!setting_find(machine, "NCCL_CROSS_NIC", &crossing))
		return problem_add(findings, PROBLEM_RAILS_APART, "%s", machine->name);
	if (strcmp(crossing.value, "0") == 0)
		return NULL;
	finding = problem_at_setting(findings, PROBLEM_RAILS_APART, machine, &crossing);
	finding->kind.severity = SEVERITY_WARNING;
	return finding;
}
