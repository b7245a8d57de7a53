/* Plain C versions of the AVX-512 intrinsics that the kernels use, after Intel's pseudocode. */
#ifndef TAKT_TEST_BOARD_AVX512_INTRINSICS_H
#define TAKT_TEST_BOARD_AVX512_INTRINSICS_H

#include "board/host/kernels/work.h"

/* Unrolling these loops over loops would only make the file slow to compile. */
#undef UNROLLED
#define UNROLLED

typedef float __m128 __attribute__((vector_size(16)));
typedef float __m512 __attribute__((vector_size(64)));
typedef uint8_t __m128i __attribute__((vector_size(16)));
typedef uint16_t __m256i __attribute__((vector_size(32)));
typedef uint32_t __m512i __attribute__((vector_size(64)));
typedef uint16_t __mmask16;

#define LANE_BY_LANE(value)                                                                        \
    __m512 result = {0};                                                                           \
    for (int i = 0; i < 16; i++) {                                                                 \
        result[i] = (value);                                                                       \
    }                                                                                              \
    return result

static inline __m512 _mm512_set1_ps(float a)
{
    LANE_BY_LANE(a);
}

__attribute__((noinline, unused)) static __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c)
{
    LANE_BY_LANE(fmaf(a[i], b[i], c[i]));
}

static inline __m512 _mm512_max_ps(__m512 a, __m512 b)
{
    LANE_BY_LANE(a[i] > b[i] ? a[i] : b[i]);
}

static inline __m512 _mm512_min_ps(__m512 a, __m512 b)
{
    LANE_BY_LANE(a[i] < b[i] ? a[i] : b[i]);
}

static inline __m512 _mm512_sqrt_ps(__m512 a)
{
    LANE_BY_LANE(sqrtf(a[i]));
}

static inline __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const float *from)
{
    LANE_BY_LANE(mask >> i & 1 ? from[i] : 0);
}

static inline void _mm512_mask_storeu_ps(float *to, __mmask16 mask, __m512 a)
{
    for (int i = 0; i < 16; i++) {
        if (mask >> i & 1) {
            to[i] = a[i];
        }
    }
}

static inline __m128 _mm_loadu_ps(const float *from)
{
    return (__m128){from[0], from[1], from[2], from[3]};
}

static inline __m128i _mm_loadu_si128(const void *from)
{
    __m128i result;
    memcpy(&result, from, sizeof result);
    return result;
}

static inline __m256i _mm256_loadu_si256(const void *from)
{
    __m256i result;
    memcpy(&result, from, sizeof result);
    return result;
}

static inline __m512i _mm512_cvtepu8_epi32(__m128i a)
{
    return __builtin_convertvector(a, __m512i);
}

static inline __m512i _mm512_cvtepu16_epi32(__m256i a)
{
    return __builtin_convertvector(a, __m512i);
}

/* The upper lanes are undefined. */
static inline __m512 _mm512_castps128_ps512(__m128 a)
{
    LANE_BY_LANE(i < 4 ? a[i] : NAN);
}

static inline __m512 _mm512_insertf32x4(__m512 a, __m128 b, int place)
{
    LANE_BY_LANE(i / 4 == place ? b[i % 4] : a[i]);
}

static inline __m512 _mm512_unpacklo_ps(__m512 a, __m512 b)
{
    LANE_BY_LANE((i % 2 ? b : a)[i / 4 * 4 + i % 4 / 2]);
}

static inline __m512 _mm512_unpackhi_ps(__m512 a, __m512 b)
{
    LANE_BY_LANE((i % 2 ? b : a)[i / 4 * 4 + 2 + i % 4 / 2]);
}

#endif
