/* SPDX-License-Identifier: BSD-2-Clause */
/* "softib sim": the files and the terminal of a simulation. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/suggest.h"
#include "cli/subcommands.h"
#include "daemon/options.h"
#include "sim/report.h"

/* A dump of every table of fat-tree:28 has about 500 MB. */
#define INPUT_SIZE_LIMIT (1U << 30)

#define PROGRESS_DELAY (2 * NS_PER_SECOND)
#define TERMINAL_PROGRESS_INTERVAL (NS_PER_SECOND / 4)
#define LOG_PROGRESS_INTERVAL (10 * NS_PER_SECOND)
#define CLEAR_LINE "\r\033[K"

struct progress {
	uint64_t started;
	uint64_t next_due;
	bool is_terminal;
	bool was_shown;
};

static void show_progress(void *context, double share, uint64_t time)
{
	struct progress *progress = context;
	uint64_t now = monotonic_now();
	double elapsed = (double)(now - progress->started) / NS_PER_SECOND;

	if (now < progress->next_due || share <= 0)
		return;
	progress->next_due =
		now + (progress->is_terminal ? TERMINAL_PROGRESS_INTERVAL : LOG_PROGRESS_INTERVAL);
	progress->was_shown = true;
	fprintf(stderr, "%ssoftib: %.0f%% done, at %s of virtual time; about %.0f s left%s",
		progress->is_terminal ? CLEAR_LINE : "", 100 * share,
		format_time((double)time).text, elapsed * (1 - share) / share,
		progress->is_terminal ? "" : "\n");
}

static int load_traffic(struct workload *workload, const struct network *network,
			const struct sim_options *options, struct error *error)
{
	struct text text = { 0 };
	int result;

	if (!options->flow_file)
		return workload_from_pattern(workload, network, options, error);
	result = read_named_file(options->flow_file, INPUT_SIZE_LIMIT, &text, error)
			 ?: workload_from_file(workload, network, options, options->flow_file,
					       text.data, text.length, error);
	text_clear(&text);
	return result;
}

static int load_routes(struct network *network, const char *name, struct error *error)
{
	struct text text = { 0 };
	int result = read_named_file(name, INPUT_SIZE_LIMIT, &text, error);

	if (result == -ENOENT) {
		struct suggestion suggestion = { .typed = name };

		suggestion_offer(&suggestion, "updown");
		suggestion_offer(&suggestion, "shortest");
		error_format(error,
			     "--routes takes updown, shortest or a file, and there is no file %s%s",
			     name, suggestion.hint);
	}
	result = result ?: network_load_routes(network, name, text.data, text.length, error);
	text_clear(&text);
	return result;
}

static int finish_file(FILE *stream, const char *name, struct error *error)
{
	if (fflush(stream) || ferror(stream))
		return error_set(error, -EIO, "cannot write %s: %s", name, strerror(errno));
	return 0;
}

static int run_and_report(struct simulation *simulation, const struct arguments *arguments,
			  struct error *error)
{
	const char *plot_name = arguments_flag(arguments, "plot");
	struct progress progress = { .started = monotonic_now(),
				     .is_terminal = isatty(STDERR_FILENO) };
	FILE *plot = NULL;
	int result;

	/* Better to learn of this now than after a long run. */
	if (plot_name && !(plot = fopen(plot_name, "we")))
		return error_set(error, -EINVAL, "cannot write %s: %s", plot_name, strerror(errno));

	progress.next_due = progress.started + PROGRESS_DELAY;
	simulation->progress = show_progress;
	simulation->context = &progress;
	simulation_run(simulation);
	if (progress.was_shown && progress.is_terminal)
		fputs(CLEAR_LINE, stderr);

	(arguments_flag(arguments, "json") ? report_json : report_text)(simulation, stdout);
	result = finish_file(stdout, "the results", error);
	if (plot) {
		report_svg(simulation, plot);
		result = finish_file(plot, plot_name, error) ?: result;
		fclose(plot);
	}
	if (!result && !run_succeeded(simulation)) {
		report_trouble(simulation, error);
		result = -EIO;
	}
	simulation_clear(simulation);
	return result;
}

static int simulate_on_topology(const struct sim_options *options,
				const struct arguments *arguments, struct error *error)
{
	struct workload workload = { 0 };
	struct network network;
	struct simulation simulation = { .options = options,
					 .network = &network,
					 .workload = &workload };
	int result = -EINVAL;

	if (!network_create(&network, options, error) &&
	    !load_traffic(&workload, &network, options, error) &&
	    !(options->route_file && load_routes(&network, options->route_file, error))) {
		network_configure(&network, options, &workload);
		result = run_and_report(&simulation, arguments, error);
	}
	workload_clear(&workload);
	network_destroy(&network);
	return result;
}

static int check_plot_name(const char *name, struct error *error)
{
	static const char *const other_formats[] = { ".png", ".pdf", ".jpg", ".jpeg" };
	const char *extension = name ? strrchr(name, '.') : NULL;

	for (size_t i = 0; extension && i < ARRAY_SIZE(other_formats); i++)
		if (!strcasecmp(extension, other_formats[i]))
			return error_set(error, -EINVAL,
					 "--plot writes SVG only: name the file FILE.svg");
	return 0;
}

static int simulate(const struct arguments *arguments, struct error *error)
{
	const char *flag = arguments_flag(arguments, "topology");
	struct text topology = { 0 };
	struct sim_options options;
	int result =
		sim_options_parse(&options, arguments->settings, arguments->setting_count, error)
			?: check_plot_name(arguments_flag(arguments, "plot"), error);

	options.fabric.topology = flag ?: arguments->words[0];
	if (!result && !flag == !arguments->count)
		result = error_set(error, -EINVAL,
				   "sim takes one topology, such as fat-tree:4 or a file");
	if (!result && options_read_topology(&options.fabric, &topology, error))
		result = -EINVAL;
	if (!result && options.has_lookup_time && !options.model.source_routed)
		fputs("softib: --lookup-time has no effect without --routing source\n", stderr);
	result = result ?: simulate_on_topology(&options, arguments, error);
	text_clear(&topology);
	sim_options_clear(&options);
	return result;
}

const struct subcommand sim_subcommand = {
	.name = "sim",
	.usage = "TOPOLOGY [OPTIONS] [--json]",
	.summary = "Simulate traffic on a virtual clock",
	.details = "No fabric needs to be up. The same options give the same results. The exit\n"
		   "status is 1 if a flow fails or the fabric deadlocks.\n"
		   "\n"
		   "Examples:\n"
		   "  softib sim fat-tree:8 --pattern allreduce --size 16M\n"
		   "  softib sim star:16 --pattern incast --cc on --size 8M\n"
		   "  softib sim fat-tree:8 --load 0.1:1:0.1 --plot sweep.svg\n"
		   "  softib sim fat-tree:4 --pattern pingpong --size 4K --switching "
		   "store-and-forward\n"
		   "  softib sim cluster.topo --routes opensm-lfts.dump --link 'node7 speed=sdr'\n",
	.flags = { { "json", NULL, "print the results as one JSON object" },
		   { "plot", "FILE.svg", "draw them too" },
		   { "topology", "TOPOLOGY", "a generator or a file, as for \"softib up\"" } },
	.nth_setting = sim_nth_option,
	.most_words = 1,
	.run = simulate,
};
