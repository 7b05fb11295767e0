/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a launcher prints, as it is cut into lines. This file takes the place of hosts/launch.c,
 * and starts no process. The input's first line is the launcher's errors, and the rest its output.
 */
#include "doctor/hosts/sessions.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>

#include "base/timer.h"
#include "doctor/hosts/launch.h"
#include "doctor/hosts/protocol.h"
#include "fuzz/files.h"

#define END_OF_READ '|'
#define NO_SUCH_PID INT_MAX
#define TIMEOUT (600 * NS_PER_SECOND)

static struct input input;

typeof(kill) __wrap_kill;

int __wrap_kill(pid_t pid, int signal_number)
{
	assert_int_equal(pid, -NO_SUCH_PID);
	return 0;
}

int launch_read_probe(struct text *program, struct error *error)
{
	text_printf(program, "program");
	return 0;
}

void launch_write_script(struct text *script, size_t program_size)
{
	text_printf(script, "script");
}

/* Each read of this pipe gives one piece of @output. What does not fit is left out. */
static int pipe_holding(struct input output)
{
	int ends[2];

	assert_int_equal(pipe2(ends, O_DIRECT | O_NONBLOCK), 0);
	while (output.size) {
		const uint8_t *end = memchr(output.data, END_OF_READ, output.size);
		const struct input piece =
			input_part(&output, end ? (size_t)(end - output.data) : output.size);

		if (write(ends[1], piece.data, piece.size) < 0)
			break;
		input_byte(&output);
	}
	close(ends[1]);
	return ends[0];
}

int launch_shell(struct launcher *launcher, const char *command, const char *host,
		 struct error *error)
{
	launcher->pid = NO_SUCH_PID;
	launcher->input = memfd_create("requests", MFD_CLOEXEC);
	launcher->errors = pipe_holding(input_line(&input));
	launcher->output = pipe_holding(input);
	return 0;
}

static void check_line(size_t host, const char *line, void *context)
{
	assert_int_equal(host, 0);
	assert_null(strpbrk(line, "\r\n"));
	assert_true(strlen(PROBE_MARK) + strlen(line) < PROBE_LINE_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct host_list hosts = { .names = (char *[]){ "node1" }, .count = 1 };
	struct sessions *sessions;

	input = (struct input){ data, size };
	assert_int_equal(sessions_start(&sessions, &hosts, "", TIMEOUT, NULL), 0);

	/* The output ends, so the session must. */
	while (session_state(sessions, 0) == SESSION_ALIVE) {
		sessions_take_turn(sessions, check_line, NULL);
		sessions_tell(sessions, 0, "close");
	}
	assert_null(strpbrk(session_trouble(sessions, 0), "\r\n"));
	sessions_end(sessions);
	return 0;
}
