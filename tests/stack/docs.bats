#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# Runs what the README and the docs show: each "sh" block, and the "$" lines of each "console" block.
# Comments just before a block can say more:
#   <!-- given: COMMAND -->      sets the scene; see docs_block.bash for what it can use
#   <!-- fails: TEXT -->         a command that holds this text may end with status 1
#   <!-- not run: REASON -->
# A block runs as a user who is not root, on an installed softib, and in namespaces of its own: its
# only network is loopback, and whatever it started ends with it.

load ../cli/common
load ../cli/cluster

PAGES_AT_ONCE=3

# Writes the block at line N of a page to N.sh.
# shellcheck disable=SC2016
EXTRACT='
	function comment() { sub(/^<!-- [a-z]+: /, ""); sub(/ -->$/, ""); return $0 }
	/^<!-- given: / { given = given comment() "\n" }
	/^<!-- fails: / { given = given "MAY_FAIL+=(\"" comment() "\")\n" }
	/^<!-- not run: / { reason = $0 }
	/^```/ && kind { kind = given = reason = ""; next }
	/^```/ {
		kind = substr($0, 4) "."
		script = FNR ".sh"
		if (reason)
			print "# " page ":" FNR " " reason
		if (reason || kind !~ /^(sh|console)\./)
			kind = "other"
		else
			printf "%s", given >script
		next
	}
	kind == "sh." || (kind == "console." && (sub(/^\$ /, "") || continued)) {
		print >script
		command = (continued ? command : "") $0
		continued = /[\\|]$/
		if (/[^&]&( +#.*)?$/)
			print "settle \"$(cat <<\\JOB\n" command "\nJOB\n)\"" >script
	}'

# isolated COMMAND...: the shell stays, since the first process of a namespace reaps its orphans.
isolated() {
	local prepare='ip link set lo up' as_user=(--inh-caps -all --ambient-caps -all)
	local namespaces=(--net --pid --fork --mount-proc)

	if ((EUID == 0)); then
		prepare+=' && mount -t tmpfs tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200'
		as_user=(--reuid "$(id -u nobody)" --regid "$(id -g nobody)" --clear-groups)
	else
		namespaces+=(--user --map-current-user --keep-caps)
	fi
	unshare "${namespaces[@]}" bash -c "$prepare"' && "$@"; exit' - setpriv "${as_user[@]}" "$@"
}

# Each block has a fabric directory of its own, and those of a page share a working directory.
check_page() {
	local blocks=$SCRATCH/blocks/$1 work=$SCRATCH/work/$1 line started

	[[ $1 != examples/* ]] || work=$SCRATCH/source/${1%/*}
	mkdir -p "$blocks" "$work"
	(cd "$blocks" && awk -v page="$1" "$EXTRACT" "$SOURCE/$1" >&3)
	((EUID != 0)) || chown -R nobody "$blocks" "$work"
	cd "$work" || return
	for line in $(find "$blocks" -name '*.sh' -printf '%f\n' | sort --numeric-sort); do
		line=${line%.sh} started=$SECONDS
		isolated env HOME="$SCRATCH/home" PATH="$USER_PATH" SOURCE="$SCRATCH/source" \
			TMPDIR="$blocks" SOFTIB_FABRIC="$blocks/$line" timeout "$PATIENCE" \
			bash "$SCRATCH/source/tests/stack/docs_block.bash" "$blocks/$line.sh" \
			</dev/null >"$blocks/$line.log" 2>&1 3>&- ||
			{ echo "$1:$line failed:" && tail -n 12 "$blocks/$line.log"; } >>"$SCRATCH/failures"
		echo "$1:$line took $((SECONDS - started)) s"
	done
}

install_for_a_user() {
	local prefix=$SCRATCH/home/.local

	cmake --install "$SOFTIB_BUILD" --prefix "$prefix" >/dev/null
	USER_PATH=$prefix/bin:$(tr : '\n' <<<"$PATH" | grep -v -e 'sbin$' -e "^$SOFTIB_BUILD" | paste -sd:)
	export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
	mkdir source
	cp -r "$SOURCE"/{docs,examples,tests} source
	((EUID != 0)) || chown -R nobody "$SCRATCH"
}

check_pages() {
	local page ended running=()

	need ip setpriv unshare
	isolated true || skip "namespaces are closed to this user"
	install_for_a_user
	touch failures
	for page; do
		if ((${#running[@]} == PAGES_AT_ONCE)); then
			wait -n -p ended "${running[@]}"
			unset "running[$ended]"
		fi
		check_page "${page#"$SOURCE/"}" &
		running[$!]=$!
	done
	for page in "${running[@]}"; do
		wait "$page"
	done
	cat failures
	[[ ! -s failures ]]
}

@test "the commands of the README work" {
	check_pages README.md
}

@test "the commands of the docs work" {
	check_pages "$SOURCE"/docs/*.md
}

@test "the commands of the examples' pages work" {
	check_pages "$SOURCE"/examples/*/README.md
}

# page_fails LINE...: a page of these lines does not pass.
page_fails() {
	mkdir -p pages/{docs,examples}
	cp -r "$SOURCE/tests" pages
	printf '%s\n' "$@" >pages/page.md
	SOURCE=$SCRATCH/pages run -1 check_pages page.md
}

@test "a command that fails is noticed, in the background too, unless it is meant to" {
	page_fails '```sh' false true '```' '```console' '$ false &' '$ true' '```' \
		'<!-- fails: false -->' '```sh' false 'false &' '```'
	[[ $(grep failed: failures | xargs) == 'page.md:1 failed: page.md:5 failed:' ]]
}

@test "a job that fails only once its fabric is down is noticed" {
	page_fails '```sh' 'softib up' \
		'{ while softib status >/dev/null; do sleep 0.1; done; sleep 0.5; false; } &' \
		'softib down' '```'
	grep 'status 1 from: { while' failures
}
