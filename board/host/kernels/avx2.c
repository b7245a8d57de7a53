/* The fp32 kernels for AVX2. */
#include "board/host/kernels/work.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#include "board/host/kernels/avx2.h"

#include "board/host/kernels/generic/run.h"

void takt_work_run_avx2(const takt_work *work)
{
    run_kernel(work);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
