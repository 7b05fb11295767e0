/* SPDX-License-Identifier: BSD-2-Clause */
/* An InfiniBand or RoCE packet with its headers decoded, in host byte order unless noted. */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define IB_LRH_SIZE 8
#define IB_GRH_SIZE 40
#define IB_BTH_SIZE 12
#define IB_ICRC_SIZE 4
#define IB_MAX_MTU 4096

#define IB_MULTICAST_LID_BASE 0xc000
#define IB_PERMISSIVE_LID 0xffff
#define IB_MULTICAST_QPN 0xffffff
#define IB_QPN_MASK 0xffffff
#define IB_PKEY_FULL_MEMBER 0x8000
#define IB_DEFAULT_PKEY 0xffff
#define IB_QKEY_USE_OWN (1U << 31) /* in a send request: send the Q_Key of the QP instead */
#define IB_OPCODE_UD_SEND_ONLY 0x64
#define IB_OPCODE_NATIVE_CNP 0x80 /* InfiniBand's congestion notification */
#define IB_OPCODE_CNP 0x81	  /* RoCEv2's */
#define IB_CNP_PAYLOAD_SIZE 16	  /* of the latter: reserved */

/* What carries the transport headers. */
enum ib_network {
	IB_NETWORK_IB,
	IB_NETWORK_ROCE_V1,
	IB_NETWORK_ROCE_V2, /* over IPv4 if the GIDs are IPv4-mapped, else IPv6 */
};

/* The routing headers: LRH and GRH, or what RoCE has in their place. */
struct ib_address {
	union ibv_gid sgid;
	union ibv_gid dgid;
	uint32_t flow_label;
	uint16_t slid; /* the LIDs are 0 on RoCE */
	uint16_t dlid;
	uint8_t network; /* enum ib_network */
	uint8_t sl;
	uint8_t traffic_class;
	uint8_t hop_limit;
	/* Always on RoCE; without it, the GIDs and the other GRH fields mean nothing. */
	bool has_grh;
};

struct ib_packet {
	struct ib_address address;
	bool from_outside; /* so source_qpn names no QP of this fabric, and is 0 on a connection */

	/* BTH */
	uint8_t opcode;
	bool solicited;
	bool migrated;
	bool ack_request;
	/* A switch found it in a long queue; on RoCE that is ECN's mark in the IP header. */
	bool fecn;
	bool becn;
	uint16_t pkey;
	uint32_t dest_qpn;
	uint32_t psn;

	/*
	 * DETH. On a connection source_qpn is not on the wire: it only lets the log name the
	 * sender.
	 */
	uint32_t qkey;
	uint32_t source_qpn;

	/* XRCETH */
	uint32_t srq_number;

	/* RETH and AtomicETH */
	uint64_t remote_address;
	uint32_t rkey;
	uint32_t dma_length;
	uint64_t swap_add;
	uint64_t compare;

	/* FETH */
	uint8_t flush_placement;
	uint8_t flush_selectivity;

	/* AETH and AtomicAckETH */
	uint8_t syndrome;
	uint32_t msn;
	uint64_t original_value;

	/* ImmDt, in network byte order as verbs has it, or IETH */
	uint32_t immediate;

	uint32_t payload_length;
	const void *payload;
};

/* Bytes from the first routing header through the ICRC, as port counters see them. */
uint32_t ib_packet_size(const struct ib_packet *packet);

/* Bytes from the BTH through the ICRC. */
uint32_t ib_transport_size(const struct ib_packet *packet);

/* Bytes of routing headers, BTH and ICRC in every packet to @address. */
uint32_t ib_base_header_size(const struct ib_address *address);

/* The address of an answer to a packet that came with @address. */
struct ib_address ib_address_reverse(const struct ib_address *address);

/* The 40 bytes that precede a datagram in its receive buffer. */
void ib_packet_write_grh(const struct ib_packet *packet, uint8_t grh[IB_GRH_SIZE]);

/* The 20 bytes of its IPv4 header. */
void ib_packet_write_ipv4(const struct ib_packet *packet, uint16_t id, uint8_t *bytes);

/* Copies @packet, and its payload to @payload. */
static inline void ib_packet_copy(struct ib_packet *copy, void *payload,
				  const struct ib_packet *packet)
{
	*copy = *packet;
	if (packet->payload_length)
		copy->payload = memcpy(payload, packet->payload, packet->payload_length);
}

static inline bool ib_opcode_is_cnp(uint8_t opcode)
{
	return opcode == IB_OPCODE_CNP || opcode == IB_OPCODE_NATIVE_CNP;
}

static inline uint32_t ib_mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

/* For a @code that came from elsewhere: 0 if it is no MTU's. */
static inline uint32_t ib_checked_mtu_bytes(unsigned int code)
{
	return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? ib_mtu_bytes(code) : 0;
}

static inline bool ib_gid_is_ipv4(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && be64toh(gid->global.interface_id) >> 32 == 0xffff;
}

static inline bool ib_address_is_ipv4(const struct ib_address *address)
{
	return address->network == IB_NETWORK_ROCE_V2 && ib_gid_is_ipv4(&address->sgid);
}

static inline union ibv_gid gid_from_ip(const struct in6_addr *ip)
{
	union ibv_gid gid;

	memcpy(&gid, ip, sizeof(gid));
	return gid;
}

static inline struct in6_addr ip_from_gid(const union ibv_gid *gid)
{
	struct in6_addr ip;

	memcpy(&ip, gid, sizeof(ip));
	return ip;
}

/* A GID as an address, an IPv4-mapped one in dotted form. The text is returned by value. */
struct gid_text {
	char text[INET6_ADDRSTRLEN];
};
struct gid_text gid_text(const union ibv_gid *gid);

/* Two P_Keys match if they name one valid partition and at least one is a full member. */
static inline bool ib_pkeys_match(uint16_t one, uint16_t other)
{
	uint16_t partition = one & ~IB_PKEY_FULL_MEMBER;

	return partition && partition == (other & ~IB_PKEY_FULL_MEMBER) &&
	       ((one | other) & IB_PKEY_FULL_MEMBER);
}

static inline bool ib_gid_is_multicast(const union ibv_gid *gid)
{
	const uint8_t ipv4_class_d = 0xe0;

	return ib_gid_is_ipv4(gid) ? (gid->raw[12] & 0xf0) == ipv4_class_d : gid->raw[0] == 0xff;
}

static inline bool ib_address_is_multicast(const struct ib_address *address)
{
	if (address->network == IB_NETWORK_IB)
		return address->dlid >= IB_MULTICAST_LID_BASE && address->dlid != IB_PERMISSIVE_LID;
	return ib_gid_is_multicast(&address->dgid);
}

/*
 * What a receive completion gives as its SL. RoCE has none, and there ConnectX reports the kind of
 * routing header instead, by which some versions of UCX read the GRH.
 */
static inline uint8_t ib_address_completion_sl(const struct ib_address *address)
{
	enum {
		HEADER_GRH,
		HEADER_IPV6,
		HEADER_IPV4
	};

	if (address->network == IB_NETWORK_IB)
		return address->sl;
	if (address->network == IB_NETWORK_ROCE_V1)
		return HEADER_GRH;
	return ib_gid_is_ipv4(&address->sgid) ? HEADER_IPV4 : HEADER_IPV6;
}
