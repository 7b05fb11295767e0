/* SPDX-License-Identifier: BSD-2-Clause */
/* The built-in SM's subnet administrator: what its kinds of record share. */
#pragma once

#include "base/text.h"
#include "mgmt/sm/manager.h"

/* One request, and the answer as it grows. */
struct sa_exchange {
	struct subnet_manager *manager;
	const struct sa_attribute *attribute;
	const struct mad_message *message;
	const struct umad_sa_packet *request;
	struct sm_port *requester;

	/*
	 * Those that sa_offer() compares. A handler takes out the ones that it deals with itself.
	 */
	uint64_t components;

	struct text answer;
	size_t record_count;
	uint16_t status; /* once it is set, no record is added */
};

struct sa_attribute {
	uint16_t id;
	uint16_t size; /* a multiple of 8 */

	/* The width in bits of the field behind each bit of the component mask. */
	const uint16_t *widths;
	size_t component_count;

	/* Each adds its records or sets the status. A missing one is a method that is refused. */
	void (*get)(struct sa_exchange *exchange);
	void (*set)(struct sa_exchange *exchange);
	void (*remove)(struct sa_exchange *exchange);
};

#define SA_COMPONENTS(table) .widths = (table), .component_count = ARRAY_SIZE(table)

/* Whether @record equals the request's in the components that are left. */
bool sa_matches(const struct sa_exchange *exchange, const void *record);

void sa_add(struct sa_exchange *exchange, const void *record);

/* Adds @record if it matches. */
void sa_offer(struct sa_exchange *exchange, const void *record);

/* Ends the exchange with one of the UMAD_SA_STATUS codes. */
void sa_fail(struct sa_exchange *exchange, uint8_t code);

/* What an MTU, a rate or a packet lifetime has to be. */
struct sa_demand {
	bool present;
	uint8_t selector;
	uint8_t value;
};

/* Reads @field. Its component follows @selector_component, without which it means "exactly". */
struct sa_demand sa_read_demand(uint64_t components, uint64_t selector_component, uint8_t field);

/* Orders the codes of a quantity; 0 for a code that is none. */
typedef uint32_t sa_scale(unsigned int code);
sa_scale sa_mtu_scale, sa_lifetime_scale;

bool sa_demand_is_met(struct sa_demand demand, sa_scale *scale, uint8_t code);

/* The largest code, no larger than @limit, that meets @demand; or -1. */
int sa_meet_demand(struct sa_demand demand, sa_scale *scale, uint8_t limit);

extern const struct sa_attribute sa_path_record;
extern const struct sa_attribute sa_member_record;
extern const struct sa_attribute sa_service_record;
extern const struct sa_attribute sa_inform_info;
extern const struct sa_attribute sa_inform_info_record;

/* The records that describe nodes, ports, links and their tables. NULL if @id is none of them. */
const struct sa_attribute *sa_find_fabric_record(uint16_t id);
