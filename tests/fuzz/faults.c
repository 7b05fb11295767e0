/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lines of "link" and "node" commands: one that is refused changes nothing, and reset undoes all.
 */
#include <stdlib.h>

#include "../unit/fabric_rig.h"
#include "base/alloc.h"
#include "fabric/command.h"
#include "fuzz.h"

#define MAX_WORDS 8

static void carry_out(struct rig *rig, char *line)
{
	char *before = xstrdup(rig_faults(rig));
	char *words[MAX_WORDS + 1] = { 0 };
	int count = 0;

	while (count < MAX_WORDS && line)
		words[count++] = strsep(&line, " ");
	if (count > 2 &&
	    (strcmp(words[0], "node") == 0 ? fabric_node_command : fabric_link_command)(
		    rig->fabric, count - 1, words + 1, &rig->error))
		assert_string_equal(rig_faults(rig), before);
	free(before);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *script = xasprintf("%.*s", (int)size, (const char *)data);
	void *state;
	struct rig *rig;

	rig_setup(&state);
	rig = state;
	rig_start(rig, "leaf-spine:2x2x2", 0);
	for (char *rest = script; rest;)
		carry_out(rig, strsep(&rest, "\n"));
	fabric_reset(rig->fabric);
	assert_string_equal(rig_faults(rig), "");
	free(script);
	return rig_teardown(&state);
}
