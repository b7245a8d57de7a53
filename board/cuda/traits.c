/* What the planner asks about the CUDA board. None of it needs a GPU, so all machines agree. */
#include "board/cuda/state.h"

enum {
    LAUNCH_NS = 3000
};

bool takt_board_has_device(void)
{
    return true;
}

bool takt_board_has_kernel(const takt_kernel *kernel)
{
    return kernel->dtype != TAKT_DTYPE_INT16 && takt_cuda_has_kernel(kernel);
}

/* A nominal GPU of the A100's class. These steer the planner, and are not measurements. */
takt_machine_speeds takt_board_speeds(const char *isa)
{
    (void)isa;
    return (takt_machine_speeds){{[TAKT_ARITHMETIC_OTHER] = {16000, 16000},
                                  [TAKT_ARITHMETIC_RECURRENCE] = {1000, 1000},
                                  [TAKT_ARITHMETIC_PRODUCT] = {16000, 200000},
                                  [TAKT_ARITHMETIC_ATTENTION] = {16000 / 3, 200000 / 3}},
                                 .bytes_per_ns = 1300};
}

uint64_t takt_board_cost_ns(const takt_kernel *kernel, uint32_t threads)
{
    takt_machine_speeds gpu = takt_board_speeds(NULL);
    (void)threads;
    takt_gpu_effort effort = takt_gpu_effort_of(kernel, true);
    return effort.launches * LAUNCH_NS +
           takt_max(takt_kernel_time_ns(kernel, &gpu), effort.bytes / gpu.bytes_per_ns);
}

uint64_t takt_board_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    (void)threads;
    return takt_cuda_workspace_bytes(kernel);
}

uint64_t takt_board_world_bytes(uint32_t rank_count)
{
    return takt_link_world_bytes(rank_count);
}

static uint64_t take(takt_arena *device, takt_purpose purpose, uint64_t bytes)
{
    (void)takt_arena_take(device, purpose, bytes, TAKT_CUDA_WORKSPACE_ALIGNMENT);
    return (device->used - bytes) / TAKT_CUDA_WORKSPACE_ALIGNMENT * TAKT_CUDA_WORKSPACE_ALIGNMENT;
}

takt_cuda_layout takt_cuda_lay_out(takt_arena *device, const takt_board_needs *needs)
{
    /* A part may be rounded up, and is never cut smaller than its alignment. */
    uint64_t parts_bytes = takt_min(needs->sum_bytes, TAKT_CUDA_SUM_BYTES) +
                           (uint64_t)needs->rank_count * TAKT_CUDA_PART_ALIGNMENT;
    takt_cuda_layout layout;
    (void)take(device, TAKT_PURPOSE_PACKING, needs->block_bytes);
    layout.blas_workspace = take(device, TAKT_PURPOSE_WORKSPACE, TAKT_CUDA_BLAS_WORKSPACE_BYTES);
    layout.workspace = take(device, TAKT_PURPOSE_WORKSPACE, needs->workspace_bytes);
    layout.parts = take(device, TAKT_PURPOSE_WORKSPACE, needs->rank_count > 1 ? parts_bytes : 0);
    /* cudaMalloc promises only 256 bytes of alignment. */
    (void)take(device, TAKT_PURPOSE_PACKING, TAKT_ARENA_ALIGNMENT);
    layout.end = device->used;
    return layout;
}

void takt_board_measure_device(takt_arena *device, const takt_board_needs *needs)
{
    (void)takt_cuda_lay_out(device, needs);
}
