#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Every script of examples/failures shows its symptom, and the doctor's first finding is the cause.

load ../cli/common

setup() {
	common_setup
	need jq softib-doctor
	PATIENCE=$((4 * PATIENCE))
}

# rehearse SCRIPT SYMPTOM ID...: each ID is the first finding of one of its calls of the doctor.
rehearse() {
	run timeout "$PATIENCE" "$SOURCE/examples/failures/$1" 3>&-
	((status != 77)) || skip "$output"
	((status == 0))
	grep -v '^  \(seen\|cause\|fix\):\|^         ' <<<"$output" | grep -E -- "$2"
	[[ $(awk '/\$ .*softib doctor/ { asked = 1 }
		asked && /^(fault|warning|note): / { print $NF; asked = 0 }' <<<"$output" |
		tr -d '[]' | paste -sd' ') == "${*:3}" ]]
	grep -E "^\| \`$1\` .*\| \`${*: -1}\`" "$SOURCE/examples/failures/README.md"
}

first_cause_has() {
	grep -m 1 -E '^ +1\. ' <<<"$output" | grep -- "$1"
}

@test "every script is rehearsed here" {
	local script

	for script in "$SOURCE"/examples/failures/*; do
		[[ ! -x $script ]] || grep -q "rehearse ${script##*/} " "$BATS_TEST_FILENAME"
	done
}

@test "the usual tests pass, MPI dies with status 12, and the doctor names the cable" {
	rehearse bad-cable 'retry count' retry-exceeded cable-fails
	first_cause_has "A cable, port or route"
	[[ $output == *"State: Active"*"3 received, 0% packet loss"*"10 iters in"* ]]
	[[ $output != *"ranks have exchanged"* && $output == *"at:    sw3:3 - sw11:1"* ]]
}

@test "a switch that drops large packets" {
	rehearse large-packets 'exceeded \(12\)' retry-exceeded switch-fails
	first_cause_has "A cable, port or route"
	[[ $output == *"10 iters in"* && $output == *"at:    sw5"$'\n'* ]]
}

@test "the wrong GID index" {
	rehearse wrong-gid 'exceeded \(12\)' retry-exceeded setting-gid
	first_cause_has "the GID in use"
	[[ $output == *"10 iters in"* && $output == *"NCCL_IB_GID_INDEX=3"* ]]
}

@test "a lossy Ethernet" {
	rehearse lossy-roce 'exceeded \(12\)' packets-lost
}

@test "the P_Key at index 1" {
	rehearse pkey-index 'exceeded \(12\)' retry-exceeded pkey-index
	first_cause_has "different P_Keys"
	[[ $output == *"NCCL_IB_PKEY=1"* ]]
}

@test "RoCE rails that do not meet" {
	rehearse rails-apart 'Failed to modify QP to RTR' rails-apart
}

@test "InfiniBand rails with one prefix" {
	rehearse shared-prefix 'exceeded \(12\)' retry-exceeded prefix-shared
	first_cause_has "do not meet"
}

@test "a short timeout" {
	rehearse short-timeout 'Failed status 12' retry-exceeded setting-timeout
	first_cause_has "takes longer"
}

@test "two MTUs" {
	rehearse mtu-mismatch 'invalid request error' invalid-request mtu-mixed
	first_cause_has "different path MTUs"
}

@test "a peer that is killed" {
	rehearse peer-gone 'Failed status 12' retry-exceeded
	first_cause_has "The peer crashed"
}

@test "no receive" {
	rehearse no-receive 'exceeded \(13\)' rnr-retry-exceeded
	first_cause_has "before the peer had posted"
}

@test "RNR stalls" {
	rehearse rnr-stalls 'took (6[5-9].|[7-9]..|[0-9]{4}) ms' receiver-stalls
	first_cause_has min_rnr_timer
}

@test "the wrong rkey" {
	rehearse wrong-rkey 'error \(10\)' remote-access-error
	first_cause_has "another protection domain"
}

@test "an error behind flushes" {
	rehearse hidden-error 'Flushed' remote-access-error
	[[ $output == *"9 lines: requests were flushed"* ]]
}

@test "a flapping link" {
	rehearse flapping-link IBV_EVENT_PORT_ERR port-went-down link-flapping
	first_cause_has "keeps going down"
}

@test "a port too slow for a multicast group" {
	rehearse slow-port MULTICAST_ERROR join-refused link-narrow
}

@test "no subnet manager" {
	rehearse no-sm 'State: Initializing' port-initializing sm-missing
}

@test "a subnet manager that restarts" {
	rehearse sm-restarts CLIENT_REREGISTER sm-took-over sm-restless
	first_cause_has "keeps restarting"
}

@test "a saturated counter" {
	rehearse stuck-counter 4294967295 counter-saturated counter-saturated
}

@test "a low memlock limit" {
	rehearse memlock "Couldn't register MR" registration-failed memlock-low
	first_cause_has "locked memory"
}

@test "no provider" {
	rehearse no-provider 'No IB devices found' provider-missing
}

@test "no device files" {
	rehearse no-device-files 'State: Active' device-file-missing
}

@test "dat.conf elsewhere" {
	rehearse dat-conf 'bad filename' dat-conf-unreadable dat-conf-missing
}

@test "PCIe ACS, from NCCL's log" {
	cat >job.log <<-END
		a7:310:310 [2] NCCL INFO Channel 00/0 : 2[2] -> 10[2] [send] via NET/IB/2/GDRDMA
		a7:310:377 [2] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 192.0.2.8<4711> with error 4, opcode 0, len 0, vendor err 81 (Send)
		a8:412:480 [2] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 192.0.2.7<4712> with error 12, opcode 0, len 0, vendor err 129 (Recv)
	END
	run -1 softib doctor explain --json job.log
	json_holds '.findings[0] | .causes[0].id == "pcie-acs" and .hosts == ["a7"]' <<<"$output"
}

# check_hosts LIST: leaves the report in report.json.
check_hosts() {
	on node1 softib doctor --json --launcher softib-ssh --hosts "$1" >report.json 2>/dev/null || true
}

@test "--hosts names a random cable with a random fault" {
	local faults=(drop-over=600 drop-over=3000 loss=10% ber=2e-6) cables cable fault topology

	RANDOM=9
	for topology in fat-tree:4 leaf-spine:4x3x2 torus:3x3x1 dragonfly:2x2x1; do
		for fault in "${faults[@]}"; do
			softib up "$topology"
			mapfile -t cables < <(softib status --json | jq -r \
				'.nodes[] | select(.kind == "switch") | .ports[] | select(.peer) | .name')
			cable=${cables[RANDOM % ${#cables[@]}]}
			softib link "$cable" "$fault"
			check_hosts "$(softib nodes)"
			echo "$topology $cable $fault: $(jq -c '[.findings[] | .id, .place]' report.json)"
			if softib log | grep -q "on link"; then
				# shellcheck disable=SC2016
				json_holds --arg cable "$cable" '.findings | length == 1 and
					.[0].id == "cable-fails" and any(.[0].place / " - " | .[]; . == $cable)' \
					report.json
			else
				# No route uses that cable.
				json_holds '.findings == []' report.json
			fi
			softib down
		done
	done
}

@test "--hosts tests all pairs of 64 hosts" {
	softib up leaf-spine:8x8x4
	check_hosts 'node[1-64]'
	json_holds '.findings == [] and .pairs_passed == 64 * 63' report.json
}

@test "--hosts names a dead link that routes still use, a host on RoCE, and crossed rails" {
	softib up leaf-spine:2x2x2
	softib sm stop
	softib link sw1:3 state=down
	check_hosts 'node[1-4]'
	json_holds '.findings[0] | .id == "cable-fails" and .place == "sw1:3"' report.json
	softib down

	softib up star:5 --link-layer roce
	softib link node3 drop-over=600
	check_hosts 'node[1-5]'
	json_holds '[.findings[] | .id, .place] == ["port-fails", "node3 softib0/1"]' report.json
	softib down

	softib up rails:5x2 --link-layer roce
	softib link node4:softib0/1 to=sw2:4
	check_hosts 'node[1-5]'
	json_holds '.findings[0] | .id == "rails-crossed" and .place == "node4"' report.json
}
