/* SPDX-License-Identifier: BSD-2-Clause */
/* The environment by which cluster software finds its way to the other nodes. */
#pragma once

#include "cli/remote.h"

/* Points MPI launchers and pdsh at softib-ssh, and DAPL at @node's ports. The user's stays. */
void launchers_set_defaults(struct remote *remote, const char *node);
