/* SPDX-License-Identifier: BSD-2-Clause */
#include "dsm/start/lobby.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/stream.h"

/* Newcomers take the seats in turn, free or not, so silent callers keep nobody out. */
#define SEATS 64

struct caller {
	struct greeting greeting;
	size_t received;
};

struct lobby {
	struct greeting *greetings;
	int *sockets;
	unsigned int missing;
	unsigned int next_seat;
	struct pollfd fds[SEATS + 1]; /* the listener's is last */
	struct caller callers[SEATS];
};

static void vacate(struct lobby *lobby, unsigned int seat)
{
	if (lobby->fds[seat].fd >= 0)
		close(lobby->fds[seat].fd);
	lobby->fds[seat].fd = -1;
}

static int admit(struct lobby *lobby, int listener)
{
	const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	const unsigned int seat = lobby->next_seat;

	if (fd < 0)
		return errno == EMFILE || errno == ENFILE ? -errno : 0;
	vacate(lobby, seat);
	lobby->fds[seat].fd = fd;
	lobby->callers[seat].received = 0;
	lobby->next_seat = (seat + 1) % SEATS;
	return 0;
}

static void answer(struct lobby *lobby, unsigned int seat)
{
	const struct greeting *greeting = &lobby->callers[seat].greeting;
	uint8_t verdict = greeting_judge(greeting, &lobby->greetings[0]);
	const int fd = lobby->fds[seat].fd;

	if (verdict == VERDICT_WELCOME && lobby->sockets[greeting->rank] >= 0)
		verdict = VERDICT_RANK_TAKEN;
	if (send(fd, &verdict, sizeof(verdict), MSG_NOSIGNAL) > 0 && verdict == VERDICT_WELCOME) {
		lobby->greetings[greeting->rank] = *greeting;
		lobby->sockets[greeting->rank] = fd;
		lobby->fds[seat].fd = -1;
		lobby->missing--;
	}
	vacate(lobby, seat);
}

static void hear(struct lobby *lobby, unsigned int seat)
{
	struct caller *caller = &lobby->callers[seat];
	const ssize_t size = recv(lobby->fds[seat].fd, (char *)&caller->greeting + caller->received,
				  sizeof(caller->greeting) - caller->received, 0);

	if (size > 0)
		caller->received += size;
	else if (!size || (errno != EAGAIN && errno != EINTR))
		vacate(lobby, seat);
	if (caller->received == sizeof(caller->greeting))
		answer(lobby, seat);
}

static int serve(struct lobby *lobby, uint64_t deadline)
{
	const struct pollfd *listener = &lobby->fds[SEATS];
	const int result = stream_poll(lobby->fds, ARRAY_SIZE(lobby->fds), deadline);

	if (result)
		return result;
	for (unsigned int seat = 0; seat < SEATS; seat++)
		if (lobby->fds[seat].revents)
			hear(lobby, seat);
	return listener->revents ? admit(lobby, listener->fd) : 0;
}

static void explain(const struct lobby *lobby, int result, struct error *error)
{
	unsigned int rank = 1;

	while (lobby->sockets[rank] >= 0)
		rank++;
	if (result != -ETIMEDOUT)
		error_format(error, "cannot accept rank %u: %s", rank, strerror(-result));
	else if (lobby->missing == 1)
		error_format(error, "rank %u did not call in time", rank);
	else
		error_format(error, "rank %u and %u more did not call in time", rank,
			     lobby->missing - 1);
}

int lobby_gather(int listener, struct greeting *greetings, int *sockets, uint64_t deadline,
		 struct error *error)
{
	struct lobby *lobby = calloc(1, sizeof(*lobby));
	int result = 0;

	if (!lobby)
		return error_set(error, -ENOMEM, "out of memory");
	lobby->greetings = greetings;
	lobby->sockets = sockets;
	lobby->missing = greetings[0].ranks - 1;
	for (unsigned int i = 0; i <= SEATS; i++)
		lobby->fds[i] = (struct pollfd){ i == SEATS ? listener : -1, POLLIN };

	while (lobby->missing && !result)
		result = serve(lobby, deadline);
	if (!lobby->missing)
		result = 0;
	if (result)
		explain(lobby, result, error);
	for (unsigned int seat = 0; seat < SEATS; seat++)
		vacate(lobby, seat);
	free(lobby);
	return result;
}
