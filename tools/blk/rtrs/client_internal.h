/* SPDX-License-Identifier: BSD-2-Clause */
/* What client.c, which has the requests, shares with client_path.c, which connects. */
#pragma once

#include "blk/rtrs/client.h"
#include "blk/rtrs/link.h"

#define CLIENT_MAX_SLOTS 128

enum {
	SERVICE_CONNECTION,
	DATA_CONNECTION,
	CLIENT_CONNECTIONS
};

enum path_state {
	PATH_DOWN,
	PATH_CONNECTING,
	PATH_UP
};

struct client_path {
	struct rtrs_client *client;
	const struct rtrs_route *route;
	uint8_t uuid[RTRS_UUID_SIZE];
	uint16_t attempt;
	enum path_state state;
	struct rtrs_link link;
	struct rtrs_accept terms;
	struct rtrs_region *chunks; /* the server's */

	struct timer retry;
	unsigned int setbacks;	    /* in a row; each doubles the wait before the next attempt */
	uint32_t largest_delivered; /* since it came up */
	bool has_been_up;
	bool has_been_tried;

	struct timer stall_check;
	unsigned int stalled_checks; /* in a row, with requests in flight and none answered */

	struct rtrs_address_text source;
	struct rtrs_path_figures figures;
	struct error last_failure;
};

struct rtrs_slot {
	struct rtrs_client *client;
	uint32_t chunk;
	char *bytes;
	struct list link; /* among the free, or those that wait for a path */
	struct rtrs_header header;
	struct client_path *path; /* while in flight */
	uint64_t first_failure;	  /* 0 if no path has failed under it */
	bool is_done;
	int status;
	pthread_cond_t done;
};

struct rtrs_client {
	struct rtrs_loop loop;
	struct rtrs_client_options options;
	uint8_t uuid[RTRS_UUID_SIZE];
	struct client_path paths[RTRS_CLIENT_MAX_PATHS];
	unsigned int paths_up;
	unsigned int last_choice;
	pthread_cond_t paths_changed;
	uint64_t outages;
	struct timer patience;
	bool is_open;
	bool is_failing;
	bool is_shut_down;

	/* Sized by the first path that connects. */
	struct rtrs_buffer buffer;
	uint32_t max_data;
	uint32_t slot_count;
	struct rtrs_slot slots[CLIENT_MAX_SLOTS];
	struct list free_slots;
	pthread_cond_t slot_freed;

	struct list waiting;
	uint64_t last_serial;
	uint64_t floor;
	bool is_ordered;
};

void client_path_init(struct client_path *path, struct rtrs_client *client,
		      const struct rtrs_route *route);
void client_path_destroy(struct client_path *path);

/* Has a path that is down try again at once. */
void client_path_hurry(struct client_path *path);

/* Ends the path once its requests have had time to finish. */
void client_path_retire(struct client_path *path);

/* Makes the slots, or checks that those which exist fit a server with these terms. */
int client_agree(struct rtrs_client *client, const struct rtrs_accept *terms, struct error *error);

void client_gain_path(struct rtrs_client *client);

/* Returns the size of the largest request that was in flight there. */
uint32_t client_lose_path(struct rtrs_client *client, const struct client_path *path);

void client_take_response(struct client_path *path, uint32_t immediate, const void *payload,
			  size_t size);
void client_send_waiting(struct rtrs_client *client);
