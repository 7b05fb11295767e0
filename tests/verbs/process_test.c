/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs as they really are: threads, fork, exec, closed descriptors and signals. */
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#include "fixture/fixture.h"

#define THREADS 4
#define MESSAGES_EACH 2000
#define MESSAGES (THREADS * MESSAGES_EACH)
#define SLOT 128
#define LENGTH (32 * KIB)

/* Threads that all post to one QP, and all poll the CQs of both ends. */
struct crowd {
	struct endpoint client;
	struct endpoint server;
	atomic_uint next_thread;
	atomic_uint completed;
	atomic_uint received;
	atomic_bool was_completed[MESSAGES];
	atomic_bool was_received[MESSAGES];
};

static size_t length_of(uint32_t number)
{
	return 1 + number % SLOT;
}

static void take_completions(struct crowd *crowd)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(crowd->client.send_cq, 1, &wc) == 1) {
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_false(atomic_exchange(&crowd->was_completed[wc.wr_id / SLOT], true));
		crowd->completed++;
	}
	while (ibv_poll_cq(crowd->server.recv_cq, 1, &wc) == 1) {
		uint32_t number = ntohl(wc.imm_data);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.byte_len, length_of(number));
		expect_pattern(crowd->server.buffer + wc.wr_id, wc.byte_len, number);
		assert_false(atomic_exchange(&crowd->was_received[number], true));
		post_receive(&crowd->server, wc.wr_id, SLOT);
		crowd->received++;
	}
}

static void *join_crowd(void *argument)
{
	struct crowd *crowd = argument;
	uint32_t first = crowd->next_thread++ * MESSAGES_EACH;
	struct patience patience = { 0 };
	struct ibv_send_wr *bad;
	struct request request;

	for (uint32_t number = first; number < first + MESSAGES_EACH; number++) {
		fill_pattern(crowd->client.buffer + number * SLOT, length_of(number), number);
		request_init(&request, &crowd->client, IBV_WR_SEND_WITH_IMM, number * SLOT,
			     length_of(number));
		request.wr.imm_data = htonl(number);
		while (ibv_post_send(crowd->client.qp, &request.wr, &bad) == ENOMEM) {
			take_completions(crowd);
			assert_true(keep_waiting(&patience));
		}
	}
	while (crowd->completed < MESSAGES || crowd->received < MESSAGES) {
		take_completions(crowd);
		assert_true(keep_waiting(&patience));
	}
	return NULL;
}

static void run_threads(void *(*main)(void *), void *argument)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, main, argument), 0);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
}

static void share_among_threads(bool use_srq)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);
	static struct crowd crowd;

	options.buffer_size = MIB;
	options.use_srq = use_srq;
	pair_open(&crowd.client, &crowd.server, &options);
	for (size_t i = 0; i < options.cap.max_recv_wr; i++)
		post_receive(&crowd.server, i * SLOT, SLOT);
	run_threads(join_crowd, &crowd);
	pair_close(&crowd.client, &crowd.server);
}

static void threads_share_a_qp_and_its_cqs(struct peer *parent, const void *argument)
{
	share_among_threads(false);
}

static void threads_share_an_srq(struct peer *parent, const void *argument)
{
	share_among_threads(true);
}

static void *open_use_and_close(void *argument)
{
	struct endpoint client, server;

	for (int round = 0; round < 5; round++) {
		pair_open_default(&client, &server, IBV_QPT_RC);
		expect_delivery(&client, &server);
		pair_close(&client, &server);
	}
	return NULL;
}

static void threads_open_and_close_devices(struct peer *parent, const void *argument)
{
	run_threads(open_use_and_close, NULL);
}

static void *do_nothing(void *unused)
{
	return NULL;
}

static void *start_threads_and_connect(void *barrier)
{
	pthread_barrier_wait(barrier);
	run_threads(do_nothing, NULL);
	return open_use_and_close(NULL);
}

static void threads_start_threads_at_once(struct peer *parent, const void *argument)
{
	pthread_barrier_t barrier;

	assert_int_equal(pthread_barrier_init(&barrier, NULL, THREADS), 0);
	run_threads(start_threads_and_connect, &barrier);
	pthread_barrier_destroy(&barrier);
}

static void *deliver_once(void *argument)
{
	struct endpoint *pair = argument;

	expect_delivery(&pair[0], &pair[1]);
	return NULL;
}

static void short_lived_threads_take_turns(struct peer *parent, const void *argument)
{
	struct endpoint pair[2];
	pthread_t thread;

	pair_open_default(&pair[0], &pair[1], IBV_QPT_RC);
	for (int i = 0; i < 600; i++) {
		assert_int_equal(pthread_create(&thread, NULL, deliver_once, pair), 0);
		assert_int_equal(pthread_join(thread, NULL), 0);
	}
	pair_close(&pair[0], &pair[1]);
}

static void closing_all_descriptors_between_uses(struct peer *parent, const void *argument)
{
	for (int round = 0; round < 2; round++) {
		closefrom(STDERR_FILENO + 1);
		open_use_and_close(NULL);
		for (int fd = STDERR_FILENO + 1; fd < MIN(getdtablesize(), 4096); fd++)
			close(fd);
		open_use_and_close(NULL);
	}
}

static void ignore(int signal)
{
}

static void start_signal_storm(void)
{
	const struct itimerval often = { .it_interval.tv_usec = 200, .it_value.tv_usec = 200 };
	const struct sigaction without_restart = { .sa_handler = ignore };

	assert_return_code(sigaction(SIGALRM, &without_restart, NULL), errno);
	assert_return_code(setitimer(ITIMER_REAL, &often, NULL), errno);
}

static void signals_do_not_disturb_verbs(struct peer *parent, const void *argument)
{
	start_signal_storm();
	for (int round = 0; round < 4; round++)
		open_use_and_close(NULL);
}

static void a_signal_interrupts_a_wait_for_an_event(struct peer *parent, const void *argument)
{
	struct endpoint client, server;
	struct ibv_cq *cq;
	void *context;

	pair_open_default(&client, &server, IBV_QPT_RC);
	assert_int_equal(ibv_req_notify_cq(server.recv_cq, false), 0);
	start_signal_storm();
	assert_int_equal(ibv_get_cq_event(server.channel, &cq, &context), -1);
	assert_int_equal(errno, EINTR);
	expect_delivery(&client, &server);
	assert_int_equal(TEMP_FAILURE_RETRY(ibv_get_cq_event(server.channel, &cq, &context)), 0);
	ibv_ack_cq_events(cq, 1);
	pair_close(&client, &server);
}

static const struct habit {
	const char *name;
	peer_main *main;
} habits[] = {
	{ "threads share a QP and its CQs", threads_share_a_qp_and_its_cqs },
	{ "threads share an SRQ", threads_share_an_srq },
	{ "threads open and close devices", threads_open_and_close_devices },
	{ "threads start threads at once", threads_start_threads_at_once },
	{ "short-lived threads take turns", short_lived_threads_take_turns },
	{ "it closes all descriptors between uses", closing_all_descriptors_between_uses },
	{ "signals arrive all the time", signals_do_not_disturb_verbs },
	{ "a signal interrupts a wait", a_signal_interrupts_a_wait_for_an_event },
};

/* Each has a process of its own, where any thread may fail an assertion. */
static void a_program_works_although(void **state)
{
	const struct habit *habit = *state;
	struct peer program = peer_start("node1", habit->main, NULL);

	peer_join(&program);
}

static void scribble_on_inherited_memory(struct peer *parent, const void *argument)
{
	const struct endpoint *server = argument;

	peer_meet(parent);
	expect_pattern(server->buffer, LENGTH, 1);
	memset(server->buffer, 0, LENGTH);
}

static void write_pattern(struct endpoint *client, uint64_t seed)
{
	fill_pattern(client->buffer, LENGTH, seed);
	post_send(client, IBV_WR_RDMA_WRITE, 0, LENGTH);
	expect_success(client->send_cq);
}

static void a_forked_child_has_a_copy_of_registered_memory(void **state)
{
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	for (int i = 0; i < 100; i++)
		write_pattern(&client, 1);

	struct peer child = peer_start("node1", scribble_on_inherited_memory, &server);

	write_pattern(&client, 2);
	peer_meet(&child);
	peer_join(&child);
	expect_pattern(server.buffer, LENGTH, 2);
	expect_delivery(&client, &server);
	pair_close(&client, &server);
}

static void running_other_programs_leaves_connections_alone(void **state)
{
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	assert_int_equal(system("ibv_devinfo >/dev/null"), 0); /* NOLINT(cert-env33-c) */
	expect_delivery(&client, &server);
	assert_int_equal(execl("/no/such/program", "program", NULL), -1);
	write_pattern(&client, 1);
	expect_pattern(server.buffer, LENGTH, 1);
	pair_close(&client, &server);
}

static void connect_to(struct endpoint *endpoint, struct peer *other)
{
	struct endpoint_options options = impatient_options(IBV_QPT_RC);

	endpoint_open(endpoint, &options);
	endpoint_connect_peer(endpoint, other);
}

static void become_cat(struct peer *client, const void *argument)
{
	struct endpoint server;

	connect_to(&server, client);
	peer_meet(client);
	dup2(client->socket, STDIN_FILENO);
	dup2(client->socket, STDOUT_FILENO);
	execlp("cat", "cat", NULL);
}

static void exec_ends_a_programs_connections(void **state)
{
	struct peer server = peer_start("node2", become_cat, NULL);
	struct endpoint client;

	connect_to(&client, &server);
	write_pattern(&client, 1);
	peer_meet(&server);
	peer_meet(&server); /* cat echoes the token */
	post_send(&client, IBV_WR_RDMA_WRITE, 0, LENGTH);
	expect_status(client.send_cq, IBV_WC_RETRY_EXC_ERR);
	peer_kill(&server);
	endpoint_close(&client);
}

struct heir {
	pthread_t main_thread;
	struct peer client;
	struct endpoint server;
};

static void *outlive_main_thread(void *argument)
{
	struct heir *heir = argument;

	assert_int_equal(pthread_join(heir->main_thread, NULL), 0);
	peer_meet(&heir->client);
	peer_meet(&heir->client);
	expect_pattern(heir->server.buffer, LENGTH, 1);
	assert_int_equal(ibv_dereg_mr(register_memory(heir->server.pd, map_buffer(MIB), MIB, 0)),
			 0);
	endpoint_close(&heir->server);
	_exit(EXIT_SUCCESS);
}

static void end_main_thread(struct peer *client, const void *argument)
{
	static struct heir heir;
	pthread_t thread;

	heir = (struct heir){ .main_thread = pthread_self(), .client = *client };
	connect_to(&heir.server, client);
	assert_int_equal(pthread_create(&thread, NULL, outlive_main_thread, &heir), 0);
	pthread_exit(NULL);
}

static void memory_stays_in_reach_when_the_main_thread_ends(void **state)
{
	struct peer server = peer_start("node2", end_main_thread, NULL);
	struct endpoint client;

	connect_to(&client, &server);
	peer_meet(&server);
	write_pattern(&client, 1);
	peer_meet(&server);
	peer_join(&server);
	endpoint_close(&client);
}

static void abandon_objects(struct peer *client, const void *argument)
{
	struct endpoint server;

	connect_to(&server, client);
	assert_int_equal(ibv_close_device(server.context), 0);
	peer_meet(client);
	peer_meet(client);
	expect_untouched(server.buffer, LENGTH);
	open_use_and_close(NULL);
}

static void closing_a_device_destroys_all_that_is_on_it(void **state)
{
	struct peer server = peer_start("node1", abandon_objects, NULL);
	struct endpoint client;

	connect_to(&client, &server);
	peer_meet(&server);
	fill_pattern(client.buffer, LENGTH, 1);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, LENGTH);
	expect_status(client.send_cq, IBV_WC_RETRY_EXC_ERR);
	peer_meet(&server);
	peer_join(&server);
	endpoint_close(&client);
}

static void close_the_descriptor(struct peer *client, const void *argument)
{
	struct endpoint server;

	connect_to(&server, client);
	assert_return_code(close(server.context->cmd_fd), errno);
	peer_meet(client);
	peer_meet(client);
	_exit(EXIT_SUCCESS);
}

static void the_log_does_not_say_that_a_running_program_has_exited(void **state)
{
	struct peer server = peer_start("node1", close_the_descriptor, NULL);
	struct endpoint client;

	connect_to(&client, &server);
	peer_meet(&server);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, LENGTH);
	expect_status(client.send_cq, IBV_WC_RETRY_EXC_ERR);
	expect_log("pid %d., has closed the device or exited", server.pid);
	peer_meet(&server);
	peer_join(&server);
	endpoint_close(&client);
}

int main(int argc, char **argv)
{
	ADD_TABLE(a_program_works_although, habits);
	ADD_TEST(a_forked_child_has_a_copy_of_registered_memory);
	ADD_TEST(running_other_programs_leaves_connections_alone);
	ADD_TEST(exec_ends_a_programs_connections);
	ADD_TEST(memory_stays_in_reach_when_the_main_thread_ends);
	ADD_TEST(closing_a_device_destroys_all_that_is_on_it);
	ADD_TEST(the_log_does_not_say_that_a_running_program_has_exited);
	return suite_run(argc, argv);
}
