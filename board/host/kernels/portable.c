/* The portable kernels, for the least CPU that the compiler targets. */
#include "board/host/kernels/work.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "board/host/kernels/portable.h"

INLINE vec fma_by_lanes(vec a, vec b, vec c)
{
    return (vec){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                 fmaf(a[3], b[3], c[3])};
}

#if defined(__SSE2__) && !defined(__FMA__)
__attribute__((noinline, cold)) static vec fma_at_a_tie(vec a, vec b, vec c)
{
    return fma_by_lanes(a, b, c);
}

INLINE __m128d low_fma(vec a, vec b, vec c)
{
    return _mm_cvtps_pd(a) * _mm_cvtps_pd(b) + _mm_cvtps_pd(c);
}

/* Without the instruction, libc's fmaf takes tens of nanoseconds. A product of floats is exact in
 * a double, and rounding the sum twice goes wrong only where it lands midway between two floats. */
INLINE vec vec_fma(vec a, vec b, vec c)
{
    __m128d low = low_fma(a, b, c);
    __m128d high = low_fma(_mm_movehl_ps(a, a), _mm_movehl_ps(b, b), _mm_movehl_ps(c, c));
    vec_bits dropped = (vec_bits)_mm_shuffle_ps((vec)low, (vec)high, _MM_SHUFFLE(2, 0, 2, 0)) << 3;
    if (_mm_movemask_ps((vec)(dropped == 0x80000000U)) != 0) {
        return fma_at_a_tie(a, b, c);
    }
    return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
}
#else
INLINE vec vec_fma(vec a, vec b, vec c)
{
    return fma_by_lanes(a, b, c);
}
#endif

#include "board/host/kernels/generic/run.h"

void takt_work_run_portable(const takt_work *work)
{
    run_kernel(work);
}
