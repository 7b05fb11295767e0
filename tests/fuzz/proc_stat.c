/* SPDX-License-Identifier: BSD-2-Clause */
/* /proc/PID/stat, in which the daemon finds a program's parent and a thread's state. */
#include <fcntl.h>

#include "adapter/thread_wait.h"
#include "base/alloc.h"
#include "daemon/session.h"
#include "files.h"

#define PROGRAM_PID 4000
#define PARENT_PID 3000
#define PROGRAM_DIRECTORY "/proc/4000/"
#define PARENT_DIRECTORY "/proc/3000/"
#define LONGEST_NAME 15

static struct input stat_file;
static bool was_opened;
static bool was_parent_opened;

typeof(fopen) __wrap_fopen, __real_fopen;
typeof(open) __wrap_open, __real_open;

static bool is_below(const char *path, const char *directory)
{
	return strncmp(path, directory, strlen(directory)) == 0;
}

/* The program is the only process. Other files are libFuzzer's own. */
FILE *__wrap_fopen(const char *path, const char *mode)
{
	if (is_below(path, PROGRAM_DIRECTORY))
		return fdopen(file_holding(stat_file), "r");
	was_parent_opened |= is_below(path, PARENT_DIRECTORY);
	return is_below(path, "/proc/") ? NULL : __real_fopen(path, mode);
}

int __wrap_open(const char *path, int flags, ...)
{
	if (!is_below(path, PROGRAM_DIRECTORY))
		return __real_open(path, flags, S_IRUSR | S_IWUSR);
	was_opened = true;
	return file_holding(stat_file);
}

static bool is_unopened(void *context)
{
	return !was_opened;
}

static enum thread_state read_state(void)
{
	was_opened = false;
	return thread_wait_while(PROGRAM_PID, PROGRAM_PID, is_unopened, NULL);
}

/* Whether the search for the program's ancestors goes on to PARENT_PID. */
static bool finds_parent(void)
{
	static const struct daemon_options options;
	static struct daemon daemon = { .options = &options };
	struct client client = { .daemon = &daemon, .process.pid = PARENT_PID };

	was_parent_opened = false;
	session_begin(&client);
	sessions_add_program(&daemon, PROGRAM_PID);
	session_end(&client);
	return was_parent_opened;
}

/* A program chooses its own name, and no name may pass for the fields that follow it. */
static void check_name(const char *name)
{
	char *line = xasprintf("%d (%s) Z %d 1 1 0 -1\n", PROGRAM_PID, name, PARENT_PID);

	stat_file = (struct input){ (const uint8_t *)line, strlen(line) };
	assert_int_equal(read_state(), THREAD_GONE);
	assert_true(finds_parent());
	free(line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *name = strndup((const char *)data, MIN(size, LONGEST_NAME));

	check_name(name);
	free(name);
	stat_file = (struct input){ data, size };
	read_state();
	finds_parent();
	return 0;
}
