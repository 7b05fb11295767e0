/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions of every kind, what registration refuses, and memory that goes away. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture/fixture.h"

#define SIZE (16 * KIB)

static enum ibv_wc_status transfer(struct endpoint *client, enum ibv_wr_opcode opcode,
				   struct ibv_sge local, uint64_t address, uint32_t rkey)
{
	struct request request;

	request_init(&request, client, opcode, 0, local.length);
	request.sge = local;
	request_aim(&request, address, rkey);
	request_post(&request, client->qp);
	return next_completion(client->send_cq).status;
}

static struct ibv_sge range_of(const struct ibv_mr *mr, uint64_t address, size_t length)
{
	return (struct ibv_sge){ .addr = address, .length = (uint32_t)length, .lkey = mr->lkey };
}

/* Writes through @mr's rkey at @address, reads it back, and sends it back through its lkey. */
static void expect_usable(struct endpoint *client, struct endpoint *server, struct ibv_mr *mr,
			  uint64_t address)
{
	fill_pattern(client->buffer, SIZE, address);
	assert_int_equal(transfer(client, IBV_WR_RDMA_WRITE, buffer_range(client, 0, SIZE), address,
				  mr->rkey),
			 IBV_WC_SUCCESS);
	memset(client->buffer, 0, 3 * SIZE);
	assert_int_equal(transfer(client, IBV_WR_RDMA_READ, buffer_range(client, SIZE, SIZE),
				  address, mr->rkey),
			 IBV_WC_SUCCESS);
	expect_pattern(client->buffer + SIZE, SIZE, address);

	post_receive(client, 2 * SIZE, SIZE);
	assert_int_equal(transfer(server, IBV_WR_SEND, range_of(mr, address, SIZE), 0, 0),
			 IBV_WC_SUCCESS);
	expect_success(client->recv_cq);
	expect_pattern(client->buffer + 2 * SIZE, SIZE, address);
}

static void expect_denied(struct endpoint *client, uint64_t address, uint32_t rkey)
{
	assert_int_equal(
		transfer(client, IBV_WR_RDMA_WRITE, buffer_range(client, 0, 8), address, rkey),
		IBV_WC_REM_ACCESS_ERR);
}

static void any_memory_can_be_registered(void **state)
{
	static uint8_t in_bss[SIZE];
	uint8_t on_stack[SIZE];
	FILE *file = tmpfile();
	struct endpoint client, server;

	assert_return_code(ftruncate(fileno(file), SIZE), errno);

	uint8_t *on_heap = malloc(SIZE + 1);
	uint8_t *shared = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
	uint8_t *private = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fileno(file), 0);
	uint8_t *places[] = { in_bss, on_stack, on_heap + 1, shared, private };

	pair_open_default(&client, &server, IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		struct ibv_mr *mr = register_memory(server.pd, places[i], SIZE, FULL_ACCESS);

		expect_usable(&client, &server, mr, (uintptr_t)places[i]);
		assert_int_equal(ibv_dereg_mr(mr), 0);
		expect_pattern(places[i], SIZE, (uintptr_t)places[i]);
	}
	pair_close(&client, &server);
	unmap_buffer(shared, SIZE);
	unmap_buffer(private, SIZE);
	free(on_heap);
	fclose(file);
}

/* Makes a file whose path in @directory has @length bytes or more, and deletes it all again. */
static int open_deep_file(int directory, int length)
{
	char name[NAME_MAX + 1] = "";
	int below, file;

	memset(name, 'x', NAME_MAX);
	if (length <= NAME_MAX) {
		file = openat(directory, name, O_CREAT | O_RDWR, 0600);
		assert_return_code(unlinkat(directory, name, 0), errno);
		return file;
	}
	assert_return_code(mkdirat(directory, name, 0700), errno);
	below = openat(directory, name, O_DIRECTORY);
	file = open_deep_file(below, length - NAME_MAX);
	close(below);
	assert_return_code(unlinkat(directory, name, AT_REMOVEDIR), errno);
	return file;
}

static void a_long_line_in_the_memory_map_hides_no_memory(void **state)
{
	const size_t size = 4 * MIB;
	char top[] = "/tmp/softib-deep-XXXXXX";
	const int directory = open(mkdtemp(top) ?: "", O_DIRECTORY);
	uint8_t *memory = map_buffer(size);
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	for (int length = PATH_MAX; length <= 5 * PATH_MAX; length += PATH_MAX) {
		const int file = open_deep_file(directory, length);
		struct ibv_mr *mr;

		assert_ptr_equal(mmap(memory, SIZE, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0),
				 memory);
		mr = register_memory(server.pd, memory + SIZE, size - SIZE, FULL_ACCESS);
		expect_usable(&client, &server, mr, (uintptr_t)memory + SIZE);
		assert_int_equal(ibv_dereg_mr(mr), 0);
		close(file);
	}
	pair_close(&client, &server);
	unmap_buffer(memory, size);
	close(directory);
	rmdir(top);
}

static void overlapping_regions_are_independent(void **state)
{
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);

	struct ibv_mr *inner = register_memory(server.pd, server.buffer + 100, SIZE,
					       FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);

	expect_usable(&client, &server, server.mr, (uintptr_t)server.buffer);
	assert_int_equal(ibv_dereg_mr(server.mr), 0);
	server.mr = inner;
	expect_usable(&client, &server, inner, (uintptr_t)inner->addr);
	expect_pattern(inner->addr, SIZE, (uintptr_t)inner->addr);
	pair_close(&client, &server);
}

static void a_key_is_not_soon_reused(void **state)
{
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	for (int i = 0; i < 200; i++) {
		assert_int_equal(ibv_dereg_mr(server.mr), 0);
		server.mr = register_memory(server.pd, server.buffer, SIZE, FULL_ACCESS);
		assert_int_not_equal(server.mr->rkey, client.remote.rkey);
	}
	expect_denied(&client, client.remote.buffer, client.remote.rkey);
	pair_close(&client, &server);
}

static void registration_checks_the_memory_and_the_rights(void **state)
{
	struct ibv_context *context = open_adapter(0);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	const size_t page = page_size();
	uint8_t *pages = map_buffer(5 * page);
	uint8_t *read_only = pages + page, *hole = pages + 2 * page, *guard = pages + 4 * page;

	assert_return_code(mprotect(read_only, page, PROT_READ), errno);
	assert_return_code(mprotect(guard, page, PROT_NONE), errno);
	unmap_buffer(hole, page);

	expect_refusal(ibv_reg_mr(pd, hole, 1, 0), EFAULT);
	expect_refusal(ibv_reg_mr(pd, read_only, 3 * page, 0), EFAULT);
	expect_refusal(ibv_reg_mr(pd, guard, page, 0), EFAULT);
	expect_refusal(ibv_reg_mr(pd, NULL, page, 0), EFAULT);
	expect_refusal(ibv_reg_mr(pd, pages, page + 1, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	expect_log("reg_mr.*(read-only|not writable)");
	assert_int_equal(ibv_dereg_mr(register_memory(pd, pages, 2 * page, IBV_ACCESS_REMOTE_READ)),
			 0);

	expect_refusal(ibv_reg_mr(pd, pages, SIZE_MAX - 1, 0), EINVAL);
	expect_refusal(ibv_reg_mr(pd, pages, page, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	expect_refusal(ibv_reg_mr(pd, pages, page, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	expect_refusal(ibv_reg_mr(pd, pages, page, 1 << 15), EINVAL);
	expect_refusal(ibv_reg_mr_iova(pd, pages, page, 1, 0), EINVAL);
	unmap_buffer(pages, 5 * page);
	assert_int_equal(ibv_dealloc_pd(pd), 0);
	assert_int_equal(ibv_close_device(context), 0);
}

static void register_under_the_limit(struct peer *parent, const void *argument)
{
	struct ibv_pd *pd = ibv_alloc_pd(open_adapter(0));
	const size_t limit = 16 * page_size();
	uint8_t *memory = map_buffer(2 * limit);
	struct rlimit reported;

	assert_return_code(getrlimit(RLIMIT_MEMLOCK, &reported), errno);
	assert_int_equal(reported.rlim_cur, limit);
	expect_refusal(ibv_reg_mr(pd, memory, limit + 1, 0), ENOMEM);
	expect_refusal(ibv_reg_mr(pd, memory + 1, limit, 0), ENOMEM);

	struct ibv_mr *all = register_memory(pd, memory, limit, 0);

	expect_refusal(ibv_reg_mr(pd, memory, 1, 0), ENOMEM);
	register_memory(pd, memory, 2 * limit, IBV_ACCESS_ON_DEMAND);
	assert_int_equal(ibv_dereg_mr(all), 0);
	register_memory(pd, memory + limit, limit, 0);
}

static void registration_obeys_the_nodes_memlock_limit(void **state)
{
	make_fault("node node2 memlock=%zu", 16 * page_size());

	struct peer peer = peer_start("node2", register_under_the_limit, NULL);

	peer_join(&peer);
	expect_log("node2.*reg_mr.*memlock");
}

static const struct base {
	const char *name;
	uint64_t iova;
} bases[] = {
	{ "zero", 0 },
	{ "high", 0xabcd00000000 },
};

static void a_region_may_have_an_address_of_its_own(void **state)
{
	const struct base *base = *state;
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);

	struct ibv_mr *mr =
		ibv_reg_mr_iova(server.pd, server.buffer, 2 * SIZE, base->iova, FULL_ACCESS);

	assert_non_null(mr);
	expect_usable(&client, &server, mr, base->iova + 5);
	expect_pattern(server.buffer + 5, SIZE, base->iova + 5);
	expect_denied(&client, (uintptr_t)server.buffer, mr->rkey);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	pair_close(&client, &server);
}

static void reregistration_moves_a_region(void **state)
{
	uint8_t *elsewhere = map_buffer(SIZE);
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	expect_usable(&client, &server, server.mr, (uintptr_t)server.buffer);
	assert_int_equal(
		ibv_rereg_mr(server.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, elsewhere, SIZE, 0),
		0);
	expect_usable(&client, &server, server.mr, (uintptr_t)elsewhere);
	expect_pattern(elsewhere, SIZE, (uintptr_t)elsewhere);
	expect_denied(&client, (uintptr_t)server.buffer, server.mr->rkey);
	pair_close(&client, &server);
	unmap_buffer(elsewhere, SIZE);
}

static void reregistration_changes_the_rights(void **state)
{
	const int change = IBV_REREG_MR_CHANGE_ACCESS;
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	assert_int_equal(ibv_rereg_mr(server.mr, change, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE),
			 IBV_REREG_MR_ERR_CMD);
	assert_int_equal(ibv_rereg_mr(server.mr, change, NULL, NULL, 0, IBV_ACCESS_REMOTE_READ), 0);
	assert_int_equal(transfer(&client, IBV_WR_RDMA_READ, buffer_range(&client, 0, 8),
				  client.remote.buffer, server.mr->rkey),
			 IBV_WC_SUCCESS);
	expect_denied(&client, client.remote.buffer, server.mr->rkey);
	pair_close(&client, &server);
}

static void reregistration_changes_the_protection_domain(void **state)
{
	const int change = IBV_REREG_MR_CHANGE_PD;
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);

	struct ibv_pd *other = ibv_alloc_pd(server.context);

	assert_int_equal(ibv_rereg_mr(server.mr, change, other, NULL, 0, 0), 0);
	assert_int_equal(ibv_dealloc_pd(other), EBUSY);
	expect_denied(&client, client.remote.buffer, server.mr->rkey);
	assert_int_equal(ibv_rereg_mr(server.mr, change, server.pd, NULL, 0, 0), 0);
	assert_int_equal(ibv_dealloc_pd(other), 0);
	pair_close(&client, &server);
}

static void the_null_region_reads_zeros_and_swallows_writes(void **state)
{
	static const uint8_t zeros[SIZE];
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);

	struct ibv_mr *null = ibv_alloc_null_mr(client.pd);

	assert_non_null(null);
	for (size_t length = 8; length <= SIZE; length *= SIZE / 8) {
		struct ibv_sge nowhere = range_of(null, (uintptr_t)client.buffer, length);

		post_receive(&server, 0, length);
		assert_int_equal(transfer(&client, IBV_WR_SEND, nowhere, 0, 0), IBV_WC_SUCCESS);
		expect_success(server.recv_cq);
		assert_memory_equal(server.buffer, zeros, length);

		post_receive_list(&client, 0, &nowhere, 1);
		post_send(&server, IBV_WR_SEND, 0, length);
		expect_success(server.send_cq);
		assert_int_equal(expect_success(client.recv_cq).byte_len, length);
		assert_int_equal(transfer(&client, IBV_WR_RDMA_READ, nowhere, client.remote.buffer,
					  client.remote.rkey),
				 IBV_WC_SUCCESS);
		expect_untouched(client.buffer, length);
	}
	expect_denied(&server, 0, null->lkey);
	assert_int_equal(ibv_dereg_mr(null), 0);
	pair_close(&client, &server);
}

static void map_at(uint8_t *address, size_t size)
{
	assert_ptr_equal(mmap(address, size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 address);
}

static const struct paging {
	const char *name;
	bool is_implicit;
} pagings[] = {
	{ "explicit", false },
	{ "implicit", true },
};

static void an_on_demand_region_follows_the_mappings(void **state)
{
	const struct paging *paging = *state;
	const unsigned int access = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | IBV_ACCESS_ON_DEMAND;
	uint8_t *memory = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_device_attr_ex device;
	struct endpoint client, server;

	pair_open_default(&client, &server, IBV_QPT_RC);
	assert_int_equal(ibv_query_device_ex(server.context, NULL, &device), 0);
	assert_int_equal(device.odp_caps.general_caps, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);

	struct ibv_mr *mr = paging->is_implicit ? register_memory(server.pd, NULL, SIZE_MAX, access)
						: register_memory(server.pd, memory, SIZE, access);

	for (int round = 0; round < 2; round++) {
		map_at(memory, SIZE);
		expect_usable(&client, &server, mr, (uintptr_t)memory);
		expect_pattern(memory, SIZE, (uintptr_t)memory);
	}
	unmap_buffer(memory, SIZE);
	expect_denied(&client, (uintptr_t)memory, mr->rkey);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	pair_close(&client, &server);
}

static int prefetch(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, struct ibv_sge range)
{
	return ibv_advise_mr(pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &range, 1);
}

static void advice_prefetches_on_demand_pages(void **state)
{
	const enum ibv_advise_mr_advice for_writing = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	struct ibv_context *context = open_adapter(0);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	const size_t page = page_size();
	uint8_t *memory = map_buffer(2 * page);
	const uint64_t start = (uintptr_t)memory;
	struct ibv_mr *pinned = register_memory(pd, memory + page, page, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_mr *read_only = register_memory(pd, memory, page, IBV_ACCESS_ON_DEMAND);
	struct ibv_mr *writable =
		register_memory(pd, memory, page, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
	struct ibv_sge range = range_of(writable, start, page);
	unsigned char is_resident = 0;

	map_at(memory, page);
	assert_int_equal(prefetch(pd, for_writing, range), 0);
	assert_return_code(mincore(memory, page, &is_resident), errno);
	assert_true(is_resident & 1);

	assert_int_equal(prefetch(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, range_of(read_only, start, 1)),
			 0);
	assert_int_equal(prefetch(pd, for_writing, range_of(read_only, start, page)), EPERM);
	assert_int_equal(prefetch(pd, for_writing, range_of(writable, start, page + 1)), EFAULT);
	assert_int_equal(prefetch(pd, for_writing, range_of(pinned, start + page, page)), EINVAL);
	assert_int_equal(prefetch(pd, 99, range), EOPNOTSUPP);
	assert_int_equal(ibv_advise_mr(pd, for_writing, 0x100, &range, 1), EINVAL);
	range.lkey = 0xdeadbeef;
	assert_int_equal(prefetch(pd, for_writing, range), ENOENT);

	assert_int_equal(ibv_dereg_mr(pinned), 0);
	assert_int_equal(ibv_dereg_mr(read_only), 0);
	assert_int_equal(ibv_dereg_mr(writable), 0);
	assert_int_equal(ibv_dealloc_pd(pd), 0);
	assert_int_equal(ibv_close_device(context), 0);
	unmap_buffer(memory, 2 * page);
}

static void device_memory_is_copied_to_and_reached_from_zero(void **state)
{
	const unsigned int access = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS;
	struct ibv_alloc_dm_attr attr = { .length = 2 * SIZE, .log_align_req = 3 };
	struct endpoint client, server;
	uint64_t word = 41;

	pair_open_default(&client, &server, IBV_QPT_RC);

	struct ibv_dm *dm = ibv_alloc_dm(server.context, &attr);

	assert_non_null(dm);
	expect_refusal(ibv_reg_dm_mr(server.pd, dm, 0, SIZE, access), EINVAL);
	expect_refusal(ibv_reg_dm_mr(server.pd, dm, SIZE + 8, SIZE, access | IBV_ACCESS_ZERO_BASED),
		       EINVAL);

	struct ibv_mr *mr = ibv_reg_dm_mr(server.pd, dm, 0, 0, access | IBV_ACCESS_ZERO_BASED);

	assert_non_null(mr);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	mr = ibv_reg_dm_mr(server.pd, dm, SIZE, SIZE, access | IBV_ACCESS_ZERO_BASED);
	assert_non_null(mr);
	expect_usable(&client, &server, mr, 0);
	assert_int_equal(ibv_memcpy_from_dm(server.buffer, dm, SIZE, SIZE), 0);
	expect_pattern(server.buffer, SIZE, 0);

	assert_int_equal(ibv_memcpy_to_dm(dm, SIZE, &word, sizeof(word)), 0);
	assert_int_equal(transfer(&client, IBV_WR_ATOMIC_FETCH_AND_ADD, buffer_range(&client, 0, 8),
				  0, mr->rkey),
			 IBV_WC_SUCCESS);
	assert_int_equal(ibv_memcpy_from_dm(&word, dm, SIZE, sizeof(word)), 0);
	assert_int_equal(word, 42);
	assert_int_equal(ibv_memcpy_to_dm(dm, attr.length - 4, &word, sizeof(word)), EFAULT);
	assert_int_equal(ibv_memcpy_from_dm(&word, dm, attr.length - 4, sizeof(word)), EFAULT);

	assert_int_equal(ibv_free_dm(dm), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_free_dm(dm), 0);
	pair_close(&client, &server);
}

static const struct absence {
	const char *name;
	enum ibv_wr_opcode opcode;
	size_t length;
	bool is_remote;
} absences[] = {
	{ "target of a short write", IBV_WR_RDMA_WRITE, 8, true },
	{ "target of a long write", IBV_WR_RDMA_WRITE, SIZE, true },
	{ "source of a read", IBV_WR_RDMA_READ, SIZE, true },
	{ "target of an atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, true },
	{ "short receive buffer", IBV_WR_SEND, 8, true },
	{ "receive buffer", IBV_WR_SEND, SIZE, true },
	{ "source of a short send", IBV_WR_SEND, 8, false },
	{ "target of an atomic's result", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, false },
	{ "source of a write", IBV_WR_RDMA_WRITE, SIZE, false },
	{ "source of a send", IBV_WR_SEND, SIZE, false },
	{ "target of a read", IBV_WR_RDMA_READ, SIZE, false },
};

static void open_and_unmap(struct endpoint *endpoint, struct peer *other, bool unmaps)
{
	struct endpoint_options options = default_options(IBV_QPT_RC);

	endpoint_open(endpoint, &options);
	endpoint_connect_peer(endpoint, other);
	post_receive(endpoint, 0, SIZE);
	if (unmaps)
		unmap_buffer(endpoint->buffer, SIZE);
	peer_meet(other);
}

static void lose_memory(struct peer *client, const void *argument)
{
	const struct absence *absence = argument;
	struct endpoint server;

	open_and_unmap(&server, client, absence->is_remote);
	peer_meet(client);
	if (!absence->is_remote)
		expect_no_completion(server.recv_cq);
	endpoint_close(&server);
}

static void memory_unmapped_while_registered_gives_an_error(void **state)
{
	const struct absence *absence = *state;
	const uintmax_t remote_errors[] = { IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR };
	struct peer server = peer_start("node2", lose_memory, absence);
	struct endpoint client;

	open_and_unmap(&client, &server, !absence->is_remote);
	post_send(&client, absence->opcode, 0, absence->length);
	if (absence->is_remote)
		assert_in_set(next_completion(client.send_cq).status, remote_errors, 2);
	else
		expect_status(client.send_cq, IBV_WC_LOC_PROT_ERR);
	expect_log("qp %#x.*mapped", client.qp->qp_num);
	peer_meet(&server);
	peer_join(&server);
	endpoint_close(&client);
}

int main(int argc, char **argv)
{
	ADD_TEST(any_memory_can_be_registered);
	ADD_TEST(a_long_line_in_the_memory_map_hides_no_memory);
	ADD_TEST(overlapping_regions_are_independent);
	ADD_TEST(a_key_is_not_soon_reused);
	ADD_TEST(registration_checks_the_memory_and_the_rights);
	ADD_TEST(registration_obeys_the_nodes_memlock_limit);
	ADD_TABLE(a_region_may_have_an_address_of_its_own, bases);
	ADD_TEST(reregistration_moves_a_region);
	ADD_TEST(reregistration_changes_the_rights);
	ADD_TEST(reregistration_changes_the_protection_domain);
	ADD_TEST(the_null_region_reads_zeros_and_swallows_writes);
	ADD_TABLE(an_on_demand_region_follows_the_mappings, pagings);
	ADD_TEST(advice_prefetches_on_demand_pages);
	ADD_TEST(device_memory_is_copied_to_and_reached_from_zero);
	ADD_TABLE(memory_unmapped_while_registered_gives_an_error, absences);
	return suite_run(argc, argv);
}
