/* The vector layer for any CPU. generic/vector.h says what each function must do. */
#ifndef TAKT_BOARD_HOST_KERNELS_PORTABLE_H
#define TAKT_BOARD_HOST_KERNELS_PORTABLE_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Beside faster kernels these are a fallback and a second opinion, so they are kept small. */
#if defined(__x86_64__) || defined(__aarch64__)
#undef INLINE
#undef UNROLLED
#define INLINE static inline __attribute__((unused))
#define UNROLLED
#endif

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

INLINE vec_bits vec_load_bytes(const uint8_t *from)
{
    return (vec_bits){from[0], from[1], from[2], from[3]};
}

INLINE vec_bits vec_load_halves(const uint8_t *from)
{
    return (vec_bits){takt_load_16(from), takt_load_16(from + 2), takt_load_16(from + 4),
                      takt_load_16(from + 6)};
}

INLINE void vec_load_columns(vec columns[4], const float *from, size_t stride)
{
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        columns[i] = (vec){from[i], from[stride + i], from[2 * stride + i], from[3 * stride + i]};
    }
}

INLINE vec fma_by_lanes(vec a, vec b, vec c)
{
    return (vec){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                 fmaf(a[3], b[3], c[3])};
}

#if defined(__SSE2__) && !defined(__FMA__)
#ifndef CPU_HAS_FMA /* tests also compile this file as if it had none */
#define CPU_HAS_FMA __builtin_cpu_supports("fma")
#endif

INLINE __m128d low_fma(vec a, vec b, vec c)
{
    return _mm_cvtps_pd(a) * _mm_cvtps_pd(b) + _mm_cvtps_pd(c);
}

/* Without the instruction, libc's fmaf takes tens of nanoseconds. A product of floats is exact in
 * a double, and rounding the sum twice goes wrong only where it lands midway between two floats. */
__attribute__((noinline)) static vec fma_by_doubles(vec a, vec b, vec c)
{
    __m128d low = low_fma(a, b, c);
    __m128d high = low_fma(_mm_movehl_ps(a, a), _mm_movehl_ps(b, b), _mm_movehl_ps(c, c));
    vec_bits dropped = (vec_bits)_mm_shuffle_ps((vec)low, (vec)high, _MM_SHUFFLE(2, 0, 2, 0)) << 3;
    if (_mm_movemask_ps((vec)(dropped == 0x80000000U)) != 0) {
        return fma_by_lanes(a, b, c);
    }
    return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
}

/* A test before each instruction saves a second copy of every kernel. */
static inline __attribute__((always_inline)) vec vec_fma(vec a, vec b, vec c)
{
    if (__builtin_expect(!CPU_HAS_FMA, 0)) {
        return fma_by_doubles(a, b, c);
    }
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}
#else
INLINE vec vec_fma(vec a, vec b, vec c)
{
    return fma_by_lanes(a, b, c);
}
#endif

#endif
