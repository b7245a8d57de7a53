/* The quantised copies that a layer has made of its activations, and that are still good. */
#ifndef TAKT_RUNTIME_MODEL_COPIES_H
#define TAKT_RUNTIME_MODEL_COPIES_H

#include <stddef.h>

#include "arena/size.h"

/* All on which a copy's bytes depend. It has no padding, so it can be compared as bytes. */
typedef struct takt_copy_key {
    uint64_t offset, count_offset;
    uint32_t source, count, first_row;
    uint32_t lines, terms;
    uint8_t side, transposed, pass, twins;
} takt_copy_key;

/* A layer's latest copies of activations. Forgetting one only costs another. */
typedef struct takt_copies {
    struct {
        takt_copy_key key;
        uint32_t id;
    } latest[8];
    uint32_t made;
} takt_copies;

/* For a tensor that is being written. */
static inline void takt_copies_forget(takt_copies *copies, uint32_t source)
{
    for (size_t i = 0; i < TAKT_COUNT_OF(copies->latest); i++) {
        takt_copy_key *key = &copies->latest[i].key;
        if (key->source == source || key->count == source) {
            *key = (takt_copy_key){0};
        }
    }
}

#endif
