/* In attention's backward pass, a band of queries meets some of a block of keys. */
#ifndef TAKT_BOARD_HOST_INT16_MEETING_H
#define TAKT_BOARD_HOST_INT16_MEETING_H

typedef struct meeting {
    attendant by;
    size_t block, block_keys;
    size_t query, rows;
    size_t key, keys; /* those of the block that the band sees, from the start of a panel */
    size_t columns_key, columns_keys; /* the same, as layout->columns holds them */
} meeting;

INLINE void enter_block(meeting *at, size_t block)
{
    at->block = block;
    at->block_keys = takt_min(BLOCK_KEYS, at->by.job->length - block);
    at->columns_keys = 0;
}

/* False if neither this band nor a later one sees a key of the block. Bands start anew where a
 * block does, so they are the same however threads share the queries. */
INLINE bool enter_band(meeting *at, size_t query)
{
    size_t first_key = takt_first_key(at->by.reach, query);
    at->query = query;
    at->rows =
        takt_min(takt_min(BAND_LINES, BLOCK_KEYS - query % BLOCK_KEYS), at->by.job->length - query);
    at->key = takt_max(at->block, first_key / PANEL_LINES * PANEL_LINES);
    at->keys = takt_excess(takt_min(at->block + at->block_keys, query + at->rows), at->key);
    return at->keys > 0;
}

/* True once for each range of keys, whose quantised columns then serve all bands that see it. */
INLINE bool needs_columns(meeting *at)
{
    bool is_new = at->columns_key != at->key || at->columns_keys != at->keys;
    at->columns_key = at->key;
    at->columns_keys = at->keys;
    return is_new;
}

/* A band like q times the panel like k that starts at `key`, but for the rows that
 * come before that key. The first three panels each fetch a piece of two bands like q. */
static void multiply_by_keys(const meeting *at, float *scores, size_t stride, size_t band,
                             size_t panels, size_t key, const float *soon, const float *also)
{
    const attendant *by = &at->by;
    const footprint *piece = &by->all->of_queries;
    size_t row = key - at->key;
    size_t ahead = row * by->job->query_stride * sizeof(float);
    size_t count = row < BAND_LINES ? piece->count : 0;
    size_t blind = takt_excess(key, at->query);
    size_t width = by->job->width;
    multiply_sweep(
        &(sweep){.band = place_of(by, band),
                 .panel = place_of(by, panels + takt_quantised_b_bytes(key - at->block, width)),
                 .first_row = blind,
                 .rows = takt_round_up(at->rows, SHORT_ROWS) - blind,
                 .columns = PANEL_LINES,
                 .pairs = takt_run_depth(width) / 2,
                 .c = scores + blind * stride,
                 .stride = stride,
                 .ahead = {{(uintptr_t)soon + ahead, piece->offsets, count},
                           {(uintptr_t)also + ahead, piece->offsets, count}}},
        &by->all->by);
}

/* Caps the scores of the panel that starts at `key`, and hides those that a query does not see. */
static void finish_scores(const meeting *at, float *scores, size_t key)
{
    const float cap = at->by.job->cap;
    const takt_reach reach = at->by.reach;
    bool is_in_reach = cap == 0 && takt_first_key(reach, at->query + at->rows - 1) <= key;
    size_t end =
        is_in_reach ? takt_min(takt_excess(key + PANEL_LINES, at->query), at->rows) : at->rows;
    for (size_t row = takt_excess(key, at->query); row < end; row++) {
        size_t hidden =
            takt_min(takt_excess(takt_first_key(reach, at->query + row), key), PANEL_LINES);
        size_t visible = takt_min(at->query + row + 1 - key, PANEL_LINES);
        for (size_t i = 0; i < PANEL_LINES; i += LANES) {
            float *own = scores + row * PANEL_LINES + i;
            vec score = cap != 0 ? vec_tanh(vec_load(own) / cap) * cap : vec_load(own);
            vec_ints place = (vec_ints)vec_lane_numbers() + (int32_t)i;
            vec_bits seen = (vec_bits)((place >= (int32_t)hidden) & (place < (int32_t)visible));
            vec_store(own, vec_select(seen, score, vec_splat(-INFINITY)));
        }
    }
}

/* The scores' gradients, in rows of SCORE_STRIDE with zeros to whole panels, times layout->columns,
 * into rows like q. Later blocks add. */
static void weigh_keys(const meeting *at, float *rows, const float *dscores)
{
    const attendant *by = &at->by;
    const attention_job *job = by->job;
    size_t depth = takt_run_depth(at->keys);
    bool begins = takt_first_key(by->reach, at->query) >= at->block;
    make_bands(by, by->layout->weights, floats_as(dscores, SCORE_STRIDE, at->rows, depth, false));
    for (size_t column = 0; column < job->width; column += PANEL_LINES) {
        multiply_sweep(&(sweep){.band = place_of(by, by->layout->weights),
                                .panel = place_of(by, by->layout->columns +
                                                          takt_quantised_b_bytes(column, depth)),
                                .rows = at->rows,
                                .columns = takt_min(PANEL_LINES, job->width - column),
                                .pairs = depth / 2,
                                .c = rows + column,
                                .addend = begins ? NULL : rows + column,
                                .stride = job->query_stride},
                       &by->all->by);
    }
}

#endif
