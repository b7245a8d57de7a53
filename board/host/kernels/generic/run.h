/* Every kernel that uses vectors, for the vector layer that the including file has defined. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_RUN_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_RUN_H

/* Each uses those above it. */
/* clang-format off */
#include "board/host/kernels/generic/arithmetic.h"
#include "board/host/kernels/generic/pack.h"
#include "board/host/kernels/generic/strip.h"
#include "board/host/kernels/generic/matmul.h"
#include "board/host/kernels/generic/attention.h"
#include "board/host/kernels/generic/attention_backward.h"
#include "board/host/kernels/generic/elements.h"
#include "board/host/kernels/generic/norm.h"
#include "board/host/kernels/generic/loss.h"
#include "board/host/kernels/generic/optimizer.h"
/* clang-format on */

/* Threads that take columns get runs of this many, which the CPU can still stream. */
enum {
    COLUMN_STEP = 256
};

static void run_kernel(const takt_work *work)
{
    const takt_kernel *kernel = work->kernel;
    switch (kernel->kind) {
    case TAKT_KERNEL_MATMUL:
        matmul(work);
        break;
    case TAKT_KERNEL_ATTENTION:
        attention(work);
        break;
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        attention_backward(work);
        break;
    case TAKT_KERNEL_ADD:
        takt_work_share(work, add, kernel->vector.count, LINE_FLOATS);
        break;
    case TAKT_KERNEL_EMBED_BACKWARD:
        takt_work_share(work, embed_backward, kernel->embed.width, COLUMN_STEP);
        break;
    case TAKT_KERNEL_NORM:
        takt_work_share(work, norm, kernel->norm.rows, 1);
        break;
    case TAKT_KERNEL_NORM_BACKWARD:
        takt_work_share(work, norm_backward, kernel->norm.rows, 1);
        break;
    case TAKT_KERNEL_NORM_BACKWARD_WEIGHT:
        takt_work_share(work, norm_backward_weight, kernel->norm.width, COLUMN_STEP);
        break;
    case TAKT_KERNEL_ROTARY:
        takt_work_share(work, rotary, (size_t)kernel->rotary.sequences * kernel->rotary.length, 1);
        break;
    case TAKT_KERNEL_SWIGLU:
        takt_work_share(work, swiglu, kernel->vector.count, LINE_FLOATS);
        break;
    case TAKT_KERNEL_SWIGLU_BACKWARD:
        takt_work_share(work, swiglu_backward, kernel->vector.count, LINE_FLOATS);
        break;
    case TAKT_KERNEL_DROPOUT:
        takt_work_share(work, dropout, (size_t)kernel->dropout.sequences * kernel->dropout.length,
                        1);
        break;
    case TAKT_KERNEL_LOSS_FOLD:
        takt_work_share(work, loss_fold, kernel->loss.rows, 1);
        break;
    case TAKT_KERNEL_LOSS_BACKWARD:
        takt_work_share(work, loss_backward, kernel->loss.rows, 1);
        break;
    case TAKT_KERNEL_SUM_SQUARES:
        sum_squares(work);
        break;
    case TAKT_KERNEL_ADAMW:
        takt_work_share(work, adamw, kernel->adamw.count, LINE_FLOATS);
        break;
    default:
        assert(false); /* takt_kernel_uses accepts no other kind */
    }
}

#endif
