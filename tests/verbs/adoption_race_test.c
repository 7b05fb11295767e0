/* SPDX-License-Identifier: BSD-2-Clause */
/* No write is lost while pages are adopted and given back, whoever makes it and whoever ends. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#include "adapter/abi.h"
#include "fixture/adoption.h"

#define ROUNDS 20
#define COUNTER_SPACING (4 * KIB)

static struct specimen specimen;
static atomic_ulong sweeps;
static atomic_bool should_stop;

static void open_with_counters(void)
{
	specimen_open_plain(&specimen);
	memset(specimen.memory, 0, SPECIMEN_SIZE);
}

static void count_on_every_page(void)
{
	for (size_t offset = 0; offset < SPECIMEN_SIZE; offset += COUNTER_SPACING)
		++*(volatile uint64_t *)(specimen.memory + offset);
	sweeps++;
}

static void expect_every_count(void)
{
	for (size_t offset = 0; offset < SPECIMEN_SIZE; offset += COUNTER_SPACING)
		assert_int_equal(load_word(specimen.memory + offset), sweeps);
}

static void await_sweep(void)
{
	struct patience patience = { 0 };

	for (unsigned long before = sweeps; sweeps == before;)
		assert_true(keep_waiting(&patience));
}

static void register_again_and_again(void (*between)(void))
{
	for (int round = 0; round < ROUNDS; round++) {
		between();
		specimen_deregister(&specimen);
		specimen.mr = register_memory(specimen.server.pd, specimen.memory, SPECIMEN_SIZE,
					      FULL_ACCESS);
		specimen_reconnect(&specimen);
	}
}

static void on_alarm(int signal)
{
	count_on_every_page();
}

static void a_signal_handler(const void *unused)
{
	const struct itimerval often = { { 0, 200 }, { 0, 200 } };

	open_with_counters();
	signal(SIGALRM, on_alarm);
	assert_return_code(setitimer(ITIMER_REAL, &often, NULL), errno);
	register_again_and_again(await_sweep);
	signal(SIGALRM, SIG_IGN);
	expect_adopted(specimen.memory);
	expect_every_count();
}

static void *count_until_stopped(void *unused)
{
	while (!should_stop)
		count_on_every_page();
	should_stop = false;
	return NULL;
}

static int count_as_c11_thread(void *unused)
{
	count_until_stopped(NULL);
	return 0;
}

static void count_as_notification(union sigval unused)
{
	count_until_stopped(NULL);
}

static void start_posix_thread(void)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, count_until_stopped, NULL), 0);
	assert_false(is_adopted(specimen.memory));
}

static void start_c11_thread(void)
{
	thrd_t thread;

	if (is_sanitized())
		skip_scenario("AddressSanitizer does not know thrd_create()");
	assert_int_equal(thrd_create(&thread, count_as_c11_thread, NULL), thrd_success);
	assert_false(is_adopted(specimen.memory));
}

/* glibc starts this one by itself, so the pages are still adopted when it runs. */
static void start_timer_thread(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD,
				  .sigev_notify_function = count_as_notification };
	const struct itimerspec at_once = { .it_value.tv_nsec = 1 };
	timer_t timer;

	assert_return_code(timer_create(CLOCK_MONOTONIC, &event, &timer), errno);
	assert_return_code(timer_settime(timer, 0, &at_once, NULL), errno);
	expect_adopted(specimen.memory);
}

static void another_thread(const void *function)
{
	void (*start)(void) = function;
	struct patience patience = { 0 };

	open_with_counters();
	start();
	register_again_and_again(await_sweep);
	for (should_stop = true; should_stop;)
		assert_true(keep_waiting(&patience));
	expect_every_count();
	expect_coherent(&specimen);

	assert_return_code(madvise(specimen.memory, SPECIMEN_SIZE, MADV_DONTNEED), errno);
	sweeps = 0;
	expect_every_count();
}

static int pipe_ends[2];

static void *read_words(void *unused)
{
	for (size_t round = 0; round < ROUNDS; round++) {
		assert_int_equal(read(pipe_ends[0], specimen.memory + round * COUNTER_SPACING,
				      sizeof(uint64_t)),
				 sizeof(uint64_t));
		sweeps++;
	}
	return NULL;
}

static void feed_a_word(void)
{
	struct patience patience = { 0 };
	uint64_t word = sweeps + 1;

	assert_int_equal(write(pipe_ends[1], &word, sizeof(word)), sizeof(word));
	while (sweeps != word)
		assert_true(keep_waiting(&patience));
}

static void a_blocked_read(const void *unused)
{
	pthread_t reader;

	open_with_counters();
	assert_return_code(pipe(pipe_ends), errno);
	assert_int_equal(pthread_create(&reader, NULL, read_words, NULL), 0);
	register_again_and_again(feed_a_word);
	assert_int_equal(pthread_join(reader, NULL), 0);
	for (size_t round = 0; round < ROUNDS; round++)
		assert_int_equal(load_word(specimen.memory + round * COUNTER_SPACING), round + 1);
}

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): calling it from a handler is under test */
static void protect_unregistered_page(int signal)
{
	mprotect(specimen.memory - page_size(), page_size(), PROT_READ);
	sweeps++;
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

/* With many regions, the stand-in for mprotect() spends most of its time looking through them. */
static void a_handler_that_protects_memory(const void *unused)
{
	const struct itimerval often = { { 0, 500 }, { 0, 500 } };
	pthread_t thread;

	specimen_open_plain(&specimen);
	for (int i = 0; i < 10 * ROUNDS; i++)
		register_memory(specimen.server.pd, specimen.memory, page_size(), FULL_ACCESS);
	should_stop = true;
	assert_int_equal(pthread_create(&thread, NULL, count_until_stopped, NULL), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);

	signal(SIGALRM, protect_unregistered_page);
	assert_return_code(setitimer(ITIMER_REAL, &often, NULL), errno);
	while (sweeps < 10UL * ROUNDS)
		assert_return_code(mprotect(specimen.memory - page_size(), page_size(), PROT_READ),
				   errno);
	signal(SIGALRM, SIG_IGN);
	expect_coherent(&specimen);
}

static const struct scenario writers[] = {
	{ "a signal handler", a_signal_handler },
	{ "a POSIX thread", another_thread, start_posix_thread },
	{ "a C11 thread", another_thread, start_c11_thread },
	{ "a timer's thread", another_thread, start_timer_thread },
	{ "a blocked read", a_blocked_read },
	{ "a handler that protects memory", a_handler_that_protects_memory },
};

/* The start of the buffers in the tests with a peer. */
struct board {
	uint64_t count;
	uint64_t should_stop;
};

#define MESSAGE_OFFSET (4 * KIB)
#define MESSAGE_SIZE (32 * KIB)

/* Ends the adoption of the endpoint's buffer with no change to it. */
static void move_out(struct endpoint *endpoint)
{
	assert_return_code(madvise(endpoint->buffer, page_size(), MADV_NORMAL), errno);
	assert_false(is_adopted(endpoint->buffer));
}

static void move_out_and_in(struct endpoint *endpoint)
{
	struct ibv_qp *qp = endpoint_create_qp(endpoint);

	move_out(endpoint);
	endpoint_advance(endpoint, qp, IBV_QPS_RTR);
	expect_adopted(endpoint->buffer);
	assert_int_equal(ibv_destroy_qp(qp), 0);
}

static void transfer(struct endpoint *client, enum ibv_wr_opcode opcode, size_t offset, size_t size)
{
	post_send(client, opcode, offset, size);
	expect_success(client->send_cq);
}

static void write_and_check(struct peer *owner, const void *unused)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client;
	struct board *board;
	uint64_t count = 0;

	endpoint_open(&client, &options);
	endpoint_connect_peer(&client, owner);
	board = (struct board *)client.buffer;
	do {
		fill_pattern(client.buffer + MESSAGE_OFFSET, MESSAGE_SIZE, count);
		transfer(&client, IBV_WR_RDMA_WRITE, MESSAGE_OFFSET, MESSAGE_SIZE);
		transfer(&client, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, sizeof(board->count));
		assert_int_equal(board->count, count);
		memset(client.buffer + MESSAGE_OFFSET, 0, MESSAGE_SIZE);
		transfer(&client, IBV_WR_RDMA_READ, 0, MESSAGE_OFFSET + MESSAGE_SIZE);
		expect_pattern(client.buffer + MESSAGE_OFFSET, MESSAGE_SIZE, count++);
	} while (!board->should_stop);
	endpoint_close(&client);
}

/* Every other time, it is stopped in the middle of whatever it is doing. */
static void a_peer_loses_no_write_while_the_pages_move(void **state)
{
	struct peer writer = peer_start("node2", write_and_check, NULL);
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint owner;
	struct board *board;

	endpoint_open(&owner, &options);
	board = memset(owner.buffer, 0, sizeof(*board));
	endpoint_connect_peer(&owner, &writer);
	for (int round = 0; round < 5 * ROUNDS; round++) {
		struct patience patience = { 0 };

		for (uint64_t before = load_word(&board->count);
		     load_word(&board->count) == before;)
			assert_true(keep_waiting(&patience));
		if (round % 2)
			peer_stop(&writer);
		move_out_and_in(&owner);
		peer_continue(&writer);
	}
	store_word(&board->should_stop, true);
	peer_join(&writer);
	endpoint_close(&owner);
}

static void command(const struct endpoint *endpoint, enum driver_command number)
{
	struct ib_uverbs_cmd_hdr header = { number, sizeof(header) / sizeof(uint32_t) };

	assert_int_equal(write(endpoint->context->cmd_fd, &header, sizeof(header)), sizeof(header));
}

static void offer_pattern(struct peer *reader, const void *unused)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint source;

	endpoint_open(&source, &options);
	fill_pattern(source.buffer, MESSAGE_SIZE, 0);
	endpoint_connect_peer(&source, reader);
	peer_meet(reader);
	endpoint_close(&source);
}

/* As for a process that is stopped in the middle of a move, until the fabric goes on without it. */
static void a_read_survives_a_move_that_takes_too_long(void **state)
{
	struct peer source = peer_start("node2", offer_pattern, NULL);
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint reader, client, server;

	pair_open(&client, &server, &options);
	endpoint_open(&reader, &options);
	endpoint_connect_peer(&reader, &source);

	move_out(&reader);
	command(&reader, DRIVER_CMD_SUSPEND_MEMORY);
	post_send(&reader, IBV_WR_RDMA_READ, 0, MESSAGE_SIZE);
	for (int i = 0; i < 2; i++)
		transfer(&client, IBV_WR_RDMA_WRITE, 0, 0);
	command(&reader, DRIVER_CMD_RESUME_MEMORY);
	expect_success(reader.send_cq);
	expect_pattern(reader.buffer, MESSAGE_SIZE, 0);

	peer_meet(&source);
	peer_join(&source);
	endpoint_close(&reader);
	pair_close(&client, &server);
}

#define BALLAST (16 * MIB)

/* The library keeps a descriptor for it. */
static size_t arena_memory(void)
{
	for (int fd = FD_SETSIZE - 1; fd >= 0; fd--) {
		char path[64];
		char name[64] = "";
		struct stat status;

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, name, sizeof(name) - 1) > 0 && strstr(name, ARENA_NAME) &&
		    stat(path, &status) == 0)
			return status.st_blocks * S_BLKSIZE;
	}
	fail_at(HERE, "no descriptor is the arena's");
}

static void hold_ballast(struct peer *parent, const void *program)
{
	specimen_open(&specimen, map_buffer(BALLAST), BALLAST);
	peer_meet(parent);
	peer_meet(parent);
	if (program)
		execlp(program, program, "infinity", NULL);
}

static const struct ending {
	const char *name;
	const char *program;
} endings[] = {
	{ "exit", NULL },
	{ "exec", "sleep" },
};

static void pages_are_freed_on(void **state)
{
	const struct ending *ending = *state;
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct patience patience = { 0 };
	struct endpoint bystander;
	struct peer holder;
	size_t before;

	endpoint_open(&bystander, &options);
	before = arena_memory();
	holder = peer_start("node1", hold_ballast, ending->program);
	peer_meet(&holder);
	assert_int_equal(arena_memory() > before + BALLAST / 2, adoption_is_on());
	peer_meet(&holder);
	while (arena_memory() > before + BALLAST / 2)
		assert_true(keep_waiting(&patience));
	endpoint_close(&bystander);
}

static void the_fabric_ends(const void *unused)
{
	struct patience patience = { 0 };
	struct ibv_device_attr attributes;

	specimen_open_plain(&specimen);
	assert_return_code(kill(daemon_pid(), SIGTERM), errno);
	await_event(specimen.server.context, IBV_EVENT_DEVICE_FATAL);
	while (ibv_query_device(specimen.server.context, &attributes) == 0)
		assert_true(keep_waiting(&patience));
	expect_pattern(specimen.memory, SPECIMEN_SIZE, specimen.seed);
	specimen_deregister(&specimen);
	assert_false(is_adopted(specimen.memory));
	expect_pattern(specimen.memory, SPECIMEN_SIZE, specimen.seed);
}

static const struct scenario finale[] = { { "the fabric ends", the_fabric_ends } };

int main(int argc, char **argv)
{
	ADD_TABLE(scenario, writers);
	ADD_TEST(a_peer_loses_no_write_while_the_pages_move);
	ADD_TEST(a_read_survives_a_move_that_takes_too_long);
	ADD_TABLE(pages_are_freed_on, endings);
	ADD_TABLE(scenario, finale);
	return suite_run(argc, argv);
}
