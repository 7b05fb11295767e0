/* SPDX-License-Identifier: BSD-2-Clause */
/* State that the files of the fabric layer share, and nobody else sees. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "base/name_map.h"
#include "base/random.h"
#include "fabric/fabric.h"

struct fabric_internals {
	/* What "softib up" asked for, and "reset" returns to. */
	unsigned int link_layers;
	enum counter_mode counter_mode;
	char *device_prefix;

	size_t node_capacity;
	size_t host_capacity;
	uint32_t switch_count;
	size_t hosts_by_link_layers[(FABRIC_IB | FABRIC_ROCE) + 1];
	bool running; /* false while it is being built */

	struct name_map hosts_by_name;
	struct name_map nodes_by_name; /* switches, and adapters that are in no host */
	struct map ports_by_guid;      /* node GUIDs give port 0 */
	struct map ports_by_lid;

	struct random random;
	struct list changed_cables;

	/* Counts calls of fabric_routes_changed(), for caches to compare. */
	uint64_t epoch;

	/*
	 * The last answer of find_obstacle(), which a stream of packets asks for again and again.
	 */
	struct {
		uint64_t epoch;
		const struct node *from;
		const struct port *destination;
		const struct port *port;
	} obstacle;

	/* By switch ordinal: the last multicast packet that each switch has copied. */
	uint64_t *flooded;
	uint64_t flood_count;

	struct map ethernet_routes; /* destination port to its output ports, by switch ordinal */
	struct list ethernet_members;
	struct list taps;
	struct map delay_lines; /* by their delay */
	uint64_t delayed_bytes;
	struct port **exposed_ports; /* once for each real address */
	size_t exposed_count;
};

void fabric_routes_changed(struct fabric *fabric);
void fabric_settle_counters(struct fabric *fabric);
void fabric_raise_event(struct fabric *fabric, struct port *port, enum ibv_event_type event);
void fabric_report_violation(struct fabric *fabric, struct port *port, enum key_violation violation,
			     const struct ib_packet *packet);

/* The words that options and commands have for link layers and counter modes, and the inverses. */
const char *link_layers_name(unsigned int link_layers);
const char *counter_mode_name(enum counter_mode mode);
int parse_link_layers(const char *text, unsigned int *link_layers, struct error *error);
int parse_counter_mode(const char *text, enum counter_mode *mode, struct error *error);
int parse_speed(const char *text, enum ib_speed *speed, struct error *error);

/* The copies of the topology that some host has an adapter on. */
unsigned int fabric_link_layers_in_use(const struct fabric *fabric);

/* Puts a port or a switch's tables as they are at power-on, which also frees what they hold. */
void port_wipe(struct port *port);
void switch_wipe(struct node *node);

static inline enum fabric_link_layer node_link_layer(const struct node *node)
{
	return node->is_ethernet ? FABRIC_ROCE : FABRIC_IB;
}

/* The same port in the other copy of the topology, or NULL if that does not exist yet. */
static inline struct port *port_twin(const struct port *port)
{
	return port->node->twin ? &port->node->twin->ports[port->number] : NULL;
}

/* The switch at the other end of @port's cable, or NULL. */
static inline struct node *port_peer_switch(const struct port *port)
{
	return port->peer && port->peer->node->kind == NODE_SWITCH ? port->peer->node : NULL;
}
