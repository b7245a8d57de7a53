/* Attention's backward pass with int16 products. Threads share it as they do in fp32. A block's dk
 * and dv are summed transposed, since the weights then become panels as they lie. */
#ifndef TAKT_BOARD_HOST_INT16_ATTENTION_BACKWARD_H
#define TAKT_BOARD_HOST_INT16_ATTENTION_BACKWARD_H

#include "board/host/kernels/generic/backward_operands.h"

/* What a band's queries bring to each panel of keys. */
typedef struct softmax_rows {
    float less[BAND_LINES];  /* minus log_sum, in doublings */
    float means[BAND_LINES]; /* of the weights' gradients, under the weights */
} softmax_rows;

/* Turns one panel's scores into weights, and the weights' gradients into those of the unscaled
 * scores. Rows that see nothing become zero, up to a run's depth. With `panels`, both are also
 * quantised down their columns. */
INLINE void differentiate_rows(const meeting *at, size_t blind, float *restrict dscores,
                               const softmax_rows *restrict of, float cap, bool panels)
{
    const attendant *by = &at->by;
    float *restrict scores = place_of(by, by->layout->scores);
    const float scale = by->job->scale;
    const vec doublings = vec_splat(by->all->doublings);
    const size_t rows = at->rows;
    const size_t depth = takt_run_depth(rows);
    for (size_t line = 0; line < PANEL_LINES; line += LANES) {
        extent weights = {0};
        extent slopes = {0};
#pragma GCC unroll 2
        for (size_t row = blind; row < rows; row++) {
            float *score = scores + row * PANEL_LINES + line;
            float *dscore = dscores + row * SCORE_STRIDE + line;
            vec capped = vec_load(score);
            vec weight = vec_weight(vec_fma(capped, doublings, vec_splat(of->less[row])));
            vec slope = (vec_load(dscore) - of->means[row]) * scale * weight;
            if (cap != 0) {
                vec bent = vec_max(vec_splat(-1), capped / cap); /* a hidden key's is infinite */
                slope *= vec_fma(-bent, bent, vec_splat(1));
            }
            extend(&weights, weight);
            extend(&slopes, vec_magnitude(slope));
            vec_store(score, weight);
            vec_store(dscore, slope);
        }
        for (size_t row = blind > 0 ? 0 : rows; row < depth;
             row = row + 1 == blind ? rows : row + 1) {
            vec_store(scores + row * PANEL_LINES + line, vec_splat(0));
            vec_store(dscores + row * SCORE_STRIDE + line, vec_splat(0));
        }
        if (panels) {
            round_weights(place_of(by, by->layout->panel), line, scores + line, PANEL_LINES, depth,
                          weights);
            round_weights(place_of(by, by->layout->dpanel), line, dscores + line, SCORE_STRIDE,
                          depth, slopes);
        }
    }
}

__attribute__((noinline)) static void differentiate_scores(const meeting *at, size_t key,
                                                           float *dscores, const softmax_rows *of,
                                                           bool panels)
{
    size_t blind = takt_excess(key, at->query);
    finish_scores(at, place_of(&at->by, at->by.layout->scores), key);
    if (at->by.job->cap != 0) {
        differentiate_rows(at, blind, dscores, of, at->by.job->cap, panels);
    } else {
        differentiate_rows(at, blind, dscores, of, 0, panels);
    }
}

/* Adds bands like the transpose of q, times one panel, to the keys' transposed sums. */
static void gather_queries(const meeting *at, size_t sums, size_t bands, size_t panel, size_t key)
{
    const attendant *by = &at->by;
    size_t rows = takt_round_up(by->job->width, SHORT_ROWS);
    float *c = (float *)place_of(by, sums) + (key - at->block) * takt_run_depth(rows);
    for (size_t row = 0; row < rows; row += BAND_LINES) {
        multiply_sweep(&(sweep){.band = (takt_int16_band *)place_of(by, bands) + row / BAND_LINES,
                                .panel = place_of(by, panel),
                                .rows = takt_min(BAND_LINES, rows - row),
                                .columns = PANEL_LINES,
                                .pairs = takt_run_depth(at->rows) / 2,
                                .c = c + row * PANEL_LINES,
                                .addend = c + row * PANEL_LINES,
                                .stride = PANEL_LINES},
                       &by->all->by);
    }
}

/* `next` is where the rows of the band after it lie. */
static void differentiate_band(const meeting *at, const backward_piece *piece, size_t head,
                               size_t next)
{
    const attendant *by = &at->by;
    const attention_job *job = by->job;
    const takt_int16_attention_layout *layout = by->layout;
    size_t offset = query_at(job, head, at->query);
    const float *q = operand_at(by, Q, offset);
    const float *dy = operand_at(by, DY, offset);
    float *scores = place_of(by, layout->scores);
    float *dscores = place_of(by, layout->dscores);
    for (int down = 0; down <= piece->for_keys; down++) {
        make_bands(by, down ? layout->queries_down : layout->queries,
                   floats_as(q, job->query_stride, at->rows, job->width, down));
    }
    for (int down = 0; down <= piece->for_keys; down++) {
        make_bands(by, down ? layout->dy_down : layout->dy,
                   floats_as(dy, job->query_stride, at->rows, job->width, down));
    }
    softmax_rows of;
    const float *log_sums = operand_at(by, LOG_SUM, head * job->length + at->query);
    for (size_t row = 0; row < at->rows; row++) {
        size_t i = row * job->query_stride;
        of.less[row] = log_sums[row] * -(float)M_LOG2E;
        of.means[row] = row_dot(dy + i, operand_at(by, Y, offset + i), job->width);
    }
    for (size_t i = 0; i < at->keys; i += PANEL_LINES) {
        size_t key = at->key + i;
        multiply_by_keys(at, scores, PANEL_LINES, layout->queries, layout->keys, key,
                         operand_at(by, Q, next), operand_at(by, DY, next));
        multiply_by_keys(at, dscores + i, SCORE_STRIDE, layout->dy, layout->values, key,
                         operand_at(by, Y, next), operand_at(by, DQ, offset));
        differentiate_scores(at, key, dscores + i, &of, piece->for_keys);
        if (piece->for_keys) {
            gather_queries(at, layout->dv, layout->dy_down, layout->panel, key);
            gather_queries(at, layout->dk, layout->queries_down, layout->dpanel, key);
        }
    }
    if (piece->for_queries) {
        weigh_keys(at, operand_at(by, DQ, offset), dscores);
    }
}

static void store_sums(const meeting *at, float *rows, size_t sums)
{
    const attention_job *job = at->by.job;
    for (size_t key = 0; key < at->block_keys; key += PANEL_LINES) {
        store_transposed(&at->by, rows + key * job->key_stride, job->key_stride,
                         takt_min(PANEL_LINES, at->block_keys - key),
                         (float *)place_of(&at->by, sums) + key * takt_run_depth(job->width));
    }
}

static void differentiate_block(meeting *at, const backward_piece *piece)
{
    const attendant *by = &at->by;
    const attention_job *job = by->job;
    const takt_int16_attention_layout *layout = by->layout;
    size_t from = key_at(job, piece->kv_head, at->block);
    size_t sum_bytes = takt_run_depth(at->block_keys) * takt_run_depth(job->width) * sizeof(float);
    make_panels(
        by, layout->keys,
        floats_as(operand_at(by, K, from), job->key_stride, at->block_keys, job->width, false));
    make_panels(
        by, layout->values,
        floats_as(operand_at(by, V, from), job->key_stride, at->block_keys, job->width, false));
    if (piece->for_keys) {
        memset(place_of(by, layout->dk), 0, sum_bytes);
        memset(place_of(by, layout->dv), 0, sum_bytes);
    }
    for (size_t query = takt_max(at->block, piece->first_query);
         query < piece->end_query && enter_band(at, query); query += at->rows) {
        if (piece->for_queries && needs_columns(at)) {
            make_panels(by, layout->columns,
                        floats_as(operand_at(by, K, key_at(job, piece->kv_head, at->key)),
                                  job->key_stride, at->keys, job->width, true));
        }
        for (size_t member = 0; member < job->group; member++) {
            size_t head = piece->kv_head * job->group;
            size_t next = member + 1 < job->group
                              ? query_at(job, head + member + 1, query)
                              : query_at(job, head, takt_min(query + at->rows, job->length - 1));
            differentiate_band(at, piece, head + member, next);
        }
    }
    if (piece->for_keys) {
        store_sums(at, operand_at(by, DK, from), layout->dk);
        store_sums(at, operand_at(by, DV, from), layout->dv);
    }
}

static void attend_backward(const void *context, uint32_t item, uint32_t worker)
{
    const int16_attention *all = context;
    backward_piece piece = backward_piece_of(&all->heads, item, BLOCK_KEYS);
    meeting at = {.by = attendant_of(all, worker, piece.kv_head)};
    size_t earliest = takt_first_key(at.by.reach, piece.first_query) / BLOCK_KEYS * BLOCK_KEYS;
    for (size_t block = takt_max(piece.first_key, earliest); block < piece.end_key;
         block += BLOCK_KEYS) {
        enter_block(&at, block);
        differentiate_block(&at, &piece);
    }
}

static void run_attention_backward(const takt_work *work, tiles by)
{
    int16_attention all;
    prepare_attention(&all, work, by);
    size_t pieces = cut_backward(&all.heads, BLOCK_KEYS);
    takt_work_run(work, attend_backward, &all, pieces);
}

#endif
