/* SPDX-License-Identifier: BSD-2-Clause */
/* Command lines, a word a line: flags, units, generators, and the options of "up" and "sim". */
#include "daemon/options.h"

#include "../unit/fabric_rig.h"
#include "base/units.h"
#include "fuzz.h"
#include "sim/values.h"

/* Larger numbers are read all the same, but their fabrics take seconds to build. */
#define MOST_DIGITS_IN_A_ROW 1

static void check_refusal(int result, struct error *error)
{
	assert_true(!result || error->text[0]);
	error->text[0] = '\0';
}

/* What is printed can be read back. */
static void check_units(const char *word)
{
	struct error error = { "" };
	uint64_t value, again;
	double share;

	check_refusal(parse_number(word, UINT64_MAX, &value, &error), &error);
	check_refusal(parse_seconds(word, &value, &error), &error);
	if (!parse_probability(word, &share, &error))
		assert_true(share >= 0 && share <= 1);
	if (!parse_size(word, &value, &error)) {
		assert_int_equal(parse_size(format_size(value).text, &again, &error), 0);
		assert_int_equal(again, value);
	}
	if (!parse_duration(word, &value, &error)) {
		assert_int_equal(parse_duration(format_duration(value).text, &again, &error), 0);
		assert_int_equal(again, value);
	}
}

/* Those of five digits and more are beyond any fabric, and are refused at once. */
static bool is_quick_to_build(const char *topology)
{
	const size_t too_large = strlen("65536");

	while ((topology = strpbrk(topology, "0123456789"))) {
		const size_t digits = strspn(topology, "0123456789");

		if (digits > MOST_DIGITS_IN_A_ROW && (digits <= too_large || *topology == '0'))
			return false;
		topology += digits;
	}
	return true;
}

static void build_fabric(const struct fabric_options *options)
{
	void *state;
	struct rig *rig;

	rig_setup(&state);
	rig = state;
	check_refusal(rig_create(rig, options), &rig->error);
	rig_teardown(&state);
}

static void read_up_options(char *const settings[], int count)
{
	struct daemon_options options = { 0 };
	struct error error = { "" };

	for (int i = 0; i < count; i++)
		check_refusal(daemon_options_set(&options, settings[i], &error), &error);
	check_refusal(daemon_options_check(&options, &error), &error);
	if (options.fabric.topology && is_quick_to_build(options.fabric.topology))
		build_fabric(&options.fabric);
	daemon_options_clear(&options);
}

static void read_sim_options(char *const settings[], int count)
{
	struct sim_options options;
	struct error error = { "" };

	check_refusal(sim_options_parse(&options, settings, count, &error), &error);
	sim_options_clear(&options);
}

static void read_arguments(const struct words *words)
{
	static const struct subcommand subcommand = {
		.name = "sim",
		.usage = "TOPOLOGY",
		.flags = { { "json", NULL, "", 'j' }, { "node", "NODE", "", 'n' } },
		.nth_setting = sim_nth_option,
		.most_words = 2,
	};
	struct arguments arguments;
	struct error error = { "" };

	check_refusal(
		arguments_parse(&arguments, &subcommand, (int)words->count, words->items, &error),
		&error);
	read_sim_options(arguments.settings, arguments.setting_count);
	arguments_clear(&arguments);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct words words = words_split(text, "\n");

	for (size_t i = 0; i < words.count; i++)
		check_units(words.items[i]);
	read_up_options(words.items, (int)words.count);
	read_arguments(&words);
	words_clear(&words);
	free(text);
	return 0;
}
