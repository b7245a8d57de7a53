/* The portable kernels again, for x86 CPUs that have FMA, which makes them ten times as fast. */
#include "board/host/kernels/work.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("fma"))), apply_to = function)
#else
#pragma GCC target("fma")
#endif

#include "board/host/kernels/portable.h"

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm_fmadd_ps(a, b, c);
}

#include "board/host/kernels/generic/run.h"

void takt_work_run_portable_fma(const takt_work *work)
{
    run_kernel(work);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
