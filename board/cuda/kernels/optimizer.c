/* The norm and the optimizer, for many tiles in one launch. Each tile has blocks of its own, so its
 * bits are those that it would have alone. */
#include "arena/size.h"
#include "board/cuda/kernels/launch.h"

static_assert(TAKT_GPU_TILES <= CUDA_MOST_TILES, "a launch has room for them");

takt_cuda_tile takt_cuda_tile_of(const takt_kernel *kernel, void *const *operands)
{
    bool updates = kernel->kind == TAKT_KERNEL_ADAMW;
    return (takt_cuda_tile){{operands[0], operands[1], operands[2], operands[3]},
                            updates ? kernel->adamw.count : kernel->vector.count,
                            updates ? kernel->adamw.keep : 0,
                            updates && kernel->adamw.decays};
}

void takt_cuda_enqueue_tiles(takt_cuda_work *work, uint32_t count)
{
    uint64_t longest = 0;
    for (uint32_t i = 0; i < count; i++) {
        longest = takt_max(longest, work->tiles[i].count);
    }
    uint64_t quads = takt_divide_up(longest, CUDA_QUAD);
    work->arguments.tile_count = count;
    if (work->arguments.kernel.kind == TAKT_KERNEL_ADAMW) {
        work->arguments.count = takt_divide_up(quads, CUDA_BLOCK);
        takt_cuda_launch_rows(work, ENTRY_adamw, count * work->arguments.count, longest);
        return;
    }
    uint64_t parts = work->arguments.count =
        takt_min(takt_divide_up(quads, CUDA_SQUARES_QUADS), CUDA_SQUARES_BLOCKS);
    takt_cuda_reserve(work, 0, (uint64_t)CUDA_MOST_TILES * parts, sizeof(double));
    takt_cuda_launch_rows(work, ENTRY_squares_parts, count * parts, longest);
    takt_cuda_launch(work, ENTRY_squares_join, count, CUDA_WARP);
}
