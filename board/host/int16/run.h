/* int16's kernels, for the vector layer that the including file has included.
 *
 * That file has also included a tile, and defined vec_dot, which gives each word the dot product of
 * two pairs. */
#ifndef TAKT_BOARD_HOST_INT16_RUN_H
#define TAKT_BOARD_HOST_INT16_RUN_H

/* Each uses those above it. */
/* clang-format off */
#include "board/host/kernels/generic/arithmetic.h"
#include "board/host/kernels/generic/widen.h"
#include "board/host/int16/factor.h"
#include "board/host/int16/edge.h"
#include "board/host/int16/quantise.h"
#include "board/host/int16/ahead.h"
#include "board/host/int16/sweep.h"
#include "board/host/int16/matmul.h"
#include "board/host/kernels/generic/heads.h"
#include "board/host/int16/head_parts.h"
#include "board/host/int16/attention.h"
#include "board/host/int16/meeting.h"
#include "board/host/int16/attention_backward.h"
/* clang-format on */

static void run_kernel(const takt_work *work, tiles by)
{
    if (work->kernel->kind == TAKT_KERNEL_QUANTISE) {
        run_quantise(work);
    } else if (work->kernel->kind == TAKT_KERNEL_ATTENTION) {
        run_attention(work, by);
    } else if (work->kernel->kind == TAKT_KERNEL_ATTENTION_BACKWARD) {
        run_attention_backward(work, by);
    } else {
        run_matmul(work, by);
    }
}

#endif
