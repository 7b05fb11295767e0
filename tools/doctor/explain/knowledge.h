/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What "explain" knows, as tables. To teach it another library's words, add a line to wordings.c.
 * For another kind of trouble, also add a name here and an entry to symptoms.c.
 */
#pragma once

#include "doctor/explain/pattern.h"
#include "doctor/problems.h"

enum symptom_name {
	NO_SYMPTOM, /* in a wording: the line only looks like trouble */
	LOCAL_LENGTH,
	LOCAL_QP_OPERATION,
	LOCAL_PROTECTION,
	FLUSHED,
	BIND_FAILED,
	BAD_RESPONSE,
	ACCESS_VIOLATION,
	INVALID_REQUEST,
	REMOTE_ACCESS,
	REMOTE_OPERATION,
	RETRY_EXCEEDED,
	RNR_EXCEEDED,
	REMOTE_ABORT,
	RECEIVER_STALLS,
	COMPLETION_FAILED,
	CQ_OVERRUN,
	QP_FATAL,
	DEVICE_FATAL,
	PORT_WENT_DOWN,
	SM_TOOK_OVER,
	ADDRESS_CHANGED,
	PEER_TIMED_OUT,
	LOCKED_MEMORY,
	REGISTRATION_FAILED,
	QUEUE_REFUSED,
	QUEUE_FULL,
	PEER_UNRESOLVED,
	MODIFY_REFUSED,
	BAD_GID,
	BAD_PKEY,
	ROUTE_UNRESOLVED,
	CONNECTION_REJECTED,
	CONNECTION_UNANSWERED,
	LOCAL_ADDRESS,
	PROVIDER_MISSING,
	PROVIDER_UNLOADABLE,
	CANNOT_OPEN_DEVICE,
	NO_DEVICE,
	NO_SUCH_DEVICE,
	NO_TRANSPORT,
	OPENIB_UNUSED,
	DAT_CONF,
	DAPL_PROVIDER,
	NO_SM,
	PORT_NOT_ACTIVE,
	JOIN_REFUSED,
	MAD_TIMEOUT,
	DEFAULT_PREFIX,
	IPOIB_STUCK,
	COUNTER_SATURATED,
	CONNECTION_LOST,
	SYMPTOM_COUNT,

	/* The rest are for wordings only. */
	BY_CODE, /* the status, syndrome or event that the pattern takes from the line */
	SEQUEL,	 /* says more of the symptom a few lines above */
	END_OF_MESSAGE,
	PROCESS_DIED,
	CLUE_ONLY,
};

/* Anything in a log that makes one cause likelier than another. */
enum clue {
	CLUE_ROCE = 1 << 0,
	CLUE_INFINIBAND = 1 << 1,
	CLUE_START_UP = 1 << 2,
	CLUE_GPU = 1 << 3,
	CLUE_LINK_LOCAL_GID = 1 << 4,
	CLUE_SHORT_TIMEOUT = 1 << 5,
	CLUE_PROVIDER = 1 << 6,
	CLUE_PERMISSION = 1 << 7,
	CLUE_SLOW_PORT = 1 << 8,
	CLUE_PCIE = 1 << 9,
	CLUE_HEAT = 1 << 10,

	/* These come from the log as a whole. */
	CLUE_PEER_DIED = 1 << 12, /* a process died that had reported no error itself */
	CLUE_ONE_PEER = 1 << 13,  /* several hosts complain of the same one */
	CLUE_REPEATED = 1 << 14,  /* one process reported it more than once */
};

/* In order of their claim to be what went wrong. */
enum role {
	ROLE_ERROR,
	ROLE_VAGUE,	/* an error that does not say which; any other one says more */
	ROLE_AFTERMATH, /* follows from an error, or from an orderly end */
	ROLE_WARNING,	/* programs carry on after it */
	ROLE_NOTICE,
};

struct cause {
	const char *id;
	const char *text;
	const char *check; /* the command that tells it from the others */
	const char *fix;
	unsigned int likelier_with; /* any of these clues moves it to the front */
	unsigned int ruled_out_by;
	bool shows_in_fabric; /* as a rule, so a fabric without its signs speaks against it */
};

/* A finding on this host or in its fabric that bears out the cause with this id. */
struct sign {
	const char *cause;
	enum problem problem;
};

#define MOST_CAUSES 8

struct symptom {
	const char *id;
	enum role role;
	const char *title;
	const char *meaning;
	const struct cause *causes[MOST_CAUSES]; /* likeliest first */
};

struct wording {
	const char *pattern;
	enum symptom_name symptom;
	unsigned int clues;
	bool is_everyday;  /* other software says it too, so the line must also mention RDMA */
	const char *after; /* text that the line before must have */
};

extern const struct symptom symptoms[SYMPTOM_COUNT];

/* Ends with a NULL cause. */
extern const struct sign signs[];

/* Ends with a NULL pattern. The first symptom that matches a line is the line's. */
extern const struct wording wordings[];

/* Who wrote a line, when, and about whom. For each field the first that matches wins. */
extern const char *const origins[];

/* What the code among @fields stands for; NO_SYMPTOM for success and for harmless events. */
enum symptom_name symptom_of_code(const struct fields *fields);

bool mentions_rdma(const char *folded_line);

/* Drivers and programs start lines as pdsh's hosts do, and words follow "on" as devices do. */
bool could_be_device(const char *name);
bool could_be_host(const char *name);
