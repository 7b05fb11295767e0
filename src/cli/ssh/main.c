/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * softib-ssh. Under the name ssh it stands first on PATH, and leaves other hosts to the real one.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/remote.h"
#include "daemon/launch.h"

#define EXIT_UNREACHABLE 255

/* OpenSSH's. Most are about logging in, or about the connection, and mean nothing here. */
#define SSH_OPTIONS "+:1246AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
#define UNSUPPORTED_OPTIONS "DGLNOQRsWw"

static const char usage[] =
	"Usage: softib-ssh [OPTION...] [USER@]NODE [COMMAND...]\n"
	"\n"
	"Runs COMMAND, or a shell, on a node of the fabric, as ssh would on a host. NODE is a\n"
	"name or an address. ssh's options are accepted, apart from those for forwarding, and\n"
	"-n and -f are obeyed. The user, the environment and the directory stay as they are.\n"
	"Exit status: that of COMMAND, or 255 if NODE cannot be reached.\n";

struct login {
	const char *destination;
	char **command;
	bool no_input;
	bool in_background;
	bool wants_version;
};

/* Options may come before the destination, and again after it. */
static int parse_arguments(struct login *login, int argc, char **argv, struct error *error)
{
	bool options_ended = false;

	while (optind < argc) {
		const int option = options_ended ? -1 : getopt(argc, argv, SSH_OPTIONS);

		if (option == -1 && (login->destination || optind == argc))
			break;
		if (option == -1) {
			options_ended = strcmp(argv[optind - 1], "--") == 0;
			login->destination = argv[optind++];
		} else if (option == ':') {
			return error_set(error, -EINVAL, "option -%c needs a value", optopt);
		} else if (option == '?') {
			return error_set(error, -EINVAL, "ssh has no option -%c", optopt);
		} else if (strchr(UNSUPPORTED_OPTIONS, option)) {
			return error_set(error, -EINVAL,
					 "softib-ssh only runs commands, so it has no -%c", option);
		}
		login->no_input |= option == 'n' || option == 'f';
		login->in_background |= option == 'f';
		login->wants_version |= option == 'V';
	}
	login->command = argv + optind;
	if (!login->destination)
		return error_set(error, -EINVAL, "no node was named; see \"softib-ssh --help\"");
	return 0;
}

static int find_node(const char *destination, struct text *node, struct error *error)
{
	const char *at_sign = strrchr(destination, '@');
	struct remote remote;

	remote_init(&remote, NULL);

	long result = remote_connect(&remote, error);

	if (result == 0)
		result = remote_ask(&remote, WORDS("reach", at_sign ? at_sign + 1 : destination),
				    node, error);
	remote_clear(&remote);
	return (int)result;
}

static bool is_this_program(const char *path)
{
	struct stat self, other;

	return stat("/proc/self/exe", &self) == 0 && stat(path, &other) == 0 &&
	       self.st_dev == other.st_dev && self.st_ino == other.st_ino;
}

/* The next ssh on PATH after this one, so that two copies of softib cannot call each other. */
static void run_real_ssh(char **argv)
{
	char *path = xstrdup(getenv("PATH") ?: "");
	bool past_this = false;
	char *rest = path;

	for (const char *directory; (directory = strsep(&rest, ":"));) {
		char *ssh = launch_find_program("ssh", directory);

		if (ssh && is_this_program(ssh))
			past_this = true;
		else if (ssh && past_this)
			execv(ssh, argv);
		free(ssh);
	}
	free(path);
}

/* Users such as nobody have a shell that only turns them away. */
static const char *find_shell(void)
{
	const char *shell = getenv("SHELL");

	if (!shell || access(shell, X_OK) != 0 || strcmp(basename(shell), "nologin") == 0 ||
	    strcmp(basename(shell), "false") == 0)
		return "/bin/sh";
	return shell;
}

static int detach(const struct login *login, struct error *error)
{
	const int null = login->no_input ? open("/dev/null", O_RDONLY) : STDIN_FILENO;

	if (null < 0 || dup2(null, STDIN_FILENO) < 0)
		return error_set(error, -EIO, "/dev/null: %m");
	if (null != STDIN_FILENO)
		close(null);
	if (login->in_background && daemon(true, true) != 0)
		return error_set(error, -EIO, "cannot go into the background: %m");
	return 0;
}

/* Returns only if it fails. */
static void log_in(const struct login *login, const char *node, struct error *error)
{
	char *softib = program_own_file("bin/softib", error);
	struct text command = { 0 };

	for (char **word = login->command; *word; word++)
		text_printf(&command, "%s%s", word == login->command ? "" : " ", *word);
	if (softib && detach(login, error) == 0) {
		execl(softib, "softib", "run", "--node", node, "--", find_shell(),
		      *login->command ? "-c" : NULL, text_string(&command), (char *)NULL);
		error_format(error, "%s: %m", softib);
	}
	text_clear(&command);
	free(softib);
}

int main(int argc, char **argv)
{
	const bool stands_in = strcmp(program_invocation_short_name, "softib-ssh") != 0;
	struct login login = { 0 };
	struct text node = { 0 };
	struct error error;

	if (!stands_in && argc == 2 && strcmp(argv[1], "--help") == 0) {
		fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	if (!stands_in && argc == 2 && strcmp(argv[1], "--version") == 0) {
		puts("softib-ssh " SOFTIB_VERSION);
		return EXIT_SUCCESS;
	}

	int result = parse_arguments(&login, argc, argv, &error);

	if (!stands_in && login.wants_version) {
		fputs("softib-ssh " SOFTIB_VERSION "\n", stderr);
		return EXIT_SUCCESS;
	}
	if (result == 0 && !stands_in && strcmp(login.destination, "localhost") == 0)
		login.destination = getenv(NODE_VARIABLE) ?: "";
	if (result == 0)
		result = find_node(login.destination, &node, &error);
	if (result == 0)
		log_in(&login, text_string(&node), &error);
	else if (stands_in && result != -EHOSTUNREACH)
		run_real_ssh(argv);
	text_clear(&node);
	report_failure(result, &error);
	return EXIT_UNREACHABLE;
}
