/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A value that is one of a few words, in any case. A mistyped one gets the list and a suggestion.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define CHOICES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The index of @text among @names, which end with NULL; or -EINVAL. */
int parse_choice(const char *text, const char *const names[], struct error *error);

int parse_either(const char *text, const char *first, const char *second, bool *is_second,
		 struct error *error);

/* For a parser with a table of its own: words why @text is wrong, and returns -EINVAL. */
int refuse_choice(const char *text, const char *const names[], struct error *error);
