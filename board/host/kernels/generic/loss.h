/* Cross-entropy, one slice of the vocabulary at a time. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_LOSS_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_LOSS_H

typedef struct running_loss {
    float maximum, sum, target_logit;
} running_loss;

INLINE vec capped(vec logits, float cap)
{
    return cap != 0 ? vec_tanh(logits / cap) * cap : logits;
}

INLINE float one_capped(float logit, float cap)
{
    return capped(vec_splat(logit), cap)[0];
}

INLINE float sum_of_exponentials(const float *logits, size_t count, float maximum, float cap)
{
    lanes sum = {0};
    for (size_t at = 0; at < count; at += LANES) {
        vec term = vec_exp(capped(vec_load_some(logits + at, count - at), cap) - maximum);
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
    float cap = kernel->loss.cap;
    running_loss *running = work->operands[0];
    const uint32_t *targets = work->operands[2];
    for (size_t row = begin; row < end; row++) {
        const float *logits = (const float *)work->operands[1] + row * count;
        running_loss state = kernel->loss.first ? (running_loss){-FLT_MAX, 0, 0} : running[row];
        float maximum = larger(one_capped(row_max(logits, count, -FLT_MAX), cap), state.maximum);
        double sum = state.sum * scalar_exp(state.maximum - maximum);
        for (size_t at = 0; at < count; at += FLOAT_TERMS) {
            sum +=
                sum_of_exponentials(logits + at, takt_min(FLOAT_TERMS, count - at), maximum, cap);
        }
        uint64_t target = (uint64_t)targets[row] - kernel->loss.first_token;
        running[row] =
            (running_loss){maximum, (float)sum,
                           target < count ? one_capped(logits[target], cap) : state.target_logit};
    }
}

SHARED_KERNEL(loss_backward, kernel->loss.rows, 1)
{
    const takt_kernel *kernel = work->kernel;
    size_t count = kernel->loss.count;
    float cap = kernel->loss.cap;
    const running_loss *running = work->operands[1];
    const float *weights = kernel->loss.has_weights ? work->operands[3] : NULL;
    const uint32_t *targets = work->operands[2];
    for (size_t row = begin; row < end; row++) {
        float *logits = (float *)work->operands[0] + row * count;
        running_loss state = running[row];
        double scale = loss_scale(work) * (weights ? weights[row] : 1);
        float factor = (float)(scale / state.sum);
        uint64_t target = (uint64_t)targets[row] - kernel->loss.first_token;
        if (cap != 0 && target < count) {
            float bent = one_capped(logits[target], cap) / cap;
            scale *= 1 - (double)bent * bent;
        }
        for (size_t at = 0; at < count; at += LANES) {
            vec logit = capped(vec_load_some(logits + at, count - at), cap);
            vec term = vec_exp(logit - state.maximum) * factor;
            if (cap != 0) {
                vec bent = logit / cap;
                term *= vec_fma(-bent, bent, vec_splat(1));
            }
            vec_store_some(logits + at, term, count - at);
        }
        if (target < count) {
            logits[target] = kernel->loss.skips_target ? 0 : (float)(logits[target] - scale);
        }
    }
}

SHARED_KERNEL(loss_fade, kernel->loss.rows, 1)
{
    size_t count = work->kernel->loss.count;
    const running_loss *now = work->operands[1];
    const running_loss *before = work->operands[2];
    for (size_t row = begin; row < end; row++) {
        float kept = before[row].sum * scalar_exp(before[row].maximum - now[row].maximum);
        row_scale((float *)work->operands[0] + row * count, count, kept / now[row].sum);
    }
}

SHARED_KERNEL(loss_target, kernel->loss.rows, 1)
{
    const takt_kernel *kernel = work->kernel;
    size_t count = kernel->loss.count;
    const running_loss *running = work->operands[1];
    const float *weights = kernel->loss.has_weights ? work->operands[3] : NULL;
    for (size_t row = begin; row < end; row++) {
        float *y = (float *)work->operands[0] + row * count;
        const float *x = (const float *)work->operands[2] + row * count;
        running_loss state = running[row];
        double bent = kernel->loss.cap != 0 ? state.target_logit / kernel->loss.cap : 0;
        double excess = (double)scalar_exp(state.target_logit - state.maximum) / state.sum - 1;
        double scale = loss_scale(work) * (weights ? weights[row] : 1);
        vec factor = vec_splat((float)(scale * excess * (1 - bent * bent)));
        for (size_t at = 0; at < count; at += LANES) {
            size_t left = count - at;
            vec_store_some(
                y + at, vec_fma(vec_load_some(x + at, left), factor, vec_load_some(y + at, left)),
                left);
        }
    }
}

#endif
