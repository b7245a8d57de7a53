/* The tile in C, over the including file's vec_dot. */
#ifndef TAKT_BOARD_HOST_INT16_PLAIN_TILE_H
#define TAKT_BOARD_HOST_INT16_PLAIN_TILE_H

enum {
    STRIP_ROWS = 4,
    HAS_WINOGRAD = false
};

#include "board/host/int16/tile.h"

static void plain_tile(const tile *job)
{
    vec_ints sums[STRIP_ROWS][2] = {0};
    for (size_t pair = 0; pair < job->pairs; pair++) {
        for (size_t i = 0; pair % TURN_PAIRS == 0 && i < FETCH_STREAMS; i++) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond its matrix */
            const void *line = (const void *)(job->firsts[i] + job->offsets[i][pair / TURN_PAIRS]);
            __builtin_prefetch(line, 0, 2);
        }
        UNROLLED
        for (size_t row = 0; row < STRIP_ROWS; row++) {
            vec_bits a = (vec_bits)vec_splat(job->a[row * RUN_PAIRS + pair]);
            const float *b = job->b + pair * PANEL_LINES;
            sums[row][0] += vec_dot(a, (vec_bits)vec_load(b));
            sums[row][1] += vec_dot(a, (vec_bits)vec_load(b + LANES));
        }
    }
    UNROLLED
    for (size_t i = 0; i < 2 * (size_t)STRIP_ROWS; i++) {
        size_t row = i / 2;
        size_t column = i % 2 * LANES;
        vec scale = vec_load(job->b_scales + column) * job->a_scales[row];
        vec addend = vec_load(job->addend + row * job->addend_stride / sizeof(float) + column);
        vec_store(job->c + row * job->stride / sizeof(float) + column,
                  vec_fma(__builtin_convertvector(sums[row][i % 2], vec), scale, addend));
    }
}

#endif
