/* SPDX-License-Identifier: BSD-2-Clause */
#include "counters/exporter.h"

#include <microhttpd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/stream.h"
#include "base/units.h"
#include "counters/metrics.h"

/* Each scrape holds a report, so this also limits memory. */
#define MOST_CONNECTIONS 32
#define IDLE_SECONDS 20
#define BLOCK_SIZE 65536

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

#if MHD_VERSION >= 0x00097002
typedef enum MHD_Result handler_result;
#else
typedef int handler_result;
#endif

struct exporter {
	int socket;
	struct MHD_Daemon *server;
	pthread_mutex_t lock;
	struct report *report;
};

struct scrape {
	struct metrics metrics;
	struct text unsent;
};

static ssize_t continue_scrape(void *context, uint64_t position, char *buffer, size_t room)
{
	struct scrape *scrape = context;
	size_t size;

	while (scrape->unsent.length < room && metrics_next(&scrape->metrics, &scrape->unsent))
		;
	size = MIN(room, scrape->unsent.length);
	if (!size)
		return MHD_CONTENT_READER_END_OF_STREAM;
	memcpy(buffer, scrape->unsent.data, size);
	text_consume(&scrape->unsent, size);
	return (ssize_t)size;
}

static void end_scrape(void *context)
{
	struct scrape *scrape = context;

	metrics_end(&scrape->metrics);
	text_clear(&scrape->unsent);
	free(scrape);
}

static struct MHD_Response *start_scrape(struct exporter *exporter)
{
	struct scrape *scrape = xcalloc(1, sizeof(*scrape));
	struct MHD_Response *response;
	struct report *report;

	pthread_mutex_lock(&exporter->lock);
	report = report_hold(exporter->report);
	pthread_mutex_unlock(&exporter->lock);
	metrics_begin(&scrape->metrics, report);
	report_release(report);
	response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_SIZE, continue_scrape,
						     scrape, end_scrape);
	if (!response)
		end_scrape(scrape);
	return response;
}

static handler_result serve(void *context, struct MHD_Connection *connection, const char *url,
			    const char *method, const char *version, const char *upload,
			    size_t *upload_size, void **request_state)
{
	static char hint[] = "softib counters: GET /metrics\n";
	bool is_read = strcmp(method, MHD_HTTP_METHOD_GET) == 0 ||
		       strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
	bool is_scrape = is_read && strcmp(url, "/metrics") == 0;
	unsigned int status = is_scrape || strcmp(url, "/") == 0 ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND;
	struct MHD_Response *response =
		is_scrape ? start_scrape(context)
			  : MHD_create_response_from_buffer(strlen(hint), hint,
							    MHD_RESPMEM_PERSISTENT);
	handler_result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				is_scrape ? METRICS_TYPE : "text/plain");
	result = MHD_queue_response(connection, is_read ? status : MHD_HTTP_METHOD_NOT_ALLOWED,
				    response);
	MHD_destroy_response(response);
	return result;
}

/* A socket, or a negative errno. */
static int listen_on(const char *address, struct error *error)
{
	const char *colon = strrchr(address, ':');
	const int length = colon ? (int)(colon - address) : 0;
	const bool has_brackets = length > 2 && address[0] == '[' && colon[-1] == ']';
	struct stream_endpoint bound;
	struct error reason;
	uint64_t port;
	char *host;
	int fd;

	if (parse_number(colon ? colon + 1 : address, UINT16_MAX, &port, NULL) || !port)
		return error_set(error, -EINVAL,
				 "--listen %s: write ADDR:PORT, such as 127.0.0.1:9683", address);
	host = xasprintf("%.*s", length - 2 * has_brackets, address + has_brackets);
	fd = stream_listen(host[0] ? host : "127.0.0.1", port, STREAM_ONE_FAMILY, &bound, &reason);
	free(host);
	if (fd < 0)
		return error_set(error, fd == -ENXIO || fd == -EAGAIN ? -EINVAL : -EIO,
				 "--listen: %s", reason.text);
	return fd;
}

int exporter_open(struct exporter **exporter, const char *address, struct error *error)
{
	const int fd = listen_on(address, error);

	if (fd < 0)
		return fd;
	*exporter = xcalloc(1, sizeof(**exporter));
	(*exporter)->socket = fd;
	pthread_mutex_init(&(*exporter)->lock, NULL);
	return 0;
}

int exporter_publish(struct exporter *exporter, struct report *report, struct error *error)
{
	pthread_mutex_lock(&exporter->lock);
	report_release(exporter->report);
	exporter->report = report_hold(report);
	pthread_mutex_unlock(&exporter->lock);
	if (exporter->server)
		return 0;
	exporter->server = MHD_start_daemon(
		MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, serve, exporter,
		MHD_OPTION_LISTEN_SOCKET, exporter->socket, MHD_OPTION_CONNECTION_LIMIT,
		MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	return exporter->server ? 0 : error_set(error, -EIO, "cannot start the HTTP server");
}

void exporter_close(struct exporter *exporter)
{
	if (!exporter)
		return;
	if (exporter->server)
		MHD_stop_daemon(exporter->server);
	else
		close(exporter->socket);
	report_release(exporter->report);
	pthread_mutex_destroy(&exporter->lock);
	free(exporter);
}
