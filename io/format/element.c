#include "io/format/element.h"

#include <string.h>

#include "arena/mix.h"
#include "takt_stored.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

/* Integers only, so that neither the rounding mode nor flushed denormals change a result. */
enum {
    F32_INFINITY = 0x7f800000,
    F16_INFINITY = 0x7c00,
    EXPONENT_SHIFT = 127 - 15,
    /* In fp32's bits: half a step past the largest value. */
    BF16_TOO_LARGE = 0x7f7f8000,
    F16_TOO_LARGE = 0x477ff000
};

static const struct {
    char tag[8];
    char flag[8];
    char torch[12];
} names[] = {{"F32", "fp32", "float32"}, {"BF16", "bf16", "bfloat16"}, {"F16", "fp16", "float16"}};

const char *takt_element_tag(takt_element element)
{
    return names[element].tag;
}

const char *takt_element_flag(takt_element element)
{
    return names[element].flag;
}

const char *takt_element_torch(takt_element element)
{
    return names[element].torch;
}

/* Rounds up with the probability that the dropped bits spell. */
static uint32_t shift_at_random(uint32_t bits, uint32_t shift, uint64_t noise)
{
    return shift < 64 ? (uint32_t)((bits + (noise >> (64 - shift))) >> shift) : 0;
}

/* Of a finite magnitude. */
static uint32_t narrow_f16(uint32_t magnitude, uint64_t noise)
{
    uint32_t exponent = magnitude >> 23;
    return exponent > EXPONENT_SHIFT
               ? shift_at_random(magnitude - (EXPONENT_SHIFT << 23), 13, noise)
               : shift_at_random((magnitude & 0x7fffff) | 0x800000, EXPONENT_SHIFT + 14 - exponent,
                                 noise);
}

bool takt_element_narrow(takt_element element, const float *values, void *stored, uint64_t count,
                         const char *name, uint64_t first)
{
    if (element == TAKT_ELEMENT_F32) {
        memcpy(stored, values, count * sizeof *values);
        return true;
    }
    /* Fresh weights are drawn from the stream of their seed and name, so this must be another. */
    uint64_t key = takt_mix_text(takt_mix_text(0, "rounding "), name);
    bool brain = element == TAKT_ELEMENT_BF16;
    uint32_t infinity = brain ? F32_INFINITY >> 16 : F16_INFINITY;
    uint32_t too_large = brain ? BF16_TOO_LARGE : F16_TOO_LARGE;
    bool overflowed = false;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        uint32_t magnitude = bits & 0x7fffffff;
        uint32_t narrowed = magnitude > F32_INFINITY ? 0x7fff : infinity;
        if (magnitude < too_large) {
            uint64_t noise = takt_mix_at(key, first + i);
            narrowed = brain ? shift_at_random(magnitude, 16, noise) : narrow_f16(magnitude, noise);
            narrowed -= narrowed == infinity;
        }
        overflowed |= narrowed == infinity && magnitude != F32_INFINITY;
        uint16_t half = (uint16_t)((bits >> 16 & 0x8000) | narrowed);
        memcpy((char *)stored + i * sizeof half, &half, sizeof half);
    }
    return !overflowed;
}
