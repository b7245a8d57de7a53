/* int16 products with NEON, which multiplies no more of them at once than floats. */
#include "board/host/int16/int16.h"

#ifdef __aarch64__
#include <arm_neon.h>

#include "board/host/kernels/neon.h"

/* All words of a are the same. A tile's rows share the halves of b. */
INLINE vec_ints vec_dot(vec_bits a, vec_bits b)
{
    int16x4_t pair = vget_low_s16((int16x8_t)a);
    int32x4_t half = vmull_lane_s16(vmovn_s32((int32x4_t)b), pair, 0);
    return vmlal_lane_s16(half, vshrn_n_s32((int32x4_t)b, 16), pair, 1);
}

#include "board/host/int16/plain_tile.h"

#include "board/host/int16/run.h"

void takt_int16_run_neon(const takt_work *work)
{
    run_kernel(work, (tiles){plain_tile, plain_tile});
}
#endif
