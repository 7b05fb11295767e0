/* SPDX-License-Identifier: BSD-2-Clause */
/* Address vectors: checking them, and turning them into a packet's routing headers. */
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "kernel/verbs/internal.h"

#define SL_MASK 0xf
#define FLOW_LABEL_MASK 0xfffff

struct ib_uverbs_ah_attr address_attributes(const struct ib_uverbs_qp_dest *destination)
{
	struct ib_uverbs_ah_attr attributes = {
		.grh = {
			.flow_label = destination->flow_label,
			.sgid_index = destination->sgid_index,
			.hop_limit = destination->hop_limit,
			.traffic_class = destination->traffic_class,
		},
		.dlid = destination->dlid,
		.sl = destination->sl,
		.src_path_bits = destination->src_path_bits,
		.static_rate = destination->static_rate,
		.is_global = destination->is_global,
		.port_num = destination->port_num,
	};

	memcpy(attributes.grh.dgid, destination->dgid, sizeof(attributes.grh.dgid));
	return attributes;
}

int address_make(const struct hca *hca, const struct ib_uverbs_ah_attr *attributes,
		 struct ib_address *address, struct error *why)
{
	const struct port *port = hca_port(hca, attributes->port_num, why);
	struct gid_entry source;
	int result;

	*address = (struct ib_address){ .sl = attributes->sl & SL_MASK };
	if (!port)
		return -EINVAL;
	if (!hca->node->is_ethernet) {
		address->slid = port->lid | (attributes->src_path_bits & ((1U << port->lmc) - 1));
		address->dlid = attributes->dlid;
	} else if (!attributes->is_global) {
		return error_set(why, -EINVAL,
				 "on RoCE an address needs a GRH: set is_global, the peer's GID "
				 "and a GID index");
	}
	if (!attributes->is_global)
		return 0;

	result = port_get_gid(port, attributes->grh.sgid_index, &source);
	if (result)
		return error_set(why, result, "%s has no GID at index %u", hca->node->name,
				 attributes->grh.sgid_index);
	address->has_grh = true;
	address->network = source.network;
	address->sgid = source.gid;
	memcpy(&address->dgid, attributes->grh.dgid, sizeof(address->dgid));
	address->flow_label = attributes->grh.flow_label & FLOW_LABEL_MASK;
	address->traffic_class = attributes->grh.traffic_class;
	address->hop_limit = attributes->grh.hop_limit;

	/* Linux takes it from the IP route, so programs get away with 0 or 1. */
	if (source.network == IB_NETWORK_ROCE_V2 && !ib_gid_is_multicast(&address->dgid))
		address->hop_limit = IPDEFTTL;
	return 0;
}

/* Linux derives the MAC address from these, and asks the network for any other. */
static bool needs_no_neighbour(const struct ib_address *address)
{
	const struct in6_addr *destination = (const struct in6_addr *)&address->dgid;

	return ib_gid_is_multicast(&address->dgid) ||
	       (address->network == IB_NETWORK_ROCE_V1 && IN6_IS_ADDR_LINKLOCAL(destination));
}

static int resolve_neighbour(const struct hca *hca, struct port *port,
			     const struct ib_address *address, struct error *why)
{
	char text[INET6_ADDRSTRLEN];
	struct fabric_path path;

	inet_ntop(AF_INET6, &address->dgid, text, sizeof(text));
	if (ib_gid_is_ipv4(&address->sgid) != ib_gid_is_ipv4(&address->dgid) &&
	    address->network == IB_NETWORK_ROCE_V2)
		return error_set(why, -EINVAL,
				 "the GID index selects an IPv%c address, and the peer's GID is %s",
				 ib_gid_is_ipv4(&address->sgid) ? '4' : '6', text);
	if (needs_no_neighbour(address) ||
	    !fabric_trace(hca->verbs->kernel->fabric, port, address, IB_DEFAULT_PKEY, &path, why))
		return 0;
	return error_set(why, -ETIMEDOUT, "cannot resolve the MAC address of %s: %s", text,
			 why->text);
}

int address_check(const struct hca *hca, const struct ib_uverbs_ah_attr *attributes,
		  struct error *why)
{
	struct ib_address address;
	int result = address_make(hca, attributes, &address, why);

	if (result || !hca->node->is_ethernet)
		return result;
	return resolve_neighbour(hca, &hca->node->ports[attributes->port_num], &address, why);
}

/* If its source GID has gone since, this has none, and its packets get nowhere. */
const struct ib_address *qp_address(struct qp *qp)
{
	if (unlikely(qp->address_epoch != qp->verbs->address_epoch)) {
		struct ib_uverbs_ah_attr attributes = address_attributes(&qp->attributes.dest);

		address_make(qp->hca, &attributes, &qp->address, NULL);
		qp->address_epoch = qp->verbs->address_epoch;
	}
	return &qp->address;
}

int command_create_ah(struct command *command)
{
	const struct ib_uverbs_create_ah *request = command->request;
	struct pd *pd = command_object(command, OBJECT_PD, request->pd_handle);
	struct hca *hca = command->context->hca;
	struct driver_create_ah_response response;
	struct address_handle *handle;
	int result = pd ? address_check(hca, &request->attr, command->why) : -EINVAL;

	if (!result)
		result = hca_check_limit(hca, OBJECT_AH, command->why);
	if (result)
		return result;

	handle = xcalloc(1, sizeof(*handle));
	result = route_init(command->verbs, &handle->route, command->process, command->why);
	if (result) {
		free(handle);
		return result;
	}
	object_add(command->context, &handle->object, OBJECT_AH, request->user_handle);
	map_put(&command->verbs->address_handles, handle->route.number, handle);
	handle->pd = pd;
	handle->attributes = request->attr;
	pd->object.users++;

	response =
		(struct driver_create_ah_response){ handle->object.handle, handle->route.number };
	return command_respond(command, &response, sizeof(response));
}

void address_handle_destroy(struct object *object)
{
	struct address_handle *handle = container_of(object, struct address_handle, object);
	struct verbs *verbs = object->context->verbs;

	map_remove(&verbs->address_handles, handle->route.number);
	route_destroy(verbs, &handle->route);
	handle->pd->object.users--;
}
