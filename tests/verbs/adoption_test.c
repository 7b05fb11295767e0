/* SPDX-License-Identifier: BSD-2-Clause */
/* Which memory is adopted, and when; and that all of it works either way. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture/adoption.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define HUGE_PAGE (2 * MIB)

static uint8_t *map(size_t size, int flags, int fd)
{
	void *memory = mmap(NULL, size, READ_WRITE, flags, fd, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static uint8_t *map_untouched(size_t size)
{
	return map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

static void check_memory(uint8_t *memory, size_t size, bool is_adoptable)
{
	struct specimen specimen;

	fill_pattern(memory, size, 0);
	specimen_open(&specimen, memory, size);
	assert_int_equal(is_adopted(memory + size / 2), is_adoptable && adoption_is_on());
	expect_pattern(memory, size, 0);
	expect_coherent(&specimen);
	specimen_deregister(&specimen);
	assert_false(is_adopted(memory + size / 2));
	expect_pattern(memory, size, specimen.seed);
}

static void from_malloc(const void *size)
{
	uint8_t *memory = malloc((size_t)size);

	check_memory(memory, (size_t)size, true);
	free(memory);
}

static void static_zeros(const void *unused)
{
	static uint8_t memory[SPECIMEN_SIZE];

	check_memory(memory, sizeof(memory), true);
}

static void static_data(const void *unused)
{
	static uint8_t memory[32 * KIB] = { 1 };

	check_memory(memory, sizeof(memory), false);
}

static void on_the_stack(const void *unused)
{
	uint8_t memory[SPECIMEN_SIZE];

	check_memory(memory, sizeof(memory), false);
}

/* As a cache of registrations might, by rounding up a thread's variable to whole pages. */
static void thread_variable(const void *unused)
{
	uint8_t *page = (uint8_t *)&errno - (uintptr_t)&errno % page_size();
	struct specimen specimen;

	specimen_open(&specimen, page, page_size());
	assert_false(is_adopted(page));
	assert_int_equal(specimen_transfer(&specimen, IBV_WR_RDMA_READ, 0, page_size()),
			 IBV_WC_SUCCESS);
}

static void transparent_huge_pages(const void *unused)
{
	uint8_t *memory = map_untouched(2 * HUGE_PAGE);

	if (madvise(memory, 2 * HUGE_PAGE, MADV_HUGEPAGE))
		skip_scenario("this kernel has no transparent huge pages");
	check_memory(memory + HUGE_PAGE - (uintptr_t)memory % HUGE_PAGE, SPECIMEN_SIZE, false);
}

static void reserved_huge_pages(const void *unused)
{
	void *memory =
		mmap(NULL, HUGE_PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	if (memory == MAP_FAILED)
		skip_scenario("no huge page is free; see vm.nr_hugepages");
	check_memory(memory, SPECIMEN_SIZE, false);
}

/* As perftest's --use_hugepages makes it. */
static void a_segment_of_huge_pages(const void *unused)
{
	int id = shmget(IPC_PRIVATE, HUGE_PAGE, IPC_CREAT | SHM_HUGETLB | 0600);
	uint8_t *memory;

	if (id < 0)
		skip_scenario("no huge page is free, or allowed; see vm.nr_hugepages");
	memory = shmat(id, NULL, 0);
	assert_return_code(shmctl(id, IPC_RMID, NULL), errno);
	assert_ptr_not_equal(memory, MAP_FAILED);
	check_memory(memory + page_size(), SPECIMEN_SIZE, false);
	assert_int_equal(count_areas_named("/SYSV"), 1);
}

static void locked(const void *unused)
{
	uint8_t *memory = map_untouched(32 * KIB);

	assert_return_code(syscall(SYS_mlock, memory, 32 * KIB), errno);
	check_memory(memory, 32 * KIB, false);
}

static void shared_anonymous(const void *unused)
{
	check_memory(map(SPECIMEN_SIZE, MAP_SHARED | MAP_ANONYMOUS, -1), SPECIMEN_SIZE, false);
}

static void from_a_file(const void *sharing)
{
	FILE *file = tmpfile();
	uint8_t *memory;
	uint8_t stored[KIB];

	assert_non_null(file);
	assert_return_code(ftruncate(fileno(file), SPECIMEN_SIZE), errno);
	memory = map(SPECIMEN_SIZE, (int)(intptr_t)sharing, fileno(file));
	check_memory(memory, SPECIMEN_SIZE, false);
	assert_int_equal(pread(fileno(file), stored, sizeof(stored), 0), sizeof(stored));
	assert_int_equal(memcmp(stored, memory, sizeof(stored)) == 0,
			 (intptr_t)sharing == MAP_SHARED);
	fclose(file);
}

static void *rest(void *unused)
{
	pause();
	return NULL;
}

static void start_thread(void)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, rest, NULL), 0);
}

static void beside_a_thread(const void *unused)
{
	start_thread();
	check_memory(map_buffer(SPECIMEN_SIZE), SPECIMEN_SIZE, false);
}

static void with_a_call_refused(const void *number)
{
	refuse_system_call((uintptr_t)number);
	check_memory(map_buffer(SPECIMEN_SIZE), SPECIMEN_SIZE, (uintptr_t)number != SYS_mremap);
}

static void only_whole_pages(const void *unused)
{
	uint8_t *pages = map_buffer(SPECIMEN_SIZE);
	struct specimen specimen;

	specimen_open(&specimen, pages + 1, SPECIMEN_SIZE - 2);
	assert_false(is_adopted(pages));
	expect_adopted(pages + page_size());
	expect_adopted(pages + SPECIMEN_SIZE - page_size() - 1);
	assert_false(is_adopted(pages + SPECIMEN_SIZE - page_size()));
	expect_coherent(&specimen);
	expect_untouched(pages, 1);
	expect_untouched(pages + SPECIMEN_SIZE - 1, 1);
}

static void across_several_areas(const void *unused)
{
	const size_t quarter = SPECIMEN_SIZE / 4;
	uint8_t *memory = map_buffer(SPECIMEN_SIZE);
	struct specimen specimen;

	assert_return_code(madvise(memory + quarter, quarter, MADV_DONTDUMP), errno);
	assert_ptr_equal(mmap(memory + 2 * quarter, quarter, READ_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 memory + 2 * quarter);
	specimen_open(&specimen, memory, SPECIMEN_SIZE);
	for (size_t i = 0; i < 4; i++)
		assert_int_equal(is_adopted(memory + i * quarter), i != 2 && adoption_is_on());
	expect_coherent(&specimen);
}

static const struct scenario kinds[] = {
	{ "a small block from malloc", from_malloc, (void *)(40 * KIB) },
	{ "a large block from malloc", from_malloc, (void *)SPECIMEN_SIZE },
	{ "static zeros", static_zeros },
	{ "static data", static_data },
	{ "the stack", on_the_stack },
	{ "a thread's variable", thread_variable },
	{ "transparent huge pages", transparent_huge_pages },
	{ "reserved huge pages", reserved_huge_pages },
	{ "a segment of huge pages", a_segment_of_huge_pages },
	{ "locked pages", locked },
	{ "shared anonymous pages", shared_anonymous },
	{ "a shared file", from_a_file, (void *)MAP_SHARED },
	{ "a private file", from_a_file, (void *)MAP_PRIVATE },
	{ "beside a thread", beside_a_thread },
	{ "with userfaultfd refused", with_a_call_refused, (void *)SYS_userfaultfd },
	{ "with mremap refused", with_a_call_refused, (void *)SYS_mremap },
	{ "only whole pages", only_whole_pages },
	{ "across several areas", across_several_areas },
};

static size_t resident_pages(void *memory, size_t size)
{
	size_t pages = size / page_size();
	unsigned char *flags = malloc(pages);
	size_t resident = 0;

	assert_return_code(mincore(memory, size, flags), errno);
	for (size_t i = 0; i < pages; i++)
		resident += flags[i] & 1;
	free(flags);
	return resident;
}

/* It is moved in several steps, too. */
static void untouched_pages_get_no_memory(const void *unused)
{
	const size_t size = 48 * MIB;
	uint8_t *memory = map_untouched(size);
	struct specimen specimen;

	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t offset = MIB - 1; offset < size; offset += MIB)
		memory[offset] = offset / MIB + 1;
	specimen_open(&specimen, memory, size);
	expect_adopted(memory + size - 1);
	assert_in_range(resident_pages(memory, size), 0, 2 * size / MIB);
	specimen_deregister(&specimen);
	assert_in_range(resident_pages(memory, size), 0, 2 * size / MIB);
	assert_true(is_one_area(memory, size));
	for (size_t offset = MIB - 1; offset < size; offset += MIB)
		assert_int_equal(memory[offset], offset / MIB + 1);
}

static void a_large_cold_region_is_left_alone(const void *unused)
{
	struct specimen specimen;

	specimen_open(&specimen, map_untouched(GIB), GIB);
	expect_coherent(&specimen);
	assert_false(is_adopted(specimen.memory));
}

static void idle(struct endpoint *endpoint)
{
	for (int i = 0; i < 256; i++)
		expect_no_completion(endpoint->recv_cq);
}

static void a_late_region_is_adopted_once_it_is_hot(const void *unused)
{
	struct specimen specimen;

	specimen_open_plain(&specimen);
	specimen_deregister(&specimen);
	specimen.mr =
		register_memory(specimen.server.pd, specimen.memory, SPECIMEN_SIZE, FULL_ACCESS);
	expect_coherent(&specimen);
	idle(&specimen.server);
	assert_false(is_adopted(specimen.memory));

	for (int i = 0; i < 100; i++) {
		assert_int_equal(specimen_transfer(&specimen, IBV_WR_RDMA_WRITE, 0, SPECIMEN_SIZE),
				 IBV_WC_SUCCESS);
		idle(&specimen.server);
	}
	expect_adopted(specimen.memory);
	expect_pattern(specimen.memory, SPECIMEN_SIZE, specimen.seed);
	expect_coherent(&specimen);
}

static void a_program_that_is_never_idle_gets_adoption_too(const void *unused)
{
	struct specimen specimen;

	specimen_open_plain(&specimen);
	specimen_deregister(&specimen);
	specimen.mr =
		register_memory(specimen.server.pd, specimen.memory, SPECIMEN_SIZE, FULL_ACCESS);
	for (int i = 0; i < 300; i++)
		assert_int_equal(specimen_transfer(&specimen, IBV_WR_RDMA_WRITE, 0, SPECIMEN_SIZE),
				 IBV_WC_SUCCESS);
	expect_adopted(specimen.memory);
	expect_coherent(&specimen);
}

static void regions_overlap(const void *unused)
{
	const size_t half = SPECIMEN_SIZE / 2;
	struct ibv_mr *twin, *part;
	struct specimen specimen;
	uint8_t *memory;

	specimen_open_plain(&specimen);
	memory = specimen.memory;
	twin = register_memory(specimen.server.pd, memory, SPECIMEN_SIZE, FULL_ACCESS);
	part = register_memory(specimen.server.pd, memory + half, half + page_size(), FULL_ACCESS);
	specimen_reconnect(&specimen);
	expect_adopted(memory + SPECIMEN_SIZE);

	specimen_deregister(&specimen);
	specimen.mr = twin;
	expect_adopted(memory);
	expect_coherent(&specimen);

	specimen_deregister(&specimen);
	assert_false(is_adopted(memory));
	specimen.mr = part;
	specimen.memory += half;
	specimen.size = part->length;
	expect_coherent(&specimen);
	specimen_reconnect(&specimen);
	expect_adopted(specimen.memory);
	expect_coherent(&specimen);

	specimen_deregister(&specimen);
	assert_true(is_one_area(memory - page_size(), SPECIMEN_SIZE + 2 * page_size()));
}

/* More often than a process may have adoptions, so that any leak shows. */
static void it_can_be_repeated(const void *unused)
{
	struct specimen specimen;
	unsigned int areas = 0;

	specimen_open(&specimen, map_buffer(page_size()), page_size());
	for (int round = 0; round < 150; round++) {
		specimen_deregister(&specimen);
		areas = areas ?: count_areas_named("");
		specimen.mr = register_memory(specimen.server.pd, specimen.memory, page_size(),
					      FULL_ACCESS);
		specimen_reconnect(&specimen);
	}
	expect_adopted(specimen.memory);
	expect_coherent(&specimen);
	specimen_deregister(&specimen);
	if (adoption_is_on())
		assert_in_range(count_areas_named(""), 0, areas);
}

static void closing_the_device_gives_pages_back(const void *unused)
{
	struct specimen specimen;

	specimen_open_plain(&specimen);
	assert_int_equal(ibv_close_device(specimen.server.context), 0);
	assert_false(is_adopted(specimen.memory));
	expect_pattern(specimen.memory, SPECIMEN_SIZE, specimen.seed);
}

static const struct scenario occasions[] = {
	{ "untouched pages get no memory", untouched_pages_get_no_memory },
	{ "a large cold region is left alone", a_large_cold_region_is_left_alone },
	{ "a late region is adopted once it is hot", a_late_region_is_adopted_once_it_is_hot },
	{ "a program that is never idle gets adoption too",
	  a_program_that_is_never_idle_gets_adoption_too },
	{ "regions overlap", regions_overlap },
	{ "it can be repeated", it_can_be_repeated },
	{ "closing the device gives pages back", closing_the_device_gives_pages_back },
};

/* The memory starts a page into the object, so that an offset that is ignored shows. */
static uint8_t *attach_segment(void)
{
	int id = shmget(IPC_PRIVATE, SPECIMEN_SIZE + page_size(), IPC_CREAT | 0600);
	uint8_t *memory = shmat(id, NULL, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	assert_return_code(shmctl(id, IPC_RMID, NULL), errno);
	return memory + page_size();
}

static uint8_t *map_memfd(int seals)
{
	int fd = memfd_create("specimen", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	assert_return_code(ftruncate(fd, SPECIMEN_SIZE + page_size()), errno);
	assert_return_code(fcntl(fd, F_ADD_SEALS, seals), errno);
	return map(SPECIMEN_SIZE + page_size(), MAP_SHARED, fd) + page_size();
}

static uint8_t *map_sealed_memfd(void)
{
	return map_memfd(F_SEAL_SHRINK);
}

static uint8_t *map_unsealed_memfd(void)
{
	return map_memfd(0);
}

static const struct shared_memory {
	const char *name;
	uint8_t *(*map)(void);
	const char *area_name;
	bool is_lent;
} shared_memories[] = {
	{ "a System V segment", attach_segment, "/SYSV", true },
	{ "a sealed memfd", map_sealed_memfd, "memfd:specimen", true },
	{ "a memfd that could shrink", map_unsealed_memfd, "memfd:specimen", false },
};

static void lend(struct peer *borrower, const void *argument)
{
	const struct shared_memory *shared = argument;
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint lender;

	start_thread();
	endpoint_open(&lender, &options);
	for (uint64_t round = 0; round < 2; round++) {
		assert_int_equal(ibv_dereg_mr(lender.mr), 0);
		lender.buffer = shared->map();
		lender.mr = register_memory(lender.pd, lender.buffer, SPECIMEN_SIZE, FULL_ACCESS);
		set_qp_state(lender.qp, IBV_QPS_RESET);
		endpoint_connect_peer(&lender, borrower);
		peer_meet(borrower);
		assert_int_equal(load_word(lender.buffer), 2);
		expect_pattern(lender.buffer + KIB, SPECIMEN_SIZE - KIB, round);
	}
	assert_int_equal(ibv_dereg_mr(lender.mr), 0);
}

static void shared_memory_is_mapped_as_it_is(void **state)
{
	const struct shared_memory *shared = *state;
	struct peer lender = peer_start("node2", lend, shared);
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint borrower;

	options.buffer_size = SPECIMEN_SIZE;
	endpoint_open(&borrower, &options);
	for (uint64_t round = 0; round < 2; round++) {
		set_qp_state(borrower.qp, IBV_QPS_RESET);
		endpoint_connect_peer(&borrower, &lender);
		fill_pattern(borrower.buffer + KIB, SPECIMEN_SIZE - KIB, round);
		for (int i = 0; i < 2; i++) {
			post_send(&borrower, IBV_WR_RDMA_WRITE, KIB, SPECIMEN_SIZE - KIB);
			post_send(&borrower, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, sizeof(uint64_t));
			expect_success(borrower.send_cq);
			expect_success(borrower.send_cq);
		}
		assert_int_equal(count_areas_named(shared->area_name),
				 shared->is_lent && lending_is_on());
		peer_meet(&lender);
	}
	peer_join(&lender);
	idle(&borrower);
	assert_int_equal(count_areas_named(shared->area_name), 0);
	endpoint_close(&borrower);
}

static void transfer_in_silence(struct peer *server, const void *unused)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
					       IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint client;

	endpoint_open(&client, &options);
	endpoint_connect_peer(&client, server);
	peer_meet(server);
	post_send(&client, IBV_WR_RDMA_WRITE, 0, 8);
	expect_success(client.send_cq);
	query_qp(client.qp);

	if (adoption_is_on())
		forbid_system_calls();
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		post_send(&client, opcodes[i], 0, is_atomic(opcodes[i]) ? 8 : 32 * KIB);
		expect_success(client.send_cq);
	}
	syscall(SYS_exit_group, EXIT_SUCCESS);
}

static void adopted_pages_are_reached_with_no_system_call(void **state)
{
	struct peer client = peer_start("node2", transfer_in_silence, NULL);
	struct endpoint_options options = default_options(IBV_QPT_RC);
	struct endpoint server;

	endpoint_open(&server, &options);
	endpoint_connect_peer(&server, &client);
	post_receive(&server, 0, 32 * KIB);
	peer_meet(&client);
	peer_join(&client);
	expect_success(server.recv_cq);
	endpoint_close(&server);
}

int main(int argc, char **argv)
{
	ADD_TABLE(scenario, kinds);
	ADD_TABLE(scenario, occasions);
	ADD_TABLE(shared_memory_is_mapped_as_it_is, shared_memories);
	ADD_TEST(adopted_pages_are_reached_with_no_system_call);
	return suite_run(argc, argv);
}
