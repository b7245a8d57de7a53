/* What inspecting and exporting need to know of the model. */
#include <assert.h>
#include <stdio.h>

#include "runtime/models/config.h"
#include "runtime/models/folder.h"
#include "runtime/models/gguf.h"
#include "runtime/models/refuse.h"
#include "runtime/models/roles.h"
#include "runtime/models/shape.h"
#include "runtime/models/shape_text.h"
#include "runtime/models/stacks.h"
#include "takt_checkpoint.h"
#include "takt_features.h"

static_assert(TAKT_LLAMA_CONFIG_BYTES <= TAKT_CHECKPOINT_CONFIG_BYTES, "a manifest holds it");

typedef struct inspector {
    takt_llama_shape shape; /* first, since the reader's context is the visitor's too */
    takt_inspection_visitor *visit;
    void *context;
} inspector;

static void show(void *context, const takt_survey *found)
{
    const inspector *self = context;
    if (self->visit) {
        self->visit(self->context, &(takt_inspection){found->path, found->is_model, found->state,
                                                      found->step, found->problem, found->info,
                                                      found->is_known ? &self->shape : NULL,
                                                      found->dtype, found->files, found->bytes,
                                                      found->tensors, found->parameters});
    }
}

takt_status takt_checkpoint_inspect(const char *path, void *scratch, size_t scratch_bytes,
                                    takt_inspection_visitor *visit, void *context,
                                    takt_error *error)
{
    inspector self = {.visit = visit, .context = context};
    takt_model_reader reader = takt_shape_reader(&self.shape);
    return takt_survey_all(path, &reader, show, scratch, scratch_bytes, error);
}

takt_status takt_checkpoint_peek(const char *path, uint64_t step, void *scratch,
                                 size_t scratch_bytes, takt_checkpoint_info *info,
                                 takt_llama_shape *shape, takt_error *error)
{
    takt_status status = takt_manifest_peek(path, step, scratch, scratch_bytes, info, error);
    if (status == TAKT_OK && shape &&
        takt_llama_shape_parse(info->config, scratch, scratch_bytes, shape, error) != TAKT_OK) {
        return takt_decoder_refuse(
            error,
            "the model in %s is of no family that takt knows; use the program that trained it",
            path);
    }
    return status;
}

/* The two differ where the model was untied, or a resume was allowed to change it. */
static takt_likeness edit_config(takt_json original, takt_json trained, takt_config_edits *edits)
{
    takt_llama_shape shape;
    takt_shape_keys was;
    takt_shape_keys now;
    char text[TAKT_LLAMA_CONFIG_BYTES];
    takt_error ignored;
    if (takt_shape_from_json(original, &shape, &ignored) != TAKT_OK) {
        return TAKT_MODELS_UNKNOWN;
    }
    const bool was_nested = takt_shape_has_outer(&shape);
    takt_shape_list(&shape, &was, NULL);
    if (takt_shape_from_json(trained, &shape, &ignored) != TAKT_OK ||
        was_nested != takt_shape_has_outer(&shape)) {
        return TAKT_MODELS_UNKNOWN;
    }
    shape.nesting = was_nested ? shape.nesting : TAKT_NESTING_NONE; /* no key of transformers' */
    takt_shape_list(&shape, &now, text);
    bool alike = true;
    for (const takt_shape_key *key = now.items; key < now.items + now.count; key++) {
        alike &= key->traits & TAKT_KEY_STANDS_ALONE || takt_shape_keys_have(&was, key);
    }
    for (const takt_shape_key *key = now.items; key < now.items + now.count; key++) {
        if (key->traits & TAKT_KEY_STANDS_ALONE ? takt_shape_keys_have(&was, key) : alike) {
            continue;
        }
        /* Then the export gets the checkpoint's own config.json. */
        if (key->bytes >= sizeof edits->items[0].value || (was_nested && !alike) ||
            edits->count + 5 >= TAKT_DECODER_COUNT(edits->items)) {
            return TAKT_MODELS_UNKNOWN;
        }
        text[key->offset + key->bytes] = '\0';
        takt_config_edits_add(edits, key->name, text + key->offset);
    }
    /* It would overrule rope_theta and rope_scaling. */
    if (!alike && takt_json_member(original, "rope_parameters").kind) {
        takt_config_edits_add(edits, "rope_parameters", "null");
    }
    if (!alike && shape.rope_original_positions > 0 &&
        takt_json_member(original, TAKT_ORIGINAL_POSITIONS_KEY).kind) {
        char positions[16];
        (void)snprintf(positions, sizeof positions, "%u", shape.rope_original_positions);
        takt_config_edits_add(edits, TAKT_ORIGINAL_POSITIONS_KEY, positions);
    }
    return alike ? TAKT_MODELS_ALIKE : TAKT_MODELS_DIFFER;
}

static takt_status arrange(takt_json config, takt_source *weights, bool is_folder,
                           takt_error *error)
{
    takt_llama_shape shape;
    takt_error ignored;
    if (takt_shape_from_json(config, &shape, &ignored) != TAKT_OK) {
        return TAKT_OK;
    }
    /* transformers has a convolution's taps as [channels, 1, taps]. */
    for (uint32_t block = 0; !is_folder && shape.linear_heads > 0 && block < shape.layers;
         block++) {
        const takt_role_tensor taps = takt_role_tensor_of(&shape, TAKT_ROLE_DELTA_TAPS, block);
        takt_source_deepen(weights, taps.name, taps.rows);
    }
    if (!TAKT_WITH_EXPERTS) {
        return TAKT_OK;
    }
    return is_folder ? takt_stacks_gather(weights, &shape, error)
                     : takt_stacks_scatter(weights, &shape, error);
}

static takt_status describe(const char *model, void *scratch, size_t scratch_bytes, char *config,
                            takt_error *error)
{
    takt_llama_shape shape;
    takt_shape_keys keys;
    takt_status status = takt_llama_shape_read(model, scratch, scratch_bytes, &shape, error);
    if (status == TAKT_OK) {
        takt_shape_list(&shape, &keys, config);
    }
    return status;
}

takt_status takt_checkpoint_export(const char *path, const char *out_folder,
                                   const takt_export_settings *settings, void *scratch,
                                   size_t scratch_bytes, takt_export_result *result,
                                   takt_error *error)
{
    takt_llama_shape shape = {0};
    takt_gguf_terms terms = {0};
    takt_export_settings own = settings ? *settings : (takt_export_settings){0};
    if (TAKT_WITH_GGUF && !own.gguf_terms) {
        terms = takt_gguf_decoder_terms(&shape);
        own.gguf_terms = &terms;
    }
    own.arrange = own.arrange ? own.arrange : arrange;
    own.describe = own.describe ? own.describe : describe;
    return takt_export(path, out_folder, &own, edit_config, scratch, scratch_bytes, result, error);
}
