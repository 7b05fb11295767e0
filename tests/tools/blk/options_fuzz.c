/* SPDX-License-Identifier: BSD-2-Clause */
/* A client's options, as KEY=VALUE lines: an address that is taken reads back as it is printed. */
#include <arpa/inet.h>
#include <netdb.h>

#include "base/alloc.h"
#include "blk/rnbd/client.h"
#include "fuzz/fuzz.h"
#include "unit/unit.h"

struct numeric_answer {
	struct addrinfo info;
	union rtrs_address address;
};

/* In place of libc's, so that no name that the fuzzer makes up reaches a resolver. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		struct addrinfo **result)
{
	union rtrs_address address = { 0 };
	struct numeric_answer *answer;

	if (hints->ai_family != AF_INET6 && inet_pton(AF_INET, name, &address.ipv4.sin_addr))
		address.any.sa_family = AF_INET;
	else if (hints->ai_family != AF_INET && inet_pton(AF_INET6, name, &address.ipv6.sin6_addr))
		address.any.sa_family = AF_INET6;
	else
		return EAI_NONAME;
	answer = xcalloc(1, sizeof(*answer));
	answer->address = address;
	answer->info.ai_addr = &answer->address.any;
	answer->info.ai_addrlen = sizeof(address);
	*result = &answer->info;
	return 0;
}

void freeaddrinfo(struct addrinfo *info)
{
	free(info);
}

static void check_round_trip(const union rtrs_address *address)
{
	const struct rtrs_address_text printed = rtrs_format_address(&address->any, true);
	union rtrs_address again;
	struct error error;

	assert_int_equal(rtrs_parse_address(printed.text, &again, &error), 0);
	assert_string_equal(rtrs_format_address(&again.any, true).text, printed.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct rnbd_client_options options;
	char *rest = text;

	rnbd_client_options_init(&options);
	for (char *value; (value = strsep(&rest, "\n"));) {
		const char *key = strsep(&value, "=");
		struct error error = { "" };

		if (value && rnbd_client_options_set(&options, key, value, &error))
			assert_true(error.text[0]);
	}
	for (unsigned int i = 0; i < options.transport.route_count; i++)
		check_round_trip(&options.transport.routes[i].destination);
	free(text);
	return 0;
}
