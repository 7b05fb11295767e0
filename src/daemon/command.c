/* SPDX-License-Identifier: BSD-2-Clause */
#include "daemon/command.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "daemon/capture.h"
#include "daemon/hosts.h"
#include "daemon/log.h"
#include "daemon/netns.h"
#include "daemon/opensm.h"
#include "daemon/session.h"
#include "daemon/status.h"
#include "fabric/command.h"
#include "kernel/netdev.h"
#include "mgmt/mgmt.h"

#define MOST_WORDS 256

static bool has_word(const struct command *command, int first, const char *word)
{
	for (int i = first; i < command->count; i++)
		if (strcmp(command->words[i], word) == 0)
			return true;
	return false;
}

/* Whether the subnet manager that was started has done its first sweep. */
static long await_sm(struct command *command)
{
	struct opensm *opensm = command->daemon->opensm;

	return opensm ? opensm_progress(opensm, &command->error) : 0;
}

/* Yields whether the fabric is transient. */
static long summary(struct command *command)
{
	status_print_summary(command->daemon, command->output);
	return command->daemon->options->transient;
}

static long down(struct command *command)
{
	command->daemon->stopping = true;
	return 0;
}

/* NODE. Prints the host's name, and yields whether it has a network namespace to enter. */
static long begin_run(struct command *command)
{
	const struct host *host;

	/* Before the check, so that a fabric that was started in vain ends at once. */
	session_begin(command->client);
	host = session_find_host(command->daemon, command->words[0], &command->error);
	if (!host)
		return -EINVAL;
	text_printf(command->output, "%s", host->name);
	return command->daemon->netns != NULL;
}

/* [explain]. Yields the packets that the run has sent. */
static long report_run(struct command *command)
{
	if (!command->client->session)
		return -ENOTCONN;
	log_unfollow(command->client);
	if (has_word(command, 0, "explain"))
		session_explain(command->client, command->output);
	session_warn_of_lag(command->client, command->output);
	return MIN(session_packets_sent(command->client), INT64_MAX);
}

/* Yields whether the fabric ends with this run. */
static long end_run(struct command *command)
{
	session_end(command->client);
	return command->daemon->stopping;
}

static long trace(struct command *command)
{
	log_follow(command->client, FOLLOW_TRACE);
	return 0;
}

/* [json] [follow] */
static long print_log(struct command *command)
{
	bool json = has_word(command, 0, "json");

	log_print(command->daemon, json, command->output);
	if (has_word(command, 0, "follow"))
		log_follow(command->client, json ? FOLLOW_LOG_JSON : FOLLOW_LOG);
	return 0;
}

/* [json] */
static long print_status(struct command *command)
{
	if (has_word(command, 0, "json"))
		status_print_json(command->daemon, command->output);
	else
		status_print(command->daemon, command->output);
	return 0;
}

static long print_nodes(struct command *command)
{
	const struct fabric *fabric = command->daemon->kernel.fabric;

	for (size_t i = 0; i < fabric->host_count; i++) {
		text_append_escaped(command->output, fabric->hosts[i]->name);
		text_printf(command->output, "\n");
	}
	return 0;
}

/* In the order of the interfaces, in which ports that have a cable come first. */
static unsigned int print_addresses_on(const struct host *host, bool ethernet, bool all,
				       struct text *output)
{
	unsigned int count = 0;

	for (; all || !count; count++) {
		char name[IF_NAMESIZE];
		const struct port *port;

		snprintf(name, sizeof(name), "%s%u", ethernet ? "roce" : "ib", count);
		port = netdev_find_name(host, name);
		if (!port)
			break;
		text_printf(output, "%s\n", inet_ntoa(port->ipv4));
	}
	return count;
}

/* NODE [roce] [all] */
static long print_addresses(struct command *command)
{
	const struct host *host = fabric_find_host(command->daemon->kernel.fabric,
						   command->words[0], &command->error);
	bool roce = has_word(command, 1, "roce");
	bool all = has_word(command, 1, "all");

	if (!host)
		return -EINVAL;
	if (!roce && print_addresses_on(host, false, all, command->output))
		return 0;
	if (print_addresses_on(host, true, all, command->output))
		return 0;
	if (!host->powered)
		return error_set(&command->error, -ENODEV, "%s is turned off", host->name);
	return error_set(&command->error, -ENODEV,
			 "%s has no RoCE port; \"softib node %s link-layer=both\" gives it one",
			 host->name, host->name);
}

/* NODE INTERFACE. The result is 1 if it has one of that name, else 0. */
static long has_interface(struct command *command)
{
	const struct host *host = fabric_find_host(command->daemon->kernel.fabric,
						   command->words[0], &command->error);

	return host ? netdev_find_name(host, command->words[1]) != NULL : -EINVAL;
}

/* NODE. Prints the name of the host that softib-ssh is to reach by this name or address. */
static long reach(struct command *command)
{
	const struct fabric *fabric = command->daemon->kernel.fabric;
	const struct port *port = netdev_find_address(fabric, command->words[0]);
	const struct host *host =
		port ? port->node->host
		     : session_find_host(command->daemon, command->words[0], &command->error);

	if (!host)
		return -EINVAL;
	if (!host->powered)
		return error_set(&command->error, -EHOSTUNREACH, "%s is turned off", host->name);
	text_printf(command->output, "%s", host->name);
	return 0;
}

/* NODE */
static long list_sysfs(struct command *command)
{
	const struct host *host = fabric_find_host(command->daemon->kernel.fabric,
						   command->words[0], &command->error);

	if (!host)
		return -EINVAL;
	hosts_list_sysfs(command->daemon->hosts, host, command->output);
	return 0;
}

static long change_link(struct command *command)
{
	struct fabric *fabric = command->daemon->kernel.fabric;

	return fabric_link_command(fabric, command->count, command->words, &command->error)
		       ? -EINVAL
		       : 0;
}

static long change_node(struct command *command)
{
	struct fabric *fabric = command->daemon->kernel.fabric;

	return fabric_node_command(fabric, command->count, command->words, &command->error)
		       ? -EINVAL
		       : 0;
}

/* With OpenSM, "start" and "stop" are the daemon's to carry out, and the faults stay mgmt's. */
static long change_sm(struct command *command)
{
	struct daemon *daemon = command->daemon;
	const char *action = "";
	int count = 0;

	for (int i = 0; i < command->count; i++) {
		char *word = command->words[i];

		if (daemon->opensm && (strcmp(word, "start") == 0 || strcmp(word, "stop") == 0))
			action = word;
		else
			command->words[count++] = word;
	}
	if (count && mgmt_sm_command(daemon->kernel.mgmt, count, command->words, &command->error))
		return -EINVAL;
	if (strcmp(action, "stop") == 0)
		opensm_stop(daemon->opensm);
	return strcmp(action, "start") == 0 ? opensm_start(daemon->opensm, &command->error) : 0;
}

static long reset(struct command *command)
{
	mgmt_reset_sm_faults(command->daemon->kernel.mgmt);
	fabric_reset(command->daemon->kernel.fabric);
	return 0;
}

static const struct handler {
	const char *name;
	long (*serve)(struct command *command);
	int least_words;
} handlers[] = {
	{ "addr", print_addresses, 1 },
	{ "await-network", netns_await, 0 },
	{ "await-sm", await_sm, 0 },
	{ "begin-run", begin_run, 1 },
	{ "down", down, 0 },
	{ "end-run", end_run, 0 },
	{ "follow-changes", netns_follow_changes, 0 },
	{ "has-interface", has_interface, 2 },
	{ "link", change_link, 1 },
	{ "log", print_log, 0 },
	{ "node", change_node, 1 },
	{ "nodes", print_nodes, 0 },
	{ "report-run", report_run, 0 },
	{ "reset", reset, 0 },
	{ "sm", change_sm, 1 },
	{ "status", print_status, 0 },
	{ "summary", summary, 0 },
	{ "trace", trace, 0 },
	{ "reach", reach, 1 },
	{ "sysfs", list_sysfs, 1 },
	{ "begin-capture", capture_begin, 0 },
	{ "end-capture", capture_end, 0 },
};

static long dispatch(struct command *command, const char *body, size_t size)
{
	char *words[MOST_WORDS];
	int count = 0;

	if (!size || body[size - 1] != '\0')
		return -EPROTO;
	for (const char *word = body; word < body + size; word += strlen(word) + 1) {
		if (count == MOST_WORDS)
			return error_set(&command->error, -EINVAL,
					 "a command takes fewer than %d arguments", MOST_WORDS);
		words[count++] = (char *)word;
	}
	command->words = words + 1;
	command->count = count - 1;

	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
		if (strcmp(handlers[i].name, body) == 0 &&
		    command->count >= handlers[i].least_words)
			return handlers[i].serve(command);
	return -ENOSYS;
}

long command_serve(struct client *client, const char *body, size_t size, struct text *reply)
{
	struct command command = { .client = client, .daemon = client->daemon, .output = reply };
	long result = dispatch(&command, body, size);

	if (result < 0) {
		text_clear(reply);
		text_printf(reply, "%s",
			    command.error.text[0] ? command.error.text : strerror(-result));
	}
	return result;
}
