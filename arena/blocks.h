/* Where the bits of each stored type lie. It is written once, for plain C, for the host's vectors
 * and for CUDA. Where the type is a constant, a compiler keeps only what that type needs.
 *
 * In GGUF's types a value is scale x (code - bias) + offset. The product is exact, so only the sum
 * is rounded. Nothing here makes a denormal float, so flushing them changes nothing. */
#ifndef TAKT_ARENA_BLOCKS_H
#define TAKT_ARENA_BLOCKS_H

#include <string.h>

#include "takt_features.h"
#include "takt_stored.h"

#ifdef __CUDACC__
#define TAKT_BLOCKS_INLINE static __host__ __device__ __forceinline__
#elif defined(__OPTIMIZE__)
#define TAKT_BLOCKS_INLINE static inline __attribute__((always_inline))
#else
#define TAKT_BLOCKS_INLINE static inline
#endif

enum {
    TAKT_GROUP_VALUES = 16 /* neighbours that share a scale, and whose codes lie in a row */
};

/* The 16 levels of the IQ4 types, as signed bytes from the lowest up. */
#define TAKT_LEVELS_0 0xbfad9881U /* -127 -104 -83 -65 */
#define TAKT_LEVELS_1 0xf6eaddcfU /* -49 -35 -22 -10 */
#define TAKT_LEVELS_2 0x26190d01U /* 1 13 25 38 */
#define TAKT_LEVELS_3 0x71594535U /* 53 69 89 113 */

TAKT_BLOCKS_INLINE uint32_t takt_block_values(takt_weight_type type)
{
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a part of one expression */
#define TAKT_VALUES_IF(each, name, values, bytes) +(type == (each) ? (values) : 0U)
    return 0 TAKT_WEIGHT_TYPES(TAKT_VALUES_IF);
}

TAKT_BLOCKS_INLINE uint32_t takt_block_bytes(takt_weight_type type)
{
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a part of one expression */
#define TAKT_BYTES_IF(each, name, values, bytes) +(type == (each) ? (bytes) : 0U)
    return 0 TAKT_WEIGHT_TYPES(TAKT_BYTES_IF);
}

/* Where a tiling ends; 0 without one. */
TAKT_BLOCKS_INLINE uint64_t takt_tiling_end(takt_tiling tiling)
{
    return TAKT_WITH_LINEAR_ATTENTION && tiling.size > 0
               ? tiling.first + (uint64_t)tiling.groups * tiling.members * tiling.size
               : 0;
}

/* Where a row or a column is stored. */
TAKT_BLOCKS_INLINE uint64_t takt_tiled_place(takt_tiling tiling, uint64_t index)
{
    if (index >= takt_tiling_end(tiling) || index < tiling.first) {
        return index;
    }
    uint32_t run = (uint32_t)(index - tiling.first) / tiling.size;
    uint32_t place = run % tiling.members * tiling.groups + run / tiling.members;
    return index + (uint64_t)place * tiling.size - (uint64_t)run * tiling.size;
}

/* How many of the `count` from `index` on are stored as its neighbours. */
TAKT_BLOCKS_INLINE uint64_t takt_tiled_run(takt_tiling tiling, uint64_t index, uint64_t count)
{
    uint64_t run = index >= takt_tiling_end(tiling) ? count
                   : index < tiling.first
                       ? tiling.first - index
                       : tiling.size - (uint32_t)(index - tiling.first) % tiling.size;
    return run < count ? run : count;
}

/* The tiling that leads back from where things are stored. */
TAKT_BLOCKS_INLINE takt_tiling takt_tiling_undone(takt_tiling tiling)
{
    takt_tiling undone = {tiling.first, tiling.size, tiling.members, tiling.groups};
    return undone;
}

/* From a row's start to the end of the block with its last value, of fewer than 2^56. */
TAKT_BLOCKS_INLINE uint64_t takt_used_bytes(takt_stored stored, uint64_t columns)
{
    uint32_t values = takt_block_values(stored.type);
    uint64_t end = stored.first_column + columns;
    uint64_t tiled_end = takt_tiling_end(stored.tiled_columns);
    return ((end < tiled_end ? tiled_end : end) + values - 1) / values *
           takt_block_bytes(stored.type);
}

/* How TAKT_KERNEL_WIDEN reads its `stored`. */
TAKT_BLOCKS_INLINE takt_stored takt_widened_row(takt_stored stored)
{
    if (stored.type == TAKT_WEIGHT_FP32 &&
        (stored.row_bytes | stored.first_column | stored.paired_rows | stored.tiled_rows.size |
         stored.tiled_columns.size) == 0) {
        stored.type = TAKT_WEIGHT_BF16;
    }
    return stored;
}

/* The place of a row among the stored ones, by its pairing alone and then by all. */
TAKT_BLOCKS_INLINE uint64_t takt_paired_row(uint64_t row, uint32_t paired_rows)
{
    if (paired_rows == 0) {
        return row;
    }
    uint64_t within = row % paired_rows;
    return row + within - (within < paired_rows / 2 ? 0 : paired_rows - 1);
}

TAKT_BLOCKS_INLINE uint64_t takt_stored_row(takt_stored stored, uint64_t row)
{
    return takt_tiled_place(stored.tiled_rows, takt_paired_row(row, stored.paired_rows));
}

TAKT_BLOCKS_INLINE uint32_t takt_load_16(const uint8_t *bytes)
{
    return bytes[0] | (uint32_t)bytes[1] << 8;
}

TAKT_BLOCKS_INLINE float takt_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TAKT_BLOCKS_INLINE float takt_load_fp16(const uint8_t *bytes)
{
    uint32_t half = takt_load_16(bytes);
    uint32_t magnitude = half & 0x7fff;
    uint32_t bits = (magnitude << 13) + ((127U - 15) << 23);
    if (magnitude >= 0x7c00) {
        bits |= 0x7f800000;
    } else if (magnitude < 0x400) {
        float small = (float)magnitude * 0x1p-24F;
        memcpy(&bits, &small, sizeof bits);
    }
    return takt_float_of_bits(bits | (half & 0x8000) << 16);
}

/* The fp16 numbers of a whole block, of which its groups' scales and offsets are multiples. */
typedef struct takt_block_units {
    float scale, offset;
} takt_block_units;

TAKT_BLOCKS_INLINE takt_block_units takt_block_units_of(takt_weight_type type, const uint8_t *block)
{
    block += type == TAKT_WEIGHT_Q2_K   ? 80
             : type == TAKT_WEIGHT_Q3_K ? 108
             : type == TAKT_WEIGHT_Q6_K ? 208
                                        : 0;
    /* Adding -0 changes no value, not even a zero's sign. */
    takt_block_units units = {takt_load_fp16(block), -0.0F};
    if (type == TAKT_WEIGHT_Q4_1 || type == TAKT_WEIGHT_Q5_1) {
        units.offset = takt_load_fp16(block + 2);
    } else if (type == TAKT_WEIGHT_Q2_K || type == TAKT_WEIGHT_Q4_K || type == TAKT_WEIGHT_Q5_K) {
        units.offset = -takt_load_fp16(block + 2);
    }
    return units;
}

/* So many bits of each of 16 bytes in a row, from bit `shift` up. */
typedef struct takt_bit_field {
    const uint8_t *bytes;
    uint32_t shift, bits;
} takt_bit_field;

typedef struct takt_group {
    takt_bit_field low, high; /* of the codes; `high` may have no bits */
    uint32_t fifth_bits;      /* bit i is bit 4 of code i */
    uint32_t flip;            /* these bits of a code are inverted */
    int32_t bias;
    bool has_levels; /* a code picks one of TAKT_LEVELS */
    float scale, offset;
} takt_group;

/* A group's part of fields that fill `row` bytes at one shift before they move to the next. */
TAKT_BLOCKS_INLINE takt_bit_field takt_field_of(const uint8_t *bytes, uint32_t row, uint32_t bits,
                                                uint32_t pair, uint32_t half)
{
    uint32_t layer = pair * 32 / row;
    uint32_t at = layer / (8 / bits) * row + pair * 32 % row;
    takt_bit_field field = {bytes + at + (half ? 16 : 0), layer % (8 / bits) * bits, bits};
    return field;
}

/* The same where a pair's groups are the lower and the upper halves of the same 16 bytes. */
TAKT_BLOCKS_INLINE takt_bit_field takt_nibbles_of(const uint8_t *bytes, uint32_t pair,
                                                  uint32_t half)
{
    takt_bit_field field = {bytes + (size_t)pair * 16, 4 * half, 4};
    return field;
}

/* Of Q4_K and Q5_K: 12 bytes hold eight scales of 6 bits, and then eight offsets. */
TAKT_BLOCKS_INLINE float takt_six_bits(const uint8_t *bytes, uint32_t index, uint32_t of_offsets)
{
    uint32_t own = bytes[4 * of_offsets + index % 4];
    uint32_t shared = (uint32_t)bytes[8 + index % 4] >> 4 * of_offsets;
    return (float)(index < 4 ? own & 63 : (shared & 15) | own >> 6 << 4);
}

/* Of Q3_K and IQ4_XS: a signed scale, from its 4 low bits and its 2 high ones. */
TAKT_BLOCKS_INLINE float takt_split_scale(uint32_t low, uint32_t high)
{
    return (float)((int32_t)((low & 15) | (high & 3) << 4) - 32);
}

/* Group 2 x pair + half of a block of one of GGUF's types. The two are apart so that a compiler
 * sees what the halves have in common. */
TAKT_BLOCKS_INLINE takt_group takt_group_of(takt_weight_type type, const uint8_t *block,
                                            takt_block_units units, uint32_t pair, uint32_t half)
{
    takt_group group = {{block, 0, 0}, {block, 0, 0}, 0, 0, 0, false, units.scale, units.offset};
    uint32_t index = 2 * pair + half;
    switch (type) {
    case TAKT_WEIGHT_Q8_0:
        group.low = takt_field_of(block + 2, 32, 8, pair, half);
        group.flip = 128;
        group.bias = 128;
        break;
    case TAKT_WEIGHT_Q4_0:
        group.low = takt_nibbles_of(block + 2, pair, half);
        group.bias = 8;
        break;
    case TAKT_WEIGHT_Q4_1:
        group.low = takt_nibbles_of(block + 4, pair, half);
        break;
    case TAKT_WEIGHT_Q5_0:
        group.low = takt_nibbles_of(block + 6, pair, half);
        group.fifth_bits = takt_load_16(block + (half == 0 ? 2 : 4));
        group.bias = 16;
        break;
    case TAKT_WEIGHT_Q5_1:
        group.low = takt_nibbles_of(block + 8, pair, half);
        group.fifth_bits = takt_load_16(block + (half == 0 ? 4 : 6));
        break;
    case TAKT_WEIGHT_Q2_K:
        group.low = takt_field_of(block + 16, 32, 2, pair, half);
        group.scale *= (float)(block[index] & 15);
        group.offset *= (float)(block[index] >> 4);
        break;
    case TAKT_WEIGHT_Q3_K:
        group.low = takt_field_of(block + 32, 32, 2, pair, half);
        group.high = takt_field_of(block, 32, 1, pair, half);
        group.bias = 4;
        group.scale *= takt_split_scale((uint32_t)block[96 + index % 8] >> index / 8 * 4,
                                        (uint32_t)block[104 + index % 4] >> index / 4 * 2);
        break;
    case TAKT_WEIGHT_Q4_K:
    case TAKT_WEIGHT_Q5_K:
        group.low = takt_field_of(block + (type == TAKT_WEIGHT_Q5_K ? 48 : 16), 32, 4, pair, half);
        if (type == TAKT_WEIGHT_Q5_K) {
            group.high = takt_field_of(block + 16, 32, 1, pair, half);
        }
        group.scale *= takt_six_bits(block + 4, pair, 0);
        group.offset *= takt_six_bits(block + 4, pair, 1);
        break;
    case TAKT_WEIGHT_Q6_K:
        group.low = takt_field_of(block, 64, 4, pair, half);
        group.high = takt_field_of(block + 128, 32, 2, pair, half);
        group.bias = 32;
        group.scale *= (float)(int8_t)block[192 + index];
        break;
    case TAKT_WEIGHT_IQ4_NL:
        group.low = takt_nibbles_of(block + 2, pair, half);
        group.has_levels = true;
        break;
    case TAKT_WEIGHT_IQ4_XS:
        group.low = takt_nibbles_of(block + 8, pair, half);
        group.has_levels = true;
        group.scale *= takt_split_scale((uint32_t)block[4 + pair / 2] >> pair % 2 * 4,
                                        takt_load_16(block + 2) >> 2 * pair);
        break;
    default:
        break;
    }
    return group;
}

TAKT_BLOCKS_INLINE uint32_t takt_field_at(takt_bit_field field, uint32_t index)
{
    return (uint32_t)field.bytes[index] >> field.shift & ((1U << field.bits) - 1);
}

TAKT_BLOCKS_INLINE float takt_group_value(const takt_group *group, uint32_t index)
{
    uint32_t code = takt_field_at(group->low, index) |
                    takt_field_at(group->high, index) << group->low.bits |
                    (group->fifth_bits >> index & 1) << 4;
    int32_t level = (int32_t)(code ^ group->flip) - group->bias;
    if (group->has_levels) {
        uint32_t four = code < 8 ? (code < 4 ? TAKT_LEVELS_0 : TAKT_LEVELS_1)
                                 : (code < 12 ? TAKT_LEVELS_2 : TAKT_LEVELS_3);
        level = (int32_t)((four >> code % 4 * 8 & 255) ^ 128) - 128;
    }
    return group->scale * (float)level + group->offset;
}

/* A value of a type without blocks: fp32, bf16 or fp16. */
TAKT_BLOCKS_INLINE float takt_lone_value(takt_weight_type type, const uint8_t *row, uint64_t index)
{
    if (type == TAKT_WEIGHT_FP32) {
        row += 4 * index;
        return takt_float_of_bits(takt_load_16(row) | takt_load_16(row + 2) << 16);
    }
    row += 2 * index;
    return type == TAKT_WEIGHT_BF16 ? takt_float_of_bits(takt_load_16(row) << 16)
                                    : takt_load_fp16(row);
}

/* As takt_stored_widen. */
TAKT_BLOCKS_INLINE void takt_widen_values(takt_weight_type type, const uint8_t *blocks,
                                          uint64_t first, uint64_t count, float *values)
{
    uint64_t end = first + count;
    if (type <= TAKT_WEIGHT_FP16) {
        for (uint64_t at = first; at < end; at++) {
            *values++ = takt_lone_value(type, blocks, at);
        }
        return;
    }
    bool small = takt_block_values(type) == 32;
    uint32_t block_bytes = takt_block_bytes(type);
    for (uint64_t at = first; at < end;) {
        const uint8_t *block = blocks + (small ? at / 32 : at / 256) * block_bytes;
        takt_group group = takt_group_of(type, block, takt_block_units_of(type, block),
                                         small ? 0 : at / 32 % 8, at / 16 % 2);
        do {
            *values++ = takt_group_value(&group, at % TAKT_GROUP_VALUES);
        } while (++at % TAKT_GROUP_VALUES != 0 && at < end);
    }
}

#endif
