/* A short causal convolution of each column by itself, and then SiLU. A thread has one element. */
#include "board/cuda/kernels/common.cuh"

struct convolution {
    uint64_t rows, length, width, taps;
    const uint32_t *positions;
    uint64_t row, column;
};

DEVICE convolution convolution_of(const takt_kernel &kernel, const uint32_t *positions)
{
    const auto &shape = kernel.convolve;
    return {uint64_t(shape.sequences) * shape.length,
            shape.length,
            shape.width,
            shape.taps,
            shape.has_positions ? positions : nullptr,
            thread_number() / shape.width,
            thread_number() % shape.width};
}

/* Whether a row's result is made of the input of `back` rows ago. */
DEVICE bool reaches(const convolution &c, uint64_t row, uint64_t back)
{
    return row < c.rows && back < c.taps && back <= row % c.length &&
           (!c.positions || back <= c.positions[row]);
}

DEVICE float tap(const convolution &c, const float *weight, uint64_t back)
{
    return weight[(c.column + 1) * c.taps - 1 - back];
}

DEVICE float sum_taps(const convolution &c, const float *x, const float *weight)
{
    float sum = 0;
    for (uint64_t back = 0; reaches(c, c.row, back); back++) {
        sum = multiply_add(tap(c, weight, back), x[thread_number() - back * c.width], sum);
    }
    return sum;
}

ENTRY(convolve)
{
    convolution c = convolution_of(arguments.kernel, OPERAND(uint32_t, 3));
    if (c.row < c.rows) {
        float sum = sum_taps(c, OPERAND(float, 1), OPERAND(float, 2));
        OPERAND(float, 0)[thread_number()] = sum / (1 + expf(-sum));
    }
}

ENTRY(convolve_slopes)
{
    convolution c = convolution_of(arguments.kernel, OPERAND(uint32_t, 4));
    if (c.row < c.rows) {
        float sum = sum_taps(c, OPERAND(float, 2), OPERAND(float, 3));
        float sigmoid = 1 / (1 + expf(-sum));
        OPERAND(float, 1)[thread_number()] *= sigmoid * multiply_add(sum, 1 - sigmoid, 1);
    }
}

ENTRY(convolve_inputs)
{
    convolution c = convolution_of(arguments.kernel, OPERAND(uint32_t, 4));
    float sum = 0;
    for (uint64_t later = 0; reaches(c, c.row + later, later); later++) {
        sum = multiply_add(tap(c, OPERAND(float, 3), later),
                           OPERAND(float, 1)[thread_number() + later * c.width], sum);
    }
    if (c.row < c.rows) {
        OPERAND(float, 0)[thread_number()] = sum;
    }
}

/* In both steps `count` is the partial sums of a tap, each over a chunk of rows. */
ENTRY(convolve_weight_parts)
{
    convolution c = convolution_of(arguments.kernel, OPERAND(uint32_t, 3));
    uint64_t part = c.row;
    for (uint64_t back = 0; part < arguments.count && back < c.taps; back++) {
        float sum = 0;
        for (uint64_t row = part * CUDA_CONVOLVE_ROWS; row < (part + 1) * CUDA_CONVOLVE_ROWS;
             row++) {
            uint64_t at = row * c.width + c.column;
            if (reaches(c, row, back)) {
                sum = multiply_add(OPERAND(float, 1)[at], OPERAND(float, 2)[at - back * c.width],
                                   sum);
            }
        }
        SCRATCH(float, 0)[(thread_number() + 1) * c.taps - 1 - back] = sum;
    }
}

ENTRY(convolve_weight_join)
{
    uint64_t taps = uint64_t(arguments.kernel.convolve.width) * arguments.kernel.convolve.taps;
    if (thread_number() < taps) {
        double sum = 0;
        for (uint64_t part = 0; part < arguments.count; part++) {
            sum += SCRATCH(float, 0)[part * taps + thread_number()];
        }
        OPERAND(float, 0)[thread_number()] += float(sum);
    }
}
