/* SPDX-License-Identifier: BSD-2-Clause */
/* "softib doctor explain": from a job's log to its first real RDMA error. */
#pragma once

#include "base/error.h"
#include "doctor/examine.h"

/* As doctor_look_around(). It is called at most once, and only if that may tell causes apart. */
typedef bool surroundings_reader(struct surroundings *here);

/*
 * @path is NULL or "-" for standard input, and @look may be NULL. -EINVAL if the log cannot be
 * read.
 */
int explain_file(struct findings *findings, const char *path, surroundings_reader *look,
		 struct error *error);

/* The same for an open @stream, which findings call @name. */
int explain_stream(struct findings *findings, FILE *stream, const char *name,
		   surroundings_reader *look, struct error *error);
