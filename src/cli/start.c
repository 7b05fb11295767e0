/* SPDX-License-Identifier: BSD-2-Clause */
#include "cli/start.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/timer.h"
#include "daemon/directory.h"
#include "daemon/launch.h"
#include "daemon/options.h"

/* While another command is starting or stopping the same fabric. */
#define RETRY_INTERVAL_US 2000
#define BUSY_PATIENCE (120 * NS_PER_SECOND)

/* After this, "softib down" takes the daemon for hung. */
#define DOWN_PATIENCE_SECONDS 10

static int check_settings(const struct start *start, struct error *error)
{
	struct daemon_options options = { .fabric.topology = start->topology };
	int status = 0;

	for (int i = 0; i < start->arguments->setting_count && !status; i++)
		status = daemon_options_set(&options, start->arguments->settings[i], error);
	status = status ? status : daemon_options_check(&options, error);
	daemon_options_clear(&options);
	return status;
}

static _Noreturn void become_daemon(char *program, char *directory, int lock_fd,
				    const struct start *start)
{
	const struct arguments *arguments = start->arguments;
	char *fixed[] = { program, directory, xasprintf("%d", lock_fd) };
	char **argv = xcalloc(ARRAY_SIZE(fixed) + arguments->setting_count + 3, sizeof(*argv));
	char **next = mempcpy(argv, fixed, sizeof(fixed));

	next = mempcpy(next, arguments->settings, arguments->setting_count * sizeof(*argv));
	if (start->topology)
		*next++ = xasprintf("topology=%s", start->topology);
	if (start->transient)
		*next = TRANSIENT_ARGUMENT;

	/*
	 * main() may have filled in standard streams, close-on-exec, and the daemon needs all
	 * three.
	 */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		fcntl(fd, F_SETFD, 0);
	fcntl(lock_fd, F_SETFD, 0);
	launch_leave_fabric();
	execv(program, argv);
	fprintf(stderr, "softib: cannot start %s: %m\n", program);
	directory_remove(directory);
	_exit(EXIT_FAILURE);
}

/* The daemon prints its own failure, so @error is then left without words. */
static int run_daemon(char *directory, int lock_fd, const struct start *start, struct error *error)
{
	char *program = program_own_file(DAEMON_PROGRAM, error);
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	pid_t child = program ? fork() : -1;
	int wait_status = 0;

	if (!child)
		become_daemon(program, directory, lock_fd, start);
	if (child < 0 && program)
		error_format(error, "cannot start the daemon: %m");
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &wait_status, 0));
	signal(SIGCHLD, on_child);
	free(program);

	if (child < 0) {
		directory_remove(directory);
		return -ECHILD;
	}
	if (!wait_status)
		return 0;
	error->text[0] = '\0';
	return WEXITSTATUS(wait_status) == EXIT_USAGE ? -EINVAL : -ECHILD;
}

/* -EBUSY if it is worth trying again. */
static long try_start_or_join(struct remote *remote, struct start *start, struct error *error)
{
	long result = remote_connect(remote, error);

	start->started = result == -ENOENT;
	if (start->started) {
		int lock_fd = directory_lock(remote->directory, error);

		if (lock_fd < 0)
			return lock_fd;
		result = run_daemon(remote->directory, lock_fd, start, error);
		close(lock_fd);
		if (result)
			return result;
		result = remote_connect(remote, error);
	}
	if (result)
		return result == -ENOENT ? -EBUSY : result;

	result = remote_ask(remote, start->greeting, &start->answer, error);
	if (result != -EPIPE)
		return result;
	remote_disconnect(remote);
	return -EBUSY;
}

static bool wait_to_retry(uint64_t since)
{
	usleep(RETRY_INTERVAL_US);
	return monotonic_now() - since < BUSY_PATIENCE;
}

long start_or_join(struct remote *remote, struct start *start, struct error *error)
{
	uint64_t since = monotonic_now();
	long result = check_settings(start, error);

	if (result)
		return result;
	do
		result = try_start_or_join(remote, start, error);
	while (result == -EBUSY && wait_to_retry(since));
	return result;
}

/* A daemon that is stuck, or of another version, is killed, and leaves its directory to us. */
static void stop_daemon(struct remote *remote)
{
	const struct timeval patience = { .tv_sec = DOWN_PATIENCE_SECONDS };
	pid_t daemon = remote_daemon_pid(remote);
	long result;

	setsockopt(remote->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	result = remote_ask(remote, WORDS("down"), NULL, NULL);
	if (result < 0 && result != -EPIPE && daemon > 0)
		kill(daemon, SIGKILL);
	remote_await_end(remote);
}

static int try_stop(struct remote *remote, struct error *error)
{
	int status = remote_connect(remote, error);
	int lock_fd;

	if (!status)
		stop_daemon(remote);
	else if (status != -ENOENT)
		return status;
	if (!directory_has_fabric(remote->directory))
		return 0;

	lock_fd = directory_lock(remote->directory, error);
	if (lock_fd < 0)
		return lock_fd;
	directory_remove(remote->directory);
	close(lock_fd);
	return 0;
}

int stop_fabric(struct remote *remote, struct error *error)
{
	uint64_t since = monotonic_now();
	int status;

	do
		status = try_stop(remote, error);
	while (status == -EBUSY && wait_to_retry(since));
	return status;
}

struct flag nth_fabric_option(size_t index)
{
	const struct daemon_option *option = &daemon_option_table[index];

	return (struct flag){ option->name, option->value, option->help };
}
