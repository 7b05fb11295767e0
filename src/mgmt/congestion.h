/* SPDX-License-Identifier: BSD-2-Clause */
/* The congestion control agents of InfiniBand ports, as the daemon and its QPs see them. */
#pragma once

#include "mgmt/mgmt.h"
#include "transport/congestion.h"

/*
 * From now on nodes power on with congestion control set up, for a manager to change if it likes.
 */
void congestion_preset(struct mgmt *mgmt);

/*
 * The throttle for a QP that sends on @sl: @own, or the one that the port's QPs share. It lasts as
 * long as the management layer. NULL if nobody has set the agent up.
 */
struct throttle *congestion_choose_throttle(struct mgmt *mgmt, struct port *port, uint8_t sl,
					    struct throttle *own);

/* An entry of the congestion log. A switch's has the LIDs and the SL only. */
struct congestion_event {
	uint32_t local_qpn;
	uint32_t remote_qpn;
	uint16_t slid;
	uint16_t dlid;
	uint8_t sl;
	enum ibv_qp_type qp_type;
	uint32_t time_stamp; /* the agent sets it */
};

/* A throttle from congestion_choose_throttle() has reached its trigger threshold. */
void congestion_log_trigger(const struct port *port, const struct congestion_event *event);
