/* SPDX-License-Identifier: BSD-2-Clause */
#include "cli/launchers.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/pretence.h"
#include "daemon/launch.h"

#define SSH_PROGRAM "bin/softib-ssh"
#define SSH_DIRECTORY "libexec/softib" /* holds softib-ssh under the name ssh */
#define SBIN_DIRECTORY "/usr/sbin"
#define DAPL_INTERFACE_VARIABLE "DAPL_SCM_NETDEV"
#define DAPL_INTERFACE "ib0"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static bool any_is_set(const char *const names[])
{
	while (*names && !getenv(*names))
		names++;
	return *names != NULL;
}

static void point_mpi_at(const char *ssh)
{
	if (!any_is_set(NAMES("OMPI_MCA_plm_rsh_agent", "OMPI_MCA_orte_rsh_agent",
			      "OMPI_MCA_plm_ssh_agent", "PRTE_MCA_plm_ssh_agent",
			      "PRTE_MCA_plm_rsh_agent"))) {
		setenv("OMPI_MCA_plm_rsh_agent", ssh, false);
		setenv("PRTE_MCA_plm_ssh_agent", ssh, false);
	}
	if (!any_is_set(NAMES("HYDRA_LAUNCHER", "HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP",
			      "HYDRA_BOOTSTRAP_EXEC"))) {
		setenv("HYDRA_LAUNCHER", "ssh", false);
		setenv("HYDRA_LAUNCHER_EXEC", ssh, false);
	}
}

static bool user_has_open_mpi_settings(void)
{
	char *file = xasprintf("%s/.openmpi/mca-params.conf", getenv("HOME") ?: "");
	const bool has_file = access(file, F_OK) == 0;

	free(file);
	return has_file || any_is_set(NAMES("OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_mtl"));
}

/*
 * Left alone, Open MPI would use TCP between nodes: it takes UCX only for adapters named mlx*, and
 * Debian's settings turn UCX off. An empty list allows every component.
 */
static void let_open_mpi_use_the_fabric(void)
{
	if (!any_is_set(NAMES("OMPI_MCA_pml_ucx_devices", "OMPI_MCA_osc_ucx_devices")))
		setenv("OMPI_MCA_opal_common_ucx_devices", "any", false);
	if (user_has_open_mpi_settings())
		return;
	setenv("OMPI_MCA_pml", "", false);
	setenv("OMPI_MCA_osc", "", false);
}

/* Open MPI would bind the first rank of every node to core 0, and here that is one core. */
static void keep_ranks_unbound(void)
{
	if (any_is_set(NAMES("OMPI_MCA_hwloc_base_binding_policy",
			     "PRTE_MCA_hwloc_default_binding_policy")))
		return;
	setenv("OMPI_MCA_hwloc_base_binding_policy", "none", false);
	setenv("PRTE_MCA_hwloc_default_binding_policy", "none", false);
}

/* pdsh, like many scripts, runs whatever is called ssh. */
static void put_first_on_path(const char *directory)
{
	const char *path = getenv("PATH");

	if (!path || strstr(path, directory) || strchr(directory, ':'))
		return;

	char *longer = xasprintf("%s:%s", directory, path);

	setenv("PATH", longer, true);
	free(longer);
}

/* Debian keeps ibstat and the other diagnostics there, and only root has it on PATH. */
static void put_sbin_on_path(void)
{
	const char *path = getenv("PATH");
	char *padded = xasprintf(":%s:", path ?: "");

	if (path && !strstr(padded, ":" SBIN_DIRECTORY ":")) {
		char *longer = xasprintf("%s:" SBIN_DIRECTORY, path);

		setenv("PATH", longer, true);
		free(longer);
	}
	free(padded);
}

/*
 * DAPL's socket provider would sooner listen on Ethernet than on ib0, but the machine's Ethernet
 * address is every node's. Where there is no ib0 it finds roce0 by itself.
 */
static void point_dapl_at(struct remote *remote, const char *node)
{
	const char *inherited = getenv(DAPL_INTERFACE_VARIABLE);
	struct error ignored;

	setenv("DAT_OVERRIDE", DAPL_REGISTRY_PATH, false);
	if (remote_ask(remote, WORDS("has-interface", node, DAPL_INTERFACE), NULL, &ignored) > 0)
		setenv(DAPL_INTERFACE_VARIABLE, DAPL_INTERFACE, false);
	else if (inherited && strcmp(inherited, DAPL_INTERFACE) == 0)
		unsetenv(DAPL_INTERFACE_VARIABLE);
}

void launchers_set_defaults(struct remote *remote, const char *node)
{
	char *ssh = program_own_file(SSH_PROGRAM, NULL);
	char *directory = program_own_file(SSH_DIRECTORY, NULL);

	/* Open MPI splits its setting at these. It then finds the ssh on PATH. */
	if (ssh && !strpbrk(ssh, " :"))
		point_mpi_at(ssh);
	if (directory)
		put_first_on_path(directory);
	put_sbin_on_path();
	let_open_mpi_use_the_fabric();
	keep_ranks_unbound();
	setenv("PDSH_RCMD_TYPE", "ssh", false);
	point_dapl_at(remote, node);
	free(directory);
	free(ssh);
}
