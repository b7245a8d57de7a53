/* Equal blocks that are taken and given back one at a time. One thread uses a pool at a time. */
#ifndef TAKT_ARENA_POOL_H
#define TAKT_ARENA_POOL_H

#include "arena/ring.h"

typedef struct takt_pool {
    unsigned char *blocks; /* contiguous, so that they can be pinned as one range */
    uint64_t block_bytes;
    takt_ring free;
} takt_pool;

/* Every block starts free. `block_bytes` is a multiple of `alignment`. */
void takt_pool_reserve(takt_pool *pool, takt_arena *arena, takt_purpose purpose, uint32_t count,
                       uint64_t block_bytes, uint64_t alignment);

/* The number of the block that has been free the longest. False when all are taken. */
bool takt_pool_take(takt_pool *pool, uint32_t *index);

/* The block must be one that was taken. */
void takt_pool_give(takt_pool *pool, uint32_t index);

void *takt_pool_block(const takt_pool *pool, uint32_t index);

#endif
