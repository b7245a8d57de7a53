/* Numbers waiting in a fixed queue, oldest first. One thread uses a ring at a time. */
#ifndef TAKT_ARENA_RING_H
#define TAKT_ARENA_RING_H

#include "arena/arena.h"

typedef struct takt_ring {
    uint32_t *entries;
    uint32_t capacity;
    uint32_t oldest;
    uint32_t count;
} takt_ring;

/* The ring is empty and ready for use, unless the arena was a measuring one. */
void takt_ring_reserve(takt_ring *ring, takt_arena *arena, takt_purpose purpose, uint32_t capacity);

/* False when full, with the ring unchanged: overwriting would silently lose an entry. */
bool takt_ring_push(takt_ring *ring, uint32_t entry);

/* False when empty, with *entry unchanged. */
bool takt_ring_pop(takt_ring *ring, uint32_t *entry);

/* Takes out the oldest entry with this value and keeps the others in order. False if none. */
bool takt_ring_remove(takt_ring *ring, uint32_t entry);

#endif
