/* Sums of `count` elements over ranks. The other ranks' parts are the rows of kernel.gather. */
#include "board/cuda/kernels/common.cuh"

ENTRY(add_float_parts)
{
    const auto &others = arguments.kernel.gather;
    uint64_t column = thread_number() * CUDA_QUAD;
    quad sum = load_quad(OPERAND(float, 1), column, arguments.count);
    for (uint32_t row = 0; row < others.rows; row++) {
        sum = sum + load_quad(OPERAND(float, 2) + row * others.row_stride, column, arguments.count);
    }
    store_quad(OPERAND(float, 0), column, arguments.count, sum);
}

ENTRY(add_double_parts)
{
    const auto &others = arguments.kernel.gather;
    uint64_t column = thread_number();
    if (column < arguments.count) {
        double sum = OPERAND(double, 1)[column];
        for (uint32_t row = 0; row < others.rows; row++) {
            sum += OPERAND(double, 2)[row * others.row_stride + column];
        }
        OPERAND(double, 0)[column] = sum;
    }
}
