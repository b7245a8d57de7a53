/* What the C that launches the device's functions and the CUDA that defines them agree on. */
#ifndef TAKT_BOARD_CUDA_KERNELS_ENTRIES_H
#define TAKT_BOARD_CUDA_KERNELS_ENTRIES_H

#include "board/kernel.h"

enum {
    CUDA_WARP = 32,
    CUDA_BLOCK = 256,       /* the most threads in a block */
    CUDA_QUAD = 4,          /* floats in one vector access */
    CUDA_OCTET = 8,         /* bf16 values in one */
    CUDA_REDUCE_BYTES = 64, /* of shared memory, for a sum over a block */
    CUDA_NORM_ROWS = 16,    /* in one partial sum of a norm weight's gradient */
    CUDA_NORM_COLUMNS = 32, /* of that gradient in one block, in the fused form */
    CUDA_QUADS_BYTES = CUDA_BLOCK * CUDA_QUAD * 4, /* of shared memory, for a quad a thread */
    CUDA_SQUARES_QUADS = 4 * CUDA_BLOCK,           /* in a partial sum, */
    CUDA_SQUARES_BLOCKS = 1024,                    /* of which a tile has at most so many */
    CUDA_MOST_TILES = 64,
    CUDA_DELTA_LANES = 8, /* share one row of attention's output */

    /* A block of a grouped product makes a square of this side, from as many terms at a time. */
    CUDA_GROUPED_SIDE = 64,
    CUDA_GROUPED_THREADS = 128,
    CUDA_GROUPED_BYTES = 2 * 4 * CUDA_GROUPED_SIDE * (CUDA_GROUPED_SIDE + CUDA_QUAD),

    /* Linear attention. */
    CUDA_CONVOLVE_ROWS = 64, /* in one partial sum of a tap's gradient */
    CUDA_DELTA_TEAM = 8,     /* lanes that share a column or a row of a state */
    CUDA_DELTA_THREADS = 64,
    CUDA_DELTA_BYTES = TAKT_DELTA_CHUNK * CUDA_DELTA_THREADS * CUDA_QUAD * 4,

    /* Attention in fp32: a block meets this many positions with as many others, a slab of the
     * head's width at a time. */
    CUDA_PLAIN_ROWS = 32,
    CUDA_PLAIN_SLAB = 64,
    CUDA_PLAIN_THREADS = 64,
    CUDA_PLAIN_BYTES = 4 * CUDA_PLAIN_ROWS * (2 * CUDA_PLAIN_SLAB + CUDA_PLAIN_ROWS + 12),

    /* Attention on tensor cores, with heads padded to the narrow or the wide width. */
    CUDA_FLASH_ROWS = 64,
    CUDA_FLASH_THREADS = 128,
    CUDA_FLASH_NARROW = 64,
    CUDA_FLASH_WIDE = TAKT_FUSED_HEAD_WIDTH,
    CUDA_FLASH_NARROW_BYTES = 55 << 10,
    CUDA_FLASH_WIDE_BYTES = 69 << 10
};

/* Where attention finds its inputs in bf16, and each row's log_sum and sum of y dy. */
enum {
    CUDA_SCRATCH_Q,
    CUDA_SCRATCH_K,
    CUDA_SCRATCH_V,
    CUDA_SCRATCH_DY,
    CUDA_SCRATCH_ROWS,
    CUDA_SCRATCH_COUNT
};

/* And what the delta rule keeps; delta.cu says what each is. */
enum {
    CUDA_DELTA_UNITS,
    CUDA_DELTA_RESTS,
    CUDA_DELTA_DSTATES,
    CUDA_DELTA_SHARES
};

/* The one argument of an entry. */
typedef struct takt_cuda_arguments {
    void *operands[TAKT_KERNEL_OPERANDS];
    void *scratch[CUDA_SCRATCH_COUNT]; /* parts of the workspace */
    takt_kernel kernel;
    const takt_step_numbers *numbers;
    uint64_t first_sequence;
    uint64_t count;                      /* an entry that reads it says of what */
    const uint32_t *row_count;           /* of a counted kernel; else null */
    uint32_t pitches[CUDA_SCRATCH_ROWS]; /* of attention's inputs, from one position to the next */
    uint32_t tile_count;                 /* if not 0, this is the start of what follows */
} takt_cuda_arguments;

/* What differs between the tiles of the norm, or of the optimizer. */
typedef struct takt_cuda_tile {
    void *operands[4];
    uint64_t count;
    float keep;
    bool decays;
} takt_cuda_tile;

typedef struct takt_cuda_tile_arguments {
    takt_cuda_arguments common;
    takt_cuda_tile tiles[CUDA_MOST_TILES];
} takt_cuda_tile_arguments;

/* Kernels that are one launch: the entry, its kind, its bytes of shared memory, and its grid over
 * so many rows of such a width. `quads` gives a thread to each quad, and the rows in `count`;
 * `rows` gives a block to each row. */
#define TAKT_CUDA_KERNELS(ROW)                                                                     \
    ROW(zero, TAKT_KERNEL_ZERO, 0, quads, 1, kernel->vector.count)                                 \
    ROW(copy, TAKT_KERNEL_COPY, 0, quads, 1, kernel->vector.count)                                 \
    ROW(widen, TAKT_KERNEL_WIDEN, 0, quads, 1, kernel->vector.count)                               \
    ROW(scale, TAKT_KERNEL_SCALE, 0, quads, 1, kernel->scale.count)                                \
    ROW(add, TAKT_KERNEL_ADD, 0, quads, 1, kernel->vector.count)                                   \
    ROW(gather, TAKT_KERNEL_GATHER, 0, quads,                                                      \
        (uint64_t)kernel->gather.rows * kernel->gather.columns, kernel->gather.width)              \
    ROW(rotary, TAKT_KERNEL_ROTARY, 0, quads,                                                      \
        takt_size_multiply((uint64_t)kernel->rotary.sequences * kernel->rotary.length,             \
                           kernel->rotary.heads),                                                  \
        (kernel->rotary.head_width - kernel->rotary.still_width) / 2)                              \
    ROW(dropout, TAKT_KERNEL_DROPOUT, 0, quads,                                                    \
        (uint64_t)kernel->dropout.sequences * kernel->dropout.length, kernel->dropout.width)       \
    ROW(embed, TAKT_KERNEL_EMBED, 0, quads, kernel->embed.rows, kernel->embed.width)               \
    ROW(norm, TAKT_KERNEL_NORM, CUDA_REDUCE_BYTES, rows, kernel->norm.rows, kernel->norm.width)    \
    ROW(loss_fold, TAKT_KERNEL_LOSS_FOLD, CUDA_REDUCE_BYTES, rows, kernel->loss.rows,              \
        kernel->loss.count)                                                                        \
    ROW(loss_fade, TAKT_KERNEL_LOSS_FADE, 0, rows, kernel->loss.rows, kernel->loss.count)          \
    ROW(loss_target, TAKT_KERNEL_LOSS_TARGET, 0, rows, kernel->loss.rows, kernel->loss.count)      \
    ROW(loss_join, TAKT_KERNEL_LOSS_JOIN, 0, quads, kernel->loss.rows, 1)                          \
    ROW(loss_sum, TAKT_KERNEL_LOSS_SUM, CUDA_REDUCE_BYTES, rows, 1,                                \
        (uint64_t)CUDA_QUAD * kernel->loss.rows)                                                   \
    ROW(loss_backward, TAKT_KERNEL_LOSS_BACKWARD, 0, rows, kernel->loss.rows, kernel->loss.count)  \
    ROW(route_backward, TAKT_KERNEL_ROUTE_BACKWARD, 0, quads, kernel->route.tokens, 1)             \
    ROW(combine, TAKT_KERNEL_COMBINE, 0, quads, kernel->route.tokens, kernel->route.width)         \
    ROW(gained_swiglu, TAKT_KERNEL_GAINED_SWIGLU, 0, quads,                                        \
        (uint64_t)kernel->route.tokens * kernel->route.chosen, kernel->route.width)                \
    ROW(gained_swiglu_backward, TAKT_KERNEL_GAINED_SWIGLU_BACKWARD, CUDA_REDUCE_BYTES, rows,       \
        (uint64_t)kernel->route.tokens * kernel->route.chosen, kernel->route.width)                \
    ROW(balance, TAKT_KERNEL_BALANCE, CUDA_REDUCE_BYTES, rows, 1,                                  \
        (uint64_t)CUDA_QUAD * kernel->route.experts)                                               \
    ROW(select, TAKT_KERNEL_SELECT, CUDA_BLOCK * sizeof(uint32_t), rows, 1,                        \
        CUDA_QUAD * kernel->vector.count)

/* The other entries, which C code launches, with their bytes of shared memory. */
#define TAKT_CUDA_STAGES(ENTRY)                                                                    \
    ENTRY(add_float_parts, 0)                                                                      \
    ENTRY(add_double_parts, 0)                                                                     \
    ENTRY(stage_factor, CUDA_QUADS_BYTES)                                                          \
    ENTRY(swiglu, 0)                                                                               \
    ENTRY(swiglu_backward, 0)                                                                      \
    ENTRY(norm_backward, CUDA_QUADS_BYTES)                                                         \
    ENTRY(adamw, 0)                                                                                \
    ENTRY(embed_backward, 0)                                                                       \
    ENTRY(norm_weight_parts, 0)                                                                    \
    ENTRY(norm_weight_join, 0)                                                                     \
    ENTRY(squares_parts, CUDA_REDUCE_BYTES)                                                        \
    ENTRY(squares_join, 0)                                                                         \
    ENTRY(clip, 0)                                                                                 \
    ENTRY(grouped, CUDA_GROUPED_BYTES)                                                             \
    ENTRY(route_scores, 0)                                                                         \
    ENTRY(route_counts, CUDA_REDUCE_BYTES)                                                         \
    ENTRY(route_places, CUDA_BLOCK * sizeof(uint32_t))                                             \
    ENTRY(convolve, 0)                                                                             \
    ENTRY(convolve_slopes, 0)                                                                      \
    ENTRY(convolve_inputs, 0)                                                                      \
    ENTRY(convolve_weight_parts, 0)                                                                \
    ENTRY(convolve_weight_join, 0)                                                                 \
    ENTRY(decay, 0)                                                                                \
    ENTRY(decay_backward, 0)                                                                       \
    ENTRY(delta_units, 0)                                                                          \
    ENTRY(delta_walk, 0)                                                                           \
    ENTRY(delta_walk_back, 0)                                                                      \
    ENTRY(delta_rows, CUDA_DELTA_BYTES)                                                            \
    ENTRY(delta_units_back, 0)                                                                     \
    ENTRY(delta_gates_back, 0)                                                                     \
    ENTRY(attention_deltas, 0)                                                                     \
    ENTRY(plain_forward, CUDA_PLAIN_BYTES)                                                         \
    ENTRY(plain_queries, CUDA_PLAIN_BYTES)                                                         \
    ENTRY(plain_keys, CUDA_PLAIN_BYTES)                                                            \
    ENTRY(round_heads, 0)                                                                          \
    ENTRY(narrow_forward, CUDA_FLASH_NARROW_BYTES)                                                 \
    ENTRY(narrow_queries, CUDA_FLASH_NARROW_BYTES)                                                 \
    ENTRY(narrow_keys, CUDA_FLASH_NARROW_BYTES)                                                    \
    ENTRY(wide_forward, CUDA_FLASH_WIDE_BYTES)                                                     \
    ENTRY(wide_queries, CUDA_FLASH_WIDE_BYTES)                                                     \
    ENTRY(wide_keys, CUDA_FLASH_WIDE_BYTES)

#endif
