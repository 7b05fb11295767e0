/* SPDX-License-Identifier: BSD-2-Clause */
#include "dsm/start/hosts.h"

#include <stdbool.h>
#include <string.h>

#include "dsm/start/greeting.h"

struct search {
	struct host_list *list;
	const char *own_name;
};

/* Either may lack the other's domain. */
static bool is_same_host(const char *one, const char *other)
{
	const size_t length = MIN(strlen(one), strlen(other));
	const char next = one[length] ?: other[length];

	return strncasecmp(one, other, length) == 0 && (!next || next == '.');
}

static int add_host(const char *name, void *context, struct error *error)
{
	const struct search *search = context;
	struct host_list *list = search->list;

	if (strchr(name, '@'))
		return error_set(error, -EINVAL, "write %s without its user", name);
	if (list->count == MAX_RANKS)
		return error_set(error, -EINVAL, "a job has at most %d ranks", MAX_RANKS);
	if (!list->count)
		memcpy(list->first, name, strlen(name) + 1);
	if (is_same_host(name, search->own_name)) {
		list->own_count++;
		list->own_place = list->count;
	}
	list->count++;
	return 0;
}

int host_list_parse(const char *text, const char *own_name, struct host_list *list,
		    struct error *error)
{
	struct search search = { list, own_name };

	*list = (struct host_list){ 0 };
	if (host_names_read(text, HOST_SLOTS_REFUSED, add_host, &search, error))
		return -EINVAL;
	return list->count ? 0 : error_set(error, -EINVAL, "it names no host");
}
