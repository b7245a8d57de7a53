/* int16 products with AVX-512 BW, and with its VNNI. */
#include "board/host/int16/int16.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx2,fma"))),                 \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx2,fma")
#endif

#include "board/host/kernels/avx512.h"

enum {
    STRIP_ROWS = 12
};
#define VECTOR "zmm"
#define ALL_VECTORS                                                                                \
    FIRST_VECTORS, "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23",         \
        "xmm24", "xmm25", "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31"

#include "board/host/int16/x86_tile.h"

INLINE vec_ints vec_dot(vec_bits a, vec_bits b)
{
    return (vec_ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

#include "board/host/int16/run.h"

/* One plain row in three keeps AMD's two multiplying pipes and its two others equally busy. */
DEFINE_TILE(tall_mixed, STRIP_ROWS, EVERY_THIRD_ROW, true)
DEFINE_TILE(tall_plain, STRIP_ROWS, EVERY_ROW, true)
DEFINE_TILE(low_vnni, SHORT_ROWS, NO_ROW, true)
DEFINE_TILE(tall_without_vnni, STRIP_ROWS, NO_ROW, false)
DEFINE_TILE(low_without_vnni, SHORT_ROWS, NO_ROW, false)

void takt_int16_run_avx512vnni_mixed(const takt_work *work)
{
    run_kernel(work, (tiles){tall_mixed, low_vnni});
}

void takt_int16_run_avx512vnni_plain(const takt_work *work)
{
    run_kernel(work, (tiles){tall_plain, low_vnni});
}

void takt_int16_run_avx512(const takt_work *work)
{
    run_kernel(work, (tiles){tall_without_vnni, low_without_vnni});
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
