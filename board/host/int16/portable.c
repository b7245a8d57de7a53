/* int16 products for any CPU. */
#include "board/host/int16/int16.h"

#include "board/host/kernels/portable.h"

enum {
    STRIP_ROWS = 4,
    STRIP_VECTORS = 2,
    HAS_WINOGRAD = false
};

INLINE vec_bits vec_dot(vec_bits sum, vec_bits a, vec_bits b, bool vnni)
{
    (void)vnni;
    vec_ints low = ((vec_ints)(a << 16) >> 16) * ((vec_ints)(b << 16) >> 16);
    vec_ints high = ((vec_ints)a >> 16) * ((vec_ints)b >> 16);
    return sum + (vec_bits)low + (vec_bits)high;
}

#include "board/host/int16/run.h"

INT16_ENTRY(portable, .winograd_rows = 0)
