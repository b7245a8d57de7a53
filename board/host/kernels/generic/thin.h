/* Products with one short side, such as an adapter's. One matrix is then far larger than the
 * others, and the time goes into its way from memory. So it is never packed, and is read along its
 * rows.
 *
 * Each sum has the terms and the order that it has in matmul.h, and so the same bits. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_THIN_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_THIN_H

enum {
    /* Few columns: a tile is one cache line of them, by as many rows as make eight sums. */
    NARROW_VECTORS = LINE_FLOATS / LANES,
    NARROW_ROWS = 8 / NARROW_VECTORS,
    MOST_NARROW = 2 * LINE_FLOATS,

    /* A thin gradient. */
    THIN_ROWS = 4,
    MOST_THIN = 64,
    MOST_WIDE = 1024, /* columns of the large matrix in one item */
    THIN_TERMS = 32   /* rows of the large matrix that are read side by side */
};

typedef struct thin_job {
    const takt_work *work;
    takt_matmul_layout layout;
    size_t each; /* of the long side, in one item */
} thin_job;

/* Where a block of terms finds what it adds to. */
INLINE const float *addend_at(const takt_work *work, size_t term)
{
    return term > 0                          ? work->operands[0]
           : work->kernel->matmul.has_addend ? work->operands[3]
                                             : NULL;
}

INLINE void finish_some(float *c, const float *addend, size_t at, vec sum, size_t left)
{
    vec_store_some(c + at, addend ? sum + vec_load_some(addend + at, left) : sum, left);
}

/* Few columns: c[m, few] = a b. */

typedef vec narrow_tile[NARROW_ROWS][NARROW_VECTORS];

INLINE void add_narrow(narrow_tile sums, const float *const *rows, size_t k, const float *panel)
{
    UNROLLED
    for (size_t i = 0; i < NARROW_VECTORS; i++) {
        vec column = vec_load(panel + k * LINE_FLOATS + i * LANES);
        UNROLLED
        for (size_t row = 0; row < NARROW_ROWS; row++) {
            sums[row][i] = vec_fma(vec_splat(rows[row][k]), column, sums[row][i]);
        }
    }
}

/* Rows beyond the last repeat it. What lies `ahead` floats further in each row is fetched. */
__attribute__((noinline)) static void multiply_narrow(narrow_tile result, const float *a,
                                                      size_t stride, size_t count, size_t depth,
                                                      const float *panel, size_t ahead)
{
    const float *rows[NARROW_ROWS];
    narrow_tile sums;
    UNROLLED
    for (size_t row = 0; row < NARROW_ROWS; row++) {
        rows[row] = a + takt_min(row, count - 1) * stride;
        UNROLLED
        for (size_t i = 0; i < NARROW_VECTORS; i++) {
            sums[row][i] = vec_splat(0);
        }
    }
    for (; depth >= LINE_FLOATS; depth -= LINE_FLOATS, panel += (size_t)LINE_FLOATS * LINE_FLOATS) {
        UNROLLED
        for (size_t k = 0; k < LINE_FLOATS; k++) {
            if (k % 2 == 0 && k / 2 < NARROW_ROWS) {
                __builtin_prefetch(rows[k / 2] + ahead, 0, 2);
            }
            add_narrow(sums, rows, k, panel);
        }
        UNROLLED
        for (size_t row = 0; row < NARROW_ROWS; row++) {
            rows[row] += LINE_FLOATS;
            /* Or the rows would share an index, and each multiply-add would take two slots. */
            __asm__("" : "+r"(rows[row]));
        }
    }
    for (size_t k = 0; k < depth; k++) {
        add_narrow(sums, rows, k, panel);
    }
    memcpy(result, sums, sizeof sums);
}

static void pack_narrow(const takt_work *work, float *panels, size_t term, size_t depth)
{
    size_t n = work->kernel->matmul.n;
    size_t k = work->kernel->matmul.k;
    const float *b = work->operands[2];
    for (size_t column = 0; column < takt_round_up(n, LINE_FLOATS); column += LANES) {
        float *to = panels + (column - column % LINE_FLOATS) * depth + column % LINE_FLOATS;
        size_t present = takt_min(takt_excess(n, column), LANES);
        if (work->kernel->matmul.transpose_b || present == 0) {
            pack_lanes(to, LINE_FLOATS, b + (present > 0 ? column * k + term : 0), k, depth,
                       present);
            continue;
        }
        for (size_t i = 0; i < depth; i++) {
            vec_store(to + i * LINE_FLOATS, vec_load_some(b + (term + i) * n + column, present));
        }
    }
}

static void narrow_item(const void *context, uint32_t item, uint32_t worker)
{
    const thin_job *job = context;
    const takt_work *work = job->work;
    size_t n = work->kernel->matmul.n;
    size_t k = work->kernel->matmul.k;
    size_t end = takt_min((item + 1) * job->each, work->kernel->matmul.m);
    float *panels = work->workspace + worker * job->layout.floats + job->layout.panels;
    for (size_t term = 0; term < k; term += DEPTH_BLOCK) {
        size_t depth = takt_min(DEPTH_BLOCK, k - term);
        const float *addend = addend_at(work, term);
        pack_narrow(work, panels, term, depth);
        for (size_t row = item * job->each; row < end; row += NARROW_ROWS) {
            size_t rows = takt_min(NARROW_ROWS, end - row);
            const float *a = (const float *)work->operands[1] + row * k + term;
            size_t ahead = end - row >= 2 * (size_t)NARROW_ROWS ? NARROW_ROWS * k : 0;
            for (size_t column = 0; column < n; column += LINE_FLOATS) {
                narrow_tile sums;
                multiply_narrow(sums, a, k, rows, depth, panels + column * depth, ahead);
                for (size_t i = 0; i < rows; i++) {
                    for (size_t j = 0, at = column; j < NARROW_VECTORS && at < n;
                         j++, at += LANES) {
                        finish_some(work->operands[0], addend, (row + i) * n + at, sums[i][j],
                                    n - at);
                    }
                }
            }
        }
    }
}

/* A thin gradient: both operands have a row for each term, and one has few columns. The sums lie in
 * the workspace as [few, columns of the other], and take a few terms at a time. */

/* What lies `ahead` floats further in each row of `wide` is fetched. */
__attribute__((noinline)) static void add_thin(float *sums, const float *thin, size_t few,
                                               const float *wide, size_t stride, size_t terms,
                                               size_t ahead)
{
    for (size_t first = 0; first < few;
         first += THIN_ROWS, sums += (size_t)THIN_ROWS * TILE_COLUMNS) {
        tile some;
        UNROLLED
        for (size_t i = 0; i < (size_t)THIN_ROWS * TILE_VECTORS; i++) {
            some[i / TILE_VECTORS][i % TILE_VECTORS] = vec_load(sums + i * LANES);
        }
        /* Each of the first turns fetches one of the tile's lines. */
        size_t line = first / THIN_ROWS * LINE_FLOATS;
        size_t fetching = line < TILE_COLUMNS ? terms : 0;
        size_t k = 0;
#pragma GCC unroll 2
        for (; k < fetching; k++) {
            __builtin_prefetch(wide + k * stride + ahead + line, 0, 2);
            add_outer_product(some, thin + k * few + first, 1, wide + k * stride, THIN_ROWS,
                              TILE_VECTORS);
        }
#pragma GCC unroll 2
        for (; k < terms; k++) {
            add_outer_product(some, thin + k * few + first, 1, wide + k * stride, THIN_ROWS,
                              TILE_VECTORS);
        }
        UNROLLED
        for (size_t i = 0; i < (size_t)THIN_ROWS * TILE_VECTORS; i++) {
            vec_store(sums + i * LANES, some[i / TILE_VECTORS][i % TILE_VECTORS]);
        }
    }
}

static void gradient_item(const void *context, uint32_t item, uint32_t worker)
{
    const thin_job *job = context;
    const takt_work *work = job->work;
    size_t m = work->kernel->matmul.m;
    size_t n = work->kernel->matmul.n;
    size_t k = work->kernel->matmul.k;
    bool tall = m > n;
    size_t few = tall ? n : m;
    size_t stride = tall ? m : n;
    size_t first = item * job->each;
    size_t columns = takt_min(job->each, stride - first);
    const float *thin = work->operands[tall ? 2 : 1];
    const float *wide = (const float *)work->operands[tall ? 1 : 2] + first;
    float *sums = work->workspace + worker * job->layout.floats + job->layout.panels;
    float *c = work->operands[0];
    for (size_t term = 0; term < k; term += DEPTH_BLOCK) {
        size_t end = takt_min(term + DEPTH_BLOCK, k);
        memset(sums, 0, few * columns * sizeof *sums);
        for (size_t at = term; at < end; at += THIN_TERMS) {
            size_t ahead = k - at >= 2 * (size_t)THIN_TERMS ? THIN_TERMS * stride : 0;
            for (size_t column = 0; column < columns; column += TILE_COLUMNS) {
                add_thin(sums + column * few, thin + at * few, few, wide + at * stride + column,
                         stride, takt_min(THIN_TERMS, end - at), ahead);
            }
        }
        const float *addend = addend_at(work, term);
        for (size_t column = 0; column < columns; column += 4) {
            const float *from = column_in(sums, few, column);
            for (size_t i = 0; tall && i < few; i += LANES) {
                vec four[4];
                vec_load_columns(four, from + i * TILE_COLUMNS, TILE_COLUMNS);
                for (size_t j = 0; j < 4; j++) {
                    finish_some(c, addend, (first + column + j) * n + i, four[j], few - i);
                }
            }
            for (size_t i = 0; !tall && column % LANES == 0 && i < few; i++) {
                finish_some(c, addend, i * n + first + column, vec_load(from + i * TILE_COLUMNS),
                            LANES);
            }
        }
    }
}

/* False for a product that is not thin in one of those ways. */
static bool run_thin(const takt_work *work)
{
    const takt_kernel *kernel = work->kernel;
    size_t m = kernel->matmul.m;
    size_t n = kernel->matmul.n;
    size_t threads = takt_work_threads(work);
    thin_job job = {.work = work, .layout = takt_matmul_lay_out(kernel)};
    if (!takt_stored_is_plain(kernel->stored)) {
        return false;
    }
    if (!kernel->matmul.transpose_a && n <= MOST_NARROW) {
        job.each = takt_round_up(takt_divide_up(m, threads), NARROW_ROWS);
        takt_work_run(work, narrow_item, &job, takt_divide_up(m, job.each));
        return true;
    }
    size_t few = takt_min(m, n);
    size_t many = takt_max(m, n);
    /* The sums are read LANES rows at a time. */
    size_t room = takt_min(job.layout.floats / takt_round_up(few, LANES), MOST_WIDE) /
                  TILE_COLUMNS * TILE_COLUMNS;
    if (!kernel->matmul.transpose_a || kernel->matmul.transpose_b || few > MOST_THIN ||
        few % THIN_ROWS != 0 || many % TILE_COLUMNS != 0 || room == 0) {
        return false;
    }
    size_t items = takt_round_up(takt_divide_up(many, room), threads);
    job.each = takt_round_up(takt_divide_up(many, items), TILE_COLUMNS);
    takt_work_run(work, gradient_item, &job, takt_divide_up(many, job.each));
    return true;
}

#endif
