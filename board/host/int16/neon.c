/* int16 products with NEON, which multiplies no more of them at once than floats. */
#include "board/host/int16/int16.h"

#ifdef __aarch64__
#include <arm_neon.h>

#include "board/host/kernels/neon.h"

enum {
    STRIP_ROWS = 4,
    STRIP_VECTORS = 2,
    HAS_WINOGRAD = false
};

/* All words of a are the same. A tile's rows share the halves of b. */
INLINE vec_bits vec_dot(vec_bits sum, vec_bits a, vec_bits b, bool vnni)
{
    (void)vnni;
    int16x4_t pair = vget_low_s16((int16x8_t)a);
    int32x4_t half = vmlal_lane_s16((int32x4_t)sum, vmovn_s32((int32x4_t)b), pair, 0);
    return (vec_bits)vmlal_lane_s16(half, vshrn_n_s32((int32x4_t)b, 16), pair, 1);
}

#include "board/host/int16/run.h"

INT16_ENTRY(neon, .winograd_rows = 0)
#endif
