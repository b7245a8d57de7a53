/* The table of rows on the disk: every row's pieces in turn, and further on where each row ends. */
#ifndef TAKT_IO_EXAMPLES_ROWS_TABLE_H
#define TAKT_IO_EXAMPLES_ROWS_TABLE_H

#include "takt_rows.h"

/* An example, or the part of it that lies in one row. */
typedef struct takt_piece {
    uint64_t first;     /* among all tokens */
    uint64_t positions; /* one less than its tokens */
} takt_piece;

/* It leaves room for the most pieces that there can be. */
static inline uint64_t takt_rows_ends_offset(const takt_rows_settings *settings)
{
    const takt_examples *examples = settings->examples;
    return (examples->count + examples->token_count / settings->length) * sizeof(takt_piece);
}

#endif
