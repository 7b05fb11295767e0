/* SPDX-License-Identifier: BSD-2-Clause */
/* write() and ioctl() on /dev/infiniband/uverbsN. */
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "adapter/abi.h"
#include "device_file.h"
#include "fuzz.h"
#include "kernel/verbs.h"

#define RESPONSE_WORDS 128
#define LARGEST_PAGE 65536
#define FIRST_QPN 0x11
#define MULTICAST_LID 0xc001

/* Objects are numbered in the order in which they are made, and so are descriptors. */
enum {
	PD = 1,
	CQ,
	XRCD,
	MR,
	SRQ,
	RC_QP,
	UD_QP,
	XRC_QP,
	AH,
	MW
};
enum {
	CHANNEL_FD = KERNEL_RIG_PROGRAMS + 1
};

#define WITH_HEADER(name)                                                                          \
	struct {                                                                                   \
		struct ib_uverbs_cmd_hdr header;                                                   \
		struct name body;                                                                  \
	}
#define COMMAND(number, name, ...)                                                                 \
	SAMPLE(0, SAMPLE_WRITE, WITH_HEADER(name),                                                 \
	       { number, sizeof(WITH_HEADER(name)) / sizeof(uint32_t), RESPONSE_WORDS },           \
	       { __VA_ARGS__ })
#define VERB(verb, name, ...) COMMAND(IB_USER_VERBS_CMD_##verb, name, __VA_ARGS__)

struct extended_query {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_ex_cmd_hdr extension;
	struct ib_uverbs_ex_query_device body;
};

struct method {
	uint16_t length, object_id, method_id, attribute_count;
	uint64_t reserved[2];
	struct ib_uverbs_attr attributes[4];
};
_Static_assert(offsetof(struct method, attributes) == sizeof(struct ib_uverbs_ioctl_hdr), "ABI");

#define METHOD(id, ...)                                                                            \
	SAMPLE(0, RDMA_VERBS_IOCTL, struct method, .method_id = (id), .attribute_count = 4,        \
	       .attributes = { __VA_ARGS__ })
#define VALUE(id, value)                                                                           \
	{                                                                                          \
		.attr_id = (id), .data = (value)                                                   \
	}
#define OUTPUT(id)                                                                                 \
	{                                                                                          \
		.attr_id = (id), .len = 1024                                                       \
	}

#define SMALL_QUEUES .core.max_send_wr = 2, .core.max_recv_wr = 2, .core.max_send_sge = 1

static const struct sample_call samples[] = {
	VERB(GET_CONTEXT, ib_uverbs_get_context, .response = SAMPLE_ADDRESS),
	VERB(CREATE_COMP_CHANNEL, ib_uverbs_create_comp_channel, .response = SAMPLE_ADDRESS),
	VERB(ALLOC_PD, driver_alloc_pd, .base_pd_handle = DRIVER_NO_HANDLE),
	VERB(CREATE_CQ, driver_create_cq, .core.cqe = 4, .core.comp_channel = CHANNEL_FD),
	VERB(OPEN_XRCD, driver_open_xrcd, .inode = 1, .oflags = O_CREAT),
	VERB(REG_MR, ib_uverbs_reg_mr, .length = 1, .pd_handle = PD),
	VERB(CREATE_XSRQ, ib_uverbs_create_xsrq, .pd_handle = PD, .max_wr = 4, .max_sge = 1,
	     .xrcd_handle = XRCD, .cq_handle = CQ),
	VERB(CREATE_QP, driver_create_qp, .core.qp_type = IBV_QPT_RC, .core.pd_handle = PD,
	     .core.send_cq_handle = CQ, .core.recv_cq_handle = CQ, .core.srq_handle = SRQ,
	     SMALL_QUEUES),
	VERB(CREATE_QP, driver_create_qp, .core.qp_type = IBV_QPT_UD, .core.pd_handle = PD,
	     .core.send_cq_handle = CQ, .core.recv_cq_handle = CQ, SMALL_QUEUES),
	VERB(CREATE_QP, driver_create_qp, .core.qp_type = IBV_QPT_XRC_RECV, .core.pd_handle = XRCD),
	VERB(CREATE_AH, ib_uverbs_create_ah, .pd_handle = PD, .attr = { .dlid = 2, .port_num = 1 }),
	VERB(ALLOC_MW, ib_uverbs_alloc_mw, .pd_handle = PD, .mw_type = IBV_MW_TYPE_2),
	VERB(OPEN_QP, ib_uverbs_open_qp, .pd_handle = XRCD, .qpn = FIRST_QPN + XRC_QP - RC_QP,
	     .qp_type = IBV_QPT_XRC_RECV),

	VERB(MODIFY_QP, ib_uverbs_modify_qp, .qp_handle = RC_QP, .qp_state = IBV_QPS_INIT,
	     .port_num = 1,
	     .attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
	VERB(MODIFY_QP, ib_uverbs_modify_qp, .qp_handle = RC_QP, .qp_state = IBV_QPS_RTR,
	     .dest = { .dlid = 1, .port_num = 1 }, .path_mtu = IBV_MTU_1024,
	     .dest_qp_num = FIRST_QPN,
	     .attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
	VERB(MODIFY_QP, ib_uverbs_modify_qp, .qp_handle = RC_QP, .qp_state = IBV_QPS_RTS,
	     .attr_mask = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
	VERB(MODIFY_QP, ib_uverbs_modify_qp, .qp_handle = UD_QP, .qp_state = IBV_QPS_INIT,
	     .port_num = 1,
	     .attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
	VERB(ATTACH_MCAST, ib_uverbs_attach_mcast, .gid = { 0xff }, .qp_handle = UD_QP,
	     .mlid = MULTICAST_LID),
	VERB(MODIFY_SRQ, ib_uverbs_modify_srq, .srq_handle = SRQ, .attr_mask = IBV_SRQ_LIMIT),
	VERB(RESIZE_CQ, ib_uverbs_resize_cq, .cq_handle = CQ, .cqe = 16),
	VERB(REREG_MR, ib_uverbs_rereg_mr, .mr_handle = MR, .flags = IBV_REREG_MR_CHANGE_ACCESS,
	     .length = 1, .pd_handle = PD),

	VERB(QUERY_DEVICE, ib_uverbs_query_device, 0),
	SAMPLE(0, SAMPLE_WRITE, struct extended_query,
	       .header = { IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, 1,
			   RESPONSE_WORDS },
	       .extension.response = SAMPLE_ADDRESS),
	VERB(QUERY_PORT, ib_uverbs_query_port, .port_num = 1),
	VERB(QUERY_QP, ib_uverbs_query_qp, .qp_handle = RC_QP),
	VERB(QUERY_SRQ, ib_uverbs_query_srq, .srq_handle = SRQ),
	METHOD(UVERBS_METHOD_QUERY_PORT, VALUE(UVERBS_ATTR_QUERY_PORT_PORT_NUM, 1),
	       OUTPUT(UVERBS_ATTR_QUERY_PORT_RESP)),
	METHOD(UVERBS_METHOD_QUERY_GID_ENTRY, VALUE(UVERBS_ATTR_QUERY_GID_ENTRY_PORT, 1),
	       OUTPUT(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY)),
	METHOD(UVERBS_METHOD_QUERY_GID_TABLE, VALUE(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, 32),
	       OUTPUT(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES),
	       OUTPUT(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES)),

	COMMAND(DRIVER_CMD_ATTACH, driver_attach, .layout_version = ARENA_LAYOUT_VERSION),
	COMMAND(DRIVER_CMD_RESOLVE_ROUTE, driver_resolve_route, .qp_handle = RC_QP, .route = 1),
	COMMAND(DRIVER_CMD_GIVE_UP_LEASE, driver_give_up_lease, .target_qpn = FIRST_QPN),
	COMMAND(DRIVER_CMD_REPORT, driver_report, .qpn = FIRST_QPN, .why = { "a verb failed" }),
	COMMAND(DRIVER_CMD_RESERVE_DEVICE_MEMORY, driver_reserve_device_memory, .bytes = 1),
	COMMAND(DRIVER_CMD_ALLOCATE_PAGES, driver_allocate_pages, .length = LARGEST_PAGE),
	COMMAND(DRIVER_CMD_SUSPEND_MEMORY, mapping, 0),
	COMMAND(DRIVER_CMD_RESUME_MEMORY, mapping, 0),

	VERB(DETACH_MCAST, ib_uverbs_detach_mcast, .gid = { 0xff }, .qp_handle = UD_QP,
	     .mlid = MULTICAST_LID),
	VERB(DEALLOC_MW, ib_uverbs_dealloc_mw, .mw_handle = MW),
	VERB(DESTROY_AH, ib_uverbs_destroy_ah, .ah_handle = AH),
	VERB(DESTROY_QP, ib_uverbs_destroy_qp, .qp_handle = RC_QP),
	VERB(DESTROY_QP, ib_uverbs_destroy_qp, .qp_handle = UD_QP),
	VERB(DESTROY_SRQ, ib_uverbs_destroy_srq, .srq_handle = SRQ),
	VERB(DEREG_MR, ib_uverbs_dereg_mr, .mr_handle = MR),
	VERB(DESTROY_CQ, ib_uverbs_destroy_cq, .cq_handle = CQ),
	VERB(DEALLOC_PD, ib_uverbs_dealloc_pd, .pd_handle = PD),
	COMMAND(DRIVER_CMD_CLOSE, mapping, 0),
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct device_file uverbs = { uverbs_open, samples, ARRAY_SIZE(samples) };

	fuzz_device_file(&uverbs, data, size);
	return 0;
}
