/* SPDX-License-Identifier: BSD-2-Clause */
/* OpenSM's log, as it grows, and what OpenSM printed before it failed. No process is started. */
#include "daemon/opensm.c" /* NOLINT(bugprone-suspicious-include): its readers are static */

#include "../unit/unit.h"
#include "fuzz.h"

static char directory[] = "/tmp/softib-opensm-XXXXXX";
static int directory_fd = -1;

static void remove_directory(void)
{
	unlinkat(directory_fd, LOG_NAME, 0);
	unlinkat(directory_fd, OUTPUT_NAME, 0);
	rmdir(directory);
}

static void write_file(const char *name, const uint8_t *data, size_t size)
{
	const int fd = openat(directory_fd, name, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);

	assert_int_equal(write(fd, data, size), size);
	assert_int_equal(ftruncate(fd, size), 0);
	close(fd);
}

/* It makes no difference that the log was once read when it was half written. */
static void check_log(const uint8_t *data, size_t size)
{
	struct instance twice = { .directory = directory }, once = twice;
	const uint8_t *last_end = memrchr(data, '\n', size);

	write_file(LOG_NAME, data, size / 2);
	read_log(&twice);
	write_file(LOG_NAME, data, size);
	read_log(&twice);
	read_log(&once);
	assert_int_equal(twice.is_up, once.is_up);
	assert_int_equal(twice.log_read, last_end ? last_end + 1 - data : 0);
}

static void check_output(const uint8_t *data, size_t size)
{
	const struct instance instance = { .directory = directory };
	char complaint[ERROR_TEXT_SIZE / 2] = "";

	write_file(OUTPUT_NAME, data, size);
	find_complaint(&instance, complaint, sizeof(complaint));
	assert_null(strchr(complaint, '\n'));
	assert_non_null(memmem(data, size, complaint, strlen(complaint)));
	assert_true(complaint[0] || !has_failed(&instance));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (directory_fd < 0) {
		assert_non_null(mkdtemp(directory));
		directory_fd = open(directory, O_DIRECTORY);
		atexit(remove_directory);
	}
	check_log(data, size);
	check_output(data, size);
	return 0;
}
