/* SPDX-License-Identifier: BSD-2-Clause */
/* The ranges of this process that are adopted, and telling the daemon as they come and go. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/random.h"
#include "base/timer.h"
#include "preload/provider/adopt/internal.h"

static struct {
	pthread_mutex_t mutex;
	pid_t owner; /* any other process that sees this is a child of vfork() or clone() */
	atomic_bool has_stopped_moving; /* set without the mutex */
	unsigned int count;
	struct adoption adoptions[PROCESS_MAX_MAPPINGS];

	/*
	 * The adoptions lie between these, which take in everything while a thread is in the table.
	 * Whoever takes a region away and then finds it outside knows that nobody will adopt it.
	 */
	_Atomic uintptr_t start;
	_Atomic uintptr_t end;
} table = { .mutex = PTHREAD_MUTEX_INITIALIZER };

static __thread bool is_in_table;

static void before_fork(void)
{
	adoptions_end(ALL_ADDRESSES, ADOPTION_MOVED);
}

/* What is left was lent by the parent, in its own name. */
static void after_fork_in_child(void)
{
	pthread_mutex_init(&table.mutex, NULL);
	table.owner = getpid();
	table.count = 0;
	table.end = 0;
	adopt_forget_costs();
}

__attribute__((constructor)) static void start_table(void)
{
	table.owner = getpid();
	pthread_atfork(before_fork, NULL, after_fork_in_child);
}

bool table_enter(struct table_visit *visit)
{
	sigset_t blocked;

	if (is_in_table || getpid() != table.owner)
		return false;
	visit->saved_errno = errno;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSYS);
	pthread_sigmask(SIG_BLOCK, &blocked, &visit->signals);
	pthread_mutex_lock(&table.mutex);
	is_in_table = true;
	table.start = 0;
	table.end = UINTPTR_MAX;
	return true;
}

static void publish_bounds(void)
{
	uintptr_t start = UINTPTR_MAX;
	uintptr_t end = 0;

	for (unsigned int i = 0; i < table.count; i++) {
		const struct adoption *adoption = &table.adoptions[i];
		uintptr_t address = adoption->mapping.address;

		start = MIN(start, MIN(address, adoption->parked ?: address));
		end = MAX(end, MAX(address, adoption->parked) + adoption->mapping.length);
	}
	table.start = start;
	table.end = end;
}

void table_leave(const struct table_visit *visit)
{
	publish_bounds();
	is_in_table = false;
	pthread_mutex_unlock(&table.mutex);
	pthread_sigmask(SIG_SETMASK, &visit->signals, NULL);
	errno = visit->saved_errno;
}

unsigned int table_count(void)
{
	return table.count;
}

uint64_t table_moved_bytes(void)
{
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < table.count; i++)
		if (table.adoptions[i].kind == ADOPTION_MOVED)
			bytes += table.adoptions[i].mapping.length;
	return bytes;
}

bool table_overlaps(struct range range)
{
	for (unsigned int i = 0; i < table.count; i++)
		if (ranges_overlap(range, adoption_range(&table.adoptions[i])))
			return true;
	return false;
}

bool table_may_move(void)
{
	return !table.has_stopped_moving && process_may_move_pages();
}

struct piece_search {
	const struct adoption *adoption;
	struct memory_area *piece;
};

static int match_piece(const struct memory_area *area, void *context)
{
	const struct piece_search *search = context;
	const struct adoption *adoption = search->adoption;

	if (!area->is_shared || area->device != adoption->device ||
	    area->inode != adoption->inode ||
	    area->start - area->offset != adoption->mapping.address - adoption->file_offset)
		return 0;
	*search->piece = *area;
	return 1;
}

int adoption_find_piece(const struct adoption *adoption, uintptr_t from, struct memory_area *piece)
{
	struct range rest = { from, adoption_range(adoption).end };
	struct piece_search search = { adoption, piece };

	/* With no descriptor to spare the map cannot be read, and the stand-ins must be trusted. */
	*piece = (struct memory_area){
		.start = adoption->mapping.address,
		.end = rest.end,
		.protection = PROT_READ | PROT_WRITE,
		.offset = adoption->file_offset,
	};
	if (rest.start >= rest.end || !memory_map_visit(rest.start, rest.end, match_piece, &search))
		return -ENOENT;
	memory_area_clip(piece, rest);
	return 0;
}

static int tell_daemon(uint32_t command, struct mapping *mapping)
{
	return attachment_current()
		       ? send_process_command(command, mapping, sizeof(*mapping), NULL, 0)
		       : -EIO;
}

static int allocate_pages(struct mapping *mapping, uint64_t length)
{
	const struct attachment *attachment = attachment_current();
	struct driver_allocate_pages request = { .length = length };
	uint64_t offset = 0;
	int result;

	if (!attachment)
		return -EIO;
	request.identity_address = (uintptr_t)&attachment->identity;
	result = send_process_command(DRIVER_CMD_ALLOCATE_PAGES, &request, sizeof(request), &offset,
				      sizeof(offset));
	mapping->offset = offset;
	return result;
}

static int begin_move(struct adoption *adoption, unsigned int traits)
{
	return allocate_pages(&adoption->mapping, adoption->mapping.length)
		       ?: move_into_arena(adoption, traits);
}

static int begin_loan(struct adoption *adoption, const struct memory_area *area)
{
	struct attachment *attachment = attachment_current();
	struct random random = { monotonic_now() };
	struct mapping *mapping = &adoption->mapping;
	struct loan *published;
	struct loan loan;
	int result = loan_describe(&loan, area) ?: allocate_pages(mapping, getpagesize());

	if (result)
		return result;
	published = arena_block(&attachment->arena, mapping->offset, sizeof(loan));
	if (!published)
		return -ENOMEM;
	loan.token = random_next(&random) | 1;
	*published = loan;

	mapping->is_lent = true;
	adoption->device = area->device;
	adoption->inode = area->inode;
	adoption->file_offset = area->offset;
	return 0;
}

/* Even with the daemon gone, or not listening, the program must have its own pages back. */
static void end(struct adoption *adoption)
{
	tell_daemon(DRIVER_CMD_REMOVE_MAPPING, &adoption->mapping);
	if (adoption->kind == ADOPTION_LENT || move_back(adoption))
		tell_daemon(DRIVER_CMD_FREE_PAGES, &adoption->mapping);
	watch_reconsider(adoption_range(adoption));
	*adoption = table.adoptions[--table.count];
}

void table_adopt(enum adoption_kind kind, const struct memory_area *area, unsigned int traits)
{
	struct adoption *adoption = &table.adoptions[table.count];

	if (table.count == ARRAY_SIZE(table.adoptions))
		return;
	*adoption = (struct adoption){
		.kind = kind,
		.mapping = { .address = area->start, .length = area->end - area->start },
	};
	if (kind == ADOPTION_MOVED ? begin_move(adoption, traits) : begin_loan(adoption, area)) {
		if (adoption->mapping.offset)
			tell_daemon(DRIVER_CMD_FREE_PAGES, &adoption->mapping);
		return;
	}
	/* Should the daemon refuse, the pages are no worse off where they are now. */
	table.count++;
	tell_daemon(DRIVER_CMD_ADD_MAPPING, &adoption->mapping);
}

static bool is_touched_by(const struct adoption *adoption, struct range range)
{
	struct range parked = { adoption->parked, adoption->parked + adoption->mapping.length };

	return ranges_overlap(range, adoption_range(adoption)) ||
	       (adoption->parked && ranges_overlap(range, parked));
}

static void end_where(struct range range, unsigned int kinds,
		      bool (*is_spared)(const struct adoption *adoption))
{
	struct table_visit visit;

	if (likely(range.start >= table.end || range.end <= table.start) || !table_enter(&visit))
		return;
	for (unsigned int i = table.count; i--;) {
		struct adoption *adoption = &table.adoptions[i];

		if ((adoption->kind & kinds) && is_touched_by(adoption, range) &&
		    !(is_spared && is_spared(adoption)))
			end(adoption);
	}
	table_leave(&visit);
}

void adoptions_end(struct range range, unsigned int kinds)
{
	end_where(range, kinds, NULL);
}

static bool is_needed(const struct adoption *adoption)
{
	return watch_covers(adoption_range(adoption));
}

void adoptions_end_unneeded(struct range range)
{
	end_where(range, ADOPTION_ANY, is_needed);
}

static bool is_intact(const struct adoption *adoption)
{
	struct range rest = adoption_range(adoption);
	struct memory_area piece;

	while (!adoption_find_piece(adoption, rest.start, &piece) && piece.start == rest.start)
		rest.start = piece.end;
	return rest.start == rest.end;
}

void adoptions_end_stale(struct range range)
{
	end_where(range, ADOPTION_ANY, is_intact);
}

void adoptions_stop_moving(void)
{
	table.has_stopped_moving = true;
	adoptions_end(ALL_ADDRESSES, ADOPTION_MOVED);
}
