/* What the planner asks about the CUDA board. None of it needs a GPU, so all machines agree. */
#include "board/cuda/state.h"
#include "board/kernel.h"

/* A nominal GPU of the A100's class. These steer the planner, and are not measurements. */
enum {
    FP32_FLOPS_PER_NS = 16000,
    BF16_FLOPS_PER_NS = 200000,
    BYTES_PER_NS = 1300,
    LAUNCH_NS = 3000
};

bool takt_board_has_device(void)
{
    return true;
}

uint64_t takt_board_cost_ns(const takt_kernel *kernel, uint32_t threads)
{
    (void)threads;
    bool attends =
        kernel->kind == TAKT_KERNEL_ATTENTION || kernel->kind == TAKT_KERNEL_ATTENTION_BACKWARD;
    bool narrow =
        kernel->dtype == TAKT_DTYPE_BF16 && (attends || kernel->kind == TAKT_KERNEL_MATMUL);
    uint64_t rate = (uint64_t)(narrow ? BF16_FLOPS_PER_NS : FP32_FLOPS_PER_NS) / (attends ? 3 : 1);
    return LAUNCH_NS + takt_max(takt_kernel_flops(kernel) / rate,
                                takt_kernel_traffic_bytes(kernel) / BYTES_PER_NS);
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
