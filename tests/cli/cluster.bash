# SPDX-License-Identifier: BSD-2-Clause
# What the tests of cluster software share: MPI's settings, and proof that data crossed the fabric.

export EXAMPLES=$SOURCE/examples
export MIB=$((1 << 20))
export FOUR_NODES=node1:2,node2:2,node3:2,node4:2

setup() {
	common_setup
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	# Ranks outnumber the machine's cores, though each node believes that it has them all.
	export OMPI_MCA_mpi_yield_when_idle=1
	PATIENCE=$((3 * PATIENCE))
}

# need_file FILE PACKAGE: skips the test unless FILE, which may be a pattern, exists.
need_file() {
	compgen -G "$1" >/dev/null || skip "$2 is not installed"
}

# use_prefix VARIABLE PROGRAM: puts the installation that VARIABLE names first on PATH.
use_prefix() {
	[[ -n ${!1:-} && -x ${!1}/bin/$2 ]] || skip "$1 does not name a prefix that has bin/$2"
	PATH=${!1}/bin:${!1}/sbin:$PATH
}

# compile COMPILER SOURCE [ARGUMENT...]: builds the project's file DIR/NAME.c as ./NAME.
compile() {
	local name=${2##*/}

	need "$1"
	"$1" -O2 -Wall -Wextra -o "${name%.*}" "$SOURCE/$2" "${@:3}"
}

# bytes_sent NODE [DEVICE]: what the port's counter shows, which is in fours.
bytes_sent() {
	local counter=/sys/class/infiniband/${2:-softib0}/ports/1/counters/port_xmit_data

	echo $((4 * $(on "$1" cat "$counter")))
}

# each_sent BYTES NODE...: whether every one has put at least so much on the fabric.
each_sent() {
	local node sent

	for node in "${@:2}"; do
		sent=$(bytes_sent "$node")
		echo "$node sent $sent bytes, and is to send $1"
		((sent >= $1)) || return
	done
}

# serve COMMAND...: starts a server on node2, whose output is in node2.out.
serve() {
	rm -f node2.out
	background_on node2 "$@"
}

# check_ucx_perftest TRANSPORT TEST: sends 100 messages of 64 KiB from node1.
check_ucx_perftest() {
	local before

	need ucx_perftest
	before=$(bytes_sent node1)
	UCX_TLS=$1 pair_between node2 node1 ucx_perftest -t "$2" -s 65536 -n 100 -w 1 -f
	each_sent $((before + 100 * 65536)) node1
}

# check_fi_pingpong ENDPOINT SIZE: 100 checked messages each way.
check_fi_pingpong() {
	local options=(-p verbs -e "$1" -S "$2" -I 100 -c) port

	need fi_pingpong
	port=$(free_port)
	serve fi_pingpong "${options[@]}" -B "$port"
	eventually is_listening "$port"
	on node1 fi_pingpong "${options[@]}" -P "$port" node2 | grep -E ' 100 +=100 '
	finish "$PID"
	each_sent $((100 * $2)) node1 node2
}
