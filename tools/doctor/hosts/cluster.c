/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/hosts/cluster.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "doctor/hosts/protocol.h"

#define MOST_FACTS 1024

void cluster_init(struct cluster *cluster, const struct host_list *list)
{
	*cluster = (struct cluster){ xcalloc(list->count, sizeof(struct host)), list->count };
	for (size_t i = 0; i < list->count; i++)
		cluster->hosts[i] = (struct host){ list->names[i], i };
}

static void host_clear(struct host *host)
{
	for (size_t i = 0; i < host->port_count; i++) {
		free(host->ports[i]->gids);
		free(host->ports[i]->pkeys);
		free(host->ports[i]);
	}
	for (size_t i = 0; i < host->fact_count; i++) {
		free(host->facts[i].name);
		free(host->facts[i].value);
	}
	free(host->ports);
	free(host->facts);
	free(host->trouble);
}

void cluster_clear(struct cluster *cluster)
{
	for (size_t i = 0; i < cluster->host_count; i++)
		host_clear(&cluster->hosts[i]);
	free(cluster->hosts);
	free(cluster->ports);
	free(cluster->outcomes);
	*cluster = (struct cluster){ 0 };
}

const char *host_fact(const struct host *host, const char *name)
{
	for (size_t i = 0; i < host->fact_count; i++)
		if (strcmp(host->facts[i].name, name) == 0)
			return host->facts[i].value;
	return NULL;
}

void host_add_fact(struct host *host, const char *name, const char *format, ...)
{
	char value[PROBE_LINE_SIZE];
	va_list values;

	if (host->fact_count == MOST_FACTS || host_fact(host, name))
		return;
	va_start(values, format);
	vsnprintf(value, sizeof(value), format, values);
	va_end(values);
	host->facts = xreallocarray(host->facts, host->fact_count + 1, sizeof(*host->facts));
	host->facts[host->fact_count++] = (struct fact){ xstrdup(name), xstrdup(value) };
}

void host_set_trouble(struct host *host, int code, const char *text)
{
	if (host->trouble)
		return;
	host->trouble_code = code;
	host->trouble = xstrdup(text);
}

static void describe_fact(struct host *host, const char *text)
{
	char *name = xstrdup(text);
	char *equals = strchr(name, '=');

	if (equals) {
		*equals = '\0';
		host_add_fact(host, name, "%s", equals + 1);
	}
	free(name);
}

static void describe_port(struct host *host, const char *text)
{
	struct host_port port = { host, host->port_count };
	unsigned int state, is_ethernet, mtu;
	char device[DEVICE_NAME_SIZE];
	uint8_t number;

	if (host->port_count == PROBE_MOST_PORTS ||
	    sscanf(text, "%63s %hhu %u %u %u %hu %u %" SCNu64 " %u", device, &number, &state,
		   &port.physical_state, &is_ethernet, &port.lid, &mtu, &port.address,
		   &port.rkey) != 9)
		return;
	snprintf(port.name, sizeof(port.name), "%s/%u", device, number);
	port.state = MIN(state, IBV_PORT_ACTIVE_DEFER);
	port.is_ethernet = is_ethernet;
	port.mtu = MAX(MIN(mtu, IBV_MTU_4096), IBV_MTU_256);
	host->ports = xreallocarray(host->ports, host->port_count + 1, sizeof(*host->ports));
	host->ports[host->port_count] = xcalloc(1, sizeof(port));
	*host->ports[host->port_count++] = port;
}

static void describe_gid(struct host_port *port, const char *text)
{
	char address[INET6_ADDRSTRLEN];
	struct port_gid entry;
	unsigned int index, is_v2;

	if (port->gid_count == PROBE_MOST_ENTRIES ||
	    sscanf(text, "%u %u %45s", &index, &is_v2, address) != 3 || index > UINT8_MAX ||
	    inet_pton(AF_INET6, address, entry.gid.raw) != 1)
		return;
	entry.index = index;
	entry.is_v2 = is_v2;
	port->gids = xreallocarray(port->gids, port->gid_count + 1, sizeof(entry));
	port->gids[port->gid_count++] = entry;
}

static void describe_pkey(struct host_port *port, const char *text)
{
	struct port_pkey entry;

	if (port->pkey_count == PROBE_MOST_ENTRIES ||
	    sscanf(text, "%hu %hu", &entry.index, &entry.value) != 2)
		return;
	port->pkeys = xreallocarray(port->pkeys, port->pkey_count + 1, sizeof(entry));
	port->pkeys[port->pkey_count++] = entry;
}

/* What follows @word in @line, or NULL if the line starts otherwise. */
static const char *after(const char *word, const char *line)
{
	return strncmp(line, word, strlen(word)) == 0 ? line + strlen(word) : NULL;
}

void host_describe(struct host *host, const char *line)
{
	struct host_port *port = host->port_count ? host->ports[host->port_count - 1] : NULL;
	const char *rest;
	int code, used;

	if ((rest = after("fact ", line)))
		describe_fact(host, rest);
	else if ((rest = after("port ", line)))
		describe_port(host, rest);
	else if (port && (rest = after("gid ", line)))
		describe_gid(port, rest);
	else if (port && (rest = after("pkey ", line)))
		describe_pkey(port, rest);
	else if (sscanf(line, "trouble %d %n", &code, &used) == 1)
		host_set_trouble(host, code, line + used);
}

int cluster_choose_ports(struct cluster *cluster, struct error *error)
{
	cluster->ports = xcalloc(MOST_TESTED_PORTS, sizeof(*cluster->ports));
	for (struct host *host = cluster->hosts; host < cluster->hosts + cluster->host_count;
	     host++)
		for (size_t i = 0; i < host->port_count; i++) {
			struct host_port *port = host->ports[i];

			if (!port->address || !port->gid || !port->pkey)
				continue;
			if (cluster->port_count == MOST_TESTED_PORTS)
				return error_set(error, -EINVAL,
						 "the hosts have more than %d active ports; test "
						 "them in parts that overlap",
						 MOST_TESTED_PORTS);
			port->is_tested = true;
			port->index = cluster->port_count;
			cluster->ports[cluster->port_count++] = port;
		}
	cluster->outcomes = xcalloc(cluster->port_count * cluster->port_count + 1, 1);
	return 0;
}

struct pair cluster_pair(const struct cluster *cluster, size_t from, size_t to)
{
	return (struct pair){ cluster->ports[from], cluster->ports[to],
			      &cluster->outcomes[from * cluster->port_count + to] };
}

bool cluster_next_pair(const struct cluster *cluster, unsigned int outcomes, struct pair *pair)
{
	const size_t count = cluster->port_count;

	for (size_t i = pair->outcome ? pair->outcome - cluster->outcomes + 1 : 0;
	     i < count * count; i++)
		if (outcomes & OUTCOME_BIT(cluster->outcomes[i])) {
			*pair = cluster_pair(cluster, i / count, i % count);
			return true;
		}
	return false;
}

size_t cluster_count_pairs(const struct cluster *cluster, unsigned int outcomes)
{
	size_t count = 0;

	cluster_for_each_pair(pair, cluster, outcomes)
		count++;
	return count;
}

void cluster_replace_outcomes(struct cluster *cluster, unsigned int outcomes, enum outcome by)
{
	cluster_for_each_pair(pair, cluster, outcomes)
		*pair.outcome = by;
}

void cluster_append_hosts(const struct cluster *cluster, const bool *chosen, struct text *text)
{
	const char **names = xcalloc(cluster->host_count, sizeof(*names));
	size_t count = 0;

	for (size_t i = 0; i < cluster->host_count; i++)
		if (chosen[i])
			names[count++] = cluster->hosts[i].name;
	text_append_hosts(text, names, count);
	free(names);
}
