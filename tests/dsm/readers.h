/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What must hold of each reader whatever it is given. The fuzzers and the unit tests share these.
 */
#pragma once

#include "dsm/start/greeting.h"

/* One that rank 0 of three welcomes from @rank. */
struct greeting sample_greeting(unsigned int rank);

/* The input is laid over a sample with exclusive or, so that most inputs pass the first checks. */
void check_rendezvous_readers(const uint8_t *data, size_t size);

/* The input is a tuple and, from its middle, a pattern. */
void check_tuple_reader(const uint8_t *data, size_t size);
