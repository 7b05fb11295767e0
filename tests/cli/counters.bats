# SPDX-License-Identifier: BSD-2-Clause
# softib counters, top and map.

load common
load counters

setup() {
	common_setup
	need softib-counters softib-top softib-map jq
}

@test "discovery finds the cables that ibnetdiscover does, on every rail" {
	need ibnetdiscover
	softib up fat-tree:4 --speed fdr10
	softib link sw9:3 width=1x
	on node1 ibnetdiscover -p | awk '{ print $2, $3, $5, $6, $10 }' | sort >expected
	once '.sets == 0'
	latest '.ports[] | "\(.lid) \(.port) \(.width) \(.speed) \(.peer_port)"' | tr -d '"' | sort |
		diff - expected
	latest_is '[.ports[] | select(.degraded) | .node] == ["sw9", "sw17"]'
	softib down

	softib up rails:2x3 --speed xdr
	once '(.ports | length) == 12 and all(.ports[]; .speed == "XDR" and (.stale | not))'
	once '[.ports[].node] == ["node1", "node2", "sw2", "sw2"]' --device softib1
}

@test "wide counters are exact, need no Set, and need no root" {
	need ib_write_bw perfquery
	become_nobody
	softib up
	start_monitor --reset
	write_mib 50
	stop_monitor
	latest_is "port(\"node3\"; 1) | .xmit_bytes_missed == 0 and .incomplete == [] and
		(.xmit_bytes - $(wire_bytes 50) | . >= 0 and . < 1e6)"
	latest_is '.sets == 0'
	words=$(on node1 perfquery -x 3 1 | sed -n 's/^PortXmitData:\.*//p')
	# Two answers have left since: the monitor's last, and perfquery's ClassPortInfo.
	latest_is "4 * $words - port(\"node3\"; 1).xmit_bytes == 2 * 288"
}

@test "MADs keep to their rate, and lost ones are sent again" {
	softib up
	once '.gets / (.time - '"$EPOCHREALTIME"') <= 200' --rate 200
	softib link node1 loss=0.05
	once '.timeouts > 0 and (.ports | length == 8 and all(.stale | not))' --timeout 20ms
}

@test "a narrow port is counted by its wide peer" {
	need ib_write_bw
	softib up
	softib node node3 counters=32
	write_mib 20
	once "port(\"node3\"; 1) | .from_peer and .counter_bits == 32 and
		.xmit_bytes >= $(wire_bytes 20) and .rcv_bytes < 1e6"
	run -0 on node1 softib counters --capabilities
	[[ ${lines[2]} == node2*64-bit* && ${lines[3]} == node3*32-bit* ]]
}

@test "another tool's reset and a reboot leave the total standing, with a bound" {
	need ib_write_bw perfquery
	softib up
	start_monitor --timeout 20ms
	write_mib 20
	eventually latest_is "port(\"node3\"; 1).xmit_bytes >= $(wire_bytes 20)"
	on node1 perfquery -x -R 3 1
	eventually latest_is 'port("node3"; 1).xmit_bytes_missed > 0'
	softib node node2 state=off
	eventually latest_is "port(\"node2\"; 1) | .stale and .rcv_bytes >= $(wire_bytes 20)"
	eventually latest_is 'port("sw1"; 2).state == "Down"'
	softib node node2 state=on
	eventually latest_is 'port("node2"; 1) | (.stale | not) and .rcv_bytes_missed > 0'
	stop_monitor
	jq -se '[.[].ports[]] | group_by([.node, .port]) |
		all(map(.xmit_bytes) as $sent | $sent == ($sent | sort))' monitor.out
}

@test "a silent port is stale and not zero, and a moved cable is found" {
	softib up leaf-spine:2x2x1
	softib node node4 pma=off
	start_monitor --timeout 20ms
	eventually latest_is '[.ports[] | select(.stale) | [.node, .xmit_bytes]] == [["node4", null]]'
	softib link node2 speed=edr
	eventually latest_is 'port("node2"; 1) | .speed == "EDR" and .degraded'
	softib link node3 state=down
	softib link node2 to=sw2:1
	eventually latest_is 'port("node2"; 1).peer_node == "sw2"'
}

@test "a full error counter is cleared only with --reset, and the database keeps its total" {
	softib up --counters 32
	softib link node2 ber=1e-5
	eventually once 'port("node2"; 1).saturated == ["symbol_errors"] and .sets == 0' --timeout 20ms
	softib link node2 reset
	start_monitor --reset --db totals.db
	eventually latest_is '.sets > 0 and port("node2"; 1).saturated == []'
	run -1 on node1 softib counters --once --db totals.db
	[[ $output == *"another monitor is using totals.db"* ]]
	kill -KILL "$MONITOR"
	eventually once 'port("node2"; 1) | .symbol_errors == 65535 and
		.incomplete == ["symbol_errors"] and .saturated == []' --db totals.db
}

@test "a database of another format or program is refused and left alone" {
	need sqlite3
	softib up
	once true --db totals.db
	[[ $(sqlite3 totals.db "SELECT count(*) FROM totals WHERE xmit_bytes > 0") == 8 ]]
	sqlite3 totals.db 'PRAGMA user_version = 2'
	run -2 on node1 softib counters --once --db totals.db
	[[ $output == *"has format 2"* ]]
	sqlite3 other.db 'CREATE TABLE notes (text)'
	cp other.db before.db
	run -2 on node1 softib counters --once --db other.db
	cmp other.db before.db
}

@test "sysfs is read with its oddities" {
	mkdir -p sys/{old,none}/ports/1/counters sys/old/ports/1/counters_ext
	printf '40 Gb/sec (4X QDR)' >sys/old/ports/1/rate
	printf '4294967295\r\n' | tee sys/old/ports/1/counters/port_{xmit,rcv}_data >/dev/null
	echo 255 >sys/old/ports/1/counters/link_downed
	echo 'N/A (no PMA)' >sys/none/ports/1/counters/port_xmit_data
	once '.ports | (.[0] | .stale and .xmit_bytes == null) and (.[1] | .speed == "QDR" and
		.saturated == ["xmit_bytes", "rcv_bytes", "link_downed"] and
		.xmit_bytes == 17179869180 and .xmit_bytes_missed == null)' --sysfs sys
	echo 5000000000 | tee sys/old/ports/1/counters_ext/port_{xmit,rcv}_data_64 >/dev/null
	once '.ports[1] | .xmit_bytes == 20000000000 and .saturated == ["link_downed"]' --sysfs sys
	once '.ports[0] | .node == "node1" and .device == "softib0" and .counter_bits == 64' --sysfs /sys
	run -2 softib counters --sysfs sys/old --once
}

@test "a hostile description stays text in every output" {
	need curl python3
	write_hostile_topology
	softib up hostile.topo
	names=(--node-name-map hostile.names)
	port=$(free_port)
	start_monitor "${names[@]}" --listen "127.0.0.1:$port"
	curl -sSf "http://127.0.0.1:$port/metrics" >all.metrics
	grep -qE "^ *[0-9]+: 0100007F:$(printf %04X "$port") " /proc/net/tcp
	on node1 softib counters "${names[@]}" --once >all.table
	on node1 softib counters "${names[@]}" --capabilities >all.capabilities
	on node1 softib counters "${names[@]}" --once --csv >all.csv
	on node1 softib top "${names[@]}" --interval 10ms >all.top
	on node1 softib map "${names[@]}" --interval 10ms -o all.svg
	softib map "${names[@]}" --topology hostile.topo -o all.html
	stop_monitor
	tail -n 1 monitor.out >all.json

	python3 - <<-'END'
		import csv, glob, json, re, xml.etree.ElementTree as xml
		for name in glob.glob("all.*"):
		    text = open(name, encoding="utf-8").read()
		    assert "[31m" in text and not re.search("[\0-\t\v-\x1f\x7f-\x9f]", text), name
		assert json.load(open("all.json"))["ports"][1]["description"].startswith('=x "},\\ <b>')
		rows = list(csv.DictReader(open("all.csv")))
		assert rows[1]["description"].startswith("'=x \"},") and rows[1]["xmit_wait"] == "0"
		assert not [e for e in xml.parse("all.svg").iter() if e.tag.endswith(("}b", "}script"))]
		assert open("all.html").read().count("<script>") == 1
		label = r'\w+="([^"\\]|\\["\\])*"'
		for line in open("all.metrics"):
		    assert re.fullmatch(rf"# .*\n|ib_\w+(\{{{label}(,{label})*\}})? \S+\n", line), line
	END
}

@test "top names both ends of a sick link, on a terminal too" {
	need python3
	softib up
	softib link node3 width=1x
	run -0 on node1 softib top --interval 10ms
	[[ $output == *SICKEST*node3:1*sw1:3*"1x HDR"*"could be 4x HDR"* ]]
	TERM=xterm on node1 python3 - <<-'END'
		import os, pty
		pid, terminal = pty.fork()
		if not pid:
		    os.execlp("softib-top", "softib-top")
		shown = b""
		while b"could be" not in shown:
		    shown += os.read(terminal, 4096)
		os.write(terminal, b"q")
		assert os.waitpid(pid, 0)[1] == 0
	END
}

@test "the map has a row for each tier, and lists the faults" {
	softib up fat-tree:4
	softib link node7 width=1x
	softib link sw5:3 state=down
	on node1 softib map --interval 10ms -o map.svg
	grep -q '16 hosts, 20 switches, 47 cables, 3 faults' map.svg
	grep -q 'node7:1 - sw4:1, 1x HDR: could be 4x HDR' map.svg
	[[ $(grep -o 'class="switch" x="[^"]*" y="[^"]*"' map.svg | cut -d'"' -f6 | sort -n | uniq -c |
		awk '{ print $1 }' | xargs) == "4 8 8" ]]
}

@test "the map's legend has only the speeds whose colours are in the picture" {
	softib up
	softib link node2 speed=sdr
	on node1 softib map --interval 10ms -o map.svg
	grep -q '>HDR</text>' map.svg
	run -1 grep '>SDR</text>' map.svg
}

@test "a spare port of the monitor's own adapter is not called stale" {
	write_spare_port_topology
	softib up spare.topo
	run -0 on node1 softib counters --once
	[[ $output == *node1:2*down* && $output != *stale* ]]
	run -0 on node1 softib top --once --interval 10ms
	[[ $output == *'stale ports: 0'* ]]
}

@test "wrong usage and a fabric without LIDs are explained" {
	run -2 softib counters --interval soon
	run -2 softib counters --sysfs /sys --reset
	run -2 softib map -o map.png
	softib up --sm none
	run -2 on node1 softib counters --listen nowhere
	run -1 on node1 softib counters --once --device mlx5_9
	[[ $output == *"no device mlx5_9"* ]]
	run -1 on node1 softib counters --once
	[[ $output == *"subnet manager"* ]]
}
