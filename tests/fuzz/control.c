/* SPDX-License-Identifier: BSD-2-Clause */
/* A client of the daemon's socket: its framing, its requests and the words of its commands. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "../unit/unit.h"
#include "daemon/client.h"
#include "fuzz.h"

#define MAX_MESSAGES 16
#define ROUNDS_FOR_A_MESSAGE 3

/* In place of a type: the bytes go to the socket as they are. */
#define UNFRAMED 0

struct peer {
	struct daemon daemon;
	int socket;
	int fds[CONTROL_MAX_FDS]; /* the last that came, which keep a file open */
};

/* The daemon leaves the fuzzer's directory and blocks its signals, so both are put back. */
static void start_daemon(struct daemon *daemon, char *directory,
			 const struct daemon_options *options)
{
	const int here = open(".", O_PATH | O_CLOEXEC);
	struct error error;
	sigset_t signals;

	assert_non_null(mkdtemp(directory));
	sigprocmask(SIG_SETMASK, NULL, &signals);
	if (daemon_start(daemon, directory, options, &error))
		fail_msg("%s", error.text);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	assert_int_equal(fchdir(here), 0);
	close(here);
}

static void exchange(struct peer *peer, const struct text *message)
{
	char reply[4096];

	send(peer->socket, message->data, message->length, MSG_NOSIGNAL);
	for (int round = 0; round < ROUNDS_FOR_A_MESSAGE; round++) {
		loop_poll(&peer->daemon.loop, false);
		clients_serve(&peer->daemon);
		while (control_read(peer->socket, reply, sizeof(reply), peer->fds) > 0)
			continue;
	}
}

static void send_request(struct peer *peer, uint16_t type, struct input body)
{
	const struct control_header header = { CONTROL_VERSION, type, body.size };
	struct text message = { 0 };
	struct stat file;
	uint64_t id;

	if (type != UNFRAMED)
		text_append(&message, &header, sizeof(header));

	/* A file's id is the number of an inode, so a body that begins with zeros is given one. */
	if (body.size >= sizeof(id) && !memcmp(body.data, &(uint64_t){ 0 }, sizeof(id)) &&
	    fstat(peer->fds[0], &file) == 0) {
		id = file.st_ino;
		text_append(&message, &id, sizeof(id));
		input_part(&body, sizeof(id));
	}
	text_append(&message, body.data, body.size);
	exchange(peer, &message);
	text_clear(&message);
}

/* The input is a series of messages, each a type, a size and a body. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct daemon_options options = {
		.fabric = { .topology = "star:2", .link_layers = FABRIC_IB | FABRIC_ROCE },
	};
	static const struct control_hello hello = { "fuzz" };
	char directory[] = P_tmpdir "/softib-fuzz-XXXXXX";
	struct peer peer = { .fds = { -1, -1 } };
	struct input input = { data, size };
	int ends[2];

	start_daemon(&peer.daemon, directory, &options);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	client_create(&peer.daemon, ends[0]);
	peer.socket = ends[1];
	if (input_byte(&input) % 2)
		send_request(&peer, CONTROL_HELLO,
			     (struct input){ (const uint8_t *)&hello, sizeof(hello) });

	for (int count = 0; input.size && count < MAX_MESSAGES; count++) {
		const uint8_t type = input_byte(&input) % (CONTROL_OUTPUT + 2);

		send_request(&peer, type, input_part(&input, input_byte(&input)));
	}
	control_close_fds(peer.fds);
	close(peer.socket);
	daemon_stop(&peer.daemon);
	return 0;
}
