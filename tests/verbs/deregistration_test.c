/* SPDX-License-Identifier: BSD-2-Clause */
/* Once ibv_dereg_mr() has returned, the program's own reads write that memory no more. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture/adoption.h"

/* The longest that a posting thread copies by itself. */
#define LONG_READ (16 * MIB)

static struct endpoint reader;

static void open_for_long_read(struct endpoint *endpoint, struct peer *other)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);

	options.buffer_size = LONG_READ;
	endpoint_open(endpoint, &options);
	endpoint_connect_peer(endpoint, other);
}

static void be_read(struct peer *parent, const void *unused)
{
	struct endpoint source;

	open_for_long_read(&source, parent);
	peer_meet(parent);
	peer_meet(parent);
	endpoint_close(&source);
}

/* A connection's first request is for the daemon; the next can take the direct path. */
static struct peer connect_to_source(void)
{
	struct peer source = peer_start("node2", be_read, NULL);

	open_for_long_read(&reader, &source);
	peer_meet(&source);
	post_send(&reader, IBV_WR_RDMA_READ, 0, 8);
	expect_success(reader.send_cq);
	query_qp(reader.qp);
	return source;
}

static void disconnect(struct peer *source)
{
	peer_meet(source);
	peer_join(source);
	endpoint_close(&reader);
}

static void init_read_into(struct request *request, const struct ibv_mr *mr)
{
	request_init(request, &reader, IBV_WR_RDMA_READ, 0, mr->length);
	request->sge = (struct ibv_sge){ (uintptr_t)mr->addr, mr->length, mr->lkey };
}

static void *post_and_complete(void *request)
{
	request_post(request, reader.qp);
	next_completion(reader.send_cq);
	return NULL;
}

/* Fresh pages take far longer to fill than to deregister. A copy may go in either direction. */
static void overtake_a_read(const void *unused)
{
	struct peer source = connect_to_source();
	uint8_t *memory =
		mmap(NULL, LONG_READ, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = register_memory(reader.pd, memory, LONG_READ, IBV_ACCESS_LOCAL_WRITE);
	uint8_t *near_start = memory + page_size();
	uint8_t *near_end = memory + LONG_READ - page_size();
	struct patience patience = { 0 };
	struct request request;
	pthread_t thread;

	init_read_into(&request, mr);
	assert_int_equal(pthread_create(&thread, NULL, post_and_complete, &request), 0);
	while (!load_word(memory + LONG_READ / 2))
		assert_true(keep_waiting(&patience));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	store_word(near_start, 0);
	store_word(near_end, 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_int_equal(load_word(near_start) | load_word(near_end), 0);

	unmap_buffer(memory, LONG_READ);
	disconnect(&source);
}

static int target_file;
static struct ibv_mr *target;

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): calling it from a handler is under test */
static void deregister_and_clear(int signal)
{
	assert_int_equal(ibv_dereg_mr(target), 0);
	target = NULL;
	assert_return_code(ftruncate(target_file, 0), errno);
	assert_return_code(ftruncate(target_file, SPECIMEN_SIZE), errno);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

/* The end of a file halts the thread halfway through its copy, in a handler for SIGBUS. */
static void halt_a_read(const void *unused)
{
	static const uint8_t zeros[SPECIMEN_SIZE];
	struct request request;
	struct peer source;
	uint8_t *memory;

	if (!adoption_is_on())
		skip_scenario("without adoption the kernel copies, and raises no signal");
	source = connect_to_source();
	target_file = memfd_create("target", MFD_CLOEXEC);
	assert_return_code(ftruncate(target_file, SPECIMEN_SIZE), errno);
	memory = mmap(NULL, SPECIMEN_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, target_file, 0);
	target = register_memory(reader.pd, memory, SPECIMEN_SIZE, IBV_ACCESS_LOCAL_WRITE);
	init_read_into(&request, target);
	assert_return_code(ftruncate(target_file, SPECIMEN_SIZE / 2), errno);
	signal(SIGBUS, deregister_and_clear);

	request_post(&request, reader.qp);
	assert_null(target);
	assert_int_equal(memcmp(memory, zeros, SPECIMEN_SIZE), 0);
	expect_status(reader.send_cq, IBV_WC_LOC_PROT_ERR);
	disconnect(&source);
}

static const struct scenario reads[] = {
	{ "another thread's read ends first", overtake_a_read },
	{ "a halted read does not go on", halt_a_read },
};

int main(int argc, char **argv)
{
	ADD_TABLE(scenario, reads);
	return suite_run(argc, argv);
}
