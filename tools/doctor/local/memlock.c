/* SPDX-License-Identifier: BSD-2-Clause */
/* The limit on locked memory. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "doctor/local/checks.h"

/* Below this a large job may not start. */
#define AMPLE_LIMIT (4ULL << 30)

#define LIMIT_LINE "Max locked memory"

static struct ibv_context *any_context(const struct machine *machine)
{
	const struct local_adapter *adapter;

	list_for_each(adapter, &machine->adapters, link) {
		if (adapter->context)
			return adapter->context;
	}
	return NULL;
}

/* Root is usually exempt, though not in a container, so only trying tells. */
static bool can_register(struct ibv_context *context, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *region = NULL;
	struct ibv_pd *domain;

	if (memory == MAP_FAILED)
		return false;
	domain = ibv_alloc_pd(context);
	if (domain)
		region = (ibv_reg_mr)(domain, memory, size, IBV_ACCESS_LOCAL_WRITE);
	if (region)
		ibv_dereg_mr(region);
	if (domain)
		ibv_dealloc_pd(domain);
	munmap(memory, size);
	return region;
}

void check_memlock(const struct machine *machine, struct findings *findings)
{
	struct ibv_context *context = any_context(machine);
	struct finding *finding;
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= AMPLE_LIMIT)
		return;
	finding = problem_add(findings, PROBLEM_MEMLOCK_LOW, "%s", machine->name);
	finding_evidence(finding, "\"ulimit -l\" is %llu KiB",
			 (unsigned long long)limit.rlim_cur / 1024);
	if (limit.rlim_max >= AMPLE_LIMIT)
		finding_fix(finding, "The hard limit allows more: put \"ulimit -l hard\" in the "
				     "job's script.");
	if (limit.rlim_cur > STARVING_MEMLOCK) {
		finding->kind.severity = SEVERITY_WARNING;
	} else if (context && can_register(context, limit.rlim_cur + sysconf(_SC_PAGESIZE))) {
		finding->kind.severity = SEVERITY_WARNING;
		finding_evidence(finding, "this user is exempt from it, but others are not");
	} else if (context) {
		finding_evidence(finding, "registering more than that fails");
	}
}

static bool starts_jobs(const char *program)
{
	static const char *const daemons[] = { "slurmd", "pbs_mom", "sge_execd", "sbatchd",
					       "condor_startd" };

	for (size_t i = 0; i < ARRAY_SIZE(daemons); i++)
		if (strcmp(program, daemons[i]) == 0)
			return true;
	return false;
}

static uint64_t hard_limit_of(const struct machine *machine, const char *pid)
{
	unsigned long long hard_limit;
	struct text limits = { 0 };
	const char *line;

	read_file(&limits, "%s/proc/%s/limits", machine->root, pid);
	line = strstr(text_string(&limits), LIMIT_LINE);
	if (!line || sscanf(line, LIMIT_LINE " %*s %llu", &hard_limit) != 1)
		hard_limit = UINT64_MAX;
	text_clear(&limits);
	return hard_limit;
}

void check_daemon_memlock(const struct machine *machine, struct findings *findings)
{
	struct directory processes = directory_list("%s/proc", machine->root);

	for (size_t i = 0; i < processes.count; i++) {
		const char *pid = directory_name(&processes, i);
		struct attribute program;
		struct finding *finding;
		uint64_t limit;

		if (!isdigit((unsigned char)pid[0]))
			continue;
		program = read_attribute("%s/proc/%s/comm", machine->root, pid);
		limit = starts_jobs(program.text) ? hard_limit_of(machine, pid) : UINT64_MAX;
		if (limit >= AMPLE_LIMIT)
			continue;
		finding = problem_add(findings, PROBLEM_MEMLOCK_LOW, "%s, %s (pid %s)",
				      machine->name, program.text, pid);
		finding->kind.severity = SEVERITY_WARNING;
		finding_evidence(finding, "the jobs that it starts can lock only %llu KiB",
				 (unsigned long long)limit / 1024);
		finding_fix(finding, "Give the unit of %s LimitMEMLOCK=infinity, and restart it.",
			    program.text);
	}
	directory_clear(&processes);
}
