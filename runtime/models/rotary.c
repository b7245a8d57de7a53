/* The tables of rotary positions. */
#include <math.h>

#include "runtime/models/parts.h"
#include "runtime/models/shape.h"
#include "takt_math.h"

#define TURN 6.283185307179586

/* Rounded to fp32 at each step, here and below, as when the published models were trained. */
static float period_of(const takt_llama_shape *shape, double theta, uint32_t pair)
{
    float exponent = (float)(2 * pair) / (float)takt_shape_rotated_width(shape);
    return (float)takt_pow(theta, exponent);
}

/* It slows the low frequencies, keeps the high ones, and blends between them. */
static double llama3_frequency(const takt_llama_shape *shape, double frequency)
{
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

/* The pair that turns so often within the original positions. */
static double pair_that_turns(const takt_llama_shape *shape, double turns)
{
    return takt_shape_rotated_width(shape) *
           takt_ln(shape->rope_original_positions / (turns * TURN)) /
           (2 * takt_ln(shape->rope_theta));
}

/* Likewise, but it blends by the pair's number. */
static float yarn_frequency(const takt_llama_shape *shape, uint32_t pair, float period)
{
    const double last = takt_shape_rotated_width(shape) - 1;
    double low = pair_that_turns(shape, shape->rope_beta_fast);
    double high = pair_that_turns(shape, shape->rope_beta_slow);
    low = low < 0 ? 0 : shape->rope_untruncated ? low : floor(low);
    high = high > last ? last : shape->rope_untruncated ? high : ceil(high);
    float slowed = (float)((pair - low) / (high != low ? high - low : 0.001));
    slowed = slowed < 0 ? 0 : slowed > 1 ? 1 : slowed;
    return slowed / ((float)shape->rope_factor * period) + (1 - slowed) / period;
}

static double scaled_frequency(const takt_llama_shape *shape, uint32_t pair, uint64_t length)
{
    float period = period_of(shape, shape->rope_theta, pair);
    if (shape->rope_factor == 0) {
        return 1 / period;
    }
    switch (shape->rope_scaling) {
    case TAKT_ROPE_LINEAR:
        return 1 / period / (float)shape->rope_factor;
    case TAKT_ROPE_YARN:
        return yarn_frequency(shape, pair, period);
    case TAKT_ROPE_LONGROPE:
        return 1 / ((float)shape->rope_divisors[length > shape->rope_original_positions][pair] *
                    period);
    default:
        return llama3_frequency(shape, 1 / period);
    }
}

double takt_decoder_rotary_divisor(const takt_llama_shape *shape, uint32_t pair)
{
    return 1 / period_of(shape, shape->rope_theta, pair) / scaled_frequency(shape, pair, 0);
}

static void fill(const takt_llama_shape *shape, bool is_local, float *table, uint64_t bytes)
{
    const uint32_t width = takt_shape_rotated_width(shape);
    const uint64_t length = bytes / takt_decoder_bytes(1, width);
    const bool grows =
        !is_local && shape->rope_factor != 0 && shape->rope_scaling >= TAKT_ROPE_YARN;
    const float gain = grows ? (float)shape->rope_attention_factor : 1;
    for (uint32_t i = 0; i < width / 2; i++) {
        float frequency = is_local ? 1 / period_of(shape, shape->local_rope_theta, i)
                                   : (float)scaled_frequency(shape, i, length);
        for (uint64_t position = 0; position < length; position++) {
            float *row = table + position * width;
            float angle = (float)position * frequency;
            row[i] = gain * (float)takt_cos(angle);
            row[width / 2 + i] = gain * (float)takt_sin(angle);
        }
    }
}

static void fill_usual(const void *context, void *table, uint64_t bytes)
{
    fill(&((const takt_llama *)context)->shape, false, table, bytes);
}

static void fill_local(const void *context, void *table, uint64_t bytes)
{
    fill(&((const takt_llama *)context)->shape, true, table, bytes);
}

takt_tensor takt_decoder_rotary_table(const takt_decoder_builder *b)
{
    const bool is_local = b->shape->local_rope_theta != 0 &&
                          takt_family_layer(b->shape, b->info->index - 1) & TAKT_LAYER_SLIDES;
    return takt_layer_constant(
        b->layer, is_local ? "local_rotary" : "rotary",
        takt_decoder_bytes(b->info->length, takt_shape_rotated_width(b->shape)),
        is_local ? fill_local : fill_usual);
}
