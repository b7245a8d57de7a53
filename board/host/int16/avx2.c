/* int16 products with AVX2, and with AVX-VNNI. */
#include "board/host/int16/int16.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#include "board/host/kernels/avx2.h"

enum {
    STRIP_ROWS = 4
};
#define VECTOR "ymm"
#define ALL_VECTORS FIRST_VECTORS

#include "board/host/int16/x86_tile.h"

INLINE vec_ints vec_dot(vec_bits a, vec_bits b)
{
    return (vec_ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#include "board/host/int16/run.h"

DEFINE_TILE(with_vnni, STRIP_ROWS, NO_ROW, true)
DEFINE_TILE(without_vnni, STRIP_ROWS, NO_ROW, false)

void takt_int16_run_avxvnni(const takt_work *work)
{
    run_kernel(work, (tiles){with_vnni, with_vnni});
}

void takt_int16_run_avx2(const takt_work *work)
{
    run_kernel(work, (tiles){without_vnni, without_vnni});
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
