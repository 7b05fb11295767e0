/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's own record of every verbs object. It trusts this, and never shared memory. */
#pragma once

#include "adapter/abi.h"
#include "adapter/cq.h"
#include "adapter/heap.h"
#include "base/map.h"
#include "base/numbers.h"
#include "fabric/forward.h"
#include "fabric/timed.h"
#include "kernel/verbs.h"
#include "transport/transport.h"

/* In the order in which a closing context destroys them: users before what they use. */
enum object_kind {
	OBJECT_WINDOW,
	OBJECT_QP,
	OBJECT_AH,
	OBJECT_SRQ,
	OBJECT_CQ,
	OBJECT_REGION,
	OBJECT_PD,
	OBJECT_XRCD,
	OBJECT_KINDS,
};

/* The start of everything that a program has a handle for. */
struct object {
	enum object_kind kind;
	uint32_t handle;
	uint32_t serial; /* among those of its kind on the adapter, for "rdma resource" */
	struct context *context;
	struct list link;
	unsigned int users;   /* other objects; it cannot be destroyed while there are any */
	uint64_t user_handle; /* what its events carry */
	uint32_t events_sent;
};

/* Blocks of the arena that are freed together, when nobody can touch them any more. */
struct storage {
	unsigned int references;
	unsigned int count;
	struct block {
		uint64_t offset;
		uint64_t size;
	} * blocks;
	struct cq *cq; /* that lies in them, until it is destroyed */
};

/* A process that has a slot in the arena. It is kept after its exit while keys still name it. */
struct verbs_process {
	struct verbs *verbs;
	struct process *process; /* NULL once it has exited */
	unsigned int references;
	uint32_t slot;
	uint32_t number; /* of which the slot is the index */
	pid_t pid;
	char name[sizeof(((struct process *)NULL)->name)];
	bool suspended; /* its memory must be left alone for a moment */
	uint64_t locked_bytes;
	uint64_t packets_sent;
	struct list pins;
	struct map pages;	   /* its adopted pages, as struct storage by offset */
	uint64_t identity_address; /* see struct driver_allocate_pages */
	unsigned int mapping_count;
	struct mapping *mappings;
};

/* Locked memory, charged to whoever made an object. */
struct charge {
	struct verbs_process *process;
	uint64_t bytes;
};

struct port_statistics {
	struct transport_counters transport;
	uint64_t packets_refused;
};

/* An adapter on which something was opened. */
struct hca {
	struct verbs *verbs;
	struct node *node;
	struct list contexts;
	struct list qps;
	struct list xrc_domains;
	struct list groups;
	unsigned int group_count;
	unsigned int counts[OBJECT_KINDS];
	uint32_t last_serials[OBJECT_KINDS];
	uint32_t last_context_serial;
	uint64_t device_memory;
	struct port_statistics *statistics; /* by port number */
};

/* An async-event file or a completion channel. */
struct event_file {
	struct file file;
	unsigned int references; /* the open file has one */
	bool is_open;
	uint64_t context_id; /* of the uverbs file that made it, which it may outlive */
};

struct context {
	struct file file;
	struct verbs *verbs;
	struct hca *hca;
	struct list link;
	uint32_t serial;
	struct verbs_process *opener;
	struct event_file *async_events; /* NULL before GET_CONTEXT */
	bool disassociated;		 /* its adapter went away */
	bool abandoned;			 /* closed behind the library's back */
	uint64_t device_memory;
	uint32_t last_handle;
	struct map handles;
	struct list objects[OBJECT_KINDS];
};

struct pd {
	struct object object;
	uint32_t domain;
	struct pd *base; /* of a parent domain */
};

struct xrc_domain {
	struct list link;
	uint64_t device;
	uint64_t inode;
	unsigned int references;
};

struct xrcd {
	struct object object;
	struct xrc_domain *domain;
};

struct region {
	struct object object;
	struct pd *pd;
	struct charge charge; /* its process is also whose memory it is */
	uint32_t key;
	uint32_t access;
	uint64_t address;
	uint64_t iova;
	uint64_t length;
};

struct memory_window {
	struct object object;
	struct pd *pd;
	enum ibv_mw_type type;
	uint32_t key;
	struct region *region; /* NULL while it is not bound */
	struct qp *qp;	       /* that a type 2 window is bound to */
	struct list qp_link;
};

/* What the direct path is told of a route, and what of its counters has been credited. */
struct route {
	uint32_t number;
	struct shared_route *shared;
	struct verbs_process *process;
	struct list link; /* in verbs.routes_in_use, once it has been clean */
	struct fabric_hop *hops;
	unsigned int hop_count;
	unsigned int reply_hop_count; /* which follow the others */
	uint64_t packets;
	uint64_t bytes;
	uint64_t acks;
	uint64_t reply_packets;
	uint64_t reply_bytes;
};

struct address_handle {
	struct object object;
	struct pd *pd;
	struct ib_uverbs_ah_attr attributes;
	struct route route;
};

struct completion_queue {
	struct object object;
	struct cq queue;
	struct storage *storage; /* the header first, then each ring that it has had */
	struct charge charge;
	uint32_t number;
	uint32_t limit;
	bool ignores_overrun;
	bool has_overrun;
	struct list overrun_link; /* until its QPs have been failed */
	struct event_file *channel;
	uint32_t channel_events_sent;
};

struct srq {
	struct object object;
	struct receive_source source;
	struct queue_shape shape;
	uint32_t max_wr;
	struct storage *storage;
	struct charge charge;
	struct pd *pd;
	struct xrcd *xrcd; /* these two for XRC only */
	struct completion_queue *cq;
};

/* Only an XRC receive QP has more than one handle. */
struct qp_handle {
	struct object object;
	struct qp *qp;
	struct list qp_link;
	struct xrcd *xrcd;
};

struct qp {
	struct transport_qp transport;
	struct verbs *verbs;
	struct hca *hca;
	struct list hca_link;
	struct list active_link;
	struct list handles;
	struct list windows;
	struct charge charge;

	struct pd *pd;
	struct completion_queue *send_cq;
	struct completion_queue *receive_cq;
	struct srq *srq;
	struct xrc_domain *xrc_domain;
	struct storage *storage;
	struct queue_shape send_shape;
	struct queue_shape receive_shape;
	struct receive_source own_receives;
	bool signals_all;
	bool blocks_own_multicast;
	uint8_t inline_receive;
	unsigned int group_count;

	/* All that ibv_modify_qp() has set; attr_mask says what that is. */
	struct ib_uverbs_modify_qp attributes;
	bool has_heard_peer;

	/* Derived from those and the port, and good while address_epoch is that of struct verbs. */
	struct ib_address address;
	uint64_t address_epoch;

	struct route route;
	bool lease_is_open;
	bool lease_was_taken; /* from a holder, since the QP was last reset */

	/* On a timed fabric. */
	struct fabric_sender sender;
	struct throttle throttle;
};

/* Why a QP no longer exists, for the log of those who still send to it. */
struct epitaph {
	uint32_t qpn;
	char text[96];
};

#define EPITAPH_COUNT 1024

/* Ties the clock of a timed fabric's links to the wall's. */
struct wall_pace {
	struct verbs_timing report;
	uint64_t origin;     /* when the links' clock would have read 0 */
	uint64_t on_time_at; /* when it last had no lag */
	struct timer alarm;
};

struct verbs {
	struct kernel *kernel;
	struct heap heap;
	struct arena *arena;
	uint64_t identity;
	bool packet_path_only;
	bool has_run;

	struct map hcas;      /* by node index */
	struct map processes; /* these by the index of their number */
	struct map qps;
	struct map cqs;
	struct map srqs;
	struct map keys; /* a struct region or memory_window */
	struct map address_handles;
	struct numbers process_numbers;
	struct numbers qp_numbers;
	struct numbers cq_numbers;
	struct numbers srq_numbers;
	struct numbers key_numbers;
	struct numbers route_numbers;
	uint32_t last_domain;

	struct list active_qps;
	struct list overrun_cqs;
	struct wire *wire;
	struct epitaph *epitaphs;
	struct wall_pace pace;

	/* The packet path stands still, briefly, while a process has suspended its memory. */
	unsigned int suspended_count;
	struct timer pause;

	struct list routes_in_use;
	uint32_t route_epoch;
	bool route_epoch_was_used;
	uint64_t address_epoch;
	uint64_t settled_at;
	unsigned int stalled_pins;
};
