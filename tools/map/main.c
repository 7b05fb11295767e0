/* SPDX-License-Identifier: BSD-2-Clause */
#include <string.h>

#include "base/program.h"
#include "common/monitor/monitor.h"
#include "map/picture.h"

struct output {
	const char *path;
	void (*append)(struct text *text, const struct survey *survey, const struct report *report);
	struct text text;
};

static int choose_format(struct output *output, bool is_live, struct error *error)
{
	const char *extension = output->path ? strrchr(output->path, '.') ?: output->path : "";

	if (strcasecmp(extension, ".svg") == 0 || strcmp(extension, "-") == 0)
		output->append = append_svg;
	else if (strcasecmp(extension, ".html") == 0 || strcasecmp(extension, ".htm") == 0)
		output->append = append_html;
	else if (!output->path)
		return error_set(error, -EINVAL,
				 "name the picture, as in \"softib map -o fabric.html\"%s",
				 is_live ? "; for a software fabric, type: softib run -- softib "
					   "map -o fabric.html"
					 : "");
	else
		return error_set(
			error, -EINVAL,
			"give -o FILE.svg or -o FILE.html, or -o - for SVG on standard output");
	return 0;
}

static int draw_file(struct output *output, const char *path, const char *node_name_map,
		     struct error *error)
{
	struct node_names names = { 0 };
	struct survey survey;
	int result = survey_load(&survey, path, error);

	if (!result && node_name_map)
		result = node_names_load(&names, node_name_map, error);
	if (!result) {
		node_names_apply(&names, &survey);
		output->append(&output->text, &survey, NULL);
	}
	node_names_clear(&names);
	survey_clear(&survey);
	return result;
}

static int draw_live(struct output *output, const struct monitor_options *options,
		     struct error *error)
{
	struct report *report = NULL;
	struct monitor monitor;
	int result = monitor_open(&monitor, options, error);

	if (!result)
		result = monitor_run_twice(&monitor, &report, error);
	if (!result)
		output->append(&output->text, &monitor.survey, report);
	report_release(report);
	monitor_close(&monitor);
	return result;
}

static int write_output(const struct output *output, struct error *error)
{
	FILE *stream = strcmp(output->path, "-") == 0 ? stdout : fopen(output->path, "we");
	bool is_written = stream && fputs(output->text.data, stream) >= 0;

	if (stream && (stream == stdout ? fflush(stream) : fclose(stream)))
		is_written = false;
	if (!is_written)
		return error_set(error, -EIO, "cannot write %s: %s", output->path, strerror(errno));
	return 0;
}

static int run_map(const struct arguments *arguments, struct error *error)
{
	struct monitor_options options = { .interval = NS_PER_SECOND };
	struct output output = { .path = arguments_flag(arguments, "output") };
	const char *topology = arguments_flag(arguments, "topology");
	int result;

	if (monitor_read_flags(&options, arguments, error) ||
	    choose_format(&output, !topology, error))
		return -EINVAL;
	result = topology ? draw_file(&output, topology, options.node_name_map, error)
			  : draw_live(&output, &options, error);
	if (!result)
		result = write_output(&output, error);
	text_clear(&output.text);
	return result;
}

static const struct subcommand map = {
	.name = "map",
	.usage = "[--topology FILE] -o FILE.svg|FILE.html",
	.summary = "Draw the fabric by tier, with speed, load and faults",
	.details = "Examples:\n"
		   "  softib map -o fabric.html\n"
		   "  softib map --topology cluster.topo -o cluster.svg\n"
		   "  softib run --topology fat-tree:4 -- softib map -o fabric.svg\n",
	.flags = {
		{ "output", "FILE", "where the picture goes; its name chooses the format", 'o' },
		{ "topology", "FILE", "draw what ibnetdiscover saved, and not the live fabric" },
		{ "interval", "TIME", "measure the load for so long (default 1s)", 'i' },
		MONITOR_FLAGS,
	},
	.run = run_map,
};

int main(int argc, char **argv)
{
	return subcommand_main(&map, argc, argv);
}
