/* SPDX-License-Identifier: BSD-2-Clause */
/* What server.c, which has sessions and paths, shares with server_request.c. */
#pragma once

#include "blk/rtrs/link.h"
#include "blk/rtrs/order.h"
#include "blk/rtrs/server.h"

/* A read's data, the invalidation of the client's key, and the response itself. */
#define POSTS_PER_RESPONSE 3

struct server_request {
	struct rtrs_request public;
	struct server_path *path;
	struct rtrs_connection *connection;
	struct rtrs_header header;
	struct rtrs_ticket ticket; /* its link also serves while the response waits for room */
	bool is_busy;
	int status;
};

/*
 * Linux shares a session's chunks among its paths. Here a late write cannot spoil another path's.
 */
struct server_path {
	struct list in_session;
	struct server_session *session;
	uint8_t uuid[RTRS_UUID_SIZE];
	uint16_t attempt;
	bool is_stamped;
	struct rtrs_address_text peer;
	struct rtrs_link link;

	struct rtrs_buffer chunks;
	struct server_request *requests; /* one for each chunk; NULL until the greeting */
	struct list unsent;
	unsigned int running;
	struct timer removal; /* a closed path stays until nothing runs in its chunks */
};

struct server_session {
	struct list in_server;
	struct rtrs_server *server;
	uint8_t uuid[RTRS_UUID_SIZE];
	char name[RTRS_NAME_SIZE];
	struct list paths;
	struct rtrs_order order;
	void *context; /* NULL until a path has greeted */
};

struct listener {
	struct rtrs_cm_handler handler;
	struct rtrs_server *server;
	union rtrs_address address;
	struct rdma_cm_id *id;
};

struct rtrs_server {
	struct rtrs_loop loop;
	struct rtrs_server_options options;
	const struct rtrs_server_calls *calls;
	void *context;
	struct listener listeners[RTRS_SERVER_MAX_ADDRESSES];
	struct list sessions;
	unsigned int path_count;
	unsigned int connection_count;
	pthread_cond_t path_drained;
};

static inline size_t server_chunk_size(const struct rtrs_server *server)
{
	return server->options.max_data + RTRS_SERVER_HEADER_ROOM;
}

void server_take_request(struct rtrs_connection *connection, uint32_t immediate,
			 const void *payload, size_t size);
void server_send_unsent(struct rtrs_link *link);
