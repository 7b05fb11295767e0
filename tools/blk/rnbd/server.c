/* SPDX-License-Identifier: BSD-2-Clause */
#include "blk/rnbd/server.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/timer.h"
#include "blk/rnbd/export.h"
#include "blk/rnbd/workers.h"

#define MAX_DEVICES_PER_SESSION 256

struct rnbd_server {
	struct rnbd_server_options options;
	struct rtrs_server *transport;
	struct workers workers;

	/* Workers close files and report failures too, outside the transport's lock. */
	pthread_mutex_t lock;
	struct export_directory directory;
	struct rtrs_log log;
};

struct session {
	struct rnbd_server *server;
	const char *name;
	struct list devices;
	unsigned int device_count;
	uint32_t next_id; /* none is used twice, so a late request cannot reach another file */
};

struct device {
	struct list link;
	struct session *session;
	uint32_t id;
	char name[RNBD_NAME_SIZE];
	struct export_file file;
	struct lane lane;
	unsigned int users; /* the session, until it closes the device, and each job */
};

struct io_job {
	struct job job;
	struct device *device;
	struct rtrs_request *request;
	struct rnbd_io io;
	int status;
};

static void put_device(struct device *device)
{
	if (--device->users)
		return;
	export_close(&device->file);
	free(device);
}

static void close_device(struct device *device)
{
	struct session *session = device->session;

	rtrs_log(&session->server->log, "%s: closed %s", session->name, device->name);
	list_remove(&device->link);
	session->device_count--;
	put_device(device);
}

static struct device *find_by_id(struct session *session, uint32_t id)
{
	struct device *device;

	list_for_each(device, &session->devices, link)
		if (device->id == id)
			return device;
	return NULL;
}

static struct device *find_by_name(struct session *session, const char *name)
{
	struct device *device;

	list_for_each(device, &session->devices, link)
		if (strcmp(device->name, name) == 0)
			return device;
	return NULL;
}

static int add_device(struct session *session, const struct rnbd_message *message,
		      struct device **added, struct error *error)
{
	struct rnbd_server *server = session->server;
	struct device *device;
	int result;

	if (session->device_count == MAX_DEVICES_PER_SESSION)
		return error_set(error, -EMFILE, "a session can open %d devices at most",
				 MAX_DEVICES_PER_SESSION);
	device = xcalloc(1, sizeof(*device));
	result = export_open(&server->directory, message->name, message->access, &device->file,
			     error);
	if (result) {
		free(device);
		return result;
	}
	device->file.geometry.max_transfer = server->options.transport.max_data;
	device->session = session;
	device->id = session->next_id++;
	device->users = 1;
	memcpy(device->name, message->name, sizeof(device->name));
	lane_init(&device->lane);
	list_append(&session->devices, &device->link);
	session->device_count++;

	rtrs_log(&server->log, "%s: opened %s, %s", session->name, device->name,
		 rnbd_access_name(message->access));
	if (device->file.hidden_tail)
		rtrs_log(&server->log,
			 "%s: its last %u bytes are no whole sector, and are left out",
			 device->name, device->file.hidden_tail);
	*added = device;
	return 0;
}

/* A client opens its devices again after each outage, whether or not its session lasted. */
static int open_device(struct session *session, const struct rnbd_message *message, void *reply)
{
	struct device *device = find_by_name(session, message->name);
	struct error error;
	int result = 0;

	if (!device)
		result = add_device(session, message, &device, &error);
	else if (device->file.access != message->access)
		result = error_set(&error, -EBUSY, "the session has it open in another mode");
	if (result)
		rtrs_log(&session->server->log, "%s: cannot open %s: %s", session->name,
			 message->name, error.text);
	else
		rnbd_encode_open_reply(device->id, &device->file.geometry, reply);
	return result;
}

static void run_io(struct job *job)
{
	struct io_job *io_job = container_of(job, struct io_job, job);

	io_job->status = export_perform(&io_job->device->file, &io_job->io, io_job->request->data);
}

static void finish_io(struct job *job)
{
	struct io_job *io_job = container_of(job, struct io_job, job);
	struct session *session = io_job->device->session;
	int status = io_job->status;

	pthread_mutex_lock(&session->server->lock);
	if (status)
		rtrs_log(&session->server->log, "%s: %s: %s", session->name, io_job->device->name,
			 strerror(-status));
	put_device(io_job->device);
	pthread_mutex_unlock(&session->server->lock);

	/* To a client this one means that its device is not open. A FUSE mount can give it too. */
	rtrs_request_finish(io_job->request, status == -ENOTCONN ? -EIO : status);
	free(io_job);
}

static int start_io(struct session *session, const struct rnbd_message *message,
		    struct rtrs_request *request)
{
	struct device *device = find_by_id(session, message->device);
	struct io_job *job;
	struct error error;
	int result;

	if (!device)
		return -ENOTCONN;
	result = export_check(&device->file, &message->io, &error);
	if (result) {
		rtrs_log(&session->server->log, "%s: %s: %s", session->name, device->name,
			 error.text);
		return result;
	}
	if (export_try_read(&device->file, &message->io, request->data))
		return 0;
	job = xcalloc(1, sizeof(*job));
	*job = (struct io_job){
		{ .run = run_io, .finish = finish_io }, device, request, message->io
	};
	device->users++;
	workers_add(&session->server->workers, &device->lane, &job->job);
	return RTRS_PENDING;
}

static int dispatch(struct session *session, struct rtrs_request *request)
{
	struct rnbd_message message;
	struct device *device;
	struct error error;
	int result = rnbd_decode_message(request->message, request->message_size, request->is_read,
					 request->data_size, &message, &error);

	if (result) {
		rtrs_log(&session->server->log, "%s: %s", session->name, error.text);
		return result;
	}
	switch (message.type) {
	case RNBD_IO:
		return start_io(session, &message, request);
	case RNBD_HELLO:
		rnbd_encode_hello_reply(MIN(message.version, RNBD_VERSION), request->data);
		return 0;
	case RNBD_OPEN:
		return open_device(session, &message, request->data);
	default:
		device = find_by_id(session, message.device);
		if (device)
			close_device(device);
		return 0;
	}
}

static int serve(void *context, struct rtrs_request *request)
{
	struct session *session = context;
	int result;

	pthread_mutex_lock(&session->server->lock);
	result = dispatch(session, request);
	pthread_mutex_unlock(&session->server->lock);
	return result;
}

static void *begin_session(void *context, const char *name)
{
	struct session *session = xcalloc(1, sizeof(*session));

	session->server = context;
	session->name = name;

	/*
	 * So that a request which waited out a restart fails, until the client has checked the
	 * file.
	 */
	session->next_id = monotonic_now();
	list_init(&session->devices);
	return session;
}

static void end_session(void *context)
{
	struct session *session = context;
	struct device *device, *following;

	pthread_mutex_lock(&session->server->lock);
	list_for_each_safe(device, following, &session->devices, link)
		close_device(device);
	pthread_mutex_unlock(&session->server->lock);
	free(session);
}

static void has_broken(void *context)
{
	const struct rnbd_server *server = context;

	if (server->options.has_broken)
		server->options.has_broken();
}

int rnbd_server_open(const struct rnbd_server_options *options, struct rnbd_server **opened,
		     struct error *error)
{
	static const struct rtrs_server_calls calls = {
		.begin_session = begin_session,
		.end_session = end_session,
		.serve = serve,
		.has_broken = has_broken,
	};
	struct rnbd_server *server = xcalloc(1, sizeof(*server));
	int result;

	server->options = *options;
	server->log.write = options->transport.log;
	pthread_mutex_init(&server->lock, NULL);
	result = export_directory_open(&server->directory, options->directory,
				       options->is_read_only, error);
	if (result)
		goto free_server;
	result = workers_start(&server->workers, error);
	if (result)
		goto close_directory;
	result = rtrs_server_open(&options->transport, &calls, server, &server->transport, error);
	if (result)
		goto stop_workers;
	*opened = server;
	return 0;

stop_workers:
	workers_stop(&server->workers);
close_directory:
	export_directory_close(&server->directory);
free_server:
	free(server);
	return result;
}

void rnbd_server_close(struct rnbd_server *server)
{
	rtrs_server_close(server->transport);
	workers_stop(&server->workers);
	export_directory_close(&server->directory);
	free(server);
}
