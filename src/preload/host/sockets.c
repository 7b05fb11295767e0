/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * TCP and UDP between nodes, which really run over the machine's loopback interface.
 *
 * A port's IPv4 address is a loopback address already. Its IPv6 addresses are not, so a socket uses
 * the mapped IPv4 address in their place. IP_FREEBIND marks such a socket and those that it
 * accepts, so that their addresses can be shown as the program gave them.
 */
#include <linux/netlink.h>
#include <string.h>

#include "base/pretence.h"
#include "preload/host/interpose.h"
#include "preload/host/names.h"
#include "preload/host/netlink.h"
#include "preload/host/path.h"

union ip_address {
	struct sockaddr generic;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

INTERPOSER int setsockopt(int fd, int level, int option, const void *value, socklen_t size)
{
	char name[IF_NAMESIZE] = "";

	if (level == SOL_SOCKET && option == SO_BINDTODEVICE && value)
		memcpy(name, value, strnlen(value, MIN(size, sizeof(name) - 1)));
	if (is_interface_name(name, strlen(name)) && pretends_interfaces()) {
		if (if_nametoindex(name) == 0)
			return -1;
		value = LOOPBACK_INTERFACE;
		size = sizeof(LOOPBACK_INTERFACE);
	}
	/* The groups of NETLINK_RDMA have no events, and must not be taken for NETLINK_ROUTE's. */
	if (level == SOL_NETLINK && option == NETLINK_ADD_MEMBERSHIP && netlink_is_rdma(fd))
		return 0;
	return NEXT(setsockopt)(fd, level, option, value, size);
}

static void set_option(int fd, int level, int option, int value)
{
	const int saved_errno = errno;

	setsockopt(fd, level, option, &value, sizeof(value));
	errno = saved_errno;
}

/* Copies a node's @address for the kernel's use, and prepares @fd for it. */
static void translate(int fd, union ip_address *real, const struct sockaddr *address,
		      const struct host_record *record)
{
	if (address->sa_family == AF_INET) {
		memcpy(&real->ipv4, address, sizeof(real->ipv4));
		return;
	}
	memcpy(&real->ipv6, address, sizeof(real->ipv6));
	if (IN6_IS_ADDR_V4MAPPED(&real->ipv6.sin6_addr))
		return;
	real->ipv6.sin6_addr = ipv4_mapped(record->ipv4);
	real->ipv6.sin6_scope_id = 0;
	set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, false);
	set_option(fd, IPPROTO_IP, IP_FREEBIND, true);
}

INTERPOSER int bind(int fd, __CONST_SOCKADDR_ARG argument, socklen_t size)
{
	const struct sockaddr *address = argument.__sockaddr__;
	struct host_record record;
	struct sockaddr_nl netlink;
	union ip_address real;

	if (address && size == sizeof(netlink) && netlink_is_rdma(fd)) {
		memcpy(&netlink, address, sizeof(netlink));
		netlink.nl_groups = 0;
		return NEXT(bind)(fd, (struct sockaddr *)&netlink, size);
	}
	if (!address || size < sizeof(real.ipv6) || address->sa_family != AF_INET6 ||
	    !find_node_address(address, size, &record) || record.is_real)
		return NEXT(bind)(fd, address, size);
	translate(fd, &real, address, &record);
	return NEXT(bind)(fd, &real.generic, sizeof(real));
}

/* Every loopback connection would come from 127.0.0.1. This fails on a socket that is bound. */
static void bind_to_own_node(int fd, sa_family_t family, struct in_addr source)
{
	const int saved_errno = errno;
	union ip_address address = { .ipv6.sin6_family = family };

	if (family == AF_INET)
		address.ipv4.sin_addr = source;
	else
		address.ipv6.sin6_addr = ipv4_mapped(source);
	set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, true);
	NEXT(bind)(fd, &address.generic, sizeof(address));
	errno = saved_errno;
}

static bool is_unbound(int fd)
{
	union ip_address address = { 0 };
	socklen_t size = sizeof(address);

	if (NEXT(getsockname)(fd, &address.generic, &size) != 0)
		return false;
	if (address.generic.sa_family == AF_INET)
		return !address.ipv4.sin_port && address.ipv4.sin_addr.s_addr == INADDR_ANY;
	return !address.ipv6.sin6_port && IN6_IS_ADDR_UNSPECIFIED(&address.ipv6.sin6_addr);
}

INTERPOSER int connect(int fd, __CONST_SOCKADDR_ARG argument, socklen_t size)
{
	const struct sockaddr *address = argument.__sockaddr__;
	struct host_record record;
	union ip_address real = { 0 };

	if (!find_node_address(address, size, &record) || record.is_real)
		return NEXT(connect)(fd, address, size);
	translate(fd, &real, address, &record);
	if (is_unbound(fd))
		bind_to_own_node(fd, address->sa_family, record.source);
	return NEXT(connect)(fd, &real.generic, MIN(size, sizeof(real)));
}

/* Undoes translate() in an address of @fd that the kernel wrote in @room bytes. */
static void translate_back(int fd, struct sockaddr *address, socklen_t room)
{
	struct sockaddr_in6 *ipv6 = (struct sockaddr_in6 *)address;
	struct host_record record;
	int marked = false;
	socklen_t size = sizeof(marked);

	if (room < sizeof(*ipv6) || address->sa_family != AF_INET6 ||
	    !IN6_IS_ADDR_V4MAPPED(&ipv6->sin6_addr))
		return;
	if (getsockopt(fd, IPPROTO_IP, IP_FREEBIND, &marked, &size) == 0 && marked &&
	    find_node_address(address, room, &record))
		ipv6->sin6_addr = record.ipv6;
}

static socklen_t room_for(__SOCKADDR_ARG address, const socklen_t *size)
{
	return address.__sockaddr__ && size ? *size : 0;
}

INTERPOSER int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	const socklen_t room = room_for(address, size);
	const int result = NEXT(getsockname)(fd, address, size);

	if (result == 0)
		translate_back(fd, address.__sockaddr__, room);
	return result;
}

INTERPOSER int getpeername(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	const socklen_t room = room_for(address, size);
	const int result = NEXT(getpeername)(fd, address, size);

	if (result == 0)
		translate_back(fd, address.__sockaddr__, room);
	return result;
}

INTERPOSER int accept(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	const socklen_t room = room_for(address, size);
	const int accepted = NEXT(accept)(fd, address, size);

	if (accepted >= 0)
		translate_back(accepted, address.__sockaddr__, room);
	return accepted;
}

INTERPOSER int accept4(int fd, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
	const socklen_t room = room_for(address, size);
	const int accepted = NEXT(accept4)(fd, address, size, flags);

	if (accepted >= 0)
		translate_back(accepted, address.__sockaddr__, room);
	return accepted;
}
