/* Runs kernels on the CPU. Results have the same bits for every thread count, and except in bf16
 * for every instruction set; docs/kernels.md gives the rules that keep it so. */
#ifndef TAKT_BOARD_HOST_KERNELS_KERNELS_H
#define TAKT_BOARD_HOST_KERNELS_KERNELS_H

#include "board/host/kernels/sets.h"
#include "board/host/kernels/team.h"

typedef struct takt_host_kernels {
    takt_team team;
    float *workspace;
    uint64_t workspace_bytes;
    /* takt_host_kernels_open sets the rest, as in takt_host_set. */
    const char *isa;
    takt_work_runner *run, *run_narrow;
} takt_host_kernels;

/* What the kernel needs, for all threads together, on the instruction set that needs the most. */
uint64_t takt_host_workspace_bytes(const takt_kernel *kernel, uint32_t threads);

/* `workspace_bytes` is the most that any kernel to be run needs. `threads` is at least 1. */
void takt_host_kernels_reserve(takt_host_kernels *kernels, takt_arena *arena, uint32_t threads,
                               uint64_t workspace_bytes);

/* Starts threads - 1 workers. `isa` is as for takt_host_set_choose. */
takt_status takt_host_kernels_open(takt_host_kernels *kernels, const char *isa, takt_dtype dtype,
                                   takt_error *error);

/* Returns when the kernel is done. One thread calls it at a time, and works too, so it must be a
 * takt_thread to round as the workers do. The kernel must be one that takt_kernel_uses accepts. */
void takt_host_kernels_run(takt_host_kernels *kernels, const takt_kernel *kernel,
                           const takt_board_call *call);

/* Safe on kernels that are zeroed, only reserved, closed, or failed to open. */
void takt_host_kernels_close(takt_host_kernels *kernels);

#endif
