/* Cross-entropy, one slice of the vocabulary at a time. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_LOSS_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_LOSS_H

typedef struct running_loss {
    float maximum, sum, target_logit;
} running_loss;

INLINE float sum_of_exponentials(const float *logits, size_t count, float maximum)
{
    lanes sum = {0};
    for (size_t at = 0; at < count; at += LANES) {
        vec term = vec_exp(vec_load_some(logits + at, count - at) - maximum);
        if (count - at < LANES) {
            vec_bits present = (vec_bits)(vec_lane_numbers() < (uint32_t)(count - at));
            term = vec_select(present, term, vec_splat(0));
        }
        lanes_add(&sum, term);
    }
    return sum_of_lanes(sum);
}

SHARED_KERNEL(loss_fold, kernel->loss.rows, 1)
{
    const takt_kernel *kernel = work->kernel;
    size_t count = kernel->loss.count;
    running_loss *running = work->operands[0];
    const uint32_t *targets = work->operands[2];
    for (size_t row = begin; row < end; row++) {
        const float *logits = (const float *)work->operands[1] + row * count;
        running_loss state = kernel->loss.first ? (running_loss){-FLT_MAX, 0, 0} : running[row];
        float maximum = row_max(logits, count, state.maximum);
        double sum = state.sum * scalar_exp(state.maximum - maximum);
        for (size_t at = 0; at < count; at += FLOAT_TERMS) {
            sum += sum_of_exponentials(logits + at, takt_min(FLOAT_TERMS, count - at), maximum);
        }
        uint64_t target = (uint64_t)targets[row] - kernel->loss.first_token;
        running[row] = (running_loss){maximum, (float)sum,
                                      target < count ? logits[target] : state.target_logit};
    }
}

SHARED_KERNEL(loss_backward, kernel->loss.rows, 1)
{
    const takt_kernel *kernel = work->kernel;
    size_t count = kernel->loss.count;
    const running_loss *running = work->operands[1];
    const float *weights = kernel->loss.has_weights ? work->operands[3] : NULL;
    const uint32_t *targets = work->operands[2];
    for (size_t row = begin; row < end; row++) {
        float *logits = (float *)work->operands[0] + row * count;
        running_loss state = running[row];
        double scale = loss_scale(work) * (weights ? weights[row] : 1);
        float factor = (float)(scale / state.sum);
        for (size_t at = 0; at < count; at += LANES) {
            vec term = vec_exp(vec_load_some(logits + at, count - at) - state.maximum);
            vec_store_some(logits + at, term * factor, count - at);
        }
        uint64_t target = (uint64_t)targets[row] - kernel->loss.first_token;
        if (target < count) {
            logits[target] = (float)(logits[target] - scale);
        }
    }
}

#endif
