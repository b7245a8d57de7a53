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
    STRIP_ROWS = 12, /* 24 sums, 4 of b, 2 of a and 2 of their sums fill the 32 registers */
    STRIP_VECTORS = 2,
    HAS_WINOGRAD = true
};

/* Assembly, since GCC 12 otherwise copies the sums between registers. */
INLINE vec_bits vec_dot(vec_bits sum, vec_bits a, vec_bits b, bool vnni)
{
    if (vnni) {
        __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    } else {
        __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm512_madd_epi16((__m512i)a, (__m512i)b)));
    }
    return sum;
}

#include "board/host/int16/run.h"

/* Two rows in three keep AMD's two multiplying pipes and its two others equally busy. */
INT16_ENTRY(avx512vnni_mixed, .winograd_rows = 8, .vnni = true)
INT16_ENTRY(avx512vnni_plain, .vnni = true)
INT16_ENTRY(avx512, .winograd_rows = STRIP_ROWS)

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
