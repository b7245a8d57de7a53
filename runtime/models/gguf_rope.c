#include "runtime/models/gguf_rope.h"

#include <math.h>
#include <stdio.h>

#include "runtime/models/parts.h"
#include "runtime/models/refuse.h"
#include "runtime/models/shape.h"

#define DIVISORS_NAME "rope_freqs.weight"

enum {
    MAX_DIVISORS = TAKT_GGUF_DERIVED_VALUES,
    LLAMA3_POSITIONS = 8192
};

static const char longrope_names[][32] = {"rope_factors_short.weight", "rope_factors_long.weight"};

static takt_status read_vector(takt_source *weights, const char *name, uint32_t count,
                               uint32_t most, float *values, takt_error *error)
{
    if (count > most) {
        return takt_decoder_refuse(error, "%s: takt reads %s for up to %u rotated pairs",
                                   takt_source_folder(weights), name, most);
    }
    takt_status status = takt_source_claim(weights, name, 0, count, error);
    return status == TAKT_OK ? takt_source_read_vector(weights, name, count, values, error)
                             : status;
}

takt_status takt_gguf_read_longrope(takt_source *weights, takt_llama_shape *shape,
                                    takt_error *error)
{
    const uint32_t count = takt_source_columns(weights, longrope_names[0]);
    takt_status status = TAKT_OK;
    for (size_t set = 0; status == TAKT_OK && count > 0 && set < 2; set++) {
        float divisors[TAKT_LLAMA_LONGROPE_PAIRS];
        status = read_vector(weights, longrope_names[set], count, TAKT_LLAMA_LONGROPE_PAIRS,
                             divisors, error);
        for (uint32_t i = 0; status == TAKT_OK && i < count; i++) {
            shape->rope_divisors[set][i] = divisors[i];
        }
        shape->rope_scaling = TAKT_ROPE_LONGROPE;
    }
    return status;
}

static bool gives_divisors(const takt_llama_shape *shape, const float *divisors)
{
    bool same = true;
    for (uint32_t i = 0; i < takt_shape_rotated_width(shape) / 2; i++) {
        same &= fabs(takt_decoder_rotary_divisor(shape, i) / divisors[i] - 1) < 1e-5;
    }
    return same;
}

/* The slowest frequency shows the factor. The bounds of the blend are the published ones. */
takt_status takt_gguf_read_llama3(takt_source *weights, takt_llama_shape *shape, takt_error *error)
{
    float divisors[MAX_DIVISORS];
    const uint32_t count = takt_shape_rotated_width(shape) / 2;
    /* Beside other scaling it is left unclaimed, and so refused. */
    if (!takt_source_has(weights, DIVISORS_NAME) || shape->rope_factor != 0) {
        return TAKT_OK;
    }
    takt_status status = read_vector(weights, DIVISORS_NAME, count, MAX_DIVISORS, divisors, error);
    if (status != TAKT_OK || gives_divisors(shape, divisors)) {
        return status;
    }
    shape->rope_factor = divisors[count - 1];
    shape->rope_low_frequency_factor = 1;
    shape->rope_high_frequency_factor = 4;
    shape->rope_original_positions = LLAMA3_POSITIONS;
    for (uint32_t positions = 1; positions > 0 && shape->rope_factor > 0; positions *= 2) {
        if (gives_divisors(shape, divisors)) {
            return TAKT_OK;
        }
        shape->rope_original_positions = positions;
    }
    return takt_decoder_refuse(error,
                               "%s: " DIVISORS_NAME " is not Llama 3's scaling, with its factors 1 "
                               "and 4; use the model's Hugging Face folder",
                               takt_source_folder(weights));
}

uint32_t takt_gguf_derive_rope(const void *context, uint32_t index, takt_words *name,
                               float values[TAKT_GGUF_DERIVED_VALUES])
{
    const takt_llama_shape *shape = context;
    const bool is_long = shape->rope_scaling == TAKT_ROPE_LONGROPE;
    const uint32_t vectors = is_long ? 2 : shape->rope_scaling == TAKT_ROPE_LLAMA3;
    if (shape->rope_factor == 0 || index >= vectors) {
        return 0;
    }
    const uint32_t count = takt_shape_rotated_width(shape) / 2;
    (void)snprintf(name->text, sizeof name->text, "%s",
                   is_long ? longrope_names[index] : DIVISORS_NAME);
    for (uint32_t i = 0; i < count; i++) {
        values[i] = (float)(is_long ? shape->rope_divisors[index][i]
                                    : takt_decoder_rotary_divisor(shape, i));
    }
    return count;
}
