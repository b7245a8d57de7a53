/* A short causal convolution of each column by itself, and then SiLU. Threads take columns. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_CONVOLVE_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_CONVOLVE_H

enum {
    CONVOLVE_AHEAD = 4 /* rows; a run of columns is too short for the CPU to fetch by itself */
};

/* Some columns of a convolution. Row `back` of the taps goes with the input of so many rows ago. */
typedef struct convolution {
    size_t rows, length, width, tap_count;
    const uint32_t *positions;
    size_t first, columns;
    float taps[TAKT_CONVOLVE_TAPS][COLUMN_STEP];
} convolution;

static void convolution_begin(convolution *c, const takt_work *work, unsigned positions,
                              size_t first, size_t end)
{
    const takt_kernel *kernel = work->kernel;
    c->length = kernel->convolve.length;
    c->rows = kernel->convolve.sequences * c->length;
    c->width = kernel->convolve.width;
    c->tap_count = kernel->convolve.taps;
    c->positions = kernel->convolve.has_positions ? work->operands[positions] : NULL;
    c->first = first;
    c->columns = takt_min(end - first, COLUMN_STEP);
    memset(c->taps, 0, sizeof c->taps);
}

static void convolution_take_taps(convolution *c, const float *weight)
{
    for (size_t at = 0; at < c->columns; at++) {
        for (size_t back = 0; back < c->tap_count; back++) {
            c->taps[back][at] = weight[(c->first + at + 1) * c->tap_count - 1 - back];
        }
    }
}

/* How many rows a row's result is made of. */
INLINE size_t convolution_span(const convolution *c, size_t row)
{
    size_t earlier = takt_min(row % c->length, c->positions ? c->positions[row] : SIZE_MAX);
    return takt_min(earlier + 1, c->tap_count);
}

/* Of a row that may lie outside the matrix. */
INLINE void convolution_fetch(const convolution *c, const float *matrix, size_t row)
{
    for (size_t at = 0; row < c->rows && at < c->columns; at += LINE_FLOATS) {
        __builtin_prefetch(matrix + row * c->width + c->first + at);
    }
}

INLINE vec convolution_sum(const convolution *c, const float *x, size_t span, size_t at)
{
    vec sum = vec_splat(0);
    for (size_t back = 0; back < span; back++) {
        sum = vec_fma(vec_load(c->taps[back] + at),
                      vec_load_some(x - back * c->width + at, c->columns - at), sum);
    }
    return sum;
}

SHARED_KERNEL(convolve, kernel->convolve.width, COLUMN_STEP)
{
    convolution c;
    for (size_t first = begin; TAKT_WITH_LINEAR_ATTENTION && first < end; first += COLUMN_STEP) {
        convolution_begin(&c, work, 3, first, end);
        convolution_take_taps(&c, work->operands[2]);
        for (size_t row = 0; row < c.rows; row++) {
            float *y = (float *)work->operands[0] + row * c.width + first;
            const float *x = (const float *)work->operands[1] + row * c.width + first;
            size_t span = convolution_span(&c, row);
            convolution_fetch(&c, work->operands[0], row + CONVOLVE_AHEAD);
            convolution_fetch(&c, work->operands[1], row + CONVOLVE_AHEAD);
            for (size_t at = 0; at < c.columns; at += LANES) {
                vec sum = convolution_sum(&c, x, span, at);
                vec_store_some(y + at, sum / (1 + vec_exp(-sum)), c.columns - at);
            }
        }
    }
}

/* From the last row to the first, so that the later rows of dy are already turned. */
SHARED_KERNEL(convolve_backward, kernel->convolve.width, COLUMN_STEP)
{
    convolution c;
    for (size_t first = begin; TAKT_WITH_LINEAR_ATTENTION && first < end; first += COLUMN_STEP) {
        convolution_begin(&c, work, 4, first, end);
        convolution_take_taps(&c, work->operands[3]);
        for (size_t row = c.rows; row-- > 0;) {
            float *dx = (float *)work->operands[0] + row * c.width + first;
            float *dy = (float *)work->operands[1] + row * c.width + first;
            const float *x = (const float *)work->operands[2] + row * c.width + first;
            size_t span = convolution_span(&c, row);
            size_t readers = 1;
            while (row + readers < c.rows && convolution_span(&c, row + readers) > readers) {
                readers++;
            }
            convolution_fetch(&c, work->operands[0], row - CONVOLVE_AHEAD);
            convolution_fetch(&c, work->operands[1], row - CONVOLVE_AHEAD);
            convolution_fetch(&c, work->operands[2], row - CONVOLVE_AHEAD - c.tap_count);
            for (size_t at = 0; at < c.columns; at += LANES) {
                size_t left = c.columns - at;
                vec sum = convolution_sum(&c, x, span, at);
                vec sigmoid = 1 / (1 + vec_exp(-sum));
                vec dsum = vec_load_some(dy + at, left) * sigmoid *
                           vec_fma(sum, 1 - sigmoid, vec_splat(1));
                vec result = dsum * vec_load(c.taps[0] + at);
                for (size_t later = 1; later < readers; later++) {
                    result = vec_fma(vec_load(c.taps[later] + at),
                                     vec_load_some(dy + later * c.width + at, left), result);
                }
                vec_store_some(dy + at, dsum, left);
                vec_store_some(dx + at, result, left);
            }
        }
    }
}

/* Moves the sums that the taps hold to the weight's gradient. */
static void convolution_give_taps(convolution *c, float *dweight)
{
    for (size_t at = 0; at < c->columns; at++) {
        for (size_t back = 0; back < c->tap_count; back++) {
            dweight[(c->first + at + 1) * c->tap_count - 1 - back] += c->taps[back][at];
            c->taps[back][at] = 0;
        }
    }
}

SHARED_KERNEL(convolve_backward_weight, kernel->convolve.width, COLUMN_STEP)
{
    convolution c;
    for (size_t first = begin; TAKT_WITH_LINEAR_ATTENTION && first < end; first += COLUMN_STEP) {
        convolution_begin(&c, work, 3, first, end);
        for (size_t row = 0; row < c.rows; row++) {
            const float *dsum = (const float *)work->operands[1] + row * c.width + first;
            const float *x = (const float *)work->operands[2] + row * c.width + first;
            size_t span = convolution_span(&c, row);
            convolution_fetch(&c, work->operands[1], row + CONVOLVE_AHEAD);
            convolution_fetch(&c, work->operands[2], row + CONVOLVE_AHEAD);
            for (size_t back = 0; back < span; back++) {
                for (size_t at = 0; at < c.columns; at += LANES) {
                    vec_store(c.taps[back] + at,
                              vec_fma(vec_load_some(dsum + at, c.columns - at),
                                      vec_load_some(x - back * c.width + at, c.columns - at),
                                      vec_load(c.taps[back] + at)));
                }
            }
            if ((row + 1) % DEPTH_BLOCK == 0 || row + 1 == c.rows) {
                convolution_give_taps(&c, work->operands[0]);
            }
        }
    }
}

#endif
