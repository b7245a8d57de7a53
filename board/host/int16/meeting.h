/* What both passes of attention share: a band of queries meets some of a block of keys. */
#ifndef TAKT_BOARD_HOST_INT16_MEETING_H
#define TAKT_BOARD_HOST_INT16_MEETING_H

typedef struct int16_attention {
    attention_job heads;
    takt_int16_attention_layout layout;
    tiles by;
    footprint piece; /* of rows like q, each of which lies apart from the next */
} int16_attention;

static void prepare_attention(int16_attention *all, const takt_work *work, tiles by)
{
    all->heads = attention_job_of(work);
    all->layout = takt_int16_attention_lay_out(work->kernel);
    all->by = by;
    find_footprint(&all->piece, &(factor){{work->operands[0],
                                           .row_bytes = all->heads.query_stride * sizeof(float)},
                                          PANEL_LINES,
                                          .terms = all->heads.width});
}

typedef struct meeting {
    const attention_job *job;
    const takt_int16_attention_layout *layout;
    const tiles *by;
    const footprint *piece;
    uint8_t *workspace;
    takt_reach reach;
    size_t block, block_keys;
    size_t query, rows;
    size_t key, keys; /* those of the block that the band sees, from the start of a panel */
    size_t columns_key, columns_keys; /* the same, as layout->columns holds them */
} meeting;

static meeting meeting_of(const int16_attention *all, uint32_t worker, size_t sequence)
{
    const takt_work *work = all->heads.work;
    return (meeting){&all->heads,
                     &all->layout,
                     &all->by,
                     &all->piece,
                     (uint8_t *)work->workspace + worker * all->layout.bytes,
                     .reach = takt_work_reach(work, sequence)};
}

INLINE void *place_of(const meeting *at, size_t offset)
{
    return at->workspace + offset;
}

INLINE float *operand_at(const meeting *at, int operand, size_t offset)
{
    return (float *)at->job->work->operands[operand] + offset;
}

INLINE void enter_block(meeting *at, size_t block)
{
    at->block = block;
    at->block_keys = takt_min(BLOCK_KEYS, at->job->length - block);
    at->columns_keys = 0;
}

/* False if neither this band nor a later one sees a key of the block. */
INLINE bool enter_band(meeting *at, size_t query)
{
    at->query = query;
    at->rows = takt_min(BAND_LINES, at->job->length - query);
    at->key = takt_max(at->block, takt_first_key(at->reach, query) / PANEL_LINES * PANEL_LINES);
    at->keys = takt_excess(takt_min(at->block + at->block_keys, query + at->rows), at->key);
    return at->keys > 0;
}

INLINE bool is_first_block(const meeting *at)
{
    return takt_first_key(at->reach, at->query) >= at->block;
}

/* True once for each range of keys, whose quantised columns then serve all bands that see it. */
INLINE bool needs_columns(meeting *at)
{
    bool is_new = at->columns_key != at->key || at->columns_keys != at->keys;
    at->columns_key = at->key;
    at->columns_keys = at->keys;
    return is_new;
}

/* Floats of [rows, columns], as a factor with a line for each row, or with `down` for each column.
 */
INLINE factor floats_as(const float *first, size_t stride, size_t rows, size_t columns, bool down)
{
    return (factor){{(const uint8_t *)first, .row_bytes = stride * sizeof(float)},
                    down ? columns : rows,
                    down ? rows : columns,
                    .down = down};
}

/* These two are for factors of one run. */

static void make_panels(const meeting *at, size_t offset, factor of)
{
    for (size_t line = 0; line < of.lines; line += PANEL_LINES) {
        quantise_panel(place_of(at, offset + takt_quantised_b_bytes(line, of.terms)), &of, line, 0,
                       place_of(at, 0));
    }
}

static void make_bands(const meeting *at, size_t offset, factor of)
{
    takt_int16_band *bands = place_of(at, offset);
    for (size_t line = 0; line < of.lines; line += PANEL_LINES) {
        quantise_rows(&bands[line / BAND_LINES], line % BAND_LINES, &of, line, 0, place_of(at, 0));
    }
}

/* The rows that come before any that sees this key, in whole tiles. */
INLINE size_t blind_rows(const meeting *at, size_t key)
{
    return takt_excess(key, at->query) / STRIP_ROWS * STRIP_ROWS;
}

/* A band like q times the panel like k that starts at `key`, but for the blind rows. The first
 * three panels each fetch a piece of two bands like q. */
static void multiply_by_keys(const meeting *at, float *scores, size_t stride, size_t band,
                             size_t panels, size_t key, const float *soon, const float *also)
{
    size_t row = key - at->key;
    size_t ahead = row * at->job->query_stride * sizeof(float);
    size_t count = row < BAND_LINES ? at->piece->count : 0;
    size_t blind = blind_rows(at, key);
    size_t width = at->job->width;
    multiply_sweep(
        &(sweep){.band = place_of(at, band),
                 .panel = place_of(at, panels + takt_quantised_b_bytes(key - at->block, width)),
                 .first_row = blind,
                 .rows = takt_round_up(at->rows, SHORT_ROWS) - blind,
                 .columns = PANEL_LINES,
                 .pairs = takt_run_depth(width) / 2,
                 .c = scores + blind * stride,
                 .stride = stride,
                 .ahead = {{(uintptr_t)soon + ahead, at->piece->offsets, count},
                           {(uintptr_t)also + ahead, at->piece->offsets, count}}},
        at->by);
}

/* Whether all queries of the band see these keys, and their scores are final. */
INLINE bool is_clear(const meeting *at, size_t key, size_t count)
{
    return at->job->cap == 0 && key + count <= at->query + 1 &&
           takt_first_key(at->reach, at->query + at->rows - 1) <= key;
}

/* Caps one row's scores for `count` keys from `key` on, and hides those that it does not see. */
INLINE void finish_scores(const meeting *at, float *scores, size_t row, size_t key, size_t count)
{
    float cap = at->job->cap;
    size_t hidden = takt_min(takt_excess(takt_first_key(at->reach, at->query + row), key), count);
    size_t visible = takt_min(takt_excess(at->query + row + 1, key), count);
    for (size_t i = cap != 0 || hidden > 0 ? 0 : visible / LANES * LANES; i < count; i += LANES) {
        vec score = cap != 0 ? vec_tanh(vec_load(scores + i) / cap) * cap : vec_load(scores + i);
        vec_ints place = (vec_ints)vec_lane_numbers() + (int32_t)i;
        vec_bits seen = (vec_bits)((place >= (int32_t)hidden) & (place < (int32_t)visible));
        vec_store(scores + i, vec_select(seen, score, vec_splat(-INFINITY)));
    }
}

/* A piece of the weights for the keys, in rows of SCORE_STRIDE with zeros to whole panels. */
static void quantise_weights(const meeting *at, const float *weights, size_t row)
{
    factor all = floats_as(weights, SCORE_STRIDE, at->rows, takt_run_depth(at->keys), false);
    quantise_rows(place_of(at, at->layout->weights), row, &all, row, 0, place_of(at, 0));
}

/* Those times layout->columns, into rows like y. Later blocks add. */
static void weigh_keys(const meeting *at, float *rows)
{
    const attention_job *job = at->job;
    size_t depth = takt_run_depth(at->keys);
    for (size_t column = 0; column < job->width; column += PANEL_LINES) {
        multiply_sweep(&(sweep){.band = place_of(at, at->layout->weights),
                                .panel = place_of(at, at->layout->columns +
                                                          takt_quantised_b_bytes(column, depth)),
                                .rows = at->rows,
                                .columns = takt_min(PANEL_LINES, job->width - column),
                                .pairs = depth / 2,
                                .c = rows + column,
                                .addend = is_first_block(at) ? NULL : rows + column,
                                .stride = job->query_stride},
                       at->by);
    }
}

#endif
