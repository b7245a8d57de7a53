#include "takt_stored.h"

#include "arena/blocks.h"
#include "arena/size.h"
#include "takt_features.h"

const takt_weight_block *takt_weight_block_of(takt_weight_type type)
{
#define BLOCK(type, name, values, bytes) {#name, values, bytes},
    static const takt_weight_block blocks[] = {TAKT_WEIGHT_TYPES(BLOCK)};
    return (unsigned)type < TAKT_COUNT_OF(blocks) ? &blocks[type] : NULL;
}

static uint64_t used_bytes(takt_stored stored, uint64_t columns)
{
    bool is_known = takt_block_values(stored.type) > 0;
    return columns >> 55 || !is_known ? TAKT_SIZE_OVERFLOW : takt_used_bytes(stored, columns);
}

uint64_t takt_stored_row_bytes(takt_stored stored, uint64_t columns)
{
    return stored.row_bytes ? stored.row_bytes : used_bytes(stored, columns);
}

uint64_t takt_stored_row_offset(takt_stored stored, uint64_t columns, uint64_t row)
{
    return takt_size_multiply(takt_stored_row(stored, row), takt_stored_row_bytes(stored, columns));
}

uint64_t takt_stored_bytes(takt_stored stored, uint64_t rows, uint64_t columns)
{
    unsigned types = TAKT_WITH_GGUF ? TAKT_WEIGHT_TYPE_COUNT : TAKT_WEIGHT_FP16 + 1;
    uint32_t paired = stored.paired_rows;
    if ((unsigned)stored.type >= types || columns == 0 ||
        rows < takt_tiling_end(stored.tiled_rows) ||
        (paired > 0 && (paired % 2 != 0 || rows % paired != 0))) {
        return 0;
    }
    uint64_t row_bytes = takt_stored_row_bytes(stored, columns);
    return row_bytes < used_bytes(stored, columns) ? 0 : takt_size_multiply(rows, row_bytes);
}

void takt_stored_widen(takt_weight_type type, const void *blocks, uint64_t first, uint64_t count,
                       float *values)
{
    if (type == TAKT_WEIGHT_FP32) {
        memcpy(values, (const uint8_t *)blocks + first * sizeof *values, count * sizeof *values);
    } else if (TAKT_WITH_GGUF || type <= TAKT_WEIGHT_FP16) {
        takt_widen_values(type, blocks, first, count, values);
    }
}

void takt_stored_widen_row(takt_stored stored, const void *row, uint64_t first, uint64_t count,
                           float *values)
{
    first += stored.first_column;
    for (uint64_t done = 0, run = 0; done < count; done += run) {
        run = takt_tiled_run(stored.tiled_columns, first + done, count - done);
        takt_stored_widen(stored.type, row, takt_tiled_place(stored.tiled_columns, first + done),
                          run, values + done);
    }
}
