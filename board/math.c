/* Only the four basic operations are used, since IEEE 754 fixes their results. Each function
 * shrinks its argument until a Taylor series converges within the precision of a double. */
#include "takt_math.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "arena/size.h"

/* The number high + low, which carries about twice the digits of a double. */
typedef struct pair {
    double high, low;
} pair;

#define LOG_TWO ((pair){0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56})

static pair exact_sum(double a, double b)
{
    double sum = a + b;
    double b_part = sum - a;
    return (pair){sum, (a - (sum - b_part)) + (b - b_part)};
}

static pair halves(double value)
{
    double spread = value * (0x1p27 + 1);
    double high = spread - (spread - value);
    return (pair){high, value - high};
}

static pair exact_product(double a, double b)
{
    pair x = halves(a);
    pair y = halves(b);
    double high = a * b;
    return (pair){high, x.high * y.high - high + x.high * y.low + x.low * y.high + x.low * y.low};
}

static pair add(pair a, pair b)
{
    pair sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + (a.low + b.low));
}

static pair multiply(pair a, pair b)
{
    pair product = exact_product(a.high, b.high);
    product.low += a.high * b.low + a.low * b.high;
    return product;
}

/* For magnitudes under 2^51. */
static double nearest_whole(double value)
{
    return (value + 0x1.8p52) - 0x1.8p52;
}

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 1/first! + x/(first + stride)! + x^2/(first + 2 stride)! + ... */
static double taylor(double x, int first, int stride, int terms)
{
    static const double inverse_factorials[] = {
        1.0,
        1.0,
        1.0 / 2,
        1.0 / 6,
        1.0 / 24,
        1.0 / 120,
        1.0 / 720,
        1.0 / 5040,
        1.0 / 40320,
        1.0 / 362880,
        1.0 / 3628800,
        1.0 / 39916800,
        1.0 / 479001600,
        1.0 / 6227020800.0,
        1.0 / 87178291200.0,
        1.0 / 1307674368000.0,
        1.0 / 20922789888000.0,
        1.0 / 355687428096000.0,
    };
    double sum = 0;
    for (int term = terms - 1; term >= 0; term--) {
        sum = sum * x + inverse_factorials[first + term * stride];
    }
    return sum;
}

static double exp_of_pair(pair x)
{
    if (isnan(x.high) || x.high > 710) {
        return x.high * INFINITY;
    }
    if (x.high < -746) {
        return 0;
    }
    double doublings = nearest_whole(x.high * (1 / LOG_TWO.high));
    pair rest = add(x, multiply((pair){-doublings, 0}, LOG_TWO));
    double r = rest.high;
    double value = 1 + (r + (rest.low + r * r * taylor(r, 2, 1, 13)));
    /* In two steps, since the whole power may not be a normal number. */
    int half = (int)doublings / 2;
    return value * power_of_two(half) * power_of_two((int)doublings - half);
}

double takt_exp(double x)
{
    return exp_of_pair((pair){x, 0});
}

/* For a positive, finite x. It is good to 64 bits, since takt_pow magnifies its error. */
static pair log_as_pair(double x)
{
    int doublings = 0;
    if (x < 0x1p-1022) {
        x *= 0x1p54;
        doublings = -54;
    }
    uint64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    doublings += (int)(bits >> 52) - 1023;
    bits = (bits & ((UINT64_C(1) << 52) - 1)) | (UINT64_C(1023) << 52);
    memcpy(&x, &bits, sizeof x);
    if (x > M_SQRT2) {
        x /= 2;
        doublings++;
    }

    /* log x = 2 (s + s^3/3 + s^5/5 + ...), with s = (x - 1) / (x + 1). */
    pair divisor = exact_sum(x, 1);
    pair s = {(x - 1) / divisor.high, 0};
    pair back = multiply(s, divisor);
    s.low = ((x - 1) - back.high - back.low) / divisor.high;
    pair square = multiply(s, s);
    static const double odd[] = {1.0 / 25, 1.0 / 23, 1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15,
                                 1.0 / 13, 1.0 / 11, 1.0 / 9,  1.0 / 7,  1.0 / 5};
    double tail = 0;
    for (size_t i = 0; i < TAKT_COUNT_OF(odd); i++) {
        tail = (tail + odd[i]) * square.high;
    }
    pair series = exact_sum(1.0 / 3, tail);
    series.low += 0x1p-54 / 3; /* what 1.0 / 3 lacks */
    pair half = add(s, multiply(multiply(s, square), series));
    return add(multiply((pair){doublings, 0}, LOG_TWO), (pair){2 * half.high, 2 * half.low});
}

double takt_ln(double x)
{
    if (x > 0 && isfinite(x)) {
        return log_as_pair(x).high;
    }
    if (x == 0) {
        return -INFINITY;
    }
    return x > 0 ? x : NAN;
}

static double power_of_magnitude(double base, double exponent)
{
    if (base == 1) {
        return 1;
    }
    /* Beyond 2^64 even the neighbours of 1 overflow or vanish. */
    if (base == 0 || isinf(base) || fabs(exponent) > 0x1p64) {
        return (base > 1) == (exponent > 0) ? INFINITY : 0;
    }
    return exp_of_pair(multiply(log_as_pair(base), (pair){exponent, 0}));
}

double takt_pow(double base, double exponent)
{
    if (exponent == 0 || base == 1) {
        return 1;
    }
    if (isnan(base) || isnan(exponent)) {
        return NAN;
    }
    bool huge = fabs(exponent) >= 0x1p53;
    bool whole = huge || (double)(int64_t)exponent == exponent;
    if (base < 0 && isfinite(base) && !whole) {
        return NAN;
    }
    double magnitude = power_of_magnitude(fabs(base), exponent);
    bool odd = whole && !huge && (int64_t)exponent % 2 != 0;
    return signbit(base) && odd ? -magnitude : magnitude;
}

/* The sine of x plus some quarter turns. */
static double turned_sine(double x, unsigned more_quarters)
{
    if (!(fabs(x) <= 0x1p40)) {
        return NAN;
    }
    static const double quarter_turn[] = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                          -0x1.f1976b7ed8fbcp-110};
    double quarters = nearest_whole(x * M_2_PI);
    pair rest = {x, 0};
    for (size_t i = 0; i < TAKT_COUNT_OF(quarter_turn) && quarters != 0; i++) {
        rest = add(rest, exact_product(-quarters, quarter_turn[i]));
    }
    unsigned quadrant = (unsigned)(int64_t)quarters + more_quarters;
    double r = rest.high;
    double square = r * r;
    double value = quadrant & 1 ? 1 - (r * rest.low + square * taylor(-square, 2, 2, 8))
                                : r + (rest.low - r * square * taylor(-square, 3, 2, 8));
    return quadrant & 2 ? -value : value;
}

double takt_sin(double x)
{
    return x == 0 ? x : turned_sine(x, 0);
}

double takt_cos(double x)
{
    return turned_sine(x, 1);
}
