/* The int16 product, for the vector layer that the including file has included.
 *
 * That file also defines a tile's STRIP_ROWS and STRIP_VECTORS, HAS_WINOGRAD if any of its methods
 * uses that inner product, and vec_dot, which adds to each word the dot product of two pairs. */
#ifndef TAKT_BOARD_HOST_INT16_RUN_H
#define TAKT_BOARD_HOST_INT16_RUN_H

/* Each uses those above it. */
/* clang-format off */
#include "board/host/kernels/generic/arithmetic.h"
#include "board/host/kernels/generic/widen.h"
#include "board/host/int16/quantise.h"
#include "board/host/int16/tile.h"
#include "board/host/int16/matmul.h"
/* clang-format on */

/* Defines takt_int16_run_NAME. The rest is its `method`. */
#define INT16_ENTRY(name, ...)                                                                     \
    __attribute__((noinline)) static void sweep_##name(const sweep *job)                           \
    {                                                                                              \
        multiply_sweep(job, (method){__VA_ARGS__});                                                \
    }                                                                                              \
    void takt_int16_run_##name(const takt_work *work)                                              \
    {                                                                                              \
        run_matmul(work, sweep_##name);                                                            \
    }

#endif
