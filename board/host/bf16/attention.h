/* Causal attention. Scores are held transposed, with a row for each key and a lane for each query.
 * Maxima and sums then never cross lanes, and weights are packed as they leave the exponential. */
#ifndef TAKT_BOARD_HOST_BF16_ATTENTION_H
#define TAKT_BOARD_HOST_BF16_ATTENTION_H

typedef struct attention_job {
    const takt_work *work;
    bool amx;
    takt_bf16_attention_layout layout;
    size_t length, width, group;
    size_t all_heads;    /* heads are numbered through all sequences */
    float scale, scale2; /* the second for powers of two */
    size_t threads;
    size_t whole_groups; /* backward only */
} attention_job;

static attention_job attention_job_of(const takt_work *work, bool amx)
{
    const takt_kernel *kernel = work->kernel;
    double scale = takt_attention_scale(kernel);
    return (attention_job){.work = work,
                           .amx = amx,
                           .layout = takt_bf16_attention_lay_out(kernel),
                           .length = kernel->attention.length,
                           .width = kernel->attention.head_width,
                           .group = kernel->attention.heads / kernel->attention.kv_heads,
                           .all_heads =
                               (size_t)kernel->attention.sequences * kernel->attention.heads,
                           .threads = takt_work_threads(work),
                           .scale = (float)scale,
                           .scale2 = (float)(scale * M_LOG2E)};
}

/* Some positions of one head, in an operand that has `heads` of them. */
SHARED region rows_of(const attention_job *job, int operand, size_t heads, size_t head,
                      span positions)
{
    span rows = {head / heads * job->length + positions.first, positions.count};
    return region_of(job->work->operands[operand], heads * job->width, rows,
                     (span){head % heads * job->width, job->width});
}

INLINE region like_q(const attention_job *job, int operand, size_t head, span positions)
{
    return rows_of(job, operand, job->work->kernel->attention.heads, head, positions);
}

INLINE region like_k(const attention_job *job, int operand, size_t kv_head, span positions)
{
    return rows_of(job, operand, job->work->kernel->attention.kv_heads, kv_head, positions);
}

/* Within 1e-4, which is a fortieth of bf16's rounding. NaN stays NaN, and -infinity gives 0. */
INLINE vec rough_exp2(vec x)
{
    x = vec_min(vec_splat(128), vec_max(vec_splat(-127), x));
    const float shift = 0x1.8p23F + 127;
    vec shifted = x + shift;
    vec r = x - (shifted - shift);
    vec series = vec_fma(vec_splat(0.05500893F), r, vec_splat(0.24221096F));
    series = vec_fma(series, r, vec_splat(0.69328293F));
    series = vec_fma(series, r, vec_splat(1));
    return series * (vec)((vec_bits)shifted << 23);
}

/* In a square of scores on the diagonal, hides each key from the queries before it. */
SHARED void hide_later_keys(float *scores)
{
    for (uint32_t at = 0; at < SQUARE_FLOATS; at += LANES) {
        vec_bits hidden = (vec_bits)(vec_lane_numbers() + at % SQUARE < at / SQUARE);
        vec_store(scores + at, vec_select(hidden, vec_splat(-INFINITY), vec_load(scores + at)));
    }
}

/* In a square of scores that starts at this key and this query, hides from each query the keys
 * before its first. */
SHARED void hide_earlier_keys(const attention_job *job, takt_reach reach, float *scores, size_t key,
                              size_t query)
{
    size_t last = takt_min(query + SQUARE, job->length) - 1;
    if (takt_first_key(reach, last) <= key) {
        return;
    }
    vec_bits hidden[2] = {0};
    for (size_t i = 0; i < SQUARE; i++) {
        hidden[i / LANES][i % LANES] =
            (uint32_t)takt_excess(takt_first_key(reach, takt_min(query + i, last)), key);
    }
    for (uint32_t at = 0; at < SQUARE_FLOATS; at += LANES) {
        vec_bits hides = (vec_bits)(hidden[at / LANES % 2] > at / SQUARE);
        vec_store(scores + at, vec_select(hides, vec_splat(-INFINITY), vec_load(scores + at)));
    }
}

/* Row i of `to` becomes, or with `adds` gains, column i of `from` x factors[i]. */
static void store_transposed(region to, const float *from, const float *factors, bool adds)
{
    for (size_t row = 0; row < to.rows; row += LANES) {
        for (size_t column = 0; column < to.columns; column += LANES) {
            vec lines[LANES];
            transpose((float *)lines, from + column * SQUARE + row, SQUARE);
            size_t left = to.columns - column;
            float *at = (float *)to.first + row * to.stride + column;
            for (size_t i = 0; i < takt_min(LANES, to.rows - row); i++) {
                vec before = adds ? vec_load_some(at + i * to.stride, left) : vec_splat(0);
                vec_store_some(at + i * to.stride, before + lines[i] * factors[row + i], left);
            }
        }
    }
}

/* One strip times `count` strips of the other operand, into consecutive squares of floats. */
typedef struct fan {
    float *c;
    bool adds;
    const float *a, *b;
    size_t a_steps, b_steps; /* from one strip to the next; 0 for the operand that has one */
    size_t count, steps;
} fan;

static void multiply_fan(engine *by, const fan *all)
{
    for (size_t i = 0; i < all->count; i++) {
        float *c = all->c + i * SQUARE_FLOATS;
        multiply(by, &(square){c, all->adds ? c : NULL, SQUARE,
                               all->a + i * all->a_steps * PACKED_FLOATS,
                               all->b + i * all->b_steps * PACKED_FLOATS, all->steps});
    }
}

/* For 16 queries, turns scores into packed weights and updates the running figures. Returns the
 * factor that brings what was summed before to the new maxima. */
static vec fold_scores(const float *scores, size_t keys, float scale2, float *weights,
                       float *maxima, float *sums)
{
    vec most[4] = {vec_splat(-FLT_MAX), vec_splat(-FLT_MAX), vec_splat(-FLT_MAX),
                   vec_splat(-FLT_MAX)};
    for (size_t key = 0; key < keys; key += 4) {
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            most[i] = vec_max(vec_load(scores + (key + i) * SQUARE), most[i]);
        }
    }
    vec maximum = vec_max(vec_max(most[0], most[1]), vec_max(most[2], most[3])) * scale2;
    maximum = vec_max(maximum, vec_load(maxima));
    vec shrink = rough_exp2(vec_load(maxima) - maximum);
    vec sum = vec_load(sums) * shrink;
    for (size_t first = 0; first < keys; first += SQUARE, weights += PACKED_FLOATS) {
#pragma GCC unroll 2
        for (size_t pair = 0; pair < LANES; pair++) {
            const float *two = scores + (first + 2 * pair) * SQUARE;
            vec even = rough_exp2(vec_fma(vec_load(two), vec_splat(scale2), -maximum));
            vec odd = rough_exp2(vec_fma(vec_load(two + SQUARE), vec_splat(scale2), -maximum));
            sum += even + odd;
            vec_store(weights + pair * LANES, pairs_across(even, odd));
        }
    }
    vec_store(maxima, maximum);
    vec_store(sums, sum);
    return shrink;
}

/* The strip of queries from `query` on meets those squares of the block from `key` on that it sees.
 */
static void attend_to_keys(const attention_job *job, engine *by, float *workspace, takt_reach reach,
                           size_t query, size_t key)
{
    size_t row = query % AHEAD_QUERIES;
    size_t skipped = takt_excess(takt_first_key(reach, query), key) / SQUARE;
    size_t steps = takt_min(query + SQUARE - key, AHEAD_KEYS) / SQUARE - skipped;
    bool first = takt_first_key(reach, query) >= key;
    const takt_bf16_attention_layout *layout = &job->layout;
    size_t across = layout->across;
    float *scores = workspace + layout->scores;
    float *weights = workspace + layout->weights;
    float *y = workspace + layout->y + row * across * SQUARE;
    multiply_fan(by, &(fan){.c = scores,
                            .a = workspace + layout->k + skipped * across * PACKED_FLOATS,
                            .a_steps = across,
                            .b = workspace + layout->q_transposed + row * across * LANES,
                            .count = steps,
                            .steps = across});
    for (size_t i = 0; i < steps; i++) {
        hide_earlier_keys(job, reach, scores + i * SQUARE_FLOATS, key + (skipped + i) * SQUARE,
                          query);
    }
    if (query < key + AHEAD_KEYS) {
        hide_later_keys(scores + (steps - 1) * SQUARE_FLOATS);
    }
    for (size_t half = 0; half < SQUARE; half += LANES) {
        float *maxima = workspace + layout->maxima + row + half;
        float *sums = workspace + layout->sums + row + half;
        if (first) {
            vec_store(maxima, vec_splat(-FLT_MAX));
            vec_store(sums, vec_splat(0));
        }
        vec shrink = fold_scores(scores + half, steps * SQUARE, job->scale2, weights + half * LANES,
                                 maxima, sums);
        for (size_t at = half; !first && at < across * SQUARE_FLOATS; at += SQUARE) {
            vec_store(y + at, vec_load(y + at) * shrink);
        }
    }
    multiply_fan(by, &(fan){.c = y,
                            .adds = !first,
                            .a = workspace + layout->v_transposed + skipped * PACKED_FLOATS,
                            .a_steps = layout->keys / SQUARE,
                            .b = weights,
                            .count = across,
                            .steps = steps});
}

static void finish_queries(const attention_job *job, float *workspace, size_t head, span queries,
                           size_t row)
{
    const takt_bf16_attention_layout *layout = &job->layout;
    span strip = span_of(queries.first + row, SQUARE, job->length);
    float *log_sum = (float *)job->work->operands[1] + head * job->length + strip.first;
    float *sums = workspace + layout->sums + row;
    for (size_t i = 0; i < strip.count; i += LANES) {
        vec maximum = vec_load(workspace + layout->maxima + row + i) * (float)M_LN2;
        vec_store_some(log_sum + i, maximum + vec_log(vec_load(sums + i)), strip.count - i);
        vec_store(sums + i, 1 / vec_load(sums + i));
    }
    store_transposed(like_q(job, 0, head, strip),
                     workspace + layout->y + row * layout->across * SQUARE, sums, false);
}

/* One head's block of queries. The longest items come first, so that threads finish together. */
static void attend(const void *context, uint32_t item, uint32_t worker)
{
    const attention_job *job = context;
    const takt_bf16_attention_layout *layout = &job->layout;
    float *workspace = job->work->workspace + worker * layout->floats;
    size_t head = item % job->all_heads;
    size_t kv_head = head / job->group;
    size_t first = ((job->length - 1) / AHEAD_QUERIES - item / job->all_heads) * AHEAD_QUERIES;
    span queries = span_of(first, AHEAD_QUERIES, job->length);
    size_t end = first + queries.count;
    engine by = start_engine(job->amx);
    pack(workspace + layout->q_transposed, layout->across, like_q(job, 2, head, queries),
         AS_RIGHT | FROM_AFAR);
    /* The first block's results are due soon. This thread will probably go on to `later_head`. */
    by.ahead[0] = (lookahead){like_q(job, 0, head, queries), .pace = first == 0 ? FASTEST_PACE : 2};
    size_t later_head = head + job->threads;
    if (later_head < job->all_heads) {
        by.ahead[3] = (lookahead){like_q(job, 2, later_head, queries), .pace = 4};
    }
    takt_reach reach = takt_work_reach(job->work, head / job->work->kernel->attention.heads);
    size_t earliest = takt_first_key(reach, first) / AHEAD_KEYS * AHEAD_KEYS;
    for (size_t key = earliest; key < end; key += AHEAD_KEYS) {
        span keys = span_of(key, AHEAD_KEYS, end);
        unsigned afar = key == earliest ? FROM_AFAR : 0;
        pack(workspace + layout->k, layout->across, like_k(job, 3, kv_head, keys), AS_LEFT | afar);
        pack(workspace + layout->v_transposed, layout->keys / SQUARE, like_k(job, 4, kv_head, keys),
             AS_LEFT | TERMS_DOWN | afar);
        size_t row = takt_excess(key, first);
        size_t calls = takt_divide_up(queries.count - row, SQUARE) * layout->across * 4;
        span next = span_of(key + AHEAD_KEYS, AHEAD_KEYS, end);
        by.ahead[1] = look_ahead(like_k(job, 3, kv_head, next), calls);
        by.ahead[2] = look_ahead(like_k(job, 4, kv_head, next), calls);
        for (; row < queries.count && takt_first_key(reach, first + row) < key + AHEAD_KEYS;
             row += SQUARE) {
            attend_to_keys(job, &by, workspace, reach, first + row, key);
            if (first + row < key + AHEAD_KEYS) {
                finish_queries(job, workspace, head, queries, row);
            }
        }
    }
    stop_engine(&by);
}

static void attention(const takt_work *work, bool amx)
{
    attention_job job = attention_job_of(work, amx);
    takt_work_run(work, attend, &job, job.all_heads * takt_divide_up(job.length, AHEAD_QUERIES));
}

#endif
