/* The part of test.h that needs no CUnit. A program without it defines the first two itself. */
#ifndef TAKT_TEST_BASICS_H
#define TAKT_TEST_BASICS_H

#include <stddef.h>
#include <stdint.h>

#include "arena/mix.h"

_Noreturn void test_abandon(const char *condition, const char *file, unsigned line);

/* Zeroed, page-aligned memory that lasts until the running test ends. */
void *test_memory(size_t bytes);

/* The next number of the sequence in *state; test_below reduces it to 0..bound-1. */
static inline uint64_t test_random(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;
    return takt_mix(*state);
}

static inline uint32_t test_below(uint64_t *state, uint32_t bound)
{
    return (uint32_t)(test_random(state) % bound);
}

#endif
