/* SPDX-License-Identifier: BSD-2-Clause */
#include "cli/bypass.h"

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/sudo.h"
#include "daemon/launch.h"

#define DEFAULT_PATH "/bin:/usr/bin"

static bool gains_privilege(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) < 0 || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
		return false;
	return ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
	       ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
	       (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static bool lacks_interpreter(int fd)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	for (size_t i = 0; i < header.e_phnum; i++)
		if (pread(fd, &segment, sizeof(segment), header.e_phoff + i * header.e_phentsize) !=
			    sizeof(segment) ||
		    segment.p_type == PT_INTERP)
			return false;
	return true;
}

static bool is_static(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool result = fd >= 0 && lacks_interpreter(fd);

	if (fd >= 0)
		close(fd);

	/* The dynamic loader has no interpreter either, and does preload. */
	return result && strncmp(basename(path), "ld-", strlen("ld-")) != 0;
}

static const char *find_obstacle(const char *name, const char *path)
{
	if (is_like_sudo(name))
		return SUDO_WARNING;
	if (path && gains_privilege(path))
		return "is setuid, setgid or has file capabilities, so it ignores LD_PRELOAD and "
		       "will find no adapter; run a plain copy of it";
	if (path && is_static(path))
		return "is statically linked, so it will find no adapter (the programs that it "
		       "starts will); link it dynamically";
	return NULL;
}

void warn_of_bypass(const char *name)
{
	char *path = launch_find_program(name, getenv("PATH") ?: DEFAULT_PATH);
	const char *obstacle = find_obstacle(name, path);
	struct error warning;

	free(path);
	if (!obstacle)
		return;
	error_format(&warning, "warning: %s %s", name, obstacle);
	report_failure(0, &warning);
}
