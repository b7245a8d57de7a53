/* Fetching from memory while the tiles multiply. With AMX a product waits for memory more than for
 * arithmetic, so the fetches must never pause. */
#ifndef TAKT_BOARD_HOST_BF16_LOOKAHEAD_H
#define TAKT_BOARD_HOST_BF16_LOOKAHEAD_H

/* For what runs once for a block or more, where a copy at each call would buy nothing. */
#define SHARED __attribute__((noinline)) static

enum {
    LOOKAHEADS = 4,
    FASTEST_PACE = 16 /* more lines at once would only fill the core's queue of misses */
};

typedef takt_region region;

/* What is left of a region that will be needed soon. */
typedef struct lookahead {
    region left;
    size_t column, pace; /* lines for each call of fetch_some */
} lookahead;

SHARED lookahead look_ahead(region wanted, size_t calls)
{
    size_t lines = wanted.rows * takt_divide_up(wanted.columns, LANES);
    return (lookahead){wanted, .pace = takt_min(takt_divide_up(lines, calls), FASTEST_PACE)};
}

/* In the order of their addresses, and into the second-level cache only. */
INLINE void fetch_some(lookahead *ahead)
{
    region *left = &ahead->left;
    if (left->rows == 0) {
        return;
    }
    size_t column = ahead->column;
    for (size_t i = ahead->pace; i > 0; i--) {
        __builtin_prefetch(left->first + column, 0, 2);
        column += LANES;
        if (column >= left->columns) {
            if (--left->rows == 0) {
                return;
            }
            left->first += left->stride;
            column = 0;
        }
    }
    ahead->column = column;
}

#endif
