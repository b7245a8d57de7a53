/* The specification is llama.cpp: its converter, and its graph of each architecture. */
#include "runtime/models/gguf.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/models/config.h"
#include "runtime/models/gguf_delta_net.h"
#include "runtime/models/gguf_keys.h"
#include "runtime/models/gguf_rope.h"
#include "runtime/models/refuse.h"
#include "runtime/models/roles.h"
#include "runtime/models/shape_text.h"
#include "takt_features.h"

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

static float less_one(float value)
{
    return value - 1;
}

static float more_one(float value)
{
    return value + 1;
}

/* How GGUF holds the tensor of a role. */
static takt_gguf_name stored_form(const takt_llama_shape *shape, takt_role role, uint32_t block)
{
    static const takt_value_map with_one = {less_one, more_one};
    const takt_family *family = takt_family_find(shape->model_type);
    takt_gguf_name stored = {.name = tensor_name(role, block)};
    if (family->gguf_pairs_rows && (role == TAKT_ROLE_QUERY || role == TAKT_ROLE_QUERY_BIAS ||
                                    role == TAKT_ROLE_KEY || role == TAKT_ROLE_KEY_BIAS)) {
        stored.paired_rows = shape->head_width;
    }
    if (takt_role_adds_one(shape, role)) {
        stored.map = &with_one;
    }
    if (role >= TAKT_ROLE_EXPERTS_GATE && role <= TAKT_ROLE_EXPERTS_DOWN) {
        stored.depth = shape->experts;
    }
    if (TAKT_WITH_LINEAR_ATTENTION && shape->linear_heads > 0) {
        takt_gguf_delta_net_form(shape, role, block, &stored);
    }
    return stored;
}

/* Takes a matrix out of the joint that holds it, if the file has that. */
static takt_status unjoin(takt_source *weights, const takt_gguf_name *stored, uint32_t columns,
                          takt_error *error)
{
    const char *joint = stored->joint.name.text;
    const uint32_t *rows = stored->joint.rows;
    if (!joint[0] || !takt_source_has(weights, joint)) {
        return TAKT_OK;
    }
    if (stored->joint.part == 1) {
        return takt_source_rename(weights, joint, stored->name.text, 0, error);
    }
    takt_status status = takt_source_claim(weights, joint, rows[0] + rows[1], columns, error);
    return status == TAKT_OK ? takt_source_cut(weights, joint, rows[0], stored->name.text, error)
                             : status;
}

static takt_status rename_tensors(takt_source *weights, const takt_llama_shape *shape,
                                  takt_role first, takt_role end, uint32_t block, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (takt_role role = first; status == TAKT_OK && role < end; role++) {
        takt_role_tensor tensor = takt_role_tensor_of(shape, role, block);
        takt_gguf_name stored = stored_form(shape, role, block);
        if (tensor.columns == 0) {
            continue;
        }
        status = unjoin(weights, &stored, tensor.columns, error);
        if (status == TAKT_OK) {
            status =
                takt_source_claim(weights, stored.name.text, tensor.rows, tensor.columns, error);
        }
        if (status == TAKT_OK) {
            takt_source_tile(weights, stored.name.text, stored.tiled_rows, stored.tiled_columns);
            takt_source_map_values(weights, stored.name.text, stored.map);
            status = takt_source_rename(weights, stored.name.text, tensor.name, stored.paired_rows,
                                        error);
        }
    }
    return status;
}

/* Blocks after the model's own draft tokens for a server, and are not trained. */
static void leave_drafting_blocks(takt_source *weights, uint32_t first)
{
    uint32_t count = 0;
    (void)takt_json_unsigned32(
        takt_gguf_value_of(takt_source_metadata(weights), TAKT_GGUF_DRAFTING_KEY), &count);
    for (uint32_t i = 0; i < count && i < TAKT_LLAMA_UNLIKE_LAYERS; i++) {
        takt_words start;
        (void)snprintf(start.text, sizeof start.text, "blk.%u.", first + i);
        takt_source_claim_all(weights, start.text);
    }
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
    for (uint32_t block = 0; block < TAKT_LLAMA_UNLIKE_LAYERS; block++) {
        read.attention_bias |=
            takt_source_has(weights, tensor_name(TAKT_ROLE_ATTENTION_OUTPUT_BIAS, block).text);
    }
    read.mlp_bias = takt_source_has(weights, tensor_name(TAKT_ROLE_DOWN_BIAS, 0).text);
    takt_status status = takt_gguf_read_longrope(weights, &read, error);
    takt_error problem;
    if (status == TAKT_OK &&
        takt_gguf_read_keys(takt_source_metadata(weights), &read, &problem) != TAKT_OK) {
        return takt_decoder_refuse(error, "%s: %s", path, problem.message);
    }
    status = status == TAKT_OK ? takt_gguf_read_llama3(weights, &read, error) : status;
    if (status == TAKT_OK) {
        status =
            rename_tensors(weights, &read, TAKT_ROLE_EMBEDDING, TAKT_ROLE_FIRST_OF_BLOCK, 0, error);
    }
    for (uint32_t block = 0; status == TAKT_OK && block < read.layers; block++) {
        status =
            rename_tensors(weights, &read, TAKT_ROLE_FIRST_OF_BLOCK, TAKT_ROLE_COUNT, block, error);
    }
    leave_drafting_blocks(weights, read.layers);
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

static void take_scaling(takt_llama_shape *said, const takt_llama_shape *trained)
{
    said->rope_factor = trained->rope_factor;
    said->rope_attention_factor = trained->rope_attention_factor;
    said->rope_low_frequency_factor = trained->rope_low_frequency_factor;
    said->rope_high_frequency_factor = trained->rope_high_frequency_factor;
    said->rope_original_positions = trained->rope_original_positions;
}

/* The keys do not tell what the tensors do, nor what only transformers knows. */
static takt_status check_keys(const takt_llama_shape *trained, takt_json keys, takt_error *error)
{
    const bool is_long = trained->rope_scaling == TAKT_ROPE_LONGROPE;
    takt_llama_shape said = {.vocab = trained->vocab,
                             .rope_scaling = is_long ? TAKT_ROPE_LONGROPE : TAKT_ROPE_LLAMA3};
    memcpy(said.rope_divisors, trained->rope_divisors, sizeof said.rope_divisors);
    takt_status status = takt_gguf_read_keys(keys, &said, error);
    if (status != TAKT_OK) {
        return status;
    }
    (void)takt_json_unsigned32(takt_gguf_value_of(keys, "vocab_size"), &said.vocab);
    /* The converter writes a Mistral as a Llama, and leaves its window out. */
    const takt_family *family = takt_family_find(trained->model_type);
    if (strcmp(said.model_type, family->gguf_architecture) == 0 &&
        family->layer_rule == TAKT_LAYERS_ALIKE) {
        said.model_type = trained->model_type;
        said.sliding_window = trained->sliding_window;
    }
    if (said.experts > 0 && family->gguf_pairs_rows) {
        said.sliding_window = trained->sliding_window; /* and a Mixtral's too */
    }
    said.balancing = trained->balancing;
    said.nesting = trained->nesting;
    said.tied = trained->tied;
    said.attention_bias = trained->attention_bias;
    said.mlp_bias = trained->mlp_bias;
    said.has_padding = trained->has_padding;
    said.padding_token = trained->padding_token;
    if (is_long || (said.rope_factor == 0 && trained->rope_scaling == TAKT_ROPE_LLAMA3)) {
        take_scaling(&said, trained);
    }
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
        (shape->rope_factor != 0 && shape->head_width / 2 > TAKT_GGUF_DERIVED_VALUES)) {
        return takt_decoder_refuse(
            error, "takt knows no GGUF form of the checkpoint's model; use --format safetensors");
    }
    (void)snprintf(architecture->text, sizeof architecture->text, "%s",
                   takt_family_find(shape->model_type)->gguf_architecture);
    return keys.kind ? check_keys(shape, keys, error) : TAKT_OK;
}

/* An adapter has the newer of a nested model's names. */
static bool name_weight(const void *context, const char *weight, takt_gguf_name *stored)
{
    const takt_llama_shape *shape = context;
    const uint32_t block = (uint32_t)strtoul(weight + strcspn(weight, "0123456789"), NULL, 10);
    for (takt_role role = 0; role < TAKT_ROLE_COUNT; role++) {
        takt_role_tensor tensor = takt_role_tensor_of(shape, role, block);
        if ((tensor.columns > 0 || role == TAKT_ROLE_HEAD) &&
            (strcmp(tensor.name, weight) == 0 ||
             strcmp(takt_role_in_memory(shape, &tensor).name, weight) == 0)) {
            *stored = stored_form(shape, role, block);
            stored->is_tied = tensor.columns == 0;
            return true;
        }
    }
    return false;
}

takt_gguf_terms takt_gguf_decoder_terms(takt_llama_shape *shape)
{
    return (takt_gguf_terms){adopt, begin, name_weight, takt_gguf_derive_rope, shape};
}
