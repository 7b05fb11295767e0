#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# A node's files under /sys and /dev, as stock programs see them, and "softib sysfs".
# shellcheck disable=SC2016 # the commands in single quotes are for the shell on the node

load common

PORT=/sys/class/infiniband/softib0/ports/1
REAL_DEVICE=/sys/devices/pci50fb:00/50fb:00:00.0/infiniband/softib0

file_reads() {
	[[ $(cat "$1" 2>/dev/null) == "$2" ]]
}

stock_programs_find_the_adapter() {
	softib up
	run -0 on node2 ibv_devices
	[[ $output == *softib0* ]]
	run -0 on node2 ibstat softib0 1
	[[ $output == *"State: Active"*"Rate: 200"* ]]
	run -0 on node2 ibstatus
	[[ $output == *"4: ACTIVE"*"5: LinkUp"*"200 Gb/sec (4X HDR)"*InfiniBand* ]]
	run -0 on node2 ls -l /dev/infiniband
	[[ $output == *crw-rw-rw-*"231, 192"*uverbs0* ]]
}

@test "libibverbs, libibumad and the shell find the adapter" {
	stock_programs_find_the_adapter
}

@test "so they do for a user who is not root" {
	become_nobody
	stock_programs_find_the_adapter
}

@test "cd, ls and find walk the tree as they would Linux's" {
	softib up
	run -0 on node1 bash -c 'cd /sys/class/infiniband/softib0 && /bin/pwd -P && cat ports/1/lid'
	[[ $output == "$REAL_DEVICE"$'\n'0x* ]]
	run -0 --separate-stderr on node1 ls -lLR /sys/class/infiniband/softib0/ports
	[[ $output == *port_xmit_data* && -z $stderr ]]
	run -0 on node1 find /dev -maxdepth 2 -type c -path '*infiniband*' -name 'u*' -printf '%f\n'
	[[ $(sort <<<"$output" | xargs) == "umad0 uverbs0" ]]
	run --separate-stderr on node1 find /sys/devices -name link_layer
	[[ $output == "$REAL_DEVICE/ports/1/link_layer" && $stderr != *50fb* ]]
	run -0 on node1 find /sys/class/infiniband/softib0/ /sys/class/net/ib0/ -xtype l
	[[ $output == "" ]]
}

@test "to a walk through the fabric's directory, the tree is plain files" {
	softib up
	on node1 ibv_devices
	expected=$(find "$SOFTIB_FABRIC" -printf '%y %p\n' | sort)
	run -0 on node1 find "$SOFTIB_FABRIC" -printf '%y %p\n'
	[[ $(sort <<<"$output") == "$expected" ]]
	run -0 on node1 find "$PORT" "$SOFTIB_FABRIC" /dev/infiniband -name uverbs0 -printf '%M\n'
	[[ ${lines[-1]} == crw-rw-rw- ]]
	run -0 on node1 tar -cf tree.tar "$SOFTIB_FABRIC"
	run -1 grep /net/lo <(tar -tf tree.tar)
}

@test "the machine's own entries are listed as before" {
	softib up
	run -0 on node1 ls --ignore 'infiniband*' /sys/class /dev
	[[ $output == "$(ls --ignore 'infiniband*' /sys/class /dev)" ]]
}

@test "Python resolves the PCI parent, and an open attribute follows the port" {
	need python3
	softib up
	run -0 on node1 python3 - <<-END
		import os, subprocess
		print(os.path.realpath("/sys/class/infiniband/softib0"))
		print(open("/sys/class/infiniband/softib0/../../numa_node").read().strip())
		state = open("$PORT/state", "rb", buffering=0)
		print(state.read())
		subprocess.run("softib link node1 state=down".split(), check=True)
		state.seek(0)
		print(state.read())
	END
	[[ $output == "$REAL_DEVICE
0
b'4: ACTIVE\\n'
b'1: DOWN\\n'" ]]
}

@test "counters are fresh when read from inside their directory" {
	softib up
	export RUN_TRAFFIC="softib run --node node1 -- perfquery 2 1"
	run -0 on node1 bash -c "cd $PORT/counters"' &&
		before=$(<port_xmit_packets) && $RUN_TRAFFIC >/dev/null &&
		echo $(($(<port_xmit_packets) - before))'
	((output > 0))
}

@test "adapters come and go with the link layer" {
	softib up
	run -0 on node1 ls /sys/class/infiniband
	[[ $output == softib0 ]]
	softib node node1 link-layer=both
	run -0 on node1 sh -c 'cd /sys/class/infiniband/softib1/ports/1; cat link_layer gid_attrs/*/3'
	[[ $output == $'Ethernet\nroce0\nRoCE v2' ]]
	softib reset
	run -0 on node1 ls /sys/class/infiniband /sys/class/infiniband_verbs
	[[ $output != *softib1* && $output != *uverbs1* ]]
}

@test "the fabric's directory may be behind a link, and stays hidden" {
	mkdir real
	ln -s real link
	export SOFTIB_FABRIC=$SCRATCH/link/fabric
	run -0 softib run -- sh -c 'cd -P /sys/class/infiniband/softib0 && exec readlink -f .'
	[[ $output == "$REAL_DEVICE" ]]
}

@test "a program runs under strace, gdb and valgrind" {
	need strace gdb valgrind
	softib up
	run -0 on node1 strace -o /dev/null ibv_devices
	[[ $output == *softib0* ]]
	run -0 on node1 gdb -nx -batch -ex run ibv_devices
	[[ $output == *softib0* ]]
	run -0 on node1 valgrind -q --error-exitcode=1 ibv_devices
	[[ $output == *softib0* ]]
}

@test "softib sysfs keeps a real tree up to date, and ends with the fabric" {
	softib up
	background sysfs softib sysfs node2 tree
	eventually file_reads tree/class/infiniband/softib0/ports/1/state "4: ACTIVE"
	softib link node2 state=down
	eventually file_reads tree/class/infiniband/softib0/ports/1/state "1: DOWN"
	softib down
	finish "$PID"
}

@test "softib sysfs --once replaces an earlier tree, and nothing else" {
	softib up --link-layer both
	mkdir -p tree/class
	echo mine >tree/class/notes
	softib sysfs node1 tree --once
	[[ $(ls tree/class/infiniband) == $'softib0\nsoftib1' ]]
	softib node node1 link-layer=ib
	softib sysfs node1 tree --once
	[[ $(ls tree/class/infiniband) == softib0 && $(<tree/class/notes) == mine ]]
	[[ $(ls tree/devices) == $'pci50fb:00\nvirtual' ]]
}

@test "softib sysfs says what is wrong" {
	softib up
	run -2 softib sysfs node1
	run -2 softib sysfs nod1 tree --once
	[[ $output == *node1* && ! -e tree ]]
	run -1 softib sysfs node1 no/such/tree --once
	[[ $output == *"cannot create no/such/tree"* ]]
}

@test "node_exporter reads the tree" {
	need prometheus-node-exporter curl
	softib up
	softib sysfs node1 tree --once
	port=$(free_port)
	background exporter prometheus-node-exporter --path.sysfs=tree \
		--web.listen-address="127.0.0.1:$port" --collector.disable-defaults --collector.infiniband
	eventually is_listening "$port"
	run -0 curl --silent --noproxy '*' "http://127.0.0.1:$port/metrics"
	[[ $output == *'node_scrape_collector_success{collector="infiniband"} 1'* ]]
	[[ $output == *'node_infiniband_rate_bytes_per_second{device="softib0",port="1"} 2.5e+10'* ]]
	[[ $output == *'node_infiniband_port_data_transmitted_bytes_total{device="softib0"'* ]]
}

@test "each of several adapters follows its own port and counter mode" {
	softib up rails:2x3
	run -0 on node1 cat /sys/class/infiniband/softib2/ports/1/{state,counters/unicast_rcv_packets}
	softib link node1:softib2/1 state=down
	run -0 on node1 sh -c 'cat /sys/class/infiniband/*/ports/1/state /sys/class/infiniband_mad/umad2/dev'
	[[ $output == $'4: ACTIVE\n4: ACTIVE\n1: DOWN\n231:2' ]]
	softib node node1 counters=32
	run -1 on node1 cat /sys/class/infiniband/softib2/ports/1/counters/unicast_rcv_packets
}
