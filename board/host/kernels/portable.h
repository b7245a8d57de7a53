/* The vector layer for any CPU, all but vec_fma. generic/vector.h says what each function does. */
#ifndef TAKT_BOARD_HOST_KERNELS_PORTABLE_H
#define TAKT_BOARD_HOST_KERNELS_PORTABLE_H

enum {
    LANES = 4,
    TILE_VECTORS = 4,
    BLOCK_COLUMNS = 128
};

#include "board/host/kernels/generic/vector.h"

INLINE vec vec_splat(float value)
{
    return (vec){value, value, value, value};
}

INLINE vec vec_max(vec a, vec b)
{
    return vec_select((vec_bits)(a > b), a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return vec_select((vec_bits)(a < b), a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return (vec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

INLINE vec vec_load_first(const float *from, size_t count)
{
    return (vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void vec_store_first(float *to, vec value, size_t count)
{
    memcpy(to, &value, count * sizeof(float));
}

INLINE void vec_load_columns(vec columns[4], const float *from, size_t stride)
{
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        columns[i] = (vec){from[i], from[stride + i], from[2 * stride + i], from[3 * stride + i]};
    }
}

#endif
