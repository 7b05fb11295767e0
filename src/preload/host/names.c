/* SPDX-License-Identifier: BSD-2-Clause */
/* The resolver. Nodes' names and addresses come before the machine's files and DNS. */
#include "preload/host/names.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "preload/host/interpose.h"

#define UNIQUE_LOCAL_PREFIX 0xfd

static bool find_name(const char *name, struct host_record *record)
{
	struct in_addr numeric;

	if (!name || !name[0] || strchr(name, ':') || inet_pton(AF_INET, name, &numeric) == 1 ||
	    strcmp(name, "localhost") == 0)
		return false;
	return host_query(CONTROL_RESOLVE_NAME, name, strlen(name), record, sizeof(*record)) == 0;
}

/* 127.0.0.0/16 is left to the machine. */
static bool may_be_node_address(const struct in6_addr *address)
{
	const uint8_t *ipv4 = (const uint8_t *)&address->s6_addr32[3];

	if (IN6_IS_ADDR_V4MAPPED(address) && ipv4[0] == NETNS_IPV4_NETWORK)
		return on_a_node() && !pretends_interfaces();
	if (IN6_IS_ADDR_V4MAPPED(address))
		return ipv4[0] == IN_LOOPBACKNET && ipv4[1] != 0;
	return address->s6_addr[0] == UNIQUE_LOCAL_PREFIX || IN6_IS_ADDR_LINKLOCAL(address);
}

static bool find_address(const void *bytes, size_t size, int family, struct host_record *record)
{
	struct in6_addr address;
	struct in_addr ipv4;

	if (family == AF_INET && size == sizeof(ipv4)) {
		memcpy(&ipv4, bytes, size);
		address = ipv4_mapped(ipv4);
	} else if (family == AF_INET6 && size == sizeof(address)) {
		memcpy(&address, bytes, size);
	} else {
		return false;
	}
	return may_be_node_address(&address) &&
	       host_query(CONTROL_RESOLVE_ADDRESS, &address, sizeof(address), record,
			  sizeof(*record)) == 0;
}

bool find_node_address(const struct sockaddr *address, socklen_t size, struct host_record *record)
{
	const char *bytes = (const char *)address;

	if (address && size >= sizeof(struct sockaddr_in) && address->sa_family == AF_INET)
		return find_address(bytes + offsetof(struct sockaddr_in, sin_addr),
				    sizeof(struct in_addr), AF_INET, record);
	if (address && size >= sizeof(struct sockaddr_in6) && address->sa_family == AF_INET6)
		return find_address(bytes + offsetof(struct sockaddr_in6, sin6_addr),
				    sizeof(struct in6_addr), AF_INET6, record);
	return false;
}

static const void *record_address(const struct host_record *record, int family)
{
	return family == AF_INET6 ? (const void *)&record->ipv6 : &record->ipv4;
}

/* libc itself builds the list, and puts it at the end of *@list. */
static int append_entries(const struct host_record *record, int family, const char *service,
			  struct addrinfo hints, struct addrinfo **list)
{
	char address[INET6_ADDRSTRLEN];

	for (; *list; list = &(*list)->ai_next)
		hints.ai_flags &= ~AI_CANONNAME;
	inet_ntop(family, record_address(record, family), address, sizeof(address));
	hints.ai_flags = (hints.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
	return NEXT(getaddrinfo)(address, service, &hints, list);
}

/* A pretended IPv6 address is given only when it is asked for. A real one comes second. */
INTERPOSER int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
			   struct addrinfo **found)
{
	const struct addrinfo wanted = hints ? *hints : (struct addrinfo){ 0 };
	const int family = wanted.ai_family == AF_INET6 ? AF_INET6 : AF_INET;
	struct host_record record;

	if ((wanted.ai_flags & AI_NUMERICHOST) || !find_name(name, &record))
		return NEXT(getaddrinfo)(name, service, hints, found);
	*found = NULL;

	const int result = append_entries(&record, family, service, wanted, found);

	if (result == 0 && wanted.ai_family == AF_UNSPEC && !pretends_interfaces())
		append_entries(&record, AF_INET6, service, wanted, found);
	if (result != 0 || !(*found)->ai_canonname)
		return result;
	free((*found)->ai_canonname);
	(*found)->ai_canonname = strdup(record.name);
	if ((*found)->ai_canonname)
		return 0;
	freeaddrinfo(*found);
	return EAI_MEMORY;
}

INTERPOSER int getnameinfo(const struct sockaddr *address, socklen_t address_size, char *name,
			   socklen_t name_size, char *service, socklen_t service_size, int flags)
{
	struct host_record record;

	if (!name || !name_size || (flags & NI_NUMERICHOST) ||
	    !find_node_address(address, address_size, &record))
		return NEXT(getnameinfo)(address, address_size, name, name_size, service,
					 service_size, flags);
	if (strlen(record.name) >= name_size)
		return EAI_OVERFLOW;
	stpcpy(name, record.name);
	if (!service || !service_size)
		return 0;
	return NEXT(getnameinfo)(address, address_size, NULL, 0, service, service_size,
				 flags & ~NI_NAMEREQD);
}

/* All that a struct hostent points to. */
struct entry_storage {
	char *addresses[2];
	char *aliases[1];
	struct in6_addr address;
	char name[HOST_NAME_SIZE];
};

/* @address may lie in @storage, as part of an earlier answer. */
static struct hostent *fill_entry(struct hostent *entry, struct entry_storage *storage,
				  const char *name, int family, const void *address)
{
	storage->addresses[0] = (char *)&storage->address;
	storage->addresses[1] = NULL;
	storage->aliases[0] = NULL;
	*entry = (struct hostent){
		.h_name = memcpy(storage->name, name, sizeof(storage->name)),
		.h_aliases = storage->aliases,
		.h_addrtype = family,
		.h_length = family == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr),
		.h_addr_list = storage->addresses,
	};
	memmove(&storage->address, address, entry->h_length);
	return entry;
}

/* As in glibc, each call that is not reentrant has its own, and leaves the others' alone. */
struct static_entry {
	struct hostent entry;
	struct entry_storage storage;
};

/* For the calls that are reentrant. */
static int private_entry(const char *name, int family, const void *address, struct hostent *entry,
			 char *buffer, size_t size, struct hostent **found, int *error)
{
	const size_t padding = -(uintptr_t)buffer % _Alignof(struct entry_storage);

	if (size < padding + sizeof(struct entry_storage)) {
		*found = NULL;
		*error = NETDB_INTERNAL;
		errno = ERANGE;
		return ERANGE;
	}
	*found = fill_entry(entry, (void *)(buffer + padding), name, family, address);
	*error = NETDB_SUCCESS;
	return 0;
}

INTERPOSER struct hostent *gethostbyname(const char *name)
{
	static struct static_entry answer;
	struct host_record record;

	if (!find_name(name, &record))
		return NEXT(gethostbyname)(name);
	return fill_entry(&answer.entry, &answer.storage, record.name, AF_INET, &record.ipv4);
}

/* "getent hosts" asks this for IPv6 first, and scripts need an address that all can use. */
INTERPOSER struct hostent *gethostbyname2(const char *name, int family)
{
	static struct static_entry answer;
	struct host_record record;

	if (!find_name(name, &record))
		return NEXT(gethostbyname2)(name, family);
	if (family == AF_INET)
		return fill_entry(&answer.entry, &answer.storage, record.name, family,
				  &record.ipv4);
	h_errno = NO_DATA;
	return NULL;
}

INTERPOSER struct hostent *gethostbyaddr(const void *address, socklen_t size, int family)
{
	static struct static_entry answer;
	struct host_record record;

	if (!find_address(address, size, family, &record))
		return NEXT(gethostbyaddr)(address, size, family);
	return fill_entry(&answer.entry, &answer.storage, record.name, family, address);
}

INTERPOSER int gethostbyname_r(const char *name, struct hostent *entry, char *buffer, size_t size,
			       struct hostent **found, int *error)
{
	struct host_record record;

	if (!find_name(name, &record))
		return NEXT(gethostbyname_r)(name, entry, buffer, size, found, error);
	return private_entry(record.name, AF_INET, &record.ipv4, entry, buffer, size, found, error);
}

INTERPOSER int gethostbyname2_r(const char *name, int family, struct hostent *entry, char *buffer,
				size_t size, struct hostent **found, int *error)
{
	struct host_record record;

	if (!find_name(name, &record))
		return NEXT(gethostbyname2_r)(name, family, entry, buffer, size, found, error);
	if (family == AF_INET)
		return private_entry(record.name, family, &record.ipv4, entry, buffer, size, found,
				     error);
	*found = NULL;
	*error = NO_DATA;
	return 0;
}

INTERPOSER int gethostbyaddr_r(const void *address, socklen_t address_size, int family,
			       struct hostent *entry, char *buffer, size_t size,
			       struct hostent **found, int *error)
{
	struct host_record record;

	if (!find_address(address, address_size, family, &record))
		return NEXT(gethostbyaddr_r)(address, address_size, family, entry, buffer, size,
					     found, error);
	return private_entry(record.name, family, address, entry, buffer, size, found, error);
}
