/* SPDX-License-Identifier: BSD-2-Clause */
#include "dsm/start/rendezvous.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/timer.h"
#include "base/units.h"
#include "dsm/start/contact.h"
#include "dsm/start/lobby.h"

#define FIRST_RETRY_US 1000
#define LAST_RETRY_US 100000

struct meeting {
	const struct launch *launch;
	const struct settings *settings;
	struct greeting *own;
	rendezvous_connect *connect;
	void *context;
	uint64_t deadline;
	int sockets[MAX_RANKS]; /* rank 0 has one to each other rank, and each of those one to it */
	struct introduction introductions[MAX_RANKS];
};

static size_t introductions_size(const struct meeting *meeting)
{
	return meeting->launch->ranks * sizeof(struct introduction);
}

static int connect_qps(struct meeting *meeting, struct error *error)
{
	return introductions_check(meeting->introductions, meeting->launch->ranks, error)
		       ?: meeting->connect(meeting->introductions, meeting->context, error);
}

/* A byte that says "ready" on its way to rank 0, and "all are ready" on its way back. */
static int send_signal(const struct meeting *meeting, unsigned int rank)
{
	return stream_send(meeting->sockets[rank], "", 1, meeting->deadline);
}

static int await_signal(const struct meeting *meeting, unsigned int rank)
{
	char signal;

	return stream_receive(meeting->sockets[rank], &signal, 1, meeting->deadline);
}

static int publish(struct meeting *meeting, const struct stream_endpoint *endpoint,
		   char path[PATH_MAX], struct error *error)
{
	struct contact contact = { GREETING_MAGIC, GREETING_VERSION, *endpoint };

	if (getrandom(contact.key, KEY_SIZE, 0) != KEY_SIZE)
		return error_set(error, -EIO, "cannot make a key: %s", strerror(errno));
	memcpy(meeting->own->key, contact.key, KEY_SIZE);
	return contact_publish(meeting->launch->job, &contact, path, error);
}

static int gather(struct meeting *meeting, struct greeting *greetings, struct error *error)
{
	const struct launch *launch = meeting->launch;
	const bool is_listed = launch->root_host[0];
	const char *host = is_listed ? launch->root_host : launch->own_host;
	struct stream_endpoint endpoint = { 0 };
	char path[PATH_MAX] = "";
	int result = 0;
	const int listener = stream_listen(meeting->settings->address ?: host,
					   is_listed ? meeting->settings->tcp_port : 0,
					   STREAM_SYSTEM_FAMILIES, &endpoint, error);

	if (listener < 0)
		return error_set(error, listener, "%s; see SOFTIB_DSM_ADDRESS and SOFTIB_DSM_PORT",
				 error->text);
	if (!is_listed)
		result = publish(meeting, &endpoint, path, error);
	greetings[0] = *meeting->own;
	if (!result)
		result = lobby_gather(listener, greetings, meeting->sockets, meeting->deadline,
				      error);
	if (result == -ETIMEDOUT)
		error_format(error,
			     "%s: rank 0 listened on port %u of %s for %s; see SOFTIB_DSM_ADDRESS "
			     "and SOFTIB_DSM_START_TIMEOUT",
			     error->text, endpoint.port, endpoint.address,
			     format_duration(meeting->settings->start_timeout).text);
	if (path[0])
		unlink(path);
	close(listener);
	return result;
}

static void prepare_introductions(struct meeting *meeting, const struct greeting *greetings,
				  unsigned int to)
{
	for (unsigned int rank = 0; rank < meeting->launch->ranks; rank++)
		meeting->introductions[rank] = (struct introduction){
			.card = greetings[rank].card,
			.qp_number = greetings[rank].qp_numbers[to],
		};
}

/* A send to a rank that has left goes unremarked, since that rank then fails to say "ready". */
static int introduce(struct meeting *meeting, const struct greeting *greetings, struct error *error)
{
	const unsigned int ranks = meeting->launch->ranks;
	int result;

	meeting->deadline = monotonic_now() + meeting->settings->start_timeout;
	for (unsigned int rank = 1; rank < ranks; rank++) {
		prepare_introductions(meeting, greetings, rank);
		stream_send(meeting->sockets[rank], meeting->introductions,
			    introductions_size(meeting), meeting->deadline);
	}
	prepare_introductions(meeting, greetings, 0);
	result = connect_qps(meeting, error);
	if (result)
		return result;

	for (unsigned int rank = 1; rank < ranks; rank++) {
		result = await_signal(meeting, rank);
		if (result)
			return error_set(error, result, "rank %u on %s failed to start", rank,
					 greetings[rank].card.host);
	}
	for (unsigned int rank = 1; rank < ranks; rank++)
		send_signal(meeting, rank);
	return 0;
}

static int preside(struct meeting *meeting, struct error *error)
{
	struct greeting *greetings = calloc(meeting->launch->ranks, sizeof(*greetings));
	int result = 0;

	if (!greetings)
		return error_set(error, -ENOMEM, "out of memory");
	if (meeting->launch->ranks > 1)
		result = gather(meeting, greetings, error);
	else
		greetings[0] = *meeting->own;
	if (!result)
		result = introduce(meeting, greetings, error);
	free(greetings);
	return result;
}

/* -EAGAIN if rank 0 may just not be there yet. A contact file may be left from an earlier job. */
static int greet(struct meeting *meeting, struct error *error)
{
	const bool is_listed = meeting->launch->root_host[0];
	struct contact contact = { .endpoint.port = meeting->settings->tcp_port };
	const char *host = is_listed ? meeting->launch->root_host : contact.endpoint.address;
	uint8_t verdict;
	int fd;

	if (!is_listed) {
		if (contact_find(meeting->launch->job, &contact, error))
			return -EAGAIN;
		memcpy(meeting->own->key, contact.key, KEY_SIZE);
	}
	fd = stream_connect(host, contact.endpoint.port, meeting->deadline, error);
	if (fd < 0)
		return fd == -ENXIO ? fd : -EAGAIN;
	if (stream_send(fd, meeting->own, sizeof(*meeting->own), meeting->deadline) ||
	    stream_receive(fd, &verdict, sizeof(verdict), meeting->deadline)) {
		close(fd);
		return error_set(error, -EAGAIN, "port %u of %s does not answer",
				 contact.endpoint.port, host);
	}
	if (verdict != VERDICT_WELCOME) {
		close(fd);
		return error_set(error, is_listed ? -ECONNREFUSED : -EAGAIN,
				 "what listens on port %u of %s %s", contact.endpoint.port, host,
				 verdict_text(verdict));
	}
	meeting->sockets[0] = fd;
	return 0;
}

static int greet_patiently(struct meeting *meeting, struct error *error)
{
	useconds_t pause = FIRST_RETRY_US;
	int result;

	while ((result = greet(meeting, error)) == -EAGAIN) {
		if (monotonic_now() + 2 * pause * NS_PER_US >= meeting->deadline)
			return error_set(error, -ETIMEDOUT, "rank 0 was not found within %s: %s",
					 format_duration(meeting->settings->start_timeout).text,
					 error->text);
		usleep(pause);
		pause = MIN(2 * pause, LAST_RETRY_US);
	}
	return result;
}

static int attend(struct meeting *meeting, struct error *error)
{
	int result = greet_patiently(meeting, error);

	if (result)
		return result;

	/* As long as rank 0 may wait for the others to call, and then to be ready. */
	meeting->deadline = monotonic_now() + 2 * meeting->settings->start_timeout;
	result = stream_receive(meeting->sockets[0], meeting->introductions,
				introductions_size(meeting), meeting->deadline);
	if (!result) {
		result = connect_qps(meeting, error);
		if (result)
			return result;
		result = send_signal(meeting, 0) ?: await_signal(meeting, 0);
	}
	if (result)
		error_format(error, "rank 0 did not get all ranks started; its error says why");
	return result;
}

int rendezvous(const struct launch *launch, const struct settings *settings, struct greeting *own,
	       rendezvous_connect *connect, void *context, struct error *error)
{
	const char *key = settings->key ?: "";
	struct meeting *meeting;
	int result;

	if (strlen(key) > KEY_SIZE)
		return error_set(error, -EINVAL, "SOFTIB_DSM_KEY has over %d bytes", KEY_SIZE);
	own->magic = GREETING_MAGIC;
	own->version = GREETING_VERSION;
	own->rank = launch->rank;
	own->ranks = launch->ranks;
	memcpy(own->key, key, strlen(key));

	meeting = calloc(1, sizeof(*meeting));
	if (!meeting)
		return error_set(error, -ENOMEM, "out of memory");
	meeting->launch = launch;
	meeting->settings = settings;
	meeting->own = own;
	meeting->connect = connect;
	meeting->context = context;
	meeting->deadline = monotonic_now() + settings->start_timeout;
	for (unsigned int rank = 0; rank < launch->ranks; rank++)
		meeting->sockets[rank] = -1;

	result = launch->rank ? attend(meeting, error) : preside(meeting, error);
	for (unsigned int rank = 0; rank < launch->ranks; rank++)
		if (meeting->sockets[rank] >= 0)
			close(meeting->sockets[rank]);
	free(meeting);
	return result;
}
