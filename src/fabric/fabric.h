/* SPDX-License-Identifier: BSD-2-Clause */
/* Hosts, adapters, switches and the cables between them. No I/O; time comes from struct timers. */
#pragma once

#include <net/ethernet.h>
#include <netinet/in.h>

#include "base/error.h"
#include "base/journal.h"
#include "base/pretence.h"
#include "base/timer.h"
#include "ib/packet.h"
#include "ib/rate.h"
#include "topology/node.h"

#define HOST_MEMLOCK_UNLIMITED UINT64_MAX
#define PORT_GID_TABLE_LENGTH 8
#define PORT_PKEY_TABLE_LENGTH 16
#define FABRIC_DEFAULT_PREFIX 0xfe80000000000000ULL

/* Interfaces of one name share a network: ib0 is in 127.1.0.0/16 and fd00:50f7:1b:1::/64. */
#define PORT_IPV4_PREFIX_LENGTH 16
#define PORT_IPV6_PREFIX_LENGTH 64

/* The bits are in the order of PortInfo's. */
enum port_enforcement {
	PORT_FILTER_RAW_OUTBOUND = 1 << 0,
	PORT_FILTER_RAW_INBOUND = 1 << 1,
	PORT_ENFORCE_OUTBOUND = 1 << 2,
	PORT_ENFORCE_INBOUND = 1 << 3,
};

enum counter_mode {
	COUNTERS_64,	  /* PortCountersExtended exists, and sysfs shows it */
	COUNTERS_32,	  /* old hardware: PortCounters alone */
	COUNTERS_SYSFS32, /* an old kernel: MADs give 64 bits, sysfs 32 */
};

/* When an InfiniBand switch's port sets FECN. All zero is never. */
struct port_marking {
	uint8_t threshold;   /* 1 to 15: at a queue of 16 less that many sixteenths of a buffer */
	uint8_t packet_size; /* of the smallest packet to mark, in credits of 64 bytes */
	uint16_t rate;	     /* the mean number of packets between two marks */
	bool as_victim;	     /* even while it is short of credits: the victim mask */
};

/* A head-of-queue lifetime is 4.096 us times two to its power, and endless above this. */
#define PORT_HOQ_LIFE_MAX 19
#define PORT_HOQ_LIFE_ENDLESS 31

/* What the agents read and write freely, mostly of PortInfo. Only the link model acts on any. */
struct port_settings {
	uint64_t m_key;
	uint16_t m_key_lease_period;
	uint16_t m_key_violations;
	uint8_t m_key_protection;
	uint8_t link_down_default_state; /* enum port_physical_state */
	uint8_t operational_vls;	 /* encoded as in PortInfo */
	uint8_t vl_high_limit;
	uint8_t vl_stall_count;
	uint8_t hoq_life;
	uint8_t init_type_reply;
	uint8_t local_phy_errors;
	uint8_t overrun_errors;
	struct port_marking marking;
};

/* What has crossed a port since it got power. Read it through fabric/counters.h. */
struct port_traffic {
	uint64_t xmit_bytes;
	uint64_t xmit_packets;
	uint64_t rcv_bytes;
	uint64_t rcv_packets;
};

struct gid_entry {
	union ibv_gid gid; /* all zero if unused */
	enum ib_network network;
};

/* Anyone may read a port. What programs or packets can notice changes through fabric/port.h. */
struct port {
	struct node *node;
	struct port *peer; /* the other end of the cable, or NULL */
	uint8_t number;
	uint64_t guid;

	enum ibv_port_state state;
	uint8_t physical_state; /* as in PortInfo */
	uint8_t active_width;	/* as in ibv_port_attr */
	uint16_t active_speed;	/* as ibv_port_attr's active_speed_ex */
	enum ibv_mtu max_mtu;
	enum ibv_mtu mtu_limit;	 /* that a real interface sets, or 0 */
	enum ibv_mtu active_mtu; /* PortInfo's NeighborMTU */

	/* Sets of enum ib_width and enum ib_speed. */
	uint8_t supported_widths;
	uint8_t enabled_widths;
	uint16_t supported_speeds;
	uint16_t enabled_speeds;

	uint8_t enforcement; /* enum port_enforcement; on a switch's external ports */
	struct subnet
		*subnet; /* NULL on Ethernet, and on an adapter's port that never had a cable */
	struct port_settings settings;
	void *management; /* belongs to the management layer */

	/* These belong to the fabric layer. The pointers are NULL until they are needed. */
	struct port_traffic traffic;
	struct port_counters *counters;
	struct port_tables *tables;
	struct cable *cable;

	/* The rest matters on end ports: those of adapters, and port 0 of a switch. */
	uint64_t gid_prefix;
	uint16_t lid;
	uint16_t recorded_lid; /* the one in the topology file, which an SM should keep; or 0 */
	uint8_t recorded_lmc;
	uint8_t lmc;
	uint16_t sm_lid;
	uint8_t sm_sl;
	uint8_t subnet_timeout;
	uint32_t capabilities;
	uint16_t capabilities2;
	uint16_t pkey_violations;
	uint16_t qkey_violations;
	uint16_t pkeys[PORT_PKEY_TABLE_LENGTH]; /* a switch's external ports have them too */

	/* The pretended network interface of a host's port: ib0, ib1, ... or roce0, ... */
	char interface[16];
	int interface_index;
	struct in_addr ipv4; /* in 127.0.0.0/8, unless it is real */
	struct in6_addr ipv6;
	bool has_real_ipv4; /* see fabric/outside.h */
	bool has_real_ipv6;
};

/* SwitchInfo and the forwarding tables; see fabric/switch.h. */
struct switch_state {
	uint8_t *routes; /* output port by LID */
	uint32_t route_count;
	uint16_t top_lid;	 /* LinearFDBTop */
	struct port_set *groups; /* output ports by multicast LID */
	uint32_t group_count;
	bool enhanced_port0;
	uint32_t ordinal; /* among the switches of its copy of the topology */

	/* The fabric sets this when a link comes or goes, and the SMA clears it. */
	bool port_state_changed;

	/* The fabric only stores these. */
	uint16_t top_multicast_lid;
	uint8_t default_port;
	uint8_t default_multicast_primary_port;
	uint8_t default_multicast_other_port;
	uint8_t life_time;
};

struct node {
	enum node_kind kind;
	bool is_ethernet;
	char *name; /* a switch's name, or an adapter's device name on its host */
	char description[NODE_DESCRIPTION_LENGTH + 1];
	uint64_t guid;
	uint64_t system_guid;
	uint32_t vendor_id;
	uint16_t device_id;
	uint32_t revision;
	struct host *host;  /* NULL for a switch, and for an adapter that is in no host */
	uint32_t index;	    /* unique in the fabric */
	uint8_t port_count; /* ports are numbered from 1; a switch has port 0 too */
	struct port *ports; /* indexed by number */

	bool powered; /* false while it is turned off, or unplugged from its host */
	bool pma_enabled;
	bool roce_v2_only;
	bool routes_ip; /* as an Ethernet switch, it is a router and not a bridge */
	uint8_t widths; /* what its ports were built for */
	uint16_t speeds;
	enum counter_mode counter_mode;
	struct node *twin; /* its like in the other copy of the topology, once that exists */
	struct switch_state forwarding; /* switches only */
};

struct host {
	char *name;
	uint32_t index;
	struct node **adapters; /* those now plugged in; adapter N is uverbsN */
	unsigned int adapter_count;
	uint64_t memlock;    /* bytes */
	bool lacks_provider; /* its adapters are of a kind that libibverbs has no plug-in for */
	bool hides_device_files;
	bool powered;
	unsigned int link_layers; /* enum fabric_link_layer */

	/* Its InfiniBand adapters, plugged in or not. The Ethernet ones are their twins. */
	struct node **slots;
	unsigned int slot_count;
	unsigned int port_count; /* of all its slots */
};

/* A part of the InfiniBand topology that cables joined when the fabric was made. */
struct subnet {
	uint32_t index;
	uint64_t prefix; /* for its SM to hand out: FABRIC_DEFAULT_PREFIX plus the index */

	/* Where its SM belongs: the port of its first host, or failing that any end port. */
	struct port *first_port;
};

/* How the fabric reaches the code above it. None of these may call fabric_send(). */
struct fabric_hooks {
	void *context;

	/* @packet has arrived at an end port. It and its payload last only for the call. */
	void (*deliver)(void *context, struct port *port, const struct ib_packet *packet);

	/* @packet, which @source sent, was discarded, for example "link sw1:2 is down". */
	void (*dropped)(void *context, struct port *source, const struct ib_packet *packet,
			const char *reason);

	/*
	 * Counters are about to be read or cleared: credit the traffic that bypassed fabric_send().
	 */
	void (*settle_counters)(void *context);

	/* Something that fabric_trace() looks at has changed. Called often, so it must be cheap. */
	void (*routes_changed)(void *context);

	/* Programs on @port are due an event: PORT_ACTIVE, PORT_ERR, LID_CHANGE, and so on. */
	void (*port_event)(void *context, struct port *port, enum ibv_event_type event);

	/* @adapter was unplugged or lost power. It stays allocated for as long as the fabric. */
	void (*adapter_removed)(void *context, struct node *adapter);
};

enum key_violation {
	VIOLATION_PKEY,	       /* at an end port: trap 257 */
	VIOLATION_QKEY,	       /* trap 258 */
	VIOLATION_SWITCH_PKEY, /* at a switch's external port: trap 259 */
};

/* How the agents and the SM learn of things. Only command_done() may call fabric_send(). */
struct fabric_management_hooks {
	void *context;

	/*
	 * The link on the InfiniBand port @port went Down or came up to Init; called for each end.
	 */
	void (*link_changed)(void *context, struct port *port);

	/* The InfiniBand node @node lost its power, and all its state with it, or got it back. */
	void (*power_changed)(void *context, struct node *node);

	void (*key_violated)(void *context, struct port *port, enum key_violation violation,
			     const struct ib_packet *packet);

	/* @packet, which has a FECN, has passed @port, which has set @marks of them in all. */
	void (*marked)(void *context, struct port *port, const struct ib_packet *packet,
		       uint64_t marks);

	/* A link, node or reset command is about to return, and its change should be in force. */
	void (*command_done)(void *context);
};

/* The way out for ports that have a real address. */
struct fabric_outside {
	void *context;
	void (*send)(void *context, const struct ib_packet *packet);
	uint32_t window; /* the most payload that a QP should have under way out there */
};

struct fabric {
	struct timers *timers;
	struct journal *journal;
	struct fabric_hooks hooks; /* any hook may be NULL */
	struct fabric_management_hooks management_hooks;
	struct fabric_outside outside;
	struct host **hosts;
	size_t host_count;

	/*
	 * By index. The InfiniBand nodes come first and always exist. Their Ethernet twins are
	 * appended when the first host gets a RoCE adapter, which may be at any time.
	 */
	struct node **nodes;
	size_t node_count;
	size_t ib_node_count;

	struct subnet *subnets;
	size_t subnet_count;
	bool like_rxe;
	bool has_namespaces; /* --netns: ports' addresses are those of real interfaces */
	bool ipoib_is_datagram;
	uint64_t seed; /* for every layer's random faults */
	struct fabric_internals *internals;
	struct fabric_timing *timing; /* NULL unless it is timed; see fabric/timed.h */
};

enum fabric_link_layer {
	FABRIC_IB = 1 << 0,
	FABRIC_ROCE = 1 << 1,
};

/* What "softib up" was told. Zero or NULL asks for the default. */
struct fabric_options {
	const char *topology;	   /* a generator such as "star:4", or the name of a file */
	const char *topology_text; /* that file's contents */
	size_t topology_text_size;
	unsigned int link_layers; /* enum fabric_link_layer */
	const char *speed;
	const char *device_prefix;
	const char *counters;
	bool like_rxe;
	bool has_namespaces;
	bool ipoib_is_datagram;
	uint64_t seed;
};

int fabric_create(const struct fabric_options *options, struct timers *timers,
		  struct journal *journal, struct fabric **fabric, struct error *error);
void fabric_destroy(struct fabric *fabric);

/* By name or GUID. NULL if there is none, and then @error suggests what may have been meant. */
struct host *fabric_find_host(const struct fabric *fabric, const char *name, struct error *error);

/* The node that has this node GUID or port GUID, or NULL. */
struct node *fabric_find_guid(const struct fabric *fabric, uint64_t guid);

/* The port that NODE[:PORT] names; the InfiniBand one, where it names two. NULL as above. */
struct port *fabric_find_port(const struct fabric *fabric, const char *name, struct error *error);

/* The end port that was last given @lid in @subnet and has not been given another, or NULL. */
struct port *fabric_find_lid(const struct fabric *fabric, const struct subnet *subnet,
			     uint16_t lid);

/* The host port whose interface has this IPv4-mapped or IPv6 address, or NULL. */
struct port *fabric_find_address(const struct fabric *fabric, const struct in6_addr *address);

/* Entry @index of an end port's GID table; -ENODATA if it is unused, -EINVAL past the end. */
int port_get_gid(const struct port *port, unsigned int index, struct gid_entry *entry);

/* An Ethernet port's MAC address, and any host port's address in fe80::/64. */
struct ether_addr port_mac_address(const struct port *port);
struct in6_addr port_link_local_address(const struct port *port);

static inline const char *fabric_ipoib_mode(const struct fabric *fabric)
{
	return fabric->has_namespaces && !fabric->ipoib_is_datagram ? "connected" : "datagram";
}

static inline bool port_is_end_port(const struct port *port)
{
	return port->node->kind != NODE_SWITCH || port->number == 0;
}

/* The port that holds @port's LID and GID: itself, or port 0 of its switch. */
static inline struct port *port_end_port(const struct port *port)
{
	return &port->node->ports[port_is_end_port(port) ? port->number : 0];
}

static inline bool port_link_is_up(const struct port *port)
{
	return port->physical_state == PORT_LINK_UP;
}

/* What "softib node" calls @node: its host's name if it has a host. */
static inline const char *node_name(const struct node *node)
{
	return node->host ? node->host->name : node->name;
}

/* "node1:1" or "sw1:2", as "softib link" takes it. The text is returned by value. */
struct port_name {
	char text[96];
};
struct port_name port_name(const struct port *port);
