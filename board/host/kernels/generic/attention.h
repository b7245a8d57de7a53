/* Causal attention. Scores exist only for one strip of queries and one block of keys at a time;
 * each query keeps a running maximum and sum, and its output is rescaled as they change.
 *
 * Keys that no query of a strip sees are skipped. They would only add zeros, so the bits do not
 * depend on how many of them an instruction set skips. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_ATTENTION_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_ATTENTION_H

/* A strip of queries, and the block of keys that it meets. */
typedef struct meeting {
    size_t query, rows, key, keys;
    takt_reach reach; /* of their sequence */
} meeting;

/* How many of the block's first keys lie before those that a query sees; it may be more than all.
 */
INLINE size_t hidden_keys(const meeting *at, size_t row)
{
    return takt_excess(takt_first_key(at->reach, at->query + row), at->key);
}

/* Whether the strip has met no earlier block. */
INLINE bool is_first_block(const meeting *at)
{
    return takt_first_key(at->reach, at->query) >= at->key;
}

/* Where the strip's scores start. The backward pass reads them for whole strips of keys, of which
 * the first few may be hidden. */
INLINE size_t first_column(const meeting *at)
{
    return takt_excess(hidden_keys(at, 0), TILE_ROWS - 1) / SUM_LANES * SUM_LANES;
}

INLINE size_t visible_keys(const meeting *at, size_t row)
{
    return takt_min(at->keys, at->query + row + 1 - at->key);
}

/* The keys that the strip's last query sees, rounded up so that no loop over them has a tail. */
INLINE size_t score_columns(const meeting *at)
{
    return takt_round_up(visible_keys(at, at->rows - 1), SUM_LANES);
}

/* Rows like q, times the transpose of a packed block like k. */
static void multiply_by_keys(const attention_job *job, const meeting *at, float *scores,
                             const float *rows, const float *panels)
{
    size_t first = first_column(at) / TILE_COLUMNS * TILE_COLUMNS;
    multiply_strip(&(strip){.rows = at->rows,
                            .columns = score_columns(at) - first,
                            .depth = job->width,
                            .a = rows,
                            .a_stride = job->query_stride,
                            .panels = panels + first * job->width,
                            .panel_depth = job->width,
                            .c = scores + first,
                            .c_stride = job->layout.score_stride});
}

/* Unscaled scores, with minus infinity for the keys that a query does not see. */
static void score(const attention_job *job, const meeting *at, float *scores, const float *q,
                  const float *panels)
{
    multiply_by_keys(job, at, scores, q, panels);
    size_t columns = score_columns(at);
    size_t first = first_column(at);
    for (size_t row = 0; row < at->rows; row++, scores += job->layout.score_stride) {
        for (size_t i = first; job->cap != 0 && i < columns; i += LANES) {
            vec_store(scores + i, vec_tanh(vec_load(scores + i) / job->cap) * job->cap);
        }
        size_t hidden = takt_min(hidden_keys(at, row), columns);
        for (size_t i = first; i < hidden; i += LANES) {
            vec_store_some(scores + i, vec_splat(-INFINITY), hidden - i);
        }
        for (size_t i = visible_keys(at, row); i < columns; i += LANES) {
            vec_store(scores + i, vec_splat(-INFINITY));
        }
    }
}

/* Weights for the keys, times a packed block like v, into rows like y. Later blocks add. */
static void weigh_keys(const attention_job *job, const meeting *at, float *rows,
                       const float *weights, const float *panels)
{
    size_t hidden = hidden_keys(at, 0);
    multiply_strip(&(strip){.rows = at->rows,
                            .columns = job->width,
                            .depth = visible_keys(at, at->rows - 1) - hidden,
                            .a = weights + hidden,
                            .a_stride = job->layout.score_stride,
                            .panels = panels + hidden * TILE_COLUMNS,
                            .panel_depth = at->keys,
                            .c = rows,
                            .addend = is_first_block(at) ? NULL : rows,
                            .c_stride = job->query_stride});
}

/* Each row of a head lies apart from the next, where the CPU does not look ahead by itself. */
INLINE void fetch_next_strip(const attention_job *job, const meeting *at, const float *rows)
{
    size_t end = takt_min(at->rows + TILE_ROWS, job->length - at->query);
    for (size_t row = at->rows; row < end; row++) {
        for (size_t i = 0; i < job->width; i += LINE_FLOATS) {
            __builtin_prefetch(rows + row * job->query_stride + i);
        }
    }
}

/* Turns scores into weights, and brings y and the running figures to the new maxima. */
static void fold_scores(const attention_job *job, const meeting *at, float *scores, float *y,
                        float *maxima, float *sums)
{
    size_t columns = score_columns(at) - first_column(at);
    size_t stride = job->layout.score_stride;
    float scale = job->scale;
    bool begins = is_first_block(at);
    scores += first_column(at);
    for (size_t row = 0; row < at->rows; row++) {
        float maximum = row_max(scores + row * stride, columns, -FLT_MAX) * scale;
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
    for (size_t row = 0; row < at->rows; row++, scores += stride) {
        lanes sum = {0};
        float maximum = maxima[row];
        for (size_t i = 0; i < columns; i += LANES) {
            vec weight = vec_exp(vec_load(scores + i) * scale - maximum);
            vec_store(scores + i, weight);
            lanes_add(&sum, weight);
        }
        sums[row] += sum_of_lanes(sum);
    }
}

/* One head's block of queries. The longest items come first, so that threads finish together. */
static void attend(const void *context, uint32_t item, uint32_t worker)
{
    const attention_job *job = context;
    void *const *operands = job->work->operands;
    size_t all_heads = job->sequences * job->heads;
    size_t head = item % all_heads;
    size_t first = ((job->length - 1) / FORWARD_BLOCK - item / all_heads) * FORWARD_BLOCK;
    size_t queries = takt_min(FORWARD_BLOCK, job->length - first);
    float *y = (float *)operands[0] + query_at(job, head, first);
    const float *q = (const float *)operands[2] + query_at(job, head, first);
    float *workspace = job->work->workspace + worker * job->layout.floats;
    float *keys_transposed = workspace + job->layout.keys_transposed;
    float *values = workspace + job->layout.values;
    float *scores = workspace + job->layout.scores;
    float *maxima = workspace + job->layout.maxima;
    float *sums = workspace + job->layout.sums;

    takt_reach reach = takt_work_reach(job->work, head / job->heads);
    size_t key = takt_first_key(reach, first) / SUM_LANES * SUM_LANES;
    for (size_t keys = 0; key <= first; key += keys) {
        keys = takt_min(FORWARD_BLOCK - key % FORWARD_BLOCK, job->length - key);
        size_t from = key_at(job, head / job->group, key);
        pack_panels_transposed(keys_transposed, (const float *)operands[3] + from, job->key_stride,
                               job->width, keys);
        pack_panels(values, (const float *)operands[4] + from, job->key_stride, keys, job->width);
        for (size_t row = 0; row < queries; row += TILE_ROWS) {
            meeting at = {first + row, takt_min(TILE_ROWS, queries - row), key, keys, reach};
            if (hidden_keys(&at, 0) >= keys) {
                break;
            }
            size_t offset = row * job->query_stride;
            fetch_next_strip(job, &at, q + offset);
            score(job, &at, scores, q + offset, keys_transposed);
            fetch_next_strip(job, &at, y + offset);
            fold_scores(job, &at, scores, y + offset, maxima + row, sums + row);
            weigh_keys(job, &at, y + offset, scores, values);
            for (size_t i = 0; key == first && i < at.rows; i++) {
                row_scale(y + offset + i * job->query_stride, job->width, 1 / sums[row + i]);
            }
        }
    }
    float *log_sum = (float *)operands[1] + head * job->length + first;
    for (size_t row = 0; row < queries; row += LANES) {
        size_t left = queries - row;
        vec logarithm = vec_log(vec_load_some(sums + row, left));
        vec_store_some(log_sum + row, vec_load_some(maxima + row, left) + logarithm, left);
    }
}

static void run_attention(const takt_work *work)
{
    attention_job job = attention_job_of(work);
    takt_work_run(work, attend, &job,
                  job.sequences * job.heads * takt_divide_up(job.length, FORWARD_BLOCK));
}

#endif
