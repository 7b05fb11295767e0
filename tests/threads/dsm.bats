#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Ranks of libsoftib-dsm that have threads, under ThreadSanitizer.

load ../cli/common
load ../cli/cluster
load ../cli/dsm

# A fault is served inside its signal handler, where the provider may allocate memory. The tool
# takes it for a signal that could interrupt malloc(), which never touches shared pages.
export TSAN_OPTIONS="report_signal_unsafe=0 ${TSAN_OPTIONS:-}"

@test "threads lock, fault on the same pages and meet at barriers" {
	softib up
	ranks 3 "$PROGRAMS/dsm_scenarios" sync
}

@test "functions that eval starts share tuples and memory" {
	softib up
	ranks 3 "$PROGRAMS/dsm_scenarios" linda
	ranks 3 "$PROGRAMS/dsm_workers" 1000
}

@test "random programs with threads match a sequential run" {
	softib up
	random_programs_match 2 0 3 3
}
