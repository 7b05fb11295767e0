/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library keeps behind the objects that a program gets from libibverbs. */
#pragma once

#include "adapter/direct.h"
#include "base/list.h"
#include "preload/provider/lock.h"
#include "preload/provider/memory_map.h"

/* This process's place in one fabric's arena. It lasts as long as the process. */
struct attachment {
	struct arena arena;
	uint64_t identity;
	_Atomic uint32_t process; /* 0 in a forked child, until it has a slot of its own */
	pid_t pid;
	bool shares_pids; /* with the daemon; in another PID namespace it takes the packet path */

	/* The owners of completions, by the index of their number. */
	_Atomic(struct user_qp *) *qps;
	_Atomic(struct user_srq *) *srqs;
};

struct user_td {
	struct ibv_td td;
	atomic_uint users;
};

struct user_pd {
	struct ibv_pd pd;
	uint32_t domain;
	bool is_parent;
	struct user_td *td;
	atomic_uint cqs; /* that name it as their parent domain */
};

struct user_xrcd {
	struct ibv_xrcd xrcd;
	uint32_t handle;
	int held_fd; /* of the file that names it, or -1 */
	uint64_t inode;
};

struct user_ah {
	struct ibv_ah ah;
	uint32_t route;
	struct ib_uverbs_ah_attr attributes;
};

struct user_dm {
	struct ibv_dm dm;
	size_t length;
	char *memory;
	atomic_uint regions;
};

/* libibverbs reads the first three, as its private struct verbs_mr. */
struct user_mr {
	struct ibv_mr mr;
	enum {
		VERBS_MR_PLAIN,
		VERBS_MR_NULL
	} type;
	int access;

	struct attachment *attachment;
	struct user_dm *dm;
	struct list link; /* in the list of watched regions */
	struct range range;
	bool may_fault;
	struct list untried_link; /* among those whose adoption has not been tried */
	uint64_t slow_cost;	  /* its share of the process's */
};

/* The poller's copy of a posted receive: the one in the queue is in the sender's cache by then. */
struct posted_receive {
	uint64_t wr_id;
	uint32_t position;
	uint16_t sge_count;
	atomic_bool is_posted;
	struct ibv_sge sges[];
};

struct user_receives {
	struct receive_queue queue;
	struct lock lock;
	bool is_shared;
	atomic_bool was_full;
	uint32_t capacity;
	uint32_t next_position;
	uint32_t posted;
	_Atomic uint32_t completed;
	uint32_t copy_size;
	char *copies;
};

struct user_srq {
	struct ibv_srq srq;
	struct attachment *attachment;
	uint32_t number;
	struct user_cq *xrc_cq;
	struct user_receives receives;
};

struct user_cq {
	union {
		struct ibv_cq cq;
		struct ibv_cq_ex cq_ex;
	};
	struct lock lock;
	struct attachment *attachment;
	struct cq queue;
	struct user_pd *parent;
	struct list senders; /* its QPs, for flushing them if the daemon dies */
	struct list receivers;

	/* The completion that ibv_start_poll() or ibv_next_poll() came to. */
	struct ibv_wc current;
	uint64_t timestamp;
};

/* Room for libibverbs' private struct verbs_qp, which grows with each ibv_wr_*() function. */
#define VERBS_QP_ROOM 512

struct user_qp {
	union {
		struct ibv_qp qp;
		struct ibv_qp_ex qp_ex;
		char verbs_qp[VERBS_QP_ROOM];
	};
	struct lock send_lock;
	bool signals_all;
	bool waits_for_receives; /* for a moment, before it leaves a send to the packet path */
	bool retries_on_rnr;
	bool was_full;
	uint32_t head;	       /* the position of the next send request */
	_Atomic uint32_t tail; /* and of the oldest whose slot is taken */
	struct attachment *attachment;
	struct send_queue send_queue;

	/* The ibv_wr_*() calls since ibv_wr_start(). */
	uint32_t built;
	int build_error;
	struct send_wqe *building;

	struct direct_sender direct;
	struct user_receives receives; /* unless it has an SRQ, or is for XRC */
	struct list sender_link;
	struct list receiver_link;
};

/* Each of these begins with what libibverbs knows of it. */
#define to_user_pd(pointer) container_of(pointer, struct user_pd, pd)
#define to_user_mr(pointer) container_of(pointer, struct user_mr, mr)
#define to_user_ah(pointer) container_of(pointer, struct user_ah, ah)
#define to_user_xrcd(pointer) container_of(pointer, struct user_xrcd, xrcd)
#define to_user_srq(pointer) container_of(pointer, struct user_srq, srq)
#define to_user_cq(pointer) container_of(pointer, struct user_cq, cq)
#define to_user_qp(pointer) container_of(pointer, struct user_qp, qp)

/* Handles are per context: that of a stranger would name some other object. */
static inline uint32_t handle_in(struct ibv_context *context, struct ibv_context *owner,
				 uint32_t handle)
{
	return owner == context ? handle : DRIVER_NO_HANDLE;
}

static inline uint32_t cq_handle_in(struct ibv_context *context, const struct ibv_cq *cq)
{
	return cq ? handle_in(context, cq->context, cq->handle) : DRIVER_NO_HANDLE;
}

static inline uint32_t xrcd_handle_in(struct ibv_context *context, struct ibv_xrcd *xrcd)
{
	return handle_in(context, xrcd->context, to_user_xrcd(xrcd)->handle);
}
