/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The adapters of all hosts, as the daemon sees them: uverbs files, their objects, the packet path.
 */
#pragma once

#include "kernel/file.h"

#define VERBS_MAX_SLOWDOWN 100000

struct verbs_options {
	uint64_t slowdown; /* of a timed fabric's links against the wall clock; else 0 */
	bool packet_path_only;
	bool has_sockets; /* packets come from outside the fabric too */
};

/* Sets kernel->verbs and the fabric's hooks. Call it before mgmt_create(). */
int verbs_create(struct kernel *kernel, const struct verbs_options *options, struct error *error);

/* Every file has been released, and every process has exited. */
void verbs_destroy(struct verbs *verbs);

/* open("/dev/infiniband/uverbsN") */
int uverbs_open(struct call *call, unsigned int adapter_index);

/* @process has exited or called exec. Its files are released apart from this, in any order. */
void verbs_process_exit(struct verbs *verbs, struct process *process);

/* Does a bounded share of the work due: doorbells, packets, MADs. True if more remains. */
bool verbs_run(struct verbs *verbs);

/* Brings a timed fabric's links up to the present, as verbs_run() does. True if they still lag. */
bool verbs_catch_up(struct verbs *verbs);

/* How a timed fabric is doing. Times are the wall clock's. */
struct verbs_timing {
	uint64_t slowdown;  /* 0 if it is not timed */
	uint64_t lost_time; /* by which its links have fallen behind, for good */

	/* These are of the last time that they did. */
	uint64_t lost_at;
	uint64_t advised_slowdown;
};

struct verbs_timing verbs_timing(const struct verbs *verbs);

/*
 * Asks programs to signal the doorbell descriptor, an eventfd, when they next have work. False if
 * work came meanwhile, and the daemon must not sleep. verbs_run() withdraws the request.
 */
bool verbs_prepare_to_sleep(struct verbs *verbs);
int verbs_doorbell_fd(const struct verbs *verbs);

/* The shared memory that programs map. */
int verbs_arena_fd(const struct verbs *verbs);

/* The descriptor that reaches the memory of the process in @slot of the arena, or -1. */
int verbs_memory_fd(const struct verbs *verbs, uint32_t slot);

/* Call when journal_is_tracing() has changed. */
void verbs_tracing_changed(struct verbs *verbs);

/* Packets that a live process has sent, on either path; verbs_process_exit() forgets them. */
uint64_t verbs_process_packets_sent(struct verbs *verbs, const struct process *process);

/* The device_cap_flags_ex of ibv_query_device_ex(). */
uint64_t verbs_capabilities(const struct node *adapter);

/* The counters under hw_counters in sysfs. The name is NULL past the last. */
const char *verbs_counter_name(unsigned int index);
uint64_t verbs_counter_value(struct verbs *verbs, const struct port *port, unsigned int index);

enum verbs_resource_kind {
	VERBS_RESOURCE_CONTEXT,
	VERBS_RESOURCE_PD,
	VERBS_RESOURCE_MR,
	VERBS_RESOURCE_CQ,
	VERBS_RESOURCE_QP,
	VERBS_RESOURCE_SRQ,
};

/* One object, for "rdma resource". Fields that do not apply are 0. */
struct verbs_resource {
	enum verbs_resource_kind kind;
	uint32_t number; /* unique among those of its kind on the adapter; for a QP, the QPN */
	pid_t pid;
	uint32_t context; /* these three are the numbers of other resources */
	uint32_t pd;
	uint32_t cq;
	uint32_t lkey; /* an MR's rkey is the same */
	uint64_t iova;
	uint64_t size; /* bytes of an MR, entries of a CQ */
	uint32_t users;
	const struct srq *srq;
	enum ibv_srq_type srq_type;
	enum ibv_qp_type qp_type;
	enum ibv_qp_state qp_state;
	enum ibv_mig_state migration_state;
	uint8_t port;
	uint32_t dest_qpn;
	uint32_t sq_psn;
	uint32_t rq_psn;
};

void verbs_list_resources(struct verbs *verbs, const struct node *adapter,
			  void (*visit)(const struct verbs_resource *resource, void *context),
			  void *context);

struct qpn_range {
	uint32_t first;
	uint32_t last;
};

/*
 * Lists the QPs that receive from @srq, as far as @capacity goes. Returns how many ranges it
 * filled.
 */
size_t verbs_list_srq_users(const struct srq *srq, struct qpn_range *ranges, size_t capacity);
