/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/explain/lines.h"

#include <stdbool.h>
#include <string.h>

#define BLOCK_SIZE 65536
#define ESCAPE '\033'
#define DELETE '\177'
#define FIRST_NON_ASCII 0x80
#define NO_BREAK_SPACE 0xa0
#define NO_BREAK_SPACE_LEAD 0xc2 /* comes before it in UTF-8 */

/* Where the reader is within a terminal's escape sequence. */
enum escape {
	IN_TEXT,
	AFTER_ESCAPE,
	IN_CONTROL_SEQUENCE, /* ESC [, up to a letter */
	IN_COMMAND_STRING,   /* ESC ], up to a bell or another escape */
};

struct splitter {
	struct log_line line;
	enum escape escape;
	log_line_visitor *visit;
	void *context;
};

static bool starts_with(const char *block, size_t size, const char *prefix)
{
	return size >= strlen(prefix) && memcmp(block, prefix, strlen(prefix)) == 0;
}

/* Nothing would be found in a compressed log, and that would look like good news. */
static int refuse_compressed(const char *block, size_t size, struct error *error)
{
	static const struct {
		const char *magic;
		const char *unpacker;
	} formats[] = {
		{ "\x1f\x8b", "zcat" },
		{ "BZh", "bzcat" },
		{ "\3757zXZ", "xzcat" },
		{ "\x28\xb5\x2f\xfd", "zstdcat" },
		{ "\x04\x22\x4d\x18", "lz4cat" },
		{ "PK\3\4", "unzip -p" },
		{ "LPKSHHRH", "journalctl --file" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (starts_with(block, size, formats[i].magic))
			return error_set(error, -EINVAL,
					 "this is not plain text; try \"%s FILE | softib doctor "
					 "explain\"",
					 formats[i].unpacker);
	return 0;
}

static size_t byte_order_mark_size(const char *block, size_t size)
{
	static const char *const marks[] = { "\xef\xbb\xbf", "\xff\xfe", "\xfe\xff" };

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		if (starts_with(block, size, marks[i]))
			return strlen(marks[i]);
	return 0;
}

static void visit_line(struct splitter *splitter)
{
	struct log_line *line = &splitter->line;

	line->text[line->length] = '\0';
	line->folded[line->length] = '\0';
	if (line->length)
		splitter->visit(line, splitter->context);
}

static void end_line(struct splitter *splitter)
{
	struct log_line *line = &splitter->line;

	if (line->length && line->text[line->length - 1] == ' ')
		line->length--;
	visit_line(splitter);
	line->length = 0;
	splitter->escape = IN_TEXT;
}

static void add_character(struct splitter *splitter, char character)
{
	struct log_line *line = &splitter->line;

	if (line->length == LOG_LINE_SIZE) {
		visit_line(splitter);
		memcpy(line->text, line->text + LOG_LINE_SIZE - LOG_LINE_OVERLAP, LOG_LINE_OVERLAP);
		memcpy(line->folded, line->folded + LOG_LINE_SIZE - LOG_LINE_OVERLAP,
		       LOG_LINE_OVERLAP);
		line->length = LOG_LINE_OVERLAP;
	}
	line->text[line->length] = character;
	line->folded[line->length] =
		character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character;
	line->length++;
}

static enum escape next_escape(enum escape escape, unsigned char byte)
{
	if (byte == ESCAPE)
		return AFTER_ESCAPE;
	switch (escape) {
	case AFTER_ESCAPE:
		if (byte == '[')
			return IN_CONTROL_SEQUENCE;
		if (byte == ']')
			return IN_COMMAND_STRING;
		return byte < '0' ? AFTER_ESCAPE : IN_TEXT;
	case IN_CONTROL_SEQUENCE:
		return byte < '@' ? IN_CONTROL_SEQUENCE : IN_TEXT;
	case IN_COMMAND_STRING:
		return byte == '\a' ? IN_TEXT : IN_COMMAND_STRING;
	default:
		return IN_TEXT;
	}
}

static void add_blank(struct splitter *splitter)
{
	const struct log_line *line = &splitter->line;

	if (line->length && line->text[line->length - 1] != ' ')
		add_character(splitter, ' ');
}

/* Logs that were pasted from mail have these. The same byte also ends other letters of UTF-8. */
static void take_no_break_space(struct splitter *splitter)
{
	struct log_line *line = &splitter->line;
	const unsigned char before = line->length ? line->text[line->length - 1] : 0;

	if (before == NO_BREAK_SPACE_LEAD)
		line->length--;
	if (before == NO_BREAK_SPACE_LEAD || before < FIRST_NON_ASCII)
		add_blank(splitter);
	else
		add_character(splitter, (char)NO_BREAK_SPACE);
}

/* Control characters are left out, NUL among them, which makes UTF-16 readable as well. */
static void take_byte(struct splitter *splitter, unsigned char byte)
{
	struct log_line *line = &splitter->line;

	if (byte == '\n' || byte == '\r') {
		end_line(splitter);
		line->number += byte == '\n';
	} else if (splitter->escape != IN_TEXT || byte == ESCAPE) {
		splitter->escape = next_escape(splitter->escape, byte);
	} else if (byte == NO_BREAK_SPACE) {
		take_no_break_space(splitter);
	} else if (byte > ' ' && byte != DELETE) {
		add_character(splitter, (char)byte);
	} else if (byte == ' ' || byte == '\t') {
		add_blank(splitter);
	}
}

int log_read_lines(FILE *stream, log_line_visitor *visit, void *context, struct error *error)
{
	struct splitter splitter = { .line.number = 1, .visit = visit, .context = context };
	char block[BLOCK_SIZE];
	size_t size = fread(block, 1, sizeof(block), stream);
	size_t start = byte_order_mark_size(block, size);
	const int result = refuse_compressed(block, size, error);

	if (result)
		return result;
	while (size) {
		for (size_t i = start; i < size; i++)
			take_byte(&splitter, block[i]);
		start = 0;
		size = fread(block, 1, sizeof(block), stream);
	}
	if (ferror(stream))
		return error_set(error, -EINVAL, "%m");
	end_line(&splitter);
	return 0;
}
