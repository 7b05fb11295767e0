/* SPDX-License-Identifier: BSD-2-Clause */
/* What the libFuzzer targets share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
	const uint8_t *data;
	size_t size;
};

/* Takes the next @size bytes; past the input's end they are zero. */
static inline void input_take(struct input *input, void *bytes, size_t size)
{
	size_t available = MIN(size, input->size);

	memset(bytes, 0, size);
	if (!available)
		return;
	memcpy(bytes, input->data, available);
	input->data += available;
	input->size -= available;
}

static inline uint8_t input_byte(struct input *input)
{
	uint8_t byte;

	input_take(input, &byte, sizeof(byte));
	return byte;
}

/* Takes the next @size bytes, or what is left, without copying them. */
static inline struct input input_part(struct input *input, size_t size)
{
	const struct input part = { input->data, MIN(size, input->size) };

	input->data += part.size;
	input->size -= part.size;
	return part;
}

/* Takes a line, with its end. */
static inline struct input input_line(struct input *input)
{
	const uint8_t *end = memchr(input->data, '\n', input->size);

	return input_part(input, end ? (size_t)(end + 1 - input->data) : input->size);
}

/* Takes a line, and returns it without its end; to be freed. */
static inline char *input_string(struct input *input)
{
	const struct input line = input_line(input);
	char *string = strndup((const char *)line.data, line.size);

	string[strcspn(string, "\n")] = '\0';
	return string;
}

/* Changes a few of the first 256 of @bytes. Past the input's end it changes none. */
static inline void input_damage(struct input *input, void *bytes, size_t size)
{
	const unsigned int most_changes = 15;

	for (unsigned int left = input_byte(input) % (most_changes + 1); left && size; left--) {
		const size_t place = input_byte(input) % size;

		((uint8_t *)bytes)[place] ^= input_byte(input);
	}
}

/* In a block of its own, so that the sanitizer sees any read past its end. */
static inline void *exact_copy(const void *bytes, size_t size)
{
	return memcpy(malloc(size), bytes, size);
}
