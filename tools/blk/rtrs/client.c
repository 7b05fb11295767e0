/* SPDX-License-Identifier: BSD-2-Clause */
#include <assert.h>
#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/choice.h"
#include "base/text.h"
#include "base/units.h"
#include "blk/rtrs/client_internal.h"

#define MAX_DATA (1U << 20)
#define MAX_BUFFER_SIZE (32U << 20)
#define SLOT_ALIGNMENT 4096

/*
 * Slots start in the middle of a page. On AMD's Zen 3, memcpy() from the start of a page to a large
 * malloc() buffer, which starts 16 bytes into one, is over ten times slower.
 */
#define SLOT_SKEW (SLOT_ALIGNMENT / 2)

static const struct {
	const char *name;
	const char *linux_name;
} policies[] = {
	[RTRS_LEAST_IN_FLIGHT] = { "least-in-flight", "min-inflight" },
	[RTRS_ROUND_ROBIN] = { "round-robin", "round-robin" },
	[RTRS_LEAST_LATENCY] = { "least-latency", "min-latency" },
};

const char *rtrs_policy_name(enum rtrs_policy policy)
{
	return policies[policy].name;
}

int rtrs_parse_policy(const char *text, enum rtrs_policy *policy, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		if (strcmp(text, policies[i].name) == 0 ||
		    strcmp(text, policies[i].linux_name) == 0) {
			*policy = i;
			return 0;
		}
	}
	return refuse_choice(text, CHOICES("round-robin", "least-in-flight", "least-latency"),
			     error);
}

static uint64_t path_cost(const struct client_path *path)
{
	switch (path->client->options.policy) {
	case RTRS_LEAST_IN_FLIGHT:
		return path->figures.in_flight;
	case RTRS_LEAST_LATENCY:
		return path->link.latency ? path->link.latency : UINT64_MAX;
	default:
		return 0;
	}
}

/* Paths of equal cost take turns. */
static struct client_path *choose_path(struct rtrs_client *client)
{
	unsigned int count = client->options.route_count;
	struct client_path *best = NULL;

	for (unsigned int i = 1; i <= count; i++) {
		struct client_path *path = &client->paths[(client->last_choice + i) % count];

		if (path->state == PATH_UP &&
		    rtrs_connection_has_room(&path->link.connections[DATA_CONNECTION]) &&
		    (!best || path_cost(path) < path_cost(best)))
			best = path;
	}
	if (best)
		client->last_choice = best - client->paths;
	return best;
}

/* If the post fails, so does the path, which then hands the request back. */
static void send_on(struct client_path *path, struct rtrs_slot *slot)
{
	struct rtrs_client *client = slot->client;
	struct rtrs_header *header = &slot->header;
	const struct rtrs_region *chunk = &path->chunks[slot->chunk];
	uint32_t start = header->is_read ? header->data_size : 0;
	uint32_t header_offset = header->data_size + header->message_size;
	struct ibv_sge bytes = { (uintptr_t)slot->bytes + start, 0, path->link.chunks->lkey };
	struct ibv_send_wr request = {
		.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
		.sg_list = &bytes,
		.num_sge = 1,
		.imm_data = htobe32(
			rtrs_encode_request(path->terms.queue_depth, slot->chunk, header_offset)),
		.wr.rdma = { chunk->address + start, chunk->key },
	};

	header->reply = (struct rtrs_region){ (uintptr_t)slot->bytes, path->link.chunks->rkey,
					      header->data_size };
	header->stamp = path->terms.takes_stamps
				? (struct rtrs_stamp){ ++client->last_serial, client->floor }
				: (struct rtrs_stamp){ 0 };
	bytes.length =
		header_offset - start + rtrs_encode_header(header, slot->bytes + header_offset);
	slot->path = path;
	path->figures.in_flight++;
	rtrs_connection_post(&path->link.connections[DATA_CONNECTION], &request, 1);
}

static void finish(struct rtrs_slot *slot, int status)
{
	slot->status = status;
	slot->is_done = true;
	pthread_cond_signal(&slot->done);
}

static void give_up(struct rtrs_slot *slot)
{
	/* A copy may yet reach the server, and must not overtake what the caller does next. */
	if (slot->header.stamp.serial)
		slot->client->floor = MAX(slot->client->floor, slot->header.stamp.serial + 1);
	finish(slot, -ECONNABORTED);
}

void client_send_waiting(struct rtrs_client *client)
{
	struct rtrs_slot *slot;

	while ((slot = list_first(&client->waiting, struct rtrs_slot, link))) {
		struct client_path *path = client->is_failing ? NULL : choose_path(client);

		if (!path && !client->is_failing)
			return;
		list_remove(&slot->link);
		if (path)
			send_on(path, slot);
		else
			give_up(slot);
	}
}

static void count_delivery(struct client_path *path, const struct rtrs_header *header)
{
	struct rtrs_path_figures *figures = &path->figures;

	if (header->is_read) {
		figures->reads++;
		figures->read_bytes += header->data_size;
	} else {
		figures->writes++;
		figures->written_bytes += header->data_size;
	}
	path->largest_delivered = MAX(path->largest_delivered, header->data_size);
}

void client_take_response(struct client_path *path, uint32_t immediate, const void *payload,
			  size_t size)
{
	struct rtrs_client *client = path->client;
	struct rtrs_slot *slot;
	struct error error;
	uint32_t chunk;
	int status;

	rtrs_decode_response(immediate, &chunk, &status);
	if (rtrs_immediate_type(immediate) != RTRS_RESPONSE || chunk >= client->slot_count ||
	    client->slots[chunk].path != path) {
		rtrs_link_fail(&path->link, "the server answered a request that it did not get");
		return;
	}
	if (path->terms.renews_keys &&
	    rtrs_decode_new_key(payload, size, chunk, &path->chunks[chunk].key, &error)) {
		rtrs_link_fail(&path->link, "%s", error.text);
		return;
	}
	slot = &client->slots[chunk];
	slot->path = NULL;
	path->figures.in_flight--;
	path->stalled_checks = 0;
	if (status == RTRS_SUPERSEDED && slot->header.stamp.serial &&
	    slot->header.stamp.serial < client->floor) {
		list_append(&client->waiting, &slot->link);
		client_send_waiting(client);
		return;
	}
	count_delivery(path, &slot->header);
	finish(slot, status);
}

static void lose_patience(struct timer *timer)
{
	struct rtrs_client *client = container_of(timer, struct rtrs_client, patience);

	rtrs_log(&client->loop.log, "there has been no path for %s; requests fail until one is up",
		 format_duration(client->options.no_path_timeout).text);
	client->is_failing = true;
	client_send_waiting(client);
}

static void hurry_paths(struct rtrs_loop *loop)
{
	struct rtrs_client *client = container_of(loop, struct rtrs_client, loop);

	for (unsigned int i = 0; i < client->options.route_count; i++)
		client_path_hurry(&client->paths[i]);
}

void client_gain_path(struct rtrs_client *client)
{
	client->paths_up++;
	client->is_failing = false;
	timer_stop(&client->loop.timers, &client->patience);
	client_send_waiting(client);
	pthread_cond_broadcast(&client->paths_changed);
}

uint32_t client_lose_path(struct rtrs_client *client, const struct client_path *path)
{
	uint64_t now = monotonic_now();
	uint32_t largest = 0;

	for (uint32_t i = 0; i < client->slot_count; i++) {
		struct rtrs_slot *slot = &client->slots[i];

		if (slot->path != path)
			continue;
		slot->path = NULL;
		largest = MAX(largest, slot->header.data_size);
		if (!slot->first_failure)
			slot->first_failure = now;

		/* Paths may go on connecting, and yet never deliver this request. */
		if (client->paths_up == 1 &&
		    now - slot->first_failure > client->options.no_path_timeout)
			give_up(slot);
		else
			list_append(&client->waiting, &slot->link);
	}
	if (!--client->paths_up) {
		client->outages++;
		hurry_paths(&client->loop);
		if (client->options.no_path_timeout != TIME_NEVER)
			rtrs_loop_schedule(&client->loop, &client->patience,
					   client->options.no_path_timeout);
	}
	client_send_waiting(client);
	return largest;
}

static int create_slots(struct rtrs_client *client, const struct rtrs_accept *terms,
			struct error *error)
{
	uint32_t max_data = MIN(terms->max_data, MAX_DATA);
	size_t size =
		roundup(SLOT_SKEW + max_data + RTRS_MAX_MESSAGE + RTRS_MAX_HEADER, SLOT_ALIGNMENT);
	uint32_t count = MIN(MIN(terms->queue_depth, CLIENT_MAX_SLOTS), MAX_BUFFER_SIZE / size);
	int result = rtrs_buffer_create(&client->buffer, count * size, error);

	if (result)
		return result;
	client->max_data = max_data;
	client->slot_count = count;
	for (uint32_t i = 0; i < count; i++) {
		client->slots[i] = (struct rtrs_slot){
			.client = client,
			.chunk = i,
			.bytes = client->buffer.bytes + i * size + SLOT_SKEW,
			.done = PTHREAD_COND_INITIALIZER,
		};
		list_append(&client->free_slots, &client->slots[i].link);
	}
	return 0;
}

int client_agree(struct rtrs_client *client, const struct rtrs_accept *terms, struct error *error)
{
	if (!client->slot_count)
		return create_slots(client, terms, error);
	if (terms->queue_depth < client->slot_count || terms->max_data < client->max_data)
		return error_set(error, -EPROTO,
				 "the server now takes %u requests of %u bytes, and this session "
				 "needs %u of %u",
				 terms->queue_depth, terms->max_data, client->slot_count,
				 client->max_data);
	return 0;
}

struct rtrs_slot *rtrs_slot_take(struct rtrs_client *client, bool may_wait)
{
	struct rtrs_slot *slot;

	pthread_mutex_lock(&client->loop.lock);
	while (may_wait && list_is_empty(&client->free_slots))
		pthread_cond_wait(&client->slot_freed, &client->loop.lock);
	slot = list_first(&client->free_slots, struct rtrs_slot, link);
	if (slot)
		list_remove(&slot->link);
	pthread_mutex_unlock(&client->loop.lock);
	return slot;
}

void rtrs_slot_release(struct rtrs_slot *slot)
{
	struct rtrs_client *client = slot->client;

	pthread_mutex_lock(&client->loop.lock);
	/* In front, so that the next request finds its memory in the cache. */
	list_append(client->free_slots.next, &slot->link);
	pthread_cond_signal(&client->slot_freed);
	pthread_mutex_unlock(&client->loop.lock);
}

void *rtrs_slot_data(const struct rtrs_slot *slot)
{
	return slot->bytes;
}

void rtrs_slot_submit(struct rtrs_slot *slot, bool is_read, const void *message,
		      size_t message_size, size_t data_size)
{
	struct rtrs_client *client = slot->client;

	assert(message_size <= RTRS_MAX_MESSAGE && data_size <= client->max_data);
	memcpy(slot->bytes + data_size, message, message_size);
	pthread_mutex_lock(&client->loop.lock);
	slot->header = (struct rtrs_header){
		.is_read = is_read,
		.data_size = data_size,
		.message_size = message_size,
	};
	slot->first_failure = 0;
	slot->is_done = false;
	list_append(&client->waiting, &slot->link);
	client_send_waiting(client);
	pthread_mutex_unlock(&client->loop.lock);
}

int rtrs_slot_wait(struct rtrs_slot *slot)
{
	struct rtrs_loop *loop = &slot->client->loop;

	pthread_mutex_lock(&loop->lock);
	rtrs_loop_wait(loop, &slot->is_done, &slot->done);
	pthread_mutex_unlock(&loop->lock);
	return slot->status;
}

uint32_t rtrs_client_max_data(const struct rtrs_client *client)
{
	return client->max_data;
}

bool rtrs_client_is_ordered(struct rtrs_client *client)
{
	bool is_ordered;

	pthread_mutex_lock(&client->loop.lock);
	is_ordered = client->is_ordered;
	pthread_mutex_unlock(&client->loop.lock);
	return is_ordered;
}

bool rtrs_client_await_recovery(struct rtrs_client *client, uint64_t *outages)
{
	bool has_recovered;

	pthread_mutex_lock(&client->loop.lock);
	while (!client->is_shut_down && (client->outages == *outages || !client->paths_up))
		pthread_cond_wait(&client->paths_changed, &client->loop.lock);
	*outages = client->outages;
	has_recovered = !client->is_shut_down;
	pthread_mutex_unlock(&client->loop.lock);
	return has_recovered;
}

void rtrs_client_get_status(struct rtrs_client *client, struct rtrs_client_status *status)
{
	const struct rtrs_slot *slot;

	pthread_mutex_lock(&client->loop.lock);
	*status = (struct rtrs_client_status){
		.options = client->options,
		.is_failing = client->is_failing,
		.is_ordered = client->is_ordered,
		.queue_depth = client->slot_count,
		.max_data = client->max_data,
	};
	list_for_each(slot, &client->waiting, link)
		status->waiting++;
	for (unsigned int i = 0; i < client->options.route_count; i++) {
		const struct client_path *path = &client->paths[i];

		status->paths[i] = (struct rtrs_path_status){
			.source = path->source,
			.destination = rtrs_format_address(&path->route->destination.any, true),
			.is_up = path->state == PATH_UP,
			.latency = path->state == PATH_UP ? path->link.latency : 0,
			.figures = path->figures,
			.last_failure = path->last_failure,
		};
	}
	pthread_mutex_unlock(&client->loop.lock);
}

/* Linux's server wants a name that no other session has, with no dot and no slash. */
static void make_up_name(struct rtrs_client *client)
{
	char host[HOST_NAME_MAX + 1] = "";
	uint32_t suffix;

	gethostname(host, sizeof(host) - 1);
	memcpy(&suffix, client->uuid, sizeof(suffix));
	snprintf(client->options.name, sizeof(client->options.name), "%.*s-%08" PRIx32,
		 (int)strcspn(host, "./"), host, suffix);
}

static int identify(struct rtrs_client *client, struct error *error)
{
	int result = getentropy(client->uuid, RTRS_UUID_SIZE);

	for (unsigned int i = 0; !result && i < client->options.route_count; i++)
		result = getentropy(client->paths[i].uuid, RTRS_UUID_SIZE);
	if (result)
		return error_set(error, -EIO, "cannot get random bytes: %s", strerror(errno));
	if (!client->options.name[0])
		make_up_name(client);
	return 0;
}

static int await_first_attempts(struct rtrs_client *client, struct error *error)
{
	struct text reasons = { 0 };
	int result = 0;

	pthread_mutex_lock(&client->loop.lock);
	hurry_paths(&client->loop);
	for (unsigned int i = 0; i < client->options.route_count; i++)
		while (!client->paths[i].has_been_tried)
			pthread_cond_wait(&client->paths_changed, &client->loop.lock);
	for (unsigned int i = 0; i < client->options.route_count; i++)
		if (client->paths[i].state != PATH_UP)
			text_printf(
				&reasons, "%s%s: %s", reasons.length ? "; " : "",
				rtrs_format_address(&client->paths[i].route->destination.any, true)
					.text,
				client->paths[i].last_failure.text);
	if (!client->paths_up)
		result = error_set(error, -EHOSTUNREACH, "no path connects: %s",
				   text_string(&reasons));
	else if (reasons.length)
		rtrs_log(&client->loop.log, "not every path is up: %s", reasons.data);
	client->is_open = true;
	pthread_mutex_unlock(&client->loop.lock);
	text_clear(&reasons);
	return result;
}

int rtrs_client_open(const struct rtrs_client_options *options, struct rtrs_client **opened,
		     struct error *error)
{
	struct rtrs_client *client = xcalloc(1, sizeof(*client));
	int result = rtrs_loop_init(&client->loop, options->log, error);

	if (result) {
		free(client);
		return result;
	}
	client->loop.port_is_back = hurry_paths;
	client->options = *options;
	client->patience.expire = lose_patience;
	pthread_cond_init(&client->paths_changed, NULL);
	pthread_cond_init(&client->slot_freed, NULL);
	list_init(&client->free_slots);
	list_init(&client->waiting);
	for (unsigned int i = 0; i < options->route_count; i++)
		client_path_init(&client->paths[i], client, &client->options.routes[i]);

	result = identify(client, error);
	if (!result)
		result = rtrs_loop_start(&client->loop, error);
	if (!result)
		result = await_first_attempts(client, error);
	if (result)
		rtrs_client_close(client);
	else
		*opened = client;
	return result;
}

void rtrs_client_shut_down(struct rtrs_client *client)
{
	pthread_mutex_lock(&client->loop.lock);
	client->is_shut_down = true;
	client->is_failing = !client->paths_up;
	client->options.no_path_timeout = 0;
	client->loop.log.write = NULL;
	for (unsigned int i = 0; i < client->options.route_count; i++)
		client_path_retire(&client->paths[i]);
	client_send_waiting(client);
	pthread_cond_broadcast(&client->paths_changed);
	pthread_mutex_unlock(&client->loop.lock);
}

void rtrs_client_close(struct rtrs_client *client)
{
	rtrs_loop_stop(&client->loop);
	for (unsigned int i = 0; i < client->options.route_count; i++)
		client_path_destroy(&client->paths[i]);
	rtrs_loop_destroy(&client->loop);
	rtrs_buffer_destroy(&client->buffer);
	free(client);
}
