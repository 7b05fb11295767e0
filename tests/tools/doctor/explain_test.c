/* SPDX-License-Identifier: BSD-2-Clause */
/* "softib doctor explain". The logs are made up, each in the format of a real library. */
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "doctor/explain/explain.h"
#include "doctor/explain/knowledge.h"
#include "unit/unit.h"

#define NCCL "gpu01:4120:4177 [0] transport/net_ib.cc:839 NCCL WARN "
#define NCCL_12 NCCL "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129\n"
#define PORT_ERROR NCCL "NET/IB : Got async event : port error\n"
#define UCX "[1700000020.402113] [node11:20931:0]   ib_iface.c:1003 UCX  "
#define UCX_FLUSH UCX "ERROR send completion with error: Work Request Flushed Error [qpn 0x2b]\n"
#define REREGISTER UCX "WARN  IB Async event on mlx5_0: client reregistration on port 1\n"
#define KERNEL "Mar  4 10:12:31 oss3 kernel: "

/* What is NULL is not checked. */
struct example {
	const char *log;
	const char *id;
	const char *cause;
	const char *host;
	const char *rank;
	const char *peer;
};

static const struct example examples[] = {
	{ "solver: Rank 0:17: MPI_Init: ibv_poll_cq(2824): wrong status 12\n"
	  "solver: Rank 0:17: MPI_Init: ibv_ring_all2all() failed\n"
	  "solver: Rank 0:17: MPI_Init: Processes cannot connect to rdma device\n",
	  "retry-exceeded", "bad-path", "", "17" },
	{ "DAT Registry: default, bad filename - /etc/dat.conf, aborting\n"
	  "[0] MPI startup(): dapl fabric is not available and fallback fabric is not enabled\n",
	  "dat-conf-unreadable", "dat-conf-elsewhere" },

	{ "[[272,1],12][btl_openib_component.c:3556:handle_wc] from cn7 to: cn9 error polling LP "
	  "CQ "
	  "with status REMOTE ACCESS ERROR status number 10 for wr_id 19059c8 opcode 4",
	  "remote-access-error", "bad-rkey", "cn7", "12", "cn9" },
	{ "The InfiniBand retry count between two MPI processes has been\nexceeded.\n\n"
	  "  Local host:   cn1\n  Local device: mlx4_0\n  Peer host:    cn2\n"
	  "--------------------------------------------------------------------------\n"
	  "  Local host:   cn3\n",
	  "retry-exceeded", NULL, "cn1", "", "cn2" },
	{ "The OpenFabrics (openib) BTL failed to initialize while trying to\n"
	  "allocate some locked memory.  This typically can indicate that the\n",
	  "locked-memory", "low-memlock" },
	{ "[c4:mpi_rank_33][handle_cqe] ibv_channel_manager.c:587: [] Got completion with error "
	  "12, "
	  "vendor code=0x81, dest rank=7\n",
	  "retry-exceeded", NULL, "c4", "33", "rank 7" },
	{ "[35:j03][dapl_poll_rc.c:1374] Intel MPI fatal error: ofa-v2-mlx5_0-1u DTO operation "
	  "posted for [305:j11] completed with error. status=0x8. cookie=0x40131\n",
	  "retry-exceeded", NULL, "j03", "35", "j11" },
	{ "j03:UCM:1a2b:9c0ffee0: 74 us(74 us): DTO completion ERR: status 13, op OP_SEND, "
	  "vendor_err 0x87 - 192.0.2.9\n",
	  "rnr-retry-exceeded", "no-receive", "j03", "", "192.0.2.9" },
	{ "[18:cu40] unexpected DAPL event 0x4008\n", "connection-unanswered", NULL, "cu40", "18" },
	{ "Abort(941711) on node 5 (rank 5 in comm 0): Fatal error in PMPI_Init: Other MPI error\n"
	  "MPIDI_OFI_mpi_init_hook(986): OFI addrinfo() failed (ofi_init.c:986:No data "
	  "available)\n",
	  "no-transport" },
	{ "libfabric:ofi_rxm:cq:rxm_cq_read_write_error():819<warn> fi_cq_readerr: err: 5, "
	  "prov_err: remote access error (10)\n",
	  "remote-access-error" },

	{ "[node03:21877:0:21877] ib_mlx5_log.c:143  Transport retry count exceeded on "
	  "mlx5_0:1/RoCE (synd 0x15 vend 0x81 hw_synd 0/0)\n",
	  "retry-exceeded", "lossy-ethernet", "node03" },
	{ "[n1:195:0:195] ib_mlx5_log.c:139  Transport retry count exceeded on mlx5_0:1/IB (synd "
	  "0x15 vend 0x81 hw_synd 0/0)\n"
	  "[n1:195:0:195] ib_mlx5_log.c:139  DCI QP 0xa9f wqe[0]: SEND s-e [rqpn 0xa66 rlid 703]\n",
	  "retry-exceeded", "bad-path", "n1", "", "LID 703" },
	{ UCX "ERROR ibv_create_cq(cqe=4096) failed: Cannot allocate memory\n", "locked-memory",
	  "low-memlock", "node11" },
	{ UCX "ERROR ibv_reg_mr(address=0x7f00, length=8, access=0xf) failed: Bad address\n",
	  "registration-failed" },
	{ UCX "WARN  network device 'mlx5_9:1' is not available, please use one or more of: 'lo'\n",
	  "no-such-device", "wrong-setting" },
	{ UCX_FLUSH, "flushed", "earlier-error" },
	{ REREGISTER, "sm-took-over", "sm-handover" },
	{ REREGISTER REREGISTER, "sm-took-over", "restless-sm" },

	{ NCCL_12, "retry-exceeded", NULL, "gpu01" },
	{ "gpu01:1:1 [0] NCCL INFO NCCL_IB_TIMEOUT set by environment to 1.\n" NCCL_12,
	  "retry-exceeded", "short-timeout" },
	{ "gpu01:1:1 [0] NCCL INFO NCCL_IB_TIMEOUT set by environment to 18.\n" NCCL_12,
	  "retry-exceeded", "bad-path" },
	{ NCCL
	  "NET/IB: Got completion from peer 192.0.2.4<4021> with status=IBV_WC_RETRY_EXC_ERR(12) "
	  "opcode=IBV_WC_SEND(0) vendor_err=129 localGid fe80::1 remoteGids fe80::2 hca mlx5_0",
	  "retry-exceeded", "wrong-gid", "gpu01", "", "192.0.2.4" },
	{ NCCL "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_2:1, local "
	       "GID ::ffff:192.0.2.15, remote GID ::ffff:198.51.100.16\n",
	  "peer-unresolved", "separate-rails", "gpu01", "", "198.51.100.16" },
	{ PORT_ERROR NCCL_12, "port-went-down", "link-cut" },
	{ PORT_ERROR PORT_ERROR NCCL_12, "port-went-down", "flapping-link" },
	{ NCCL "NET/IB : mlx5_0:1 Got async event : local access violation work queue error\n",
	  "access-violation", "mtu-mismatch" },
	{ NCCL "NET/IB : Got completion from peer 192.0.2.14<40211> with error 4, opcode 0, len 0, "
	       "vendor err 81 (Send)\n",
	  "local-protection-error", "pcie-acs" },
	{ NCCL "Call to ibv_open_device failed\n" NCCL "NET/IB : Unable to open device mlx5_0\n"
	       "gpu01:88:88 [0] NCCL INFO NET/IB : No device found.\n",
	  "cannot-open-device", "no-device-files" },

	{ " Completion with error at client\n Failed status 4: wr_id 0 syndrom 0x32\n",
	  "local-protection-error", "bad-lkey" },
	{ "Failed status RNR retry counter exceeded (13) for wr_id 2\n", "rnr-retry-exceeded" },
	{ "libibverbs: Warning: couldn't open config directory '/etc/libibverbs.d'.\n"
	  "No IB devices found\n",
	  "provider-missing", "no-provider", "" },
	{ "State: Initializing\nPhysical state: LinkUp\nSM lid: 0\n", "port-initializing",
	  "no-sm" },
	{ "/sys/class/infiniband/mlx5_0/ports/1/hw_counters/out_of_buffer:52\n",
	  "receiver-stalls" },
	{ "/sys/class/infiniband/mlx4_0/ports/1/counters/port_xmit_data:4294967295\n",
	  "counter-saturated" },
	{ "Mar 04 10:12:31 204118 [4A1B2940] 0x04 -> validate_port_caps: Port's RATE 2 is less "
	  "than "
	  "3\n",
	  "join-refused", "slow-port", "" },

	{ KERNEL "LNetError: 91:0:(o2iblnd_cb.c:3399:kiblnd_check_conns()) Timed out RDMA with "
		 "192.0.2.7@o2ib (62): c: 8, oc: 0, rc: 8\n",
	  "peer-timed-out", NULL, "oss3", "", "192.0.2.7" },
	{ KERNEL "LNet: 9:0:(o2iblnd_cb.c:3490:kiblnd_complete()) RDMA (tx: ffffc9) failed: 12\n",
	  "retry-exceeded", NULL, "oss3" },
	{ "[82886.743081] nvme nvme1: Connect rejected: status 8 (invalid service ID).\n",
	  "connection-rejected", "no-listener", "" },
	{ "2025-03-04T10:12:31+01:00 db2 kernel: nvme nvme0: SEND for CQE 0x00000000a1 failed with "
	  "status transport retry counter exceeded (12)\n",
	  "retry-exceeded", NULL, "db2" },
	{ "2025-03-04_10:12:31.1+0100: [E] VERBS RDMA rdma write error IBV_WC_REM_ACCESS_ERR to "
	  "192.0.2.3 (nsd3) on mlx5_0 port 1 fabnum 0 vendor_err 136\n",
	  "remote-access-error", NULL, "", "", "nsd3" },
	{ "RDMAStack handle_tx_event send work request returned error for buffer(94) status(13): "
	  "RNR_RETRY_EXC_ERR\n",
	  "rnr-retry-exceeded" },
	{ KERNEL "mlx5_core 0000:3b:00.0: poll_health:853:(pid 0): device's health compromised\n",
	  "device-fatal", NULL, "oss3" },
	{ KERNEL "ib0: multicast join failed for ff12:401b:ffff::ffff:ffff, status -22\n",
	  "join-refused" },

	/* The prefixes of launchers. */
	{ "[1,5]<stderr>:Failed status x (12) for wr_id 2\n", "retry-exceeded", NULL, "", "5" },
	{ " 17: Failed status x (12) for wr_id 2\n", "retry-exceeded", NULL, "", "17" },
	{ "cn04: Failed status x (12) for wr_id 2\n", "retry-exceeded", NULL, "cn04", "" },

	/* What came first. */
	{ UCX_FLUSH UCX_FLUSH NCCL_12 UCX_FLUSH, "retry-exceeded" },
	{ REREGISTER NCCL_12, "retry-exceeded" },
	{ "[1700000009.5] [b:2:0] UCX ERROR transport retry counter exceeded\n"
	  "[1700000001.5] [a:1:0] UCX ERROR local protection error\n",
	  "local-protection-error", NULL, "a" },
	{ NCCL_12 "mpirun noticed that process rank 3 with PID 9 on node n2 exited on signal 9 "
		  "(Killed).\n",
	  "retry-exceeded", "peer-gone" },
	{ NCCL_12 "mpirun noticed that process rank 3 with PID 9 on node n2 exited on signal 6 "
		  "(Aborted).\n",
	  "retry-exceeded", "bad-path" },
	{ NCCL_12 "[gpu01:4120 :0:4120] Caught signal 11 (Segmentation fault)\n", "retry-exceeded",
	  "bad-path" },
};

/* The first finding of the report, or NULL. */
static json_t *explain_with(const char *log, size_t size, surroundings_reader *look,
			    json_t **report)
{
	FILE *stream = fmemopen((void *)log, size, "r");
	struct findings findings = { 0 };
	struct error error;

	if (explain_stream(&findings, stream, "log", look, &error))
		fail_msg("%s", error.text);
	fclose(stream);
	findings_sort(&findings);
	*report = findings_to_json(&findings);
	findings_clear(&findings);
	return json_array_get(json_object_get(*report, "findings"), 0);
}

static json_t *explain_bytes(const char *log, size_t size, json_t **report)
{
	return explain_with(log, size, NULL, report);
}

static void expect_text(const json_t *value, const char *wanted, const struct example *example)
{
	const char *found = json_string_value(value) ?: "";

	if (wanted && strcmp(found, wanted) != 0)
		fail_msg("\"%s\" instead of \"%s\" for:\n%s", found, wanted, example->log);
}

static void check(const struct example *example, const char *log, size_t size)
{
	json_t *report;
	const json_t *first = explain_bytes(log, size, &report);
	const json_t *hosts = json_object_get(first, "hosts");

	expect_text(json_object_get(first, "id"), example->id, example);
	expect_text(json_object_get(json_array_get(json_object_get(first, "causes"), 0), "id"),
		    example->cause, example);
	expect_text(json_array_get(hosts, json_array_size(hosts) - 1), example->host, example);
	expect_text(json_array_get(json_object_get(first, "ranks"), 0), example->rank, example);
	expect_text(json_array_get(json_object_get(first, "peers"), 0), example->peer, example);
	json_decref(report);
}

static void test_each_library_is_understood(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		check(&examples[i], examples[i].log, strlen(examples[i].log));
}

/* With colours at random places, more blanks, CRLF, and every other time as UTF-16. */
static void disguise(const char *log, struct random *random, struct text *result)
{
	static const char *const noises[] = { "\033[1;31m", "\033[0m", "\033(B", "\033]0;title\a" };
	const bool is_wide = random_chance(random, 0.5);
	struct text narrow = { 0 };

	for (const char *at = log; *at; at++) {
		if (random_chance(random, 0.05))
			text_printf(&narrow, "%s",
				    noises[random_below(random, ARRAY_SIZE(noises))]);
		text_printf(&narrow, "%s%c", *at == '\n' ? "\r" : *at == ' ' ? "\t" : "", *at);
	}
	text_printf(result, is_wide ? "\xff\xfe" : "\xef\xbb\xbf");
	for (size_t i = 0; i < narrow.length; i++)
		text_append(result, (char[]){ narrow.data[i], '\0' }, is_wide ? 2 : 1);
	text_clear(&narrow);
}

static void test_how_a_log_was_saved_makes_no_difference(void **state)
{
	struct random random = { 9 };

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		struct text log = { 0 };

		disguise(examples[i].log, &random, &log);
		check(&examples[i], log.data, log.length);
		text_clear(&log);
	}
}

/* Mail and web pages keep a log's columns with these, in UTF-8 or in Latin-1. */
static void test_no_break_spaces_are_blanks(void **state)
{
	static const char *const spaces[] = { "\xc2\xa0", "\xa0", " \xc2\xa0\xc2\xa0" };

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		struct text log = { 0 };

		for (const char *at = examples[i].log; *at; at++)
			if (*at == ' ')
				text_printf(&log, "%s", spaces[i % ARRAY_SIZE(spaces)]);
			else
				text_append(&log, at, 1);
		check(&examples[i], log.data, log.length);
		text_clear(&log);
	}
}

static void test_a_message_is_found_once_anywhere_in_a_long_line(void **state)
{
	for (size_t before = LOG_LINE_SIZE - 700; before < LOG_LINE_SIZE + 50; before += 23) {
		struct text log = { 0 };
		json_t *report;

		while (log.length < before)
			text_printf(&log, "#");
		text_printf(&log, " Failed status x (12) for wr_id 2 %0*d", LOG_LINE_SIZE, 0);

		const json_t *first = explain_bytes(log.data, log.length, &report);

		assert_int_equal(json_integer_value(json_object_get(first, "count")), 1);
		assert_non_null(
			strstr(json_string_value(json_object_get(first, "evidence")), "(12)"));
		json_decref(report);
		text_clear(&log);
	}
}

static void test_other_trouble_is_not_taken_for_rdma(void **state)
{
	static const char log[] =
		"curl: (22) remote access error\n"
		"urllib3: max retry exceeded with url /v1\n"
		"job 7 exited with status 12\n"
		"malloc: Cannot allocate memory\n"
		"serial: async read event: port error\n"
		"State: Initializing\nState: Running\nPhysical state: LinkUp\n"
		"Failed status success (0) for wr_id 1\n"
		"hw_counters/out_of_buffer:0\n"
		"mpirun noticed that process rank 3 with PID 9 on node n2 exited on signal 11\n"
		"gpu01:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE ; OOB eth0:192.0.2.1<0>\n";
	json_t *report;

	assert_null(explain_bytes(log, strlen(log), &report));
	json_decref(report);
}

#define BARE_12 "Failed status transport retry counter exceeded (12) for wr_id 2\n"
#define ROCE_12 UCX "ERROR Transport retry count exceeded on mlx5_0:1/RoCE\n"
#define KILLED "mpirun noticed that process rank 3 with PID 9 on node n2 exited on signal 9\n"
#define SOUND PROBLEM_PORT_UNUSED

enum vantage {
	ON_INFINIBAND,
	WITHOUT_MADS,
	ON_ROCE,
};

static const struct scene {
	const char *log;
	enum vantage vantage;
	enum problem problems[2];
	const char *first_cause;
} * scene, scenes[] = {
	{ BARE_12, ON_INFINIBAND, { SOUND, SOUND }, "peer-gone" },
	{ BARE_12, WITHOUT_MADS, { SOUND, SOUND }, "bad-path" },
	{ BARE_12, ON_INFINIBAND, { SOUND, PROBLEM_LINK_ERRORS_PAST }, "bad-path" },
	{ BARE_12,
	  ON_INFINIBAND,
	  { PROBLEM_LINK_ERRORS_PAST, PROBLEM_PKEY_INDEX },
	  "wrong-partition" },
	{ BARE_12, ON_INFINIBAND, { SOUND, PROBLEM_PREFIX_SHARED }, "separate-rails" },
	{ BARE_12, WITHOUT_MADS, { SOUND, PROBLEM_SETTING_TIMEOUT }, "short-timeout" },
	{ BARE_12, ON_INFINIBAND, { SOUND, PROBLEM_PACKETS_LOST }, "peer-gone" },
	{ BARE_12, ON_ROCE, { SOUND, PROBLEM_GID_DEFAULT }, "wrong-gid" },
	{ BARE_12, ON_ROCE, { PROBLEM_GID_DEFAULT, PROBLEM_PACKETS_LOST }, "lossy-ethernet" },
	{ BARE_12 KILLED, ON_INFINIBAND, { SOUND, PROBLEM_LINK_ERRORS }, "peer-gone" },
	{ ROCE_12, ON_ROCE, { SOUND, PROBLEM_SETTING_GID }, "wrong-gid" },
	{ ROCE_12, ON_ROCE, { SOUND, PROBLEM_GID_DEFAULT }, "lossy-ethernet" },
	{ ROCE_12, ON_INFINIBAND, { SOUND, PROBLEM_LINK_ERRORS }, "lossy-ethernet" },
	{ "No IB devices found\n",
	  WITHOUT_MADS,
	  { SOUND, PROBLEM_DEVICE_FILE_MISSING },
	  "no-device-files" },
};

static bool look_at_scene(struct surroundings *here)
{
	*here = (struct surroundings){ .has_infiniband = scene->vantage != ON_ROCE,
				       .has_ethernet = scene->vantage == ON_ROCE };
	for (size_t i = 0; i < ARRAY_SIZE(scene->problems); i++)
		problem_add(&here->findings, scene->problems[i], "somewhere");
	if (scene->vantage != ON_INFINIBAND)
		findings_skip(&here->findings, "the fabric", "no MADs");
	findings_sort(&here->findings);
	return true;
}

static void test_the_surroundings_order_the_causes(void **state)
{
	for (scene = scenes; scene < scenes + ARRAY_SIZE(scenes); scene++) {
		json_t *report;
		const json_t *first =
			explain_with(scene->log, strlen(scene->log), look_at_scene, &report);
		const json_t *cause = json_array_get(json_object_get(first, "causes"), 0);
		const char *id = json_string_value(json_object_get(cause, "id"));

		if (strcmp(id, scene->first_cause) != 0)
			fail_msg("%s comes first in scene %td", id, scene - scenes);
		json_decref(report);
	}
}

static bool forbid_looking(struct surroundings *here)
{
	fail_msg("it examined the host");
	return false;
}

static void test_it_looks_only_where_that_can_tell(void **state)
{
	static const char *const logs[] = { "all is well\n", REREGISTER,
					    UCX "remote access error\n" };

	for (size_t i = 0; i < ARRAY_SIZE(logs); i++) {
		json_t *report;

		explain_with(logs[i], strlen(logs[i]), forbid_looking, &report);
		json_decref(report);
	}
}

static bool is_a_cause(const char *id)
{
	for (enum symptom_name name = NO_SYMPTOM + 1; name < SYMPTOM_COUNT; name++)
		for (size_t i = 0; i < MOST_CAUSES && symptoms[name].causes[i]; i++)
			if (strcmp(symptoms[name].causes[i]->id, id) == 0)
				return true;
	return false;
}

static void test_a_compressed_log_is_refused(void **state)
{
	static const char *const starts[][2] = {
		{ "\x1f\x8b\x08", "\"zcat" },
		{ "BZh11AY&SY", "bzcat" },
		{ "BZh91AY&SY", "bzcat" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		FILE *stream = fmemopen((void *)starts[i][0], strlen(starts[i][0]), "r");
		struct findings findings = { 0 };
		struct error error;

		assert_int_equal(explain_stream(&findings, stream, "log", NULL, &error), -EINVAL);
		assert_non_null(strstr(error.text, starts[i][1]));
		fclose(stream);
	}
}

static void test_the_tables_are_whole(void **state)
{
	for (enum symptom_name name = NO_SYMPTOM + 1; name < SYMPTOM_COUNT; name++) {
		assert_non_null(symptoms[name].id);
		assert_non_null(symptoms[name].causes[0]);
		for (enum symptom_name other = NO_SYMPTOM + 1; other < name; other++)
			assert_string_not_equal(symptoms[name].id, symptoms[other].id);
	}
	for (const struct sign *sign = signs; sign->cause; sign++)
		assert_true(is_a_cause(sign->cause));
	/* Lines are compared in lower case, with single spaces. */
	for (const struct wording *wording = wordings; wording->pattern; wording++) {
		assert_null(strpbrk(wording->pattern, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
		assert_null(strstr(wording->pattern, "  "));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_library_is_understood),
		cmocka_unit_test(test_how_a_log_was_saved_makes_no_difference),
		cmocka_unit_test(test_no_break_spaces_are_blanks),
		cmocka_unit_test(test_a_message_is_found_once_anywhere_in_a_long_line),
		cmocka_unit_test(test_other_trouble_is_not_taken_for_rdma),
		cmocka_unit_test(test_the_surroundings_order_the_causes),
		cmocka_unit_test(test_it_looks_only_where_that_can_tell),
		cmocka_unit_test(test_a_compressed_log_is_refused),
		cmocka_unit_test(test_the_tables_are_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
