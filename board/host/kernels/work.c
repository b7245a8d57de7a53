#include "board/host/kernels/work.h"

enum {
    SMALLEST_SHARE_NS = 8000, /* less is not worth handing to another core */
    RANGES_PER_THREAD = 4,    /* so that a thread that starts late leaves its part to the others */
    PACKING_ROWS = 24,        /* packing a block costs about as much as this many of its rows */
    STREAMING_COLUMNS = 12,   /* and reading the left operand as this many columns */
    FETCHING_LINES = 6        /* and an operand that is packed already as this many of either */
};

uint32_t takt_work_threads(const takt_work *work)
{
    if (work->team->threads == 1) {
        return 1;
    }
    return takt_kernel_cost_ns(work->kernel, 1) / 2 < SMALLEST_SHARE_NS ? 1 : work->team->threads;
}

void takt_work_run(const takt_work *work, takt_team_task *task, const void *context, size_t count)
{
    assert(count <= UINT32_MAX);
    const takt_team alone = {.threads = 1};
    takt_team_run(takt_work_threads(work) > 1 ? work->team : &alone, task, context,
                  (uint32_t)count);
}

typedef struct shared_ranges {
    const takt_work *work;
    takt_work_range *range;
    size_t units, units_each;
} shared_ranges;

static void run_range(const void *context, uint32_t item, uint32_t worker)
{
    (void)worker;
    const shared_ranges *ranges = context;
    size_t begin = item * ranges->units_each;
    ranges->range(ranges->work, begin, takt_min(begin + ranges->units_each, ranges->units));
}

void takt_work_share(const takt_work *work, takt_work_range *range, size_t units, size_t step)
{
    size_t threads = takt_work_threads(work);
    size_t count = threads == 1 ? 1 : threads * RANGES_PER_THREAD;
    shared_ranges ranges = {work, range, units, takt_round_up(takt_divide_up(units, count), step)};
    takt_work_run(work, run_range, &ranges, takt_divide_up(units, ranges.units_each));
}

takt_matrix takt_matrix_of(const void *operand, takt_stored stored, size_t columns)
{
    return (takt_matrix){operand, stored, takt_stored_row_bytes(stored, columns)};
}

takt_matrix takt_work_factor(const takt_work *work)
{
    const takt_kernel *kernel = work->kernel;
    return takt_matrix_of(work->operands[2], kernel->stored,
                          kernel->matmul.transpose_b ? kernel->matmul.k : kernel->matmul.n);
}

takt_region takt_matrix_region(const takt_matrix *matrix, size_t row, size_t rows, size_t column,
                               size_t columns)
{
    const uint8_t *first = matrix->bytes + row * matrix->row_bytes;
    if (takt_stored_is_plain(matrix->stored)) {
        first += column * sizeof(float);
    } else {
        const takt_weight_block *block = takt_weight_block_of(matrix->stored.type);
        size_t begin = (matrix->stored.first_column + column) / block->values;
        size_t end = takt_divide_up(matrix->stored.first_column + column + columns, block->values);
        first += begin * block->bytes;
        first -= (uintptr_t)first % sizeof(float);
        /* A row may start late in its first cache line. */
        columns = ((end - begin) * block->bytes + TAKT_CACHE_LINE) / sizeof(float);
    }
    return (takt_region){(const void *)first, matrix->row_bytes / sizeof(float), rows, columns};
}

/* Each thread packs its own blocks, so no thread waits for another inside a product. The cut is
 * the one with which the last thread finishes first. */
takt_matmul_cut takt_work_cut_matmul(const takt_work *work, size_t tile_columns,
                                     size_t most_columns)
{
    size_t m = work->kernel->matmul.m;
    size_t n = work->kernel->matmul.n;
    size_t threads = takt_work_threads(work);
    size_t fewest_across = takt_divide_up(n, most_columns);
    /* Quantising costs more beside a faster product, and nothing once it is done. */
    size_t weight = work->kernel->dtype == TAKT_DTYPE_INT16 ? 2 : 1;
    size_t more_rows = work->kernel->matmul.quantised_b ? FETCHING_LINES : weight * PACKING_ROWS;
    size_t more_columns =
        work->kernel->matmul.quantised_a ? FETCHING_LINES : weight * STREAMING_COLUMNS;
    takt_matmul_cut best = {0};
    uint64_t best_cost = UINT64_MAX;
    for (size_t down = 1; down <= threads; down++) {
        /* As many across as fill the last round of blocks. */
        size_t across = takt_round_up(fewest_across * down, threads) / down;
        takt_matmul_cut cut = {takt_round_up(takt_divide_up(m, down), BAND_ROWS / 2),
                               takt_round_up(takt_divide_up(n, across), tile_columns)};
        size_t blocks = takt_divide_up(m, cut.rows) * takt_divide_up(n, cut.columns);
        uint64_t cost = takt_divide_up(blocks, threads) * (takt_min(cut.rows, m) + more_rows) *
                        (cut.columns + more_columns);
        if (cost < best_cost) {
            best = cut;
            best_cost = cost;
        }
    }
    return best;
}
