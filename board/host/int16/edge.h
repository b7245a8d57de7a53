/* A factor that is never stored: the result of a norm or of an activation, made a piece at a time
 * with the bits that its own kernel would give. */
#ifndef TAKT_BOARD_HOST_INT16_EDGE_H
#define TAKT_BOARD_HOST_INT16_EDGE_H

/* One row. The next piece lies `ahead` columns on, and is fetched meanwhile. */
INLINE void make_edge_row(float *restrict to, const factor *of, takt_edge edge, size_t row,
                          size_t column, size_t columns, size_t ahead)
{
    size_t first = row * (of->matrix.row_bytes / sizeof(float)) + column;
    const float *x = (const float *)(const void *)of->matrix.bytes + first;
    for (size_t at = 0; at < columns; at += LANES) {
        size_t left = columns - at;
        vec value = vec_load_some(x + at, left);
        __builtin_prefetch(x + at + ahead, 0, 2);
        if (edge == TAKT_EDGE_NORM) {
            value = value * of->second[row] * vec_load_some(of->third + column + at, left);
        } else {
            __builtin_prefetch(of->second + first + at + ahead, 0, 2);
            value = vec_activate(value, edge == TAKT_EDGE_GELU, false) *
                    vec_load_some(of->second + first + at, left);
        }
        vec_store_some(to + at, value, left);
    }
}

INLINE void make_edge_as(float *to, size_t stride, const factor *of, takt_edge edge, size_t row,
                         size_t rows, size_t column, size_t columns)
{
    size_t ahead = column + 2 * columns <= of->matrix.row_bytes / sizeof(float) ? columns : 0;
    for (size_t i = 0; i < rows; i++) {
        make_edge_row(to + i * stride, of, edge, row + i, column, columns, ahead);
    }
}

/* A block, into rows that lie `stride` apart. */
static void make_edge(float *to, size_t stride, const factor *of, size_t row, size_t rows,
                      size_t column, size_t columns)
{
    const factor own = *of; /* which the stores cannot be taken to change */
    if (own.edge == TAKT_EDGE_NORM) {
        make_edge_as(to, stride, &own, TAKT_EDGE_NORM, row, rows, column, columns);
    } else if (own.edge == TAKT_EDGE_SILU) {
        make_edge_as(to, stride, &own, TAKT_EDGE_SILU, row, rows, column, columns);
    } else {
        make_edge_as(to, stride, &own, TAKT_EDGE_GELU, row, rows, column, columns);
    }
}

#endif
