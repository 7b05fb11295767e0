/* SPDX-License-Identifier: BSD-2-Clause */
/* Arithmetic on bits. */
#pragma once

#include <stdint.h>

static inline uint64_t round_up_to_power_of_two(uint64_t value)
{
	return value <= 1 ? 1 : 1ULL << (64 - __builtin_clzll(value - 1));
}
