/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The tables at the start of the arena, the memory that the daemon shares with every program.
 *
 * Fields are grouped into cache lines by who writes them. Unless noted, the daemon does, and keeps
 * its own copy of whatever it must be able to trust. What it reads is never a bool, which garbage
 * would leave with no defined value.
 */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include "adapter/limits.h"
#include "base/compiler.h"
#include "ib/packet.h"

/* Changes with any structure in shared memory, or in adapter/abi.h. */
#define ARENA_LAYOUT_VERSION 1

#define SMALLEST_PAGE 4096
#define ARENA_CPUS 256
#define PROCESS_MAX_MAPPINGS 126

/* Both scatter lists cut against each other, and the edges of adopted pages. */
#define TRANSFER_MAX_SEGMENTS (3 * ADAPTER_MAX_SGE)

/* A ring of work requests elsewhere in the arena. */
struct queue_shape {
	uint64_t offset;
	uint32_t slots; /* a power of two; but for an SRQ, one more than the queue holds */
	uint16_t stride;
	uint16_t max_sge;
};

/*
 * Pages of a process that memcpy reaches. They are also at @offset in the arena; or, if they are
 * lent, the block there tells how to map them.
 */
struct mapping {
	uint64_t address;
	uint64_t length;
	uint64_t offset : 63;
	uint64_t is_lent : 1;
};

/* It has a page to itself, which is given back when the process has gone. */
struct shared_process {
	alignas(SMALLEST_PAGE) _Atomic int32_t pid; /* 0 while its memory must be left alone */
	uint32_t serial;			    /* tells it from earlier users of the slot */
	_Atomic uint32_t mapping_count;
	struct mapping mappings[PROCESS_MAX_MAPPINGS];

	/*
	 * Peers count here what their copies by system call cost, so it can tell if adoption pays.
	 * The unit is one small copy.
	 */
	alignas(CACHE_LINE) _Atomic uint64_t slow_cost;
	_Atomic uint64_t last_slow_address;
};

enum key_kind {
	KEY_REGION,
	KEY_NULL_REGION,
	KEY_WINDOW_1,
	KEY_WINDOW_2,
};

/* Why a key stopped working; only the log cares. */
enum key_fate {
	KEY_NEVER_ISSUED,
	KEY_DEREGISTERED,
	KEY_OWNER_EXITED,
	KEY_UNBOUND,
	KEY_INVALIDATED,
	KEY_REBOUND,
};

/* A memory region or window. The low byte of a key is a tag, and the rest is its index. */
struct shared_key {
	alignas(CACHE_LINE) _Atomic uint32_t key; /* 0 while it grants nothing; stored last */
	uint32_t domain;
	uint32_t access;
	uint32_t qpn; /* that a type 2 window is bound to */
	uint64_t iova;
	uint64_t length;
	uint64_t address; /* of @iova in the process */
	uint16_t process;
	uint8_t kind;
	_Atomic uint8_t may_fault; /* its owner sets this when the pages could be gone */
	uint32_t retired_key;
	uint8_t fate; /* of @retired_key */
};

enum route_verdict {
	ROUTE_CLEAN = 1 << 0,	    /* nothing can go wrong on the way there or back */
	ROUTE_ALLOWS_READS = 1 << 1 /* the responder takes as many as the requester may send */
};

/* The way from a connected QP, or an address handle, to its destination. */
struct shared_route {
	alignas(CACHE_LINE) _Atomic uint32_t epoch; /* the rest holds while this is the arena's */
	uint32_t peer_version; /* and, for a connection, while this is the peer's */
	uint32_t destination;  /* as in shared_qp.port */
	uint16_t pkey;
	uint8_t verdict;
	uint8_t path_bits; /* of the destination LID */
	uint16_t mtu;
	uint16_t header_size;

	/*
	 * Senders count here, and the daemon credits the ports when someone asks. It adds the bytes
	 * of the ACKs, and @header_size for each packet.
	 */
	_Atomic uint64_t acks;
	_Atomic uint64_t packets;
	_Atomic uint64_t bytes;
	_Atomic uint64_t reply_packets;
	_Atomic uint64_t reply_bytes;

	alignas(CACHE_LINE) struct ib_address address;
};

struct shared_qp {
	/* What a sender needs to know. It changes only while the lease is closed. */
	alignas(CACHE_LINE) _Atomic uint32_t version;
	_Atomic uint32_t qpn;
	_Atomic uint8_t state;
	uint8_t type;
	uint8_t inline_receive;
	uint8_t pkey_index;
	uint16_t pkey;
	uint16_t srq;  /* its index, or 0 */
	uint32_t port; /* unique in the fabric */
	uint32_t qkey;
	uint32_t access;
	uint32_t domain;
	uint32_t receive_domain; /* the SRQ's, if there is one */
	uint32_t dest_qpn;
	uint64_t receive_cq;
	struct queue_shape receive_queue;

	/* The responder's state, written by whoever holds it; see adapter/lease.h. */
	alignas(CACHE_LINE) _Atomic uint64_t lease;

	/* The requester's state, written by whoever owns it; see adapter/send_queue.h. */
	alignas(CACHE_LINE) _Atomic uint64_t posted;
	_Atomic uint32_t finished;
	uint32_t next_psn;
	_Atomic bool stalled; /* the daemon is waiting for a timer or a change of state */
};

/* A completion as it lies in a CQ. */
struct completion {
	uint32_t qpn;
	uint32_t position; /* of the request in its queue */
	uint32_t byte_length;
	uint32_t immediate;
	uint32_t source_qpn;
	uint16_t srq;
	uint16_t slid;
	uint8_t status;
	uint8_t opcode;
	uint8_t flags; /* enum ibv_wc_flags */
	uint8_t sl;
	uint8_t path_bits;
	uint8_t pkey_index;
	uint8_t inline_length; /* the message's last bytes, which the poller puts in place */
	uint8_t solicited;
};

/*
 * What a thread is about to do to a responder. It writes this before it takes the lease, so the
 * daemon can finish or undo the operation if the thread is stopped or killed while it holds it.
 */
struct shared_thread {
	alignas(CACHE_LINE) _Atomic uint32_t process; /* 0 while the slot is free */
	int32_t tid;
	_Atomic uint32_t operations; /* counts those it has left */
	_Atomic bool being_fenced;   /* set by the daemon: leave the record alone */

	_Atomic uint32_t target_qpn;
	_Atomic uint32_t target_process;
	uint32_t next_psn;
	uint32_t segment_count;
	uint64_t receive_word; /* of the receive it means to claim, or 0 */

	alignas(CACHE_LINE) struct completion completion;
	uint8_t inline_data[ADAPTER_MAX_INLINE_RECEIVE];

	/* The kernel reads these, so emptying them cancels a copy that has not begun. */
	struct iovec segments[TRANSFER_MAX_SEGMENTS];
};

/* One bit for each QP and CQ, under two levels of summary bits. Programs set them. */
#define DOORBELL_COUNT (ARENA_MAX_QPS + ARENA_MAX_CQS)
#define DOORBELL_FAN_OUT 64

struct shared_doorbells {
	alignas(CACHE_LINE) _Atomic bool daemon_asleep;
	bool daemon_has_sockets; /* so its work may come with no doorbell */
	_Atomic uint64_t
		top[DOORBELL_COUNT / (DOORBELL_FAN_OUT * DOORBELL_FAN_OUT * DOORBELL_FAN_OUT)];
	alignas(CACHE_LINE) _Atomic uint64_t
		middle[DOORBELL_COUNT / (DOORBELL_FAN_OUT * DOORBELL_FAN_OUT)];
	_Atomic uint64_t leaves[DOORBELL_COUNT / DOORBELL_FAN_OUT];
};

struct shared_cpu {
	alignas(CACHE_LINE) _Atomic int32_t last_poller;
};

struct shared_tables {
	/* A robust futex that the daemon holds: the kernel marks it when the daemon dies. */
	_Atomic uint32_t daemon;
	_Atomic uint32_t route_epoch;
	_Atomic uint32_t thread_count; /* no slot past it was ever used */
	_Atomic uint64_t size;

	/* Changes whenever access to memory is taken away. */
	alignas(CACHE_LINE) _Atomic uint32_t memory_epoch;

	struct shared_doorbells doorbells;
	struct shared_cpu cpus[ARENA_CPUS];
	struct shared_process processes[ARENA_MAX_PROCESSES];
	struct shared_thread threads[ARENA_MAX_THREADS];
	struct shared_qp qps[ARENA_MAX_QPS];
	struct shared_key keys[ARENA_MAX_KEYS];
	struct shared_route routes[ARENA_MAX_ROUTES];
};

static_assert(sizeof(struct completion) == 32, "it shares a cache line with a small message");
static_assert(sizeof(struct shared_key) == CACHE_LINE, "a key check reads one line");
static_assert(offsetof(struct shared_qp, lease) == CACHE_LINE, "a sender reads one line");
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "atomics must work between processes");
