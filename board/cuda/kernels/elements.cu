/* Kernels in which each thread works alone, on one quad. */
#include "arena/mix.h"
#include "board/cuda/kernels/common.cuh"

template <typename Vector> DEVICE quad load_own(Vector vector, uint64_t count)
{
    return load_quad(vector, thread_number() * CUDA_QUAD, count);
}

template <typename Vector> DEVICE void store_own(Vector vector, uint64_t count, quad values)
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
    store_own(TENSOR(0), count, load_own(TENSOR(1), count));
}

ENTRY(scale)
{
    uint64_t count = arguments.kernel.scale.count;
    store_own(TENSOR(0), count, load_own(TENSOR(0), count) * arguments.kernel.scale.factor);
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

/* `count` is the heads of all positions. */
ENTRY(rotary)
{
    const auto &shape = arguments.kernel.rotary;
    uint32_t half = (shape.head_width - shape.still_width) / 2;
    place at = place_in_rows(half);
    if (at.row >= arguments.count) {
        return;
    }
    uint64_t row = at.row / shape.heads;
    uint64_t passed = arguments.kernel.fused ? row * shape.still_heads : 0;
    tensor x = TENSOR(0) + (at.row + passed) * shape.head_width;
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

/* A row of gates and of what they let through, or of their gradients. */
struct gate_row {
    tensor gate, up;
};

/* Here and in the next two, `count` is the width of a row. The plain form has one. */
template <int PLAIN, int FUSED>
DEVICE gate_row gates_of(const takt_cuda_arguments &arguments, uint64_t row)
{
    tensor both = TENSOR(FUSED) + 2 * row * arguments.count;
    return arguments.kernel.fused ? gate_row{both, both + arguments.count}
                                  : gate_row{TENSOR(PLAIN), TENSOR(PLAIN + 1)};
}

ENTRY(swiglu)
{
    uint64_t width = arguments.count;
    place at = place_in_rows(width);
    if (at.row * width >= arguments.kernel.vector.count) {
        return;
    }
    gate_row from = gates_of<1, 1>(arguments, at.row);
    quad gate = load_quad(from.gate, at.column, width);
    quad up = load_quad(from.up, at.column, width);
    EACH (i, CUDA_QUAD) {
        float above = arguments.kernel.vector.is_sigmoid ? 1 : gate.at[i];
        gate.at[i] = above / (1 + expf(-gate_argument(arguments, gate.at[i], 1)));
    }
    store_quad(TENSOR(0) + at.row * width, at.column, width, gate * up);
}

ENTRY(swiglu_backward)
{
    uint64_t width = arguments.count;
    place at = place_in_rows(width);
    if (at.row * width >= arguments.kernel.vector.count) {
        return;
    }
    gate_row from = gates_of<3, 2>(arguments, at.row);
    quad dy = load_quad((arguments.kernel.fused ? TENSOR(1) : TENSOR(2)) + at.row * width,
                        at.column, width);
    quad gate = load_quad(from.gate, at.column, width);
    quad up = load_quad(from.up, at.column, width);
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
    gate_row to = gates_of<0, 0>(arguments, at.row);
    store_quad(to.gate, at.column, width, dy * sigmoid * up * slope);
    store_quad(to.up, at.column, width, dy * sigmoid * gate);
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
