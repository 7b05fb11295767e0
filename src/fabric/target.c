/* SPDX-License-Identifier: BSD-2-Clause */
#include "fabric/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/units.h"
#include "fabric/internals.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define GUID_DIGITS 16
#define SHORTEST_BARE_GUID 12

struct port_name port_name(const struct port *port)
{
	const struct node *node = port->node;
	const struct host *host = node->host;
	struct port_name name;

	if (host && host->adapter_count > 1)
		snprintf(name.text, sizeof(name.text), "%s:%s/%u", host->name, node->name,
			 port->number);
	else
		snprintf(name.text, sizeof(name.text), "%s:%u", node_name(node), port->number);
	return name;
}

struct node *fabric_find_guid(const struct fabric *fabric, uint64_t guid)
{
	const struct port *port = map_get(&fabric->internals->ports_by_guid, guid);

	return port ? port->node : NULL;
}

/* As the diagnostics print one: 0x2c9030004e938, 0002c9030004e938 or H-0002c9030004e938. */
static struct port *find_guid_text(const struct fabric *fabric, const char *text)
{
	bool prefixed = !strncasecmp(text, "0x", 2) ||
			(text[0] && strchr("HSR", text[0]) && text[1] == '-');
	const char *digits = prefixed ? text + 2 : text;
	size_t length = strspn(digits, HEX_DIGITS);

	if (digits[length] || length > GUID_DIGITS || length < (prefixed ? 1 : SHORTEST_BARE_GUID))
		return NULL;
	return map_get(&fabric->internals->ports_by_guid, strtoull(digits, NULL, 16));
}

static struct target node_target(struct node *node)
{
	return (struct target){ .host = node->host, .node = node };
}

/* Any case will do, and so will a whole description that only one node has. */
static bool find_loosely(const struct fabric *fabric, const char *name, struct target *target)
{
	size_t matches = 0;

	for (size_t i = 0; i < fabric->host_count; i++) {
		if (!strcasecmp(fabric->hosts[i]->name, name)) {
			*target = (struct target){ .host = fabric->hosts[i] };
			return true;
		}
	}
	for (size_t i = 0; name[0] && i < fabric->ib_node_count; i++) {
		struct node *node = fabric->nodes[i];

		if (!strcmp(node->description, name) ||
		    (!node->host && !strcasecmp(node->name, name))) {
			*target = node_target(node);
			matches++;
		}
	}
	return matches == 1;
}

static bool find_node(const struct fabric *fabric, const char *name, struct target *target)
{
	struct node *node = name_map_get(&fabric->internals->nodes_by_name, name);
	struct port *port;

	*target = (struct target){ .host = name_map_get(&fabric->internals->hosts_by_name, name) };
	if (target->host)
		return true;
	if (node) {
		*target = node_target(node);
		return true;
	}
	port = find_guid_text(fabric, name);
	if (!port)
		return find_loosely(fabric, name, target);
	*target = node_target(port->node);
	target->port = port->number ? port : NULL;
	return true;
}

static int complain_of_name(const struct fabric *fabric, const char *name, bool hosts_only,
			    struct error *error)
{
	struct suggestion suggestion = { .typed = name };

	if (!error)
		return -ENOENT;
	for (size_t i = 0; i < fabric->host_count; i++)
		suggestion_offer(&suggestion, fabric->hosts[i]->name);
	for (size_t i = 0; !hosts_only && i < fabric->ib_node_count; i++)
		if (!fabric->nodes[i]->host)
			suggestion_offer(&suggestion, fabric->nodes[i]->name);
	if (suggestion.best)
		return error_set(error, -ENOENT, "there is no node \"%s\"%s", name,
				 suggestion.hint);
	if (!fabric->host_count)
		return error_set(error, -ENOENT, "there is no node \"%s\"", name);

	/* The simulator's fabric is never up, so there only the example helps. */
	return error_set(error, -ENOENT,
			 "there is no node \"%s\"; the first host is %s, and with the fabric up "
			 "\"softib %s\" lists the rest",
			 name, fabric->hosts[0]->name, hosts_only ? "nodes" : "status");
}

int target_find_node(const struct fabric *fabric, const char *name, struct target *target,
		     struct error *error)
{
	return find_node(fabric, name, target) ? 0 : complain_of_name(fabric, name, false, error);
}

struct host *fabric_find_host(const struct fabric *fabric, const char *name, struct error *error)
{
	struct target target;

	if (!find_node(fabric, name, &target)) {
		complain_of_name(fabric, name, true, error);
		return NULL;
	}
	if (!target.host)
		error_format(error, "%s is %s, not a host; \"softib nodes\" lists the hosts", name,
			     target.node->kind == NODE_SWITCH ? "a switch" : "part of the network");
	return target.host;
}

static int choose_adapter(struct target *target, const char *device, struct error *error)
{
	const struct host *host = target->host;
	struct suggestion suggestion = { .typed = device };
	struct text known = { 0 };

	if (!host)
		return error_set(error, -EINVAL, "\"%s\" is not a port of %s: give a number",
				 device, target->node->name);
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		if (!strcmp(host->adapters[i]->name, device)) {
			target->node = host->adapters[i];
			return 0;
		}
	}
	/* The tools call the adapters of a twin what the real cluster did. */
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		const char *last_blank = strrchr(host->adapters[i]->description, ' ');

		if (last_blank && !strcmp(last_blank + 1, device)) {
			target->node = host->adapters[i];
			return 0;
		}
	}
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		text_printf(&known, "%s%s", i ? ", " : "", host->adapters[i]->name);
		suggestion_offer(&suggestion, host->adapters[i]->name);
	}
	error_format(error, "%s has no adapter \"%s\", only %s%s", host->name, device,
		     text_string(&known), suggestion.hint);
	text_clear(&known);
	return -ENOENT;
}

static int choose_port(struct target *target, const char *text, struct error *error)
{
	struct node *node = target->node;
	bool several = target->host && target->host->adapter_count > 1;
	uint64_t number;

	if (parse_number(text, node->port_count, &number, NULL) || number == 0)
		return error_set(
			error, -EINVAL, "%s has no port \"%s\": %s from 1 to %u%s", node_name(node),
			text, several ? "that adapter's ports run" : "its ports run",
			node->port_count, several ? ", and DEVICE/NUMBER names another's" : "");
	target->port = &node->ports[number];
	return 0;
}

static int choose_default_port(struct target *target, struct error *error)
{
	struct node *node = target->node;

	if (node->kind == NODE_SWITCH)
		return error_set(error, -EINVAL,
				 "%s is a switch: name one of its ports, %s:1 to %s:%u", node->name,
				 node->name, node->name, node->port_count);
	target->port = &node->ports[1];
	for (unsigned int number = node->port_count; number > 0; number--)
		if (node->ports[number].peer)
			target->port = &node->ports[number];
	return 0;
}

/* Splits NODE[:[DEVICE/]NUMBER] or NODE:DEVICE in place, and finds the port. */
static int resolve(const struct fabric *fabric, char *name, struct target *target,
		   bool *device_named, struct error *error)
{
	char *number = strrchr(name, ':');
	const char *device = NULL;
	int result;

	/* A description may hold a colon itself. */
	if (number && find_node(fabric, name, target))
		number = NULL;
	if (number)
		*number++ = '\0';
	if (number && (strchr(number, '/') || strspn(number, "0123456789") < strlen(number)))
		device = strsep(&number, "/");

	result = target_find_node(fabric, name, target, error);
	if (!result && device)
		result = choose_adapter(target, device, error);
	if (result)
		return result;
	*device_named = device || (target->node && target->node->is_ethernet);
	if (!target->node)
		target->node = target->host->slots[0];

	if (number)
		return choose_port(target, number, error);
	if (target->port && !device)
		return 0;
	return choose_default_port(target, error);
}

int target_find_port(const struct fabric *fabric, const char *name, bool every_copy,
		     struct port_copies *copies, struct error *error)
{
	char *words = xstrdup(name);
	struct target target;
	bool device_named;
	unsigned int link_layers;
	int result = resolve(fabric, words, &target, &device_named, error);

	free(words);
	if (result)
		return result;
	*copies = (struct port_copies){ 0 };
	if (device_named) {
		copies->ports[copies->count++] = target.port;
		return 0;
	}
	link_layers = target.host ? target.host->link_layers : fabric_link_layers_in_use(fabric);
	if (every_copy)
		link_layers = FABRIC_IB | FABRIC_ROCE;
	if (link_layers & FABRIC_IB)
		copies->ports[copies->count++] = target.port;
	if (link_layers & FABRIC_ROCE && port_twin(target.port))
		copies->ports[copies->count++] = port_twin(target.port);
	return 0;
}

struct port *fabric_find_port(const struct fabric *fabric, const char *name, struct error *error)
{
	struct port_copies copies;

	return target_find_port(fabric, name, false, &copies, error) ? NULL : copies.ports[0];
}
