/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The link model: how long packets take along their routes, given the links' rates and delays,
 * finite buffers, flow control and arbitration. It does no I/O and is handed the time.
 *
 * It knows nothing of what a packet holds. Its owner finds the route, applies the cables' faults
 * and counts the traffic, as fabric_send() does; the model says when the packet arrives. It moves
 * only the counters of what it alone can see: PortXmitWait, and its own discards.
 *
 * Of each port it reads the width and speed, the cable's delay, the SL-to-VL maps and arbitration
 * tables, and operational_vls, vl_high_limit, hoq_life and marking in its settings.
 */
#pragma once

#include "fabric/forward.h"

#define PS_PER_NS 1000

/* The unit of PortXmitWait: the time of one symbol at SDR. */
#define MODEL_WAIT_TICK_NS 4

static inline uint64_t model_wait_ticks(uint64_t picoseconds)
{
	return picoseconds / (MODEL_WAIT_TICK_NS * PS_PER_NS);
}

/* What a link adds to each packet: the VCRC and two delimiters, or the FCS, preamble and gap. */
#define MODEL_IB_FRAMING 4
#define MODEL_ETHERNET_FRAMING 24

static inline uint32_t model_framing(bool is_ethernet)
{
	return is_ethernet ? MODEL_ETHERNET_FRAMING : MODEL_IB_FRAMING;
}

/* The smallest buffer that holds a packet of the largest MTU, with every header. */
#define MODEL_MIN_BUFFER (IB_MAX_MTU + 256)

enum switching {
	SWITCHING_VIRTUAL_CUT_THROUGH, /* as InfiniBand: the head goes on once all of it will fit */
	SWITCHING_STORE_AND_FORWARD,
	SWITCHING_WORMHOLE, /* a packet whose head is blocked holds the links behind it */
	SWITCHING_CIRCUIT,  /* the whole route is reserved before a message starts */
};

struct model_options {
	enum switching switching;
	bool one_fifo;		 /* for each lane of an input, not a queue for each output */
	bool source_routed;	 /* each switch strips one byte, which counts in a packet's size */
	uint64_t switch_latency; /* nanoseconds */
	uint64_t cable_delay;	 /* of a cable that has none of its own */
	uint32_t buffer;	 /* bytes, for each lane of an InfiniBand input */
	uint64_t seed;

	/* On Ethernet a packet's priority is its SL, modulo 8. */
	struct {
		uint32_t buffer;
		bool pfc; /* without it, what overflows a buffer is lost */

		/*
		 * The chance of a mark rises from 0 to @ecn_probability between these lengths of a
		 * queue, and is 1 beyond. With @ecn_max 0, nothing is marked.
		 */
		uint32_t ecn_min;
		uint32_t ecn_max;
		double ecn_probability;
	} ethernet;
};

extern const struct model_options model_default_options;

struct link_model;
struct model_link;   /* one direction of a cable, with the buffer at its far end */
struct model_sender; /* one QP's packets that wait in its adapter; senders take turns */

/*
 * Its owner embeds it in whatever holds the headers and the payload, and keeps it until a hook
 * hands it back.
 */
struct model_packet {
	/* The owner sets these, and the model may change them. */
	struct model_link *const *route; /* from model_route(); it must last as long */
	uint16_t size;			 /* ib_packet_size() */
	uint8_t sl;
	bool may_mark;
	bool marked;	   /* FECN, or ECN's mark on Ethernet */
	bool ends_message; /* and so gives up a circuit */

	/* The rest is the model's. */
	uint8_t hop;	    /* links that its head has started on */
	uint8_t first_held; /* the first of them that it still holds, as a worm or a circuit */
	uint8_t input;	    /* the port that it came in by */
	uint8_t in_lane;
	uint8_t out_lane;
	uint64_t in_delay; /* of the cable that it came by */
	struct model_sender *sender;
	struct model_packet *next; /* in whichever list it waits */
};

enum model_loss {
	MODEL_LOSS_LINK_DOWN, /* since its route was found */
	MODEL_LOSS_LIFETIME,  /* too long at the head of a queue */
	MODEL_LOSS_OVERFLOW,  /* on Ethernet without PFC */
	MODEL_LOSS_SHUTDOWN,  /* by model_destroy(); the port is NULL */
};

/* Only model_advance() and model_destroy() call these. In the former, they may send. */
struct model_hooks {
	void *context;

	/* The last byte of @packet has reached the end of its route. */
	void (*deliver)(void *context, struct model_packet *packet);

	/* @port has discarded @packet, and counted that. */
	void (*drop)(void *context, struct model_packet *packet, enum model_loss loss,
		     struct port *port);

	/* A packet has left the sender of @owner, and no more than its low water is still there. */
	void (*sender_ready)(void *context, void *owner);

	/* The time of model_set_alarm() has come. */
	void (*alarm)(void *context, void *owner);

	/*
	 * @packet is likely to leave its sender or to arrive soon: a chance to prefetch. May be
	 * NULL.
	 */
	void (*foresee)(const struct model_packet *packet);
};

/* Its clock starts at 0. Destroy it before @fabric. */
struct link_model *model_create(struct fabric *fabric, const struct model_options *options,
				const struct model_hooks *hooks);
void model_destroy(struct link_model *model);

/*
 * Has the model read the ports' settings and the cables' delays anew. It notices by itself
 * whatever calls the routes_changed hook. This costs one addition.
 */
void model_refresh(struct link_model *model);

/*
 * Writes the links of @count @hops, at least one, and then NULL. They last as long as the model. A
 * route may end at a switch, as that of a packet which is lost there does.
 */
void model_route(struct link_model *model, const struct fabric_hop *hops, unsigned int count,
		 struct model_link **route);

/* For those who find routes by themselves: the links of @node, and that of one of its ports. */
struct model_link *model_node_links(struct link_model *model, struct node *node);
struct model_link *model_link_at(struct model_link *links, unsigned int number);

/* @low_water is in bytes. */
struct model_sender *model_sender_create(struct link_model *model, void *owner, uint32_t low_water);

/* What it holds still leaves, but its owner hears no more. Call this before model_destroy(). */
void model_sender_close(struct link_model *model, struct model_sender *sender);

/*
 * Bytes that have not started on the link. The model never refuses a packet: it is for the owner to
 * hold its QP back while this is high, until sender_ready().
 */
uint32_t model_sender_backlog(const struct model_sender *sender);

/* Queues @packet at the model's present time, so advance that first. It calls no hook. */
void model_send(struct link_model *model, struct model_sender *sender, struct model_packet *packet);

/*
 * A timer that costs as little as the model's own events, and cannot be stopped. @time is in
 * picoseconds, and not in the past.
 */
void model_set_alarm(struct link_model *model, uint64_t time, void *owner);

/* The nanosecond in which something next happens, or TIME_NEVER. */
uint64_t model_next_event(const struct link_model *model);

/* Does all that happens up to and including the nanosecond @now, which never goes back. */
void model_advance(struct link_model *model, uint64_t now);

/* The present in picoseconds; in a hook, the time of its event. */
uint64_t model_now(const struct link_model *model);

/* Why a packet was dropped, in words for the log. */
void model_explain_loss(enum model_loss loss, const struct port *port, struct error *reason);

/* What has left by a port since the model was made. Times are in picoseconds. */
struct model_usage {
	uint64_t packets;
	uint64_t bytes;
	uint64_t busy_time;
	uint64_t wait_time; /* in which packets waited and flow control let none go */
	uint64_t marks;
	uint64_t pauses; /* by PFC */
};

struct model_usage model_port_usage(const struct link_model *model, const struct port *port);

/* Whether packets are under way, and nothing but the end of a lifetime will ever move one. */
bool model_is_stuck(const struct link_model *model);

/* A buffer that is full: that at the far end of @port's cable. */
struct model_wait {
	struct port *port;
	uint8_t lane;
};

/* For a stuck model: a cycle, to be freed, in which each waits for the next. Returns its length. */
size_t model_find_deadlock(const struct link_model *model, struct model_wait **cycle);
