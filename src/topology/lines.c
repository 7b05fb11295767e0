/* SPDX-License-Identifier: BSD-2-Clause */
#include "topology/lines.h"

#include <stdint.h>
#include <string.h>

#include "base/text.h"

#define ESCAPE '\x1b'

#define UTF8_TWO_BYTES_FROM 0x80
#define UTF8_THREE_BYTES_FROM 0x800
#define UTF8_LEAD_OF_TWO 0xc0
#define UTF8_LEAD_OF_THREE 0xe0
#define UTF8_FOLLOWER 0x80
#define UTF8_FOLLOWER_BITS 6
#define UTF8_FOLLOWER_MASK 0x3f

struct replacement {
	const char *from;
	const char *to; /* no longer than @from */
};

/* What web pages and word processors leave in pasted text. */
static const struct replacement invisible[] = {
	{ BYTE_ORDER_MARK, "" },
	{ "\xe2\x80\x8b", "" }, /* zero-width space */
	{ "\xc2\xa0", " " },	/* no-break space */
	{ NULL, NULL },
};

static const struct replacement curly_quotes[] = {
	{ "\xe2\x80\x9c", "\"" }, { "\xe2\x80\x9d", "\"" }, { "\xe2\x80\x98", "'" },
	{ "\xe2\x80\x99", "'" },  { NULL, NULL },
};

static void append_utf8(struct text *text, uint16_t unit)
{
	uint8_t bytes[] = {
		UTF8_LEAD_OF_THREE | unit >> 2 * UTF8_FOLLOWER_BITS,
		UTF8_FOLLOWER | (unit >> UTF8_FOLLOWER_BITS & UTF8_FOLLOWER_MASK),
		UTF8_FOLLOWER | (unit & UTF8_FOLLOWER_MASK),
	};
	size_t first = 0;

	if (unit < UTF8_TWO_BYTES_FROM)
		bytes[first = 2] = unit;
	else if (unit < UTF8_THREE_BYTES_FROM)
		bytes[first = 1] = UTF8_LEAD_OF_TWO | unit >> UTF8_FOLLOWER_BITS;
	text_append(text, bytes + first, sizeof(bytes) - first);
}

static void decode(struct text *text, const uint8_t *data, size_t size)
{
	bool little_endian = size >= 2 && !memcmp(data, "\xff\xfe", 2);
	bool big_endian = size >= 2 && !memcmp(data, "\xfe\xff", 2);

	if (!little_endian && !big_endian) {
		text_append(text, data, size);
		return;
	}
	for (size_t i = 0; i + 1 < size; i += 2)
		append_utf8(text, data[i + little_endian] << 8 | data[i + big_endian]);
}

void lines_open(struct lines *lines, const char *data, size_t size)
{
	size_t kept = 0;

	*lines = (struct lines){ .at_new_line = true };
	decode(&lines->text, (const uint8_t *)data, size);
	if (!lines->text.data)
		return;

	/*
	 * Serial consoles pad with NULs, and UTF-16 without its mark is ASCII once they are gone.
	 */
	for (size_t i = 0; i < lines->text.length; i++)
		if (lines->text.data[i])
			lines->text.data[kept++] = lines->text.data[i];
	lines->text.data[kept] = '\0';
	lines->rest = lines->text.data;
	lines->cr_ends_lines = !strchr(lines->rest, '\n');
}

void lines_close(struct lines *lines)
{
	text_clear(&lines->text);
}

static void replace_all(char *line, const struct replacement *replacements)
{
	char *out = line;

	for (const char *in = line; *in;) {
		const struct replacement *match = replacements;

		while (match->from && (*in != match->from[0] ||
				       strncmp(in, match->from, strlen(match->from)) != 0))
			match++;
		if (!match->from) {
			*out++ = *in++;
			continue;
		}
		out = mempcpy(out, match->to, strlen(match->to));
		in += strlen(match->from);
	}
	*out = '\0';
}

static const char *skip_escape_sequence(const char *at)
{
	if (*++at == '[')
		at += 1 + strspn(at + 1, "0123456789;?");
	return *at ? at + 1 : at;
}

/* Does what a terminal would with colours and backspaces. Between quotes they are data. */
static void drop_terminal_codes(char *line)
{
	const char *first_quote = strchr(line, '"');
	const char *last_quote = strrchr(line, '"');
	char *out = line;

	for (const char *in = line; *in;) {
		bool quoted = first_quote && in > first_quote && in < last_quote;

		if (!quoted && *in == ESCAPE) {
			in = skip_escape_sequence(in);
		} else if (!quoted && *in == '\b') {
			out -= out > line;
			in++;
		} else {
			*out++ = *in++;
		}
	}
	*out = '\0';
}

char *lines_next(struct lines *lines)
{
	char *line = lines->rest;
	char *end;

	if (!line || !*line)
		return NULL;
	lines->number += lines->at_new_line;
	end = line + strcspn(line, "\r\n");
	lines->at_new_line = *end == '\n' || lines->cr_ends_lines;
	lines->rest = *end ? end + 1 : end;
	*end = '\0';

	replace_all(line, invisible);
	if (!strpbrk(line, "\"'"))
		replace_all(line, curly_quotes);
	drop_terminal_codes(line);

	/* Mail puts "> " before what it quotes. */
	line += strspn(line, " \t\f\v>");
	for (end = line + strlen(line); end > line && strchr(" \t\x1a", end[-1]); end--)
		end[-1] = '\0';
	return line;
}
