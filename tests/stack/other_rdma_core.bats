#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The programs and libraries of another rdma-core, installed under $OTHER_RDMA_CORE.

load ../cli/common
load ../cli/cluster
load ../cli/rdma_cm

setup() {
	common_setup
	use_prefix OTHER_RDMA_CORE rping
	ldd "$OTHER_RDMA_CORE/bin/rping" | grep "libibverbs.* => $OTHER_RDMA_CORE/"
}

check_programs() {
	local program

	for program in ibv_{rc,uc,ud,srq,xsrq}_pingpong; do
		pair "$program" -n 200 "$@" | grep -E 'iters in|^success'
	done
	check_rping
	check_ucmatose
	check_udaddy
	check_rdma_server
	check_rstream
}

@test "another rdma-core runs on InfiniBand" {
	start_fabric
	check_programs
}

@test "another rdma-core runs on RoCE, packet by packet" {
	start_fabric --link-layer roce --path packet
	check_programs -g 3
}
