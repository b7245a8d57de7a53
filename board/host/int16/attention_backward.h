/* Attention's backward pass with int16 products. Threads share it as they do in fp32. A block's dk
 * and dv are summed transposed, since the weights then become panels as they lie. */
#ifndef TAKT_BOARD_HOST_INT16_ATTENTION_BACKWARD_H
#define TAKT_BOARD_HOST_INT16_ATTENTION_BACKWARD_H

#include "board/host/kernels/generic/backward_operands.h"

/* Turns one panel's scores into weights, and the weights' gradients into those of the unscaled
 * scores. Rows that see nothing become zero, up to a run's depth. */
INLINE void differentiate_rows(const meeting *at, size_t blind, float *restrict dscores,
                               const float *log_sums, const float *means, float cap)
{
    float *restrict scores = place_of(at, at->layout->scores);
    const float scale = at->job->scale;
    const size_t rows = at->rows;
    for (size_t row = blind; row < rows; row++) {
        UNROLLED
        for (size_t i = 0; i < PANEL_LINES; i += LANES) {
            vec capped = vec_load(scores + row * PANEL_LINES + i);
            vec weight = vec_exp(vec_fma(capped, vec_splat(scale), vec_splat(-log_sums[row])));
            vec slope = (vec_load(dscores + row * SCORE_STRIDE + i) - means[row]) * scale * weight;
            if (cap != 0) {
                vec bent = vec_max(vec_splat(-1), capped / cap); /* a hidden key's is infinite */
                slope *= vec_fma(-bent, bent, vec_splat(1));
            }
            vec_store(scores + row * PANEL_LINES + i, weight);
            vec_store(dscores + row * SCORE_STRIDE + i, slope);
        }
    }
    for (size_t row = blind > 0 ? 0 : rows; row < takt_run_depth(rows);
         row = row + 1 == blind ? rows : row + 1) {
        UNROLLED
        for (size_t i = 0; i < PANEL_LINES; i += LANES) {
            vec_store(scores + row * PANEL_LINES + i, vec_splat(0));
            vec_store(dscores + row * SCORE_STRIDE + i, vec_splat(0));
        }
    }
}

__attribute__((noinline)) static void differentiate_scores(const meeting *at, size_t key,
                                                           float *dscores, const float *log_sums,
                                                           const float *means)
{
    size_t blind = takt_excess(key, at->query);
    size_t end = is_clear(at, key, PANEL_LINES) ? 0 : at->rows;
    for (size_t row = blind; row < end; row++) {
        finish_scores(at, (float *)place_of(at, at->layout->scores) + row * PANEL_LINES, row, key,
                      PANEL_LINES);
    }
    if (at->job->cap != 0) {
        differentiate_rows(at, blind, dscores, log_sums, means, at->job->cap);
    } else {
        differentiate_rows(at, blind, dscores, log_sums, means, 0);
    }
}

/* Adds bands like the transpose of q, times one panel's weights, to the keys' transposed sums. */
static void gather_queries(const meeting *at, size_t sums, size_t bands, const float *weights,
                           size_t stride, size_t key)
{
    size_t depth = takt_run_depth(at->rows);
    size_t rows = takt_round_up(at->job->width, SHORT_ROWS);
    float *c = (float *)place_of(at, sums) + (key - at->block) * takt_run_depth(rows);
    make_panels(at, at->layout->panel, floats_as(weights, stride, depth, PANEL_LINES, true));
    for (size_t row = 0; row < rows; row += BAND_LINES) {
        multiply_sweep(&(sweep){.band = (takt_int16_band *)place_of(at, bands) + row / BAND_LINES,
                                .panel = place_of(at, at->layout->panel),
                                .rows = takt_min(BAND_LINES, rows - row),
                                .columns = PANEL_LINES,
                                .pairs = depth / 2,
                                .c = c + row * PANEL_LINES,
                                .addend = c + row * PANEL_LINES,
                                .stride = PANEL_LINES},
                       at->by);
    }
}

/* `next` is where the rows of the band after it lie. */
static void differentiate_band(const meeting *at, const backward_piece *piece, size_t head,
                               size_t next)
{
    const attention_job *job = at->job;
    const takt_int16_attention_layout *layout = at->layout;
    size_t offset = query_at(job, head, at->query);
    const float *q = operand_at(at, Q, offset);
    const float *dy = operand_at(at, DY, offset);
    float *scores = place_of(at, layout->scores);
    float *dscores = place_of(at, layout->dscores);
    for (int down = 0; down <= piece->for_keys; down++) {
        make_bands(at, down ? layout->queries_down : layout->queries,
                   floats_as(q, job->query_stride, at->rows, job->width, down));
        make_bands(at, down ? layout->dy_down : layout->dy,
                   floats_as(dy, job->query_stride, at->rows, job->width, down));
    }
    float means[BAND_LINES]; /* of the weights' gradients, under the weights */
    for (size_t row = 0; row < at->rows; row++) {
        size_t i = row * job->query_stride;
        means[row] = row_dot(dy + i, operand_at(at, Y, offset + i), job->width);
    }
    for (size_t i = 0; i < at->keys; i += PANEL_LINES) {
        size_t key = at->key + i;
        multiply_by_keys(at, scores, PANEL_LINES, layout->queries, layout->keys, key,
                         operand_at(at, Q, next), operand_at(at, DY, next));
        multiply_by_keys(at, dscores + i, SCORE_STRIDE, layout->dy, layout->values, key,
                         operand_at(at, Y, next), operand_at(at, DQ, offset));
        differentiate_scores(at, key, dscores + i,
                             operand_at(at, LOG_SUM, head * job->length + at->query), means);
        if (piece->for_keys) {
            gather_queries(at, layout->dv, layout->dy_down, scores, PANEL_LINES, key);
            gather_queries(at, layout->dk, layout->queries_down, dscores + i, SCORE_STRIDE, key);
        }
    }
    if (piece->for_queries) {
        for (size_t row = 0; row < at->rows; row += PANEL_LINES) {
            quantise_weights(at, dscores, row);
        }
        weigh_keys(at, operand_at(at, DQ, offset));
    }
}

/* From [panels, columns to a run's depth, PANEL_LINES]. */
static void store_sums(const meeting *at, float *rows, size_t sums)
{
    const attention_job *job = at->job;
    size_t depth = takt_run_depth(job->width);
    float *room = ((takt_int16_scratch *)place_of(at, 0))->widened;
    for (size_t key = 0; key < at->block_keys; key += PANEL_LINES) {
        transpose(room, depth, (float *)place_of(at, sums) + key * depth, depth, PANEL_LINES,
                  PANEL_LINES);
        copy_some(rows + key * job->key_stride, job->key_stride, room, depth,
                  takt_min(PANEL_LINES, at->block_keys - key), job->width);
    }
}

static void differentiate_block(meeting *at, const backward_piece *piece)
{
    const attention_job *job = at->job;
    const takt_int16_attention_layout *layout = at->layout;
    size_t from = key_at(job, piece->kv_head, at->block);
    size_t sum_bytes = takt_run_depth(at->block_keys) * takt_run_depth(job->width) * sizeof(float);
    make_panels(
        at, layout->keys,
        floats_as(operand_at(at, K, from), job->key_stride, at->block_keys, job->width, false));
    make_panels(
        at, layout->values,
        floats_as(operand_at(at, V, from), job->key_stride, at->block_keys, job->width, false));
    if (piece->for_keys) {
        memset(place_of(at, layout->dk), 0, sum_bytes);
        memset(place_of(at, layout->dv), 0, sum_bytes);
    }
    for (size_t query = takt_max(at->block, piece->first_query);
         query < piece->end_query && enter_band(at, query); query += BAND_LINES) {
        if (piece->for_queries && needs_columns(at)) {
            make_panels(at, layout->columns,
                        floats_as(operand_at(at, K, key_at(job, piece->kv_head, at->key)),
                                  job->key_stride, at->keys, job->width, true));
        }
        for (size_t member = 0; member < job->group; member++) {
            size_t head = piece->kv_head * job->group;
            size_t next = member + 1 < job->group
                              ? query_at(job, head + member + 1, query)
                              : query_at(job, head, takt_min(query + BAND_LINES, job->length - 1));
            differentiate_band(at, piece, head + member, next);
        }
    }
    if (piece->for_keys) {
        store_sums(at, operand_at(at, DK, from), layout->dk);
        store_sums(at, operand_at(at, DV, from), layout->dv);
    }
}

static void attend_backward(const void *context, uint32_t item, uint32_t worker)
{
    const int16_attention *all = context;
    backward_piece piece = backward_piece_of(&all->heads, item, BLOCK_KEYS);
    meeting at = meeting_of(all, worker, piece.kv_head / all->heads.kv_heads);
    size_t earliest = takt_first_key(at.reach, piece.first_query) / BLOCK_KEYS * BLOCK_KEYS;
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
