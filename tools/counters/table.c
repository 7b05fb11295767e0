/* SPDX-License-Identifier: BSD-2-Clause */
/* Output for people. */
#include <inttypes.h>
#include <string.h>

#include "counters/output.h"

#define MOST_COLUMNS 9
#define COLUMN_GAP 2

struct table {
	const char *headings[MOST_COLUMNS];
	unsigned int right_aligned; /* a bit for each column */

	/* Fills the cells of the row of port @index; false if it has none. */
	bool (*fill)(struct text *cells, const struct report *report, size_t index);
};

static void print_row(FILE *stream, const struct table *table, const struct text *cells,
		      const size_t *widths)
{
	size_t owed = 0;

	for (unsigned int column = 0; column < MOST_COLUMNS && table->headings[column]; column++) {
		size_t spare = widths[column] - cells[column].length;
		bool is_right = table->right_aligned & 1U << column;

		owed += is_right ? spare : 0;
		if (cells[column].length) {
			fprintf(stream, "%*s%s", (int)owed, "", cells[column].data);
			owed = 0;
		}
		owed += (is_right ? 0 : spare) + COLUMN_GAP;
	}
	fputc('\n', stream);
}

/* Row 0 has the headings. */
static bool fill_row(struct text *cells, const struct table *table, const struct report *report,
		     size_t row)
{
	for (unsigned int column = 0; column < MOST_COLUMNS; column++) {
		text_consume(&cells[column], cells[column].length);
		if (row == 0 && table->headings[column])
			text_printf(&cells[column], "%s", table->headings[column]);
	}
	return row == 0 || table->fill(cells, report, row - 1);
}

static void print_aligned(FILE *stream, const struct table *table, const struct report *report)
{
	struct text cells[MOST_COLUMNS] = { 0 };
	size_t widths[MOST_COLUMNS] = { 0 };

	for (size_t row = 0; row <= report->count; row++) {
		fill_row(cells, table, report, row);
		for (unsigned int column = 0; column < MOST_COLUMNS; column++)
			widths[column] = MAX(widths[column], cells[column].length);
	}
	for (size_t row = 0; row <= report->count; row++)
		if (fill_row(cells, table, report, row))
			print_row(stream, table, cells, widths);
	for (unsigned int column = 0; column < MOST_COLUMNS; column++)
		text_clear(&cells[column]);
}

static void append_total(struct text *cell, const struct port_report *port,
			 enum pma_counter counter)
{
	if (!(port->counted & PMA_BIT(counter))) {
		text_printf(cell, "-");
		return;
	}
	text_printf(cell, "%s", port->missed[counter] ? ">=" : "");
	append_scaled(cell, (double)port->total[counter], "B");
}

static void append_rate(struct text *cell, const struct port_report *port, enum pma_counter counter)
{
	if (port->has_rates && !(port->saturated & PMA_BIT(counter)))
		append_scaled(cell, port->data_rate[counter], "B");
	else
		text_printf(cell, "-");
}

static void start_note(struct text *notes, const char *words)
{
	text_printf(notes, "%s%s", notes->length ? "; " : "", words);
}

static void append_notes(struct text *notes, const struct port_report *port, uint64_t now)
{
	uint64_t missed = MAX(port->missed[PMA_XMIT_DATA], port->missed[PMA_RCV_DATA]);

	if (port->is_stale && port->read_at)
		text_printf(notes, "stale for %llu s", (now - port->read_at) / NS_PER_SECOND);
	else if (port->is_stale && port->label.state != IBV_PORT_DOWN)
		text_printf(notes, "stale: never read");
	if (port->saturated) {
		start_note(notes, "saturated: ");
		append_counter_names(notes, port->saturated, ", ");
	}
	if (missed && missed != UNBOUNDED) {
		start_note(notes, "missed at most ");
		append_scaled(notes, (double)missed, "B");
	}
	if (port->is_from_peer)
		start_note(notes, "counted by the peer");
	if (port_is_degraded(&port->label)) {
		start_note(notes, "could be ");
		text_printf(notes, "%s %s", ib_width_name(port->label.best_width),
			    ib_speed_name(port->label.best_speed));
	}
	if (port->errors) {
		start_note(notes, "");
		append_errors(notes, port);
	}
}

static bool fill_port(struct text *cell, const struct report *report, size_t index)
{
	const struct port_report *port = &report->ports[index];

	/* A socket that was never used. */
	if (port->label.kind == NODE_SWITCH && port->label.state == IBV_PORT_DOWN &&
	    !port->total[PMA_RCV_PACKETS] && !port->errors)
		return false;
	append_port_name(cell++, &port->label.name);
	append_port_name(cell++, &port->label.peer);
	append_link_rate(cell++, &port->label);
	append_total(cell++, port, PMA_XMIT_DATA);
	append_total(cell++, port, PMA_RCV_DATA);
	append_rate(cell++, port, PMA_XMIT_DATA);
	append_rate(cell++, port, PMA_RCV_DATA);
	append_notes(cell, port, report->time);
	return true;
}

void print_table(FILE *stream, const struct report *report)
{
	static const struct table table = {
		{ "PORT", "PEER", "LINK", "SENT", "RECEIVED", "SENT/S", "RECEIVED/S", "NOTES" },
		1U << 3 | 1U << 4 | 1U << 5 | 1U << 6,
		fill_port,
	};

	print_aligned(stream, &table, report);
}

static void append_width(struct text *cell, struct pma_capabilities has, enum pma_counter counter,
			 const char *narrow)
{
	if (has.wide & PMA_BIT(counter))
		text_printf(cell, "64-bit");
	else if (has.narrow & PMA_BIT(counter))
		text_printf(cell, "%s", narrow);
	else
		text_printf(cell, "%s", has.narrow ? "none" : "no answer");
}

static bool fill_device(struct text *cell, const struct report *report, size_t index)
{
	const struct port_label *label = &report->ports[index].label;
	const struct port_name *before = index ? &report->ports[index - 1].label.name : NULL;

	if (before && before->guid == label->name.guid &&
	    strcmp(before->device, label->name.device) == 0)
		return false;
	text_append_escaped(cell++, label->name.node);
	text_append_escaped(cell++, label->name.device[0] ? label->name.device
							  : node_kind_name(label->kind));
	text_printf(cell++, "0x%016" PRIx64, label->name.guid);
	append_width(cell++, label->capabilities, PMA_XMIT_DATA, "32-bit");
	append_width(cell++, label->capabilities, PMA_MULTICAST_XMIT_PACKETS, "");
	append_width(cell++, label->capabilities, PMA_SYMBOL_ERRORS, "4 to 16-bit");
	append_width(cell++, label->capabilities, PMA_XMIT_WAIT, "32-bit");
	text_append_escaped(cell, label->description);
	return true;
}

void print_capabilities(FILE *stream, const struct report *report)
{
	static const struct table table = {
		{ "NODE", "DEVICE", "GUID", "DATA", "MULTICAST", "ERRORS", "XMIT-WAIT",
		  "DESCRIPTION" },
		0,
		fill_device,
	};

	print_aligned(stream, &table, report);
}
