/* Copies operands into the order in which a tile reads them.
 *
 * The right operand of a product becomes panels: each holds TILE_COLUMNS columns, row after row
 * for the whole depth, with zeros beyond the last column. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_PACK_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_PACK_H

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    ROWS_AT_ONCE = 8 /* few enough to share a cache set, whatever their stride */
};
static_assert(TILE_COLUMNS % SUM_LANES == 0 && MAX_TILE_COLUMNS % TILE_COLUMNS == 0,
              "panels must hold whole sums, and fit the workspace");
static_assert(BLOCK_COLUMNS % TILE_COLUMNS == 0 && (int)BLOCK_COLUMNS <= MAX_BLOCK_COLUMNS,
              "blocks must hold whole panels, and fit the workspace");

/* From a matrix of [depth, columns], into panels of `panel_depth` rows. */
static void pack_rows(float *panels, size_t panel_depth, const float *from, size_t stride,
                      size_t depth, size_t columns)
{
    size_t whole = columns - columns % TILE_COLUMNS;
    for (size_t first = 0; first < depth; first += ROWS_AT_ONCE) {
        size_t end = takt_min(first + ROWS_AT_ONCE, depth);
        for (size_t column = 0; column < whole; column += TILE_COLUMNS) {
            for (size_t k = first; k < end; k++) {
                UNROLLED
                for (size_t i = 0; i < TILE_COLUMNS; i += LANES) {
                    vec_store(panels + column * panel_depth + k * TILE_COLUMNS + i,
                              vec_load(from + k * stride + column + i));
                }
            }
        }
    }
    for (size_t k = 0; whole < columns && k < depth; k++) {
        for (size_t i = 0, at = whole; i < TILE_COLUMNS; i += LANES, at += LANES) {
            vec_store(panels + whole * panel_depth + k * TILE_COLUMNS + i,
                      at < columns ? vec_load_some(from + k * stride + at, columns - at)
                                   : vec_splat(0));
        }
    }
}

INLINE void pack_panels(float *panels, const float *from, size_t stride, size_t depth,
                        size_t columns)
{
    pack_rows(panels, depth, from, stride, depth, columns);
}

/* A matrix of [present, depth] becomes `depth` vectors, with zeros in the other lanes. */
static void pack_lanes(float *to, size_t to_stride, const float *from, size_t stride, size_t depth,
                       size_t present)
{
    size_t k = 0;
    for (; present == LANES && k + 4 <= depth; k += 4) {
        vec four[4];
        vec_load_columns(four, from + k, stride);
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            vec_store(to + (k + i) * to_stride, four[i]);
        }
    }
    for (; k < depth; k++) {
        vec_store(to + k * to_stride, vec_splat(0));
        for (size_t lane = 0; lane < present; lane++) {
            to[k * to_stride + lane] = from[lane * stride + k];
        }
    }
}

INLINE float *column_in(float *panels, size_t depth, size_t column)
{
    return panels + (column - column % TILE_COLUMNS) * depth + column % TILE_COLUMNS;
}

/* From a matrix of [columns, depth]. */
static void pack_panels_transposed(float *panels, const float *from, size_t stride, size_t depth,
                                   size_t columns)
{
    for (size_t column = 0; column < takt_round_up(columns, TILE_COLUMNS); column += LANES) {
        size_t present = takt_min(takt_excess(columns, column), LANES);
        pack_lanes(column_in(panels, depth, column), TILE_COLUMNS,
                   from + (present > 0 ? column * stride : 0), stride, depth, present);
    }
}

/* A left operand of [depth, rows] becomes one [depth, TILE_ROWS] for each strip. Read in place, it
 * would cost a cache line for every few floats. */
static void pack_band(float *band, const float *from, size_t stride, size_t depth, size_t rows)
{
    for (size_t k = 0; k < depth; k++, from += stride, band += TILE_ROWS) {
        if (rows == BAND_ROWS) {
            UNROLLED
            for (size_t row = 0; row < BAND_ROWS; row += TILE_ROWS) {
                memcpy(band + row * depth, from + row, TILE_ROWS * sizeof(float));
            }
            continue;
        }
        size_t row = 0;
        for (; row + TILE_ROWS <= rows; row += TILE_ROWS) {
            memcpy(band + row * depth, from + row, TILE_ROWS * sizeof(float));
        }
        for (size_t i = 0; row + i < rows; i++) {
            band[row * depth + i] = from[row + i];
        }
    }
}

#endif
