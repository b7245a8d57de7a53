/* Kernels that add up rows or columns, each in an order that follows from the shape alone. */
#include "board/cuda/kernels/common.cuh"

/* The first row that holds a token adds all of that token's rows, in order, so that no two warps
 * write the same place. `count` is the width, padded so that a warp stays within one row. */
ENTRY(embed_backward)
{
    const auto &shape = arguments.kernel.embed;
    const uint32_t *tokens = OPERAND(uint32_t, 2);
    place at = place_in_rows(arguments.count);
    if (at.row >= shape.rows) {
        return;
    }
    uint32_t token = tokens[at.row];
    uint64_t entry = uint64_t(token) - shape.first_token;
    if (entry >= shape.count || (shape.has_padding && token == shape.padding_token)) {
        return;
    }
    float *gradient = OPERAND(float, 0) + entry * shape.width;
    quad sum = {};
    for (uint64_t first = 0; first < shape.rows; first += CUDA_WARP) {
        uint64_t seen = first + threadIdx.x % CUDA_WARP;
        unsigned matches = __ballot_sync(ALL_LANES, seen < shape.rows && tokens[seen] == token);
        for (; matches != 0; matches &= matches - 1) {
            uint64_t row = first + __ffs(matches) - 1;
            if (row < at.row) {
                return;
            }
            sum = sum + load_quad(OPERAND(float, 1) + row * shape.width, at.column, shape.width);
        }
    }
    store_quad(gradient, at.column, shape.width, load_quad(gradient, at.column, shape.width) + sum);
}

struct running_loss {
    float maximum, sum, target_logit;
};

ENTRY(loss_fold)
{
    if (!has_row(arguments, blockIdx.x)) {
        return;
    }
    const auto &shape = arguments.kernel.loss;
    uint64_t count = shape.count;
    const float *logits = OPERAND(float, 1) + blockIdx.x * count;
    running_loss *running = OPERAND(running_loss, 0) + blockIdx.x;
    running_loss state = {-FLT_MAX, 0, 0};
    if (threadIdx.x == 0 && !shape.first) {
        state = *running;
    }
    float maximum = state.maximum;
    EACH_QUAD_OF_ROW (column, count) {
        quad values = load_quad(logits, column, count);
        EACH (i, CUDA_QUAD) {
            maximum =
                column + i < count ? fmaxf(maximum, capped(values.at[i], shape.cap)) : maximum;
        }
    }
    maximum = over_block<greatest>(maximum);
    float sum = 0;
    EACH_QUAD_OF_ROW (column, count) {
        quad values = load_quad(logits, column, count);
        EACH (i, CUDA_QUAD) {
            sum += column + i < count ? expf(capped(values.at[i], shape.cap) - maximum) : 0;
        }
    }
    sum = over_block<adding>(sum);
    if (threadIdx.x == 0) {
        uint64_t target = uint64_t(OPERAND(uint32_t, 2)[blockIdx.x]) - shape.first_token;
        *running = {maximum, state.sum * expf(state.maximum - maximum) + sum,
                    target < count ? capped(logits[target], shape.cap) : state.target_logit};
    }
}

ENTRY(loss_join)
{
    uint64_t rows = arguments.kernel.loss.rows;
    uint64_t end = rows * arguments.kernel.loss.count;
    const running_loss *parts = OPERAND(running_loss, 1);
    if (thread_number() >= rows) {
        return;
    }
    running_loss joined = {-FLT_MAX, 0, 0};
    for (uint64_t at = thread_number(); at < end; at += rows) {
        joined.maximum = fmaxf(joined.maximum, parts[at].maximum);
    }
    /* The parts that do not hold the target have left its logit at zero. */
    for (uint64_t at = thread_number(); at < end; at += rows) {
        joined.sum += parts[at].sum * expf(parts[at].maximum - joined.maximum);
        joined.target_logit += parts[at].target_logit;
    }
    OPERAND(running_loss, 0)[thread_number()] = joined;
}

/* For a row of weight 1. */
DEVICE double loss_scale(const takt_cuda_arguments &arguments)
{
    const auto &shape = arguments.kernel.loss;
    return shape.has_weights ? shape.scale / arguments.numbers->learnt_tokens : shape.scale;
}

ENTRY(loss_sum)
{
    double sum = 0;
    for (uint64_t row = threadIdx.x; row < arguments.kernel.loss.rows && has_row(arguments, row);
         row += blockDim.x) {
        running_loss state = OPERAND(running_loss, 1)[row];
        double loss = (double(state.maximum) - state.target_logit) + log(double(state.sum));
        const auto &shape = arguments.kernel.loss;
        if (shape.has_weights && shape.label != 0) {
            sum += OPERAND(float, 2)[row] == float(shape.label) ? loss : 0;
        } else {
            sum += shape.has_weights ? OPERAND(float, 2)[row] * loss : loss;
        }
    }
    sum = over_block<adding>(sum);
    if (threadIdx.x == 0) {
        *OPERAND(double, 0) += loss_scale(arguments) * sum;
    }
}

ENTRY(loss_backward)
{
    if (!has_row(arguments, blockIdx.x)) {
        return;
    }
    const auto &shape = arguments.kernel.loss;
    uint64_t count = shape.count;
    float *logits = OPERAND(float, 0) + blockIdx.x * count;
    running_loss state = OPERAND(running_loss, 1)[blockIdx.x];
    uint64_t target = uint64_t(OPERAND(uint32_t, 2)[blockIdx.x]) - shape.first_token;
    float scale =
        float(loss_scale(arguments) * (shape.has_weights ? OPERAND(float, 3)[blockIdx.x] : 1));
    float factor = scale / state.sum;
    EACH_QUAD_OF_ROW (column, count) {
        quad values = load_quad(logits, column, count);
        EACH (i, CUDA_QUAD) {
            float logit = capped(values.at[i], shape.cap);
            values.at[i] =
                (expf(logit - state.maximum) * factor - (column + i == target ? scale : 0)) *
                slope_of_cap(logit, shape.cap);
            values.at[i] = shape.skips_target && column + i == target ? 0 : values.at[i];
        }
        store_quad(logits, column, count, values);
    }
}

ENTRY(loss_fade)
{
    if (!has_row(arguments, blockIdx.x)) {
        return;
    }
    uint64_t count = arguments.kernel.loss.count;
    float *y = OPERAND(float, 0) + blockIdx.x * count;
    running_loss now = OPERAND(running_loss, 1)[blockIdx.x];
    running_loss before = OPERAND(running_loss, 2)[blockIdx.x];
    float factor = before.sum * expf(before.maximum - now.maximum) / now.sum;
    EACH_QUAD_OF_ROW (column, count) {
        store_quad(y, column, count, load_quad(y, column, count) * factor);
    }
}

ENTRY(loss_target)
{
    if (!has_row(arguments, blockIdx.x)) {
        return;
    }
    const auto &shape = arguments.kernel.loss;
    uint64_t count = shape.count;
    float *y = OPERAND(float, 0) + blockIdx.x * count;
    const float *x = OPERAND(float, 2) + blockIdx.x * count;
    running_loss state = OPERAND(running_loss, 1)[blockIdx.x];
    float scale =
        float(loss_scale(arguments) * (shape.has_weights ? OPERAND(float, 3)[blockIdx.x] : 1));
    float factor = scale * (expf(state.target_logit - state.maximum) / state.sum - 1) *
                   slope_of_cap(state.target_logit, shape.cap);
    EACH_QUAD_OF_ROW (column, count) {
        store_quad(y, column, count,
                   load_quad(y, column, count) + load_quad(x, column, count) * factor);
    }
}

/* One block. Each thread takes a run of rows, and places them after those of the threads before. */
ENTRY(select)
{
    uint64_t count = arguments.kernel.vector.count;
    uint64_t each = divide_up(count, blockDim.x);
    uint64_t first = threadIdx.x * each;
    uint64_t end = first + each < count ? first + each : count;
    const float *weights = OPERAND(float, 3);
    uint32_t(&totals)[CUDA_BLOCK] = shared_memory<uint32_t[CUDA_BLOCK]>();
    uint32_t own = 0;
    for (uint64_t row = first; row < end; row++) {
        own += weights[row] > 0;
    }
    totals[threadIdx.x] = own;
    __syncthreads();
    uint32_t next = 0;
    uint32_t total = 0;
    for (unsigned thread = 0; thread < blockDim.x; thread++) {
        next = thread == threadIdx.x ? total : next;
        total += totals[thread];
    }
    for (uint64_t row = first; row < end; row++) {
        OPERAND(uint32_t, 2)[row] = weights[row] > 0 ? next : UINT32_MAX;
        if (weights[row] > 0) {
            OPERAND(uint32_t, 1)[next++] = uint32_t(row);
        }
        if (row >= total) {
            OPERAND(uint32_t, 1)[row] = UINT32_MAX;
        }
    }
    if (threadIdx.x == 0) {
        *OPERAND(uint32_t, 0) = total;
    }
}
