/* SPDX-License-Identifier: BSD-2-Clause */
#include "preload/host/path.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/pretence.h"
#include "preload/host/interpose.h"

#define MAX_LINKS_FOLLOWED 40
#define DEVICE_DIRECTORY "/dev/infiniband/"
#define DELETED_SUFFIX " (deleted)"
#define TREE_MARK "/" FABRIC_FILES "/" HOST_TREES_DIRECTORY "/"

/* With no daemon to say where the tree is, the node has no adapters: nothing is below this. */
#define NO_TREE "/proc/self/no-fabric"

enum visit_state {
	VISIT_UNKNOWN, /* the process may have started in the tree */
	VISIT_NEVER,
	VISIT_SOME,
};

static _Atomic enum visit_state visit_state;

/*
 * This thread last entered the tree from the fabric's own directory, as "find /tmp" does. To such a
 * walker these are plain files, and ".." must lead back the way that it came.
 */
static __thread bool came_by_real_path;

/* Every writer stores the same bytes, and the length publishes them. */
static char tree_root[REDIRECT_SIZE / 2];
static _Atomic size_t tree_root_length;

static bool has_prefix(const char *name, size_t length, const char *prefix)
{
	return length >= strlen(prefix) && memcmp(name, prefix, strlen(prefix)) == 0;
}

static bool equals(const char *name, size_t length, const char *other)
{
	return length == strlen(other) && has_prefix(name, length, other);
}

static ALWAYS_INLINE bool is_numbered(const char *name, size_t length, const char *prefix)
{
	size_t end = strlen(prefix);

	if (length == end || !has_prefix(name, length, prefix))
		return false;
	while (end < length && name[end] >= '0' && name[end] <= '9')
		end++;
	return end == length;
}

bool is_interface_name(const char *name, size_t length)
{
	return is_numbered(name, length, "ib") || is_numbered(name, length, "roce");
}

static bool is_infiniband(const char *name, size_t length)
{
	return equals(name, length, "infiniband") || has_prefix(name, length, "infiniband_");
}

static bool is_rdma_cm(const char *name, size_t length)
{
	return equals(name, length, "rdma_cm");
}

static bool is_pci_root(const char *name, size_t length)
{
	return has_prefix(name, length, PRETENDED_PCI_ROOT);
}

static bool is_hostname(const char *name, size_t length)
{
	return equals(name, length, "hostname");
}

static bool is_boot_id(const char *name, size_t length)
{
	return equals(name, length, "boot_id");
}

static bool is_dapl_registry(const char *name, size_t length)
{
	return equals(name, length, DAPL_REGISTRY_NAME);
}

const struct graft grafts[GRAFT_COUNT] = {
	{ "/dev", is_infiniband, true },
	{ "/sys/class", is_infiniband, true },
	{ "/sys/class/misc", is_rdma_cm, true },
	{ "/sys/class/net", is_interface_name, true },
	{ "/sys/devices", is_pci_root, true },
	{ "/sys/devices/virtual", is_infiniband, true },
	{ "/sys/devices/virtual/misc", is_rdma_cm, true },
	{ "/proc", is_dapl_registry, false },
	{ "/proc/sys/kernel", is_hostname, false },
	{ "/proc/sys/kernel/random", is_boot_id, false },
};

static bool is_pretended(const char *canonical)
{
	for (size_t i = 0; i < GRAFT_COUNT; i++) {
		const size_t length = strlen(grafts[i].directory);

		if (strncmp(canonical, grafts[i].directory, length) != 0 ||
		    canonical[length] != '/')
			continue;

		const char *name = canonical + length + 1;

		if (grafts[i].matches(name, strcspn(name, "/")))
			return true;
	}
	return false;
}

/* Every relative path is asked this. Unrolled, the loop is a few comparisons. */
static bool is_grafted_name(const char *name, size_t length)
{
#pragma GCC unroll 16
	for (size_t i = 0; i < GRAFT_COUNT; i++) {
		if (grafts[i].matches(name, length))
			return true;
	}
	return false;
}

/* From outside the tree, the only way in is by a grafted name. */
static bool has_grafted_name(const char *path)
{
	while (*path) {
		const size_t length = strchrnul(path, '/') - path;

		if (is_grafted_name(path, length))
			return true;
		path += length + (path[length] == '/');
	}
	return false;
}

static bool is_system_path(const char *absolute)
{
	while (*absolute == '/')
		absolute++;
	return strncmp(absolute, "sys/", 4) == 0 || strncmp(absolute, "dev/", 4) == 0 ||
	       strncmp(absolute, "proc/", 5) == 0;
}

/* Has the daemon add and remove files as need be, and renew the contents of @pretended. */
static void update_tree(const char *pretended)
{
	struct control_reply reply;

	/* It changes only in a forked child that has moved to another node. */
	if (client_request(CONTROL_HOST_TREE, pretended, strlen(pretended), &reply) >= 0 &&
	    reply.size > 0 && reply.size < sizeof(tree_root) &&
	    (reply.size != tree_root_length || memcmp(tree_root, reply.data, reply.size) != 0)) {
		memcpy(tree_root, reply.data, reply.size);
		tree_root_length = reply.size;
	}
	control_reply_clear(&reply);
}

/* Returns where @pretended begins in @real. A path too long for the tree is not in it. */
static const char *join_root(char real[REDIRECT_SIZE], const char *pretended)
{
	const bool fits = tree_root_length && tree_root_length + strlen(pretended) < REDIRECT_SIZE;
	char *end = stpcpy(real, fits ? tree_root : NO_TREE);

	*(char *)mempcpy(end, pretended, strnlen(pretended, real + REDIRECT_SIZE - 1 - end)) = '\0';
	return end;
}

void path_in_tree(char real[REDIRECT_SIZE], const char *pretended)
{
	update_tree(pretended);
	join_root(real, pretended);
}

size_t path_hidden_prefix(const char *path, size_t length)
{
	if (!tree_root_length && on_a_node() && memmem(path, length, TREE_MARK, strlen(TREE_MARK)))
		update_tree("");

	const size_t root_length = tree_root_length;

	if (root_length == 0 || length <= root_length || path[root_length] != '/')
		return 0;
	return memcmp(path, tree_root, root_length) == 0 ? root_length : 0;
}

void path_note_visit(void)
{
	visit_state = VISIT_SOME;
	came_by_real_path = false;
}

bool path_tree_was_visited(void)
{
	return visit_state == VISIT_SOME;
}

/* readlink() with a NUL at the end, and with no interposer. */
static long read_link(const char *path, char target[REDIRECT_SIZE])
{
	const long length = syscall(SYS_readlinkat, AT_FDCWD, path, target, REDIRECT_SIZE);

	if (length < 0)
		return -errno;
	if (length == REDIRECT_SIZE)
		return -ENAMETOOLONG;
	target[length] = '\0';
	return length;
}

/* The real path of what @fd, or AT_FDCWD, stands for. Signal handlers may not call printf. */
static bool find_real_path(int fd, char path[REDIRECT_SIZE])
{
	static const char prefix[] = "/proc/thread-self/fd/";
	char link[sizeof(prefix) + sizeof("2147483647")];
	char *start = link + sizeof(link) - 1;

	if (fd < 0)
		return fd == AT_FDCWD && syscall(SYS_getcwd, path, REDIRECT_SIZE) > 0 &&
		       path[0] == '/';
	*start = '\0';
	do
		*--start = (char)('0' + fd % 10);
	while (fd /= 10);
	start = memcpy(start - (sizeof(prefix) - 1), prefix, sizeof(prefix) - 1);
	return read_link(start, path) > 0 && path[0] == '/';
}

/* Drops the tree's root from the front of @path, and says whether it was there. */
static bool strip_root(char *path)
{
	const size_t length = strlen(path);
	const size_t prefix = path_hidden_prefix(path, length);

	memmove(path, path + prefix, length - prefix + 1);
	return prefix != 0;
}

bool path_of_descriptor(int fd, char pretended[REDIRECT_SIZE])
{
	if (!find_real_path(fd, pretended) || !strip_root(pretended))
		return false;

	char *suffix = strstr(pretended, DELETED_SUFFIX);

	if (suffix)
		*suffix = '\0';
	return true;
}

/*
 * The kernel's path walk, over the files as the program is to see them. It has to be done here, as
 * links and ".." lead from the machine's directories into the tree and out again.
 */
struct walk {
	char done[REDIRECT_SIZE]; /* canonical; empty for the root */
	char rest[REDIRECT_SIZE];
	bool touched_tree;
	bool tree_is_fresh;
};

static bool append(char path[REDIRECT_SIZE], const char *name, size_t length)
{
	const size_t used = strlen(path);

	if (used + 1 + length >= REDIRECT_SIZE)
		return false;
	path[used] = '/';
	*(char *)mempcpy(path + used + 1, name, length) = '\0';
	return true;
}

static void drop_last_name(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
}

/* Sets @redirect to where the walk has got, and returns the real path. */
static const char *locate(struct walk *walk, struct redirect *redirect)
{
	if (!is_pretended(walk->done)) {
		redirect->pretended = NULL;
		stpcpy(redirect->real, walk->done[0] ? walk->done : "/");
		return redirect->real;
	}
	if (!walk->tree_is_fresh)
		update_tree("");
	walk->tree_is_fresh = true;
	walk->touched_tree = true;
	redirect->pretended = join_root(redirect->real, walk->done);
	return redirect->real;
}

/* The last name was a link to @target, and @rest was to follow it. */
static bool follow_link(struct walk *walk, char target[REDIRECT_SIZE], const char *rest)
{
	drop_last_name(walk->done);
	if (target[0] == '/') {
		walk->done[0] = '\0';
		strip_root(target);
	}
	if (*rest && !append(target, rest + 1, strlen(rest + 1)))
		return false;
	stpcpy(walk->rest, target);
	return true;
}

/* False if the path is too long or loops. @scratch is only used as space. */
static bool walk_path(struct walk *walk, unsigned int flags, struct redirect *scratch)
{
	unsigned int links = 0;
	char target[REDIRECT_SIZE];

	for (const char *rest = walk->rest;;) {
		const char *name = rest + strspn(rest, "/");
		const size_t length = strcspn(name, "/");

		/* A slash at the end demands a directory, so it stays. */
		if (length == 0)
			return name == rest || append(walk->done, "", 0);
		rest = name + length;
		if (equals(name, length, ".."))
			drop_last_name(walk->done);
		if (equals(name, length, "..") || equals(name, length, "."))
			continue;
		if (!append(walk->done, name, length))
			return false;
		if (!*rest && (flags & PATH_NOFOLLOW))
			return true;

		const long result = read_link(locate(walk, scratch), target);

		if (result == -EINVAL)
			continue;
		/* The call itself will meet the error, and report it. */
		if (result < 0)
			return !*rest || append(walk->done, rest + 1, strlen(rest + 1));
		if (++links > MAX_LINKS_FOLLOWED || !follow_link(walk, target, rest))
			return false;
		rest = walk->rest;
	}
}

/* Starts a relative walk at @dirfd. False if the walk cannot come near the tree. */
static bool start_walk(struct walk *walk, int dirfd, const char *path)
{
	if (!find_real_path(dirfd, walk->done))
		return false;
	if (strip_root(walk->done)) {
		came_by_real_path |= !is_pretended(walk->done);
		if (came_by_real_path)
			return false;
		path_note_visit();
		walk->touched_tree = true;
		walk->tree_is_fresh = true;
		return true;
	}
	if (strcmp(walk->done, "/") == 0)
		walk->done[0] = '\0';
	return has_grafted_name(path);
}

static __attribute__((noinline)) const char *resolve(struct redirect *redirect, int dirfd,
						     const char *path, unsigned int flags)
{
	const int saved_errno = errno;
	struct walk walk;

	if (strlen(path) >= sizeof(walk.rest))
		return path;
	stpcpy(walk.rest, path);
	walk.done[0] = '\0';
	walk.touched_tree = false;
	walk.tree_is_fresh = false;

	const bool walked = (path[0] == '/' || start_walk(&walk, dirfd, path)) &&
			    walk_path(&walk, flags, redirect);

	if (walked)
		locate(&walk, redirect);
	if (walked && redirect->pretended)
		update_tree(redirect->pretended);
	errno = saved_errno;
	if (walked && walk.touched_tree)
		return redirect->real;
	redirect->pretended = NULL;
	return path;
}

static __attribute__((noinline)) void check_starting_directory(void)
{
	const int saved_errno = errno;
	enum visit_state unknown = VISIT_UNKNOWN;
	char path[REDIRECT_SIZE];

	if (find_real_path(AT_FDCWD, path) && strstr(path, TREE_MARK))
		path_note_visit();
	else
		atomic_compare_exchange_strong(&visit_state, &unknown, VISIT_NEVER);
	errno = saved_errno;
}

static bool may_be_pretended(const char *path)
{
	if (path[0] == '/')
		return is_system_path(path) && has_grafted_name(path);
	if (unlikely(visit_state == VISIT_UNKNOWN))
		check_starting_directory();
	return visit_state == VISIT_SOME || has_grafted_name(path);
}

const char *path_redirect(struct redirect *redirect, int dirfd, const char *path,
			  unsigned int flags)
{
	redirect->pretended = NULL;
	if (likely(!path || !path[0] || !may_be_pretended(path) || !on_a_node()))
		return path;
	return resolve(redirect, dirfd, path, flags);
}

const char *path_device_name(const struct redirect *redirect)
{
	const char *path = redirect->pretended;

	if (!path || !has_prefix(path, strlen(path), DEVICE_DIRECTORY))
		return NULL;
	path += strlen(DEVICE_DIRECTORY);
	return *path && !strchr(path, '/') ? path : NULL;
}
