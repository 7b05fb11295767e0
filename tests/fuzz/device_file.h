/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Calls on a device file, from programs on two hosts. Chance alone would never build the objects
 * that most calls need, so the input picks among calls that are sound, and damages them.
 */
#pragma once

#include "../unit/kernel_rig.h"

enum {
	SAMPLE_WRITE,
	SAMPLE_READ,
};

/* Where a program's copy of a call's bytes is, for ioctl() and for pointers among them. */
#define SAMPLE_ADDRESS 0x1000

struct sample_call {
	unsigned int program;
	unsigned long request; /* one of the above, or that of an ioctl() */
	const void *bytes;
	size_t size;
};

#define SAMPLE(program, request, type, ...)                                                        \
	{                                                                                          \
		program, request, &(const type){ __VA_ARGS__ }, sizeof(type)                       \
	}

struct device_file {
	int (*open)(struct call *call, unsigned int index);

	/* In an order in which all succeed on InfiniBand. An input begins with some, undamaged. */
	const struct sample_call *samples;
	size_t sample_count;
	size_t out_of_turn; /* so many of the last are no part of that order */
};

void fuzz_device_file(const struct device_file *device, const uint8_t *data, size_t size);
