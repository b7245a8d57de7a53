/* int16 products for any CPU. */
#include "board/host/int16/int16.h"

#include "board/host/kernels/portable.h"

INLINE vec_ints vec_dot(vec_bits a, vec_bits b)
{
    return ((vec_ints)(a << 16) >> 16) * ((vec_ints)(b << 16) >> 16) +
           ((vec_ints)a >> 16) * ((vec_ints)b >> 16);
}

#include "board/host/int16/plain_tile.h"

#include "board/host/int16/run.h"

void takt_int16_run_portable(const takt_work *work)
{
    run_kernel(work, (tiles){plain_tile, plain_tile});
}
