#include "test/cuda/shim_samples.h"

#include "board/cuda/kernels/common.cuh"

DEVICE void mirror(float *y, float *shared, bool waits)
{
    shared[threadIdx.x] = float(threadIdx.x);
    if (waits) {
        __syncthreads();
    }
    y[thread_number()] = shared[SAMPLE_THREADS - 1 - threadIdx.x];
}

DEVICE void copy_first_quad(float *y, float *shared, uint64_t sample)
{
    if (thread_number() > 0) {
        return;
    }
    start_copy(shared, y);
    if (sample == SAMPLE_COPY) {
        finish_copies();
    }
    y[CUDA_QUAD] = shared[0];
    if (sample == SAMPLE_COPY_WITHOUT_WAIT) {
        finish_copies();
    }
}

extern "C" __global__ void shim_run_sample(takt_cuda_arguments arguments)
{
    float *y = OPERAND(float, 0);
    float *shared = shared_memory<float[SAMPLE_THREADS]>();
    uint32_t parts[4];
    switch (arguments.count) {
    case SAMPLE_ORDER:
        y[thread_number()] = y[SAMPLE_BLOCKS * SAMPLE_THREADS]++;
        break;
    case SAMPLE_MIRROR:
    case SAMPLE_MIRROR_WITHOUT_BARRIER:
        mirror(y, shared, arguments.count == SAMPLE_MIRROR);
        break;
    case SAMPLE_COPY:
    case SAMPLE_COPY_WITHOUT_WAIT:
    case SAMPLE_COPY_LEFT_IN_FLIGHT:
        copy_first_quad(y, shared, arguments.count);
        break;
    case SAMPLE_SKIPPED_BARRIER:
    case SAMPLE_TWO_BARRIERS:
        if (threadIdx.x < CUDA_WARP) {
            __syncthreads();
        } else if (arguments.count == SAMPLE_TWO_BARRIERS) {
            __syncthreads();
        }
        break;
    case SAMPLE_SKIPPED_SHUFFLE:
    case SAMPLE_TWO_SHUFFLES:
        if (threadIdx.x != 5) {
            __shfl_xor_sync(ALL_LANES, 1.0F, 1);
        } else if (arguments.count == SAMPLE_TWO_SHUFFLES) {
            __shfl_xor_sync(ALL_LANES, 1.0F, 1);
        }
        break;
    case SAMPLE_PARTIAL_MASK:
        __shfl_xor_sync(0xffff, 1.0F, 1);
        break;
    case SAMPLE_MISALIGNED_LOAD:
        y[0] = load_vector<float4>(y + 2).x;
        break;
    case SAMPLE_MISALIGNED_STORE:
        store_vector(y + 1, float2{});
        break;
    case SAMPLE_LARGE_SHARED:
        shared_memory<float[SAMPLE_THREADS + 1]>()[0] = 0;
        break;
    case SAMPLE_SHARED_OVERRUN:
        shared[threadIdx.x + 1] = 0;
        break;
    default:
        load_matrices(parts, shared + threadIdx.x * CUDA_QUAD);
    }
}
