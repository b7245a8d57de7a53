/* How a fixed weight's numbers lie in its file, and so in memory. Public. */
#ifndef TAKT_STORED_H
#define TAKT_STORED_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each type with its name, the values in one of its blocks, and the block's bytes. Those after the
 * first three are GGUF's. */
/* clang-format off */
#define TAKT_WEIGHT_TYPES(EACH) \
    EACH(TAKT_WEIGHT_FP32, F32, 1, 4) \
    EACH(TAKT_WEIGHT_BF16, BF16, 1, 2) \
    EACH(TAKT_WEIGHT_FP16, F16, 1, 2) \
    EACH(TAKT_WEIGHT_Q8_0, Q8_0, 32, 34) \
    EACH(TAKT_WEIGHT_Q4_0, Q4_0, 32, 18) \
    EACH(TAKT_WEIGHT_Q4_1, Q4_1, 32, 20) \
    EACH(TAKT_WEIGHT_Q5_0, Q5_0, 32, 22) \
    EACH(TAKT_WEIGHT_Q5_1, Q5_1, 32, 24) \
    EACH(TAKT_WEIGHT_Q2_K, Q2_K, 256, 84) \
    EACH(TAKT_WEIGHT_Q3_K, Q3_K, 256, 110) \
    EACH(TAKT_WEIGHT_Q4_K, Q4_K, 256, 144) \
    EACH(TAKT_WEIGHT_Q5_K, Q5_K, 256, 176) \
    EACH(TAKT_WEIGHT_Q6_K, Q6_K, 256, 210) \
    EACH(TAKT_WEIGHT_IQ4_NL, IQ4_NL, 32, 18) \
    EACH(TAKT_WEIGHT_IQ4_XS, IQ4_XS, 256, 136)

#define TAKT_WEIGHT_ENUMERATOR(type, name, values, bytes) type,
typedef enum takt_weight_type {
    TAKT_WEIGHT_TYPES(TAKT_WEIGHT_ENUMERATOR)
    TAKT_WEIGHT_TYPE_COUNT
} takt_weight_type;
/* clang-format on */

typedef struct takt_weight_block {
    char name[8]; /* as in GGUF and safetensors: "Q4_K" */
    uint32_t values, bytes;
} takt_weight_block;

/* Null for an unknown type. */
const takt_weight_block *takt_weight_block_of(takt_weight_type type);

/* From `first` on, rows or columns are [groups, members, size], and are stored as [members, groups,
 * size]. GGUF holds the heads of linear attention so. A size of 0 means that none are. */
typedef struct takt_tiling {
    uint32_t first;
    uint16_t size;
    uint8_t groups, members;
} takt_tiling;

/* A matrix as it is stored: rows of whole blocks, at any address. All zero means a plain matrix:
 * dense fp32, at a multiple of 4 bytes. */
typedef struct takt_stored {
    takt_weight_type type;
    uint32_t row_bytes;    /* from one row to the next; 0 for no more than its own blocks */
    uint32_t first_column; /* the values that come before the matrix in each row */
    /* If not 0, rows come in groups of so many, in which rows i and i + paired_rows / 2 are stored
     * as 2 i and 2 i + 1. GGUF holds a Llama's queries and keys so, a head in each group. */
    uint32_t paired_rows;
    takt_tiling tiled_rows, tiled_columns; /* columns count from the start of the stored row */
} takt_stored;

static inline bool takt_stored_is_plain(takt_stored stored)
{
    return stored.type == TAKT_WEIGHT_FP32 && stored.row_bytes == 0 && stored.first_column == 0 &&
           stored.paired_rows == 0 && stored.tiled_rows.size == 0 && stored.tiled_columns.size == 0;
}

/* From one row of a matrix of so many columns to the next. The type must be known. */
uint64_t takt_stored_row_bytes(takt_stored stored, uint64_t columns);

/* Of all its rows. 0 if it is empty, cannot be stored so, or has a type that this build lacks;
 * UINT64_MAX if it is too large. */
uint64_t takt_stored_bytes(takt_stored stored, uint64_t rows, uint64_t columns);

/* Where a row of a matrix of so many columns starts, in bytes from the start of the first. */
uint64_t takt_stored_row_offset(takt_stored stored, uint64_t columns, uint64_t row);

/* Writes values `first` to `first + count - 1` of the blocks that start at `blocks`, which may be
 * any address, and reads only the blocks that hold them. The type must be known. */
void takt_stored_widen(takt_weight_type type, const void *blocks, uint64_t first, uint64_t count,
                       float *values);

/* The same for columns of a matrix, from the row that starts at `row`. */
void takt_stored_widen_row(takt_stored stored, const void *row, uint64_t first, uint64_t count,
                           float *values);

#ifdef __cplusplus
}
#endif
#endif
