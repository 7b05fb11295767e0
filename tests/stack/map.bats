#!/usr/bin/env bats
# SPDX-License-Identifier: BSD-2-Clause
# The page that softib map writes, in a browser.

load ../cli/common

SWITCH='<b>edge</b> & co: rack (A)'
DESCRIPTION='</title></svg><img id=injected><!--'

setup() {
	common_setup
	need chromium
	sed "s|store \"b\" # lid 9 HCA-1|$DESCRIPTION|; s/12xQDR/1xQDR/" \
		"$SOURCE/tests/topologies/mixed.topo" >cluster.topo
	printf '%s\n' "0x0a00000000000200 \"$SWITCH\"" '0x0a00000000002000 "u10"' >names
	softib map --topology cluster.topo --node-name-map names -o map.html
}

# holds_in_browser CONDITION...: each is JavaScript about map.html, and they run in turn.
holds_in_browser() {
	local flags=(--headless --disable-gpu --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --disable-quic
		'--host-resolver-rules=MAP * ~NOTFOUND' '--window-size=1400,500')

	((EUID != 0)) || flags+=(--no-sandbox)
	cat map.html - >test.html <<-END
		<script>
		const all = selector => [...document.querySelectorAll(selector)];
		const box = words => all('rect').find(rect => rect.textContent.startsWith(words));
		const click = shape => shape.dispatchEvent(new MouseEvent('click', {bubbles: true}));
		document.title = [$(printf 'Boolean(%s),' "$@")].map(
			(holds, index) => holds ? '' : 'condition ' + (index + 1) + ' fails; ').join('') + 'done';
		</script>
	END
	timeout "$PATIENCE" chromium "${flags[@]}" --user-data-dir="$SCRATCH/profile" \
		--dump-dom "file://$SCRATCH/test.html" 2>chromium.out >dom
	grep -o -m 1 '<title>[^<]*' dom | head -n 1 | tee verdict
	[[ $(<verdict) == '<title>done' ]]
}

@test "names and descriptions stay text" {
	holds_in_browser "!all('b, #injected').length" \
		"all('.name').some(label => label.textContent == '$SWITCH')" \
		"all('rect').some(rect => rect.textContent.includes('$DESCRIPTION'))"
}

@test "a click finds the node and its cables, and no name that only contains its own" {
	holds_in_browser "click(box('core')) && box('core').matches('.found')" \
		"click(box('$SWITCH')) && byId('search').value == '$SWITCH'" \
		"all('.switch.found').length == 1 && all('path.found').length == 4" \
		"click(box('u10')) && all('.found').length == 2" \
		"click(picture) && !all('.found, .searching').length"
}

@test "all of the picture shows at first, and again after zooming" {
	local fits='view.scrollHeight == view.clientHeight && view.scrollWidth == view.clientWidth'

	holds_in_browser "$fits" "click(byId('in')) && view.scrollWidth > view.clientWidth" \
		"click(byId('out')) && $fits"
}

@test "a faulty cable from a switch to itself is marked" {
	holds_in_browser "all('.mark').some(mark => mark.textContent.includes('1x QDR'))"
}
