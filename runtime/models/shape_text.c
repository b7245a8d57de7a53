/* In the form of transformers 4, which 5 also reads. */
#include "runtime/models/shape_text.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/models/refuse.h"
#include "runtime/models/shape.h"

enum {
    TRAINS = TAKT_KEY_TRAINS,
    ALONE = TAKT_KEY_STANDS_ALONE,
    EXTRA = TAKT_KEY_TRAINS | TAKT_KEY_IS_EXTRA
};

typedef struct writer {
    takt_shape_keys *keys;
    takt_shape_key *key; /* whose value is being written, or null */
    char *config;
    size_t length;
    const char *joint; /* what comes before the next key */
} writer;

__attribute__((format(printf, 2, 3))) static void put(writer *w, const char *format, ...)
{
    char text[192];
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    assert(bytes < sizeof text && w->length + bytes < TAKT_LLAMA_CONFIG_BYTES);
    if (w->config) {
        memcpy(w->config + w->length, text, bytes);
    }
    w->length += bytes;
    for (size_t i = 0; w->key && i < bytes; i++, w->key->bytes++) {
        w->key->hash = (w->key->hash ^ (unsigned char)text[i]) * UINT64_C(0x100000001b3);
    }
}

static writer *begin(writer *w, const char *name, unsigned traits)
{
    assert(w->keys->count < TAKT_DECODER_COUNT(w->keys->items));
    w->key = NULL;
    put(w, "%s\n  \"%s\": ", w->joint, name);
    w->joint = ",";
    w->key = &w->keys->items[w->keys->count++];
    *w->key = (takt_shape_key){name, .offset = (uint16_t)w->length, .traits = traits};
    return w;
}

static void put_whole(writer *w, bool present, uint32_t value)
{
    if (present) {
        put(w, "%" PRIu32, value);
    } else {
        put(w, "null");
    }
}

static void put_flag(writer *w, bool value)
{
    put(w, "%s", value ? "true" : "false");
}

static void put_member(writer *w, const char *name, double value)
{
    put(w, ", \"%s\": %s", name, takt_json_number(value).text);
}

static void add_tokens(writer *w, const takt_llama_shape *shape)
{
    assert(shape->end_token_count <= TAKT_LLAMA_MAX_END_TOKENS);
    put_whole(begin(w, "pad_token_id", TRAINS | ALONE), shape->has_padding, shape->padding_token);
    put_whole(begin(w, "bos_token_id", ALONE), shape->has_begin, shape->begin_token);
    begin(w, "eos_token_id", ALONE);
    if (shape->end_token_count <= 1) {
        put_whole(w, shape->end_token_count == 1, shape->end_tokens[0]);
        return;
    }
    for (uint32_t i = 0; i < shape->end_token_count; i++) {
        put(w, "%s%" PRIu32, i > 0 ? ", " : "[", shape->end_tokens[i]);
    }
    put(w, "]");
}

static void add_rope(writer *w, const takt_llama_shape *shape)
{
    static const char kinds[][12] = {"llama3", "linear", "yarn", "longrope"};
    const takt_rope_scaling kind = shape->rope_scaling;
    put(begin(w, "rope_theta", TRAINS), "%s", takt_json_number(shape->rope_theta).text);
    if (shape->rope_factor == 0) {
        put(begin(w, "rope_scaling", TRAINS), "null");
        return;
    }
    begin(w, "rope_scaling", kind == TAKT_ROPE_LLAMA3 ? TRAINS : EXTRA);
    put(w, "{\"rope_type\": \"%s\"", kinds[kind]);
    put_member(w, "factor", shape->rope_factor);
    if (kind == TAKT_ROPE_LLAMA3) {
        put_member(w, "low_freq_factor", shape->rope_low_frequency_factor);
        put_member(w, "high_freq_factor", shape->rope_high_frequency_factor);
    } else if (kind != TAKT_ROPE_LINEAR) {
        put_member(w, "attention_factor", shape->rope_attention_factor);
    }
    if (kind == TAKT_ROPE_YARN) {
        put_member(w, "beta_fast", shape->rope_beta_fast);
        put_member(w, "beta_slow", shape->rope_beta_slow);
        put(w, "%s", shape->rope_untruncated ? ", \"truncate\": false" : "");
    }
    for (uint32_t set = 0; kind == TAKT_ROPE_LONGROPE && set < 2; set++) {
        put(w, ", \"%s_factor\": ", set ? "long" : "short");
        for (uint32_t i = 0; i < takt_shape_rotated_width(shape) / 2; i++) {
            put(w, "%s%s", i > 0 ? ", " : "[", takt_json_number(shape->rope_divisors[set][i]).text);
        }
        put(w, "]");
    }
    if (kind != TAKT_ROPE_LINEAR) {
        put(w, ", \"" TAKT_ORIGINAL_POSITIONS_KEY "\": %" PRIu32, shape->rope_original_positions);
    }
    put(w, "}");
    if (takt_family_find(shape->model_type)->original_positions && kind != TAKT_ROPE_LINEAR) {
        put_whole(begin(w, TAKT_ORIGINAL_POSITIONS_KEY, TRAINS), true,
                  shape->rope_original_positions);
    }
}

static void add_own_keys(writer *w, const takt_llama_shape *shape, const takt_family *family)
{
    for (const takt_family_key *own = family->keys; own->key != TAKT_KEY_NONE; own++) {
        const takt_key_row *row = takt_key_row_of(own->key);
        double value = takt_key_get(shape, own->key);
        begin(w, row->name, value != 0 ? EXTRA : TRAINS);
        if (row->type == TAKT_KEY_TYPE_FLAG) {
            put_flag(w, value != 0);
        } else if (row->type == TAKT_KEY_TYPE_NUMBER && value != 0) {
            put(w, "%s", takt_json_number(value).text);
        } else {
            put_whole(w, value != 0, (uint32_t)value);
        }
    }
    if (family->needs_window_flag) {
        put_flag(begin(w, "use_sliding_window", TRAINS), shape->sliding_window > 0);
    }
}

static void add_layers(writer *w, const takt_llama_shape *shape, const takt_family *family)
{
    if (family->layer_rule == TAKT_LAYERS_ALIKE) {
        return;
    }
    if (family->period == 0 && shape->sliding_window == 0) {
        put(begin(w, "layer_types", TRAINS), "null");
        return;
    }
    begin(w, "layer_types", EXTRA);
    for (uint32_t i = 0; i < shape->layers; i++) {
        put(w, "%s\"%s_attention\"", i > 0 ? ", " : "[",
            shape->layer_kinds[i] & TAKT_LAYER_SLIDES   ? "sliding"
            : shape->layer_kinds[i] & TAKT_LAYER_LINEAR ? "linear"
                                                        : "full");
    }
    put(w, "]");
    if (family->layer_rule == TAKT_LAYERS_UNROTATED) {
        begin(w, "no_rope_layers", EXTRA);
        for (uint32_t i = 0; i < shape->layers; i++) {
            put(w, "%s%d", i > 0 ? ", " : "[", !(shape->layer_kinds[i] & TAKT_LAYER_UNROTATED));
        }
        put(w, "]");
    }
}

static void add_experts(writer *w, const takt_llama_shape *shape, const takt_family *family)
{
    if (!family->experts.were_fused) {
        put_whole(begin(w, "num_experts", TRAINS), true, shape->experts);
    }
    put_flag(begin(w, "output_router_logits", TRAINS), shape->balancing > 0);
    if (shape->balancing > 0) {
        /* transformers refuses a whole number here. */
        takt_words weight = takt_json_number(shape->balancing);
        put(begin(w, "router_aux_loss_coef", EXTRA), "%s%s", weight.text,
            strpbrk(weight.text, ".e") ? "" : ".0");
    }
    if (takt_family_key_of(family, TAKT_KEY_EXPERT_WIDTH)) {
        put(begin(w, "decoder_sparse_step", TRAINS), "1");
        put(begin(w, "mlp_only_layers", EXTRA), "[");
        for (uint32_t i = 0; i < shape->layers && i < TAKT_LLAMA_UNLIKE_LAYERS; i++) {
            if (shape->layer_kinds[i] & TAKT_LAYER_DENSE) {
                put(w, "%s%" PRIu32, w->key->bytes > 1 ? ", " : "", i);
            }
        }
        put(w, "]");
    }
    /* It is no key of the model, so that folders which differ only in this are alike. */
    w->key = NULL;
    if (shape->expert_naming != 0) {
        put(w, ",\n  \"" TAKT_EXPERT_NAMING_KEY "\": %" PRIu32, shape->expert_naming);
    }
}

static void open_outer(writer *w, const takt_llama_shape *shape, const takt_family *family)
{
    put(w, "{\"architectures\": [\"%s\"], \"model_type\": \"%s\", \"tie_word_embeddings\": ",
        family->outer_architecture, family->outer_type);
    put_flag(w, shape->tied);
    put(w, "%s, \"text_config\": ",
        shape->nesting == TAKT_NESTING_OLD ? ", \"" TAKT_OLD_NAMING_KEY "\": true" : "");
}

void takt_shape_list(const takt_llama_shape *shape, takt_shape_keys *keys, char *config)
{
    const takt_family *family = takt_family_find(shape->model_type);
    assert(family);
    writer out = {keys, .config = config, .joint = "{"};
    writer *w = &out;
    keys->count = 0;
    if (config) {
        memset(config, 0, TAKT_LLAMA_CONFIG_BYTES);
    }
    if (takt_shape_has_outer(shape)) {
        open_outer(w, shape, family);
    }
    put(begin(w, "architectures", 0), "[\"%s\"]", family->architecture);
    put(begin(w, "model_type", TRAINS), "\"%s\"", family->model_type);
    begin(w, family->activation_key ? family->activation_key : "hidden_act",
          shape->activation == takt_family_activation(family) ? TRAINS : EXTRA);
    put(w, "\"%s\"", shape->activation == TAKT_ACTIVATION_SILU ? "silu" : "gelu_pytorch_tanh");
    add_own_keys(w, shape, family);
    put_whole(begin(w, "num_hidden_layers", TRAINS), true, shape->layers);
    put_whole(begin(w, "hidden_size", TRAINS), true, shape->hidden);
    put_whole(begin(w, "num_attention_heads", TRAINS), true, shape->heads);
    put_whole(begin(w, "num_key_value_heads", TRAINS), true, shape->kv_heads);
    put_whole(begin(w, "head_dim", TRAINS), true, shape->head_width);
    put_whole(begin(w, "intermediate_size", TRAINS), true, shape->ffn);
    put_whole(begin(w, "vocab_size", TRAINS), true, shape->vocab);
    put_whole(begin(w, "max_position_embeddings", 0), true, shape->max_positions);
    add_tokens(w, shape);
    add_rope(w, shape);
    put(begin(w, "rms_norm_eps", TRAINS), "%s", takt_json_number(shape->norm_epsilon).text);
    put_flag(begin(w, "tie_word_embeddings", TRAINS | ALONE), shape->tied);
    add_layers(w, shape, family);
    if (shape->experts > 0) {
        add_experts(w, shape, family);
    }
    if (shape->nesting == TAKT_NESTING_ALONE) {
        put_flag(begin(w, TAKT_OLD_NAMING_KEY, ALONE), true);
    }
    w->key = NULL;
    put(w, "\n}%s\n", takt_shape_has_outer(shape) ? "}" : "");
}

bool takt_shape_keys_have(const takt_shape_keys *keys, const takt_shape_key *key)
{
    for (uint32_t i = 0; i < keys->count; i++) {
        if (strcmp(keys->items[i].name, key->name) == 0) {
            return keys->items[i].hash == key->hash;
        }
    }
    return false;
}

const char *takt_shape_difference(const takt_llama_shape *a, const takt_llama_shape *b)
{
    takt_shape_keys one;
    takt_shape_keys other;
    takt_shape_list(a, &one, NULL);
    takt_shape_list(b, &other, NULL);
    for (const takt_shape_key *key = one.items; key < one.items + one.count; key++) {
        if (key->traits & TAKT_KEY_TRAINS && !takt_shape_keys_have(&other, key)) {
            return key->name;
        }
    }
    return a->nesting != b->nesting ? "their tensors' names" : NULL;
}

void takt_llama_shape_write(const takt_llama_shape *shape, char config[TAKT_LLAMA_CONFIG_BYTES])
{
    takt_shape_keys keys;
    takt_shape_list(shape, &keys, config);
}

void takt_llama_shape_visit(const takt_llama_shape *shape, takt_shape_visitor *visit, void *context)
{
#define SHOW(name, value) ((value) != 0 ? visit(context, name, value) : (void)0)
#define SHOW_FIELD(field) SHOW(#field, (double)shape->field)
    char name[32];
    for (takt_key key = 1; key < TAKT_KEY_COUNT; key++) {
        if (key != TAKT_KEY_WINDOW) {
            SHOW(takt_key_row_of(key)->field, takt_key_get(shape, key));
        }
    }
    if (shape->activation != takt_family_activation(takt_family_find(shape->model_type))) {
        SHOW_FIELD(activation);
    }
    SHOW_FIELD(nesting);
    SHOW_FIELD(balancing);
    SHOW_FIELD(expert_naming);
    SHOW_FIELD(has_layer_kinds);
    for (uint32_t i = 0; i < TAKT_LLAMA_UNLIKE_LAYERS; i++) {
        (void)snprintf(name, sizeof name, "layer_kinds[%u]", i);
        SHOW(name, shape->layer_kinds[i]);
    }
    SHOW_FIELD(rope_scaling);
    SHOW_FIELD(rope_attention_factor);
    SHOW_FIELD(rope_beta_fast);
    SHOW_FIELD(rope_beta_slow);
    SHOW_FIELD(rope_untruncated);
    for (uint32_t i = 0; i < 2 * TAKT_LLAMA_LONGROPE_PAIRS; i++) {
        uint32_t set = i / TAKT_LLAMA_LONGROPE_PAIRS;
        uint32_t pair = i % TAKT_LLAMA_LONGROPE_PAIRS;
        (void)snprintf(name, sizeof name, "rope_divisors[%u][%u]", set, pair);
        SHOW(name, shape->rope_divisors[set][pair]);
    }
}
