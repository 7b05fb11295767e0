/* SPDX-License-Identifier: BSD-2-Clause */
/* The log reader: any bytes give a report that is valid JSON and cannot steer a terminal. */
#include <stdlib.h>

#include "doctor/explain/explain.h"
#include "fuzz/fuzz.h"
#include "unit/unit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *stream = size ? fmemopen((void *)data, size, "r") : NULL;
	struct findings findings = { 0 };
	struct error error;
	size_t length;
	char *text;

	if (!stream)
		return 0;
	explain_stream(&findings, stream, "log", NULL, &error);
	fclose(stream);

	json_t *report = findings_to_json(&findings);

	assert_int_equal(json_array_size(json_object_get(report, "findings")), findings.count);
	stream = open_memstream(&text, &length);
	findings_print(&findings, true, stream);
	fclose(stream);
	assert_null(strpbrk(text, "\033\r\a\b"));
	free(text);
	json_decref(report);
	findings_clear(&findings);
	return 0;
}
