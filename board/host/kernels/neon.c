/* The fp32 kernels for NEON. */

/* GCC's early scheduling loads every row of a tile at once, and then spills sums. Before version 12
 * this pragma forgets the command line's options, hence the other two. */
#if defined(__aarch64__) && defined(__OPTIMIZE__) && !defined(__clang__)
#pragma GCC optimize("no-schedule-insns", "fp-contract=off", "no-math-errno")
#endif

#include "board/host/kernels/work.h"

#ifdef __aarch64__
#include <arm_neon.h>

#include "board/host/kernels/neon.h"

#include "board/host/kernels/generic/run.h"

void takt_work_run_neon(const takt_work *work)
{
    run_kernel(work);
}
#endif
