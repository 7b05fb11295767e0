/* SPDX-License-Identifier: BSD-2-Clause */
#include "top/page.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define PERCENT 100
#define BAR_LENGTH 10
#define MOST_NAME_WIDTH 32

/* The summary, and a blank line and a heading for each list. */
#define SUMMARY_LINES 1
#define HEADING_LINES 2

/* From the mildest. */
enum sickness {
	HEALTHY,
	HAD_ERRORS,
	SATURATED,
	DEGRADED,
	HAD_NEW_ERRORS,
	SILENT,
	WENT_DOWN,
	HAS_ERRORS_NOW,
};

struct link {
	const struct port_report *near;
	const struct port_report *far; /* NULL if it is not known */
	double bytes_out;
	double bytes_in;
	double load;
	enum sickness sickness;
	double error_rate;
	uint64_t errors;
};

struct summary {
	size_t up;
	size_t sick;
	size_t stale;
	double bytes;
};

static enum sickness sickness_of(const struct port_report *port)
{
	if (!port)
		return HEALTHY;
	if (port->error_rate > 0)
		return HAS_ERRORS_NOW;
	if (port->label.state == IBV_PORT_DOWN && port->label.peer.node)
		return WENT_DOWN;
	if (port->is_stale && port->label.state != IBV_PORT_DOWN)
		return SILENT;
	if (port->new_errors)
		return HAD_NEW_ERRORS;
	if (port_is_degraded(&port->label))
		return DEGRADED;
	if (port->saturated & PMA_TRAFFIC)
		return SATURATED;
	return port->errors ? HAD_ERRORS : HEALTHY;
}

static struct link make_link(const struct port_report *near, const struct port_report *far)
{
	struct link link = {
		.near = near,
		.far = far,
		.bytes_out = near->data_rate[PMA_XMIT_DATA],
		.bytes_in = near->data_rate[PMA_RCV_DATA],
		.load = port_load(near),
		.sickness = MAX(sickness_of(near), sickness_of(far)),
		.error_rate = near->error_rate,
		.errors = near->errors,
	};

	if (!far)
		return link;

	/* Each end's figure is a lower bound. */
	link.bytes_out = MAX(link.bytes_out, far->data_rate[PMA_RCV_DATA]);
	link.bytes_in = MAX(link.bytes_in, far->data_rate[PMA_XMIT_DATA]);
	link.load = MAX(link.load, port_load(far));
	link.error_rate += far->error_rate;
	link.errors = add_saturating(link.errors, far->errors);
	return link;
}

static const struct port_report *find_peer(const struct map *index, const struct port_report *port)
{
	const struct port_name *peer = &port->label.peer;

	return peer->node ? report_find(index, peer->guid, peer->port) : NULL;
}

static size_t find_links(const struct report *report, struct link *links, struct summary *summary)
{
	struct map index = { 0 };
	size_t count = 0;

	report_index(report, &index);
	for (size_t i = 0; i < report->count; i++) {
		const struct port_report *near = &report->ports[i];
		const struct port_report *far = find_peer(&index, near);
		struct link *link = &links[count];

		summary->stale += near->is_stale && near->label.state != IBV_PORT_DOWN;
		if (far && find_peer(&index, far) != near)
			far = NULL;
		if (far && far < near)
			continue;
		*link = make_link(near, far);
		summary->up += near->label.rate && link->sickness != WENT_DOWN;
		summary->sick += link->sickness != HEALTHY;
		if (near->label.kind != NODE_SWITCH)
			summary->bytes += link->bytes_out;
		count++;
	}
	map_clear(&index);
	return count;
}

static int larger_first(double one, double other)
{
	return (one < other) - (one > other);
}

static int in_report_order(const struct link *one, const struct link *other)
{
	return (one->near > other->near) - (one->near < other->near);
}

static int busier_first(const void *left, const void *right)
{
	const struct link *one = left;
	const struct link *other = right;
	int order = larger_first(one->load, other->load);

	return order ? order : in_report_order(one, other);
}

static int sicker_first(const void *left, const void *right)
{
	const struct link *one = left;
	const struct link *other = right;
	int order = larger_first(one->sickness, other->sickness);

	if (!order)
		order = larger_first(one->error_rate, other->error_rate);
	if (!order)
		order = larger_first((double)one->errors, (double)other->errors);
	return order ? order : in_report_order(one, other);
}

static void pad_to(struct text *line, size_t length)
{
	text_printf(line, "%*s", (int)(MAX(length, line->length + 1) - line->length), "");
}

static void append_ends(struct text *line, const struct link *link, size_t width)
{
	append_port_name(line, &link->near->label.name);
	pad_to(line, width);
	append_port_name(line, &link->near->label.peer);
	pad_to(line, 2 * width);
	append_link_rate(line, link->sickness == WENT_DOWN && link->far &&
					       link->far->label.state == IBV_PORT_DOWN
				       ? &link->far->label
				       : &link->near->label);
	pad_to(line, 2 * width + sizeof("12x FDR10"));
}

static void append_rate(struct text *line, double value, const char *unit)
{
	struct text number = { 0 };

	append_scaled(&number, value, unit);
	text_printf(line, "%10s ", number.data);
	text_clear(&number);
}

static bool is_unmeasured(const struct port_report *port)
{
	return !port || !port->has_rates || port->saturated & PMA_TRAFFIC;
}

static void append_traffic(struct text *line, const struct link *link)
{
	static const char bar[BAR_LENGTH + 1] = "##########";
	double waits = link->near->wait_rate + (link->far ? link->far->wait_rate : 0);

	if (is_unmeasured(link->near) && is_unmeasured(link->far)) {
		text_printf(line, "%10s", link->near->saturated & PMA_TRAFFIC ? "saturated" : "-");
		return;
	}
	append_rate(line, link->bytes_out, "B/s");
	append_rate(line, link->bytes_in, "B/s");
	text_printf(line, "%4.0f%% %-*.*s", link->load * PERCENT, BAR_LENGTH,
		    (int)(MIN(link->load, 1) * BAR_LENGTH), bar);
	append_rate(line, waits, "");
}

static void append_port_trouble(struct text *line, const struct port_report *port)
{
	bool is_silent = port && port->is_stale;

	if (!port || !(port->errors || port->saturated || is_silent))
		return;
	append_port_name(line, &port->label.name);
	text_printf(line, "%s ", is_silent ? " does not answer" : "");
	append_errors(line, port);
	if (port->saturated) {
		text_printf(line, "%ssaturated ", port->errors ? ", " : "");
		append_counter_names(line, port->saturated, ", ");
	}
	text_printf(line, "  ");
}

static void append_trouble(struct text *line, const struct link *link)
{
	const struct port_label *label = &link->near->label;

	append_rate(line, link->error_rate, "");
	text_printf(line, " ");
	if (port_is_degraded(label))
		text_printf(line, "could be %s %s  ", ib_width_name(label->best_width),
			    ib_speed_name(label->best_speed));
	append_port_trouble(line, link->near);
	append_port_trouble(line, link->far);
}

static void show(const struct page *page, enum line_style style, struct text *line)
{
	while (line->length && line->data[line->length - 1] == ' ')
		line->data[--line->length] = '\0';
	page->show_line(page->context, style, text_string(line));
	text_clear(line);
}

static size_t name_width(const struct link *links, size_t count)
{
	size_t width = strlen("SICKEST");
	struct text name = { 0 };

	for (size_t i = 0; i < 2 * count; i++) {
		const struct port_label *label = &links[i / 2].near->label;

		append_port_name(&name, i % 2 ? &label->peer : &label->name);
		width = MAX(width, name.length);
		text_clear(&name);
	}
	return MIN(width, MOST_NAME_WIDTH) + 2;
}

static void show_list(const struct page *page, enum view view, const struct link *links,
		      size_t count)
{
	bool is_busiest = view == VIEW_BUSIEST;
	int width = (int)name_width(links, count);
	struct text line = { 0 };

	show(page, STYLE_PLAIN, &line);
	text_printf(&line, "%-*s%-*s%-10s%s", width, is_busiest ? "BUSIEST" : "SICKEST", width,
		    "PEER", "LINK",
		    is_busiest ? "   TO PEER  FROM PEER  LOAD              WAITS/S"
			       : "  ERRORS/S  TROUBLE");
	show(page, STYLE_HEADING, &line);
	for (const struct link *link = links; link < links + count; link++) {
		append_ends(&line, link, width);
		if (is_busiest) {
			append_traffic(&line, link);
			show(page, STYLE_PLAIN, &line);
		} else {
			append_trouble(&line, link);
			show(page, link->sickness >= SILENT ? STYLE_ALARM : STYLE_WARNING, &line);
		}
	}
}

static void show_summary(const struct page *page, const struct summary *summary)
{
	struct text line = { 0 };

	text_printf(&line,
		    "Links up: %zu   sick: %zu   stale ports: %zu   hosts send: ", summary->up,
		    summary->sick, summary->stale);
	append_scaled(&line, summary->bytes, "B/s");
	show(page, STYLE_PLAIN, &line);
}

static size_t keep_those_up(struct link *links, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (links[i].near->label.rate && links[i].sickness != WENT_DOWN)
			links[kept++] = links[i];
	return kept;
}

void page_show(const struct page *page, const struct report *report)
{
	struct link *links = xcalloc(report->count, sizeof(*links));
	struct summary summary = { 0 };
	size_t count = find_links(report, links, &summary);
	size_t fixed = SUMMARY_LINES + HEADING_LINES * (page->view == VIEW_BOTH ? 2 : 1);
	size_t room = MAX(page->height, fixed) - fixed;
	size_t sick_rows = MIN(summary.sick, page->view == VIEW_BOTH ? room / 2 : room);
	struct link *sickest = xcalloc(sick_rows, sizeof(*sickest));

	qsort(links, count, sizeof(*links), sicker_first);
	memcpy(sickest, links, sick_rows * sizeof(*sickest));
	count = keep_those_up(links, count);
	qsort(links, count, sizeof(*links), busier_first);

	show_summary(page, &summary);
	if (page->view != VIEW_SICKEST)
		show_list(page, VIEW_BUSIEST, links,
			  MIN(count, page->view == VIEW_BOTH ? room - sick_rows : room));
	if (page->view != VIEW_BUSIEST)
		show_list(page, VIEW_SICKEST, sickest, sick_rows);
	free(sickest);
	free(links);
}
