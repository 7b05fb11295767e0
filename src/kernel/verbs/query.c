/* SPDX-License-Identifier: BSD-2-Clause */
/* What an adapter and its ports say of themselves, by write() and by the few ioctl() methods. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabric/port.h"
#include "kernel/sysfs.h"
#include "kernel/verbs/internal.h"

/* Missing from older kernel headers. */
#define DEVICE_FLUSH_GLOBAL (1ULL << 38)
#define DEVICE_ATOMIC_WRITE (1ULL << 40)

#define DEVICE_CAPABILITIES                                                                        \
	(IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CHANGE_PHY_PORT |        \
	 IBV_DEVICE_UD_AV_PORT_ENFORCE | IBV_DEVICE_CURR_QP_STATE_MOD |                            \
	 IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |    \
	 IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_XRC | IBV_DEVICE_MEM_MGT_EXTENSIONS |                  \
	 IBV_DEVICE_MEM_WINDOW_TYPE_2B)

#define ODP_DATAGRAM (IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV)
#define ODP_UNRELIABLE (ODP_DATAGRAM | IBV_ODP_SUPPORT_WRITE)
#define ODP_RELIABLE (ODP_UNRELIABLE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC)

/* Timestamps count nanoseconds. */
#define CORE_CLOCK_KHZ 1000000

#define MAX_IOCTL_ATTRIBUTES 16

static uint64_t firmware_version(void)
{
	const char *text = ADAPTER_FIRMWARE_VERSION;
	uint64_t version = 0;

	/* Three numbers, of 16 bits each. */
	for (int part = 0; part < 3; part++) {
		char *end;

		version = version << 16 | strtoul(text, &end, 10);
		text = *end ? end + 1 : end;
	}
	return version;
}

uint64_t verbs_capabilities(const struct node *adapter)
{
	return DEVICE_CAPABILITIES | DEVICE_FLUSH_GLOBAL | DEVICE_ATOMIC_WRITE |
	       (adapter->is_ethernet ? 0 : IBV_DEVICE_AUTO_PATH_MIG);
}

static struct ib_uverbs_query_device_resp describe_device(const struct node *node)
{
	return (struct ib_uverbs_query_device_resp){
		.fw_ver = firmware_version(),
		.node_guid = htobe64(node->guid),
		.sys_image_guid = htobe64(node->system_guid),
		.max_mr_size = ADAPTER_MAX_REGION,
		.page_size_cap = ~((uint64_t)getpagesize() - 1),
		.vendor_id = node->vendor_id,
		.vendor_part_id = node->device_id,
		.hw_ver = node->revision,
		.max_qp = ADAPTER_MAX_QP,
		.max_qp_wr = ADAPTER_MAX_WR,
		.device_cap_flags = (uint32_t)verbs_capabilities(node),
		.max_sge = ADAPTER_MAX_SGE,
		.max_sge_rd = ADAPTER_MAX_SGE,
		.max_cq = ADAPTER_MAX_CQ,
		.max_cqe = ADAPTER_MAX_CQE,
		.max_mr = ADAPTER_MAX_MR,
		.max_pd = ADAPTER_MAX_PD,
		.max_qp_rd_atom = ADAPTER_MAX_RD_ATOMIC,
		.max_res_rd_atom = ADAPTER_MAX_RD_ATOMIC * ADAPTER_MAX_QP,
		.max_qp_init_rd_atom = ADAPTER_MAX_RD_ATOMIC,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mw = ADAPTER_MAX_MW,
		.max_mcast_grp = ADAPTER_MAX_MULTICAST_GROUPS,
		.max_mcast_qp_attach = ADAPTER_MAX_GROUP_MEMBERS,
		.max_total_mcast_qp_attach =
			ADAPTER_MAX_MULTICAST_GROUPS * ADAPTER_MAX_GROUP_MEMBERS,
		.max_ah = ADAPTER_MAX_AH,
		.max_srq = ADAPTER_MAX_SRQ,
		.max_srq_wr = ADAPTER_MAX_WR,
		.max_srq_sge = ADAPTER_MAX_SGE,
		.max_pkeys = PORT_PKEY_TABLE_LENGTH,
		.local_ca_ack_delay = ADAPTER_ACK_DELAY,
		.phys_port_cnt = node->port_count,
	};
}

int command_query_device(struct command *command)
{
	struct ib_uverbs_query_device_resp response = describe_device(command->context->hca->node);

	return command_respond(command, &response, sizeof(response));
}

int command_query_device_ex(struct command *command)
{
	const struct ib_uverbs_ex_query_device *request = command->request;
	const struct node *node = command->context->hca->node;
	struct ib_uverbs_ex_query_device_resp response = {
		.base = describe_device(node),
		.response_length = MIN(sizeof(response), command->response_size),
		.odp_caps = {
			.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
			.per_transport_caps = { ODP_RELIABLE, ODP_UNRELIABLE, ODP_DATAGRAM },
		},
		.timestamp_mask = UINT64_MAX,
		.hca_core_clock = CORE_CLOCK_KHZ,
		.device_cap_flags_ex = verbs_capabilities(node),
		.max_dm_size = ADAPTER_DEVICE_MEMORY,
		.xrc_odp_caps = ODP_RELIABLE & ~IBV_ODP_SUPPORT_RECV,
	};

	if (request->comp_mask || request->reserved)
		return -EINVAL;
	return command_respond(command, &response, sizeof(response));
}

static struct ib_uverbs_query_port_resp describe_port(const struct port *port)
{
	bool is_ethernet = port->node->is_ethernet;

	return (struct ib_uverbs_query_port_resp){
		.port_cap_flags = port->capabilities | (is_ethernet ? IBV_PORT_IP_BASED_GIDS : 0),
		.max_msg_sz = ADAPTER_MAX_MESSAGE,
		.bad_pkey_cntr = port->pkey_violations,
		.qkey_viol_cntr = port->qkey_violations,
		.gid_tbl_len = PORT_GID_TABLE_LENGTH,
		.pkey_tbl_len = is_ethernet ? 1 : PORT_PKEY_TABLE_LENGTH,
		.lid = port->lid,
		.sm_lid = port->sm_lid,
		.state = port->state,
		.max_mtu = port->max_mtu,
		.active_mtu = port->active_mtu,
		.lmc = port->lmc,
		.max_vl_num = is_ethernet ? 0 : PORT_VL_CAPABILITY,
		.sm_sl = port->sm_sl,
		.subnet_timeout = port->subnet_timeout,
		.init_type_reply = port->settings.init_type_reply,
		.active_width = port->active_width,
		.active_speed = MIN(port->active_speed,
				    IB_SPEED_NDR), /* faster ones are in the ioctl only */
		.phys_state = port->physical_state,
		.link_layer = is_ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = is_ethernet ? IBV_QPF_GRH_REQUIRED : 0,
	};
}

int command_query_port(struct command *command)
{
	const struct ib_uverbs_query_port *request = command->request;
	struct port *port = hca_port(command->context->hca, request->port_num, NULL);
	struct ib_uverbs_query_port_resp response;

	if (!port)
		return -EINVAL;
	response = describe_port(port);
	return command_respond(command, &response, sizeof(response));
}

struct method {
	struct call *call;
	struct hca *hca;
	uint16_t attribute_count;
	struct ib_uverbs_attr attributes[MAX_IOCTL_ATTRIBUTES];
};

/* An attribute that is missing reads as zero, and takes no output. */
static struct ib_uverbs_attr attribute_of(const struct method *method, uint16_t id)
{
	for (unsigned int i = 0; i < method->attribute_count; i++)
		if (method->attributes[i].attr_id == id)
			return method->attributes[i];
	return (struct ib_uverbs_attr){ 0 };
}

static int put_output(const struct method *method, uint16_t id, const void *data, size_t size)
{
	struct ib_uverbs_attr attribute = attribute_of(method, id);

	if (!attribute.len)
		return -EINVAL;
	call_copy_out(method->call, attribute.data, data, MIN(size, attribute.len));
	return 0;
}

static int query_port(const struct method *method)
{
	struct port *port = hca_port(
		method->hca, attribute_of(method, UVERBS_ATTR_QUERY_PORT_PORT_NUM).data, NULL);

	/* struct ib_uverbs_query_port_resp_ex, whose last field older headers lack. */
	struct {
		struct ib_uverbs_query_port_resp legacy;
		uint16_t port_cap_flags2;
		uint8_t reserved[2];
		uint32_t active_speed_ex;
	} response;

	static_assert(sizeof(response) == sizeof(struct ib_uverbs_query_port_resp_ex),
		      "the kernel's layout");
	if (!port)
		return -EINVAL;
	response = (typeof(response)){ describe_port(port), port->capabilities2,
				       .active_speed_ex = port->active_speed };
	return put_output(method, UVERBS_ATTR_QUERY_PORT_RESP, &response, sizeof(response));
}

static int describe_gid(const struct port *port, uint32_t index,
			struct ib_uverbs_gid_entry *described)
{
	static const uint32_t types[] = {
		[IB_NETWORK_IB] = IB_UVERBS_GID_TYPE_IB,
		[IB_NETWORK_ROCE_V1] = IB_UVERBS_GID_TYPE_ROCE_V1,
		[IB_NETWORK_ROCE_V2] = IB_UVERBS_GID_TYPE_ROCE_V2,
	};
	struct gid_entry entry;
	int result = port ? port_get_gid(port, index, &entry) : -EINVAL;

	if (result)
		return result;
	*described = (struct ib_uverbs_gid_entry){
		.gid_index = index,
		.port_num = port->number,
		.gid_type = types[entry.network],
		.netdev_ifindex = port->node->is_ethernet ? port->interface_index : 0,
	};
	memcpy(described->gid, &entry.gid, sizeof(described->gid));
	return 0;
}

static int query_gid_entry(const struct method *method)
{
	struct port *port = hca_port(
		method->hca, attribute_of(method, UVERBS_ATTR_QUERY_GID_ENTRY_PORT).data, NULL);
	uint32_t index = attribute_of(method, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX).data;
	struct ib_uverbs_gid_entry entry;

	if ((uint32_t)attribute_of(method, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS).data)
		return -EINVAL;
	return describe_gid(port, index, &entry)
		       ?: put_output(method, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &entry,
				     sizeof(entry));
}

static int query_gid_table(const struct method *method)
{
	struct ib_uverbs_attr table =
		attribute_of(method, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
	uint64_t entry_size = attribute_of(method, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE).data;
	const struct node *node = method->hca->node;
	struct ib_uverbs_gid_entry entry;
	uint64_t count = 0;

	if (!entry_size || (uint32_t)attribute_of(method, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS).data)
		return -EINVAL;
	for (unsigned int port = 1; port <= node->port_count; port++) {
		for (uint32_t index = 0; index < PORT_GID_TABLE_LENGTH; index++) {
			if (describe_gid(&node->ports[port], index, &entry))
				continue;
			if (count == table.len / entry_size)
				return -EINVAL;
			call_copy_out(method->call, table.data + count++ * entry_size, &entry,
				      MIN(sizeof(entry), entry_size));
		}
	}
	return put_output(method, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count,
			  sizeof(count));
}

/* For any other method, EPROTONOSUPPORT makes libibverbs use write(). */
long uverbs_ioctl(struct file *file, struct call *call, unsigned long request, uint64_t address)
{
	static int (*const methods[])(const struct method *method) = {
		[UVERBS_METHOD_QUERY_PORT] = query_port,
		[UVERBS_METHOD_QUERY_GID_TABLE] = query_gid_table,
		[UVERBS_METHOD_QUERY_GID_ENTRY] = query_gid_entry,
	};
	struct context *context = container_of(file, struct context, file);
	struct method method = { .call = call, .hca = context->hca };
	struct ib_uverbs_ioctl_hdr header;
	int result;

	if (request != RDMA_VERBS_IOCTL)
		return -ENOTTY;
	result = call_copy_in(call, &header, address, sizeof(header));
	if (result)
		return result;
	if (header.object_id != UVERBS_OBJECT_DEVICE || header.method_id >= ARRAY_SIZE(methods) ||
	    !methods[header.method_id] || header.num_attrs > MAX_IOCTL_ATTRIBUTES)
		return -EPROTONOSUPPORT;
	if (context->disassociated)
		return -EIO;

	method.attribute_count = header.num_attrs;
	return call_copy_in(call, method.attributes, address + sizeof(header),
			    header.num_attrs * sizeof(method.attributes[0]))
		       ?: methods[header.method_id](&method);
}
