/* SPDX-License-Identifier: BSD-2-Clause */
/* For the targets whose parsers read a descriptor, or print. */
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../unit/unit.h"
#include "fuzz.h"

/* A descriptor from which @contents can be read. */
static inline int file_holding(struct input contents)
{
	const int fd = memfd_create("input", MFD_CLOEXEC);

	assert_int_equal(pwrite(fd, contents.data, contents.size, 0), contents.size);
	return fd;
}

/* Calls @print, of which no output may be able to steer a terminal. */
static inline void check_printing(void (*print)(bool as_json), bool as_json)
{
	FILE *const output = stdout, *const errors = stderr;
	size_t length;
	char *text;

	stdout = stderr = open_memstream(&text, &length);
	print(as_json);
	fclose(stdout);
	stdout = output;
	stderr = errors;
	assert_null(strpbrk(text, "\033\r\a\b"));
	free(text);
}
