/* SPDX-License-Identifier: BSD-2-Clause */
#include "dsm/start/launcher.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/stream.h"
#include "base/timer.h"
#include "dsm/start/greeting.h"

#define PMI_LINE_SIZE 1024

struct launcher {
	const char *rank;
	const char *ranks;
	const char *job[3]; /* those that are set tell jobs apart; with none, PMI is asked */
};

/* An mpirun may start its helpers with srun, whose variables the ranks then inherit. */
static const struct launcher launchers[] = {
	{ "OMPI_COMM_WORLD_RANK",
	  "OMPI_COMM_WORLD_SIZE",
	  { "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
	    "OMPI_MCA_orte_precondition_transports" } },
	{ "PMI_RANK", "PMI_SIZE", { "PMI_JOBID" } },
	{ "SLURM_PROCID",
	  "SLURM_STEP_NUM_TASKS",
	  { "SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID" } },
};

static const struct launcher *find_launcher(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++)
		if (variable_text(launchers[i].rank) && variable_text(launchers[i].ranks))
			return &launchers[i];
	return NULL;
}

/* One exchange of version 1 of the process management interface: a line each way. */
static int pmi_ask(int fd, const char *request, char reply[PMI_LINE_SIZE], uint64_t deadline)
{
	int result = stream_send(fd, request, strlen(request), deadline);

	for (size_t length = 0; !result && length < PMI_LINE_SIZE; length++) {
		result = stream_receive(fd, &reply[length], 1, deadline);
		if (!result && reply[length] == '\n') {
			reply[length] = '\0';
			return 0;
		}
	}
	return result ?: -EPROTO;
}

/* MPICH's mpirun tells the job's name only so. If the program has MPI, the session is MPI's. */
static int pmi_name_job(uint64_t *job, uint64_t deadline)
{
	const bool owns_session = !dlsym(RTLD_DEFAULT, "MPI_Init");
	char reply[PMI_LINE_SIZE];
	uint64_t fd = SETTING_UNSET;
	struct error ignored;
	const char *name;

	if (variable_number("PMI_FD", INT32_MAX, &fd, &ignored) || fd == SETTING_UNSET)
		return -ENOENT;
	if (owns_session &&
	    pmi_ask(fd, "cmd=init pmi_version=1 pmi_subversion=1\n", reply, deadline))
		return -EPROTO;
	if (pmi_ask(fd, "cmd=get_my_kvsname\n", reply, deadline))
		return -EPROTO;
	name = strstr(reply, " kvsname=");
	if (!name)
		return -EPROTO;
	*job = hash_string(0, name);
	return owns_session ? pmi_ask(fd, "cmd=finalize\n", reply, deadline) : 0;
}

static int name_job(struct launch *launch, const struct launcher *launcher,
		    const struct settings *settings, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(launcher->job) && launcher->job[i]; i++) {
		const char *part = variable_text(launcher->job[i]);

		if (part)
			launch->job = hash_string(launch->job, part);
	}
	if (!launch->job && pmi_name_job(&launch->job, monotonic_now() + settings->start_timeout))
		return error_set(error, -EINVAL,
				 "the launcher that set %s does not name its job; set "
				 "SOFTIB_DSM_HOSTS to the host of rank 0",
				 launcher->rank);
	return 0;
}

static int ask_launcher(struct launch *launch, const struct launcher *launcher,
			const struct settings *settings, struct error *error)
{
	uint64_t rank = 0;
	uint64_t ranks = 0;

	if (variable_number(launcher->ranks, MAX_RANKS, &ranks, error) ||
	    variable_number(launcher->rank, MAX_RANKS, &rank, error))
		return -EINVAL;
	if (rank >= ranks)
		return error_set(error, -EINVAL, "%s is not below %s", launcher->rank,
				 launcher->ranks);
	launch->rank = rank;
	launch->ranks = ranks;
	return ranks == 1 || settings->hosts ? 0 : name_job(launch, launcher, settings, error);
}

static int take_place(struct launch *launch, const struct host_list *list, uint64_t rank,
		      struct error *error)
{
	if (rank == SETTING_UNSET && list->own_count != 1)
		return error_set(error, -EINVAL,
				 "SOFTIB_DSM_HOSTS names this host, %s, %u times; set "
				 "SOFTIB_DSM_RANK to say which rank this is",
				 launch->own_host, list->own_count);
	if (rank != SETTING_UNSET && rank >= list->count)
		return error_set(error, -EINVAL,
				 "SOFTIB_DSM_RANK must be below %u, the number of hosts in "
				 "SOFTIB_DSM_HOSTS",
				 list->count);
	launch->rank = rank == SETTING_UNSET ? list->own_place : rank;
	launch->ranks = list->count;
	return 0;
}

int launch_identify(struct launch *launch, const struct settings *settings, struct error *error)
{
	const struct launcher *launcher = find_launcher();
	struct host_list list = { 0 };

	*launch = (struct launch){ .ranks = 1 };
	gethostname(launch->own_host, sizeof(launch->own_host) - 1);
	if (settings->hosts && host_list_parse(settings->hosts, launch->own_host, &list, error))
		return error_set(error, -EINVAL, "SOFTIB_DSM_HOSTS: %s", error->text);
	memcpy(launch->root_host, list.first, sizeof(list.first));

	if (launcher && settings->rank == SETTING_UNSET)
		return ask_launcher(launch, launcher, settings, error);
	if (settings->hosts || settings->rank != SETTING_UNSET)
		return take_place(launch, &list, settings->rank, error);
	return 0;
}
