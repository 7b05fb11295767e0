#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# softib sim with OpenSM's routes, and at scale.

load ../cli/common

# opensm_dumps TOPOLOGY ENGINE: leaves OpenSM's dump files in the present directory.
opensm_dumps() {
	rm -f guid2lid
	OSM_TMP_DIR=$PWD OSM_CACHE_DIR=$PWD softib run --topology "$1" --sm none -- \
		opensm --once --config /dev/null --log_file opensm.log --routing_engine "$2" -D 0x43
}

@test "OpenSM's minhop routes deadlock a ring, whichever dump they come from" {
	local dump

	need opensm jq
	opensm_dumps torus:8x1x1 minhop
	printf 'node%s\n' '1 node4' '2 node5' '3 node6' '4 node7' '5 node8' '6 node1' '7 node2' '8 node3' >flows
	for dump in opensm-lfts.dump opensm.fdbs; do
		run -1 --separate-stderr softib sim torus:8x1x1 --flows flows --routes $dump --json
		[[ $(jq '.deadlock.cycle | length' <<<"$output") == 8 ]]
	done
}

@test "OpenSM's ftree routes carry an alltoall" {
	need opensm jq
	opensm_dumps fat-tree:8 ftree
	softib sim fat-tree:8 --pattern alltoall --size 32K --routes opensm-lfts.dump --json |
		json_holds '.finished and .drops == 0 and (.flows | length) == 128 * 127'
}

@test "a long run shows its progress" {
	background sim softib sim fat-tree:8 --size 1T
	eventually grep -q '% done, at .* of virtual time' sim.out
}

@test "an allreduce over 1,024 hosts fits in 1 GB of address space" {
	need jq
	[[ $(ldd "$SOFTIB_BUILD/bin/softib") != *asan* ]] || skip "a sanitizer needs more than that"
	ulimit -v 1000000
	softib sim fat-tree:16 --pattern allreduce --size 1M --json | json_holds '.finished and .messages == 1024 * 2046'
}
