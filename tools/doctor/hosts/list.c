/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/hosts/list.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host_names.h"
#include "base/suggest.h"

#define DIGITS "0123456789"
#define MOST_FILE_MIB 16
#define MOST_SHOWN_BYTES 160

/* PBS lists a host once for each core. This bounds the work that repeated ranges can ask for. */
#define MOST_MENTIONS (1024 * MOST_HOSTS)

struct additions {
	struct host_list *list;
	size_t mentions;
};

static int add_name(const char *name, void *context, struct error *error)
{
	struct additions *additions = context;
	struct host_list *list = additions->list;

	if (++additions->mentions > MOST_MENTIONS)
		return error_set(error, -EINVAL, "the list is too long");
	if (name_map_get(&list->by_name, name))
		return 0;
	if (list->count == MOST_HOSTS)
		return error_set(error, -EINVAL,
				 "there are more than %d hosts; test them in parts that overlap",
				 MOST_HOSTS);
	list->names = xreallocarray(list->names, list->count + 1, sizeof(*list->names));
	list->names[list->count] = xstrdup(name);
	name_map_put(&list->by_name, list->names[list->count], list->names[list->count]);
	list->count++;
	return 0;
}

int host_list_parse(struct host_list *list, const char *text, size_t size, struct error *error)
{
	struct text copy = { 0 };
	int result;

	if (memchr(text, '\0', size))
		return error_set(error, -EINVAL, "this is not plain text; save it as UTF-8");
	text_append(&copy, text, size);
	result = host_names_read(text_string(&copy), HOST_SLOTS_IGNORED, add_name,
				 &(struct additions){ list }, error);
	text_clear(&copy);
	return result;
}

static int add_file(struct host_list *list, const char *path, struct error *error)
{
	struct text contents = { 0 };
	struct error reason;
	int result = read_input(path, MOST_FILE_MIB, &contents, error);

	if (result == 0) {
		result = host_list_parse(list, text_string(&contents), contents.length, &reason);
		if (result)
			error_format(error, "%s: %s", input_name(path), reason.text);
	}
	text_clear(&contents);
	return result;
}

int host_list_add(struct host_list *list, const char *argument, struct error *error)
{
	struct stat file;

	/* pdsh writes ^FILE. */
	if (*argument == '@' || *argument == '^')
		return add_file(list, argument + 1, error);
	if (strchr(argument, '/') || strcmp(argument, "-") == 0 ||
	    (stat(argument, &file) == 0 && S_ISREG(file.st_mode)))
		return add_file(list, argument, error);
	return host_list_parse(list, argument, strlen(argument), error);
}

void host_list_clear(struct host_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->names[i]);
	free(list->names);
	name_map_clear(&list->by_name);
	*list = (struct host_list){ 0 };
}

/* The length of @name without the number that it ends with. */
static size_t stem_length(const char *name)
{
	const size_t whole = strlen(name);
	size_t length = whole;

	while (length && isdigit((unsigned char)name[length - 1]))
		length--;
	return whole - length <= HOST_MOST_DIGITS ? length : whole;
}

static bool share_stem(const char *one, const char *other)
{
	const size_t stem = stem_length(one);

	return one[stem] && stem == stem_length(other) && other[stem] &&
	       strncmp(one, other, stem) == 0;
}

/* Whether @next is what a range that starts at @first has @steps later. */
static bool continues_range(const char *first, const char *next, size_t steps)
{
	char *expected = xasprintf("%0*lu", (int)strlen(first), strtoul(first, NULL, 10) + steps);
	const bool continues = strcmp(expected, next) == 0;

	free(expected);
	return continues;
}

/* Appends the names that share the first one's stem, and returns how many they were. */
static size_t append_family(struct text *text, const char *const *names, size_t count, size_t limit)
{
	const size_t stem = stem_length(names[0]);
	size_t done = 0;

	if (count == 1 || !share_stem(names[0], names[1])) {
		text_printf(text, "%s", names[0]);
		return 1;
	}
	text_printf(text, "%.*s", (int)stem, names[0]);
	do {
		const size_t first = done++;

		while (done < count && share_stem(names[0], names[done]) &&
		       continues_range(names[first] + stem, names[done] + stem, done - first))
			done++;
		text_printf(text, "%c%s", first ? ',' : '[', names[first] + stem);
		if (done > first + 1)
			text_printf(text, "-%s", names[done - 1] + stem);
	} while (done < count && share_stem(names[0], names[done]) && text->length < limit);
	text_printf(text, "]");
	return done;
}

void text_append_hosts(struct text *text, const char *const *names, size_t count)
{
	const size_t limit = text->length + MOST_SHOWN_BYTES;
	size_t done = 0;

	while (done < count && text->length < limit) {
		text_printf(text, "%s", done ? "," : "");
		done += append_family(text, names + done, count - done, limit);
	}
	if (done < count)
		text_printf(text, " and %zu more", count - done);
}

/* Appends @model with the numbers of @name in place of its own. False unless they are as many. */
static bool renumber(struct text *text, const char *model, const char *name)
{
	for (;;) {
		const size_t letters = strcspn(model, DIGITS);

		text_append(text, model, letters);
		model += letters;
		name += strcspn(name, DIGITS);
		if (!*model || !*name)
			return !*model && !*name;
		text_append(text, name, strspn(name, DIGITS));
		model += strspn(model, DIGITS);
		name += strspn(name, DIGITS);
	}
}

char *guess_host_name(const char *typed, const char *const *known, size_t count)
{
	struct text *names = xcalloc(count + 1, sizeof(*names));
	struct suggestion suggestion = { .typed = typed };
	char *meant;

	for (size_t i = 0; i < count; i++)
		if (renumber(&names[i], known[i], typed))
			suggestion_offer(&suggestion, text_string(&names[i]));
	meant = suggestion.best && suggestion.distance ? xstrdup(suggestion.best) : NULL;
	for (size_t i = 0; i < count; i++)
		text_clear(&names[i]);
	free(names);
	return meant;
}
