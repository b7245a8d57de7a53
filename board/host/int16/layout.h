/* How int16's kernels lay out the workspace. None of it depends on the instruction set. */
#ifndef TAKT_BOARD_HOST_INT16_LAYOUT_H
#define TAKT_BOARD_HOST_INT16_LAYOUT_H

#include "board/host/kernels/layout.h"
#include "board/quantised.h"

enum {
    BLOCK_PANELS = 32,      /* that a thread keeps of a product's b: half of a second-level cache */
    BLOCK_KEYS = RUN_TERMS, /* that attention takes at a time, which fixes its bits */
    /* Over the width of a head: the most panels of queries that share its quantised keys. */
    RUNNING_COLUMNS = 1536,
    SCORE_STRIDE = BLOCK_KEYS + SUM_LANES /* which spreads rows over the cache's sets */
};

/* What quantising works in. */
typedef struct takt_int16_scratch {
    float pairs[SUM_LANES * RUN_PAIRS];
    float widened[PANEL_LINES * RUN_TERMS];
} takt_int16_scratch;

/* One worker's share of the workspace, for a product. */
typedef struct takt_int16_share {
    takt_int16_scratch scratch;
    takt_int16_band band;
    float panels[];
} takt_int16_share;

/* What the forward pass keeps of a panel of queries. The panel follows, and then y, transposed. */
typedef struct takt_int16_running {
    float maxima[PANEL_LINES], sums[PANEL_LINES];
} takt_int16_running;

/* One worker's share for attention, as offsets in bytes. It starts with the scratch. */
typedef struct takt_int16_attention_layout {
    /* Forward: bands, with a line for each key, and for each column of the values.
     * Backward: panels, with a line for each key. */
    size_t keys, values;
    size_t scores, panel;                               /* the weights, and then quantised */
    size_t selves, running, running_bytes, most_panels; /* forward */
    /* Backward. `columns` are the keys' panels with a line for each column. */
    size_t columns, queries, dy, queries_down, dy_down, dscores, dpanel, weights, dk, dv;
    size_t bytes;
} takt_int16_attention_layout;

takt_int16_attention_layout takt_int16_attention_lay_out(const takt_kernel *kernel);

/* For one worker, and a kernel of this dtype that takt_kernel_is_narrow. */
uint64_t takt_int16_share_bytes(const takt_kernel *kernel);

#endif
