#include <math.h>
#include <string.h>

#include "io/format/element.h"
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
    takt_stored_widen(takt_element_type(type.element), &(uint16_t){(uint16_t)pattern}, 0, 1,
                      &value);
    return value;
}

static uint32_t narrow_at(format type, float value, uint64_t index)
{
    uint16_t pattern = 0;
    bool fitted = takt_element_narrow(type.element, &value, &pattern, 1, "w", index);
    REQUIRE(fitted == ((pattern & 0x7fffU) != type.infinity || isinf(value)));
    return pattern;
}

static uint32_t narrow(format type, float value)
{
    return narrow_at(type, value, 0);
}

TEST(every_value_widens_exactly_and_stays_and_others_go_to_a_neighbour)
{
    for (size_t i = 0; i < TAKT_COUNT_OF(formats); i++) {
        format type = formats[i];
        for (uint32_t pattern = 0; pattern < type.infinity; pattern++) {
            float value = (float)meaning(type, pattern);
            float middle = (float)((meaning(type, pattern) + meaning(type, pattern + 1)) / 2);
            REQUIRE(widen(type, pattern) == value && widen(type, pattern | 0x8000) == -value);
            REQUIRE(narrow_at(type, value, pattern) == pattern);
            REQUIRE(narrow_at(type, -value, pattern) == (pattern | 0x8000));
            REQUIRE(narrow_at(type, middle, pattern) - pattern <= 1);
        }
    }
}

enum {
    DRAWS = 1 << 16
};

static uint16_t *narrow_copies(format type, float value, const char *name, uint64_t first)
{
    float *values = test_memory(DRAWS * sizeof *values);
    uint16_t *patterns = test_memory(DRAWS * sizeof *patterns);
    for (size_t at = 0; at < DRAWS; at++) {
        values[at] = value;
    }
    REQUIRE(takt_element_narrow(type.element, values, patterns, DRAWS, name, first));
    return patterns;
}

TEST(a_change_of_less_than_half_a_step_survives_on_average)
{
    static const uint16_t starts[] = {0, 3, 0x3ff, 0x3c00, 0x7bfe};
    for (size_t i = 0; i < TAKT_COUNT_OF(formats) * TAKT_COUNT_OF(starts); i++) {
        format type = formats[i % 2];
        uint32_t below = starts[i / 2];
        double step = meaning(type, below + 1) - meaning(type, below);
        for (int sixteenths = 1; sixteenths < 16; sixteenths += 7) {
            double share = sixteenths / 16.0;
            const uint16_t *patterns =
                narrow_copies(type, (float)(meaning(type, below) + share * step), "w", 0);
            double raised = 0;
            for (size_t at = 0; at < DRAWS; at++) {
                raised += patterns[at] - below;
            }
            CU_ASSERT_DOUBLE_EQUAL(raised / DRAWS, share, 5 * sqrt(share * (1 - share) / DRAWS));
        }
    }
}

TEST(rounding_depends_on_the_name_and_the_index_alone)
{
    const uint16_t *patterns = narrow_copies(formats[0], 1.004F, "w", 0);
    CU_ASSERT(memcmp(patterns + 7, narrow_copies(formats[0], 1.004F, "w", 7), DRAWS) == 0);
    CU_ASSERT(memcmp(patterns, narrow_copies(formats[0], 1.004F, "v", 0), DRAWS) != 0);
}

TEST(chance_never_makes_a_value_infinite)
{
    for (size_t i = 0; i < TAKT_COUNT_OF(formats); i++) {
        format type = formats[i];
        uint32_t largest = type.infinity - 1;
        float middle = (float)((meaning(type, largest) + meaning(type, type.infinity)) / 2);
        for (uint64_t index = 0; index < 64; index++) {
            CU_ASSERT_EQUAL(narrow_at(type, nextafterf(middle, 0), index), largest);
            CU_ASSERT_EQUAL(narrow_at(type, middle, index), type.infinity);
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
