/* SPDX-License-Identifier: BSD-2-Clause */
#include "sim/network.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "fabric/command.h"
#include "fabric/ethernet.h"
#include "fabric/switch.h"
#include "fabric/target.h"
#include "mgmt/mgmt.h"
#include "sim/values.h"
#include "sim/workload.h"

static int change_link(struct fabric *fabric, const char *change, struct error *error)
{
	struct words words = words_split(change, " \t,");
	struct error why = { "give a port and what to change, such as 'node2 speed=sdr'" };
	int result = -EINVAL;

	if (strstr(change, "flap="))
		error_format(&why, "links do not change during a simulation; use --fail");
	else if (words.count > 1)
		result = fabric_link_command(fabric, (int)words.count, words.items, &why);
	words_clear(&words);
	return result ? error_set(error, -EINVAL, "--link %s: %s", change, why.text) : 0;
}

static int fail(struct fabric *fabric, const char *name, struct error *error)
{
	struct target target;
	bool is_node = !target_find_node(fabric, name, &target, NULL) && !target.port;
	char *words[] = { (char *)name, is_node ? "state=off" : "state=down" };
	struct error why;

	if ((is_node ? fabric_node_command : fabric_link_command)(fabric, ARRAY_SIZE(words), words,
								  &why))
		return error_set(error, -EINVAL, "--fail %s: %s", name, why.text);
	return 0;
}

static void note_if_lossy(void *context, struct port *port)
{
	struct network *network = context;

	if (!port_may_lose_packets(port))
		return;
	network->lossy_cables = grow_array(network->lossy_cables, network->lossy_count,
					   &network->lossy_capacity, sizeof(struct lossy_cable));
	network->lossy_cables[network->lossy_count++] =
		(struct lossy_cable){ port->cable, port->cable->faults };
}

void network_restore_faults(const struct network *network)
{
	for (size_t i = 0; i < network->lossy_count; i++)
		cable_set_faults(network->lossy_cables[i].cable, &network->lossy_cables[i].faults);
}

int network_create(struct network *network, const struct sim_options *options, struct error *error)
{
	*network = (struct network){ 0 };
	network->journal = journal_create(&network->timers);
	if (fabric_create(&options->fabric, &network->timers, network->journal, &network->fabric,
			  error))
		return -EINVAL;

	/* Before there is a subnet manager, so that it routes only once. */
	for (size_t i = 0; i < options->link_change_count; i++)
		if (change_link(network->fabric, options->link_changes[i], error))
			return -EINVAL;
	for (size_t i = 0; i < options->failure_count; i++)
		if (fail(network->fabric, options->failures[i], error))
			return -EINVAL;
	network_visit_ports(network, note_if_lossy, network);
	return sim_is_roce(options) ? 0 : mgmt_create(network->fabric, true, &network->mgmt, error);
}

void network_destroy(struct network *network)
{
	if (network->mgmt)
		mgmt_destroy(network->mgmt);
	if (network->fabric)
		fabric_destroy(network->fabric);
	free(network->lossy_cables);
	journal_destroy(network->journal);
	timers_destroy(&network->timers);
}

void network_visit_ports(const struct network *network,
			 void (*visit)(void *context, struct port *port), void *context)
{
	const struct fabric *fabric = network->fabric;
	size_t first = fabric->node_count > fabric->ib_node_count ? fabric->ib_node_count : 0;

	for (size_t i = first; i < fabric->node_count; i++)
		for (unsigned int number = 1; number <= fabric->nodes[i]->port_count; number++)
			if (fabric->nodes[i]->ports[number].cable)
				visit(context, &fabric->nodes[i]->ports[number]);
}

bool port_may_lose_packets(const struct port *port)
{
	const struct cable_faults *faults = &port->cable->faults;

	return faults->loss > 0 || faults->bit_error_rate > 0 || faults->drop_over ||
	       faults->drop_countdown;
}

struct configuration {
	struct network *network;
	const struct sim_options *options;
	bool uses_lanes;
};

static void configure_port(void *context, struct port *port)
{
	const struct configuration *configuration = context;
	const struct sim_options *options = configuration->options;
	unsigned int last_input = port->node->kind == NODE_SWITCH ? port->node->port_count : 0;

	port->settings.hoq_life = options->hoq_life;
	port->settings.vl_high_limit = options->high_limit;
	if (options->congestion_control) {
		port->settings.marking = options->marking;

		/* Congestion can have no root beyond a port that leads to an adapter. */
		port->settings.marking.as_victim = port_is_end_port(port->peer);
	}
	if (!configuration->uses_lanes)
		return;
	port_set_arbitration(port, ARBITRATION_LOW, &options->arbitration[ARBITRATION_LOW]);
	port_set_arbitration(port, ARBITRATION_HIGH, &options->arbitration[ARBITRATION_HIGH]);
	for (unsigned int input = 0; !port->node->is_ethernet && input <= last_input; input++)
		port_set_sl_to_vl(configuration->network->fabric, port, input, &options->sl_to_vl);
}

/* These are the routes that Ethernet has anyway. */
static void route_by_shortest_paths(struct fabric *fabric, const struct port *destination)
{
	const uint8_t *routes = destination->lid ? ethernet_routes_to(fabric, destination) : NULL;

	for (size_t i = 0; routes && i < fabric->ib_node_count; i++) {
		struct node *node = fabric->nodes[i];

		if (node->kind == NODE_SWITCH && node->ports[0].subnet == destination->subnet)
			switch_set_routes(fabric, node, destination->lid,
					  &routes[node->forwarding.ordinal], 1);
	}
}

void network_configure(struct network *network, const struct sim_options *options,
		       const struct workload *workload)
{
	struct configuration configuration = { network, options, options->has_sl_to_vl };

	for (size_t i = 0; i < workload->flow_count; i++)
		configuration.uses_lanes |= workload->flows[i].sl != 0;
	network_visit_ports(network, configure_port, &configuration);
	for (size_t i = 0; options->routes == ROUTES_SHORTEST && i < workload->endpoint_count; i++)
		route_by_shortest_paths(network->fabric, workload->endpoints[i].port);
}

struct ib_address address_between(const struct port *source, const struct port *destination,
				  uint8_t sl)
{
	struct in6_addr from;
	struct in6_addr to;

	if (!source->node->is_ethernet)
		return (struct ib_address){ .slid = source->lid,
					    .dlid = destination->lid,
					    .sl = sl };
	from = ipv4_mapped(source->ipv4);
	to = ipv4_mapped(destination->ipv4);
	return (struct ib_address){
		.network = IB_NETWORK_ROCE_V2,
		.has_grh = true,
		.sgid = gid_from_ip(&from),
		.dgid = gid_from_ip(&to),
		.sl = sl,
	};
}

int follow_source_route(struct port *source, const uint8_t *outputs, struct fabric_path *path,
			struct error *error)
{
	struct port *output = source;

	*path = (struct fabric_path){ .mtu = IBV_MTU_4096 };
	for (;; outputs++) {
		struct node *node;

		if (!port_link_is_up(output))
			return error_set(error, -EHOSTUNREACH, "port %s has no link",
					 port_name(output).text);
		path->hops[path->hop_count++] = (struct fabric_hop){ output, output->peer };
		path->mtu = MIN(path->mtu, output->active_mtu);
		path->destination = output->peer;
		node = output->peer->node;
		if (!*outputs)
			return 0;
		if (node->kind != NODE_SWITCH || path->hop_count == FABRIC_MAX_HOPS)
			return error_set(error, -EHOSTUNREACH, "the route goes on beyond %s",
					 node_name(node));
		if (*outputs > node->port_count)
			return error_set(error, -EHOSTUNREACH, "%s has no port %u", node->name,
					 *outputs);
		output = &node->ports[*outputs];
	}
}
