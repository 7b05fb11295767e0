/* SPDX-License-Identifier: BSD-2-Clause */
/* One run: the virtual clock, and the books. */
#include "sim/run.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "sim/connection.h"

#define PACKETS_PER_PROGRESS 16384

/* Well before picoseconds overflow. */
#define END_OF_TIME (100ULL * 24 * 3600 * NS_PER_SECOND)

/* So that the senders' chances are not those of the permutation or of the marks. */
#define SOURCE_SEED_SALT 0x5eed5eed5eed5eedULL

void run_note_packet(struct run *run, uint32_t flow, uint32_t payload, uint32_t wire_bytes)
{
	struct run_result *result = run->result;
	uint64_t now = model_now(run->model);

	/* What arrives at the first instant took its time on the link before that. */
	if (!result->bytes)
		run->steady.start = now;
	else if (!run->steady.end && now > run->steady.start)
		run->steady.wire_bytes += wire_bytes;
	run->wire_bytes += wire_bytes;
	result->bytes += payload;
	result->flows[flow].delivered += payload;
	timeline_add(&result->deliveries, now, payload);
}

void run_note_message(struct run *run, uint32_t number, uint64_t due)
{
	const struct flow *flow = &run->workload->flows[number];
	struct run_result *result = run->result;
	uint64_t now = model_now(run->model);

	histogram_add(result->latencies, now - MIN(due, now));
	result->summary.end = MAX(result->summary.end, now);
	if (result->flows[number].delivered == flow->size && !result->flows[number].error) {
		result->flows[number].end = now;
		result->finished_flows++;
	}
	if (flow->feeds != NO_FLOW)
		sources_feed(run, flow->feeds);
}

void run_fail_flow(struct run *run, uint32_t flow, const char *why)
{
	struct run_result *result = run->result;

	if (flow_is_over(run, flow))
		return;
	result->flows[flow].error = xstrdup(why);
	result->flows[flow].end = model_now(run->model);
	result->summary.end = MAX(result->summary.end, result->flows[flow].end);
	result->failed_flows++;
}

void run_note_sender_done(struct run *run)
{
	if (!run->steady.end)
		run->steady.end = MAX(model_now(run->model), 1);
}

static void report_progress(const struct run *run, double total_bytes)
{
	const struct simulation *simulation = run->simulation;
	double share = MAX((double)run->result->bytes / total_bytes,
			   (double)run->timers.now / (double)run->options->duration);

	simulation->progress(simulation->context,
			     ((double)simulation->sweep_count + share) /
				     (double)MAX(run->options->load_count, 1),
			     model_now(run->model));
}

/* False if the run cannot go on. A lifetime breaks a deadlock in the end, by discarding packets. */
static bool note_deadlock(struct run *run)
{
	struct run_result *result = run->result;

	if (!result->deadlock) {
		result->deadlock_length = model_find_deadlock(run->model, &result->deadlock);
		result->deadlock_time = model_now(run->model);
	}
	if (run->options->hoq_life <= PORT_HOQ_LIFE_MAX)
		return true;
	result->summary.end = MAX(result->summary.end, result->deadlock_time);
	return false;
}

static void run_clock(struct run *run)
{
	struct run_result *result = run->result;
	uint64_t limit = MIN(run->options->duration, END_OF_TIME);
	uint64_t next_report = PACKETS_PER_PROGRESS;
	double total_bytes = 0;

	for (size_t i = 0; i < run->workload->flow_count; i++)
		total_bytes += (double)run->workload->flows[i].size;

	while (result->finished_flows + result->failed_flows < run->workload->flow_count) {
		uint64_t next =
			MIN(model_next_event(run->model), timers_next_deadline(&run->timers));

		if ((unlikely(model_is_stuck(run->model)) && !note_deadlock(run)) ||
		    next == TIME_NEVER)
			return;
		if (next > limit) {
			model_advance(run->model, limit);
			result->summary.end = MAX(result->summary.end, limit * PS_PER_NS);
			result->ran_out_of_time = true;
			return;
		}
		run->timers.now = next;
		model_advance(run->model, next);
		timers_advance(&run->timers, next);
		if (unlikely(result->packets >= next_report) && run->simulation->progress) {
			next_report = result->packets + PACKETS_PER_PROGRESS;
			report_progress(run, total_bytes);
		}
	}
}

static void collect_link(void *context, struct port *port)
{
	struct run *run = context;
	struct run_result *result = run->result;
	struct model_usage usage = model_port_usage(run->model, port);

	if (!usage.packets && !usage.wait_time)
		return;
	result->busiest = grow_array(result->busiest, result->link_count, &run->link_capacity,
				     sizeof(struct link_result));
	result->busiest[result->link_count++] = (struct link_result){ port, usage };
	result->waiting_count += usage.wait_time > 0;
	result->packet_hops += usage.packets;
	result->marks += usage.marks;
	result->pauses += usage.pauses;
}

/* The larger amount first, and of equal ones that of the earlier port. */
static int compare_links(const struct link_result *one, uint64_t its_amount,
			 const struct link_result *other, uint64_t other_amount)
{
	if (its_amount != other_amount)
		return its_amount > other_amount ? -1 : 1;
	if (one->port->node != other->port->node)
		return one->port->node->index < other->port->node->index ? -1 : 1;
	return one->port->number - other->port->number;
}

static int compare_busy_times(const void *left, const void *right)
{
	const struct link_result *one = left;
	const struct link_result *other = right;

	return compare_links(one, one->usage.busy_time, other, other->usage.busy_time);
}

static int compare_wait_times(const void *left, const void *right)
{
	const struct link_result *one = left;
	const struct link_result *other = right;

	return compare_links(one, one->usage.wait_time, other, other->usage.wait_time);
}

static void collect_links(struct run *run)
{
	struct run_result *result = run->result;

	network_visit_ports(run->simulation->network, collect_link, run);
	if (!result->link_count)
		return;
	result->most_waiting = xcalloc(result->link_count, sizeof(struct link_result));
	memcpy(result->most_waiting, result->busiest,
	       result->link_count * sizeof(struct link_result));
	qsort(result->busiest, result->link_count, sizeof(struct link_result), compare_busy_times);
	qsort(result->most_waiting, result->link_count, sizeof(struct link_result),
	      compare_wait_times);
}

static double share_of_senders(const struct run *run, uint64_t wire_bytes, uint64_t time)
{
	return gigabits_per_second(wire_bytes, time) * NS_PER_SECOND / run->sender_rate;
}

/*
 * Flows that are too short to have a steady state are taken whole. Their time holds no packet, or
 * so few that they seem to be more than the links carry.
 */
static double accepted_load(const struct run *run)
{
	uint64_t end = run->result->summary.end;
	double steady = share_of_senders(run, run->steady.wire_bytes,
					 (run->steady.end ?: end) - run->steady.start);

	return steady > 0 && steady <= 1 ? steady : share_of_senders(run, run->wire_bytes, end);
}

static void summarise(struct run *run)
{
	struct run_result *result = run->result;
	const struct histogram *latencies = result->latencies;

	for (size_t i = 0; i < run->workload->flow_count; i++)
		if (!flow_is_over(run, i))
			result->flows[i].end = result->summary.end;
	result->notices = run->counters.congestion_notices;
	result->summary.throughput = gigabits_per_second(result->bytes, result->summary.end);
	result->summary.accepted_load = accepted_load(run);
	result->summary.latency = (struct latency_summary){
		.least = latencies->least,
		.mean = (uint64_t)(latencies->sum / (double)MAX(latencies->count, 1)),
		.p50 = histogram_percentile(latencies, 0.5),
		.p99 = histogram_percentile(latencies, 0.99),
		.most = latencies->most,
	};
	collect_links(run);
}

static void run_once(struct simulation *simulation, double load)
{
	struct run run = {
		.simulation = simulation,
		.options = simulation->options,
		.workload = simulation->workload,
		.result = &simulation->last,
		.fabric = simulation->network->fabric,
		.random = { simulation->options->fabric.seed ^ SOURCE_SEED_SALT },
	};
	struct model_hooks hooks = wire_hooks;

	*run.result = (struct run_result){
		.summary.load = load,
		.flows = xcalloc(run.workload->flow_count, sizeof(struct flow_result)),
		.latencies = xcalloc(1, sizeof(struct histogram)),
	};
	for (size_t i = 0; i < run.workload->flow_count; i++)
		run.result->flows[i].start = TIME_NEVER;
	hooks.context = &run;
	run.model = model_create(run.fabric, &run.options->model, &hooks);
	connections_init(&run);
	sources_start(&run);

	run_clock(&run);
	summarise(&run);

	model_destroy(run.model);
	sources_destroy(&run);
	connections_destroy(&run);
	timers_destroy(&run.timers);
}

void simulation_run(struct simulation *simulation)
{
	const struct sim_options *options = simulation->options;

	do {
		simulation_clear(simulation);
		network_restore_faults(simulation->network);
		run_once(simulation,
			 options->load_count ? options->loads[simulation->sweep_count] : 0);
		simulation->sweep[simulation->sweep_count++] = simulation->last.summary;
	} while (simulation->sweep_count < options->load_count && run_succeeded(simulation));
}

void simulation_clear(struct simulation *simulation)
{
	struct run_result *result = &simulation->last;

	for (size_t i = 0; result->failed_flows && i < simulation->workload->flow_count; i++)
		free(result->flows[i].error);
	free(result->flows);
	free(result->latencies);
	free(result->busiest);
	free(result->most_waiting);
	free(result->deadlock);
	*result = (struct run_result){ 0 };
}
