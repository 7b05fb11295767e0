#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The build's check that includes point one way.

load common

# check FOLDER HEADER: checks a tree whose one file is in FOLDER and includes HEADER.
check() {
	rm -rf tree
	mkdir -p tree/{src/base,tools/common,dsm} "tree/$1"
	echo "#include \"$2\"" >"tree/$1/file.c"
	"$SOURCE/scripts/check-layers" tree
}

@test "an include may point down the layers" {
	check src/daemon kernel/file.h
	check src/preload/host adapter/cq.h
	check tools/map common/survey.h
	check dsm/linda base/list.h
}

@test "one that points up, across or round is refused by name" {
	run -1 check src/ib fabric/fabric.h
	[[ $output == *'src/ib/file.c:1:'*'src/ib may include only base, ib;'* ]]
	run -1 check src/preload transport/qp.h
	run -1 check src/new base/list.h
	run -1 check src/base base/../daemon/daemon.h
	run -1 check tools/map doctor/finding.h
	run -1 check tools/top fabric/fabric.h
	run -1 check dsm adapter/cq.h
}
