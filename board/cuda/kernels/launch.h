/* The one path by which takt's own functions reach the device. */
#ifndef TAKT_BOARD_CUDA_KERNELS_LAUNCH_H
#define TAKT_BOARD_CUDA_KERNELS_LAUNCH_H

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "board/cuda/kernels/entries.h"
#include "board/gpu.h"
#include "takt_status.h"

enum {
    TAKT_CUDA_WORKSPACE_ALIGNMENT = 256,
    TAKT_CUDA_BLAS_WORKSPACE_BYTES = 32 << 20 /* what cuBLAS advises for Hopper and later */
};

/* The caller fills in all but `blas`, and owns them. Both workspaces are device memory, aligned
 * to TAKT_CUDA_WORKSPACE_ALIGNMENT, that nothing else uses. */
typedef struct takt_cuda_kernels {
    cudaStream_t stream;
    void *blas_workspace;
    uint64_t blas_workspace_bytes; /* at least 16 KiB; another size may give other bits */
    void *workspace;
    uint64_t workspace_bytes; /* the most that any kernel to be run needs */
    cublasHandle_t blas;
} takt_cuda_kernels;

#define TAKT_CUDA_NUMBER(name, ...) ENTRY_##name,
typedef enum takt_cuda_entry {
    TAKT_CUDA_KERNELS(TAKT_CUDA_NUMBER) TAKT_CUDA_STAGES(TAKT_CUDA_NUMBER) ENTRY_COUNT
} takt_cuda_entry;

/* One kernel on its way to the stream, which may take several launches. After a failure the rest
 * do nothing. Without `kernels` all do nothing, and the work is only measured. */
typedef struct takt_cuda_work {
    takt_cuda_kernels *kernels;
    takt_cuda_arguments arguments;
    const takt_cuda_tile *tiles; /* arguments.tile_count of them */
    uint64_t workspace_bytes;    /* taken so far */
    takt_gpu_effort effort;      /* so far, without the operands' own bytes */
    takt_status status;
    takt_error *error;
} takt_cuda_work;

takt_status takt_cuda_load_entries(takt_error *error);

static inline bool takt_cuda_work_is_live(const takt_cuda_work *work)
{
    return work->kernels && work->status == TAKT_OK;
}

/* Points scratch[index] at the next `count` x `size` bytes of the workspace. The second also counts
 * them as written and read. */
void takt_cuda_reserve(takt_cuda_work *work, unsigned index, uint64_t count, uint64_t size);
void takt_cuda_take(takt_cuda_work *work, unsigned index, uint64_t count, uint64_t size);

void takt_cuda_launch(takt_cuda_work *work, takt_cuda_entry entry, uint64_t blocks,
                      uint32_t threads);

/* At least this many threads, in whole warps. */
void takt_cuda_launch_threads(takt_cuda_work *work, takt_cuda_entry entry, uint64_t threads);

/* A block for each row, of about one thread for each quad. */
void takt_cuda_launch_rows(takt_cuda_work *work, takt_cuda_entry entry, uint64_t rows,
                           uint64_t width);

/* For TAKT_KERNEL_SUM_SQUARES and TAKT_KERNEL_ADAMW. All else is the work's own kernel's. */
takt_cuda_tile takt_cuda_tile_of(const takt_kernel *kernel, void *const *operands);
void takt_cuda_enqueue_tiles(takt_cuda_work *work, uint32_t count);

void takt_cuda_enqueue_product(takt_cuda_work *work);
void takt_cuda_enqueue_attention(takt_cuda_work *work);
void takt_cuda_enqueue_linear_attention(takt_cuda_work *work);

#endif
