/* Kernels that read a stored matrix, a quad to a thread. */
#include "arena/blocks.h"
#include "board/cuda/kernels/common.cuh"

DEVICE void widen_quad(float *to, takt_stored stored, const uint8_t *matrix, uint64_t row,
                       uint64_t column, uint64_t width)
{
    matrix += takt_stored_row(stored, row) *
              (stored.row_bytes ? stored.row_bytes : takt_used_bytes(stored, width));
    uint64_t end = column + CUDA_QUAD < width ? column + CUDA_QUAD : width;
    KEEP_ROLLED
    while (column < end) {
        uint64_t first = stored.first_column + column;
        uint64_t run = takt_tiled_run(stored.tiled_columns, first, end - column);
        takt_widen_values(stored.type, matrix, takt_tiled_place(stored.tiled_columns, first), run,
                          to + column);
        column += run;
    }
}

ENTRY(widen)
{
    widen_quad(OPERAND(float, 0), takt_widened_row(arguments.kernel.stored), OPERAND(uint8_t, 1), 0,
               thread_number() * CUDA_QUAD, arguments.kernel.vector.count);
}

/* A product's b. */
ENTRY(widen_factor)
{
    const auto &shape = arguments.kernel.matmul;
    uint64_t width = shape.transpose_b ? shape.k : shape.n;
    place at = place_in_rows(width);
    if (at.row < (shape.transpose_b ? shape.n : shape.k)) {
        widen_quad(SCRATCH(float, CUDA_SCRATCH_WIDENED) + at.row * width, arguments.kernel.stored,
                   OPERAND(uint8_t, 2), at.row, at.column, width);
    }
}

ENTRY(embed)
{
    const auto &shape = arguments.kernel.embed;
    place at = place_in_rows(shape.width);
    if (at.row >= shape.rows) {
        return;
    }
    float *y = OPERAND(float, 0) + at.row * shape.width;
    uint64_t entry = uint64_t(OPERAND(uint32_t, 2)[at.row]) - shape.first_token;
    if (entry < shape.count) {
        widen_quad(y, arguments.kernel.stored, OPERAND(uint8_t, 1), entry, at.column, shape.width);
    } else if (shape.first) {
        store_quad(y, at.column, shape.width, quad{});
    }
}
