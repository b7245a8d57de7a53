/* Routing tokens to experts, and all else of a mixture of experts but its products. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_EXPERTS_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_EXPERTS_H

/* A token's scores. It chooses by the logits, since two that differ may round to one share. */
static void score_token(const takt_kernel *kernel, float *shares, const float *logits)
{
    size_t experts = kernel->route.experts;
    float *marks = memset(shares + experts, 0, experts * sizeof *shares);
    float maximum = row_max(logits, experts, -FLT_MAX);
    float sum = sum_of_exponentials(logits, experts, maximum, 0);
    for (size_t at = 0; at < experts; at += LANES) {
        vec term = vec_exp(vec_load_some(logits + at, experts - at) - maximum);
        vec_store_some(shares + at, term / sum, experts - at);
    }
    for (size_t turn = 0; turn < kernel->route.chosen; turn++) {
        size_t best = experts;
        for (size_t expert = 0; expert < experts; expert++) {
            if (marks[expert] == 0 && (best == experts || logits[expert] > logits[best])) {
                best = expert;
            }
        }
        marks[best] = 1;
    }
}

/* What a token's gains are its shares divided by. */
static float gain_divisor(const takt_kernel *kernel, const float *shares)
{
    size_t experts = kernel->route.experts;
    return kernel->route.normalizes ? row_dot(shares, shares + experts, experts) : 1;
}

/* A counting sort, in which bounds[e + 1] moves from the start of expert e's rows to their end. */
static void route(const takt_work *work)
{
    const takt_kernel *kernel = work->kernel;
    size_t experts = kernel->route.experts;
    uint32_t *places = work->operands[1];
    uint32_t *sources = work->operands[2];
    float *gains = work->operands[3];
    uint32_t *next = (uint32_t *)memset(work->operands[4], 0, (experts + 1) * sizeof *next) + 1;
    for (size_t token = 0; token < kernel->route.tokens; token++) {
        float *shares = (float *)work->operands[0] + 2 * token * experts;
        score_token(kernel, shares, (const float *)work->operands[5] + token * experts);
        for (size_t expert = 1; expert < experts; expert++) {
            next[expert] += shares[experts + expert - 1] != 0;
        }
    }
    for (size_t expert = 1; expert < experts; expert++) {
        next[expert] += next[expert - 1];
    }
    for (uint32_t token = 0; token < kernel->route.tokens; token++) {
        const float *shares = (float *)work->operands[0] + 2 * experts * token;
        float divisor = gain_divisor(kernel, shares);
        for (size_t expert = 0; expert < experts; expert++) {
            if (shares[experts + expert] != 0) {
                uint32_t row = *places++ = next[expert]++;
                sources[row] = token;
                gains[row] = shares[expert] / divisor;
            }
        }
    }
}

/* The row of a token's choice. Whatever `places` holds, it is one that exists. */
INLINE size_t place_of(const takt_kernel *kernel, const uint32_t *places, size_t token, size_t turn)
{
    size_t chosen = kernel->route.chosen;
    return takt_min(places[token * chosen + turn], kernel->route.tokens * chosen - 1);
}

static void route_backward(const takt_work *work, size_t begin, size_t end)
{
    const takt_kernel *kernel = work->kernel;
    size_t experts = kernel->route.experts;
    const uint32_t *places = work->operands[2];
    const float *dgains = work->operands[3];
    for (size_t token = begin; token < end; token++) {
        float *dlogits = (float *)work->operands[0] + token * experts;
        const float *shares = (const float *)work->operands[1] + 2 * token * experts;
        const float *marks = shares + experts;
        float divisor = gain_divisor(kernel, shares);
        float sum = 0;
        for (size_t expert = 0, turn = 0; expert < experts; expert++) {
            bool is_chosen = marks[expert] != 0 && turn < kernel->route.chosen;
            float dgain = is_chosen ? dgains[place_of(kernel, places, token, turn++)] : 0;
            dlogits[expert] = shares[expert] / divisor * dgain;
            sum += dlogits[expert];
        }
        for (size_t expert = 0; expert < experts; expert++) {
            float counts = kernel->route.normalizes ? marks[expert] : 1;
            dlogits[expert] -= counts * shares[expert] / divisor * sum;
        }
        if (kernel->route.has_addend) {
            const float *dshares = (const float *)work->operands[4] + 2 * token * experts;
            float mean = row_dot(shares, dshares, experts);
            for (size_t expert = 0; expert < experts; expert++) {
                dlogits[expert] += shares[expert] * (dshares[expert] - mean);
            }
        }
    }
}

static void combine(const takt_work *work, size_t begin, size_t end)
{
    const takt_kernel *kernel = work->kernel;
    size_t width = kernel->route.width;
    const float *x = work->operands[1];
    const float *addend = kernel->route.has_addend ? work->operands[3] : NULL;
    for (size_t token = begin; token < end; token++) {
        float *y = (float *)work->operands[0] + token * width;
        memcpy(y, x + place_of(kernel, work->operands[2], token, 0) * width, width * sizeof *y);
        for (size_t turn = 1; turn < kernel->route.chosen; turn++) {
            row_add(y, y, x + place_of(kernel, work->operands[2], token, turn) * width, width);
        }
        if (addend) {
            row_add(y, y, addend + token * width, width);
        }
    }
}

static void gained_swiglu(const takt_work *work, size_t begin, size_t end)
{
    size_t width = work->kernel->route.width;
    for (size_t row = begin; row < end; row++) {
        float *y = (float *)work->operands[0] + row * width;
        const float *gates = (const float *)work->operands[1] + row * width;
        const float *ups = (const float *)work->operands[2] + row * width;
        float gain = ((const float *)work->operands[3])[row];
        for (size_t at = 0; at < width; at += LANES) {
            vec gate = vec_load_some(gates + at, width - at);
            vec up = vec_load_some(ups + at, width - at);
            vec_store_some(y + at, gate / (1 + vec_exp(-gate)) * up * gain, width - at);
        }
    }
}

static void gained_swiglu_backward(const takt_work *work, size_t begin, size_t end)
{
    size_t width = work->kernel->route.width;
    float *dgate = work->operands[0];
    float *dup = work->operands[1];
    const float *dys = work->operands[3];
    const float *gates = work->operands[4];
    const float *ups = work->operands[5];
    for (size_t row = begin; row < end; row++) {
        float gain = ((const float *)work->operands[6])[row];
        lanes dgain = {0};
        for (size_t column = 0; column < width; column += LANES) {
            size_t at = row * width + column;
            size_t left = width - column;
            vec gate = vec_load_some(gates + at, left);
            vec up = vec_load_some(ups + at, left);
            vec sigmoid = 1 / (1 + vec_exp(-gate));
            vec common = vec_load_some(dys + at, left) * sigmoid;
            lanes_add_product(&dgain, common * gate, up);
            common *= gain;
            vec slope = vec_fma(gate, 1 - sigmoid, vec_splat(1));
            vec_store_some(dgate + at, common * up * slope, left);
            vec_store_some(dup + at, common * gate, left);
        }
        ((float *)work->operands[2])[row] = sum_of_lanes(dgain);
    }
}

/* The loss of one example, whose tokens are `first` to `end` - 1. */
static double balance_example(const takt_work *work, size_t first, size_t end)
{
    size_t experts = work->kernel->route.experts;
    float *dscores = work->operands[1];
    const float *scores = work->operands[2];
    const float *weights = work->operands[4];
    double weight = 0;
    for (size_t token = first; token < end; token++) {
        weight += weights[token];
    }
    double count = (double)(end - first);
    double scale =
        work->kernel->route.scale * weight / work->call->numbers->learnt_tokens / (count * count);
    double loss = 0;
    for (size_t expert = 0; expert < experts; expert++) {
        double shares = 0;
        double marks = 0;
        for (size_t token = first; token < end; token++) {
            shares += scores[2 * token * experts + expert];
            marks += scores[(2 * token + 1) * experts + expert];
        }
        loss += scale * marks * shares;
        for (size_t token = first; token < end; token++) {
            dscores[2 * token * experts + expert] = (float)(scale * marks);
            dscores[(2 * token + 1) * experts + expert] = 0;
        }
    }
    return loss;
}

static void balance(const takt_work *work)
{
    size_t tokens = work->kernel->route.tokens;
    const uint32_t *positions = work->operands[3];
    double *total = work->operands[0];
    for (size_t first = 0, end = 1; end <= tokens; end++) {
        if (end == tokens || positions[end] == 0) {
            *total += balance_example(work, first, end);
            first = end;
        }
    }
}

/* A build without experts keeps none of the code above. */
#define EXPERTS_KERNEL(name, call)                                                                 \
    static void run_##name(const takt_work *work)                                                  \
    {                                                                                              \
        if (TAKT_WITH_EXPERTS) {                                                                   \
            call;                                                                                  \
        }                                                                                          \
    }
#define SHARED_EXPERTS_KERNEL(name, rows_each)                                                     \
    EXPERTS_KERNEL(                                                                                \
        name, takt_work_share(work, name, (size_t)work->kernel->route.tokens *(rows_each), 1))

EXPERTS_KERNEL(route, route(work))
SHARED_EXPERTS_KERNEL(route_backward, 1)
SHARED_EXPERTS_KERNEL(combine, 1)
SHARED_EXPERTS_KERNEL(gained_swiglu, work->kernel->route.chosen)
SHARED_EXPERTS_KERNEL(gained_swiglu_backward, work->kernel->route.chosen)
EXPERTS_KERNEL(balance, balance(work))

/* takt_host_kernels_run has cut it into plain products. */
static void run_grouped(const takt_work *work)
{
    assert(work->kernel->kind != TAKT_KERNEL_GROUPED);
    (void)work;
}

#endif
