# SPDX-License-Identifier: BSD-2-Clause
# docs_block.bash FILE: runs one block of a page for docs.bats, and fails as soon as a command does.
# A "given" may use on_cluster, settle, and $SOURCE, which has copies of docs, examples and tests.

MAY_FAIL=()
JOBS=()
LAST_COMMAND=$(tail -n 1 "$1")

# on_cluster [TOPOLOGY] [OPTION...]: from here on, the shell is as on a host of a real cluster.
on_cluster() {
	softib up "$@"
	eval "$(softib run -- sh -c 'export -p')"
}

family_of() {
	local child children

	echo "$1"
	children=$(cat /proc/"$1"/task/*/children 2>/dev/null)
	for child in $children; do
		family_of "$child"
	done
}

cpu_use_of() {
	family_of "$1" | sed 's|.*|/proc/&/schedstat|' | xargs cat 2>/dev/null || true
}

# settle [COMMAND]: whoever types the line after an & lets the job get going, until it waits for
# something or has shown that it never will.
settle() {
	local job=$! before='' after deadline=$((SECONDS + 3))

	JOBS[job]=${1:-a job that was given}
	after=$(cpu_use_of "$job")
	until [[ $after == "$before" ]] || ((SECONDS > deadline)); do
		sleep 0.2
		before=$after after=$(cpu_use_of "$job")
	done
}

# check_failure STATUS COMMAND
check_failure() {
	local text

	for text in "${MAY_FAIL[@]}"; do
		[[ $1 != 1 || $2 != *"$text"* ]] || return 0
	done
	echo "status $1 from: $2"
	exit 1
}

# Programs end soon after their fabric, so after a "softib down" each is awaited.
check_ended_jobs() {
	local job

	for job in "${!JOBS[@]}"; do
		if [[ ! -e /proc/$job || $LAST_COMMAND == 'softib down' ]]; then
			wait "$job" || check_failure $? "${JOBS[job]}"
		fi
	done
}

eval "trap 'check_failure \$? \"\$BASH_COMMAND\"' ERR
$(<"$1")
check_ended_jobs"
