/* SPDX-License-Identifier: BSD-2-Clause */
/* NETLINK_RDMA's devices and ports, as Linux's drivers/infiniband/core/nldev.c gives them. */
#include "kernel/netlink_rdma.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_mad.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>

#include "kernel/netdev.h"
#include "kernel/sysfs.h"
#include "kernel/verbs.h"

void nldev_begin(struct nldev_call *call, const struct node *adapter)
{
	struct netlink_exchange *exchange = &call->exchange;

	netlink_begin(exchange, exchange->header.nlmsg_type, NULL, 0);
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_DEV_INDEX, adapter->index);
	netlink_put_string(exchange, RDMA_NLDEV_ATTR_DEV_NAME, adapter->name);
}

/* The port that the request names, or NULL. */
static const struct port *named_port(const struct nldev_call *call)
{
	uint32_t number;

	if (!call->adapter ||
	    !netlink_get(&call->exchange, RDMA_NLDEV_ATTR_PORT_INDEX, &number, sizeof(number)))
		return NULL;
	return number >= 1 && number <= call->adapter->port_count ? &call->adapter->ports[number]
								  : NULL;
}

/* A dump covers every adapter of the host, and any other request the one that it names. */
static int put_adapters(struct nldev_call *call,
			void (*put)(struct nldev_call *call, const struct node *adapter))
{
	const struct host *host = call->process->host;

	if (netlink_is_dump(&call->exchange)) {
		if (!host->powered)
			journal_add(call->kernel->journal, JOURNAL_ERROR, call->process->pid,
				    "%s lists no adapter: it is turned off", host->name);
		for (unsigned int i = 0; host->powered && i < host->adapter_count; i++)
			put(call, host->adapters[i]);
		return 0;
	}
	if (!call->adapter)
		return -EINVAL;
	put(call, call->adapter);
	return 0;
}

static void put_device(struct nldev_call *call, const struct node *adapter)
{
	struct netlink_exchange *exchange = &call->exchange;

	nldev_begin(call, adapter);
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, adapter->port_count);
	netlink_put_u64(exchange, RDMA_NLDEV_ATTR_CAP_FLAGS, verbs_capabilities(adapter));
	netlink_put_string(exchange, RDMA_NLDEV_ATTR_FW_VERSION, ADAPTER_FIRMWARE_VERSION);
	netlink_put_u64(exchange, RDMA_NLDEV_ATTR_NODE_GUID, adapter->guid);
	netlink_put_u64(exchange, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, adapter->system_guid);
	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, RDMA_NODE_IB_CA);
	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_DEV_DIM, false);
	netlink_put_string(exchange, RDMA_NLDEV_ATTR_DEV_PROTOCOL,
			   adapter->is_ethernet ? "roce" : "ib");
}

static int get_devices(struct nldev_call *call)
{
	return put_adapters(call, put_device);
}

static int get_resource_summaries(struct nldev_call *call)
{
	return put_adapters(call, nldev_put_resource_summary);
}

static void put_port(struct nldev_call *call, const struct port *port)
{
	struct netlink_exchange *exchange = &call->exchange;

	nldev_begin(call, port->node);
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, port->number);
	if (!port->node->is_ethernet) {
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_CAP_FLAGS,
				(uint64_t)port->capabilities2 << 32 | port->capabilities);
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_SUBNET_PREFIX, port->gid_prefix);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_LID, port->lid);
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_SM_LID, port->sm_lid);
		netlink_put_u8(exchange, RDMA_NLDEV_ATTR_LMC, port->lmc);
	}
	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_PORT_STATE, port->state);
	netlink_put_u8(exchange, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port->physical_state);
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_NDEV_INDEX, port->interface_index);
	netlink_put_string(exchange, RDMA_NLDEV_ATTR_NDEV_NAME, port->interface);
}

static int get_ports(struct nldev_call *call)
{
	if (call->adapter && netlink_is_dump(&call->exchange)) {
		for (unsigned int number = 1; number <= call->adapter->port_count; number++)
			put_port(call, &call->adapter->ports[number]);
		return 0;
	}

	const struct port *port = named_port(call);

	if (!port)
		return -EINVAL;
	put_port(call, port);
	return 0;
}

static int get_system(struct nldev_call *call)
{
	struct netlink_exchange *exchange = &call->exchange;

	netlink_begin(exchange, exchange->header.nlmsg_type, NULL, 0);
	/* Devices are shared among network namespaces, and fork() needs no preparation. */
	netlink_put_u8(exchange, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true);
	netlink_put_u8(exchange, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, true);
	return 0;
}

static void put_character_device(struct nldev_call *call, enum file_kind kind, unsigned int index,
				 uint64_t abi_version)
{
	struct netlink_exchange *exchange = &call->exchange;

	netlink_begin(exchange, exchange->header.nlmsg_type, NULL, 0);
	/* For numbers as small as these, glibc's encoding is the kernel's. */
	netlink_put_u64(exchange, RDMA_NLDEV_ATTR_CHARDEV, file_device_number(kind, index));
	netlink_put_u64(exchange, RDMA_NLDEV_ATTR_CHARDEV_ABI, abi_version);
	netlink_put_string(exchange, RDMA_NLDEV_ATTR_CHARDEV_NAME, device_name(kind, index).text);
	if (kind == FILE_UVERBS)
		netlink_put_u32(exchange, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID,
				call->process->host->lacks_provider ? RDMA_DRIVER_UNKNOWN
								    : RDMA_DRIVER_RXE);
}

static int get_character_device(struct nldev_call *call)
{
	const char *type = netlink_get_string(&call->exchange, RDMA_NLDEV_ATTR_CHARDEV_TYPE);
	const struct host *host = call->process->host;
	const struct port *port = named_port(call);
	unsigned int position = 0;
	unsigned int ports_before = 0;

	if (!type)
		return -EINVAL;
	if (strcmp(type, "rdma_cm") == 0) {
		put_character_device(call, FILE_UCMA, 0, RDMA_USER_CM_ABI_VERSION);
		return 0;
	}
	if (!call->adapter)
		return -ENOENT;
	while (host->adapters[position] != call->adapter)
		ports_before += host->adapters[position++]->port_count;

	if (strcmp(type, "uverbs") == 0)
		put_character_device(call, FILE_UVERBS, position, ADAPTER_DRIVER_ABI_VERSION);
	else if (port && strcmp(type, "umad") == 0)
		put_character_device(call, FILE_UMAD, ports_before + port->number - 1,
				     IB_USER_MAD_ABI_VERSION);
	else if (port && !port->node->is_ethernet && strcmp(type, "issm") == 0)
		put_character_device(call, FILE_ISSM, ports_before + port->number - 1,
				     IB_USER_MAD_ABI_VERSION);
	else
		return -ENOENT;
	return 0;
}

/* "rdma statistic" shows a port's hw_counters. No QP has counters of its own to dump. */
static int get_statistics(struct nldev_call *call)
{
	struct netlink_exchange *exchange = &call->exchange;
	const struct port *port = named_port(call);

	if (netlink_is_dump(exchange))
		return 0;
	if (!port)
		return -EINVAL;
	nldev_begin(call, port->node);
	netlink_put_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, port->number);

	const size_t table = netlink_open_nest(exchange, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);

	for (unsigned int i = 0; verbs_counter_name(i); i++) {
		const size_t entry =
			netlink_open_nest(exchange, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);

		netlink_put_string(exchange, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME,
				   verbs_counter_name(i));
		netlink_put_u64(exchange, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE,
				verbs_counter_value(call->kernel->verbs, port, i));
		netlink_close_nest(exchange, entry);
	}
	netlink_close_nest(exchange, table);
	return 0;
}

static const struct operation {
	int (*answer)(struct nldev_call *call);
	bool can_dump;
} operations[RDMA_NLDEV_NUM_OPS] = {
	[RDMA_NLDEV_CMD_GET] = { get_devices, true },
	[RDMA_NLDEV_CMD_SET] = { nldev_set_device, false },
	[RDMA_NLDEV_CMD_NEWLINK] = { nldev_new_link, false },
	[RDMA_NLDEV_CMD_DELLINK] = { nldev_delete_link, false },
	[RDMA_NLDEV_CMD_PORT_GET] = { get_ports, true },
	[RDMA_NLDEV_CMD_SYS_GET] = { get_system, false },
	[RDMA_NLDEV_CMD_RES_GET] = { get_resource_summaries, true },
	[RDMA_NLDEV_CMD_RES_QP_GET] = { nldev_get_resources, true },
	[RDMA_NLDEV_CMD_RES_CM_ID_GET] = { nldev_get_resources, true },
	[RDMA_NLDEV_CMD_RES_CQ_GET] = { nldev_get_resources, true },
	[RDMA_NLDEV_CMD_RES_MR_GET] = { nldev_get_resources, true },
	[RDMA_NLDEV_CMD_RES_PD_GET] = { nldev_get_resources, true },
	[RDMA_NLDEV_CMD_RES_CTX_GET] = { nldev_get_resources, true },
	[RDMA_NLDEV_CMD_RES_SRQ_GET] = { nldev_get_resources, true },
	[RDMA_NLDEV_CMD_GET_CHARDEV] = { get_character_device, false },
	[RDMA_NLDEV_CMD_STAT_GET] = { get_statistics, true },
};

static struct node *named_adapter(const struct nldev_call *call)
{
	const struct host *host = call->process->host;
	uint32_t index;

	if (!host->powered ||
	    !netlink_get(&call->exchange, RDMA_NLDEV_ATTR_DEV_INDEX, &index, sizeof(index)))
		return NULL;
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		if (host->adapters[i]->index == index)
			return host->adapters[i];
	}
	return NULL;
}

int nldev_request(struct kernel *kernel, struct nldev_names *names, const struct process *process,
		  const void *message, size_t size, struct text *reply)
{
	struct nldev_call call = { .kernel = kernel, .names = names, .process = process };
	const int result = netlink_start(&call.exchange, message, size, reply);

	if (result)
		return result;

	const unsigned int type = call.exchange.header.nlmsg_type;
	const unsigned int number = RDMA_NL_GET_OP(type);

	if (RDMA_NL_GET_CLIENT(type) != RDMA_NL_NLDEV || number >= ARRAY_SIZE(operations) ||
	    !operations[number].answer) {
		netlink_finish(&call.exchange, -EOPNOTSUPP, false);
		return 0;
	}
	if (!operations[number].can_dump)
		call.exchange.header.nlmsg_flags &= ~NLM_F_DUMP;
	call.adapter = named_adapter(&call);
	netlink_finish(&call.exchange, operations[number].answer(&call),
		       netlink_is_dump(&call.exchange));
	return 0;
}
