/* The delta rule's backward pass, in the words of delta.h. It goes from the last chunk to the
 * first, rebuilds each from its state, and carries the state's gradient along. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_DELTA_BACKWARD_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_DELTA_BACKWARD_H

/* Leaves the gradients of U, R, the scores, the overlaps and the three weighted Q and K. */
static void chunk_undo_products(delta_chunk *c, sheet dy, sheet dstate)
{
    size_t rows = c->rows;
    sheet du = c->valued[DELTA_DU];
    sheet dr = c->valued[DELTA_DR];
    chunk_pack(c, dstate, c->key_width, c->value_width);
    chunk_multiply(c, du, false, c->keyed[DELTA_LASTING_K], rows, NO_TRIANGLE);
    chunk_pack(c, dy, rows, c->value_width);
    chunk_multiply(c, du, true, turned(c->square[DELTA_SCORES]), rows, UPPER_FACTOR);
    chunk_solve(c, du, dr, true);
    chunk_pack(c, turned(c->valued[DELTA_U]), c->value_width, rows);
    chunk_multiply(c, c->square[DELTA_DSCORES], false, dy, rows, LOWER_RESULT);
    chunk_multiply(c, c->square[DELTA_DOVERLAPS], false, dr, rows, LOWER_RESULT);
    chunk_pack(c, turned(c->state), c->value_width, c->key_width);
    chunk_multiply(c, c->keyed[DELTA_DQ], false, dy, rows, NO_TRIANGLE);
    chunk_multiply(c, c->keyed[DELTA_DK], false, dr, rows, NO_TRIANGLE);
    chunk_pack(c, turned(dstate), c->value_width, c->key_width);
    chunk_multiply(c, c->keyed[DELTA_DLASTING_K], false, c->valued[DELTA_U], rows, NO_TRIANGLE);
}

INLINE float chunk_dot(const delta_chunk *c, size_t row, size_t keyed, size_t gradient)
{
    return row_dot(sheet_row(c->keyed[keyed], row), sheet_row(c->keyed[gradient], row),
                   c->key_width);
}

/* The gradient of a decay's logarithm is the sum, over all that has the decay as a factor, of
 * value times gradient. Nothing in it cancels, so it is as small as the decay, and 0 with it. */
static void chunk_undo_decays(const delta_chunk *c, sheet dstate, float *dlog_decays)
{
    float since[TAKT_DELTA_CHUNK] = {0}; /* of what each token passes on to token i and later */
    float old = 0;                       /* and the same of the chunk's state */
    for (size_t i = 0; i < c->key_width; i++) {
        old += row_dot(sheet_row(c->state, i), sheet_row(dstate, i), c->value_width);
    }
    old *= c->old[c->rows - 1];
    for (size_t j = 0; j < c->rows; j++) {
        since[j] = chunk_dot(c, j, DELTA_LASTING_K, DELTA_DLASTING_K);
    }
    for (size_t i = c->rows; i-- > 0;) {
        old += chunk_dot(c, i, DELTA_OLD_Q, DELTA_DQ) + chunk_dot(c, i, DELTA_OLD_K, DELTA_DK);
        lanes sum = {0};
        for (size_t at = 0; at < i; at += LANES) {
            vec both = vec_load_some(since + at, i - at);
            for (size_t pair = 0; pair < 2; pair++) {
                const float *values = sheet_row(c->square[DELTA_SCORES + pair], i);
                const float *gradients = sheet_row(c->square[DELTA_DSCORES + pair], i);
                both = vec_fma(vec_load_some(values + at, i - at),
                               vec_load_some(gradients + at, i - at), both);
            }
            vec_store_some(since + at, both, i - at);
            lanes_add(&sum, both);
        }
        dlog_decays[c->first_gate + i * c->heads] = old + sum_of_lanes(sum);
    }
}

/* Turns the gradients of the weighted Q and K into those of Q and K. */
static void chunk_undo_weights(delta_chunk *c)
{
    size_t width = c->key_width;
    sheet dscores = c->square[DELTA_DSCORES];
    sheet doverlaps = c->square[DELTA_DOVERLAPS];
    sheet dq = c->keyed[DELTA_DQ];
    sheet dk = c->keyed[DELTA_DK];
    const float *lasting = sheet_row(c->square[DELTA_KEPT], c->rows - 1);
    for (size_t i = 0; i < c->rows; i++) {
        row_keep(sheet_row(dscores, i), sheet_row(c->square[DELTA_KEPT], i), 1, i + 1);
        row_keep(sheet_row(doverlaps, i), sheet_row(c->square[DELTA_KEPT], i), -1, i);
        row_scale(sheet_row(dq, i), width, c->old[i]);
        row_scale(sheet_row(dk, i), width, -c->old[i]);
        row_add_times(sheet_row(dk, i), sheet_row(c->keyed[DELTA_DLASTING_K], i), lasting[i],
                      width);
    }
    chunk_pack(c, c->keyed[DELTA_K], c->rows, width);
    chunk_multiply(c, dq, true, dscores, c->rows, LOWER_FACTOR);
    chunk_multiply(c, dk, true, doverlaps, c->rows, LOWER_FACTOR);
    chunk_multiply(c, dk, true, turned(doverlaps), c->rows, UPPER_FACTOR);
    chunk_pack(c, c->keyed[DELTA_Q], c->rows, width);
    chunk_multiply(c, dk, true, turned(dscores), c->rows, UPPER_FACTOR);
}

/* Of unit = scale x, whose squares sum to about 1 / `inverse_square`. */
INLINE void undo_unit(float *dx, bool adds, float *dunit, const float *unit, float scale,
                      float inverse_square, size_t count)
{
    row_add_times(dunit, unit, -row_dot(dunit, unit, count) * inverse_square, count);
    if (adds) {
        row_add_times(dx, dunit, scale, count);
    } else {
        row_times(dx, dunit, scale, count);
    }
}

static void chunk_give(const delta_chunk *c, float *dqkv, float *dlogits, bool adds)
{
    size_t width = c->key_width;
    for (size_t i = 0; i < c->rows; i++) {
        float *row = dqkv + i * c->stride;
        const float *dr = sheet_row(c->valued[DELTA_DR], i);
        undo_unit(row + c->q_at, adds, sheet_row(c->keyed[DELTA_DQ], i),
                  sheet_row(c->keyed[DELTA_Q], i), c->q_scale[i], (float)width, width);
        undo_unit(row + c->k_at, adds, sheet_row(c->keyed[DELTA_DK], i),
                  sheet_row(c->keyed[DELTA_K], i), c->k_scale[i], 1, width);
        row_times(row + c->v_at, dr, 1, c->value_width);
        dlogits[c->first_gate + i * c->heads] =
            row_dot(dr, sheet_row(c->valued[DELTA_R], i), c->value_width) * (1 - c->strength[i]);
    }
}

/* One thread has all the heads that share a query and a key, and adds them up in order. */
static void delta_backward_heads(const void *context, uint32_t key_head, uint32_t worker)
{
    const takt_work *work = context;
    size_t group = work->kernel->delta.heads / work->kernel->delta.key_heads;
    delta_chunk c;
    chunk_begin(&c, work, worker);
    sheet dstate = {c.dstate, c.value_width, false};
    size_t state_floats = c.key_width * c.value_width;
    for (size_t member = 0; member < group; member++) {
        memset(c.dstate, 0, state_floats * sizeof(float));
        for (size_t chunk = takt_divide_up(work->kernel->delta.length, TAKT_DELTA_CHUNK);
             chunk-- > 0;) {
            chunk_place(&c, work->kernel, work->operands[4], key_head * group + member, chunk);
            chunk_prepare(&c, work->operands + 5);
            chunk_solve(&c, c.valued[DELTA_R], c.valued[DELTA_U], false);
            sheet given = chunk_results(&c, work->operands[3]);
            sheet dy = c.valued[DELTA_DY];
            for (size_t i = 0; i < c.rows; i++) {
                row_times(sheet_row(dy, i), sheet_row(given, i), 1, c.value_width);
            }
            chunk_undo_products(&c, dy, dstate);
            chunk_undo_decays(&c, dstate, work->operands[2]);
            chunk_undo_weights(&c);
            chunk_give(&c, work->operands[0], work->operands[1], member > 0);
            if (chunk > 0) {
                row_scale(c.dstate, state_floats, c.old[c.rows - 1]);
                chunk_pack(&c, dy, c.rows, c.value_width);
                chunk_multiply(&c, dstate, true, turned(c.keyed[DELTA_OLD_Q]), c.key_width,
                               NO_TRIANGLE);
                chunk_pack(&c, c.valued[DELTA_DR], c.rows, c.value_width);
                chunk_multiply(&c, dstate, true, turned(c.keyed[DELTA_OLD_K]), c.key_width,
                               NO_TRIANGLE);
            }
        }
    }
}

static void run_delta_backward(const takt_work *work)
{
    if (TAKT_WITH_LINEAR_ATTENTION) {
        takt_work_run(work, delta_backward_heads, work,
                      (size_t)work->kernel->delta.sequences * work->kernel->delta.key_heads);
    }
}

#endif
