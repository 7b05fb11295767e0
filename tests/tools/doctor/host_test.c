/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of a host, on made-up files. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "doctor/local/settings.h"
#include "scratch_host.h"
#include "unit/unit.h"
#include "verdict.h"

#define PORT0 "sys/class/infiniband/mlx5_0/ports/1"
#define PORT1 "sys/class/infiniband/mlx5_1/ports/1"
#define NOBODY 65534
#define STOCK_PROVIDER                                                                             \
	"ofa-v2-mlx5_0-1 u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 \"mlx5_0 1\" \"\""

static const char *root;

static int set_up(void **state)
{
	root = scratch_host_create();
	return 0;
}

static int tear_down(void **state)
{
	scratch_host_destroy();
	return 0;
}

static void expect(const char *expected, const char *part)
{
	struct findings findings = { 0 };
	struct machine machine;

	machine_read(&machine, root);
	note_transport_counters(&machine);
	check_devices(&machine, &findings);
	check_daemon_memlock(&machine, &findings);
	check_settings(&machine, &findings);
	check_dapl(&machine, &findings);
	check_ports(&machine, 0, &findings);
	check_transport_counters(&machine, 0, &findings);
	machine_clear(&machine);
	expect_findings(&findings, expected, part);
}

static void change_file(const char *path, int (*change)(const char *path))
{
	char *full_path = xasprintf("%s/%s", root, path);

	assert_int_equal(change(full_path), 0);
	free(full_path);
}

static int forbid(const char *path)
{
	return chmod(path, 0);
}

static void a_card_without_a_driver_is_told_from_no_card(void **state)
{
	scratch_write("0x020000\n", "sys/bus/pci/devices/0000:01:00.0/class");
	scratch_write("0x8086\n", "sys/bus/pci/devices/0000:01:00.0/vendor");
	expect("fault no-adapter", NULL);
	scratch_write("0x020700\n", "sys/bus/pci/devices/0000:3b:00.0/class");
	expect("fault driver-missing", "PCI 0000:3b:00.0");
}

static void device_files_are_a_fault_only_if_none_opens(void **state)
{
	scratch_add_adapter(0, false);
	scratch_add_adapter(1, false);
	expect("", NULL);
	change_file("dev/infiniband/uverbs1", unlink);
	expect("warning device-file-missing", "uverbs1, for mlx5_1");
	change_file("sys/class/infiniband_verbs/uverbs0/ibdev", unlink);
	expect("fault module-missing, fault device-file-missing", NULL);
}

static void a_forbidden_device_file_is_told_from_a_missing_one(void **state)
{
	const uid_t user = geteuid();

	scratch_add_adapter(0, false);
	change_file("dev/infiniband/uverbs0", forbid);
	chmod(root, ACCESSPERMS);
	if (user == 0 && seteuid(NOBODY) != 0) {
		print_message("root can open any file, and cannot become another user here\n");
		skip();
	}
	expect("fault device-file-denied", "Permission denied");
	assert_int_equal(seteuid(user), 0);
}

static void a_port_that_is_down_matters_if_it_was_up_or_is_the_only_one(void **state)
{
	scratch_add_adapter(0, false);
	scratch_write("1: DOWN\n", PORT0 "/state");
	scratch_write("3: Disabled\n", PORT0 "/phys_state");
	expect("fault port-down", "ibportstate -C mlx5_0");
	scratch_add_adapter(1, false);
	expect("note port-unused", NULL);
	scratch_write("1\n", PORT0 "/counters/link_downed");
	expect("fault port-down", "has had a link");
}

static void a_pcie_link_matters_if_the_port_outruns_it(void **state)
{
	scratch_add_adapter(0, false);
	scratch_write("16\n", "sys/class/infiniband/mlx5_0/device/max_link_width");
	scratch_write("16\n", "sys/class/infiniband/mlx5_0/device/current_link_width");
	scratch_write("16.0 GT/s PCIe\n", "sys/class/infiniband/mlx5_0/device/max_link_speed");
	scratch_write("8.0 GT/s PCIe\n", "sys/class/infiniband/mlx5_0/device/current_link_speed");
	expect("", NULL);
	scratch_write("4\n", "sys/class/infiniband/mlx5_0/device/current_link_width");
	expect("warning pcie-slow", "x4 at 8 GT/s");
}

static void a_batch_daemon_passes_on_its_hard_limit(void **state)
{
	scratch_add_adapter(0, false);
	scratch_write("slurmd\n", "proc/812/comm");
	scratch_write("Max locked memory  65536  unlimited  bytes\n", "proc/812/limits");
	expect("", NULL);
	scratch_write("Max locked memory  65536  65536  bytes\n", "proc/812/limits");
	expect("warning memlock-low", "unit of slurmd");
}

static void counters_in_sysfs_are_judged_by_the_traffic(void **state)
{
	scratch_add_adapter(0, false);
	scratch_write("3", PORT0 "/counters/port_rcv_errors");
	scratch_write("90000000000", PORT0 "/counters/port_rcv_packets");
	scratch_write("N/A (no PMA)", PORT0 "/counters/symbol_error");
	expect("", NULL);
	scratch_write("90000", PORT0 "/counters/port_rcv_packets");
	scratch_write("4294967295", PORT0 "/counters/port_xmit_data");
	scratch_write("52", PORT0 "/hw_counters/out_of_buffer");
	expect("warning link-errors-past, warning counter-saturated, note receiver-not-ready",
	       "out_of_buffer is 52");
}

static void gids_and_pkeys_are_judged(void **state)
{
	scratch_add_adapter(0, false);
	scratch_add_adapter(1, true);
	scratch_write("0x7fff\n", PORT0 "/pkeys/0");
	expect("warning partition-isolated, note gid-default", "NCCL_IB_GID_INDEX=3");
	scratch_write("0x8002\n", PORT0 "/pkeys/1");
	scratch_write("0000:0000:0000:0000:0000:0000:0000:0000\n", PORT1 "/gids/2");
	scratch_write("0000:0000:0000:0000:0000:0000:0000:0000\n", PORT1 "/gids/3");
	expect("fault pkey-index, warning gid-missing", "NCCL_IB_PKEY=1");
}

static void a_setting_that_names_the_first_pkey_chooses_no_other(void **state)
{
	static const struct {
		const char *name;
		const char *value;
		bool chooses;
	} cases[] = {
		{ "NCCL_IB_PKEY", "0", false },
		{ "NCCL_IB_PKEY", "1", true },
		{ "OMPI_MCA_btl_openib_pkey", "0", false },
		{ "UCX_IB_PKEY", "0x7fff", false },
		{ "UCX_IB_PKEY", "0x2", true },
		{ "UCX_IB_PKEY", "auto", true },
	};
	struct machine machine;

	scratch_add_adapter(0, false);
	scratch_write("0x7fff\n", PORT0 "/pkeys/0");
	scratch_write("0x8002\n", PORT0 "/pkeys/1");
	machine_read(&machine, root);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		clearenv();
		setenv(cases[i].name, cases[i].value, true);
		assert_int_equal(settings_choose_pkey(&machine), cases[i].chooses);
	}
	machine_clear(&machine);
}

static void each_setting_is_held_against_the_devices(void **state)
{
	static const struct {
		const char *name;
		const char *value;
		const char *expected;
	} cases[] = {
		{ "NCCL_IB_HCA", "mlx5", "" },
		{ "NCCL_IB_HCA", "=mlx5_0:1, mlx5_1", "" },
		{ "NCCL_IB_HCA", "^mlx5_7", "" },
		{ "NCCL_IB_HCA", "=mlx5", "fault setting-device" },
		{ "NCCL_IB_HCA", "mlx5_0:2", "fault setting-device" },
		{ "NCCL_IB_HCA", "mlx5_0,mlx5_7", "warning setting-device" },
		{ "NCCL_IB_HCA", "^mlx5", "warning setting-no-rdma" },
		{ "NCCL_IB_DISABLE", "0", "" },
		{ "NCCL_IB_DISABLE", "1", "warning setting-no-rdma" },
		{ "NCCL_IB_GID_INDEX", "-1", "" },
		{ "NCCL_IB_GID_INDEX", "2", "warning setting-gid" },
		{ "NCCL_IB_GID_INDEX", "5", "fault setting-gid" },
		{ "NCCL_IB_PKEY", "1", "fault setting-pkey" },
		{ "NCCL_IB_TIMEOUT", "0", "" },
		{ "NCCL_IB_TIMEOUT", "14", "" },
		{ "NCCL_IB_TIMEOUT", "12", "warning setting-timeout" },
		{ "NCCL_IB_TIMEOUT", "1", "fault setting-timeout" },
		{ "NCCL_IB_RETRY_CNT", "0", "warning setting-timeout" },
		{ "UCX_NET_DEVICES", "all", "" },
		{ "UCX_NET_DEVICES", "mlx5_0:1,lan7", "" },
		{ "UCX_NET_DEVICES", "lan7", "warning setting-no-rdma" },
		{ "UCX_NET_DEVICES", "mlx4_0:1", "fault setting-device" },
		{ "UCX_TLS", "rc_x,sm", "" },
		{ "UCX_TLS", "^tcp", "" },
		{ "UCX_TLS", "tcp,self", "warning setting-no-rdma" },
		{ "UCX_IB_PKEY", "auto", "" },
		{ "UCX_IB_PKEY", "0x7fff", "" },
		{ "UCX_IB_PKEY", "0x8002", "fault setting-pkey" },
		{ "UCX_RC_RNR_RETRY_COUNT", "0", "warning setting-rnr" },
		{ "OMPI_MCA_pml", "ob1", "" },
		{ "OMPI_MCA_btl_openib_if_include", "mlx4_0", "fault setting-device" },
		{ "OMPI_MCA_btl_openib_ib_min_rnr_timer", "0", "warning setting-rnr" },
		{ "I_MPI_FABRICS", "shm:ofi", "" },
		{ "I_MPI_FABRICS", "shm:tcp", "warning setting-no-rdma" },
		{ "FI_PROVIDER", "verbs;ofi_rxm", "" },
		{ "FI_VERBS_IFACE", "ib3", "fault setting-device" },
	};

	scratch_add_adapter(0, false);
	scratch_add_adapter(1, true);
	scratch_write("4\n", "sys/class/net/lan7/ifindex");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		clearenv();
		setenv("UCX_IB_GID_INDEX", "3", true);
		setenv(cases[i].name, cases[i].value, true);
		expect(cases[i].expected, cases[i].expected[0] ? cases[i].name : NULL);
	}
}

static void a_gid_matters_on_the_chosen_ports_and_most_behind_a_router(void **state)
{
	scratch_add_adapter(0, false);
	scratch_add_adapter(1, true);
	scratch_write("Iface Destination Gateway Flags\nlan7 000200C0 010200C0 0003\n",
		      "proc/net/route");
	setenv("NCCL_IB_GID_INDEX", "0", true);
	expect("fault setting-gid", "NCCL_IB_GID_INDEX=3, which is 192.0.2.1, RoCE v2");
	setenv("NCCL_IB_HCA", "mlx5_0", true);
	expect("", NULL);
}

static void settings_come_from_files_however_they_were_saved(void **state)
{
	static const char *const spellings[] = {
		"NCCL_IB_HCA=mlx4_0\n",
		"\xef\xbb\xbfNCCL_IB_HCA=mlx4_0\r\n",
		"# NCCL_IB_HCA=mlx5_0\r  NCCL_IB_HCA = \"mlx4_0\" # old\r",
		"NCCL_IB_HCA=mlx5_0\nNCCL_IB_HCA=mlx4_0",
	};

	scratch_add_adapter(0, false);
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		scratch_write(spellings[i], "etc/nccl.conf");
		expect("fault setting-device", "NCCL_IB_HCA=mlx4_0 in /etc/nccl.conf");
	}
	setenv("NCCL_IB_HCA", "mlx5_0", true);
	expect("", NULL);
	scratch_write("mtl = ^ofi\nbtl = ^uct,openib,ofi\npml = ^ucx\n",
		      "etc/openmpi/openmpi-mca-params.conf");
	expect("warning setting-no-rdma", "OMPI_MCA_pml=ucx");
}

static void install_libraries(const char *built_in_registry)
{
	static const char cache[] = "cache\0/lib/libdat2.so.2\0/lib/libdaploscm.so.2";

	scratch_write_bytes("etc/ld.so.cache", cache, sizeof(cache));
	scratch_write_bytes("lib/libdat2.so.2", built_in_registry, strlen(built_in_registry) + 1);
}

static void dat_conf_is_sought_where_this_dapl_looks(void **state)
{
	scratch_add_adapter(0, false);
	expect("", NULL);
	setenv("I_MPI_FABRICS", "shm:dapl", true);
	expect("fault dat-conf-missing", "Install DAPL");

	install_libraries("/etc/dat.conf");
	scratch_write(STOCK_PROVIDER "\r\n", "etc/rdma/dat.conf");
	setenv("I_MPI_DAPL_PROVIDER_LIST", "ofa-v2-mlx5_0", true);
	expect("fault dat-conf-missing, fault dat-provider-unknown",
	       "DAT_OVERRIDE=/etc/rdma/dat.conf");

	install_libraries("/etc/rdma/dat.conf");
	expect("fault dat-provider-unknown", "I_MPI_DAPL_PROVIDER_LIST=ofa-v2-mlx5_0-1,");
	setenv("I_MPI_DAPL_PROVIDER_LIST", "ofa-v2-mlx5_0-1", true);
	expect("", NULL);
}

static void a_provider_needs_its_library_and_its_device(void **state)
{
	scratch_add_adapter(1, false);
	scratch_write("# stock\n" STOCK_PROVIDER "\nshort u2.0 \"unended\n", "etc/dat.conf");
	setenv("I_MPI_DAPL_PROVIDER", "ofa-v2-mlx5_0-1", true);
	expect("fault dat-provider-broken, warning dat-conf-malformed",
	       "/etc/dat.conf:2: \"mlx5_0 1\" is not on this host");
	scratch_add_adapter(0, false);
	expect("fault dat-provider-broken, warning dat-conf-malformed",
	       "libdaploscm.so.2 is not installed");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_card_without_a_driver_is_told_from_no_card),
		TEST(device_files_are_a_fault_only_if_none_opens),
		TEST(a_forbidden_device_file_is_told_from_a_missing_one),
		TEST(a_port_that_is_down_matters_if_it_was_up_or_is_the_only_one),
		TEST(a_pcie_link_matters_if_the_port_outruns_it),
		TEST(a_batch_daemon_passes_on_its_hard_limit),
		TEST(counters_in_sysfs_are_judged_by_the_traffic),
		TEST(gids_and_pkeys_are_judged),
		TEST(a_setting_that_names_the_first_pkey_chooses_no_other),
		TEST(each_setting_is_held_against_the_devices),
		TEST(a_gid_matters_on_the_chosen_ports_and_most_behind_a_router),
		TEST(settings_come_from_files_however_they_were_saved),
		TEST(dat_conf_is_sought_where_this_dapl_looks),
		TEST(a_provider_needs_its_library_and_its_device),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
