/* Every kernel, for the vector layer that the including file has defined. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_RUN_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_RUN_H

/* Each uses those above it. */
/* clang-format off */
#include "board/host/kernels/generic/arithmetic.h"
#include "board/host/kernels/generic/widen.h"
#include "board/host/kernels/generic/pack.h"
#include "board/host/kernels/generic/strip.h"
#include "board/host/kernels/generic/thin.h"
#include "board/host/kernels/generic/matmul.h"
#include "board/host/kernels/generic/heads.h"
#include "board/host/kernels/generic/attention.h"
#include "board/host/kernels/generic/attention_backward.h"
#include "board/host/kernels/generic/scalar.h"
#include "board/host/kernels/generic/elements.h"
#include "board/host/kernels/generic/norm.h"
#include "board/host/kernels/generic/convolve.h"
#include "board/host/kernels/generic/delta.h"
#include "board/host/kernels/generic/delta_backward.h"
#include "board/host/kernels/generic/loss.h"
#include "board/host/kernels/generic/experts.h"
#include "board/host/kernels/generic/optimizer.h"
/* clang-format on */

/* Each name in TAKT_KERNELS needs a run_ function in one of those, or the build fails. */
static void run_kernel(const takt_work *work)
{
#define RUN(kind, name)                                                                            \
    case kind:                                                                                     \
        run_##name(work);                                                                          \
        break;
    switch (work->kernel->kind) {
        TAKT_KERNELS(RUN)
    }
}

#endif
