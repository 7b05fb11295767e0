/* SPDX-License-Identifier: BSD-2-Clause */
/* Cables, what is wrong with them, and the training that makes a link of one. */
#pragma once

#include "base/list.h"
#include "fabric/fabric.h"

/* What "softib link" has set. All zero is a sound cable. */
struct cable_faults {
	bool down;
	enum ib_width width;
	enum ib_speed speed;
	enum ibv_mtu mtu;
	double loss;
	double bit_error_rate;
	uint64_t drop_over;	 /* bytes */
	uint64_t drop_countdown; /* packets, to and including the one to drop */
	uint64_t flap_period;	 /* nanoseconds */
	uint64_t delay;		 /* nanoseconds, one way; 0 for the link model's usual one */
};

struct cable {
	bool is_impaired; /* one of its faults may cost or delay a packet */
	enum ib_width width;
	enum ib_speed speed;
	struct port *ends[2];
	struct port *home[2]; /* the ends that the topology gave it */

	struct cable_faults faults;
	struct fabric *fabric;
	struct timer flap_timer;
	bool flapped_down;
	uint64_t symbol_errors_counted_until;

	/* Set while a command has changed it. */
	struct list changed_link;
	struct port *labelled_end;
	char *label; /* what that command called that end */
};

/* Joins two free ports. The link stays down until link_update(). */
struct cable *cable_create(struct fabric *fabric, struct port *one, struct port *other,
			   enum ib_width width, enum ib_speed speed);
void cable_destroy(struct fabric *fabric, struct cable *cable);

void cable_set_faults(struct cable *cable, const struct cable_faults *faults);

/* Pulls out both ends, or plugs them into free ports; the link follows. */
void cable_unplug(struct cable *cable);
void cable_plug(struct cable *cable, struct port *one, struct port *other);

/* Notes that a command has changed the cable, calling its @end @label; and that it is restored. */
void cable_set_label(struct cable *cable, struct port *end, const char *label);
void cable_clear_label(struct cable *cable);

/* Counts the bit errors that have struck the link, busy or idle, since the last call. */
void cable_count_symbol_errors(struct cable *cable);

/* The sets that a port supports if it can run at this width and speed. */
unsigned int widths_supported_with(enum ib_width width, enum ib_speed speed);
unsigned int speeds_supported_with(enum ib_speed speed);

/*
 * Works out what @port, which is down, supports, from its node and from what was asked of its
 * cable.
 */
void port_refit(struct port *port);

/* Brings the link on @port up if it can be, and down if it cannot. */
void link_update(struct fabric *fabric, struct port *port);

/* Takes the link on @port down, even if it could be up. */
void link_take_down(struct fabric *fabric, struct port *port);

/* The name of the link on @port: that of its switch end, if the other is an adapter. */
struct port_name link_name(const struct port *port);
