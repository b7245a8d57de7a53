#include "board/cuda/kernels/launch.h"

#include <inttypes.h>
#include <string.h>

#include "arena/size.h"
#include "arena/status.h"

/* On the host these are stubs, whose addresses name the device's functions. */
#define DECLARE(name, ...) void takt_cuda_##name(takt_cuda_arguments arguments);
TAKT_CUDA_KERNELS(DECLARE)
TAKT_CUDA_STAGES(DECLARE)

typedef struct function {
    union {
        void (*stub)(takt_cuda_arguments arguments);
        const void *address;
    };
    size_t shared_bytes;
    const char *name;
} function;

static function function_of(takt_cuda_entry entry)
{
#define DESCRIBE(name, shared_bytes)                                                               \
    case ENTRY_##name:                                                                             \
        return (function){{takt_cuda_##name}, (shared_bytes), #name};
#define DESCRIBE_KERNEL(name, kind, shared_bytes, ...) DESCRIBE(name, shared_bytes)
    switch (entry) {
        TAKT_CUDA_KERNELS(DESCRIBE_KERNEL)
        TAKT_CUDA_STAGES(DESCRIBE)
    default:
        return (function){.name = "unknown"};
    }
}

takt_status takt_cuda_load_entries(takt_error *error)
{
    for (takt_cuda_entry entry = 0; entry < ENTRY_COUNT; entry++) {
        function loaded = function_of(entry);
        struct cudaFuncAttributes attributes;
        cudaError_t result = cudaFuncGetAttributes(&attributes, loaded.address);
        if (result == cudaSuccess && loaded.shared_bytes > 0) {
            result =
                cudaFuncSetAttribute(loaded.address, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     (int)loaded.shared_bytes);
        }
        if (result != cudaSuccess) {
            return takt_fail(error, TAKT_SYSTEM,
                             "the GPU cannot load the kernel %s: %s (CUDA error %d); takt needs "
                             "compute capability 8.0 or later, and some device memory left free",
                             loaded.name, cudaGetErrorString(result), (int)result);
        }
    }
    return TAKT_OK;
}

void takt_cuda_reserve(takt_cuda_work *work, unsigned index, uint64_t count, uint64_t size)
{
    uint64_t offset = work->workspace_bytes;
    uint64_t bytes = takt_round_up(takt_size_multiply(count, size), TAKT_CUDA_WORKSPACE_ALIGNMENT);
    work->workspace_bytes = takt_size_add(offset, bytes);
    if (!takt_cuda_work_is_live(work)) {
        return;
    }
    if (work->workspace_bytes > work->kernels->workspace_bytes) {
        work->status =
            takt_fail(work->error, TAKT_INTERNAL,
                      "%s needs more than the %" PRIu64 " bytes of workspace planned",
                      takt_kernel_name(&work->arguments.kernel), work->kernels->workspace_bytes);
        return;
    }
    work->arguments.scratch[index] = (char *)work->kernels->workspace + offset;
}

void takt_cuda_take(takt_cuda_work *work, unsigned index, uint64_t count, uint64_t size)
{
    work->effort.bytes = takt_size_add(work->effort.bytes, takt_size_multiply(count, 2 * size));
    takt_cuda_reserve(work, index, count, size);
}

void takt_cuda_launch(takt_cuda_work *work, takt_cuda_entry entry, uint64_t blocks,
                      uint32_t threads)
{
    work->effort.launches++;
    if (!takt_cuda_work_is_live(work)) {
        return;
    }
    function launched = function_of(entry);
    if (blocks > INT32_MAX) {
        work->status = takt_fail(work->error, TAKT_INVALID,
                                 "%s is too large for one CUDA launch; use a smaller --micro-batch",
                                 takt_kernel_name(&work->arguments.kernel));
        return;
    }
    static_assert(sizeof(takt_cuda_tile_arguments) <= 4096, "older drivers take no more");
    takt_cuda_tile_arguments all;
    void *arguments[] = {&work->arguments};
    if (work->arguments.tile_count > 0) {
        all = (takt_cuda_tile_arguments){.common = work->arguments};
        memcpy(all.tiles, work->tiles, work->arguments.tile_count * sizeof *all.tiles);
        arguments[0] = &all;
    }
    cudaError_t result =
        cudaLaunchKernel(launched.address, (dim3){(unsigned)blocks, 1, 1}, (dim3){threads, 1, 1},
                         arguments, launched.shared_bytes, work->kernels->stream);
    if (result != cudaSuccess) {
        work->status = takt_fail(work->error, TAKT_SYSTEM,
                                 "the GPU refused the kernel %s: %s (CUDA error %d); the fault may "
                                 "lie in earlier work, so check the GPU and start again",
                                 launched.name, cudaGetErrorString(result), (int)result);
    }
}

static uint32_t block_for(uint64_t threads)
{
    return (uint32_t)takt_min(takt_round_up(threads, CUDA_WARP), CUDA_BLOCK);
}

void takt_cuda_launch_threads(takt_cuda_work *work, takt_cuda_entry entry, uint64_t threads)
{
    takt_cuda_launch(work, entry, takt_divide_up(threads, CUDA_BLOCK), block_for(threads));
}

void takt_cuda_launch_rows(takt_cuda_work *work, takt_cuda_entry entry, uint64_t rows,
                           uint64_t width)
{
    takt_cuda_launch(work, entry, rows, block_for(takt_divide_up(width, CUDA_QUAD)));
}
