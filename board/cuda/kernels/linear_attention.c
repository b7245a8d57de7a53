/* The launches of convolve.cu and delta.cu. */
#include "arena/size.h"
#include "board/cuda/kernels/launch.h"

static void enqueue_convolve(takt_cuda_work *work, const takt_kernel *kernel)
{
    uint64_t rows = (uint64_t)kernel->convolve.sequences * kernel->convolve.length;
    uint64_t width = kernel->convolve.width;
    uint64_t elements = takt_size_multiply(rows, width);
    if (kernel->kind == TAKT_KERNEL_CONVOLVE) {
        takt_cuda_launch_threads(work, ENTRY_convolve, elements);
    } else if (kernel->kind == TAKT_KERNEL_CONVOLVE_BACKWARD) {
        takt_cuda_launch_threads(work, ENTRY_convolve_slopes, elements);
        takt_cuda_launch_threads(work, ENTRY_convolve_inputs, elements);
    } else {
        work->arguments.count = takt_divide_up(rows, CUDA_CONVOLVE_ROWS);
        uint64_t parts = takt_size_multiply(work->arguments.count, width);
        takt_cuda_take(work, 0, parts, kernel->convolve.taps * sizeof(float));
        takt_cuda_launch_threads(work, ENTRY_convolve_weight_parts, parts);
        takt_cuda_launch_threads(work, ENTRY_convolve_weight_join, width * kernel->convolve.taps);
    }
}

static void launch_teams(takt_cuda_work *work, takt_cuda_entry entry, uint64_t teams)
{
    takt_cuda_launch(work, entry, takt_divide_up(teams, CUDA_DELTA_THREADS / CUDA_DELTA_TEAM),
                     CUDA_DELTA_THREADS);
}

static void enqueue_delta(takt_cuda_work *work, const takt_kernel *kernel, uint64_t rows,
                          uint64_t gates)
{
    uint64_t key_width = kernel->delta.key_width;
    uint64_t value_width = kernel->delta.value_width;
    uint64_t heads = (uint64_t)kernel->delta.sequences * kernel->delta.heads;
    uint64_t units = takt_size_multiply(rows, (uint64_t)2 * kernel->delta.key_heads);
    uint64_t state_rows = takt_size_multiply(
        heads, takt_divide_up(kernel->delta.length, TAKT_DELTA_CHUNK) * key_width);
    bool backward = kernel->kind == TAKT_KERNEL_DELTA_BACKWARD;
    takt_cuda_take(work, CUDA_DELTA_UNITS, units, key_width * sizeof(float));
    if (backward) {
        takt_cuda_take(work, CUDA_DELTA_RESTS, gates, value_width * sizeof(float));
        takt_cuda_take(work, CUDA_DELTA_DSTATES, state_rows, value_width * sizeof(float));
        takt_cuda_take(work, CUDA_DELTA_SHARES, gates, 3 * key_width * sizeof(float));
    }
    launch_teams(work, ENTRY_delta_units, units);
    launch_teams(work, ENTRY_delta_walk, takt_size_multiply(heads, value_width));
    if (backward) {
        launch_teams(work, ENTRY_delta_walk_back, takt_size_multiply(heads, value_width));
        launch_teams(work, ENTRY_delta_rows, state_rows);
        launch_teams(work, ENTRY_delta_units_back, units);
        launch_teams(work, ENTRY_delta_gates_back, gates);
    }
}

void takt_cuda_enqueue_linear_attention(takt_cuda_work *work)
{
    const takt_kernel *kernel = &work->arguments.kernel;
    if (kernel->kind < TAKT_KERNEL_DECAY) {
        enqueue_convolve(work, kernel);
        return;
    }
    uint64_t rows = (uint64_t)kernel->delta.sequences * kernel->delta.length;
    uint64_t gates = work->arguments.count = takt_size_multiply(rows, kernel->delta.heads);
    if (kernel->kind < TAKT_KERNEL_DELTA) {
        takt_cuda_launch_threads(
            work, kernel->kind == TAKT_KERNEL_DECAY ? ENTRY_decay : ENTRY_decay_backward, gates);
    } else {
        enqueue_delta(work, kernel, rows, gates);
    }
}
