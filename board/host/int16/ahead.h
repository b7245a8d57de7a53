/* TAKT_KERNEL_QUANTISE: a whole operand, ahead of the products that read it. */
#ifndef TAKT_BOARD_HOST_INT16_AHEAD_H
#define TAKT_BOARD_HOST_INT16_AHEAD_H

typedef struct quantise_job {
    const takt_work *work;
    factor source;
    size_t lines_each;
} quantise_job;

/* An item is a stripe of the matrix's rows, so that memory is read in long stretches. */
static void quantise_item(const void *context, uint32_t item, uint32_t worker)
{
    const quantise_job *job = context;
    const factor *of = &job->source;
    takt_int16_scratch *scratch = (takt_int16_scratch *)(void *)job->work->workspace + worker;
    size_t across = takt_divide_up(of->lines, job->lines_each);
    size_t first_line = item % across * job->lines_each;
    size_t line_end = takt_min(first_line + job->lines_each, of->lines);
    size_t first_term = item / across * RUN_TERMS;
    size_t term_end = of->down ? first_term + 1 : of->terms;
    for (size_t line = first_line; line < line_end; line += PANEL_LINES) {
        for (size_t term = first_term; term < term_end; term += RUN_TERMS) {
            void *to = (uint8_t *)job->work->operands[0] + quantised_offset(of, line, term);
            if (of->is_b) {
                quantise_panel(to, of, line, term, scratch);
            } else {
                quantise_rows(to, line % BAND_LINES, of, line, term, scratch);
            }
        }
    }
}

static void run_quantise(const takt_work *work)
{
    const takt_kernel *kernel = work->kernel;
    quantise_job job = {
        work, .source = factor_of(kernel, kernel->matmul.quantised_b, work->operands[1], false)};
    job.source.edge = kernel->matmul.edge;
    job.source.second = work->operands[2];
    job.source.third = work->operands[3];
    size_t runs_down = job.source.down ? takt_divide_up(job.source.terms, RUN_TERMS) : 1;
    size_t across =
        takt_divide_up((size_t)takt_work_threads(work) * (job.source.down ? 1 : 4), runs_down);
    job.lines_each = takt_round_up(takt_divide_up(job.source.lines, across), PANEL_LINES);
    takt_work_run(work, quantise_item, &job,
                  takt_divide_up(job.source.lines, job.lines_each) * runs_down);
}

#endif
