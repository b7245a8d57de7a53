/* Kernels that read a stored matrix, a quad to a thread. */
#include "arena/blocks.h"
#include "board/cuda/kernels/common.cuh"

/* The quad that starts at `column`, to the start of `to`. */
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
                          to);
        column += run;
        to += run;
    }
}

ENTRY(widen)
{
    uint64_t column = thread_number() * CUDA_QUAD;
    widen_quad(OPERAND(float, 0) + column, takt_widened_row(arguments.kernel.stored),
               OPERAND(uint8_t, 1), 0, column, arguments.kernel.vector.count);
}

/* A product's factor, into rows that lie row_stride apart. Those beyond a count become zero.
 * `count` is 1 for a stored factor, and 0 for a plain one. */
ENTRY(stage_factor)
{
    const auto &shape = arguments.kernel.gather;
    const takt_stored &stored = arguments.kernel.stored;
    place at = place_in_rows(shape.width);
    if (at.row >= shape.rows) {
        return;
    }
    quad values = {};
    if (arguments.count > 0) {
        /* Widening picks its places as it goes, which registers do not allow. */
        float *own = shared_memory<float[CUDA_BLOCK * CUDA_QUAD]>() + threadIdx.x * CUDA_QUAD;
        widen_quad(own, stored, OPERAND(uint8_t, 1), at.row, at.column, shape.width);
        values = load_quad(own, 0, shape.width - at.column);
    } else if (has_row(arguments, at.row)) {
        values = load_quad(TENSOR(1) + at.row * shape.width, at.column, shape.width);
    }
    store_quad(TENSOR(0) + at.row * shape.row_stride, at.column, shape.width, values);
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
        widen_quad(y + at.column, arguments.kernel.stored, OPERAND(uint8_t, 1), entry, at.column,
                   shape.width);
    } else if (shape.first) {
        store_quad(y, at.column, shape.width, quad{});
    }
}
