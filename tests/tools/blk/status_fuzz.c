/* SPDX-License-Identifier: BSD-2-Clause */
/* "softib blk status". The input is a line of /proc/net/unix, and then what that map answers. */
#include <sys/socket.h>

#include "blk/subcommands.h"
#include "common/status_socket.h"
#include "fuzz/files.h"

static struct input sockets, answer;

typeof(fopen) __wrap_fopen, __real_fopen;
typeof(status_socket_connect) __wrap_status_socket_connect;

FILE *__wrap_fopen(const char *path, const char *mode)
{
	if (strcmp(path, "/proc/net/unix") == 0)
		return fdopen(file_holding(sockets), "r");
	return __real_fopen(path, mode);
}

/* A socket, since the command asks who is at its other end. */
int __wrap_status_socket_connect(const char *name, unsigned int patience_seconds)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	send(ends[1], answer.data, answer.size, MSG_DONTWAIT);
	close(ends[1]);
	return ends[0];
}

static void print_status(bool as_json)
{
	char *words[] = { "--json" };
	struct arguments arguments;
	struct error error;

	assert_int_equal(
		arguments_parse(&arguments, &blk_status_subcommand, as_json ? 1 : 0, words, &error),
		0);
	assert_int_equal(blk_status_subcommand.run(&arguments, &error), 0);
	arguments_clear(&arguments);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	answer = (struct input){ data, size };
	sockets = input_line(&answer);
	check_printing(print_status, false);
	check_printing(print_status, true);
	return 0;
}
