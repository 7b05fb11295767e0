/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulator's readers and its books. tests/cli/sim.bats holds its results against theory. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "fabric/switch.h"
#include "fabric_rig.h"
#include "sim/router.h"
#include "sim_rig.h"

static int read_flows(struct sim_rig *rig, const char *text)
{
	return sim_rig_read_flows(rig, text, strlen(text));
}

static void flows_read_alike_however_they_are_saved(void **state)
{
	static const char *const files[] = {
		"node1 node2 64K start=5us sl=3\nnode3 node1\n",
		"\xef\xbb\xbf# flows\r\n\r\n  node1\tnode2   64KiB sl=3 start=5us # "
		"first\r\nnode3:1 node1",
		"node1,node2,65536,sl=3,start=5us\nnode3, node1,,\n,,,\n",
		"Source;Destination;Size;SL;Start;\n\"node1\";\"node2\";64K;3;5us;\nnode3;node1;;;;"
		"\n",
		"source\tsl\tsize\tstart\tdestination\nnode1\t3\t64K\t5us\tnode2\nnode3\t\t\t\tnode"
		"1\n",
		"sep=;\nnode1;node2;64K;start=5us;sl=3\n\"node3 softib0\" node1\n",
		"source=node1 destination=node2 size=64K start=5us sl=3\ndestination=node1 "
		"source=node3\n",
	};
	struct sim_rig rig;

	sim_rig_open(&rig, "star:3", "size=100");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const struct flow *flows;

		if (read_flows(&rig, files[i]))
			fail_msg("file %zu: %s", i, rig.error.text);
		flows = rig.workload.flows;
		assert_int_equal(rig.workload.flow_count, 2);
		assert_true(flows[0].source == 0 && flows[0].destination == 1 &&
			    flows[0].size == 65536);
		assert_true(flows[0].start == 5000 && flows[0].sl == 3);
		assert_true(flows[1].source == 2 && flows[1].destination == 0 &&
			    flows[1].size == 100);
		assert_true(flows[1].start == 0 && flows[1].sl == 0);
	}
	sim_rig_close(&rig);
}

static void a_wrong_flow_is_named_with_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "# nothing\n", "flows holds no flows" },
		{ "node1 node2\nnode1\n", "flows:2: a flow is SOURCE DESTINATION" },
		{ "node1 nod2", "did you mean node2?" },
		{ "node1 sw1", "is a switch" },
		{ "node1 sw1:1", "not a port of a host" },
		{ "node1 node1", "to itself" },
		{ "node1 node2|node1", "to itself" },
		{ "node1 node2 1M 5us", "one word too many" },
		{ "node1,node2,1,000", "one word too many" },
		{ "source,destination,size,sl\nnode1,node2,\"1,000\"", "\"1,000\" is not a size" },
		{ "source;destination;size;sl\nnode1;node2; \"1;2\"", "\"1;2\" is not a size" },
		{ "node1 node2 \"1,000\"", "\"1,000\" is not a size" },
		{ "node1 elsewhere", "no node \"elsewhere\"; the first host is node1" },
		{ "node1 node2 1M size=2M", "given twice" },
		{ "node1 node2 begin=1us", "is not source, destination, size, start" },
		{ "node1;node2;65.536", "not a whole number of bytes" },
		{ "node1,node2,#REF!", "is not a size" },
		{ "node1 node2 sl=16", "the limit is 15" },
		{ "node1 node2 route=2", "needs --routing source" },
		{ "source,destination,colour", "\"colour\" is not source, " },
	};
	struct sim_rig rig;

	sim_rig_open(&rig, "star:3", "");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(read_flows(&rig, cases[i][0]), -EINVAL);
		assert_contains(rig.error.text, cases[i][1]);
	}
	sim_rig_close(&rig);
}

static int load_routes(struct sim_rig *rig, const char *heading, const char *entries)
{
	const struct node *node = fabric_find_port(rig->network.fabric, "sw1:1", NULL)->node;
	char *text = xasprintf("$ cat dump\r\n%s0x%016" PRIx64 " (sw1):\r\n%s", heading, node->guid,
			       entries);
	int result = network_load_routes(&rig->network, "dump", text, strlen(text), &rig->error);

	free(text);
	return result;
}

static void dumps_are_renumbered_to_the_fabric(void **state)
{
	static const char *const dumps[][2] = {
		{ "Unicast lids [0-99] of switch Lid 7 guid ",
		  "0x0007 000 # Switch\n0x0020 002 # Channel Adapter\n0x0063 001 # Channel "
		  "Adapter\n99 lids dumped\n" },
		{ "Unicast lids [0x0-0x63] of switch DR path slid 0; dlid 0; 0,1 guid ",
		  "  Lid  Out   Destination\n       Port     Info\n0x0001 255 : (illegal "
		  "port)\n0x0020 002 : (CA)\n"
		  "0x0063 001 : (CA)\nMulticast mlids [0xc000-0xc3ff] of switch\n0xc000      x "
		  "x\n" },
		{ "dump_ucast_routes: Switch ",
		  "LID    : Port : Hops : Optimal\n0x0002 : UNREACHABLE\n0x0020 : 002  : 01   : "
		  "yes\n0x0063 : 001  : 01   : yes\n" },
	};
	struct sim_rig rig;

	for (size_t i = 0; i < ARRAY_SIZE(dumps); i++) {
		const struct run_result *result;

		sim_rig_open(&rig, "star:3", "size=1K");
		assert_int_equal(load_routes(&rig, dumps[i][0], dumps[i][1]), 0);
		assert_int_equal(read_flows(&rig, "node1 node2\nnode1 node3"), 0);
		result = sim_rig_run(&rig);
		assert_int_equal(result->flows[0].delivered, 1024);
		assert_contains(result->flows[1].error, "has not put it in the table of sw1");
		sim_rig_close(&rig);
	}
}

static void a_wrong_dump_is_refused(void **state)
{
	static const char heading[] = "Unicast lids [0-9] of switch Lid 1 guid ";
	static const char *const cases[][2] = {
		{ "", "dump holds no forwarding tables" },
		{ "0x0001 200\n", "dump:3: sw1 has no port 200" },
		{ "0x0001\n", "not a LID and a port" },
		{ "0xffff 001\n", "not a LID and a port" },
		{ "0x0001 001\n0x0001 002\n", "LID 1 leads to both node1:1 and node2:1" },
		{ "Unicast lids [0-9] of switch Lid 2 guid 0x1234\n", "no switch with the GUID" },
	};
	struct sim_rig rig;

	sim_rig_open(&rig, "star:3", "");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(load_routes(&rig, heading, cases[i][0]), -EINVAL);
		assert_contains(rig.error.text, cases[i][1]);
	}
	sim_rig_close(&rig);
}

static void check_route(struct sim_rig *rig, struct link_model *model, uint32_t from, uint32_t to,
			const struct route *route)
{
	struct port *source = rig->workload.endpoints[from].port;
	struct ib_address address = address_between(source, rig->workload.endpoints[to].port, 0);
	struct model_link *links[FABRIC_MAX_HOPS + 1];
	struct fabric_path path;

	assert_int_equal(
		fabric_trace(rig->network.fabric, source, &address, IB_DEFAULT_PKEY, &path, NULL),
		0);
	model_route(model, path.hops, path.hop_count, links);
	assert_int_equal(route->hop_count, path.hop_count);
	assert_memory_equal(route->links, links, (path.hop_count + 1) * sizeof(links[0]));
}

static void the_router_agrees_with_the_fabric(void **state)
{
	static const char *const setups[][2] = {
		{ "fat-tree:4", "fail=sw9 link=sw1:4,mtu=1024" },
		{ "torus:4x3x1", "routes=shortest link=sw2:2,loss=0.001" },
		{ "dragonfly:2x2x1", "link-layer=roce" },
	};
	const struct model_hooks no_hooks = { 0 };
	struct sim_rig rig;

	for (size_t i = 0; i < ARRAY_SIZE(setups); i++) {
		struct link_model *model;
		struct sim_router *router;
		struct round_trip trip;

		sim_rig_open(&rig, setups[i][0], setups[i][1]);
		rig.options.size = 1;
		sim_rig_run(&rig);
		model = model_create(rig.network.fabric, &rig.options.model, &no_hooks);
		router = sim_router_create(&rig.simulation, model);
		for (uint32_t from = 0; from < rig.workload.endpoint_count; from++) {
			for (uint32_t to = 0; to < from; to++) {
				assert_int_equal(
					sim_router_find(router, from, to, 0, NULL, &trip, NULL), 0);
				check_route(&rig, model, from, to, &trip.routes[FORWARD]);
				check_route(&rig, model, to, from, &trip.routes[BACKWARD]);
			}
		}
		sim_router_destroy(router);
		model_destroy(model);
		sim_rig_close(&rig);
	}
}

#define PICK(random, ...)                                                                          \
	((const char *[]){ __VA_ARGS__ }[random_below(                                             \
		random, ARRAY_SIZE(((const char *[]){ __VA_ARGS__ })))])

static void every_byte_arrives_once(void **state)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		struct random random = { seed };
		const char *topology =
			PICK(&random, "star:5", "fat-tree:4", "leaf-spine:3x2x1", "torus:12x1x1");
		const char *traffic = PICK(
			&random, "pattern=uniform", "load=0.7 message-size=5000",
			"pattern=pingpong repeat=3", "pattern=incast message-size=700",
			"pattern=permutation load=0.3,1", "pattern=alltoall", "pattern=allreduce");
		const char *mode =
			PICK(&random, "switching=store-and-forward",
			     "switching=cut-through buffer=64 speed=sdr", "switching=circuit",
			     "input-queues=fifo buffer=5K", "cc=on cc-threshold=15 buffer=9K",
			     "link-layer=roce cc=on ecn=0,8K,1", "routing=source sl=3",
			     "cable-delay=20us");
		const char *fault = PICK(&random, "", "link=node2,width=1x", "link=node1,mtu=256",
					 "link=node1,drop=3");
		char *settings = xasprintf("seed=%" PRIu64 " size=%" PRIu64 " %s %s %s", seed,
					   1 + random_below(&random, 30000), traffic, mode, fault);
		const struct run_result *result;
		struct sim_rig rig;
		uint64_t bytes = 0;

		sim_rig_open(&rig, topology, settings);
		result = sim_rig_run(&rig);
		for (size_t i = 0; i < rig.workload.flow_count; i++)
			bytes += rig.workload.flows[i].size;
		if (result->finished_flows != rig.workload.flow_count || result->bytes != bytes ||
		    (result->drops + result->retransmissions && !strstr(fault, "drop")))
			fail_msg("%s %s", topology, settings);
		sim_rig_close(&rig);
		free(settings);
	}
}

/* However few packets arrive while all are sending, and however many of them at one instant. */
static void no_more_is_accepted_than_the_links_carry(void **state)
{
	static const char *const patterns[] = { "permutation", "alltoall", "allreduce" };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		for (unsigned int size = 100; size < 200000; size += size / 8) {
			char *settings = xasprintf("pattern=%s size=%u", patterns[i], size);
			struct sim_rig rig;
			double load;

			sim_rig_open(&rig, "star:5", settings);
			load = sim_rig_run(&rig)->summary.accepted_load;
			if (load <= 0 || load > 1.001)
				fail_msg("%s: %g", settings, load);
			sim_rig_close(&rig);
			free(settings);
		}
	}
}

static void each_run_of_a_sweep_has_the_faults(void **state)
{
	static const char *const setups[] = {
		"pattern=incast size=64K load=0.2,0.4,0.6 link=node2,drop=3",
		"pattern=incast size=64K load=0.2,0.4,0.6 link=node2,drop=3 link-layer=roce",
	};
	struct sim_rig rig;

	for (size_t i = 0; i < ARRAY_SIZE(setups); i++) {
		sim_rig_open(&rig, "star:2", setups[i]);
		assert_int_equal(sim_rig_run(&rig)->drops, 1);
		assert_int_equal(rig.simulation.sweep_count, 3);
		sim_rig_close(&rig);
	}
}

static void percentiles_are_near_the_true_ones(void **state)
{
	for (uint64_t unit = 1; unit < 1ULL << 50; unit = unit * 37 + 1) {
		struct histogram *histogram = xcalloc(1, sizeof(*histogram));

		assert_int_equal(histogram_percentile(histogram, 0.5), 0);
		for (uint64_t i = 1000; i > 0; i--)
			histogram_add(histogram, i * unit);
		assert_in_range(histogram_percentile(histogram, 0.5), 500 * unit - unit / 4,
				500 * unit + unit / 4);
		assert_in_range(histogram_percentile(histogram, 0.99), 990 * unit - unit / 2,
				990 * unit + unit / 2);
		histogram_add(histogram, UINT64_MAX);
		assert_int_equal(histogram_percentile(histogram, 1), UINT64_MAX);
		free(histogram);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(flows_read_alike_however_they_are_saved),
		cmocka_unit_test(a_wrong_flow_is_named_with_its_line),
		cmocka_unit_test(dumps_are_renumbered_to_the_fabric),
		cmocka_unit_test(a_wrong_dump_is_refused),
		cmocka_unit_test(the_router_agrees_with_the_fabric),
		cmocka_unit_test(every_byte_arrives_once),
		cmocka_unit_test(no_more_is_accepted_than_the_links_carry),
		cmocka_unit_test(each_run_of_a_sweep_has_the_faults),
		cmocka_unit_test(percentiles_are_near_the_true_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
