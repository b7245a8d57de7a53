/* Multiplies a band by a panel, one tile at a time. The panel stays in the first-level cache. */
#ifndef TAKT_BOARD_HOST_INT16_SWEEP_H
#define TAKT_BOARD_HOST_INT16_SWEEP_H

/* c[rows, columns] = addend + band panel. */
typedef struct sweep {
    const takt_int16_band *band;
    const takt_int16_panel *panel;
    size_t first_row, first_pair; /* in the band, whose selves are those of the pairs used */
    size_t rows, columns, pairs;
    float *c;
    const float *addend; /* may be null, or c */
    size_t stride;
    stream ahead[FETCH_STREAMS];
} sweep;

static void copy_some(float *to, size_t to_stride, const float *from, size_t stride, size_t rows,
                      size_t columns)
{
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < columns; i += LANES) {
            vec_store_some(to + row * to_stride + i,
                           vec_load_some(from + row * stride + i, columns - i), columns - i);
        }
    }
}

/* A tile that overhangs c works on a copy. */
static void multiply_ragged(tile_function *multiply, const tile *job, size_t rows, size_t columns)
{
    float room[STRIP_ROWS * STRIP_COLUMNS] = {0};
    tile copy = *job;
    copy.addend = copy.c = room;
    copy.addend_stride = copy.stride = STRIP_COLUMNS * sizeof(float);
    copy_some(room, STRIP_COLUMNS, job->addend, job->addend_stride / sizeof(float), rows, columns);
    multiply(&copy);
    copy_some(job->c, job->stride / sizeof(float), room, STRIP_COLUMNS, rows, columns);
}

static void multiply_sweep(const sweep *job, const tiles *by)
{
    static const float zeros[STRIP_COLUMNS];
    static const uint32_t idle[TILE_FETCHES];
    tile part = {.pairs = job->pairs,
                 .stride = job->stride * sizeof(float),
                 .addend_stride = job->addend ? job->stride * sizeof(float) : 0};
    size_t fetched = 0;
    for (size_t row = 0, height = 0; row < job->rows; row += height) {
        height = job->rows - row + SHORT_ROWS > STRIP_ROWS ? STRIP_ROWS : SHORT_ROWS;
        tile_function *multiply = height == STRIP_ROWS ? by->tall : by->low;
        size_t rows = takt_min(height, job->rows - row);
        part.a = job->band->pairs[job->first_row + row] + job->first_pair;
        part.a_scales = job->band->scales + job->first_row + row;
        for (size_t column = 0; column < job->columns; column += STRIP_COLUMNS) {
            part.b = *job->panel->pairs + column;
            part.b_scales = job->panel->scales + column;
            part.c = job->c + row * job->stride + column;
            part.addend = job->addend ? job->addend + row * job->stride + column : zeros;
            UNROLLED
            for (size_t i = 0; i < FETCH_STREAMS; i++) {
                bool busy = fetched < job->ahead[i].count;
                part.firsts[i] = busy ? job->ahead[i].first : (uintptr_t)idle;
                part.offsets[i] = busy ? job->ahead[i].offsets + fetched : idle;
            }
            fetched += job->pairs / TURN_PAIRS;
            if (rows == height && column + STRIP_COLUMNS <= job->columns) {
                multiply(&part);
            } else {
                multiply_ragged(multiply, &part, rows,
                                takt_min(STRIP_COLUMNS, job->columns - column));
            }
        }
    }
}

#endif
