/* SPDX-License-Identifier: BSD-2-Clause */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/quote.h"
#include "map/condition.h"
#include "map/layout.h"
#include "map/picture.h"

#define MARGIN 24
#define LINE_HEIGHT 17
#define MOST_LISTED_FAULTS 25
#define MOST_FAULT_LENGTH 110
#define SWATCH_WIDTH 22
#define PERCENT 100

/* On a wide picture the words around it grow, so that they can be read when all of it is shown. */
#define WIDTH_OF_PLAIN_TEXT 1500.0

#define LEAST_SHOWN_LOAD 0.01
#define LEAST_LOAD_WIDTH 5
#define MOST_LOAD_WIDTH 13
#define FAULT_WIDTH 3
#define RING_RADIUS 7
#define PARALLEL_CABLE_GAP 3.0

/* So many cables are drawn in full colour. More are paler, or they would be one blot. */
#define CABLES_IN_FULL_COLOUR 120.0
#define LEAST_OPACITY 0.06

#define FAULT_COLOUR "#d7191c"
#define LOAD_COLOUR "#f59e0b"
#define UNKNOWN_COLOUR "#9ca3af"

#define UTF8_FOLLOWER_MASK 0xc0
#define UTF8_FOLLOWER 0x80

/* Slowest first, with none near red or amber. */
static const char *const speed_colours[] = { "#8c7b6b", "#a3a635", "#c084b8", "#6b8e9f", "#3fa34d",
					     "#0fa3a3", "#2b6cd4", "#7c4dce", "#1e2a5a" };

struct picture {
	struct text *text;
	const struct survey *survey;
	struct layout layout;
	struct condition *conditions;
	bool has_load;

	size_t switch_count;
	size_t cable_count;
	size_t trunk_count; /* cables between switches */
	size_t fault_count;
	size_t listed_count; /* of the faults, so far */
	unsigned int speeds;
	double scale;	   /* of what must be seen when the whole picture is shown */
	double label_room; /* for the upright names of a compact layout */
};

typedef void cable_visitor(struct picture *picture, const struct survey_port *port,
			   const struct condition *condition);

static void visit_cables(struct picture *picture, cable_visitor *visit)
{
	for (size_t i = 0; i < picture->survey->node_count; i++) {
		const struct survey_node *node = picture->survey->nodes[i];

		for (unsigned int number = 1; number <= node->port_count; number++) {
			const struct survey_port *port = &node->ports[number];
			const struct condition *condition = &picture->conditions[port->index];

			if (condition->is_first && (port->peer || condition->fault))
				visit(picture, port, condition);
		}
	}
}

static const char *colour_of(enum ib_speed speed)
{
	return speed ? speed_colours[__builtin_ctz(speed)] : UNKNOWN_COLOUR;
}

static void append_cut(struct text *text, const char *string, size_t most)
{
	size_t length = strnlen(string, most + 1);
	bool is_cut = length > most;
	struct text part = { 0 };

	if (is_cut)
		for (length = most - 1;
		     length && (string[length] & UTF8_FOLLOWER_MASK) == UTF8_FOLLOWER;)
			length--;
	text_append(&part, string, length);
	text_append_xml(text, text_string(&part));
	text_printf(text, "%s", is_cut ? "&#8230;" : "");
	text_clear(&part);
}

static void describe_cable(struct text *words, const struct picture *picture,
			   const struct survey_port *port)
{
	const struct condition *condition = &picture->conditions[port->index];

	append_cable_name(words, port);
	if (port->width && port->speed)
		text_printf(words, ", %s %s", ib_width_name(port->width),
			    ib_speed_name(port->speed));
	if (condition->load >= LEAST_SHOWN_LOAD)
		text_printf(words, ", load %.0f%%", condition->load * PERCENT);
	if (condition->fault)
		text_printf(words, ": %s", condition->fault);
}

/*
 * Ends the opening tag of @element, and the element, with what a pointer over it shows. The search
 * in html.c reads these titles, and the names of nodes.
 */
static void close_with_title(const struct picture *picture, const char *element,
			     const struct survey_port *port, const struct survey_node *node)
{
	struct text words = { 0 };

	if (port)
		describe_cable(&words, picture, port);
	else
		text_printf(&words, "%s", node->name);
	if (node) {
		text_printf(&words, " (\"%s\", 0x%016" PRIx64 ", LID %u)", node->description,
			    node->guid, port ? port->lid : node->ports[0].lid);
		text_printf(picture->text, " data-name=\"");
		text_append_xml(picture->text, node->name);
		text_printf(picture->text, "\"");
	}
	text_printf(picture->text, "><title>");
	text_append_xml(picture->text, text_string(&words));
	text_printf(picture->text, "</title></%s>\n", element);
	text_clear(&words);
}

static const struct box *box_of(const struct picture *picture, const struct survey_port *port)
{
	return picture->layout.box_of_node[port->node->index];
}

/* A cable between two boxes. One from a switch to itself would be hidden behind it. */
static bool is_trunk(const struct picture *picture, const struct survey_port *port)
{
	return port->peer && port->peer->node != port->node && !is_host_port(port) &&
	       !is_host_port(port->peer) && box_of(picture, port) && box_of(picture, port->peer);
}

/* Cables between the same two boxes lie side by side. */
static double sideways(const struct survey_port *port, double room)
{
	unsigned int before = 0;
	unsigned int count = 0;

	for (unsigned int number = 1; number <= port->node->port_count; number++) {
		const struct survey_port *peer = port->node->ports[number].peer;

		if (peer && peer->node == port->peer->node) {
			before += number < port->number;
			count++;
		}
	}
	return (before - (count - 1) / 2.0) * MIN(PARALLEL_CABLE_GAP, room / count);
}

/* Opens a path for the cable; false if it is not drawn as a line. */
static bool open_cable(const struct picture *picture, const struct survey_port *port)
{
	const struct layout *layout = &picture->layout;
	const struct shape *from;
	const struct shape *to;
	double shift = 0;

	if (is_trunk(picture, port)) {
		from = &box_of(picture, port)->shape;
		to = &box_of(picture, port->peer)->shape;
		shift = sideways(port, MIN(from->width, to->width));
	} else if (is_host_port(port) && !layout->is_compact) {
		from = &layout->host_shapes[port->index];
		to = &box_of(picture, port->peer)->shape;
	} else {
		return false;
	}
	text_printf(picture->text, "<path d=\"M%.1f %.1f", from->x + shift, from->y);
	if (from->y == to->y) {
		double rise = 2 * layout->tier_gap * sqrt(fabs(to->x - from->x) / layout->width);

		text_printf(picture->text, "Q%.1f %.1f", (from->x + to->x) / 2,
			    from->y - rise - shift);
	}
	text_printf(picture->text, " %.1f %.1f\"", to->x + shift, to->y);
	return true;
}

static void open_rectangle(struct text *text, const struct shape *shape, const char *class)
{
	text_printf(text,
		    "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" "
		    "rx=\"%.1f\"",
		    class, shape->x - shape->width / 2, shape->y - shape->height / 2, shape->width,
		    shape->height, shape->height / 6);
}

static void draw_load(struct picture *picture, const struct survey_port *port,
		      const struct condition *condition)
{
	if (condition->load < LEAST_SHOWN_LOAD || !open_cable(picture, port))
		return;
	text_printf(picture->text, " class=\"load\" stroke-width=\"%.1f\"",
		    LEAST_LOAD_WIDTH + condition->load * (MOST_LOAD_WIDTH - LEAST_LOAD_WIDTH));
	close_with_title(picture, "path", port, NULL);
}

static void draw_cable(struct picture *picture, const struct survey_port *port,
		       const struct condition *condition)
{
	if (condition->fault || !open_cable(picture, port))
		return;
	text_printf(picture->text, " stroke=\"%s\"", colour_of(port->speed));
	close_with_title(picture, "path", port, NULL);
}

static void draw_faulty_cable(struct picture *picture, const struct survey_port *port,
			      const struct condition *condition)
{
	if (!condition->fault || !open_cable(picture, port))
		return;
	text_printf(picture->text, " class=\"fault\" stroke-width=\"%.1f\"",
		    FAULT_WIDTH * MAX(1, picture->scale / 2));
	close_with_title(picture, "path", port, NULL);
}

static void draw_label(struct text *text, const struct shape *shape, const char *class,
		       const char *name)
{
	text_printf(text, "<text class=\"%s\" x=\"%.1f\" y=\"%.1f\" dy=\".35em\">", class, shape->x,
		    shape->y);
	append_cut(text, name, MOST_LABEL_LENGTH);
	text_printf(text, "</text>\n");
}

static void draw_host(struct picture *picture, const struct survey_port *port,
		      const struct condition *condition)
{
	const struct shape *shape = &picture->layout.host_shapes[port->index];
	bool is_compact = picture->layout.is_compact;
	const char *colour = condition->fault ? FAULT_COLOUR : colour_of(port->speed);

	if (!is_host_port(port))
		return;
	open_rectangle(picture->text, shape, is_compact ? "cell" : "host");
	text_printf(picture->text, " %s=\"%s\"", is_compact ? "fill" : "stroke", colour);
	close_with_title(picture, "rect", port, port->node);
	if (!is_compact) {
		draw_label(picture->text, shape, "name", port->node->name);
	} else if (condition->load >= LEAST_SHOWN_LOAD && !condition->fault) {
		struct shape gauge = *shape;

		gauge.height = MAX(2, shape->height * condition->load);
		gauge.y += (shape->height - gauge.height) / 2;
		open_rectangle(picture->text, &gauge, "gauge");
		text_printf(picture->text, "/>\n");
	}
}

/* A faulty square gets a ring, and a fault with neither cable nor square a dot on its switch. */
static void draw_mark(struct picture *picture, const struct survey_port *port,
		      const struct condition *condition)
{
	const struct shape *host = &picture->layout.host_shapes[port->index];
	const struct box *box = box_of(picture, port);

	if (condition->fault && is_host_port(port) && picture->layout.is_compact)
		text_printf(picture->text,
			    "<circle class=\"ring\" cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\" "
			    "stroke-width=\"%.1f\"/>\n",
			    host->x, host->y, RING_RADIUS * picture->scale, 2 * picture->scale);
	if (!box && port->peer)
		box = box_of(picture, port->peer);
	if (!condition->fault || !box || is_trunk(picture, port) || is_host_port(port))
		return;
	text_printf(picture->text, "<circle class=\"mark\" cx=\"%.1f\" cy=\"%.1f\" r=\"5\"",
		    box->shape.x + box->shape.width / 2, box->shape.y - box->shape.height / 2);
	close_with_title(picture, "circle", port, NULL);
}

static void draw_box(const struct picture *picture, const struct box *box)
{
	const struct shape *shape = &box->shape;
	struct text *text = picture->text;
	bool is_leaf = box->tier == 0;

	if (picture->layout.is_compact && box->host_count)
		text_printf(text, "<path class=\"stem\" d=\"M%.1f %.1f %.1f %.1f\"/>\n", shape->x,
			    shape->y, box->hosts.x, box->hosts.y - box->hosts.height / 2);
	open_rectangle(text, shape, "switch");
	close_with_title(picture, "rect", NULL, box->node);
	if (!picture->layout.is_compact) {
		draw_label(text, shape, "name light", box->node->name);
		return;
	}

	/* A halo, then the name: upright, below a leaf's hosts and above any other switch. */
	for (unsigned int pass = is_leaf; pass < 2; pass++) {
		text_printf(text,
			    "<text class=\"%s\" transform=\"translate(%.1f %.1f) rotate(-90)\" "
			    "dy=\".35em\"%s>",
			    pass ? "upright" : "upright halo", shape->x,
			    is_leaf ? box->hosts.y + box->hosts.height / 2 + shape->height / 2
				    : shape->y - shape->height,
			    is_leaf ? " text-anchor=\"end\"" : "");
		append_cut(text, box->node->name, MOST_LABEL_LENGTH);
		text_printf(text, "</text>\n");
	}
}

static void count_cable(struct picture *picture, const struct survey_port *port,
			const struct condition *condition)
{
	picture->cable_count += port->peer != NULL;
	picture->trunk_count += is_trunk(picture, port);
	picture->fault_count += condition->fault != NULL;
	if (!condition->fault)
		picture->speeds |= port->speed;
}

static void take_stock(struct picture *picture)
{
	const struct layout *layout = &picture->layout;

	picture->scale = MAX(1, layout->width / WIDTH_OF_PLAIN_TEXT);
	visit_cables(picture, count_cable);
	for (const struct box *box = layout->boxes; box < layout->boxes + layout->box_count;
	     box++) {
		double length = (double)MIN(strlen(box->node->name), MOST_LABEL_LENGTH);

		picture->switch_count += box->node->kind == NODE_SWITCH;
		if (layout->is_compact)
			picture->label_room = MAX(picture->label_room, length * CHARACTER_WIDTH);
	}
}

static double draw_key(struct text *text, double x, const char *attribute, const char *value,
		       const char *words)
{
	text_printf(text,
		    "<path d=\"M%.0f 42h%d\" %s=\"%s\" stroke-width=\"4\"/>"
		    "<text x=\"%.0f\" y=\"46\">%s</text>\n",
		    x, SWATCH_WIDTH, attribute, value, x + SWATCH_WIDTH + CHARACTER_WIDTH, words);
	return x + 2 * SWATCH_WIDTH + (double)strlen(words) * CHARACTER_WIDTH;
}

static void append_count(struct text *text, size_t count, const char *one, const char *many)
{
	text_printf(text, "%zu %s", count, count == 1 ? one : many);
}

static void draw_heading(const struct picture *picture)
{
	struct text *text = picture->text;
	double x = 0;

	text_printf(text, "<text class=\"heading\" y=\"18\">");
	append_count(text, picture->survey->host_count, "host, ", "hosts, ");
	append_count(text, picture->switch_count, "switch, ", "switches, ");
	append_count(text, picture->cable_count, "cable, ", "cables, ");
	append_count(text, picture->fault_count, "fault", "faults");
	text_printf(text, "</text>\n");
	for (unsigned int speed = IB_SPEED_SDR; speed <= IB_SPEED_XDR; speed <<= 1)
		if (picture->speeds & speed)
			x = draw_key(text, x, "stroke", colour_of(speed), ib_speed_name(speed));
	if (picture->has_load)
		x = draw_key(text, x, "class", "load", "load");
	draw_key(text, x, "class", "fault", "fault");
}

static void list_fault(struct picture *picture, const struct survey_port *port,
		       const struct condition *condition)
{
	struct text words = { 0 };

	if (!condition->fault || picture->listed_count > MOST_LISTED_FAULTS)
		return;
	if (picture->listed_count++ < MOST_LISTED_FAULTS)
		describe_cable(&words, picture, port);
	else
		text_printf(&words, "and %zu more", picture->fault_count - MOST_LISTED_FAULTS);
	text_printf(picture->text, "<text class=\"trouble\" y=\"%zu\">",
		    picture->listed_count * LINE_HEIGHT);
	append_cut(picture->text, words.data, MOST_FAULT_LENGTH);
	text_printf(picture->text, "</text>\n");
	text_clear(&words);
}

static const char style[] =
	"<style>\n"
	"text{font-family:'DejaVu Sans',Verdana,sans-serif;font-size:11px;fill:#1f2937}\n"
	"path{fill:none}\n"
	".heading{font-size:17px;font-weight:bold}\n"
	".name{text-anchor:middle;pointer-events:none}.light{fill:#fff}\n"
	".upright{font-size:10px}.halo{stroke:#fff;stroke-width:3}\n"
	".switch{fill:#374151}.host{fill:#fff;stroke-width:1.5}.stem{stroke:#9ca3af}\n"
	".load{stroke:" LOAD_COLOUR ";stroke-opacity:.7}\n"
	".gauge{fill:" LOAD_COLOUR ";pointer-events:none}\n"
	".fault{stroke:" FAULT_COLOUR ";stroke-dasharray:7 3}\n"
	".ring{fill:none;stroke:" FAULT_COLOUR "}\n"
	".mark{fill:" FAULT_COLOUR ";stroke:#fff}.trouble{fill:" FAULT_COLOUR "}\n"
	"</style>\n";

static void draw_fabric(struct picture *picture)
{
	double opacity = sqrt(CABLES_IN_FULL_COLOUR / (double)MAX(picture->trunk_count, 1));

	visit_cables(picture, draw_load);
	text_printf(picture->text, "<g stroke-width=\"1.3\" stroke-opacity=\"%.2f\">\n",
		    MIN(1, MAX(opacity, LEAST_OPACITY)));
	visit_cables(picture, draw_cable);
	text_printf(picture->text, "</g>\n");
	visit_cables(picture, draw_faulty_cable);
	for (size_t i = 0; i < picture->layout.box_count; i++)
		draw_box(picture, &picture->layout.boxes[i]);
	visit_cables(picture, draw_host);
	visit_cables(picture, draw_mark);
}

static void draw(struct picture *picture)
{
	const struct layout *layout = &picture->layout;
	struct text *text = picture->text;
	double scale = picture->scale;
	double margin = MARGIN * scale;
	double top = margin + 4 * LINE_HEIGHT * scale + picture->label_room;
	double bottom = top + layout->height + picture->label_room + margin / 2;
	double lines = (double)MIN(picture->fault_count, MOST_LISTED_FAULTS + 1);
	double width = layout->width + 2 * margin;
	double height = bottom + lines * LINE_HEIGHT * scale + margin;

	text_printf(text,
		    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" "
		    "viewBox=\"0 0 %.0f %.0f\">\n%s"
		    "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		    "<g transform=\"translate(%.0f %.0f) scale(%.2f)\">\n",
		    width, height, width, height, style, margin, margin / 2, scale);
	draw_heading(picture);
	text_printf(text, "</g>\n<g id=\"fabric\" transform=\"translate(%.0f %.0f)\">\n", margin,
		    top);
	draw_fabric(picture);
	text_printf(text, "</g>\n<g transform=\"translate(%.0f %.0f) scale(%.2f)\">\n", margin,
		    bottom, scale);
	visit_cables(picture, list_fault);
	text_printf(text, "</g>\n</svg>\n");
}

void append_svg(struct text *text, const struct survey *survey, const struct report *report)
{
	struct picture picture = {
		.text = text,
		.survey = survey,
		.conditions = conditions_find(survey, report),
		.has_load = report,
	};

	layout_make(&picture.layout, survey);
	take_stock(&picture);
	draw(&picture);
	layout_clear(&picture.layout);
	conditions_free(picture.conditions, survey);
}
