/* SPDX-License-Identifier: BSD-2-Clause */
#include "daemon/machine.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/pretence.h"
#include "kernel/ucma/address.h"

static bool find_interface(const struct in6_addr *address, char name[IF_NAMESIZE])
{
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list) < 0)
		return false;
	for (const struct ifaddrs *entry = list; entry && !found; entry = entry->ifa_next) {
		union ucma_address own;
		struct in6_addr ip;

		if (!entry->ifa_addr || !address_load(&own, entry->ifa_addr, sizeof(own.v6)))
			continue;
		ip = address_ip(&own);
		found = IN6_ARE_ADDR_EQUAL(&ip, address);
		if (found)
			snprintf(name, IF_NAMESIZE, "%s", entry->ifa_name);
	}
	freeifaddrs(list);
	return found;
}

bool machine_has_address(const struct in6_addr *address)
{
	char name[IF_NAMESIZE];

	return find_interface(address, name);
}

int machine_mtu(const struct in6_addr *address)
{
	bool is_loopback = IN6_IS_ADDR_V4MAPPED(address) &&
			   ntohl(address->s6_addr32[3]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	struct ifreq request = { .ifr_name = LOOPBACK_INTERFACE };
	int result;
	int fd;

	if (!is_loopback && !find_interface(address, request.ifr_name))
		return -ENODEV;
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	result = ioctl(fd, SIOCGIFMTU, &request) < 0 ? -ENODEV : request.ifr_mtu;
	close(fd);
	return result;
}
