/* Block sizes, and how kernels lay out the workspace. None of it depends on the instruction set. */
#ifndef TAKT_BOARD_HOST_KERNELS_LAYOUT_H
#define TAKT_BOARD_HOST_KERNELS_LAYOUT_H

#include <stddef.h>

#include "takt_kernel.h"

/* These fix the order of sums: changing one changes the bits of every run. */
enum {
    SUM_LANES = 16,        /* a sum along a row keeps this many partial sums */
    TILE_ROWS = 6,         /* of a product, held in registers */
    DEPTH_BLOCK = 256,     /* terms that are summed from zero before they join the result */
    FORWARD_BLOCK = 256,   /* queries, and keys, that attention takes at a time */
    BACKWARD_QUERIES = 64, /* and the same for its backward pass */
    BACKWARD_KEYS = 128,
    FLOAT_TERMS = 512,    /* of a long row, summed as floats before they join a double */
    SQUARES_CHUNK = 16384 /* squares in one partial result */
};

/* These only bound the workspace. */
enum {
    MAX_TILE_COLUMNS = 64,
    MAX_BLOCK_COLUMNS = 512,
    BAND_ROWS = 8 * TILE_ROWS, /* of a transposed left operand, packed at a time */
    WIDENED_FLOATS =
        4096 /* of a stored right operand, widened at a time: half a first-level cache */
};

/* Each layout gives offsets into one worker's share of the workspace, and its size, in floats. */
typedef struct takt_matmul_layout {
    size_t panels, band, widened, floats;
} takt_matmul_layout;

typedef struct takt_attention_layout {
    size_t keys_transposed, scores;
    size_t values, maxima, sums;                          /* forward */
    size_t values_transposed, keys, queries, dy, dscores; /* backward */
    size_t score_stride, floats;
} takt_attention_layout;

/* The matrices of one chunk of the delta rule, as generic/delta.h names them. Those with a D in
 * front are gradients, which only the backward pass has. */
enum {
    DELTA_Q,
    DELTA_K,
    DELTA_OLD_Q,
    DELTA_OLD_K, /* with a minus */
    DELTA_LASTING_K,
    DELTA_DQ,
    DELTA_DK,
    DELTA_DLASTING_K,
    DELTA_KEYED
};
enum {
    DELTA_R,
    DELTA_U,
    DELTA_DY,
    DELTA_DR,
    DELTA_DU,
    DELTA_VALUED
};
enum {
    DELTA_KEPT,
    DELTA_SCORES,
    DELTA_OVERLAPS,
    DELTA_DSCORES,
    DELTA_DOVERLAPS,
    DELTA_SQUARES
};

typedef struct takt_delta_layout {
    size_t keyed[DELTA_KEYED], valued[DELTA_VALUED], squares[DELTA_SQUARES];
    size_t panels, dstate;
    size_t key_stride, value_stride, floats;
} takt_delta_layout;

takt_delta_layout takt_delta_lay_out(const takt_kernel *kernel);
takt_matmul_layout takt_matmul_lay_out(const takt_kernel *kernel);
takt_attention_layout takt_attention_lay_out(const takt_kernel *kernel);

/* For all threads together. */
uint64_t takt_fp32_workspace_bytes(const takt_kernel *kernel, uint32_t threads);

#endif
