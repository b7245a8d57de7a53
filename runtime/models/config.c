/* Unknown keys are skipped, and a null stands for Llama's default. */
#include "runtime/models/config.h"

#include <stdio.h>
#include <string.h>

#include "runtime/models/config_experts.h"
#include "runtime/models/config_layers.h"
#include "runtime/models/config_rope.h"
#include "runtime/models/refuse.h"
#include "runtime/models/shape.h"

static bool read_token(takt_json value, uint32_t *token)
{
    int64_t number = 0;
    bool good = takt_config_whole(value, &number) && number >= 0;
    *token = good ? (uint32_t)number : 0;
    return good;
}

/* `usual` is the family's value for a key that is left out. A null makes it 0. */
static uint32_t read_optional(takt_config_reader *reader, takt_json object, const char *key,
                              uint32_t usual)
{
    uint32_t size = takt_json_member(object, key).kind ? 0 : usual;
    takt_config_size(reader, object, key, false, &size);
    return size;
}

/* After a refusal, Llama. */
static const takt_family *read_family(takt_config_reader *reader, takt_json config, bool *is_outer)
{
    takt_json value = takt_json_member(config, "model_type");
    for (uint32_t i = 0; takt_family_at(i); i++) {
        const takt_family *family = takt_family_at(i);
        *is_outer = family->outer_type && takt_json_equals(value, family->outer_type);
        if (*is_outer || takt_json_equals(value, family->model_type)) {
            return family;
        }
    }
    if (takt_json_is_set(value)) {
        char remedy[sizeof(takt_family_list) + 32];
        (void)snprintf(remedy, sizeof remedy, "takt knows only %s", takt_family_names(false).text);
        takt_config_refuse(reader, "model_type", value, remedy);
    }
    return takt_family_find(NULL);
}

static takt_activation read_activation(takt_config_reader *reader, takt_json config,
                                       const takt_family *family)
{
    const char *key = family->activation_key ? family->activation_key : "hidden_act";
    takt_json value = takt_json_member(config, key);
    if (takt_json_equals(value, "silu") || takt_json_equals(value, "swish")) {
        return TAKT_ACTIVATION_SILU;
    }
    if (takt_json_equals(value, "gelu_pytorch_tanh") || takt_json_equals(value, "gelu_new")) {
        return TAKT_ACTIVATION_GELU_TANH;
    }
    if (takt_json_is_set(value)) {
        takt_config_refuse(reader, key, value,
                           "takt supports only the activations \"silu\" and \"gelu_pytorch_tanh\"");
    }
    return TAKT_ACTIVATION_OF_FAMILY;
}

static void refuse_what_is_not_built(takt_config_reader *reader, takt_json config,
                                     const takt_family *family)
{
    for (size_t i = 0; i < TAKT_DECODER_COUNT(family->unbuilt_keys); i++) {
        const char *key = family->unbuilt_keys[i];
        takt_json value = key ? takt_json_member(config, key) : (takt_json){0};
        bool flag = true;
        double number = 1;
        (void)takt_json_boolean(value, &flag);
        (void)takt_json_double(value, &number);
        if (takt_json_is_set(value) && flag && number != 0) {
            takt_config_refuse(reader, key, value, "takt has not built that, so turn it off");
        }
    }
    takt_json value = takt_json_member(config, "quantization_config");
    if (takt_json_is_set(value)) {
        takt_config_refuse(reader, "quantization_config", value,
                           "use the model's unquantized weights");
    }
    takt_config_require(reader, config, "attention_dropout", 0,
                        "takt drops no attention weights, so set it to 0 and see --dropout");
}

/* Whether a folder's own code has the name of the family's class in transformers. */
static bool is_taken_in(takt_json auto_map, const takt_family *family)
{
    char name[128] = "";
    (void)takt_json_string(takt_json_member(auto_map, "AutoModelForCausalLM"), name, sizeof name);
    const char *last = family->ships_code && auto_map.kind ? strrchr(name, '.') : NULL;
    return last && strcmp(last + 1, family->architecture) == 0;
}

/* With these, transformers reads other files or runs other code. */
static void refuse_redirections(takt_config_reader *reader, takt_json config,
                                const takt_family *family)
{
    static const struct {
        char key[24];
        char remedy[96];
    } cases[] = {
        {"configuration_files", "copy the file that is meant over config.json, without this key"},
        {"per_layer_config", "takt supports only models whose layers have the same sizes"},
        {"attribute_map", "give each value under its usual key, and remove this one"},
    };
    for (size_t i = 0; i < TAKT_DECODER_COUNT(cases); i++) {
        takt_json value = takt_json_member(config, cases[i].key);
        if (!takt_config_is_empty(value)) {
            takt_config_refuse(reader, cases[i].key, value, cases[i].remedy);
        }
    }
    takt_json value = takt_json_member(config, "transformers_weights");
    if (takt_json_is_set(value) && !takt_json_equals(value, "model.safetensors")) {
        takt_config_refuse(
            reader, "transformers_weights", value,
            "remove this key, and make that file the folder's only model.safetensors or "
            "model.safetensors.index.json");
    }
    value = takt_json_member(config, "auto_map");
    if ((takt_json_member(value, "AutoConfig").kind ||
         takt_json_member(value, "AutoModelForCausalLM").kind) &&
        !is_taken_in(value, family)) {
        takt_config_refuse(
            reader, "auto_map", value,
            "takt runs no model's own code, so remove this key if that changes nothing");
    }
}

static void refuse_other_tasks(takt_config_reader *reader, takt_json config,
                               const takt_family *family)
{
    takt_json classes = takt_json_member(config, "architectures");
    bool generates = takt_config_is_empty(classes);
    for (takt_json at = takt_json_first(classes); at.kind; at = takt_json_next(at)) {
        char name[128];
        generates |= takt_json_string(at, name, sizeof name) && strstr(name, "ForCausalLM");
        generates |= family->outer_type && takt_json_equals(at, family->outer_architecture);
    }
    if (!generates) {
        takt_config_refuse(reader, "architectures", classes,
                           "takt trains only a ...ForCausalLM, so save the model as one");
    }
    /* To transformers a null is false here. */
    takt_json causal = takt_json_member(config, "is_causal");
    if (causal.kind && !takt_config_flag(reader, config, "is_causal", false)) {
        takt_config_refuse(reader, "is_causal", causal, "takt supports only causal attention");
    }
}

static void read_padding(takt_config_reader *reader, takt_json config, const takt_family *family,
                         takt_llama_shape *shape)
{
    takt_json value = takt_json_member(config, "pad_token_id");
    if (!value.kind && family->tokens.differ && family->tokens.padding >= 0) {
        shape->has_padding = true;
        shape->padding_token = (uint32_t)family->tokens.padding;
        return;
    }
    shape->has_padding = takt_json_is_set(value);
    if (!shape->has_padding || read_token(value, &shape->padding_token)) {
        return;
    }
    /* Early conversions wrote -1, which PyTorch counts from the end. */
    int64_t number = 0;
    if (takt_config_whole(value, &number) && -number <= shape->vocab) {
        shape->padding_token = (uint32_t)(shape->vocab + number);
    } else {
        takt_config_refuse(reader, "pad_token_id", value,
                           "it must be a token of the vocabulary, or null");
    }
}

/* Training does not use these, so odd values are dropped and not refused. */
static void read_carried_tokens(takt_json config, const takt_family *family,
                                takt_llama_shape *shape)
{
    takt_json begin = takt_json_member(config, "bos_token_id");
    takt_json end = takt_json_member(config, "eos_token_id");
    int32_t usual_begin = family->tokens.differ ? family->tokens.begin : 1;
    int32_t usual_end = family->tokens.differ ? family->tokens.end : 2;
    shape->begin_token = usual_begin < 0 ? 0 : (uint32_t)usual_begin;
    shape->end_tokens[0] = usual_end < 0 ? 0 : (uint32_t)usual_end;
    shape->has_begin = begin.kind ? read_token(begin, &shape->begin_token) : usual_begin >= 0;
    shape->end_token_count = end.kind ? read_token(end, &shape->end_tokens[0]) : usual_end >= 0;
    for (takt_json at = takt_json_first(end);
         at.kind && shape->end_token_count < TAKT_LLAMA_MAX_END_TOKENS; at = takt_json_next(at)) {
        shape->end_token_count += read_token(at, &shape->end_tokens[shape->end_token_count]);
    }
}

static void read_sizes(takt_config_reader *reader, takt_json config, const takt_family *family,
                       takt_llama_shape *shape)
{
    shape->heads = family->heads;
    shape->vocab = family->vocab;
    shape->max_positions = family->max_positions ? family->max_positions : TAKT_DEFAULT_POSITIONS;
    shape->norm_epsilon = family->norm_epsilon;
    takt_config_size(reader, config, "num_hidden_layers", true, &shape->layers);
    takt_config_size(reader, config, "hidden_size", true, &shape->hidden);
    takt_config_size(reader, config, "num_attention_heads", !family->heads, &shape->heads);
    shape->kv_heads = read_optional(reader, config, "num_key_value_heads", family->kv_heads);
    shape->head_width = read_optional(reader, config, "head_dim", family->head_width);
    takt_config_size(reader, config, "intermediate_size", true, &shape->ffn);
    takt_config_size(reader, config, "vocab_size", !family->vocab, &shape->vocab);
    takt_config_size(reader, config, "max_position_embeddings", false, &shape->max_positions);
    takt_config_number(reader, config, "rms_norm_eps", false, &shape->norm_epsilon);
    shape->tied = takt_config_flag(reader, config, "tie_word_embeddings", family->tied);
}

static void read_own_keys(takt_config_reader *reader, takt_json config, const takt_family *family,
                          takt_llama_shape *shape)
{
    bool slides =
        !family->needs_window_flag || takt_config_flag(reader, config, "use_sliding_window", false);
    for (const takt_family_key *own = family->keys; own->key != TAKT_KEY_NONE; own++) {
        if (slides || own->key != TAKT_KEY_WINDOW) {
            takt_key_set(shape, own->key, own->usual);
            takt_config_key(reader, config, takt_key_row_of(own->key)->name, own->key, shape);
        }
    }
}

/* The head belongs to the outer model, which ties it by its own key and caps no logits. */
static void read_outer(takt_config_reader *reader, takt_json outer, takt_llama_shape *shape)
{
    shape->tied = takt_config_flag(reader, outer, "tie_word_embeddings", shape->tied);
    shape->logit_cap = 0;
    shape->nesting = takt_config_flag(reader, outer, TAKT_OLD_NAMING_KEY, false) ? TAKT_NESTING_OLD
                                                                                 : TAKT_NESTING_NEW;
}

static takt_status read_keys(takt_json outer, bool as_first_release, takt_llama_shape *shape,
                             takt_error *error)
{
    takt_config_reader reader = {TAKT_OK, error, as_first_release};
    bool is_nested = false;
    const takt_family *family = read_family(&reader, outer, &is_nested);
    takt_json config = is_nested ? takt_json_member(outer, "text_config") : outer;
    if (is_nested && config.kind != TAKT_JSON_OBJECT) {
        takt_config_refuse(&reader, "text_config", config, "it must describe the text model");
    }
    takt_llama_shape read = {.model_type = family->model_type};
    const takt_json places[] = {outer, config};
    for (size_t i = 0; i < TAKT_DECODER_COUNT(places); i++) {
        refuse_what_is_not_built(&reader, places[i], family);
        if (!as_first_release) {
            refuse_redirections(&reader, places[i], family);
            refuse_other_tasks(&reader, places[i], family);
        }
    }
    read.activation = read_activation(&reader, config, family);
    read_sizes(&reader, config, family, &read);
    read_own_keys(&reader, config, family, &read);
    takt_config_layers(&reader, config, family, &read);
    takt_config_experts(&reader, config, family, &read);
    takt_config_rope(&reader, config, family, &read);
    read_padding(&reader, config, family, &read);
    read_carried_tokens(takt_json_member(outer, "eos_token_id").kind ? outer : config, family,
                        &read);
    if (is_nested) {
        read_outer(&reader, outer, &read);
    } else if (takt_config_flag(&reader, config, TAKT_OLD_NAMING_KEY, false)) {
        read.nesting = TAKT_NESTING_ALONE;
    }
    takt_status status =
        reader.status == TAKT_OK ? takt_shape_settle(&read, true, error) : reader.status;
    if (status == TAKT_OK) {
        *shape = read;
    }
    return status;
}

takt_status takt_shape_from_json(takt_json config, takt_llama_shape *shape, takt_error *error)
{
    return read_keys(config, false, shape, error);
}

takt_status takt_shape_from_old_json(takt_json config, takt_llama_shape *shape, takt_error *error)
{
    return read_keys(config, true, shape, error);
}

takt_status takt_llama_shape_parse(const char *config, void *scratch, size_t scratch_bytes,
                                   takt_llama_shape *shape, takt_error *error)
{
    takt_json root = {0};
    takt_status status = takt_json_read(config, scratch, scratch_bytes, &root, error);
    return status == TAKT_OK ? takt_shape_from_json(root, shape, error) : status;
}
