/* RMSNorm and its gradients, each summed in an order that follows from the shape alone. */
#include "board/cuda/kernels/common.cuh"

ENTRY(norm)
{
    uint64_t width = arguments.kernel.norm.width;
    uint64_t first = blockIdx.x * width;
    tensor x = TENSOR(2) + first;
    float sum = 0;
    EACH_QUAD_OF_ROW (column, width) {
        quad values = load_quad(x, column, width);
        sum += dot(values, values);
    }
    float mean = over_block<adding>(sum) / float(width);
    /* Squares that overflow would otherwise turn the row into harmless zeros. */
    float scale = mean > FLT_MAX ? NAN : 1 / sqrtf(mean + arguments.kernel.norm.epsilon);
    if (threadIdx.x == 0) {
        OPERAND(float, 1)[blockIdx.x] = scale;
    }
    EACH_QUAD_OF_ROW (column, width) {
        quad values = load_quad(x, column, width);
        store_quad(TENSOR(0) + first, column, width,
                   values * scale * load_quad(OPERAND(float, 3), column, width));
        if (arguments.kernel.fused) {
            store_quad(OPERAND(float, 4) + first, column, width, values);
        }
    }
}

/* One row's share of the weight's gradient. Both backward kernels have these operands alike. */
DEVICE quad weight_share(const takt_cuda_arguments &arguments, uint64_t row, uint64_t column)
{
    uint64_t width = arguments.kernel.norm.width;
    return load_quad(TENSOR(1) + row * width, column, width) *
           (load_quad(TENSOR(2) + row * width, column, width) * OPERAND(float, 3)[row]);
}

/* Adds to CUDA_NORM_COLUMNS of the weight's gradient. The block's threads take turns at the rows.
 */
DEVICE void learn_columns(const takt_cuda_arguments &arguments)
{
    constexpr unsigned QUADS = CUDA_NORM_COLUMNS / CUDA_QUAD;
    float(&sums)[CUDA_BLOCK * CUDA_QUAD] = shared_memory<float[CUDA_BLOCK * CUDA_QUAD]>();
    uint64_t first = uint64_t(blockIdx.x) * CUDA_NORM_COLUMNS;
    quad sum = {};
    UNROLL_SOME
    for (uint64_t row = threadIdx.x / QUADS; row < arguments.kernel.norm.rows;
         row += blockDim.x / QUADS) {
        sum = sum + weight_share(arguments, row, first + threadIdx.x % QUADS * CUDA_QUAD);
    }
    EACH (i, CUDA_QUAD) {
        sums[threadIdx.x * CUDA_QUAD + i] = sum.at[i];
    }
    __syncthreads();
    if (threadIdx.x < CUDA_NORM_COLUMNS && first + threadIdx.x < arguments.kernel.norm.width) {
        OPERAND(float, 6)
        [first + threadIdx.x] +=
            float(sum_in_order(sums + threadIdx.x, blockDim.x / QUADS, CUDA_NORM_COLUMNS));
    }
}

/* With g = dy weight and n = x scale: dx = scale (g - n mean(g n)). `count` is the blocks that come
 * first in the fused form, and work on the weight's gradient while the rows go by. */
ENTRY(norm_backward)
{
    if (blockIdx.x < arguments.count) {
        learn_columns(arguments);
        return;
    }
    uint64_t width = arguments.kernel.norm.width;
    uint64_t row = blockIdx.x - arguments.count;
    uint64_t first = row * width;
    tensor dy = TENSOR(1) + first;
    tensor x = TENSOR(2) + first;
    const float *weight = OPERAND(float, 4);
    float scale = OPERAND(float, 3)[row];
    float sum = 0;
    EACH_QUAD_OF_ROW (column, width) {
        sum += dot(load_quad(dy, column, width) * load_quad(weight, column, width),
                   load_quad(x, column, width));
    }
    float pull = -over_block<adding>(sum) * scale * scale / float(width);
    EACH_QUAD_OF_ROW (column, width) {
        quad g = load_quad(dy, column, width) * load_quad(weight, column, width);
        quad dx = (load_quad(x, column, width) * pull + g) * scale;
        if (arguments.kernel.norm.has_addend) {
            dx = dx + load_quad(OPERAND(float, 5) + first, column, width);
        }
        store_quad(TENSOR(0) + first, column, width, dx);
        if (arguments.kernel.fused && arguments.kernel.norm.has_copy) {
            store_quad(TENSOR(7) + first, column, width, dx);
        }
    }
}

/* In both steps `count` is the partial sums of a column. */
ENTRY(norm_weight_parts)
{
    uint64_t width = arguments.kernel.norm.width;
    place at = place_in_rows(width);
    if (at.row >= arguments.count) {
        return;
    }
    quad sum = {};
    for (uint64_t row = at.row * CUDA_NORM_ROWS;
         row < (at.row + 1) * CUDA_NORM_ROWS && row < arguments.kernel.norm.rows; row++) {
        sum = sum + weight_share(arguments, row, at.column);
    }
    store_quad(SCRATCH(float, 0) + at.row * width, at.column, width, sum);
}

ENTRY(norm_weight_join)
{
    uint64_t width = arguments.kernel.norm.width;
    uint64_t column = thread_number();
    if (column < width) {
        double sum = sum_in_order(SCRATCH(float, 0) + column, arguments.count, width);
        OPERAND(float, 0)[column] += float(sum);
    }
}
