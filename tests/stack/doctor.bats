#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# "softib doctor" against failures that people have met, against OpenSM, and against many faults.

load ../cli/common
load ../cli/doctor

setup() {
	common_setup
	need ibv_rc_pingpong ib_send_bw ibnetdiscover
}

# up_with_opensm TOPOLOGY OPTION...
up_with_opensm() {
	local options=() option

	need opensm
	for option in "${@:2}"; do
		options+=(--sm-option "$option")
	done
	softib up "$1" --sm opensm "${options[@]}"
}

# start_opensm NODE OPTION...: one of the user's own.
start_opensm() {
	local files

	need opensm
	files=$(mktemp -dp "$SCRATCH")
	background "opensm-$1" softib run --node "$1" -- env OSM_CACHE_DIR="$files" \
		OSM_TMP_DIR="$files" opensm --config /dev/null --log_file "$files/log" "${@:2}"
}

is_active() {
	on "$1" grep -q ACTIVE "/sys/class/infiniband/${2:-softib0}/ports/1/state"
}

has_no_alarm() {
	on node2 softib-doctor --json --watch 200ms >report.out
	report_has 'all(.findings[]; .severity == "note")'
}

@test "of 200 random faults in random topologies, 95% are the first finding" {
	need python3 ibportstate
	"$SOURCE/tests/cli/plant_faults.py" 1 200 >&3
}

@test "healthy fabrics of every shape raise no alarm, after traffic too" {
	local topology

	for topology in star:2 star:200 fat-tree:8 leaf-spine:5x3x2 rails:6x4 torus:4x4x3 \
		dragonfly:4x2x2; do
		softib up "$topology"
		pair ibv_rc_pingpong -n 100
		has_no_alarm
		softib down
	done
}

@test "older adapters on a newer switch are no fault, live or in a file" {
	cat >mixed.topo <<-'END'
		Switch 3 "sw"
		[1] "node1"[1] w=4 e=4
		[2] "node2"[1] w=4 e=2
		[3] "node3"[1] w=4 s=2

		Hca 1 "node1"
		[1] "sw"[1] w=4 e=4

		Hca 1 "node2"
		[1] "sw"[2] w=4 e=2

		Hca 1 "node3"
		[1] "sw"[3] w=4 s=2
	END
	softib up mixed.topo
	has_no_alarm
	first_finding_is generations-mixed "the fabric"
	run -0 softib doctor --topology mixed.topo
	[[ ${lines[-1]} == "No fault found; 1 note." ]]
}

@test "OpenSM's deadlock-free engines raise no alarm, and minhop on a ring does" {
	local engine

	for engine in minhop updn ftree; do
		up_with_opensm fat-tree:4 --routing_engine "$engine,no_fallback"
		has_no_alarm
		softib down
	done
	up_with_opensm fat-tree:4 --lmc 2
	has_no_alarm
	softib down
	for engine in dfsssp lash; do
		up_with_opensm torus:6x1x1 --routing_engine "$engine,no_fallback" --qos
		has_no_alarm
		softib down
	done
	up_with_opensm torus:6x1x1 --routing_engine minhop
	first_finding_is credit-loop "sw*"
}

@test "a standby OpenSM is no second master, but one that has hung is a fault" {
	up_with_opensm star:4 --priority 5
	start_opensm node3
	eventually grep -q STANDBY opensm-node3.out
	has_no_alarm
	kill -STOP "$(softib status --json | jq '.programs[] | select(.node == "node1") | .pid')"
	first_finding_is sm-silent node1:1
}

@test "rails under two OpenSMs with the default prefix are a fault" {
	softib up rails:3x2 --sm none
	start_opensm node1 --guid "$(on node1 ibstat -p softib0)"
	start_opensm node1 --guid "$(on node1 ibstat -p softib1)"
	eventually is_active node1 softib0
	eventually is_active node1 softib1
	eventually first_finding_is prefix-shared "node1:softib0/1 and node1:softib1/1"
}

@test "a DAPL provider with no dat.conf, and one that it does not have" {
	softib up --device-name mlx4_
	export I_MPI_DAPL_PROVIDER_LIST=ofa-v2-mlx4_0
	DAT_OVERRIDE=$PWD/absent first_finding_is dat-conf-missing "node1, I_MPI_DAPL*"
	first_finding_is dat-provider-unknown "node1, I_MPI_DAPL*"
	need dtest
	report_has '.findings[0].fix | contains("=ofa-v2-mlx4_0-1,")'
	I_MPI_DAPL_PROVIDER_LIST=ofa-v2-mlx4_0-1 has_no_alarm
}

@test "the wrong GID index on RoCE" {
	softib up --link-layer roce
	NCCL_IB_GID_INDEX=0 first_finding_is setting-gid "node1, NCCL_IB_GID_INDEX=0"
	report_has '.findings[0].fix | contains("NCCL_IB_GID_INDEX=3")'
	first_finding_is gid-default node1:softib0/1
	NCCL_IB_GID_INDEX=3 run -0 on node1 softib-doctor --watch 1ms
	[[ ${lines[-1]} == "No fault found." ]]
}

@test "a RoCE network that drops packets" {
	softib up fat-tree:4 --link-layer roce
	softib link sw1:3 loss=2%
	softib link sw1:4 loss=2%
	# The last acknowledgement may be lost too, and then one end fails.
	run pair_between node1 node16 ibv_rc_pingpong -g 3 -n 50 -s 16384
	NCCL_IB_GID_INDEX=3 first_finding_is packets-lost node1:softib0/1
	echo "Failed status transport retry counter exceeded (12) for wr_id 2" >job.log
	run -1 on node1 softib doctor explain job.log
	[[ $output == *"1. On RoCE, congested switches"* ]]
}

@test "a link that loses only large packets, once a job has met it" {
	softib up
	softib link node3 drop-over=400
	run ! pair_between node3 node2 ibv_rc_pingpong -n 1
	first_finding_is link-errors-past "node3:1 - sw1:3"
}

@test "the usable P_Key at index 1, as OpenSM lays it out" {
	printf '%s\n' 'Default=0x7fff : ALL=limited, SELF=full ;' 'jobs=0x0002 : ALL=full ;' >partitions
	up_with_opensm star:4 --Pconfig partitions
	DOCTOR_NODE=node3 first_finding_is pkey-index node3:1
	report_has '.findings[0].fix | contains("--pkey_index=1")'
	DOCTOR_NODE=node3 first_finding_is pkey-index node3:softib0/1 --only host
	NCCL_IB_PKEY=1 has_no_alarm
	report_has 'any(.skipped[]; .reason | startswith("partitions keep"))'
}

@test "rails that do not reach each other" {
	local layer

	for layer in ib roce; do
		softib up rails:4x2 --link-layer "$layer"
		first_finding_is rails-apart node1
		NCCL_CROSS_NIC=0 NCCL_IB_GID_INDEX=3 run -0 on node1 softib-doctor --watch 1ms
		[[ ${lines[-1]} == "No fault found." ]]
		softib down
	done
}

@test "a peer that has gone leaves the fabric blameless" {
	local port server

	softib up
	port=$(free_port)
	background_on node2 ib_write_bw -D 50 -p "$port"
	server=$PID
	eventually is_listening "$port"
	background_on node1 ib_write_bw -D 50 -p "$port" node2
	eventually grep -q '#bytes' node1.out
	kill -KILL "$server"
	run ! finish "$PID"
	first_finding_is ack-timeouts node1:softib0/1
	report_has '.findings[0].cause | contains("the peer had ended")'
}

@test "a timeout that is too short" {
	softib up
	NCCL_IB_TIMEOUT=1 first_finding_is setting-timeout "node1, NCCL_IB_TIMEOUT=1"
	UCX_RC_TIMEOUT=100us first_finding_is setting-timeout "node1, UCX_RC_TIMEOUT=100us"
}

@test "a flapping link, another host's or its own" {
	softib up fat-tree:4
	softib link node7 flap=2s
	first_finding_is link-flapping "*sw4:1" --watch 2s
	DOCTOR_NODE=node7 first_finding_is link-flapping "node7:*" --watch 2s
}

@test "a link that is down is a fault until its port's counters are cleared" {
	softib up
	softib link node3 state=down
	first_finding_is link-down sw1:3
	on node1 perfquery -R 5 3
	on node1 perfquery -x -R 5 3
	has_no_alarm
}

@test "two ends with different MTUs" {
	softib up
	softib link node2 mtu=1024
	first_finding_is mtu-mixed "node2:1 - sw1:2"
}

@test "a program's own mistakes: a receive that is missing or late, a wrong rkey or offset" {
	local mistake

	need cc
	cc -o mistakes "$SOURCE/examples/failures/mistakes.c" -libverbs
	for mistake in no-receive:receiver-not-ready late-receive:receiver-not-ready \
		wrong-rkey:remote-access wrong-offset:remote-access; do
		softib up
		run on node1 ./mistakes "${mistake%:*}"
		first_finding_is "${mistake#*:}" node1:softib0/1
		softib down
	done
}

@test "a 1x SDR port, which IPoIB's group refuses" {
	up_with_opensm star:4
	softib link node2 width=1x speed=sdr
	eventually is_active node2
	eventually first_finding_is link-narrow "node2:1 - sw1:2"
	report_has 'any(.findings[]; .id == "ipoib-refused" and .place == "node2:1")'
}

@test "a subnet manager that restarts once is only a warning" {
	softib up
	background_on node1 softib-doctor --json --watch 3s
	eventually on node2 sh -c 'perfquery 1 1 | grep -q "XmitPkts:\.*[0-9][0-9][0-9]"'
	softib sm stop
	softib sm start
	finish "$PID"
	json_holds '.findings[0] | .id == "sm-restless" and .severity == "warning"' node1.out
}

@test "counters that have stopped, or that something clears" {
	local mode

	for mode in 32 sysfs32; do
		softib up --counters "$mode"
		pair ib_write_bw -s 8388608 -n 2100
		first_finding_is counter-saturated "node1:*"
		softib down
	done
	softib up
	pair ibv_rc_pingpong -n 10000
	background_on node1 softib-doctor --json --watch 3s
	eventually on node3 sh -c 'perfquery 4 1 | grep -q "XmitPkts:\.*[0-9][0-9][0-9]"'
	on node3 perfquery -x -R 2 1
	finish "$PID"
	json_holds '.findings[0] | .id == "counter-reset" and .place == "node2:1 - sw1:2"' node1.out
}

@test "the largest usual fabric is checked whole" {
	softib up fat-tree:28
	softib link sw700:3 width=1x
	first_finding_is link-narrow "*sw700:3*"
	report_has '(.findings | length) == 1 and .skipped == [] and
		.checked[1] == "the fabric: 5488 hosts, 980 switches, 16464 links"'
}
