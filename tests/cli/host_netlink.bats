#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# iproute2's "ip" and "rdma" on a node.

load common

setup() {
	common_setup
	need ip rdma jq
}

ip_shows_the_interfaces() {
	softib up --link-layer both
	on node2 ip -j addr show >all.json
	run -0 jq -r '.[] | select(.ifname == "ib0") | .link_type, (.address | length),
		(.addr_info[0] | "\(.local)/\(.prefixlen)")' all.json
	[[ $output == $'infiniband\n59\n'"$(softib addr node2)/16" ]]
	run -0 jq -r '.[0].ifname' all.json
	[[ $output == lo ]]
	run -0 on node2 ip -br -4 addr show roce0
	[[ $output == roce0*UP*"$(softib addr node2 --roce)/16"* && ${#lines[@]} == 1 ]]
	run -0 on node2 ip route get "$(softib addr node3)"
	[[ $output == *"dev ib0 src $(softib addr node2)"* ]]
	run -1 on node2 ip link show ib7
}

@test "ip shows the node's interfaces beside the machine's" {
	ip_shows_the_interfaces
}

@test "so it does for a user who is not root" {
	become_nobody
	ip_shows_the_interfaces
}

@test "ip and rdma follow a pulled cable" {
	softib up
	run -0 on node1 rdma link
	[[ $output == "link softib0/1 subnet_prefix fe80:"*"state ACTIVE physical_state LINK_UP"* ]]
	softib link node1 state=down
	run -0 on node1 rdma link
	[[ $output == *"state DOWN physical_state POLLING"* ]]
	run -0 on node1 ip link show ib0
	[[ $output == *NO-CARRIER*"state DOWN"* ]]
}

@test "rdma shows devices, counters and the system" {
	softib up
	run -0 on node1 rdma dev
	[[ $output == *"softib0: node_type ca"*"node_guid $(on node1 cat /sys/class/infiniband/*/node_guid)"* ]]
	run -0 on node1 rdma system
	[[ $output == "netns shared copy-on-fork on"* ]]
	run -0 on node1 rdma -j statistic show link softib0/1
	[[ $(jq '.[0] | length' <<<"$output") -gt 2 ]]
}

@test "rdma shows what each kind of adapter can do" {
	softib up --link-layer both
	run -0 on node1 rdma -d dev show softib0
	[[ $output == *"adaptive-moderation off"*"caps: <"*AUTO_PATH_MIG*XRC* ]]
	run -0 on node1 rdma -d dev show softib1
	[[ $output == *"caps: <"*XRC* && $output != *AUTO_PATH_MIG* ]]
}

has_listener() {
	on node1 rdma resource show cm_id | grep -q LISTEN
}

@test "rdma resource lists a program's objects until it ends" {
	softib up
	port=$(free_port)
	background_on node1 ibv_rc_pingpong -p "$port"
	eventually is_listening "$port"
	run -0 on node1 rdma resource
	[[ $output == *"softib0: pd 1 cq 1 qp 1 cm_id 0 mr 1 ctx 1 srq 0"* ]]
	run -0 on node1 rdma -j resource show qp
	[[ $(jq -r '.[] | "\(.type) \(.state) \(.comm)"' <<<"$output") == "RC INIT ibv_rc_pingpong" ]]
	run -0 on node1 rdma resource show qp lqpn "$(jq '.[0].lqpn' <<<"$output")"
	[[ $output == *"type RC"* ]]
	run -0 on node2 rdma resource show qp
	[[ $output == "" ]]

	background_on node1 rping -s -p 7174
	eventually has_listener
	run -0 on node1 rdma resource show cm_id
	[[ ${#lines[@]} == 1 ]]
}

@test "rdma link add names a RoCE adapter, and delete undoes it" {
	become_nobody
	softib up --like-rxe
	on node1 rdma link add rxe_lo type rxe netdev lo
	run -0 on node1 ibv_devinfo -d rxe_lo
	run ! on node1 rdma link add rxe_lo type rxe netdev lo
	[[ $output == *"File exists"* ]]
	on node1 rdma link add spare type rxe netdev lo
	log_has "link spare was not added"
	run -0 on node2 ls /sys/class/infiniband
	[[ $output == rxe0 ]]

	on node1 rdma link delete rxe_lo
	on node1 rdma link add rxe0 type rxe netdev lo
	run -0 on node1 ls /sys/class/infiniband
	[[ $output == rxe0 ]]
}

@test "rdma link add gives an InfiniBand host a RoCE adapter" {
	softib up
	on node1 rdma link add rxe0 type rxe netdev lo
	run -0 on node1 cat /sys/class/infiniband/{softib0,rxe0}/ports/1/link_layer
	[[ $output == $'InfiniBand\nEthernet' ]]
	run ! on node1 rdma link add siw0 type siw netdev lo
	run ! on node1 rdma link add ../x type rxe netdev lo
}
