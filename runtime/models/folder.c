#include "runtime/models/folder.h"

#include <string.h>

#include "runtime/models/config.h"
#include "runtime/models/gguf.h"
#include "runtime/models/refuse.h"
#include "runtime/models/roles.h"
#include "runtime/models/shape.h"
#include "runtime/models/shape_text.h"
#include "runtime/models/stacks.h"
#include "takt_features.h"
#include "takt_llama.h"

static bool starts_with(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0;
}

/* transformers would add the prefix, and then load such a tensor, even in place of another. */
static bool is_bare(const char *name)
{
    return starts_with(name, "layers.") || starts_with(name, "norm.") ||
           starts_with(name, "embed_tokens.");
}

/* Old files keep the rotary frequencies, and other heads than lm_head are no part of the language
 * model. */
static bool is_of_the_model(const char *name)
{
    return starts_with(name, "lm_head.") ||
           (starts_with(name, "model.") && !strstr(name, ".rotary_emb."));
}

static bool is_of_the_nested_model(const char *name)
{
    return (starts_with(name, "lm_head.") || starts_with(name, "language_model.") ||
            starts_with(name, "model.language_model.")) &&
           !strstr(name, ".rotary_emb.");
}

/* Of two tied names, safetensors' save_model keeps the first in the alphabet. */
static void let_head_serve(takt_source *weights, const takt_llama_shape *shape)
{
    if (shape->tied) {
        takt_source_alias(weights, takt_role_tensor_of(shape, TAKT_ROLE_EMBEDDING, 0).name,
                          takt_role_tensor_of(shape, TAKT_ROLE_HEAD, 0).name);
    }
}

/* As transformers does: a tied model that stores both is untied by any value that differs. */
static takt_status settle_tying(takt_source *weights, takt_llama_shape *shape, takt_error *error)
{
    const takt_role_tensor both[] = {takt_role_tensor_of(shape, TAKT_ROLE_EMBEDDING, 0),
                                     takt_role_tensor_of(shape, TAKT_ROLE_HEAD, 0)};
    const char *embedding = both[0].name;
    const char *head = both[1].name;
    let_head_serve(weights, shape);
    if (!shape->tied || !takt_source_has(weights, embedding) || !takt_source_has(weights, head)) {
        return TAKT_OK;
    }
    takt_status status = takt_source_compare(weights, embedding, head, shape->vocab, shape->hidden,
                                             &shape->tied, error);
    return status == TAKT_OK ? takt_source_claim(weights, head, shape->vocab, shape->hidden, error)
                             : status;
}

static takt_status claim(takt_source *weights, const takt_llama_shape *shape, takt_role first,
                         takt_role end, uint32_t block, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (takt_role role = first; status == TAKT_OK && role < end; role++) {
        takt_role_tensor tensor = takt_role_tensor_of(shape, role, block);
        if (tensor.columns > 0) {
            status = takt_source_claim(weights, tensor.name, tensor.rows, tensor.columns, error);
        }
    }
    return status;
}

static takt_status check_weights(void *context, takt_source *weights, takt_error *error)
{
    takt_llama_shape *shape = context;
    if (TAKT_WITH_GGUF && takt_source_metadata(weights).kind) {
        return takt_gguf_adopt(weights, shape, error);
    }
    const char *name = takt_source_unclaimed(weights, is_bare);
    if (name) {
        return takt_decoder_refuse(error,
                                   "%s: tensor %s lacks the prefix \"model.\"; load the model with "
                                   "AutoModelForCausalLM and call save_pretrained",
                                   takt_source_folder(weights), name);
    }
    if (takt_family_find(shape->model_type)->outer_type) {
        const bool has_outer = takt_shape_has_outer(shape);
        shape->nesting = has_outer ? TAKT_NESTING_OLD : TAKT_NESTING_ALONE;
        if (!takt_source_has(weights, takt_role_tensor_of(shape, TAKT_ROLE_FINAL_NORM, 0).name)) {
            shape->nesting = has_outer ? TAKT_NESTING_NEW : TAKT_NESTING_NONE;
        }
    }
    takt_status status = settle_tying(weights, shape, error);
    if (TAKT_WITH_EXPERTS && status == TAKT_OK) {
        status = takt_stacks_gather(weights, shape, error);
    }
    if (status == TAKT_OK) {
        status = claim(weights, shape, TAKT_ROLE_EMBEDDING, TAKT_ROLE_FIRST_OF_BLOCK, 0, error);
    }
    for (uint32_t block = 0; status == TAKT_OK && block < shape->layers; block++) {
        status = claim(weights, shape, TAKT_ROLE_FIRST_OF_BLOCK, TAKT_ROLE_COUNT, block, error);
    }
    name = status == TAKT_OK
               ? takt_source_unclaimed(weights,
                                       shape->nesting ? is_of_the_nested_model : is_of_the_model)
               : NULL;
    if (name) {
        return takt_decoder_refuse(error,
                                   "%s: tensor %s is no part of the model that config.json "
                                   "describes, and would be lost; correct config.json or remove "
                                   "the tensor",
                                   takt_source_folder(weights), name);
    }
    return status;
}

static takt_status read_config(void *shape, takt_json config, takt_error *error)
{
    return takt_shape_from_json(config, shape, error);
}

static takt_status read_old_config(void *shape, takt_json config, takt_error *error)
{
    return takt_shape_from_old_json(config, shape, error);
}

takt_model_reader takt_shape_reader(takt_llama_shape *shape)
{
    return (takt_model_reader){read_config, check_weights, shape};
}

static takt_status read_shape(const char *folder, takt_weights_need need, void *scratch,
                              size_t scratch_bytes, takt_llama_shape *shape, takt_error *error)
{
    takt_llama_shape read = {0};
    takt_model_reader reader = takt_shape_reader(&read);
    takt_status status =
        takt_model_folder_read(folder, need, &reader, scratch, scratch_bytes, error);
    if (status == TAKT_OK) {
        *shape = read;
    }
    return status;
}

takt_status takt_llama_shape_read(const char *folder, void *scratch, size_t scratch_bytes,
                                  takt_llama_shape *shape, takt_error *error)
{
    return read_shape(folder, TAKT_WEIGHTS_REQUIRED, scratch, scratch_bytes, shape, error);
}

takt_status takt_llama_shape_peek(const char *folder, void *scratch, size_t scratch_bytes,
                                  takt_llama_shape *shape, takt_error *error)
{
    return read_shape(folder, TAKT_WEIGHTS_OPTIONAL, scratch, scratch_bytes, shape, error);
}

takt_status takt_llama_shape_reread(const char *folder, const takt_llama_shape *trained,
                                    void *scratch, size_t scratch_bytes, takt_llama_shape *shape,
                                    takt_error *error)
{
    takt_llama_shape read = {0};
    takt_model_reader reader = {read_old_config, .context = &read};
    if (takt_model_is_file(folder) ||
        takt_model_folder_read(folder, TAKT_WEIGHTS_UNUSED, &reader, scratch, scratch_bytes,
                               error) != TAKT_OK ||
        takt_shape_difference(&read, trained)) {
        return takt_llama_shape_read(folder, scratch, scratch_bytes, shape, error);
    }
    *shape = read;
    return TAKT_OK;
}

takt_status takt_decoder_accept_folder(const void *context, takt_source *weights, bool may_differ,
                                       void *scratch, size_t scratch_bytes, takt_error *error)
{
    const takt_llama_shape *planned = &((const takt_llama *)context)->shape;
    const char *folder = takt_source_folder(weights);
    let_head_serve(weights, planned);
    const bool is_file = takt_source_metadata(weights).kind;
    takt_llama_shape stored = {0};
    if (!is_file && (may_differ || !takt_model_is_in(folder))) {
        stored = *planned;
        return TAKT_WITH_EXPERTS ? takt_stacks_gather(weights, &stored, error) : TAKT_OK;
    }
    takt_status status =
        is_file ? TAKT_OK
                : read_shape(folder, TAKT_WEIGHTS_UNUSED, scratch, scratch_bytes, &stored, error);
    bool is_said_tied = stored.tied;
    status = status == TAKT_OK ? check_weights(&stored, weights, error) : status;
    const char *key =
        status == TAKT_OK && !may_differ ? takt_shape_difference(&stored, planned) : NULL;
    if (!key) {
        return status;
    }
    bool by_head = is_said_tied && planned->tied && !stored.tied;
    return takt_decoder_refuse(
        error,
        "%s is not the model that was planned: %s%s; plan again with this folder, or "
        "add --allow-change model if it is meant",
        folder, by_head ? "it is untied by its own " : "they differ in ",
        by_head ? takt_role_tensor_of(planned, TAKT_ROLE_HEAD, 0).name : key);
}
