/* A stable sort that needs no allocator; libc's qsort may call one. */
#ifndef TAKT_ARENA_SORT_H
#define TAKT_ARENA_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct takt_keyed {
    uint64_t key;
    uint32_t index;
} takt_keyed;

/* Sorts by rising key, in linear time. `spare` holds `count` items and is overwritten. */
void takt_sort(takt_keyed *items, takt_keyed *spare, size_t count);

#endif
