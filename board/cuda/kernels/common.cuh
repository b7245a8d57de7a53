/* Vector accesses at any alignment, and sums over lanes and blocks in a fixed order. */
#ifndef TAKT_BOARD_CUDA_KERNELS_COMMON_CUH
#define TAKT_BOARD_CUDA_KERNELS_COMMON_CUH

#include <float.h>
#include <math.h>

#include "board/cuda/kernels/entries.h"
#include "board/cuda/kernels/hardware.cuh"

/* `blocks` is how many must fit on a multiprocessor, which caps the registers. */
#define ENTRY_OF(threads, blocks, name)                                                            \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        takt_cuda_##name(const takt_cuda_arguments arguments)
#define ENTRY(name) ENTRY_OF(CUDA_BLOCK, 4, name)

/* Loops that are unrolled whole, so that arrays stay in registers. */
#define EACH(index, count)                                                                         \
    UNROLL                                                                                         \
    for (int index = 0; index < (count); index++)

#define OPERAND(type, index) (static_cast<type *>(arguments.operands[index]))
#define SCRATCH(type, index) (static_cast<type *>(arguments.scratch[index]))

constexpr unsigned ALL_LANES = 0xffffffff;

DEVICE uint64_t thread_number()
{
    return uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

DEVICE uint64_t divide_up(uint64_t value, uint64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

DEVICE bool is_aligned(const void *pointer, unsigned bytes)
{
    return reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

/* Four neighbouring floats. The arithmetic on them is the same however they were loaded, so no
 * result depends on an address. */
struct quad {
    float at[CUDA_QUAD];
};

/* Elements of the row from `width` on are zero, and are not touched. */
DEVICE quad load_quad(const float *row, uint64_t column, uint64_t width)
{
    if (column + CUDA_QUAD <= width && is_aligned(row + column, sizeof(float4))) {
        float4 vector = load_vector<float4>(row + column);
        return {{vector.x, vector.y, vector.z, vector.w}};
    }
    quad values;
    EACH (i, CUDA_QUAD) {
        values.at[i] = column + i < width ? row[column + i] : 0;
    }
    return values;
}

DEVICE void store_quad(float *row, uint64_t column, uint64_t width, quad values)
{
    if (column + CUDA_QUAD <= width && is_aligned(row + column, sizeof(float4))) {
        store_vector(row + column, float4{values.at[0], values.at[1], values.at[2], values.at[3]});
        return;
    }
    EACH (i, CUDA_QUAD) {
        if (column + i < width) {
            row[column + i] = values.at[i];
        }
    }
}

/* An operand that is fp32, or bf16 if it is among the kernel's halves. */
struct tensor {
    void *values;
    bool is_halved;
};

#define TENSOR(index)                                                                              \
    (tensor{arguments.operands[index], bool(arguments.kernel.halves >> (index)&1)})

DEVICE tensor operator+(tensor from, uint64_t elements)
{
    return {static_cast<char *>(from.values) + (elements << (from.is_halved ? 1 : 2)),
            from.is_halved};
}

DEVICE quad load_quad(tensor row, uint64_t column, uint64_t width)
{
    if (!row.is_halved) {
        return load_quad(static_cast<const float *>(row.values), column, width);
    }
    const uint16_t *from = static_cast<const uint16_t *>(row.values) + column;
    if (column + CUDA_QUAD <= width && is_aligned(from, sizeof(uint2))) {
        uint2 pairs = load_vector<uint2>(from);
        return {{__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xffff0000),
                 __uint_as_float(pairs.y << 16), __uint_as_float(pairs.y & 0xffff0000)}};
    }
    quad values;
    EACH (i, CUDA_QUAD) {
        values.at[i] = column + i < width ? __uint_as_float(uint32_t(from[i]) << 16) : 0;
    }
    return values;
}

DEVICE void store_quad(tensor row, uint64_t column, uint64_t width, quad values)
{
    if (!row.is_halved) {
        store_quad(static_cast<float *>(row.values), column, width, values);
        return;
    }
    uint16_t *to = static_cast<uint16_t *>(row.values) + column;
    if (column + CUDA_QUAD <= width && is_aligned(to, sizeof(uint2))) {
        store_vector(to, uint2{round_pair(values.at[0], values.at[1]),
                               round_pair(values.at[2], values.at[3])});
        return;
    }
    EACH (i, CUDA_QUAD) {
        if (column + i < width) {
            to[i] = uint16_t(round_pair(values.at[i], 0));
        }
    }
}

DEVICE quad operator+(quad a, quad b)
{
    EACH (i, CUDA_QUAD) {
        a.at[i] += b.at[i];
    }
    return a;
}

DEVICE quad operator*(quad a, quad b)
{
    EACH (i, CUDA_QUAD) {
        a.at[i] *= b.at[i];
    }
    return a;
}

DEVICE quad operator*(quad a, float factor)
{
    return a * quad{{factor, factor, factor, factor}};
}

DEVICE float dot(quad a, quad b, float sum = 0)
{
    EACH (i, CUDA_QUAD) {
        sum = multiply_add(a.at[i], b.at[i], sum);
    }
    return sum;
}

/* A cap of 0 is none. */
DEVICE float capped(float x, float cap)
{
    return cap != 0 ? cap * tanhf(x / cap) : x;
}

/* From the capped value. */
DEVICE float slope_of_cap(float y, float cap)
{
    return cap != 0 ? multiply_add(-y / cap, y / cap, 1.0F) : 1;
}

/* Whether a counted kernel has this row. Any other has all. */
DEVICE bool has_row(const takt_cuda_arguments &arguments, uint64_t row)
{
    return !arguments.row_count || arguments.kernel.first_row + row < *arguments.row_count;
}

/* A thread's quad, where the launch has one thread for each quad of each row. */
struct place {
    uint64_t row, column;
};

DEVICE place place_in_rows(uint64_t width)
{
    uint64_t quads = divide_up(width, CUDA_QUAD);
    return {thread_number() / quads, thread_number() % quads * CUDA_QUAD};
}

/* The columns of a thread's quads, where a block has a row to itself. */
#define EACH_QUAD_OF_ROW(column, width)                                                            \
    for (uint64_t column = threadIdx.x * CUDA_QUAD; column < (width);                              \
         column += blockDim.x * CUDA_QUAD)

template <typename Number>
DEVICE double sum_in_order(const Number *values, uint64_t count, uint64_t stride)
{
    double sum = 0;
    UNROLL_SOME
    for (uint64_t i = 0; i < count; i++) {
        sum += values[i * stride];
    }
    return sum;
}

struct adding {
    template <typename Number> DEVICE Number join(Number a, Number b)
    {
        return a + b;
    }
};

/* Passes over NaN, which the exponentials that follow bring back. */
struct greatest {
    DEVICE float join(float a, float b)
    {
        return fmaxf(a, b);
    }
};

/* Over each run of LANES lanes, all of which get the same bits. The whole warp takes part. */
template <typename Way, int LANES, typename Number> DEVICE Number over_lanes(Number value)
{
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        value = Way::join(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

template <typename Way, typename Number> DEVICE Number over_block(Number value)
{
    value = over_lanes<Way, CUDA_WARP>(value);
    if (blockDim.x == CUDA_WARP) {
        return value;
    }
    Number(&warps)[CUDA_BLOCK / CUDA_WARP] = shared_memory<Number[CUDA_BLOCK / CUDA_WARP]>();
    if (threadIdx.x % CUDA_WARP == 0) {
        warps[threadIdx.x / CUDA_WARP] = value;
    }
    __syncthreads();
    value = warps[0];
    for (unsigned warp = 1; warp < blockDim.x / CUDA_WARP; warp++) {
        value = Way::join(value, warps[warp]);
    }
    __syncthreads(); /* the next call writes the same words */
    return value;
}

#endif
