/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests to the probe, a line each. This file plays the adapter, so no device is opened. */
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "doctor/hosts/probe/probe.h"
#include "fuzz/fuzz.h"
#include "unit/unit.h"

#define ADAPTER_QPS 16

/* A write's R_Key chooses its fate. */
enum fate {
	FATE_DONE,
	FATE_FAILED,
	FATE_REFUSED,
	FATE_KINDS,
};

static struct probe probe;
static struct ibv_qp qps[ADAPTER_QPS];
static unsigned int qp_count;
static struct text completions;

void say(const char *format, ...)
{
	char line[PROBE_LINE_SIZE];
	va_list values;

	va_start(values, format);
	assert_in_range(vsnprintf(line, sizeof(line), format, values), 1, sizeof(line) - 1);
	va_end(values);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
	const enum fate fate = request->wr.rdma.rkey % FATE_KINDS;
	const struct ibv_wc completion = {
		.wr_id = request->wr_id,
		.status = fate == FATE_DONE ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR,
	};

	if (fate == FATE_REFUSED)
		return EINVAL;
	text_append(&completions, &completion, sizeof(completion));
	return 0;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completion)
{
	if (!completions.length)
		return 0;
	memcpy(completion, completions.data, sizeof(*completion));
	text_consume(&completions, sizeof(*completion));
	return 1;
}

static struct ibv_context context = { .ops = { .post_send = post_send, .poll_cq = poll_cq } };

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	if (qp_count == ADAPTER_QPS) {
		errno = ENOMEM;
		return NULL;
	}
	qps[qp_count] = (struct ibv_qp){ .context = &context, .qp_num = qp_count };
	return &qps[qp_count++];
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	assert_non_null(qp->context);
	return attr->pkey_index || attr->path_mtu > IBV_MTU_4096 ? EINVAL : 0;
}

static int destroy_qp(struct ibv_qp *qp)
{
	assert_non_null(qp->context);
	qp->context = NULL;
	return 0;
}

/* An InfiniBand port, a RoCE port, and one that cannot be tested. */
static void reset_probe(void)
{
	static struct ibv_cq cq = { .context = &context };
	static struct ibv_mr region;

	memset(&probe, 0, sizeof(probe));
	probe.verbs.create_qp = create_qp;
	probe.verbs.modify_qp = modify_qp;
	probe.verbs.destroy_qp = destroy_qp;
	probe.ports[probe.port_count++] = (struct probe_port){ 1, false, &region, &cq };
	probe.ports[probe.port_count++] = (struct probe_port){ 2, true, &region, &cq };
	probe.ports[probe.port_count++] = (struct probe_port){ 3 };
	qp_count = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	reset_probe();
	while (input.size) {
		const struct input part = input_line(&input);
		char *line = strndup((const char *)part.data, part.size);

		obey(&probe, line);
		assert_true(probe.writing_count <= qp_count);
		free(line);
	}
	assert_true(obey(&probe, "end\n"));
	assert_int_equal(probe.writing_count, 0);
	text_clear(&completions);
	return 0;
}
