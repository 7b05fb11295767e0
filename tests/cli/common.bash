# SPDX-License-Identifier: BSD-2-Clause
# What the bats tests share. Every test gets a fabric directory of its own, and whatever it started
# with "background" or "softib up" is stopped after it. A file that defines its own setup or
# teardown calls common_setup and common_teardown from them.

bats_require_minimum_version 1.5.0

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
SOFTIB_BUILD=${SOFTIB_BUILD:-$SOURCE/build}
export PROGRAMS=$SOFTIB_BUILD/tests/programs
export PATH=$SOFTIB_BUILD/bin:$PATH:/usr/sbin:/sbin

# Seconds after which a wait or a program counts as hung.
PATIENCE=${PATIENCE:-60}

common_setup() {
	# Not below BATS_TEST_TMPDIR, which another user cannot reach.
	SCRATCH=$(mktemp -d)
	export SOFTIB_FABRIC=$SCRATCH/fabric
	unset SOFTIB_NODE
	BACKGROUND_PIDS=()
	cd "$SCRATCH" || return
}

common_teardown() {
	local pid

	for pid in "${BACKGROUND_PIDS[@]}"; do
		kill -KILL "$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done
	if [[ -z ${BATS_TEST_COMPLETED:-} ]]; then
		tail -n 30 "$SCRATCH"/*.out 2>/dev/null || true
		softib log 2>/dev/null | tail -n 30 || true
	fi
	softib down || return
	cd / && rm -rf "$SCRATCH"
}

setup() {
	common_setup
}

teardown() {
	common_teardown
}

# need PROGRAM...: skips the test unless all are installed.
need() {
	local program

	for program; do
		command -v "$program" >/dev/null || skip "$program is not installed"
	done
}

# become_nobody: from here on, softib and all that it runs belong to a user with no home.
become_nobody() {
	((EUID == 0)) || skip "only root can become another user"
	need setpriv
	mkdir "$SCRATCH/tree" "$SCRATCH/as-nobody"
	cp -r "$SOFTIB_BUILD"/{bin,lib,libexec} "$PROGRAMS" "$SCRATCH/tree"
	cat >"$SCRATCH/as-nobody/softib" <<-END
		#!/bin/sh
		HOME=/nonexistent PATH="$SCRATCH/tree/bin:\$PATH" exec setpriv --reuid $(id -u nobody) \\
			--regid $(id -g nobody) --clear-groups "$SCRATCH/tree/bin/softib" "\$@"
	END
	chmod +x "$SCRATCH/as-nobody/softib"
	chown -R nobody "$SCRATCH"
	PATH=$SCRATCH/as-nobody:$PATH
	PROGRAMS=$SCRATCH/tree/programs
}

# on NODE COMMAND...: runs COMMAND on NODE, and gives up if it hangs.
on() {
	timeout --kill-after 5 "$PATIENCE" softib run --node "$1" -- "${@:2}"
}

# background NAME COMMAND...: starts the program COMMAND with its output in NAME.out, and sets PID.
background() {
	"${@:2}" >"$SCRATCH/$1.out" 2>&1 3>&- &
	PID=$!
	BACKGROUND_PIDS+=("$PID")
}

# background_on NODE COMMAND...: the same on NODE, with line-buffered output in NODE.out.
background_on() {
	background "$1" softib run --node "$1" -- stdbuf -oL "${@:2}"
}

# eventually COMMAND...: repeats COMMAND until it succeeds.
eventually() {
	local deadline=$((SECONDS + PATIENCE))

	until "$@"; do
		if ((SECONDS > deadline)); then
			echo "gave up waiting for: $*" >&2
			return 1
		fi
		sleep 0.02
	done
}

has_ended() {
	[[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"
}

# finish PID: waits for a background program, and returns its exit status.
finish() {
	eventually has_ended "$1" || return
	wait "$1"
}

# has_tcp_socket PORT [STATE]
has_tcp_socket() {
	grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ ${2:-}" /proc/net/tcp{,6}
}

is_listening() {
	has_tcp_socket "$1" 0A
}

# Prints a TCP port that is not in use, from below the range that the kernel hands out.
free_port() {
	local port=$((10000 + SRANDOM % 20000))

	while has_tcp_socket "$port"; do
		port=$((port + 1))
	done
	echo "$port"
}

# pair_between SERVER CLIENT PROGRAM [ARGUMENT...]: runs both ends of a program that takes "-p PORT"
# and, as a client, the server's name: the pingpongs and perftest. Prints the client's output.
pair_between() {
	local server=$1 client=$2 port
	shift 2

	port=$(free_port)
	background_on "$server" "$@" -p "$port"
	eventually is_listening "$port" || return
	on "$client" "$@" -p "$port" "$server" || return
	finish "$PID"
}

pair() {
	pair_between node1 node2 "$@"
}

# log_has PATTERN: whether a line of the fabric's log matches.
log_has() {
	softib log | grep -E -- "$1" >/dev/null
}

# json_holds JQ_ARGUMENT...: whether the filter holds. Given no input, jq 1.6 alone would succeed.
json_holds() {
	local answer

	answer=$(jq --exit-status "$@") && [[ -n $answer ]]
}

# status_is JQ_FILTER: whether it holds of "softib status --json".
status_is() {
	softib status --json | json_holds "$1"
}

daemon_pid() {
	softib status --json | jq .pid
}
