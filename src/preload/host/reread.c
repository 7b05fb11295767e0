/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon replaces a file that changes, so a descriptor that goes back to 0 is opened again. */
#include "preload/host/reread.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/host/interpose.h"
#include "preload/host/path.h"

/* What programs built with _FORTIFY_SOURCE call. @room is the real size of the buffer. */
ssize_t __pread_chk(int fd, void *data, size_t size, off_t offset, size_t room);

#define MAX_DESCRIPTORS 65536

/*
 * By descriptor. close() is not watched, so this is only a hint. Nor would an inode number be
 * proof: that of a file which the daemon has replaced may go to the program's next.
 */
static atomic_bool may_be_attribute[MAX_DESCRIPTORS];

void reread_remember(int fd)
{
	if (fd >= 0 && fd < MAX_DESCRIPTORS)
		may_be_attribute[fd] = true;
}

static __attribute__((noinline)) void reopen(int fd)
{
	char pretended[REDIRECT_SIZE];
	char real[REDIRECT_SIZE];
	struct stat status;

	if (syscall(SYS_fstat, fd, &status) != 0 || !S_ISREG(status.st_mode) ||
	    !path_of_descriptor(fd, pretended)) {
		may_be_attribute[fd] = false;
		return;
	}
	path_in_tree(real, pretended);

	const int fresh = (int)syscall(SYS_openat, AT_FDCWD, real, O_RDONLY | O_CLOEXEC);
	const int flags = fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;

	if (fresh < 0)
		return;
	syscall(SYS_lseek, fresh, syscall(SYS_lseek, fd, 0, SEEK_CUR), SEEK_SET);
	syscall(SYS_dup3, fresh, fd, flags);
	syscall(SYS_close, fresh);
}

static void refresh(int fd, off_t offset, int whence)
{
	if (offset != 0 || whence != SEEK_SET || fd < 0 || fd >= MAX_DESCRIPTORS ||
	    likely(!may_be_attribute[fd]))
		return;

	const int saved_errno = errno;

	reopen(fd);
	errno = saved_errno;
}

static void refresh_stream(FILE *stream, off_t offset, int whence)
{
	const int saved_errno = errno;

	refresh(fileno(stream), offset, whence);
	errno = saved_errno;
}

INTERPOSER off_t lseek(int fd, off_t offset, int whence)
{
	refresh(fd, offset, whence);
	return NEXT(lseek)(fd, offset, whence);
}
ALSO_NAMED(lseek64, lseek);

INTERPOSER ssize_t pread(int fd, void *data, size_t size, off_t offset)
{
	refresh(fd, offset, SEEK_SET);
	return NEXT(pread)(fd, data, size, offset);
}
ALSO_NAMED(pread64, pread);

INTERPOSER ssize_t __pread_chk(int fd, void *data, size_t size, off_t offset, size_t room)
{
	refresh(fd, offset, SEEK_SET);
	return NEXT(__pread_chk)(fd, data, size, offset, room);
}
ALSO_NAMED(__pread64_chk, __pread_chk);

INTERPOSER int fseek(FILE *stream, long offset, int whence)
{
	refresh_stream(stream, offset, whence);
	return NEXT(fseek)(stream, offset, whence);
}
ALSO_NAMED(fseeko, fseek);
ALSO_NAMED(fseeko64, fseek);

INTERPOSER void rewind(FILE *stream)
{
	refresh_stream(stream, 0, SEEK_SET);
	NEXT(rewind)(stream);
}
