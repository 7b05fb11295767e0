/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening a file by its path. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/host/interpose.h"
#include "preload/host/path.h"
#include "preload/host/reread.h"

/* What programs built with _FORTIFY_SOURCE call when they give no mode. */
int __open_2(const char *path, int flags);
int __openat_2(int dirfd, const char *path, int flags);

/* Why Linux would refuse to open this pretended file, as a negative errno; or 0. */
static int check_pretended(const struct redirect *redirect, int flags)
{
	const bool writing = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
	struct stat status;

	if (syscall(SYS_newfstatat, AT_FDCWD, redirect->real, &status, 0) != 0)
		return errno == ENOENT && (flags & O_CREAT) ? -EACCES : -errno;
	if (S_ISDIR(status.st_mode)) {
		path_note_visit();
		return 0;
	}
	if (writing)
		return -EACCES;
	/* Linux fails the read rather than the open; programs look at errno after either. */
	return S_ISREG(status.st_mode) && status.st_size == 0 ? -EINVAL : 0;
}

static int open_pretended(const struct redirect *redirect, int flags)
{
	const char *device = path_device_name(redirect);

	if (device && !(flags & (O_PATH | O_DIRECTORY)))
		return (int)libc_result(client_open_device(device, flags));

	const int error = check_pretended(redirect, flags);

	if (error && !(flags & (O_PATH | O_DIRECTORY)))
		return (int)libc_result(error);

	const int fd = NEXT(openat)(AT_FDCWD, redirect->real, flags & ~O_CREAT, 0);

	reread_remember(fd);
	return fd;
}

static const char *redirect_open(struct redirect *redirect, int dirfd, const char *path, int flags)
{
	const bool nofollow =
		(flags & O_NOFOLLOW) || (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);

	return path_redirect(redirect, dirfd, path, nofollow ? PATH_NOFOLLOW : 0);
}

static bool takes_mode(int flags)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

INTERPOSER int open(const char *path, int flags, ...)
{
	struct redirect redirect;
	va_list arguments;

	va_start(arguments, flags);
	const mode_t mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);

	path = redirect_open(&redirect, AT_FDCWD, path, flags);
	if (redirect.pretended)
		return open_pretended(&redirect, flags);
	return NEXT(open)(path, flags, mode);
}
ALSO_NAMED(open64, open);

INTERPOSER int openat(int dirfd, const char *path, int flags, ...)
{
	struct redirect redirect;
	va_list arguments;

	va_start(arguments, flags);
	const mode_t mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);

	path = redirect_open(&redirect, dirfd, path, flags);
	if (redirect.pretended)
		return open_pretended(&redirect, flags);
	return NEXT(openat)(dirfd, path, flags, mode);
}
ALSO_NAMED(openat64, openat);

INTERPOSER int __open_2(const char *path, int flags)
{
	struct redirect redirect;

	path = redirect_open(&redirect, AT_FDCWD, path, flags);
	if (redirect.pretended)
		return open_pretended(&redirect, flags);
	return NEXT(__open_2)(path, flags);
}
ALSO_NAMED(__open64_2, __open_2);

INTERPOSER int __openat_2(int dirfd, const char *path, int flags)
{
	struct redirect redirect;

	path = redirect_open(&redirect, dirfd, path, flags);
	if (redirect.pretended)
		return open_pretended(&redirect, flags);
	return NEXT(__openat_2)(dirfd, path, flags);
}
ALSO_NAMED(__openat64_2, __openat_2);

static int flags_of_mode(const char *mode)
{
	if (mode[0] != 'r')
		return O_WRONLY | O_CREAT;
	return strchr(mode, '+') ? O_RDWR : O_RDONLY;
}

/* Redirects *@path for a stream. False, with errno set, if it may not be opened. */
static bool redirect_stream(struct redirect *redirect, const char **path, const char *mode)
{
	*path = path_redirect(redirect, AT_FDCWD, *path, 0);
	if (!redirect->pretended)
		return true;
	return libc_result(check_pretended(redirect, flags_of_mode(mode))) == 0;
}

static FILE *finish_stream(const struct redirect *redirect, FILE *stream)
{
	if (stream && redirect->pretended)
		reread_remember(fileno(stream));
	return stream;
}

INTERPOSER FILE *fopen(const char *path, const char *mode)
{
	struct redirect redirect;

	if (!redirect_stream(&redirect, &path, mode))
		return NULL;
	return finish_stream(&redirect, NEXT(fopen)(path, mode));
}
ALSO_NAMED(fopen64, fopen);

INTERPOSER FILE *freopen(const char *path, const char *mode, FILE *stream)
{
	struct redirect redirect;

	if (!redirect_stream(&redirect, &path, mode))
		return NULL;
	return finish_stream(&redirect, NEXT(freopen)(path, mode, stream));
}
ALSO_NAMED(freopen64, freopen);
