/* SPDX-License-Identifier: BSD-2-Clause */
/* A saved copy of sysfs, of which the input rewrites some files. */
#include "base/alloc.h"
#include "fuzz/fuzz.h"
#include "scratch_host.h"
#include "unit/unit.h"

#define MAX_CHANGES 6

static const struct {
	const char *path;
	const char *usual;
} files[] = {
	{ "node_guid", "0002:c903:0000:0001\n" },
	{ "node_type", "1: CA\n" },
	{ "device/net/ib0/dev_port", "0\n" },
	{ "ports/1/state", "4: ACTIVE\n" },
	{ "ports/1/phys_state", "5: LinkUp\n" },
	{ "ports/1/link_layer", "InfiniBand\n" },
	{ "ports/1/rate", "100 Gb/sec (4X EDR)\n" },
	{ "ports/1/lid", "0x2\n" },
	{ "ports/1/sm_lid", "0x1\n" },
	{ "ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:0000:0001\n" },
	{ "ports/1/gid_attrs/types/0", "IB/RoCE v1\n" },
	{ "ports/1/gid_attrs/ndevs/0", "" },
	{ "ports/1/pkeys/0", "0xffff\n" },
	{ "ports/1/pkeys/1", "0x0000\n" },
	{ "ports/1/counters/link_downed", "0\n" },
	{ "ports/1/counters/symbol_error", "0\n" },
	{ "ports/1/counters/port_rcv_errors", "0\n" },
	{ "ports/1/counters/port_xmit_data", "0\n" },
	{ "ports/1/hw_counters/local_ack_timeout_err", "0\n" },
	{ "ports/1/hw_counters/out_of_buffer", "0\n" },
};

static void write_file(size_t index, const void *contents, size_t size)
{
	char *path = xasprintf("sys/class/infiniband/mlx5_0/%s", files[index].path);

	scratch_write_bytes(path, contents, size);
	free(path);
}

static void restore_file(size_t index)
{
	write_file(index, files[index].usual, strlen(files[index].usual));
}

static const char *create_copy(void)
{
	const char *root = scratch_host_create();

	atexit(scratch_host_destroy);
	scratch_add_adapter(1, false);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		restore_file(i);
	return root;
}

static void examine(const char *root)
{
	struct findings findings = { 0 };
	struct machine machine;
	struct error error;
	json_t *report;

	assert_int_equal(machine_read_saved(&machine, root, &error), 0);
	note_transport_counters(&machine);
	check_ports(&machine, 0, &findings);
	check_transport_counters(&machine, 0, &findings);
	machine_list(&machine, &findings.listing);
	assert_null(strpbrk(text_string(&findings.listing), "\033\r\a\b"));
	report = findings_to_json(&findings);
	assert_int_equal(json_array_size(json_object_get(report, "findings")), findings.count);
	json_decref(report);
	findings_clear(&findings);
	machine_clear(&machine);
}

/* Each line of the input is a letter that chooses a file, and that file's contents. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *root;
	struct input input = { data, size };
	size_t changed[MAX_CHANGES];
	size_t count = 0;

	if (!root)
		root = create_copy();
	for (; input.size && count < MAX_CHANGES; count++) {
		struct input line;

		changed[count] = (uint8_t)(input_byte(&input) - 'a') % ARRAY_SIZE(files);
		line = input_line(&input);
		write_file(changed[count], line.data, line.size);
	}
	examine(root);
	while (count)
		restore_file(changed[--count]);
	return 0;
}
