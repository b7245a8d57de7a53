/* Runs the board's real kernel source on the CPU, with a fiber for each CUDA thread that waits.
 *
 * The board launches only through cudaLaunchKernel, with one argument that tells its size, after
 * cudaFuncGetAttributes and cudaFuncSetAttribute(cudaFuncAttributeMaxDynamicSharedMemorySize).
 * A stand-in runtime captures the launch there and runs it when its stream gets to it. */
#ifndef TAKT_TEST_CUDA_SHIM_H
#define TAKT_TEST_CUDA_SHIM_H

#include <stddef.h>
#include <stdint.h>

#include "board/cuda/kernels/entries.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SHIM_ARGUMENT_BYTES = sizeof(takt_cuda_tile_arguments),
    SHIM_DEFAULT_SHARED_BYTES = 48 << 10, /* until cudaFuncSetAttribute raises it */
    SHIM_MOST_SHARED_BYTES = 99 << 10     /* on the smallest chip from sm_80 on */
};

typedef struct shim_launch {
    const void *function;
    unsigned grid[3], block[3];
    size_t shared_bytes;
    uint64_t argument[SHIM_ARGUMENT_BYTES / sizeof(uint64_t)]; /* a copy of *args[0] */
} shim_launch;

/* Null if a GPU would take a launch of this shape, or else why not. */
const char *shim_refusal(const shim_launch *launch);

/* Runs it to the end, with blocks and threads in an order drawn from the seed. Returns null, or
 * the first rule that it broke. Any number of threads may call it at once. */
const char *shim_run(const shim_launch *launch, uint64_t seed);

#ifdef __cplusplus
}
#endif
#endif
