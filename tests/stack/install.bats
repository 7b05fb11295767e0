#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# What "make install" and "make package" give works by itself, for an ordinary user.

load ../cli/common
load ../cli/cluster

# One build from a copy of the sources serves all the tests, and the copy is gone before they start.
setup_file() {
	export MADE=$BATS_FILE_TMPDIR
	local checkout=$MADE/checkout

	mkdir "$checkout"
	tar -C "$SOURCE" --exclude './build*' --exclude ./.git -c . | tar -C "$checkout" -x
	export SOFTIB_INSTALL_PACKAGES=0
	make -C "$checkout" install PREFIX="$MADE/prefix" >"$MADE/log" 2>&1
	make -C "$checkout" package >>"$MADE/log" 2>&1 || ! command -v micromamba
	mv "$checkout"/build/packages/* "$MADE"
	[[ ! -d $checkout/build/tarball/libraries ]] ||
		mv "$checkout"/build/tarball/libraries "$MADE"
	rm -rf "$checkout"
}

# use_tree TREE: an installed tree, moved, takes the place of the build.
use_tree() {
	cp -r "$1" installed
	SOFTIB_BUILD=$SCRATCH/installed
	PATH=$SOFTIB_BUILD/bin:$PATH
	((EUID != 0)) || become_nobody
}

pingpong_and_mpi_run() {
	need ibv_rc_pingpong mpirun
	mpicc -O2 -o heat installed/share/doc/softib/examples/heat/heat.c -lm
	softib up star:2
	pair ibv_rc_pingpong | grep 'iters in'
	on node1 mpirun -H node1,node2 ./heat -n 64 -s 100 | grep correct
	each_sent 50000 node1 node2
	on node1 softib counters --once --json | json_holds '.ports | length == 4'
	on node1 softib doctor --only fabric --watch 100ms
}

@test "make install gives a tree that works when it is moved and the sources are gone" {
	use_tree "$MADE/prefix"
	pingpong_and_mpi_run
	[[ -s installed/share/man/man1/softib-run.1 && -s installed/share/man/man3/softib-dsm.3 ]]
}

# dpkg_here ARGUMENT...: on a database and a root of its own. Libraries come from the machine.
dpkg_here() {
	mkdir -p root/var/lib/dpkg
	dpkg --root "$SCRATCH/root" --force-not-root --force-depends --force-script-chrootless \
		--log /dev/null "$@"
}

@test "the Debian packages work together, and the tools without the fabric" {
	need dpkg
	dpkg_here --install "$MADE"/softib-tools_*.deb
	echo 'ibv_poll_cq: wrong status 12' >job.log
	run -1 root/usr/bin/softib doctor explain job.log
	run ! root/usr/bin/softib up
	[[ $output == *'package softib'* ]]

	dpkg_here --install "$MADE"/softib_*.deb "$MADE"/libsoftib-dsm_*.deb
	use_tree root/usr
	pingpong_and_mpi_run
	dpkg_here --remove softib
	run -1 root/usr/bin/softib doctor explain job.log
}

@test "the tarball works on this machine" {
	need micromamba
	tar -xf "$MADE"/softib-*.tar.gz
	use_tree softib-*/
	pingpong_and_mpi_run
}

# on_old_system COMMAND...: in a root that has only glibc 2.28, rdma-core and the tarball.
on_old_system() {
	# shellcheck disable=SC2016
	unshare --map-root-user --mount sh -ec '
		for folder in dev proc sys; do mount --rbind /$folder old/$folder; done
		exec chroot old "$@"' sh "$@"
}

@test "the tarball works with glibc 2.28" {
	local port softib=/opt/bin/softib tool

	need micromamba
	unshare --map-root-user --mount true || skip "user namespaces are off"
	mkdir -p old/{bin,dev,etc,opt,proc,sys,tmp}
	cp -a "$MADE"/libraries/*/sysroot/lib64 old
	cp -a "$MADE"/libraries/lib/lib{ib,nl,rdmacm}* old/lib64
	cp "$MADE"/libraries/lib/libibverbs/librxe-* old/lib64
	cp -a "$MADE"/libraries/bin/ibv_rc_pingpong old/bin
	tar -xf "$MADE"/softib-*.tar.gz -C old/opt --strip-components 1
	export SOFTIB_FABRIC=/tmp/fabric RDMAV_DRIVERS=rxe

	for tool in old/opt/bin/softib-[!s]*; do
		on_old_system "${tool#old}" --version
	done
	port=$(free_port)
	export -f on_old_system
	background server bash -c 'on_old_system "$@"' - $softib run -- /bin/ibv_rc_pingpong -p "$port"
	eventually is_listening "$port"
	on_old_system $softib run --node node2 -- $softib counters --once | grep node2
	on_old_system $softib run --node node2 -- $softib doctor --only fabric --watch 100ms
	on_old_system $softib run --node node2 -- /bin/ibv_rc_pingpong -p "$port" node1 | grep 'iters in'
	finish "$PID"
}
