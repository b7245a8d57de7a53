/* Widens stored values to fp32, with the bits of takt_stored_widen. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_WIDEN_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_WIDEN_H

enum {
    PAIR_VALUES = 2 * TAKT_GROUP_VALUES /* two groups, which in most types share their scale */
};

INLINE vec vec_of_ints(vec_bits ints)
{
    return __builtin_convertvector((vec_ints)ints, vec);
}

INLINE vec_bits bits_select(vec_ints mask, vec_bits if_set, vec_bits if_clear)
{
    return (vec_bits)vec_select((vec_bits)mask, (vec)if_set, (vec)if_clear);
}

/* As takt_load_fp16. */
INLINE vec vec_of_fp16(vec_bits halves)
{
    vec_bits magnitude = halves & 0x7fff;
    vec_bits bits = (magnitude << 13) + ((127U - 15) << 23);
    bits |= (vec_bits)((vec_ints)magnitude >= 0x7c00) & 0x7f800000;
    vec small = vec_of_ints(magnitude) * 0x1p-24F;
    bits = bits_select((vec_ints)magnitude < 0x400, (vec_bits)small, bits);
    return (vec)(bits | (halves & 0x8000) << 16);
}

INLINE void widen_halves(float *to, takt_weight_type type, const uint8_t *from, size_t count)
{
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        vec_bits halves = vec_load_halves(from + 2 * at);
        vec_store(to + at, type == TAKT_WEIGHT_BF16 ? (vec)(halves << 16) : vec_of_fp16(halves));
    }
    if (at < count) {
        takt_stored_widen(type, from, at, count - at, to + at);
    }
}

INLINE vec_bits vec_of_field(takt_bit_field field, uint32_t index)
{
    return vec_load_bytes(field.bytes + index) >> field.shift & ((1U << field.bits) - 1);
}

INLINE vec_bits vec_of_levels(vec_bits codes)
{
    const vec_bits none = {0};
    vec_ints odd = (codes & 4) != 0;
    vec_bits four = bits_select((vec_ints)codes < 8,
                                bits_select(odd, none + TAKT_LEVELS_1, none + TAKT_LEVELS_0),
                                bits_select(odd, none + TAKT_LEVELS_3, none + TAKT_LEVELS_2));
    return (vec_bits)((vec_ints)(four << (~codes & 3) * 8) >> 24);
}

/* As takt_group_value, from `index` on. */
INLINE vec vec_of_group(const takt_group *group, uint32_t index)
{
    vec_bits codes = vec_of_field(group->low, index);
    if (group->high.bits > 0) {
        codes |= vec_of_field(group->high, index) << group->low.bits;
    }
    if (group->fifth_bits != 0) {
        codes |= (group->fifth_bits << 4) >> (vec_lane_numbers() + index) & 16;
    }
    codes =
        group->has_levels ? vec_of_levels(codes) : (codes ^ group->flip) - (uint32_t)group->bias;
    return vec_of_ints(codes) * group->scale + group->offset;
}

INLINE void widen_pairs_as(float *restrict to, takt_weight_type type, const uint8_t *restrict row,
                           size_t first, size_t count)
{
    const size_t each = takt_block_values(type) / PAIR_VALUES;
    const uint8_t *block = row + first / each * takt_block_bytes(type);
    for (size_t pair = first % each; count > 0; pair = 0, block += takt_block_bytes(type)) {
        takt_block_units units = takt_block_units_of(type, block);
        do {
            UNROLLED
            for (uint32_t half = 0; half < 2; half++) {
                takt_group group = takt_group_of(type, block, units, (uint32_t)pair, half);
                UNROLLED
                for (uint32_t i = 0; i < TAKT_GROUP_VALUES; i += LANES, to += LANES) {
                    vec_store(to, vec_of_group(&group, i));
                }
            }
        } while (--count > 0 && ++pair < each);
    }
}

/* Whole pairs of some rows. A loop for each type, or one for all where INLINE leaves the choice to
 * the compiler. */
__attribute__((noinline)) static void widen_pairs(float *to, size_t stride, const takt_matrix *from,
                                                  size_t row, size_t rows, size_t first,
                                                  size_t count)
{
    const takt_matrix matrix = *from;
#define WIDEN_IF(each, name, values, bytes)                                                        \
    for (size_t i = 0; (values) >= PAIR_VALUES && matrix.stored.type == (each) && i < rows; i++) { \
        widen_pairs_as(to + i * stride, each, takt_matrix_row(&matrix, row + i), first, count);    \
    }
    TAKT_WEIGHT_TYPES(WIDEN_IF)
}

static void widen_blocks(float *to, const takt_matrix *from, size_t row, size_t first, size_t count)
{
    for (size_t done = 0; count > 0; to += done, first += done, count -= done) {
        size_t skipped = first % PAIR_VALUES;
        if (skipped == 0 && count >= PAIR_VALUES) {
            done = count - count % PAIR_VALUES;
            widen_pairs(to, 0, from, row, 1, first / PAIR_VALUES, count / PAIR_VALUES);
        } else {
            float pair[PAIR_VALUES];
            done = takt_min(PAIR_VALUES - skipped, count);
            widen_pairs(pair, 0, from, row, 1, first / PAIR_VALUES, 1);
            memcpy(to, pair + skipped, done * sizeof *to);
        }
    }
}

/* Columns that are stored as neighbours, from `first` on, into rows that lie `stride` apart. */
INLINE void widen_run(float *to, size_t stride, const takt_matrix *from, size_t row, size_t rows,
                      size_t first, size_t columns)
{
    takt_weight_type type = from->stored.type;
    bool is_whole = LANES >= 8 && first % PAIR_VALUES == 0 && columns % PAIR_VALUES == 0;
    /* Rows may be short, so the usual cases choose their loop once for all of them. Narrower
     * vectors wait for arithmetic anyway, and their code stays small. */
    if (is_whole && type == TAKT_WEIGHT_BF16) {
        const takt_matrix matrix = *from;
        for (size_t i = 0; i < rows; i++) {
            const uint8_t *bytes = takt_matrix_row(&matrix, row + i) + 2 * first;
            for (size_t at = 0; at < columns; at += PAIR_VALUES) {
                widen_halves(to + i * stride + at, TAKT_WEIGHT_BF16, bytes + 2 * at, PAIR_VALUES);
            }
        }
        return;
    }
    if (TAKT_WITH_GGUF && is_whole && type > TAKT_WEIGHT_FP16) {
        widen_pairs(to, stride, from, row, rows, first / PAIR_VALUES, columns / PAIR_VALUES);
        return;
    }
    for (size_t i = 0; i < rows; i++, to += stride) {
        const uint8_t *bytes = takt_matrix_row(from, row + i);
        if (type == TAKT_WEIGHT_FP32) {
            memcpy(to, bytes + 4 * first, columns * sizeof *to);
        } else if (type == TAKT_WEIGHT_BF16) {
            widen_halves(to, TAKT_WEIGHT_BF16, bytes + 2 * first, columns);
        } else if (type == TAKT_WEIGHT_FP16) {
            widen_halves(to, TAKT_WEIGHT_FP16, bytes + 2 * first, columns);
        } else if (TAKT_WITH_GGUF) {
            widen_blocks(to, from, row + i, first, columns);
        }
    }
}

/* A block of a stored matrix, into dense rows. */
static void widen_block(float *to, const takt_matrix *from, size_t row, size_t rows, size_t column,
                        size_t columns)
{
    const takt_tiling tiling = from->stored.tiled_columns;
    column += from->stored.first_column;
    for (size_t done = 0, run = 0; done < columns; done += run) {
        run = takt_tiled_run(tiling, column + done, columns - done);
        widen_run(to + done, columns, from, row, rows, takt_tiled_place(tiling, column + done),
                  run);
    }
}

#endif
