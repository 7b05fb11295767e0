/* SPDX-License-Identifier: BSD-2-Clause */
/* The results of a simulation, for people, for programs, and as a picture. */
#pragma once

#include <stdio.h>

#include "base/units.h"
#include "sim/simulation.h"

void report_text(const struct simulation *simulation, FILE *stream);
void report_json(const struct simulation *simulation, FILE *stream);
void report_svg(const struct simulation *simulation, FILE *stream);

/* Why a simulation did not succeed, in one line. */
void report_trouble(const struct simulation *simulation, struct error *error);

/* The rest is what those share. */
struct label {
	char text[256];
};

/* To four digits: "1.234 us". */
struct quantity format_time(double picoseconds);

/* "node1 -> node2" and "sw1:2 -> node2:1". */
struct label flow_label(const struct workload *workload, size_t flow);
struct label link_label(const struct port *port);

/* "incast on fat-tree:4: 16 hosts, virtual-cut-through" and so on. */
struct label simulation_label(const struct simulation *simulation);

/* The numbers of all flows, slowest first; to be freed. */
uint32_t *flows_by_throughput(const struct simulation *simulation);

/* Jain's index of the flows' throughputs: 1 if they are equal, 1/N if one has it all. */
double simulation_fairness(const struct simulation *simulation);

static inline size_t hosts_left_out(const struct simulation *simulation)
{
	return simulation->options->flow_file ? 0 : simulation->workload->hosts_left_out;
}

/* How many endpoints send or receive. */
size_t workload_active_endpoints(const struct workload *workload);
