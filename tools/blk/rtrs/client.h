/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The client of an RTRS session: requests over several paths, which reconnect by themselves. A
 * request on a path that fails is sent again on another. Any number of threads may use a client.
 */
#pragma once

#include "blk/rtrs/address.h"
#include "blk/rtrs/log.h"
#include "blk/rtrs/wire.h"

#define RTRS_CLIENT_MAX_PATHS 16

enum rtrs_policy {
	RTRS_LEAST_IN_FLIGHT,
	RTRS_ROUND_ROBIN,
	RTRS_LEAST_LATENCY,
};

const char *rtrs_policy_name(enum rtrs_policy policy);

/* Also takes Linux's names. */
int rtrs_parse_policy(const char *text, enum rtrs_policy *policy, struct error *error);

struct rtrs_client_options {
	char name[RTRS_NAME_SIZE]; /* of the session; one is made up if it is empty */
	struct rtrs_route routes[RTRS_CLIENT_MAX_PATHS];
	unsigned int route_count;
	enum rtrs_policy policy;
	uint64_t path_timeout;	  /* how long a path may be silent */
	uint64_t no_path_timeout; /* how long requests wait for a path; may be TIME_NEVER */
	rtrs_log_writer *log;

	/* How long a server that renews keys may answer no request; 0 for 30 path time-outs. */
	uint64_t stall_timeout;
};

struct rtrs_client;

/* A chunk on the server, and a registered buffer to go with it. */
struct rtrs_slot;

/* Returns once each path is up or has failed. It succeeds if one is up; the others keep trying. */
int rtrs_client_open(const struct rtrs_client_options *options, struct rtrs_client **client,
		     struct error *error);

/* From here on no request waits for a path to come back, and the paths last one second more. */
void rtrs_client_shut_down(struct rtrs_client *client);
void rtrs_client_close(struct rtrs_client *client);

/* The most data that one request carries. */
uint32_t rtrs_client_max_data(const struct rtrs_client *client);

/* Whether the server keeps to rtrs/order.h. Linux's does not. */
bool rtrs_client_is_ordered(struct rtrs_client *client);

/*
 * Waits until a path is back after all were lost, when the server may have forgotten the session.
 * *@outages starts at 0. False after rtrs_client_shut_down().
 */
bool rtrs_client_await_recovery(struct rtrs_client *client, uint64_t *outages);

/* NULL if none is free and @may_wait is false. Whoever holds a slot must not wait for another. */
struct rtrs_slot *rtrs_slot_take(struct rtrs_client *client, bool may_wait);
void rtrs_slot_release(struct rtrs_slot *slot);
void *rtrs_slot_data(const struct rtrs_slot *slot);

/* Sends @message, and with it the slot's data; or, for a read, has the server fill those. */
void rtrs_slot_submit(struct rtrs_slot *slot, bool is_read, const void *message,
		      size_t message_size, size_t data_size);

/* The server's result, or -ECONNABORTED if no path delivered the request in time. */
int rtrs_slot_wait(struct rtrs_slot *slot);

struct rtrs_path_figures {
	uint64_t reads;
	uint64_t read_bytes;
	uint64_t writes;
	uint64_t written_bytes;
	uint64_t failures;
	uint64_t failed_over; /* requests that were in flight at a failure */
	uint64_t reconnects;
	uint32_t in_flight;
};

struct rtrs_path_status {
	struct rtrs_address_text source; /* empty until known */
	struct rtrs_address_text destination;
	bool is_up;
	uint64_t latency; /* 0 until known */
	struct rtrs_path_figures figures;
	struct error last_failure;
};

struct rtrs_client_status {
	struct rtrs_client_options options;
	bool is_failing; /* no path came back in time */
	bool is_ordered;
	uint32_t queue_depth;
	uint32_t max_data;
	uint32_t waiting;
	struct rtrs_path_status paths[RTRS_CLIENT_MAX_PATHS];
};

void rtrs_client_get_status(struct rtrs_client *client, struct rtrs_client_status *status);
