/* The sizes of operands that are quantised ahead of their int16 product. Their bytes mean something
 * only to the instruction set that wrote them, and their sizes are the same for all.
 *
 * A *line* is a row of a or a column of b, and a *run* is up to RUN_TERMS of its terms. Quantised,
 * two terms make a *pair*, which fills one word. Words are kept as floats, whose bits they borrow.
 */
#ifndef TAKT_BOARD_QUANTISED_H
#define TAKT_BOARD_QUANTISED_H

#include <stddef.h>

#include "arena/size.h"

enum {
    RUN_TERMS = 256,
    RUN_PAIRS = RUN_TERMS / 2,
    DEPTH_STEP = 32, /* a short run is filled with zeros to a multiple of this */
    PANEL_LINES = 32,
    BAND_LINES = 3 * PANEL_LINES
};

/* One run of some rows of a. `selves` are the terms that Winograd's inner product takes off. */
typedef struct takt_int16_band {
    float scales[BAND_LINES], selves[BAND_LINES];
    float pairs[BAND_LINES][RUN_PAIRS];
} takt_int16_band;

/* One run of some columns of b. */
typedef struct takt_int16_panel {
    float scales[PANEL_LINES], selves[PANEL_LINES];
    float pairs[][PANEL_LINES];
} takt_int16_panel;

static inline uint64_t takt_run_depth(uint64_t terms_left)
{
    return takt_round_up(takt_min(RUN_TERMS, terms_left), DEPTH_STEP);
}

static inline uint64_t takt_panel_bytes(uint64_t terms_left)
{
    return sizeof(takt_int16_panel) + takt_run_depth(terms_left) * PANEL_LINES * sizeof(int16_t);
}

/* a is [bands, runs] of bands. */
static inline uint64_t takt_quantised_a_bytes(uint64_t m, uint64_t k)
{
    return takt_size_multiply(takt_divide_up(m, BAND_LINES) * takt_divide_up(k, RUN_TERMS),
                              sizeof(takt_int16_band));
}

/* b is [runs, panels] of panels, and the last run's may be short. */
static inline uint64_t takt_quantised_b_bytes(uint64_t n, uint64_t k)
{
    uint64_t column = k / RUN_TERMS * takt_panel_bytes(RUN_TERMS) +
                      (k % RUN_TERMS > 0 ? takt_panel_bytes(k % RUN_TERMS) : 0);
    return takt_size_multiply(takt_divide_up(n, PANEL_LINES), column);
}

#endif
