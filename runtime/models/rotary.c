/* The table of rotary positions. */
#include "runtime/models/parts.h"
#include "takt_math.h"

#define TURN 6.283185307179586

/* `llama3` scaling slows the low frequencies, keeps the high ones, and blends between them. */
static double scale_frequency(const takt_llama_shape *shape, double frequency)
{
    if (shape->rope_factor == 0) {
        return frequency;
    }
    double turns = shape->rope_original_positions * frequency / TURN;
    if (turns >= shape->rope_high_frequency_factor) {
        return frequency;
    }
    if (turns <= shape->rope_low_frequency_factor) {
        return frequency / shape->rope_factor;
    }
    double kept = (turns - shape->rope_low_frequency_factor) /
                  (shape->rope_high_frequency_factor - shape->rope_low_frequency_factor);
    return (1 - kept) * frequency / shape->rope_factor + kept * frequency;
}

/* Rounded to fp32 at each step, as it was when the published models were trained. */
static float unscaled_frequency(const takt_llama_shape *shape, uint32_t pair)
{
    float exponent = (float)(2 * pair) / (float)shape->head_width;
    return 1 / (float)takt_pow(shape->rope_theta, exponent);
}

double takt_decoder_rotary_divisor(const takt_llama_shape *shape, uint32_t pair)
{
    double unscaled = unscaled_frequency(shape, pair);
    return unscaled / scale_frequency(shape, unscaled);
}

void takt_decoder_fill_rotary(const void *context, void *table, uint64_t bytes)
{
    const takt_llama_shape *shape = &((const takt_llama *)context)->shape;
    uint32_t half = shape->head_width / 2;
    uint64_t length = bytes / takt_decoder_bytes(1, shape->head_width);
    for (uint32_t i = 0; i < half; i++) {
        float frequency = (float)scale_frequency(shape, unscaled_frequency(shape, i));
        for (uint64_t position = 0; position < length; position++) {
            float *row = (float *)table + position * shape->head_width;
            float angle = (float)position * frequency;
            row[i] = (float)takt_cos(angle);
            row[half + i] = (float)takt_sin(angle);
        }
    }
}
