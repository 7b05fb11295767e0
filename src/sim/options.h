/* SPDX-License-Identifier: BSD-2-Clause */
/* What "softib sim" is told, apart from where its files are read and written. */
#pragma once

#include "base/arguments.h"
#include "fabric/model/model.h"
#include "fabric/port.h"

#define SIM_MAX_LOADS 100
#define SIM_MAX_FLOW_BYTES (1ULL << 40)
#define SIM_MAX_TIME (3600 * NS_PER_SECOND)

enum pattern {
	PATTERN_UNIFORM,
	PATTERN_PINGPONG,
	PATTERN_PERMUTATION,
	PATTERN_INCAST,
	PATTERN_ALLTOALL,
	PATTERN_ALLREDUCE,
	PATTERN_FILE,
};

enum route_origin {
	ROUTES_UP_DOWN, /* the built-in subnet manager's */
	ROUTES_SHORTEST,
	ROUTES_FILE,
};

/* The strings point into the settings that they were read from. Times are in nanoseconds. */
struct sim_options {
	struct fabric_options fabric;
	struct model_options model;

	enum pattern pattern;
	const char *flow_file;
	uint64_t size;
	uint64_t message_size; /* 0 for the pattern's own */
	uint64_t repeats;
	uint64_t host_limit;
	bool every_port;
	uint8_t sl;
	double loads[SIM_MAX_LOADS];
	size_t load_count; /* 0 for as fast as the links allow */
	uint64_t duration; /* or TIME_NEVER */

	enum route_origin routes;
	const char *route_file;
	const char **link_changes;
	size_t link_change_count;
	const char **failures;
	size_t failure_count;
	bool has_lookup_time;
	uint64_t lookup_time;
	uint64_t ack_timeout;

	bool has_sl_to_vl;
	struct sl_to_vl sl_to_vl;
	struct arbitration_table arbitration[ARBITRATION_HIGH + 1];
	uint8_t high_limit;
	uint8_t hoq_life;

	bool congestion_control;
	struct port_marking marking;
	uint8_t cc_increase; /* these two are 0 for what suits the link's rate */
	uint64_t cc_timer;

	uint64_t top; /* rows in each list of the report */
};

/* For the help: the options in order, and no name past the last. */
struct flag sim_nth_option(size_t index);

/* Each of @settings is NAME=VALUE. Call sim_options_clear() either way. */
int sim_options_parse(struct sim_options *options, char *const settings[], int count,
		      struct error *error);
void sim_options_clear(struct sim_options *options);

static inline bool sim_is_roce(const struct sim_options *options)
{
	return options->fabric.link_layers == FABRIC_ROCE;
}

/* The words that the options take. */
const char *pattern_name(enum pattern pattern);
const char *switching_name(enum switching switching);
