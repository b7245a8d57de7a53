#include "arena/sort.h"

#include <string.h>

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS
};

void takt_sort(takt_keyed *items, takt_keyed *spare, size_t count)
{
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++) {
        varying |= items[i].key ^ items[0].key;
    }
    takt_keyed *from = items;
    takt_keyed *to = spare;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying >> shift) % DIGITS == 0) {
            continue;
        }
        size_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++) {
            next[(from[i].key >> shift) % DIGITS + 1]++;
        }
        for (size_t digit = 0; digit < DIGITS; digit++) {
            next[digit + 1] += next[digit];
        }
        for (size_t i = 0; i < count; i++) {
            to[next[(from[i].key >> shift) % DIGITS]++] = from[i];
        }
        takt_keyed *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items) {
        memcpy(items, from, count * sizeof *items);
    }
}
