/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/host_names.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BLANKS " \t"
#define SEPARATORS "," BLANKS
#define SHOWN_SIZE 80

struct reader {
	enum host_slots slots;
	host_visitor *visit;
	void *context;
	const char *word; /* that is being read */
	char name[LISTED_HOST_SIZE];
	struct error reason;
};

static int refuse(struct reader *reader, const char *reason)
{
	char shown[SHOWN_SIZE] = "";

	for (size_t i = 0; reader->word[i] && i < sizeof(shown) - 1; i++) {
		const unsigned char letter = reader->word[i];

		shown[i] = isascii(letter) && isprint(letter) ? letter : '?';
	}
	return error_set(&reader->reason, -EINVAL, "\"%s\" %s", shown, reason);
}

/* It may be an address, or come with a user as ssh takes it. */
static bool is_host_name(const char *name)
{
	return strspn(name, LETTERS DIGITS ":_") && !name[strspn(name, LETTERS DIGITS "._-:@%")];
}

/* Reads a number, and moves *@at past it. Returns its count of digits, or 0. */
static int take_number(const char **at, unsigned long *number)
{
	const size_t digits = strspn(*at, DIGITS);

	*number = strtoul(*at, NULL, 10);
	*at += digits;
	return digits <= HOST_MOST_DIGITS ? (int)digits : 0;
}

/* The name so far has @length bytes, and the word goes on with @rest. */
static int expand(struct reader *reader, size_t length, const char *rest)
{
	const size_t plain = strcspn(rest, "[");
	const char *open = rest + plain;
	const char *close = strchr(open, ']');
	int result = 0;

	if (length + plain >= sizeof(reader->name))
		return refuse(reader, "is too long for a host's name");
	memcpy(reader->name + length, rest, plain);
	length += plain;
	reader->name[length] = '\0';
	if (!*open && !is_host_name(reader->name))
		return refuse(reader, "is not a host's name");
	if (!*open)
		return reader->visit(reader->name, reader->context, &reader->reason);
	if (!close)
		return refuse(reader, "has no closing bracket");

	for (const char *at = open + 1; at <= close && result == 0; at++) {
		unsigned long first, last;
		const int width = take_number(&at, &first);
		bool is_sound = width > 0;

		last = first;
		if (*at == '-') {
			at++;
			is_sound &= take_number(&at, &last) > 0;
		}
		if (!is_sound || last < first || (at != close && *at != ','))
			return refuse(reader, "has a bad range; write it as in node[1-4,7]");
		for (unsigned long number = first; number <= last && result == 0; number++) {
			const int digits =
				snprintf(reader->name + length, sizeof(reader->name) - length,
					 "%0*lu", width, number);

			result = expand(reader, length + digits, close + 1);
		}
	}
	return result;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}

/* Ends the word that *@rest starts with, and moves past it. A comma in brackets ends none. */
static char *take_word(char **rest)
{
	char *word = *rest + strspn(*rest, SEPARATORS);
	char *end = word;

	for (bool in_brackets = false; *end && (in_brackets || !strchr(SEPARATORS, *end)); end++)
		if (*end == '[' || *end == ']')
			in_brackets = *end == '[';
	*rest = *end ? end + 1 : end;
	*end = '\0';
	return word;
}

/*
 * Open MPI writes "a slots=4", LSF "a 4 b 4", Grid Engine "a 4 queue@a binding" and MPICH "a:4".
 * An IPv6 address has more than one colon.
 */
static int read_line(struct reader *reader, char *line)
{
	bool follows_count = false;
	bool is_first = true;
	int result = 0;

	line[strcspn(line, "#")] = '\0';
	for (char *word; result == 0 && *(word = take_word(&line)); is_first = false) {
		const bool is_setting = strchr(word, '=') || line[strspn(line, BLANKS)] == '=';
		const bool ends_hosts =
			!is_first && (is_setting || (follows_count && strchr(word, '@')));
		const bool is_count = !is_first && is_number(word);
		char *colon = strchr(word, ':');
		const bool has_count = colon && is_number(colon + 1);

		reader->word = word;
		if (reader->slots == HOST_SLOTS_REFUSED && (ends_hosts || is_count || has_count))
			return refuse(reader, "counts slots; write the host once for each instead");
		if (ends_hosts)
			break;
		if (has_count)
			*colon = '\0';
		if (!is_count)
			result = expand(reader, 0, word);
		follows_count = is_count;
	}
	return result;
}

int host_names_read(const char *text, enum host_slots slots, host_visitor *visit, void *context,
		    struct error *error)
{
	struct reader reader = { slots, visit, context };
	char *copy = strdup(text + byte_order_mark_size(text));
	unsigned int number = 0;
	char *rest = copy;
	int result = 0;

	if (!copy)
		return error_set(error, -ENOMEM, "out of memory");
	for (char *line; result == 0 && (line = strsep(&rest, "\n")); number++)
		for (char *part; result == 0 && (part = strsep(&line, "\r"));)
			result = read_line(&reader, part);
	free(copy);
	if (result && strchr(text, '\n'))
		error_format(error, "line %u: %s", number, reader.reason.text);
	else if (result)
		error_format(error, "%s", reader.reason.text);
	return result;
}
