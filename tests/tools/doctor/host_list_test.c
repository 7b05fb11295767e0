/* SPDX-License-Identifier: BSD-2-Clause */
/* Host ranges and host files. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host_names.h"
#include "base/random.h"
#include "doctor/hosts/list.h"
#include "unit/unit.h"

static void expect_hosts(const char *input, const char *wanted)
{
	struct host_list list = { 0 };
	struct text joined = { 0 };
	struct error error;

	if (host_list_parse(&list, input, strlen(input), &error))
		fail_msg("%s: %s", input, error.text);
	for (size_t i = 0; i < list.count; i++)
		text_printf(&joined, "%s%s", i ? " " : "", list.names[i]);
	assert_string_equal(text_string(&joined), wanted);
	text_clear(&joined);
	host_list_clear(&list);
}

static void expect_refusal(const char *input, const char *reason)
{
	struct host_list list = { 0 };
	struct error error;

	assert_int_equal(host_list_parse(&list, input, strlen(input), &error), -EINVAL);
	if (!strstr(error.text, reason))
		fail_msg("%s: %s", input, error.text);
	host_list_clear(&list);
}

static void test_ranges(void **state)
{
	expect_hosts("a,b c", "a b c");
	expect_hosts("n[1-3,7],gpu", "n1 n2 n3 n7 gpu");
	expect_hosts("n[08-11]", "n08 n09 n10 n11");
	expect_hosts("n[9-10]-ib.example.org", "n9-ib.example.org n10-ib.example.org");
	expect_hosts("r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2");
	expect_hosts("root@192.0.2.[1-2],fd00::1", "root@192.0.2.1 root@192.0.2.2 fd00::1");
}

static void test_host_files(void **state)
{
	expect_hosts("# Open MPI\na slots=4 max_slots=8\nb slots = 4 # spare\n", "a b");
	expect_hosts("a:4\nb:4\n", "a b");
	expect_hosts("a\na\na\nb\nb\n", "a b");
	expect_hosts("a 4 b 4\n", "a b");
	expect_hosts("a 4 all.q@a UNDEFINED\nb 4 all.q@b 0,0:0,1\n", "a b");
	expect_hosts("\xef\xbb\xbf  a\t\r\n\r\nb\r\n", "a b");
}

static void test_bad_lists(void **state)
{
	expect_refusal("n[1-3", "no closing bracket");
	expect_refusal("n[3-1]", "bad range");
	expect_refusal("n[]", "bad range");
	expect_refusal("n[a-c]", "bad range");
	expect_refusal("a\n-oProxyCommand\n", "line 2");
	expect_refusal("a;b", "not a host's name");
	expect_refusal("n[1-999999999]", "more than 4096");
}

static void test_a_name_is_too_long_however_it_comes_about(void **state)
{
	char name[2 * LISTED_HOST_SIZE];

	for (int zeroes = LISTED_HOST_SIZE - 4; zeroes < LISTED_HOST_SIZE + 4; zeroes++) {
		struct host_list list = { 0 };
		const int length = sprintf(name, "n%0*d[9-10]", zeroes, 0);

		assert_int_equal(host_list_parse(&list, name, length, NULL),
				 zeroes + strlen("n10") < LISTED_HOST_SIZE ? 0 : -EINVAL);
		host_list_clear(&list);
	}
}

static void test_printed_ranges_read_back(void **state)
{
	struct random random = { 3 };

	for (int round = 0; round < 300; round++) {
		struct text input = { 0 }, printed = { 0 };
		struct host_list list = { 0 };
		const int width = (int)random_below(&random, 4);

		for (int number = 5; number < 15; number++)
			if (!input.length || random_chance(&random, 0.7))
				text_printf(&input, "%s%s%0*d", input.length ? " " : "",
					    random_chance(&random, 0.9) ? "n" : "g", width, number);
		assert_int_equal(host_list_parse(&list, input.data, input.length, NULL), 0);
		text_append_hosts(&printed, (const char *const *)list.names, list.count);
		expect_hosts(printed.data, input.data);
		host_list_clear(&list);
		text_clear(&printed);
		text_clear(&input);
	}
}

static void test_a_mistyped_name_is_told_from_a_dead_host(void **state)
{
	static const char *const known[] = { "node1", "r1n2-ib", "login", "192.0.2.1", "me@gpu07" };
	static const char *const cases[][2] = {
		{ "nod17", "node17" }, { "ndoe2", "node2" },	   { "r3n4ib", "r3n4-ib" },
		{ "lgoin", "login" },  { "me@gup12", "me@gpu12" }, { "node17", "" },
		{ "NODE3", "" },       { "r2n2-ib", "" },	   { "192.0.3.1", "" },
		{ "login2", "" },      { "storage1", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *meant = guess_host_name(cases[i][0], known, ARRAY_SIZE(known));

		assert_string_equal(meant ?: "", cases[i][1]);
		free(meant);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ranges),
		cmocka_unit_test(test_host_files),
		cmocka_unit_test(test_bad_lists),
		cmocka_unit_test(test_a_name_is_too_long_however_it_comes_about),
		cmocka_unit_test(test_printed_ranges_read_back),
		cmocka_unit_test(test_a_mistyped_name_is_told_from_a_dead_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
