/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The switches that an SM can reach, in the order of a breadth-first search from one of them. A
 * link leads up if it leads to an earlier switch.
 */
#pragma once

#include "fabric/fabric.h"

#define GRAPH_ABSENT UINT32_MAX

/* All the live cables from one switch to one neighbour. */
struct trunk {
	uint32_t neighbour;
	uint32_t first_port; /* in the graph's ports */
	uint32_t port_count;
};

struct graph_switch {
	struct node *node;
	/* Its trunks are ordered by neighbour, so those that lead up are first. */
	uint32_t first_trunk;
	uint16_t trunk_count;
	uint16_t up_count;

	/*
	 * Cables to adapters, live or not, so that a host's coming and going moves no other's
	 * routes.
	 */
	uint32_t host_count;
	uint32_t hosts_before; /* on earlier switches */
};

/* A zeroed graph is an empty one. */
struct switch_graph {
	struct graph_switch *switches;
	size_t switch_count;
	struct trunk *trunks;
	size_t trunk_count;
	uint8_t *ports;
	size_t port_count;
};

/*
 * Makes the graph of the largest connected part of one subnet's @switches; of equal parts, the one
 * with @favourite. @positions, indexed by node, gets each switch's place in it or GRAPH_ABSENT.
 */
void graph_build(struct switch_graph *graph, struct node *const *switches, size_t count,
		 const struct node *favourite, uint32_t *positions);
void graph_clear(struct switch_graph *graph);
bool graphs_equal(const struct switch_graph *one, const struct switch_graph *other);

static inline bool port_faces_adapter(const struct port *port)
{
	return port->peer && port->peer->node->kind != NODE_SWITCH;
}
