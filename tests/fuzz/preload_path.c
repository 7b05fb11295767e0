/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A path that a program names. The input is a byte that chooses the working directory and the
 * flags, a line with the path, and a line with where links lead. This file plays the daemon and the
 * files: a name that starts with "link" is one, and a name that starts with "none" is missing.
 */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../unit/unit.h"
#include "base/pretence.h"
#include "fuzz.h"
#include "preload/client.h"
#include "preload/host/path.h"

#define FABRIC "/fabric"
#define TREE FABRIC "/" FABRIC_FILES "/" HOST_TREES_DIRECTORY "/node1"

static const char *const directories[] = {
	"/", "/sys/class", "/home/user", TREE "/sys", TREE "/sys/class/infiniband",
};

static const char *working_directory;
static char *link_target;

/* At a missing name, or a link too long to read, the rest of the path is left to Linux as it is. */
static bool walk_stopped;

const char *client_fabric_directory(void)
{
	return FABRIC;
}

long client_request(enum control_type type, const void *data, size_t size,
		    struct control_reply *reply)
{
	assert_int_equal(type, CONTROL_HOST_TREE);
	*reply = CONTROL_NO_REPLY;
	reply->data = strdup(TREE);
	reply->size = strlen(TREE);
	return 0;
}

static long read_link(const char *path, char *target, size_t room)
{
	const char *name = strrchr(path, '/') + 1;
	const size_t length = MIN(strlen(link_target), room);
	const bool is_missing = strncmp(name, "none", strlen("none")) == 0;

	if (length && strncmp(name, "link", strlen("link")) == 0) {
		walk_stopped |= length == room;
		return (char *)mempcpy(target, link_target, length) - target;
	}
	walk_stopped |= is_missing;
	errno = is_missing ? ENOENT : EINVAL;
	return -1;
}

/* The build gives syscall() this name. */
long play_system_call(long number, ...)
{
	va_list values;
	long result;

	va_start(values, number);
	if (number == SYS_getcwd) {
		char *path = va_arg(values, char *);

		result = stpcpy(path, working_directory) + 1 - path;
	} else {
		assert_int_equal(number, SYS_readlinkat);
		(void)va_arg(values, int);

		const char *path = va_arg(values, const char *);
		char *target = va_arg(values, char *);

		result = read_link(path, target, va_arg(values, int));
	}
	va_end(values);
	return result;
}

/* A canonical path cannot climb out of the tree, and leads to itself. */
static void check_canonical(const struct redirect *redirect, unsigned int flags)
{
	struct redirect again;

	assert_null(strstr(redirect->pretended, "//"));
	assert_null(strstr(redirect->pretended, "/./"));
	assert_null(strstr(redirect->pretended, "/../"));
	assert_string_not_equal(strrchr(redirect->pretended, '/'), "/..");
	assert_string_equal(path_redirect(&again, AT_FDCWD, redirect->pretended, flags),
			    redirect->real);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	const uint8_t choice = input_byte(&input);
	const unsigned int flags = choice % 2 ? PATH_NOFOLLOW : 0;
	char *path = input_string(&input);
	struct redirect redirect;
	const char *real;

	working_directory = directories[choice / 2 % ARRAY_SIZE(directories)];
	link_target = input_string(&input);
	walk_stopped = false;
	path_note_visit();

	errno = EDOM;
	real = path_redirect(&redirect, AT_FDCWD, path, flags);
	assert_int_equal(errno, EDOM);
	assert_true(real == path ? !redirect.pretended : strlen(real) < REDIRECT_SIZE);
	assert_null(strchr(path_device_name(&redirect) ?: "", '/'));
	if (redirect.pretended && !walk_stopped && path_hidden_prefix(real, strlen(real)))
		check_canonical(&redirect, flags);
	free(link_target);
	free(path);
	return 0;
}
