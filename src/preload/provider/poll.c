/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_poll_cq(), and the extended interface to the same. */
#include <string.h>
#include <sys/mman.h>

#include "base/timer.h"
#include "preload/provider/internal.h"
#include "preload/provider/memory_map.h"

static ALWAYS_INLINE struct user_qp *find_qp(const struct attachment *attachment, uint32_t qpn)
{
	struct user_qp *qp =
		atomic_load_explicit(&attachment->qps[qpn % ARENA_MAX_QPS], memory_order_acquire);

	return qp && qp->direct.qpn == qpn ? qp : NULL;
}

static ALWAYS_INLINE struct user_receives *find_receives(const struct attachment *attachment,
							 const struct completion *completion)
{
	struct user_srq *srq;
	struct user_qp *qp;

	if (completion->srq) {
		srq = atomic_load_explicit(&attachment->srqs[completion->srq],
					   memory_order_acquire);
		return srq ? &srq->receives : NULL;
	}
	qp = find_qp(attachment, completion->qpn);
	return qp && qp->receives.copies ? &qp->receives : NULL;
}

/* NULL for a duplicate: the daemon completes for a stopped sender, which may do so too. */
static ALWAYS_INLINE struct posted_receive *find_posted(const struct user_receives *receives,
							uint32_t position)
{
	struct posted_receive *posted = receives ? receives_copy_at(receives, position) : NULL;

	if (likely(posted && atomic_load_explicit(&posted->is_posted, memory_order_acquire) &&
		   posted->position == position))
		return posted;
	return NULL;
}

static ALWAYS_INLINE void release_receive(struct user_receives *receives,
					  struct posted_receive *posted)
{
	atomic_store_explicit(&posted->is_posted, false, memory_order_release);
	if (receives->is_shared)
		atomic_fetch_add(&receives->completed, 1);
	else
		atomic_store_explicit(
			&receives->completed,
			atomic_load_explicit(&receives->completed, memory_order_relaxed) + 1,
			memory_order_release);
}

/* For a buffer that may be gone since the message came. A deregistered one is left alone. */
static __attribute__((cold)) bool place_with_care(const struct shared_key *entry, uint32_t key,
						  struct iovec to, const uint8_t *from)
{
	if (atomic_load(&entry->key) != key)
		return true;
	if (memory_check(to.iov_base, to.iov_len, PROT_WRITE))
		return false;
	memcpy(to.iov_base, from, to.iov_len);
	return true;
}

/* Puts a message that rode in its completion in its buffer. The sender checked the keys. */
static ALWAYS_INLINE bool place_inline(const struct arena *arena,
				       const struct posted_receive *posted,
				       const struct cq_entry *entry)
{
	uint32_t length = MIN(entry->completion.inline_length, sizeof(entry->inline_data));
	uint32_t offset = entry->completion.byte_length - length;
	const uint8_t *data = entry->inline_data;

	for (unsigned int i = 0; i < posted->sge_count && length; i++) {
		const struct ibv_sge *sge = &posted->sges[i];
		const struct shared_key *key = arena_key(arena, sge->lkey);
		struct iovec to;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		to.iov_base = (void *)(uintptr_t)(sge->addr + offset - key->iova + key->address);
		to.iov_len = MIN(sge->length - offset, length);
		/* The key vouches only for what was read before it. */
		atomic_thread_fence(memory_order_acquire);
		if (likely(atomic_load_explicit(&key->key, memory_order_relaxed) == sge->lkey &&
			   !atomic_load_explicit(&key->may_fault, memory_order_relaxed)))
			copy_small(to.iov_base, data, to.iov_len);
		else if (!place_with_care(key, sge->lkey, to, data))
			return false;
		data += to.iov_len;
		length -= to.iov_len;
		offset = 0;
	}
	return true;
}

static ALWAYS_INLINE bool take_receive(struct user_cq *cq, const struct cq_entry *entry,
				       struct ibv_wc *wc)
{
	struct user_receives *receives = find_receives(cq->attachment, &entry->completion);
	struct posted_receive *posted = find_posted(receives, entry->completion.position);

	if (unlikely(!posted))
		return false;
	wc->wr_id = posted->wr_id;
	if (entry->completion.inline_length &&
	    unlikely(!place_inline(&cq->attachment->arena, posted, entry)))
		wc->status = IBV_WC_LOC_PROT_ERR;
	release_receive(receives, posted);
	return true;
}

static ALWAYS_INLINE bool take_send(struct user_cq *cq, const struct cq_entry *entry,
				    struct ibv_wc *wc)
{
	struct user_qp *qp = find_qp(cq->attachment, entry->completion.qpn);

	if (unlikely(!qp))
		return false;
	wc->wr_id = entry->wr_id;
	atomic_store_explicit(&qp->tail, entry->completion.position + 1, memory_order_release);
	return true;
}

static ALWAYS_INLINE bool take(struct user_cq *cq, const struct cq_entry *entry, struct ibv_wc *wc)
{
	const struct completion *completion = &entry->completion;

	*wc = (struct ibv_wc){
		.status = completion->status,
		.opcode = completion->opcode,
		.byte_len = completion->byte_length,
		.imm_data = completion->immediate,
		.qp_num = completion->qpn,
		.src_qp = completion->source_qpn,
		.wc_flags = completion->flags,
		.pkey_index = completion->pkey_index,
		.slid = completion->slid,
		.sl = completion->sl,
		.dlid_path_bits = completion->path_bits,
	};
	return completion->opcode & IBV_WC_RECV ? take_receive(cq, entry, wc)
						: take_send(cq, entry, wc);
}

/* With the daemon gone, the poller flushes what is outstanding, as ConnectX's driver does. */
static bool find_orphan(struct user_cq *cq, struct cq_entry *entry)
{
	struct user_qp *qp;

	*entry = (struct cq_entry){ .completion.status = IBV_WC_WR_FLUSH_ERR };
	for (; (qp = list_first(&cq->senders, struct user_qp, sender_link));
	     list_remove(&qp->sender_link)) {
		struct shared_qp *shared = qp->send_queue.qp;

		if (send_queue_is_with_daemon(&qp->send_queue) &&
		    shared->finished != (uint32_t)shared->posted) {
			entry->completion.qpn = qp->direct.qpn;
			entry->completion.position = shared->finished++;
			entry->wr_id =
				send_queue_at(&qp->send_queue, entry->completion.position)->wr_id;
			return true;
		}
	}
	for (; (qp = list_first(&cq->receivers, struct user_qp, receiver_link));
	     list_remove(&qp->receiver_link)) {
		uint32_t position =
			qp->receives.next_position - (qp->receives.posted - qp->receives.completed);

		if (find_posted(&qp->receives, position)) {
			entry->completion.qpn = qp->direct.qpn;
			entry->completion.position = position;
			entry->completion.opcode = IBV_WC_RECV;
			return true;
		}
	}
	return false;
}

static __attribute__((cold)) int poll_after_death(struct user_cq *cq, struct ibv_wc *wc)
{
	struct cq_entry entry;

	/* So that all that the daemon had finished is seen, now that its death is. */
	atomic_thread_fence(memory_order_acquire);
	return find_orphan(cq, &entry) && take(cq, &entry, wc) ? 0 : -EIO;
}

/* -ENOENT if the queue is empty. */
static ALWAYS_INLINE int poll_one(struct user_cq *cq, struct ibv_wc *wc)
{
	const struct cq_entry *entry;

	while ((entry = cq_peek(&cq->queue))) {
		bool is_news = take(cq, entry, wc);

		if (unlikely(cq->queue.wants_timestamps))
			cq->timestamp = entry->timestamp;
		cq_pop(&cq->queue);
		if (likely(is_news))
			return 0;
	}
	return unlikely(arena_daemon_died(&cq->attachment->arena)) ? poll_after_death(cq, wc)
								   : -ENOENT;
}

int user_poll_cq(struct ibv_cq *ibv_cq, int count, struct ibv_wc *completions)
{
	struct user_cq *cq = to_user_cq(ibv_cq);
	int polled = 0;
	int result = 0;

	do {
		lock_take(&cq->lock);
		while (polled < count && !(result = poll_one(cq, &completions[polled])))
			polled++;
		lock_release(&cq->lock);

		if (polled) {
			thread_note_progress(cq->attachment);
			return polled;
		}
	} while (result != -EIO && thread_note_idle(cq->attachment));
	return result == -EIO ? result : 0;
}

struct discard {
	struct attachment *attachment;
	uint32_t qpn;
	uint32_t srq;
};

static bool is_discarded(const struct completion *completion, void *context)
{
	const struct discard *discard = context;
	struct user_receives *receives;
	struct posted_receive *posted;

	if (discard->qpn ? completion->qpn != discard->qpn : completion->srq != discard->srq)
		return false;
	receives = completion->srq ? find_receives(discard->attachment, completion) : NULL;
	posted = find_posted(receives, completion->position);
	if (posted)
		release_receive(receives, posted);
	return true;
}

void poll_discard(struct user_cq *cq, uint32_t qpn, uint32_t srq)
{
	struct discard discard = { cq->attachment, qpn, srq };

	lock_take(&cq->lock);
	cq_remove(&cq->queue, is_discarded, &discard);
	lock_release(&cq->lock);
}

static struct user_cq *from_extended(struct ibv_cq_ex *cq)
{
	return container_of(cq, struct user_cq, cq_ex);
}

static int next_poll(struct ibv_cq_ex *extended)
{
	struct user_cq *cq = from_extended(extended);
	int result = poll_one(cq, &cq->current);

	if (!result) {
		extended->status = cq->current.status;
		extended->wr_id = cq->current.wr_id;
	}
	return -result;
}

static int start_poll(struct ibv_cq_ex *extended, struct ibv_poll_cq_attr *attributes)
{
	struct user_cq *cq = from_extended(extended);
	int result;

	if (attributes && attributes->comp_mask)
		return EINVAL;
	do {
		lock_take(&cq->lock);
		result = next_poll(extended);
		if (!result)
			return 0;
		lock_release(&cq->lock);
	} while (result == ENOENT && thread_note_idle(cq->attachment));
	return result;
}

static void end_poll(struct ibv_cq_ex *extended)
{
	struct user_cq *cq = from_extended(extended);

	lock_release(&cq->lock);
	thread_note_progress(cq->attachment);
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.qp_num;
}

static uint32_t read_src_qp(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.src_qp;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.wc_flags;
}

static uint32_t read_slid(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.slid;
}

static uint8_t read_sl(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.sl;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->current.dlid_path_bits;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *cq)
{
	return from_extended(cq)->timestamp;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *cq)
{
	uint64_t age = monotonic_now() - from_extended(cq)->timestamp;

	return realtime_now() - age;
}

void poll_install_readers(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
	cq->read_completion_ts = read_completion_ts;
	cq->read_completion_wallclock_ns = read_completion_wallclock_ns;
}
