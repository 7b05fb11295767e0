/* SPDX-License-Identifier: BSD-2-Clause */
#include "blk/rnbd/client.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "blk/rtrs/loop.h"

#define PIECES_IN_FLIGHT 16 /* for one call */
#define REOPEN_DELAY (100 * NS_PER_MS)

struct rnbd_client {
	struct rnbd_client_options options;
	struct rtrs_client *transport;
	struct rnbd_geometry geometry;
	pthread_t keeper;
	atomic_bool is_shut_down;

	pthread_mutex_t opening; /* guards the log too */
	struct rtrs_log log;
	struct error last_complaint;
	atomic_uint device;
	atomic_uint openings;
};

struct piece {
	struct rtrs_slot *slot;
	char *destination; /* of a read */
	size_t size;
};

static void submit(struct rtrs_slot *slot, const struct rnbd_message *message)
{
	uint8_t bytes[RTRS_MAX_MESSAGE];
	size_t size = rnbd_encode_message(message, bytes);

	rtrs_slot_submit(slot, rnbd_is_read(message), bytes, size, rnbd_data_size(message));
}

static int collect(const struct piece *piece)
{
	int result = rtrs_slot_wait(piece->slot);

	if (!result && piece->destination)
		memcpy(piece->destination, rtrs_slot_data(piece->slot), piece->size);
	rtrs_slot_release(piece->slot);
	return result;
}

static int ask(struct rnbd_client *client, const struct rnbd_message *message, void *reply)
{
	struct piece piece = { rtrs_slot_take(client->transport, true), reply,
			       rnbd_data_size(message) };

	submit(piece.slot, message);
	return collect(&piece);
}

static const char *explain_refusal(int result)
{
	switch (result) {
	case -ENOENT:
		return "the server exports no such file";
	case -EPERM:
		return "it already has a writer; others can map it with --read-only";
	case -EROFS:
		return "the server cannot write it; map it with --read-only";
	case -ENOTBLK:
		return "it is neither a file nor a block device";
	default:
		return strerror(-result);
	}
}

static int open_device(struct rnbd_client *client, uint32_t *device, struct rnbd_geometry *geometry,
		       struct error *error)
{
	struct rnbd_message hello = { .type = RNBD_HELLO, .version = RNBD_VERSION };
	struct rnbd_message open = { .type = RNBD_OPEN, .access = client->options.access };
	uint8_t reply[MAX(RNBD_HELLO_REPLY_SIZE, RNBD_OPEN_REPLY_SIZE)];
	int result = ask(client, &hello, reply);

	if (!result && rnbd_decode_hello_reply(reply, error))
		return -EPROTO;
	memcpy(open.name, client->options.name, sizeof(open.name));
	if (!result)
		result = ask(client, &open, reply);
	if (result)
		return error_set(error, result, "cannot open %s: %s", open.name,
				 explain_refusal(result));
	return rnbd_decode_open_reply(reply, device, geometry, error);
}

static void close_device(struct rnbd_client *client, uint32_t device)
{
	ask(client, &(struct rnbd_message){ .type = RNBD_CLOSE, .device = device }, NULL);
}

static int open_again(struct rnbd_client *client, struct error *error)
{
	struct rnbd_geometry geometry;
	uint32_t device;
	int result = open_device(client, &device, &geometry, error);

	if (result)
		return result;
	if (geometry.size < client->geometry.size ||
	    geometry.logical_block_size != client->geometry.logical_block_size) {
		close_device(client, device);
		return error_set(error, -ESTALE, "%s has shrunk, or has other blocks than before",
				 client->options.name);
	}
	atomic_store(&client->device, device);
	atomic_fetch_add(&client->openings, 1);
	return 0;
}

static bool may_go_on(struct rnbd_client *client, uint64_t since)
{
	return !atomic_load(&client->is_shut_down) &&
	       monotonic_now() - since < client->options.transport.no_path_timeout;
}

/*
 * Unless another thread has done so since it counted @openings. The server refuses while writes of
 * the old session, or of the server before it, are still running.
 */
static int reopen(struct rnbd_client *client, unsigned int openings, uint64_t since)
{
	struct error error;
	int result = 0;

	pthread_mutex_lock(&client->opening);
	while (atomic_load(&client->openings) == openings &&
	       (result = open_again(client, &error))) {
		if (strcmp(error.text, client->last_complaint.text) != 0)
			rtrs_log(&client->log, "%s", error.text);
		client->last_complaint = error;
		if (!may_go_on(client, since))
			break;
		nanosleep(&(struct timespec){ .tv_nsec = REOPEN_DELAY }, NULL);
	}
	if (!result)
		client->last_complaint.text[0] = '\0';
	pthread_mutex_unlock(&client->opening);
	return result;
}

/* Takes the device back after an outage even if it is idle, before another writer can. */
static void *keep_open(void *argument)
{
	struct rnbd_client *client = argument;
	uint64_t outages = 0;

	while (rtrs_client_await_recovery(client->transport, &outages))
		reopen(client, atomic_load(&client->openings), monotonic_now());
	return NULL;
}

static uint32_t piece_limit(const struct rnbd_client *client, enum rnbd_operation operation)
{
	switch (operation) {
	case RNBD_READ:
	case RNBD_WRITE:
	case RNBD_FLUSH:
		return client->geometry.max_transfer;
	case RNBD_DISCARD:
		return client->geometry.max_discard;
	case RNBD_WRITE_ZEROES:
		return client->geometry.max_zeroes;
	default:
		return 0;
	}
}

static struct piece send_piece(struct rnbd_client *client, struct rtrs_slot *slot,
			       const struct rnbd_io *whole, uint32_t offset, char *data)
{
	struct rnbd_message message = { .type = RNBD_IO, .device = atomic_load(&client->device) };
	uint32_t size = MIN(whole->size - offset, piece_limit(client, whole->operation));

	message.io =
		(struct rnbd_io){ whole->operation, whole->flags, whole->offset + offset, size };
	if (whole->operation == RNBD_WRITE && data)
		memcpy(rtrs_slot_data(slot), data + offset, size);
	else if (whole->operation == RNBD_WRITE)
		memset(rtrs_slot_data(slot), 0, size);
	submit(slot, &message);
	return (struct piece){ slot, whole->operation == RNBD_READ ? data + offset : NULL, size };
}

/* Returns only when no piece is in flight, whatever has failed. */
static int perform_once(struct rnbd_client *client, const struct rnbd_io *io, void *data)
{
	struct piece pieces[PIECES_IN_FLIGHT];
	unsigned int sent = 0, collected = 0;
	uint32_t offset = 0;
	int result = 0;

	do {
		bool has_more = !sent || (offset < io->size && !result);
		struct rtrs_slot *slot = NULL;

		if (has_more && sent - collected < PIECES_IN_FLIGHT)
			slot = rtrs_slot_take(client->transport, sent == collected);
		if (slot) {
			struct piece *piece = &pieces[sent++ % PIECES_IN_FLIGHT];

			*piece = send_piece(client, slot, io, offset, data);
			offset += piece->size;
		} else {
			int status = collect(&pieces[collected++ % PIECES_IN_FLIGHT]);

			result = result ? result : status;
		}
	} while (collected < sent || (offset < io->size && !result));
	return result;
}

int rnbd_client_perform(struct rnbd_client *client, const struct rnbd_io *io, void *data)
{
	const struct rnbd_io plain_write = { RNBD_WRITE, io->flags & ~RNBD_NO_UNMAP, io->offset,
					     io->size };
	uint64_t since = 0;

	if (io->operation == RNBD_WRITE_ZEROES && !client->geometry.max_zeroes) {
		io = &plain_write;
		data = NULL;
	}
	if (!piece_limit(client, io->operation))
		return -EOPNOTSUPP;
	if ((io->offset | io->size) % client->geometry.logical_block_size)
		return -EINVAL;
	if (!io->size && io->operation != RNBD_FLUSH)
		return 0;
	for (;;) {
		unsigned int openings = atomic_load(&client->openings);
		int result = perform_once(client, io, data);

		/* This is how a server says that it has forgotten the device. */
		if (result != -ENOTCONN)
			return result;
		if (!since)
			since = monotonic_now();
		else if (!may_go_on(client, since))
			return -EIO;
		if (reopen(client, openings, since))
			return -EIO;
	}
}

static int open_first(struct rnbd_client *client, struct error *error)
{
	struct rnbd_geometry *geometry = &client->geometry;
	uint32_t max_data = rtrs_client_max_data(client->transport);
	uint32_t device;
	int result;

	if (max_data < RNBD_SECTOR_SIZE)
		return error_set(error, -EPROTO, "the server's chunks hold no sector");
	result = open_device(client, &device, geometry, error);
	if (result)
		return result;
	if (max_data < geometry->logical_block_size)
		return error_set(error, -EPROTO, "the server's chunks hold no block of the device");
	geometry->max_transfer =
		MIN(geometry->max_transfer, max_data - max_data % geometry->logical_block_size);

	/*
	 * Older versions of Linux mean "write same" by this limit and operation, and do not say so.
	 */
	if (!rtrs_client_is_ordered(client->transport))
		geometry->max_zeroes = 0;
	atomic_store(&client->device, device);
	return rtrs_start_thread(&client->keeper, keep_open, client, error);
}

int rnbd_client_open(const struct rnbd_client_options *options, struct rnbd_client **opened,
		     struct error *error)
{
	struct rnbd_client *client = xcalloc(1, sizeof(*client));
	int result;

	client->options = *options;
	client->log.write = options->transport.log;
	pthread_mutex_init(&client->opening, NULL);
	result = rtrs_client_open(&options->transport, &client->transport, error);
	if (result)
		goto free_client;
	result = open_first(client, error);
	if (result)
		goto close_transport;
	*opened = client;
	return 0;

close_transport:
	rtrs_client_close(client->transport);
free_client:
	free(client);
	return result;
}

void rnbd_client_shut_down(struct rnbd_client *client)
{
	atomic_store(&client->is_shut_down, true);
	rtrs_client_shut_down(client->transport);
}

void rnbd_client_close(struct rnbd_client *client)
{
	rnbd_client_shut_down(client);
	pthread_join(client->keeper, NULL);

	/* Disconnecting closes the device too, but the next writer might come sooner. */
	close_device(client, atomic_load(&client->device));
	rtrs_client_close(client->transport);
	free(client);
}

const struct rnbd_geometry *rnbd_client_geometry(const struct rnbd_client *client)
{
	return &client->geometry;
}

struct rtrs_client *rnbd_client_transport(const struct rnbd_client *client)
{
	return client->transport;
}
