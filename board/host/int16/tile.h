/* What an instruction set gives the product: tiles of STRIP_ROWS and of SHORT_ROWS, two vectors
 * wide. The including file defines STRIP_ROWS. */
#ifndef TAKT_BOARD_HOST_INT16_TILE_H
#define TAKT_BOARD_HOST_INT16_TILE_H

enum {
    STRIP_COLUMNS = 2 * LANES,
    SHORT_ROWS = 4,
    FETCH_STREAMS = 2,                /* for a and for b */
    TURN_PAIRS = LANES == 16 ? 2 : 8, /* a turn of a tile's loop fetches a line of each stream */
    TILE_FETCHES = RUN_PAIRS / TURN_PAIRS
};

/* c = addend + a b, for one run. */
typedef struct tile {
    const float *a, *a_scales; /* in a band */
    const float *b, *b_scales; /* in a panel */
    size_t pairs;              /* a multiple of TURN_PAIRS */
    float *c;
    const float *addend;
    size_t stride, addend_stride; /* in bytes */
    /* What to fetch meanwhile. In a burst, that would fill the core's queue of misses. */
    uintptr_t firsts[FETCH_STREAMS];
    const uint32_t *offsets[FETCH_STREAMS];
} tile;

typedef void tile_function(const tile *job);

typedef struct tiles {
    tile_function *tall, *low;
} tiles;

#endif
