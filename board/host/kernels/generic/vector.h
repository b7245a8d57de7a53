/* The vector layer that every kernel in this folder is written over.
 *
 * An instruction set's file defines LANES (4, 8 or 16), TILE_VECTORS and BLOCK_COLUMNS, includes
 * this header, defines the functions that are only declared here, and then includes run.h.
 * Arithmetic, shifts and comparisons are the compiler's own vector operators. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_VECTOR_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_VECTOR_H

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));
typedef int32_t vec_ints __attribute__((vector_size(sizeof(vec))));
typedef float vec_unaligned __attribute__((vector_size(sizeof(vec)), aligned(sizeof(float))));

INLINE vec vec_splat(float value);

/* a b + c, rounded once. */
INLINE vec vec_fma(vec a, vec b, vec c);

/* Exactly a > b ? a : b and a < b ? a : b, so b if either is NaN. */
INLINE vec vec_max(vec a, vec b);
INLINE vec vec_min(vec a, vec b);

INLINE vec vec_sqrt(vec a);

/* Touch only the first `count` floats, 0 < count < LANES. Other lanes load as zero. */
INLINE vec vec_load_first(const float *from, size_t count);
INLINE void vec_store_first(float *to, vec value, size_t count);

/* LANES unsigned numbers of 8 bits or of 16, from any address. */
INLINE vec_bits vec_load_bytes(const uint8_t *from);
INLINE vec_bits vec_load_halves(const uint8_t *from);

/* The first four columns of LANES rows. */
INLINE void vec_load_columns(vec columns[4], const float *from, size_t stride);

INLINE vec vec_load(const float *from)
{
    return *(const vec_unaligned *)from;
}

INLINE void vec_store(float *to, vec value)
{
    *(vec_unaligned *)to = value;
}

/* For loops to the end of a row, of which `left` floats are left, at least one. */
INLINE vec vec_load_some(const float *from, size_t left)
{
    return __builtin_expect(left >= LANES, 1) ? vec_load(from) : vec_load_first(from, left);
}

INLINE void vec_store_some(float *to, vec value, size_t left)
{
    if (__builtin_expect(left >= LANES, 1)) {
        vec_store(to, value);
    } else {
        vec_store_first(to, value, left);
    }
}

/* `mask` is the result of a comparison. */
INLINE vec vec_select(vec_bits mask, vec if_set, vec if_clear)
{
    return (vec)((mask & (vec_bits)if_set) | (~mask & (vec_bits)if_clear));
}

INLINE vec_bits vec_lane_numbers(void)
{
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec_bits result;
    memcpy(&result, numbers, sizeof result);
    return result;
}

#endif
