/* Products in exact 16-bit integers, with the same bits on every CPU. docs/kernels.md defines them.
 *
 * A *line* is a row of a or a column of b, and a *run* is up to RUN_TERMS of its terms. Quantised,
 * two terms make a *pair*, which fills one word. Words are kept as floats, whose bits they borrow.
 */
#ifndef TAKT_BOARD_HOST_INT16_INT16_H
#define TAKT_BOARD_HOST_INT16_INT16_H

#include "board/host/kernels/work.h"

/* These define the product. */
enum {
    RUN_TERMS = 256,
    LARGEST_TERM = 16383, /* so that two can be added in 16 bits */
    LARGEST_NORM = 46000  /* so that a run's sum fits 32 bits */
};

/* These only say how it is done. */
enum {
    RUN_PAIRS = RUN_TERMS / 2,
    PANEL_LINES = 32,
    BAND_LINES = 3 * PANEL_LINES,
    BLOCK_PANELS = 32 /* that a thread keeps: half of a second-level cache */
};

/* One run of some columns of b. `selves` are the terms that Winograd's inner product takes off. */
typedef struct takt_int16_panel {
    float scales[PANEL_LINES], selves[PANEL_LINES];
    float pairs[RUN_PAIRS][PANEL_LINES];
} takt_int16_panel;

/* One run of some rows of a. */
typedef struct takt_int16_band {
    float scales[BAND_LINES], selves[BAND_LINES];
    float pairs[BAND_LINES][RUN_PAIRS];
} takt_int16_band;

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
    takt_int16_panel panels[];
} takt_int16_share;

static inline uint64_t takt_int16_share_bytes(const takt_kernel *kernel)
{
    uint64_t panels =
        takt_divide_up(kernel->matmul.n, PANEL_LINES) * takt_divide_up(kernel->matmul.k, RUN_TERMS);
    return sizeof(takt_int16_share) + takt_min(panels, BLOCK_PANELS) * sizeof(takt_int16_panel);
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
