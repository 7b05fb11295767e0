/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands that a running fabric's daemon carries out. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/remote.h"
#include "cli/subcommands.h"

/* The daemon takes the subcommand's name, its words, and the names of the flags that were given. */
static int ask_and_print(struct remote *remote, const struct arguments *arguments,
			 struct error *error)
{
	const struct subcommand *subcommand = arguments->subcommand;
	const char **words = xcalloc(1 + arguments->count + MOST_FLAGS + 1, sizeof(*words));
	struct text output = { 0 };
	size_t count = 0;
	long result;

	words[count++] = subcommand->name;
	for (int i = 0; i < arguments->count; i++)
		words[count++] = arguments->words[i];
	for (size_t i = 0; i < MOST_FLAGS && subcommand->flags[i].name; i++)
		if (arguments_flag(arguments, subcommand->flags[i].name))
			words[count++] = subcommand->flags[i].name;

	result = remote_ask(remote, words, &output, error);
	if (!result && write_fully(STDOUT_FILENO, output.data, output.length))
		result = error_set(error, -EIO, "cannot write the output: %m");
	text_clear(&output);
	free(words);
	return result;
}

static bool changes_fabric(const struct subcommand *subcommand)
{
	return subcommand == &link_subcommand || subcommand == &node_subcommand ||
	       subcommand == &sm_subcommand || subcommand == &reset_subcommand;
}

/* Under --netns, a change is not in force until the interfaces have followed it. */
static int await_interfaces(struct remote *remote, struct error *error)
{
	long has_interfaces = remote_ask(remote, WORDS("follow-changes"), NULL, error);

	return has_interfaces > 0 ? remote_await_network(remote, NULL, NULL, error)
				  : has_interfaces;
}

static int forward(const struct arguments *arguments, struct error *error)
{
	struct remote remote;
	int status;

	remote_init(&remote, NULL);
	status = remote_connect(&remote, error) ?: ask_and_print(&remote, arguments, error);
	if (!status && arguments->subcommand == &sm_subcommand)
		status = remote_await_sm(&remote, error);
	if (!status && changes_fabric(arguments->subcommand))
		status = await_interfaces(&remote, error);
	if (!status && arguments_flag(arguments, "follow"))
		remote_await_end(&remote);
	remote_clear(&remote);
	return status;
}

const struct subcommand status_subcommand = {
	.name = "status",
	.usage = "[--json]",
	.summary = "Show ports, the subnet manager, programs and faults",
	.flags = { { "json", NULL, "everything, switches too, as one JSON object" } },
	.details = "Example:\n"
		   "  softib status --json | jq .faults\n",
	.run = forward,
};

const struct subcommand nodes_subcommand = {
	.name = "nodes",
	.usage = "",
	.summary = "List the hosts, one a line",
	.details = "Example:\n"
		   "  softib run -- mpirun -H \"$(softib nodes | paste -sd,)\" hostname\n",
	.run = forward,
};

const struct subcommand addr_subcommand = {
	.name = "addr",
	.usage = "NODE [--roce] [--all]",
	.summary = "Print a host's IP address, for rdma_cm",
	.details =
		"It is that of the first InfiniBand port, or of the first RoCE port if the host\n"
		"has no other.\n"
		"\n"
		"Example:\n"
		"  softib run --node node2 -- rping -c -C 3 -v -a \"$(softib addr node1)\"\n",
	.flags = { { "roce", NULL, "of its first RoCE port" },
		   { "all", NULL, "of each such port, one a line" } },
	.least_words = 1,
	.most_words = 1,
	.run = forward,
};

const struct subcommand log_subcommand = {
	.name = "log",
	.usage = "[--follow] [--json]",
	.summary = "Show what failed and why, and what changed",
	.flags = { { "follow", NULL, "go on printing until the fabric goes down", 'f' },
		   { "json", NULL, "one JSON object a line" } },
	.details = "Example:\n"
		   "  softib log --follow\n",
	.run = forward,
};

const struct subcommand link_subcommand = {
	.name = "link",
	.usage = "NODE[:PORT] KEY=VALUE...",
	.summary = "Change the cable on a port",
	.details =
		"PORT is a number, or DEVICE/NUMBER on a host with several adapters.\n"
		"\n"
		"Keys:\n"
		"  state=down|up     pull the cable, or plug it back\n"
		"  width=1x          1x, 2x, 4x, 8x or 12x\n"
		"  speed=sdr         sdr to xdr\n"
		"  mtu=1024          256 to 4096\n"
		"  loss=0.01         lose this share of the packets\n"
		"  ber=1e-9          damage this share of the bits\n"
		"  drop-over=BYTES   lose every packet that is larger\n"
		"  drop=N            lose the Nth packet from now\n"
		"  delay=10us        take this long, each way\n"
		"  flap=2s           go down and up again and again\n"
		"  to=NODE:PORT      plug it in elsewhere\n"
		"  reset             undo all of these\n"
		"\n"
		"Widths and speeds slow traffic only on a fabric that was started with --timed.\n"
		"What an adapter sends to itself crosses no cable.\n"
		"\n"
		"Examples:\n"
		"  softib link node2 state=down\n"
		"  softib link sw1:3 width=1x loss=0.01\n",
	.least_words = 1,
	.most_words = INT_MAX,
	.run = forward,
};

const struct subcommand node_subcommand = {
	.name = "node",
	.usage = "NODE KEY=VALUE...",
	.summary = "Change a host or a switch",
	.details = "Keys:\n"
		   "  state=off|on              cut its power, or restore it\n"
		   "  link-layer=ib|roce|both   a host's adapters\n"
		   "  counters=32|64|sysfs32    the width of its port counters\n"
		   "  pma=off|on                whether it answers perfquery\n"
		   "  memlock=64K               a host's limit on registered memory, for root too\n"
		   "  provider=off|on           whether libibverbs has a plug-in for its adapters\n"
		   "  device-files=off|on       hide a host's /dev/infiniband, as in a container\n"
		   "  ethernet=routed|bridged   a routed switch forwards only RoCE v2\n"
		   "  reset                     undo all of these\n"
		   "\n"
		   "Example:\n"
		   "  softib node sw1 state=off\n",
	.least_words = 1,
	.most_words = INT_MAX,
	.run = forward,
};

const struct subcommand sm_subcommand = {
	.name = "sm",
	.usage = "start|stop|KEY=VALUE...",
	.summary = "Start, stop or degrade the subnet manager",
	.details = "Keys:\n"
		   "  delay=50ms   hold back each MAD that it sends\n"
		   "  loss=0.1     lose this share of them\n"
		   "\n"
		   "Without a subnet manager, traffic on existing routes goes on and path\n"
		   "queries fail.\n"
		   "\n"
		   "Examples:\n"
		   "  softib sm stop\n"
		   "  softib sm delay=50ms\n",
	.least_words = 1,
	.most_words = INT_MAX,
	.run = forward,
};

const struct subcommand reset_subcommand = {
	.name = "reset",
	.usage = "",
	.summary = "Undo every fault",
	.details = "A subnet manager that was stopped stays stopped.\n"
		   "\n"
		   "Example:\n"
		   "  softib reset\n",
	.run = forward,
};
