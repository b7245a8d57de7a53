/* Which neighbouring tokens merge, and in which order. */
#ifndef TAKT_IO_TOKENIZER_MERGES_H
#define TAKT_IO_TOKENIZER_MERGES_H

#include "io/tokenizer/vocabulary.h"

typedef struct takt_merges {
    struct takt_merge *slots;
    uint32_t slot_count, free_count;
    uint8_t *joints; /* a bit for each pair of characters that may lie at a merge's seam */
} takt_merges;

takt_status takt_merges_reserve(takt_merges *merges, uint64_t count, takt_arena *memory,
                                takt_error *error);

/* The spelling is the merged token's, and its first `left_bytes` are the left one's. Low ranks
 * merge first. A merge that would make a special token is dropped. */
takt_status takt_merges_add(takt_merges *merges, const takt_vocabulary *vocabulary,
                            const char *spelling, uint32_t bytes, uint32_t left_bytes,
                            uint32_t rank, takt_error *error);

/* False only if no merge joins a token that ends with `left` to one that starts with `right`. */
bool takt_merges_may_join(const takt_merges *merges, uint32_t left, uint32_t right);

/* A token of a word, in a list that is linked by indices. */
typedef struct takt_symbol {
    uint32_t id, end;
    uint32_t previous, next;
} takt_symbol;

/* Takes the `id` and `end` of each symbol, and leaves the merged ones at the start. False if
 * `scratch` is too small. */
bool takt_merges_apply(const takt_merges *merges, takt_symbol *symbols, uint32_t *count,
                       takt_arena *scratch);

#endif
