/* SPDX-License-Identifier: BSD-2-Clause */
/* softib doctor. libraries.h says how it comes to start on a machine with no rdma-core. */
#include <unistd.h>

#include "base/program.h"
#include "doctor/conclude.h"
#include "doctor/examine.h"
#include "doctor/explain/explain.h"
#include "doctor/hosts/hosts.h"

/* The test of all pairs stands alone, and shares only the flags that shape the report. */
static int examine(const struct arguments *arguments, struct findings *findings,
		   struct error *error)
{
	static const char *const for_hosts[] = { "launcher", "timeout" };
	static const char *const for_others[] = { "only", "watch", "topology", "expect", "sysfs" };

	if (arguments_flag(arguments, "hosts")) {
		for (size_t i = 0; i < ARRAY_SIZE(for_others); i++)
			if (arguments_flag(arguments, for_others[i]))
				return error_set(error, -EINVAL, "--%s does not go with --hosts",
						 for_others[i]);
		return hosts_examine(arguments, findings, error);
	}
	for (size_t i = 0; i < ARRAY_SIZE(for_hosts); i++)
		if (arguments_flag(arguments, for_hosts[i]))
			return error_set(error, -EINVAL, "--%s needs --hosts", for_hosts[i]);
	return doctor_examine(arguments, findings, error);
}

static int run_doctor(const struct arguments *arguments, struct error *error)
{
	struct findings findings = { 0 };
	const int result =
		doctor_check_ignored(arguments, error) ?: examine(arguments, &findings, error);

	if (result) {
		findings_clear(&findings);
		return result;
	}
	return doctor_conclude(&findings, arguments);
}

static const struct subcommand doctor_subcommand = {
	.name = "doctor",
	.usage = "[--topology FILE | --hosts LIST] [OPTIONS]",
	.summary = "Find what is wrong with this host and its fabric, and say how to mend it",
	.details = "It changes nothing. The exit status is 1 if it finds a fault.\n"
		   "\n"
		   "Examples:\n"
		   "  softib doctor\n"
		   "  softib run -- softib doctor        # on the software fabric\n"
		   "  softib doctor --only host -v\n"
		   "  softib doctor explain job.log\n"
		   "  softib doctor --hosts 'node[01-64]'\n"
		   "  softib doctor --topology today.topo --expect plan.topo\n",
	.flags = {
		{ "only", "host|fabric", "check only this host, or only its fabrics" },
		{ "watch", "TIME", "how long to watch counters and the subnet manager (default 2s)" },
		{ "topology", "FILE", "check a file that ibnetdiscover wrote, not the live fabric" },
		{ "expect", "FILE", "compare the fabric, or that file, with the intended topology" },
		{ "sysfs", "DIR", "check a saved copy of /sys or of /sys/class/infiniband" },
		{ "node-name-map", "FILE", "name nodes by their GUIDs, as ibnetdiscover does" },
		{ "m-key", "KEY", "the M_Key, if the subnet manager has set one" },
		{ "hosts", "LIST", "test every pair of these hosts: node[1-4],gpu7, or a host file" },
		{ "launcher", "CMD", "how to run a shell on one of them (default ssh)" },
		{ "timeout", "TIME", "give one of them up if it is silent so long (default 20s)" },
		{ "ignore", "ID", "leave out the findings with this id; repeat it for more" },
		{ "json", NULL, "print one JSON object" },
		{ "verbose", NULL, "list every place, and each port's interface and GIDs", 'v' },
	},
	.run = run_doctor,
};

static int run_explain(const struct arguments *arguments, struct error *error)
{
	struct findings findings = { 0 };

	if (doctor_check_ignored(arguments, error))
		return -EINVAL;
	if (!arguments->count && isatty(STDIN_FILENO))
		fputs("Paste the log, and then press Ctrl-D.\n", stderr);

	surroundings_reader *look =
		arguments_flag(arguments, "log-only") ? NULL : doctor_look_around;
	const int result = explain_file(&findings, arguments->words[0], look, error);

	return result ?: doctor_conclude(&findings, arguments);
}

static const struct subcommand explain_subcommand = {
	.name = "doctor explain",
	.usage = "[FILE]",
	.summary = "Find the first real RDMA error in a job's log, and say what may have caused it",
	.details = "FILE is standard input by default. The exit status is 1 if it has an error.\n"
		   "On a host with an RDMA device, the state of the host and its fabric also\n"
		   "orders the causes, so run it where the job ran.\n"
		   "\n"
		   "Examples:\n"
		   "  softib doctor explain slurm-4711.out\n"
		   "  dmesg | softib doctor explain\n",
	.flags = {
		{ "log-only", NULL, "do not examine this host and its fabric" },
		{ "ignore", "ID", "leave out the findings with this id; repeat it for more" },
		{ "json", NULL, "print one JSON object" },
	},
	.most_words = 1,
	.run = run_explain,
};

int main(int argc, char **argv)
{
	static const struct subcommand *const subcommands[] = { &doctor_subcommand,
								&explain_subcommand, NULL };
	static const struct tool tool = { .name = "doctor", .subcommands = subcommands };

	return tool_main(&tool, argc, argv);
}
