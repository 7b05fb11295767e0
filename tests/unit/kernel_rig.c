/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel_rig.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "kernel/ucma.h"
#include "kernel/umad.h"
#include "kernel/verbs.h"
#include "mgmt/mgmt.h"

static int create_pipe(void *context, struct file *file)
{
	struct kernel_rig *rig = context;

	if (rig->file_count == KERNEL_RIG_MAX_FILES)
		return -ENFILE;
	rig->files[rig->file_count] = file;
	file->id = rig->file_count + 1;
	return rig->file_count++;
}

static void push_nowhere(struct pipe *pipe, const void *record, size_t size)
{
}

static unsigned int purge_nothing(struct pipe *pipe, size_t size,
				  bool (*unwanted)(const void *record, void *context),
				  void *context)
{
	return 0;
}

static void ignore_readable(struct pipe *pipe, bool readable)
{
}

static bool refuse_packets(struct pipe *pipe)
{
	return false;
}

static bool send_nowhere(struct pipe *pipe, const void *record, size_t size)
{
	return true;
}

static const struct pipe_ops pipes = {
	.create = create_pipe,
	.push = push_nowhere,
	.purge = purge_nothing,
	.set_readable = ignore_readable,
	.use_packets = refuse_packets,
	.send_packet = send_nowhere,
};

struct kernel_rig *kernel_rig_create(const struct fabric_options *options)
{
	struct kernel_rig *rig = xcalloc(1, sizeof(*rig));
	struct kernel *kernel = &rig->kernel;
	struct error error = { "" };

	*kernel = (struct kernel){
		.timers = &rig->timers,
		.journal = journal_create(&rig->timers),
		.pipes = &pipes,
		.pipe_context = rig,
	};
	if (fabric_create(options, kernel->timers, kernel->journal, &kernel->fabric, &error) ||
	    verbs_create(kernel, &(struct verbs_options){ 0 }, &error) ||
	    mgmt_create(kernel->fabric, true, &kernel->mgmt, &error) || umad_create(kernel) ||
	    ucma_create(kernel))
		fail_msg("%s", error.text);
	for (size_t i = 0; i < KERNEL_RIG_PROGRAMS; i++)
		rig->programs[i] = (struct process){
			.pid = getpid(),
			.name = "test",
			.host = kernel->fabric->hosts[i],
			.memory_fd = -1,
		};
	return rig;
}

void kernel_rig_destroy(struct kernel_rig *rig)
{
	struct kernel *kernel = &rig->kernel;

	for (size_t i = 0; i < KERNEL_RIG_PROGRAMS; i++)
		verbs_process_exit(kernel->verbs, &rig->programs[i]);
	for (int fd = 0; fd < rig->file_count; fd++)
		kernel_rig_close(rig, fd);
	map_clear(&kernel->files);
	ucma_destroy(kernel->ucma);
	umad_destroy(kernel->umad);
	mgmt_destroy(kernel->mgmt);
	verbs_destroy(kernel->verbs);
	fabric_destroy(kernel->fabric);
	journal_destroy(kernel->journal);
	assert_int_equal(rig->timers.count, 0);
	timers_destroy(&rig->timers);
	free(rig);
}

void kernel_rig_run(struct kernel_rig *rig, uint64_t duration)
{
	const uint64_t end = rig->timers.now + duration;

	for (;;) {
		while (verbs_run(rig->kernel.verbs))
			continue;
		if (rig->timers.now == end)
			return;
		timers_advance(&rig->timers,
			       MAX(rig->timers.now, MIN(timers_next_deadline(&rig->timers), end)));
	}
}

void kernel_rig_close(struct kernel_rig *rig, int fd)
{
	if (rig->files[fd])
		file_release(rig->files[fd]);
	rig->files[fd] = NULL;
}
