/* SPDX-License-Identifier: BSD-2-Clause */
/* write() on /dev/infiniband/rdma_cm, by a server and its client. */
#include "kernel/ucma.h"

#include <asm/byteorder.h>
#include <infiniband/ib.h>
#include <rdma/rdma_user_cm.h>

#include "device_file.h"
#include "fuzz.h"

#define RESPONSE_SIZE 1024
#define TIMEOUT_MS 100

enum {
	CLIENT,
	SERVER
};

/* Ids and groups are numbered in the order in which they are made. */
enum {
	LISTENER = 1,
	CALLER,
	ACCEPTED,
	DATAGRAM,
	GROUP,
	SPARE
};

#define WITH_HEADER(name)                                                                          \
	struct {                                                                                   \
		struct rdma_ucm_cmd_hdr header;                                                    \
		struct rdma_ucm_##name body;                                                       \
	}
#define COMMAND(program, number, name, ...)                                                        \
	SAMPLE(program, SAMPLE_WRITE, WITH_HEADER(name),                                           \
	       { RDMA_USER_CM_CMD_##number, sizeof(struct rdma_ucm_##name), RESPONSE_SIZE },       \
	       { __VA_ARGS__ })

/* A struct sockaddr_in in the place of a larger one. Ports are the same in either byte order. */
#define IPV4(a, b, c, d)                                                                           \
	{                                                                                          \
		.sin6_family = AF_INET, .sin6_port = 0x1c1c,                                       \
		.sin6_flowinfo = __constant_cpu_to_be32((a##U) << 24 | (b) << 16 | (c) << 8 | (d)) \
	}
#define ANY_ADDRESS IPV4(0, 0, 0, 0)
#define SERVER_ADDRESS IPV4(127, 1, 0, 2)
#define GROUP_ADDRESS IPV4(239, 0, 0, 1)

static const struct sample_call samples[] = {
	COMMAND(SERVER, CREATE_ID, create_id, .uid = 1, .ps = RDMA_PS_TCP),
	COMMAND(SERVER, BIND_IP, bind_ip, .id = LISTENER, .addr = ANY_ADDRESS),
	COMMAND(SERVER, LISTEN, listen, .id = LISTENER, .backlog = 1),

	COMMAND(CLIENT, CREATE_ID, create_id, .uid = 1, .ps = RDMA_PS_TCP),
	COMMAND(CLIENT, SET_OPTION, set_option, .id = CALLER, .optval = SAMPLE_ADDRESS,
		.optlen = 1),
	COMMAND(CLIENT, RESOLVE_IP, resolve_ip, .id = CALLER, .dst_addr = SERVER_ADDRESS,
		.timeout_ms = TIMEOUT_MS),
	COMMAND(CLIENT, GET_EVENT, get_event, 0),
	COMMAND(CLIENT, RESOLVE_ROUTE, resolve_route, .id = CALLER, .timeout_ms = TIMEOUT_MS),
	COMMAND(CLIENT, GET_EVENT, get_event, 0),
	COMMAND(CLIENT, QUERY_ROUTE, query, .id = CALLER),
	COMMAND(CLIENT, QUERY, query, .id = CALLER, .option = RDMA_USER_CM_QUERY_PATH),
	COMMAND(CLIENT, CONNECT, connect, .id = CALLER, .conn_param = { .qp_num = 2, .valid = 1 }),
	COMMAND(SERVER, GET_EVENT, get_event, 0),
	COMMAND(SERVER, INIT_QP_ATTR, init_qp_attr, .id = ACCEPTED, .qp_state = IBV_QPS_RTR),
	COMMAND(SERVER, ACCEPT, accept, .id = ACCEPTED, .uid = 1,
		.conn_param = { .qp_num = 3, .valid = 1 }),
	COMMAND(CLIENT, GET_EVENT, get_event, 0),
	COMMAND(CLIENT, ACCEPT, accept, .id = CALLER),
	COMMAND(CLIENT, DISCONNECT, disconnect, .id = CALLER),

	COMMAND(CLIENT, CREATE_ID, create_id, .uid = 1, .ps = RDMA_PS_UDP),
	COMMAND(CLIENT, RESOLVE_IP, resolve_ip, .id = DATAGRAM, .dst_addr = SERVER_ADDRESS,
		.timeout_ms = TIMEOUT_MS),
	COMMAND(CLIENT, JOIN_IP_MCAST, join_ip_mcast, .id = DATAGRAM, .addr = GROUP_ADDRESS),
	COMMAND(CLIENT, LEAVE_MCAST, destroy_id, .id = GROUP),

	COMMAND(CLIENT, CREATE_ID, create_id, .uid = 1, .ps = RDMA_PS_TCP),
	COMMAND(CLIENT, BIND, bind, .id = SPARE, .addr_size = sizeof(struct sockaddr_in6),
		.addr.ss_family = AF_INET6),
	COMMAND(CLIENT, SET_OPTION, set_option, .id = SPARE, .optname = RDMA_OPTION_ID_AFONLY,
		.optval = SAMPLE_ADDRESS, .optlen = sizeof(int)),
	COMMAND(CLIENT, RESOLVE_ADDR, resolve_addr, .id = SPARE,
		.dst_size = sizeof(struct sockaddr_in6), .dst_addr.ss_family = AF_INET6,
		.timeout_ms = TIMEOUT_MS),
	COMMAND(CLIENT, QUERY, query, .id = SPARE, .option = RDMA_USER_CM_QUERY_GID),
	COMMAND(CLIENT, MIGRATE_ID, migrate_id, .id = SPARE, .fd = CLIENT),
	COMMAND(SERVER, DESTROY_ID, destroy_id, .id = LISTENER),

	COMMAND(SERVER, REJECT, reject, .id = ACCEPTED),
	COMMAND(CLIENT, NOTIFY, notify, .id = CALLER, .event = IBV_EVENT_COMM_EST),
	COMMAND(CLIENT, SET_OPTION, set_option, .id = CALLER, .level = RDMA_OPTION_IB,
		.optname = RDMA_OPTION_IB_PATH, .optval = SAMPLE_ADDRESS),
	COMMAND(CLIENT, BIND, bind, .id = CALLER, .addr_size = sizeof(struct sockaddr_ib),
		.addr.ss_family = AF_IB),
	COMMAND(CLIENT, RESOLVE_ADDR, resolve_addr, .id = CALLER,
		.src_size = sizeof(struct sockaddr_ib), .dst_size = sizeof(struct sockaddr_ib),
		.src_addr.ss_family = AF_IB, .dst_addr.ss_family = AF_IB),
	COMMAND(CLIENT, JOIN_MCAST, join_mcast, .id = DATAGRAM,
		.addr_size = sizeof(struct sockaddr_in6), .addr.ss_family = AF_INET6),
};

/* The last samples need a state that an earlier one has left behind. */
#define OUT_OF_TURN 6

static int open_rdma_cm(struct call *call, unsigned int index)
{
	return ucma_open(call);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct device_file ucma = { open_rdma_cm, samples, ARRAY_SIZE(samples),
						 OUT_OF_TURN };

	fuzz_device_file(&ucma, data, size);
	return 0;
}
