#include "arena/ring.h"

static uint32_t *entry_at(const takt_ring *ring, uint32_t age)
{
    return &ring->entries[((uint64_t)ring->oldest + age) % ring->capacity];
}

void takt_ring_reserve(takt_ring *ring, takt_arena *arena, takt_purpose purpose, uint32_t capacity)
{
    *ring = (takt_ring){
        .entries = takt_arena_array(arena, purpose, capacity, sizeof(uint32_t)),
        .capacity = capacity,
    };
}

bool takt_ring_push(takt_ring *ring, uint32_t entry)
{
    if (ring->count == ring->capacity) {
        return false;
    }
    *entry_at(ring, ring->count++) = entry;
    return true;
}

bool takt_ring_pop(takt_ring *ring, uint32_t *entry)
{
    if (ring->count == 0) {
        return false;
    }
    *entry = *entry_at(ring, 0);
    ring->oldest = (ring->oldest + 1) % ring->capacity;
    ring->count--;
    return true;
}

bool takt_ring_remove(takt_ring *ring, uint32_t entry)
{
    for (uint32_t age = 0; age < ring->count; age++) {
        if (*entry_at(ring, age) == entry) {
            for (; age > 0; age--) {
                *entry_at(ring, age) = *entry_at(ring, age - 1);
            }
            return takt_ring_pop(ring, &entry);
        }
    }
    return false;
}
