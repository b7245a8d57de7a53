/* The specification is llama.cpp: its converter, and its graphs for `llama` and `qwen3`. */
#include "runtime/models/gguf.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/models/config.h"
#include "runtime/models/config_values.h"
#include "runtime/models/parts.h"
#include "runtime/models/refuse.h"
#include "runtime/models/shape.h"
#include "runtime/models/shape_text.h"

#define DIVISORS_NAME "rope_freqs.weight"

enum {
    MAX_DIVISORS = TAKT_GGUF_DERIVED_VALUES,
    LLAMA3_POSITIONS = 8192
};

static takt_words tensor_name(takt_role role, uint32_t block)
{
    takt_words name;
    if (role < TAKT_ROLE_FIRST_OF_BLOCK) {
        (void)snprintf(name.text, sizeof name.text, "%s", takt_role_gguf_name(role));
    } else {
        (void)snprintf(name.text, sizeof name.text, "blk.%u.%s", block, takt_role_gguf_name(role));
    }
    return name;
}

static uint32_t paired_rows(const takt_llama_shape *shape, takt_role role)
{
    bool is_rotated = role == TAKT_ROLE_QUERY || role == TAKT_ROLE_KEY;
    return is_rotated && takt_family_find(shape->model_type)->gguf_pairs_rows ? shape->head_width
                                                                              : 0;
}

/* Keys. */

typedef struct key_reader {
    takt_config_reader json;
    takt_json metadata;
    const char *architecture;
} key_reader;

static takt_words key_of(const key_reader *reader, const char *name)
{
    takt_words key;
    (void)snprintf(key.text, sizeof key.text, "%.23s.%.39s", reader->architecture, name);
    return key;
}

static takt_json value_of(const key_reader *reader, const char *name)
{
    return takt_json_member(reader->metadata, key_of(reader, name).text);
}

static void read_size(key_reader *reader, const char *name, bool required, uint32_t *size)
{
    takt_config_size(&reader->json, reader->metadata, key_of(reader, name).text, required, size);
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

static void require(key_reader *reader, const char *name, bool holds, const char *remedy)
{
    if (!holds && value_of(reader, name).kind) {
        takt_config_refuse(&reader->json, key_of(reader, name).text, value_of(reader, name),
                           remedy);
    }
}

/* Any other key of the architecture may change the result, unless it says that something is off. */
static void refuse_other_keys(key_reader *reader)
{
    static const char known[][40] = {"block_count",
                                     "context_length",
                                     "embedding_length",
                                     "feed_forward_length",
                                     "vocab_size",
                                     "tensor_data_layout",
                                     "attention.head_count",
                                     "attention.head_count_kv",
                                     "attention.key_length",
                                     "attention.value_length",
                                     "attention.layer_norm_rms_epsilon",
                                     "attention.layer_norm_epsilon",
                                     "attention.sliding_window",
                                     "attention.causal",
                                     "rope.dimension_count",
                                     "rope.freq_base",
                                     "rope.scale_linear",
                                     "rope.scaling.type",
                                     "rope.scaling.factor",
                                     "rope.scaling.finetuned",
                                     "rope.scaling.original_context_length"};
    const takt_words prefix = key_of(reader, "");
    const size_t length = strlen(prefix.text);
    for (takt_json at = takt_json_first(reader->metadata); at.kind; at = takt_json_next(at)) {
        char key[256];
        (void)takt_json_string(at, key, sizeof key);
        /* These files hold their weights in a rotated basis. */
        bool matters = strncmp(key, "prism.", 6) == 0;
        if (strncmp(key, prefix.text, length) == 0) {
            matters = true;
            for (size_t i = 0; i < TAKT_DECODER_COUNT(known); i++) {
                matters &= strcmp(key + length, known[i]) != 0;
            }
        }
        takt_json value = takt_json_value(at);
        if (matters && !is_number(value, 0) && !is_flag(value, false)) {
            takt_config_refuse(&reader->json, key, value,
                               "takt has not built that, so use a model without it");
        }
    }
}

static void refuse_what_is_not_built(key_reader *reader)
{
    static const char remedy[] = "takt supports only Llama 3's scaling of rotary positions";
    static const char factors[][24] = {"rope.scaling.factor", "rope.scale_linear"};
    takt_json kind = value_of(reader, "rope.scaling.type");
    bool is_off = takt_json_equals(kind, "none");
    require(reader, "rope.scaling.type", is_off || takt_json_equals(kind, "linear"), remedy);
    for (size_t i = 0; i < TAKT_DECODER_COUNT(factors); i++) {
        takt_json factor = value_of(reader, factors[i]);
        require(reader, factors[i], is_off || is_number(factor, 0) || is_number(factor, 1), remedy);
    }
    require(reader, "attention.causal", is_flag(value_of(reader, "attention.causal"), true),
            "takt supports only causal attention");
    refuse_other_keys(reader);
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

static const takt_family *family_of(const char *architecture, bool slides)
{
    for (uint32_t i = 0; takt_family_at(i); i++) {
        const takt_family *family = takt_family_at(i);
        if (strcmp(architecture, family->gguf_architecture) == 0 && !family->norms_add_one &&
            !takt_family_key_of(family, TAKT_KEY_LOGIT_DIVISOR) &&
            (!slides || takt_family_key_of(family, TAKT_KEY_WINDOW))) {
            return family;
        }
    }
    return NULL;
}

/* Completes a shape that has its vocabulary. */
static takt_status read_keys(takt_json metadata, takt_llama_shape *shape, takt_error *error)
{
    key_reader reader = {{TAKT_OK, error, false}, .metadata = metadata};
    takt_json architecture = takt_json_member(metadata, "general.architecture");
    takt_words name = {""};
    (void)takt_json_string(architecture, name.text, sizeof name.text);
    reader.architecture = name.text;
    takt_json window = value_of(&reader, "attention.sliding_window");
    bool slides = window.kind && !is_number(window, 0);
    const takt_family *family = family_of(name.text, slides);
    if (!family && !family_of(name.text, false)) {
        return takt_decoder_refuse(error, "general.architecture is %s; takt knows only %s",
                                   takt_json_words(architecture).text,
                                   takt_family_names(true).text);
    }
    require(&reader, "attention.sliding_window", family, "takt has not built that for this family");
    shape->model_type = family ? family->model_type : NULL;
    refuse_what_is_not_built(&reader);
    read_size(&reader, "block_count", true, &shape->layers);
    read_size(&reader, "embedding_length", true, &shape->hidden);
    read_size(&reader, "feed_forward_length", true, &shape->ffn);
    read_size(&reader, "attention.head_count", true, &shape->heads);
    read_size(&reader, "attention.head_count_kv", false, &shape->kv_heads);
    read_size(&reader, "attention.key_length", false, &shape->head_width);
    read_size(&reader, "context_length", false, &shape->max_positions);
    if (slides) {
        read_size(&reader, "attention.sliding_window", true, &shape->sliding_window);
    }
    takt_config_number(&reader.json, metadata,
                       key_of(&reader, "attention.layer_norm_rms_epsilon").text, true,
                       &shape->norm_epsilon);
    takt_config_number(&reader.json, metadata, key_of(&reader, "rope.freq_base").text, false,
                       &shape->rope_theta);
    read_carried_tokens(metadata, shape);
    if (reader.json.status == TAKT_OK) {
        reader.json.status = takt_shape_settle(shape, true, error);
    }
    static const char widths[][24] = {"attention.value_length", "rope.dimension_count"};
    for (size_t i = 0; i < TAKT_DECODER_COUNT(widths); i++) {
        require(&reader, widths[i], is_number(value_of(&reader, widths[i]), shape->head_width),
                "takt supports only the whole width of a head's keys");
    }
    return reader.json.status;
}

/* Llama 3's scaling is stored as what each frequency is divided by. */

static bool gives_divisors(const takt_llama_shape *shape, const float *divisors)
{
    bool same = true;
    for (uint32_t i = 0; i < shape->head_width / 2; i++) {
        same &= fabs(takt_decoder_rotary_divisor(shape, i) / divisors[i] - 1) < 1e-5;
    }
    return same;
}

/* The slowest frequency shows the factor. The bounds of the blend are the published ones. */
static takt_status read_scaling(takt_source *weights, takt_llama_shape *shape, takt_error *error)
{
    float divisors[MAX_DIVISORS];
    const uint32_t count = shape->head_width / 2;
    if (count > MAX_DIVISORS) {
        return takt_decoder_refuse(error,
                                   "%s: takt reads " DIVISORS_NAME " for heads up to %d wide",
                                   takt_source_folder(weights), 2 * MAX_DIVISORS);
    }
    takt_status status = takt_source_claim(weights, DIVISORS_NAME, 0, count, error);
    if (status == TAKT_OK) {
        status = takt_source_read_vector(weights, DIVISORS_NAME, count, divisors, error);
    }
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

/* Tensors. */

static takt_status rename_tensors(takt_source *weights, const takt_llama_shape *shape,
                                  takt_role first, takt_role end, uint32_t block, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (takt_role role = first; status == TAKT_OK && role < end; role++) {
        takt_role_tensor tensor = takt_role_tensor_of(shape, role, block);
        takt_words stored = tensor_name(role, block);
        if (tensor.columns > 0) {
            status = takt_source_claim(weights, stored.text, tensor.rows, tensor.columns, error);
        }
        if (tensor.columns > 0 && status == TAKT_OK) {
            status = takt_source_rename(weights, stored.text, tensor.name, paired_rows(shape, role),
                                        error);
        }
    }
    return status;
}

static bool is_any(const char *name)
{
    (void)name;
    return true;
}

takt_status takt_gguf_adopt(takt_source *weights, takt_llama_shape *shape, takt_error *error)
{
    const char *path = takt_source_folder(weights);
    uint32_t vocab = takt_source_rows(weights, tensor_name(TAKT_ROLE_EMBEDDING, 0).text);
    takt_llama_shape read = {.vocab = vocab ? vocab : 1, /* the claim then says what is wrong */
                             .tied =
                                 !takt_source_has(weights, tensor_name(TAKT_ROLE_HEAD, 0).text)};
    takt_error problem;
    if (read_keys(takt_source_metadata(weights), &read, &problem) != TAKT_OK) {
        return takt_decoder_refuse(error, "%s: %s", path, problem.message);
    }
    takt_status status =
        takt_source_has(weights, DIVISORS_NAME) ? read_scaling(weights, &read, error) : TAKT_OK;
    if (status == TAKT_OK) {
        status =
            rename_tensors(weights, &read, TAKT_ROLE_EMBEDDING, TAKT_ROLE_FIRST_OF_BLOCK, 0, error);
    }
    for (uint32_t block = 0; status == TAKT_OK && block < read.layers; block++) {
        status =
            rename_tensors(weights, &read, TAKT_ROLE_FIRST_OF_BLOCK, TAKT_ROLE_COUNT, block, error);
    }
    const char *name = status == TAKT_OK ? takt_source_unclaimed(weights, is_any) : NULL;
    if (name) {
        return takt_decoder_refuse(error,
                                   "%s: tensor %s is no part of takt's %s, and would be lost; use "
                                   "a model without it",
                                   path, name, read.model_type);
    }
    if (status == TAKT_OK) {
        *shape = read;
    }
    return status;
}

/* Exports. The context is the shape that was trained. */

static takt_status adopt(void *context, takt_source *weights, takt_error *error)
{
    return takt_gguf_adopt(weights, context, error);
}

/* The keys do not tell what the tensors do, nor what only transformers knows. */
static takt_status check_keys(const takt_llama_shape *trained, takt_json keys, takt_error *error)
{
    takt_llama_shape said = {.vocab = trained->vocab};
    takt_status status = read_keys(keys, &said, error);
    if (status != TAKT_OK) {
        return status;
    }
    const key_reader reader = {
        .metadata = keys, .architecture = takt_family_find(said.model_type)->gguf_architecture};
    (void)takt_json_unsigned32(value_of(&reader, "vocab_size"), &said.vocab);
    if (strcmp(reader.architecture, takt_family_find(trained->model_type)->gguf_architecture) ==
        0) {
        said.model_type = trained->model_type;
    }
    said.sliding_window = trained->sliding_window;
    said.tied = trained->tied;
    said.has_padding = trained->has_padding;
    said.padding_token = trained->padding_token;
    said.rope_factor = trained->rope_factor;
    said.rope_low_frequency_factor = trained->rope_low_frequency_factor;
    said.rope_high_frequency_factor = trained->rope_high_frequency_factor;
    said.rope_original_positions = trained->rope_original_positions;
    const char *key = takt_shape_difference(&said, trained);
    return key ? takt_decoder_refuse(error,
                                     "its keys differ from the trained model in %s; use --format "
                                     "safetensors",
                                     key)
               : TAKT_OK;
}

static takt_status begin(void *context, takt_json config, takt_json keys, takt_words *architecture,
                         takt_error *error)
{
    takt_llama_shape *shape = context;
    if (takt_shape_from_json(config, shape, error) != TAKT_OK ||
        (shape->rope_factor != 0 && shape->head_width / 2 > MAX_DIVISORS)) {
        return takt_decoder_refuse(
            error, "takt knows no GGUF form of the checkpoint's model; use --format safetensors");
    }
    (void)snprintf(architecture->text, sizeof architecture->text, "%s",
                   takt_family_find(shape->model_type)->gguf_architecture);
    return keys.kind ? check_keys(shape, keys, error) : TAKT_OK;
}

static bool name_weight(const void *context, const char *weight, takt_gguf_name *stored)
{
    const takt_llama_shape *shape = context;
    const uint32_t block = (uint32_t)strtoul(weight + strcspn(weight, "0123456789"), NULL, 10);
    for (takt_role role = 0; role < TAKT_ROLE_COUNT; role++) {
        takt_role_tensor tensor = takt_role_tensor_of(shape, role, block);
        if (strcmp(tensor.name, weight) == 0) {
            *stored = (takt_gguf_name){tensor_name(role, block), paired_rows(shape, role),
                                       .is_tied = tensor.columns == 0};
            return true;
        }
    }
    return false;
}

static uint32_t derive(const void *context, takt_words *name,
                       float values[TAKT_GGUF_DERIVED_VALUES])
{
    const takt_llama_shape *shape = context;
    const uint32_t count = shape->rope_factor != 0 ? shape->head_width / 2 : 0;
    *name = (takt_words){DIVISORS_NAME};
    for (uint32_t i = 0; i < count; i++) {
        values[i] = (float)takt_decoder_rotary_divisor(shape, i);
    }
    return count;
}

takt_gguf_terms takt_gguf_decoder_terms(takt_llama_shape *shape)
{
    return (takt_gguf_terms){adopt, begin, name_weight, derive, shape};
}
