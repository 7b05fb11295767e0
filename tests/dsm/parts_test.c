/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of libsoftib-dsm that need no adapter. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "../unit/unit.h"
#include "base/random.h"
#include "base/stream.h"
#include "base/timer.h"
#include "dsm/diff.h"
#include "dsm/linda/tuple.h"
#include "dsm/start/hosts.h"
#include "dsm/start/lobby.h"
#include "readers.h"

#define TRIALS 2000
#define SILENT_CALLERS 100 /* more than the lobby has seats */
#define PATIENCE (60 * NS_PER_SECOND)

static void a_diff_is_exactly_the_changed_bytes(void **unused)
{
	struct random random = { 1 };

	for (int trial = 0; trial < TRIALS; trial++) {
		const double density = 1.0 / (1 + random_below(&random, 30));
		struct change change = { 0 };
		char twin[100], page[100];

		for (size_t i = 0; i < sizeof(page); i++) {
			twin[i] = random_next(&random);
			page[i] = twin[i] ^ random_chance(&random, density);
		}
		while (diff_next(page, twin, sizeof(page), &change)) {
			for (size_t i = change.start; i < change.end; i++) {
				assert_int_not_equal(page[i], twin[i]);
				twin[i] = page[i];
			}
		}
		assert_memory_equal(page, twin, sizeof(page));
	}
}

static void host_lists_are_read_as_people_write_them(void **unused)
{
	static const char *const lists[] = {
		"node1,node10,node2",
		"node[1,10,2]",
		" node1, node10 ,\tNODE2.example.org,",
		"\xef\xbb\xbfnode1\r\nnode10\r\n\r\nnode2\r\n",
		"# the rack\rnode1#first\n::1\nnode2 # node2",
	};
	static const char *const wrong[] = { "# none",	"node1:2",  "node1 slots=2",
					     "node1 2", "me@node1", "node[1-999999999]" };
	char many[2 * (MAX_RANKS + 1) + 1] = "";
	struct host_list list;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		assert_int_equal(host_list_parse(lists[i], "node2", &list, &error), 0);
		assert_string_equal(list.first, "node1");
		assert_true(list.count == 3 && list.own_count == 1 && list.own_place == 2);
	}
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(host_list_parse(wrong[i], "node1", &list, &error), -EINVAL);
	for (size_t i = 0; i < sizeof(many) - 1; i++)
		many[i] = "a,"[i % 2];
	assert_int_equal(host_list_parse(many + 2, "a", &list, &error), 0);
	assert_int_equal(host_list_parse(many, "a", &list, &error), -EINVAL);
}

static void damaged_greetings_are_refused_or_harmless(void **unused)
{
	struct random random = { 2 };

	for (int trial = 0; trial < TRIALS; trial++) {
		uint8_t damage[3 * sizeof(struct introduction)] = { 0 };

		for (uint64_t hits = random_below(&random, 4); hits; hits--)
			damage[random_below(&random, sizeof(damage))] = random_next(&random);
		check_rendezvous_readers(damage, sizeof(damage));
	}
}

static void damaged_tuples_are_refused_or_harmless(void **unused)
{
	const struct softib_linda_field fields[] = { softib_linda_string("tag"),
						     softib_linda_bytes(NULL, 0),
						     softib_linda_real(0.5) };
	struct random random = { 3 };
	size_t size;

	assert_int_equal(tuple_measure(fields, ARRAY_SIZE(fields), false, &size, NULL), 0);
	for (int trial = 0; trial < TRIALS; trial++) {
		char *bytes = malloc(2 * size);

		tuple_encode(fields, ARRAY_SIZE(fields), bytes);
		tuple_encode(fields, ARRAY_SIZE(fields), bytes + size);
		bytes[random_below(&random, 2 * size)] ^= 1 << random_below(&random, 8);
		check_tuple_reader((uint8_t *)bytes, 2 * size);
		free(bytes);
	}
}

struct host {
	int listener;
	struct greeting greetings[3];
	int sockets[3];
	int result;
};

static void *gather(void *argument)
{
	struct host *host = argument;

	host->result = lobby_gather(host->listener, host->greetings, host->sockets,
				    monotonic_now() + PATIENCE, NULL);
	return NULL;
}

static int call(const struct stream_endpoint *endpoint, const void *words, size_t size)
{
	const uint64_t deadline = monotonic_now() + PATIENCE;
	const int fd = stream_connect(endpoint->address, endpoint->port, deadline, NULL);

	assert_true(fd >= 0);
	assert_int_equal(stream_send(fd, words, size, deadline), 0);
	return fd;
}

static uint8_t verdict_on(const struct stream_endpoint *endpoint, struct greeting greeting)
{
	const int fd = call(endpoint, &greeting, sizeof(greeting));
	uint8_t verdict;

	assert_int_equal(stream_receive(fd, &verdict, 1, monotonic_now() + PATIENCE), 0);
	close(fd);
	return verdict;
}

static void strangers_do_not_keep_ranks_out_of_the_lobby(void **unused)
{
	struct host host = { .greetings[0] = sample_greeting(0), .sockets = { -1, -1, -1 } };
	struct greeting other_key = sample_greeting(1);
	struct greeting other_size = sample_greeting(1);
	int silent[SILENT_CALLERS];
	struct stream_endpoint endpoint;
	pthread_t thread;

	other_key.key[KEY_SIZE - 1]++;
	other_size.ranks++;
	host.listener = stream_listen("127.0.0.1", 0, STREAM_ONE_FAMILY, &endpoint, NULL);
	assert_int_equal(pthread_create(&thread, NULL, gather, &host), 0);

	for (int i = 0; i < SILENT_CALLERS; i++)
		silent[i] = call(&endpoint, "GET /", i % 2 ? 5 : 0);
	close(call(&endpoint, "cut short", 9));
	assert_int_equal(verdict_on(&endpoint, other_key), VERDICT_STRANGER);
	assert_int_equal(verdict_on(&endpoint, other_size), VERDICT_OTHER_SIZE);
	assert_int_equal(verdict_on(&endpoint, sample_greeting(UINT32_MAX)), VERDICT_MALFORMED);
	assert_int_equal(verdict_on(&endpoint, sample_greeting(0)), VERDICT_RANK_TAKEN);
	assert_int_equal(verdict_on(&endpoint, sample_greeting(2)), VERDICT_WELCOME);
	assert_int_equal(verdict_on(&endpoint, sample_greeting(2)), VERDICT_RANK_TAKEN);
	assert_int_equal(verdict_on(&endpoint, sample_greeting(1)), VERDICT_WELCOME);

	pthread_join(thread, NULL);
	assert_int_equal(host.result, 0);
	for (unsigned int rank = 1; rank < 3; rank++) {
		assert_int_equal(host.greetings[rank].rank, rank);
		close(host.sockets[rank]);
	}
	for (int i = 0; i < SILENT_CALLERS; i++)
		close(silent[i]);
	close(host.listener);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_diff_is_exactly_the_changed_bytes),
		cmocka_unit_test(host_lists_are_read_as_people_write_them),
		cmocka_unit_test(damaged_greetings_are_refused_or_harmless),
		cmocka_unit_test(damaged_tuples_are_refused_or_harmless),
		cmocka_unit_test(strangers_do_not_keep_ranks_out_of_the_lobby),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
