/* The matrix product. A block of b is packed and stays in the second-level cache, while a and c
 * stream past it one strip at a time. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_MATMUL_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_MATMUL_H

enum {
    B_FETCHES = 24, /* lines of the next block of b that a tile has time for */
    /* Leaves room in 1 MiB of cache for that block too. A transposed a is packed for each block,
     * which costs more than this saves. */
    ROOMY_COLUMNS = 384
};

typedef struct matmul_job {
    const takt_work *work;
    takt_matmul_layout layout;
    takt_matmul_cut cut;
    takt_matrix b;
    size_t blocks_across, blocks, threads;
} matmul_job;

/* Rows and columns of c, and the terms of their sums. */
typedef struct matmul_block {
    size_t row, rows, column, columns, term, depth;
} matmul_block;

static matmul_block block_of(const matmul_job *job, size_t item, size_t term)
{
    const takt_kernel *kernel = job->work->kernel;
    matmul_block block = {.row = item / job->blocks_across * job->cut.rows,
                          .column = item % job->blocks_across * job->cut.columns,
                          .term = term};
    block.rows = takt_min(job->cut.rows, kernel->matmul.m - block.row);
    block.columns = takt_min(job->cut.columns, kernel->matmul.n - block.column);
    block.depth = takt_min(DEPTH_BLOCK, kernel->matmul.k - term);
    return block;
}

/* The part of a that some rows of a block use, to be fetched over this many tiles. */
static lookahead part_of_a(const takt_work *work, const matmul_block *block, size_t row,
                           size_t rows, size_t tiles)
{
    const float *a = work->operands[1];
    size_t m = work->kernel->matmul.m;
    size_t k = work->kernel->matmul.k;
    row += block->row;
    return work->kernel->matmul.transpose_a
               ? look_ahead(a + block->term * m + row, m, block->depth, rows, tiles)
               : look_ahead(a + row * k + block->term, k, rows, block->depth, tiles);
}

static takt_region part_of_b(const matmul_job *job, const matmul_block *block)
{
    return job->work->kernel->matmul.transpose_b
               ? takt_matrix_region(&job->b, block->column, block->columns, block->term,
                                    block->depth)
               : takt_matrix_region(&job->b, block->term, block->depth, block->column,
                                    block->columns);
}

static_assert(LANES * DEPTH_BLOCK <= WIDENED_FLOATS &&
                  ROWS_AT_ONCE * BLOCK_COLUMNS <= WIDENED_FLOATS,
              "the rows that are packed together must fit");

/* A stored b passes through `widened` a few rows at a time, and so stays in the first-level cache.
 */
static void pack_b(const matmul_job *job, const matmul_block *block, float *panels, float *widened)
{
    bool transposed = job->work->kernel->matmul.transpose_b;
    size_t depth = block->depth;
    size_t columns = block->columns;
    if (takt_stored_is_plain(job->b.stored)) {
        takt_region b = part_of_b(job, block);
        (transposed ? pack_panels_transposed : pack_panels)(panels, b.first, b.stride, depth,
                                                            columns);
    } else if (transposed) {
        for (size_t column = 0; column < takt_round_up(columns, TILE_COLUMNS); column += LANES) {
            size_t present = takt_min(takt_excess(columns, column), LANES);
            widen_block(widened, &job->b, block->column + column, present, block->term, depth);
            pack_lanes(column_in(panels, depth, column), TILE_COLUMNS, widened, depth, depth,
                       present);
        }
    } else {
        for (size_t k = 0; k < depth; k += ROWS_AT_ONCE) {
            size_t rows = takt_min(ROWS_AT_ONCE, depth - k);
            widen_block(widened, &job->b, block->term + k, rows, block->column, columns);
            pack_rows(panels + k * TILE_COLUMNS, depth, widened, columns, rows, columns);
        }
    }
}

/* `next` is the block that this thread will probably do afterwards, or null. */
static void multiply_block(const matmul_job *job, const matmul_block *block,
                           const matmul_block *next, float *workspace)
{
    const takt_work *work = job->work;
    const takt_kernel *kernel = work->kernel;
    float *panels = workspace + job->layout.panels;
    float *band = workspace + job->layout.band;
    pack_b(job, block, panels, workspace + job->layout.widened);

    size_t strip_tiles = takt_divide_up(block->columns, TILE_COLUMNS);
    lookahead ahead[LOOKAHEADS] = {0};
    /* Any earlier, a and c would push the next b out of the cache again. */
    takt_region b = next ? part_of_b(job, next) : (takt_region){0};
    size_t b_rows = TILE_ROWS * takt_divide_up(b.rows * takt_divide_up(b.columns, LINE_FLOATS),
                                               strip_tiles * B_FETCHES);
    float *c = work->operands[0];
    const float *addend = addend_at(work, block->term);
    bool transposed = kernel->matmul.transpose_a;
    strip part = {.columns = block->columns,
                  .depth = block->depth,
                  .a_stride = transposed ? TILE_ROWS : kernel->matmul.k,
                  .a_transposed = transposed,
                  .panels = panels,
                  .panel_depth = block->depth,
                  .c_stride = kernel->matmul.n,
                  .ahead = ahead};
    size_t band_rows = transposed ? BAND_ROWS : TILE_ROWS;
    size_t band_tiles = strip_tiles * (band_rows / TILE_ROWS);
    for (size_t first = 0; first < block->rows; first += band_rows) {
        size_t rows = takt_min(band_rows, block->rows - first);
        size_t end = first + rows;
        lookahead a = part_of_a(work, block, first, rows, 1);
        if (transposed) {
            pack_band(band, a.row, a.stride, block->depth, rows);
        }
        if (b_rows > 0 && block->rows - end < b_rows) {
            ahead[1] = look_ahead(b.first, b.stride, b.rows, b.columns,
                                  strip_tiles * takt_divide_up(block->rows - first, TILE_ROWS));
            b_rows = 0;
        }
        if (end < block->rows) {
            ahead[0] =
                part_of_a(work, block, end, takt_min(band_rows, block->rows - end), band_tiles);
        } else if (next) {
            ahead[0] = part_of_a(work, next, 0, takt_min(band_rows, next->rows), band_tiles);
        }
        for (size_t row = 0; row < rows; row += TILE_ROWS) {
            size_t at = (block->row + first + row) * part.c_stride + block->column;
            part.rows = takt_min(TILE_ROWS, rows - row);
            part.a = transposed ? band + row * block->depth : a.row;
            part.c = c + at;
            part.addend = addend ? addend + at : NULL;
            multiply_strip(&part);
        }
    }
}

static void multiply_item(const void *context, uint32_t item, uint32_t worker)
{
    const matmul_job *job = context;
    size_t k = job->work->kernel->matmul.k;
    for (size_t term = 0; term < k; term += DEPTH_BLOCK) {
        matmul_block block = block_of(job, item, term);
        matmul_block next = {0};
        if (term + DEPTH_BLOCK < k) {
            next = block_of(job, item, term + DEPTH_BLOCK);
        } else if (item + job->threads < job->blocks) {
            next = block_of(job, item + job->threads, 0);
        }
        multiply_block(job, &block, next.depth > 0 ? &next : NULL,
                       job->work->workspace + worker * job->layout.floats);
    }
}

static void run_matmul(const takt_work *work)
{
    /* Narrower vectors wait for arithmetic anyway, and their code stays small. */
    if (LANES >= 8 && run_thin(work)) {
        return;
    }
    size_t most_columns = takt_min(
        BLOCK_COLUMNS, work->kernel->matmul.transpose_a ? MAX_BLOCK_COLUMNS : ROOMY_COLUMNS);
    matmul_job job = {.work = work,
                      .layout = takt_matmul_lay_out(work->kernel),
                      .cut = takt_work_cut_matmul(work, TILE_COLUMNS, most_columns),
                      .b = takt_work_factor(work),
                      .threads = takt_work_threads(work)};
    job.blocks_across = takt_divide_up(work->kernel->matmul.n, job.cut.columns);
    job.blocks = job.blocks_across * takt_divide_up(work->kernel->matmul.m, job.cut.rows);
    takt_work_run(work, multiply_item, &job, job.blocks);
}

/* It is for int16 only, which has an entry of its own. */
static void run_quantise(const takt_work *work)
{
    assert(work->kernel->kind != TAKT_KERNEL_QUANTISE);
    (void)work;
}

#endif
