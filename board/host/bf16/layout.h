/* Block sizes of the kernels that use bf16 instructions, and how they lay out the workspace. */
#ifndef TAKT_BOARD_HOST_BF16_LAYOUT_H
#define TAKT_BOARD_HOST_BF16_LAYOUT_H

#include <stddef.h>

#include "takt_kernel.h"

enum {
    /* Everything is cut into squares of this side: of results, or of an operand's terms. */
    SQUARE = 32,
    SQUARE_FLOATS = SQUARE * SQUARE,
    PACKED_FLOATS = SQUARE_FLOATS / 2, /* the room that a square takes in bf16 */

    /* A product, in squares. */
    MOST_STEPS = 18,     /* along a sum: a strip of 36 KiB stays in the first-level cache */
    KEPT_SQUARES = 384,  /* of the operand that stays in the second-level cache: 768 KiB */
    PASSING_SQUARES = 4, /* across a band of the other one */
    WIDENED_SQUARES = 4, /* along the rows of a stored b, widened at a time */

    /* Attention, in positions. These fix the order of sums. */
    AHEAD_QUERIES = 512,
    AHEAD_KEYS = 128,
    BACK_QUERIES = 128,
    BACK_KEYS = 512
};

/* Each layout gives offsets into one worker's share of the workspace, and its size, in floats. */
typedef struct takt_bf16_matmul_layout {
    size_t steps;     /* the depth of a block, in squares */
    bool keeps_a;     /* which operand stays packed while the other passes */
    size_t most_kept; /* squares across it */
    size_t kept, band, widened, floats;
} takt_bf16_matmul_layout;

typedef struct takt_bf16_attention_layout {
    size_t across;        /* squares across a head */
    size_t queries, keys; /* in a block, each a multiple of SQUARE */
    size_t k, q_transposed, scores, weights;
    size_t v_transposed, y, maxima, sums; /* forward */
    size_t v, k_transposed, q, dy, dy_transposed, log_sums, means;
    size_t dweights, dscores, dscores_by_query, dq, dk, dv;
    size_t floats;
} takt_bf16_attention_layout;

takt_bf16_matmul_layout takt_bf16_matmul_lay_out(const takt_kernel *kernel);
takt_bf16_attention_layout takt_bf16_attention_lay_out(const takt_kernel *kernel);

/* Those of its layout. For a counted product, enough for that of any shorter one. */
size_t takt_bf16_matmul_floats(const takt_kernel *kernel);

/* How a product's result is cut into blocks. */
typedef struct takt_bf16_cut {
    size_t kept, passing; /* a block's sides, each a multiple of SQUARE */
} takt_bf16_cut;

takt_bf16_cut takt_bf16_cut_matmul(const takt_kernel *kernel, size_t threads);

#endif
