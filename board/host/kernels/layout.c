#include "board/host/kernels/layout.h"

#include "arena/arena.h"
#include "arena/size.h"
#include "takt_features.h"

/* Takes `floats` from the end of a layout, in whole cache lines. */
static size_t take(size_t *end, uint64_t floats)
{
    size_t start = *end;
    *end += takt_round_up(floats, TAKT_CACHE_LINE / sizeof(float));
    return start;
}

static uint64_t panel_floats(uint64_t depth, uint64_t columns)
{
    return depth * takt_round_up(columns, MAX_TILE_COLUMNS);
}

takt_matmul_layout takt_matmul_lay_out(const takt_kernel *kernel)
{
    takt_matmul_layout layout = {0};
    uint64_t depth = takt_min(kernel->matmul.k, DEPTH_BLOCK);
    uint64_t columns = takt_min(kernel->matmul.n, MAX_BLOCK_COLUMNS);
    layout.panels = take(&layout.floats, panel_floats(depth, columns));
    layout.band = take(&layout.floats, kernel->matmul.transpose_a ? depth * BAND_ROWS : 0);
    layout.widened =
        take(&layout.floats, takt_stored_is_plain(kernel->stored) ? 0 : WIDENED_FLOATS);
    return layout;
}

takt_attention_layout takt_attention_lay_out(const takt_kernel *kernel)
{
    bool forward = kernel->kind == TAKT_KERNEL_ATTENTION;
    uint64_t width = kernel->attention.head_width;
    uint64_t keys = takt_min(kernel->attention.length, forward ? FORWARD_BLOCK : BACKWARD_KEYS);
    /* The extra cache line takes the mask's overshoot, and spreads rows over the cache's sets. */
    takt_attention_layout layout = {.score_stride = takt_round_up(keys, SUM_LANES) + SUM_LANES};
    size_t *end = &layout.floats;
    layout.keys_transposed = take(end, panel_floats(width, keys));
    if (forward) {
        layout.values = take(end, panel_floats(keys, width));
        layout.scores = take(end, TILE_ROWS * layout.score_stride);
        layout.maxima = take(end, keys);
        layout.sums = take(end, keys);
        return layout;
    }
    uint64_t queries = takt_min(kernel->attention.length, BACKWARD_QUERIES);
    layout.values_transposed = take(end, panel_floats(width, keys));
    layout.keys = take(end, panel_floats(keys, width));
    layout.queries = take(end, panel_floats(queries, width));
    layout.dy = take(end, panel_floats(queries, width));
    layout.scores = take(end, queries * layout.score_stride);
    layout.dscores = take(end, queries * layout.score_stride);
    return layout;
}

takt_delta_layout takt_delta_lay_out(const takt_kernel *kernel)
{
    bool forward = kernel->kind == TAKT_KERNEL_DELTA;
    uint64_t keys = kernel->delta.key_width;
    uint64_t values = kernel->delta.value_width;
    /* The extra cache line spreads a column over the cache's sets. */
    takt_delta_layout layout = {.key_stride = takt_round_up(keys, SUM_LANES) + SUM_LANES,
                                .value_stride = takt_round_up(values, SUM_LANES) + SUM_LANES};
    size_t *end = &layout.floats;
    uint64_t longest = takt_max(takt_max(keys, values), TAKT_DELTA_CHUNK);
    layout.panels = take(end, panel_floats(longest, longest));
    for (size_t i = 0; i < (forward ? DELTA_DQ : DELTA_KEYED); i++) {
        layout.keyed[i] = take(end, TAKT_DELTA_CHUNK * layout.key_stride);
    }
    for (size_t i = 0; i < (forward ? DELTA_DY : DELTA_VALUED); i++) {
        layout.valued[i] = take(end, TAKT_DELTA_CHUNK * layout.value_stride);
    }
    for (size_t i = 0; i < (forward ? DELTA_DSCORES : DELTA_SQUARES); i++) {
        layout.squares[i] = take(end, (uint64_t)TAKT_DELTA_CHUNK * TAKT_DELTA_CHUNK);
    }
    layout.dstate = take(end, forward ? 0 : keys * values);
    return layout;
}

uint64_t takt_fp32_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    switch (kernel->kind) {
    case TAKT_KERNEL_MATMUL:
        return takt_size_multiply(takt_matmul_lay_out(kernel).floats, threads * sizeof(float));
    case TAKT_KERNEL_ATTENTION:
    case TAKT_KERNEL_ATTENTION_BACKWARD:
        return takt_size_multiply(takt_attention_lay_out(kernel).floats, threads * sizeof(float));
    case TAKT_KERNEL_DELTA:
    case TAKT_KERNEL_DELTA_BACKWARD:
        return TAKT_WITH_LINEAR_ATTENTION
                   ? takt_size_multiply(takt_delta_lay_out(kernel).floats, threads * sizeof(float))
                   : 0;
    case TAKT_KERNEL_SUM_SQUARES:
        return takt_divide_up(kernel->vector.count, SQUARES_CHUNK) * sizeof(double);
    default:
        return 0;
    }
}
