/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/local/machine.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <net/route.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

#define MOST_TABLE_ENTRIES 1024

static bool is_directory(const char *parent, const char *name)
{
	char *path = xasprintf("%s/%s", parent, name);
	struct stat status;
	const bool found = stat(path, &status) == 0 && S_ISDIR(status.st_mode);

	free(path);
	return found;
}

static size_t table_length(const struct local_port *port, const char *table)
{
	struct directory entries = directory_list("%s/%s", port->directory, table);
	const size_t length = MIN(entries.count, MOST_TABLE_ENTRIES);

	directory_clear(&entries);
	return length;
}

/* On InfiniBand an unused entry still shows the subnet's prefix. */
static bool parse_gid(const char *text, struct in6_addr *address)
{
	return inet_pton(AF_INET6, text, address) == 1 &&
	       (address->s6_addr32[2] || address->s6_addr32[3]);
}

static void read_gids(struct local_port *port)
{
	const size_t length = table_length(port, "gids");

	for (unsigned int i = 0; i < length; i++) {
		struct local_gid gid = { .index = i };

		if (!parse_gid(read_attribute("%s/gids/%u", port->directory, i).text, &gid.address))
			continue;
		gid.is_roce_v2 = strstr(
			read_attribute("%s/gid_attrs/types/%u", port->directory, i).text, "v2");
		gid.interface = read_attribute("%s/gid_attrs/ndevs/%u", port->directory, i);
		port->gids = xreallocarray(port->gids, port->gid_count + 1, sizeof(gid));
		port->gids[port->gid_count++] = gid;
	}
}

static void read_pkeys(struct local_port *port)
{
	port->pkey_count = table_length(port, "pkeys");
	port->pkeys = xcalloc(port->pkey_count + 1, sizeof(*port->pkeys));
	for (size_t i = 0; i < port->pkey_count; i++)
		port->pkeys[i] =
			attribute_number(read_attribute("%s/pkeys/%zu", port->directory, i));
}

static void find_interface(struct local_port *port)
{
	const char *adapter = port->adapter->directory;
	struct directory interfaces;

	if (port->gid_count && port->gids[0].interface.text[0]) {
		port->interface = port->gids[0].interface;
		return;
	}
	interfaces = directory_list("%s/device/net", adapter);
	for (size_t i = 0; i < interfaces.count && !port->interface.text[0]; i++) {
		const char *name = directory_name(&interfaces, i);

		if (attribute_number(read_attribute("%s/device/net/%s/dev_port", adapter, name)) ==
		    port->number - 1)
			snprintf(port->interface.text, ATTRIBUTE_SIZE, "%s", name);
	}
	directory_clear(&interfaces);
}

/*
 * sysfs does not say how wide a counter is, so one that stands at 32 bits' end is taken for that.
 */
struct pma_values local_port_read_counters(const struct local_port *port)
{
	struct pma_values values = { 0 };

	for (enum pma_counter counter = 0; counter < PMA_COUNTER_COUNT; counter++) {
		const char *name = pma_counters[counter].sysfs_name;
		struct attribute value;

		if (!name || PMA_BIT(counter) & PMA_CASTS)
			continue;
		value = read_attribute("%s/counters/%s", port->directory, name);
		if (!isdigit((unsigned char)value.text[0]))
			continue;
		values.present |= PMA_BIT(counter);
		values.value[counter] = attribute_number(value);
		if (values.value[counter] > pma_ceiling(counter, false))
			values.wide |= PMA_BIT(counter);
	}
	return values;
}

static void read_port(struct machine *machine, struct local_adapter *adapter, unsigned int number)
{
	struct local_port *port = xcalloc(1, sizeof(*port));
	const char *directory = port->directory =
		xasprintf("%s/ports/%u", adapter->directory, number);
	const char *width;

	port->adapter = adapter;
	port->number = number;
	port->name = xasprintf("%s/%u", adapter->name, number);
	port->is_ethernet =
		strcmp(read_attribute("%s/link_layer", directory).text, "Ethernet") == 0;
	port->state = attribute_number(read_attribute("%s/state", directory));
	port->physical_state = attribute_number(read_attribute("%s/phys_state", directory));
	port->lid = attribute_number(read_attribute("%s/lid", directory));
	port->sm_lid = attribute_number(read_attribute("%s/sm_lid", directory));
	port->rate = read_attribute("%s/rate", directory);
	width = strchr(port->rate.text, '(');
	port->lanes = width ? strtoul(width + 1, NULL, 10) : 0;
	port->counters = local_port_read_counters(port);
	read_gids(port);
	read_pkeys(port);
	find_interface(port);
	list_append(&machine->ports, &port->link);
	machine->port_count++;
}

static void find_verbs_file(const struct machine *machine, struct local_adapter *adapter)
{
	struct directory files = directory_list("%s/infiniband_verbs", machine->classes);

	for (size_t i = 0; i < files.count; i++) {
		const char *name = directory_name(&files, i);
		const struct attribute owner =
			read_attribute("%s/infiniband_verbs/%s/ibdev", machine->classes, name);

		if (strcmp(owner.text, adapter->name) == 0)
			snprintf(adapter->verbs_file.text, ATTRIBUTE_SIZE, "%s", name);
	}
	directory_clear(&files);
}

static void read_adapter(struct machine *machine, const char *parent, const char *name)
{
	struct directory ports = directory_list("%s/%s/ports", parent, name);
	struct local_adapter *adapter;

	if (!ports.count) {
		directory_clear(&ports);
		return;
	}
	adapter = xcalloc(1, sizeof(*adapter));
	adapter->name = xstrdup(name);
	adapter->directory = xasprintf("%s/%s", parent, name);
	adapter->guid = attribute_guid(read_attribute("%s/node_guid", adapter->directory));
	adapter->is_iwarp = attribute_number(read_attribute("%s/node_type", adapter->directory)) >=
			    IBV_NODE_RNIC;
	if (machine->classes)
		find_verbs_file(machine, adapter);
	for (size_t i = 0; i < ports.count; i++)
		read_port(machine, adapter, strtoul(directory_name(&ports, i), NULL, 10));
	directory_clear(&ports);
	list_append(&machine->adapters, &adapter->link);
	machine->adapter_count++;
}

static void read_adapters(struct machine *machine, const char *parent)
{
	struct directory adapters = directory_list("%s", parent);

	list_init(&machine->adapters);
	list_init(&machine->ports);
	for (size_t i = 0; i < adapters.count; i++)
		read_adapter(machine, parent, directory_name(&adapters, i));
	directory_clear(&adapters);
}

void machine_read(struct machine *machine, const char *root)
{
	char *parent = xasprintf("%s/sys/class/infiniband", root);
	char name[HOST_NAME_MAX + 1] = "";

	gethostname(name, sizeof(name) - 1);
	*machine = (struct machine){
		.root = root,
		.name = xasprintf("%.*s", (int)strcspn(name, "."), name),
		.classes = xasprintf("%s/sys/class", root),
	};
	read_adapters(machine, parent);
	free(parent);
}

int machine_read_saved(struct machine *machine, const char *directory, struct error *error)
{
	static const char *const below[] = { "sys/class/infiniband", "class/infiniband",
					     "infiniband", "." };
	char *full_path = realpath(directory, NULL);
	size_t found = 0;
	char *parent;

	if (!full_path)
		return error_set(error, -EINVAL, "cannot read %s: %m", directory);
	while (found + 1 < ARRAY_SIZE(below) && !is_directory(directory, below[found]))
		found++;
	*machine = (struct machine){ .name = xstrdup(basename(full_path)) };
	parent = xasprintf("%s/%s", directory, below[found]);
	read_adapters(machine, parent);
	free(parent);
	free(full_path);
	if (machine->adapter_count)
		return 0;
	machine_clear(machine);
	return error_set(error, -EINVAL,
			 "%s holds no RDMA device; name a copy of /sys or of /sys/class/infiniband",
			 directory);
}

void machine_clear(struct machine *machine)
{
	struct local_adapter *adapter;
	struct local_port *port;

	while ((port = list_first(&machine->ports, struct local_port, link))) {
		list_remove(&port->link);
		free(port->name);
		free(port->directory);
		free(port->gids);
		free(port->pkeys);
		free(port->transport_counters);
		free(port);
	}
	while ((adapter = list_first(&machine->adapters, struct local_adapter, link))) {
		list_remove(&adapter->link);
		free(adapter->name);
		free(adapter->directory);
		free(adapter);
	}
	free(machine->name);
	free(machine->classes);
}

const struct local_port *machine_find_port(const struct machine *machine, const char *adapter,
					   unsigned int number)
{
	const struct local_port *found = NULL;
	const struct local_port *port;

	list_for_each(port, &machine->ports, link) {
		if (strcmp(port->adapter->name, adapter) == 0 &&
		    (!number || port->number == number) &&
		    (!found || found->state != IBV_PORT_ACTIVE))
			found = port;
	}
	return found;
}

bool machine_has_interface(const struct machine *machine, const char *name)
{
	return name[0] && read_attribute("%s/net/%s/ifindex", machine->classes, name).text[0];
}

bool machine_routes_by(const struct machine *machine, const char *interface)
{
	struct text routes = { 0 };
	bool found = false;
	char *rest;
	char *line;

	read_file(&routes, "%s/proc/net/route", machine->root);
	rest = routes.data;
	while ((line = next_line(&rest))) {
		char name[ATTRIBUTE_SIZE];
		unsigned int flags;

		if (sscanf(line, "%127s %*s %*s %x", name, &flags) == 2)
			found |= strcmp(name, interface) == 0 && flags & RTF_GATEWAY;
	}
	text_clear(&routes);
	return found;
}

void machine_name_active_ports(const struct machine *machine, struct text *names)
{
	const size_t start = names->length;
	const struct local_port *port;

	list_for_each(port, &machine->ports, link) {
		if (port->state == IBV_PORT_ACTIVE)
			text_printf(names, "%s%s:%u", names->length > start ? ", " : "",
				    port->adapter->name, port->number);
	}
	if (names->length == start)
		text_printf(names, "none");
}

const struct local_gid *local_port_gid(const struct local_port *port, unsigned int index)
{
	for (size_t i = 0; i < port->gid_count; i++)
		if (port->gids[i].index == index)
			return &port->gids[i];
	return NULL;
}

const struct local_gid *local_port_routable_gid(const struct local_port *port)
{
	const struct local_gid *best = NULL;

	for (size_t i = 0; i < port->gid_count; i++) {
		const struct local_gid *gid = &port->gids[i];

		if (!gid->is_roce_v2 || IN6_IS_ADDR_LINKLOCAL(&gid->address))
			continue;
		if (IN6_IS_ADDR_V4MAPPED(&gid->address))
			return gid;
		best = best ?: gid;
	}
	return best;
}

struct attribute local_gid_text(const struct local_port *port, const struct local_gid *gid)
{
	char address[INET6_ADDRSTRLEN];
	struct attribute description;

	if (IN6_IS_ADDR_V4MAPPED(&gid->address))
		inet_ntop(AF_INET, &gid->address.s6_addr32[3], address, sizeof(address));
	else
		inet_ntop(AF_INET6, &gid->address, address, sizeof(address));
	if (port->is_ethernet && !port->adapter->is_iwarp)
		snprintf(description.text, sizeof(description.text), "%s, RoCE v%d", address,
			 gid->is_roce_v2 ? 2 : 1);
	else
		snprintf(description.text, sizeof(description.text), "%s", address);
	return description;
}

static const char *state_name(enum ibv_port_state state)
{
	static const char *const names[] = {
		[IBV_PORT_NOP] = "state unknown", [IBV_PORT_DOWN] = "Down",
		[IBV_PORT_INIT] = "Init",	  [IBV_PORT_ARMED] = "Armed",
		[IBV_PORT_ACTIVE] = "Active",
	};

	return names[state < ARRAY_SIZE(names) ? state : IBV_PORT_NOP];
}

static void list_port(const struct local_port *port, struct text *listing)
{
	text_append_escaped(listing, port->name);
	text_printf(listing, ": %s, %s", port->is_ethernet ? "Ethernet" : "InfiniBand",
		    state_name(port->state));
	if (port->state > IBV_PORT_DOWN && port->rate.text[0]) {
		text_printf(listing, ", ");
		text_append_escaped(listing, port->rate.text);
	}
	if (port->mtu)
		text_printf(listing, ", MTU %u", port->mtu);
	if (port->lid && !port->is_ethernet)
		text_printf(listing, ", LID %u, SM LID %u", port->lid, port->sm_lid);
	if (port->interface.text[0]) {
		text_printf(listing, ", interface ");
		text_append_escaped(listing, port->interface.text);
	}
	text_printf(listing, "\n");
	for (size_t i = 0; i < port->gid_count; i++)
		text_printf(listing, "  GID %u: %s\n", port->gids[i].index,
			    local_gid_text(port, &port->gids[i]).text);
	for (size_t i = 0; i < port->pkey_count && !port->is_ethernet; i++)
		if (port->pkeys[i] & PKEY_PARTITION)
			text_printf(listing, "  P_Key %zu: 0x%04x, %s member\n", i, port->pkeys[i],
				    port->pkeys[i] & IB_PKEY_FULL_MEMBER ? "full" : "limited");
}

void machine_list(const struct machine *machine, struct text *listing)
{
	const struct local_port *port;

	list_for_each(port, &machine->ports, link)
		list_port(port, listing);
}
