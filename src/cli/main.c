/* SPDX-License-Identifier: BSD-2-Clause */
/* The softib command. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/suggest.h"
#include "cli/subcommands.h"
#include "cli/tools.h"
#include "daemon/launch.h"

static const struct subcommand *const subcommands[] = {
	&run_subcommand,   &up_subcommand,	&down_subcommand, &status_subcommand,
	&nodes_subcommand, &addr_subcommand,	&log_subcommand,  &trace_subcommand,
	&link_subcommand,  &node_subcommand,	&sm_subcommand,	  &reset_subcommand,
	&sysfs_subcommand, &capture_subcommand, &sim_subcommand,
};

static void print_overview(FILE *stream)
{
	fputs("Usage: softib COMMAND [ARGUMENTS]\n"
	      "\n"
	      "An InfiniBand and RoCE fabric in software, for unmodified RDMA programs.\n"
	      "\n"
	      "Commands:\n",
	      stream);
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		fprintf(stream, "  %-10s%s\n", subcommands[i]->name, subcommands[i]->summary);
	fputs("\nTools, for real fabrics and under \"softib run\":\n", stream);
	print_tools(stream);
	fputs("\n"
	      "Examples:\n"
	      "  softib run -- ibv_devinfo\n"
	      "  softib up fat-tree:4\n"
	      "  softib run --node node1 -- ibv_rc_pingpong &\n"
	      "  softib run --node node9 -- ibv_rc_pingpong node1\n"
	      "  softib link node9 state=down\n"
	      "  softib log\n"
	      "  softib down\n"
	      "\n"
	      "\"softib COMMAND --help\" says more, and \"softib --version\" gives the version.\n"
	      "SOFTIB_FABRIC names a fabric's directory, so that several can run side by side.\n"
	      "Exit status: 0 fine, 1 it failed, 2 wrong usage or unreadable input.\n",
	      stream);
}

/* What other programs call these commands. By its letters, "stop" is nearest to "top". */
static const char *usual_meaning(const char *name)
{
	if (strcmp(name, "start") == 0)
		return up_subcommand.name;
	return strcmp(name, "stop") == 0 ? down_subcommand.name : name;
}

static const struct subcommand *find_subcommand(const char *name, struct error *error)
{
	struct suggestion suggestion = { .typed = usual_meaning(name) };
	char *program;

	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++) {
		if (strcmp(subcommands[i]->name, name) == 0)
			return subcommands[i];
		suggestion_offer(&suggestion, subcommands[i]->name);
	}
	offer_tools(&suggestion);
	program = launch_find_program(name, getenv("PATH") ?: "");
	if (program && !suggestion.best)
		error_format(error, "there is no command %s; did you mean \"softib run -- %s\"?",
			     name, name);
	else
		error_format(error, "there is no %s %s%s", name[0] == '-' ? "option" : "command",
			     name, suggestion.best ? suggestion.hint : "; see \"softib --help\"");
	free(program);
	return NULL;
}

/* Under another "softib run", the preload library would keep our children on its node. */
static void leave_node(void)
{
	void (*leave)(void) = dlsym(RTLD_DEFAULT, "softib_leave_node");

	if (leave)
		leave();
}

static int run_named(const char *name, int argc, char **argv, struct error *error)
{
	const struct subcommand *subcommand;

	if (is_tool(name))
		return hand_over_to_tool(name, argc, argv, error);
	leave_node();
	subcommand = find_subcommand(name, error);
	return subcommand ? subcommand_run(subcommand, argc, argv, error) : -EINVAL;
}

static int dispatch(int argc, char **argv, struct error *error)
{
	const char *first = argc > 1 ? argv[1] : NULL;

	if (!first) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
		puts("softib " SOFTIB_VERSION);
		return EXIT_SUCCESS;
	}
	if (strcmp(first, "help") == 0 && argc > 3 && is_tool(argv[2]))
		return run_named(argv[2], 2, (char *[]){ argv[3], "--help" }, error);
	if (strcmp(first, "help") == 0 && argc > 2)
		return run_named(argv[2], 1, (char *[]){ "--help" }, error);
	if (strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 ||
	    strcmp(first, "-h") == 0) {
		print_overview(stdout);
		return EXIT_SUCCESS;
	}
	return run_named(first, argc - 2, argv + 2, error);
}

/* So that no socket takes such a number. A program that is run still finds the stream closed. */
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	struct error error = { "" };
	int result;

	fill_closed_streams();
	result = dispatch(argc, argv, &error);
	return result < 0 ? report_failure(result, &error) : result;
}
