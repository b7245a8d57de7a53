/* A grouped product as one plain product for each group, so that it has every dtype, stored type
 * and instruction set that those have. */
#ifndef TAKT_BOARD_HOST_KERNELS_GROUPED_H
#define TAKT_BOARD_HOST_KERNELS_GROUPED_H

#include "board/kernel.h"

/* A counted product of all the rows. No group's needs more workspace. */
takt_kernel takt_grouped_largest(const takt_kernel *kernel);

/* Turns the kernel and its call into those of one of its groups, counted from its first. False if
 * that leaves nothing to run. */
bool takt_grouped_narrow(takt_kernel *kernel, takt_board_call *call, uint32_t group);

#endif
