/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way of asking about interfaces, names and addresses gives the same answers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_netlink.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define NODE1_IPV4 "127.1.0.1"
#define NODE2_IPV4 "127.1.0.2"
#define NODE1_IPV6 "fd00:50f7:1b:1::1"
#define NODE2_IPV6 "fd00:50f7:1b:1::2"

static void assert_address(const void *address, const char *expected)
{
	char text[NI_MAXHOST];

	assert_int_equal(getnameinfo(address, sizeof(struct sockaddr_storage), text, sizeof(text),
				     NULL, 0, NI_NUMERICHOST),
			 0);
	assert_string_equal(text, expected);
}

static const struct ifaddrs *find_entry(const struct ifaddrs *list, const char *name, int family)
{
	while (list && (strcmp(list->ifa_name, name) != 0 || !list->ifa_addr ||
			list->ifa_addr->sa_family != family))
		list = list->ifa_next;
	assert_non_null(list);
	return list;
}

static void getifaddrs_has_the_nodes_interfaces_and_the_machines(void **state)
{
	struct ifaddrs *list;

	assert_return_code(getifaddrs(&list), errno);

	const struct sockaddr_ll *link = (void *)find_entry(list, "ib0", AF_PACKET)->ifa_addr;

	assert_string_equal(list->ifa_name, "ib0");
	assert_int_equal(link->sll_hatype, ARPHRD_INFINIBAND);
	assert_int_equal(link->sll_halen, 20);
	assert_int_equal(link->sll_ifindex, if_nametoindex("ib0"));
	assert_address(find_entry(list, "ib0", AF_INET)->ifa_addr, NODE1_IPV4);
	assert_address(find_entry(list, "ib0", AF_INET)->ifa_netmask, "255.255.0.0");
	assert_address(find_entry(list, "ib0", AF_INET6)->ifa_addr, NODE1_IPV6);
	assert_address(find_entry(list, "ib3", AF_INET)->ifa_addr, "127.4.0.1");
	assert_address(find_entry(list, "lo", AF_INET)->ifa_addr, "127.0.0.1");
	freeifaddrs(list);
}

static void names_and_indexes_agree(void **state)
{
	struct if_nameindex *all = if_nameindex();
	unsigned int pretended = 0;
	char name[IF_NAMESIZE];

	for (const struct if_nameindex *entry = all; entry->if_name; entry++) {
		assert_int_equal(if_nametoindex(entry->if_name), entry->if_index);
		assert_string_equal(if_indextoname(entry->if_index, name), entry->if_name);
		pretended += strncmp(name, "ib", 2) == 0;
	}
	if_freenameindex(all);
	assert_int_equal(pretended, 4);
	assert_int_equal(if_nametoindex("ib4"), 0);
	assert_int_equal(errno, ENODEV);
}

static void ioctls_describe_an_interface(void **state)
{
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq request = { .ifr_name = "ib0" };
	struct ifreq requests[256];
	struct ifconf needed = { 0 };
	struct ifconf all = { .ifc_len = sizeof(requests), .ifc_req = requests };

	assert_return_code(ioctl(fd, SIOCGIFADDR, &request), errno);
	assert_address(&request.ifr_addr, NODE1_IPV4);
	assert_return_code(ioctl(fd, SIOCGIFFLAGS, &request), errno);
	assert_int_equal(request.ifr_flags & (IFF_RUNNING | IFF_LOOPBACK), IFF_RUNNING);
	assert_return_code(ioctl(fd, SIOCGIFMTU, &request), errno);
	assert_int_equal(request.ifr_mtu, 4092);
	assert_return_code(ioctl(fd, SIOCGIFCONF, &needed), errno);
	assert_return_code(ioctl(fd, SIOCGIFCONF, &all), errno);
	assert_true(needed.ifc_len >= all.ifc_len);
	assert_string_equal(requests[all.ifc_len / sizeof(*requests) - 1].ifr_name, "ib3");
	close(fd);
}

/* Asks for a dump as an event loop would, and counts the messages before its end. */
static unsigned int count_dump(int fd, uint16_t type)
{
	const struct {
		struct nlmsghdr header;
		struct ifinfomsg body;
	} request = { .header = { .nlmsg_len = sizeof(request),
				  .nlmsg_type = type,
				  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
				  .nlmsg_seq = 7 } };
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	struct nlmsghdr buffer[2048];
	unsigned int count = 0;

	assert_int_equal(write(fd, &request, sizeof(request)), sizeof(request));
	for (;;) {
		assert_int_equal(poll(&readable, 1, 0), 1);

		ssize_t size = recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC);

		assert_int_equal(read(fd, buffer, sizeof(buffer)), size);
		for (struct nlmsghdr *message = buffer; NLMSG_OK(message, size);
		     message = NLMSG_NEXT(message, size), count++) {
			assert_int_equal(message->nlmsg_seq, 7);
			if (message->nlmsg_type == NLMSG_DONE) {
				assert_int_equal(poll(&readable, 1, 0), 0);
				return count;
			}
		}
	}
}

static void netlink_sockets_can_be_polled_and_peeked(void **state)
{
	const int rdma = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_RDMA);
	const int route = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE);
	struct if_nameindex *all = if_nameindex();
	unsigned int count = 0;

	while (all[count].if_name)
		count++;
	if_freenameindex(all);
	for (int round = 0; round < 2; round++) {
		assert_int_equal(
			count_dump(rdma, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET)), 2);
		assert_int_equal(count_dump(route, RTM_GETLINK), count);
	}
	close(route);
	close(rdma);
}

static atomic_int listener_tid;

static void *receive_one_header(void *fd)
{
	static struct nlmsghdr header;

	listener_tid = gettid();
	return recv(*(int *)fd, &header, sizeof(header), 0) == sizeof(header) ? &header : NULL;
}

static bool is_asleep(pid_t tid)
{
	char path[64];
	char state = 0;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);

	FILE *file = fopen(path, "re");

	assert_non_null(file);
	assert_int_equal(fscanf(file, "%*s %*s %c", &state), 1);
	fclose(file);
	return state == 'S';
}

static void a_thread_that_waits_on_netlink_gets_the_reply_to_anothers_request(void **state)
{
	const struct nlmsghdr request = {
		.nlmsg_len = sizeof(request),
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
	};
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	pthread_t listener;
	void *reply;

	assert_int_equal(pthread_create(&listener, NULL, receive_one_header, &fd), 0);
	while (!listener_tid || !is_asleep(listener_tid))
		sched_yield();
	assert_int_equal(send(fd, &request, sizeof(request), 0), sizeof(request));
	assert_int_equal(pthread_join(listener, &reply), 0);
	assert_non_null(reply);
	assert_int_equal(((struct nlmsghdr *)reply)->nlmsg_type, request.nlmsg_type);
	close(fd);
}

static void a_netlink_sockets_number_can_be_used_again(void **state)
{
	const int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	char text[4] = "";
	int pair[2];

	close(fd);
	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), errno);
	assert_int_equal(pair[0], fd);
	assert_int_equal(send(pair[0], "abc", 3, 0), 3);
	assert_int_equal(recv(pair[1], text, 3, 0), 3);
	assert_string_equal(text, "abc");
	close(pair[0]);
	close(pair[1]);
}

static void nodes_resolve_both_ways(void **state)
{
	const struct addrinfo hints = { .ai_flags = AI_CANONNAME | AI_ADDRCONFIG };
	const struct in_addr second_port = { inet_addr("127.2.0.1") };
	struct hostent entry, *result;
	struct addrinfo *found;
	char buffer[1024], service[NI_MAXSERV];
	int error;

	assert_int_equal(getaddrinfo("node2", "7471", &hints, &found), 0);
	assert_address(found->ai_addr, NODE2_IPV4);
	assert_string_equal(found->ai_canonname, "node2");
	assert_int_equal(getnameinfo(found->ai_addr, found->ai_addrlen, buffer, sizeof(buffer),
				     service, sizeof(service), NI_NAMEREQD | NI_NUMERICSERV),
			 0);
	assert_string_equal(buffer, "node2");
	assert_string_equal(service, "7471");
	freeaddrinfo(found);

	assert_string_equal(inet_ntoa(*(struct in_addr *)gethostbyname("node2")->h_addr),
			    NODE2_IPV4);
	assert_string_equal(gethostbyaddr(&second_port, sizeof(second_port), AF_INET)->h_name,
			    "node1");
	assert_int_equal(gethostbyname_r("node3", &entry, buffer, 8, &result, &error), ERANGE);
	assert_int_equal(gethostbyname_r("node3", &entry, buffer + 1, 512, &result, &error), 0);
	assert_string_equal(result->h_name, "node3");
}

static void assert_entry(const struct hostent *entry, const char *name, const char *address)
{
	assert_non_null(entry);
	assert_string_equal(entry->h_name, name);
	assert_string_equal(inet_ntoa(*(struct in_addr *)entry->h_addr), address);
}

static void one_answer_can_be_the_next_question(void **state)
{
	const struct hostent *by_name = gethostbyname("node2");
	struct hostent *found = gethostbyaddr(by_name->h_addr, by_name->h_length, AF_INET);
	struct hostent entry;
	char buffer[1024];
	int error;

	assert_entry(found, "node2", NODE2_IPV4);
	assert_entry(gethostbyaddr(found->h_addr, found->h_length, AF_INET), "node2", NODE2_IPV4);
	assert_entry(gethostbyname2("node1", AF_INET), "node1", NODE1_IPV4);
	assert_entry(by_name, "node2", NODE2_IPV4);
	assert_entry(found, "node2", NODE2_IPV4);

	gethostbyname_r("node2", &entry, buffer, sizeof(buffer), &found, &error);
	gethostbyaddr_r(entry.h_addr, entry.h_length, AF_INET, &entry, buffer, sizeof(buffer),
			&found, &error);
	assert_entry(found, "node2", NODE2_IPV4);
}

static void connect_to_node2(int family, const char *client_address, const char *server_address)
{
	const struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM };
	const int listener = socket(family, SOCK_STREAM, 0);
	const int client = socket(family, SOCK_STREAM, 0);
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	struct addrinfo *node2;

	if (listener < 0) {
		print_message("the machine has no IPv6\n");
		skip();
	}
	assert_int_equal(getaddrinfo("node2", NULL, &hints, &node2), 0);
	assert_return_code(bind(listener, node2->ai_addr, node2->ai_addrlen), errno);
	freeaddrinfo(node2);
	assert_return_code(listen(listener, 1), errno);
	assert_return_code(getsockname(listener, (void *)&address, &size), errno);
	assert_address(&address, server_address);
	assert_return_code(connect(client, (void *)&address, size), errno);
	assert_return_code(getpeername(client, (void *)&address, &size), errno);
	assert_address(&address, server_address);

	const int server = accept(listener, (void *)&address, &size);

	assert_address(&address, client_address);
	close(server);
	close(client);
	close(listener);
}

static void a_connection_comes_from_the_callers_node(void **state)
{
	connect_to_node2(AF_INET, NODE1_IPV4, NODE2_IPV4);
}

static void so_does_one_over_ipv6(void **state)
{
	connect_to_node2(AF_INET6, NODE1_IPV6, NODE2_IPV6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(getifaddrs_has_the_nodes_interfaces_and_the_machines),
		cmocka_unit_test(names_and_indexes_agree),
		cmocka_unit_test(ioctls_describe_an_interface),
		cmocka_unit_test(netlink_sockets_can_be_polled_and_peeked),
		cmocka_unit_test(a_thread_that_waits_on_netlink_gets_the_reply_to_anothers_request),
		cmocka_unit_test(a_netlink_sockets_number_can_be_used_again),
		cmocka_unit_test(nodes_resolve_both_ways),
		cmocka_unit_test(one_answer_can_be_the_next_question),
		cmocka_unit_test(a_connection_comes_from_the_callers_node),
		cmocka_unit_test(so_does_one_over_ipv6),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
