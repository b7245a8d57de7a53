/* Routing tokens to experts, and all else of a mixture of experts but its products. */
#include "board/cuda/kernels/common.cuh"

DEVICE float gain_divisor(const takt_kernel &kernel, const float *shares)
{
    float sum = 0;
    for (uint32_t expert = 0; kernel.route.normalizes && expert < kernel.route.experts; expert++) {
        sum += shares[expert] * shares[kernel.route.experts + expert];
    }
    return kernel.route.normalizes ? sum : 1;
}

/* Whatever `places` holds, the row is one that exists. */
DEVICE uint64_t place_of(const takt_kernel &kernel, const uint32_t *places, uint64_t token,
                         uint32_t turn)
{
    uint64_t rows = uint64_t(kernel.route.tokens) * kernel.route.chosen;
    uint64_t place = places[token * kernel.route.chosen + turn];
    return place < rows ? place : rows - 1;
}

/* A thread for each token. */
ENTRY(route_scores)
{
    const auto &shape = arguments.kernel.route;
    if (thread_number() >= shape.tokens) {
        return;
    }
    const float *logits = OPERAND(float, 5) + thread_number() * shape.experts;
    float *shares = OPERAND(float, 0) + 2 * thread_number() * shape.experts;
    float *marks = shares + shape.experts;
    float maximum = -FLT_MAX;
    float sum = 0;
    for (uint32_t expert = 0; expert < shape.experts; expert++) {
        maximum = fmaxf(maximum, logits[expert]);
    }
    for (uint32_t expert = 0; expert < shape.experts; expert++) {
        sum += expf(logits[expert] - maximum);
    }
    for (uint32_t expert = 0; expert < shape.experts; expert++) {
        shares[expert] = expf(logits[expert] - maximum) / sum;
        marks[expert] = 0;
    }
    for (uint32_t turn = 0; turn < shape.chosen; turn++) {
        uint32_t best = shape.experts;
        for (uint32_t expert = 0; expert < shape.experts; expert++) {
            if (marks[expert] == 0 && (best == shape.experts || logits[expert] > logits[best])) {
                best = expert;
            }
        }
        marks[best] = 1;
    }
}

/* In the next two a block has an expert, and each of its threads a run of tokens. */
struct token_run {
    uint64_t first, end;
    uint32_t chosen; /* how many of them chose the expert */
};

DEVICE token_run own_tokens(const takt_cuda_arguments &arguments)
{
    const auto &shape = arguments.kernel.route;
    uint64_t each = divide_up(shape.tokens, blockDim.x);
    uint64_t end = (threadIdx.x + 1) * each;
    token_run run = {threadIdx.x * each, end < shape.tokens ? end : shape.tokens, 0};
    for (uint64_t token = run.first; token < run.end; token++) {
        run.chosen += OPERAND(float, 0)[(2 * token + 1) * shape.experts + blockIdx.x] != 0;
    }
    return run;
}

ENTRY(route_counts)
{
    uint32_t count = over_block<adding>(own_tokens(arguments).chosen);
    if (threadIdx.x == 0) {
        SCRATCH(uint32_t, 0)[blockIdx.x] = count;
    }
}

ENTRY(route_places)
{
    const auto &shape = arguments.kernel.route;
    token_run run = own_tokens(arguments);
    uint32_t(&counts)[CUDA_BLOCK] = shared_memory<uint32_t[CUDA_BLOCK]>();
    counts[threadIdx.x] = run.chosen;
    __syncthreads();
    uint32_t row = 0;
    for (uint32_t expert = 0; expert < blockIdx.x; expert++) {
        row += SCRATCH(uint32_t, 0)[expert];
    }
    if (threadIdx.x == 0) {
        OPERAND(uint32_t, 4)[blockIdx.x + 1] = row + SCRATCH(uint32_t, 0)[blockIdx.x];
    }
    if (thread_number() == 0) {
        OPERAND(uint32_t, 4)[0] = 0;
    }
    for (uint32_t thread = 0; thread < threadIdx.x; thread++) {
        row += counts[thread];
    }
    for (uint64_t token = run.first; token < run.end; token++) {
        const float *shares = OPERAND(float, 0) + 2 * token * shape.experts;
        if (shares[shape.experts + blockIdx.x] == 0) {
            continue;
        }
        uint32_t turn = 0;
        for (uint32_t expert = 0; expert < blockIdx.x; expert++) {
            turn += shares[shape.experts + expert] != 0;
        }
        OPERAND(uint32_t, 1)[token * shape.chosen + turn] = row;
        OPERAND(uint32_t, 2)[row] = uint32_t(token);
        OPERAND(float, 3)[row++] = shares[blockIdx.x] / gain_divisor(arguments.kernel, shares);
    }
}

ENTRY(route_backward)
{
    const auto &shape = arguments.kernel.route;
    uint64_t token = thread_number();
    if (token >= shape.tokens) {
        return;
    }
    float *dlogits = OPERAND(float, 0) + token * shape.experts;
    const float *shares = OPERAND(float, 1) + 2 * token * shape.experts;
    const float *marks = shares + shape.experts;
    const float *dshares = shape.has_addend ? OPERAND(float, 4) + 2 * token * shape.experts : marks;
    float divisor = gain_divisor(arguments.kernel, shares);
    float sum = 0;
    float mean = 0;
    for (uint32_t expert = 0, turn = 0; expert < shape.experts; expert++) {
        float dgain = 0;
        if (marks[expert] != 0 && turn < shape.chosen) {
            dgain =
                OPERAND(float, 3)[place_of(arguments.kernel, OPERAND(uint32_t, 2), token, turn++)];
        }
        dlogits[expert] = shares[expert] / divisor * dgain;
        sum += dlogits[expert];
        mean += shares[expert] * dshares[expert];
    }
    for (uint32_t expert = 0; expert < shape.experts; expert++) {
        dlogits[expert] -= (shape.normalizes ? marks[expert] : 1) * shares[expert] / divisor * sum;
        dlogits[expert] += shape.has_addend ? shares[expert] * (dshares[expert] - mean) : 0;
    }
}

ENTRY(combine)
{
    const auto &shape = arguments.kernel.route;
    place at = place_in_rows(shape.width);
    if (at.row >= shape.tokens) {
        return;
    }
    quad sum = {};
    for (uint32_t turn = 0; turn < shape.chosen; turn++) {
        uint64_t row = place_of(arguments.kernel, OPERAND(uint32_t, 2), at.row, turn);
        sum = sum + load_quad(OPERAND(float, 1) + row * shape.width, at.column, shape.width);
    }
    if (shape.has_addend) {
        sum = sum + load_quad(OPERAND(float, 3) + at.row * shape.width, at.column, shape.width);
    }
    store_quad(OPERAND(float, 0) + at.row * shape.width, at.column, shape.width, sum);
}

ENTRY(gained_swiglu)
{
    uint64_t width = arguments.kernel.route.width;
    place at = place_in_rows(width);
    if (at.row >= arguments.count) {
        return;
    }
    quad gate = load_quad(OPERAND(float, 1) + at.row * width, at.column, width);
    quad up = load_quad(OPERAND(float, 2) + at.row * width, at.column, width);
    EACH (i, CUDA_QUAD) {
        gate.at[i] /= 1 + expf(-gate.at[i]);
    }
    store_quad(OPERAND(float, 0) + at.row * width, at.column, width,
               gate * up * OPERAND(float, 3)[at.row]);
}

ENTRY(gained_swiglu_backward)
{
    uint64_t width = arguments.kernel.route.width;
    uint64_t first = blockIdx.x * width;
    float gain = OPERAND(float, 6)[blockIdx.x];
    float dgain = 0;
    EACH_QUAD_OF_ROW (column, width) {
        quad common = load_quad(OPERAND(float, 3) + first, column, width);
        quad gate = load_quad(OPERAND(float, 4) + first, column, width);
        quad up = load_quad(OPERAND(float, 5) + first, column, width);
        quad slope;
        EACH (i, CUDA_QUAD) {
            float sigmoid = 1 / (1 + expf(-gate.at[i]));
            common.at[i] *= sigmoid;
            slope.at[i] = gate.at[i] * (1 - sigmoid) + 1;
        }
        dgain = dot(common * gate, up, dgain);
        store_quad(OPERAND(float, 0) + first, column, width, common * gain * up * slope);
        store_quad(OPERAND(float, 1) + first, column, width, common * gain * gate);
    }
    dgain = over_block<adding>(dgain);
    if (threadIdx.x == 0) {
        OPERAND(float, 2)[blockIdx.x] = dgain;
    }
}

/* One block, whose threads share out the experts and all go through the examples. */
ENTRY(balance)
{
    const auto &shape = arguments.kernel.route;
    double loss = 0;
    double weight = 0;
    for (uint64_t first = 0, end = 1; end <= shape.tokens; end++) {
        weight += OPERAND(float, 4)[end - 1];
        if (end < shape.tokens && OPERAND(uint32_t, 3)[end] != 0) {
            continue;
        }
        double count = double(end - first);
        double scale = shape.scale * weight / arguments.numbers->learnt_tokens / (count * count);
        for (uint32_t expert = threadIdx.x; expert < shape.experts; expert += blockDim.x) {
            double shares = 0;
            double marks = 0;
            KEEP_ROLLED
            for (uint64_t token = first; token < end; token++) {
                shares += OPERAND(float, 2)[2 * token * shape.experts + expert];
                marks += OPERAND(float, 2)[(2 * token + 1) * shape.experts + expert];
            }
            loss += scale * marks * shares;
            KEEP_ROLLED
            for (uint64_t token = first; token < end; token++) {
                OPERAND(float, 1)[2 * token * shape.experts + expert] = float(scale * marks);
                OPERAND(float, 1)[(2 * token + 1) * shape.experts + expert] = 0;
            }
        }
        first = end;
        weight = 0;
    }
    loss = over_block<adding>(loss);
    if (threadIdx.x == 0) {
        *OPERAND(double, 0) += loss;
    }
}
