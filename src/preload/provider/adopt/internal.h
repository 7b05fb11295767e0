/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include <signal.h>

#include "preload/provider/adopt/adopt.h"
#include "preload/provider/internal.h"

/* An area's properties that only /proc/self/smaps tells. */
enum area_trait {
	AREA_NOT_INHERITED = 1 << 0,
	AREA_NOT_DUMPED = 1 << 1,
	AREA_LOCKED = 1 << 2,
	AREA_SPECIAL = 1 << 3, /* huge pages, userfaultfd, a protection key, anything unknown */
};

struct adoption {
	enum adoption_kind kind;
	struct mapping mapping; /* as peers know it */

	/* What the process has at the mapping's address. */
	dev_t device;
	ino_t inode;
	uint64_t file_offset;

	/* Where the program's own area waits, empty, while its pages are in the arena. */
	uintptr_t parked;
};

static inline struct range adoption_range(const struct adoption *adoption)
{
	const struct mapping *mapping = &adoption->mapping;

	return (struct range){ mapping->address, mapping->address + mapping->length };
}

/* What a peer must know to map lent memory. It lies in the arena, at the mapping's offset. */
struct loan {
	_Atomic uint64_t token; /* the daemon clears it once no peer uses the memory any more */
	uint64_t offset;	/* of the mapping's first byte */
	uint64_t device;
	uint64_t inode; /* of a memfd, or the id of a System V segment */
	uint64_t ipc_namespace;
	int32_t fd; /* the owner's, or -1 for a segment */
};

/* table.c */
struct table_visit {
	sigset_t signals;
	int saved_errno;
};

/* Locks the table and blocks signals. False if it is not this caller's to change. */
bool table_enter(struct table_visit *visit);
void table_leave(const struct table_visit *visit);

/* These are for between the two. */
unsigned int table_count(void);
uint64_t table_moved_bytes(void);
bool table_overlaps(struct range range);
bool table_may_move(void);
void table_adopt(enum adoption_kind kind, const struct memory_area *area, unsigned int traits);

/* The part of an adoption that is still in place and lies first, at or after @from. */
int adoption_find_piece(const struct adoption *adoption, uintptr_t from, struct memory_area *piece);

/* policy.c; for a forked child, whose account starts afresh. */
void adopt_forget_costs(void);

/* inspect.c */
int area_traits(uintptr_t address, unsigned int *traits);
bool process_has_one_thread(void);

/* Whether nothing but this thread and the fabric can be using the process's private pages. */
bool process_may_move_pages(void);

/* Whether @range holds what this thread uses by merely running: its stack, or its own variables. */
bool thread_depends_on(struct range range);

/* move.c */
bool area_is_movable(const struct memory_area *area);
int move_into_arena(struct adoption *adoption, unsigned int traits);

/* False if the process still maps the arena's pages, which must then never be another's. */
bool move_back(const struct adoption *adoption);

/* loan.c */
bool area_is_lendable(const struct memory_area *area);

/* Fills in all but the token. Fails unless a peer can map @area with no risk of SIGBUS. */
int loan_describe(struct loan *loan, const struct memory_area *area);

/*
 * Maps @length bytes of what process @pid lends, in the addresses from @room. Returns them, or
 * NULL.
 */
char *loan_map(const struct loan *loan, pid_t pid, uint64_t length, uintptr_t room);

/* How much room loan_map() needs, or 0 if it would fail. */
uint64_t loan_room(const struct loan *loan, uint64_t length);
