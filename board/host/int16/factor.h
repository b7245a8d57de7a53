/* A product's operands: where their runs lie, and how to fetch them ahead. */
#ifndef TAKT_BOARD_HOST_INT16_FACTOR_H
#define TAKT_BOARD_HOST_INT16_FACTOR_H

/* A *piece* is one run of PANEL_LINES lines. In fp32, a sweep has just the time to fetch one. */
enum {
    MOST_FETCHES = sizeof(float) * PANEL_LINES * RUN_TERMS / TAKT_CACHE_LINE
};

typedef struct factor {
    takt_matrix matrix;
    size_t lines, terms;
    bool is_b, quantised;
    bool down; /* a line is a column of the matrix, not a row */
    takt_edge edge;
    const float *second, *third; /* the edge's operands after the matrix */
} factor;

static factor factor_of(const takt_kernel *kernel, bool is_b, const void *operand, bool quantised)
{
    factor made = {.lines = is_b ? kernel->matmul.n : kernel->matmul.m,
                   .terms = kernel->matmul.k,
                   .is_b = is_b,
                   .quantised = quantised,
                   .down = is_b ? !kernel->matmul.transpose_b : kernel->matmul.transpose_a};
    made.matrix = takt_matrix_of(operand, is_b ? kernel->stored : (takt_stored){0},
                                 made.down ? made.lines : made.terms);
    return made;
}

/* Where a panel or a band starts, once the factor is quantised. */
INLINE size_t quantised_offset(const factor *of, size_t line, size_t term)
{
    return of->is_b ? takt_quantised_b_bytes(of->lines, term) +
                          line / PANEL_LINES * takt_panel_bytes(of->terms - term)
                    : takt_quantised_a_bytes(line - line % BAND_LINES, of->terms) +
                          term / RUN_TERMS * sizeof(takt_int16_band);
}

/* About the memory that holds a piece. */
static takt_region region_of(const factor *of, size_t line, size_t term)
{
    if (of->quantised) {
        size_t bytes = takt_panel_bytes(of->is_b ? of->terms - term : RUN_TERMS);
        size_t offset = quantised_offset(of, line, term) +
                        (of->is_b ? 0 : line % BAND_LINES / PANEL_LINES * bytes);
        return (takt_region){(const void *)(of->matrix.bytes + offset), 0, 1,
                             bytes / sizeof(float)};
    }
    size_t lines = takt_min(PANEL_LINES, of->lines - line);
    size_t terms = takt_min(RUN_TERMS, of->terms - term);
    return of->down ? takt_matrix_region(&of->matrix, term, terms, line, lines)
                    : takt_matrix_region(&of->matrix, line, lines, term, terms);
}

/* Where a piece's cache lines lie, from its start. */
typedef struct footprint {
    uint32_t offsets[MOST_FETCHES + TILE_FETCHES];
    size_t count;
} footprint;

/* Fetching never faults, so the first piece may stand for those at the edges too. */
static void find_footprint(footprint *found, const factor *of)
{
    takt_region first = region_of(of, 0, 0);
    size_t count = 0;
    for (size_t row = 0; row < first.rows; row++) {
        for (size_t i = 0; i < first.columns && count < MOST_FETCHES; i += SUM_LANES) {
            found->offsets[count++] = (uint32_t)(row * of->matrix.row_bytes + i * sizeof(float));
        }
    }
    found->count = count;
    memset(found->offsets + count, 0, TILE_FETCHES * sizeof *found->offsets);
}

/* Cache lines that will be needed soon. `offsets` can be read for TILE_FETCHES beyond `count`. */
typedef struct stream {
    uintptr_t first;
    const uint32_t *offsets;
    size_t count;
} stream;

static stream stream_of(const factor *of, const footprint *lines, size_t line, size_t term)
{
    if (line >= of->lines || term >= of->terms) {
        return (stream){0};
    }
    return (stream){(uintptr_t)region_of(of, line, term).first, lines->offsets, lines->count};
}

#endif
