/* SPDX-License-Identifier: BSD-2-Clause */
/* The command line of softib-ssh, a word a line. It is only parsed: its main() is never called. */
int ssh_main(int argc, char **argv);

#define main ssh_main
#include "cli/ssh/main.c" /* NOLINT(bugprone-suspicious-include): its parser is static */
#undef main

#include "../unit/unit.h"
#include "fuzz.h"

#define MOST_WORDS 32

/* The destination is one of the words, and the command is some of those after it. */
static void check_login(const struct login *login, int argc, char **argv)
{
	int place = 1;

	while (place < argc && argv[place] != login->destination)
		place++;
	assert_in_range(login->command - argv, place + 1, argc);
	assert_true(place < argc);
	assert_true(login->no_input || !login->in_background);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	char *argv[MOST_WORDS + 1] = { "softib-ssh" };
	struct error error = { "" };
	struct login login = { 0 };
	int argc = 1;

	/* This has getopt() forget the last command line. */
	optind = 0;
	assert_int_equal(getopt(argc, argv, SSH_OPTIONS), -1);

	while (input.size && argc < MOST_WORDS)
		argv[argc++] = input_string(&input);
	if (parse_arguments(&login, argc, argv, &error) == 0)
		check_login(&login, argc, argv);
	else
		assert_true(error.text[0]);
	while (argc > 1)
		free(argv[--argc]);
	return 0;
}
