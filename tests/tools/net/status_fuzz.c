/* SPDX-License-Identifier: BSD-2-Clause */
/* What an interface answers to "softib net status". */
#include "net/status.h"

#include "common/status_socket.h"
#include "fuzz/files.h"

static struct input answer;

typeof(status_socket_connect) __wrap_status_socket_connect;

int __wrap_status_socket_connect(const char *name, unsigned int patience_seconds)
{
	return file_holding(answer);
}

static void print_status(bool as_json)
{
	struct error error;

	status_print("ib0", as_json, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	answer = (struct input){ data, size };
	check_printing(print_status, false);
	check_printing(print_status, true);
	return 0;
}
