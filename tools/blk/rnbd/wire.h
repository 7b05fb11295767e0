/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The messages of RNBD 2.0, Linux's network block device for RDMA. Each rides in an RTRS request.
 */
#pragma once

#include "blk/rtrs/wire.h"

#define RNBD_VERSION 2
#define RNBD_SECTOR_SIZE 512
#define RNBD_NAME_SIZE 255 /* with its NUL */
#define RNBD_HELLO_REPLY_SIZE 36
#define RNBD_OPEN_REPLY_SIZE 56

enum rnbd_type {
	RNBD_HELLO = 0, /* Linux's SESS_INFO */
	RNBD_HELLO_REPLY = 1,
	RNBD_OPEN = 2,
	RNBD_OPEN_REPLY = 3,
	RNBD_IO = 4,
	RNBD_CLOSE = 5,
};

enum rnbd_access {
	RNBD_READ_ONLY = 0,
	RNBD_READ_WRITE = 1, /* as the only writer */
	RNBD_MIGRATION = 2,  /* as one of two */
};

enum rnbd_operation {
	RNBD_READ = 0,
	RNBD_WRITE = 1,
	RNBD_FLUSH = 2,
	RNBD_DISCARD = 3,
	RNBD_SECURE_ERASE = 4,
	RNBD_WRITE_ZEROES = 5,
};

/* The last two are from minor versions after 2.0. Who does not know a flag ignores it. */
#define RNBD_SYNC 0x100
#define RNBD_FUA 0x200
#define RNBD_PREFLUSH 0x400
#define RNBD_NO_UNMAP 0x800

struct rnbd_io {
	enum rnbd_operation operation;
	uint32_t flags;
	uint64_t offset; /* in bytes, and a whole number of sectors, as the size is */
	uint32_t size;
};

/* What a client asks. Each type uses the fields named. */
struct rnbd_message {
	enum rnbd_type type;
	uint8_t version;	   /* hello */
	enum rnbd_access access;   /* open */
	char name[RNBD_NAME_SIZE]; /* open */
	uint32_t device;	   /* I/O and close */
	struct rnbd_io io;
};

/* The answer to an open. Sizes are in bytes; a limit of 0 means that the operation is lacking. */
struct rnbd_geometry {
	uint64_t size;
	uint32_t max_transfer;
	uint32_t max_zeroes;
	uint32_t max_discard;
	uint32_t discard_granularity;
	uint16_t physical_block_size;
	uint16_t logical_block_size;
	bool has_cache; /* which needs flushing */
	bool has_fua;
};

const char *rnbd_access_name(enum rnbd_access access);

/* Writes at most RTRS_MAX_MESSAGE bytes, and returns how many. */
size_t rnbd_encode_message(const struct rnbd_message *message, void *bytes);

/* How RTRS carries @message: in which direction, and with how much data. */
bool rnbd_is_read(const struct rnbd_message *message);
size_t rnbd_data_size(const struct rnbd_message *message);

/* Also checks that the message came with the data that it needs. */
int rnbd_decode_message(const void *bytes, size_t size, bool is_read, size_t data_size,
			struct rnbd_message *message, struct error *error);

void rnbd_encode_hello_reply(uint8_t version, void *bytes);
int rnbd_decode_hello_reply(const void *bytes, struct error *error);

void rnbd_encode_open_reply(uint32_t device, const struct rnbd_geometry *geometry, void *bytes);
int rnbd_decode_open_reply(const void *bytes, uint32_t *device, struct rnbd_geometry *geometry,
			   struct error *error);
