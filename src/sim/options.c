/* SPDX-License-Identifier: BSD-2-Clause */
#include "sim/options.h"

#include <stdlib.h>
#include <string.h>

#include "adapter/limits.h"
#include "base/alloc.h"
#include "base/choice.h"
#include "base/units.h"
#include "sim/values.h"
#include "transport/congestion.h"

#define DEFAULT_SIZE (1 << 20)
#define DEFAULT_PINGPONG_SIZE 8
#define DEFAULT_SLACK 1024
#define DEFAULT_WEIGHT 64
#define DEFAULT_LOOKUP_NS 30
#define DEFAULT_ACK_TIMEOUT (67 * NS_PER_MS)
#define DEFAULT_THRESHOLD 8
#define DEFAULT_MARKING_RATE 1
#define DEFAULT_TOP 8

#define MAX_REPEATS 1000000
#define MAX_BUFFER (1U << 30)
#define MAX_DELAY NS_PER_SECOND
#define MAX_THRESHOLD 15

/* When an option means anything. One that would not is refused rather than ignored. */
enum scope {
	FOR_PATTERNS = 1 << 0,
	FOR_STREAMS = 1 << 1,
	FOR_ROUNDS = 1 << 2,
	FOR_IB = 1 << 3,
	FOR_ROCE = 1 << 4,
	FOR_LANES = 1 << 5,
	FOR_CC = 1 << 6,
	FOR_ONE_TRAFFIC = 1 << 7,
};

static const char *const pattern_names[] = {
	[PATTERN_UNIFORM] = "uniform",
	[PATTERN_PINGPONG] = "pingpong",
	[PATTERN_PERMUTATION] = "permutation",
	[PATTERN_INCAST] = "incast",
	[PATTERN_ALLTOALL] = "alltoall",
	[PATTERN_ALLREDUCE] = "allreduce",
	NULL,
};

static const char *const switching_names[] = {
	[SWITCHING_VIRTUAL_CUT_THROUGH] = "virtual-cut-through",
	[SWITCHING_STORE_AND_FORWARD] = "store-and-forward",
	[SWITCHING_WORMHOLE] = "cut-through",
	[SWITCHING_CIRCUIT] = "circuit",
	NULL,
};

const char *pattern_name(enum pattern pattern)
{
	return pattern_names[pattern] ?: "file";
}

const char *switching_name(enum switching switching)
{
	return switching_names[switching];
}

static int set_pattern(struct sim_options *options, const char *value, struct error *error)
{
	int pattern = parse_choice(value, pattern_names, error);

	if (pattern < 0 && !strpbrk(value, "./"))
		return pattern;
	options->pattern = pattern < 0 ? PATTERN_FILE : pattern;
	if (pattern < 0)
		options->flow_file = value;
	return 0;
}

static int set_flows(struct sim_options *options, const char *value, struct error *error)
{
	options->flow_file = value;
	return 0;
}

static int set_size(struct sim_options *options, const char *value, struct error *error)
{
	return parse_size_between(value, 1, SIM_MAX_FLOW_BYTES, &options->size, error);
}

static int set_message_size(struct sim_options *options, const char *value, struct error *error)
{
	return parse_size_between(value, 1, ADAPTER_MAX_MESSAGE, &options->message_size, error);
}

static int set_load(struct sim_options *options, const char *value, struct error *error)
{
	return parse_loads(value, options->loads, &options->load_count, error);
}

static int set_repeat(struct sim_options *options, const char *value, struct error *error)
{
	return parse_count(value, 1, MAX_REPEATS, &options->repeats, error);
}

static int set_duration(struct sim_options *options, const char *value, struct error *error)
{
	return parse_time(value, SIM_MAX_TIME, &options->duration, error);
}

static int set_hosts(struct sim_options *options, const char *value, struct error *error)
{
	return parse_count(value, 2, UINT32_MAX, &options->host_limit, error);
}

static int set_ports(struct sim_options *options, const char *value, struct error *error)
{
	return parse_either(value, "first", "all", &options->every_port, error);
}

static int set_seed(struct sim_options *options, const char *value, struct error *error)
{
	return parse_number(value, INT64_MAX, &options->fabric.seed, error);
}

static int set_link_layer(struct sim_options *options, const char *value, struct error *error)
{
	bool is_roce = false;
	int result = parse_either(value, "ib", "roce", &is_roce, error);

	options->fabric.link_layers = is_roce ? FABRIC_ROCE : FABRIC_IB;
	return result;
}

static int set_speed(struct sim_options *options, const char *value, struct error *error)
{
	options->fabric.speed = value;
	return 0;
}

static int set_link(struct sim_options *options, const char *value, struct error *error)
{
	options->link_changes[options->link_change_count++] = value;
	return 0;
}

static int set_fail(struct sim_options *options, const char *value, struct error *error)
{
	options->failures[options->failure_count++] = value;
	return 0;
}

static int set_routes(struct sim_options *options, const char *value, struct error *error)
{
	int origin = parse_choice(value, CHOICES("updown", "shortest"), NULL);

	options->routes = origin < 0 ? ROUTES_FILE : origin;
	options->route_file = origin < 0 ? value : NULL;
	return 0;
}

static int set_routing(struct sim_options *options, const char *value, struct error *error)
{
	return parse_either(value, "table", "source", &options->model.source_routed, error);
}

static int set_switching(struct sim_options *options, const char *value, struct error *error)
{
	int mode = parse_choice(strcasecmp(value, "wormhole") ? value : "cut-through",
				switching_names, error);

	options->model.switching = MAX(mode, 0);
	return MIN(mode, 0);
}

static int set_input_queues(struct sim_options *options, const char *value, struct error *error)
{
	return parse_either(value, "voq", "fifo", &options->model.one_fifo, error);
}

static int set_buffer(struct sim_options *options, const char *value, struct error *error)
{
	uint64_t bytes = 0;
	int result = parse_size_between(value, 1, MAX_BUFFER, &bytes, error);

	options->model.buffer = bytes;
	options->model.ethernet.buffer = bytes;
	return result;
}

static int set_cable_delay(struct sim_options *options, const char *value, struct error *error)
{
	return parse_time(value, MAX_DELAY, &options->model.cable_delay, error);
}

static int set_switch_latency(struct sim_options *options, const char *value, struct error *error)
{
	return parse_time(value, MAX_DELAY, &options->model.switch_latency, error);
}

static int set_lookup_time(struct sim_options *options, const char *value, struct error *error)
{
	options->has_lookup_time = true;
	return parse_time(value, MAX_DELAY, &options->lookup_time, error);
}

static int set_ack_timeout(struct sim_options *options, const char *value, struct error *error)
{
	return parse_time(value, SIM_MAX_TIME, &options->ack_timeout, error);
}

static int set_sl(struct sim_options *options, const char *value, struct error *error)
{
	return parse_byte(value, 0, IB_SERVICE_LEVELS - 1, &options->sl, error);
}

static int set_sl2vl(struct sim_options *options, const char *value, struct error *error)
{
	options->has_sl_to_vl = true;
	return parse_sl_to_vl(value, &options->sl_to_vl, error);
}

static int set_vlarb_low(struct sim_options *options, const char *value, struct error *error)
{
	return parse_arbitration(value, &options->arbitration[ARBITRATION_LOW], error);
}

static int set_vlarb_high(struct sim_options *options, const char *value, struct error *error)
{
	return parse_arbitration(value, &options->arbitration[ARBITRATION_HIGH], error);
}

static int set_high_limit(struct sim_options *options, const char *value, struct error *error)
{
	return parse_byte(value, 0, UINT8_MAX, &options->high_limit, error);
}

static int set_hoq_life(struct sim_options *options, const char *value, struct error *error)
{
	uint64_t time;

	if (parse_time(value, TIMER_UNIT_NS << PORT_HOQ_LIFE_MAX, &time, error))
		return -EINVAL;
	options->hoq_life = timer_exponent(time);
	return 0;
}

static int set_cc(struct sim_options *options, const char *value, struct error *error)
{
	return parse_either(value, "off", "on", &options->congestion_control, error);
}

static int set_cc_threshold(struct sim_options *options, const char *value, struct error *error)
{
	return parse_byte(value, 1, MAX_THRESHOLD, &options->marking.threshold, error);
}

static int set_cc_marking_rate(struct sim_options *options, const char *value, struct error *error)
{
	uint64_t rate = 0;
	int result = parse_number(value, UINT16_MAX, &rate, error);

	options->marking.rate = rate;
	return result;
}

static int set_cc_increase(struct sim_options *options, const char *value, struct error *error)
{
	return parse_byte(value, 1, UINT8_MAX, &options->cc_increase, error);
}

static int set_cc_timer(struct sim_options *options, const char *value, struct error *error)
{
	return parse_time(value, (uint64_t)UINT16_MAX * CONGESTION_TICK_NS, &options->cc_timer,
			  error);
}

static int set_pfc(struct sim_options *options, const char *value, struct error *error)
{
	return parse_either(value, "off", "on", &options->model.ethernet.pfc, error);
}

static int set_ecn(struct sim_options *options, const char *value, struct error *error)
{
	struct words parts = words_split(value, ", ");
	uint64_t least = 0;
	uint64_t most = 0;
	int result = 0;

	if (parts.count != 3)
		result = error_set(error, -EINVAL, "give MIN,MAX,CHANCE, such as 32K,512K,0.1");
	else if (parse_size_between(parts.items[0], 0, MAX_BUFFER, &least, error) ||
		 parse_size_between(parts.items[1], MAX(least, 1), MAX_BUFFER, &most, error) ||
		 parse_probability(parts.items[2], &options->model.ethernet.ecn_probability, error))
		result = -EINVAL;
	options->model.ethernet.ecn_min = least;
	options->model.ethernet.ecn_max = most;
	words_clear(&parts);
	return result;
}

static int set_top(struct sim_options *options, const char *value, struct error *error)
{
	return parse_count(value, 1, UINT32_MAX, &options->top, error);
}

static const struct setting {
	struct flag flag;
	int (*set)(struct sim_options *options, const char *value, struct error *error);
	unsigned int scope;
} settings_table[] = {
	{ { "pattern", "NAME",
	    "uniform (default), pingpong, permutation, incast, alltoall, allreduce" },
	  set_pattern,
	  FOR_ONE_TRAFFIC },
	{ { "flows", "FILE", "a file of flows instead: SOURCE DESTINATION [SIZE] [KEY=VALUE...]" },
	  set_flows },
	{ { "size", "BYTES", "of each flow (default 1M; 8 for pingpong)" }, set_size },
	{ { "message-size", "BYTES", "cuts flows into messages (default 4K if uniform or loaded)" },
	  set_message_size,
	  FOR_STREAMS },
	{ { "load", "LOAD", "share of each sender's link: 0.5, or a sweep such as 0.1:1:0.1" },
	  set_load,
	  FOR_STREAMS },
	{ { "repeat", "N", "rounds of pingpong or allreduce (default 1)" },
	  set_repeat,
	  FOR_ROUNDS },
	{ { "duration", "TIME", "stops at this virtual time" }, set_duration },
	{ { "hosts", "N", "only the first N take part" }, set_hosts, FOR_PATTERNS },
	{ { "ports", "first|all", "which of a host's ports take part (default first)" },
	  set_ports,
	  FOR_PATTERNS },
	{ { "seed", "N", "for all that is random (default 0)" }, set_seed },
	{ { "link-layer", "ib|roce", "(default ib)" }, set_link_layer },
	{ { "speed", "SPEED", "of every link, sdr to xdr (default hdr, or the file's)" },
	  set_speed },
	{ { "link", "'PORT KEY=VALUE'", "changes a cable, as \"softib link\" does; repeatable" },
	  set_link },
	{ { "fail", "NODE[:PORT]", "takes a link or a whole node down; repeatable" }, set_fail },
	{ { "routes", "ROUTES", "updown (the built-in SM, default), shortest, or OpenSM's dump" },
	  set_routes,
	  FOR_IB },
	{ { "routing", "table|source",
	    "who knows the route: the switches (default), or the sender" },
	  set_routing },
	{ { "switching", "MODE",
	    "virtual-cut-through (default), store-and-forward, cut-through, circuit" },
	  set_switching },
	{ { "input-queues", "voq|fifo", "one for each output (default), or one FIFO" },
	  set_input_queues,
	  FOR_LANES },
	{ { "buffer", "BYTES",
	    "for each lane of an input (default 64K; roce 512K; cut-through 1K)" },
	  set_buffer },
	{ { "cable-delay", "TIME", "of each cable, one way (default 10ns)" }, set_cable_delay },
	{ { "switch-latency", "TIME", "from port to port (default 130ns)" }, set_switch_latency },
	{ { "lookup-time", "TIME", "the part of it that source routing saves (default 30ns)" },
	  set_lookup_time },
	{ { "ack-timeout", "TIME", "before lost packets are sent again (default 67ms)" },
	  set_ack_timeout },
	{ { "sl", "N", "the service level of flows (default 0)" }, set_sl },
	{ { "sl2vl", "VL,VL...", "the lane of each SL (default 0,1,2,3,4,5,6,7,0,1...)" },
	  set_sl2vl,
	  FOR_IB | FOR_LANES },
	{ { "vlarb-low", "VL:WEIGHT...", "the low-priority table (default: all lanes alike)" },
	  set_vlarb_low,
	  FOR_LANES },
	{ { "vlarb-high", "VL:WEIGHT...", "the high-priority table (default: empty)" },
	  set_vlarb_high,
	  FOR_LANES },
	{ { "high-limit", "N", "4K units for it between low turns; 255 is no limit (default 0)" },
	  set_high_limit,
	  FOR_LANES },
	{ { "hoq-life", "TIME", "switches discard a queue's head after this (default: never)" },
	  set_hoq_life },
	{ { "cc", "on|off", "congestion control: FECN and BECN, or DCQCN (default off)" }, set_cc },
	{ { "cc-threshold", "N", "how early switches mark, 1 to 15 (default 8)" },
	  set_cc_threshold,
	  FOR_IB | FOR_CC },
	{ { "cc-marking-rate", "N", "mean packets between two marks (default 1)" },
	  set_cc_marking_rate,
	  FOR_IB | FOR_CC },
	{ { "cc-increase", "N", "steps up the table for each BECN (default 1)" },
	  set_cc_increase,
	  FOR_IB | FOR_CC },
	{ { "cc-timer", "TIME", "between steps down it (default: 128 packets' time)" },
	  set_cc_timer,
	  FOR_IB | FOR_CC },
	{ { "pfc", "on|off", "without it RoCE loses what overflows (default on)" },
	  set_pfc,
	  FOR_ROCE },
	{ { "ecn", "MIN,MAX,CHANCE", "how RoCE switches mark (default 32K,512K,0.1)" },
	  set_ecn,
	  FOR_ROCE | FOR_CC },
	{ { "top", "N", "how many flows and links to list (default 8)" }, set_top },
};

struct flag sim_nth_option(size_t index)
{
	return index < ARRAY_SIZE(settings_table) ? settings_table[index].flag : (struct flag){ 0 };
}

static const struct setting *find_setting(const char *text)
{
	size_t length = strcspn(text, "=");

	for (size_t i = 0; text[length] && i < ARRAY_SIZE(settings_table); i++)
		if (!strncmp(settings_table[i].flag.name, text, length) &&
		    !settings_table[i].flag.name[length])
			return &settings_table[i];
	return NULL;
}

static bool holds_links(const struct sim_options *options)
{
	return options->model.switching == SWITCHING_WORMHOLE ||
	       options->model.switching == SWITCHING_CIRCUIT;
}

/* Why an option of @scope would mean nothing, or NULL. */
static const char *objection(const struct sim_options *options, unsigned int scope)
{
	bool has_rounds =
		options->pattern == PATTERN_PINGPONG || options->pattern == PATTERN_ALLREDUCE;

	if ((scope & FOR_PATTERNS && options->flow_file) ||
	    (scope & FOR_ONE_TRAFFIC && options->flow_file && options->pattern != PATTERN_FILE))
		return "does not go with a file of flows";
	if (scope & FOR_STREAMS && has_rounds)
		return "does not go with pingpong or allreduce, in which each message waits for "
		       "another";
	if (scope & FOR_ROUNDS && !has_rounds)
		return "is for pingpong and allreduce; otherwise raise --size";
	if (scope & FOR_IB && sim_is_roce(options))
		return "is for InfiniBand, not for --link-layer roce";
	if (scope & FOR_ROCE && !sim_is_roce(options))
		return "needs --link-layer roce";
	if (scope & FOR_LANES && holds_links(options))
		return "does not go with cut-through or circuit switching, which have no lanes";
	if (scope & FOR_CC && !options->congestion_control)
		return "needs --cc on";
	return NULL;
}

/* Fills in the defaults that depend on other options. */
static int settle(struct sim_options *options, struct error *error)
{
	struct model_options *model = &options->model;
	bool is_wormhole = model->switching == SWITCHING_WORMHOLE;

	if (holds_links(options) && (sim_is_roce(options) || options->congestion_control))
		return error_set(error, -EINVAL,
				 "--switching %s does not go with %s; use virtual-cut-through",
				 switching_name(model->switching),
				 sim_is_roce(options) ? "--link-layer roce" : "--cc on");
	if (options->flow_file)
		options->pattern = PATTERN_FILE;
	if (!model->buffer)
		model->buffer = is_wormhole ? DEFAULT_SLACK : model_default_options.buffer;
	if (!is_wormhole && model->buffer < MODEL_MIN_BUFFER)
		return error_set(error, -EINVAL,
				 "--buffer must hold a whole packet, %d bytes, except with "
				 "--switching cut-through",
				 MODEL_MIN_BUFFER);
	if (model->source_routed)
		model->switch_latency -= MIN(options->lookup_time, model->switch_latency);
	if (!options->congestion_control)
		model->ethernet.ecn_max = 0;
	if (!options->size)
		options->size =
			options->pattern == PATTERN_PINGPONG ? DEFAULT_PINGPONG_SIZE : DEFAULT_SIZE;
	model->seed = options->fabric.seed;
	return 0;
}

static void set_defaults(struct sim_options *options, int setting_count)
{
	*options = (struct sim_options){
		.fabric.link_layers = FABRIC_IB,
		.model = model_default_options,
		.repeats = 1,
		.host_limit = UINT64_MAX,
		.duration = TIME_NEVER,
		.link_changes = xcalloc(setting_count, sizeof(char *)),
		.failures = xcalloc(setting_count, sizeof(char *)),
		.lookup_time = DEFAULT_LOOKUP_NS,
		.ack_timeout = DEFAULT_ACK_TIMEOUT,
		.hoq_life = PORT_HOQ_LIFE_ENDLESS,
		.marking = { .threshold = DEFAULT_THRESHOLD, .rate = DEFAULT_MARKING_RATE },
		.top = DEFAULT_TOP,
	};
	options->model.buffer = 0;
	for (size_t sl = 0; sl < IB_SERVICE_LEVELS; sl++)
		options->sl_to_vl.vl[sl] = sl % PORT_DATA_VLS;
	for (size_t lane = 0; lane < PORT_DATA_VLS; lane++) {
		options->arbitration[ARBITRATION_LOW].entries[lane].vl = lane;
		options->arbitration[ARBITRATION_LOW].entries[lane].weight = DEFAULT_WEIGHT;
	}
}

int sim_options_parse(struct sim_options *options, char *const settings[], int count,
		      struct error *error)
{
	struct error why;

	set_defaults(options, count);
	for (int i = 0; i < count; i++) {
		const struct setting *setting = find_setting(settings[i]);

		if (!setting)
			return error_set(error, -EINVAL, "there is no option --%s", settings[i]);
		if (setting->set(options, strchr(settings[i], '=') + 1, &why))
			return error_set(error, -EINVAL, "--%s: %s", setting->flag.name, why.text);
	}
	for (int i = 0; i < count; i++) {
		const struct setting *setting = find_setting(settings[i]);
		const char *reason = objection(options, setting->scope);

		if (reason)
			return error_set(error, -EINVAL, "--%s %s", setting->flag.name, reason);
	}
	return settle(options, error);
}

void sim_options_clear(struct sim_options *options)
{
	free(options->link_changes);
	free(options->failures);
}
