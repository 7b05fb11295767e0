/* SPDX-License-Identifier: BSD-2-Clause */
/* libc's calls and the ioctls that tell of network interfaces, with the node's own added. */
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <linux/sockios.h>
#include <netpacket/packet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/pretence.h"
#include "preload/host/hooks.h"
#include "preload/host/interpose.h"
#include "preload/host/path.h"

/* An interface has a link address, an IPv4 address and two IPv6 addresses. */
#define ADDRESSES_PER_INTERFACE 4
#define LONGEST_LINK_ADDRESS 24

struct interface_table {
	struct control_reply reply;
	const struct host_interface *entries;
	size_t count;
};

/* The table is empty outside "softib run", under --netns, and when the daemon has gone. */
static void fetch_table(struct interface_table *table)
{
	const int saved_errno = errno;

	*table = (struct interface_table){ .reply = CONTROL_NO_REPLY };
	if (pretends_interfaces() &&
	    client_request(CONTROL_INTERFACES, NULL, 0, &table->reply) == 0) {
		table->entries = (const void *)table->reply.data;
		table->count = table->reply.size / sizeof(*table->entries);
	}
	errno = saved_errno;
}

/* Finds the interface with @name, or with no name that of @index. */
static bool find_interface(const char *name, int index, struct host_interface *found)
{
	struct interface_table table;
	size_t i = 0;

	fetch_table(&table);
	while (i < table.count && (name ? strncmp(name, table.entries[i].name, IF_NAMESIZE) != 0
					: index != table.entries[i].index))
		i++;
	if (i < table.count)
		*found = table.entries[i];
	control_reply_clear(&table.reply);
	return i < table.count;
}

/* Whether @name is for the node to have or lack, whatever the machine has. */
static bool is_pretended_name(const char *name)
{
	return is_interface_name(name, strnlen(name, IF_NAMESIZE)) && pretends_interfaces();
}

INTERPOSER unsigned int if_nametoindex(const char *name)
{
	struct host_interface interface;

	if (!is_pretended_name(name))
		return NEXT(if_nametoindex)(name);
	if (find_interface(name, 0, &interface))
		return interface.index;
	errno = ENODEV;
	return 0;
}

INTERPOSER char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	struct host_interface interface;

	if (index >= PORT_FIRST_INTERFACE_INDEX && find_interface(NULL, (int)index, &interface))
		return memcpy(name, interface.name, IF_NAMESIZE);
	return NEXT(if_indextoname)(index, name);
}

static bool add_name(struct if_nameindex **end, unsigned int index, const char *name)
{
	**end = (struct if_nameindex){ .if_index = index, .if_name = strdup(name) };
	return (*end)++->if_name != NULL;
}

/* The list is allocated as if_freenameindex() expects: the array, and each name apart. */
INTERPOSER struct if_nameindex *if_nameindex(void)
{
	struct if_nameindex *real = NEXT(if_nameindex)();
	struct interface_table table;
	size_t count = 0;

	if (!real)
		return NULL;
	fetch_table(&table);
	while (real[count].if_name)
		count++;

	struct if_nameindex *all = calloc(count + table.count + 1, sizeof(*all));
	struct if_nameindex *end = all;
	bool complete = all != NULL;

	for (size_t i = 0; complete && i < count; i++) {
		if (!is_pretended_name(real[i].if_name))
			complete = add_name(&end, real[i].if_index, real[i].if_name);
	}
	for (size_t i = 0; complete && i < table.count; i++)
		complete = add_name(&end, table.entries[i].index, table.entries[i].name);
	control_reply_clear(&table.reply);
	if_freenameindex(real);
	if (complete)
		return all;
	if (all)
		if_freenameindex(all);
	errno = ENOBUFS;
	return NULL;
}

union any_address {
	struct sockaddr generic;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct sockaddr_ll link;
	/* As in glibc, a long link address runs past the end of a struct sockaddr_ll. */
	uint8_t bytes[offsetof(struct sockaddr_ll, sll_addr) + LONGEST_LINK_ADDRESS];
};

/* One entry of getifaddrs(), with all that it points to. */
struct address_entry {
	struct ifaddrs entry;
	char name[IF_NAMESIZE];
	union any_address address;
	union any_address netmask;
	union any_address broadcast;
	struct rtnl_link_stats statistics;
};

static struct sockaddr *set_ipv4(union any_address *to, struct in_addr address)
{
	to->ipv4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr = address };
	return &to->generic;
}

static struct sockaddr *set_ipv6(union any_address *to, struct in6_addr address, int scope)
{
	to->ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					  .sin6_addr = address,
					  .sin6_scope_id = scope };
	return &to->generic;
}

static struct sockaddr *set_link(union any_address *to, const struct host_interface *interface,
				 const uint8_t *address)
{
	to->link = (struct sockaddr_ll){ .sll_family = AF_PACKET,
					 .sll_ifindex = interface->index,
					 .sll_hatype = interface->hardware_type,
					 .sll_halen = interface->address_size };
	memcpy(to->bytes + offsetof(struct sockaddr_ll, sll_addr), address, LINK_ADDRESS_SIZE);
	return &to->generic;
}

static struct sockaddr *copy_address(union any_address *to, const struct sockaddr *from)
{
	size_t size = sizeof(*from);

	if (!from)
		return NULL;
	if (from->sa_family == AF_INET6)
		size = sizeof(to->ipv6);
	else if (from->sa_family == AF_PACKET)
		size = offsetof(struct sockaddr_ll, sll_addr) +
		       ((const struct sockaddr_ll *)from)->sll_halen;
	return memcpy(to, from, MIN(size, sizeof(*to)));
}

/* Takes the entry at *@end, which is followed by the next. */
static struct address_entry *add_entry(struct address_entry **end, const char *name,
				       unsigned int flags)
{
	struct address_entry *added = (*end)++;

	added->entry.ifa_next = &(*end)->entry;
	added->entry.ifa_name = memcpy(added->name, name, strnlen(name, IF_NAMESIZE - 1));
	added->entry.ifa_flags = flags;
	return added;
}

static void add_real(struct address_entry **end, const struct ifaddrs *real)
{
	for (; real; real = real->ifa_next) {
		if (is_pretended_name(real->ifa_name))
			continue;

		struct address_entry *copy = add_entry(end, real->ifa_name, real->ifa_flags);

		copy->entry.ifa_addr = copy_address(&copy->address, real->ifa_addr);
		copy->entry.ifa_netmask = copy_address(&copy->netmask, real->ifa_netmask);
		copy->entry.ifa_broadaddr = copy_address(&copy->broadcast, real->ifa_broadaddr);
		if (real->ifa_data)
			copy->entry.ifa_data =
				memcpy(&copy->statistics, real->ifa_data, sizeof(copy->statistics));
	}
}

static void add_pretended(struct address_entry **end, const struct host_interface *interface)
{
	const struct in6_addr ipv6_netmask = { .s6_addr32 = { UINT32_MAX, UINT32_MAX } };
	struct address_entry *added = add_entry(end, interface->name, interface->flags);

	added->entry.ifa_addr = set_link(&added->address, interface, interface->address);
	added->entry.ifa_broadaddr = set_link(&added->broadcast, interface, interface->broadcast);
	added->entry.ifa_data = &added->statistics;

	added = add_entry(end, interface->name, interface->flags);
	added->entry.ifa_addr = set_ipv4(&added->address, interface->ipv4);
	added->entry.ifa_netmask = set_ipv4(&added->netmask, interface->ipv4_netmask);
	added->entry.ifa_broadaddr = set_ipv4(&added->broadcast, interface->ipv4_broadcast);

	added = add_entry(end, interface->name, interface->flags);
	added->entry.ifa_addr = set_ipv6(&added->address, interface->ipv6, 0);
	added->entry.ifa_netmask = set_ipv6(&added->netmask, ipv6_netmask, 0);

	added = add_entry(end, interface->name, interface->flags);
	added->entry.ifa_addr = set_ipv6(&added->address, interface->link_local, interface->index);
	added->entry.ifa_netmask = set_ipv6(&added->netmask, ipv6_netmask, 0);
}

/*
 * The list is one block, as freeifaddrs() expects. The node's interfaces come first: libfabric, for
 * one, tells its peers the first address that rdma_cm can bind, and only these say which node is
 * meant.
 */
INTERPOSER int getifaddrs(struct ifaddrs **list)
{
	struct interface_table table;
	struct ifaddrs *real;

	if (!pretends_interfaces())
		return NEXT(getifaddrs)(list);
	if (NEXT(getifaddrs)(&real) != 0)
		return -1;
	fetch_table(&table);

	size_t count = table.count * ADDRESSES_PER_INTERFACE;

	for (const struct ifaddrs *entry = real; entry; entry = entry->ifa_next)
		count++;

	struct address_entry *entries = calloc(count + 1, sizeof(*entries));
	struct address_entry *end = entries;

	if (entries) {
		for (size_t i = 0; i < table.count; i++)
			add_pretended(&end, &table.entries[i]);
		add_real(&end, real);
	}
	control_reply_clear(&table.reply);
	freeifaddrs(real);
	if (!entries)
		return (int)libc_result(-ENOMEM);
	if (end == entries) {
		free(entries);
		*list = NULL;
		return 0;
	}
	end[-1].entry.ifa_next = NULL;
	*list = &entries->entry;
	return 0;
}

static void set_request_address(struct ifreq *request, struct in_addr address)
{
	union any_address converted;

	request->ifr_addr = *set_ipv4(&converted, address);
}

/* SIOCGIFCONF. With no buffer, it asks for the size that one would need. */
static int list_configuration(int fd, struct ifconf *configuration)
{
	const size_t room = MAX(configuration->ifc_len, 0) / sizeof(struct ifreq);
	struct ifreq *requests = configuration->ifc_req;
	struct interface_table table;
	size_t count = 0;

	if (syscall(SYS_ioctl, fd, SIOCGIFCONF, configuration) != 0)
		return -errno;
	for (size_t i = 0; i < configuration->ifc_len / sizeof(struct ifreq); i++) {
		if (!requests)
			count++;
		else if (!is_pretended_name(requests[i].ifr_name))
			requests[count++] = requests[i];
	}
	fetch_table(&table);
	for (size_t i = 0; i < table.count && (!requests || count < room); i++, count++) {
		if (!requests)
			continue;
		memset(&requests[count], 0, sizeof(*requests));
		memcpy(requests[count].ifr_name, table.entries[i].name, IF_NAMESIZE);
		set_request_address(&requests[count], table.entries[i].ipv4);
	}
	control_reply_clear(&table.reply);
	configuration->ifc_len = (int)(count * sizeof(struct ifreq));
	return 0;
}

static int answer_ioctl(const struct host_interface *interface, unsigned long number,
			struct ifreq *request)
{
	switch (number) {
	case SIOCGIFNAME:
		memcpy(request->ifr_name, interface->name, IF_NAMESIZE);
		return 0;
	case SIOCGIFINDEX:
		request->ifr_ifindex = interface->index;
		return 0;
	case SIOCGIFFLAGS:
		request->ifr_flags = (short)interface->flags;
		return 0;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
		set_request_address(request, interface->ipv4);
		return 0;
	case SIOCGIFNETMASK:
		set_request_address(request, interface->ipv4_netmask);
		return 0;
	case SIOCGIFBRDADDR:
		set_request_address(request, interface->ipv4_broadcast);
		return 0;
	case SIOCGIFHWADDR:
		request->ifr_hwaddr.sa_family = interface->hardware_type;
		memcpy(request->ifr_hwaddr.sa_data, interface->address,
		       sizeof(request->ifr_hwaddr.sa_data));
		return 0;
	case SIOCGIFMTU:
		request->ifr_mtu = (int)interface->mtu;
		return 0;
	case SIOCGIFTXQLEN:
		request->ifr_qlen = (int)interface->queue_length;
		return 0;
	case SIOCGIFMETRIC:
		request->ifr_metric = 0;
		return 0;
	case SIOCGIFMAP:
		request->ifr_map = (struct ifmap){ 0 };
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

/* Changes are among these, so that none reaches a hidden interface of the machine. */
static bool takes_interface_name(unsigned long number)
{
	return (number >= SIOCGIFFLAGS && number <= SIOCGIFPFLAGS) || number == SIOCGIFTXQLEN ||
	       number == SIOCSIFTXQLEN || number == SIOCETHTOOL || number == SIOCGIFMAP;
}

bool interface_ioctl(int fd, unsigned long number, void *argument, int *result)
{
	struct ifreq *request = argument;
	struct host_interface interface;

	if (likely(number < SIOCGIFNAME || number > SIOCGIFMAP) || !argument ||
	    !pretends_interfaces())
		return false;
	if (number == SIOCGIFCONF) {
		*result = (int)libc_result(list_configuration(fd, argument));
		return true;
	}
	if (number == SIOCGIFNAME) {
		if (request->ifr_ifindex < PORT_FIRST_INTERFACE_INDEX ||
		    !find_interface(NULL, request->ifr_ifindex, &interface))
			return false;
	} else if (!takes_interface_name(number) || !is_pretended_name(request->ifr_name)) {
		return false;
	} else if (!find_interface(request->ifr_name, 0, &interface)) {
		*result = (int)libc_result(-ENODEV);
		return true;
	}
	*result = (int)libc_result(answer_ioctl(&interface, number, request));
	return true;
}
