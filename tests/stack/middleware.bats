#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The libraries between verbs and applications: UCX, libfabric, DAPL and Gloo.

load ../cli/common
load ../cli/cluster

check_ucx() {
	local transport test

	softib up "$@"
	for transport in rc ud; do
		for test in tag_bw stream_bw ucp_put_bw; do
			check_ucx_perftest $transport $test
		done
	done
}

check_rails() {
	local device

	softib up rails:4x2
	UCX_TLS=rc pair_between node2 node1 ucx_perftest -t tag_bw -s "$MIB" -n 100 -w 1 -f
	for device in softib0 softib1; do
		(($(bytes_sent node1 $device) > 40 * MIB))
	done
}

@test "ucx_perftest over rc and ud" {
	check_ucx
}

@test "ucx_perftest over rc and ud, on RoCE and packet by packet" {
	check_ucx --link-layer roce --path packet
}

@test "the newest UCX over rc and ud" {
	use_prefix NEWEST_MPI ucx_perftest
	# Its strong fence reads with a key that it makes only on mlx5 devices.
	UCX_FENCE_MODE=weak check_ucx
}

@test "UCX spreads large messages over two rails" {
	need ucx_perftest
	check_rails
}

@test "the newest UCX spreads large messages over two rails" {
	use_prefix NEWEST_MPI ucx_perftest
	check_rails
}

@test "fi_pingpong with connected endpoints" {
	softib up
	check_fi_pingpong msg 65536
}

@test "fi_pingpong with reliable datagrams" {
	softib up
	check_fi_pingpong rdm "$MIB"
}

@test "fi_pingpong with datagrams" {
	softib up
	check_fi_pingpong dgram 1024
}

@test "dtest, with each of DAPL's ways to connect" {
	local provider before

	need dtest
	softib up
	for provider in ofa-v2-ib0 ofa-v2-softib0-1 ofa-v2-softib0-1u; do
		before=$(bytes_sent node1)
		serve dtest -P "$provider" -b 65536 -B 100
		eventually grep -q 'Server is waiting for client' node2.out
		on node1 dtest -P "$provider" -b 65536 -B 100 -h node2 | grep PASSED
		finish "$PID"
		grep PASSED node2.out
		each_sent $((before + 100 * 65536)) node1 node2
	done
}

# The third provider's addresses are LIDs and QP numbers, which dapltest has no way to pass.
@test "dapltest validates sends, writes and reads" {
	local provider before

	need dapltest
	softib up
	for provider in ofa-v2-ib0 ofa-v2-softib0-1; do
		before=$(bytes_sent node1)
		serve dapltest -T S -D "$provider"
		eventually grep -q 'Service Point Ready' node2.out
		run -0 on node1 dapltest -T T -s node2 -D "$provider" -i 100 -V \
			client SR 4096 server RW 4096 server RR 4096 server SR 4096
		[[ $output == *'Total WQE'* && $output != *rror* ]]
		on node1 dapltest -T Q -s node2 -D "$provider"
		finish "$PID"
		each_sent $((before + 2 * 100 * 4096)) node1 node2
	done
}

@test "an allreduce over Gloo's ibverbs transport" {
	local rank

	need_file /usr/include/gloo/transport/ibverbs libgloo-dev
	compile c++ tests/stack/gloo_allreduce.cc -Wno-unused-parameter -lgloo -pthread
	mkdir store
	softib up
	for rank in 0 1 2 3; do
		background_on "node$((rank + 1))" ./gloo_allreduce $rank 4 store
	done
	for rank in 0 1 2 3; do
		finish "${BACKGROUND_PIDS[rank]}"
		grep -x "rank $rank passed" "node$((rank + 1)).out"
	done
	each_sent "$MIB" node{1..4}
}
