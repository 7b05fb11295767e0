/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a fabric answers: discovery, counters, tables and the checks of them all. This file takes
 * the place of common/live/channel.c. It plays a small fabric, and the input damages its answers.
 */
#include <infiniband/umad_sa.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "common/live/channel.h"
#include "common/live/discover.h"
#include "doctor/fabric/checks.h"
#include "doctor/fabric/reader.h"
#include "fuzz/fuzz.h"
#include "ib/smp.h"
#include "unit/unit.h"

/* A ring of switches, joined by their ports 2 and 3, each with a host on its port 1. */
#define SWITCHES 4
#define FIRST_GUID 0x100
#define PHYSICAL_LINK_UP 5
enum {
	TO_HOST = 1,
	TO_NEXT,
	TO_PREVIOUS,
	SWITCH_PORTS = TO_PREVIOUS
};

/* Damage can make a fabric of any size, so beyond this many answers it falls silent. */
#define MOST_ANSWERS 2000

enum fate {
	FATE_SOUND,
	FATE_DAMAGED_ATTRIBUTE,
	FATE_DAMAGED_ANYWHERE,
	FATE_LOST,
	FATE_KINDS,
};

struct place {
	bool is_switch;
	unsigned int position; /* in the ring */
	unsigned int entry_port;
};

struct answer {
	union mad mad;
	bool is_lost;
};

static struct input input;
static struct text unread;
static unsigned int answer_count;

int channels_open(const struct mad_engine_options *options, struct channel **channels,
		  unsigned int *count, struct error *error)
{
	*channels = xcalloc(1, sizeof(**channels));
	**channels = (struct channel){ "mlx5_0", 1, eventfd(1, EFD_CLOEXEC) };
	*count = 1;
	return 0;
}

void channels_close(struct channel *channels, unsigned int count)
{
	close(channels->fd);
	free(channels);
	text_clear(&unread);
	answer_count = 0;
}

static struct place follow(const struct directed_route *route)
{
	struct place at = { .entry_port = TO_HOST };

	for (unsigned int hop = 0; hop < route->hop_count; hop++) {
		if (at.is_switch && route->ports[hop] == TO_NEXT)
			at = (struct place){ true, (at.position + 1) % SWITCHES, TO_PREVIOUS };
		else if (at.is_switch && route->ports[hop] == TO_PREVIOUS)
			at = (struct place){ true, (at.position + SWITCHES - 1) % SWITCHES,
					     TO_NEXT };
		else
			at = (struct place){ !at.is_switch, at.position, TO_HOST };
	}
	return at;
}

static unsigned int lid_of(struct place place)
{
	return 1 + place.position + place.is_switch * SWITCHES;
}

static void put_port_info(uint8_t *data, struct place place)
{
	mad_put(data, PORT_INFO_LID, lid_of(place));
	mad_put(data, PORT_INFO_SM_LID, 1);
	mad_put(data, PORT_INFO_STATE, IBV_PORT_ACTIVE);
	mad_put(data, PORT_INFO_PHYSICAL_STATE, PHYSICAL_LINK_UP);
	mad_put(data, PORT_INFO_WIDTH_ACTIVE, IB_WIDTH_4X);
	mad_put(data, PORT_INFO_SPEED_ACTIVE, 1);
	mad_put(data, PORT_INFO_NEIGHBOR_MTU, IBV_MTU_4096);
	mad_put(data, PORT_INFO_MTU_CAP, IBV_MTU_4096);
}

/* Every route goes the same way round, which is a credit loop. */
static void put_subnet_attribute(uint8_t *data, uint16_t attribute, struct place place)
{
	switch (attribute) {
	case UMAD_SM_ATTR_NODE_INFO:
		mad_put(data, NODE_INFO_TYPE, place.is_switch ? NODE_SWITCH : NODE_ADAPTER);
		mad_put(data, NODE_INFO_PORT_COUNT, place.is_switch ? SWITCH_PORTS : 1);
		mad_put(data, NODE_INFO_NODE_GUID, FIRST_GUID + lid_of(place));
		mad_put(data, NODE_INFO_LOCAL_PORT, place.entry_port);
		break;
	case UMAD_SM_ATTR_PORT_INFO:
		put_port_info(data, place);
		break;
	case UMAD_SM_ATTR_SWITCH_INFO:
		mad_put(data, SWITCH_INFO_LINEAR_TOP, 2UL * SWITCHES);
		break;
	case UMAD_SM_ATTR_LINEAR_FT:
		memset(data, TO_NEXT, LFT_BLOCK_LENGTH);
		data[1 + place.position] = TO_HOST;
		break;
	case UMAD_SM_ATTR_PKEY_TABLE:
		mad_put(data, MAD_ENTRY(0, 16), IB_DEFAULT_PKEY);
		break;
	case UMAD_SM_ATTR_SM_INFO:
		mad_put(data, SM_INFO_STATE, SM_STATE_MASTER);
		break;
	}
}

int channel_send(const struct channel *channel, const struct mad_query *query, uint32_t transaction,
		 const struct mad_engine_options *options)
{
	const bool is_administration = query->mgmt_class == UMAD_CLASS_SUBN_ADM;
	const enum fate fate = input_byte(&input) % FATE_KINDS;
	struct answer answer = {
		.mad.header = { .mgmt_class = query->mgmt_class,
				.attr_id = htobe16(query->attribute) },
		.is_lost = fate == FATE_LOST || ++answer_count > MOST_ANSWERS,
	};
	uint8_t *data =
		answer.mad.bytes + (is_administration ? offsetof(struct umad_sa_packet, data)
						      : offsetof(struct umad_smp, data));

	if (query->size)
		memcpy(data, query->data, query->size);
	if (mad_class_is_smp(query->mgmt_class))
		put_subnet_attribute(data, query->attribute, follow(&query->route));
	if (fate == FATE_DAMAGED_ATTRIBUTE)
		input_damage(&input, data, UMAD_LEN_SMP_DATA);
	if (fate == FATE_DAMAGED_ANYWHERE)
		input_damage(&input, &answer.mad, MAD_SIZE);

	/* Or the engine would wait for its time-out. */
	answer.mad.header.tid = htobe64(transaction);
	text_append(&unread, &answer, sizeof(answer));
	return 0;
}

int channel_receive(const struct channel *channel, union mad *mad, bool *timed_out)
{
	struct answer answer;

	if (!unread.length)
		return -EAGAIN;
	memcpy(&answer, unread.data, sizeof(answer));
	text_consume(&unread, sizeof(answer));
	*mad = answer.mad;
	*timed_out = answer.is_lost;
	return 0;
}

static void check(struct mad_engine *engine, const struct readings *readings,
		  struct findings *findings)
{
	const struct survey *survey = readings->survey;
	struct credit_loop loop;

	check_managers(readings, findings);
	check_links(readings, findings);
	check_shape(survey, findings);
	check_rates(survey, NULL, findings);
	check_addresses(survey, findings);
	check_mtus(survey, findings);
	check_partitions(readings, findings);
	check_prefixes(survey, findings);
	check_routes(readings, &loop, findings);
	assert_int_equal(read_lanes(engine, survey, &loop, NULL), 0);
	check_credit_loop(&loop, findings);
	free(loop.hops);
}

static void examine(struct mad_engine *engine, const struct survey *survey)
{
	struct findings findings = { 0 };
	struct readings readings;
	json_t *report;

	readings_init(&readings, survey);
	assert_int_equal(read_fabric(engine, &readings, NULL), 0);
	check(engine, &readings, &findings);
	report = findings_to_json(&findings);
	assert_int_equal(json_array_size(json_object_get(report, "findings")), findings.count);
	json_decref(report);
	findings_clear(&findings);
	readings_clear(&readings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct mad_engine_options options = { .rate = UINT32_MAX };
	struct survey survey = { 0 };
	struct mad_engine *engine;

	input = (struct input){ data, size };
	assert_int_equal(mad_engine_open(&engine, &options, NULL), 0);
	if (survey_discover(&survey, engine, NULL) == 0)
		examine(engine, &survey);
	mad_engine_close(engine);
	survey_clear(&survey);
	return 0;
}
