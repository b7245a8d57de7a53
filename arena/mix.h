/* The counter-based generator: a random number is a pure function of a key and a counter, so
 * there is no state to save. Digests, fresh weights, dropout and shuffling depend on these exact
 * values, which therefore never change. */
#ifndef TAKT_ARENA_MIX_H
#define TAKT_ARENA_MIX_H

#include <stdint.h>

#ifdef __CUDACC__
#define TAKT_MIX_FUNCTION static inline __host__ __device__
#else
#define TAKT_MIX_FUNCTION static inline
#endif

/* A bijection in which every input bit reaches every output bit (SplitMix64's finalizer). */
TAKT_MIX_FUNCTION uint64_t takt_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

/* Number `counter` of the stream `key`. The result serves as a key too, to nest counters. */
TAKT_MIX_FUNCTION uint64_t takt_mix_at(uint64_t key, uint64_t counter)
{
    return takt_mix(key + (counter + 1) * 0x9e3779b97f4a7c15U);
}

static inline uint64_t takt_mix_text(uint64_t key, const char *text)
{
    for (; *text; text++) {
        key = takt_mix_at(key, (unsigned char)*text);
    }
    return key;
}

#endif
