/* Attention's backward pass, which rebuilds the weights from log_sum, transposed as in the forward.
 *
 * One thread does all five products of a key-value head in one sweep. Heads that are left over when
 * threads outnumber them are cut by keys for dk and dv and by queries for dq, in the same order of
 * sums. */
#ifndef TAKT_BOARD_HOST_BF16_ATTENTION_BACKWARD_H
#define TAKT_BOARD_HOST_BF16_ATTENTION_BACKWARD_H

#include "board/host/kernels/generic/backward_operands.h"

static_assert(BACK_KEYS % BACK_QUERIES == 0, "the diagonal must cross whole blocks");

typedef struct sweep {
    const attention_job *job;
    float *workspace;
    size_t kv_head;
    takt_reach reach; /* of its sequence */
    size_t first_query, end_query, first_key, end_key;
    bool for_queries, for_keys;
    engine by;
} sweep;

/* The mean of each query's weights' gradients, under the weights, is dy y. It is subtracted from
 * products of the rounded dy, and cancels them only if it is rounded too. */
static void take_means(float *means, region dy, region y)
{
    for (size_t first = 0; first < takt_round_up(dy.rows, SQUARE); first += LANES) {
        vec sums[LANES];
        for (size_t row = first; row < first + LANES; row++) {
            vec sum = vec_splat(0);
            for (size_t i = 0; row < dy.rows && i < dy.columns; i += LANES) {
                size_t at = row * dy.stride + i;
                vec slope =
                    pairs_across(vec_splat(0), vec_load_some(dy.first + at, dy.columns - i));
                sum = vec_fma(slope, vec_load_some(y.first + at, dy.columns - i), sum);
            }
            sums[row - first] = sum;
        }
        transpose((float *)sums, (const float *)sums, LANES);
        vec total = sums[0];
        for (size_t i = 1; i < LANES; i++) {
            total += sums[i];
        }
        vec_store(means + first, total);
    }
}

static void begin_queries(const sweep *pass, size_t head, span queries, unsigned afar)
{
    const attention_job *job = pass->job;
    const takt_bf16_attention_layout *layout = &job->layout;
    float *workspace = pass->workspace;
    region q = like_q(job, Q, head, queries);
    region dy = like_q(job, DY, head, queries);
    pack(workspace + layout->q_transposed, layout->across, q, AS_RIGHT | afar);
    pack(workspace + layout->dy_transposed, layout->across, dy, AS_RIGHT | afar);
    if (pass->for_keys) {
        pack(workspace + layout->q, layout->queries / SQUARE, q, AS_RIGHT | TERMS_DOWN);
        pack(workspace + layout->dy, layout->queries / SQUARE, dy, AS_RIGHT | TERMS_DOWN);
    }
    take_means(workspace + layout->means, dy, like_q(job, Y, head, queries));
    const float *log_sum = job->work->operands[LOG_SUM];
    memset(workspace + layout->log_sums, 0, layout->queries * sizeof(float));
    copy_block(workspace + layout->log_sums, 0, log_sum + head * job->length + queries.first, 0, 1,
               queries.count, -(float)M_LOG2E);
}

/* For the square of a strip of keys with the block's `panel`th strip of queries, packs the weights
 * and the scores' gradients, short of their scale. */
static void differentiate_scores(const sweep *pass, size_t strip, size_t panel)
{
    const takt_bf16_attention_layout *layout = &pass->job->layout;
    float *workspace = pass->workspace;
    const float *scores = workspace + layout->scores + panel * SQUARE_FLOATS;
    const float *dweights = workspace + layout->dweights + panel * SQUARE_FLOATS;
    float *weights = workspace + layout->weights + panel * PACKED_FLOATS;
    float *dscores = workspace + layout->dscores + panel * PACKED_FLOATS;
    float *by_query = workspace + layout->dscores_by_query +
                      (panel * (layout->keys / SQUARE) + strip) * PACKED_FLOATS;
    vec scale2 = vec_splat(pass->job->scale2);
    vec offsets[2];
    vec means[2];
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        offsets[half] = vec_load(workspace + layout->log_sums + panel * SQUARE + half * LANES);
        means[half] = vec_load(workspace + layout->means + panel * SQUARE + half * LANES);
    }
    for (size_t pair = 0; pair < LANES; pair++) {
        vec weight[4];
        vec slope[4];
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            size_t at = (4 * pair + i) * LANES;
            weight[i] = rough_exp2(vec_fma(vec_load(scores + at), scale2, offsets[i % 2]));
            slope[i] = (vec_load(dweights + at) - means[i % 2]) * weight[i];
        }
        UNROLLED
        for (size_t i = 0; i < 2; i++) {
            size_t at = (2 * pair + i) * LANES;
            vec_store(weights + at, pairs_along(weight[2 * i], weight[2 * i + 1]));
            vec_store(dscores + at, pairs_along(slope[2 * i], slope[2 * i + 1]));
            vec_store(by_query + i * TILE_FLOATS + pair * LANES,
                      pairs_across(slope[i], slope[i + 2]));
        }
    }
}

/* Where the queries from `first` to `end` stop seeing keys before `end_key`, in whole steps. */
static size_t end_of_sight(const sweep *pass, size_t first, size_t end, size_t step, size_t end_key)
{
    while (first < end && takt_first_key(pass->reach, first) < end_key) {
        first += step;
    }
    return takt_min(first, end);
}

/* The block's `strip`th strip of keys, which starts at `key`, meets the queries that see it. */
static void sweep_keys(sweep *pass, size_t strip, size_t key, span queries)
{
    const takt_bf16_attention_layout *layout = &pass->job->layout;
    float *workspace = pass->workspace;
    size_t across = layout->across;
    size_t blind = takt_excess(key, queries.first) / SQUARE;
    size_t end =
        end_of_sight(pass, queries.first, queries.first + queries.count, SQUARE, key + SQUARE);
    size_t panels = takt_divide_up(end - queries.first, SQUARE);
    if (panels <= blind) {
        return;
    }
    for (int values = 0; values < 2; values++) {
        size_t rows = values ? layout->v : layout->k;
        size_t columns = values ? layout->dy_transposed : layout->q_transposed;
        size_t results = values ? layout->dweights : layout->scores;
        multiply_fan(&pass->by, &(fan){.c = workspace + results + blind * SQUARE_FLOATS,
                                       .a = workspace + rows + strip * across * PACKED_FLOATS,
                                       .b = workspace + columns + blind * across * PACKED_FLOATS,
                                       .b_steps = across,
                                       .count = panels - blind,
                                       .steps = across});
    }
    if (key >= queries.first) {
        hide_later_keys(workspace + layout->scores + blind * SQUARE_FLOATS);
    }
    for (size_t panel = blind; panel < panels; panel++) {
        hide_earlier_keys(pass->job, pass->reach,
                          workspace + layout->scores + panel * SQUARE_FLOATS, key,
                          queries.first + panel * SQUARE);
        differentiate_scores(pass, strip, panel);
    }
    for (int values = 0; pass->for_keys && values < 2; values++) {
        size_t rows = values ? layout->weights : layout->dscores;
        size_t columns = values ? layout->dy : layout->q;
        size_t results = values ? layout->dv : layout->dk;
        multiply_fan(&pass->by, &(fan){.c = workspace + results + strip * across * SQUARE_FLOATS,
                                       .adds = true,
                                       .a = workspace + rows + blind * PACKED_FLOATS,
                                       .b = workspace + columns + blind * PACKED_FLOATS,
                                       .b_steps = layout->queries / SQUARE,
                                       .count = across,
                                       .steps = panels - blind});
    }
}

static void sweep_block(sweep *pass, size_t head, span queries, span keys)
{
    const attention_job *job = pass->job;
    const takt_bf16_attention_layout *layout = &job->layout;
    float *workspace = pass->workspace;
    size_t end = queries.first + queries.count;
    for (size_t key = 0; key < takt_min(keys.count, end - keys.first); key += SQUARE) {
        sweep_keys(pass, key / SQUARE, keys.first + key, queries);
    }
    const vec scales[2] = {vec_splat(job->scale), vec_splat(job->scale)};
    for (size_t row = 0; pass->for_queries && row < queries.count; row += SQUARE) {
        size_t seen = takt_min(keys.count, queries.first + row + SQUARE - keys.first);
        size_t first_key = takt_first_key(pass->reach, queries.first + row);
        if (first_key >= keys.first + seen) {
            break;
        }
        size_t skipped = takt_excess(first_key, keys.first) / SQUARE;
        multiply_fan(&pass->by,
                     &(fan){.c = workspace + layout->dq,
                            .a = workspace + layout->k_transposed + skipped * PACKED_FLOATS,
                            .a_steps = layout->keys / SQUARE,
                            .b = workspace + layout->dscores_by_query + row * layout->keys / 2 +
                                 skipped * PACKED_FLOATS,
                            .count = layout->across,
                            .steps = takt_divide_up(seen, SQUARE) - skipped});
        store_transposed(like_q(job, DQ, head, span_of(queries.first + row, SQUARE, end)),
                         workspace + layout->dq, (const float *)scales, first_key < keys.first);
    }
}

static void store_squares(region to, const float *from, float factor)
{
    for (size_t row = 0; row < to.rows; row += SQUARE) {
        for (size_t column = 0; column < to.columns; column += SQUARE, from += SQUARE_FLOATS) {
            copy_block((float *)to.first + row * to.stride + column, to.stride, from, SQUARE,
                       takt_min(SQUARE, to.rows - row), takt_min(SQUARE, to.columns - column),
                       factor);
        }
    }
}

/* While one block of queries is swept, its dq is fetched, and what the next block reads. The last
 * fetches dk and dv. */
static void sweep_queries(sweep *pass, span keys)
{
    const attention_job *job = pass->job;
    size_t first = takt_max(keys.first, pass->first_query);
    size_t head = pass->kv_head * job->group;
    size_t end_head = head + job->group;
    size_t end = end_of_sight(pass, first, pass->end_query, BACK_QUERIES, keys.first + keys.count);
    span queries = span_of(first, BACK_QUERIES, end);
    for (unsigned afar = FROM_AFAR; head < end_head; afar = 0) {
        begin_queries(pass, head, queries, afar);
        size_t next_head = head + (queries.first + BACK_QUERIES >= end);
        span next = span_of(next_head > head ? first : queries.first + BACK_QUERIES,
                            next_head < end_head ? BACK_QUERIES : 0, end);
        size_t seen = takt_min(keys.count, queries.first + BACK_QUERIES / 2 - keys.first);
        size_t calls = takt_divide_up(seen, SQUARE) * job->layout.across * 16;
        static const int inputs[] = {Q, DY, Y};
        for (size_t i = 0; i < TAKT_COUNT_OF(inputs); i++) {
            pass->by.ahead[i] = look_ahead(like_q(job, inputs[i], next_head, next), calls);
        }
        for (int i = 0; i < 2 && next_head == end_head && pass->for_keys; i++) {
            pass->by.ahead[i] = look_ahead(like_k(job, DK + i, pass->kv_head, keys), calls);
        }
        if (pass->for_queries) {
            pass->by.ahead[3] = look_ahead(like_q(job, DQ, head, queries), calls);
        }
        sweep_block(pass, head, queries, keys);
        head = next_head;
        queries = next;
    }
}

static void run_sweep(sweep *pass)
{
    const attention_job *job = pass->job;
    const takt_bf16_attention_layout *layout = &job->layout;
    float *workspace = pass->workspace;
    pass->reach = takt_work_reach(job->work, pass->kv_head / job->work->kernel->attention.kv_heads);
    size_t earliest = takt_first_key(pass->reach, pass->first_query) / BACK_KEYS * BACK_KEYS;
    for (size_t key = takt_max(pass->first_key, earliest); key < pass->end_key; key += BACK_KEYS) {
        span keys = span_of(key, BACK_KEYS, pass->end_key);
        region k = like_k(job, K, pass->kv_head, keys);
        pack(workspace + layout->k, layout->across, k, AS_LEFT | FROM_AFAR);
        pack(workspace + layout->k_transposed, layout->keys / SQUARE, k, AS_LEFT | TERMS_DOWN);
        pack(workspace + layout->v, layout->across, like_k(job, V, pass->kv_head, keys),
             AS_LEFT | FROM_AFAR);
        size_t bytes = takt_round_up(keys.count, SQUARE) * layout->across * SQUARE * sizeof(float);
        memset(workspace + layout->dk, 0, bytes);
        memset(workspace + layout->dv, 0, bytes);
        sweep_queries(pass, keys);
        if (pass->for_keys) {
            store_squares(like_k(job, DK, pass->kv_head, keys), workspace + layout->dk, job->scale);
            store_squares(like_k(job, DV, pass->kv_head, keys), workspace + layout->dv, 1);
        }
    }
}

/* Whole key-value heads come first, and then the pieces of the others, longest first. */
static void attend_backward(const void *context, uint32_t item, uint32_t worker)
{
    const attention_job *job = context;
    sweep pass = {.job = job,
                  .workspace = job->work->workspace + worker * job->layout.floats,
                  .kv_head = item,
                  .end_query = job->length,
                  .end_key = job->length,
                  .for_queries = true,
                  .for_keys = true,
                  .by = start_engine(job->amx)};
    if (item >= job->whole_groups) {
        size_t cut = job->all_heads / job->group - job->whole_groups;
        size_t piece = (item - job->whole_groups) / cut;
        size_t place = piece / 2 * BACK_QUERIES;
        pass.kv_head = job->whole_groups + (item - job->whole_groups) % cut;
        pass.for_keys = piece % 2 == 0;
        pass.for_queries = !pass.for_keys;
        if (pass.for_keys) {
            pass.first_key = place;
        } else {
            place = pass.first_query = (job->length - 1) / BACK_QUERIES * BACK_QUERIES - place;
            pass.end_query = takt_min(place + BACK_QUERIES, job->length);
        }
        pass.end_key = takt_min(place + BACK_QUERIES, job->length);
    }
    run_sweep(&pass);
    stop_engine(&pass.by);
}

static void attention_backward(const takt_work *work, bool amx)
{
    attention_job job = attention_job_of(work, amx);
    size_t threads = job.threads;
    size_t groups = job.all_heads / job.group;
    /* Cutting a head nearly doubles its work. */
    size_t cut = 2 * (groups % threads) <= threads ? groups % threads : 0;
    job.whole_groups = groups - cut;
    takt_work_run(work, attend_backward, &job,
                  job.whole_groups + cut * 2 * takt_divide_up(job.length, BACK_QUERIES));
}

#endif
