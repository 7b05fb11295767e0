/* SPDX-License-Identifier: BSD-2-Clause */
/* "softib run" and "softib trace". */
#include "cli/run.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/bypass.h"
#include "cli/child.h"
#include "cli/launchers.h"
#include "cli/start.h"
#include "cli/subcommands.h"
#include "daemon/launch.h"
#include "daemon/namespace.h"

static int make_private_directory(struct remote *remote, struct error *error)
{
	const char *parent = getenv("TMPDIR");
	char *directory;
	int status = 0;

	if (!parent || access(parent, W_OK | X_OK) < 0)
		parent = "/tmp";
	directory = xasprintf("%s/softib-XXXXXX", parent);
	if (!mkdtemp(directory))
		status = error_set(error, -EIO, "cannot make a directory in %s: %m; set TMPDIR",
				   parent);
	remote_init(remote, directory);
	free(directory);
	return status;
}

static int enter_namespaces(struct remote *remote, const char *node, struct error *error)
{
	int fds[CONTROL_MAX_FDS] = { -1, -1 };
	int status = remote_await_network(remote, node, fds, error);
	const struct namespaces namespaces = { fds[0], fds[1] };

	status = status ?: namespace_enter(&namespaces, error);
	if (!status)
		namespace_adapt_mounts(&namespaces);
	control_close_fds(fds);
	return status;
}

/* Begins this run's session, and sets the environment that puts a program on its node. */
static int join(struct remote *remote, const struct arguments *arguments, struct error *error)
{
	const char *inherited = arguments->setting_count ? NULL : getenv(NODE_VARIABLE);
	const char *node = arguments_flag(arguments, "node") ?: inherited ?: "";
	struct start start = {
		.arguments = arguments,
		.transient = true,
		.greeting = WORDS("begin-run", node),
	};
	long has_namespaces = start_or_join(remote, &start, error);
	long status = MIN(has_namespaces, 0);

	if (!status && start.started)
		status = remote_await_sm(remote, error);
	if (!status && has_namespaces)
		status = enter_namespaces(remote, text_string(&start.answer), error);
	if (!status)
		status = launch_join_fabric(remote->directory, text_string(&start.answer), error);
	if (!status)
		launchers_set_defaults(remote, text_string(&start.answer));
	text_clear(&start.answer);
	return status;
}

/* If the fabric ends with this run, it is gone by the time that this returns. */
static void leave(struct remote *remote)
{
	long ends = remote_ask(remote, WORDS("end-run"), NULL, NULL);

	if (ends > 0)
		remote_await_end(remote);
	else if (ends < 0)
		remote_disconnect(remote);
}

/* Explains a failure, and holds the program to --expect-traffic. */
static int judge(struct remote *remote, const struct arguments *arguments, int wait_status,
		 struct error *error)
{
	bool expects_traffic = arguments_flag(arguments, "expect-traffic");
	struct text explanation = { 0 };
	long packets = remote_ask(remote, WORDS("report-run", wait_status ? "explain" : NULL),
				  &explanation, error);

	write_fully(STDERR_FILENO, explanation.data, explanation.length);
	text_clear(&explanation);
	if (wait_status && packets < 0)
		report_failure(packets, error);
	if (wait_status || !expects_traffic || packets > 0)
		return 0;
	if (packets < 0)
		return packets;
	return error_set(error, -ENODATA,
			 "%s sent nothing on the fabric, and --expect-traffic was given; "
			 "it may have skipped its RDMA tests",
			 arguments->words[0]);
}

/* Returns the program's wait status. */
static int run_in_session(struct remote *remote, const struct arguments *arguments,
			  char *const program[], const struct observer *observer,
			  struct error *error)
{
	int wait_status;
	int status;

	remote->output_fd = STDERR_FILENO;
	status = observer->begin ? observer->begin(remote, arguments, error) : 0;
	if (status)
		return status;
	warn_of_bypass(program[0]);
	wait_status = child_run(program, remote, error);
	if (wait_status < 0)
		return wait_status;
	status = observer->end ? observer->end(remote, error) : 0;
	return status ?: judge(remote, arguments, wait_status, error) ?: wait_status;
}

int run_observed(const struct arguments *arguments, char *const program[],
		 const struct observer *observer, struct error *error)
{
	bool is_private = arguments->setting_count > 0;
	struct remote remote;
	int result = 0;

	if (is_private)
		result = make_private_directory(&remote, error);
	else
		remote_init(&remote, NULL);
	if (!result)
		result = join(&remote, arguments, error)
				 ?: run_in_session(&remote, arguments, program, observer, error);
	leave(&remote);
	if (is_private && remote.socket < 0) {
		/*
		 * Nobody else knows of the directory, should its daemon have died or never started.
		 */
		stop_fabric(&remote, NULL);
		rmdir(remote.directory);
	}
	remote_clear(&remote);
	return result < 0 ? result : child_imitate_end(result);
}

static int begin_trace(struct remote *remote, const struct arguments *arguments,
		       struct error *error)
{
	return remote_ask(remote, WORDS("trace"), NULL, error);
}

static int run(const struct arguments *arguments, struct error *error)
{
	const struct observer observer = {
		.begin = arguments->subcommand == &trace_subcommand ? begin_trace : NULL,
	};

	return run_observed(arguments, arguments->words, &observer, error);
}

#define RUN_FLAGS                                                                                  \
	{ "node", "NODE", "a host's name or GUID (default: the caller's, else the first)" },       \
	{                                                                                          \
		"expect-traffic", NULL, "fail if the command sent nothing"                         \
	}

const struct subcommand run_subcommand = {
	.name = "run",
	.usage = "[OPTIONS] -- COMMAND...",
	.summary = "Run a program on a node",
	.details =
		"With no fabric up, a default one starts, and ends with its last program. Any\n"
		"option from --topology on starts a private fabric for COMMAND and its children.\n"
		"Exit status, signals, streams and terminal pass through. If COMMAND fails after\n"
		"an RDMA error, the log's explanation goes to standard error.\n"
		"\n"
		"Examples:\n"
		"  softib run -- ibv_devinfo\n"
		"  softib run --node node1 -- ib_write_bw &\n"
		"  softib run --node node2 -- ib_write_bw node1\n"
		"  softib run --like-rxe --expect-traffic -- make test\n",
	.flags = { RUN_FLAGS },
	.nth_setting = nth_fabric_option,
	.takes_program = true,
	.least_words = 1,
	.most_words = INT_MAX,
	.run = run,
};

const struct subcommand trace_subcommand = {
	.name = "trace",
	.usage = "[OPTIONS] -- COMMAND...",
	.summary = "Run a program, and show each step of each request",
	.details =
		"This is \"softib run\", but while COMMAND runs, every post, packet, key check,\n"
		"acknowledgement and completion on the fabric is printed on standard error.\n"
		"\n"
		"Example:\n"
		"  softib run --node node1 -- ibv_rc_pingpong -n 1 &\n"
		"  softib trace --node node2 -- ibv_rc_pingpong -n 1 node1\n",
	.flags = { RUN_FLAGS },
	.nth_setting = nth_fabric_option,
	.takes_program = true,
	.least_words = 1,
	.most_words = INT_MAX,
	.run = run,
};
