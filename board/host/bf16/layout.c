#include "board/host/bf16/layout.h"

#include "arena/size.h"

/* Packing a row costs about as much as this many results. The kept operand's rows cost more, since
 * no arithmetic hides the wait for them. */
enum {
    KEPT_ROW_COST = 160,
    PASSING_ROW_COST = 128
};

static size_t take(size_t *end, uint64_t floats)
{
    *end += floats;
    return *end - floats;
}

static size_t squares(size_t count)
{
    return takt_divide_up(count, SQUARE);
}

takt_bf16_matmul_layout takt_bf16_matmul_lay_out(const takt_kernel *kernel)
{
    size_t depth = squares(kernel->matmul.k);
    size_t down = squares(kernel->matmul.m);
    size_t across = squares(kernel->matmul.n);
    size_t steps = takt_divide_up(depth, takt_divide_up(depth, MOST_STEPS));
    /* Where a is not transposed, it was just computed and is near, while b is a weight. Only the
     * passing operand is fetched behind arithmetic, so that should be b. */
    bool keeps_a = down < across || (!kernel->matmul.transpose_a && down * steps <= KEPT_SQUARES);
    takt_bf16_matmul_layout layout = {
        steps, keeps_a, .most_kept = takt_min(keeps_a ? down : across, KEPT_SQUARES / steps)};
    size_t strip = steps * PACKED_FLOATS;
    layout.kept = take(&layout.floats, layout.most_kept * strip);
    layout.band = take(&layout.floats, takt_min(keeps_a ? across : down, PASSING_SQUARES) * strip);
    layout.widened = take(
        &layout.floats, takt_stored_is_plain(kernel->stored) ? 0 : WIDENED_SQUARES * SQUARE_FLOATS);
    return layout;
}

size_t takt_bf16_matmul_floats(const takt_kernel *kernel)
{
    takt_bf16_matmul_layout layout = takt_bf16_matmul_lay_out(kernel);
    size_t steps = takt_min(squares(kernel->matmul.k), MOST_STEPS);
    size_t side = squares(takt_max(kernel->matmul.m, kernel->matmul.n));
    size_t most = takt_min(side * steps, KEPT_SQUARES) + takt_min(side, PASSING_SQUARES) * steps;
    return kernel->counted ? most * PACKED_FLOATS + layout.floats - layout.widened : layout.floats;
}

takt_bf16_attention_layout takt_bf16_attention_lay_out(const takt_kernel *kernel)
{
    bool forward = kernel->kind == TAKT_KERNEL_ATTENTION;
    size_t length = takt_round_up(kernel->attention.length, SQUARE);
    takt_bf16_attention_layout layout = {
        .across = squares(kernel->attention.head_width),
        .queries = takt_min(length, forward ? AHEAD_QUERIES : BACK_QUERIES),
        .keys = takt_min(length, forward ? AHEAD_KEYS : BACK_KEYS)};
    size_t *end = &layout.floats;
    size_t like_q = layout.queries * layout.across * SQUARE;
    size_t like_k = layout.keys * layout.across * SQUARE;
    size_t strip = SQUARE * (forward ? layout.keys : layout.queries);
    layout.k = take(end, like_k / 2);
    layout.q_transposed = take(end, like_q / 2);
    layout.scores = take(end, strip);
    layout.weights = take(end, strip / 2);
    if (forward) {
        layout.v_transposed = take(end, like_k / 2);
        layout.y = take(end, like_q);
        layout.maxima = take(end, layout.queries);
        layout.sums = take(end, layout.queries);
        return layout;
    }
    layout.v = take(end, like_k / 2);
    layout.k_transposed = take(end, like_k / 2);
    layout.q = take(end, like_q / 2);
    layout.dy = take(end, like_q / 2);
    layout.dy_transposed = take(end, like_q / 2);
    layout.log_sums = take(end, layout.queries);
    layout.means = take(end, layout.queries);
    layout.dweights = take(end, strip);
    layout.dscores = take(end, strip / 2);
    layout.dscores_by_query = take(end, layout.queries * layout.keys / 2);
    layout.dq = take(end, layout.across * SQUARE_FLOATS);
    layout.dk = take(end, like_k);
    layout.dv = take(end, like_k);
    return layout;
}

/* Each thread packs its own blocks. The cut is the one with which the last thread ends first. */
takt_bf16_cut takt_bf16_cut_matmul(const takt_kernel *kernel, size_t threads)
{
    takt_bf16_matmul_layout layout = takt_bf16_matmul_lay_out(kernel);
    size_t kept = squares(layout.keeps_a ? kernel->matmul.m : kernel->matmul.n);
    size_t passing = squares(layout.keeps_a ? kernel->matmul.n : kernel->matmul.m);
    size_t fewest = takt_divide_up(kept, layout.most_kept);
    takt_bf16_cut best = {0};
    uint64_t best_cost = UINT64_MAX;
    for (size_t parts = 1; parts <= threads; parts++) {
        /* As many parts of the kept operand as fill the last round of blocks. */
        size_t kept_each = takt_divide_up(kept, takt_round_up(fewest * parts, threads) / parts);
        size_t passing_each = takt_divide_up(passing, parts);
        size_t blocks = takt_divide_up(kept, kept_each) * takt_divide_up(passing, passing_each);
        takt_bf16_cut cut = {kept_each * SQUARE, passing_each * SQUARE};
        uint64_t cost = takt_divide_up(blocks, threads) *
                        (cut.kept * (cut.passing + KEPT_ROW_COST) + cut.passing * PASSING_ROW_COST);
        if (cost < best_cost) {
            best = cut;
            best_cost = cost;
        }
    }
    return best;
}
