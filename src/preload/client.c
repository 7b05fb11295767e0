/* SPDX-License-Identifier: BSD-2-Clause */
#include "preload/client.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compiler.h"
#include "preload/connection.h"
#include "preload/signals.h"

/* Kept descriptors start this far below the usual limit. Higher ones would bloat every fork. */
#define KEPT_FD_ROOM 64
#define KEPT_FD_LIMIT 65536
#define WORD_BITS 64

static struct {
	bool known;
	bool may_change_node; /* a forked child may, until it connects */
	char directory[PATH_MAX];
	struct control_hello hello;
} settings;

static struct {
	pthread_mutex_t lock;
	pid_t owner; /* any other process that sees this is a child of vfork() or clone() */
	atomic_int socket;
	ino_t socket_inode;
	atomic_int arena;
	atomic_int doorbell;
	atomic_bool memory_offered;
	atomic_bool has_connected;
	bool lost;
} connection = { .lock = PTHREAD_MUTEX_INITIALIZER, .socket = -1, .arena = -1, .doorbell = -1 };

static _Atomic uint64_t kept_fds[KEPT_FD_LIMIT / WORD_BITS];

static bool all_next_were_sought;

void *client_find_next(struct next_function *next)
{
	int saved_errno = errno;
	void *function;

	if (all_next_were_sought)
		return NULL;
	function = dlsym(RTLD_NEXT, next->name);
	__atomic_store_n(&next->address, function, __ATOMIC_RELAXED);
	errno = saved_errno;
	return function;
}

/* The linker gathers what NEXT() defines between these two. */
extern struct next_function __start_next_functions[] __attribute__((visibility("hidden")));
extern struct next_function __stop_next_functions[] __attribute__((visibility("hidden")));

__attribute__((constructor)) static void find_next_functions(void)
{
	for (struct next_function *next = __start_next_functions; next < __stop_next_functions;
	     next++)
		client_find_next(next);
	all_next_were_sought = true;
	/* An old libc lacks some, and that is no error of the program's. */
	dlerror();
}

static void copy_string(char *to, size_t room, const char *from)
{
	for (size_t i = 0; from && from[i] && i < room - 1; i++)
		to[i] = from[i];
}

/* Other libraries' constructors may call the interposers before this library's has run. */
static void read_settings(void)
{
	if (likely(settings.known) || !environ)
		return;
	copy_string(settings.directory, sizeof(settings.directory), getenv(FABRIC_VARIABLE));
	copy_string(settings.hello.node, sizeof(settings.hello.node), getenv(NODE_VARIABLE));
	connection.owner = getpid();
	settings.known = true;
}

const char *client_fabric_directory(void)
{
	read_settings();
	return settings.directory[0] ? settings.directory : NULL;
}

const char *client_node_name(void)
{
	read_settings();
	return settings.hello.node;
}

static bool is_owner(void)
{
	return getpid() == connection.owner;
}

static void mark_kept(int fd, bool kept)
{
	if (fd >= KEPT_FD_LIMIT)
		return;
	if (kept)
		kept_fds[fd / WORD_BITS] |= 1ULL << fd % WORD_BITS;
	else
		kept_fds[fd / WORD_BITS] &= ~(1ULL << fd % WORD_BITS);
}

static bool is_marked(unsigned int fd)
{
	return fd < KEPT_FD_LIMIT && kept_fds[fd / WORD_BITS] >> fd % WORD_BITS & 1;
}

bool client_fd_is_kept(int fd)
{
	return is_marked(fd) && is_owner();
}

int client_next_kept_fd(unsigned int first)
{
	if (!client_has_connected() || !is_owner())
		return -1;
	for (unsigned int fd = first; fd < KEPT_FD_LIMIT; fd++)
		if (is_marked(fd))
			return fd;
	return -1;
}

int client_duplicate_high(int fd)
{
	struct rlimit limit = { FD_SETSIZE, FD_SETSIZE };
	long top;

	getrlimit(RLIMIT_NOFILE, &limit);
	top = MIN(limit.rlim_cur, FD_SETSIZE);
	return syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, top - MIN(KEPT_FD_ROOM, top / 2));
}

int client_keep_fd(int fd)
{
	int high = client_duplicate_high(fd);

	if (high >= 0) {
		syscall(SYS_close, fd);
		fd = high;
	}
	mark_kept(fd, true);
	return fd;
}

void client_close_fd(int fd)
{
	mark_kept(fd, false);
	syscall(SYS_close, fd);
}

/* Signal handlers may well call verbs as they clean up. */
static void lock_connection(sigset_t *saved)
{
	signals_hold(saved);
	pthread_mutex_lock(&connection.lock);
}

static void unlock_connection(const sigset_t *saved)
{
	pthread_mutex_unlock(&connection.lock);
	signals_release(saved);
}

int client_vacate_fd(int fd)
{
	atomic_int *movable[] = { &connection.socket, &connection.arena, &connection.doorbell };
	int status = -EBUSY;
	sigset_t saved;

	if (!client_fd_is_kept(fd))
		return 0;
	lock_connection(&saved);
	for (size_t i = 0; i < ARRAY_SIZE(movable); i++) {
		int moved = *movable[i] == fd ? client_duplicate_high(fd) : -1;

		if (moved >= 0) {
			mark_kept(moved, true);
			*movable[i] = moved;
			client_close_fd(fd);
			status = 0;
		}
	}
	unlock_connection(&saved);
	return status;
}

/* The daemon takes the end of the connection for the end of the parent, so let go of it. */
static void start_child(void)
{
	pthread_mutex_init(&connection.lock, NULL);
	if (connection.socket >= 0)
		client_close_fd(connection.socket);
	connection.socket = -1;
	connection.memory_offered = false;
	connection.owner = getpid();
	settings.may_change_node = true;
}

static void settle_node(void)
{
	const char *node = settings.may_change_node ? getenv(NODE_VARIABLE) : NULL;

	settings.may_change_node = false;
	if (!node || !*node)
		return;
	memset(settings.hello.node, 0, sizeof(settings.hello.node));
	copy_string(settings.hello.node, sizeof(settings.hello.node), node);
}

__attribute__((constructor(101))) static void start_client(void)
{
	read_settings();
	pthread_atfork(NULL, NULL, start_child);
}

static int converse(int socket, enum control_type type, const struct iovec *parts, size_t count,
		    int fd, struct control_reply *reply)
{
	return control_send(socket, type, parts, count, fd) ?: control_receive(socket, reply);
}

static void complain_once(const char *reason)
{
	static atomic_flag complained = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&complained))
		dprintf(STDERR_FILENO, "softib: %s cannot join the fabric in %s: %s\n",
			program_invocation_short_name, settings.directory, reason);
}

static int open_connection(void)
{
	struct control_hello hello = settings.hello;
	struct iovec part = { &hello, sizeof(hello) };
	struct control_reply reply = CONTROL_NO_REPLY;
	int socket = control_connect(settings.directory);
	int status;

	if (socket == -EACCES || socket == -EPERM)
		complain_once("it belongs to another user");
	if (socket < 0)
		return socket == -EMFILE ? socket : -EIO;

	copy_string(hello.program, sizeof(hello.program), program_invocation_short_name);
	status = converse(socket, CONTROL_HELLO, &part, 1, -1, &reply);
	if (status == -EPROTO)
		complain_once("another version of softib started it");
	else if (!status && reply.result < 0)
		complain_once(reply.data);
	if (status || reply.result < 0) {
		syscall(SYS_close, socket);
		socket = -EIO;
	}
	control_reply_clear(&reply);
	return socket;
}

static ino_t inode_of(int fd)
{
	struct stat status;

	return syscall(SYS_fstat, fd, &status) < 0 ? 0 : status.st_ino;
}

static int ensure_connection(void)
{
	int socket;

	/* The objects that this process holds would mean nothing to a later daemon. */
	if (connection.lost)
		return -EIO;
	if (connection.socket >= 0) {
		if (inode_of(connection.socket) == connection.socket_inode)
			return 0;

		/* A raw system call has closed it, and the number may be the program's by now. */
		mark_kept(connection.socket, false);
		connection.socket = -1;
	}

	settle_node();
	socket = open_connection();
	if (socket < 0)
		return socket;
	connection.socket = client_keep_fd(socket);
	connection.socket_inode = inode_of(connection.socket);
	connection.has_connected = true;
	return 0;
}

static int converse_as_owner(enum control_type type, const struct iovec *parts, size_t count,
			     int fd, struct control_reply *reply)
{
	sigset_t saved;
	int status;

	lock_connection(&saved);
	status = ensure_connection();
	if (!status) {
		status = converse(connection.socket, type, parts, count, fd, reply);
		if (status && status != -EMSGSIZE) {
			client_close_fd(connection.socket);
			connection.socket = -1;
			connection.lost = true;
			status = -EIO;
		}
	}
	unlock_connection(&saved);
	return status;
}

/* A child of vfork() shares its parent's memory, and must leave no trace in it. */
static int converse_as_guest(enum control_type type, const struct iovec *parts, size_t count,
			     int fd, struct control_reply *reply)
{
	int socket = open_connection();
	int status;

	if (socket < 0)
		return socket;
	status = converse(socket, type, parts, count, fd, reply);
	syscall(SYS_close, socket);
	return status ? -EIO : 0;
}

long client_exchange(enum control_type type, const struct iovec *parts, size_t count, int fd,
		     struct control_reply *reply)
{
	int saved_errno = errno;
	int status;

	*reply = CONTROL_NO_REPLY;
	if (!client_fabric_directory())
		return -EIO;
	if (is_owner())
		status = converse_as_owner(type, parts, count, fd, reply);
	else
		status = converse_as_guest(type, parts, count, fd, reply);
	errno = saved_errno;
	return status ? status : reply->result;
}

long client_request(enum control_type type, const void *data, size_t size,
		    struct control_reply *reply)
{
	struct iovec part = { (void *)data, size };
	struct control_reply unwanted = CONTROL_NO_REPLY;
	long result = client_exchange(type, &part, 1, -1, reply ? reply : &unwanted);

	control_reply_clear(&unwanted);
	return result;
}

bool client_has_connected(void)
{
	return atomic_load_explicit(&connection.has_connected, memory_order_relaxed);
}

void client_sync(void)
{
	if (connection.socket >= 0 && is_owner())
		client_request(CONTROL_SYNC, NULL, 0, NULL);
}

static bool may_use_process_vm(const uint64_t *probe)
{
	uint64_t copy = 0;
	struct iovec local = { &copy, sizeof(copy) };
	struct iovec remote = { (void *)probe, sizeof(*probe) };

	return syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0) > 0 &&
	       syscall(SYS_process_vm_writev, getpid(), &local, 1, &remote, 1, 0) > 0;
}

/* Opens this process's memory to the fabric, which answers with the arena and the doorbell. */
static long offer_memory(struct control_reply *reply)
{
	struct control_arena offer = { .probe_value = (uintptr_t)&offer ^ getpid() };
	struct iovec part = { &offer, sizeof(offer) };
	int memory = syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC);
	long result;

	/* Yama otherwise admits only ancestors. Without Yama this fails, and is not needed. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	if (may_use_process_vm(&offer.probe_value))
		offer.probe_address = (uintptr_t)&offer.probe_value;

	result = client_exchange(CONTROL_ARENA, &part, 1, memory, reply);
	if (memory >= 0)
		syscall(SYS_close, memory);
	return result >= 0 && reply->fds[1] < 0 ? -EMFILE : result;
}

static int fetch_arena(void)
{
	struct control_reply reply;
	long result = offer_memory(&reply);
	sigset_t saved;

	if (result >= 0) {
		lock_connection(&saved);
		if (connection.arena < 0) {
			connection.arena = client_keep_fd(reply.fds[0]);
			connection.doorbell = client_keep_fd(reply.fds[1]);
			reply.fds[0] = reply.fds[1] = -1;
		}
		connection.memory_offered = true;
		unlock_connection(&saved);
	}
	control_reply_clear(&reply);
	return MIN(result, 0);
}

int client_arena_fds(int *arena_fd, int *doorbell_fd)
{
	int status = likely(connection.memory_offered) ? 0 : fetch_arena();

	*arena_fd = connection.arena;
	*doorbell_fd = connection.doorbell;
	return status;
}

int client_open_memory(uint32_t slot)
{
	struct control_reply reply;
	long result = client_request(CONTROL_MEMORY, &slot, sizeof(slot), &reply);

	if (result >= 0) {
		result = reply.fds[0] >= 0 ? reply.fds[0] : -EMFILE;
		reply.fds[0] = -1;
	}
	control_reply_clear(&reply);
	return result;
}

/*
 * AddressSanitizer refuses to start unless it is the first library, for fear of losing its hold on
 * malloc. This library passes on every call that it takes, free() among them.
 */
const char *__asan_default_options(void);
INTERPOSER const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
