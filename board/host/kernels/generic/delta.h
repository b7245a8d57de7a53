/* The gated delta rule, a chunk of tokens at a time, so that nearly all of its work is products.
 *
 * Within a chunk that starts from the state S, let kept[i,j] be the product of the decays after
 * token j up to token i, `old` that of all up to i, and `lasting` that of all after i. Then
 *   scores   = kept * Q K'                    overlaps = -kept * K K', below the diagonal
 *   R        = V - old K S + overlaps U       U = strength R, which is solved row by row
 *   Y        = old Q S + scores U             next S = old[last] S + (lasting K)' U
 * Decays are only ever multiplied, so one of 0, at the start of an example, needs no case. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_DELTA_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_DELTA_H

/* log(1 + exp(x)), also where 1 + exp(x) rounds. */
INLINE vec vec_softplus(vec x)
{
    vec small = vec_exp(vec_min(-x, x));
    vec sum = 1 + small;
    vec rest = vec_select((vec_bits)(sum == 1), small, vec_log(sum) * small / (sum - 1));
    return vec_max(vec_splat(0), x) + rest;
}

SHARED_KERNEL(decay, (size_t)kernel->delta.sequences * kernel->delta.length, 1)
{
    size_t heads = work->kernel->delta.heads;
    const float *bias = work->operands[2];
    const float *log_rate = work->operands[3];
    const uint32_t *positions = work->kernel->delta.has_positions ? work->operands[4] : NULL;
    for (size_t row = begin; TAKT_WITH_LINEAR_ATTENTION && row < end; row++) {
        float *decay = (float *)work->operands[0] + row * heads;
        const float *x = (const float *)work->operands[1] + row * heads;
        float goes_on = positions && positions[row] == 0 ? 0 : 1;
        for (size_t at = 0; at < heads; at += LANES) {
            size_t left = heads - at;
            vec time = vec_softplus(vec_load_some(x + at, left) + vec_load_some(bias + at, left));
            vec rate = vec_exp(vec_load_some(log_rate + at, left));
            vec_store_some(decay + at, vec_exp(-rate * time) * goes_on, left);
        }
    }
}

SHARED_KERNEL(decay_backward, (size_t)kernel->delta.sequences * kernel->delta.length, 1)
{
    size_t heads = work->kernel->delta.heads;
    const float *bias = work->operands[4];
    const float *log_rate = work->operands[5];
    for (size_t row = begin; TAKT_WITH_LINEAR_ATTENTION && row < end; row++) {
        float *dx = (float *)work->operands[0] + row * heads;
        float *dlog_rates = (float *)work->operands[1] + row * heads;
        const float *dlog_decay = (const float *)work->operands[2] + row * heads;
        const float *x = (const float *)work->operands[3] + row * heads;
        for (size_t at = 0; at < heads; at += LANES) {
            size_t left = heads - at;
            vec sum = vec_load_some(x + at, left) + vec_load_some(bias + at, left);
            vec dtime =
                -vec_load_some(dlog_decay + at, left) * vec_exp(vec_load_some(log_rate + at, left));
            vec_store_some(dx + at, dtime / (1 + vec_exp(-sum)), left);
            vec_store_some(dlog_rates + at, dtime * vec_softplus(sum), left);
        }
    }
}

/* Which part of a square matters: of the left operand of a product, or of its result. */
typedef enum triangle {
    NO_TRIANGLE,
    LOWER_FACTOR,
    UPPER_FACTOR,
    LOWER_RESULT
} triangle;

typedef struct sheet {
    float *first;
    size_t stride;
    bool transposed;
} sheet;

INLINE float *sheet_row(sheet matrix, size_t row)
{
    return matrix.first + row * matrix.stride;
}

INLINE sheet turned(sheet matrix)
{
    return (sheet){matrix.first, matrix.stride, true};
}

/* One head's chunk, in a worker's share of the workspace. */
typedef struct delta_chunk {
    size_t rows, key_width, value_width;
    size_t first_gate, heads;    /* of its first token, among all tokens' heads */
    size_t q_at, k_at, v_at;     /* and in the operand that holds those three */
    size_t stride;               /* of that operand */
    sheet state;                 /* at its start */
    sheet keyed[DELTA_KEYED];    /* [rows, key_width] */
    sheet valued[DELTA_VALUED];  /* [rows, value_width] */
    sheet square[DELTA_SQUARES]; /* [rows, rows] */
    float q_scale[TAKT_DELTA_CHUNK], k_scale[TAKT_DELTA_CHUNK];
    float strength[TAKT_DELTA_CHUNK], old[TAKT_DELTA_CHUNK];
    float *dstate;
    float *panels; /* the right operand of the next products, which is [depth, columns] */
    size_t depth, columns;
} delta_chunk;

static void chunk_begin(delta_chunk *c, const takt_work *work, uint32_t worker)
{
    const takt_kernel *kernel = work->kernel;
    takt_delta_layout layout = takt_delta_lay_out(kernel);
    float *own = work->workspace + worker * layout.floats;
    c->key_width = kernel->delta.key_width;
    c->value_width = kernel->delta.value_width;
    c->heads = kernel->delta.heads;
    c->stride = 2 * c->key_width * kernel->delta.key_heads + c->heads * c->value_width;
    for (size_t i = 0; i < DELTA_KEYED; i++) {
        c->keyed[i] = (sheet){own + layout.keyed[i], layout.key_stride, false};
    }
    for (size_t i = 0; i < DELTA_VALUED; i++) {
        c->valued[i] = (sheet){own + layout.valued[i], layout.value_stride, false};
    }
    for (size_t i = 0; i < DELTA_SQUARES; i++) {
        c->square[i] = (sheet){own + layout.squares[i], TAKT_DELTA_CHUNK, false};
    }
    c->dstate = own + layout.dstate;
    c->panels = own + layout.panels;
}

/* `head` counts through all sequences. */
static void chunk_place(delta_chunk *c, const takt_kernel *kernel, float *states, size_t head,
                        size_t chunk)
{
    size_t length = kernel->delta.length;
    size_t key_heads = kernel->delta.key_heads;
    size_t row = head / c->heads * length + chunk * TAKT_DELTA_CHUNK;
    size_t number = head * takt_divide_up(length, TAKT_DELTA_CHUNK) + chunk;
    c->rows = takt_min(length - chunk * TAKT_DELTA_CHUNK, TAKT_DELTA_CHUNK);
    c->first_gate = row * c->heads + head % c->heads;
    c->q_at = row * c->stride + head % c->heads * key_heads / c->heads * c->key_width;
    c->k_at = c->q_at + key_heads * c->key_width;
    c->v_at = row * c->stride + 2 * key_heads * c->key_width + head % c->heads * c->value_width;
    c->state = (sheet){states + number * c->key_width * c->value_width, c->value_width, false};
}

/* The chunk's part of y or of dy. */
INLINE sheet chunk_results(const delta_chunk *c, float *all)
{
    return (sheet){all + c->first_gate * c->value_width, c->heads * c->value_width, false};
}

static void chunk_pack(delta_chunk *c, sheet b, size_t depth, size_t columns)
{
    c->depth = depth;
    c->columns = columns;
    if (b.transposed) {
        pack_panels_transposed(c->panels, b.first, b.stride, depth, columns);
    } else {
        pack_panels(c->panels, b.first, b.stride, depth, columns);
    }
}

/* A strip of rows from `row` on, over the terms from `first` up to `end`. */
static strip chunk_strip(const delta_chunk *c, sheet result, sheet a, size_t row, size_t rows,
                         size_t first, size_t end)
{
    return (strip){.rows = takt_min(rows - row, TILE_ROWS),
                   .columns = c->columns,
                   .depth = end - first,
                   .a = a.transposed ? sheet_row(a, first) + row : sheet_row(a, row) + first,
                   .a_stride = a.stride,
                   .a_transposed = a.transposed,
                   .panels = c->panels + first * TILE_COLUMNS,
                   .panel_depth = c->depth,
                   .c = sheet_row(result, row),
                   .addend = sheet_row(result, row),
                   .c_stride = result.stride};
}

/* result = a b, or result += a b, where b is what was packed. */
static void chunk_multiply(const delta_chunk *c, sheet result, bool adds, sheet a, size_t rows,
                           triangle part)
{
    for (size_t row = 0; row < rows; row += TILE_ROWS) {
        size_t end = takt_min(row + TILE_ROWS, rows);
        strip job = chunk_strip(c, result, a, row, rows, part == UPPER_FACTOR ? row : 0,
                                part == LOWER_FACTOR ? end : c->depth);
        job.columns =
            part == LOWER_RESULT ? takt_min(takt_round_up(end, SUM_LANES), rows) : job.columns;
        job.addend = adds ? job.addend : NULL;
        multiply_strip(&job);
    }
}

INLINE void row_times(float *y, const float *x, float factor, size_t count)
{
    for (size_t at = 0; at < count; at += LANES) {
        vec_store_some(y + at, vec_load_some(x + at, count - at) * factor, count - at);
    }
}

INLINE void row_add_times(float *y, const float *x, float factor, size_t count)
{
    for (size_t at = 0; at < count; at += LANES) {
        size_t left = count - at;
        vec sum =
            vec_fma(vec_load_some(x + at, left), vec_splat(factor), vec_load_some(y + at, left));
        vec_store_some(y + at, sum, left);
    }
}

/* Completes rest = rest + overlaps scaled, where scaled = strength rest, and leaves `scaled`
 * packed. The backward pass has the transposed overlaps, and so goes from the last row up. */
static void chunk_solve(delta_chunk *c, sheet rest, sheet scaled, bool backward)
{
    sheet overlaps = c->square[DELTA_OVERLAPS];
    size_t strips = takt_divide_up(c->rows, TILE_ROWS);
    c->depth = c->rows;
    c->columns = c->value_width;
    for (size_t done = 0; done < strips; done++) {
        size_t first = (backward ? strips - 1 - done : done) * TILE_ROWS;
        size_t end = takt_min(first + TILE_ROWS, c->rows);
        if (done > 0) {
            strip job = backward
                            ? chunk_strip(c, rest, turned(overlaps), first, c->rows, end, c->rows)
                            : chunk_strip(c, rest, overlaps, first, c->rows, 0, first);
            multiply_strip(&job);
        }
        for (size_t step = 0; step < end - first; step++) {
            size_t i = backward ? end - 1 - step : first + step;
            for (size_t j = backward ? i + 1 : first; j < (backward ? end : i); j++) {
                float overlap = backward ? sheet_row(overlaps, j)[i] : sheet_row(overlaps, i)[j];
                row_add_times(sheet_row(rest, i), sheet_row(scaled, j), overlap, c->columns);
            }
            row_times(sheet_row(scaled, i), sheet_row(rest, i), c->strength[i], c->columns);
        }
        pack_rows(c->panels + first * TILE_COLUMNS, c->depth, sheet_row(scaled, first),
                  scaled.stride, end - first, c->columns);
    }
}

/* Multiplies the first `count` of a square's row by those of `kept`, and clears the others. */
INLINE void row_keep(float *row, const float *kept, float sign, size_t count)
{
    for (size_t at = 0; at < TAKT_DELTA_CHUNK; at += LANES) {
        vec_bits wanted = (vec_bits)(vec_lane_numbers() + (uint32_t)at < (uint32_t)count);
        vec value = vec_select(wanted, vec_load(row + at), vec_splat(0));
        vec_store(row + at, value * vec_load(kept + at) * sign);
    }
}

/* Squares that overflow would otherwise turn the row into harmless zeros. */
INLINE float unit_scale(const float *x, size_t count)
{
    float squares = row_dot(x, x, count);
    return isinf(squares) ? NAN : 1 / sqrtf(squares + TAKT_DELTA_EPSILON);
}

INLINE void row_fetch(const float *row, size_t count)
{
    for (size_t at = 0; at < count; at += LINE_FLOATS) {
        __builtin_prefetch(row + at, 0, 2);
    }
}

/* Gets as far as R = V - old K S, and leaves S packed. `inputs` are qkv, logits and decays. */
static void chunk_prepare(delta_chunk *c, void *const *inputs)
{
    const float *qkv = inputs[0];
    const float *logits = (const float *)inputs[1] + c->first_gate;
    const float *decays = (const float *)inputs[2] + c->first_gate;
    size_t width = c->key_width;
    float shrink = 1 / sqrtf((float)width);
    for (size_t i = 0; i < c->rows; i++) {
        float *kept = sheet_row(c->square[DELTA_KEPT], i);
        float decay = decays[i * c->heads];
        memset(kept, 0, TAKT_DELTA_CHUNK * sizeof *kept);
        row_times(kept, kept - (i > 0 ? TAKT_DELTA_CHUNK : 0), decay, i);
        kept[i] = 1;
        c->old[i] = i > 0 ? c->old[i - 1] * decay : decay;
        c->strength[i] = 1 / (1 + scalar_exp(-logits[i * c->heads]));
        row_fetch(qkv + c->q_at + i * c->stride, width);
        row_fetch(qkv + c->k_at + i * c->stride, width);
        row_fetch(qkv + c->v_at + i * c->stride, c->value_width);
    }
    const float *lasting = sheet_row(c->square[DELTA_KEPT], c->rows - 1);
    for (size_t i = 0; i < c->rows; i++) {
        float *q = sheet_row(c->keyed[DELTA_Q], i);
        float *k = sheet_row(c->keyed[DELTA_K], i);
        c->q_scale[i] = unit_scale(qkv + c->q_at + i * c->stride, width) * shrink;
        c->k_scale[i] = unit_scale(qkv + c->k_at + i * c->stride, width);
        row_times(q, qkv + c->q_at + i * c->stride, c->q_scale[i], width);
        row_times(k, qkv + c->k_at + i * c->stride, c->k_scale[i], width);
        row_times(sheet_row(c->keyed[DELTA_OLD_Q], i), q, c->old[i], width);
        row_times(sheet_row(c->keyed[DELTA_OLD_K], i), k, -c->old[i], width);
        row_times(sheet_row(c->keyed[DELTA_LASTING_K], i), k, lasting[i], width);
        row_times(sheet_row(c->valued[DELTA_R], i), qkv + c->v_at + i * c->stride, 1,
                  c->value_width);
    }
    chunk_pack(c, turned(c->keyed[DELTA_K]), width, c->rows);
    chunk_multiply(c, c->square[DELTA_SCORES], false, c->keyed[DELTA_Q], c->rows, LOWER_RESULT);
    chunk_multiply(c, c->square[DELTA_OVERLAPS], false, c->keyed[DELTA_K], c->rows, LOWER_RESULT);
    for (size_t i = 0; i < c->rows; i++) {
        const float *kept = sheet_row(c->square[DELTA_KEPT], i);
        row_keep(sheet_row(c->square[DELTA_SCORES], i), kept, 1, i + 1);
        row_keep(sheet_row(c->square[DELTA_OVERLAPS], i), kept, -1, i);
    }
    chunk_pack(c, c->state, width, c->value_width);
    chunk_multiply(c, c->valued[DELTA_R], true, c->keyed[DELTA_OLD_K], c->rows, NO_TRIANGLE);
}

static void delta_head(const void *context, uint32_t head, uint32_t worker)
{
    const takt_work *work = context;
    size_t chunks = takt_divide_up(work->kernel->delta.length, TAKT_DELTA_CHUNK);
    delta_chunk c;
    chunk_begin(&c, work, worker);
    size_t state_floats = c.key_width * c.value_width;
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        chunk_place(&c, work->kernel, work->operands[1], head, chunk);
        if (chunk == 0) {
            memset(c.state.first, 0, state_floats * sizeof(float));
        }
        sheet y = chunk_results(&c, work->operands[0]);
        chunk_prepare(&c, work->operands + 2);
        chunk_multiply(&c, y, false, c.keyed[DELTA_OLD_Q], c.rows, NO_TRIANGLE);
        chunk_solve(&c, c.valued[DELTA_R], c.valued[DELTA_U], false);
        chunk_multiply(&c, y, true, c.square[DELTA_SCORES], c.rows, LOWER_FACTOR);
        if (chunk + 1 < chunks) {
            sheet next = {c.state.first + state_floats, c.value_width, false};
            row_times(next.first, c.state.first, c.old[c.rows - 1], state_floats);
            chunk_multiply(&c, next, true, turned(c.keyed[DELTA_LASTING_K]), c.key_width,
                           NO_TRIANGLE);
        }
    }
}

static void run_delta(const takt_work *work)
{
    if (TAKT_WITH_LINEAR_ATTENTION) {
        takt_work_run(work, delta_head, work,
                      (size_t)work->kernel->delta.sequences * work->kernel->delta.heads);
    }
}

#endif
