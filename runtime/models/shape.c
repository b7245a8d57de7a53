#include "runtime/models/shape.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "runtime/models/refuse.h"
#include "takt_features.h"
#include "takt_kernel.h"

/* With it, the product of any two sizes fits in 64 bits with room to spare. */
#define MAX_SIZE (UINT32_C(1) << 24)
#define MAX_EXPERTS 4096

/* What a takt_tiling holds. */
enum {
    MAX_LINEAR_HEADS = UINT8_MAX,
    MAX_LINEAR_VALUE_WIDTH = UINT16_MAX
};

/* The key of config.json, or the setting as this program names it. */
static takt_words name_of(bool from_file, const char *key, const char *flag)
{
    takt_words named, name;
    (void)snprintf(name.text, sizeof name.text, "%s",
                   from_file ? key : takt_name_settings(named.text, sizeof named.text, flag));
    return name;
}

static takt_status check_sizes(const takt_llama_shape *shape, bool from_file, takt_error *error)
{
    const struct {
        uint32_t value;
        const char *flag;
        const char *key;
    } sizes[] = {
        {shape->layers, "--layers", "num_hidden_layers"},
        {shape->hidden, "--hidden", "hidden_size"},
        {shape->heads, "--heads", "num_attention_heads"},
        {shape->kv_heads, "--kv-heads", "num_key_value_heads"},
        {shape->ffn, "--ffn", "intermediate_size"},
        {shape->vocab, "--vocab", "vocab_size"},
    };
    for (size_t i = 0; i < TAKT_DECODER_COUNT(sizes); i++) {
        if (sizes[i].value == 0 || sizes[i].value > MAX_SIZE) {
            return takt_decoder_refuse(error, "%s is %" PRIu32 "; use 1 to %" PRIu32,
                                       name_of(from_file, sizes[i].key, sizes[i].flag).text,
                                       sizes[i].value, MAX_SIZE);
        }
    }
    return TAKT_OK;
}

static takt_status complete_heads(takt_llama_shape *shape, bool from_file, takt_error *error)
{
    const takt_words hidden = name_of(from_file, "hidden_size", "--hidden");
    const takt_words heads = name_of(from_file, "num_attention_heads", "--heads");
    const takt_words kv_heads = name_of(from_file, "num_key_value_heads", "--kv-heads");
    if (shape->heads % shape->kv_heads != 0) {
        return takt_decoder_refuse(
            error, "%s %" PRIu32 " does not divide %s %" PRIu32 "; use a number that does",
            kv_heads.text, shape->kv_heads, heads.text, shape->heads);
    }
    if (shape->head_width == 0 && shape->hidden % shape->heads != 0) {
        return takt_decoder_refuse(
            error, "%s %" PRIu32 " does not divide %s %" PRIu32 "; use a number that does",
            heads.text, shape->heads, hidden.text, shape->hidden);
    }
    shape->head_width = shape->head_width ? shape->head_width : shape->hidden / shape->heads;
    if (shape->head_width % 2 != 0) {
        return takt_decoder_refuse(
            error,
            "with %s %" PRIu32 " and %s %" PRIu32 ", heads are %" PRIu32
            " wide, but rotary positions need an even width; change one of them",
            hidden.text, shape->hidden, heads.text, shape->heads, shape->head_width);
    }
    if ((uint64_t)shape->heads * shape->head_width > MAX_SIZE) {
        return takt_decoder_refuse(error, "%s times head_dim must be at most %" PRIu32, heads.text,
                                   MAX_SIZE);
    }
    return TAKT_OK;
}

static takt_status check_linear_attention(const takt_llama_shape *shape, takt_error *error)
{
    const struct {
        takt_key key;
        uint32_t most;
    } limits[] = {{TAKT_KEY_LINEAR_TAPS, TAKT_CONVOLVE_TAPS},
                  {TAKT_KEY_LINEAR_KEY_WIDTH, TAKT_DELTA_KEY_WIDTH},
                  {TAKT_KEY_LINEAR_VALUE_WIDTH, MAX_LINEAR_VALUE_WIDTH},
                  {TAKT_KEY_LINEAR_HEADS, MAX_LINEAR_HEADS}};
    if (!TAKT_WITH_LINEAR_ATTENTION) {
        return takt_decoder_refuse(
            error, "a %s model needs a build with TAKT_WITH_LINEAR_ATTENTION", shape->model_type);
    }
    for (size_t i = 0; i < TAKT_DECODER_COUNT(limits); i++) {
        double value = takt_key_get(shape, limits[i].key);
        if (value > limits[i].most) {
            return takt_decoder_refuse(error, "%s is %.0f; takt supports at most %" PRIu32,
                                       takt_key_row_of(limits[i].key)->name, value, limits[i].most);
        }
    }
    if (shape->linear_heads % shape->linear_key_heads != 0) {
        return takt_decoder_refuse(error,
                                   "linear_num_key_heads %" PRIu32
                                   " does not divide linear_num_value_heads %" PRIu32
                                   "; use a number that does",
                                   shape->linear_key_heads, shape->linear_heads);
    }
    return shape->activation == TAKT_ACTIVATION_SILU
               ? TAKT_OK
               : takt_decoder_refuse(
                     error, "takt has built linear attention only for a hidden_act of \"silu\"");
}

static bool is_positive(double number)
{
    return isfinite(number) && number > 0;
}

uint32_t takt_shape_rotated_width(const takt_llama_shape *shape)
{
    return shape->rotary_fraction != 0 ? (uint32_t)(shape->head_width * shape->rotary_fraction)
                                       : shape->head_width;
}

/* Null, or what the scaling lacks. */
static const char *judge_scaling(const takt_llama_shape *shape)
{
    const uint32_t pairs = takt_shape_rotated_width(shape) / 2;
    bool good = is_positive(shape->rope_factor);
    bool weighs = shape->rope_original_positions > 1 && is_positive(shape->rope_attention_factor);
    switch (shape->rope_scaling) {
    case TAKT_ROPE_LLAMA3:
        good &= is_positive(shape->rope_low_frequency_factor) &&
                is_positive(shape->rope_high_frequency_factor - shape->rope_low_frequency_factor) &&
                shape->rope_original_positions > 0;
        return good ? NULL
                    : "llama3 rope scaling needs factor, low_freq_factor and "
                      "original_max_position_embeddings above 0, and high_freq_factor above "
                      "low_freq_factor";
    case TAKT_ROPE_LINEAR:
        return good ? NULL : "linear rope scaling needs a factor above 0";
    case TAKT_ROPE_YARN:
        good &= weighs && is_positive(shape->rope_beta_fast) &&
                is_positive(shape->rope_beta_slow) && shape->rope_theta > 1;
        return good ? NULL
                    : "yarn rope scaling needs its factors and betas above 0, and rope_theta and "
                      "original_max_position_embeddings above 1";
    case TAKT_ROPE_LONGROPE:
        good &= weighs && pairs <= TAKT_LLAMA_LONGROPE_PAIRS;
        for (uint32_t i = 0; good && i < 2 * TAKT_LLAMA_LONGROPE_PAIRS; i++) {
            double divisor = shape->rope_divisors[i % 2][i / 2];
            good = i / 2 < pairs ? is_positive(divisor) : divisor == 0;
        }
        return good ? NULL
                    : "longrope scaling needs original_max_position_embeddings above 1, and a "
                      "short_factor and a long_factor for each rotated pair, of at most 64";
    }
    return "the kind of rope scaling is unknown";
}

static takt_status check_rope(const takt_llama_shape *shape, takt_error *error)
{
    if (shape->rotary_fraction > 1 || takt_shape_rotated_width(shape) == 0 ||
        takt_shape_rotated_width(shape) % 2 != 0) {
        return takt_decoder_refuse(error,
                                   "partial_rotary_factor must leave an even part of a head's "
                                   "width of %" PRIu32 " to rotate",
                                   shape->head_width);
    }
    const char *fault = shape->rope_factor != 0 ? judge_scaling(shape) : NULL;
    return fault ? takt_decoder_refuse(error, "%s", fault) : TAKT_OK;
}

static takt_status check_numbers(const takt_llama_shape *shape, takt_error *error)
{
    if (!is_positive(shape->norm_epsilon) || !is_positive(shape->rope_theta)) {
        return takt_decoder_refuse(error, "rms_norm_eps and rope_theta must be above 0");
    }
    if (shape->has_padding && shape->padding_token >= shape->vocab) {
        return takt_decoder_refuse(error,
                                   "pad_token_id %" PRIu32 " is outside the vocabulary of %" PRIu32
                                   "; correct it or set it to null",
                                   shape->padding_token, shape->vocab);
    }
    if (shape->end_token_count > TAKT_LLAMA_MAX_END_TOKENS) {
        return takt_decoder_refuse(error, "eos_token_id may list at most %d tokens",
                                   TAKT_LLAMA_MAX_END_TOKENS);
    }
    return TAKT_OK;
}

static takt_status complete_keys(takt_llama_shape *shape, const takt_family *family, bool from_file,
                                 takt_error *error)
{
    for (takt_key key = 1; key < TAKT_KEY_COUNT; key++) {
        const takt_key_row *row = takt_key_row_of(key);
        const takt_family_key *own = takt_family_key_of(family, key);
        const char *name = key == TAKT_KEY_WINDOW && !from_file ? "--sliding-window" : row->name;
        double value = takt_key_get(shape, key);
        if (value != 0 && !own) {
            return takt_decoder_refuse(error, "a %s model has no %s; leave it out",
                                       family->model_type, name);
        }
        if (own && value == 0 && !row->may_be_off) {
            takt_key_set(shape, key, value = own->usual);
        }
        /* Kernels take these as fp32. */
        if (value == 0 ? own && !row->may_be_off : !(value > 1e-30 && value < 1e30)) {
            return takt_decoder_refuse(error, "%s must be a number from 1e-30 to 1e30", name);
        }
    }
    return TAKT_OK;
}

void takt_shape_pattern(takt_llama_shape *shape, uint32_t period)
{
    const takt_family *family = takt_family_find(shape->model_type);
    const unsigned slides = shape->sliding_window > 0 ? TAKT_LAYER_SLIDES : 0;
    for (uint32_t i = 0; i < shape->layers && i < TAKT_LLAMA_UNLIKE_LAYERS; i++) {
        unsigned kind = 0;
        if (family->layer_rule == TAKT_LAYERS_FROM) {
            kind = i >= period ? slides : 0;
        } else if (family->layer_rule == TAKT_LAYERS_PERIODIC) {
            kind = (i + 1) % period != 0 ? TAKT_LAYER_SLIDES : 0;
        } else if (family->layer_rule == TAKT_LAYERS_HYBRID) {
            kind = (i + 1) % period != 0 ? TAKT_LAYER_LINEAR : 0;
        } else if (family->layer_rule == TAKT_LAYERS_UNROTATED) {
            kind = (i + 1) % period == 0 ? TAKT_LAYER_UNROTATED | slides : 0;
        }
        shape->layer_kinds[i] = (uint8_t)kind;
    }
    shape->has_layer_kinds = true;
}

/* A window that no layer has is dropped, so that equal models have equal shapes. */
static takt_status complete_layers(takt_llama_shape *shape, const takt_family *family,
                                   takt_error *error)
{
    const takt_family_key *window = takt_family_key_of(family, TAKT_KEY_WINDOW);
    if (family->layer_rule == TAKT_LAYERS_ALIKE) {
        return TAKT_OK;
    }
    if (!shape->has_layer_kinds) {
        if (family->layer_rule == TAKT_LAYERS_PERIODIC && window && shape->sliding_window == 0) {
            shape->sliding_window = (uint32_t)window->usual;
        }
        takt_shape_pattern(shape, family->period);
    }
    if (shape->layers > TAKT_LLAMA_UNLIKE_LAYERS && (family->period || shape->sliding_window)) {
        return takt_decoder_refuse(error, "a model whose layers differ may have at most %d",
                                   TAKT_LLAMA_UNLIKE_LAYERS);
    }
    unsigned kinds = 0;
    for (uint32_t i = 0; i < shape->layers && i < TAKT_LLAMA_UNLIKE_LAYERS; i++) {
        kinds |= shape->layer_kinds[i];
    }
    if (kinds & TAKT_LAYER_SLIDES && shape->sliding_window == 0) {
        return takt_decoder_refuse(
            error, "layer_types has \"sliding_attention\", so give a sliding_window%s",
            family->needs_window_flag ? " and set use_sliding_window" : "");
    }
    shape->sliding_window = kinds & TAKT_LAYER_SLIDES ? shape->sliding_window : 0;
    return TAKT_OK;
}

static takt_status complete_experts(takt_llama_shape *shape, takt_error *error)
{
    const uint32_t width = shape->expert_width ? shape->expert_width : shape->ffn;
    bool has_routers = false;
    for (uint32_t i = 0; !has_routers && i < shape->layers; i++) {
        has_routers = takt_family_feed_forward(shape, i) == TAKT_FEED_FORWARD_EXPERTS;
    }
    shape->balancing = has_routers ? shape->balancing : 0;
    if (shape->chosen_experts > shape->experts) {
        return takt_decoder_refuse(
            error, "num_experts_per_tok is %" PRIu32 ", but there are only %" PRIu32 " experts",
            shape->chosen_experts, shape->experts);
    }
    if (shape->experts > MAX_EXPERTS ||
        (uint64_t)shape->experts * (width > shape->hidden ? width : shape->hidden) > INT32_MAX) {
        return takt_decoder_refuse(
            error, "a block may have at most %d experts, with under 2^31 rows in all", MAX_EXPERTS);
    }
    if (!(shape->balancing >= 0 && shape->balancing < 1e30)) {
        return takt_decoder_refuse(error, "router_aux_loss_coef must be a number from 0 to 1e30");
    }
    return has_routers && shape->activation != TAKT_ACTIVATION_SILU
               ? takt_decoder_refuse(error, "hidden_act must be \"silu\" in a mixture of experts")
               : TAKT_OK;
}

takt_status takt_shape_settle(takt_llama_shape *shape, bool from_file, takt_error *error)
{
    const takt_family *family = takt_family_find(shape->model_type);
    if (!family) {
        return takt_decoder_refuse(error, "--model-type %.64s is unknown; takt knows only %s",
                                   shape->model_type, takt_family_names(false).text);
    }
    takt_llama_shape full = *shape;
    full.model_type = family->model_type;
    full.kv_heads = full.kv_heads ? full.kv_heads : full.heads;
    full.norm_epsilon = full.norm_epsilon != 0 ? full.norm_epsilon : 1e-6;
    full.rope_theta = full.rope_theta != 0 ? full.rope_theta : 10000;
    full.max_positions = full.max_positions ? full.max_positions : TAKT_DEFAULT_POSITIONS;
    full.activation = full.activation ? full.activation : takt_family_activation(family);
    full.nesting = family->outer_type ? full.nesting : TAKT_NESTING_NONE;
    takt_status status = complete_keys(&full, family, from_file, error);
    if (status == TAKT_OK) {
        status = complete_layers(&full, family, error);
    }
    if (status == TAKT_OK) {
        status = check_sizes(&full, from_file, error);
    }
    if (status == TAKT_OK) {
        status = complete_heads(&full, from_file, error);
    }
    if (status == TAKT_OK) {
        status = check_numbers(&full, error);
    }
    if (status == TAKT_OK) {
        status = complete_experts(&full, error);
    }
    if (status == TAKT_OK) {
        status = check_rope(&full, error);
    }
    if (status == TAKT_OK && family->layer_rule == TAKT_LAYERS_HYBRID) {
        status = check_linear_attention(&full, error);
    }
    if (status == TAKT_OK) {
        *shape = full;
    }
    return status;
}

takt_status takt_llama_shape_complete(takt_llama_shape *shape, takt_error *error)
{
    return takt_shape_settle(shape, false, error);
}
