#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# IPoIB and Ethernet with stock programs, faults and OpenSM, as a user who is not root.

load ../cli/common
load ../cli/net

setup() {
	common_setup
	need python3 curl
	cp "$BATS_TEST_DIRNAME/net_peer.py" .
	cp -r "$SOURCE/examples" .
	become_network_user
}

# peer_ends_after PID NODE ARGUMENT...: whether net_peer.py's message ends the listener PID.
peer_ends_after() {
	on "$2" python3 net_peer.py "${@:3}" && has_ended "$1"
}

# multicast_arrives INTERFACE GROUP SIZE
multicast_arrives() {
	background listener softib run --node node2 -- python3 net_peer.py listen "$1" "$2"
	eventually peer_ends_after "$PID" node1 send "$@"
	[[ $(<listener.out) == "$3" ]]
}

# A unicast datagram needs no SM, so this is what shows that groups are joined again.
broadcast_is_answered() {
	on node1 sh -c 'ip neighbour flush all; ping -c 1 -W 1 node2 && ping -6 -c 1 -W 1 node2' \
		>/dev/null
}

start_opensm() {
	background opensm softib run --node node3 -- env OSM_CACHE_DIR="$SCRATCH" \
		OSM_TMP_DIR="$SCRATCH" opensm -d2 --log_file "$SCRATCH/opensm.log" "$@"
}

lid_is() {
	(($(on "$1" cat /sys/class/infiniband/softib0/ports/1/lid) == $2))
}

groups_are() {
	interface_is "$1" ib0 ".groups == $2"
}

@test "iperf3 and curl work in both modes, on both paths, over both link layers" {
	local options address

	need iperf3
	for options in "--ipoib-mode connected" "--ipoib-mode datagram" "--path packet"; do
		read -ra options <<<"$options"
		softib up star:2 --netns --link-layer both "${options[@]}"
		background server softib run --node node2 -- iperf3 --server
		eventually node_listens node2 5201
		rm -f file
		for address in 10.1.0.2 fd00:50f7:1b:1::2 10.101.0.2 fd00:50f7:1b:65::2; do
			on node1 iperf3 --client "$address" --bytes 50M --parallel 3 --bidir >iperf3.out
			[[ $address != *:* ]] || address="[$address]"
			SIZE=20M fetches node1 node2 "$address"
		done
		on node1 iperf3 --client node2 --udp --time 1 --bitrate 10M --length 20000 --json >udp
		json_holds '.end.sum_received.bytes > 0' udp
		softib down
	done
}

@test "UDP multicast reaches those who listen, for as long as they do" {
	local groups

	softib up star:3 --netns --link-layer both
	groups=$(interface_field node2 ib0 .groups)
	multicast_arrives ib0 239.1.2.3 100
	multicast_arrives ib0 239.1.2.4 9000
	multicast_arrives ib0 ff15::1234 100
	multicast_arrives ib0 ff15::1235 9000
	multicast_arrives roce0 239.1.2.3 9000
	eventually groups_are node2 "$groups"
	interface_is node3 ib0 '.counters.rcv_bytes < 9000'
}

@test "Wireshark decodes IPoIB, and Ethernet inside it" {
	need tshark
	softib up star:2 --netns --link-layer both
	softib capture ip.pcapng -- sh -c \
		'ping -c 1 node2 && ping -6 -c 1 node2 && ping -c 1 -s 3000 node2 && ping -c 1 10.101.0.2'
	has_packet() {
		[[ -n $(tshark -r ip.pcapng -Y "$1") ]]
	}
	has_packet "arp.hw.type == 32 && arp.hw.size == 20 && infiniband.grh.dgid == ff12:401b:ffff::ffff:ffff"
	has_packet "infiniband.deth && icmp.type == 0 && ip.src == 10.1.0.2"
	has_packet "icmpv6.type == 135 && icmpv6.opt.length == 3 && icmpv6.checksum.status == 1"
	has_packet "infiniband.bth.opcode == 4 && icmp.type == 0 && ip.len == 3028"
	has_packet "infiniband.pathrecord.dgid"
	has_packet "infiniband.deth && eth && icmp.type == 0 && ip.src == 10.101.0.2"
}

@test "a peer that offers connections as Linux does is called at the RFC's service id" {
	local guid

	need tshark ibstat
	softib up star:2 --netns
	guid=$(on node2 ibstat -p)

	# An ARP request for node1 from 10.1.0.99, whose address has the RC flag and QPN 0x000777.
	on node2 "$PROGRAMS/send_datagrams" 1 "$(qpn_of node1 ib0)" "$IPOIB_QKEY" \
		"08060000002008001404000180000777fe80000000000000${guid#0x}0a010063$(printf %040d 0)0a010001"
	run -1 softib capture cm.pcapng -- ping -c 1 -W 1 -s 9000 10.1.0.99
	[[ $(tshark -r cm.pcapng -Y infiniband.cm.req -T fields -e infiniband.cm.req.serviceid) == \
		0x1000000000000777 ]]
}

@test "a connected-mode host learns the MTU of one that takes only datagrams" {
	softib up star:2 --netns
	on node2 ip link delete ib0
	start_net node2 ipoib0 ipoib --address 10.1.0.2/16 --address fd00:50f7:1b:1::2/64
	run -1 on node1 ping -c 1 -w "$PATIENCE" -s 9000 node2
	[[ $output == *"Frag needed"*"mtu = 2044"* ]]
	pings node1 -s 9000 node2
	eventually pings node1 -6 -s 9000 node2
	[[ $(on node1 ip route get 10.1.0.2) == *"mtu 2044"* ]]
	fetches node2 node1 node1
	kill "${BACKGROUND_PIDS[0]}"
	finish "${BACKGROUND_PIDS[0]}"
	softib reset
	pings node1 node2
}

@test "TCP survives loss, and a peer that stands still holds up no other" {
	local driver

	softib up star:3 --netns
	softib link node2 loss=0.001
	fetches node2 node1 node1
	softib reset

	pings node1 -s 60000 node2
	driver=$(softib status --json | jq '.programs[] | select(.node == "node2" and .name == "softib-net").pid')
	kill -STOP "$driver"
	run on node1 ping -q -s 60000 -l 300 -c 300 -W 0.1 -i 0 node2
	pings node1 node3
	kill -CONT "$driver"
	pings node1 -s 60000 node2
}

@test "a transfer outlasts a pulled cable, and keeps its large MTU" {
	need iperf3
	softib up star:2 --netns
	background server softib run --node node2 -- iperf3 --server --one-off
	eventually node_listens node2 5201
	background client softib run --node node1 -- iperf3 --client node2 --bitrate 200M --bytes 50M
	eventually interface_is node1 ib0 '.connections > 0'
	softib link node2 state=down
	eventually interface_is node1 ib0 '.counters.xmit_no_path > 0'
	softib link node2 state=up
	finish "$PID"
	interface_is node1 ib0 '.counters.xmit_too_big == 0 and .connections > 0'
}

@test "MPI starts its ranks in their nodes' namespaces, and runs over verbs and over TCP" {
	need mpicc.openmpi mpirun.openmpi
	mpicc.openmpi -o check "$BATS_TEST_DIRNAME/mpi_check.c"
	softib up star:2 --netns
	on node1 mpirun.openmpi -H node1,node2 ./check
	interface_is node2 ib0 '.counters.rcv_bytes < 500000'
	on node1 mpirun.openmpi -H node1,node2 --mca pml ob1 --mca btl tcp,self ./check
	interface_is node2 ib0 '.counters.rcv_bytes > 500000'
}

@test "IP goes on without an SM, and groups are joined again when one starts" {
	local sm

	need opensm
	for sm in builtin opensm; do
		softib up star:2 --netns --sm $sm
		eventually broadcast_is_answered
		softib sm stop
		pings node1 node2
		softib link node2 state=down
		softib link node2 state=up
		log_has "node2: ib0 is down: no subnet manager"
		softib sm start
		eventually broadcast_is_answered
		pings node1 -s 9000 node2
		softib down
	done
}

@test "traffic resumes when an SM gives out other LIDs" {
	local node lid=40

	need opensm ibstat
	softib up star:3 --netns
	pings node1 -s 9000 node2
	for node in node1 node2; do
		printf '%s %#06x %#06x\n\n' "$(on $node ibstat -p)" $((++lid)) $lid
	done >guid2lid
	chmod a+w guid2lid
	softib sm stop
	start_opensm
	eventually lid_is node2 42
	eventually lid_is node1 41
	pings node1 -s 9000 node2
	pings node2 -s 9000 node1
	eventually broadcast_is_answered
}

@test "a child interface reaches its partition alone" {
	local node

	need opensm ibstat
	softib up star:3 --netns --sm none
	cat >partitions.conf <<-END
		Default=0x7fff, ipoib : ALL=full;
		Storage=0x0002, ipoib, mtu=5 : $(on node1 ibstat -p)=full, $(on node2 ibstat -p)=full;
		Bare=0x0003 : ALL=full;
	END
	for node in 1 2 3; do
		start_net node$node ib0.8002 ipoib --pkey 0x8002 --address 192.0.2.$node/24
	done
	start_net node1 ib0.8003 ipoib --pkey 3
	start_opensm --Pconfig partitions.conf
	eventually grep -q "is up: IPoIB in datagram mode, MTU 4092" node1-ib0.8002.out
	eventually grep -q "is up" node2-ib0.8002.out
	eventually grep -q "has not put the port in partition 0x8002" node3-ib0.8002.out
	eventually grep -q "partition 0x8003 has no broadcast group" node1-ib0.8003.out
	pings node1 -s 4000 192.0.2.2
	is_unanswered node1 192.0.2.3
	eventually broadcast_is_answered

	for node in 1 2; do
		on node$node ip link delete ib0.8002
		start_net node$node large ipoib --pkey 2 --mode connected --address 192.0.2.$node/24
	done
	pings node1 -s 30000 -M 'do' 192.0.2.2
}

@test "interfaces follow a node's power and adapters, and start late in a large fabric" {
	softib up star:20 --netns
	status_is '.netns and .programs == []'
	softib node node2 memlock=64K
	on node2 true
	pings node1 -s 9000 node2
	softib node node2 state=off
	is_unanswered node1 node2
	softib node node2 state=on
	pings node1 -s 9000 node2
	softib node node1 link-layer=roce
	softib node node2 link-layer=both
	pings node1 10.101.0.2
	softib node node2 link-layer=roce
	pings node2 node1
	status_is '[.programs[] | select(.name == "softib-net")] | length == 2'
}

@test "ARP and DHCP cross an Ethernet segment, to a host behind a bridge" {
	need busybox
	softib up star:3 --netns
	start_net node1 lab eth --address 192.0.2.1/24
	start_net node2 lab eth
	start_net node3 lab eth --segment 1 --address 192.0.2.3/24
	on node2 ip -batch - <<-END
		link add bridge up type bridge forward_delay 0
		link add outer up master bridge type veth peer name inner
		link set inner up
		link set lab master bridge
	END
	printf '%s\n' "interface lab" "start 192.0.2.50" "end 192.0.2.50" "lease_file $SCRATCH/leases" \
		"pidfile $SCRATCH/udhcpd.pid" >udhcpd.conf
	background dhcp softib run --node node1 -- busybox udhcpd -f -a 100 udhcpd.conf
	eventually node_listens node1 67

	run -0 on node2 busybox udhcpc -i inner -f -q -n -t 20 -T 1 -s /bin/true
	[[ $output == *"lease of 192.0.2.50 obtained"* ]]
	on node2 ip address add 192.0.2.50/24 dev inner
	fetches node2 node1 192.0.2.1
	[[ $(on node1 ip neighbour show 192.0.2.50) == *"lladdr "* ]]
	interface_is node1 lab '.stations >= 1 and .counters.rcv_malformed == 0'
	is_unanswered node3 192.0.2.1

	background listener softib run --node node2 -- python3 net_peer.py listen-tagged inner
	eventually peer_ends_after "$PID" node1 send-tagged lab 42
	[[ $(<listener.out) == "42 1514" ]]
}

@test "an InfiniBand host fetches a file from an Ethernet host through the gateway example" {
	need ibstat sysctl
	run -0 on node1 examples/gateway/run 3>&-
	[[ $output == *"== node3"*"Link layer: InfiniBand"*"Link layer: Ethernet"*"== node4"* ]]
	[[ $output == *"10485760 bytes arrived intact"*"via 10.1.0.3 dev ib0"* ]]
	run -0 on node1 examples/gateway/run sh -c 'ping -c 1 -w 30 node5 && ping -6 -c 1 -w 30 node5' 3>&-
	[[ $output == *ttl=63*ttl=63* ]]
}
