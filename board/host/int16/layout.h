/* How int16's kernels lay out the workspace. None of it depends on the instruction set. */
#ifndef TAKT_BOARD_HOST_INT16_LAYOUT_H
#define TAKT_BOARD_HOST_INT16_LAYOUT_H

#include "board/host/kernels/layout.h"
#include "board/quantised.h"

enum {
    BLOCK_PANELS = 32, /* that a thread keeps of a product's b: half of a second-level cache */
    /* Attention meets a band of queries with a block of keys. These fix its bits. */
    BLOCK_KEYS = 2 * BAND_LINES,
    ITEM_QUERIES = 2 * BLOCK_KEYS,        /* that share the forward pass's quantised keys */
    SCORE_STRIDE = BLOCK_KEYS + SUM_LANES /* which spreads rows over the cache's sets */
};

/* What quantising works in. */
typedef struct takt_int16_scratch {
    float terms[SUM_LANES * RUN_TERMS];
    float pairs[SUM_LANES * RUN_PAIRS];
    float widened[PANEL_LINES * RUN_TERMS];
} takt_int16_scratch;

/* One worker's share of the workspace, for a product. */
typedef struct takt_int16_share {
    takt_int16_scratch scratch;
    takt_int16_band band;
    float panels[];
} takt_int16_share;

/* The same for attention, as offsets in bytes. It starts with the scratch. */
typedef struct takt_int16_attention_layout {
    size_t keys, values; /* panels, with a line for each key; forward, the values are normalized */
    size_t columns; /* panels, with a line for each column of the keys, or forward the values */
    size_t queries, weights, scores;
    size_t dy, queries_down, dy_down, dscores, panel, dk, dv; /* backward */
    size_t bytes;
} takt_int16_attention_layout;

takt_int16_attention_layout takt_int16_attention_lay_out(const takt_kernel *kernel);

/* For one worker, and a kernel of this dtype that takt_kernel_is_narrow. */
uint64_t takt_int16_share_bytes(const takt_kernel *kernel);

#endif
