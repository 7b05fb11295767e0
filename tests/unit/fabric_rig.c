/* SPDX-License-Identifier: BSD-2-Clause */
#include "fabric_rig.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "fabric/command.h"
#include "fabric/port.h"
#include "fabric/switch.h"

#define MAX_WORDS 8
#define ROCE_V2_IPV4_INDEX 3

static void on_deliver(void *context, struct port *port, const struct ib_packet *packet)
{
	struct rig *rig = context;

	rig->last_delivered_to = port;
	rig->delivery_count++;
}

static void on_drop(void *context, struct port *source, const struct ib_packet *packet,
		    const char *reason)
{
	error_format(&((struct rig *)context)->drop_reason, "%s", reason);
}

static void on_route_change(void *context)
{
	((struct rig *)context)->route_changes++;
}

static void on_event(void *context, struct port *port, enum ibv_event_type event)
{
	((struct rig *)context)->events[event]++;
}

static void on_removal(void *context, struct node *adapter)
{
	((struct rig *)context)->adapters_removed++;
}

static void on_violation(void *context, struct port *port, enum key_violation violation,
			 const struct ib_packet *packet)
{
	((struct rig *)context)->key_violations++;
}

int rig_setup(void **state)
{
	struct rig *rig = xcalloc(1, sizeof(*rig));

	rig->journal = journal_create(&rig->timers);
	*state = rig;
	return 0;
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	fabric_destroy(rig->fabric);
	journal_destroy(rig->journal);
	timers_destroy(&rig->timers);
	text_clear(&rig->scratch);
	free(rig);
	return 0;
}

int rig_create(struct rig *rig, const struct fabric_options *options)
{
	int result;

	fabric_destroy(rig->fabric);
	rig->fabric = NULL;
	rig->error.text[0] = '\0';
	result = fabric_create(options, &rig->timers, rig->journal, &rig->fabric, &rig->error);
	if (result)
		return result;
	rig->fabric->hooks = (struct fabric_hooks){
		.context = rig,
		.deliver = on_deliver,
		.dropped = on_drop,
		.routes_changed = on_route_change,
		.port_event = on_event,
		.adapter_removed = on_removal,
	};
	rig->fabric->management_hooks =
		(struct fabric_management_hooks){ .context = rig, .key_violated = on_violation };
	return 0;
}

int rig_load(struct rig *rig, const char *text)
{
	return rig_create(rig, &(struct fabric_options){ .topology = "file",
							 .topology_text = text,
							 .topology_text_size = strlen(text) });
}

void rig_start(struct rig *rig, const char *topology, unsigned int link_layers)
{
	rig_create(rig,
		   &(struct fabric_options){ .topology = topology, .link_layers = link_layers });
	assert_string_equal(rig->error.text, "");
	rig_sweep(rig);
	memset(rig->events, 0, sizeof(rig->events));
}

static void route_to(struct fabric *fabric, const struct port *destination)
{
	const struct port **queue = xcalloc(fabric->node_count, sizeof(struct port *));
	uint16_t lid = destination->lid;
	size_t queued = 0;

	/* Each entry is the port by which a switch reaches the destination. */
	if (destination->node->powered && port_link_is_up(destination))
		queue[queued++] = destination->number ? destination->peer : destination;
	for (size_t i = 0; i < queued && queue[i]->node->kind == NODE_SWITCH; i++) {
		struct node *node = queue[i]->node;

		switch_set_routes(fabric, node, lid, &queue[i]->number, 1);
		for (unsigned int number = 1; number <= node->port_count; number++) {
			const struct port *next = node->ports[number].peer;

			if (!next || !port_link_is_up(next) || next->node->kind != NODE_SWITCH ||
			    switch_get_route(next->node, lid) != SWITCH_NO_ROUTE)
				continue;
			switch_set_routes(fabric, next->node, lid, &next->number, 1);
			queue[queued++] = next;
		}
	}
	free(queue);
}

void rig_sweep(struct rig *rig)
{
	struct fabric *fabric = rig->fabric;
	uint16_t top_lid = fabric->ib_node_count;

	for (size_t i = 0; i < fabric->ib_node_count; i++) {
		struct node *node = fabric->nodes[i];

		if (node->kind == NODE_SWITCH)
			memset(switch_edit_routes(fabric, node, top_lid), SWITCH_NO_ROUTE,
			       top_lid + 1);
		for (unsigned int number = 1; number <= node->port_count; number++) {
			port_set_state(fabric, &node->ports[number], IBV_PORT_ARMED);
			port_set_state(fabric, &node->ports[number], IBV_PORT_ACTIVE);
		}
	}

	/*
	 * Generators add their switches first, so counting from after them numbers the hosts 1 on.
	 */
	for (size_t i = 0; i < fabric->ib_node_count; i++) {
		size_t index = (fabric->hosts[0]->slots[0]->index + i) % fabric->ib_node_count;
		struct port *port = port_end_port(&fabric->nodes[index]->ports[1]);

		if (port->node->powered)
			port_set_lid(fabric, port, i + 1, 0);
		route_to(fabric, port);
	}
}

struct port *rig_port(struct rig *rig, const char *name)
{
	struct port *port = fabric_find_port(rig->fabric, name, &rig->error);

	if (!port)
		fail_msg("%s", rig->error.text);
	return port;
}

int rig_try(struct rig *rig, const char *line)
{
	char *copy = xstrdup(line);
	char *rest = copy;
	const char *command = strsep(&rest, " ");
	char *words[MAX_WORDS];
	int count = 0;
	int result = 0;

	while (rest && count < MAX_WORDS)
		words[count++] = strsep(&rest, " ");
	rig->error.text[0] = '\0';
	if (!strcmp(command, "link"))
		result = fabric_link_command(rig->fabric, count, words, &rig->error);
	else if (!strcmp(command, "node"))
		result = fabric_node_command(rig->fabric, count, words, &rig->error);
	else
		fabric_reset(rig->fabric);
	free(copy);
	return result;
}

void rig_command(struct rig *rig, const char *line)
{
	if (rig_try(rig, line))
		fail_msg("%s: %s", line, rig->error.text);
}

static void note_fault(void *context, const struct fabric_fault *fault)
{
	text_printf(context, "%s %s %s=%s;", fault->command, fault->target, fault->key,
		    fault->value);
}

const char *rig_faults(struct rig *rig)
{
	text_clear(&rig->scratch);
	fabric_list_faults(rig->fabric, note_fault, &rig->scratch);
	return text_string(&rig->scratch);
}

struct ib_packet rig_packet(const struct port *from, const struct port *to, uint32_t payload)
{
	struct ib_packet packet = {
		.address = { .slid = from->lid, .dlid = to->lid },
		.opcode = IB_OPCODE_UD_SEND_ONLY,
		.pkey = IB_DEFAULT_PKEY,
		.dest_qpn = 2,
		.payload_length = payload,
	};
	struct gid_entry entry;

	if (from->node->is_ethernet) {
		packet.address.network = IB_NETWORK_ROCE_V2;
		packet.address.has_grh = true;
		port_get_gid(from, ROCE_V2_IPV4_INDEX, &entry);
		packet.address.sgid = entry.gid;
		port_get_gid(to, ROCE_V2_IPV4_INDEX, &entry);
		packet.address.dgid = entry.gid;
	}
	return packet;
}

bool rig_send_packet(struct rig *rig, struct port *from, const struct ib_packet *packet)
{
	rig->delivery_count = 0;
	rig->drop_reason.text[0] = '\0';
	fabric_send(rig->fabric, from, packet);
	return rig->delivery_count > 0;
}

bool rig_send(struct rig *rig, const char *from, const char *to)
{
	struct ib_packet packet = rig_packet(rig_port(rig, from), rig_port(rig, to), 0);

	if (!rig_send_packet(rig, rig_port(rig, from), &packet))
		return false;
	assert_int_equal(rig->delivery_count, 1);
	assert_ptr_equal(rig->last_delivered_to, rig_port(rig, to));
	return true;
}

uint64_t rig_counter(struct rig *rig, const char *port, enum port_counter counter)
{
	struct counter_values values;

	port_read_counters(rig->fabric, rig_port(rig, port), COUNTERS_EXTENDED, &values);
	return values.value[counter];
}
