/* SPDX-License-Identifier: BSD-2-Clause */
#include "topology/draft.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topology/lines.h"

int draft_fail(const struct draft *draft, unsigned int line, const char *format, ...)
{
	char reason[ERROR_TEXT_SIZE];
	struct text escaped = { 0 };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	text_append_escaped(&escaped, reason);
	error_format(draft->error, "%s: line %u: %s", draft->file, line, text_string(&escaped));
	text_clear(&escaped);
	return -EINVAL;
}

struct draft_node *draft_mention(struct draft *draft, const char *id)
{
	struct draft_node *node = name_map_get(&draft->nodes_by_id, id);

	if (node)
		return node;
	node = xcalloc(1, sizeof(*node));
	node->id = id;
	node->index = draft->node_count;
	draft->nodes = grow_array(draft->nodes, draft->node_count, &draft->node_capacity,
				  sizeof(struct draft_node *));
	draft->nodes[draft->node_count++] = node;
	name_map_put(&draft->nodes_by_id, id, node);
	return node;
}

int draft_add_link(struct draft *draft, const struct draft_link *link)
{
	if (draft->link_count == FABRIC_MAX_PORTS)
		return draft_fail(draft, draft->line, "a fabric has at most %d ports",
				  FABRIC_MAX_PORTS);
	draft->links =
		grow_array(draft->links, draft->link_count, &draft->link_capacity, sizeof(*link));
	draft->links[draft->link_count] = *link;
	draft->links[draft->link_count++].line = draft->line;
	return 0;
}

static void draft_clear(struct draft *draft)
{
	for (size_t i = 0; i < draft->node_count; i++)
		free(draft->nodes[i]);
	free(draft->nodes);
	free(draft->links);
	name_map_clear(&draft->nodes_by_id);
	map_clear(&draft->listed_nodes);
}

/*
 * Lines of neither format are prompts, warnings and headings; each cable's two ends vouch for it.
 */
static int read_lines(struct draft *draft, struct lines *lines)
{
	char *line;

	while ((line = lines_next(lines))) {
		int result;

		draft->line = lines->number;
		result = is_listed_port(line) ? draft_read_listed_port(draft, line)
					      : draft_read_record(draft, line);
		if (result)
			return result;
		if (draft->node_count > FABRIC_MAX_NODES)
			return draft_fail(draft, draft->line, "a fabric has at most %d nodes",
					  FABRIC_MAX_NODES);
	}
	if (draft->node_count == 0)
		return error_set(draft->error, -EINVAL,
				 "%s describes no nodes: give the output of \"ibnetdiscover\" or "
				 "\"ibnetdiscover -p\", or an ibsim net file",
				 draft->file);
	if (draft->unfinished_record)
		return draft_fail(draft, draft->unfinished_record,
				  "the record that begins here has no Switch or Ca line; is the "
				  "file cut off?");
	return 0;
}

int topology_file_read(struct topology_file *file, const char *name, const char *text, size_t size,
		       struct error *error)
{
	struct draft draft = { .file = name, .error = error };
	struct lines lines;
	int result;

	*file = (struct topology_file){ 0 };
	if (size > (size_t)TOPOLOGY_FILE_MAX_MIB << 20)
		return error_set(error, -E2BIG, "%s is too large: the limit is %d MiB", name,
				 TOPOLOGY_FILE_MAX_MIB);
	lines_open(&lines, text, size);
	result = read_lines(&draft, &lines);
	if (!result)
		result = draft_build(&draft, file);
	draft_clear(&draft);
	lines_close(&lines);
	if (result)
		topology_file_clear(file);
	return result;
}

void topology_file_clear(struct topology_file *file)
{
	for (size_t i = 0; i < file->node_count; i++)
		free(file->nodes[i]);
	free(file->nodes);
	free(file->cables);
	*file = (struct topology_file){ 0 };
}
