/* Small kernels that show what the shim catches. */
#ifndef TAKT_TEST_CUDA_SHIM_SAMPLES_H
#define TAKT_TEST_CUDA_SHIM_SAMPLES_H

#include "board/cuda/kernels/entries.h"

typedef enum shim_sample {
    SAMPLE_ORDER,
    SAMPLE_MIRROR,
    SAMPLE_MIRROR_WITHOUT_BARRIER,
    SAMPLE_COPY,
    SAMPLE_COPY_WITHOUT_WAIT,
    SAMPLE_COPY_LEFT_IN_FLIGHT,
    SAMPLE_SKIPPED_BARRIER,
    SAMPLE_TWO_BARRIERS,
    SAMPLE_SKIPPED_SHUFFLE,
    SAMPLE_TWO_SHUFFLES,
    SAMPLE_PARTIAL_MASK,
    SAMPLE_MISALIGNED_LOAD,
    SAMPLE_MISALIGNED_STORE,
    SAMPLE_LARGE_SHARED,
    SAMPLE_SHARED_OVERRUN,
    SAMPLE_MATRIX_OUTSIDE_SHARED
} shim_sample;

enum {
    SAMPLE_BLOCKS = 3,
    SAMPLE_THREADS = 64
};

/* `count` is the sample. Operand 0 is a float for each thread, and one more. */
#ifdef __cplusplus
extern "C"
#endif
    void
    shim_run_sample(takt_cuda_arguments arguments);

#endif
