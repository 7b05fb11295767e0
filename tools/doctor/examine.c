/* SPDX-License-Identifier: BSD-2-Clause */
#include "doctor/examine.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/choice.h"
#include "base/file.h"
#include "base/program.h"
#include "base/timer.h"
#include "common/live/discover.h"
#include "common/node_names.h"
#include "doctor/fabric/checks.h"
#include "doctor/fabric/reader.h"
#include "doctor/libraries.h"
#include "doctor/local/checks.h"
#include "doctor/local/settings.h"

#define DEFAULT_WATCH (2 * NS_PER_SECOND)
#define SHORT_WATCH (500 * NS_PER_MS)
#define LONGEST_WATCH (24 * 3600 * NS_PER_SECOND)

struct exam {
	struct findings *findings;
	bool covers_host;
	bool covers_fabric;
	bool is_verbose;
	uint64_t watch;
	struct mad_engine_options mad_options;
	struct node_names names;
	struct survey plan; /* empty without --expect */
	struct machine machine;
};

static void describe_survey(const struct survey *survey, const char *name,
			    struct findings *findings)
{
	const struct survey_port *port;
	size_t switches = 0;
	size_t links = 0;

	survey_for_each_port(port, survey) {
		switches += port->number == 0;
		links += is_first_end(port);
	}
	findings_scope(findings, "%s: %zu host%s, %zu switch%s, %zu link%s", name,
		       survey->host_count, plural(survey->host_count), switches,
		       switches == 1 ? "" : "es", links, plural(links));
}

/* What a file shows as well as the fabric itself. */
static void check_topology(const struct exam *exam, const struct survey *survey)
{
	struct link_rate *planned = NULL;

	if (exam->plan.node_count)
		planned = check_against_plan(survey, &exam->plan, exam->findings);
	else
		check_shape(survey, exam->findings);
	check_rates(survey, planned, exam->findings);
	check_addresses(survey, exam->findings);
	free(planned);
}

static int examine_file(const struct exam *exam, const char *path, struct error *error)
{
	struct survey survey;
	const int result = survey_load(&survey, path, error);

	if (result)
		return result;
	node_names_apply(&exam->names, &survey);
	check_topology(exam, &survey);
	describe_survey(&survey, input_name(path), exam->findings);
	findings_skip(exam->findings, "counters, routes, partitions or managers",
		      "a topology file does not have them");
	survey_clear(&survey);
	return 0;
}

static void describe_machine(const struct exam *exam)
{
	const struct machine *machine = &exam->machine;

	if (machine->adapter_count)
		findings_scope(exam->findings, "%s: %zu adapter%s, %zu port%s", machine->name,
			       machine->adapter_count, plural(machine->adapter_count),
			       machine->port_count, plural(machine->port_count));
	if (exam->is_verbose)
		machine_list(machine, &exam->findings->listing);
}

static int examine_saved_tree(struct exam *exam, const char *directory, struct error *error)
{
	const int result = machine_read_saved(&exam->machine, directory, error);

	if (result)
		return result;
	note_transport_counters(&exam->machine);
	check_ports(&exam->machine, 0, exam->findings);
	check_transport_counters(&exam->machine, 0, exam->findings);
	describe_machine(exam);
	findings_skip(exam->findings, "libraries, settings or the fabric",
		      "a copy of sysfs does not have them");
	machine_clear(&exam->machine);
	return 0;
}

/* Tells the fabric's checks what verbs saw, and the host's which ports they may leave alone. */
static void share_local_ports(struct exam *exam, struct mad_engine *engine,
			      struct readings *readings)
{
	const struct survey *survey = readings->survey;
	struct local_port *port;

	collect_events(&exam->machine);
	for (size_t i = 0; i < survey->subnet_count; i++) {
		const unsigned int channel = survey->subnets[i].channel;

		list_for_each(port, &exam->machine.ports, link) {
			if (port->number == mad_engine_channel_port(engine, channel) &&
			    strcmp(port->adapter->name,
				   mad_engine_channel_device(engine, channel)) == 0)
				readings->subnets[i].reregistrations = port->sm_events;
		}
	}
	list_for_each(port, &exam->machine.ports, link) {
		const struct survey_node *node = survey_find_guid(survey, port->adapter->guid);
		const struct survey_port *found = node && port->number <= node->port_count
							  ? &node->ports[port->number]
							  : NULL;

		port->is_surveyed = found && found->peer && !port->is_ethernet;
		port->has_mad_counters = port->is_surveyed &&
					 readings->before[found->index].present &&
					 readings->after[found->index].present;
	}
}

static void check_rails(const struct exam *exam, const struct survey *survey)
{
	const struct survey_port *ends[2];
	struct finding *finding;

	check_prefixes(survey, exam->findings);
	if (find_separate_rails(survey, ends) &&
	    (finding = report_rails_apart(&exam->machine, exam->findings)))
		finding_evidence(finding, "no cable joins the fabrics of %s and %s",
				 name_port(ends[0]).text, name_port(ends[1]).text);
}

static int check_fabric(struct exam *exam, struct mad_engine *engine, struct readings *readings,
			struct error *error)
{
	const struct survey *survey = readings->survey;
	struct findings *findings = exam->findings;
	struct credit_loop loop;
	int result;

	share_local_ports(exam, engine, readings);
	check_managers(readings, findings);
	check_links(readings, findings);
	check_topology(exam, survey);
	check_mtus(survey, findings);
	check_partitions(readings, findings);
	check_rails(exam, survey);
	check_routes(readings, &loop, findings);
	result = read_lanes(engine, survey, &loop, error);
	if (!result)
		check_credit_loop(&loop, findings);
	free(loop.hops);
	describe_survey(survey, "the fabric", findings);
	return result;
}

static int require_infiniband_link(const struct machine *machine, struct error *error)
{
	const struct local_port *port;
	bool has_ethernet = false;

	if (!machine->adapter_count)
		return refuse_without_adapter(error);
	list_for_each(port, &machine->ports, link) {
		if (!port->is_ethernet && port->state > IBV_PORT_DOWN)
			return 0;
		has_ethernet |= port->is_ethernet;
	}
	return error_set(error, -ENODEV, "this host has no InfiniBand link%s",
			 has_ethernet ? "; \"--hosts LIST\" tests the paths of RoCE" : "");
}

static int examine_fabric(struct exam *exam, struct error *error)
{
	struct readings readings = { 0 };
	struct mad_engine *engine = NULL;
	struct survey survey = { 0 };
	int result = require_infiniband_link(&exam->machine, error);

	if (!result)
		result = libraries_load_umad(error);
	if (!result)
		result = mad_engine_open(&engine, &exam->mad_options, error);
	if (!result)
		result = survey_discover(&survey, engine, error);
	if (!result) {
		node_names_apply(&exam->names, &survey);
		readings_init(&readings, &survey);
		readings.watched = exam->watch;
		result = read_fabric(engine, &readings, error);
	}
	if (!result)
		result = check_fabric(exam, engine, &readings, error);
	mad_engine_close(engine);
	readings_clear(&readings);
	survey_clear(&survey);
	return result;
}

static bool has_fault(const struct findings *findings, enum problem problem)
{
	const struct finding *finding = findings_find(findings, problem_id(problem));

	return finding && finding->kind.severity == SEVERITY_FAULT;
}

/* Drops the findings that only repeat another, or that come of reading a fabric as it changes. */
static void drop_echoes(const struct exam *exam)
{
	static const enum problem passing[] = {
		PROBLEM_LINK_SILENT,   PROBLEM_LINK_INACTIVE, PROBLEM_ROUTE_LOOP,
		PROBLEM_ROUTE_MISSING, PROBLEM_CREDIT_LOOP,   PROBLEM_SM_SILENT,
		PROBLEM_SM_SLOW,
	};
	static const enum problem unreachable[] = {
		PROBLEM_LINK_FLAPPING, PROBLEM_LINK_SILENT,   PROBLEM_LINK_ERRORS,
		PROBLEM_ROUTE_LOOP,    PROBLEM_ROUTE_MISSING, PROBLEM_LID_DUPLICATE,
	};
	struct findings *findings = exam->findings;
	const size_t count = findings->count;

	if (has_fault(findings, PROBLEM_LINK_FLAPPING) || has_fault(findings, PROBLEM_SM_RESTLESS))
		for (size_t i = 0; i < ARRAY_SIZE(passing); i++)
			findings_remove(findings, problem_id(passing[i]));
	if (findings->count < count)
		findings_skip(findings, "routes", "the fabric changed while it was being read");

	for (size_t i = 0; i < ARRAY_SIZE(unreachable); i++) {
		if (has_fault(findings, unreachable[i]) &&
		    findings_find(findings, problem_id(PROBLEM_COUNTERS_SILENT))) {
			findings_remove(findings, problem_id(PROBLEM_COUNTERS_SILENT));
			findings_skip(findings, "counters",
				      "a fault above hides those of some nodes");
		}
	}
	if (has_fault(findings, PROBLEM_MEMLOCK_LOW))
		findings_remove(findings, problem_id(PROBLEM_DEVICE_UNUSABLE));
	if (settings_choose_pkey(&exam->machine))
		for (size_t i = 0; i < findings->count; i++)
			if (findings->items[i]->kind.rank == PROBLEM_PKEY_INDEX)
				findings->items[i]->kind.severity = SEVERITY_NOTE;
}

static void sleep_until(uint64_t deadline)
{
	const struct timespec time = { deadline / NS_PER_SECOND, deadline % NS_PER_SECOND };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
		continue;
}

/* The machine has been read. With --only fabric the adapters are still opened, for their events. */
static int examine_live(struct exam *exam, struct error *error)
{
	struct machine *machine = &exam->machine;
	struct findings unwanted = { 0 };
	struct findings *findings = exam->covers_host ? exam->findings : &unwanted;
	uint64_t deadline;
	int result = 0;

	note_transport_counters(machine);
	deadline = monotonic_now() + exam->watch;
	check_devices(machine, findings);
	open_adapters(machine, findings);
	if (exam->covers_host)
		describe_machine(exam);
	if (exam->covers_fabric)
		result = examine_fabric(exam, error);
	if (result && exam->covers_host) {
		findings_skip(findings, "the fabric", "%s", error->text);
		result = 0;
	}
	if (exam->covers_host && machine->adapter_count) {
		check_memlock(machine, findings);
		check_daemon_memlock(machine, findings);
		check_settings(machine, findings);
		check_dapl(machine, findings);
		sleep_until(deadline);
		collect_events(machine);
		check_ports(machine, exam->watch, findings);
		check_transport_counters(machine, exam->watch, findings);
	}
	drop_echoes(exam);
	close_adapters(machine);
	findings_clear(&unwanted);
	return result ? -EIO : 0;
}

static int examine_this_host(struct exam *exam, struct error *error)
{
	int result;

	machine_read(&exam->machine, "");
	result = examine_live(exam, error);
	machine_clear(&exam->machine);
	return result;
}

bool doctor_look_around(struct surroundings *here)
{
	struct exam exam = {
		.findings = &here->findings,
		.covers_host = true,
		.covers_fabric = true,
		.watch = SHORT_WATCH,
	};
	const struct local_port *port;
	struct error error;
	bool has_looked;

	*here = (struct surroundings){ 0 };
	machine_read(&exam.machine, "");
	list_for_each(port, &exam.machine.ports, link) {
		here->has_infiniband |= port->state > IBV_PORT_DOWN && !port->is_ethernet;
		here->has_ethernet |= port->state > IBV_PORT_DOWN && port->is_ethernet;
	}
	has_looked = exam.machine.adapter_count && examine_live(&exam, &error) == 0;
	machine_clear(&exam.machine);
	findings_sort(&here->findings);
	return has_looked;
}

static int refuse_together(const struct arguments *arguments, const char *one, const char *other,
			   struct error *error)
{
	if (arguments_flag(arguments, one) && arguments_flag(arguments, other))
		return error_set(error, -EINVAL, "--%s cannot be used with --%s", one, other);
	return 0;
}

static int read_scope(struct exam *exam, const struct arguments *arguments, struct error *error)
{
	static const char *const rivals[][2] = {
		{ "topology", "sysfs" }, { "topology", "only" }, { "topology", "watch" },
		{ "sysfs", "only" },	 { "sysfs", "watch" },	 { "sysfs", "expect" },
	};
	const char *only = arguments_flag(arguments, "only");
	bool is_fabric = false;
	struct error reason;

	for (size_t i = 0; i < ARRAY_SIZE(rivals); i++)
		if (refuse_together(arguments, rivals[i][0], rivals[i][1], error))
			return -EINVAL;
	if (only && parse_either(only, "host", "fabric", &is_fabric, &reason))
		return error_set(error, -EINVAL, "--only: %s", reason.text);
	exam->covers_host = !is_fabric;
	exam->covers_fabric = !only || is_fabric;
	if (!exam->covers_fabric && arguments_flag(arguments, "expect"))
		return error_set(error, -EINVAL, "--expect cannot be used with --only host");
	return 0;
}

static int read_options(struct exam *exam, const struct arguments *arguments, struct error *error)
{
	const char *names = arguments_flag(arguments, "node-name-map");
	const char *plan = arguments_flag(arguments, "expect");
	int result = read_scope(exam, arguments, error);

	exam->is_verbose = arguments_flag(arguments, "verbose");
	exam->watch = DEFAULT_WATCH;
	if (!result)
		result = arguments_time(arguments, "watch", NS_PER_MS, LONGEST_WATCH, &exam->watch,
					error);
	if (!result)
		result = arguments_number(arguments, "m-key", 0, UINT64_MAX,
					  &exam->mad_options.m_key, error);
	if (!result && names)
		result = node_names_load(&exam->names, names, error);
	if (!result && plan)
		result = survey_load(&exam->plan, plan, error);
	if (!result && plan)
		node_names_apply(&exam->names, &exam->plan);
	return result ? -EINVAL : 0;
}

int doctor_examine(const struct arguments *arguments, struct findings *findings,
		   struct error *error)
{
	const char *topology = arguments_flag(arguments, "topology");
	const char *tree = arguments_flag(arguments, "sysfs");
	struct exam exam = { .findings = findings };
	int result = read_options(&exam, arguments, error);

	if (!result && topology)
		result = examine_file(&exam, topology, error);
	else if (!result && tree)
		result = examine_saved_tree(&exam, tree, error);
	else if (!result)
		result = examine_this_host(&exam, error);
	survey_clear(&exam.plan);
	node_names_clear(&exam.names);
	return result;
}
