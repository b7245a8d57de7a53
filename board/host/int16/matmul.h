/* The product. A thread keeps a block of b's panels in the second-level cache, and a's bands pass
 * them. Each band and panel is fetched from memory during the sweeps before its first use, and is
 * quantised just before that, unless all were beforehand. */
#ifndef TAKT_BOARD_HOST_INT16_MATMUL_H
#define TAKT_BOARD_HOST_INT16_MATMUL_H

typedef struct matmul_job {
    const takt_work *work;
    tiles by;
    factor a, b;
    footprint of_a, of_b;
    takt_matmul_cut cut;
    size_t blocks_across;
    size_t whole_blocks, last_blocks; /* the last are cut into slivers */
} matmul_job;

/* Rows and columns of c, and terms of their sums: each from the first to before the end. */
typedef struct matmul_block {
    size_t row, row_end, column, column_end, term, term_end;
    takt_int16_share *share;
} matmul_block;

/* Where a block's rows pass from the band that holds `row` into the next. */
INLINE size_t band_end(const matmul_job *job, const matmul_block *in, size_t row)
{
    return takt_min(in->row_end, row + BAND_LINES - (job->a.quantised ? row % BAND_LINES : 0));
}

static const takt_int16_band *band_at(const matmul_job *job, const matmul_block *in, size_t row,
                                      size_t term)
{
    if (job->a.quantised) {
        return (const void *)(job->a.matrix.bytes + quantised_offset(&job->a, row, term));
    }
    for (size_t line = row; line < band_end(job, in, row); line += PANEL_LINES) {
        quantise_rows(&in->share->band, line - row, &job->a, line, term, &in->share->scratch);
    }
    return &in->share->band;
}

static const takt_int16_panel *panel_at(const matmul_job *job, const matmul_block *in,
                                        size_t column, size_t term, bool is_new)
{
    if (job->b.quantised) {
        return (const void *)(job->b.matrix.bytes + quantised_offset(&job->b, column, term));
    }
    size_t across = takt_divide_up(in->column_end - in->column, PANEL_LINES);
    size_t place = (term - in->term) / RUN_TERMS * across + (column - in->column) / PANEL_LINES;
    void *panel = in->share->panels + place * takt_panel_bytes(job->b.terms) / sizeof(float);
    if (is_new) {
        quantise_panel(panel, &job->b, column, term, &in->share->scratch);
    }
    return panel;
}

/* One run of one band, times that run's panels. */
static void multiply_band(const matmul_job *job, const matmul_block *in, size_t row, size_t term)
{
    const takt_work *work = job->work;
    size_t n = job->b.lines;
    size_t end = band_end(job, in, row);
    float *c = work->operands[0];
    const float *addend = term > 0 ? c : work->kernel->matmul.has_addend ? work->operands[3] : NULL;
    sweep part = {.band = band_at(job, in, row, term),
                  .first_row = job->a.quantised ? row % BAND_LINES : 0,
                  .rows = end - row,
                  .pairs = takt_run_depth(job->a.terms - term) / 2,
                  .stride = n};
    bool last_run = term + RUN_TERMS >= in->term_end;
    bool last_band = end == in->row_end;
    size_t next_row = !last_run ? row : last_band ? in->row : end;
    size_t next_term = last_run && !last_band ? in->term : term + RUN_TERMS;
    for (size_t column = in->column; column < in->column_end; column += PANEL_LINES) {
        /* The last sweeps fetch the next band, and each fetches the next panel if that is new. */
        size_t left = takt_round_up(in->column_end - column, PANEL_LINES);
        part.ahead[0] = part.ahead[1] = (stream){0};
        if (left <= BAND_LINES) {
            part.ahead[0] = stream_of(&job->a, &job->of_a, next_row + BAND_LINES - left, next_term);
        }
        if (left > PANEL_LINES && row == in->row) {
            part.ahead[1] = stream_of(&job->b, &job->of_b, column + PANEL_LINES, term);
        } else if (left == PANEL_LINES && next_row == in->row) {
            part.ahead[1] = stream_of(&job->b, &job->of_b, in->column, next_term);
        }
        part.panel = panel_at(job, in, column, term, row == in->row);
        part.columns = takt_min(PANEL_LINES, in->column_end - column);
        part.c = c + row * n + column;
        part.addend = addend ? addend + row * n + column : NULL;
        multiply_sweep(&part, &job->by);
    }
}

/* Threads seldom run equally fast, so the last blocks are handed out as a half, a quarter and two
 * eighths. That costs little if the factor that all of these share was quantised beforehand. */
enum {
    SLIVERS = 4
};

static void narrow_to_sliver(size_t *first, size_t *end, size_t sliver, size_t step)
{
    size_t steps = takt_divide_up(*end - *first, step);
    size_t left = sliver + 1 < SLIVERS ? steps >> (sliver + 1) : 0;
    *end = takt_min(*end, *first + (steps - left) * step);
    *first += (steps - (steps >> sliver)) * step;
}

static void multiply_item(const void *context, uint32_t item, uint32_t worker)
{
    const matmul_job *job = context;
    const takt_work *work = job->work;
    size_t late = takt_excess(item, job->whole_blocks);
    size_t block = late > 0 ? job->whole_blocks + late % job->last_blocks : item;
    matmul_block in = {.row = block / job->blocks_across * job->cut.rows,
                       .column = block % job->blocks_across * job->cut.columns,
                       .share =
                           (void *)(work->workspace +
                                    worker * takt_int16_share_bytes(work->kernel) / sizeof(float))};
    in.row_end = takt_min(in.row + job->cut.rows, job->a.lines);
    in.column_end = takt_min(in.column + job->cut.columns, job->b.lines);
    if (item >= job->whole_blocks && job->b.quantised) {
        narrow_to_sliver(&in.row, &in.row_end, late / job->last_blocks, BAND_LINES / 2);
    } else if (item >= job->whole_blocks) {
        narrow_to_sliver(&in.column, &in.column_end, late / job->last_blocks, PANEL_LINES);
    }
    if (in.row >= in.row_end || in.column >= in.column_end) {
        return;
    }
    size_t depth =
        BLOCK_PANELS / takt_divide_up(in.column_end - in.column, PANEL_LINES) * RUN_TERMS;
    for (; in.term < job->a.terms; in.term += depth) {
        in.term_end = takt_min(in.term + depth, job->a.terms);
        for (size_t row = in.row; row < in.row_end; row = band_end(job, &in, row)) {
            for (size_t term = in.term; term < in.term_end; term += RUN_TERMS) {
                multiply_band(job, &in, row, term);
            }
        }
    }
}

static void run_matmul(const takt_work *work, tiles by)
{
    const takt_kernel *kernel = work->kernel;
    matmul_job job = {
        .work = work,
        .by = by,
        .a = factor_of(kernel, false, work->operands[1], kernel->matmul.quantised_a),
        .b = factor_of(kernel, true, work->operands[2], kernel->matmul.quantised_b),
        .cut = takt_work_cut_matmul(work, PANEL_LINES, (size_t)BLOCK_PANELS * PANEL_LINES)};
    find_footprint(&job.of_a, &job.a);
    find_footprint(&job.of_b, &job.b);
    job.blocks_across = takt_divide_up(job.b.lines, job.cut.columns);
    size_t blocks = job.blocks_across * takt_divide_up(job.a.lines, job.cut.rows);
    size_t threads = takt_work_threads(work);
    job.last_blocks =
        threads > 1 && (job.a.quantised || job.b.quantised) ? takt_min(blocks, threads) : 0;
    job.whole_blocks = blocks - job.last_blocks;
    takt_work_run(work, multiply_item, &job, job.whole_blocks + job.last_blocks * SLIVERS);
}

#endif
