/* SPDX-License-Identifier: BSD-2-Clause */
#include "cli/child.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/launch.h"

/* As shells have them. */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

struct child {
	pid_t pid;
	bool stop_requested; /* job control has asked for a stop that has yet to happen */
	bool has_ended;
	int wait_status;
};

/* What this process inherited, and the program is to inherit. */
struct signal_state {
	sigset_t mask;
	sighandler_t on_child;
};

/* What is likely to help when there is no program called @name. */
static const char *advice_on_missing(const char *name)
{
	static const char *const advice[][2] = {
		{ "*=*", "; to set a variable, put it before softib, or use env" },
		{ "* *", "; leave out the quotes, or use sh -c" },
		{ "ibv_*", "; it comes with ibverbs-utils (libibverbs-utils on Red Hat)" },
		{ "ib_*_*", "; it comes with perftest" },
		{ "ib*", "; the InfiniBand diagnostics come with infiniband-diags" },
		{ "rping", "; it comes with rdmacm-utils (librdmacm-utils on Red Hat)" },
		{ "mpi*", "; install an MPI, such as openmpi-bin" },
	};

	if (access(name, X_OK) == 0)
		return "; for the one in this directory, put ./ before it";
	for (size_t i = 0; i < ARRAY_SIZE(advice); i++)
		if (fnmatch(advice[i][0], name, 0) == 0)
			return advice[i][1];
	return "";
}

static _Noreturn void become_program(char *const argv[], pid_t parent,
				     const struct signal_state *inherited)
{
	struct error error;
	int code;

	/* SIGKILL cannot be passed on, so let the kernel do it. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	signal(SIGCHLD, inherited->on_child);
	sigprocmask(SIG_SETMASK, &inherited->mask, NULL);

	execvp(argv[0], argv);
	code = errno;
	if (code == ENOENT && !strchr(argv[0], '/'))
		error_format(&error, "cannot run %s: command not found%s", argv[0],
			     advice_on_missing(argv[0]));
	else
		error_format(&error, "cannot run %s: %s", argv[0], strerror(code));
	report_failure(-code, &error);
	_exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

static void let_go_of_streams(const struct remote *remote)
{
	int null;

	launch_close_inherited_fds(remote->socket);
	null = open("/dev/null", O_RDWR);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	close(null);
}

/* Takes the default action for @number, although this process blocks every signal. */
static void suffer(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	signal(number, SIG_DFL);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

static bool is_job_control_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A terminal signals the whole process group, but tells only a session's leader of a hangup. */
static bool reached_child_too(const struct signalfd_siginfo *signal)
{
	int number = signal->ssi_signo;

	if (signal->ssi_code != SI_KERNEL)
		return false;
	if (number == SIGHUP || number == SIGCONT)
		return getsid(0) != getpid();
	return number == SIGINT || number == SIGQUIT || number == SIGWINCH ||
	       is_job_control_stop(number);
}

/*
 * The shell waits for this process to stop. A SIGSTOP aimed at the program alone is not its affair.
 */
static void check_child(struct child *child)
{
	int status;

	while (!child->has_ended && waitpid(child->pid, &status, WNOHANG | WUNTRACED) > 0) {
		if (!WIFSTOPPED(status)) {
			child->has_ended = true;
			child->wait_status = status;
		} else if (child->stop_requested) {
			child->stop_requested = false;
			suffer(WSTOPSIG(status));
		}
	}
}

static void pass_on(struct child *child, const struct signalfd_siginfo *signal)
{
	pid_t sender = signal->ssi_pid;

	if (is_job_control_stop(signal->ssi_signo))
		child->stop_requested = true;
	if (reached_child_too(signal) || sender == child->pid || sender == getpid())
		return;
	if (signal->ssi_code == SI_QUEUE)
		sigqueue(child->pid, signal->ssi_signo,
			 (union sigval){ .sival_ptr = (void *)(uintptr_t)signal->ssi_ptr });
	else
		kill(child->pid, signal->ssi_signo);
}

/* All that are pending, before looking at the child: SIGCHLD is read ahead of a SIGTSTP. */
static void take_signals(struct child *child, int fd)
{
	struct signalfd_siginfo signal;

	while (read(fd, &signal, sizeof(signal)) == sizeof(signal))
		if (signal.ssi_signo != SIGCHLD)
			pass_on(child, &signal);
	check_child(child);
}

static void supervise(struct child *child, int signal_fd, struct remote *remote)
{
	while (!child->has_ended) {
		struct pollfd watched[] = {
			{ .fd = signal_fd, .events = POLLIN },
			{ .fd = remote->socket, .events = POLLIN },
		};

		poll(watched, ARRAY_SIZE(watched), -1);
		if (watched[1].revents && remote_relay(remote))
			remote_disconnect(remote);
		if (watched[0].revents)
			take_signals(child, signal_fd);
	}
}

int child_run(char *const argv[], struct remote *remote, struct error *error)
{
	struct signal_state inherited = { .on_child = signal(SIGCHLD, SIG_DFL) };
	struct child child = { 0 };
	pid_t parent = getpid();
	sigset_t all;
	int signal_fd;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &inherited.mask);
	child.pid = fork();
	if (child.pid < 0)
		return error_set(error, -ECHILD, "cannot run %s: %m", argv[0]);
	if (!child.pid)
		become_program(argv, parent, &inherited);

	let_go_of_streams(remote);
	signal_fd = signalfd(-1, &all, SFD_NONBLOCK);
	if (signal_fd < 0)
		return error_set(error, -ECHILD, "cannot watch %s: %m", argv[0]);
	supervise(&child, signal_fd, remote);
	close(signal_fd);
	return child.wait_status;
}

int child_imitate_end(int wait_status)
{
	if (!WIFSIGNALED(wait_status))
		return WEXITSTATUS(wait_status);

	/* A core of this process would replace the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	suffer(WTERMSIG(wait_status));
	return EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
}
