/* Kernels in which each thread works alone, on one quad. */
#include "arena/mix.h"
#include "board/cuda/kernels/common.cuh"

DEVICE quad load_own(const float *vector, uint64_t count)
{
    return load_quad(vector, thread_number() * CUDA_QUAD, count);
}

DEVICE void store_own(float *vector, uint64_t count, quad values)
{
    store_quad(vector, thread_number() * CUDA_QUAD, count, values);
}

ENTRY(zero)
{
    store_own(OPERAND(float, 0), arguments.kernel.vector.count, quad{});
}

ENTRY(copy)
{
    uint64_t count = arguments.kernel.vector.count;
    store_own(OPERAND(float, 0), count, load_own(OPERAND(float, 1), count));
}

ENTRY(scale)
{
    uint64_t count = arguments.kernel.scale.count;
    store_own(OPERAND(float, 0), count,
              load_own(OPERAND(float, 0), count) * arguments.kernel.scale.factor);
}

ENTRY(add)
{
    uint64_t count = arguments.kernel.vector.count;
    store_own(OPERAND(float, 0), count,
              load_own(OPERAND(float, 1), count) + load_own(OPERAND(float, 2), count));
}

ENTRY(gather)
{
    const auto &shape = arguments.kernel.gather;
    place at = place_in_rows(shape.width);
    if (at.row < uint64_t(shape.rows) * shape.columns) {
        const float *from = OPERAND(float, 1) + shape.first +
                            at.row / shape.columns * shape.row_stride +
                            at.row % shape.columns * shape.column_stride;
        store_quad(OPERAND(float, 0) + at.row * shape.width, at.column, shape.width,
                   load_quad(from, at.column, shape.width));
    }
}

DEVICE void round_matrix(uint16_t *to, const float *from, uint64_t rows, uint64_t width,
                         uint64_t octet)
{
    /* Rows that need no padding are taken as one, which saves the division. */
    uint64_t row = 0;
    if (width % CUDA_OCTET == 0) {
        width *= rows;
    } else {
        row = octet / divide_up(width, CUDA_OCTET);
    }
    uint64_t column = (octet - row * divide_up(width, CUDA_OCTET)) * CUDA_OCTET;
    if (row < rows && column < width) {
        round_octet(to + octet * CUDA_OCTET, from + row * width, column, width);
    }
}

/* Both factors of a product, an octet to a thread. `count` is the octets of the first. */
ENTRY(round_factors)
{
    const auto &shape = arguments.kernel.matmul;
    if (thread_number() < arguments.count) {
        round_matrix(SCRATCH(uint16_t, 0), OPERAND(float, 1), shape.transpose_a ? shape.k : shape.m,
                     shape.transpose_a ? shape.m : shape.k, thread_number());
    } else {
        round_matrix(SCRATCH(uint16_t, 1), OPERAND(float, 2), shape.transpose_b ? shape.n : shape.k,
                     shape.transpose_b ? shape.k : shape.n, thread_number() - arguments.count);
    }
}

/* `count` is the heads of all positions. */
ENTRY(rotary)
{
    const auto &shape = arguments.kernel.rotary;
    uint32_t half = (shape.head_width - shape.still_width) / 2;
    place at = place_in_rows(half);
    if (at.row >= arguments.count) {
        return;
    }
    float *x = OPERAND(float, 0) + at.row * shape.head_width;
    uint64_t row = at.row / shape.heads;
    uint64_t position = shape.has_positions ? OPERAND(uint32_t, 2)[row] : row;
    const float *angles = OPERAND(float, 1) + position % shape.length * 2 * half;
    quad cosine = load_quad(angles, at.column, half);
    quad sine = load_quad(angles + half, at.column, half) * (shape.inverse ? -1.0F : 1.0F);
    quad first = load_quad(x, at.column, half);
    quad second = load_quad(x + half, at.column, half);
    store_quad(x, at.column, half, first * cosine + second * (sine * -1.0F));
    store_quad(x + half, at.column, half, second * cosine + first * sine);
}

/* Both activations are x sigmoid(this). With `power` 3, it is x times its own slope. */
DEVICE float gate_argument(const takt_cuda_arguments &arguments, float x, float power)
{
    constexpr float LINEAR = 1.5957691216F; /* twice the root of 2 / pi */
    return arguments.kernel.vector.is_gelu ? x * (LINEAR + power * LINEAR * 0.044715F * x * x) : x;
}

ENTRY(swiglu)
{
    uint64_t count = arguments.kernel.vector.count;
    quad gate = load_own(OPERAND(float, 1), count);
    quad up = load_own(OPERAND(float, 2), count);
    EACH (i, CUDA_QUAD) {
        float above = arguments.kernel.vector.is_sigmoid ? 1 : gate.at[i];
        gate.at[i] = above / (1 + expf(-gate_argument(arguments, gate.at[i], 1)));
    }
    store_own(OPERAND(float, 0), count, gate * up);
}

ENTRY(swiglu_backward)
{
    uint64_t count = arguments.kernel.vector.count;
    quad dy = load_own(OPERAND(float, 2), count);
    quad gate = load_own(OPERAND(float, 3), count);
    quad up = load_own(OPERAND(float, 4), count);
    quad sigmoid, slope;
    EACH (i, CUDA_QUAD) {
        float fall = expf(-gate_argument(arguments, gate.at[i], 1));
        sigmoid.at[i] = 1 / (1 + fall);
        float rest = arguments.kernel.vector.is_gelu ? 1 / (1 + 1 / fall) : 1 - sigmoid.at[i];
        slope.at[i] = gate_argument(arguments, gate.at[i], 3) * rest + 1;
        if (arguments.kernel.vector.is_sigmoid) {
            slope.at[i] = rest;
            gate.at[i] = 1;
        }
    }
    store_own(OPERAND(float, 0), count, dy * sigmoid * up * slope);
    store_own(OPERAND(float, 1), count, dy * sigmoid * gate);
}

/* The mask as docs/kernels.md defines it. `count` is the positions of all sequences. */
ENTRY(dropout)
{
    const auto &shape = arguments.kernel.dropout;
    place at = place_in_rows(shape.width);
    if (at.row >= arguments.count) {
        return;
    }
    uint64_t first = at.row * shape.width;
    uint64_t key = takt_mix_at(arguments.numbers->dropout_key,
                               arguments.first_sequence + at.row / shape.length);
    key = takt_mix_at(takt_mix_at(key, shape.stream), shape.first_position + at.row % shape.length);
    uint32_t threshold = uint32_t(shape.probability * 16777216.0F);
    float boost = 1 / (1 - shape.probability);
    quad y = load_quad(OPERAND(float, 1) + first, at.column, shape.width);
    EACH (i, CUDA_QUAD) {
        uint32_t bits = uint32_t(at.column + i) * 0x9e3779b9U + uint32_t(key);
        bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
        bits = (bits ^ (bits >> 13) ^ uint32_t(key >> 32)) * 0xc2b2ae35U;
        /* Dropping by a factor of zero lets NaN through. */
        y.at[i] *= bits >> 8 >= threshold ? boost : 0;
    }
    if (shape.has_addend) {
        y = y + load_quad(OPERAND(float, 2) + first, at.column, shape.width);
    }
    store_quad(OPERAND(float, 0) + first, at.column, shape.width, y);
}

ENTRY(adamw)
{
    const auto &rule = arguments.kernel.adamw;
    const takt_clip_result *clip = OPERAND(takt_clip_result, 4);
    if (!clip->finite) {
        return;
    }
    float keep = rule.decays ? arguments.numbers->rates.keep : rule.keep;
    float step_size = rule.scheduled ? arguments.numbers->rates.step_size : rule.step_size;
    float root_scale = rule.scheduled ? arguments.numbers->rates.root_scale : rule.root_scale;
    quad weight = load_own(OPERAND(float, 0), rule.count);
    quad moment1 = load_own(OPERAND(float, 1), rule.count);
    quad moment2 = load_own(OPERAND(float, 2), rule.count);
    quad g = load_own(OPERAND(float, 3), rule.count) * clip->factor;
    moment1 = moment1 * rule.beta1 + g * rule.rest1;
    moment2 = moment2 * rule.beta2 + g * rule.rest2 * g;
    EACH (i, CUDA_QUAD) {
        float spread = sqrtf(moment2.at[i]) * root_scale + rule.epsilon;
        weight.at[i] = weight.at[i] * keep - moment1.at[i] / spread * step_size;
    }
    store_own(OPERAND(float, 0), rule.count, weight);
    store_own(OPERAND(float, 1), rule.count, moment1);
    store_own(OPERAND(float, 2), rule.count, moment2);
}
