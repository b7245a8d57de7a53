/* Kernels that only move bytes or do very little arithmetic. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_SCALAR_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_SCALAR_H

SHARED_KERNEL(zero, kernel->vector.count, LINE_FLOATS)
{
    float *y = work->operands[0];
    memset(y + begin, 0, (end - begin) * sizeof *y);
}

SHARED_KERNEL(copy, kernel->vector.count, LINE_FLOATS)
{
    float *y = work->operands[0];
    const float *x = work->operands[1];
    memcpy(y + begin, x + begin, (end - begin) * sizeof *y);
}

SHARED_KERNEL(scale, kernel->scale.count, LINE_FLOATS)
{
    float *x = work->operands[0];
    float factor = work->kernel->scale.factor;
    for (size_t i = begin; i < end; i++) {
        x[i] *= factor;
    }
}

SHARED_KERNEL(widen, kernel->vector.count, PAIR_VALUES)
{
    takt_matrix x = {work->operands[1], takt_widened_row(work->kernel->stored), 0};
    widen_block((float *)work->operands[0] + begin, &x, 0, 1, begin, end - begin);
}

SHARED_KERNEL(embed, kernel->embed.rows, 1)
{
    const takt_kernel *kernel = work->kernel;
    size_t width = kernel->embed.width;
    float *y = work->operands[0];
    takt_matrix table = takt_matrix_of(work->operands[1], kernel->stored, width);
    const uint32_t *tokens = work->operands[2];
    for (size_t row = begin; row < end; row++) {
        uint64_t entry = (uint64_t)tokens[row] - kernel->embed.first_token;
        if (entry < kernel->embed.count) {
            widen_block(y + row * width, &table, entry, 1, 0, width);
        } else if (kernel->embed.first) {
            memset(y + row * width, 0, width * sizeof *y);
        }
    }
}

static void gather_runs(const takt_work *work, size_t begin, size_t end)
{
    const takt_kernel *kernel = work->kernel;
    size_t width = kernel->gather.width;
    float *y = work->operands[0];
    const float *x = (const float *)work->operands[1] + kernel->gather.first;
    for (size_t run = begin; run < end; run++) {
        size_t from = run / kernel->gather.columns * kernel->gather.row_stride +
                      run % kernel->gather.columns * kernel->gather.column_stride;
        memcpy(y + run * width, x + from, width * sizeof *y);
    }
}

/* Single words, as in a transposition, go square by square, so that each cache line is met once. */
static void gather_words(const takt_work *work, size_t begin, size_t end)
{
    const takt_kernel *kernel = work->kernel;
    size_t rows = kernel->gather.rows;
    size_t columns = kernel->gather.columns;
    size_t stride = kernel->gather.column_stride;
    size_t across = takt_divide_up(columns, LINE_FLOATS);
    for (size_t square = begin; square < end; square++) {
        size_t top = square / across * LINE_FLOATS;
        size_t left = square % across * LINE_FLOATS;
        size_t count = takt_min(LINE_FLOATS, columns - left);
        for (size_t row = top; row < takt_min(top + LINE_FLOATS, rows); row++) {
            float *y = (float *)work->operands[0] + row * columns + left;
            const float *x = (const float *)work->operands[1] + kernel->gather.first +
                             row * kernel->gather.row_stride + left * stride;
            for (size_t i = 0; i < count; i++) {
                memcpy(y + i, x + i * stride, sizeof *y);
            }
        }
    }
}

static void run_gather(const takt_work *work)
{
    size_t side = work->kernel->gather.width == 1 ? LINE_FLOATS : 1;
    takt_work_share(work, side > 1 ? gather_words : gather_runs,
                    takt_divide_up(work->kernel->gather.rows, side) *
                        takt_divide_up(work->kernel->gather.columns, side),
                    1);
}

SHARED_KERNEL(loss_join, kernel->loss.rows, 1)
{
    size_t part_words = (size_t)3 * work->kernel->loss.rows;
    size_t parts = work->kernel->loss.count;
    for (size_t row = begin; row < end; row++) {
        const float *first = (const float *)work->operands[1] + 3 * row;
        float maximum = first[0];
        for (size_t part = 1; part < parts; part++) {
            maximum = first[part * part_words] > maximum ? first[part * part_words] : maximum;
        }
        /* The parts that do not hold the target have left its logit at zero. */
        double sum = 0;
        float target_logit = 0;
        for (size_t i = 0; i < parts; i++) {
            const float *part = first + i * part_words;
            sum += part[1] * takt_exp((double)part[0] - maximum);
            target_logit += part[2];
        }
        memcpy((float *)work->operands[0] + 3 * row, (float[]){maximum, (float)sum, target_logit},
               3 * sizeof(float));
    }
}

/* For a row of weight 1. */
static double loss_scale(const takt_work *work)
{
    double scale = work->kernel->loss.scale;
    return work->kernel->loss.has_weights ? scale / work->call->numbers->learnt_tokens : scale;
}

static void run_loss_sum(const takt_work *work)
{
    const float *running = work->operands[1];
    const float *weights = work->kernel->loss.has_weights ? work->operands[2] : NULL;
    float label = (float)work->kernel->loss.label;
    double sum = 0;
    for (size_t row = 0; row < work->kernel->loss.rows; row++, running += 3) {
        double loss = ((double)running[0] - running[2]) + takt_ln(running[1]);
        if (weights && label != 0) {
            sum += weights[row] == label ? loss : 0;
        } else {
            sum += weights ? weights[row] * loss : loss;
        }
    }
    double *total = work->operands[0];
    *total += loss_scale(work) * sum;
}

static void run_select(const takt_work *work)
{
    uint32_t *picked = work->operands[1];
    uint32_t *places = work->operands[2];
    const float *weights = work->operands[3];
    uint32_t total = 0;
    for (uint32_t row = 0; row < work->kernel->vector.count; row++) {
        picked[row] = places[row] = UINT32_MAX;
        if (weights[row] > 0) {
            picked[total] = row;
            places[row] = total++;
        }
    }
    memcpy(work->operands[0], &total, sizeof total);
}

static double sum_in_order(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
    }
    return sum;
}

static void run_clip(const takt_work *work)
{
    const takt_kernel *kernel = work->kernel;
    const double *sums = work->operands[1];
    takt_clip_result result = {
        .loss = sum_in_order(sums + kernel->clip.square_count, kernel->clip.loss_count),
        .norm = sqrt(sum_in_order(sums, kernel->clip.square_count)),
    };
    double factor = kernel->clip.limit / (result.norm + 1e-6);
    result.factor = kernel->clip.limit > 0 && factor < 1 ? (float)factor : 1;
    result.finite = isfinite(result.loss) && isfinite(result.norm);
    memcpy(work->operands[0], &result, sizeof result);
}

static void run_custom(const takt_work *work)
{
    const takt_step_numbers *numbers = work->call->numbers;
    takt_kernel_call call = {.seed = numbers->seed,
                             .step = numbers->step,
                             .first_sequence = work->call->first_sequence,
                             .rates = numbers->rates,
                             .learnt_tokens = numbers->learnt_tokens};
    memcpy(call.operands, work->operands, sizeof call.operands);
    work->kernel->custom->run(work->kernel->custom->context, &call);
}

#endif
