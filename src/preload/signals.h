/* SPDX-License-Identifier: BSD-2-Clause */
/* A system call is atomic to signal handlers, so what stands in for one holds signals back. */
#pragma once

#include <signal.h>

/* All but those that the thread may raise itself, which would kill it if they were blocked. */
static inline void signals_hold(sigset_t *saved)
{
	sigset_t blocked;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGSYS);
	pthread_sigmask(SIG_BLOCK, &blocked, saved);
}

static inline void signals_release(const sigset_t *saved)
{
	pthread_sigmask(SIG_SETMASK, saved, NULL);
}
