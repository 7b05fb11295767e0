/* SPDX-License-Identifier: BSD-2-Clause */
/* Findings as text for people, and as JSON for scripts. */
#include <ctype.h>
#include <string.h>

#include "doctor/findings.h"

#define JSON_VERSION 1
#define LINE_WIDTH 100
#define LABEL_WIDTH 9
#define ITEM_INDENT 3
#define PLACES_SHOWN 5

static const char *const severity_names[] = {
	[SEVERITY_FAULT] = "fault",
	[SEVERITY_WARNING] = "warning",
	[SEVERITY_NOTE] = "note",
};

static const char *cause_of(const struct finding *finding)
{
	return finding->cause.length ? finding->cause.data : finding->kind.cause ?: "";
}

static const char *fix_of(const struct finding *finding)
{
	return finding->fix.length ? finding->fix.data : finding->kind.fix ?: "";
}

/* How much of the @length bytes of @line to print before wrapping. A word is never split. */
static size_t fitting_length(const char *line, size_t length, size_t room)
{
	const char *space;

	if (length <= room)
		return length;
	space = memrchr(line, ' ', room + 1) ?: memchr(line, ' ', length);
	return space ? (size_t)(space - line) : length;
}

/* An item of a list starts as "1. " does, and its further lines with as many spaces. */
static int hanging_indent(const char *line)
{
	const bool is_numbered =
		isdigit((unsigned char)line[0]) && line[1] == '.' && line[2] == ' ';

	return is_numbered || strspn(line, " ") == ITEM_INDENT ? ITEM_INDENT : 0;
}

static void print_field(const char *label, const char *text, bool wraps, FILE *stream)
{
	int indent = 0;

	while (*text) {
		const size_t whole = strcspn(text, "\n");
		const size_t length =
			wraps ? fitting_length(text, whole, LINE_WIDTH - LABEL_WIDTH - indent)
			      : whole;

		fprintf(stream, "  %-*s%.*s\n", LABEL_WIDTH - 2 + indent, label, (int)length, text);
		indent = length < whole ? indent ?: hanging_indent(text) : 0;
		text += length + (text[length] != '\0');
		label = "";
	}
}

static bool share_heading(const struct finding *a, const struct finding *b)
{
	return a->kind.severity == b->kind.severity && strcmp(a->kind.id, b->kind.id) == 0 &&
	       strcmp(a->kind.title, b->kind.title) == 0;
}

static bool share_advice(const struct finding *a, const struct finding *b)
{
	return strcmp(cause_of(a), cause_of(b)) == 0 && strcmp(fix_of(a), fix_of(b)) == 0;
}

static void print_group(struct finding *const *group, size_t count, bool verbose, FILE *stream)
{
	const struct finding_kind *kind = &group[0]->kind;
	const size_t shown =
		verbose || count == PLACES_SHOWN + 1 ? count : MIN(count, PLACES_SHOWN);

	fprintf(stream, "%s: %s [%s]\n", severity_names[kind->severity], kind->title, kind->id);
	for (size_t i = 0; i < shown; i++) {
		const bool is_last = i + 1 == shown;

		print_field("at:", text_string(&group[i]->place), true, stream);
		print_field("seen:", text_string(&group[i]->evidence), false, stream);
		if (is_last && shown < count)
			fprintf(stream, "%*sand at %zu more places, which -v lists\n", LABEL_WIDTH,
				"", count - shown);
		if (is_last || !share_advice(group[i], group[i + 1])) {
			print_field("cause:", cause_of(group[i]), true, stream);
			print_field("fix:", fix_of(group[i]), true, stream);
		}
	}
	fputc('\n', stream);
}

static void print_totals(const struct findings *findings, FILE *stream)
{
	if (!findings->count) {
		fprintf(stream, "%s\n", findings->all_clear ?: "No fault found.");
		return;
	}
	if (!findings_count(findings, SEVERITY_FAULT))
		fputs("No fault found", stream);
	for (enum severity severity = 0; severity < ARRAY_SIZE(severity_names); severity++) {
		const size_t count = findings_count(findings, severity);

		if (count)
			fprintf(stream, "%s%zu %s%s", severity == SEVERITY_FAULT ? "" : "; ", count,
				severity_names[severity], plural(count));
	}
	fputs(".\n", stream);
}

void findings_print(const struct findings *findings, bool verbose, FILE *stream)
{
	const char *scope = text_string(&findings->scope);
	size_t end;

	if (findings->listing.length)
		fprintf(stream, "%s\n", findings->listing.data);
	for (size_t start = 0; start < findings->count; start = end) {
		end = start + 1;
		while (end < findings->count &&
		       share_heading(findings->items[start], findings->items[end]))
			end++;
		print_group(findings->items + start, end - start, verbose, stream);
	}
	while (*scope) {
		const size_t length = strcspn(scope, "\n");

		fprintf(stream, "Checked %.*s\n", (int)length, scope);
		scope += length + (scope[length] != '\0');
	}
	for (size_t i = 0; i < findings->skipped_count; i++)
		fprintf(stream, "Could not check %s: %s\n", findings->skipped[i].check,
			findings->skipped[i].reason);
	print_totals(findings, stream);
}

json_t *json_escaped(const char *text)
{
	struct text escaped = { 0 };
	json_t *string;

	text_append_escaped(&escaped, text);
	string = json_string(text_string(&escaped));
	text_clear(&escaped);
	return string;
}

static json_t *finding_to_json(const struct finding *finding)
{
	json_t *object = json_pack("{ss ss ss ss ss ss ss}", "id", finding->kind.id, "severity",
				   severity_names[finding->kind.severity], "title",
				   finding->kind.title, "place", text_string(&finding->place),
				   "evidence", text_string(&finding->evidence), "cause",
				   cause_of(finding), "fix", fix_of(finding));

	if (finding->details)
		json_object_update_missing(object, finding->details);
	return object;
}

json_t *findings_to_json(const struct findings *findings)
{
	const char *scope = text_string(&findings->scope);
	json_t *items = json_array();
	json_t *checked = json_array();
	json_t *skipped = json_array();
	json_t *object;

	for (size_t i = 0; i < findings->count; i++)
		json_array_append_new(items, finding_to_json(findings->items[i]));
	while (*scope) {
		const size_t length = strcspn(scope, "\n");

		json_array_append_new(checked, json_stringn(scope, length));
		scope += length + (scope[length] != '\0');
	}
	for (size_t i = 0; i < findings->skipped_count; i++)
		json_array_append_new(skipped,
				      json_pack("{ss ss}", "check", findings->skipped[i].check,
						"reason", findings->skipped[i].reason));
	object = json_pack("{si so so so}", "version", JSON_VERSION, "findings", items, "checked",
			   checked, "skipped", skipped);
	if (findings->details)
		json_object_update_missing(object, findings->details);
	return object;
}
