/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A file of flows. Each line is SOURCE DESTINATION [SIZE] [KEY=VALUE...]; or a first line names
 * the columns, as in a spreadsheet.
 */
#include <stdlib.h>
#include <string.h>

#include "adapter/limits.h"
#include "base/alloc.h"
#include "base/choice.h"
#include "base/text.h"
#include "sim/values.h"
#include "sim/workload.h"
#include "topology/lines.h"

#define BLANKS " \t"

enum field {
	FIELD_SOURCE,
	FIELD_DESTINATION,
	FIELD_SIZE,
	FIELD_START,
	FIELD_SL,
	FIELD_LOAD,
	FIELD_MESSAGE_SIZE,
	FIELD_ROUTE,
	FIELD_COUNT,
};

static const char *const field_names[FIELD_COUNT + 1] = {
	[FIELD_SOURCE] = "source",
	[FIELD_DESTINATION] = "destination",
	[FIELD_SIZE] = "size",
	[FIELD_START] = "start",
	[FIELD_SL] = "sl",
	[FIELD_LOAD] = "load",
	[FIELD_MESSAGE_SIZE] = "message-size",
	[FIELD_ROUTE] = "route",
};

struct reader {
	struct workload *workload;
	const struct fabric *fabric;
	const struct sim_options *options;
	enum field columns[FIELD_COUNT];
	size_t column_count;
	bool has_heading;
};

static char *trim(char *text)
{
	char *end;

	text += strspn(text, BLANKS "\"");
	for (end = text + strlen(text); end > text && strchr(BLANKS "\"", end[-1]); end--)
		end[-1] = '\0';
	return text;
}

/* The length of @text before the first of @separators that is not between quotes. */
static size_t unquoted_span(const char *text, const char *separators)
{
	size_t length = 0;

	for (; text[length] && !strchr(separators, text[length]); length++) {
		const char *closing = text[length] == '"' ? strchr(&text[length + 1], '"') : NULL;

		if (closing)
			length = closing - text;
	}
	return length;
}

/* Commas or semicolons part a line's cells if it has any, and else blanks do. */
static const char *separators_of(const struct reader *reader, const char *line)
{
	if (line[unquoted_span(line, ";")])
		return ";";
	if (line[unquoted_span(line, ",")])
		return ",";

	/* Under a heading, two tabs are an empty cell. */
	return reader->has_heading && strchr(line, '\t') ? "\t" : BLANKS;
}

/* The next cell, which may be empty; or NULL. */
static char *next_cell(char **rest, const char *separators)
{
	char *cell = *rest;
	char *end;

	if (!cell)
		return NULL;
	if (!strcmp(separators, BLANKS))
		cell += strspn(cell, BLANKS);
	end = cell + unquoted_span(cell, separators);
	*rest = *end ? end + 1 : NULL;
	*end = '\0';
	return trim(cell);
}

static int find_endpoint(struct reader *reader, const char *name, uint32_t *endpoint,
			 struct error *error)
{
	struct port *port;

	if (!strchr(name, ':') && !fabric_find_host(reader->fabric, name, error))
		return -EINVAL;
	port = fabric_find_port(reader->fabric, name, error);
	if (!port)
		return -EINVAL;
	if (!port->node->host)
		return error_set(error, -EINVAL, "%s is not a port of a host", name);
	*endpoint = workload_endpoint(reader->workload, port);
	return 0;
}

static struct flow_extras *extras_of(struct reader *reader, struct flow *flow)
{
	struct workload *workload = reader->workload;

	if (!flow->extras) {
		struct flow_extras *extras = xcalloc(1, sizeof(*extras));

		extras->next = workload->extras;
		flow->extras = workload->extras = extras;
	}
	return workload->extras;
}

static int refuse_loopback(struct error *error)
{
	return error_set(error, -EINVAL, "a flow from a port to itself crosses no link");
}

static int read_choices(struct reader *reader, struct flow *flow, const char *text,
			struct error *error)
{
	struct flow_extras *extras = extras_of(reader, flow);
	struct words names = words_split(text, "|");
	int result = names.count ? 0 : error_set(error, -EINVAL, "\"%s\" names no host", text);

	extras->choices = xcalloc(names.count, sizeof(*extras->choices));
	extras->choice_count = names.count;
	for (size_t i = 0; !result && i < names.count; i++) {
		result = find_endpoint(reader, names.items[i], &extras->choices[i], error);
		if (!result && extras->choices[i] == flow->source)
			result = refuse_loopback(error);
	}
	words_clear(&names);
	return result;
}

static int read_destination(struct reader *reader, struct flow *flow, const char *text,
			    struct error *error)
{
	if (!strcmp(text, "*"))
		return reader->workload->pattern_endpoints > 1
			       ? 0
			       : error_set(error, -EINVAL, "* needs two hosts with a link");
	if (strchr(text, '|'))
		return read_choices(reader, flow, text, error);
	if (find_endpoint(reader, text, &flow->destination, error))
		return -EINVAL;
	return flow->destination == flow->source ? refuse_loopback(error) : 0;
}

static int read_route(struct reader *reader, struct flow *flow, const char *text,
		      struct error *error)
{
	const struct endpoint *endpoints = reader->workload->endpoints;
	struct fabric_path path;
	struct words outputs;
	uint8_t *route;
	int result = 0;

	if (!reader->options->model.source_routed || flow->destination == ANY_ENDPOINT)
		return error_set(error, -EINVAL,
				 "a route needs --routing source, and one destination");
	outputs = words_split(text, "/");
	route = extras_of(reader, flow)->route = xcalloc(outputs.count + 1, 1);
	for (size_t i = 0; !result && i < outputs.count; i++)
		result = parse_byte(outputs.items[i], 1, NODE_MAX_PORTS, &route[i], error);
	words_clear(&outputs);
	if (result || follow_source_route(endpoints[flow->source].port, route, &path, error))
		return -EINVAL;
	if (path.destination != endpoints[flow->destination].port)
		return error_set(error, -EINVAL, "the route ends at %s, not at %s",
				 port_name(path.destination).text,
				 endpoints[flow->destination].name);
	return 0;
}

static int read_field(struct reader *reader, struct flow *flow, enum field field, const char *text,
		      struct error *error)
{
	uint64_t bytes = 0;
	double load = 0;
	int result;

	switch (field) {
	case FIELD_SOURCE:
		return find_endpoint(reader, text, &flow->source, error);
	case FIELD_DESTINATION:
		return read_destination(reader, flow, text, error);
	case FIELD_SIZE:
		return parse_size_between(text, 1, SIM_MAX_FLOW_BYTES, &flow->size, error);
	case FIELD_START:
		return parse_time(text, SIM_MAX_TIME, &flow->start, error);
	case FIELD_SL:
		return parse_byte(text, 0, IB_SERVICE_LEVELS - 1, &flow->sl, error);
	case FIELD_LOAD:
		result = parse_load(text, &load, error);
		flow->load = (float)load;
		return result;
	case FIELD_MESSAGE_SIZE:
		result = parse_size_between(text, 1, ADAPTER_MAX_MESSAGE, &bytes, error);
		flow->message_size = bytes;
		return result;
	default:
		return read_route(reader, flow, text, error);
	}
}

static int sort_cells(const struct reader *reader, char *line, const char *values[FIELD_COUNT],
		      struct error *error)
{
	const char *separators = separators_of(reader, line);
	size_t column = 0;

	for (char *cell; (cell = next_cell(&line, separators)); column++) {
		char *value = cell;
		int field;

		if (!cell[0])
			continue;
		if (strchr(cell, '=')) {
			field = parse_choice(strsep(&value, "="), field_names, error);
			if (field < 0)
				return field;
		} else if (column < reader->column_count) {
			field = (int)reader->columns[column];
		} else {
			return error_set(
				error, -EINVAL,
				"\"%s\" is one word too many; write KEY=VALUE, such as start=10us",
				cell);
		}
		if (values[field])
			return error_set(error, -EINVAL, "its %s is given twice",
					 field_names[field]);
		values[field] = value;
	}
	return 0;
}

static int read_flow(struct reader *reader, char *line, struct error *error)
{
	const char *values[FIELD_COUNT] = { 0 };
	struct flow *flow;

	if (sort_cells(reader, line, values, error))
		return -EINVAL;
	if (!values[FIELD_SOURCE] || !values[FIELD_DESTINATION])
		return error_set(error, -EINVAL,
				 "a flow is SOURCE DESTINATION [SIZE] [KEY=VALUE...], such as "
				 "node1 node2 1M");
	if (reader->workload->flow_count == WORKLOAD_MAX_FLOWS)
		return error_set(error, -EINVAL, "the limit is %u flows", WORKLOAD_MAX_FLOWS);

	flow = workload_add_flow(reader->workload, reader->options, 0, ANY_ENDPOINT);
	for (enum field field = 0; field < FIELD_COUNT; field++)
		if (values[field] && read_field(reader, flow, field, values[field], error))
			return -EINVAL;
	return 0;
}

static bool is_heading(const struct reader *reader, const char *line)
{
	return !reader->workload->flow_count && !reader->has_heading && !strchr(line, '=') &&
	       strcasestr(line, field_names[FIELD_SOURCE]) &&
	       strcasestr(line, field_names[FIELD_DESTINATION]);
}

static int read_heading(struct reader *reader, char *line, struct error *error)
{
	const char *separators = separators_of(reader, line);

	reader->has_heading = true;
	reader->column_count = 0;
	for (const char *cell; (cell = next_cell(&line, separators));) {
		int field;

		if (!cell[0] && (!line || !line[strspn(line, ",;" BLANKS)]))
			break;
		field = parse_choice(cell, field_names, error);
		if (field < 0)
			return field;
		if (reader->column_count == FIELD_COUNT)
			return error_set(error, -EINVAL, "a column is named twice");
		reader->columns[reader->column_count++] = field;
	}
	return 0;
}

/* A cell such as #REF! is a spreadsheet's error, and no comment. */
static void cut_comment(char *line)
{
	for (char *mark = line; (mark = strchr(mark, '#')); mark++)
		if (mark == line || strchr(BLANKS, mark[-1])) {
			*mark = '\0';
			return;
		}
}

/* Spreadsheets take such a line to name the separator, which each row shows here anyway. */
static bool names_separator(const char *line)
{
	return !strcmp(line, "sep=,") || !strcmp(line, "sep=;");
}

static int read_line(struct reader *reader, char *line, struct error *error)
{
	cut_comment(line);
	if (!line[strspn(line, ",;\"" BLANKS)] || names_separator(line))
		return 0;
	return is_heading(reader, line) ? read_heading(reader, line, error)
					: read_flow(reader, line, error);
}

int workload_from_file(struct workload *workload, const struct network *network,
		       const struct sim_options *options, const char *name, const char *text,
		       size_t size, struct error *error)
{
	struct reader reader = {
		.workload = workload,
		.fabric = network->fabric,
		.options = options,
		.columns = { FIELD_SOURCE, FIELD_DESTINATION, FIELD_SIZE },
		.column_count = FIELD_SIZE + 1,
	};
	struct lines lines;
	struct error why;
	int result = 0;

	workload_gather_hosts(workload, network->fabric, options);
	lines_open(&lines, text, size);
	for (char *line; !result && (line = lines_next(&lines));)
		if (read_line(&reader, line, &why))
			result = error_set(error, -EINVAL, "%s:%u: %s", name, lines.number,
					   why.text);
	lines_close(&lines);
	if (!result && !workload->flow_count)
		return error_set(error, -EINVAL,
				 "%s holds no flows; write one a line, such as node1 node2 1M",
				 name);
	return result;
}
