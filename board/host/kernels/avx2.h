/* The vector layer for AVX2 with FMA. generic/vector.h says what each function must do. */
#ifndef TAKT_BOARD_HOST_KERNELS_AVX2_H
#define TAKT_BOARD_HOST_KERNELS_AVX2_H

enum {
    LANES = 8,
    TILE_VECTORS = 2,   /* 12 sums, 2 columns and a row fill the 16 registers */
    BLOCK_COLUMNS = 256 /* 256 KiB of panels, half of the second-level cache */
};

#include "board/host/kernels/generic/vector.h"

INLINE vec vec_splat(float value)
{
    return _mm256_set1_ps(value);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return _mm256_sqrt_ps(a);
}

INLINE __m256i first_lanes(size_t count)
{
    return (__m256i)((vec_ints)vec_lane_numbers() < (int32_t)count);
}

INLINE vec vec_load_first(const float *from, size_t count)
{
    return _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void vec_store_first(float *to, vec value, size_t count)
{
    _mm256_maskstore_ps(to, first_lanes(count), value);
}

INLINE vec_bits vec_load_bytes(const uint8_t *from)
{
    return (vec_bits)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

INLINE vec_bits vec_load_halves(const uint8_t *from)
{
    return (vec_bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
}

INLINE void vec_load_columns(vec columns[4], const float *from, size_t stride)
{
    vec rows[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        rows[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from + i * stride)),
                                       _mm_loadu_ps(from + (i + 4) * stride), 1);
    }
    vec even_left = _mm256_unpacklo_ps(rows[0], rows[2]);
    vec odd_left = _mm256_unpacklo_ps(rows[1], rows[3]);
    vec even_right = _mm256_unpackhi_ps(rows[0], rows[2]);
    vec odd_right = _mm256_unpackhi_ps(rows[1], rows[3]);
    columns[0] = _mm256_unpacklo_ps(even_left, odd_left);
    columns[1] = _mm256_unpackhi_ps(even_left, odd_left);
    columns[2] = _mm256_unpacklo_ps(even_right, odd_right);
    columns[3] = _mm256_unpackhi_ps(even_right, odd_right);
}

#endif
