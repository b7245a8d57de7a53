/* The matrix product. One operand is packed and kept in the second-level cache. The other passes it
 * in bands, each fetched while the one before is multiplied. So at the usual shapes, each operand
 * is read and rounded once. */
#ifndef TAKT_BOARD_HOST_BF16_MATMUL_H
#define TAKT_BOARD_HOST_BF16_MATMUL_H

typedef struct matmul_job {
    const takt_work *work;
    bool amx;
    takt_bf16_matmul_layout layout;
    takt_bf16_cut cut;
    size_t kept, passing; /* the sides of c */
    size_t kept_blocks;
} matmul_job;

typedef struct span {
    size_t first, count;
} span;

/* The first `most` of what lies from `first` to `end`. */
INLINE span span_of(size_t first, size_t most, size_t end)
{
    return (span){first, first < end ? takt_min(most, end - first) : 0};
}

INLINE bool terms_run_down(const takt_kernel *kernel, bool of_a)
{
    return of_a ? kernel->matmul.transpose_a : !kernel->matmul.transpose_b;
}

SHARED region region_of(const float *matrix, size_t stride, span rows, span columns)
{
    if (!matrix || rows.count == 0 || columns.count == 0) {
        return (region){0};
    }
    return (region){matrix + rows.first * stride + columns.first, stride, rows.count,
                    columns.count};
}

/* Some terms of some rows of a, or of some columns of b. */
static region part_of(const takt_work *work, bool of_a, span across, span terms)
{
    const takt_kernel *kernel = work->kernel;
    bool down = terms_run_down(kernel, of_a);
    span rows = down ? terms : across;
    span columns = down ? across : terms;
    if (of_a) {
        return region_of(work->operands[1], down ? kernel->matmul.m : kernel->matmul.k, rows,
                         columns);
    }
    if (rows.count == 0 || columns.count == 0) {
        return (region){0};
    }
    takt_matrix b = takt_work_factor(work);
    return takt_matrix_region(&b, rows.first, rows.count, columns.first, columns.count);
}

/* A stored b passes through `widened` a few squares at a time. */
static void pack_part(float *to, float *widened, const takt_work *work, bool of_a, span across,
                      span terms, unsigned how, lookahead *meanwhile)
{
    bool down = terms_run_down(work->kernel, of_a);
    size_t steps = takt_divide_up(terms.count, SQUARE);
    how |= (of_a ? AS_LEFT : AS_RIGHT) | (down ? TERMS_DOWN : 0);
    if (of_a || takt_stored_is_plain(work->kernel->stored)) {
        pack_fetching(to, steps, part_of(work, of_a, across, terms), how, meanwhile);
        return;
    }
    takt_matrix b = takt_work_factor(work);
    span rows = down ? terms : across;
    span columns = down ? across : terms;
    const size_t most = (size_t)WIDENED_SQUARES * SQUARE;
    for (size_t row = 0; row < rows.count; row += SQUARE) {
        for (size_t column = 0; column < columns.count; column += most) {
            size_t width = takt_min(most, columns.count - column);
            region some = {widened, width, takt_min(SQUARE, rows.count - row), width};
            widen_block(widened, &b, rows.first + row, some.rows, columns.first + column, width);
            size_t place = (down ? column * steps + row : row * steps + column) / SQUARE;
            pack_fetching(to + place * PACKED_FLOATS, steps, some, how, meanwhile);
        }
    }
}

static void multiply_ragged(engine *by, square job, size_t rows, size_t columns)
{
    vec room[SQUARE_FLOATS / LANES];
    square whole = {(float *)room, NULL, SQUARE, job.a, job.b, job.steps};
    if (job.addend) {
        memset(room, 0, sizeof room);
        copy_block(whole.c, SQUARE, job.addend, job.stride, rows, columns, 1);
        whole.addend = whole.c;
    }
    multiply(by, &whole);
    copy_block(job.c, job.stride, whole.c, SQUARE, rows, columns, 1);
}

typedef struct block {
    span rows, columns;
} block;

/* `all` is the square at the start of c and of the packed operands. While one strip of c is
 * multiplied the next is fetched, which in the end is the first of `next`. */
static void multiply_block(engine *by, const square *all, block now, block next)
{
    size_t strip_floats = all->steps * PACKED_FLOATS;
    size_t calls = all->steps * takt_divide_up(now.columns.count, SQUARE);
    square job = *all;
    for (size_t row = 0; row < now.rows.count; row += SQUARE, job.a += strip_floats) {
        size_t rows = takt_min(SQUARE, now.rows.count - row);
        block soon = next;
        if (row + SQUARE < now.rows.count) {
            soon = (block){{now.rows.first + row + SQUARE, now.rows.count - row - SQUARE},
                           now.columns};
        }
        soon.rows.count = takt_min(soon.rows.count, SQUARE);
        const float *apart = all->addend == all->c ? NULL : all->addend;
        by->ahead[0] = look_ahead(region_of(all->c, job.stride, soon.rows, soon.columns), calls);
        by->ahead[1] = look_ahead(region_of(apart, job.stride, soon.rows, soon.columns), calls);
        job.b = all->b;
        for (size_t column = 0; column < now.columns.count; column += SQUARE) {
            size_t columns = takt_min(SQUARE, now.columns.count - column);
            size_t at = (now.rows.first + row) * job.stride + now.columns.first + column;
            job.c = all->c + at;
            job.addend = all->addend ? all->addend + at : NULL;
            if (rows == SQUARE && columns == SQUARE) {
                multiply(by, &job);
            } else {
                multiply_ragged(by, job, rows, columns);
            }
            job.b += strip_floats;
        }
    }
}

static void multiply_item(const void *context, uint32_t item, uint32_t worker)
{
    const matmul_job *job = context;
    const takt_work *work = job->work;
    const takt_kernel *kernel = work->kernel;
    bool keeps_a = job->layout.keeps_a;
    span kept = span_of(item % job->kept_blocks * job->cut.kept, job->cut.kept, job->kept);
    span passing =
        span_of(item / job->kept_blocks * job->cut.passing, job->cut.passing, job->passing);
    size_t end = passing.first + passing.count;
    float *workspace = work->workspace + worker * job->layout.floats;
    float *packed_kept = workspace + job->layout.kept;
    float *packed_band = workspace + job->layout.band;
    float *widened = workspace + job->layout.widened;
    /* Memory likes long rows, so a band is wide where it cuts across those of c or its own. */
    size_t width = keeps_a || kernel->matmul.transpose_a ? PASSING_SQUARES * SQUARE : SQUARE;
    square all = {.c = work->operands[0],
                  .addend = kernel->matmul.has_addend ? work->operands[3] : NULL,
                  .stride = kernel->matmul.n,
                  .a = keeps_a ? packed_kept : packed_band,
                  .b = keeps_a ? packed_band : packed_kept};
    engine by = start_engine(job->amx);
    lookahead *for_band = &by.ahead[2];
    size_t depth = job->layout.steps * SQUARE;
    size_t strips = takt_divide_up(kept.count, SQUARE);
    span first_band = span_of(passing.first, width, end);
    span terms = span_of(0, depth, kernel->matmul.k);
    *for_band =
        look_ahead(part_of(work, !keeps_a, first_band, terms), 2 * strips * job->layout.steps);
    for (; terms.count > 0; all.addend = all.c) {
        span later_terms = span_of(terms.first + depth, depth, kernel->matmul.k);
        all.steps = takt_divide_up(terms.count, SQUARE);
        pack_part(packed_kept, widened, work, keeps_a, kept, terms, FROM_AFAR, for_band);
        for (span band = first_band; band.count > 0;
             band = span_of(band.first + width, width, end)) {
            pack_part(packed_band, widened, work, !keeps_a, band, terms, 0, for_band);
            bool last = band.first + width >= end;
            span next = last ? first_band : span_of(band.first + width, width, end);
            next.count = last && later_terms.count == 0 ? 0 : next.count;
            *for_band = look_ahead(part_of(work, !keeps_a, next, last ? later_terms : terms),
                                   strips * takt_divide_up(band.count, SQUARE) * all.steps);
            multiply_block(&by, &all, keeps_a ? (block){kept, band} : (block){band, kept},
                           keeps_a ? (block){kept, next} : (block){next, kept});
        }
        terms = later_terms;
    }
    stop_engine(&by);
}

static void matmul(const takt_work *work, bool amx)
{
    const takt_kernel *kernel = work->kernel;
    matmul_job job = {.work = work,
                      .amx = amx,
                      .layout = takt_bf16_matmul_lay_out(kernel),
                      .cut = takt_bf16_cut_matmul(kernel, takt_work_threads(work))};
    job.kept = job.layout.keeps_a ? kernel->matmul.m : kernel->matmul.n;
    job.passing = job.layout.keeps_a ? kernel->matmul.n : kernel->matmul.m;
    job.kept_blocks = takt_divide_up(job.kept, job.cut.kept);
    takt_work_run(work, multiply_item, &job,
                  job.kept_blocks * takt_divide_up(job.passing, job.cut.passing));
}

#endif
