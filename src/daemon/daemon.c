/* SPDX-License-Identifier: BSD-2-Clause */
#include "daemon/daemon.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "daemon/client.h"
#include "daemon/directory.h"
#include "daemon/hosts.h"
#include "daemon/log.h"
#include "daemon/machine.h"
#include "daemon/netns.h"
#include "daemon/opensm.h"
#include "daemon/pipe.h"
#include "daemon/roce.h"
#include "fabric/timed.h"
#include "kernel/ucma.h"
#include "kernel/umad.h"
#include "kernel/verbs.h"
#include "mgmt/congestion.h"
#include "mgmt/mgmt.h"

/* How long a transient fabric waits for the command that started it, which may have been killed. */
#define FIRST_USE_PATIENCE (10 * NS_PER_SECOND)

#define SHORTEST_TIME_SLICE (100 * NS_PER_US)
#define SCHEDULER_RESET_ON_FORK 1

/* Linux's struct sched_attr, whose header clashes with glibc's. */
struct scheduler_attributes {
	uint32_t size;
	uint32_t policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime;
	uint64_t deadline;
	uint64_t period;
};

/* From Linux 6.12 a task with a short slice preempts programs that spin on a completion queue. */
static void ask_for_short_slices(void)
{
	struct scheduler_attributes attributes = {
		.size = sizeof(attributes),
		.policy = SCHED_OTHER,
		.flags = SCHEDULER_RESET_ON_FORK,
		.nice = getpriority(PRIO_PROCESS, 0),
		.runtime = SHORTEST_TIME_SLICE,
	};

	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void stop_if_unused(struct daemon *daemon)
{
	if (daemon->options->transient && !daemon->user_count)
		daemon->stopping = true;
}

static void first_use_overdue(struct timer *timer)
{
	stop_if_unused(container_of(timer, struct daemon, first_use));
}

void daemon_add_user(struct daemon *daemon)
{
	timer_stop(&daemon->loop.timers, &daemon->first_use);
	daemon->user_count++;
}

void daemon_remove_user(struct daemon *daemon)
{
	daemon->user_count--;
	stop_if_unused(daemon);
}

static void signal_arrived(struct watch *watch, uint32_t events)
{
	struct daemon *daemon = container_of(watch, struct daemon, signals);
	struct signalfd_siginfo signal;

	if (read(watch->fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo != SIGCHLD)
		daemon->stopping = true;
	else if (daemon->opensm)
		opensm_reap(daemon->opensm);
}

static int watch_signals(struct daemon *daemon)
{
	static const int handled[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(handled); i++) {
		signal(handled[i], SIG_DFL);
		sigaddset(&set, handled[i]);
	}
	signal(SIGPIPE, SIG_IGN);
	sigprocmask(SIG_SETMASK, &set, NULL);

	daemon->signals.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	daemon->signals.events = EPOLLIN;
	daemon->signals.ready = signal_arrived;
	return daemon->signals.fd < 0 ? -errno : loop_add(&daemon->loop, &daemon->signals);
}

/* The doorbell only ends a sleep. Watched for edges, its count need never be read. */
static void doorbell_rang(struct watch *watch, uint32_t events)
{
}

static int watch_doorbell(struct daemon *daemon)
{
	daemon->doorbell.fd = verbs_doorbell_fd(daemon->kernel.verbs);
	daemon->doorbell.events = EPOLLIN | EPOLLET;
	daemon->doorbell.ready = doorbell_rang;
	return loop_add(&daemon->loop, &daemon->doorbell);
}

static void client_arrived(struct watch *watch, uint32_t events)
{
	int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd >= 0)
		client_create(container_of(watch, struct daemon, listener), fd);
}

/* Binds from inside the directory, whose path may be too long for an address, then leaves it. */
static int listen_for_clients(struct daemon *daemon)
{
	const struct sockaddr_un address = { AF_UNIX, FABRIC_SOCKET };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	daemon->listener = (struct watch){ .fd = fd, .events = EPOLLIN, .ready = client_arrived };
	if (fd < 0 || chdir(daemon->directory) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || chdir("/") < 0)
		return -errno;
	return loop_add(&daemon->loop, &daemon->listener);
}

static int create_kernel(struct daemon *daemon, struct error *error)
{
	const struct daemon_options *options = daemon->options;
	struct verbs_options verbs_options = {
		.slowdown = options->timed ? MAX(options->slowdown, 1) : 0,
		.packet_path_only = options->packet_path_only,
		.has_sockets = options->roce_address_count > 0,
	};
	struct kernel *kernel = &daemon->kernel;

	kernel->timers = &daemon->loop.timers;
	kernel->journal = journal_create(kernel->timers);
	kernel->is_machine_address = options->fabric.has_namespaces ? NULL : machine_has_address;
	kernel->pipes = &daemon_pipe_ops;
	kernel->pipe_context = &daemon->loop;
	journal_listen(kernel->journal, log_forward, daemon);

	if (fabric_create(&options->fabric, kernel->timers, kernel->journal, &kernel->fabric,
			  error))
		return -EINVAL;
	if (options->timed) {
		struct model_options links = daemon_model_options(options);

		fabric_start_timing(kernel->fabric, &links);
	}
	return verbs_create(kernel, &verbs_options, error)
		       ?: mgmt_create(kernel->fabric, options->sm == SM_BUILTIN, &kernel->mgmt, error)
		       ?: umad_create(kernel) ?: ucma_create(kernel) ?: watch_doorbell(daemon);
}

static int start_parts(struct daemon *daemon, struct error *error)
{
	int status = loop_init(&daemon->loop) ?: watch_signals(daemon);

	if (status)
		return status;
	directory_empty(daemon->directory);
	if (mkdir(daemon->files, S_IRWXU) < 0)
		return -errno;
	status = create_kernel(daemon, error);
	if (!status && daemon->options->congestion_control)
		congestion_preset(daemon->kernel.mgmt);
	if (!status && daemon->options->roce_address_count)
		status = roce_create(daemon, error);
	if (!status && daemon->options->fabric.has_namespaces)
		status = netns_create(daemon, error);
	if (status)
		return status;
	daemon->hosts = hosts_create(&daemon->kernel, daemon->files);
	if (daemon->options->sm == SM_OPENSM) {
		status = opensm_create(daemon, &daemon->opensm, error);
		if (status)
			return status;
	}
	status = listen_for_clients(daemon);
	if (status || !daemon->opensm)
		return status;
	return opensm_start(daemon->opensm, error);
}

int daemon_start(struct daemon *daemon, const char *directory, const struct daemon_options *options,
		 struct error *error)
{
	int status;

	*daemon = (struct daemon){
		.options = options,
		.directory = directory,
		.files = xasprintf("%s/" FABRIC_FILES, directory),
		.listener.fd = -1,
		.signals.fd = -1,
		.first_use.expire = first_use_overdue,
	};
	list_init(&daemon->clients);
	list_init(&daemon->waiting);
	list_init(&daemon->followers);

	error->text[0] = '\0';
	status = start_parts(daemon, error);
	if (status && !error->text[0])
		error_format(error, "cannot start a fabric in %s: %s", directory,
			     strerror(-status));
	return status;
}

void daemon_run(struct daemon *daemon)
{
	struct timers *timers = &daemon->loop.timers;
	struct verbs *verbs = daemon->kernel.verbs;

	ask_for_short_slices();
	timers->now = monotonic_now();
	if (daemon->options->transient)
		timer_start(timers, &daemon->first_use, FIRST_USE_PATIENCE);

	while (!daemon->stopping) {
		/* Answers that are waiting go before time-outs, in case the daemon ran late. */
		bool busy = verbs_run(verbs);

		timers_advance(timers, timers->now);
		if (daemon->roce)
			roce_flush(daemon->roce);
		busy = busy || daemon->stopping || !list_is_empty(&daemon->waiting);
		loop_poll(&daemon->loop, !busy && verbs_prepare_to_sleep(verbs));
		if (!list_is_empty(&daemon->waiting))
			verbs_catch_up(
				verbs); /* or the MADs that clients send would leave in the past */
		clients_serve(daemon);
	}
}

static void close_files(struct kernel *kernel)
{
	struct file **files = xcalloc(kernel->files.count, sizeof(*files));
	struct file *file;
	size_t count = 0;

	map_for_each(file, &kernel->files)
		files[count++] = file;
	for (size_t i = 0; i < count; i++)
		pipe_close(files[i]->pipe);
	free(files);
	map_clear(&kernel->files);
}

static void destroy_kernel(struct kernel *kernel)
{
	if (kernel->ucma)
		ucma_destroy(kernel->ucma);
	if (kernel->umad)
		umad_destroy(kernel->umad);
	if (kernel->mgmt)
		mgmt_destroy(kernel->mgmt);
	if (kernel->verbs)
		verbs_destroy(kernel->verbs);
	if (kernel->fabric)
		fabric_destroy(kernel->fabric);
	journal_destroy(kernel->journal);
}

void daemon_stop(struct daemon *daemon)
{
	if (daemon->opensm)
		opensm_stop(daemon->opensm);
	netns_destroy(daemon->netns);

	/*
	 * First of all, since a command takes the end of its connection to mean that all is gone.
	 */
	close(daemon->listener.fd);
	directory_remove(daemon->directory);
	clients_destroy(daemon);

	opensm_destroy(daemon->opensm);
	if (daemon->hosts)
		hosts_destroy(daemon->hosts);
	close_files(&daemon->kernel);
	if (daemon->roce)
		roce_destroy(daemon->roce); /* not sooner: closed files take leave of their peers */
	destroy_kernel(&daemon->kernel);
	map_clear(&daemon->sessions);
	close(daemon->signals.fd);
	loop_destroy(&daemon->loop);
	free(daemon->files);
}
