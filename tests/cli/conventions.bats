#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# What all commands and tools do alike: suggestions, units, JSON, and a machine with no adapter.

load common

# suggests WORD ARGUMENT...: softib fails, in one line that offers WORD.
suggests() {
	run ! softib "${@:2}"
	[[ ${#lines[@]} == 1 && $output == "softib: "*"; did you mean $1?" ]]
}

@test "a mistyped command, option, node, key or value gets a suggestion" {
	suggests fat-tree up fattree:4
	suggests fdr10 up --speed frd10
	suggests sysfs32 up --counters sysfs23
	softib up rails:2x2
	suggests doctor docter
	suggests serve blk serv
	suggests --interval counters --intervl 1
	suggests node1 link nod1 state=down
	suggests softib1 link node1:softbi1/1 state=down
	suggests state link node1 stat=down
	suggests down link node1 state=dwn
	suggests 4x link node1 width=4
	suggests roce node node1 link-layer=roc
	suggests start sm strat
	suggests delay sm dealy=1s
	suggests allreduce sim star:4 --pattern alreduce
	suggests shortest sim star:4 --routes shortst
	suggests fabric doctor --only fabirc
	suggests flushed doctor explain --ignore flushd /dev/null
	suggests softib0 run -- softib counters --device softbi0
	suggests connected net ipoib --mode conected
	suggests round-robin blk map disk --path 127.1.0.1 --socket s --policy round-robbin
}

@test "--ignore takes the id of every finding in the docs" {
	local ids

	# shellcheck disable=SC2016
	ids=$(sed -n '/^| id |/,/^$/s/^| \(`[^|]*\).*/\1/p' "$SOURCE"/docs/doctor*.md | tr -d '`,')
	[[ $ids == *no-adapter*cable-fails* || $ids == *cable-fails*no-adapter* ]]
	# shellcheck disable=SC2046,SC2086
	softib doctor explain $(printf -- '--ignore %s ' $ids) /dev/null
}

@test "in the tools a plain number is seconds, and a bad time is refused in the same words" {
	local command

	softib up star:2
	on node1 softib doctor --watch 0.01
	on node1 softib top --once --interval 0.01
	for command in 'doctor --watch' 'counters --interval' 'top --timeout' \
		'doctor --hosts node1 --timeout' 'blk map disk --path 127.1.0.1 --socket s --path-timeout'; do
		# shellcheck disable=SC2086
		run -2 on node1 softib $command 999999
		[[ $output == "softib: ${command##* }: \"999999\" is not a time from "* ]]
	done
}

@test "JSON has a version, and names a port, its GUIDs and a time alike" {
	need jq
	softib up star:2
	softib link node2 width=1x
	softib status --json >status.json
	softib log --json >log.json
	softib sim --topology star:2 --size 4K --json >sim.json
	softib blk status --json >blk.json
	on node1 softib counters --once --json >counters.json
	run -1 --separate-stderr on node1 softib doctor --watch 1ms --json
	echo "$output" >doctor.json
	jq --slurp --exit-status 'all(.version == 1)' ./*.json
	jq --slurp --exit-status '[.. | objects | keys[]] |
		all(test("^[a-z0-9_]+$") and (test("_(seconds|ms|us)$|^[rt]x_|node_guid") | not))' ./*.json

	jq '.nodes[1] | {node: .name} + (.ports[0] | {port, guid, port_guid, lid, width, speed})' \
		status.json >port.txt
	# shellcheck disable=SC2016
	json_holds --slurpfile port port.txt 'any(.ports[]; contains($port[0]))' counters.json
	# shellcheck disable=SC2016
	json_holds --slurpfile port port.txt \
		'any(.findings[0].ports[]; inside($port[0]))' doctor.json
}

@test "a twin's port can be named as the tools name it" {
	cat >twin.net <<-END
		Switch 2 "leaf"
		[1] "gpu7 HCA-1"[1]
		[2] "gpu7 HCA-2"[1]

		Hca 1 "gpu7 HCA-1"
		[1] "leaf"[1]

		Hca 1 "gpu7 HCA-2"
		[1] "leaf"[2]
	END
	softib up twin.net
	on gpu7 softib counters --once | grep -E '^gpu7:HCA-2/1 +leaf:2 '
	softib link gpu7:HCA-2/1 state=down
	softib status | grep -E '^gpu7:softib1/1 .* Down '
}

# is_told ARGUMENT...: softib fails with a line that says what to type, and typing that works.
is_told() {
	run ! softib "$@"
	[[ $1 == doctor || ${#lines[@]} == 1 ]]
	timeout "$PATIENCE" bash -c "$(sed -n 's/.* fabric, type: //p' <<<"$output" | tail -n 1)"
}

@test "with no adapter, a tool says what to type instead" {
	local device

	for device in /sys/class/infiniband/* /sys/bus/pci/drivers/mlx*; do
		[[ ! -e $device ]] || skip "this machine has an RDMA device"
	done
	is_told counters --once | grep '^node4:1'
	softib up star:2
	is_told doctor --watch 1ms | grep 'No fault found'
	is_told top --device softib0 --interval 10ms | grep 'Links up: 2'
	is_told map --interval 10ms -o "it's a map.svg"
	[[ -s "it's a map.svg" ]]
	run -2 softib map
	[[ $output == *'type: softib run -- softib map -o fabric.html' ]]
	run -2 softib map --topology saved.topo
	[[ $output == *'-o fabric.html'* && $output != *'softib run'* ]]
}

@test "on RoCE, the monitor says how to read the host's own ports" {
	softib up --link-layer roce
	run -1 on node1 softib counters --once
	[[ $output == *'--sysfs /sys' ]]
	on node1 softib counters --once --sysfs /sys | grep '^node1:'
}
