/* SPDX-License-Identifier: BSD-2-Clause */
/* How each library and driver words each symptom. pattern.h has the syntax. */
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "doctor/explain/knowledge.h"

#define EVERYDAY .is_everyday = true

#define PINNING_VERBS                                                                              \
	"<ibv_reg_mr|ibv_create_cq|ibv_create_qp|ibv_create_srq|ibv_exp_reg_mr|rdma_create_qp|"    \
	"mlx5dv_devx_umem_reg|mlx5dv_create_qp|fi_mr_reg>"
#define NO_MEMORY "<cannot allocate memory|enomem|errno 12|errno=12|errno: 12|error 12>"
#define TIMED_OUT "<timed out|etimedout|errno 110|errno=110|with 110>"
#define NO_ROUTE "<no route to host|network is unreachable>"

const struct wording wordings[] = {
	/* Clues, which may be on any line. */
	{ "</roce|link_layer: ethernet|link layer: ethernet|link type: ethernet>", CLUE_ONLY,
	  CLUE_ROCE },
	{ "<gid ::ffff:|gid=::ffff:|nccl_ib_gid_index set>", CLUE_ONLY, CLUE_ROCE },
	{ "{device}:{n}/ib <(synd|[>", CLUE_ONLY, CLUE_INFINIBAND },
	{ "nccl info net/ib : using *:{n}/ib", CLUE_ONLY, CLUE_INFINIBAND },
	{ "<link_layer|link layer|link type >: <infiniband|ib>", CLUE_ONLY, CLUE_INFINIBAND },
	{ "<localgid |local gid |sgid=|lid 0x0000*gid >fe80:", CLUE_ONLY, CLUE_LINK_LOCAL_GID },
	{ "nccl_ib_gid_index set by environment to <0|1>", CLUE_ONLY, CLUE_LINK_LOCAL_GID },
	{ "nccl_ib_timeout set by environment to <1|2|3|4|5|6|7|8|9|10|11|12|13>", CLUE_ONLY,
	  CLUE_SHORT_TIMEOUT },
	{ "<mpi_init|mpi startup()>*<fail|error|wrong|cannot>", CLUE_ONLY, CLUE_START_UP },
	{ "error in <|p>mpi_init", CLUE_ONLY, CLUE_START_UP },
	{ "<nccl warn|nccl info|nvshmem|gpudirect|cuda_copy>", CLUE_ONLY, CLUE_GPU },
	{ "<ibv_open_device|/dev/infiniband|open_hca>*<permission denied|not permitted>", CLUE_ONLY,
	  CLUE_PERMISSION },
	{ "<mlx5_pci_err_detected|mlx4_pci_err_detected|pci slot is unavailable>", CLUE_ONLY,
	  CLUE_PCIE },
	{ "mlx<4|5>_core*high temperature", CLUE_ONLY, CLUE_HEAT },

	/*
	 * Launchers, the shell and the kernel, on a process that died. SIGABRT is how libraries
	 * give up.
	 */
	{ "process rank {rank} with pid {pid} on node {host} exited on signal <4|7|8|9|11>",
	  PROCESS_DIED },
	{ "srun: error: {host}: <task|tasks> {rank}*: <segmentation|out of memory|bus error>",
	  PROCESS_DIED },
	{ "<oom-kill event|oom_kill event|out of memory: kill|due to node failure>", PROCESS_DIED },
	{ "[{host}:{pid}*caught signal <4|7|8|11>", PROCESS_DIED },
	{ ": line {n}: {pid} <killed|segmentation fault|bus error|illegal instruction>",
	  PROCESS_DIED },
	{ "<orte|prte> has lost communication with a remote daemon", PROCESS_DIED },

	/* Open MPI */
	{ "error polling * with status * status number {status}", BY_CODE },
	{ "the infiniband retry count between two mpi processes", RETRY_EXCEEDED },
	{ "the openfabrics \"receiver not ready\" retry count", RNR_EXCEEDED },
	{ "allocate some locked memory", LOCKED_MEMORY },
	{ "create an internal queue. this typically", QUEUE_REFUSED },
	{ "but there are no active ports detected", PORT_NOT_ACTIVE },
	{ "there was an error initializing an openfabrics device", OPENIB_UNUSED },
	{ "no openfabrics connection schemes reported", OPENIB_UNUSED },
	{ "nonexistent openfabrics devices/ports", NO_SUCH_DEVICE },
	{ "default subnet gid prefix was detected", DEFAULT_PREFIX },
	{ "tried to use a gid index that was too large", BAD_GID },
	{ "the openfabrics stack has reported a network error event", COMPLETION_FAILED },
	{ "<local host|hostname>: {host}", SEQUEL },
	{ "local device: {device}", SEQUEL },
	{ "peer host: {peer}", SEQUEL },
	{ "^------------------------------", END_OF_MESSAGE },

	/* HP-MPI and Platform MPI */
	{ "ibv_poll_cq*<wrong|bad> status {status}", BY_CODE },
	{ "<ibv_ring_all2all() failed|processes cannot connect to rdma device>", CONNECTION_LOST },
	{ "<can't|cannot> initialize rdma device", NO_TRANSPORT },
	{ "could not pin pre-pinned rdma region", LOCKED_MEMORY },

	/* MVAPICH, and NCCL before it named the peer */
	{ "got completion with error {status}", BY_CODE },
	{ "wc.status={status}", BY_CODE },
	{ "got fatal event {event}", BY_CODE },
	{ "cannot register vbuf region", LOCKED_MEMORY },
	{ "<no active hcas found|no ib device found>", NO_DEVICE },

	/* NCCL */
	{ "got completion from peer *with <error |status=>{status}", BY_CODE },
	{ "net/ib : unable to open device", CANNOT_OPEN_DEVICE },
	{ "net/ib : no device found", NO_DEVICE },
	{ "net/ib : remote * device is incompatible with the local", NO_TRANSPORT },

	/* UCX */
	{ "(synd 0x{syndrome} vend 0x", BY_CODE },
	{ "rqpn * rlid {peer_lid}", SEQUEL },
	{ "rqpn * dlid={peer_lid}", SEQUEL },
	{ "please set max locked memory", LOCKED_MEMORY },
	{ "ud endpoint * unhandled timeout error", PEER_TIMED_OUT },
	{ "<there is no valid pkey to use on|unable to find specified pkey>", BAD_PKEY },
	{ "failed to find a gid which matches", BAD_GID },
	{ "ucx warn network device* not available, please use one or more of", NO_SUCH_DEVICE },
	{ "ucx error no <usable transports/devices|active messages transport to>", NO_TRANSPORT },
	{ "ucx *endpoint timeout", CONNECTION_LOST },

	/* DAPL, and Intel MPI on it */
	{ "dto completion <err: status|error:> {status}", BY_CODE },
	{ "dto operation posted for * completed with error. status=0x{dto}", BY_CODE },
	{ "dapl async_event<: dev err| qp * event| cq * err> {event}", BY_CODE },
	{ "dat registry: <default|dat_override>, bad filename", DAT_CONF },
	{ "dat registry: error parsing", DAT_CONF },
	{ "<not found in dynamic registry|static registry unable to load library>", DAPL_PROVIDER },
	{ "^{pid}: error *dat_provider_not_found", DAPL_PROVIDER },
	{ "<dat_provider_not_found|dat: library load failure>", DAPL_PROVIDER },
	{ "open_hca: device {device} not found", NO_SUCH_DEVICE },
	{ "open_hca: dev open failed", CANNOT_OPEN_DEVICE },
	{ "open_hca: <getaddr_netdev error|rdma_bind err>", LOCAL_ADDRESS },
	{ "<cm_req|ucm connect: req|cm_reply:> retries exhausted", CONNECTION_UNANSWERED },
	{ "unexpected dapl <|connection >event 0x<4007|4008>", CONNECTION_UNANSWERED },
	{ "unexpected dapl <|connection >event 0x<4002|4003>", CONNECTION_REJECTED },
	{ "unexpected dapl <|connection >event", CONNECTION_LOST },
	{ "<dapl|ofa|ofi> fabric is not available and fallback", NO_TRANSPORT },

	/* libfabric, and MPICH and Intel MPI on it. Its warnings carry libibverbs' words. */
	{ "ofi <addrinfo|getinfo>() failed", NO_TRANSPORT },
	{ "<ofi memory registration failed|unable to register memory>*" NO_MEMORY, LOCKED_MEMORY },
	{ "<ofi poll failed|fi_cq_readerr>*<verbs|ofi_rxm|nic=mlx>", COMPLETION_FAILED },
	{ "<ofi_rxm|verbs>*fi_cq_readerr*flushed", FLUSHED },

	/* perftest and rdma-core's examples */
	{ "failed status {status}: wr_id", BY_CODE },
	{ "failed status*({status})< for|:> wr_id", BY_CODE },
	{ "<poll send cq error status=|cq completion failed status >{status}", BY_CODE },
	{ "completion with error at <client|server>", COMPLETION_FAILED },
	{ "couldn't <allocate|register> mr", REGISTRATION_FAILED },
	{ "<couldn't|unable to|failed to> create <cq|qp|srq>", QUEUE_REFUSED },
	{ "couldn't get context for", CANNOT_OPEN_DEVICE, EVERYDAY },
	{ "<no ib devices found|failed to get ib devices list>", NO_DEVICE },
	{ "^<did not detect devices|0 hcas found>", NO_DEVICE },
	{ "ib device {device} <not|wasn't> found", NO_SUCH_DEVICE },
	{ "<port number {n} state is initializing|couldn't get local lid>", NO_SM },
	{ "port number {n} state is down", PORT_NOT_ACTIVE },
	{ "<can't read sgid of index|could not get local gid>", BAD_GID },
	{ "failed to modify qp <|{n} >to <init|rtr|rts>", MODIFY_REFUSED },

	/* Lustre */
	{ "rdma (tx: *) failed: {status}", BY_CODE },
	{ "kiblnd_tx_complete*: failed {status}", BY_CODE },
	{ "rx from *@o2ib* failed: {status}", BY_CODE },
	{ "@o2ib*: async <qp|cq> event type {event}", BY_CODE },
	{ "<timed out rdma with|kiblnd_check_txs*timed out tx|timed out tx for *@o2ib>",
	  PEER_TIMED_OUT },
	{ "@o2ib*: addr error", PEER_UNRESOLVED },
	{ "@o2ib*: route error", ROUTE_UNRESOLVED },
	{ "@o2ib*: <unreachable|connect error>", CONNECTION_UNANSWERED },
	{ "@o2ib*rejected", CONNECTION_REJECTED },

	/* NVMe over Fabrics, in the kernel and in SPDK; iSER, SRP and NFS */
	{ "for cqe * failed with status *({status})", BY_CODE },
	{ "error on cq *status: ({status})", BY_CODE },
	{ "nvme*connect rejected: status", CONNECTION_REJECTED },
	{ "nvme*rdma connection establishment failed (-110)", CONNECTION_UNANSWERED },
	{ "nvme*rdma connection establishment failed", CONNECTION_LOST },
	{ "nvme*rdma_resolve_addr <|wait >failed (-<110|113|101>)", PEER_UNRESOLVED },
	{ "nvme*cq transport error", COMPLETION_FAILED },
	{ "<ib_srp|srp>: failed * status *({status})", BY_CODE },
	{ "<iser|isert|rpcrdma|svcrdma>:*({status}<) vend_err|/0x>", BY_CODE },

	/* GPFS, which prints the names below, and Ceph */
	{ "verbs rdma closed connection to", CONNECTION_LOST },
	{ "verbs rdma failed to start", NO_TRANSPORT },
	{ "work request returned error for buffer(*) status({status}", BY_CODE },
	{ "connection between server and client not working", RETRY_EXCEEDED },
	{ "infiniband *failed to transition to <init|rtr|rts> state", MODIFY_REFUSED },
	{ "infiniband *failed to register*memory", REGISTRATION_FAILED },
	{ "infiniband *failed to create queue pair", QUEUE_REFUSED },
	{ "for rdma to work properly user memlock", LOCKED_MEMORY },

	/* The kernel's drivers */
	{ "mlx5_poll_one*: syndrome 0x{syndrome}", BY_CODE },
	{ "mlx5: *got completion with error:", COMPLETION_FAILED },
	{ "mlx5*dump error cqe", COMPLETION_FAILED },
	{ "mlx<4|5>*cq <overrun|error> on cqn", CQ_OVERRUN },
	{ "mlx4*local qp operation err", LOCAL_QP_OPERATION },
	{ "mlx5_core*<device's health compromised|fatal error {n} detected>", DEVICE_FATAL },
	{ "mlx5_core*timeout. will cause a leak of a command resource", DEVICE_FATAL },
	{ "mlx4_core*<internal error detected|device is going to be reset>", DEVICE_FATAL },
	{ "mlx<4|5>_<core|en>*<: link down|cable unplugged|cable error>", PORT_WENT_DOWN },
	{ "failed <cm send|cm recv|send|recv> event (status={status}", BY_CODE },
	{ "multicast join failed for ff12:", JOIN_REFUSED },
	{ "<netdev watchdog: ib{n}|ib{n}: transmit timeout>", IPOIB_STUCK },

	/* OpenSM, the diagnostic tools and sysfs */
	{ "port's rate {n} is less than", JOIN_REFUSED, CLUE_SLOW_PORT },
	{ "<port's mtu {n} is less than|err 1b12:|err 1b11:>", JOIN_REFUSED },
	{ "<err 3113: mad completed in error|err 5411: dr smp send completed with error>",
	  MAD_TIMEOUT },
	{ "ibwarn: *<_do_madrpc failed|mad_rpc: *timeout>", MAD_TIMEOUT },
	{ "<can't open umad port|can't open mad port>", CANNOT_OPEN_DEVICE },
	{ "physical state: linkup", NO_SM, .after = "state: initializing" },
	{ "<state: port_init (2)|state: 2: init|state init physical_state link_up>", NO_SM },
	{ "out_of_buffer<:|: | >0", NO_SYMPTOM },
	{ "out_of_buffer<:|: | >{n}", RECEIVER_STALLS },
	{ "<port_xmit_data|port_rcv_data|portxmitdata|portrcvdata>:*4294967295",
	  COUNTER_SATURATED },

	/* libibverbs' own warnings */
	{ "libibverbs: warning: couldn't open config directory", PROVIDER_MISSING },
	{ "no userspace device-specific driver found", PROVIDER_MISSING },
	{ "libibverbs: warning: driver * does not support the kernel abi", PROVIDER_MISSING },
	{ "libibverbs: warning: couldn't load driver", PROVIDER_UNLOADABLE, CLUE_PROVIDER },
	{ "libibverbs: warning: rlimit_memlock is", LOCKED_MEMORY },
	{ "<libibverbs|librdmacm>.so*cannot open shared object", PROVIDER_MISSING },

	/* Completion statuses by name: libibverbs', the kernel's, Open MPI's, Ceph's and DAPL's. */
	{ "<rnr retry count|receiver not ready retry exceeded|rnr_retry_exc_err>", RNR_EXCEEDED },
	{ "dat_dto_err_receiver_not_ready", RNR_EXCEEDED },
	{ "<transport retry count|retry_exc_err|dat_dto_err_transport>", RETRY_EXCEEDED },
	{ "retry <counter |>exceeded", RETRY_EXCEEDED, EVERYDAY },
	{ "<work request flushed|wr flushed|wr_flush_err|dat_dto_err_flushed>", FLUSHED },
	{ "<loc_len_err|dat_dto_err_local_length|local length error>", LOCAL_LENGTH },
	{ "<loc_qp_op_err|local qp operation error>", LOCAL_QP_OPERATION },
	{ "<loc_prot_err|dat_dto_err_local_protection|local protection error>", LOCAL_PROTECTION },
	{ "<mw_bind_err|memory window bind error>", BIND_FAILED },
	{ "memory <bind|management> operation error", BIND_FAILED, EVERYDAY },
	{ "bad_resp_err", BAD_RESPONSE },
	{ "bad response error", BAD_RESPONSE, EVERYDAY },
	{ "<loc_access_err|event_qp_access_err|local access violation work queue>",
	  ACCESS_VIOLATION },
	{ "local access error", ACCESS_VIOLATION, EVERYDAY },
	{ "<rem_inv_req_err|event_qp_req_err|remote invalid request error>", INVALID_REQUEST },
	{ "invalid request local work queue", INVALID_REQUEST },
	{ "<rem_access_err|dat_dto_err_remote_access>", REMOTE_ACCESS },
	{ "remote access error", REMOTE_ACCESS, EVERYDAY },
	{ "rem_op_err", REMOTE_OPERATION },
	{ "remote operation error", REMOTE_OPERATION, EVERYDAY },
	{ "rem_abort_err", REMOTE_ABORT },
	{ "<wc_fatal_err|wc_general_err|wc_resp_timeout_err>", COMPLETION_FAILED },

	/* Asynchronous events by name. */
	{ "<event_cq_err|async*event*cq error>", CQ_OVERRUN, EVERYDAY },
	{ "<event_qp_fatal|local work queue catastrophic|srq catastrophic error>", QP_FATAL },
	{ "<event_device_fatal|local catastrophic error|rdma_cm_event_device_removal>",
	  DEVICE_FATAL },
	{ "<event_port_err|async*event*port error>", PORT_WENT_DOWN, EVERYDAY },
	{ "<event_client_reregister|event_sm_change|client reregistration|async*event*sm change>",
	  SM_TOOK_OVER, EVERYDAY },
	{ "<event_lid_change|event_pkey_change|async*event*lid change|async*event*p_key change>",
	  ADDRESS_CHANGED, EVERYDAY },

	/* rdma_cm's events. */
	{ "rdma_cm_event_addr_error", PEER_UNRESOLVED },
	{ "rdma_cm_event_route_error", ROUTE_UNRESOLVED },
	{ "rdma_cm_event_<unreachable|connect_error>", CONNECTION_UNANSWERED },
	{ "rdma_cm_event_rejected", CONNECTION_REJECTED },
	{ "rdma_cm_event_multicast_error", JOIN_REFUSED },

	/* A call that failed, in anyone's words: first with its errno, and then without. */
	{ "ibv_create_qp*max_inline_data", NO_SYMPTOM },
	{ PINNING_VERBS "*" NO_MEMORY, LOCKED_MEMORY },
	{ "<ibv_modify_qp|ibv_create_ah|rdma_resolve_addr>*" TIMED_OUT, PEER_UNRESOLVED },
	{ "<ibv_modify_qp|ibv_create_ah|rdma_resolve_addr>*" NO_ROUTE, PEER_UNRESOLVED },
	{ "<ibv_modify_qp|ibv_create_ah>*<no data available|no such device|cannot assign>",
	  BAD_GID },
	{ "<rdma_bind_addr|rdma_resolve_addr>*<no such device|cannot assign|already in use>",
	  LOCAL_ADDRESS },
	{ "<ibv_post_send|ibv_post_recv|ibv_post_srq_recv>*<returned 12|cannot allocate memory>",
	  QUEUE_FULL },
	{ "rdma_connect*connection refused", CONNECTION_REJECTED },
	{ "rdma_create_event_channel*<failed|no such>", CANNOT_OPEN_DEVICE },
	{ "ibv_open_device*<failed|permission denied>", CANNOT_OPEN_DEVICE },
	{ "ibv_get_device_list*<failed|not implemented>", NO_DEVICE },
	{ "<ibv_reg_mr|ibv_reg_dmabuf_mr>*<failed|bad address>", REGISTRATION_FAILED },
	{ "<ibv_create_cq|ibv_create_qp|ibv_create_srq|rdma_create_qp>*failed", QUEUE_REFUSED },
	{ "ibv_modify_qp*<failed|invalid argument>", MODIFY_REFUSED },
	{ "ibv_query_gid*failed", BAD_GID },
	{ "rdma_resolve_route*failed", ROUTE_UNRESOLVED },
	{ NULL },
};

const char *const origins[] = {
	"[{seconds}] ",
	"{date}<]| |+|-|z|:>",

	"] from {host} to: {peer} ",					 /* Open MPI */
	"[[{n},{n}],{rank}]",						 /* Open MPI */
	"[{n},{rank}]",							 /* mpirun --tag-output */
	"[{host}:mpi_rank_{rank}]",					 /* MVAPICH */
	"dest rank={peer_rank}",					 /* MVAPICH */
	"posted for [{peer_rank}:{peer}]",				 /* Intel MPI */
	"^[{rank}:{host}]",						 /* Intel MPI */
	"dapl connection event {w} from {peer_rank}",			 /* Intel MPI */
	"rank {n}:{rank}: ",						 /* HP-MPI */
	") on node {rank} (rank",					 /* MPICH */
	"[{host}:{pid}<]|:| :>",					 /* UCX, Open MPI */
	"{host}:{pid}:{n} [{n}] ",					 /* NCCL */
	"from peer {peer}",						 /* NCCL */
	"<remote gid |remotegid |remotegids |dgid=>::ffff:{peer}",	 /* NCCL, UCX */
	"{host}:<cma|scm|ucm>:{w}:",					 /* DAPL */
	"vendor_err {w} - {peer}",					 /* DAPL */
	"[rank{rank}]",							 /* PyTorch */
	"mlx5: {host}: got completion",					 /* the mlx5 provider */
	"{peer}@o2ib",							 /* Lustre */
	"verbs rdma * to {w} ({peer})",					 /* GPFS */
	"^{w} {n} {n}:{n}:{n} {host} {w}<:|[>",				 /* syslog */
	"^{date}<+{n}:{n}|-{n}:{n}|+{n}|-{n}|z> {host} {w}<: |[{n}]: >", /* journalctl */
	"^[{rank}] ",							 /* mpiexec -l */
	"^{rank}: ",							 /* srun -l */
	"^{host}: ",							 /* pdsh, clush */

	"<on dev|async event on|open device|hca|infiniband|net/ib :|exceeded on|error on> {device}",
	"verbs rdma * on {device} ",
	NULL,
};

static const enum symptom_name by_status[] = {
	[IBV_WC_LOC_LEN_ERR] = LOCAL_LENGTH,
	[IBV_WC_LOC_QP_OP_ERR] = LOCAL_QP_OPERATION,
	[IBV_WC_LOC_EEC_OP_ERR] = COMPLETION_FAILED,
	[IBV_WC_LOC_PROT_ERR] = LOCAL_PROTECTION,
	[IBV_WC_WR_FLUSH_ERR] = FLUSHED,
	[IBV_WC_MW_BIND_ERR] = BIND_FAILED,
	[IBV_WC_BAD_RESP_ERR] = BAD_RESPONSE,
	[IBV_WC_LOC_ACCESS_ERR] = ACCESS_VIOLATION,
	[IBV_WC_REM_INV_REQ_ERR] = INVALID_REQUEST,
	[IBV_WC_REM_ACCESS_ERR] = REMOTE_ACCESS,
	[IBV_WC_REM_OP_ERR] = REMOTE_OPERATION,
	[IBV_WC_RETRY_EXC_ERR] = RETRY_EXCEEDED,
	[IBV_WC_RNR_RETRY_EXC_ERR] = RNR_EXCEEDED,
	[IBV_WC_LOC_RDD_VIOL_ERR] = COMPLETION_FAILED,
	[IBV_WC_REM_INV_RD_REQ_ERR] = INVALID_REQUEST,
	[IBV_WC_REM_ABORT_ERR] = REMOTE_ABORT,
	[IBV_WC_INV_EECN_ERR] = COMPLETION_FAILED,
	[IBV_WC_INV_EEC_STATE_ERR] = COMPLETION_FAILED,
	[IBV_WC_FATAL_ERR] = DEVICE_FATAL,
	[IBV_WC_RESP_TIMEOUT_ERR] = PEER_TIMED_OUT,
	[IBV_WC_GENERAL_ERR] = COMPLETION_FAILED,
};

/* MLX5_CQE_SYNDROME_* */
static const enum symptom_name by_syndrome[] = {
	[0x01] = LOCAL_LENGTH,	   [0x02] = LOCAL_QP_OPERATION, [0x04] = LOCAL_PROTECTION,
	[0x05] = FLUSHED,	   [0x06] = BIND_FAILED,	[0x10] = BAD_RESPONSE,
	[0x11] = ACCESS_VIOLATION, [0x12] = INVALID_REQUEST,	[0x13] = REMOTE_ACCESS,
	[0x14] = REMOTE_OPERATION, [0x15] = RETRY_EXCEEDED,	[0x16] = RNR_EXCEEDED,
	[0x22] = REMOTE_ABORT,
};

/* DAT_DTO_ERR_* */
static const enum symptom_name by_dto_status[] = {
	[1] = FLUSHED,	    [2] = LOCAL_LENGTH,	 [3] = LOCAL_QP_OPERATION, [4] = LOCAL_PROTECTION,
	[5] = BAD_RESPONSE, [6] = REMOTE_ACCESS, [7] = REMOTE_OPERATION,   [8] = RETRY_EXCEEDED,
	[9] = RNR_EXCEEDED, [10] = LOCAL_LENGTH, [11] = BIND_FAILED,
};

static const enum symptom_name by_event[] = {
	[IBV_EVENT_CQ_ERR] = CQ_OVERRUN,
	[IBV_EVENT_QP_FATAL] = QP_FATAL,
	[IBV_EVENT_QP_REQ_ERR] = INVALID_REQUEST,
	[IBV_EVENT_QP_ACCESS_ERR] = ACCESS_VIOLATION,
	[IBV_EVENT_DEVICE_FATAL] = DEVICE_FATAL,
	[IBV_EVENT_PORT_ERR] = PORT_WENT_DOWN,
	[IBV_EVENT_LID_CHANGE] = ADDRESS_CHANGED,
	[IBV_EVENT_PKEY_CHANGE] = ADDRESS_CHANGED,
	[IBV_EVENT_SM_CHANGE] = SM_TOOK_OVER,
	[IBV_EVENT_SRQ_ERR] = QP_FATAL,
	[IBV_EVENT_CLIENT_REREGISTER] = SM_TOOK_OVER,
};

enum symptom_name symptom_of_code(const struct fields *fields)
{
	static const struct {
		enum field field;
		int base;
		const enum symptom_name *table;
		size_t size;
	} codes[] = {
		{ FIELD_STATUS, 10, by_status, ARRAY_SIZE(by_status) },
		{ FIELD_SYNDROME, 16, by_syndrome, ARRAY_SIZE(by_syndrome) },
		{ FIELD_DTO, 16, by_dto_status, ARRAY_SIZE(by_dto_status) },
		{ FIELD_EVENT, 10, by_event, ARRAY_SIZE(by_event) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
		const char *text = fields->text[codes[i].field];
		const unsigned long code = strtoul(text, NULL, codes[i].base);

		if (*text && code < codes[i].size)
			return codes[i].table[code];
	}
	return NO_SYMPTOM;
}

bool mentions_rdma(const char *folded_line)
{
	static const char *const words[] = {
		"ibv_",	      "ib_event",   "verbs",  "rdma",	   "infiniband", "net/ib",
		"ib async",   "mlx",	    "ucx",    "wr_id",	   " cq",	 " qp",
		"completion", "prov_err",   "ofi_",   "rxe",	   "bnxt",	 "hfi1",
		"softib",     "the device", "openib", "wc status",
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strstr(folded_line, words[i]))
			return true;
	return false;
}

bool could_be_host(const char *name)
{
	static const char *const others[] = { "mlx4", "mlx5", "hfi1", "nvme", "ib0", "ib1" };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (strncmp(name, others[i], strlen(others[i])) == 0)
			return false;
	return strpbrk(name, "0123456789") && !strchr(name, '_');
}

bool could_be_device(const char *name)
{
	return name[0] >= 'a' && name[0] <= 'z' && strpbrk(name, "0123456789");
}
