/* What the planner asks about the host board. */
#include "board/board.h"
#include "board/kernel.h"

bool takt_board_has_device(void)
{
    return false;
}

void takt_board_measure_device(takt_arena *device, const takt_board_needs *needs)
{
    (void)device;
    (void)needs;
}

uint64_t takt_board_cost_ns(const takt_kernel *kernel, uint32_t threads)
{
    return takt_kernel_cost_ns(kernel, threads);
}
