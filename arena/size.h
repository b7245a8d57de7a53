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

/* value x numerator / denominator, nearly, for any sizes; 0 if the denominator is. */
static inline uint64_t takt_scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    while (takt_size_multiply(value, numerator) == TAKT_SIZE_OVERFLOW) {
        *(value > numerator ? &value : &numerator) /= 2;
        denominator = takt_divide_up(denominator, 2);
    }
    return denominator ? value * numerator / denominator : 0;
}

/* By how much the value exceeds the limit; 0 if it does not. */
static inline uint64_t takt_excess(uint64_t value, uint64_t limit)
{
    return value - takt_min(value, limit);
}

#endif
