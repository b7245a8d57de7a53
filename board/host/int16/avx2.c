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
    STRIP_ROWS = 4, /* 8 sums, 4 of b, 2 of a and 2 of their sums fill the 16 registers */
    STRIP_VECTORS = 2,
    HAS_WINOGRAD = true
};

/* Assembly, since GCC 12 otherwise copies the sums between registers. */
INLINE vec_bits vec_dot(vec_bits sum, vec_bits a, vec_bits b, bool vnni)
{
    if (vnni) {
        __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    } else {
        __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
    }
    return sum;
}

#include "board/host/int16/run.h"

INT16_ENTRY(avxvnni, .winograd_rows = STRIP_ROWS, .vnni = true)
INT16_ENTRY(avx2, .winograd_rows = STRIP_ROWS)

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
