/* The kernels that use bf16 instructions, over the AVX-512 vector layer. */
#ifndef TAKT_BOARD_HOST_BF16_RUN_H
#define TAKT_BOARD_HOST_BF16_RUN_H

/* Each uses those above it. */
/* clang-format off */
#include "board/host/kernels/avx512.h"
#include "board/host/kernels/generic/arithmetic.h"
#include "board/host/kernels/generic/widen.h"
#include "board/host/bf16/lookahead.h"
#include "board/host/bf16/pack.h"
#include "board/host/bf16/square.h"
#include "board/host/bf16/matmul.h"
#include "board/host/bf16/attention.h"
#include "board/host/bf16/attention_backward.h"
/* clang-format on */

static void run_products(const takt_work *work, bool amx)
{
    if (work->kernel->kind == TAKT_KERNEL_MATMUL) {
        matmul(work, amx);
    } else if (work->kernel->kind == TAKT_KERNEL_ATTENTION) {
        attention(work, amx);
    } else {
        attention_backward(work, amx);
    }
    _mm256_zeroupper(); /* as in stop_engine, for a thread that got no item */
}

#endif
