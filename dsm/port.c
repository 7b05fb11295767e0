/* SPDX-License-Identifier: BSD-2-Clause */
#include "dsm/port.h"

#include <endian.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "base/units.h"

#define MOST_READS_IN_FLIGHT 16

/* Routable GIDs are best: RoCE v2 over IPv4, then over IPv6, then with a link-local address. */
enum gid_merit {
	GID_UNUSED,
	GID_PLAIN, /* RoCE v1, or InfiniBand */
	GID_LINK_LOCAL,
	GID_IPV6,
	GID_IPV4,
};

/* From sysfs, since rdma-core has had a verb for this only since version 32. */
static bool is_roce_v2(const struct port *port, int index)
{
	char path[PATH_MAX];
	char type[16] = "";
	FILE *file;
	bool is_v2;

	snprintf(path, sizeof(path), "%s/ports/%u/gid_attrs/types/%d",
		 port->context->device->ibdev_path, port->number, index);
	file = fopen(path, "re");
	if (!file)
		return false;
	is_v2 = fgets(type, sizeof(type), file) && strstr(type, "v2");
	fclose(file);
	return is_v2;
}

static enum gid_merit merit_of(const struct port *port, int index)
{
	struct in6_addr address;
	union ibv_gid gid;

	if (ibv_query_gid(port->context, port->number, index, &gid) || !gid.global.interface_id)
		return GID_UNUSED;
	if (!is_roce_v2(port, index))
		return GID_PLAIN;
	memcpy(&address, gid.raw, sizeof(address));
	if (IN6_IS_ADDR_LINKLOCAL(&address))
		return GID_LINK_LOCAL;
	return IN6_IS_ADDR_V4MAPPED(&address) ? GID_IPV4 : GID_IPV6;
}

static int choose_gid(struct port *port, int table_size, uint64_t wanted, struct card *card,
		      struct error *error)
{
	enum gid_merit best = GID_UNUSED;
	union ibv_gid gid;

	for (int index = 0; index < MIN(table_size, UINT8_MAX + 1) && best != GID_IPV4; index++) {
		const bool may_choose = wanted == SETTING_UNSET || wanted == (uint64_t)index;
		const enum gid_merit merit = may_choose ? merit_of(port, index) : GID_UNUSED;

		if (merit > best) {
			best = merit;
			port->gid_index = index;
		}
	}
	if (!best || ibv_query_gid(port->context, port->number, port->gid_index, &gid))
		return error_set(error, -ENODEV, "has no GID%s",
				 wanted == SETTING_UNSET ? "" : " at SOFTIB_DSM_GID_INDEX");
	memcpy(card->gid, gid.raw, sizeof(card->gid));
	return 0;
}

/* Every rank talks to every other, which limited members of a partition cannot. */
static int choose_pkey(struct port *port, int table_size, uint64_t wanted, struct card *card,
		       struct error *error)
{
	for (int index = 0; index < table_size; index++) {
		__be16 entry;

		if (ibv_query_pkey(port->context, port->number, index, &entry))
			break;
		card->pkey = be16toh(entry);
		port->pkey_index = index;
		if (card->pkey > PKEY_FULL_MEMBER &&
		    (wanted == SETTING_UNSET || card->pkey == (wanted | PKEY_FULL_MEMBER)))
			return 0;
	}
	return error_set(error, -ENODEV, "is not a full member of %s",
			 wanted == SETTING_UNSET ? "any partition" : "partition SOFTIB_DSM_PKEY");
}

static int try_port(struct port *port, const struct settings *settings, struct card *card,
		    struct error *error)
{
	struct ibv_port_attr attributes;

	if (ibv_query_port(port->context, port->number, &attributes) ||
	    attributes.state != IBV_PORT_ACTIVE)
		return error_set(error, -ENETDOWN, "is not active");
	card->lid = attributes.lid;
	card->mtu = attributes.active_mtu;
	card->is_roce = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;

	/*
	 * Some virtual functions need one on InfiniBand too, where the first GID is the port's own.
	 */
	card->needs_grh = card->is_roce || (attributes.flags & IBV_QPF_GRH_REQUIRED);
	if (choose_gid(port, card->is_roce ? attributes.gid_tbl_len : 1,
		       card->is_roce ? settings->gid_index : SETTING_UNSET, card, error))
		return -ENODEV;
	return choose_pkey(port, attributes.pkey_tbl_len, settings->pkey, card, error);
}

/* @wanted is NULL, DEVICE or DEVICE:PORT. */
static bool is_wanted(const char *wanted, const char *device, unsigned int number)
{
	char name[IBV_SYSFS_NAME_MAX + sizeof(":255")];

	snprintf(name, sizeof(name), "%s:%u", device, number);
	return !wanted || strcmp(wanted, device) == 0 || strcmp(wanted, name) == 0;
}

/* Leaves @error alone if none of the device's ports is wanted. */
static bool try_device(struct port *port, const struct settings *settings, struct card *card,
		       struct error *error)
{
	const char *name = ibv_get_device_name(port->context->device);
	struct ibv_device_attr attributes;

	if (ibv_query_device(port->context, &attributes))
		return false;
	card->reads_in_flight = MIN(attributes.max_qp_rd_atom, MOST_READS_IN_FLIGHT);
	port->reads_started = MIN(attributes.max_qp_init_rd_atom, MOST_READS_IN_FLIGHT);

	for (unsigned int number = 1; number <= attributes.phys_port_cnt; number++) {
		if (!is_wanted(settings->device, name, number))
			continue;
		port->number = number;
		if (attributes.atomic_cap == IBV_ATOMIC_NONE)
			error_format(error, "has no atomic operations");
		else if (!try_port(port, settings, card, error))
			return true;
		error_format(error, "port %s:%u %s", name, number, error->text);
	}
	return false;
}

int port_open(struct port *port, const struct settings *settings, struct card *card,
	      struct error *error)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int result;

	*port = (struct port){ 0 };
	if (settings->device)
		error_format(error, "SOFTIB_DSM_DEVICE names no port of this host; ibv_devinfo "
				    "lists them");
	else
		error_format(error, "this host has no RDMA adapter; \"softib run\" provides one");
	for (size_t i = 0; devices && devices[i] && !port->context; i++) {
		port->context = ibv_open_device(devices[i]);
		if (!port->context && !settings->device)
			port_explain("open an adapter", error);
		if (port->context && !try_device(port, settings, card, error))
			port_close(port);
	}
	if (devices)
		ibv_free_device_list(devices);
	if (!port->context)
		return -ENODEV;

	port->pd = ibv_alloc_pd(port->context);
	if (port->pd)
		return 0;
	result = port_explain("make a protection domain", error);
	port_close(port);
	return result;
}

void port_close(struct port *port)
{
	if (port->pd)
		ibv_dealloc_pd(port->pd);
	if (port->context)
		ibv_close_device(port->context);
	*port = (struct port){ 0 };
}

bool port_is_active(const struct port *port)
{
	struct ibv_port_attr attributes;

	return ibv_query_port(port->context, port->number, &attributes) == 0 &&
	       attributes.state == IBV_PORT_ACTIVE;
}

int port_explain(const char *action, struct error *error)
{
	const int failure = errno ?: EIO;
	struct rlimit limit;

	if ((failure == ENOMEM || failure == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
	    limit.rlim_cur != RLIM_INFINITY)
		return error_set(error, -ENOMEM,
				 "cannot %s: locked memory is limited to %s; raise \"ulimit -l\"",
				 action, format_size(limit.rlim_cur).text);
	return error_set(error, -failure, "cannot %s: %s", action, strerror(failure));
}

int port_register(const struct port *port, void *memory, size_t size, bool is_for_peers,
		  struct ibv_mr **mr, struct error *error)
{
	const int remote =
		IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	char action[sizeof("register ") + sizeof(struct quantity)];

	snprintf(action, sizeof(action), "register %s", format_size(size).text);
	*mr = ibv_reg_mr(port->pd, memory, size,
			 IBV_ACCESS_LOCAL_WRITE | (is_for_peers ? remote : 0));
	return *mr ? 0 : port_explain(action, error);
}
