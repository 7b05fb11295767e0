/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls on /dev/infiniband/umadN, and the agents that their MADs reach, subnet management's too. */
#include "kernel/umad.h"

#include <asm/byteorder.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>

#include "device_file.h"
#include "fuzz.h"
#include "ib/umad_abi.h"

#define TIMEOUT_MS 100
#define PEER_LID 2
#define SWITCH_LID 3 /* where the built-in subnet manager sits */
#define CONGESTION_CLASS_VERSION 2
#define PORT_COUNTERS 0x12
#define CONGESTION_INFO 0x11
#define SWITCH_CONGESTION_SETTING 0x14
#define CONGESTION_TABLE 0x17

#define BIG_16(value) __constant_cpu_to_be16(value)
#define BIG_32(value) __constant_cpu_to_be32(value)

/* Agents are numbered in the order in which they are registered. */
enum {
	SMI_AGENT,
	GSI_AGENT
};

#define REGISTER(program, ...)                                                                     \
	SAMPLE(program, IB_USER_MAD_REGISTER_AGENT2, struct ib_user_mad_reg_req2, __VA_ARGS__)

#define WITH_HEADER(format)                                                                        \
	struct {                                                                                   \
		struct ib_user_mad_hdr header;                                                     \
		struct format mad;                                                                 \
	}
#define SEND(agent, to, format, ...)                                                               \
	SAMPLE(0, SAMPLE_WRITE, WITH_HEADER(format),                                               \
	       { .id = (agent),                                                                    \
		 .timeout_ms = TIMEOUT_MS,                                                         \
		 .qpn = BIG_32((agent) == GSI_AGENT),                                              \
		 .lid = BIG_16(to) },                                                              \
	       { __VA_ARGS__ })

/* Each has a transaction id of its own. */
#define MAD_HEADER(class, version, verb, attribute)                                                \
	.base_version = UMAD_BASE_VERSION, .mgmt_class = (class), .class_version = (version),      \
	.method = (verb), .tid = __constant_cpu_to_be64(__LINE__), .attr_id = BIG_16(attribute)

#define SMP(to, verb, attribute)                                                                   \
	SEND(SMI_AGENT, to, umad_smp, MAD_HEADER(UMAD_CLASS_SUBN_LID_ROUTED, 1, verb, attribute))
#define GMP(to, ...) SEND(GSI_AGENT, to, umad_packet, .mad_hdr = { MAD_HEADER(__VA_ARGS__) })
#define ASK_SA(verb, attribute)                                                                    \
	GMP(SWITCH_LID, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, verb, attribute)

static const struct sample_call samples[] = {
	REGISTER(0, .qpn = MAD_SMI_QPN),
	REGISTER(0, .qpn = MAD_GSI_QPN, .rmpp_version = UMAD_RMPP_VERSION),
	REGISTER(1, .qpn = MAD_GSI_QPN, .mgmt_class = UMAD_CLASS_DEVICE_MGMT,
		 .mgmt_class_version = 1, .method_mask = { UINT64_MAX },
		 .rmpp_version = UMAD_RMPP_VERSION),
	SAMPLE(1, IB_USER_MAD_REGISTER_AGENT, struct ib_user_mad_reg_req, .qpn = MAD_GSI_QPN),

	SEND(SMI_AGENT, UINT16_MAX, umad_smp,
	     MAD_HEADER(UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO),
	     .hop_cnt = 2, .dr_slid = UINT16_MAX, .dr_dlid = UINT16_MAX,
	     .initial_path = { 0, 1, 2 }),
	SAMPLE(0, SAMPLE_READ, WITH_HEADER(umad_smp), .header.id = 0),
	SMP(SWITCH_LID, UMAD_METHOD_GET, UMAD_SM_ATTR_SWITCH_INFO),
	ASK_SA(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_NODE_REC),
	ASK_SA(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC),
	ASK_SA(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_MCMEMBER_REC),
	ASK_SA(UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC),
	ASK_SA(UMAD_METHOD_SET, UMAD_SA_ATTR_SERVICE_REC),
	ASK_SA(UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO),
	GMP(PEER_LID, UMAD_CLASS_PERF_MGMT, 1, UMAD_METHOD_GET, PORT_COUNTERS),
	GMP(SWITCH_LID, UMAD_CLASS_CONG_MGMT, CONGESTION_CLASS_VERSION, UMAD_METHOD_GET,
	    CONGESTION_INFO),
	GMP(SWITCH_LID, UMAD_CLASS_CONG_MGMT, CONGESTION_CLASS_VERSION, UMAD_METHOD_SET,
	    SWITCH_CONGESTION_SETTING),
	GMP(PEER_LID, UMAD_CLASS_CONG_MGMT, CONGESTION_CLASS_VERSION, UMAD_METHOD_SET,
	    CONGESTION_TABLE),
	SEND(GSI_AGENT, PEER_LID, umad_rmpp_packet,
	     .mad_hdr = { MAD_HEADER(UMAD_CLASS_DEVICE_MGMT, 1, UMAD_METHOD_SEND, 0) },
	     .rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE),
	SMP(PEER_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_GUID_INFO),
	SMP(PEER_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_VL_ARB_TABLE),
	SMP(PEER_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_PKEY_TABLE),
	SMP(PEER_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_PORT_INFO),
	SMP(SWITCH_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_SLVL_TABLE),
	SMP(SWITCH_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_MCAST_FT),
	SMP(SWITCH_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_SWITCH_INFO),
	SMP(SWITCH_LID, UMAD_METHOD_SET, UMAD_SM_ATTR_LINEAR_FT),
	SAMPLE(1, IB_USER_MAD_UNREGISTER_AGENT, uint32_t, 0),
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct device_file umad = { umad_open, samples, ARRAY_SIZE(samples) };

	fuzz_device_file(&umad, data, size);
	return 0;
}
