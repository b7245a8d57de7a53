/* How much of an example fits a row. */
#ifndef TAKT_IO_EXAMPLES_ROWS_CUT_H
#define TAKT_IO_EXAMPLES_ROWS_CUT_H

#include "io/examples/rows_table.h"

typedef struct takt_cut {
    takt_piece kept; /* a document is kept whole, to be split; with no positions, nothing is */
    uint64_t lost;   /* learnt tokens */
    uint64_t wanted; /* if there are any, the positions that would keep them */
} takt_cut;

takt_status takt_rows_cut(const takt_examples *examples, uint64_t index, uint32_t length,
                          takt_cut *cut, takt_error *error);

/* The next length that takt would choose. */
uint32_t takt_rows_round(uint64_t positions);

#endif
