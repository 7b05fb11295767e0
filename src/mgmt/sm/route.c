/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Among equally short ways, a switch picks by a digit of the target's ordinal, and the next switch
 * by the next digit. On a fat tree that is "destination mod k": every link carries the same number
 * of routes, and no two hosts share a link on the way down. The choice depends on no other target,
 * so one host can be routed alone.
 */
#include "mgmt/sm/route.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "fabric/switch.h"

#define UNREACHED UINT16_MAX

/* Larger than any ordinal. */
#define MAX_DIVISOR (1U << 17)

/* What one switch knows about the present destination. */
struct bearing {
	uint16_t distance;
	bool goes_down; /* it has a way that only goes down, and so must take it */
	/* Skips the digits that earlier switches used; 0 if no host's way leads here. */
	uint32_t divisor;
};

struct router {
	const struct switch_graph *graph;
	uint8_t **tables;
	struct bearing *bearings;
};

struct router *router_create(struct fabric *fabric, const struct switch_graph *graph,
			     uint16_t top_lid, bool from_scratch)
{
	struct router *router = xcalloc(1, sizeof(*router));

	router->graph = graph;
	router->tables = xcalloc(graph->switch_count, sizeof(*router->tables));
	router->bearings = xcalloc(graph->switch_count, sizeof(*router->bearings));
	for (size_t i = 0; i < graph->switch_count; i++) {
		router->tables[i] = switch_edit_routes(fabric, graph->switches[i].node, top_lid);
		if (from_scratch)
			memset(router->tables[i], SWITCH_NO_ROUTE,
			       graph->switches[i].node->forwarding.route_count);
	}
	return router;
}

void router_destroy(struct router *router)
{
	free(router->tables);
	free(router->bearings);
	free(router);
}

static const struct trunk *trunks_of(const struct switch_graph *graph, uint32_t position)
{
	return &graph->trunks[graph->switches[position].first_trunk];
}

/* Links lead up to earlier switches only, so one pass in each direction settles every distance. */
static void measure(struct router *router, uint32_t destination)
{
	const struct switch_graph *graph = router->graph;
	struct bearing *bearings = router->bearings;

	for (size_t i = 0; i < graph->switch_count; i++)
		bearings[i] = (struct bearing){ .distance = UNREACHED };
	bearings[destination] = (struct bearing){ .goes_down = true };

	for (uint32_t position = destination; position > 0; position--) {
		const struct trunk *trunks = trunks_of(graph, position);

		if (!bearings[position].goes_down)
			continue;
		for (unsigned int i = 0; i < graph->switches[position].up_count; i++) {
			struct bearing *above = &bearings[trunks[i].neighbour];

			above->goes_down = true;
			above->distance = MIN(above->distance, bearings[position].distance + 1);
		}
	}

	for (uint32_t position = 1; position < graph->switch_count; position++) {
		const struct trunk *trunks = trunks_of(graph, position);
		unsigned int nearest = UNREACHED;

		if (bearings[position].goes_down)
			continue;
		for (unsigned int i = 0; i < graph->switches[position].up_count; i++)
			nearest = MIN(nearest, bearings[trunks[i].neighbour].distance);
		bearings[position].distance = nearest + 1;
	}
}

/* Collects the trunks that lead one step nearer, and returns how many there are. */
static unsigned int find_ways(const struct router *router, uint32_t position,
			      const struct trunk **ways)
{
	const struct graph_switch *entry = &router->graph->switches[position];
	const struct trunk *trunks = trunks_of(router->graph, position);
	struct bearing own = router->bearings[position];
	unsigned int end = own.goes_down ? entry->trunk_count : entry->up_count;
	unsigned int count = 0;

	for (unsigned int i = own.goes_down ? entry->up_count : 0; i < end; i++) {
		const struct bearing *next = &router->bearings[trunks[i].neighbour];

		if (next->distance + 1 == own.distance && (next->goes_down || !own.goes_down))
			ways[count++] = &trunks[i];
	}
	return count;
}

static void route_switch(struct router *router, uint32_t position,
			 const struct route_target *targets, size_t target_count)
{
	const struct switch_graph *graph = router->graph;
	const struct trunk *ways[NODE_MAX_PORTS];
	unsigned int way_count = find_ways(router, position, ways);
	uint32_t divisor = router->bearings[position].divisor;
	uint8_t *table = router->tables[position];

	if (!way_count)
		return;
	if (graph->switches[position].host_count)
		divisor = 1;
	for (unsigned int i = 0; divisor && i < way_count; i++) {
		uint32_t *next = &router->bearings[ways[i]->neighbour].divisor;

		*next = MAX(*next, MIN(divisor * way_count, MAX_DIVISOR));
	}

	for (size_t i = 0; i < target_count; i++) {
		uint32_t digits = divisor > 1 ? targets[i].ordinal / divisor : targets[i].ordinal;
		const struct trunk *way = ways[digits % way_count];
		uint32_t cable = way->port_count > 1 ? digits / way_count % way->port_count : 0;

		table[targets[i].lid] = graph->ports[way->first_port + cable];
	}
}

void router_route(struct router *router, uint32_t destination, const struct route_target *targets,
		  size_t count)
{
	measure(router, destination);

	/* In the order in which packets pass the switches, since each hands its divisor on. */
	for (uint32_t position = router->graph->switch_count - 1; position > 0; position--) {
		if (!router->bearings[position].goes_down)
			route_switch(router, position, targets, count);
	}
	for (uint32_t position = 0; position < destination; position++) {
		if (router->bearings[position].goes_down)
			route_switch(router, position, targets, count);
	}
	for (size_t i = 0; i < count; i++)
		router->tables[destination][targets[i].lid] = targets[i].exit_port;
}

struct branch {
	struct port_set ports;
	size_t members_below;
};

/* The tree is that of each switch's first link up, so its paths obey the up/down rule too. */
void route_multicast(const struct switch_graph *graph, uint16_t mlid,
		     const struct route_member *members, size_t count)
{
	struct branch *branches = xcalloc(graph->switch_count + 1, sizeof(*branches));

	for (size_t i = 0; i < count; i++) {
		branches[members[i].position].members_below++;
		if (members[i].receives)
			port_set_add(&branches[members[i].position].ports, members[i].exit_port);
	}
	for (size_t position = graph->switch_count; position-- > 0;) {
		struct node *node = graph->switches[position].node;
		struct branch *branch = &branches[position];

		if (branch->members_below && branch->members_below < count) {
			const struct trunk *up = trunks_of(graph, position);
			const struct port *port = &node->ports[graph->ports[up->first_port]];

			port_set_add(&branch->ports, port->number);
			if (port->peer)
				port_set_add(&branches[up->neighbour].ports, port->peer->number);
			branches[up->neighbour].members_below += branch->members_below;
		}
		switch_set_group(node, mlid, &branch->ports);
	}
	free(branches);
}
