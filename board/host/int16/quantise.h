/* Turns runs of floats into scales and pairs, SUM_LANES lines at a time.
 *
 * A line's terms lie *along* a row of its matrix, or *down* a column. Either way, term i joins
 * partial sum i % SUM_LANES of the squares, so a matrix and its transpose give the same bits. The
 * sums of integers have no order, so a pair is whatever costs no shuffle: terms i and i + LANES. */
#ifndef TAKT_BOARD_HOST_INT16_QUANTISE_H
#define TAKT_BOARD_HOST_INT16_QUANTISE_H

enum {
    SUMS_AT_ONCE = 4
};

static_assert(DEPTH_STEP % (2 * SUM_LANES) == 0, "a short run must fill whole vectors of pairs");

/* One run of SUM_LANES lines. */
typedef struct runs {
    const float *first;
    size_t stride, depth;
} runs;

typedef float square[SUM_LANES][SUM_LANES];

/* Each column is a line's. */
typedef struct measures {
    square squares;
    float most[SUM_LANES];
} measures;

/* `from` has `rows` of `columns`: multiples of LANES and of 4. */
INLINE void transpose(float *to, size_t to_stride, const float *from, size_t rows, size_t columns,
                      size_t from_stride)
{
    for (size_t row = 0; row < rows; row += LANES) {
        for (size_t column = 0; column < columns; column += 4) {
            vec four[4];
            vec_load_columns(four, from + row * from_stride + column, from_stride);
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                vec_store(to + (column + i) * to_stride + row, four[i]);
            }
        }
    }
}

INLINE vec vec_magnitude(vec x)
{
    return (vec)((vec_bits)x & 0x7fffffff);
}

/* The squares are of each line times its lift, unless that is null. */
INLINE void measure_along(measures *found, runs x, const float *lifts)
{
    square squares;
    float most[SUM_LANES][LANES];
    for (size_t first = 0; first < SUM_LANES; first += SUMS_AT_ONCE / PARTS) {
        vec sums[SUMS_AT_ONCE] = {0};
        vec largest[SUMS_AT_ONCE] = {0};
        for (size_t k = 0; k < x.depth; k += SUM_LANES) {
            UNROLLED
            for (size_t i = 0; i < SUMS_AT_ONCE; i++) {
                size_t line = first + i / PARTS;
                vec term = vec_load(x.first + line * x.stride + k + i % PARTS * LANES);
                largest[i] = vec_max(vec_magnitude(term), largest[i]);
                term = lifts ? term * lifts[line] : term;
                sums[i] = vec_fma(term, term, sums[i]);
            }
        }
        UNROLLED
        for (size_t i = 0; i < SUMS_AT_ONCE; i++) {
            largest[i] = i % PARTS > 0 ? vec_max(largest[i], largest[i - 1]) : largest[i];
            vec_store(most[first + i / PARTS], largest[i]);
            vec_store(squares[first + i / PARTS] + i % PARTS * LANES, sums[i]);
        }
    }
    transpose(*found->squares, SUM_LANES, *squares, SUM_LANES, SUM_LANES, SUM_LANES);
    transpose(*squares, SUM_LANES, *most, SUM_LANES, LANES, LANES);
    for (size_t line = 0; line < SUM_LANES; line += LANES) {
        vec largest = vec_load(*squares + line);
        UNROLLED
        for (size_t i = 1; i < LANES; i++) {
            largest = vec_max(vec_load(squares[i] + line), largest);
        }
        vec_store(found->most + line, largest);
    }
}

INLINE void measure_down(measures *found, runs x, const float *lifts)
{
    vec largest[SUMS_AT_ONCE] = {0};
    for (size_t first = 0; first < SUM_LANES; first += SUMS_AT_ONCE / PARTS) {
        vec sums[SUMS_AT_ONCE] = {0};
        for (size_t k = first; k < x.depth; k += SUM_LANES) {
            UNROLLED
            for (size_t i = 0; i < SUMS_AT_ONCE; i++) {
                size_t line = i % PARTS * LANES;
                vec term = vec_load(x.first + (k + i / PARTS) * PANEL_LINES + line);
                largest[i] = vec_max(vec_magnitude(term), largest[i]);
                term = lifts ? term * vec_load(lifts + line) : term;
                sums[i] = vec_fma(term, term, sums[i]);
            }
        }
        UNROLLED
        for (size_t i = 0; i < SUMS_AT_ONCE; i++) {
            vec_store(found->squares[first + i / PARTS] + i % PARTS * LANES, sums[i]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < SUMS_AT_ONCE; i++) {
        largest[i] = i >= PARTS ? vec_max(largest[i], largest[i - PARTS]) : largest[i];
        vec_store(found->most + i % PARTS * LANES, largest[i]);
    }
}

INLINE void measure(measures *found, runs x, bool down, const float *lifts)
{
    if (down) {
        measure_down(found, x, lifts);
    } else {
        measure_along(found, x, lifts);
    }
}

/* Powers of two under which no line's squares overflow or vanish. False if all are 1. */
INLINE bool find_lifts(float *lifts, const float *most)
{
    vec_bits any = {0};
    for (size_t line = 0; line < SUM_LANES; line += LANES) {
        vec largest = vec_load(most + line);
        vec_bits huge = (vec_bits)(largest > 0x1p50F);
        vec_bits tiny = (vec_bits)(largest < 0x1p-50F) & (vec_bits)(largest >= FLT_MIN);
        vec lift = vec_select(tiny, vec_splat(0x1p90F), vec_splat(1));
        vec_store(lifts + line, vec_select(huge, vec_splat(0x1p-90F), lift));
        any |= huge | tiny;
    }
    uint32_t some = 0;
    for (size_t i = 0; i < LANES; i++) {
        some |= any[i];
    }
    return some != 0;
}

/* NaN unless `by_norm` is finite. */
INLINE vec scale_of(vec by_most, vec by_norm)
{
    vec scale = vec_max(vec_splat(FLT_MIN), vec_max(by_most, by_norm));
    return scale + scale * 0;
}

/* A run that is not finite gets NaN. */
static void find_scales(float *scales, float *inverses, runs x, bool down, float largest)
{
    measures found;
    float lifts[SUM_LANES];
    measure(&found, x, down, NULL);
    if (find_lifts(lifts, found.most)) {
        measure(&found, x, down, lifts);
    }
    for (size_t line = 0; line < SUM_LANES; line += LANES) {
        vec sums[SUM_LANES];
        UNROLLED
        for (size_t i = 0; i < SUM_LANES; i++) {
            sums[i] = vec_load(found.squares[i] + line);
        }
        UNROLLED
        for (size_t half = SUM_LANES / 2; half > 0; half /= 2) {
            UNROLLED
            for (size_t i = 0; i < half; i++) {
                sums[i] += sums[i + half];
            }
        }
        vec by_norm = vec_sqrt(sums[0]) / (vec_load(lifts + line) * (float)LARGEST_NORM);
        vec scale = scale_of(vec_load(found.most + line) / largest, by_norm);
        vec_store(scales + line, scale);
        vec_store(inverses + line, 1 / scale);
    }
}

INLINE vec_bits pair_of(vec low, vec high, vec inverse)
{
    /* Adding this rounds to a whole number, and leaves it in the low bits. */
    const vec shift = vec_splat(0x1.8p23F);
    return ((vec_bits)vec_fma(low, inverse, shift) & 0xffff) |
           (vec_bits)vec_fma(high, inverse, shift) << 16;
}

/* Into [SUM_LANES, RUN_PAIRS]. A line's self is the dot product of its even and its odd pairs. */
static void round_along(float *pairs, float *selves, runs x, const float *inverses)
{
    typedef uint64_t couples __attribute__((vector_size(sizeof(vec))));
    float parts[SUM_LANES][LANES];
    for (size_t line = 0; line < SUM_LANES; line++) {
        const float *from = x.first + line * x.stride;
        vec inverse = vec_splat(inverses[line]);
        vec_bits self = {0};
#pragma GCC unroll 2
        for (size_t k = 0; k < x.depth; k += 2 * (size_t)LANES) {
            vec_bits pair = pair_of(vec_load(from + k), vec_load(from + k + LANES), inverse);
            vec_store(pairs + line * RUN_PAIRS + k / 2, (vec)pair);
            if (HAS_WINOGRAD) {
                self += (vec_bits)vec_dot(pair, (vec_bits)((couples)pair >> 32));
            }
        }
        vec_store(parts[line], (vec)self);
    }
    for (size_t line = 0; HAS_WINOGRAD && line < SUM_LANES; line += LANES) {
        vec_bits self = {0};
        UNROLLED
        for (size_t i = 0; i < LANES; i += 4) {
            vec four[4];
            vec_load_columns(four, parts[line] + i, LANES);
            self += (vec_bits)four[0] + (vec_bits)four[2];
        }
        vec_store(selves + line, (vec)self);
    }
}

/* From [depth, LANES] into [depth / 2, LANES], each in rows so far apart. Returns the selves. */
INLINE vec_bits round_lanes(float *pairs, size_t stride, const float *terms, size_t term_stride,
                            size_t depth, vec inverse)
{
    vec_bits self = {0};
    for (size_t k = 0; k < depth; k += 2 * (size_t)LANES) {
        const float *from = terms + k * term_stride;
        vec_bits made[LANES];
        UNROLLED
        for (size_t i = 0; i < LANES; i++) {
            made[i] = pair_of(vec_load(from + i * term_stride),
                              vec_load(from + (i + LANES) * term_stride), inverse);
            vec_store(pairs + (k / 2 + i) * stride, (vec)made[i]);
            if (HAS_WINOGRAD && i % 2 == 1) {
                self += (vec_bits)vec_dot(made[i - 1], made[i]);
            }
        }
    }
    return self;
}

/* The same for SUM_LANES lines of a piece. */
static void round_down(float *pairs, size_t stride, float *selves, const float *terms, size_t depth,
                       const float *inverses)
{
    for (size_t line = 0; line < SUM_LANES; line += LANES) {
        vec_store(selves + line, (vec)round_lanes(pairs + line, stride, terms + line, PANEL_LINES,
                                                  depth, vec_load(inverses + line)));
    }
}

INLINE runs gather_columns(float *to, runs from)
{
#pragma GCC unroll 4
    for (size_t row = 0; row < from.depth; row++) {
        UNROLLED
        for (size_t i = 0; i < PANEL_LINES; i += LANES) {
            vec_store(to + row * PANEL_LINES + i, vec_load(from.first + row * from.stride + i));
        }
    }
    return (runs){to, PANEL_LINES, from.depth};
}

/* A piece: in place if it is whole, plain and along its rows, else gathered, with zeros around.
 * Down the columns, its rows lie too far apart to stay in the cache. */
static runs runs_of(const factor *of, size_t line, size_t term, float *widened)
{
    size_t depth = takt_run_depth(of->terms - term);
    size_t lines = takt_min(PANEL_LINES, of->lines - line);
    size_t terms = takt_min(RUN_TERMS, of->terms - term);
    size_t row = of->down ? term : line;
    size_t rows = of->down ? terms : lines;
    size_t column = of->down ? line : term;
    size_t columns = of->down ? lines : terms;
    size_t stride = of->down ? PANEL_LINES : depth;
    bool whole = lines == PANEL_LINES && terms == depth;
    if (whole && !of->edge && takt_stored_is_plain(of->matrix.stored)) {
        runs plain = {NULL, of->matrix.row_bytes / sizeof(float), depth};
        plain.first = (const float *)(const void *)of->matrix.bytes + row * plain.stride + column;
        return of->down ? gather_columns(widened, plain) : plain;
    }
    if (!whole) {
        memset(widened, 0, PANEL_LINES * depth * sizeof *widened);
    }
    if (of->edge) {
        make_edge(widened, stride, of, row, rows, column, columns);
    } else if (whole) {
        widen_block(widened, &of->matrix, row, rows, column, columns);
    } else {
        for (size_t i = 0; i < rows; i++) {
            widen_block(widened + i * stride, &of->matrix, row + i, 1, column, columns);
        }
    }
    return (runs){widened, stride, depth};
}

INLINE runs later_lines(runs x, bool down, size_t lines)
{
    x.first += lines * (down ? 1 : x.stride);
    return x;
}

static void quantise_panel(takt_int16_panel *panel, const factor *b, size_t line, size_t term,
                           takt_int16_scratch *scratch)
{
    runs all = runs_of(b, line, term, scratch->widened);
    for (size_t at = 0; at < PANEL_LINES; at += SUM_LANES) {
        runs x = later_lines(all, b->down, at);
        float inverses[SUM_LANES];
        find_scales(panel->scales + at, inverses, x, b->down, LARGEST_TERM);
        if (b->down) {
            round_down(*panel->pairs + at, PANEL_LINES, panel->selves + at, x.first, x.depth,
                       inverses);
        } else {
            round_along(scratch->pairs, panel->selves + at, x, inverses);
            transpose(*panel->pairs + at, PANEL_LINES, scratch->pairs, SUM_LANES, x.depth / 2,
                      RUN_PAIRS);
        }
    }
}

/* A piece, into the band's rows from `first` on. */
static void quantise_rows(takt_int16_band *band, size_t first, const factor *a, size_t line,
                          size_t term, takt_int16_scratch *scratch)
{
    runs all = runs_of(a, line, term, scratch->widened);
    for (size_t done = 0; done < takt_min(PANEL_LINES, a->lines - line); done += SUM_LANES) {
        size_t at = first + done;
        runs x = later_lines(all, a->down, done);
        float inverses[SUM_LANES];
        find_scales(band->scales + at, inverses, x, a->down, LARGEST_TERM);
        if (a->down) {
            round_down(scratch->pairs, SUM_LANES, band->selves + at, x.first, x.depth, inverses);
            transpose(band->pairs[at], RUN_PAIRS, scratch->pairs, x.depth / 2, SUM_LANES,
                      SUM_LANES);
        } else {
            round_along(band->pairs[at], band->selves + at, x, inverses);
        }
    }
}

#endif
