#include "runtime/models/config_rope.h"

#include <math.h>

#include "runtime/models/shape.h"
#include "takt_math.h"

static takt_json kind_of(takt_json rope)
{
    takt_json kind = takt_json_member(rope, "rope_type");
    return takt_json_is_set(kind) ? kind : takt_json_member(rope, "type");
}

static bool is_unscaled(takt_json rope)
{
    return takt_json_is_set(kind_of(rope)) ? takt_json_equals(kind_of(rope), "default")
                                           : !takt_json_is_set(takt_json_member(rope, "factor"));
}

/* To Python, a 0 is as good as none here. */
static double read_or(takt_config_reader *reader, takt_json rope, const char *key, double usual)
{
    double number = 1;
    if (!takt_json_double(takt_json_member(rope, key), &number) || number != 0) {
        takt_config_number(reader, rope, key, false, &usual);
    }
    return usual;
}

static double yarn_growth(double factor, double weight)
{
    return factor > 1 ? 0.1 * weight * takt_ln(factor) + 1 : 1;
}

static void read_yarn(takt_config_reader *reader, takt_json rope, takt_llama_shape *shape)
{
    double above = read_or(reader, rope, "mscale", 0);
    double below = read_or(reader, rope, "mscale_all_dim", 0);
    shape->rope_attention_factor =
        above != 0 && below != 0
            ? yarn_growth(shape->rope_factor, above) / yarn_growth(shape->rope_factor, below)
            : yarn_growth(shape->rope_factor, 1);
    shape->rope_beta_fast = read_or(reader, rope, "beta_fast", 32);
    shape->rope_beta_slow = read_or(reader, rope, "beta_slow", 1);
    shape->rope_untruncated = !takt_config_flag(reader, rope, "truncate", true);
}

static void read_longrope(takt_config_reader *reader, takt_json rope, takt_llama_shape *shape)
{
    static const char keys[][16] = {"short_factor", "long_factor"};
    for (size_t i = 0; i < 2; i++) {
        takt_json list = takt_json_member(rope, keys[i]);
        bool good = list.kind == TAKT_JSON_ARRAY && list.count <= TAKT_LLAMA_LONGROPE_PAIRS;
        double *divisor = shape->rope_divisors[i];
        for (takt_json at = takt_json_first(list); good && at.kind; at = takt_json_next(at)) {
            good = takt_json_double(at, divisor++);
        }
        if (!good) {
            takt_config_refuse(reader, keys[i], list, "it must be a list of at most 64 numbers");
        }
    }
    shape->rope_attention_factor =
        shape->rope_factor > 1
            ? sqrt(1 + takt_ln(shape->rope_factor) / takt_ln(shape->rope_original_positions))
            : 1;
}

static void read_scaling(takt_config_reader *reader, takt_json config, takt_json rope,
                         const takt_family *family, takt_llama_shape *shape)
{
    takt_json kind = kind_of(rope);
    /* Phi-3's first releases had these names for longrope. */
    bool is_long = takt_json_equals(kind, "longrope") ||
                   (family->original_positions > 0 &&
                    (takt_json_equals(kind, "su") || takt_json_equals(kind, "yarn")));
    shape->rope_scaling = is_long                            ? TAKT_ROPE_LONGROPE
                          : takt_json_equals(kind, "yarn")   ? TAKT_ROPE_YARN
                          : takt_json_equals(kind, "linear") ? TAKT_ROPE_LINEAR
                                                             : TAKT_ROPE_LLAMA3;
    if (shape->rope_scaling == TAKT_ROPE_LLAMA3 && !takt_json_equals(kind, "llama3")) {
        takt_config_refuse(
            reader, "the rope_type of rope_scaling or rope_parameters", kind,
            "takt supports only \"default\", \"linear\", \"llama3\", \"yarn\" and \"longrope\"");
    }
    if (shape->rope_scaling != TAKT_ROPE_LINEAR) {
        /* Unlike rope_theta, this one counts at the top before it does within. */
        uint32_t *positions = &shape->rope_original_positions;
        *positions = shape->max_positions;
        takt_config_size(reader, rope, TAKT_ORIGINAL_POSITIONS_KEY, false, positions);
        *positions = family->original_positions ? family->original_positions : *positions;
        takt_config_size(reader, reader->as_first_release ? rope : config,
                         TAKT_ORIGINAL_POSITIONS_KEY, false, positions);
        shape->rope_factor = (double)shape->max_positions / *positions;
    }
    takt_config_number(reader, rope, "factor", shape->rope_scaling <= TAKT_ROPE_LINEAR,
                       &shape->rope_factor);
    if (shape->rope_scaling == TAKT_ROPE_LLAMA3) {
        takt_config_number(reader, rope, "low_freq_factor", true,
                           &shape->rope_low_frequency_factor);
        takt_config_number(reader, rope, "high_freq_factor", true,
                           &shape->rope_high_frequency_factor);
    } else if (shape->rope_scaling != TAKT_ROPE_LINEAR) {
        (is_long ? read_longrope : read_yarn)(reader, rope, shape);
        takt_config_number(reader, rope, "attention_factor", false, &shape->rope_attention_factor);
    }
}

static void check_flat(takt_config_reader *reader, const char *key, takt_json rope)
{
    if (!takt_config_is_empty(rope) && rope.kind != TAKT_JSON_OBJECT) {
        takt_config_refuse(reader, key, rope, "it must be an object or null");
    }
    for (takt_json at = takt_json_first(rope); at.kind; at = takt_json_next(at)) {
        if (takt_json_value(at).kind == TAKT_JSON_OBJECT && !reader->as_first_release) {
            takt_config_refuse(reader, key, rope,
                               "give one set of values for all layers, not nested ones");
        }
    }
}

/* Of a family with other positions for the layers that slide. Returns the keys of the others. */
static takt_json read_local(takt_config_reader *reader, takt_json both, takt_llama_shape *shape)
{
    takt_json local = takt_json_member(both, "sliding_attention");
    check_flat(reader, "sliding_attention", local);
    takt_config_number(reader, local, "rope_theta", false, &shape->local_rope_theta);
    if (!is_unscaled(local) || !is_unscaled(both) || takt_json_member(both, "rope_theta").kind) {
        takt_config_refuse(reader, "rope_parameters", both,
                           "give them for \"full_attention\" and \"sliding_attention\", and scale "
                           "only the first");
    }
    return takt_json_member(both, "full_attention");
}

void takt_config_rope(takt_config_reader *reader, takt_json config, const takt_family *family,
                      takt_llama_shape *shape)
{
    /* transformers 4 knows only rope_scaling, and 5 prefers it too. */
    takt_json scaling = takt_json_member(config, "rope_scaling");
    takt_json parameters = takt_json_member(config, "rope_parameters");
    bool scales =
        reader->as_first_release ? takt_json_is_set(scaling) : !takt_config_is_empty(scaling);
    bool has_local = takt_family_key_of(family, TAKT_KEY_LOCAL_THETA);
    parameters = has_local ? read_local(reader, parameters, shape) : parameters;
    takt_json rope = scales ? scaling : parameters;
    check_flat(reader, scales ? "rope_scaling" : "rope_parameters", rope);
    shape->rope_theta = family->rope_theta;
    const takt_json places[] = {config, has_local ? parameters : rope, rope};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        takt_config_number(reader, places[i], "rope_theta", false, &shape->rope_theta);
        if (takt_family_key_of(family, TAKT_KEY_ROTARY_FRACTION)) {
            takt_config_number(reader, places[i], "partial_rotary_factor", false,
                               &shape->rotary_fraction);
        } else {
            takt_config_require(reader, places[i], "partial_rotary_factor", 1,
                                "this family rotates whole heads, so it must be 1");
        }
    }
    if (!is_unscaled(rope)) {
        read_scaling(reader, config, rope, family, shape);
    }
}
