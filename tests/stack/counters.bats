# SPDX-License-Identifier: BSD-2-Clause
# The counter monitor under 100 GB of traffic, and under a real Prometheus.

load ../cli/common
load ../cli/counters

MIB_IN_100_GB=95368
SHARE=$SOURCE/tools/counters/share

setup() {
	common_setup
	need softib-counters jq ib_write_bw
	export PATIENCE=300
}

# Moves 100 GB under a monitor with these options. The truth lies from LEAST to MOST, which adds the
# answers to the monitor's own MADs.
watch_100_gb() {
	start_monitor --interval 1 "$@"
	write_mib "$MIB_IN_100_GB"
	stop_monitor
	LEAST=$(wire_bytes "$MIB_IN_100_GB")
	MOST=$((LEAST + 288 * $(latest '.gets + .sets + 100')))
	SENDER='port("node3"; 1)'
	echo "# truth $LEAST: $(latest "[($SENDER | .xmit_bytes, .xmit_bytes_missed), .sets]" | xargs)" >&3
}

@test "with --reset, 32-bit counters give 100 GB within 0.5%" {
	softib up --counters 32 --speed xdr
	watch_100_gb --reset
	latest_is "$SENDER | .xmit_bytes > 0.995 * $LEAST and .xmit_bytes <= $MOST and
		.xmit_bytes + .xmit_bytes_missed >= $LEAST and .saturated == []"
	# Four counters see the traffic, and each is cleared at 12.9 GB at the earliest.
	latest_is '.sets <= 4 * 7'
}

@test "without --reset they are saturated, and bounded" {
	softib up --counters 32 --speed xdr
	watch_100_gb
	latest_is ".sets == 0 and ($SENDER | .saturated == [\"xmit_bytes\"] and
		.xmit_bytes == 17179869180 and .xmit_bytes + .xmit_bytes_missed >= $LEAST)"
	run -0 on node1 softib counters --once
	[[ $output == *">=17.2 GB"*"saturated: xmit_bytes"* ]]
}

@test "64-bit counters are exact, and get no Set" {
	softib up --speed xdr
	watch_100_gb --reset
	latest_is ".sets == 0 and ($SENDER | .xmit_bytes >= $LEAST and .xmit_bytes <= $MOST and
		.xmit_bytes_missed == 0)"
}

@test "totals survive kill -9 in the midst of traffic and clears" {
	local shown=0 now

	softib up --counters 32 --speed xdr
	start_monitor --reset --db totals.db
	write_mib 40000 3>&- &
	writer=$!
	until has_ended "$writer"; do
		eventually latest_is true
		kill -KILL "$MONITOR"
		now=$(latest 'port("node3"; 1).xmit_bytes')
		((now >= shown))
		shown=$now
		eventually flock --nonblock totals.db true
		start_monitor --reset --db totals.db
	done
	wait "$writer"
	stop_monitor
	latest_is "port(\"node3\"; 1) | .xmit_bytes <= $(wire_bytes 40010) and
		.xmit_bytes + .xmit_bytes_missed >= $(wire_bytes 40000)"
}

# query_is EXPRESSION FILTER: whether the filter holds of Prometheus' answer.
query_is() {
	curl -sf "http://$PROMETHEUS/api/v1/query" --data-urlencode "query=$1" |
		json_holds ".status == \"success\" and (.data.result | $2)"
}

# start_prometheus EXPORTER
start_prometheus() {
	cat >prometheus.yml <<-END
		global: { scrape_interval: 1s, evaluation_interval: 1s }
		rule_files: [ $SHARE/alerts.yml ]
		scrape_configs: [ { job_name: ib, static_configs: [ { targets: [ "$1" ] } ] } ]
	END
	PROMETHEUS=127.0.0.1:$(free_port)
	background prometheus prometheus --config.file prometheus.yml --storage.tsdb.path data \
		--web.listen-address "$PROMETHEUS"
}

@test "Prometheus scrapes it, and takes the rules" {
	need prometheus promtool curl
	write_hostile_topology
	softib up hostile.topo
	softib link node1 width=1x
	exporter=127.0.0.1:$(free_port)
	start_monitor --node-name-map hostile.names --listen "$exporter"
	curl -sSf "http://$exporter/metrics" >scraped
	promtool check metrics <scraped
	promtool check rules "$SHARE/alerts.yml"
	grep -ohE 'ib_(port|monitor)_[a-z_]+' "$SHARE"/{alerts.yml,grafana-dashboard.json} | sort -u |
		while read -r name; do grep -q "^${name}[{ ]" scraped || exit; done

	start_prometheus "$exporter"
	eventually query_is 'rate(ib_port_transmit_bytes_total{node="node1",port="1"}[1m]) > 0' \
		'length == 1'
	query_is ib_port_info 'any(.metric.description // "" | startswith("=x \"},\\ <b>"))'
	eventually query_is 'ALERTS{alertname="InfinibandLinkDegraded"}' 'length == 2'
}

# panel_queries [TITLE]: the dashboard's, with its variables filled in as Grafana would.
panel_queries() {
	jq -r --arg title "${1:-}" '.panels[] | select(.title | startswith($title)) | .targets[].expr |
		gsub("\\$node"; ".*") | gsub("\\$__rate_interval"; "5m")' "$SHARE/grafana-dashboard.json"
}

@test "every panel of the dashboard has data once its trouble has happened" {
	local queries query

	need prometheus curl perfquery ibv_rc_pingpong
	softib up
	exporter=127.0.0.1:$(free_port)
	start_monitor --listen "$exporter"
	start_prometheus "$exporter"
	eventually query_is ib_port_info 'length == 8'

	softib link node2 ber=1e-7 drop=1
	softib link node3 mtu=256
	pair_between node3 node1 ibv_rc_pingpong --mtu 1024 || log_has 'over the MTU'
	on node1 perfquery -x -R 4 1

	mapfile -t queries < <(panel_queries)
	((${#queries[@]} > 0))
	for query in "${queries[@]}"; do
		eventually query_is "$query" 'length > 0 and all(.value[1] | test("^[0-9]"))'
	done
}

@test "the dashboard counts a silent port as stale, and not one without a cable" {
	need prometheus curl
	write_spare_port_topology
	softib up spare.topo
	exporter=127.0.0.1:$(free_port)
	start_monitor --listen "$exporter"
	start_prometheus "$exporter"
	eventually query_is "$(panel_queries Stale)" '.[0].value[1] == "0"'
	softib node sw1 pma=off
	eventually query_is "$(panel_queries Stale)" '.[0].value[1] == "1"'
}

@test "systemd accepts the unit" {
	need systemd-analyze
	run -0 systemd-analyze verify "$SHARE/softib-counters.service"
	[[ $output != *softib-counters.service* ]]
}
