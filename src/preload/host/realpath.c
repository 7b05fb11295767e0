/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that hand a path back, which must not show where the node's tree really is. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/host/interpose.h"
#include "preload/host/path.h"

/* What programs built with _FORTIFY_SOURCE call. @room is the real size of the buffer. */
ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room);
ssize_t __readlinkat_chk(int dirfd, const char *path, char *target, size_t size, size_t room);
char *__realpath_chk(const char *path, char *resolved, size_t room);
char *__getcwd_chk(char *path, size_t size, size_t room);

static ssize_t show_target(char *target, ssize_t length)
{
	const size_t prefix = length > 0 ? path_hidden_prefix(target, length) : 0;

	if (prefix)
		memmove(target, target + prefix, length - prefix);
	return length - (ssize_t)prefix;
}

/* For a @target that filled its buffer. Were it only shortened, it would pass for the whole. */
static __attribute__((noinline)) ssize_t show_cut_target(int dirfd, const char *path, char *target,
							 ssize_t size)
{
	char whole[REDIRECT_SIZE];
	const ssize_t length = NEXT(readlinkat)(dirfd, path, whole, sizeof(whole));
	const ssize_t shown = show_target(whole, length);

	if (shown == length)
		return size;
	memcpy(target, whole, MIN(shown, size));
	return MIN(shown, size);
}

/* Takes the @length that reading the link at @path into @size bytes gave. */
static ssize_t show_link(int dirfd, const char *path, char *target, size_t size, ssize_t length)
{
	if (length > 0 && (size_t)length == size && target[0] == '/')
		return show_cut_target(dirfd, path, target, length);
	return show_target(target, length);
}

static char *show_path(char *path)
{
	if (path)
		show_target(path, (ssize_t)strlen(path) + 1);
	return path;
}

INTERPOSER ssize_t readlinkat(int dirfd, const char *path, char *target, size_t size)
{
	struct redirect redirect;

	path = path_redirect(&redirect, dirfd, path, PATH_NOFOLLOW);
	return show_link(dirfd, path, target, size, NEXT(readlinkat)(dirfd, path, target, size));
}

INTERPOSER ssize_t readlink(const char *path, char *target, size_t size)
{
	struct redirect redirect;

	path = path_redirect(&redirect, AT_FDCWD, path, PATH_NOFOLLOW);
	return show_link(AT_FDCWD, path, target, size, NEXT(readlink)(path, target, size));
}

INTERPOSER ssize_t __readlinkat_chk(int dirfd, const char *path, char *target, size_t size,
				    size_t room)
{
	if (size > room)
		return NEXT(__readlinkat_chk)(dirfd, path, target, size, room);
	return readlinkat(dirfd, path, target, size);
}

INTERPOSER ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room)
{
	if (size > room)
		return NEXT(__readlink_chk)(path, target, size, room);
	return readlink(path, target, size);
}

INTERPOSER char *canonicalize_file_name(const char *path)
{
	struct redirect redirect;

	return show_path(NEXT(canonicalize_file_name)(path_redirect(&redirect, AT_FDCWD, path, 0)));
}

INTERPOSER char *realpath(const char *path, char *resolved)
{
	struct redirect redirect;

	/* The next realpath() may be glibc's oldest version, which needs a buffer. */
	if (!resolved)
		return canonicalize_file_name(path);
	return show_path(NEXT(realpath)(path_redirect(&redirect, AT_FDCWD, path, 0), resolved));
}

INTERPOSER char *__realpath_chk(const char *path, char *resolved, size_t room)
{
	if (room < PATH_MAX)
		return NEXT(__realpath_chk)(path, resolved, room);
	return realpath(path, resolved);
}

INTERPOSER int chdir(const char *path)
{
	struct redirect redirect;

	path = path_redirect(&redirect, AT_FDCWD, path, 0);
	if (redirect.pretended)
		path_note_visit();
	return NEXT(chdir)(path);
}

INTERPOSER char *getcwd(char *path, size_t size)
{
	return show_path(NEXT(getcwd)(path, size));
}

INTERPOSER char *__getcwd_chk(char *path, size_t size, size_t room)
{
	return show_path(NEXT(__getcwd_chk)(path, size, room));
}

INTERPOSER char *get_current_dir_name(void)
{
	return show_path(NEXT(get_current_dir_name)());
}
