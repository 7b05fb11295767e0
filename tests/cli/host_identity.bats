#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# A node is a host of its own, and softib-ssh reaches it.
# shellcheck disable=SC2016 # the commands in single quotes are for the shell on the node

load common

nodes_are_hosts_of_their_own() {
	local identity='uname -n; cat /proc/sys/kernel/hostname /proc/sys/kernel/random/boot_id; hostid'

	softib up
	run -0 on node2 sh -c "$identity"
	[[ ${lines[0]} == node2 && ${lines[1]} == node2 ]]
	[[ ${lines[2]} =~ ^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$ ]]
	[[ $(on node2 sh -c "$identity") == "$output" ]]
	[[ $(on node3 sh -c "$identity" | grep -cxF "$output") == 0 ]]
	run -0 on node1 getent hosts node3
	[[ $output == "$(softib addr node3) "*node3* ]]
	run -0 on node1 softib-ssh node3 uname -n
	[[ $output == node3 ]]
}

@test "each node has its own name, ids and address" {
	nodes_are_hosts_of_their_own
}

@test "so it has for a user who is not root" {
	become_nobody
	nodes_are_hosts_of_their_own
}

@test "ulimit shows the node's limit on locked memory" {
	softib up
	softib node node2 memlock=64K
	run -0 on node1 bash -c 'ulimit -l unlimited && ulimit -l'
	[[ $output == unlimited ]]
	run -0 on node2 bash -c 'ulimit -Hl'
	[[ $output == 64 ]]
	run -1 on node2 bash -c 'ulimit -l 128'
}

@test "a scrubbed environment stays on the node, and an empty SOFTIB_FABRIC leaves it" {
	softib up
	run -0 on node2 env -i uname -n
	[[ $output == node2 ]]
	run -0 on node2 env SOFTIB_FABRIC= uname -n
	[[ $output == "$(uname -n)" ]]
}

@test "softib-ssh joins its words for a shell, and passes input and status" {
	softib up
	run -7 softib-ssh -x -o BatchMode=yes -p22 me@node2 -q 'uname -n;' cat ';' exit 7 <<<input
	[[ $output == $'node2\ninput' ]]
	run -0 softib-ssh -n "$(softib addr node3)" 'cat; softib-ssh localhost uname -n' <<<input
	[[ $output == node3 ]]
	run -0 softib-ssh -- node4 <<<'uname -n'
	[[ $output == node4 ]]
}

@test "softib-ssh gives 255 and the reason when it cannot reach a node" {
	run -255 softib-ssh node1 true
	[[ $output == *"no fabric is up"* ]]
	softib up
	run -255 softib-ssh nod2 true
	[[ $output == *node2* ]]
	run -255 softib-ssh -L 80:node1:80 node1
	[[ $output == *"has no -L"* ]]
	run -255 softib-ssh
	softib node node2 state=off
	run -255 softib-ssh node2 true
	[[ $output == *"node2 is turned off"* ]]
}

@test "ssh reaches nodes, and hands other hosts to the machine's ssh" {
	mkdir machine
	printf '#!/bin/sh\necho "machine ssh $*"\n' >machine/ssh
	chmod +x machine/ssh
	PATH=$PWD/machine:$PATH
	softib up
	run -0 on node1 ssh node2 uname -n
	[[ $output == node2 ]]
	run -0 on node1 ssh -p 22 elsewhere.invalid true
	[[ $output == "machine ssh -p 22 elsewhere.invalid true" ]]
}

@test "pdsh runs a command on every node" {
	need pdsh
	run -0 softib run -- pdsh -w 'node[1-3]' uname -n
	[[ $(sort <<<"$output" | xargs) == "node1: node1 node2: node2 node3: node3" ]]
}

@test "the user's own settings for launchers stay" {
	export OMPI_MCA_orte_rsh_agent=mine HYDRA_LAUNCHER=fork DAT_OVERRIDE=my.conf
	run -0 softib run -- sh -c \
		'echo "${OMPI_MCA_plm_rsh_agent-none} ${HYDRA_LAUNCHER_EXEC-none} $DAT_OVERRIDE"'
	[[ $output == "none none my.conf" ]]
}

@test "Open MPI is let use UCX, unless the user has chosen" {
	export HOME=$SCRATCH
	run -0 softib run -- sh -c 'echo "${OMPI_MCA_pml-none},$OMPI_MCA_opal_common_ucx_devices"'
	[[ $output == ,any ]]
	OMPI_MCA_btl=tcp,self run -0 softib run -- sh -c 'echo "${OMPI_MCA_pml-none}"'
	[[ $output == none ]]
}

@test "DAPL's registry names the node's ports" {
	run -0 softib run --topology rails:2x2 --device-name hca -- sh -c 'cat "$DAT_OVERRIDE"'
	[[ $output == *'ofa-v2-ib1 '*'"ib1 0"'* && $output == *'ofa-v2-hca1-1u '*'"hca1 1"'* ]]
}

@test "DAPL is sent to ib0 only on a node that has it" {
	softib up star:2
	softib node node2 link-layer=roce
	run -0 softib run --node node1 -- sh -c \
		'printenv DAPL_SCM_NETDEV; softib run --node node2 -- printenv DAPL_SCM_NETDEV || echo none'
	[[ ${lines[*]} == 'ib0 none' ]]
	DAPL_SCM_NETDEV=ib1 run -0 softib run -- printenv DAPL_SCM_NETDEV
	[[ $output == ib1 ]]
}
