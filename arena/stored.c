#include "takt_stored.h"

#include "arena/blocks.h"
#include "arena/size.h"

const takt_weight_block *takt_weight_block_of(takt_weight_type type)
{
#define BLOCK(type, name, values, bytes) {#name, values, bytes},
    static const takt_weight_block blocks[] = {TAKT_WEIGHT_TYPES(BLOCK)};
    return (unsigned)type < TAKT_COUNT_OF(blocks) ? &blocks[type] : NULL;
}

/* From a row's start to the end of the block with its last value. */
static uint64_t used_bytes(takt_stored stored, uint64_t columns)
{
    const takt_weight_block *block = takt_weight_block_of(stored.type);
    uint64_t end = takt_size_add(stored.first_column, columns);
    return takt_size_multiply(takt_divide_up(end, block->values), block->bytes);
}

uint64_t takt_stored_row_offset(takt_stored stored, uint64_t columns, uint64_t row)
{
    return takt_size_multiply(takt_paired_row(row, stored.paired_rows),
                              stored.row_bytes ? stored.row_bytes : used_bytes(stored, columns));
}

uint64_t takt_stored_bytes(takt_stored stored, uint64_t rows, uint64_t columns)
{
    uint32_t paired = stored.paired_rows;
    if (!takt_weight_block_of(stored.type) || rows == 0 || columns == 0 ||
        (paired > 0 && (paired % 2 != 0 || rows % paired != 0))) {
        return 0;
    }
    uint64_t used = used_bytes(stored, columns);
    if (stored.row_bytes > 0 && stored.row_bytes < used) {
        return 0;
    }
    return takt_size_add(takt_stored_row_offset(stored, columns, rows - 1), used);
}

static void widen_blocks(takt_weight_type type, const uint8_t *blocks, uint64_t first, uint64_t end,
                         float *values)
{
    const takt_weight_block *size = takt_weight_block_of(type);
    for (uint64_t at = first; at < end;) {
        const uint8_t *block = blocks + at / size->values * size->bytes;
        takt_group group = takt_group_of(type, block, takt_block_units_of(type, block),
                                         (uint32_t)(at % size->values / TAKT_GROUP_VALUES));
        do {
            *values++ = takt_group_value(&group, at % TAKT_GROUP_VALUES);
        } while (++at % TAKT_GROUP_VALUES != 0 && at < end);
    }
}

void takt_stored_widen(takt_weight_type type, const void *blocks, uint64_t first, uint64_t count,
                       float *values)
{
    if (type == TAKT_WEIGHT_FP32) {
        memcpy(values, (const uint8_t *)blocks + first * sizeof *values, count * sizeof *values);
    } else if (type <= TAKT_WEIGHT_FP16) {
        for (uint64_t i = 0; i < count; i++) {
            values[i] = takt_lone_value(type, blocks, first + i);
        }
    } else {
        widen_blocks(type, blocks, first, first + count, values);
    }
}
