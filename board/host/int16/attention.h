/* Causal attention with int16 products. Each query keeps a running maximum and sum, as in fp32.
 *
 * All is transposed: a block of keys makes the bands, and each panel has a query in each lane. So
 * the softmax sums nothing across lanes, and its weights lie as the next product takes them.
 *
 * A scale for a column of the values would let later keys and other examples touch a query's
 * rounding. So each key's values have a scale of their own, which joins its weight. */
#ifndef TAKT_BOARD_HOST_INT16_ATTENTION_H
#define TAKT_BOARD_HOST_INT16_ATTENTION_H

enum {
    LARGEST_VALUE = LARGEST_NORM / 16,
    FEWEST_PANELS = 8, /* in an item, so that quantising its keys stays a small part */
    ITEMS_PER_THREAD = 4
};
static_assert(BLOCK_KEYS <= 16 * 16, "any column of values must keep the norm of a run");

enum {
    OUT,
    LOG_SUMS,
    QUERIES,
    KEYS,
    VALUES
};

/* A panel of queries meets some of a block of keys. */
typedef struct glance {
    attendant by;
    size_t block, block_keys;
    float value_scales[BLOCK_KEYS]; /* NaN for a key whose values are not finite */
    size_t head, query, queries;
    size_t key, depth; /* what the panel sees of the block, in whole DEPTH_STEPs */
    takt_int16_running *running;
    takt_int16_panel *panel;
    float *y; /* transposed */
} glance;

/* The selves of each column of the values, over the block's keys before this one. */
INLINE float *selves_before(const glance *at, size_t key)
{
    return (float *)place_of(&at->by, at->by.layout->selves) +
           key / DEPTH_STEP * takt_run_depth(at->by.job->width);
}

/* DEPTH_STEP of the block's keys, into bands with a line for each column. */
static void quantise_values(glance *at, const factor *values, size_t key)
{
    takt_int16_scratch *scratch = place_of(&at->by, 0);
    takt_int16_band *bands = place_of(&at->by, at->by.layout->values);
    runs piece = runs_of(values, key, 0, scratch->widened);
    float inverses[DEPTH_STEP];
    float terms[DEPTH_STEP * LANES];
    for (size_t line = 0; line < DEPTH_STEP; line += SUM_LANES) {
        find_scales(at->value_scales + key + line, inverses + line, later_lines(piece, false, line),
                    false, LARGEST_VALUE);
    }
    for (size_t column = 0; column < piece.depth; column += LANES) {
        for (size_t line = 0; line < DEPTH_STEP; line++) {
            vec_store(terms + line * LANES,
                      vec_load(piece.first + line * piece.stride + column) * inverses[line]);
        }
        vec_bits self = round_lanes(scratch->pairs, LANES, terms, LANES, DEPTH_STEP, vec_splat(1));
        takt_int16_band *band = &bands[column / BAND_LINES];
        transpose(band->pairs[column % BAND_LINES] + key / 2, RUN_PAIRS, scratch->pairs,
                  DEPTH_STEP / 2, LANES, LANES);
        vec_store(band->scales + column % BAND_LINES, vec_splat(1));
        vec_store(selves_before(at, key + DEPTH_STEP) + column,
                  (vec)(self + (vec_bits)vec_load(selves_before(at, key) + column)));
    }
}

static void enter_keys(glance *at, size_t kv_head, size_t block, size_t end)
{
    const attention_job *job = at->by.job;
    size_t from = key_at(job, kv_head, block);
    at->block = block;
    at->block_keys = takt_min(BLOCK_KEYS, end - block);
    factor rows = floats_as(operand_at(&at->by, KEYS, from), job->key_stride, at->block_keys,
                            job->width, false);
    make_bands(&at->by, at->by.layout->keys, rows);
    rows.matrix.bytes = (const void *)operand_at(&at->by, VALUES, from);
    memset(selves_before(at, 0), 0, takt_run_depth(job->width) * sizeof(float));
    for (size_t key = 0; key < at->block_keys; key += DEPTH_STEP) {
        quantise_values(at, &rows, key);
    }
}

/* Into [depth, PANEL_LINES]. The first sweep fetches `ahead`. */
static void score_keys(const glance *at, float *scores, const stream *ahead)
{
    const takt_int16_band *bands = place_of(&at->by, at->by.layout->keys);
    size_t first = at->key - at->block;
    size_t end = takt_min(first + at->depth, takt_round_up(at->block_keys, SHORT_ROWS));
    sweep part = {.panel = at->panel,
                  .columns = PANEL_LINES,
                  .pairs = takt_run_depth(at->by.job->width) / 2,
                  .stride = PANEL_LINES,
                  .ahead = {ahead[0], ahead[1]}};
    for (size_t row = first; row < end; row += part.rows) {
        part.band = &bands[row / BAND_LINES];
        part.first_row = row % BAND_LINES;
        part.rows = takt_min(BAND_LINES - part.first_row, end - row);
        part.c = scores + (row - first) * PANEL_LINES;
        multiply_sweep(&part, &at->by.all->by);
        part.ahead[0] = part.ahead[1] = (stream){0};
    }
}

/* Caps the scores, and hides those that a query does not see. */
static void finish_keys(const glance *at, float *scores)
{
    float cap = at->by.job->cap;
    for (size_t i = 0; cap != 0 && i < at->depth * PANEL_LINES; i += LANES) {
        vec_store(scores + i, vec_tanh(vec_load(scores + i) / cap) * cap);
    }
    size_t last = at->query + at->queries - 1;
    size_t clear = takt_excess(takt_first_key(at->by.reach, last), at->key);
    size_t clear_end = takt_min(takt_excess(at->query, at->key), at->depth);
    if (clear == 0 && clear_end == at->depth) {
        return;
    }
    for (size_t line = 0; line < PANEL_LINES; line += LANES) {
        vec_ints firsts;
        vec_ints lasts;
        for (size_t i = 0; i < LANES; i++) {
            size_t query = takt_min(at->query + line + i, last);
            firsts[i] = (int32_t)takt_excess(takt_first_key(at->by.reach, query), at->key);
            lasts[i] = (int32_t)takt_min(query - at->key, at->depth);
        }
        for (size_t row = 0; row < at->depth; row++) {
            row = row == clear ? takt_max(row, takt_min(clear_end, at->depth - 1)) : row;
            float *score = scores + row * PANEL_LINES + line;
            vec_bits seen = (vec_bits)((firsts <= (int32_t)row) & (lasts >= (int32_t)row));
            vec_store(score, vec_select(seen, vec_load(score), vec_splat(-INFINITY)));
        }
    }
}

/* Turns the scores into a panel of weights times the values' scales, and brings y and the running
 * figures to the new maxima. Those count in doublings. */
static void fold_scores(const glance *at, float *restrict scores, bool begins)
{
    const size_t depth = at->depth;
    const float *value_scales = at->value_scales + (at->key - at->block);
    const vec doublings = vec_splat(at->by.all->doublings);
    for (size_t line = 0; line < PANEL_LINES; line += LANES) {
        float *column = scores + line;
        vec most[4];
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            most[i] = vec_splat(-FLT_MAX);
        }
        for (size_t row = 0; row < depth; row += 4) {
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                most[i] = vec_max(vec_load(column + (row + i) * PANEL_LINES), most[i]);
            }
        }
        vec before = begins ? vec_splat(-FLT_MAX) : vec_load(at->running->maxima + line);
        vec maximum = vec_max(
            vec_max(vec_max(most[0], most[1]), vec_max(most[2], most[3])) * doublings, before);
        vec sum = {0};
        extent weights = {0};
#pragma GCC unroll 4
        for (size_t row = 0; row < depth; row++) {
            float *score = column + row * PANEL_LINES;
            vec weight = vec_weight(vec_fma(vec_load(score), doublings, -maximum));
            sum += weight;
            weight *= value_scales[row];
            extend(&weights, weight);
            vec_store(score, weight);
        }
        round_weights(place_of(&at->by, at->by.layout->panel), line, column, PANEL_LINES, depth,
                      weights);
        if (!begins) {
            vec shrink = vec_weight(before - maximum);
            sum = vec_fma(vec_load(at->running->sums + line), shrink, sum);
            for (size_t row = 0, rows = at->by.job->width; row < rows; row++) {
                float *y = at->y + row * PANEL_LINES + line;
                vec_store(y, vec_load(y) * shrink);
            }
        }
        vec_store(at->running->maxima + line, maximum);
        vec_store(at->running->sums + line, sum);
    }
}

static void weigh_values(const glance *at, bool begins, const stream *ahead)
{
    takt_int16_band *band = place_of(&at->by, at->by.layout->values);
    size_t first = at->key - at->block;
    size_t width = takt_round_up(at->by.job->width, SHORT_ROWS);
    for (size_t row = 0; row < width; row += BAND_LINES, band++) {
        size_t rows = takt_min(BAND_LINES, width - row);
        for (size_t i = 0; i < rows; i += LANES) {
            vec_store(band->selves + i,
                      (vec)((vec_bits)vec_load(selves_before(at, first + at->depth) + row + i) -
                            (vec_bits)vec_load(selves_before(at, first) + row + i)));
        }
        float *y = at->y + row * PANEL_LINES;
        multiply_sweep(&(sweep){.band = band,
                                .panel = place_of(&at->by, at->by.layout->panel),
                                .first_pair = first / 2,
                                .rows = rows,
                                .columns = PANEL_LINES,
                                .pairs = at->depth / 2,
                                .c = y,
                                .addend = begins ? NULL : y,
                                .stride = PANEL_LINES,
                                .ahead = {ahead[0], ahead[1]}},
                       &at->by.all->by);
    }
}

static void finish_queries(const glance *at)
{
    const attention_job *job = at->by.job;
    float *log_sums = operand_at(&at->by, LOG_SUMS, at->head * job->length + at->query);
    for (size_t line = 0; line < at->queries; line += LANES) {
        vec sum = vec_load(at->running->sums + line);
        vec share = 1 / sum;
        for (size_t row = 0, rows = job->width; row < rows; row++) {
            float *y = at->y + row * PANEL_LINES + line;
            vec_store(y, vec_load(y) * share);
        }
        vec_store_some(
            log_sums + line,
            vec_fma(vec_load(at->running->maxima + line), vec_splat((float)M_LN2), vec_log(sum)),
            at->queries - line);
    }
    store_transposed(&at->by, operand_at(&at->by, OUT, query_at(job, at->head, at->query)),
                     job->query_stride, at->queries, at->y);
}

/* A key-value head's panels go by position, and then by the query heads that share it. */
INLINE size_t panel_offset(const attention_job *job, size_t kv_head, size_t panel)
{
    return query_at(job, kv_head * job->group + panel % job->group,
                    takt_min(panel / job->group * PANEL_LINES, job->length - 1));
}

/* The item's panel number `slot`. */
static void attend_panel(glance *at, size_t kv_head, size_t panel, size_t slot)
{
    const attendant *by = &at->by;
    const attention_job *job = by->job;
    at->head = kv_head * job->group + panel % job->group;
    at->query = panel / job->group * PANEL_LINES;
    at->queries = takt_min(PANEL_LINES, job->length - at->query);
    size_t first_key = takt_first_key(by->reach, at->query);
    size_t block_end = at->block + at->block_keys;
    at->key = takt_max(at->block, first_key / DEPTH_STEP * DEPTH_STEP);
    at->depth = takt_run_depth(takt_excess(takt_min(block_end, at->query + at->queries), at->key));
    if (at->depth == 0) {
        return;
    }
    size_t own = by->layout->running + slot * by->layout->running_bytes;
    at->running = place_of(by, own);
    at->panel = place_of(by, own + sizeof *at->running);
    at->y = place_of(by, own + sizeof *at->running + takt_panel_bytes(job->width));
    bool begins = first_key >= at->block;
    bool ends = at->query < block_end;
    size_t offset = panel_offset(job, kv_head, panel);
    stream rows[FETCH_STREAMS] = {0};
    stream keys[FETCH_STREAMS] = {0};
    if (begins) {
        make_panels(by, own + sizeof *at->running,
                    floats_as(operand_at(by, QUERIES, offset), job->query_stride, at->queries,
                              job->width, false));
        rows[0] = piece_at(operand_at(by, QUERIES, panel_offset(job, kv_head, panel + 1)),
                           &by->all->of_queries);
    }
    size_t soon = block_end + slot % (BLOCK_KEYS / PANEL_LINES) * PANEL_LINES;
    if (ends) {
        rows[1] = piece_at(operand_at(by, OUT, offset), &by->all->of_queries);
    } else if (soon < job->length) {
        keys[0] = piece_at(operand_at(by, KEYS, key_at(job, kv_head, soon)), &by->all->of_keys);
        keys[1] = piece_at(operand_at(by, VALUES, key_at(job, kv_head, soon)), &by->all->of_keys);
    }
    float *scores = place_of(by, by->layout->scores);
    score_keys(at, scores, rows);
    finish_keys(at, scores);
    fold_scores(at, scores, begins);
    weigh_values(at, begins, keys);
    if (ends) {
        finish_queries(at);
    }
}

/* Some panels of one key-value head. The longest items come first, so threads finish together. */
static void attend(const void *context, uint32_t item, uint32_t worker)
{
    const int16_attention *all = context;
    const attention_job *job = &all->heads;
    size_t groups = job->sequences * job->kv_heads;
    size_t kv_head = item % groups;
    size_t end =
        takt_divide_up(job->length, PANEL_LINES) * job->group - item / groups * all->panels_each;
    size_t first = takt_excess(end, all->panels_each);
    glance at = {.by = attendant_of(all, worker, kv_head)};
    size_t first_key = takt_first_key(at.by.reach, first / job->group * PANEL_LINES);
    size_t end_key = takt_min(takt_divide_up(end, job->group) * PANEL_LINES, job->length);
    for (size_t block = first_key / BLOCK_KEYS * BLOCK_KEYS; block < end_key; block += BLOCK_KEYS) {
        enter_keys(&at, kv_head, block, end_key);
        for (size_t panel = first; panel < end; panel++) {
            attend_panel(&at, kv_head, panel, panel - first);
        }
    }
}

static void run_attention(const takt_work *work, tiles by)
{
    int16_attention all;
    prepare_attention(&all, work, by);
    size_t groups = all.heads.sequences * all.heads.kv_heads;
    size_t panels = takt_divide_up(all.heads.length, PANEL_LINES) * all.heads.group;
    size_t share =
        takt_divide_up(groups * panels, (size_t)takt_work_threads(work) * ITEMS_PER_THREAD);
    all.panels_each = takt_min(takt_max(share, FEWEST_PANELS), all.layout.most_panels);
    takt_work_run(work, attend, &all, groups * takt_divide_up(panels, all.panels_each));
}

#endif
