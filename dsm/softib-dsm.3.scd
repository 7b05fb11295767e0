softib-dsm(3)

; SPDX-License-Identifier: BSD-2-Clause

# NAME

softib-dsm - shared memory across nodes, and a Linda tuple space, over RDMA

# SYNOPSIS

```
#include <softib-dsm.h>

int softib_dsm_init(void);
int softib_dsm_finalize(void);
int softib_dsm_rank(void);
int softib_dsm_ranks(void);
const char *softib_dsm_error(void);
int softib_dsm_lost_rank(void);

void *softib_dsm_alloc_block(size_t size);
void *softib_dsm_alloc_cyclic(size_t size, size_t stripe_size);
void *softib_dsm_alloc_placed(size_t size,
        int (*home_of)(size_t offset, void *context), void *context);
int softib_dsm_free(void *memory);
int softib_dsm_home(const void *address);
uint64_t softib_dsm_count(enum softib_dsm_counter counter);

int softib_dsm_release(void);
int softib_dsm_acquire(void);
int softib_dsm_barrier(unsigned int threads);
int softib_dsm_lock(struct softib_dsm_mutex *mutex);
int softib_dsm_trylock(struct softib_dsm_mutex *mutex);
int softib_dsm_unlock(struct softib_dsm_mutex *mutex);
int softib_dsm_fetch_add(uint64_t *word, uint64_t addend,
        uint64_t *old);
int softib_dsm_compare_swap(uint64_t *word, uint64_t expected,
        uint64_t desired, uint64_t *old);

int softib_linda_init(size_t size,
        const struct softib_linda_function *functions, size_t count);
int softib_linda_finalize(void);
int softib_linda_out(const struct softib_linda_field *, size_t count);
int softib_linda_in(const struct softib_linda_field *, size_t count);
int softib_linda_rd(const struct softib_linda_field *, size_t count);
int softib_linda_inp(const struct softib_linda_field *, size_t count);
int softib_linda_rdp(const struct softib_linda_field *, size_t count);
int softib_linda_eval(const char *name,
        const struct softib_linda_field *, size_t count);
```

Compile and link with *pkg-config --cflags --libs softib-dsm*.

# DESCRIPTION

The processes of a job, its _ranks_, share memory at the same addresses and use
it through ordinary pointers. Each page has a _home_ rank; the others fetch a
copy when they touch it. The library needs only libibverbs and an InfiniBand or
RoCE port with atomic operations.

A _collective_ call is made by one thread of every rank, in the same order and
with the same arguments. Any thread may make the others at any time, except in
a signal handler, and must not be cancelled in them.

## Starting and ending

*softib_dsm_init*() finds the other ranks, as ENVIRONMENT describes, and
installs a handler for SIGSEGV, which passes the program's own faults on to the
handler that was there before. *softib_dsm_finalize*() waits for all ranks,
closes the tuple space and unmaps all shared memory. Both are collective, and
can be called once in a process. Ranks count from 0 to *softib_dsm_ranks*() - 1.

## Allocation

These are collective. They return zeroed memory that starts on a page boundary.

*softib_dsm_alloc_block*()
	Each rank is home to one run of pages, in order, as equal as can be.

*softib_dsm_alloc_cyclic*()
	Stripes go to the ranks in turn, from rank 0. _stripe_size_ is rounded up
	to whole pages, and 0 means one page.

*softib_dsm_alloc_placed*()
	_home_of_ gets the offset of each page, and returns a rank. It must give
	the same answers on every rank.

*softib_dsm_free*() is collective too, and does nothing with NULL.
*softib_dsm_home*() returns the home of the page that holds _address_.

## Ordering

A write on one rank is seen on another once the first has _released_ and, after
that, the second has _acquired_. A program in which that separates all accesses
to the same byte by different ranks, unless both read, behaves as it would on
one machine. Ranks may write different bytes of a page at the same time. Threads
of one rank share its copies, and may also synchronise in the usual ways.

*softib_dsm_barrier*()
	Releases, waits, and acquires. It is collective, but made by _threads_
	threads of the calling rank; each rank may have its own number.

*softib_dsm_lock*(), *softib_dsm_trylock*(), *softib_dsm_unlock*()
	Locking acquires and unlocking releases. A mutex lies anywhere in shared
	memory and is free when zeroed. Threads of all ranks get it in the order in
	which they asked. It is not recursive, and any thread may unlock it.

*softib_dsm_fetch_add*(), *softib_dsm_compare_swap*()
	Act at once on an aligned word at its home, and store what it held in
	_old_, unless that is NULL. They neither release nor acquire. They are
	atomic with each other, but not with plain accesses or the processor's own
	atomics, even on the home.

*softib_dsm_release*(), *softib_dsm_acquire*()
	Do just that, for building other synchronisation out of the atomics.

## Counters

*softib_dsm_count*() gives this rank's total of SOFTIB_DSM_FETCH_FAULTS,
SOFTIB_DSM_WRITE_FAULTS (first writes to a copy; one access can count as both),
SOFTIB_DSM_BYTES_FETCHED or SOFTIB_DSM_BYTES_SENT_HOME.

## The tuple space

*softib_linda_init*() is collective, and makes a space to which each rank gives
_size_ bytes, or 128 KiB if that is more. *softib_linda_finalize*() is
collective too: it releases, waits for all functions that eval started, acquires
and discards the space. Another may be made afterwards.

A tuple has up to 16 fields, whose values have up to 65,536 bytes together. In a
_pattern_ a field may also be a wildcard, which stores what it matched, unless
its destination is NULL. In C, SOFTIB_LINDA(_field_, ...) makes the array and the
count, and evaluates each field once.

```
softib_linda_integer(int64_t)     softib_linda_any_integer(int64_t *)
softib_linda_real(double)         softib_linda_any_real(double *)
softib_linda_string(string)       softib_linda_any_string(buffer, size)
softib_linda_bytes(bytes, size)   softib_linda_any_bytes(buffer, size,
                                          size_t *found_size)
```

A pattern matches a tuple that has as many fields, of the same types, and the
same bytes wherever the pattern has a value. Which of several matches is found
is not defined.

*softib_linda_out*()
	Releases, and adds a tuple.

*softib_linda_in*(), *softib_linda_rd*()
	Wait for a match and acquire. The first removes it, and no other caller
	then gets it.

*softib_linda_inp*(), *softib_linda_rdp*()
	The same, without waiting. They find a match that is there throughout the
	call.

*softib_linda_eval*()
	Releases, and returns. A new thread on some rank acquires, calls the
	function that *softib_linda_init*() was given under _name_, and releases.
	The function gets the fields, which last until it returns, and that rank's
	_context_. It answers with tuples, and makes no collective call. A caller's
	evals go to the ranks in turn, and each runs up to 256 at a time.

# RETURN VALUE

A function that returns *int* gives a negative errno on failure. One that returns
a pointer gives NULL and sets _errno_. *softib_dsm_error*() then returns the
calling thread's reason, in words. An allocation that fails on one rank fails on
all.

# ERRORS

EHOSTDOWN
	A rank is lost: it has ended without *softib_dsm_finalize*(), or cannot be
	reached. *softib_dsm_lost_rank*() returns which, or -ENOENT if none is. All
	that needs other ranks fails from then on. A touch of a page that must be
	fetched prints the reason and raises SIGBUS.

ETIMEDOUT, ECONNREFUSED, ECONNRESET, ENODEV
	The ranks did not meet, or this one has no usable port.

EINVAL
	A wrong argument or variable, or ranks disagree about a collective call.

EFAULT
	The address is not in shared memory.

ENOMEM
	No memory, no address space, or too low a limit on locked memory.

EBUSY, EPERM
	The mutex is locked already, or was not locked.

ENOMSG
	No tuple matches.

EMSGSIZE
	A match has a value too large for its wildcard. It stays in the space.

E2BIG, ENOSPC
	The tuple is too large, or the rank that is to hold it is full.

ENOENT
	No function has that name.

ENOTCONN, EALREADY
	The job or the space has not been started, or has been already.

# ENVIRONMENT

Under Open MPI's or MPICH's *mpirun*, and under *srun*, nothing need be set. Rank
0 then leaves its address and a random key in a file that only its user can read,
in the first that it can write of the working directory, $HOME and /tmp. A
process with neither a launcher nor a host list is the only rank of its job.

SOFTIB_DSM_HOSTS
	A host for each rank, parted by commas or white space; # starts a comment,
	and node[1-4] is four hosts. Under a launcher only the first counts, as the
	host of rank 0, and no file is used.

SOFTIB_DSM_RANK
	This process's place in that list. By default it is found by the host's
	name. Setting it overrides a launcher.

SOFTIB_DSM_PORT, SOFTIB_DSM_KEY
	With a host list: the TCP port of rank 0 (18616), and a word of up to 64
	bytes that all ranks must share (none). The key is sent in the clear.
	Without one, whoever reaches the port first can join as a rank.

SOFTIB_DSM_ADDRESS
	Where rank 0 listens, until all have called. By default it is the address
	of its name.

SOFTIB_DSM_START_TIMEOUT
	How long ranks wait for each other at the start (60s).

SOFTIB_DSM_TIMEOUT
	How long a rank may be silent before it is lost (2s). The adapter rounds
	it up to 32.768 microseconds times a power of two, and resends a lost
	packet after an eighth of it.

SOFTIB_DSM_CACHE
	The memory that a rank may use for copies (1G).

SOFTIB_DSM_DEVICE
	_DEVICE_ or _DEVICE_:_PORT_. By default, the first active port.

SOFTIB_DSM_GID_INDEX
	On RoCE. By default, the first RoCE v2 GID of an IPv4 address, or else of an
	IPv6 one, or else any.

SOFTIB_DSM_PKEY
	The partition. By default, the first of which the port is a full member.

SOFTIB_DSM_SL, SOFTIB_DSM_TCLASS
	The service level, and on RoCE the traffic class (both 0).

# NOTES

A system call does not fetch pages: given shared memory whose home is elsewhere,
it may fail with EFAULT or stop short. Copy through a private buffer. A thread
that touches shared memory must not block SIGSEGV, and a program's own handler
must be installed before *softib_dsm_init*(). A forked child has no shared memory.

The library has been run on softib's fabric, and never on hardware.

# EXAMPLE

This prints 0, 1, 4, 9 and so on, each computed on another rank. It leaves out
the checks for failure.

```
#include <softib-dsm.h>
#include <stdio.h>

static void square(const struct softib_linda_field *arguments,
                   size_t count, void *results)
{
        int64_t number = arguments[0].as.integer;

        ((long *)results)[number] = number * number;
        softib_linda_out(SOFTIB_LINDA(softib_linda_string("done"),
                                      arguments[0]));
}

int main(void)
{
        softib_dsm_init();

        long *results = softib_dsm_alloc_block(10 * sizeof(long));
        struct softib_linda_function function = { "square", square,
                                                  results };
        int count = softib_dsm_rank() == 0 ? 10 : 0;

        softib_linda_init(0, &function, 1);
        for (int i = 0; i < count; i++)
                softib_linda_eval("square",
                        SOFTIB_LINDA(softib_linda_integer(i)));
        for (int i = 0; i < count; i++) {
                softib_linda_in(SOFTIB_LINDA(softib_linda_string("done"),
                                             softib_linda_integer(i)));
                printf("%ld\\n", results[i]);
        }
        return softib_dsm_finalize() < 0;
}
```

# SEE ALSO

*softib*(1), *ibv_devinfo*(1), and shared-memory.md in softib's documentation.
