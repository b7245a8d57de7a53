/* Turns lifetimes into offsets, so that buffers that are never live together share bytes. */
#ifndef TAKT_ARENA_PACKER_H
#define TAKT_ARENA_PACKER_H

#include "arena/arena.h"

typedef struct takt_lifetime {
    uint64_t bytes; /* above zero; offsets keep any alignment that all sizes have */
    uint32_t first; /* the ticks in which it is live, both included */
    uint32_t last;
    uint64_t offset; /* the result */
} takt_lifetime;

/* Sets every offset, and *total_bytes to the end of the highest buffer. The search has a fixed
 * budget of work, of which this call takes one part in `parts`, so the result depends on the
 * arguments alone. Works in `scratch`, and gives it back. */
takt_status takt_pack(takt_lifetime *items, uint32_t count, uint32_t parts, takt_arena *scratch,
                      uint64_t *total_bytes, takt_error *error);

uint64_t takt_pack_scratch_bytes(uint64_t count);

#endif
