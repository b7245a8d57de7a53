/* The core of every product: a few rows of the left operand, times packed panels. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_STRIP_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_STRIP_H

enum {
    LINE_FLOATS = TAKT_CACHE_LINE / sizeof(float),
    LOOKAHEADS = 2,
    TERMS_AT_ONCE = LANES < 16 ? 2 : 1, /* one term of a wide tile already hides the loop */
    TERMS_PER_FETCH = 4,
    PANEL_AHEAD = 16 * LINE_FLOATS, /* how far a panel is fetched before its use */
    MOST_FETCHES = DEPTH_BLOCK / TERMS_PER_FETCH
};

/* A block of a matrix that will be needed soon. A few of its lines are fetched during each tile,
 * so that the wait for memory hides behind arithmetic. */
typedef struct lookahead {
    const float *row;
    size_t stride, rows, columns;
    size_t column, lines_per_tile;
} lookahead;

static lookahead look_ahead(const float *first, size_t stride, size_t rows, size_t columns,
                            size_t tiles)
{
    size_t lines = rows * takt_divide_up(columns, LINE_FLOATS);
    return (lookahead){first, stride, rows, columns, 0, takt_divide_up(lines, tiles)};
}

/* The lines that one tile fetches. They are spread over its terms, since a burst would fill the
 * core's queue of misses and stall the loads of the tile itself. */
typedef struct fetches {
    const float *lines[MOST_FETCHES];
    size_t count;
} fetches;

INLINE size_t list_some(lookahead *ahead, const float **lines, size_t count)
{
    lookahead now = *ahead;
    size_t end = takt_min(count + now.lines_per_tile, MOST_FETCHES);
    for (; count < end && now.rows > 0; count++) {
        lines[count] = now.row + now.column;
        now.column += LINE_FLOATS;
        if (now.column >= now.columns) {
            now.column = 0;
            now.rows--;
            now.row += now.rows > 0 ? now.stride : 0;
        }
    }
    *ahead = now;
    return count;
}

/* c[rows, columns] = a[rows, depth] b[depth, columns] + addend, with rows <= TILE_ROWS. */
typedef struct strip {
    size_t rows, columns, depth;
    const float *a;
    size_t a_stride;
    bool a_transposed;
    const float *panels;
    size_t panel_depth; /* as packed; `depth` may be less */
    float *c;
    const float *addend; /* may be null, or c */
    size_t c_stride;
    lookahead *ahead; /* null, or LOOKAHEADS of them */
} strip;

typedef vec tile[TILE_ROWS][TILE_VECTORS];

static void store_ragged_tile(const strip *job, size_t column, const float *sums)
{
    size_t columns = takt_min(job->columns - column, TILE_COLUMNS);
    for (size_t row = 0; row < job->rows; row++) {
        for (size_t i = 0; i < columns; i += LANES) {
            size_t at = row * job->c_stride + column + i;
            vec sum = vec_load(sums + row * TILE_COLUMNS + i);
            if (job->addend) {
                sum += vec_load_some(job->addend + at, columns - i);
            }
            vec_store_some(job->c + at, sum, columns - i);
        }
    }
}

INLINE void store_tile(const strip *job, size_t column, tile sums, size_t rows, size_t vectors)
{
    float ragged[TILE_ROWS * TILE_COLUMNS];
    bool whole = job->columns - column >= vectors * LANES;
    size_t stride = whole ? job->c_stride : TILE_COLUMNS;
    if (whole && job->addend) {
        const float *addend = job->addend + column;
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            UNROLLED
            for (size_t i = 0; i < vectors; i++) {
                sums[row][i] += vec_load(addend + row * stride + i * LANES);
            }
        }
    }
    float *to = whole ? job->c + column : ragged;
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        UNROLLED
        for (size_t i = 0; i < vectors; i++) {
            vec_store(to + row * stride + i * LANES, sums[row][i]);
        }
    }
    if (!whole) {
        store_ragged_tile(job, column, ragged);
    }
}

INLINE void add_outer_product(tile sums, const float *a, size_t row_step, const float *b,
                              size_t rows, size_t vectors)
{
    vec columns[TILE_VECTORS];
    UNROLLED
    for (size_t i = 0; i < vectors; i++) {
        columns[i] = vec_load(b + i * LANES);
    }
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        vec factor = vec_splat(a[row * row_step]);
        UNROLLED
        for (size_t i = 0; i < vectors; i++) {
            sums[row][i] = vec_fma(factor, columns[i], sums[row][i]);
        }
    }
}

/* Panels come from the second-level cache faster than a CPU fetches them by itself. */
INLINE void add_term(tile sums, const float *a, size_t row_step, const float *b, size_t rows,
                     size_t vectors)
{
    UNROLLED
    for (size_t i = 0; i < vectors * LANES; i += LINE_FLOATS) {
        __builtin_prefetch(b + PANEL_AHEAD + i);
    }
    add_outer_product(sums, a, row_step, b, rows, vectors);
}

/* `rows` and `vectors` are constants, so that the sums stay in registers. */
INLINE void multiply_tile(const strip *job, size_t column, const fetches *wanted, size_t rows,
                          size_t vectors, bool transposed)
{
    tile sums;
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        UNROLLED
        for (size_t i = 0; i < vectors; i++) {
            sums[row][i] = vec_splat(0);
        }
    }
    size_t row_step = transposed ? 1 : job->a_stride;
    size_t depth_step = transposed ? job->a_stride : 1;
    const float *a = job->a;
    const float *b = job->panels + column * job->panel_depth;
    size_t depth = job->depth;
    size_t k = 0;
    size_t turns = rows == TILE_ROWS ? takt_min(wanted->count, depth / TERMS_PER_FETCH) : 0;
    for (size_t turn = 0; turn < turns; turn++) {
        __builtin_prefetch(wanted->lines[turn], 0, 2);
#pragma GCC unroll 1
        for (size_t i = 0; i < TERMS_PER_FETCH; i++, k++) {
            add_term(sums, a + k * depth_step, row_step, b + k * TILE_COLUMNS, rows, vectors);
        }
    }
#pragma GCC unroll TERMS_AT_ONCE
    for (; k < depth; k++) {
        add_term(sums, a + k * depth_step, row_step, b + k * TILE_COLUMNS, rows, vectors);
    }
    store_tile(job, column, sums, rows, vectors);
}

/* The tile's own part of c comes first, since it is needed soonest. */
INLINE void list_fetches(const strip *job, size_t column, fetches *wanted)
{
    size_t count = 0;
    const float *c = (job->addend ? job->addend : job->c) + column;
    for (size_t i = 0; i < TILE_COLUMNS && column + i < job->columns; i += LINE_FLOATS) {
        UNROLLED
        for (size_t row = 0; row < TILE_ROWS; row++) {
            wanted->lines[count++] = c + row * job->c_stride + i;
        }
    }
    UNROLLED
    for (size_t i = 0; i < LOOKAHEADS; i++) {
        count = list_some(&job->ahead[i], wanted->lines, count);
    }
    wanted->count = count;
}

/* Only whole tiles are worth a copy for each order of a. */
INLINE void multiply_tiles(const strip *job, size_t rows)
{
    fetches wanted;
    wanted.count = 0;
    for (size_t column = 0; column < job->columns; column += TILE_COLUMNS) {
        if (rows == TILE_ROWS && job->ahead) {
            list_fetches(job, column, &wanted);
        }
        if (rows < TILE_ROWS) {
            multiply_tile(job, column, &wanted, rows, TILE_VECTORS, job->a_transposed);
        } else if (TILE_COLUMNS / SUM_LANES > 1 && job->columns - column <= TILE_COLUMNS / 2) {
            multiply_tile(job, column, &wanted, rows, TILE_VECTORS / 2, job->a_transposed);
        } else if (job->a_transposed) {
            multiply_tile(job, column, &wanted, rows, TILE_VECTORS, true);
        } else {
            multiply_tile(job, column, &wanted, rows, TILE_VECTORS, false);
        }
    }
}

/* A function for each shape, since compilers allocate registers poorly in a large one. */
#define DEFINE_STRIP(rows)                                                                         \
    __attribute__((noinline)) static void multiply_##rows##_rows(const strip *job)                 \
    {                                                                                              \
        multiply_tiles(job, rows);                                                                 \
    }
DEFINE_STRIP(6)
DEFINE_STRIP(4)
DEFINE_STRIP(2)
DEFINE_STRIP(1)
static_assert(TILE_ROWS == 6, "multiply_strip lists the shapes");

static void multiply_strip(const strip *job)
{
    if (job->rows == 6) {
        multiply_6_rows(job);
        return;
    }
    strip part = *job;
    for (size_t done = 0; done < job->rows; done += part.rows) {
        size_t left = job->rows - done;
        part.rows = left >= 4 ? 4 : takt_min(left, 2);
        part.a = job->a + done * (job->a_transposed ? 1 : job->a_stride);
        part.c = job->c + done * job->c_stride;
        part.addend = job->addend ? job->addend + done * job->c_stride : NULL;
        if (part.rows == 4) {
            multiply_4_rows(&part);
        } else if (part.rows == 2) {
            multiply_2_rows(&part);
        } else {
            multiply_1_rows(&part);
        }
    }
}

#endif
