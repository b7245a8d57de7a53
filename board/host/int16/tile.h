/* Multiplies a band by a panel, one tile at a time. The panel stays in the first-level cache. */
#ifndef TAKT_BOARD_HOST_INT16_TILE_H
#define TAKT_BOARD_HOST_INT16_TILE_H

enum {
    STRIP_COLUMNS = STRIP_VECTORS * LANES,
    SHORT_ROWS = 4,    /* of a tile at a band's end */
    STEP_PAIRS = 2,    /* what Winograd's inner product takes at once */
    FETCH_STREAMS = 2, /* for a and for b */
    /* The cache lines of one run of PANEL_LINES lines in fp32, which a sweep has time to fetch. */
    MOST_FETCHES = PANEL_LINES * RUN_TERMS * sizeof(float) / TAKT_CACHE_LINE,
    STEPS_PER_FETCH = LANES == 16 ? 1 : 4,
    TILE_FETCHES = RUN_PAIRS / STEP_PAIRS / STEPS_PER_FETCH
};

/* Cache lines that will be needed soon. They are spread over the tiles' steps, since a burst would
 * fill the core's queue of misses. `offsets` can be read to a multiple of TILE_FETCHES. */
typedef struct stream {
    const uint8_t *first;
    const uint32_t *offsets;
    size_t count;
} stream;

/* c[rows, columns] = addend + band panel. */
typedef struct sweep {
    const takt_int16_band *band;
    const takt_int16_panel *panel;
    size_t rows, columns, pairs;
    float *c;
    const float *addend; /* may be null, or c */
    size_t stride;
    stream ahead[FETCH_STREAMS];
} sweep;

/* How an instruction set multiplies: the last `winograd_rows` of a tile with half the products. */
typedef struct method {
    size_t winograd_rows;
    bool vnni;
} method;

typedef vec_bits tile[STRIP_ROWS][STRIP_VECTORS];

INLINE vec_bits add_pairs(vec_bits a, vec_bits b)
{
    typedef uint16_t terms __attribute__((vector_size(sizeof(vec))));
    return (vec_bits)((terms)a + (terms)b);
}

/* a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. Sums may wrap on the way, since the true
 * result fits. */
INLINE void add_step(tile sums, const float *a, const float *b, size_t rows, method how)
{
    vec_bits even[STRIP_VECTORS];
    vec_bits odd[STRIP_VECTORS];
    UNROLLED
    for (size_t i = 0; i < STRIP_VECTORS; i++) {
        even[i] = (vec_bits)vec_load(b + i * LANES);
        odd[i] = (vec_bits)vec_load(b + PANEL_LINES + i * LANES);
    }
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        vec_bits first = (vec_bits)vec_splat(a[row * RUN_PAIRS]);
        vec_bits second = (vec_bits)vec_splat(a[row * RUN_PAIRS + 1]);
        UNROLLED
        for (size_t i = 0; i < STRIP_VECTORS; i++) {
            if (row + how.winograd_rows >= rows) {
                sums[row][i] = vec_dot(sums[row][i], add_pairs(first, odd[i]),
                                       add_pairs(second, even[i]), how.vnni);
            } else {
                sums[row][i] = vec_dot(sums[row][i], first, even[i], how.vnni);
                sums[row][i] = vec_dot(sums[row][i], second, odd[i], how.vnni);
            }
        }
    }
}

/* A tile's place in its sweep, and in c. */
typedef struct place {
    size_t row, column;
    float *c;
    const float *addend;
    size_t stride;
    size_t fetched; /* of each stream, by earlier tiles */
} place;

INLINE void fold_tile(const sweep *job, place at, tile sums, size_t rows)
{
    const float *row_scales = job->band->scales + at.row;
    vec scales[STRIP_VECTORS];
    UNROLLED
    for (size_t i = 0; i < STRIP_VECTORS; i++) {
        scales[i] = vec_load(job->panel->scales + at.column + i * LANES);
    }
    static const float zeros[STRIP_COLUMNS];
    const float *addend = at.addend ? at.addend : zeros;
    size_t addend_stride = at.addend ? at.stride : 0;
    UNROLLED
    for (size_t row = 0; row < rows; row++, addend += addend_stride, at.c += at.stride) {
        vec scale = vec_splat(row_scales[row]);
        UNROLLED
        for (size_t i = 0; i < STRIP_VECTORS; i++) {
            vec_store(at.c + i * LANES, vec_fma(vec_of_ints(sums[row][i]), scale * scales[i],
                                                vec_load(addend + i * LANES)));
        }
    }
}

/* `rows` and `how` are constants, so that the sums stay in registers. */
INLINE void multiply_tile(const sweep *job, place at, size_t rows, method how)
{
    static const uint32_t idle[TILE_FETCHES];
    const uint8_t *firsts[FETCH_STREAMS];
    const uint32_t *offsets[FETCH_STREAMS];
    UNROLLED
    for (size_t i = 0; i < FETCH_STREAMS; i++) {
        bool busy = at.fetched < job->ahead[i].count;
        firsts[i] = busy ? job->ahead[i].first : (const uint8_t *)idle;
        offsets[i] = busy ? job->ahead[i].offsets + at.fetched : idle;
    }
    tile sums;
    const float *c = at.addend ? at.addend : at.c;
    UNROLLED
    for (size_t row = 0; row < rows; row++, c += at.stride) {
        vec_bits self = -(vec_bits)vec_splat(job->band->selves[at.row + row]);
        UNROLLED
        for (size_t i = 0; i < STRIP_VECTORS; i++) {
            sums[row][i] = (vec_bits){0};
            if (row + how.winograd_rows >= rows) {
                sums[row][i] =
                    self - (vec_bits)vec_load(job->panel->selves + at.column + i * LANES);
            }
            if (i * LANES % SUM_LANES == 0) {
                __builtin_prefetch(c + i * LANES);
            }
        }
    }
    const float *a = job->band->pairs[at.row];
    const float *b = *job->panel->pairs + at.column;
    size_t turns = job->pairs / STEP_PAIRS / STEPS_PER_FETCH;
    size_t turn = 0;
    do {
        UNROLLED
        for (size_t i = 0; i < FETCH_STREAMS; i++) {
            __builtin_prefetch(firsts[i] + offsets[i][turn], 0, 2);
        }
        UNROLLED
        for (size_t i = 0; i < STEPS_PER_FETCH; i++) {
            add_step(sums, a, b, rows, how);
            a += STEP_PAIRS;
            b += (size_t)STEP_PAIRS * PANEL_LINES;
        }
    } while (++turn < turns);
    fold_tile(job, at, sums, rows);
}

static void copy_some(float *to, size_t to_stride, const float *from, size_t stride, size_t rows,
                      size_t columns)
{
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < columns; i += LANES) {
            vec_store_some(to + row * to_stride + i,
                           vec_load_some(from + row * stride + i, columns - i), columns - i);
        }
    }
}

/* A tile that overhangs c works on a copy. */
INLINE void multiply_sweep(const sweep *job, method how)
{
    float ragged[STRIP_ROWS * STRIP_COLUMNS];
    size_t fetched = 0;
    for (size_t row = 0, height = 0; row < job->rows; row += height) {
        height = job->rows - row + SHORT_ROWS > STRIP_ROWS ? STRIP_ROWS : SHORT_ROWS;
        size_t rows = takt_min(height, job->rows - row);
        for (size_t column = 0; column < job->columns; column += STRIP_COLUMNS) {
            size_t columns = takt_min(STRIP_COLUMNS, job->columns - column);
            size_t offset = row * job->stride + column;
            const float *addend = job->addend ? job->addend + offset : NULL;
            place at = {row, column, job->c + offset, addend, job->stride, fetched};
            bool whole = rows == height && columns == STRIP_COLUMNS;
            if (!whole) {
                at = (place){row, column, ragged, addend ? ragged : NULL, STRIP_COLUMNS, fetched};
            }
            if (!whole && addend) {
                memset(ragged, 0, sizeof ragged);
                copy_some(ragged, STRIP_COLUMNS, addend, job->stride, rows, columns);
            }
            if (height == STRIP_ROWS) {
                multiply_tile(job, at, STRIP_ROWS, how);
            } else {
                multiply_tile(job, at, SHORT_ROWS, how);
            }
            if (!whole) {
                copy_some(job->c + offset, job->stride, ragged, STRIP_COLUMNS, rows, columns);
            }
            fetched += TILE_FETCHES;
        }
    }
}

#endif
