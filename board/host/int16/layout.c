#include "board/host/int16/layout.h"

static size_t take(takt_int16_attention_layout *layout, uint64_t bytes)
{
    layout->bytes += bytes;
    return layout->bytes - bytes;
}

takt_int16_attention_layout takt_int16_attention_lay_out(const takt_kernel *kernel)
{
    uint64_t width = kernel->attention.head_width;
    uint64_t row_bytes = takt_run_depth(width) * sizeof(float);
    takt_int16_attention_layout layout = {.bytes = sizeof(takt_int16_scratch)};
    if (kernel->kind == TAKT_KERNEL_ATTENTION) {
        layout.keys = take(&layout, takt_quantised_a_bytes(BLOCK_KEYS, width));
        layout.values = take(&layout, takt_quantised_a_bytes(width, BLOCK_KEYS));
        layout.scores = take(&layout, sizeof(float) * BLOCK_KEYS * PANEL_LINES);
        layout.panel = take(&layout, takt_panel_bytes(BLOCK_KEYS));
        layout.selves = take(&layout, (BLOCK_KEYS / DEPTH_STEP + 1) * row_bytes);
        layout.running_bytes =
            sizeof(takt_int16_running) + takt_panel_bytes(width) + PANEL_LINES * row_bytes;
        layout.most_panels = RUNNING_COLUMNS / takt_run_depth(width);
        layout.running = take(&layout, layout.most_panels * layout.running_bytes);
        return layout;
    }
    layout.keys = take(&layout, takt_quantised_b_bytes(BLOCK_KEYS, width));
    layout.values = take(&layout, takt_quantised_b_bytes(BLOCK_KEYS, width));
    layout.columns = take(&layout, takt_quantised_b_bytes(width, BLOCK_KEYS));
    layout.queries = take(&layout, sizeof(takt_int16_band));
    layout.dy = take(&layout, sizeof(takt_int16_band));
    layout.queries_down = take(&layout, takt_quantised_a_bytes(width, BAND_LINES));
    layout.dy_down = take(&layout, takt_quantised_a_bytes(width, BAND_LINES));
    layout.scores = take(&layout, sizeof(float) * BAND_LINES * PANEL_LINES);
    layout.dscores = take(&layout, sizeof(float) * BAND_LINES * SCORE_STRIDE);
    layout.panel = take(&layout, takt_panel_bytes(BAND_LINES));
    layout.dpanel = take(&layout, takt_panel_bytes(BAND_LINES));
    layout.weights = take(&layout, sizeof(takt_int16_band));
    layout.dk = take(&layout, BLOCK_KEYS * row_bytes);
    layout.dv = take(&layout, BLOCK_KEYS * row_bytes);
    return layout;
}

uint64_t takt_int16_share_bytes(const takt_kernel *kernel)
{
    if (kernel->kind == TAKT_KERNEL_QUANTISE) {
        return sizeof(takt_int16_scratch);
    }
    if (kernel->kind != TAKT_KERNEL_MATMUL) {
        return takt_int16_attention_lay_out(kernel).bytes;
    }
    uint64_t k = kernel->matmul.k;
    uint64_t panels = takt_divide_up(kernel->matmul.n, PANEL_LINES) * takt_divide_up(k, RUN_TERMS);
    return sizeof(takt_int16_share) +
           (kernel->matmul.quantised_b ? 0 : takt_min(panels, BLOCK_PANELS) * takt_panel_bytes(k));
}
