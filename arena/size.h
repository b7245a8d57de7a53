/* Size arithmetic that saturates: an overflow becomes a size that nothing can satisfy, so it is
 * refused where sizes are compared and need not be tested at every step. */
#ifndef TAKT_ARENA_SIZE_H
#define TAKT_ARENA_SIZE_H

#include <stdint.h>

#define TAKT_SIZE_OVERFLOW UINT64_MAX
#define TAKT_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t takt_size_add(uint64_t a, uint64_t b)
{
    uint64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? TAKT_SIZE_OVERFLOW : sum;
}

static inline uint64_t takt_size_multiply(uint64_t a, uint64_t b)
{
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? TAKT_SIZE_OVERFLOW : product;
}

static inline uint64_t takt_divide_up(uint64_t value, uint64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline uint64_t takt_round_up(uint64_t value, uint64_t multiple)
{
    return takt_size_multiply(takt_divide_up(value, multiple), multiple);
}

static inline uint64_t takt_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t takt_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint32_t takt_min32(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static inline uint32_t takt_max32(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

#endif
