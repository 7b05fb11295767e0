# SPDX-License-Identifier: BSD-2-Clause
# What the tests of "softib doctor" share.

# first_finding_is ID PLACE [OPTION...]: asks the doctor on node1, or on DOCTOR_NODE. PLACE is a
# pattern. The whole report is left in report.out.
first_finding_is() {
	local id place

	on "${DOCTOR_NODE:-node1}" softib-doctor --json --watch 1ms "${@:3}" >report.out || (($? == 1))
	{ read -r id && read -r place; } < <(jq -r '.findings[0] | .id, .place' report.out)
	# shellcheck disable=SC2053
	[[ $id == "$1" && $place == $2 ]] || ! cat report.out
}

# report_has JQ_FILTER: whether it holds of the last report.
report_has() {
	json_holds "$1" report.out
}

# mad_methods CAPTURE: prints each CLASS:METHOD that occurs in it, in hexadecimal.
mad_methods() {
	python3 - "$1" <<-'END'
		import struct, sys
		PACKET_BLOCK, BLOCK_HEADER, ERF_LRH_BTH_DETH = 6, 28, 16 + 8 + 12 + 8
		data, at, seen = open(sys.argv[1], "rb").read(), 0, set()
		while at < len(data):
		    kind, size = struct.unpack_from("=II", data, at)
		    if kind == PACKET_BLOCK:
		        mad = data[at + BLOCK_HEADER + ERF_LRH_BTH_DETH:at + size]
		        seen.add(f"{mad[1]:02x}:{mad[3]:02x}")
		    at += size
		print(*sorted(seen))
	END
}
