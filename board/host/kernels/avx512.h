/* The vector layer for AVX-512F. generic/vector.h says what each function must do. */
#ifndef TAKT_BOARD_HOST_KERNELS_AVX512_H
#define TAKT_BOARD_HOST_KERNELS_AVX512_H

enum {
    LANES = 16,
    TILE_VECTORS = 4,   /* 24 sums, 4 columns and a row, of the 32 registers */
    BLOCK_COLUMNS = 512 /* 512 KiB of panels, half of the second-level cache */
};

#include "board/host/kernels/generic/vector.h"

INLINE vec vec_splat(float value)
{
    return _mm512_set1_ps(value);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return _mm512_sqrt_ps(a);
}

INLINE __mmask16 first_lanes(size_t count)
{
    return (__mmask16)((1U << count) - 1);
}

INLINE vec vec_load_first(const float *from, size_t count)
{
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void vec_store_first(float *to, vec value, size_t count)
{
    _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

INLINE vec_bits vec_load_bytes(const uint8_t *from)
{
    return (vec_bits)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

INLINE vec_bits vec_load_halves(const uint8_t *from)
{
    return (vec_bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
}

INLINE void vec_load_columns(vec columns[4], const float *from, size_t stride)
{
    vec rows[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        rows[i] = _mm512_castps128_ps512(_mm_loadu_ps(from + i * stride));
        rows[i] = _mm512_insertf32x4(rows[i], _mm_loadu_ps(from + (i + 4) * stride), 1);
        rows[i] = _mm512_insertf32x4(rows[i], _mm_loadu_ps(from + (i + 8) * stride), 2);
        rows[i] = _mm512_insertf32x4(rows[i], _mm_loadu_ps(from + (i + 12) * stride), 3);
    }
    vec even_left = _mm512_unpacklo_ps(rows[0], rows[2]);
    vec odd_left = _mm512_unpacklo_ps(rows[1], rows[3]);
    vec even_right = _mm512_unpackhi_ps(rows[0], rows[2]);
    vec odd_right = _mm512_unpackhi_ps(rows[1], rows[3]);
    columns[0] = _mm512_unpacklo_ps(even_left, odd_left);
    columns[1] = _mm512_unpackhi_ps(even_left, odd_left);
    columns[2] = _mm512_unpacklo_ps(even_right, odd_right);
    columns[3] = _mm512_unpackhi_ps(even_right, odd_right);
}

#endif
