/* Products in exact 16-bit integers, with the same bits on every CPU. docs/kernels.md defines them,
 * and board/quantised.h has the words used here. */
#ifndef TAKT_BOARD_HOST_INT16_INT16_H
#define TAKT_BOARD_HOST_INT16_INT16_H

#include "board/host/kernels/work.h"
#include "board/quantised.h"

enum {
    LARGEST_TERM = 16383, /* so that two can be added in 16 bits */
    LARGEST_NORM = 46000, /* so that a run's sum fits 32 bits */
    BLOCK_PANELS = 32     /* that a thread keeps: half of a second-level cache */
};

/* What quantising works in. */
typedef struct takt_int16_scratch {
    float terms[SUM_LANES * RUN_TERMS];
    float pairs[SUM_LANES * RUN_PAIRS];
    float widened[PANEL_LINES * RUN_TERMS];
} takt_int16_scratch;

/* One worker's share of the workspace. */
typedef struct takt_int16_share {
    takt_int16_scratch scratch;
    takt_int16_band band;
    float panels[];
} takt_int16_share;

static inline uint64_t takt_int16_share_bytes(const takt_kernel *kernel)
{
    if (kernel->kind == TAKT_KERNEL_QUANTISE) {
        return sizeof(takt_int16_scratch);
    }
    uint64_t panels = kernel->matmul.quantised_b ? 0
                                                 : takt_divide_up(kernel->matmul.n, PANEL_LINES) *
                                                       takt_divide_up(kernel->matmul.k, RUN_TERMS);
    return sizeof(takt_int16_share) +
           takt_min(panels, BLOCK_PANELS) * takt_panel_bytes(kernel->matmul.k);
}

/* The CPU must have the instructions. The first trades multiplications for additions, which pays
 * where those have pipes of their own, and the second does not. */
void takt_int16_run_avx512vnni_mixed(const takt_work *work);
void takt_int16_run_avx512vnni_plain(const takt_work *work);
void takt_int16_run_avx512(const takt_work *work);
void takt_int16_run_avxvnni(const takt_work *work);
void takt_int16_run_avx2(const takt_work *work);
void takt_int16_run_neon(const takt_work *work);
void takt_int16_run_portable(const takt_work *work);

#endif
