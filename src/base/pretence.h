/* SPDX-License-Identifier: BSD-2-Clause */
/* What the daemon and the preload library must agree on, to make a node look like a host. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdint.h>

/* Adapter N is the PCI device DOMAIN:N:00.0, under a root of its own. No machine has the domain. */
#define PRETENDED_PCI_DOMAIN "50fb"
#define PRETENDED_PCI_ROOT "pci" PRETENDED_PCI_DOMAIN ":"

/* In the fabric's directory. It holds a tree for each host in use, laid out as / is. */
#define HOST_TREES_DIRECTORY "host-trees"

/* Likewise. It exists if nodes have network namespaces, so that their interfaces are real. */
#define NETNS_MARK "netns"

/* There, an IPv4 address begins with this in place of 127. */
#define NETNS_IPV4_NETWORK 10

/* A pretended file, so that each node has its own: the DAPL providers for its ports. */
#define DAPL_REGISTRY_NAME "softib-dat.conf"
#define DAPL_REGISTRY_PATH "/proc/" DAPL_REGISTRY_NAME

#define LOOPBACK_INTERFACE "lo"

#define HOST_NAME_SIZE 256
#define LINK_ADDRESS_SIZE 20 /* IP over InfiniBand's; Ethernet's is shorter */

/* Interfaces are numbered from here on each host, clear of the machine's own. */
#define PORT_FIRST_INTERFACE_INDEX 1000

/* The network interface of one port of a host. */
struct host_interface {
	char name[IF_NAMESIZE];
	int32_t index;
	uint32_t flags; /* IFF_UP and its kin */
	uint32_t mtu;
	uint32_t queue_length;
	uint16_t hardware_type; /* ARPHRD_INFINIBAND or ARPHRD_ETHER */
	uint16_t address_size;
	uint8_t address[LINK_ADDRESS_SIZE];
	uint8_t broadcast[LINK_ADDRESS_SIZE];
	struct in_addr ipv4;
	struct in_addr ipv4_netmask;
	struct in_addr ipv4_broadcast;
	struct in6_addr ipv6; /* both have a prefix of 64 bits */
	struct in6_addr link_local;
};

/* What a node's name, or one of its addresses, stands for. */
struct host_record {
	char name[HOST_NAME_SIZE];
	struct in_addr ipv4;
	struct in6_addr ipv6;
	struct in_addr source; /* the caller's own address for reaching it */
	uint32_t is_real; /* the address asked about is a real one, by --roce-addr or --netns */
};

/* The daemon's result for a message that a program sent to NETLINK_ROUTE. */
enum netlink_verdict {
	NETLINK_WHOLE_REPLY,  /* the reply stands in for the kernel's */
	NETLINK_PART_OF_DUMP, /* its messages go after the kernel's, before the end of the dump */
	NETLINK_NOT_OURS,
};

static inline struct in6_addr ipv4_mapped(struct in_addr address)
{
	struct in6_addr mapped = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	mapped.s6_addr32[3] = address.s_addr;
	return mapped;
}
