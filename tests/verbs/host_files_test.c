/* SPDX-License-Identifier: BSD-2-Clause */
/* Each of libc's ways to reach a file finds the node's, and starts a program on the node. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/softib0"
#define PCI_DEVICE "/sys/devices/pci50fb:00/50fb:00:00.0"
#define IS_ON_NODE1 "test \"$(uname -n)\" = node1 && test -c /dev/infiniband/uverbs1"

static void assert_contents(int dirfd, const char *path, const char *expected)
{
	const int fd = openat(dirfd, path, O_RDONLY);
	char text[128] = "";

	assert_return_code(fd, errno);
	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	assert_string_equal(text, expected);
	close(fd);
}

static void assert_resolves(const char *path, const char *expected)
{
	char *resolved = realpath(path, NULL);

	assert_non_null(resolved);
	assert_string_equal(resolved, expected);
	free(resolved);
}

static void paths_lead_in_and_out_as_the_kernel_walks_them(void **state)
{
	assert_resolves(DEVICE, PCI_DEVICE "/infiniband/softib0");
	assert_resolves(DEVICE "/../..", PCI_DEVICE);
	assert_resolves("//sys/./class//infiniband/softib0/device/", PCI_DEVICE);
	assert_resolves("/sys/class/net/ib1/device", PCI_DEVICE);
	assert_resolves("/sys/class/infiniband/..", "/sys/class");
	assert_resolves("/dev/infiniband/../null", "/dev/null");
	assert_contents(AT_FDCWD, "/sys/class/net/ib0/subsystem/lo/ifindex", "1\n");
	assert_int_equal(access(DEVICE "/node_type/", F_OK), -1);
	assert_int_equal(errno, ENOTDIR);
	assert_int_equal(access("/sys/class/infiniband/softib2/node_type", F_OK), -1);
	assert_int_equal(errno, ENOENT);
}

static void relative_paths_work_from_the_machines_directories_and_the_nodes(void **state)
{
	const int start = open(".", O_RDONLY);
	const int class = open("/sys/class", O_RDONLY);
	const int port = openat(class, "infiniband/softib0/ports/2", O_RDONLY);
	char path[PATH_MAX] = "";

	assert_contents(port, "state", "4: ACTIVE\n");
	assert_contents(port, "../../node_guid", "0000:0000:0000:0110\n");
	assert_return_code(fchdir(port), errno);
	assert_contents(AT_FDCWD, "gids/0", "fe80:0000:0000:0000:0000:0000:0000:0112\n");
	assert_string_equal(getcwd(path, sizeof(path)), PCI_DEVICE "/infiniband/softib0/ports/2");
	assert_resolves("/proc/self/cwd", path);
	assert_return_code(chdir("../../../../../.."), errno);
	assert_return_code(access("system/cpu", F_OK), errno);
	assert_return_code(fchdir(start), errno);
	close(port);
	close(class);
	close(start);
}

static void nothing_can_be_written_or_created(void **state)
{
	assert_int_equal(open(DEVICE "/node_guid", O_WRONLY), -1);
	assert_int_equal(errno, EACCES);
	assert_int_equal(open(DEVICE "/new", O_WRONLY | O_CREAT, 0600), -1);
	assert_int_equal(errno, EACCES);
	assert_null(fopen(DEVICE "/node_guid", "r+"));
	assert_int_equal(errno, EACCES);
	assert_null(fopen(DEVICE "/new", "a"));
	assert_int_equal(errno, EACCES);
	assert_int_equal(open(DEVICE "/new", O_WRONLY), -1);
	assert_int_equal(errno, ENOENT);
	assert_null(fopen(DEVICE "/new", "r+"));
	assert_int_equal(errno, ENOENT);
}

static void name_descriptor(char link[PATH_MAX], int fd)
{
	snprintf(link, PATH_MAX, "/proc/self/fd/%d", fd);
}

/* Callers try again with more room only if the buffer came back full. */
static void a_link_into_the_tree_fills_a_buffer_of_any_size(void **state)
{
	static const char expected[] = PCI_DEVICE "/infiniband/softib0/ports/1/state";
	const int fd = open(expected, O_RDONLY);
	char target[PATH_MAX];
	char link[PATH_MAX];

	name_descriptor(link, fd);
	for (size_t size = 1; size <= sizeof(target); size++) {
		const size_t length = MIN(size, strlen(expected));

		assert_int_equal(readlink(link, target, size), length);
		assert_memory_equal(target, expected, length);
		assert_int_equal(readlinkat(AT_FDCWD, link, target, size), length);
		assert_memory_equal(target, expected, length);
	}
	close(fd);
}

/* The file system may give a replaced attribute's inode to any new file. Here a move does that. */
static void a_file_with_a_closed_attributes_descriptor_and_inode_is_left_alone(void **state)
{
	const int fd = open(DEVICE "/hca_type", O_RDONLY);
	char real[PATH_MAX] = "";
	char link[PATH_MAX];
	char own[PATH_MAX];
	char text[4] = "";

	name_descriptor(link, fd);
	assert_return_code(syscall(SYS_readlinkat, AT_FDCWD, link, real, sizeof(real) - 1), errno);
	close(fd);
	snprintf(own, sizeof(own), "%s/own", getenv("SOFTIB_FABRIC"));
	assert_return_code(rename(real, own), errno);
	assert_return_code(chmod(own, S_IRUSR | S_IWUSR), errno);
	close(creat(real, S_IRUSR));

	assert_int_equal(open(own, O_RDWR | O_TRUNC), fd);
	assert_return_code(unlink(own), errno);
	assert_int_equal(write(fd, "own", 3), 3);
	assert_int_equal(pread(fd, text, 3, 0), 3);
	assert_string_equal(text, "own");
	close(fd);
}

static void an_unused_gid_has_no_type(void **state)
{
	assert_contents(AT_FDCWD, DEVICE "/ports/1/gid_attrs/types/0", "IB/RoCE v1\n");
	assert_int_equal(open(DEVICE "/ports/1/gid_attrs/types/1", O_RDONLY), -1);
	assert_int_equal(errno, EINVAL);
}

static void device_files_are_character_devices_however_asked(void **state)
{
	const int fd = open("/dev/infiniband/uverbs1", O_RDWR);
	struct statx extended;
	struct stat status;

	assert_contents(AT_FDCWD, "/sys/class/infiniband_verbs/uverbs1/dev", "231:193\n");
	assert_return_code(lstat("/dev/infiniband/uverbs1", &status), errno);
	assert_true(S_ISCHR(status.st_mode));
	assert_int_equal(status.st_rdev, makedev(231, 193));
	assert_return_code(fstatat(fd, "", &status, AT_EMPTY_PATH), errno);
	assert_int_equal(status.st_rdev, makedev(231, 193));
	assert_return_code(statx(AT_FDCWD, "/dev/infiniband/umad3", 0, STATX_TYPE, &extended),
			   errno);
	assert_true(S_ISCHR(extended.stx_mode));
	assert_int_equal(extended.stx_rdev_minor, 3);
	assert_int_equal(stat("/dev/infiniband/uverbs2", &status), -1);
	close(fd);
}

static unsigned int count_entries(DIR *stream, const char *name)
{
	unsigned int count = 0;

	rewinddir(stream);
	for (const struct dirent *entry; (entry = readdir(stream));)
		count += strcmp(entry->d_name, name) == 0;
	return count;
}

static void listings_have_the_machines_entries_and_the_nodes_once_each(void **state)
{
	DIR *net = fdopendir(open("/sys/class/net", O_RDONLY));
	DIR *dev = opendir("/dev");

	assert_int_equal(count_entries(net, "ib3"), 1);
	assert_int_equal(count_entries(net, "lo"), 1);
	assert_int_equal(count_entries(net, "."), 1);
	assert_int_equal(count_entries(dev, "infiniband"), 1);
	assert_int_equal(count_entries(dev, "null"), 1);
	closedir(dev);
	closedir(net);
}

static int is_rdma_class(const struct dirent *entry)
{
	return strncmp(entry->d_name, "infiniband", strlen("infiniband")) == 0;
}

static void scandir_and_glob_see_the_same(void **state)
{
	static const char *const classes[] = { "infiniband", "infiniband_mad", "infiniband_verbs" };
	struct dirent **entries;
	glob_t found;

	assert_int_equal(scandir("/sys/class", &entries, is_rdma_class, alphasort), 3);
	for (size_t i = 0; i < 3; i++) {
		assert_string_equal(entries[i]->d_name, classes[i]);
		free(entries[i]);
	}
	free(entries);

	assert_int_equal(glob("/sys/class/inf*d/*/ports/*/lid", 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 4);
	assert_string_equal(found.gl_pathv[3], "/sys/class/infiniband/softib1/ports/2/lid");
	globfree(&found);
}

static void success_leaves_errno_alone(void **state)
{
	struct stat status;

	errno = EDOM;
	assert_int_equal(stat(DEVICE "/ports", &status), 0);
	assert_int_equal(errno, EDOM);
}

static void assert_succeeds(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void exec_in_way(unsigned int way, char *const environment[])
{
	char *const arguments[] = { "sh", "-c", IS_ON_NODE1, NULL };

	if (way == 0)
		execve("/bin/sh", arguments, environment);
	if (way == 1)
		execle("/bin/sh", "sh", "-c", IS_ON_NODE1, (char *)NULL, environment);
	if (way == 2)
		fexecve(open("/bin/sh", O_RDONLY), arguments, environment);
	environ = (char **)environment;
	if (way == 3)
		execvp("sh", arguments);
	if (way == 4)
		execlp("sh", "sh", "-c", IS_ON_NODE1, (char *)NULL);
	if (way == 5)
		_exit(system(IS_ON_NODE1) != 0); // NOLINT(cert-env33-c): system() is under test
	_exit(EXIT_FAILURE);
}

static void children_stay_on_the_node_whatever_their_environment(void **state)
{
	char *const scrubbed[] = { NULL };
	char *const from_another_node[] = { "SOFTIB_NODE=node2", "LD_PRELOAD=libm.so.6", NULL };
	char *const *const environments[] = { scrubbed, from_another_node };
	char *const arguments[] = { "sh", "-c", IS_ON_NODE1, NULL };
	pid_t child;

	for (size_t i = 0; i < 2; i++) {
		for (unsigned int way = 0; way <= 5; way++) {
			child = fork();
			if (child == 0)
				exec_in_way(way, environments[i]);
			assert_succeeds(child);
		}
		assert_int_equal(posix_spawnp(&child, "sh", NULL, NULL, arguments, environments[i]),
				 0);
		assert_succeeds(child);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_lead_in_and_out_as_the_kernel_walks_them),
		cmocka_unit_test(relative_paths_work_from_the_machines_directories_and_the_nodes),
		cmocka_unit_test(nothing_can_be_written_or_created),
		cmocka_unit_test(a_link_into_the_tree_fills_a_buffer_of_any_size),
		cmocka_unit_test(
			a_file_with_a_closed_attributes_descriptor_and_inode_is_left_alone),
		cmocka_unit_test(an_unused_gid_has_no_type),
		cmocka_unit_test(device_files_are_character_devices_however_asked),
		cmocka_unit_test(listings_have_the_machines_entries_and_the_nodes_once_each),
		cmocka_unit_test(scandir_and_glob_see_the_same),
		cmocka_unit_test(success_leaves_errno_alone),
		cmocka_unit_test(children_stay_on_the_node_whatever_their_environment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
