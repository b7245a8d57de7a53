/* Turns each kernel into its launches. */
#include "board/cuda/kernels/kernels.h"

#include <string.h>

#include "arena/size.h"
#include "arena/status.h"

static uint64_t quads(uint64_t count)
{
    return takt_divide_up(count, CUDA_QUAD);
}

/* A thread for each quad of each row. */
static void launch_quads(takt_cuda_work *work, takt_cuda_entry entry, uint64_t rows, uint64_t width)
{
    takt_cuda_launch_threads(work, entry, takt_size_multiply(rows, quads(width)));
}

static void enqueue_norm_weight(takt_cuda_work *work, uint64_t rows, uint64_t width)
{
    uint64_t parts = work->arguments.count = takt_divide_up(rows, CUDA_NORM_ROWS);
    takt_cuda_take(work, 0, parts * width, sizeof(float));
    launch_quads(work, ENTRY_norm_weight_parts, parts, width);
    takt_cuda_launch_threads(work, ENTRY_norm_weight_join, width);
}

static void enqueue_norm_backward(takt_cuda_work *work, const takt_kernel *kernel)
{
    work->arguments.count =
        kernel->fused ? takt_divide_up(kernel->norm.width, CUDA_NORM_COLUMNS) : 0;
    takt_cuda_launch_rows(work, ENTRY_norm_backward, work->arguments.count + kernel->norm.rows,
                          kernel->norm.width);
}

/* The plain form is one row. */
static void enqueue_gating(takt_cuda_work *work, takt_cuda_entry entry, const takt_kernel *kernel)
{
    uint64_t width = takt_max(kernel->fused ? kernel->vector.width : kernel->vector.count, 1);
    work->arguments.count = width;
    launch_quads(work, entry, kernel->vector.count / width, width);
}

static void enqueue_one_tile(takt_cuda_work *work, const takt_kernel *kernel)
{
    takt_cuda_tile tile = takt_cuda_tile_of(kernel, work->arguments.operands);
    work->tiles = &tile;
    takt_cuda_enqueue_tiles(work, 1);
    work->tiles = NULL;
}

/* Each group may end in a square that is not full. */
static void enqueue_grouped(takt_cuda_work *work, const takt_kernel *kernel)
{
    uint64_t down = takt_divide_up(kernel->matmul.m, CUDA_GROUPED_SIDE);
    down = kernel->matmul.transpose_a ? down * kernel->matmul.groups : down + kernel->matmul.groups;
    takt_cuda_launch(work, ENTRY_grouped,
                     takt_size_multiply(down, takt_divide_up(kernel->matmul.n, CUDA_GROUPED_SIDE)),
                     CUDA_GROUPED_THREADS);
}

static void enqueue_route(takt_cuda_work *work, uint64_t tokens, uint64_t experts)
{
    takt_cuda_take(work, 0, experts, sizeof(uint32_t));
    takt_cuda_launch_threads(work, ENTRY_route_scores, tokens);
    takt_cuda_launch_rows(work, ENTRY_route_counts, experts, tokens);
    takt_cuda_launch_rows(work, ENTRY_route_places, experts, tokens);
}

static void enqueue_quads(takt_cuda_work *work, takt_cuda_entry entry, uint64_t rows,
                          uint64_t width)
{
    work->arguments.count = rows;
    launch_quads(work, entry, rows, width);
}

/* False for a kernel that this board lacks. */
static bool enqueue(takt_cuda_work *work, const takt_kernel *kernel)
{
#define ENQUEUE_quads enqueue_quads
#define ENQUEUE_rows takt_cuda_launch_rows
#define ENQUEUE(name, kind, shared_bytes, grid, rows, width)                                       \
    case kind:                                                                                     \
        ENQUEUE_##grid(work, ENTRY_##name, (rows), (width));                                       \
        return true;
    switch (kernel->kind) {
        TAKT_CUDA_KERNELS(ENQUEUE)
    case TAKT_KERNEL_EMBED_BACKWARD:
        work->arguments.count = takt_round_up(kernel->embed.width, (uint64_t)CUDA_WARP * CUDA_QUAD);
        launch_quads(work, ENTRY_embed_backward, kernel->embed.rows, work->arguments.count);
        return true;
    case TAKT_KERNEL_NORM_BACKWARD_WEIGHT:
        enqueue_norm_weight(work, kernel->norm.rows, kernel->norm.width);
        return true;
    case TAKT_KERNEL_NORM_BACKWARD:
        enqueue_norm_backward(work, kernel);
        return true;
    case TAKT_KERNEL_SWIGLU:
        enqueue_gating(work, ENTRY_swiglu, kernel);
        return true;
    case TAKT_KERNEL_SWIGLU_BACKWARD:
        enqueue_gating(work, ENTRY_swiglu_backward, kernel);
        return true;
    case TAKT_KERNEL_SUM_SQUARES:
    case TAKT_KERNEL_ADAMW:
        enqueue_one_tile(work, kernel);
        return true;
    case TAKT_KERNEL_CONVOLVE:
    case TAKT_KERNEL_CONVOLVE_BACKWARD:
    case TAKT_KERNEL_CONVOLVE_BACKWARD_WEIGHT:
    case TAKT_KERNEL_DECAY:
    case TAKT_KERNEL_DECAY_BACKWARD:
    case TAKT_KERNEL_DELTA:
    case TAKT_KERNEL_DELTA_BACKWARD:
        takt_cuda_enqueue_linear_attention(work);
        return true;
    case TAKT_KERNEL_CLIP:
        takt_cuda_launch(work, ENTRY_clip, 1, 1);
        return true;
    case TAKT_KERNEL_MATMUL:
        takt_cuda_enqueue_product(work);
        return true;
    case TAKT_KERNEL_GROUPED:
        enqueue_grouped(work, kernel);
        return true;
    case TAKT_KERNEL_ROUTE:
        enqueue_route(work, kernel->route.tokens, kernel->route.experts);
        return true;
    case TAKT_KERNEL_ATTENTION:
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        takt_cuda_enqueue_attention(work);
        return true;
    default:
        return false;
    }
}

bool takt_cuda_has_kernel(const takt_kernel *kernel)
{
    return enqueue(&(takt_cuda_work){.arguments.kernel = *kernel}, kernel);
}

uint64_t takt_cuda_workspace_bytes(const takt_kernel *kernel)
{
    takt_cuda_work work = {.arguments.kernel = *kernel};
    (void)enqueue(&work, kernel);
    return work.workspace_bytes;
}

takt_gpu_effort takt_gpu_effort_of(const takt_kernel *kernel, bool adds_in_place)
{
    takt_cuda_work work = {.arguments.kernel = *kernel};
    work.arguments.operands[3] = adds_in_place || kernel->kind != TAKT_KERNEL_MATMUL ? NULL : &work;
    (void)enqueue(&work, kernel);
    work.effort.bytes =
        takt_size_add(work.effort.bytes, takt_kernel_describe(kernel).traffic_bytes);
    return work.effort;
}

static takt_cuda_work work_of(takt_cuda_kernels *kernels, const takt_kernel *kernel,
                              const takt_board_call *call, takt_error *error)
{
    takt_cuda_work work = {.kernels = kernels, .arguments.kernel = *kernel, .error = error};
    memcpy(work.arguments.operands, call->operands, sizeof call->operands);
    work.arguments.numbers = call->numbers;
    work.arguments.first_sequence = call->first_sequence;
    work.arguments.row_count =
        kernel->counted ? call->operands[takt_kernel_count_operand(kernel)] : NULL;
    return work;
}

takt_status takt_cuda_kernels_enqueue_tiles(takt_cuda_kernels *kernels, const takt_kernel *kernel,
                                            const takt_board_call *call,
                                            const takt_cuda_tile *tiles, uint32_t count,
                                            takt_error *error)
{
    takt_cuda_work work = work_of(kernels, kernel, call, error);
    work.tiles = tiles;
    takt_cuda_enqueue_tiles(&work, count);
    return work.status;
}

takt_status takt_cuda_kernels_enqueue(takt_cuda_kernels *kernels, const takt_kernel *kernel,
                                      const takt_board_call *call, takt_error *error)
{
    takt_cuda_work work = work_of(kernels, kernel, call, error);
    if (!enqueue(&work, kernel)) {
        return takt_fail(error, TAKT_INVALID,
                         "the CUDA board cannot run the kernel %s; use the host board",
                         takt_kernel_name(kernel));
    }
    return work.status;
}

static cublasStatus_t open_blas(takt_cuda_kernels *kernels)
{
    cublasStatus_t result = cublasCreate(&kernels->blas);
    if (result != CUBLAS_STATUS_SUCCESS) {
        kernels->blas = NULL;
        return result;
    }
    /* In this order, since setting the stream drops the workspace. */
    result = cublasSetStream(kernels->blas, kernels->stream);
    if (result == CUBLAS_STATUS_SUCCESS) {
        result = cublasSetWorkspace(kernels->blas, kernels->blas_workspace,
                                    kernels->blas_workspace_bytes);
    }
    if (result == CUBLAS_STATUS_SUCCESS) {
        result = cublasSetMathMode(kernels->blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    }
    return result;
}

takt_status takt_cuda_kernels_open(takt_cuda_kernels *kernels, takt_error *error)
{
    kernels->blas = NULL;
    takt_status status = takt_cuda_load_entries(error);
    if (status != TAKT_OK) {
        return status;
    }
    cublasStatus_t result = open_blas(kernels);
    if (result != CUBLAS_STATUS_SUCCESS) {
        return takt_fail(error, TAKT_SYSTEM,
                         "cuBLAS cannot start: %s; check that it suits the driver, and that "
                         "--memory leaves some of the device's memory free",
                         cublasGetStatusName(result));
    }
    return TAKT_OK;
}

void takt_cuda_kernels_close(takt_cuda_kernels *kernels)
{
    if (kernels->blas) {
        (void)cublasDestroy(kernels->blas);
        kernels->blas = NULL;
    }
}
