/* Causal attention with int16 products. Each query keeps a running maximum and sum, as in fp32.
 *
 * A scale for a column of the values would let later keys and other examples touch a query's
 * rounding. So each key's values have a scale of their own, which joins its weight. */
#ifndef TAKT_BOARD_HOST_INT16_ATTENTION_H
#define TAKT_BOARD_HOST_INT16_ATTENTION_H

enum {
    LARGEST_VALUE = 3319
};
static_assert((int64_t)LARGEST_VALUE * LARGEST_VALUE * BLOCK_KEYS <=
                  (int64_t)LARGEST_NORM * LARGEST_NORM,
              "any column of values must keep the norm of a run");

/* Into [columns / SUM_LANES, BLOCK_KEYS, SUM_LANES], with zeros around. A key's scale is NaN if its
 * values are not finite. */
static void normalize_values(const meeting *at, const float *values, float *scales)
{
    const attention_job *job = at->job;
    factor all = floats_as(values, job->key_stride, at->block_keys, job->width, false);
    takt_int16_scratch *scratch = place_of(at, 0);
    float *to = place_of(at, at->layout->values);
    runs piece = {0};
    for (size_t key = 0; key < takt_run_depth(at->block_keys); key += SUM_LANES) {
        piece = key % PANEL_LINES == 0 ? runs_of(&all, key, 0, scratch->widened)
                                       : later_lines(piece, false, SUM_LANES);
        float inverses[SUM_LANES];
        find_scales(scales + key, inverses, piece, false, NULL, LARGEST_VALUE);
        for (size_t line = 0; line < SUM_LANES; line++) {
            for (size_t i = 0; i < piece.depth; i += LANES) {
                vec_store(to + (i / SUM_LANES * BLOCK_KEYS + key + line) * SUM_LANES +
                              i % SUM_LANES,
                          vec_load(piece.first + line * piece.stride + i) * inverses[line]);
            }
        }
    }
}

static void round_values(const meeting *at)
{
    size_t depth = takt_run_depth(at->keys);
    const float *values =
        (float *)place_of(at, at->layout->values) + (at->key - at->block) * SUM_LANES;
    for (size_t column = 0; column < takt_run_depth(at->job->width); column += SUM_LANES) {
        size_t line = column % PANEL_LINES;
        takt_int16_panel *panel =
            place_of(at, at->layout->columns + takt_quantised_b_bytes(column - line, depth));
        for (size_t i = 0; i < SUM_LANES; i += LANES) {
            vec_store(panel->scales + line + i, vec_splat(1));
        }
        round_down(*panel->pairs + line, PANEL_LINES, panel->selves + line,
                   values + column * BLOCK_KEYS, depth, panel->scales + line);
    }
}

/* Turns a piece of the scores into quantised weights times the values' scales, and brings y and the
 * running figures to the new maxima. */
static void fold_scores(const meeting *at, size_t first, const float *value_scales, float *y,
                        float *maxima, float *sums)
{
    const attention_job *job = at->job;
    float *all = place_of(at, at->layout->scores);
    size_t depth = takt_run_depth(at->keys);
    float scale = job->scale;
    bool clear = is_clear(at, at->key, depth);
    bool begins = is_first_block(at);
    size_t end = takt_min(first + PANEL_LINES, at->rows);
    for (size_t row = first; row < end; row++) {
        size_t count = takt_min(takt_run_depth(at->query + row + 1 - at->key), depth);
        if (!clear) {
            finish_scores(at, all + row * SCORE_STRIDE, row, at->key, count);
        }
        float maximum = row_max(all + row * SCORE_STRIDE, count, -FLT_MAX) * scale;
        if (begins) {
            maxima[row] = maximum;
            sums[row] = 0;
        } else if (maximum > maxima[row]) {
            float shrink = scalar_exp(maxima[row] - maximum);
            row_scale(y + row * job->query_stride, job->width, shrink);
            maxima[row] = maximum;
            sums[row] *= shrink;
        }
    }
    for (size_t row = first; row < end; row++) {
        float *scores = all + row * SCORE_STRIDE;
        size_t count = takt_min(takt_run_depth(at->query + row + 1 - at->key), depth);
        vec less = vec_splat(-maxima[row]);
        lanes sum = {0};
        for (size_t i = 0; i < count; i += LANES) {
            vec weight = vec_exp(vec_fma(vec_load(scores + i), vec_splat(scale), less));
            vec_store(scores + i, weight * vec_load(value_scales + i));
            lanes_add(&sum, weight);
        }
        for (size_t i = count; i < depth; i += LANES) {
            vec_store(scores + i, vec_splat(0));
        }
        sums[row] += sum_of_lanes(sum);
    }
    quantise_weights(at, all, first);
}

/* Some queries of one head. The longest items come first, so that threads finish together. */
static void attend(const void *context, uint32_t item, uint32_t worker)
{
    enum {
        OUT,
        LOG_SUMS,
        QUERIES,
        KEYS,
        VALUES
    };
    const int16_attention *all = context;
    const attention_job *job = &all->heads;
    const takt_int16_attention_layout *layout = &all->layout;
    size_t all_heads = job->sequences * job->heads;
    size_t head = item % all_heads;
    size_t first = ((job->length - 1) / ITEM_QUERIES - item / all_heads) * ITEM_QUERIES;
    size_t end = takt_min(first + ITEM_QUERIES, job->length);
    meeting at = meeting_of(all, worker, head / job->heads);
    float *scores = place_of(&at, layout->scores);
    float maxima[ITEM_QUERIES];
    float sums[ITEM_QUERIES];
    float value_scales[BLOCK_KEYS];
    for (size_t block = takt_first_key(at.reach, first) / BLOCK_KEYS * BLOCK_KEYS; block < end;
         block += BLOCK_KEYS) {
        size_t from = key_at(job, head / job->group, block);
        enter_block(&at, block);
        make_panels(&at, layout->keys,
                    floats_as(operand_at(&at, KEYS, from), job->key_stride, at.block_keys,
                              job->width, false));
        normalize_values(&at, operand_at(&at, VALUES, from), value_scales);
        for (size_t query = takt_max(first, block); query < end && enter_band(&at, query);
             query += BAND_LINES) {
            size_t offset = query_at(job, head, query);
            make_bands(&at, layout->queries,
                       floats_as(operand_at(&at, QUERIES, offset), job->query_stride, at.rows,
                                 job->width, false));
            const float *next =
                operand_at(&at, QUERIES,
                           query + BAND_LINES < end ? query_at(job, head, query + BAND_LINES)
                                                    : query_at(job, head, first));
            for (size_t i = 0; i < at.keys; i += PANEL_LINES) {
                multiply_by_keys(&at, scores + i, SCORE_STRIDE, layout->queries, layout->keys,
                                 at.key + i, next, operand_at(&at, OUT, offset));
            }
            for (size_t row = 0; row < at.rows; row += PANEL_LINES) {
                fold_scores(&at, row, value_scales + (at.key - block), operand_at(&at, OUT, offset),
                            maxima + (query - first), sums + (query - first));
            }
            if (needs_columns(&at)) {
                round_values(&at);
            }
            weigh_keys(&at, operand_at(&at, OUT, offset));
        }
    }
    for (size_t query = first; query < end; query++) {
        row_scale(operand_at(&at, OUT, query_at(job, head, query)), job->width,
                  1 / sums[query - first]);
    }
    for (size_t row = 0; row < end - first; row += LANES) {
        size_t left = end - first - row;
        vec_store_some(operand_at(&at, LOG_SUMS, head * job->length + first + row),
                       vec_load_some(maxima + row, left) + vec_log(vec_load_some(sums + row, left)),
                       left);
    }
}

static void run_attention(const takt_work *work, tiles by)
{
    int16_attention all;
    prepare_attention(&all, work, by);
    takt_work_run(work, attend, &all,
                  all.heads.sequences * all.heads.heads *
                      takt_divide_up(all.heads.length, ITEM_QUERIES));
}

#endif
