#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# One fabric, for SOAK_MINUTES. In each round a mixture of programs meets random faults and kills,
# and may fail but must not see a wrong byte. Then the faults are undone, and everything must work.

load ../cli/common
load ../cli/cluster

CABLES=(node{1..4} sw{1,2}:{3,4})
FAULTS=(state=down flap=20ms loss=0.05 ber=1e-6 drop=5 drop-over=1000 width=1x speed=sdr mtu=1024)
WORKLOADS=(pingpong pingpong benchmark benchmark rping rstream heat diagnostics)
WRONG_BYTES='invalid data in page|data mismatch|verification failed'
BLOWS_PER_STORM=12

# What fills up to a bound and stays: the log, and buffers for packets in flight.
HEAP_ALLOWANCE_KIB=4096
# Tables that reach as far as the most programs and QPs that there ever were at once.
SHARED_ALLOWANCE_KIB=256

# pick VARIABLE CHOICE...: not by $(...), whose subshell would not follow the seed.
pick() {
	printf -v "$1" %s "${@:RANDOM % ($# - 1) + 2:1}"
}

# Each start_* starts programs on SERVER and CLIENT that would go on for longer than a storm.

start_pair() {
	local port

	port=$(free_port)
	background "$NAME-server" softib run --node "$SERVER" -- stdbuf -oL "$@" -p "$port"
	eventually is_listening "$port"
	background "$NAME" softib run --node "$CLIENT" -- stdbuf -oL "$@" -p "$port" "$SERVER"
}

start_pingpong() {
	local kind events

	pick kind rc uc srq
	pick events --events --chk
	start_pair "ibv_${kind}_pingpong" --chk "$events" --size 20000 --iters 100000000
}

start_benchmark() {
	local program size

	pick program ib_{write,read,send}_{bw,lat}
	pick size 8 4096 1000000
	start_pair "$program" -F -s "$size" -D 100
}

has_listener() {
	on "$1" rdma resource show cm_id | grep ":$2 " >/dev/null
}

# start_cm_pair SERVER_FLAG CLIENT_FLAG PROGRAM...
start_cm_pair() {
	local port

	port=$(free_port)
	background "$NAME-server" softib run --node "$SERVER" -- "${@:3}" -p "$port" "$1"
	eventually has_listener "$SERVER" "$port"
	background "$NAME" softib run --node "$CLIENT" -- "${@:3}" -p "$port" \
		"$2$(softib addr "$SERVER")"
}

start_rping() {
	start_cm_pair -s -ca rping -V -S 30000
}

start_rstream() {
	start_cm_pair -Tv -s rstream -T v -S 100000 -I 1000000
}

start_heat() {
	background "$NAME" softib run --node "$CLIENT" -- \
		timeout 60 mpirun -H "$CLIENT,$SERVER" ./heat -s 1000000
}

start_diagnostics() {
	background "$NAME" softib run --node "$CLIENT" -- \
		sh -c 'while :; do ibnetdiscover; saquery; ibqueryerrors; softib counters --once; done'
}

programs() {
	softib status --json | jq '.programs[].pid'
}

strike() {
	local cable fault node signal victims victim

	case $((RANDOM % 8)) in
	0 | 1 | 2)
		pick cable "${CABLES[@]}"
		pick fault "${FAULTS[@]}"
		softib link "$cable" "$fault"
		;;
	3)
		pick node node{1..4} sw{1..4}
		softib node "$node" state=off
		;;
	4)
		pick fault stop start loss=0.2
		softib sm "$fault"
		;;
	5) softib reset ;;
	*)
		mapfile -t victims < <(programs)
		pick victim "${victims[@]:-none}"
		pick signal KILL STOP CONT
		kill -s "$signal" "$victim" 2>/dev/null || true
		;;
	esac
}

no_programs_remain() {
	programs | xargs --no-run-if-empty kill -KILL 2>/dev/null
	status_is '.programs == []'
}

storm() {
	local workload i pid

	for i in 1 2 3; do
		NAME=storm$i
		pick workload "${WORKLOADS[@]}"
		pick SERVER node{1,2}
		pick CLIENT node{3,4}
		"start_$workload"
	done
	for ((i = 0; i < BLOWS_PER_STORM; i++)); do
		sleep "0.$((RANDOM % 4))"
		strike >/dev/null
	done

	for pid in "${BACKGROUND_PIDS[@]}"; do
		kill "$pid" 2>/dev/null || true
	done
	for pid in "${BACKGROUND_PIDS[@]}"; do
		eventually has_gone "$pid"
		wait "$pid" || true
	done
	BACKGROUND_PIDS=()
	run ! grep -E "$WRONG_BYTES" storm*.out
}

has_gone() {
	no_programs_remain && has_ended "$1"
}

calm() {
	softib reset
	softib sm start
	eventually status_is 'all(.nodes[].ports[] | select(.peer); .state == "Active")'
	pair_between node1 node4 ibv_rc_pingpong --chk --size 20000 >calm.out
	on node2 mpirun -H node1,node2,node3,node4 ./heat -n 64 -s 50 >>calm.out
	on node1 "$SOFTIB_BUILD/tests/soak/soak" 30 "$RANDOM" >>calm.out 2>&1
	run ! grep -E "$WRONG_BYTES" calm.out
	BACKGROUND_PIDS=()
}

heap_kib() {
	awk '/^RssAnon/ { print $2 }' "/proc/$DAEMON/status"
}

# What the daemon and its programs share, whoever has touched it.
shared_kib() {
	find "/proc/$DAEMON/fd" -lname '/memfd:*' -exec stat --dereference --format %b {} + |
		awk '{ blocks += $1 } END { print blocks / 2 }'
}

descriptors() {
	find "/proc/$DAEMON/fd" -mindepth 1 | wc -l
}

files() {
	find "$SOFTIB_FABRIC" | wc -l
}

holdings() {
	echo "$(descriptors) descriptors, $(files) files, $(shared_kib) KiB shared," \
		"$(heap_kib) KiB of heap, $(softib log | wc -l) lines of log"
}

holds_no_more() {
	(($(descriptors) <= FIRST_DESCRIPTORS && $(files) <= FIRST_FILES)) &&
		(($(heap_kib) <= FIRST_HEAP + HEAP_ALLOWANCE_KIB)) &&
		(($(shared_kib) <= FIRST_SHARED + SHARED_ALLOWANCE_KIB))
}

@test "mixed programs meet random faults and kills" {
	local end=$((SECONDS + 60 * ${SOAK_MINUTES:-30})) round

	need ibv_rc_pingpong ib_write_bw rping rstream ibnetdiscover rdma mpirun
	compile mpicc examples/heat/heat.c -lm
	RANDOM=${SOAK_SEED:-1}
	softib up leaf-spine:2x2x2 --seed "$RANDOM"
	DAEMON=$(daemon_pid)
	calm
	FIRST_DESCRIPTORS=$(descriptors) FIRST_FILES=$(files)
	FIRST_HEAP=$(heap_kib) FIRST_SHARED=$(shared_kib)

	for ((round = 1; SECONDS < end; round++)); do
		storm
		calm
		echo "# round $round: $(holdings)" >&3
		eventually holds_no_more
	done
}
