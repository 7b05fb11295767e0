/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What probes answer during trials, and the faults that are inferred from it. This file takes the
 * place of hosts/sessions.c: its probes answer soundly, unless the input speaks for them.
 */
#include <stdio.h>

#include "base/alloc.h"
#include "doctor/hosts/groups.h"
#include "doctor/hosts/narrow.h"
#include "doctor/hosts/protocol.h"
#include "doctor/hosts/trials.h"
#include "fuzz/fuzz.h"
#include "unit/unit.h"

#define HOSTS 4

enum answer {
	ANSWER_SOUND,
	ANSWER_CUT_OFF,
	ANSWER_FROM_INPUT,
	ANSWER_KINDS,
};

struct sessions {
	struct input input;
	struct text answers[HOSTS]; /* each ends with a NUL */
	bool is_lost[HOSTS];
};

void sessions_tell(struct sessions *sessions, size_t host, const char *format, ...)
{
	const enum answer kind = input_byte(&sessions->input) % ANSWER_KINDS;
	struct text *answers = &sessions->answers[host];
	char request[PROBE_LINE_SIZE];
	va_list values;
	char *id;

	va_start(values, format);
	vsnprintf(request, sizeof(request), format, values);
	va_end(values);
	id = request + strcspn(request, " ");
	if (kind == ANSWER_FROM_INPUT) {
		const struct input line = input_line(&sessions->input);

		text_append(answers, line.data, line.size);
		sessions->is_lost[host] |= line.size == 1;
	} else if (strncmp(request, "write", id - request) == 0) {
		text_printf(answers, "wrote %lu %d %d", strtoul(id, NULL, 10),
			    kind == ANSWER_SOUND ? 2 : 0,
			    kind == ANSWER_SOUND ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR);
	}
	text_append(answers, "", 1);
}

void sessions_take_turn(struct sessions *sessions, session_listener *listener, void *context)
{
	for (size_t host = 0; host < HOSTS; host++) {
		struct text *answers = &sessions->answers[host];

		for (size_t at = 0; listener && at < answers->length;
		     at += strlen(answers->data + at) + 1)
			listener(host, answers->data + at, context);
		text_clear(answers);
	}
}

enum session_state session_state(const struct sessions *sessions, size_t host)
{
	return sessions->is_lost[host] ? SESSION_LOST : SESSION_ALIVE;
}

const char *session_trouble(const struct sessions *sessions, size_t host)
{
	return "the probe ended";
}

static void describe_hosts(struct cluster *cluster)
{
	for (size_t i = 0; i < HOSTS; i++) {
		char *port = xasprintf("port mlx5_0 1 4 5 0 %zu 5 4096 7", i + 1);

		host_describe(&cluster->hosts[i], port);
		host_describe(&cluster->hosts[i], "gid 0 0 fe80::1");
		host_describe(&cluster->hosts[i], "pkey 0 65535");
		free(port);
	}
	assert_int_equal(cluster_choose_ports(cluster, NULL), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct trial_plan first = { OUTCOME_BIT(OUTCOME_PENDING), WITHOUT_RETRIES,
					  OUTCOME_PASSED, AS_SEEN };
	const struct trial_plan again = { OUTCOMES_OF_BAD_PATHS, WITH_RETRIES, OUTCOME_LOSSY,
					  AS_SEEN };
	struct sessions sessions = { .input = { data, size } };
	struct findings findings = { 0 };
	struct host_list list = { 0 };
	struct routes routes = { 0 };
	struct cluster cluster;

	host_list_add(&list, "n[1-4]", NULL);
	cluster_init(&cluster, &list);
	describe_hosts(&cluster);
	groups_plan_first_pairs(&cluster);
	trials_run(&cluster, &sessions, &first);
	groups_plan_other_pairs(&cluster);
	trials_run(&cluster, &sessions, &first);
	trials_run(&cluster, &sessions, &again);
	groups_report(&cluster, &routes, &findings);
	narrow_failures(&cluster, &routes, &findings);
	findings_clear(&findings);
	cluster_clear(&cluster);
	host_list_clear(&list);
	return 0;
}
