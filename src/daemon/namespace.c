/* SPDX-License-Identifier: BSD-2-Clause */
#include "daemon/namespace.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/control.h"
#include "base/pretence.h"
#include "base/program.h"

#define INTERFACE_LINKS "/sys/class/net"
#define INTERFACE_DEVICES "/sys/devices/virtual/net"

/* mount_setattr() is from Linux 5.12, and has this number on every architecture in use. */
#define SYSCALL_MOUNT_SETATTR 442
#define MOUNT_RECURSIVE 0x8000

struct mount_change {
	uint64_t set;
	uint64_t clear;
	uint64_t propagation;
	uint64_t user_namespace;
};

/* To configure the network, to move to another node, and to reach each other's memory. */
static const unsigned int granted_capabilities[] = { CAP_NET_ADMIN, CAP_NET_RAW,
						     CAP_NET_BIND_SERVICE, CAP_SYS_ADMIN,
						     CAP_SYS_PTRACE };

static int write_setting(const char *path, const char *value)
{
	const int fd = open(path, O_WRONLY | O_CLOEXEC);
	const int status = fd < 0 || write(fd, value, strlen(value)) < 0 ? -errno : 0;

	if (fd >= 0)
		close(fd);
	return status;
}

/* The user stays who they are, so that files, sockets and mpirun see no difference. */
static int become_owner_of_user_namespace(struct error *error)
{
	char users[32], groups[32];

	snprintf(users, sizeof(users), "%u %u 1", geteuid(), geteuid());
	snprintf(groups, sizeof(groups), "%u %u 1", getegid(), getegid());
	if (unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/uid_map", users) == 0 &&
	    write_setting("/proc/self/setgroups", "deny") == 0 &&
	    write_setting("/proc/self/gid_map", groups) == 0 && unshare(CLONE_NEWNET) == 0)
		return 0;
	return error_set(
		error, -EPERM,
		"--netns needs user namespaces, which are closed to this user (%m). Allow "
		"them (the sysctls user.max_user_namespaces, "
		"kernel.unprivileged_userns_clone and "
		"kernel.apparmor_restrict_unprivileged_userns; in a container, its seccomp "
		"profile), or leave out --netns");
}

static int prepare_network(struct error *error)
{
	struct ifreq loopback = { .ifr_name = LOOPBACK_INTERFACE, .ifr_flags = IFF_UP };
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return error_set(error, -EPERM, "--netns cannot configure its namespace: %m");

	/* Else a node would route if the machine does, and each port answer for all the others. */
	write_setting("/proc/sys/net/ipv4/ip_forward", "0");
	write_setting("/proc/sys/net/ipv4/conf/all/arp_ignore", "1");
	return 0;
}

/* In a child, which leaves its descriptors open. */
static int move_to_new_namespaces(struct namespaces *namespaces, bool is_first, struct error *error)
{
	int status = 0;

	if (namespaces->user >= 0 && setns(namespaces->user, CLONE_NEWUSER) < 0)
		return error_set(error, -EPERM, "cannot enter the fabric's user namespace: %m");
	if (unshare(CLONE_NEWNET) < 0) {
		if (!is_first)
			return error_set(error, -ENOSPC, "cannot make a network namespace: %m");
		status = become_owner_of_user_namespace(error);
		namespaces->user = open("/proc/self/ns/user", O_RDONLY);
	}
	namespaces->network = open("/proc/self/ns/net", O_RDONLY);
	if (!status && namespaces->network < 0)
		return error_set(error, -EIO, "cannot keep a network namespace: %m");
	return status ?: prepare_network(error);
}

static _Noreturn void create_and_report(int socket, struct namespaces namespaces, bool is_first)
{
	struct error error = { "" };
	struct iovec part = { &error, sizeof(error) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union control_fd_space space;

	if (move_to_new_namespaces(&namespaces, is_first, &error) == 0)
		control_attach_fds(&message, &space,
				   (int[]){ namespaces.network, is_first ? namespaces.user : -1 });
	_exit(sendmsg(socket, &message, 0) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int namespace_create(struct namespaces *namespaces, bool is_first, struct error *error)
{
	int fds[CONTROL_MAX_FDS] = { -1, -1 };
	int sockets[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
		return error_set(error, -EMFILE, "cannot make a network namespace: %m");
	child = fork();
	if (!child)
		create_and_report(sockets[1], *namespaces, is_first);
	error_format(error, "cannot start a process to make a network namespace");
	close(sockets[1]);
	if (child > 0) {
		control_read(sockets[0], error, sizeof(*error), fds);
		waitpid(child, NULL, 0);
	}
	close(sockets[0]);

	namespaces->network = fds[0];
	if (is_first)
		namespaces->user = fds[1];
	return fds[0] < 0 ? -EPERM : 0;
}

static bool is_own_user_namespace(int fd)
{
	struct stat own, other;

	return stat("/proc/self/ns/user", &own) == 0 && fstat(fd, &other) == 0 &&
	       own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

/* Only ambient capabilities outlast the exec of a user who is not root. */
static int pass_on_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(granted_capabilities); i++) {
		const unsigned int capability = granted_capabilities[i];

		sets[CAP_TO_INDEX(capability)].inheritable |= CAP_TO_MASK(capability);
		if (syscall(SYS_capset, &header, sets) < 0 ||
		    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
			return -errno;
	}
	return 0;
}

int namespace_enter(const struct namespaces *namespaces, struct error *error)
{
	if (namespaces->user >= 0 && !is_own_user_namespace(namespaces->user) &&
	    (setns(namespaces->user, CLONE_NEWUSER) < 0 || pass_on_capabilities()))
		return error_set(error, -EPERM, "cannot enter the fabric's user namespace: %m");
	if (setns(namespaces->network, CLONE_NEWNET) < 0)
		return error_set(error, -EPERM,
				 "cannot enter the node's network namespace: %m; whatever started "
				 "this must keep CAP_SYS_ADMIN");
	return 0;
}

void namespace_remove_interface(const struct namespaces *namespaces, int index)
{
	const struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
	} request = { { sizeof(request), RTM_DELLINK, NLM_F_REQUEST }, { .ifi_index = index } };
	const pid_t child = fork();

	if (!child) {
		struct error error;

		if (namespace_enter(namespaces, &error) == 0)
			send(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), &request, sizeof(request),
			     0);
		_exit(EXIT_SUCCESS);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
}

/* A sysfs shows the network of whoever mounted it. Only that part is replaced. */
static void show_own_interfaces(void)
{
	const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;

	if (mount("sysfs", INTERFACE_LINKS, "sysfs", flags, NULL) < 0 &&
	    mount("sysfs", INTERFACE_LINKS, "sysfs", flags | MS_RDONLY, NULL) < 0)
		return;
	mount(INTERFACE_LINKS "/devices/virtual/net", INTERFACE_DEVICES, NULL, MS_BIND, NULL);
	mount(INTERFACE_LINKS "/class/net", INTERFACE_LINKS, NULL, MS_BIND, NULL);
}

/*
 * Setuid gives nothing in a user namespace, and ping's file capability nothing that it lacks. But
 * the loader would drop the preload library for either, and the nodes' names with it.
 */
static void disregard_file_privileges(void)
{
	struct mount_change change = { .set = MS_NOSUID };

	syscall(SYSCALL_MOUNT_SETATTR, AT_FDCWD, "/", MOUNT_RECURSIVE, &change, sizeof(change));
}

void namespace_adapt_mounts(const struct namespaces *namespaces)
{
	/* In a chroot, /proc/self/exe leads nowhere afterwards, and the root may be no mount. */
	program_tree();
	if (unshare(CLONE_NEWNS) < 0 || (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 &&
					 mount(NULL, "/sys", NULL, MS_REC | MS_SLAVE, NULL) < 0))
		return;
	show_own_interfaces();
	if (namespaces->user >= 0)
		disregard_file_privileges();
}
