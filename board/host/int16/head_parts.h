/* What both passes of attention share: a head's rows as factors, and the softmax's weights. */
#ifndef TAKT_BOARD_HOST_INT16_HEAD_PARTS_H
#define TAKT_BOARD_HOST_INT16_HEAD_PARTS_H

typedef struct int16_attention {
    attention_job heads;
    takt_int16_attention_layout layout;
    tiles by;
    footprint of_queries, of_keys; /* of a piece, whose rows lie apart */
    float doublings;               /* of a weight, for each unit of its score */
    size_t panels_each;            /* in an item of the forward pass */
} int16_attention;

/* Floats of [rows, columns], as a factor with a line for each row, or with `down` for each column.
 */
INLINE factor floats_as(const float *first, size_t stride, size_t rows, size_t columns, bool down)
{
    return (factor){{(const uint8_t *)first, .row_bytes = stride * sizeof(float)},
                    down ? columns : rows,
                    down ? rows : columns,
                    .down = down};
}

static void prepare_attention(int16_attention *all, const takt_work *work, tiles by)
{
    all->heads = attention_job_of(work);
    all->layout = takt_int16_attention_lay_out(work->kernel);
    all->by = by;
    all->doublings = all->heads.scale * (float)M_LOG2E;
    factor piece =
        floats_as(work->operands[0], all->heads.query_stride, PANEL_LINES, all->heads.width, false);
    find_footprint(&all->of_queries, &piece);
    piece.matrix.row_bytes = all->heads.key_stride * sizeof(float);
    find_footprint(&all->of_keys, &piece);
}

/* One worker's view of that. */
typedef struct attendant {
    const int16_attention *all;
    const attention_job *job;
    const takt_int16_attention_layout *layout;
    uint8_t *workspace;
    takt_reach reach;
} attendant;

static attendant attendant_of(const int16_attention *all, uint32_t worker, size_t kv_head)
{
    const takt_work *work = all->heads.work;
    return (attendant){all, &all->heads, &all->layout,
                       (uint8_t *)work->workspace + worker * all->layout.bytes,
                       takt_work_reach(work, kv_head / all->heads.kv_heads)};
}

INLINE void *place_of(const attendant *by, size_t offset)
{
    return by->workspace + offset;
}

INLINE float *operand_at(const attendant *by, int operand, size_t offset)
{
    return (float *)by->job->work->operands[operand] + offset;
}

INLINE stream piece_at(const float *first, const footprint *lines)
{
    return (stream){(uintptr_t)first, lines->offsets, lines->count};
}

/* These two are for factors of one run. */

static void make_panels(const attendant *by, size_t offset, factor of)
{
    for (size_t line = 0; line < of.lines; line += PANEL_LINES) {
        quantise_panel(place_of(by, offset + takt_quantised_b_bytes(line, of.terms)), &of, line, 0,
                       place_of(by, 0));
    }
}

static void make_bands(const attendant *by, size_t offset, factor of)
{
    takt_int16_band *bands = place_of(by, offset);
    for (size_t line = 0; line < of.lines; line += PANEL_LINES) {
        quantise_rows(&bands[line / BAND_LINES], line % BAND_LINES, &of, line, 0, place_of(by, 0));
    }
}

/* From [a head's width to a run's depth, PANEL_LINES], into `count` rows. */
static void store_transposed(const attendant *by, float *rows, size_t stride, size_t count,
                             const float *columns)
{
    size_t depth = takt_run_depth(by->job->width);
    float *room = ((takt_int16_scratch *)place_of(by, 0))->widened;
    if (count == PANEL_LINES && depth == by->job->width) {
        transpose(rows, stride, columns, depth, PANEL_LINES, PANEL_LINES);
    } else {
        transpose(room, depth, columns, depth, PANEL_LINES, PANEL_LINES);
        copy_some(rows, stride, room, depth, count, by->job->width);
    }
}

/* 2 to the power x, within 3e-6, which is a tenth of what quantising then loses. It is exactly 1
 * at 0, and 0 from -127 down. NaN stays NaN. */
INLINE vec vec_weight(vec x)
{
    const float shift = 0x1.8p23F + 127; /* as in vec_exp */
    x = vec_min(vec_splat(128), vec_max(vec_splat(-127), x));
    vec shifted = x + shift;
    vec r = x - (shifted - shift);
    vec series = vec_fma(vec_splat(0x1.3a02ccp-7F), r, vec_splat(0x1.c9fc46p-5F));
    series = vec_fma(series, r, vec_splat(0x1.ec0378p-3F));
    series = vec_fma(series, r, vec_splat(0x1.62e12cp-1F));
    return vec_fma(series, r, vec_splat(1)) * (vec)((vec_bits)shifted << 23);
}

/* Weights are measured as they are made, with a line in each lane. Their norm is at most the root
 * of their largest magnitude times the sum of all, and neither of those overflows or vanishes as
 * squares would. */
typedef struct extent {
    vec most, sum;
} extent;

INLINE void extend(extent *lines, vec magnitude)
{
    lines->most = vec_max(magnitude, lines->most);
    lines->sum += magnitude;
}

/* Fills a panel's LANES lines from `line` on, from rows of `terms` that lie `stride` apart. */
INLINE void round_weights(takt_int16_panel *panel, size_t line, const float *terms, size_t stride,
                          size_t depth, extent lines)
{
    vec by_norm = vec_sqrt(lines.most) * vec_sqrt(lines.sum) * (1.0F / LARGEST_NORM);
    vec scale = scale_of(lines.most * (1.0F / LARGEST_TERM), by_norm);
    vec_store(panel->scales + line, scale);
    vec_store(panel->selves + line,
              (vec)round_lanes(*panel->pairs + line, PANEL_LINES, terms, stride, depth, 1 / scale));
}

#endif
