#include "runtime/models/gguf_keys.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/models/config_values.h"
#include "runtime/models/refuse.h"
#include "runtime/models/shape.h"
#include "takt_math.h"

/* It notes the keys that are asked for, so that all others can be refused. */
typedef struct key_reader {
    takt_config_reader json;
    takt_json metadata;
    const takt_family *family;
    uint32_t asked_count;
    const char *asked[64];
} key_reader;

static takt_words key_of(takt_json metadata, const char *name)
{
    char architecture[24] = "";
    (void)takt_json_string(takt_json_member(metadata, "general.architecture"), architecture,
                           sizeof architecture);
    takt_words key;
    (void)snprintf(key.text, sizeof key.text, "%s.%.39s", architecture, name);
    return key;
}

takt_json takt_gguf_value_of(takt_json metadata, const char *name)
{
    return takt_json_member(metadata, key_of(metadata, name).text);
}

static bool was_asked(const key_reader *reader, const char *name)
{
    uint32_t left = reader->asked_count;
    while (left > 0 && strcmp(reader->asked[left - 1], name) != 0) {
        left--;
    }
    return left > 0;
}

static takt_json ask(key_reader *reader, const char *name)
{
    if (!was_asked(reader, name)) {
        assert(reader->asked_count < TAKT_DECODER_COUNT(reader->asked));
        reader->asked[reader->asked_count++] = name;
    }
    return takt_gguf_value_of(reader->metadata, name);
}

static bool is_number(takt_json value, double wanted)
{
    double number = 0;
    return takt_json_double(value, &number) && number == wanted;
}

static bool is_flag(takt_json value, bool wanted)
{
    bool flag = false;
    return takt_json_boolean(value, &flag) && flag == wanted;
}

static bool is_on(takt_json value)
{
    return value.kind && !is_number(value, 0) && !is_flag(value, false);
}

/* Unless they are required, these take a 0 for none. */

static void read_size(key_reader *reader, const char *name, bool required, uint32_t *size)
{
    if (is_on(ask(reader, name)) || required) {
        takt_config_size(&reader->json, reader->metadata, key_of(reader->metadata, name).text, true,
                         size);
    }
}

static void read_number(key_reader *reader, const char *name, bool required, double *number)
{
    if (is_on(ask(reader, name)) || required) {
        takt_config_number(&reader->json, reader->metadata, key_of(reader->metadata, name).text,
                           true, number);
    }
}

static void require(key_reader *reader, const char *name, bool holds, const char *remedy)
{
    takt_json value = ask(reader, name);
    if (!holds && value.kind) {
        takt_config_refuse(&reader->json, key_of(reader->metadata, name).text, value, remedy);
    }
}

/* Of the file's architecture: the first that has all its keys, or else the first. */
static const takt_family *choose_family(takt_json metadata)
{
    const takt_family *first = NULL;
    for (uint32_t i = 0; takt_family_at(i); i++) {
        const takt_family *family = takt_family_at(i);
        bool fits = takt_json_equals(takt_json_member(metadata, "general.architecture"),
                                     family->gguf_architecture);
        first = fits && !first ? family : first;
        for (takt_key key = 1; fits && key < TAKT_KEY_COUNT; key++) {
            fits = takt_family_key_of(family, key) ||
                   !is_on(takt_gguf_value_of(metadata, takt_key_row_of(key)->gguf_name));
        }
        if (fits) {
            return family;
        }
    }
    return first;
}

static void read_sizes(key_reader *reader, takt_llama_shape *shape)
{
    read_size(reader, "block_count", true, &shape->layers);
    read_size(reader, "embedding_length", true, &shape->hidden);
    read_size(reader, "feed_forward_length", true, &shape->ffn);
    read_size(reader, "attention.head_count", true, &shape->heads);
    read_size(reader, "attention.head_count_kv", false, &shape->kv_heads);
    read_size(reader, "attention.key_length", false, &shape->head_width);
    read_size(reader, "context_length", false, &shape->max_positions);
    read_number(reader, "attention.layer_norm_rms_epsilon", true, &shape->norm_epsilon);
}

/* A key that the file lacks is off, or has the family's usual value if it cannot be. */
static void read_own_keys(key_reader *reader, uint32_t head_width, takt_llama_shape *shape)
{
    const takt_family *family = reader->family;
    for (const takt_family_key *own = family->keys; own->key != TAKT_KEY_NONE; own++) {
        const char *name = takt_key_row_of(own->key)->gguf_name;
        /* llama.cpp knows no window for the families that switch it on with a flag. */
        if (name[0] && !(own->key == TAKT_KEY_WINDOW && family->needs_window_flag) &&
            is_on(ask(reader, name))) {
            takt_config_key(&reader->json, reader->metadata, key_of(reader->metadata, name).text,
                            own->key, shape);
        }
    }
    if (takt_family_key_of(family, TAKT_KEY_ATTENTION_MULTIPLIER)) {
        shape->attention_multiplier =
            shape->attention_multiplier != 0 ? shape->attention_multiplier : 1 / sqrt(head_width);
        require(reader, "rope.scaling.finetuned", is_on(ask(reader, "rope.scaling.finetuned")),
                "takt has not built this family without rotary positions");
    }
    if (takt_family_key_of(family, TAKT_KEY_QUERY_SCALAR)) {
        shape->query_scalar = shape->layers == family->gguf_largest_layers
                                  ? shape->hidden / shape->heads
                                  : head_width;
    }
}

/* As llama.cpp's graphs have it. */
static void read_experts(key_reader *reader, takt_llama_shape *shape)
{
    if (!reader->family->experts.module) {
        return;
    }
    read_size(reader, "expert_count", true, &shape->experts);
    read_size(reader, "expert_used_count", true, &shape->chosen_experts);
    shape->normalizes_gains = reader->family->experts.gguf_normalizes;
    if (takt_family_key_of(reader->family, TAKT_KEY_EXPERT_WIDTH) && shape->expert_width == 0 &&
        shape->chosen_experts > 0) {
        shape->expert_width = shape->ffn / shape->chosen_experts;
    }
}

/* A flag for each layer, where the file has them: whether it slides, or whether it rotates. */
static void read_flags(key_reader *reader, const char *name, unsigned if_set, unsigned if_clear,
                       takt_llama_shape *shape)
{
    takt_json list = ask(reader, name);
    takt_json at = takt_json_first(list);
    bool good = list.count == shape->layers && shape->layers <= TAKT_LLAMA_UNLIKE_LAYERS;
    for (uint32_t i = 0; good && i < shape->layers; i++, at = takt_json_next(at)) {
        good = at.kind == TAKT_JSON_BOOLEAN;
        shape->layer_kinds[i] = (uint8_t)(is_on(at) ? if_set : if_clear);
    }
    require(reader, name, good, "it must have a flag for each layer");
}

/* The file's blocks include those that draft tokens, which are no layers of the model. */
static void read_hybrid(key_reader *reader, takt_llama_shape *shape)
{
    uint32_t period = reader->family->period;
    uint32_t drafting = 0;
    uint32_t values = 0;
    read_size(reader, "full_attention_interval", false, &period);
    takt_shape_pattern(shape, period);
    read_flags(reader, "attention.recurrent_layers", TAKT_LAYER_LINEAR, 0, shape);
    read_size(reader, TAKT_GGUF_DRAFTING_KEY, false, &drafting);
    require(reader, TAKT_GGUF_DRAFTING_KEY, drafting < shape->layers,
            "it must be less than block_count");
    shape->layers -= drafting < shape->layers ? drafting : 0;
    for (uint32_t i = shape->layers; i < TAKT_LLAMA_UNLIKE_LAYERS; i++) {
        shape->layer_kinds[i] = 0;
    }
    read_size(reader, "ssm.time_step_rank", true, &shape->linear_heads);
    read_size(reader, "ssm.inner_size", true, &values);
    shape->linear_value_width = shape->linear_heads ? values / shape->linear_heads : 0;
    require(reader, "ssm.inner_size", shape->linear_value_width * shape->linear_heads == values,
            "it must be a multiple of ssm.time_step_rank");
    /* These share the rotated pairs out among an image's axes, which in text are all the same. */
    (void)ask(reader, "rope.dimension_sections");
}

static void read_layers(key_reader *reader, takt_llama_shape *shape)
{
    static const char pattern[] = "attention.sliding_window_pattern";
    const takt_family *family = reader->family;
    if (family->layer_rule == TAKT_LAYERS_HYBRID) {
        read_hybrid(reader, shape);
    } else if (family->layer_rule == TAKT_LAYERS_UNROTATED) {
        takt_shape_pattern(shape, family->period);
        read_flags(reader, "attention.rope_pattern", 0, TAKT_LAYER_UNROTATED, shape);
    } else if (family->layer_rule == TAKT_LAYERS_PERIODIC &&
               takt_family_key_of(family, TAKT_KEY_WINDOW)) {
        uint32_t period = shape->sliding_window > 0 ? family->period : 1;
        bool is_list = ask(reader, pattern).kind == TAKT_JSON_ARRAY;
        if (!is_list) {
            read_size(reader, pattern, false, &period);
        }
        takt_shape_pattern(shape, period);
        if (is_list) {
            read_flags(reader, pattern, TAKT_LAYER_SLIDES, 0, shape);
        }
    }
}

static void read_yarn(key_reader *reader, takt_llama_shape *shape)
{
    double more = 1;
    shape->rope_scaling = TAKT_ROPE_YARN;
    shape->rope_original_positions = shape->max_positions;
    shape->rope_attention_factor =
        shape->rope_factor > 1 ? 0.1 * takt_ln(shape->rope_factor) + 1 : 1;
    shape->rope_beta_fast = 32;
    shape->rope_beta_slow = 1;
    read_size(reader, "rope.scaling.original_context_length", false,
              &shape->rope_original_positions);
    read_number(reader, "rope.scaling.yarn_attn_factor", false, &shape->rope_attention_factor);
    read_number(reader, "rope.scaling.attn_factor", false, &more);
    read_number(reader, "rope.scaling.yarn_beta_fast", false, &shape->rope_beta_fast);
    read_number(reader, "rope.scaling.yarn_beta_slow", false, &shape->rope_beta_slow);
    shape->rope_attention_factor *= more;
    shape->rope_untruncated = is_flag(ask(reader, "rope.scaling.yarn_truncate"), false);
}

/* The shape has longrope's divisors, if the file has those tensors. */
static void read_scaling(key_reader *reader, takt_llama_shape *shape)
{
    takt_json kind = ask(reader, "rope.scaling.type");
    bool is_off = takt_json_equals(kind, "none");
    bool is_yarn = takt_json_equals(kind, "yarn");
    double factor = 1;
    read_number(reader, "rope.scale_linear", false, &factor);
    read_number(reader, "rope.scaling.factor", is_yarn, &factor);
    if (shape->rope_scaling == TAKT_ROPE_LONGROPE) {
        require(reader, "rope.scaling.factor", factor == 1, "longrope has no such factor in GGUF");
        shape->rope_attention_factor = 1;
        read_size(reader, "rope.scaling.original_context_length", true,
                  &shape->rope_original_positions);
        read_number(reader, "rope.scaling.attn_factor", false, &shape->rope_attention_factor);
        shape->rope_factor = shape->max_positions / fmax(1, shape->rope_original_positions);
    } else if (is_yarn) {
        shape->rope_factor = factor;
        read_yarn(reader, shape);
    } else if (!is_off && factor != 1) {
        shape->rope_factor = factor;
        shape->rope_scaling = TAKT_ROPE_LINEAR;
    }
    require(reader, "rope.scaling.type",
            is_off || takt_json_equals(kind, "linear") ||
                (shape->rope_scaling == TAKT_ROPE_LONGROPE ? takt_json_equals(kind, "longrope")
                                                           : is_yarn),
            "takt supports only \"linear\", \"yarn\", and \"longrope\" with its tensors");
}

static void read_rope(key_reader *reader, uint32_t head_width, takt_llama_shape *shape)
{
    uint32_t rotated = head_width;
    read_number(reader, "rope.freq_base", false, &shape->rope_theta);
    read_size(reader, "rope.dimension_count", false, &rotated);
    if (takt_family_key_of(reader->family, TAKT_KEY_ROTARY_FRACTION) && rotated <= head_width) {
        double fraction = (double)rotated / head_width;
        shape->rotary_fraction =
            fraction * head_width < rotated ? (rotated + 0.5) / head_width : fraction;
    } else {
        require(reader, "rope.dimension_count", rotated == head_width,
                "takt supports only the whole width of a head's keys");
    }
    read_scaling(reader, shape);
}

/* Any other key of the architecture may change the result, unless it says that something is off. */
static void refuse_other_keys(key_reader *reader)
{
    static const char idle[][40] = {"vocab_size", "tensor_data_layout",
                                    "attention.layer_norm_epsilon", "rope.scaling.finetuned",
                                    "rope.scaling.original_context_length"};
    for (size_t i = 0; i < TAKT_DECODER_COUNT(idle); i++) {
        (void)ask(reader, idle[i]);
    }
    const takt_words prefix = key_of(reader->metadata, "");
    const size_t length = strlen(prefix.text);
    for (takt_json at = takt_json_first(reader->metadata); at.kind; at = takt_json_next(at)) {
        char key[256];
        (void)takt_json_string(at, key, sizeof key);
        /* Files with "prism." hold their weights in a rotated basis. */
        bool matters = strncmp(key, prefix.text, length) == 0 ? !was_asked(reader, key + length)
                                                              : strncmp(key, "prism.", 6) == 0;
        if (matters && is_on(takt_json_value(at))) {
            takt_config_refuse(&reader->json, key, takt_json_value(at),
                               "takt has not built that, so use a model without it");
        }
    }
}

/* Training does not use these, so odd values are dropped and not refused. */
static void read_carried_tokens(takt_json metadata, takt_llama_shape *shape)
{
    static const char ends[][32] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                    "tokenizer.ggml.eom_token_id"};
    shape->has_begin = takt_json_unsigned32(
        takt_json_member(metadata, "tokenizer.ggml.bos_token_id"), &shape->begin_token);
    for (size_t i = 0; i < TAKT_DECODER_COUNT(ends); i++) {
        uint32_t token = 0;
        if (takt_json_unsigned32(takt_json_member(metadata, ends[i]), &token) &&
            (shape->end_token_count == 0 || token != shape->end_tokens[0])) {
            shape->end_tokens[shape->end_token_count++] = token;
        }
    }
}

takt_status takt_gguf_read_keys(takt_json metadata, takt_llama_shape *shape, takt_error *error)
{
    key_reader reader = {{TAKT_OK, error, false}, metadata, .family = choose_family(metadata)};
    if (!reader.family) {
        return takt_decoder_refuse(
            error, "general.architecture is %s; takt knows only %s",
            takt_json_words(takt_json_member(metadata, "general.architecture")).text,
            takt_family_names(true).text);
    }
    shape->model_type = reader.family->model_type;
    read_sizes(&reader, shape);
    if (reader.json.status != TAKT_OK) {
        return reader.json.status;
    }
    const uint32_t head_width =
        shape->head_width ? shape->head_width : (shape->hidden - 1) / shape->heads + 1;
    read_own_keys(&reader, head_width, shape);
    read_layers(&reader, shape);
    read_experts(&reader, shape);
    read_rope(&reader, head_width, shape);
    read_carried_tokens(metadata, shape);
    require(&reader, "attention.value_length",
            is_number(ask(&reader, "attention.value_length"), head_width),
            "takt supports only the whole width of a head's keys");
    require(&reader, "attention.causal", is_on(ask(&reader, "attention.causal")),
            "takt supports only causal attention");
    refuse_other_keys(&reader);
    return reader.json.status == TAKT_OK ? takt_shape_settle(shape, true, error)
                                         : reader.json.status;
}
