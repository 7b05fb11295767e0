/* SPDX-License-Identifier: BSD-2-Clause */
/* What each symptom means, and its causes. */
#include "doctor/explain/knowledge.h"

#define ALL_PAIRS "softib doctor --hosts HOSTS"
#define THAT_HOST "softib doctor, on that host"
#define IN_THE_JOB "softib doctor, from inside the job"
#define REHEARSE "softib run -- PROGRAM, which says what was wrong with the request"

/* The fabric */

static const struct cause bad_path = {
	"bad-path",
	"A cable, port or route that only some pairs of hosts cross loses packets, perhaps only "
	"the large ones.",
	ALL_PAIRS,
	"Reseat or replace the cable that it names, or disable that port.",
	.shows_in_fabric = true,
};

static const struct cause peer_gone = {
	"peer-gone",
	"The peer crashed, was killed, or closed its end with sends still under way. Then the host "
	"that reports the error is not the one at fault.",
	"the peer's own output, and dmesg there",
	"Find out why the peer ended; a program must drain its sends before it disconnects.",
	CLUE_PEER_DIED | CLUE_ONE_PEER,
};

static const struct cause wrong_gid = {
	"wrong-gid",
	"On RoCE, the GID in use cannot reach the peer. Index 0 is usually link-local RoCE v1, "
	"which no router forwards.",
	ALL_PAIRS ", with the job's settings",
	"Choose the RoCE v2 entry with the interface's IP address, by NCCL_IB_GID_INDEX or "
	"UCX_IB_GID_INDEX; softib doctor -v lists them.",
	CLUE_LINK_LOCAL_GID,
	CLUE_INFINIBAND,
};

static const struct cause lossy_ethernet = {
	"lossy-ethernet",
	"On RoCE, congested switches drop packets faster than they are sent again.",
	"grep . /sys/class/infiniband/*/ports/*/hw_counters/packet_seq_err, before and after a job",
	"Make RoCE's priority lossless (PFC) and send in that traffic class, or turn on the "
	"adapter's support for lossy networks.",
	CLUE_ROCE,
	CLUE_INFINIBAND | CLUE_START_UP,
};

static const struct cause wrong_partition = {
	"wrong-partition",
	"The two ends use different P_Keys, as when their shared partition is not at index 0.",
	ALL_PAIRS,
	"Select the shared partition (UCX_IB_PKEY, NCCL_IB_PKEY), or have the SM put it first.",
	.ruled_out_by = CLUE_ROCE,
	.shows_in_fabric = true,
};

static const struct cause separate_rails = {
	"separate-rails",
	"The two ports are on networks that do not meet, such as two rails.",
	ALL_PAIRS,
	"Keep traffic on its rail (NCCL_CROSS_NIC=0, or a subnet prefix for each fabric), or route "
	"between the rails.",
	.shows_in_fabric = true,
};

static const struct cause short_timeout = {
	"short-timeout",
	"Under load the answer takes longer than the QP's timeout and retries allow.",
	ALL_PAIRS ", with the job's settings",
	"Raise NCCL_IB_TIMEOUT or UCX_RC_TIMEOUT. That does nothing for a path that is cut.",
	CLUE_SHORT_TIMEOUT,
};

static const struct cause flapping_link = {
	"flapping-link",
	"The link keeps going down and coming back: a bad or loose cable, or a failing port.",
	"softib doctor, or ibqueryerrors: LinkDowned grows",
	"Reseat or replace that host's cable.",
	CLUE_REPEATED,
};

static const struct cause link_cut = {
	"link-cut",
	"The cable was pulled, or the switch at its far end restarted.",
	"ibstat on that host, and the switch's log",
	"Restore the link, and run the job again.",
};

static const struct cause no_sm = {
	"no-sm",
	"No subnet manager is running, or it does not answer.",
	"sminfo",
	"Start OpenSM on one host, or enable the switch's manager, and check that it stays up.",
	.ruled_out_by = CLUE_ROCE,
	.shows_in_fabric = true,
};

static const struct cause sm_handover = {
	"sm-handover",
	"A subnet manager has just started or taken over.",
	"sminfo",
	"None, for a single event.",
};

static const struct cause restless_sm = {
	"restless-sm",	 "A subnet manager keeps restarting, or two compete.",
	"softib doctor", "Read the managers' logs, and leave one with the highest priority.",
	CLUE_REPEATED,
};

static const struct cause sm_reconfigured = {
	"sm-reconfigured",
	"The subnet manager gave out new LIDs or partitions, as one does that has lost its cache.",
	"the subnet manager's log",
	"Keep guid2lid and partitions.conf the same on every manager, and restart the job.",
};

static const struct cause slow_port = {
	"slow-port",
	"The port's link is slower, or its MTU smaller, than the multicast group's.",
	"softib doctor, or iblinkinfo",
	"Repair the link so that it trains at its full rate, or lower the partition's rate= or "
	"mtu= in partitions.conf.",
	CLUE_SLOW_PORT,
};

static const struct cause no_group = {
	"no-group",
	"The partition has no broadcast group, or the port is not a member of it.",
	"saquery -g",
	"Add the port to the partition, and give the partition the ipoib flag.",
};

static const struct cause no_ip_path = {
	"no-ip-path",
	"The peer's address is wrong, its interface is down, or no route leads there.",
	"ping -I INTERFACE PEER",
	"Bring up the interfaces of both RDMA ports, with addresses that reach each other.",
};

/* The host */

static const struct cause low_memlock = {
	"low-memlock",
	"The limit on locked memory is low. Jobs inherit it from the batch daemon, and systemd "
	"does not read limits.conf.",
	"ulimit -l, from inside the job",
	"Set LimitMEMLOCK=infinity for the daemon, memlock unlimited in limits.conf, or "
	"--ulimit memlock=-1 for a container.",
};

static const struct cause adapter_exhausted = {
	"adapter-exhausted",
	"The program asks for more, or for larger queues, than the adapter has.",
	"rdma resource, and ibv_devinfo -v for the limits",
	"Use fewer or smaller queues and regions.",
};

static const struct cause bad_memory = {
	"bad-memory",
	"The buffer is unmapped or read-only, or is GPU memory that the adapter cannot pin.",
	"lsmod | grep peermem, for GPU memory",
	"Register only mapped, writable memory; for a GPU, load nvidia-peermem or use dma-buf.",
	CLUE_GPU,
};

static const struct cause pcie_acs = {
	"pcie-acs",
	"With GPU memory, Access Control Services on a PCIe bridge divert the adapter's direct "
	"traffic to the IOMMU.",
	"the job passes with NCCL_NET_GDR_LEVEL=0, and lspci -vvv shows ACSCtl: SrcValid+",
	"Turn ACS off on the bridges between the adapter and the GPU.",
	CLUE_GPU,
};

static const struct cause no_provider = {
	"no-provider",
	"libibverbs or its plug-in for this adapter is missing, or they are of different releases.",
	IN_THE_JOB,
	"Install ibverbs-providers (Debian, Ubuntu) or libibverbs (Red Hat), and do not mix the "
	"distribution's packages with a vendor's.",
	CLUE_PROVIDER,
};

static const struct cause no_device_files = {
	"no-device-files",
	"/dev/infiniband is missing, as in a container that sees the host's sysfs but was not "
	"given its devices.",
	IN_THE_JOB,
	"Pass /dev/infiniband in and allow locked memory; on a host, load ib_uverbs, ib_umad and "
	"rdma_ucm.",
};

static const struct cause no_permission = {
	"no-permission",
	"This user may not open the device file.",
	"ls -l /dev/infiniband",
	"Install rdma-core's udev rules, which open uverbs and rdma_cm to all; umad needs root.",
	CLUE_PERMISSION,
};

static const struct cause no_driver = {
	"no-driver",
	"The host has no adapter, or its kernel driver is not loaded.",
	"ls /sys/class/infiniband; lspci",
	"Load the driver, such as mlx5_ib.",
};

static const struct cause wrong_setting = {
	"wrong-setting",
	"A setting names a device, port or transport that this host does not have.",
	IN_THE_JOB,
	"Correct or remove the setting; softib doctor -v lists what there is.",
};

static const struct cause port_down = {
	"port-down",
	"The port has no link.",
	THAT_HOST,
	"Plug in or replace the cable, or select the port that has one.",
};

static const struct cause unused_gid = {
	"unused-gid",
	"The chosen GID index is empty on this port. Indexes move when addresses change, and "
	"differ inside containers.",
	"softib doctor -v, from inside the job",
	"Choose an index that exists on every host, or leave the choice to the library.",
};

static const struct cause no_address = {
	"no-address",
	"The RDMA port's interface is down or has no address, or the address or port in use is "
	"not free on it.",
	"softib doctor -v",
	"Configure the interface (IPoIB needs ib_ipoib), and use its address.",
};

static const struct cause dat_conf_elsewhere = {
	"dat-conf-elsewhere",
	"dat.conf is not where DAPL looks; distributions also put it in /etc/rdma.",
	THAT_HOST,
	"Point DAT_OVERRIDE at the real file, or link it to /etc/dat.conf.",
};

static const struct cause dapl_name = {
	"dapl-name",
	"The provider's name is not the first field of a line of dat.conf, or that line's library "
	"is missing. Stock names end in the port number, as in ofa-v2-mlx4_0-1.",
	THAT_HOST,
	"Use a name from dat.conf whose device exists.",
};

static const struct cause firmware_fault = {
	"firmware-fault",
	"The adapter's firmware failed, or the driver was unloaded.",
	"dmesg, on that host",
	"Restart the host, and update the firmware if it happens again.",
};

static const struct cause slot_or_heat = {
	"slot-or-heat",
	"The adapter overheated, or dropped off the PCIe bus.",
	"lspci -vvv, and the host's hardware log",
	"Check the airflow, and reseat the card.",
	CLUE_PCIE | CLUE_HEAT,
};

static const struct cause narrow_counters = {
	"narrow-counters",
	"The counter has 32 bits, which a fast link fills in a second or so.",
	"perfquery -x",
	"Read the 64-bit counters. They count units of four bytes, and nothing need reset them.",
};

/* The program */

static const struct cause mtu_mismatch = {
	"mtu-mismatch",
	"The two ends use different path MTUs, each taken from its own port.",
	ALL_PAIRS,
	"Give both ports the same MTU, or have the program exchange them and use the smaller.",
	CLUE_GPU,
};

static const struct cause short_receive = {
	"short-receive",
	"A message is longer than the receive that was posted for it, as when the two ends have "
	"different settings or versions.",
	REHEARSE,
	"Post receives as large as the largest message, with 40 more bytes on UD.",
};

static const struct cause forbidden_operation = {
	"forbidden-operation",
	"The responder's QP does not allow the operation, an atomic is misaligned, or more reads "
	"are under way than max_dest_rd_atomic.",
	REHEARSE,
	"Correct qp_access_flags, the address, or max_rd_atomic.",
};

static const struct cause bad_rkey = {
	"bad-rkey",
	"The rkey is of another protection domain or adapter, or was deregistered; or the range "
	"or the access is outside what was registered.",
	REHEARSE,
	"Take the key from the connection's own protection domain, and keep the region registered "
	"until the peer has finished.",
};

static const struct cause bad_lkey = {
	"bad-lkey",
	"The lkey is wrong or was deregistered, or the buffer lies outside its region.",
	REHEARSE,
	"Register the whole buffer in the QP's protection domain, and keep it so until the "
	"request completes.",
};

static const struct cause malformed_request = {
	"malformed-request",
	"The request or its attributes do not suit the QP's type, state or limits.",
	REHEARSE,
	"Correct the request.",
};

static const struct cause no_receive = {
	"no-receive",
	"A send arrived before the peer had posted a receive, and rnr_retry allowed too few tries.",
	"grep . /sys/class/infiniband/*/ports/*/hw_counters/out_of_buffer, on the peer",
	"Post receives before the peer can send, and set rnr_retry to 7, which has no limit.",
};

static const struct cause long_rnr_timer = {
	"long-rnr-timer",
	"The receiver runs out of posted receives, and its min_rnr_timer makes senders wait: 0 "
	"means 655 ms.",
	"read the counter again while the program stalls",
	"Set min_rnr_timer to 12 (0.64 ms), and keep more receives posted.",
};

static const struct cause earlier_error = {
	"earlier-error",
	"An earlier error broke the connection, and this log does not show it.",
	"softib doctor explain, on the peer's log and on dmesg of both hosts",
	"Look for the first completion or event that is not a flush, on both ends.",
};

static const struct cause orderly_end = {
	"orderly-end",
	"The connection was being closed, which is harmless.",
	"the job's exit status",
	"None.",
};

static const struct cause unpolled_queue = {
	"unpolled-queue",
	"More requests are outstanding than the queue holds: completions are not polled soon "
	"enough, or none is signalled.",
	REHEARSE,
	"Size the queue for all that can be outstanding, signal some sends, and poll them.",
};

static const struct cause no_listener = {
	"no-listener",
	"Nothing listens on that address and port (status 8), or the server turned the client "
	"away (status 28).",
	"rdma resource show cm_id, on the server, and its log",
	"Start the server first, and match its address, port, version and access list.",
};

static const struct cause terse_library = {
	"terse-library",
	"The library does not print the status at this level of logging.",
	"run again with UCX_LOG_LEVEL=diag, FI_LOG_LEVEL=warn or NCCL_DEBUG=INFO",
	"Give that log to softib doctor explain.",
};

static const struct cause openib_disabled = {
	"openib-disabled",
	"Open MPI 4 leaves InfiniBand to UCX, and its older openib component complains although "
	"the job runs well.",
	"the job's speed",
	"Add --mca btl ^openib.",
};

const struct symptom symptoms[SYMPTOM_COUNT] = {
	[LOCAL_LENGTH] = { "local-length-error",
			   ROLE_ERROR,
			   "a message did not fit (status 1)",
			   "A message was longer than its buffer, or a packet was of an unexpected "
			   "size.",
			   { &short_receive, &mtu_mismatch } },
	[LOCAL_QP_OPERATION] = { "local-qp-error",
				 ROLE_ERROR,
				 "the adapter could not make sense of a request (status 2)",
				 "A work request was inconsistent with its QP.",
				 { &malformed_request, &firmware_fault } },
	[LOCAL_PROTECTION] = { "local-protection-error",
			       ROLE_ERROR,
			       "a local buffer was out of reach (status 4)",
			       "The adapter could not read or write a buffer on the host that "
			       "reports it.",
			       { &bad_lkey, &pcie_acs } },
	[FLUSHED] = { "flushed",
		      ROLE_AFTERMATH,
		      "requests were flushed (status 5)",
		      "The QP was in the error state already. A flush is never the first error.",
		      { &earlier_error, &peer_gone, &orderly_end } },
	[BIND_FAILED] = { "bind-error",
			  ROLE_ERROR,
			  "a memory window or key operation failed (status 6)",
			  "A bind, fast registration or invalidation was refused.",
			  { &bad_lkey, &malformed_request } },
	[BAD_RESPONSE] = { "bad-response",
			   ROLE_ERROR,
			   "the peer's answer was of the wrong kind (status 7)",
			   "The response did not fit the request.",
			   { &mtu_mismatch, &firmware_fault } },
	[ACCESS_VIOLATION] = { "access-violation",
			       ROLE_ERROR,
			       "a peer's request was refused here (status 8)",
			       "The host that reports it refused what a peer sent; that peer sees "
			       "status 9 or 10.",
			       { &bad_rkey, &mtu_mismatch, &forbidden_operation } },
	[INVALID_REQUEST] = { "invalid-request",
			      ROLE_ERROR,
			      "the responder found a request invalid (status 9)",
			      "The packets arrived, and the responder refused their size, order or "
			      "operation.",
			      { &mtu_mismatch, &short_receive, &forbidden_operation } },
	[REMOTE_ACCESS] = { "remote-access-error",
			    ROLE_ERROR,
			    "the peer refused access to its memory (status 10)",
			    "The fabric works; the peer did not accept the key or the range.",
			    { &bad_rkey, &peer_gone } },
	[REMOTE_OPERATION] = { "remote-operation-error",
			       ROLE_ERROR,
			       "the peer could not finish a request (status 11)",
			       "The fault is on the peer, which could not reach its own buffer.",
			       { &bad_lkey, &pcie_acs, &peer_gone } },
	[RETRY_EXCEEDED] = { "retry-exceeded",
			     ROLE_ERROR,
			     "a send was never acknowledged (status 12)",
			     "No answer came, after every retry. Ports that are Active, and a few "
			     "pairs that work, rule out none of these.",
			     { &bad_path, &peer_gone, &wrong_gid, &lossy_ethernet, &wrong_partition,
			       &separate_rails, &short_timeout } },
	[RNR_EXCEEDED] = { "rnr-retry-exceeded",
			   ROLE_ERROR,
			   "the peer had no receive posted (status 13)",
			   "The fabric works; the peer answered \"receiver not ready\" until the "
			   "retries ran out.",
			   { &no_receive, &peer_gone } },
	[REMOTE_ABORT] = { "remote-abort",
			   ROLE_ERROR,
			   "the peer aborted a request (status 16)",
			   "The responder gave up in the middle of an operation.",
			   { &peer_gone, &earlier_error } },
	[RECEIVER_STALLS] = { "receiver-stalls",
			      ROLE_WARNING,
			      "messages found no receive posted",
			      "Nothing fails, but each time the sender waits before it tries "
			      "again.",
			      { &long_rnr_timer } },
	[COMPLETION_FAILED] = { "completion-failed",
				ROLE_VAGUE,
				"a request failed, and the log does not say how",
				"A completion had an error status.",
				{ &terse_library, &peer_gone, &bad_path } },
	[CQ_OVERRUN] = { "cq-overrun",
			 ROLE_ERROR,
			 "a completion queue overflowed",
			 "The CQ was full, so it and all its QPs have stopped.",
			 { &unpolled_queue } },
	[QP_FATAL] = { "qp-fatal",
		       ROLE_VAGUE,
		       "a QP failed without a completion",
		       "The adapter stopped a QP or a shared receive queue.",
		       { &unpolled_queue, &earlier_error, &firmware_fault } },
	[DEVICE_FATAL] = { "device-fatal",
			   ROLE_ERROR,
			   "an adapter failed",
			   "Every connection of that adapter is lost; its peers see status 12.",
			   { &firmware_fault, &slot_or_heat } },
	[PORT_WENT_DOWN] = { "port-went-down",
			     ROLE_ERROR,
			     "a port's link went down",
			     "Connections survive an outage only if it is shorter than their "
			     "retries.",
			     { &link_cut, &flapping_link } },
	[SM_TOOK_OVER] = { "sm-took-over",
			   ROLE_NOTICE,
			   "a subnet manager took charge",
			   "Ports were asked to register again. Connections go on while LIDs and "
			   "routes stay.",
			   { &sm_handover, &restless_sm } },
	[ADDRESS_CHANGED] = { "address-changed",
			      ROLE_WARNING,
			      "a port's LID or partitions changed",
			      "Connections made before the change may now reach nobody.",
			      { &sm_reconfigured, &restless_sm } },
	[PEER_TIMED_OUT] = { "peer-timed-out",
			     ROLE_ERROR,
			     "a peer stopped answering",
			     "The library's own time limit ran out.",
			     { &peer_gone, &bad_path, &lossy_ethernet } },
	[LOCKED_MEMORY] = { "locked-memory",
			    ROLE_ERROR,
			    "memory could not be pinned",
			    "Queues and registered regions are locked in memory, so this comes "
			    "with plenty free.",
			    { &low_memlock, &adapter_exhausted } },
	[REGISTRATION_FAILED] = { "registration-failed",
				  ROLE_ERROR,
				  "memory could not be registered",
				  "ibv_reg_mr failed.",
				  { &low_memlock, &bad_memory, &adapter_exhausted } },
	[QUEUE_REFUSED] = { "queue-refused",
			    ROLE_ERROR,
			    "a queue could not be created",
			    "The adapter or the kernel refused a QP, CQ or SRQ.",
			    { &low_memlock, &adapter_exhausted } },
	[QUEUE_FULL] = { "queue-full",
			 ROLE_ERROR,
			 "a work queue was full",
			 "Here ENOMEM means that the queue has no free slot, not that memory is "
			 "short.",
			 { &unpolled_queue } },
	[PEER_UNRESOLVED] = { "peer-unresolved",
			      ROLE_ERROR,
			      "the peer's address could not be resolved",
			      "ARP or neighbour discovery on the RDMA port's interface got no "
			      "answer.",
			      { &separate_rails, &no_ip_path, &wrong_gid } },
	[MODIFY_REFUSED] = { "modify-qp-failed",
			     ROLE_VAGUE,
			     "a QP could not be connected",
			     "ibv_modify_qp refused the address or the attributes.",
			     { &unused_gid, &separate_rails, &malformed_request } },
	[BAD_GID] = { "bad-gid",
		      ROLE_ERROR,
		      "the local GID does not exist",
		      "The port has no usable entry at that index.",
		      { &unused_gid, &no_address } },
	[BAD_PKEY] = { "bad-pkey",
		       ROLE_ERROR,
		       "the port is not in the partition",
		       "The port's table lacks the P_Key that was asked for.",
		       { &wrong_partition, &no_sm } },
	[ROUTE_UNRESOLVED] = { "route-unresolved",
			       ROLE_ERROR,
			       "no path to the peer was found",
			       "The subnet administrator gave no path record.",
			       { &no_sm, &wrong_partition, &separate_rails } },
	[CONNECTION_REJECTED] = { "connection-rejected",
				  ROLE_ERROR,
				  "the peer rejected a connection",
				  "The fabric works; the other host answered, and said no.",
				  { &no_listener, &peer_gone } },
	[CONNECTION_UNANSWERED] = { "connection-unanswered",
				    ROLE_ERROR,
				    "a connection request got no answer",
				    "The request or its reply was lost, or the peer was too busy "
				    "to accept in time.",
				    { &bad_path, &peer_gone, &wrong_partition, &separate_rails } },
	[LOCAL_ADDRESS] = { "bad-local-address",
			    ROLE_ERROR,
			    "the local address is not an RDMA port's",
			    "rdma_cm finds the adapter by an IP address, and could not use this "
			    "one.",
			    { &no_address, &wrong_setting } },
	[PROVIDER_MISSING] = { "provider-missing",
			       ROLE_ERROR,
			       "the adapter's user-space library is missing",
			       "The kernel may well list the device, but programs cannot use it.",
			       { &no_provider } },
	[PROVIDER_UNLOADABLE] = { "provider-unloadable",
				  ROLE_WARNING,
				  "a plug-in of libibverbs did not load",
				  "This is harmless if it is for another kind of adapter.",
				  { &no_provider } },
	[CANNOT_OPEN_DEVICE] = { "cannot-open-device",
				 ROLE_ERROR,
				 "the adapter could not be opened",
				 "The device is listed, but its device file could not be used.",
				 { &no_device_files, &no_permission, &no_provider } },
	[NO_DEVICE] = { "no-device-found",
			ROLE_VAGUE,
			"no adapter was found",
			"The program fails, or falls back to TCP and runs slowly.",
			{ &no_provider, &no_device_files, &port_down, &no_driver,
			  &wrong_setting } },
	[NO_SUCH_DEVICE] = { "no-such-device",
			     ROLE_VAGUE,
			     "a device that was asked for does not exist",
			     "Names differ between hosts and between kernels.",
			     { &wrong_setting, &port_down, &no_provider } },
	[NO_TRANSPORT] = { "no-transport",
			   ROLE_VAGUE,
			   "the library found no RDMA transport to use",
			   "Its set-up failed before anything was sent.",
			   { &wrong_setting, &port_down, &no_provider, &low_memlock } },
	[OPENIB_UNUSED] = { "openib-unused",
			    ROLE_WARNING,
			    "Open MPI's openib component did not start",
			    "The job goes on with another transport, which may be UCX or may be "
			    "TCP.",
			    { &openib_disabled, &low_memlock, &no_address } },
	[DAT_CONF] = { "dat-conf-unreadable",
		       ROLE_ERROR,
		       "DAPL could not read dat.conf",
		       "Without that file no provider's name resolves. Programs on plain verbs "
		       "still work.",
		       { &dat_conf_elsewhere, &dapl_name } },
	[DAPL_PROVIDER] = { "dapl-provider-unknown",
			    ROLE_ERROR,
			    "DAPL has no such provider",
			    "DAPL turns a provider's name into a library and a device through "
			    "dat.conf.",
			    { &dapl_name, &dat_conf_elsewhere } },
	[NO_SM] = { "port-initializing",
		    ROLE_ERROR,
		    "a port has a link but was never made Active",
		    "Nothing has given it a LID and routes.",
		    { &no_sm } },
	[PORT_NOT_ACTIVE] = { "port-not-active",
			      ROLE_VAGUE,
			      "the port is not Active",
			      "The program fails, or falls back to TCP and runs slowly.",
			      { &port_down, &no_sm, &wrong_setting } },
	[JOIN_REFUSED] = { "join-refused",
			   ROLE_ERROR,
			   "a port could not join a multicast group",
			   "IPoIB cannot start without its broadcast group, and rdma_cm needs "
			   "IPoIB.",
			   { &slow_port, &no_group, &no_sm } },
	[MAD_TIMEOUT] = { "mad-timeout",
			  ROLE_VAGUE,
			  "a management query got no answer",
			  "A node, or the subnet manager, did not reply.",
			  { &bad_path, &no_sm, &flapping_link } },
	[DEFAULT_PREFIX] = { "default-prefix",
			     ROLE_WARNING,
			     "several ports have the default subnet prefix",
			     "Open MPI takes them for one fabric. If they are not, it fails with "
			     "status 12.",
			     { &separate_rails } },
	[IPOIB_STUCK] = { "ipoib-stuck",
			  ROLE_ERROR,
			  "IPoIB's send queue stopped moving",
			  "Packets could not leave the port for seconds on end.",
			  { &bad_path, &flapping_link, &firmware_fault } },
	[COUNTER_SATURATED] = { "counter-saturated",
				ROLE_WARNING,
				"a traffic counter has stopped at its maximum",
				"Nothing fails, but a busy port reads as idle.",
				{ &narrow_counters } },
	[CONNECTION_LOST] = { "connection-lost",
			      ROLE_AFTERMATH,
			      "a library gave up on a connection",
			      "This is its last word, and not the error itself.",
			      { &earlier_error, &peer_gone, &bad_path } },
};
