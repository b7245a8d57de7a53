/* Completing and checking a shape. */
#ifndef TAKT_RUNTIME_MODELS_SHAPE_H
#define TAKT_RUNTIME_MODELS_SHAPE_H

#include "runtime/models/family.h"

#define TAKT_DEFAULT_POSITIONS 2048
#define TAKT_ORIGINAL_POSITIONS_KEY "original_max_position_embeddings"
#define TAKT_OLD_NAMING_KEY "takt_old_tensor_names" /* what only the weights of a folder tell */
#define TAKT_EXPERT_NAMING_KEY "takt_expert_naming"

/* Whether its config.json has the text model within another. */
static inline bool takt_shape_has_outer(const takt_llama_shape *shape)
{
    return shape->nesting == TAKT_NESTING_NEW || shape->nesting == TAKT_NESTING_OLD;
}

/* takt_llama_shape_complete, with messages that name config.json's keys if `from_file`. */
takt_status takt_shape_settle(takt_llama_shape *shape, bool from_file, takt_error *error);

/* Sets the layers' kinds by the family's rule. For TAKT_LAYERS_FROM, `period` is the first layer
 * that slides. */
void takt_shape_pattern(takt_llama_shape *shape, uint32_t period);

uint32_t takt_shape_rotated_width(const takt_llama_shape *shape);

#endif
