#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# softib sim, against theory.

load common

setup() {
	common_setup
	need jq
}

# sim ARGUMENTS...: the results are in result.json.
sim() {
	softib sim "$@" --json >result.json
}

# holds FILTER: about the last results. near(X; SHARE) is to within that share of X.
holds() {
	# shellcheck disable=SC2016
	json_holds 'def near($x; $share): (. - $x | fabs) <= $x * $share; '"$1" result.json && return
	echo "does not hold: $1"
	jq -c 'del(.sweep, .hottest_links, .waiting_links) | .flows |= .[:10]' result.json
	return 1
}

result() {
	jq "$1" result.json
}

refused() {
	run -2 softib sim "${@:2}"
	[[ $output == *"$1"* ]]
}

# Four hosts beside node1 and two across the spine send to it. The bystander, the last flow, shares
# only the cables between the switches with them, and those have room for all.
incast_with_bystander() {
	printf '%s node1\n' node2 node3 node4 node5 node9 node10 >flows
	echo 'node11 node6' >>flows
	sim leaf-spine:2x8x1 --flows flows --size 1T --duration 20ms \
		--link 'sw1:9 speed=ndr' --link 'sw2:9 speed=ndr' "$@"
}

flows_round_a_ring() {
	local host

	for host in 1 2 3 4 5 6 7 8; do
		echo "node$host node$(((host + 2) % 8 + 1))"
	done >flows
}

@test "on an idle path each switching mode has the latency of its formula" {
	# Six links and five switches. A byte takes 0.04 ns, and the packet has 44 besides its payload.
	local packet='(4096 + 44) * 0.04' flight='6 * 10 + 5 * 130'
	local ping=(fat-tree:4 --pattern pingpong --size 4K --repeat 10)

	sim "${ping[@]}" --switching store-and-forward
	holds ".latency_ns.p50 | near($flight + 6 * $packet; 0.01)"
	sim "${ping[@]}" --switching cut-through
	holds ".latency_ns.p50 | near($flight + $packet; 0.01)"
	sim "${ping[@]}" --switching virtual-cut-through
	holds ".latency_ns.p50 | near($flight + $packet; 0.01)"
	holds ".messages == 20 and (.completion_ns | near(20 * ($flight + $packet); 0.01))"
	sim "${ping[@]}" --routing source
	holds ".latency_ns.p50 | near($flight - 5 * 30 + $packet; 0.01)"
	sim "${ping[@]}" --switching circuit
	holds ".latency_ns.min | near($flight + 2 * 6 * 10 + $packet; 0.01)"
}

@test "a long link carries its buffer once a round trip" {
	# 15 packets fit in 64K.
	echo 'node1 node2 64M' >flows
	sim star:2 --flows flows --link 'node1 delay=50us'
	holds '.throughput_gbps | near(15 * 4096 * 8 / 100300; 0.01)'
	sim star:2 --flows flows --link 'node1 delay=50us' --buffer 4M
	holds '.throughput_gbps > 190'
}

@test "one FIFO an input meets the limits of head-of-line blocking" {
	local limit ports outputs

	for limit in 2:0.75 4:0.655 8:0.618; do
		ports=${limit%:*}
		outputs=$(seq -s '|' -f 'node%g' $((ports + 1)) $((2 * ports)))
		seq -f "node%g $outputs $((256 / ports))M" "$ports" >flows
		sim star:16 --flows flows --input-queues fifo
		holds ".accepted_load | near(${limit#*:}; 0.01)"
	done
	sim star:16 --flows flows
	holds '.accepted_load > 0.9'
}

@test "two lanes weighted 3:1 share a link 3:1" {
	local share='.flows[0].throughput_gbps / .flows[1].throughput_gbps'

	printf 'node2 node1 sl=0\nnode3 node1 sl=1\n' >flows
	sim star:3 --flows flows --size 1G --duration 1ms --vlarb-low 0:192,1:64
	holds "$share | near(3; 0.02)"
	sim star:3 --flows flows --size 1G --duration 1ms --vlarb-low 0:192,1:64 --sl2vl 1,0
	holds "$share | near(1 / 3; 0.02)"
	sim star:3 --flows flows --size 1G --duration 1ms --vlarb-high 1:64 --high-limit 255
	holds "$share < 0.01"
	sim star:3 --flows flows --size 1G --duration 1ms
	holds "$share | near(1; 0.02)"
}

@test "an incast throttles a bystander, and PortXmitWait shows the tree" {
	incast_with_bystander --top 100
	holds '.drops == 0 and .flows[6].throughput_gbps < 25'
	holds '.hottest_links[0] | .to == "node1:1" and .busy > 0.99 and .xmit_wait == 0'
	holds '[.waiting_links[] | select(.waiting > 0.5) | .from] | sort ==
		["node10:1", "node11:1", "node2:1", "node3:1", "node4:1", "node5:1", "node9:1",
		 "sw2:9", "sw3:1"]'
}

@test "congestion control frees the bystander, and the senders share fairly" {
	local layer

	for layer in ib roce; do
		incast_with_bystander --cc on --link-layer $layer
		holds '.drops == 0 and .marks > 0 and .flows[6].throughput_gbps >= 0.9 * 198.7'
		holds '[.flows[:6][].throughput_gbps] | add > 170 and max / min < 1.25'
	done
}

@test "a lane of its own frees the bystander too" {
	printf 'node2 node1\nnode3 node1\nnode9 node1\nnode10 node6 sl=1\n' >flows
	sim leaf-spine:2x8x1 --flows flows --size 1G --duration 1ms --link 'sw1:9 speed=ndr' \
		--link 'sw2:9 speed=ndr'
	holds '.flows[3].throughput_gbps > 195'
}

@test "one SDR link slows a whole allreduce, and is named" {
	local healthy

	sim fat-tree:4 --pattern allreduce --size 16M
	healthy=$(result .completion_ns)
	holds '.completion_ns | near(2 * 15 * 1048576 * 8 / 198.7; 0.03)'
	sim fat-tree:4 --pattern allreduce --size 16M --link 'node7 speed=sdr'
	holds ".completion_ns / $healthy | near(200 / 8; 0.03)"
	holds '.hottest_links[0] | .speed == "SDR" and .busy > 0.99'
}

@test "shortest paths round a ring deadlock, and up/down routes do not" {
	local mode

	flows_round_a_ring
	for mode in virtual-cut-through store-and-forward cut-through circuit; do
		run -1 sim torus:8x1x1 --flows flows --routes shortest --switching $mode
		[[ $output == *deadlock* ]]
		holds '.finished == false and .drops == 0 and (.deadlock.cycle | length == 8)'
		holds '.deadlock.cycle | [.[].to | split(":")[0]] == [.[1:][], .[0] | .from | split(":")[0]]'
		sim torus:8x1x1 --flows flows --switching $mode
		holds '.finished and .deadlock == null and .drops == 0'
	done

	run -1 softib sim torus:8x1x1 --flows flows --link-layer roce --size 16M
	[[ $output == *'Deadlock at'*'sw1:2 -> sw2:3, VL 0'* ]]
}

@test "a head-of-queue lifetime breaks a deadlock, at the price of packets" {
	flows_round_a_ring
	sim torus:8x1x1 --flows flows --routes shortest --size 512K --hoq-life 100us
	holds '.finished and .deadlock != null and .drops > 0 and .retransmissions > 0'
}

@test "no lossless run drops a packet" {
	local pattern options

	for pattern in uniform permutation incast alltoall allreduce; do
		for options in '--buffer 5K' '--link-layer roce --buffer 8K' '--switching cut-through'; do
			# shellcheck disable=SC2086
			softib sim fat-tree:4 --pattern $pattern --size 40000 --fail sw9 $options --json
		done
	done | jq -s . >result.json
	holds 'length == 15 and all(.finished and .drops + .retransmissions == 0 and
		.bytes == ([.flows[].size] | add))'
}

@test "what a cable or a full buffer loses is sent again" {
	sim star:4 --pattern permutation --link 'node1 loss=0.02'
	holds '.finished and .drops > 0 and .retransmissions > 0 and .bytes == 4 * 1048576'
	sim star:8 --pattern incast --link-layer roce --pfc off --size 16M
	holds '.finished and .drops > 0 and .pauses == 0'
	run -1 sim star:2 --pattern incast --link 'node1 loss=1'
	[[ $output == *'node2 -> node1: retry exceeded'*'lost on link sw1:1'* ]]
}

@test "an incast is every other host to the first, at the rate of its link" {
	sim star:5 --pattern incast --size 2M --speed edr
	holds '[.flows[] | [.source, .destination, .bytes]] == [range(2; 6) | ["node\(.)", "node1", 2097152]]'
	holds '.completion_ns | near(4 * 2097152 * 8 / 100 * 4124 / 4096; 0.002)'
}

@test "a sweep follows the offered load until the fabric is full" {
	# Half of each leaf's traffic has to share one cable with that of seven others.
	sim leaf-spine:2x8x1 --load 0.05:0.45:0.1 --size 2M
	holds '[.sweep[].load] == [0.05, 0.15, 0.25, 0.35, 0.45]'
	holds '(.sweep[1].accepted_load | near(0.15; 0.05)) and (.accepted_load | near(15 / 64; 0.05))'
	holds '.latency_ns.p50 > 10 * .sweep[0].latency_ns.p99'
}

@test "queueing under a load matches the M/D/1 formula" {
	echo 'node1 node2 256M' >flows
	sim star:2 --pattern ./flows --load 50%
	holds '.latency_ns | .mean - .min | near(0.5 / (2 * (1 - 0.5)) * 4140 * 0.04; 0.03)'
}

@test "a seed gives the same results, and another gives others" {
	local traffic=(fat-tree:4 --load 0.9 --size 256K --cc on --link 'sw1:3 loss=0.01' --json)

	[[ $(softib sim "${traffic[@]}" --seed 7) == "$(softib sim "${traffic[@]}" --seed 7)" ]]
	[[ $(softib sim "${traffic[@]}" --seed 7 | jq .flows) != "$(softib sim "${traffic[@]}" | jq .flows)" ]]
}

@test "traffic goes round a failed link, or says why it cannot" {
	sim leaf-spine:2x2x2 --pattern alltoall --fail sw1:3 --top 100
	holds '.finished and all(.hottest_links[]; .from != "sw1:3")'
	sim star:4 --pattern alltoall --fail node2
	holds '.hosts == 3 and .hosts_left_out == 1'
	echo 'node1 node2' >flows
	run -1 sim star:4 --flows flows --fail node2:1
	holds '.flows[0].error == "port node2:1 has no link"'
}

@test "a source route is followed" {
	echo 'node1 node3 route=4/2/1' >flows
	sim leaf-spine:2x2x2 --flows flows --routing source --top 4
	holds '[.hottest_links[].from] == ["node1:1", "sw1:4", "sw4:2", "sw2:1"]'
	echo 'node1 node3 route=4/2/2' >flows
	refused 'flows:1: the route ends at node4:1, not at node3' leaf-spine:2x2x2 --flows flows --routing source
}

@test "routes come from what dump_fts prints" {
	need dump_fts
	softib run --topology torus:5x1x1 -- dump_fts >tables
	sim torus:5x1x1 --pattern alltoall --size 8K --top 100
	mv result.json builtin.json
	sim torus:5x1x1 --pattern alltoall --size 8K --top 100 --routes tables
	cmp result.json builtin.json
	run -1 sim torus:5x1x1 --pattern alltoall --routes tables --fail sw1:2
	[[ $output == *'link sw1:2 is down'* || $output == *'link sw2:3 is down'* ]]
}

@test "a topology may be a file" {
	sim "$SOURCE/tests/topologies/mixed.topo" --pattern alltoall --size 16K --ports all
	holds '.finished and .hosts > 2'
}

@test "the table and the picture show the results" {
	run -0 softib sim star:3 --pattern incast --plot incast.svg
	[[ $output == *'Completion   84.6'*'node3 -> node1'*'Hottest links'*'sw1:1 -> node1:1'* ]]
	softib sim fat-tree:6 --size 64K --load 0.2,0.8 --plot sweep.svg | grep -q accepted
	need python3
	python3 -c 'import sys, xml.dom.minidom; [xml.dom.minidom.parse(name) for name in sys.argv[1:]]' ./*.svg
	grep -q 'node3 -&gt; node1' incast.svg
	grep -q 'Latency under load' sweep.svg
	run -1 grep -Ew 'nan|inf' incast.svg sweep.svg
}

@test "--lookup-time says when it has no effect" {
	softib sim star:2 --size 8 --lookup-time 10ns >/dev/null 2>said
	grep -q 'no effect without --routing source' said
	softib sim star:2 --size 8 --lookup-time 10ns --routing source >/dev/null 2>said
	softib sim star:2 --size 8 >/dev/null 2>>said
	run -1 grep lookup-time said
}

@test "wrong usage is refused, with the fix" {
	refused 'is not uniform, pingpong' star:4 --pattern incest
	refused 'is not off or on' star:4 --cc yes
	refused 'out of range' star:4 --size 0
	refused 'such as 0.5 or 50%' star:4 --load 50
	refused 'needs --cc on' star:4 --cc-threshold 3
	refused 'needs --link-layer roce' star:4 --pfc off
	refused 'have no lanes' star:4 --switching circuit --vlarb-low 0:1
	refused 'must hold a whole packet' star:4 --buffer 1K
	refused 'did you mean node1?' star:4 --link 'nod1 speed=sdr'
	refused 'use --fail' star:4 --link 'node1 flap=1s'
	refused 'updown, shortest or a file' star:4 --routes minhop
	refused 'cannot read nothing' star:4 --flows nothing
	refused 'cannot write' star:4 --plot no/such/folder.svg
	refused 'two hosts' star:2 --fail node1
	refused 'try --hosts' fat-tree:28 --pattern alltoall
}
