/* Attention's backward pass, which rebuilds the weights from log_sum, block by block. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_ATTENTION_BACKWARD_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_ATTENTION_BACKWARD_H

#include "board/host/kernels/generic/backward_operands.h"

static_assert(BACKWARD_KEYS % BACKWARD_QUERIES == 0, "the diagonal must cross whole blocks");

typedef struct sweep {
    const attention_job *job;
    float *workspace;
    backward_piece piece;
} sweep;

INLINE float *operand_at(const sweep *pass, int operand, size_t offset)
{
    return (float *)pass->job->work->operands[operand] + offset;
}

/* Turns scores into weights, and the weights' gradients into those of the unscaled scores. */
static void differentiate_scores(const sweep *pass, const meeting *at, size_t head, float *scores,
                                 float *dscores)
{
    const attention_job *job = pass->job;
    size_t first = first_column(at);
    size_t columns = score_columns(at);
    float scale = job->scale;
    float cap = job->cap;
    size_t offset = query_at(job, head, at->query);
    const float *log_sums = operand_at(pass, LOG_SUM, head * job->length + at->query);
    float means[TILE_ROWS]; /* of the weights' gradients, under the weights */
    for (size_t row = 0; row < at->rows; row++, offset += job->query_stride) {
        means[row] = row_dot(operand_at(pass, DY, offset), operand_at(pass, Y, offset), job->width);
    }
    for (size_t row = 0; row < at->rows; row++) {
        float log_sum = log_sums[row];
        float mean = means[row];
        for (size_t i = first; i < columns; i += LANES) {
            vec capped = vec_load(scores + i);
            vec weight = vec_exp(capped * scale - log_sum);
            vec_store(scores + i, weight);
            vec slope = (vec_load(dscores + i) - mean) * scale * weight;
            if (cap != 0) {
                vec bent = vec_max(vec_splat(-1), capped / cap); /* a hidden key's is infinite */
                slope *= vec_fma(-bent, bent, vec_splat(1));
            }
            vec_store(dscores + i, slope);
        }
        scores += job->layout.score_stride;
        dscores += job->layout.score_stride;
    }
}

/* Adds the transpose of a block of weights, times packed rows like q, to rows like k. Strips start
 * anew at the diagonal's block, where they then match the strips of queries and so read only
 * weights that were written. */
static void gather_queries(const attention_job *job, const meeting *block, float *rows,
                           const float *weights, const float *panels)
{
    size_t diagonal = block->query - block->key;
    size_t keys = visible_keys(block, block->rows - 1);
    strip part = {.columns = job->width,
                  .a_stride = job->layout.score_stride,
                  .a_transposed = true,
                  .panel_depth = block->rows,
                  .c_stride = job->key_stride};
    size_t seeing = 0; /* the queries up to the last that sees one of the strip's keys */
    for (size_t key = 0; key < keys; key += part.rows) {
        size_t blind = key < diagonal ? 0 : key - diagonal;
        part.rows = takt_min(TILE_ROWS, (key < diagonal ? takt_min(diagonal, keys) : keys) - key);
        while (seeing < block->rows && hidden_keys(block, seeing) < key + part.rows) {
            seeing++;
        }
        if (seeing <= blind) {
            continue;
        }
        part.depth = seeing - blind;
        part.a = weights + blind * part.a_stride + key;
        part.panels = panels + blind * TILE_COLUMNS;
        part.addend = part.c = rows + key * part.c_stride;
        multiply_strip(&part);
    }
}

static void sweep_block(const sweep *pass, const meeting *block, size_t head)
{
    const attention_job *job = pass->job;
    const takt_attention_layout *layout = &job->layout;
    float *workspace = pass->workspace;
    size_t first = query_at(job, head, block->query);
    for (size_t row = 0; row < block->rows; row += TILE_ROWS) {
        meeting at = {block->query + row, takt_min(TILE_ROWS, block->rows - row), block->key,
                      block->keys, block->reach};
        size_t offset = first + row * job->query_stride;
        float *scores = workspace + layout->scores + row * layout->score_stride;
        float *dscores = workspace + layout->dscores + row * layout->score_stride;
        fetch_next_strip(job, &at, operand_at(pass, Q, offset));
        score(job, &at, scores, operand_at(pass, Q, offset), workspace + layout->keys_transposed);
        fetch_next_strip(job, &at, operand_at(pass, DY, offset));
        multiply_by_keys(job, &at, dscores, operand_at(pass, DY, offset),
                         workspace + layout->values_transposed);
        fetch_next_strip(job, &at, operand_at(pass, Y, offset));
        differentiate_scores(pass, &at, head, scores, dscores);
        if (pass->piece.for_queries) {
            fetch_next_strip(job, &at, operand_at(pass, DQ, offset));
            weigh_keys(job, &at, operand_at(pass, DQ, offset), dscores, workspace + layout->keys);
        }
    }
    if (pass->piece.for_keys) {
        size_t offset = key_at(job, pass->piece.kv_head, block->key);
        pack_panels(workspace + layout->dy, operand_at(pass, DY, first), job->query_stride,
                    block->rows, job->width);
        gather_queries(job, block, operand_at(pass, DV, offset), workspace + layout->scores,
                       workspace + layout->dy);
        pack_panels(workspace + layout->queries, operand_at(pass, Q, first), job->query_stride,
                    block->rows, job->width);
        gather_queries(job, block, operand_at(pass, DK, offset), workspace + layout->dscores,
                       workspace + layout->queries);
    }
}

static void begin_keys(const sweep *pass, size_t key, size_t keys)
{
    const attention_job *job = pass->job;
    size_t offset = key_at(job, pass->piece.kv_head, key);
    pack_panels_transposed(pass->workspace + job->layout.keys_transposed,
                           operand_at(pass, K, offset), job->key_stride, job->width, keys);
    pack_panels_transposed(pass->workspace + job->layout.values_transposed,
                           operand_at(pass, V, offset), job->key_stride, job->width, keys);
    if (pass->piece.for_queries) {
        pack_panels(pass->workspace + job->layout.keys, operand_at(pass, K, offset),
                    job->key_stride, keys, job->width);
    }
    for (size_t row = 0; pass->piece.for_keys && row < keys; row++, offset += job->key_stride) {
        memset(operand_at(pass, DK, offset), 0, job->width * sizeof(float));
        memset(operand_at(pass, DV, offset), 0, job->width * sizeof(float));
    }
}

/* Those of the block's strips of queries in which some query sees some of its keys. */
static size_t rows_that_see(const attention_job *job, const meeting *block)
{
    size_t most = takt_min(BACKWARD_QUERIES, job->length - block->query);
    size_t rows = 0;
    while (rows < most && hidden_keys(block, rows) < block->keys) {
        rows += TILE_ROWS;
    }
    return takt_min(rows, most);
}

static void run_sweep(const sweep *pass)
{
    const attention_job *job = pass->job;
    takt_reach reach = takt_work_reach(job->work, pass->piece.kv_head / job->kv_heads);
    size_t earliest =
        takt_first_key(reach, pass->piece.first_query) / BACKWARD_KEYS * BACKWARD_KEYS;
    for (size_t key = takt_max(pass->piece.first_key, earliest); key < pass->piece.end_key;
         key += BACKWARD_KEYS) {
        meeting block = {
            .key = key, .keys = takt_min(BACKWARD_KEYS, job->length - key), .reach = reach};
        begin_keys(pass, key, block.keys);
        for (size_t member = 0; member < job->group; member++) {
            block.query = takt_max(key, pass->piece.first_query);
            for (; block.query < pass->piece.end_query; block.query += BACKWARD_QUERIES) {
                block.rows = rows_that_see(job, &block);
                if (block.rows == 0) {
                    break;
                }
                sweep_block(pass, &block, pass->piece.kv_head * job->group + member);
            }
        }
    }
}

static void attend_backward(const void *context, uint32_t item, uint32_t worker)
{
    const attention_job *job = context;
    run_sweep(&(sweep){job, job->work->workspace + worker * job->layout.floats,
                       backward_piece_of(job, item, BACKWARD_KEYS)});
}

static void run_attention_backward(const takt_work *work)
{
    attention_job job = attention_job_of(work);
    size_t pieces = cut_backward(&job, BACKWARD_KEYS);
    takt_work_run(work, attend_backward, &job, pieces);
}

#endif
