/* SPDX-License-Identifier: BSD-2-Clause */
/* How findings are ordered and shown. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "common/files.h"
#include "doctor/link_counters.h"
#include "unit/unit.h"
#include "verdict.h"

#define HOUR (3600 * 1000000000ULL)

static char *printed(const struct findings *findings, bool verbose)
{
	static char *report;
	size_t size;
	FILE *stream = open_memstream(&report, &size);

	findings_print(findings, verbose, stream);
	fclose(stream);
	return report;
}

static void severity_comes_before_rank_and_rank_before_weight(void **state)
{
	struct findings findings = { 0 };

	problem_add(&findings, PROBLEM_MEMLOCK_LOW, "a")->kind.severity = SEVERITY_WARNING;
	problem_add(&findings, PROBLEM_ROUTE_MISSING, "light");
	problem_add(&findings, PROBLEM_ROUTE_MISSING, "heavy")->weight = 1;
	problem_add(&findings, PROBLEM_SM_MISSING, "b");
	expect_findings(&findings,
			"fault sm-missing, fault route-missing, fault route-missing, "
			"warning memlock-low",
			"heavy\n  at:    light\n");
}

static void many_places_of_one_kind_take_few_lines(void **state)
{
	struct findings findings = { 0 };
	char *report;
	json_t *json;

	for (int i = 0; i < 1000; i++)
		problem_add(&findings, PROBLEM_LINK_SLOW, "sw%d:1", i);
	report = printed(&findings, false);
	assert_non_null(strstr(report, "sw4:1\n         and at 995 more places"));
	assert_null(strstr(strstr(report, "fix:") + 1, "fix:"));
	free(report);
	report = printed(&findings, true);
	assert_non_null(strstr(report, "sw999:1"));
	free(report);
	json = findings_to_json(&findings);
	assert_int_equal(json_array_size(json_object_get(json, "findings")), 1000);
	json_decref(json);
	findings_clear(&findings);
}

static void the_items_of_a_list_stay_apart_when_wrapped(void **state)
{
	struct findings findings = { 0 };
	struct finding *finding = problem_add(&findings, PROBLEM_LINK_SLOW, "here");

	finding_cause(finding, "1. %087d first", 0);
	finding_cause(finding, "   %087d second", 0);
	finding_cause(finding, "%090d third", 0);
	finding_cause(finding, "2. fourth");

	char *report = printed(&findings, false);

	assert_non_null(strstr(report, "0\n            first\n            0"));
	assert_non_null(strstr(report, "0\n            second\n         0"));
	assert_non_null(strstr(report, "0\n         third\n         2. fourth\n"));
	free(report);
	findings_clear(&findings);
}

static void others_text_stays_text(void **state)
{
	static const char hostile[] = "a\x1b[2J\nfault: b\xff%s";
	struct findings findings = { 0 };
	char *report;
	json_t *json;

	finding_evidence(problem_add(&findings, PROBLEM_LINK_SLOW, "%s", hostile), "%s", hostile);
	findings_skip(&findings, "routes", "%s", hostile);
	findings_scope(&findings, "%s", hostile);
	report = printed(&findings, false);
	assert_null(strpbrk(report, "\x1b\xff"));
	assert_null(strstr(report, "\nfault: b"));
	json = findings_to_json(&findings);
	assert_string_equal(json_string_value(json_object_get(
				    json_array_get(json_object_get(json, "findings"), 0), "place")),
			    "a\\x1b[2J\\x0afault: b\\xff%s");
	json_decref(json);
	free(report);
	findings_clear(&findings);
}

static void every_problem_is_described_and_is_in_the_manual(void **state)
{
	struct text manual = { 0 };

	assert_int_equal(read_file(&manual, "../../../docs/doctor.md"), 0);
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++) {
		const struct finding_kind kind = problem_kind(problem);
		char *row = xasprintf("| `%s` |", kind.id);

		assert_true(kind.title && kind.cause && kind.fix);
		if (!strstr(manual.data, row))
			fail_msg("the manual lacks %s", kind.id);
		for (enum problem earlier = 0; earlier < problem; earlier++)
			assert_string_not_equal(kind.id, problem_id(earlier));
		free(row);
	}
	text_clear(&manual);
}

static void two_readings_of_a_counter_are_judged(void **state)
{
	static const struct {
		enum pma_counter counter;
		uint64_t before;
		uint64_t after;
		const char *expected;
	} cases[] = {
		{ PMA_SYMBOL_ERRORS, 0, 0, "" },
		{ PMA_SYMBOL_ERRORS, 0, 100, "warning link-errors-past" },
		{ PMA_SYMBOL_ERRORS, 0, 200, "fault link-errors" },
		{ PMA_RCV_ERRORS, 7, 8, "fault link-errors" },
		{ PMA_RCV_ERRORS, 7, 0, "warning counter-reset" },
		{ PMA_RCV_ERRORS, 7, 2, "fault link-errors, warning counter-reset" },
		{ PMA_RCV_ERRORS, 65535, 65535, "warning link-errors-past" },
		{ PMA_LINK_DOWNED, 2, 2, "" },
		{ PMA_LINK_DOWNED, 2, 3, "fault link-flapping" },
		{ PMA_LINK_DOWNED, 255, 255, "warning link-flapped, warning counter-saturated" },
		{ PMA_XMIT_DISCARDS, 9, 9, "" },
		{ PMA_XMIT_DISCARDS, 9, 19, "warning packets-discarded" },
		{ PMA_RCV_CONSTRAINT_ERRORS, 0, 1, "warning packets-discarded" },
		{ PMA_XMIT_DATA, 5, UINT32_MAX, "warning counter-saturated" },
		{ PMA_XMIT_WAIT, UINT32_MAX, UINT32_MAX, "note counter-saturated" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct watched_link link = { .place = "here", .watched = HOUR, .end_count = 1 };
		struct watched_port *end = &link.ends[0];
		struct findings findings = { 0 };

		end->before.present = end->after.present = PMA_TRAFFIC | PMA_EVENTS;
		end->before.value[cases[i].counter] = cases[i].before;
		end->after.value[cases[i].counter] = cases[i].after;
		if (counters_are_eventful(&end->before, &end->after))
			judge_link_counters(&link, &findings);
		expect_findings(&findings, cases[i].expected, NULL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(severity_comes_before_rank_and_rank_before_weight),
		cmocka_unit_test(many_places_of_one_kind_take_few_lines),
		cmocka_unit_test(the_items_of_a_list_stay_apart_when_wrapped),
		cmocka_unit_test(others_text_stays_text),
		cmocka_unit_test(every_problem_is_described_and_is_in_the_manual),
		cmocka_unit_test(two_readings_of_a_counter_are_judged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
