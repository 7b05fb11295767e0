/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabric of a simulation: built, broken, routed and configured as the options say. */
#pragma once

#include "fabric/cable.h"
#include "sim/options.h"

struct workload;

struct lossy_cable {
	struct cable *cable;
	struct cable_faults faults; /* as the options gave them */
};

struct network {
	struct timers timers; /* they stand still: nothing changes during a run */
	struct journal *journal;
	struct fabric *fabric;
	struct mgmt *mgmt;

	struct lossy_cable *lossy_cables; /* one for each of their ends */
	size_t lossy_count;
	size_t lossy_capacity;
};

/* With the built-in subnet manager's routes. Call network_destroy() either way. */
int network_create(struct network *network, const struct sim_options *options, struct error *error);
void network_destroy(struct network *network);

/* A run uses up a cable's drop=N. This is for the next run. */
void network_restore_faults(const struct network *network);

/* Sets the lanes, the lifetimes and the marking, and shortest routes if they are asked for. */
void network_configure(struct network *network, const struct sim_options *options,
		       const struct workload *workload);

/*
 * Replaces the forwarding tables by those in @text: opensm-lfts.dump, opensm.fdbs, or what dump_fts
 * or ibroute prints. @name is for messages.
 */
int network_load_routes(struct network *network, const char *name, const char *text, size_t size,
			struct error *error);

/* Calls @visit for each port with a cable, of the link layer that is in use. */
void network_visit_ports(const struct network *network,
			 void (*visit)(void *context, struct port *port), void *context);

/* Whether its cable has a fault that may cost one. */
bool port_may_lose_packets(const struct port *port);

struct ib_address address_between(const struct port *source, const struct port *destination,
				  uint8_t sl);

/*
 * The way out of @source and on through the switches' @outputs, which end with 0. Like
 * fabric_trace(), it says why there is none.
 */
int follow_source_route(struct port *source, const uint8_t *outputs, struct fabric_path *path,
			struct error *error);
