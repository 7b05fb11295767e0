/* SPDX-License-Identifier: BSD-2-Clause */
/* Linux computes an attribute anew when it is read from the start, so monitors keep it open. */
#pragma once

/* @fd has just been opened on a pretended file. A negative @fd is ignored. */
void reread_remember(int fd);
