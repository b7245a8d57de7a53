#include <math.h>
#include <string.h>

#include "arena/mix.h"
#include "takt_math.h"
#include "test/support/test.h"

static double between(uint64_t *state, double low, double high)
{
    return low + (high - low) * (double)(test_random(state) >> 11) * 0x1p-53;
}

static bool is_close(double value, long double exact)
{
    double rounded = (double)exact;
    if (isnan(rounded)) {
        return isnan(value);
    }
    if (isinf(rounded) || exact == 0) {
        return value == rounded && !signbit(value) == !signbit(rounded);
    }
    return fabsl(value - exact) <= 2.0L * (nextafter(fabs(rounded), INFINITY) - fabs(rounded));
}

TEST(functions_are_within_two_units_of_libm)
{
    uint64_t state = test_seed();
    unsigned wrong = 0;
    for (int i = 0; i < 50000; i++) {
        double shrink = exp2(-between(&state, 0, i % 2 ? 1 : 40));
        double power = between(&state, -750, 712) * shrink;
        wrong += !is_close(takt_exp(power), expl(power));
        double positive = exp(power);
        wrong += !is_close(takt_ln(positive), logl(positive));
        double exponent = between(&state, -750, 712) / power;
        wrong += !is_close(takt_pow(positive, exponent), powl(positive, exponent));
        double angle = between(&state, -1e12, 1e12) * shrink;
        angle = i % 3 ? angle : M_PI_2 * round(angle / 1e5);
        wrong += !is_close(takt_sin(angle), sinl(angle));
        wrong += !is_close(takt_cos(angle), cosl(angle));
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

TEST(special_values_follow_c)
{
    const double values[] = {0, 1, 2, 3, 0.5, 1e-320, 1e300, 0x1p53, INFINITY, NAN};
    for (size_t i = 0; i < 2 * TAKT_COUNT_OF(values); i++) {
        double x = i % 2 ? -values[i / 2] : values[i / 2];
        CU_ASSERT(is_close(takt_exp(x), expl(x)));
        CU_ASSERT(is_close(takt_ln(x), logl(x)));
        CU_ASSERT(is_close(takt_sin(x), fabs(x) > 0x1p40 ? NAN : sinl(x)));
        CU_ASSERT(is_close(takt_cos(x), fabs(x) > 0x1p40 ? NAN : cosl(x)));
        for (size_t j = 0; j < 2 * TAKT_COUNT_OF(values); j++) {
            double y = j % 2 ? -values[j / 2] : values[j / 2];
            CU_ASSERT(is_close(takt_pow(x, y), powl(x, y)));
        }
    }
}

TEST(results_are_the_same_on_every_machine)
{
    uint64_t hash = 0;
    for (int i = 1; i <= 1000; i++) {
        double x = i * 0.0371;
        const double results[] = {takt_exp(x - 20), takt_ln(x), takt_pow(x, 9 - x), takt_sin(x * x),
                                  takt_cos(x * x)};
        uint64_t bits[TAKT_COUNT_OF(results)];
        memcpy(bits, results, sizeof bits);
        for (size_t j = 0; j < TAKT_COUNT_OF(bits); j++) {
            hash = takt_mix_at(hash, bits[j]);
        }
    }
    CU_ASSERT_EQUAL(hash, 0x3029359b175c5eaaU);
}
