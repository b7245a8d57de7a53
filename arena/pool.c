#include "arena/pool.h"

#include <assert.h>

void takt_pool_reserve(takt_pool *pool, takt_arena *arena, takt_purpose purpose, uint32_t count,
                       uint64_t block_bytes, uint64_t alignment)
{
    assert(block_bytes % alignment == 0);
    pool->block_bytes = block_bytes;
    pool->blocks =
        takt_arena_take(arena, purpose, takt_size_multiply(count, block_bytes), alignment);
    takt_ring_reserve(&pool->free, arena, purpose, count);
    for (uint32_t index = 0; pool->free.entries && index < count; index++) {
        takt_pool_give(pool, index);
    }
}

bool takt_pool_take(takt_pool *pool, uint32_t *index)
{
    return takt_ring_pop(&pool->free, index);
}

void takt_pool_give(takt_pool *pool, uint32_t index)
{
    assert(index < pool->free.capacity && pool->free.count < pool->free.capacity);
    (void)takt_ring_push(&pool->free, index);
}

void *takt_pool_block(const takt_pool *pool, uint32_t index)
{
    assert(index < pool->free.capacity);
    return pool->blocks + index * pool->block_bytes;
}
