#include <math.h>

#include "io/element.h"
#include "test/support/test.h"

typedef struct format {
    takt_element element;
    int fraction_bits;
    int bias;
    uint32_t infinity;
} format;

static const format formats[] = {{TAKT_ELEMENT_BF16, 7, 127, 0x7f80},
                                 {TAKT_ELEMENT_F16, 10, 15, 0x7c00}};

/* By the definition; infinity's pattern gives the power of two after the largest value. */
static double meaning(format type, uint32_t pattern)
{
    int exponent = (int)(pattern >> type.fraction_bits);
    double fraction = ldexp(pattern & ((1U << type.fraction_bits) - 1), -type.fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - type.bias) : ldexp(fraction, 1 - type.bias);
}

static float widen(format type, uint32_t pattern)
{
    float value = 0;
    takt_element_widen(type.element, &(uint16_t){(uint16_t)pattern}, &value, 1);
    return value;
}

static uint32_t narrow(format type, float value)
{
    uint16_t pattern = 0;
    bool fitted = takt_element_narrow(type.element, &value, &pattern, 1);
    REQUIRE(fitted == ((pattern & 0x7fffU) != type.infinity || isinf(value)));
    return pattern;
}

TEST(every_value_widens_exactly_and_every_midpoint_rounds_to_even)
{
    for (size_t i = 0; i < TAKT_COUNT_OF(formats); i++) {
        format type = formats[i];
        for (uint32_t pattern = 0; pattern < type.infinity; pattern++) {
            float value = (float)meaning(type, pattern);
            float middle = (float)((meaning(type, pattern) + meaning(type, pattern + 1)) / 2);
            REQUIRE(widen(type, pattern) == value && widen(type, pattern | 0x8000) == -value);
            REQUIRE(narrow(type, value) == pattern && narrow(type, -value) == (pattern | 0x8000));
            REQUIRE(narrow(type, middle) == pattern + pattern % 2);
            REQUIRE(narrow(type, nextafterf(middle, 0)) == pattern);
            REQUIRE(narrow(type, nextafterf(middle, INFINITY)) == pattern + 1);
        }
    }
}

TEST(infinity_and_nan_stay_what_they_are)
{
    for (size_t i = 0; i < TAKT_COUNT_OF(formats); i++) {
        format type = formats[i];
        CU_ASSERT_EQUAL(widen(type, narrow(type, -INFINITY)), -INFINITY);
        CU_ASSERT(isnan(widen(type, narrow(type, NAN))) && isnan(widen(type, type.infinity + 1)));
        CU_ASSERT_EQUAL(narrow(type, 3.4e38F), type.infinity);
        CU_ASSERT_EQUAL(narrow(type, 1e-45F), 0);
    }
}
