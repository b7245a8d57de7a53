/* Unknown keys are skipped, and a null stands for Llama's default. */
#include "runtime/models/config.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/models/family.h"
#include "runtime/models/refuse.h"
#include "runtime/models/shape.h"

void takt_config_refuse(takt_config_reader *reader, const char *key, takt_json value,
                        const char *remedy)
{
    if (reader->status == TAKT_OK) {
        reader->status = takt_decoder_refuse(reader->error, "%s is %s; %s", key,
                                             takt_json_words(value).text, remedy);
    }
}

/* Within 32 bits either side of 0. Some tools write 64 as 64.0. */
static bool read_whole(takt_json value, int64_t *whole)
{
    double number = 0;
    if (!takt_json_double(value, &number) || fabs(number) > UINT32_MAX) {
        return false;
    }
    *whole = (int64_t)number;
    return (double)*whole == number;
}

static bool read_token(takt_json value, uint32_t *token)
{
    int64_t number = 0;
    bool good = read_whole(value, &number) && number >= 0;
    *token = good ? (uint32_t)number : 0;
    return good;
}

void takt_config_size(takt_config_reader *reader, takt_json object, const char *key, bool required,
                      uint32_t *size)
{
    takt_json value = takt_json_member(object, key);
    int64_t number = 0;
    if (read_whole(value, &number) && number > 0) {
        *size = (uint32_t)number;
    } else if (required || takt_json_is_set(value)) {
        takt_config_refuse(reader, key, value, "it must be a whole number above 0");
    }
}

/* `usual` is the family's value for a key that is left out. A null makes it 0. */
static uint32_t read_optional(takt_config_reader *reader, takt_json object, const char *key,
                              uint32_t usual)
{
    uint32_t size = takt_json_member(object, key).kind ? 0 : usual;
    takt_config_size(reader, object, key, false, &size);
    return size;
}

void takt_config_number(takt_config_reader *reader, takt_json object, const char *key,
                        bool required, double *number)
{
    takt_json value = takt_json_member(object, key);
    if ((required || takt_json_is_set(value)) &&
        (!takt_json_double(value, number) || *number <= 0)) {
        takt_config_refuse(reader, key, value, "it must be a number above 0");
    }
}

static bool read_flag(takt_config_reader *reader, takt_json object, const char *key)
{
    takt_json value = takt_json_member(object, key);
    bool flag = false;
    if (takt_json_is_set(value) && !takt_json_boolean(value, &flag)) {
        takt_config_refuse(reader, key, value, "it must be true or false");
    }
    return flag;
}

static void require_number(takt_config_reader *reader, takt_json object, const char *key,
                           double wanted, const char *remedy)
{
    takt_json value = takt_json_member(object, key);
    double number = 0;
    if (takt_json_is_set(value) && (!takt_json_double(value, &number) || number != wanted)) {
        takt_config_refuse(reader, key, value,
                           value.kind == TAKT_JSON_NUMBER ? remedy : "it must be a number");
    }
}

/* After a refusal, Llama. */
static const takt_family *read_family(takt_config_reader *reader, takt_json config)
{
    takt_json value = takt_json_member(config, "model_type");
    char name[32];
    const takt_family *family =
        takt_json_string(value, name, sizeof name) ? takt_family_find(name) : NULL;
    if (!family && takt_json_is_set(value)) {
        char remedy[sizeof(takt_family_list) + 32];
        (void)snprintf(remedy, sizeof remedy, "takt knows only %s", takt_family_names().text);
        takt_config_refuse(reader, "model_type", value, remedy);
    }
    return family ? family : takt_family_find(NULL);
}

static void refuse_what_is_not_built(takt_config_reader *reader, takt_json config,
                                     const takt_family *family)
{
    if (family->refused_flag[0] && read_flag(reader, config, family->refused_flag)) {
        takt_config_refuse(reader, family->refused_flag,
                           takt_json_member(config, family->refused_flag),
                           "takt supports only false");
    }
    takt_json value = takt_json_member(config, "hidden_act");
    if (takt_json_is_set(value) && !takt_json_equals(value, "silu") &&
        !takt_json_equals(value, "swish")) {
        takt_config_refuse(reader, "hidden_act", value,
                           "takt supports only the activation \"silu\"");
    }
    static const char biases[][16] = {"attention_bias", "mlp_bias"};
    for (size_t i = 0; i < TAKT_DECODER_COUNT(biases); i++) {
        if (read_flag(reader, config, biases[i])) {
            takt_config_refuse(reader, biases[i], takt_json_member(config, biases[i]),
                               "takt supports only models without biases");
        }
    }
    value = takt_json_member(config, "quantization_config");
    if (takt_json_is_set(value)) {
        takt_config_refuse(reader, "quantization_config", value,
                           "use the model's unquantized weights");
    }
    require_number(reader, config, "attention_dropout", 0,
                   "takt drops no attention weights, so set it to 0 and see --dropout");
}

/* As Python tests a list or a dictionary. */
static bool is_empty(takt_json value)
{
    return !takt_json_is_set(value) || (value.kind >= TAKT_JSON_ARRAY && value.count == 0);
}

/* With these, transformers reads other files or runs other code. */
static void refuse_redirections(takt_config_reader *reader, takt_json config)
{
    static const struct {
        char key[24];
        char remedy[96];
    } cases[] = {
        {"configuration_files", "copy the file that is meant over config.json, without this key"},
        {"per_layer_config", "takt supports only models whose layers are all alike"},
        {"attribute_map", "give each value under its usual key, and remove this one"},
    };
    for (size_t i = 0; i < TAKT_DECODER_COUNT(cases); i++) {
        takt_json value = takt_json_member(config, cases[i].key);
        if (!is_empty(value)) {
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
    if (takt_json_member(value, "AutoConfig").kind ||
        takt_json_member(value, "AutoModelForCausalLM").kind) {
        takt_config_refuse(
            reader, "auto_map", value,
            "takt runs no model's own code, so remove this key if that changes nothing");
    }
}

static void refuse_other_tasks(takt_config_reader *reader, takt_json config)
{
    takt_json classes = takt_json_member(config, "architectures");
    bool generates = is_empty(classes);
    for (takt_json at = takt_json_first(classes); at.kind; at = takt_json_next(at)) {
        char name[128];
        generates |= takt_json_string(at, name, sizeof name) && strstr(name, "ForCausalLM");
    }
    if (!generates) {
        takt_config_refuse(reader, "architectures", classes,
                           "takt trains only a ...ForCausalLM, so save the model as one");
    }
    /* To transformers a null is false here. */
    takt_json causal = takt_json_member(config, "is_causal");
    if (causal.kind && !read_flag(reader, config, "is_causal")) {
        takt_config_refuse(reader, "is_causal", causal, "takt supports only causal attention");
    }
}

static void read_rope(takt_config_reader *reader, takt_json config, takt_llama_shape *shape)
{
    /* transformers 4 knows only rope_scaling, and 5 prefers it too. Neither merges the two. */
    takt_json scaling = takt_json_member(config, "rope_scaling");
    bool scales = reader->as_first_release ? takt_json_is_set(scaling) : !is_empty(scaling);
    const char *key = scales ? "rope_scaling" : "rope_parameters";
    takt_json rope = takt_json_member(config, key);
    if (!is_empty(rope) && rope.kind != TAKT_JSON_OBJECT) {
        takt_config_refuse(reader, key, rope, "it must be an object or null");
    }
    for (takt_json at = takt_json_first(rope); at.kind; at = takt_json_next(at)) {
        if (takt_json_value(at).kind == TAKT_JSON_OBJECT && !reader->as_first_release) {
            takt_config_refuse(reader, key, rope,
                               "give one set of values for all layers, not nested ones");
        }
    }
    const takt_json places[] = {config, rope};
    for (size_t i = 0; i < TAKT_DECODER_COUNT(places); i++) {
        takt_config_number(reader, places[i], "rope_theta", false, &shape->rope_theta);
        require_number(reader, places[i], "partial_rotary_factor", 1,
                       "takt supports only 1, which rotates whole heads");
    }
    takt_json kind = takt_json_member(rope, "rope_type");
    kind = takt_json_is_set(kind) ? kind : takt_json_member(rope, "type");
    if (takt_json_equals(kind, "llama3")) {
        takt_config_number(reader, rope, "factor", true, &shape->rope_factor);
        takt_config_number(reader, rope, "low_freq_factor", true,
                           &shape->rope_low_frequency_factor);
        takt_config_number(reader, rope, "high_freq_factor", true,
                           &shape->rope_high_frequency_factor);
        /* Unlike rope_theta, this one counts at the top before it does within. */
        shape->rope_original_positions = shape->max_positions;
        takt_config_size(reader, rope, TAKT_ORIGINAL_POSITIONS_KEY, false,
                         &shape->rope_original_positions);
        takt_config_size(reader, reader->as_first_release ? rope : config,
                         TAKT_ORIGINAL_POSITIONS_KEY, false, &shape->rope_original_positions);
    } else if (takt_json_is_set(kind) ? !takt_json_equals(kind, "default")
                                      : takt_json_is_set(takt_json_member(rope, "factor"))) {
        takt_config_refuse(reader, "the rope_type of rope_scaling or rope_parameters", kind,
                           "takt supports only \"default\" and \"llama3\"");
    }
}

static void read_padding(takt_config_reader *reader, takt_json config, takt_llama_shape *shape)
{
    takt_json value = takt_json_member(config, "pad_token_id");
    shape->has_padding = takt_json_is_set(value);
    if (!shape->has_padding || read_token(value, &shape->padding_token)) {
        return;
    }
    /* Early conversions wrote -1, which PyTorch counts from the end. */
    int64_t number = 0;
    if (read_whole(value, &number) && -number <= shape->vocab) {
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
    bool has_usual = !family->lacks_special_tokens;
    shape->begin_token = has_usual ? 1 : 0;
    shape->end_tokens[0] = has_usual ? 2 : 0;
    shape->has_begin = begin.kind ? read_token(begin, &shape->begin_token) : has_usual;
    shape->end_token_count = end.kind ? read_token(end, &shape->end_tokens[0]) : has_usual;
    for (takt_json at = takt_json_first(end);
         at.kind && shape->end_token_count < TAKT_LLAMA_MAX_END_TOKENS; at = takt_json_next(at)) {
        shape->end_token_count += read_token(at, &shape->end_tokens[shape->end_token_count]);
    }
}

static takt_status read_keys(takt_json config, bool as_first_release, takt_llama_shape *shape,
                             takt_error *error)
{
    takt_config_reader reader = {TAKT_OK, error, as_first_release};
    const takt_family *family = read_family(&reader, config);
    takt_llama_shape read = {.model_type = family->model_type};
    refuse_what_is_not_built(&reader, config, family);
    if (!as_first_release) {
        refuse_redirections(&reader, config);
        refuse_other_tasks(&reader, config);
    }
    takt_config_size(&reader, config, "num_hidden_layers", true, &read.layers);
    takt_config_size(&reader, config, "hidden_size", true, &read.hidden);
    takt_config_size(&reader, config, "num_attention_heads", true, &read.heads);
    read.kv_heads = read_optional(&reader, config, "num_key_value_heads", family->kv_heads);
    read.head_width = read_optional(&reader, config, "head_dim", family->head_width);
    takt_config_size(&reader, config, "intermediate_size", true, &read.ffn);
    takt_config_size(&reader, config, "vocab_size", true, &read.vocab);
    read.max_positions = family->max_positions ? family->max_positions : TAKT_DEFAULT_POSITIONS;
    takt_config_size(&reader, config, "max_position_embeddings", false, &read.max_positions);
    if (family->sliding_window) {
        read.sliding_window =
            read_optional(&reader, config, "sliding_window", family->sliding_window);
    }
    takt_config_number(&reader, config, "rms_norm_eps", false, &read.norm_epsilon);
    read.tied = read_flag(&reader, config, "tie_word_embeddings");
    read_rope(&reader, config, &read);
    read_padding(&reader, config, &read);
    read_carried_tokens(config, family, &read);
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
