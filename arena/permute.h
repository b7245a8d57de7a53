/* A random order without a table. Checkpoints rely on it, so it never changes. */
#ifndef TAKT_ARENA_PERMUTE_H
#define TAKT_ARENA_PERMUTE_H

#include "arena/mix.h"

/* A Feistel network permutes the numbers of an even count of bits. Applied until the value is
 * below `count` again, it permutes those: the cycle leads back to `index` at the latest, and on
 * average takes under four turns. */
static inline uint64_t takt_permute(uint64_t key, uint64_t index, uint64_t count)
{
    const unsigned rounds = 8;
    unsigned half_bits = 1;
    while (half_bits < 32 && (count - 1) >> (2 * half_bits) != 0) {
        half_bits++;
    }
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits;
        uint64_t right = index & mask;
        for (unsigned round = 0; round < rounds; round++) {
            uint64_t mixed = (left + takt_mix_at(takt_mix_at(key, round), right)) & mask;
            left = right;
            right = mixed;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return index;
}

#endif
