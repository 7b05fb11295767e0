#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The command line: help, mistakes, and what the commands print.

load common

# refused PATTERN ARGUMENT...: softib exits with 2, says why on standard error, and leaves nothing.
refused() {
	run -2 --separate-stderr softib "${@:2}"
	[[ -z $output ]]
	# shellcheck disable=SC2154
	[[ $stderr == *$1* ]]
}

@test "wrong usage is named, with what may have been meant" {
	refused 'Usage: softib'
	refused 'did you mean status?' stauts
	refused 'did you mean up?' start
	refused 'did you mean down?' stop
	refused 'did you mean "softib run -- uname"?' uname
	refused 'did you mean --link-layer?' up --linklayer roce
	refused 'did you mean --json?' status -json
	refused '--node needs a value' run --node
	refused '--node needs a value' run --node -- true
	refused '--like-rxe takes no value' up --like-rxe=no
	refused 'too few arguments' run --node node1
	refused '"star:3" is one argument too many' up star:2 star:3
	refused 'did you mean opensm?' up --sm opensn
	refused 'add --sm opensm' up --sm-option -v
	refused 'sim takes one topology' sim
	refused 'sim takes one topology' sim star:2 --topology star:3
	refused 'softib run --topology star:4 --' doctor --topology star:4
	refused 'not a whole number' run --seed x -- true
	[[ ! -e $SOFTIB_FABRIC ]]
}

@test "input that cannot be used is refused, and no fabric is left" {
	refused 'cannot read ./missing.topo: No such file' up ./missing.topo
	refused 'Is a directory' up "$SCRATCH"
	refused 'larger than a topology may be' up /dev/zero
	refused 'fat-tree' up fattree:4
	refused 'warp' up --speed warp
	refused 'node9' run --node node9 -- true
	[[ ! -e $SOFTIB_FABRIC ]]
}

@test "with no fabric up, a command says so" {
	local command

	for command in status nodes log reset 'addr node1' 'link node1 state=down' 'sm stop'; do
		# shellcheck disable=SC2086
		run -1 softib $command
		[[ $output == "softib: no fabric is up in $SOFTIB_FABRIC; "* ]]
	done
	softib down
}

@test "nodes and addr print what scripts need" {
	softib up rails:3x2
	[[ $(softib nodes | xargs) == "node1 node2 node3" ]]
	[[ $(softib addr node2) =~ ^127\.[0-9]+\.[0-9]+\.[0-9]+$ ]]
	[[ $(softib addr node2 --all | sort -u | wc -l) == 2 ]]
	run -1 softib addr node2 --roce
	[[ $output == *'link-layer=both'* ]]
	softib node node2 link-layer=both
	[[ $(softib addr node2 --roce) != "$(softib addr node2)" ]]
	refused 'did you mean' addr nod2
}

@test "status shows ports, programs and faults until they end" {
	need jq ibv_asyncwatch
	softib up star:3
	background_on node3 ibv_asyncwatch
	softib link node2 state=down
	softib sm delay=1ms
	eventually status_is '.programs | any(.name == "ibv_asyncwatch" and .node == "node3")'
	status_is '.sm == {kind: "builtin", running: true} and (.nodes | length) == 4'
	status_is '[.nodes[] | select(.kind == "host") | .ports[0].state] == ["Active", "Down", "Active"]'
	status_is '[.faults[] | "\(.command) \(.key)=\(.value)"] == ["link state=down", "sm delay=1ms"]'
	softib status >status.txt
	grep -E '^node1:1 +softib0 +Active +[0-9]+ +4x HDR +127\.[0-9.]+ +sw1:1$' status.txt
	grep -E ' ibv_asyncwatch +node3$' status.txt
	grep -Fx '  sm delay=1ms' status.txt

	softib reset
	kill "$PID"
	eventually status_is '.programs == [] and .faults == []'
}

@test "the status of a large fabric fits a screen or two, and shows what is down" {
	softib up fat-tree:8
	softib link node100 state=down
	softib status >status.txt
	(($(wc -l <status.txt) < 50))
	grep -E '^node100:1 .* Down ' status.txt
	grep -F '128 ports in all, 127 of them Active' status.txt
}

@test "log --follow prints the past, then what happens, and ends with the fabric" {
	need jq
	softib up
	softib link node1 state=down
	background follower softib log --follow --json
	eventually grep -q node1 follower.out
	softib link node2 state=down
	softib down
	finish "$PID"
	jq --slurp --exit-status 'any(.kind == "change" and (.text | test("node2")))' follower.out
}

@test "others' text cannot steer the terminal or break JSON" {
	need jq
	printf 'Switch 2 "s\033[2J\377"\n[1] "h"[1]\n\nHca 1 "h"\n[1] "s\033[2J\377"[1]\n' >$'odd\033.net'
	softib up $'odd\033.net' >all.txt
	{ softib status; softib nodes; softib log; softib status --json; } >>all.txt
	softib link $'\033[2J' state=down 2>>all.txt || true
	run -1 grep -P '[\x00-\x09\x0b-\x1f]' all.txt
	iconv -f UTF-8 -t UTF-8 all.txt >/dev/null
	status_is '.topology == "odd\u001b.net"'
}

@test "a topology can come from a pipe" {
	need ibnetdiscover
	softib run --topology star:7 -- ibnetdiscover | softib up -
	[[ $(softib nodes | wc -l) == 7 ]]
	[[ $(softib run --topology <(softib run -- ibnetdiscover) -- softib nodes | wc -l) == 7 ]]
}

@test "output that cannot be written is a failure" {
	softib up
	run -1 bash -c 'softib nodes >/dev/full'
	[[ $output == *'No space left'* ]]
}
