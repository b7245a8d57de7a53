/* The product. A thread keeps a block of b's panels in the second-level cache, and a's bands pass
 * them. Each band and panel is quantised just before its first use, and was fetched from memory
 * during the sweeps before that. */
#ifndef TAKT_BOARD_HOST_INT16_MATMUL_H
#define TAKT_BOARD_HOST_INT16_MATMUL_H

/* The cache lines of one run of PANEL_LINES lines in fp32, which a sweep has time to fetch. */
enum {
    MOST_FETCHES = PANEL_LINES * RUN_TERMS * sizeof(float) / TAKT_CACHE_LINE
};

/* Where the cache lines of one run of PANEL_LINES lines lie, from its start. */
typedef struct footprint {
    uint32_t offsets[MOST_FETCHES];
    size_t count;
} footprint;

typedef struct matmul_job {
    const takt_work *work;
    tiles by;
    factor a, b;
    footprint of_a, of_b;
    takt_matmul_cut cut;
    size_t blocks_across;
} matmul_job;

static takt_region region_of(const factor *of, size_t line, size_t term)
{
    size_t lines = takt_min(PANEL_LINES, of->lines - line);
    size_t terms = takt_min(RUN_TERMS, of->terms - term);
    return of->down ? takt_matrix_region(&of->matrix, term, terms, line, lines)
                    : takt_matrix_region(&of->matrix, line, lines, term, terms);
}

/* Fetching never faults, so the first footprint may stand for those at the edges too. */
static void find_footprint(footprint *found, const factor *of)
{
    takt_region first = region_of(of, 0, 0);
    size_t count = 0;
    for (size_t row = 0; row < first.rows; row++) {
        for (size_t i = 0; i < first.columns && count < MOST_FETCHES; i += SUM_LANES) {
            found->offsets[count++] = (uint32_t)(row * of->matrix.row_bytes + i * sizeof(float));
        }
    }
    found->count = count;
    while (count % TILE_FETCHES != 0) {
        found->offsets[count++] = 0;
    }
}

static stream stream_of(const factor *of, const footprint *lines, size_t line, size_t term)
{
    if (line >= of->lines || term >= of->terms) {
        return (stream){0};
    }
    return (stream){(const uint8_t *)region_of(of, line, term).first, lines->offsets, lines->count};
}

/* Rows and columns of c, and terms of their sums: each from the first to before the end. */
typedef struct block {
    size_t row, row_end, column, column_end, term, term_end;
} block;

/* One run of one band, times that run's panels, which the block's first band quantises. */
static void multiply_band(const matmul_job *job, const block *in, size_t row, size_t term,
                          takt_int16_share *share)
{
    const takt_work *work = job->work;
    size_t n = job->b.lines;
    size_t across = takt_divide_up(in->column_end - in->column, PANEL_LINES);
    takt_int16_panel *panels = share->panels + (term - in->term) / RUN_TERMS * across;
    float *c = work->operands[0];
    const float *addend = term > 0 ? c : work->kernel->matmul.has_addend ? work->operands[3] : NULL;
    sweep part = {.band = &share->band,
                  .rows = takt_min(BAND_LINES, in->row_end - row),
                  .pairs = depth_at(&job->a, term) / 2,
                  .stride = n};
    quantise_band(&share->band, &job->a, row, part.rows, term, &share->scratch);

    bool last_run = term + RUN_TERMS >= in->term_end;
    bool last_band = row + BAND_LINES >= in->row_end;
    size_t next_row = !last_run ? row : last_band ? in->row : row + BAND_LINES;
    size_t next_term = last_run && !last_band ? in->term : term + RUN_TERMS;
    for (size_t i = 0; i < across; i++) {
        size_t column = in->column + i * PANEL_LINES;
        size_t left = across - i;
        if (row == in->row) {
            quantise_panel(&panels[i], &job->b, column, term, &share->scratch);
        }
        /* The last sweeps fetch the next band, and each fetches the next panel if that is new. */
        part.ahead[0] = part.ahead[1] = (stream){0};
        if (left * PANEL_LINES <= BAND_LINES) {
            size_t line = next_row + BAND_LINES - left * PANEL_LINES;
            part.ahead[0] = stream_of(&job->a, &job->of_a, line, next_term);
        }
        if (left > 1 && row == in->row) {
            part.ahead[1] = stream_of(&job->b, &job->of_b, column + PANEL_LINES, term);
        } else if (left == 1 && next_row == in->row) {
            part.ahead[1] = stream_of(&job->b, &job->of_b, in->column, next_term);
        }
        part.panel = &panels[i];
        part.columns = takt_min(PANEL_LINES, in->column_end - column);
        part.c = c + row * n + column;
        part.addend = addend ? addend + row * n + column : NULL;
        multiply_sweep(&part, &job->by);
    }
}

static void multiply_item(const void *context, uint32_t item, uint32_t worker)
{
    const matmul_job *job = context;
    const takt_work *work = job->work;
    takt_int16_share *share =
        (void *)(work->workspace + worker * takt_int16_share_bytes(work->kernel) / sizeof(float));
    block in = {.row = item / job->blocks_across * job->cut.rows,
                .column = item % job->blocks_across * job->cut.columns};
    in.row_end = takt_min(in.row + job->cut.rows, job->a.lines);
    in.column_end = takt_min(in.column + job->cut.columns, job->b.lines);
    size_t depth = BLOCK_PANELS / (job->cut.columns / PANEL_LINES) * RUN_TERMS;
    for (; in.term < job->a.terms; in.term += depth) {
        in.term_end = takt_min(in.term + depth, job->a.terms);
        for (size_t row = in.row; row < in.row_end; row += BAND_LINES) {
            for (size_t term = in.term; term < in.term_end; term += RUN_TERMS) {
                multiply_band(job, &in, row, term, share);
            }
        }
    }
}

static void run_matmul(const takt_work *work, tiles by)
{
    const takt_kernel *kernel = work->kernel;
    size_t m = kernel->matmul.m;
    size_t n = kernel->matmul.n;
    size_t k = kernel->matmul.k;
    bool a_down = kernel->matmul.transpose_a;
    matmul_job job = {
        .work = work,
        .by = by,
        .a = {takt_matrix_of(work->operands[1], (takt_stored){0}, a_down ? m : k), a_down, m, k},
        .b = {takt_work_factor(work), !kernel->matmul.transpose_b, n, k},
        .cut = takt_work_cut_matmul(work, PANEL_LINES, (size_t)BLOCK_PANELS * PANEL_LINES)};
    find_footprint(&job.of_a, &job.a);
    find_footprint(&job.of_b, &job.b);
    job.blocks_across = takt_divide_up(n, job.cut.columns);
    takt_work_run(work, multiply_item, &job, job.blocks_across * takt_divide_up(m, job.cut.rows));
}

#endif
