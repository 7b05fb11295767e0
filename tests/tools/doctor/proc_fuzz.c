/* SPDX-License-Identifier: BSD-2-Clause */
/* A process's "comm", which is the input's first line; and the rest as its limits and as routes. */
#include "fuzz/fuzz.h"
#include "scratch_host.h"
#include "unit/unit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct machine machine = { .name = "node1" };
	struct input input = { data, size };
	const struct input program = input_line(&input);
	struct findings findings = { 0 };

	if (!machine.root) {
		machine.root = scratch_host_create();
		atexit(scratch_host_destroy);
	}
	scratch_write_bytes("proc/7/comm", program.data, program.size);
	scratch_write_bytes("proc/7/limits", input.data, input.size);
	scratch_write_bytes("proc/net/route", input.data, input.size);

	check_daemon_memlock(&machine, &findings);
	assert_true(findings.count <= 1);
	if (machine_routes_by(&machine, "ib0"))
		assert_non_null(memmem(input.data, input.size, "ib0", strlen("ib0")));
	findings_clear(&findings);
	return 0;
}
