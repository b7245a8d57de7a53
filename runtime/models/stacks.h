/* The decoder has each kind of matrix of a block's experts as one stack. A folder has a tensor for
 * each expert, or fuses them all, and either under the family's first names or transformers 5's. */
#ifndef TAKT_RUNTIME_MODELS_STACKS_H
#define TAKT_RUNTIME_MODELS_STACKS_H

#include "takt_llama_shape.h"

/* Sets the shape's expert_naming to the folder's, and makes the stacks of its tensors. */
takt_status takt_stacks_gather(takt_source *folder, takt_llama_shape *shape, takt_error *error);

/* Replaces the stacks by the tensors that the shape's expert_naming means. */
takt_status takt_stacks_scatter(takt_source *weights, const takt_llama_shape *shape,
                                takt_error *error);

#endif
