#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# softib blk under fio, while cables fail and servers die.

load ../cli/common
load ../cli/blk

FAULTS=${BLK_FAULTS:-100}
FAIL_OVER_NS=2000000000

setup() {
	common_setup
	blk_setup
	need fio
}

teardown() {
	[[ -z ${LOOP:-} ]] || losetup --detach "$LOOP"
	common_teardown
}

# Writes a small device over and over, each time with other bytes, and reads it back, until "stop"
# exists. A write that landed late would show as an earlier round's bytes.
verify_until_stopped() {
	local round=0

	until [[ -e stop ]]; do
		round=$((round + 1))
		fio --name=verify --ioengine=nbd --uri="$(uri disk)" --rw=randwrite --bs=16k --size=8M \
			--iodepth=16 --fsync=128 --randseed="$round" --verify=pattern \
			--verify_pattern="\"round $round \"%o" --verify_fatal=1 --verify_state_save=0 \
			--output-format=json --output="round$round.json" || return
	done
}

start_verifying() {
	truncate -s 8M dir/disk
	map disk
	background fio verify_until_stopped
	FIO=$PID
}

# Sets SLOWEST to the longest that any request took, in nanoseconds.
stop_verifying() {
	touch stop
	finish "$FIO"
	sed -s -n '/^{/,$p' round*.json | jq --slurp '[.[].jobs[0]]' >rounds
	json_holds 'all(.error == 0 and .read.io_bytes == 8388608)' rounds
	SLOWEST=$(jq '[.[] | .read, .write, .sync | .lat_ns.max] | max' rounds)
	echo "# $(jq length rounds) rounds; the slowest request took $((SLOWEST / 1000000)) ms" >&3
}

# has_carried PATH BYTES: whether it is up and has moved more than that, or fio has given up.
has_carried() {
	has_ended "$FIO" ||
		device_is disk ".paths[$1] | .state == \"up\" and .read_bytes + .written_bytes > $2"
}

await_traffic() {
	eventually has_carried "$1" "$(device disk ".paths[$1] | .read_bytes + .written_bytes + 1e6")"
}

suffer_faults() {
	local fault rail cable failures

	softib up rails:2x2 --seed 1 "$@"
	serve
	start_verifying
	RANDOM=1
	for ((fault = 0; fault < FAULTS; fault++)); do
		rail=$((RANDOM % 2))
		cable=node$((1 + RANDOM % 2)):softib$rail/1
		failures=$(device disk ".paths[$rail].failures")
		case $((RANDOM % 4)) in
		0)
			softib link "$cable" loss=2%
			await_traffic "$rail"
			;;
		1)
			softib link "$cable" loss=70%
			eventually device_is disk ".paths[$rail].failures > $failures"
			;;
		*)
			softib link "$cable" state=down
			eventually device_is disk ".paths[$rail].failures > $failures"
			;;
		esac
		await_traffic $((1 - rail))
		softib link "$cable" reset
		await_traffic "$rail"
	done
	stop_verifying
	echo "# $(device disk '[.paths[].failed_over] | add') requests failed over" >&3
	device_is disk 'all(.paths[]; .failed_over > 0)'
	((SLOWEST < FAIL_OVER_NS))
}

@test "fio finds no wrong byte while cables are cut, restored and made lossy" {
	suffer_faults
}

@test "the same on RoCE" {
	FAULTS=$((FAULTS / 5))
	# shellcheck disable=SC2034 # for serve and map
	RAILS=(127.101.0 127.102.0)
	suffer_faults --link-layer roce
}

@test "a write that a cable holds up does not land after its retry and a newer write" {
	truncate -s 1M dir/disk
	softib up rails:2x2
	serve
	map disk --policy round-robin --path-timeout 2s
	softib link node2:softib0/1 delay=3s
	io disk 'write -P 1 0 4k' 'write -P 1 4k 4k' 'write -P 2 0 8k'
	device_is disk '.paths[0].failed_over == 1'

	# The disconnection follows the old write down the same cable.
	eventually grep -q 'the path from 127.1.0.2 is down' server.out
	io disk 'read -P 2 0 8k'
}

@test "a path that passes only small packets is left out for longer and longer" {
	softib up rails:2x2
	serve
	start_verifying
	softib link node1:softib0/1 drop-over=1000
	eventually device_is disk '.paths[0].failures >= 6'
	local start=$SECONDS
	eventually device_is disk '.paths[0].failures >= 7'
	((SECONDS - start >= 2))
	stop_verifying
}

@test "fio finds no wrong byte while the server is killed, or stopped, again and again" {
	softib up rails:2x2
	serve
	start_verifying
	local blow pid
	for ((blow = 0; blow < 10; blow++)); do
		await_traffic 0
		if ((blow % 3)); then
			kill_server
			serve
		else
			pid=$(softib status --json | jq '.programs[] | select(.node == "node1") | .pid')
			kill -STOP "$pid"
			eventually device_is disk '.state == "waiting"'
			kill -CONT "$pid"
		fi
	done
	await_traffic 1
	stop_verifying
}

@test "the server syncs the file before it answers a flush or a forced write, and not otherwise" {
	need strace
	truncate -s 1M dir/disk
	softib up rails:2x2
	# shellcheck disable=SC2034 # for serve
	SERVE_WRAPPER=(strace --follow-forks --seccomp-bpf --quiet=all --signal=none --output=calls
		"--trace=pwrite64,fdatasync")
	serve
	map disk
	io disk 'write 0 4k' 'write 4k 4k' flush 'write -f 8k 4k' 'write 12k 4k'
	run -0 grep -oE 'pwrite64|fdatasync' calls
	[[ ${lines[*]} == "pwrite64 pwrite64 fdatasync pwrite64 fdatasync pwrite64"* ]]
	kill_server
}

@test "a block device is exported with its own block size" {
	head -c 4M /dev/urandom >backing
	LOOP=$(losetup --find --show --sector-size 4096 backing) || skip "cannot set up a loop device"
	cp --archive "$LOOP" dir/disk
	softib up rails:2x2
	serve
	map disk
	nbdinfo --json "$(uri disk)" | json_holds '.exports[0].block_size_minimum == 4096'
	io disk 'write -P 1 0 3M' 'write -z 1M 512k' 'discard 3M 1M' flush 'read -P 0 1M 512k'
	nbdcopy "$(uri disk)" copy
	cmp copy backing
}

@test "paths can be named by GID or by IPv6 address, and nbdkit can load the plugin itself" {
	head -c 1M /dev/urandom >dir/disk
	softib up rails:2x2
	local near far ipv6
	near=$(on node2 cat /sys/class/infiniband/softib0/ports/1/gids/0)
	far=$(on node1 cat /sys/class/infiniband/softib0/ports/1/gids/0)
	ipv6=$(on node1 ip -j -6 address show ib1 |
		jq -r 'first(.[].addr_info[] | select(.scope == "global")).local')
	serve --listen "gid:$far" --listen "[$ipv6]:99"
	eventually grep -q ':99' server.out
	# shellcheck disable=SC2016 # nbdkit sets the variable
	on node2 nbdkit --unix - "$SOFTIB_BUILD/lib/nbdkit-softib-plugin.so" disk \
		"path=gid:$near,gid:$far" "path=[$ipv6]:99" --run 'nbdcopy "$uri" copy'
	cmp copy dir/disk
	(($(grep -c 'is up' server.out) == 2))
}

@test "a server whose adapters lose power ends, and its successor is found" {
	truncate -s 1M dir/disk
	softib up rails:2x2
	serve
	map disk
	softib node node1 state=off
	local status=0
	finish "$SERVER" || status=$?
	((status == 1))
	grep -q 'the adapter of 127.2.0.1 is gone' server.out
	rm server.out
	softib node node1 state=on
	serve
	io disk 'write -P 1 0 1M' 'read -P 1 0 1M'
}
