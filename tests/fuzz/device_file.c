/* SPDX-License-Identifier: BSD-2-Clause */
#include "device_file.h"

#include "fabric/command.h"
#include "fuzz.h"

#define MAX_STEPS 32
#define MAX_CALL_SIZE 1024
#define PAUSE_UNIT (20 * NS_PER_MS)

enum step {
	STEP_CALL,
	STEP_CALL_OF_OTHER_SIZE,
	STEP_CALL_BY_OTHER_PROGRAM,
	STEP_WAIT,
	STEP_FAULT,
	STEP_CLOSE,
	STEP_KINDS,
};

static void add_note(struct text *notes, enum control_note_kind kind, uint64_t subject,
		     const void *data, size_t size)
{
	const struct control_note note = { .kind = kind, .size = size, .subject = subject };

	text_append(notes, &note, sizeof(note));
	text_append(notes, data, size);
}

static void check_and_clear_notes(struct text *reply)
{
	struct control_notes notes = { reply->data, reply->length };
	struct control_note note;
	const void *bytes;

	while (control_next_note(&notes, &note, &bytes))
		assert_in_range(note.kind, NOTE_MEMORY, NOTE_INSTALL);
	assert_int_equal(notes.size, 0);
	text_clear(reply);
}

static long call_file(struct file *file, struct call *call, const struct sample_call *sample)
{
	const struct file_ops *ops = file->ops;

	if (sample->request == SAMPLE_WRITE)
		return ops->write(file, call, sample->bytes, sample->size);
	if (sample->request == SAMPLE_READ)
		return ops->read(file, call, SAMPLE_ADDRESS, sample->size);
	return ops->ioctl(file, call, sample->request, SAMPLE_ADDRESS);
}

/* Each program's descriptor for the device is its own number. */
static long make_call(struct kernel_rig *rig, const struct sample_call *sample)
{
	struct call call = { .kernel = &rig->kernel, .process = &rig->programs[sample->program] };
	struct file *file = rig->files[sample->program];
	struct text notes = { 0 };
	long result;

	if (!file)
		return -EBADF;
	add_note(&notes, NOTE_MEMORY, SAMPLE_ADDRESS, sample->bytes, sample->size);
	for (int fd = 0; fd < rig->file_count; fd++)
		if (rig->files[fd])
			add_note(&notes, NOTE_FILE, fd, &rig->files[fd]->id, sizeof(file->id));
	call.notes = notes.data;
	call.notes_size = notes.length;
	result = call_file(file, &call, sample);
	check_and_clear_notes(&call.reply_notes);
	text_clear(&notes);
	kernel_rig_run(rig, NS_PER_MS);
	return result;
}

static void make_damaged_call(struct kernel_rig *rig, const struct device_file *device,
			      enum step step, struct input *input)
{
	struct sample_call call = device->samples[input_byte(input) % device->sample_count];
	uint8_t bytes[MAX_CALL_SIZE] = { 0 };
	void *copy;

	memcpy(bytes, call.bytes, call.size);
	if (step == STEP_CALL_OF_OTHER_SIZE) {
		uint16_t size;

		input_take(input, &size, sizeof(size));
		call.size = size % MAX_CALL_SIZE;
	}
	if (step == STEP_CALL_BY_OTHER_PROGRAM)
		call.program = (call.program + 1) % KERNEL_RIG_PROGRAMS;
	input_damage(input, bytes, call.size);
	call.bytes = copy = exact_copy(bytes, call.size);
	make_call(rig, &call);
	free(copy);
}

static void cause_fault(struct fabric *fabric, uint8_t choice)
{
	static const struct {
		int (*command)(struct fabric *fabric, int count, char *const words[],
			       struct error *error);
		char *setting;
	} faults[] = {
		{ fabric_link_command, "state=down" },	    { fabric_link_command, "loss=1" },
		{ fabric_link_command, "reset" },	    { fabric_node_command, "state=off" },
		{ fabric_node_command, "link-layer=roce" }, { fabric_node_command, "memlock=4K" },
		{ fabric_node_command, "reset" },
	};
	const size_t kind = choice / KERNEL_RIG_PROGRAMS % ARRAY_SIZE(faults);
	char *const words[] = { fabric->hosts[choice % KERNEL_RIG_PROGRAMS]->name,
				faults[kind].setting };
	struct error error;

	faults[kind].command(fabric, ARRAY_SIZE(words), words, &error);
}

static void take_step(struct kernel_rig *rig, const struct device_file *device, struct input *input)
{
	const enum step step = input_byte(input) % STEP_KINDS;

	if (step == STEP_WAIT)
		kernel_rig_run(rig, input_byte(input) * PAUSE_UNIT);
	else if (step == STEP_FAULT)
		cause_fault(rig->kernel.fabric, input_byte(input));
	else if (step == STEP_CLOSE)
		kernel_rig_close(rig, input_byte(input) % rig->file_count);
	else
		make_damaged_call(rig, device, step, input);
}

void fuzz_device_file(const struct device_file *device, const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	const bool is_roce = input_byte(&input) % 2;
	const size_t sound_count =
		input_byte(&input) % (device->sample_count - device->out_of_turn + 1);
	struct kernel_rig *rig = kernel_rig_create(&(struct fabric_options){
		.topology = "star:2", .link_layers = is_roce ? FABRIC_ROCE : FABRIC_IB });

	for (size_t i = 0; i < KERNEL_RIG_PROGRAMS; i++) {
		struct call call = { .kernel = &rig->kernel, .process = &rig->programs[i] };

		assert_int_equal(device->open(&call, 0), 0);
		check_and_clear_notes(&call.reply_notes);
	}
	for (size_t i = 0; i < sound_count; i++) {
		const long result = make_call(rig, &device->samples[i]);

		if (result < 0 && !is_roce)
			fail_msg("sample %zu is not sound: %s", i, strerror((int)-result));
	}
	for (int steps = 0; input.size && steps < MAX_STEPS; steps++)
		take_step(rig, device, &input);
	kernel_rig_destroy(rig);
}
