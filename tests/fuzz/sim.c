/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulator's two readers: what they accept can be run, and what they refuse is explained. */
#include <inttypes.h>

#include "../unit/sim_rig.h"
#include "../unit/unit.h"
#include "base/text.h"
#include "fuzz.h"

/*
 * No fuzzer would guess a switch's GUID, so each of the first bytes stands for a table's heading.
 */
static void expand_headings(const struct fabric *fabric, const uint8_t *data, size_t size,
			    struct text *text)
{
	for (size_t i = 0; i < size; i++) {
		if (data[i] < fabric->node_count && data[i] < '\t')
			text_printf(text, "\nUnicast lids of guid 0x%" PRIx64 "\n0x",
				    fabric->nodes[data[i]]->guid);
		else
			text_append(text, &data[i], 1);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct text dump = { 0 };
	struct sim_rig rig;
	int result;

	if (!size)
		return 0;
	sim_rig_open(&rig, "leaf-spine:2x2x2", "size=5000 duration=3us routing=source");
	if (data[0] % 2) {
		result = sim_rig_read_flows(&rig, (const char *)data + 1, size - 1);
	} else {
		expand_headings(rig.network.fabric, data + 1, size - 1, &dump);
		result = network_load_routes(&rig.network, "dump", text_string(&dump), dump.length,
					     &rig.error);
	}
	if (result)
		assert_true(result == -EINVAL && rig.error.text[0]);
	else
		assert_int_equal(sim_rig_run(&rig)->drops, 0);
	text_clear(&dump);
	sim_rig_close(&rig);
	return 0;
}
