# SPDX-License-Identifier: BSD-2-Clause
# What the tests of the counter monitor share.

# start_monitor OPTION...: runs it on node1, with a line of JSON for each sweep in monitor.out.
start_monitor() {
	background monitor softib run --node node1 -- softib-counters --json --interval 50ms "$@"
	MONITOR=$PID
	eventually latest_is true
}

stop_monitor() {
	kill -TERM "$MONITOR"
	finish "$MONITOR"
}

# latest FILTER: of the last whole sweep. The filter may use port(NODE; NUMBER).
latest() {
	head -n "$(wc -l <monitor.out)" monitor.out | tail -n 1 | jq --exit-status "
		def port(node; number): .ports[] | select(.node == node and .port == number); $1"
}

latest_is() {
	[[ $(latest "$1") == true ]]
}

# once FILTER OPTION...: whether it holds of a single sweep.
once() {
	on node1 softib counters --once --json "${@:2}" >monitor.out && latest_is "$1"
}

# write_mib COUNT: from node3 to node2, whose cables carry little else.
write_mib() {
	pair_between node2 node3 ib_write_bw -F --noPeak -s 1048576 -n "$1" >/dev/null
}

# The bytes on the wire for so many: 256 packets a MiB, each with an LRH, a BTH and an ICRC.
wire_bytes() {
	echo $(($1 * (1048576 + 256 * 24 + 16)))
}

# The description of its second host is full of syntax, and so is the name of its switch.
write_hostile_topology() {
	HOSTILE=$'=x "},\\ <b>&\' \e[31m\xc2\x9b\xff ]]><script>'
	cat >hostile.topo <<-END
		Switch 2 "S-0000000000000010"
		[1] "H-0000000000000020"[1]
		[2] "H-0000000000000030"[1]
		Ca 1 "H-0000000000000020" # "node1 mlx5_0"
		[1] "S-0000000000000010"[1]
		Ca 1 "H-0000000000000030" # "$HOSTILE"
		[1] "S-0000000000000010"[2]
	END
	printf '0x10 "%s"\n' "${HOSTILE//\"/}" >hostile.names
}

# The second port of its host has no cable.
write_spare_port_topology() {
	cat >spare.topo <<-END
		Switch 2 "sw1"
		[1] "node1"[1]
		Hca 2 "node1"
		[1] "sw1"[1]
	END
}
