/* SPDX-License-Identifier: BSD-2-Clause */
/* System calls on device files, as calls to the daemon; kernel/file.h is the other side. */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/timer.h"
#include "preload/connection.h"
#include "preload/postbox.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* How often an open() that must wait, as on an issm file that another holds, asks again. */
#define OPEN_RETRY_INTERVAL (10 * NS_PER_MS)

struct device_call {
	enum control_type type;
	struct control_call header;
	struct iovec written;
	char *notes;
	size_t notes_size;
};

/* Lets a bad pointer give EFAULT. Before Linux 5.14 nothing can tell, and it crashes the caller. */
static bool is_accessible(uint64_t address, size_t size, int advice)
{
	uint64_t offset = address % getpagesize();

	return !size || syscall(SYS_madvise, address - offset, offset + size, advice) == 0 ||
	       (address && syscall(SYS_madvise, 0, 0, advice) < 0);
}

static int store(uint64_t address, const void *data, size_t size)
{
	if (!is_accessible(address, size, MADV_POPULATE_WRITE))
		return -EFAULT;
	memcpy((void *)(uintptr_t)address, data, size);
	return 0;
}

enum file_kind device_identify(int fd, uint64_t *id)
{
	int saved_errno = errno;
	struct stat status;

	if (syscall(SYS_fstat, fd, &status) < 0) {
		errno = saved_errno;
		return 0;
	}
	*id = status.st_ino;
	return file_kind_of_mode(status.st_mode);
}

static int attach(struct device_call *call, struct control_note note, const void *bytes)
{
	size_t size = bytes ? note.size : 0;
	char *notes = realloc(call->notes, call->notes_size + sizeof(note) + size);

	if (!notes)
		return -ENOMEM;
	memcpy(notes + call->notes_size, &note, sizeof(note));
	if (bytes)
		memcpy(notes + call->notes_size + sizeof(note), bytes, size);
	call->notes = notes;
	call->notes_size += sizeof(note) + size;
	return 0;
}

static int attach_memory(struct device_call *call, uint64_t address, uint32_t size)
{
	if (!is_accessible(address, size, MADV_POPULATE_READ))
		return attach(call, (struct control_note){ NOTE_FAULT, size, address }, NULL);
	return attach(call, (struct control_note){ NOTE_MEMORY, size, address },
		      (const void *)(uintptr_t)address);
}

static int attach_file(struct device_call *call, int fd)
{
	uint64_t id;

	if (!device_identify(fd, &id))
		id = 0;
	return attach(call, (struct control_note){ NOTE_FILE, sizeof(id), fd }, &id);
}

/* Attaches what a reply of -ERESTART asks for. */
static int attach_needs(struct device_call *call, const struct control_reply *reply)
{
	struct control_notes notes = { reply->data, reply->size };
	size_t size_before = call->notes_size;
	struct control_note note;
	const void *bytes;
	int status = 0;

	while (!status && control_next_note(&notes, &note, &bytes)) {
		if (note.kind == NOTE_NEED_MEMORY)
			status = attach_memory(call, note.subject, note.size);
		else if (note.kind == NOTE_NEED_FILE)
			status = attach_file(call, note.subject);
	}
	return status || call->notes_size > size_before ? status : -EIO;
}

/* Stores what the call stored, takes the descriptor that it made, and yields its result. */
static long apply_reply(struct control_reply *reply, long result)
{
	struct control_notes notes = { reply->data, reply->size };
	struct control_note note, install = { 0 };
	const void *bytes;

	while (control_next_note(&notes, &note, &bytes)) {
		if (note.kind == NOTE_INSTALL)
			install = note;
		else if (note.kind == NOTE_MEMORY && store(note.subject, bytes, note.size))
			result = -EFAULT;
	}
	if (!install.kind || result < 0)
		return result;

	/* The kernel drops a passed descriptor for which the receiver has no room. */
	if (reply->fds[0] < 0)
		return -EMFILE;
	if (!install.subject)
		result = reply->fds[0];
	else if (store(install.subject, &reply->fds[0], sizeof(int)))
		return -EFAULT;
	reply->fds[0] = -1;
	return result;
}

/* Makes the call, and frees its notes. */
static long try_call(struct device_call *call)
{
	long result = -ERESTART;

	while (result == -ERESTART) {
		struct iovec parts[] = {
			{ &call->header, sizeof(call->header) },
			call->written,
			{ call->notes, call->notes_size },
		};
		struct control_reply reply;

		result = client_exchange(call->type, parts, ARRAY_SIZE(parts), -1, &reply);
		if (result == -ERESTART)
			result = attach_needs(call, &reply) ?: -ERESTART;
		else
			result = apply_reply(&reply, result);
		control_reply_clear(&reply);
	}
	free(call->notes);
	call->notes = NULL;
	call->notes_size = 0;
	return result == -EMSGSIZE ? -EINVAL : result;
}

/* A real read(), so that O_NONBLOCK, SA_RESTART and cancellation all work as they should. */
static int wait_for_token(int fd)
{
	char token[FILE_TOKEN_SIZE];
	ssize_t received = NEXT(read)(fd, token, sizeof(token));

	if (received < 0)
		return -errno;
	return received ? 0 : -EIO;
}

static long make_call(int fd, struct device_call *call)
{
	long result = try_call(call);

	while (result == CONTROL_WOULD_BLOCK)
		result = wait_for_token(fd) ?: try_call(call);
	return result;
}

static bool asks_for_event(const void *data, size_t size)
{
	struct rdma_ucm_cmd_hdr header;

	if (size < sizeof(header) + sizeof(struct rdma_ucm_get_event))
		return false;
	memcpy(&header, data, sizeof(header));
	return header.cmd == RDMA_USER_CM_CMD_GET_EVENT;
}

struct held_file {
	int fd;
	uint64_t id;
};

static bool is_still_held(const struct held_file *held)
{
	uint64_t id;

	return device_identify(held->fd, &id) && id == held->id;
}

/* The program may have closed every descriptor meanwhile, and taken the number for itself. */
static void let_go(void *argument)
{
	const struct held_file *held = argument;

	if (is_still_held(held))
		syscall(SYS_close, held->fd);
}

/*
 * In Linux a call holds its file, so it outlasts another thread's close(). rping ends that way.
 * A copy of the descriptor does the same here, where there is room for one.
 */
static long make_call_holding_file(int fd, struct device_call *call)
{
	struct held_file held = { client_duplicate_high(fd), call->header.file };
	long result;

	if (held.fd < 0)
		return errno == EBADF ? -EBADF : make_call(fd, call);
	if (!is_still_held(&held)) {
		syscall(SYS_close, held.fd);
		return -EBADF;
	}
	pthread_cleanup_push(let_go, &held);
	result = make_call(held.fd, call);
	pthread_cleanup_pop(true);
	return result;
}

static long get_cm_event(int fd, struct device_call *call)
{
	struct pollfd channel = { .fd = fd, .events = POLLIN };
	long flags = syscall(SYS_fcntl, fd, F_GETFL);

	if (flags < 0)
		return -errno;
	if (!(flags & O_NONBLOCK))
		return make_call_holding_file(fd, call);

	/*
	 * Progress loops ask for events between polls of a CQ. Were they to sleep on the daemon
	 * there, libfabric would wake to a disconnection, and destroy the QP with the message that
	 * came before it still unpolled.
	 */
	return poll(&channel, 1, 0) == 0 ? -EAGAIN : make_call(fd, call);
}

long client_write(int fd, const void *data, size_t size)
{
	struct device_call call = {
		.type = CONTROL_WRITE,
		.header = { .address = (uintptr_t)data, .size = size },
		.written = { (void *)data, size },
	};
	enum file_kind kind = device_identify(fd, &call.header.file);
	long result;

	if (!kind)
		return -EBADF;
	if (!is_accessible((uintptr_t)data, size, MADV_POPULATE_READ))
		return -EFAULT;
	if (kind == FILE_UCMA && asks_for_event(data, size))
		return get_cm_event(fd, &call);
	if (kind == FILE_UMAD && postbox_try(call.header.file, data, size))
		return size;
	result = make_call(fd, &call);
	if (kind == FILE_UMAD && result > 0)
		postbox_learn(call.header.file, data, size);
	return result;
}

/* How much of an ioctl's argument the daemon will surely want, which saves it asking. */
static uint32_t argument_size(unsigned long request, const void *argument)
{
	const struct ib_uverbs_ioctl_hdr *header = argument;

	if (request == RDMA_VERBS_IOCTL &&
	    is_accessible((uintptr_t)header, sizeof(*header), MADV_POPULATE_READ))
		return header->length;
	return _IOC_DIR(request) & _IOC_WRITE ? _IOC_SIZE(request) : 0;
}

long device_ioctl(int fd, unsigned long request, void *argument)
{
	struct device_call call = {
		.type = CONTROL_IOCTL,
		/* Linux looks at the low half alone, and callers differ in how they extend it. */
		.header = { .address = (uintptr_t)argument, .size = (uint32_t)request },
	};
	uint32_t size;

	if (!device_identify(fd, &call.header.file))
		return -ENOTTY;
	postbox_forget(call.header.file);
	size = argument_size(call.header.size, argument);
	if (size && attach_memory(&call, call.header.address, size))
		return -ENOMEM;
	return make_call(fd, &call);
}

/* The daemon has gone, as an adapter goes when it is pulled from its slot. */
static long read_at_end(int fd, enum file_kind kind, void *data, size_t size)
{
	struct ib_uverbs_async_event_desc event = { .event_type = IBV_EVENT_DEVICE_FATAL };

	if (kind != FILE_ASYNC_EVENTS || size < sizeof(event))
		return -EIO;
	fchmod(fd, FILE_MODE_MARK | FILE_SPENT_EVENTS);
	return store((uintptr_t)data, &event, sizeof(event)) ?: (long)sizeof(event);
}

long device_finish_read(int fd, void *data, size_t size, long received)
{
	struct device_call call = {
		.type = CONTROL_READ,
		.header = { .address = (uintptr_t)data, .size = size },
	};
	enum file_kind kind;

	if (received ? memcmp(data, FILE_TOKEN, received) != 0 : !size || !client_has_connected())
		return received;
	kind = device_identify(fd, &call.header.file);
	if (!kind)
		return received;
	if (!received)
		return read_at_end(fd, kind, data, size);
	if (kind == FILE_ASYNC_EVENTS || kind == FILE_COMP_CHANNEL)
		return received;
	return make_call(fd, &call);
}

static long try_open(const struct control_open *request)
{
	struct control_reply reply;
	long result = client_request(CONTROL_OPEN, request, sizeof(*request), &reply);

	result = apply_reply(&reply, result);
	control_reply_clear(&reply);
	return result;
}

int client_open_device(const char *name, int flags)
{
	const struct timespec interval = { .tv_nsec = OPEN_RETRY_INTERVAL };
	struct control_open request = { .flags = flags };
	long fd;

	if (strlen(name) >= sizeof(request.name))
		return -ENOENT;
	strcpy(request.name, name);

	while ((fd = try_open(&request)) == CONTROL_WOULD_BLOCK) {
		if (flags & O_NONBLOCK)
			return -EAGAIN;
		if (nanosleep(&interval, NULL) < 0)
			return -errno;
	}
	if (fd >= 0 && !(flags & O_CLOEXEC))
		syscall(SYS_fcntl, fd, F_SETFD, 0);
	if (fd >= 0 && (flags & O_NONBLOCK))
		syscall(SYS_fcntl, fd, F_SETFL, O_NONBLOCK);
	return fd;
}

dev_t client_device_number(mode_t mode, uint64_t inode)
{
	long device;

	if (likely(!file_kind_of_mode(mode)))
		return 0;
	device = client_request(CONTROL_FILE_DEVICE, &inode, sizeof(inode), NULL);
	return MAX(device, 0);
}
