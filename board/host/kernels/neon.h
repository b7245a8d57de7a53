/* The vector layer for aarch64's NEON. generic/vector.h says what each function must do. */
#ifndef TAKT_BOARD_HOST_KERNELS_NEON_H
#define TAKT_BOARD_HOST_KERNELS_NEON_H

enum {
    LANES = 4,
    TILE_VECTORS = 4,   /* 24 sums and 4 columns leave 4 of the 32 registers for rows */
    BLOCK_COLUMNS = 256 /* 256 KiB of panels, a quarter of a Neoverse core's second-level cache */
};

#include "board/host/kernels/generic/vector.h"

/* As an operand of vec_fma this costs nothing: fmla takes its factor from a lane. */
INLINE vec vec_splat(float value)
{
    return vdupq_n_f32(value);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

/* fmax returns a NaN from either side and fmaxnm from neither, and both rank +0 above -0. */
INLINE vec vec_max(vec a, vec b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return vsqrtq_f32(a);
}

INLINE vec vec_load_first(const float *from, size_t count)
{
    vec value = vld1q_lane_f32(from, vec_splat(0), 0);
    if (count > 1) {
        value = vld1q_lane_f32(from + 1, value, 1);
    }
    if (count > 2) {
        value = vld1q_lane_f32(from + 2, value, 2);
    }
    return value;
}

INLINE void vec_store_first(float *to, vec value, size_t count)
{
    vst1q_lane_f32(to, value, 0);
    if (count > 1) {
        vst1q_lane_f32(to + 1, value, 1);
    }
    if (count > 2) {
        vst1q_lane_f32(to + 2, value, 2);
    }
}

INLINE vec_bits vec_load_bytes(const uint8_t *from)
{
    uint32_t four = 0;
    memcpy(&four, from, sizeof four);
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
}

INLINE vec_bits vec_load_halves(const uint8_t *from)
{
    return vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

INLINE void vec_load_columns(vec columns[4], const float *from, size_t stride)
{
    vec rows[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        rows[i] = vec_load(from + i * stride);
    }
    vec even_left = vzip1q_f32(rows[0], rows[2]);
    vec odd_left = vzip1q_f32(rows[1], rows[3]);
    vec even_right = vzip2q_f32(rows[0], rows[2]);
    vec odd_right = vzip2q_f32(rows[1], rows[3]);
    columns[0] = vzip1q_f32(even_left, odd_left);
    columns[1] = vzip2q_f32(even_left, odd_left);
    columns[2] = vzip1q_f32(even_right, odd_right);
    columns[3] = vzip2q_f32(even_right, odd_right);
}

#endif
