/* Prepared examples, packed into a run's rows. docs/data.md has the rules. Public.
 *
 * An example of n tokens takes n - 1 positions, since its last token is only a target. Packing
 * writes a table to a file without a name, so a row is a pure function of its epoch and its number,
 * and no memory grows with the data. */
#ifndef TAKT_ROWS_H
#define TAKT_ROWS_H

#include "takt_examples.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Enough for each call below. It is the caller's again on return. */
#define TAKT_ROWS_SCRATCH_BYTES ((size_t)128 << 10)

/* What rows the examples call for. Each is a multiple of 64. */
typedef struct takt_row_lengths {
    uint32_t whole;   /* the least that cuts no conversation */
    uint32_t most;    /* the least that loses at most 1% of the learnt tokens */
    uint32_t packing; /* one that examples of this size fill well */
} takt_row_lengths;

/* Reads all of the examples once. */
takt_status takt_rows_survey(takt_row_lengths *lengths, const takt_examples *examples,
                             takt_progress progress, void *scratch, size_t scratch_bytes,
                             takt_error *error);

typedef enum takt_row_order {
    TAKT_ROWS_SHUFFLED = 0, /* examples fall into rows by the seed, and each epoch permutes those */
    TAKT_ROWS_IN_ORDER = 1, /* a row ends where the next example does not fit */
    TAKT_ROWS_NEAR_ORDER = 2 /* later examples fill the gaps */
} takt_row_order;

/* What it points to must last until the rows are closed. */
typedef struct takt_rows_settings {
    const takt_examples *examples;
    uint32_t length;
    takt_row_order order;
    uint64_t seed;
    uint32_t epochs;    /* the data ends after so many; 0 for never */
    const char *folder; /* of the table, as in takt_examples_settings */
    const char *flag;   /* what messages call the data; may be null */
    takt_progress progress;
} takt_rows_settings;

/* Read only. Threads and forked processes may share it. Counts are of one epoch. */
typedef struct takt_rows {
    takt_rows_settings settings;
    uint64_t count;
    uint64_t position_count; /* that are no padding */
    uint64_t learnt_count;
    uint64_t split_count;   /* of documents that go on in other rows */
    uint64_t cut_count;     /* of conversations that lose their last turns */
    uint64_t dropped_count; /* of examples that lose all there is to learn */
    uint64_t lost_count;    /* of the tokens that those two would have had learnt */
    uint32_t whole_length;  /* if there are any, a length that loses none */
    uint64_t checksum;      /* of what lies in which row */
    char identity[TAKT_IDENTITY_BYTES];
    int file;
} takt_rows;

/* TAKT_INVALID, with the length that fits, if over 5% of the learnt tokens would be lost. A failure
 * leaves nothing open. */
takt_status takt_rows_open(takt_rows *rows, const takt_rows_settings *settings, void *scratch,
                           size_t scratch_bytes, takt_error *error);

/* The standard planes of takt_data.h, each of the rows' length. Any may be null. Positions start at
 * 0 in each example, and padding is 0 in all. */
typedef struct takt_row {
    uint32_t *tokens, *targets;
    float *loss_weights;
    uint32_t *positions;
    float *anchors; /* see takt_config.anchors */
} takt_row;

/* Both count from 0, and a row past the epoch's last is all padding. It blocks for a few reads. */
takt_status takt_rows_read(const takt_rows *rows, uint64_t epoch, uint64_t number,
                           const takt_row *row, takt_error *error);

/* The rows as the runtime's callback. *rows must stay open and in place until the runtime is
 * closed. Padding fills the last step of each epoch. */
takt_data takt_data_from_rows(takt_rows *rows);

void takt_rows_close(takt_rows *rows);

#ifdef __cplusplus
}
#endif
#endif
