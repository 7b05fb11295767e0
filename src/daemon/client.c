/* SPDX-License-Identifier: BSD-2-Clause */
#include "daemon/client.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "daemon/capture.h"
#include "daemon/command.h"
#include "daemon/log.h"
#include "daemon/request.h"
#include "daemon/session.h"

/* Buffers grow by what has arrived, not by what a header promises, and shrink back to this. */
#define READ_SIZE 4096

static void client_destroy(struct client *client)
{
	capture_destroy(client);
	log_unfollow(client);
	session_end(client);
	program_exit(client);
	loop_remove(&client->daemon->loop, &client->watch);
	close(client->watch.fd);
	control_close_fds(client->request_fds);
	control_close_fds(client->reply_fds);
	list_remove(&client->in_daemon);
	list_remove(&client->in_waiting);
	text_clear(&client->input);
	text_clear(&client->output);
	free(client);
}

static void consume(struct text *buffer, size_t size)
{
	text_consume(buffer, size);
	if (!buffer->length && buffer->capacity > 4 * READ_SIZE)
		text_clear(buffer);
}

static const struct control_header *first_header(const struct client *client)
{
	return client->input.length < sizeof(struct control_header) ? NULL
								    : (void *)client->input.data;
}

static bool is_well_formed(const struct control_header *header)
{
	return header->version == CONTROL_VERSION && header->size <= CONTROL_MAX_SIZE;
}

/* True of garbage too, which is then refused in its turn. */
static bool has_request(const struct client *client)
{
	const struct control_header *header = first_header(client);

	return header &&
	       (!is_well_formed(header) || client->input.length >= sizeof(*header) + header->size);
}

/* A client is served only once it has taken its last reply, which bounds what waits for it. */
static void decide_next_step(struct client *client)
{
	bool has_output = client_backlog(client) > 0;

	if (!has_output && has_request(client) && list_is_empty(&client->in_waiting))
		list_append(&client->daemon->waiting, &client->in_waiting);
	loop_set_events(&client->daemon->loop, &client->watch, has_output ? EPOLLOUT : EPOLLIN);
}

static void flush(struct client *client)
{
	struct iovec rest = { client->output.data + client->output_sent, client_backlog(client) };
	struct msghdr message = { .msg_iov = &rest, .msg_iovlen = 1 };
	union control_fd_space space;
	ssize_t sent;

	control_attach_fds(&message, &space, client->reply_fds);
	sent = sendmsg(client->watch.fd, &message, MSG_NOSIGNAL);
	if (sent < 0) {
		if (errno != EAGAIN)
			shutdown(client->watch.fd, SHUT_RDWR);
		return;
	}
	control_close_fds(client->reply_fds);
	client->output_sent += sent;
	if (2 * client->output_sent >= client->output.length) {
		consume(&client->output, client->output_sent);
		client->output_sent = 0;
	}
}

void client_send(struct client *client, enum control_type type, long result,
		 const struct text *body)
{
	struct control_header header = { CONTROL_VERSION, type, body->length, result };
	bool was_blocked = client_backlog(client) > 0;

	text_append(&client->output, &header, sizeof(header));
	text_append(&client->output, body->data, body->length);
	if (!was_blocked)
		flush(client);
	if (client_backlog(client))
		decide_next_step(client);
}

static int receive(struct client *client)
{
	size_t room = MAX(client->input.length, READ_SIZE);
	long received;

	if (has_request(client))
		return 0;
	received = control_read(client->watch.fd, text_reserve(&client->input, room), room,
				client->request_fds);
	if (received < 0)
		return received == -EAGAIN ? 0 : received;
	client->input.length += received;
	return 0;
}

static void client_ready(struct watch *watch, uint32_t events)
{
	struct client *client = container_of(watch, struct client, watch);

	if ((events & (EPOLLERR | EPOLLHUP)) || ((events & EPOLLIN) && receive(client))) {
		client_destroy(client);
		return;
	}
	if ((events & EPOLLOUT) && client_backlog(client))
		flush(client);
	decide_next_step(client);
}

void client_create(struct daemon *daemon, int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	struct client *client;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid()) {
		close(fd);
		return;
	}
	if (!loop_can_afford(&daemon->loop, fd)) {
		journal_add(daemon->kernel.journal, JOURNAL_ERROR, 0,
			    "a program was turned away: the daemon has run out of descriptors; "
			    "raise \"ulimit -Hn\" and start the fabric again");
		close(fd);
		return;
	}

	client = xcalloc(1, sizeof(*client));
	*client = (struct client){
		.daemon = daemon,
		.process = { .pid = peer.pid, .memory_fd = -1 },
		.request_fds = { -1, -1 },
		.reply_fds = { -1, -1 },
		.watch = { .fd = fd, .events = EPOLLIN, .ready = client_ready },
	};
	list_init(&client->in_followers);
	list_init(&client->in_waiting);
	list_append(&daemon->clients, &client->in_daemon);
	if (loop_add(&daemon->loop, &client->watch))
		client_destroy(client);
}

static void serve(struct client *client)
{
	struct control_header header = *first_header(client);
	const char *body = client->input.data + sizeof(header);
	struct text reply = { 0 };
	long result;

	if (!is_well_formed(&header)) {
		/* The reply's own version tells another release of softib what is wrong. */
		client_send(client, header.type, -EPROTO, &reply);
		client_destroy(client);
		return;
	}
	if (header.type == CONTROL_COMMAND)
		result = command_serve(client, body, header.size, &reply);
	else
		result = request_serve(client, header.type, body, header.size, &reply);
	control_close_fds(client->request_fds);
	consume(&client->input, sizeof(header) + header.size);

	client_send(client, header.type, result, &reply);
	text_clear(&reply);
	decide_next_step(client);
}

void clients_serve(struct daemon *daemon)
{
	struct client *client, *following;
	struct list due;

	if (list_is_empty(&daemon->waiting))
		return;
	list_init(&due);
	list_for_each_safe(client, following, &daemon->waiting, in_waiting) {
		list_remove(&client->in_waiting);
		list_append(&due, &client->in_waiting);
	}

	/*
	 * Whatever was closed, or exited, before these requests were sent must take effect first.
	 */
	loop_poll(&daemon->loop, false);

	while ((client = list_first(&due, struct client, in_waiting))) {
		list_remove(&client->in_waiting);
		if (!daemon->stopping)
			serve(client);
	}
}

void clients_destroy(struct daemon *daemon)
{
	struct client *client;

	while ((client = list_first(&daemon->clients, struct client, in_daemon)))
		client_destroy(client);
}
