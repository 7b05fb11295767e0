#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# "softib doctor explain" and "softib doctor --hosts".

load common

setup() {
	common_setup
	need jq softib-doctor
}

# hosts STATUS LIST [OPTION...]: tests the hosts from node1, and leaves the report in report.json.
hosts() {
	run "-$1" --separate-stderr on node1 softib doctor --json --launcher softib-ssh --hosts "${@:2}"
	echo "$output" >report.json
}

report_has() {
	json_holds "$1" report.json
}

first_is() {
	report_has ".findings[0] | .id == \"$1\" and .place == \"$2\""
}

# launcher SCRIPT: writes ./launcher, which runs SCRIPT with the host in $1 and then logs in.
launcher() {
	printf '#!/bin/sh\n%s\nexec softib-ssh "$@"\n' "$1" >launcher
	chmod +x launcher
}

@test "explain names the first error of a real run, and finds nothing in a good one" {
	need ibv_rc_pingpong
	softib up
	pair ibv_rc_pingpong -n 10 >good.log
	run -0 softib doctor explain good.log
	[[ $output == *"Nothing found"* ]]

	softib link node2 drop-over=600
	pair ibv_rc_pingpong -n 10 >bad.log 2>&1 || true
	run -1 softib doctor explain <bad.log
	[[ ${lines[0]} == *"(status 12) [retry-exceeded]" && $output == *"softib doctor --hosts"* ]]
}

# first_cause_is ID [OPTION...]: of bad.log, as seen from node3.
first_cause_is() {
	on node3 softib doctor explain --json "${@:2}" bad.log >report.json || (($? == 1))
	report_has ".findings[0].causes[0].id == \"$1\""
}

@test "explain orders the causes of a bare status 12 by what it finds on the fabric" {
	softib up
	echo "Failed status transport retry counter exceeded (12) for wr_id 2" >bad.log
	first_cause_is peer-gone
	report_has '.skipped == [] and .checked[2] == "the fabric: 4 hosts, 1 switch, 4 links"'
	first_cause_is bad-path --log-only
	NCCL_IB_TIMEOUT=1 first_cause_is short-timeout
	softib link node2 mtu=1024
	first_cause_is bad-path
	report_has '.findings[0].causes[0].sign == {id: "mtu-mixed", place: "node2:1 - sw1:2"}'
}

@test "explain refuses what it cannot read" {
	run -2 softib doctor explain missing.log
	[[ $output == *"missing.log: No such file"* ]]
	run -2 softib doctor explain .
	[[ $output == *"Is a directory"* ]]
}

@test "--hosts passes every pair of a sound fabric by ssh, and leaves nothing behind" {
	if ((EUID == 0)); then
		become_nobody
	fi
	softib up rails:3x2 --link-layer both
	softib nodes >hostfile
	mkdir -m 777 remote-tmp
	TMPDIR=$SCRATCH/remote-tmp on node1 softib doctor --json --hosts hostfile \
		--ignore rails-apart >report.json
	# Each of four rails has six pairs, and eight more are tried between RoCE's two.
	report_has '.findings == [] and .skipped == [] and .pairs_passed == 24 and .pairs_tested == 32'
	rmdir remote-tmp
}

@test "--hosts names the cable that loses only large packets" {
	softib up fat-tree:4
	softib link sw3:3 drop-over=1024
	hosts 1 'node[1-16]'
	first_is cable-fails "sw3:3 - sw11:1"
	report_has '(.findings | length) == 1 and .findings[0].pairs[0].outcome == "large-lost"'
}

@test "--hosts reports hosts that are off or hang, after one time-out, and tests the rest" {
	softib up star:6
	softib node node2 state=off
	# shellcheck disable=SC2016
	launcher 'case $1 in node[34]) echo $$ >>hung; exec sleep 600;; esac'
	hosts 1 'node[1-6]' --launcher ./launcher --timeout 3s
	report_has '[.findings[] | [.id, .place]] ==
		[["host-unreachable", "node2"], ["host-unreachable", "node[3-4]"]]'
	report_has '.findings[1].evidence == "no answer in 3s" and .pairs_passed == 6'
	while read -r pid; do
		eventually has_ended "$pid"
	done <hung
}

@test "--hosts suggests what a mistyped name was meant to be, but not for a host that is down" {
	softib up
	# shellcheck disable=SC2016
	launcher 'case $1 in node[12]) ;; *) echo "cannot reach $1" >&2; exit 255;; esac'
	hosts 1 'node[1-3],ndoe4' --launcher ./launcher
	report_has '[.findings[] | .place, (.evidence / "\n")[1]] ==
		["node3", null, "ndoe4", "by ndoe4, did you mean node4?"]'
	hosts 1 nod2 --launcher false
	report_has '.findings[0].evidence | endswith("did you mean node2?")'
	hosts 1 node1,nod2 --launcher softib-ssh
	report_has '[.findings[0].evidence | scan("did you mean node2")] | length == 1'
}

@test "--hosts and the check of one host agree on what limit is low" {
	softib up
	softib node node2 memlock=64M
	hosts 0 'node[1-2]'
	first_is memlock-low node2
	run -1 on node2 softib doctor --only host --watch 1ms
	[[ ${lines[0]} == *"[memlock-low]" ]]
}

@test "--hosts does not blame the fabric for a probe that dies in the middle" {
	softib up
	# shellcheck disable=SC2016
	launcher '[ $1 != node3 ] || { exec 3<&0; softib-ssh "$@" <&3 | sed -u "/: qp /q" & exit; }'
	hosts 1 'node[1-4]' --launcher ./launcher
	report_has '[.findings[] | .id, .place] == ["host-lost", "node3"] and .pairs_tested == 6'
}

@test "--hosts sees past a login's banner, and compares settings and limits" {
	softib up
	softib node node4 memlock=16K
	# shellcheck disable=SC2016
	launcher 'printf "Welcome\r\nto %s" $1; echo "Last login" >&2; [ $1 != node3 ] || export UCX_TLS=ud'
	hosts 1 'node[1-4]' --launcher './launcher {}'
	first_is memlock-low node4
	report_has '.findings[] | select(.differs_in == "UCX_TLS") | .place == "node3"'
}

@test "--hosts uses a host's own probe where this build cannot run, or says that it has none" {
	softib up
	mkdir foreign
	printf '#!/bin/sh\necho Linux s390x\n' >foreign/uname
	chmod +x foreign/uname
	hosts 0 'node[1-2]' --launcher "PATH=$SCRATCH/foreign:\$PATH softib-ssh"
	report_has '.pairs_passed == 2'
	hosts 0 'node[1-2]' --launcher "PATH=$SCRATCH/foreign:/usr/bin:/bin $(command -v softib-ssh)"
	report_has '.pairs_tested == 0 and any(.skipped[]; .reason | test("node.1-2.: it is Linux s390x"))'
}

@test "--hosts finds another directory when the temporary one is noexec" {
	unshare --mount true 2>/dev/null || skip "mounting needs root"
	softib up
	mkdir noexec
	launcher "exec unshare --mount sh -c 'mount -t tmpfs -o noexec none noexec &&
		TMPDIR=$SCRATCH/noexec PATH=/usr/bin:/bin $(command -v softib-ssh) \"\$@\"' sh \"\$@\""
	hosts 0 'node[1-2]' --launcher ./launcher
	report_has '.pairs_passed == 2'
}

@test "--hosts refuses bad usage" {
	run -2 softib doctor --hosts 'node[2-1]'
	[[ $output == *"bad range"* ]]
	run -2 softib doctor --hosts @missing
	[[ $output == *"missing: No such file"* ]]
	run -2 softib doctor --launcher softib-ssh
	[[ $output == *"--hosts"* ]]
	run -2 softib doctor --hosts node1 --launcher false --topology x
	[[ $output == *"--topology"* ]]
}
