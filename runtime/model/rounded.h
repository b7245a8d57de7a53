/* A GPU's copy of the weights in bf16, which is made once in a step. */
#ifndef TAKT_RUNTIME_MODEL_ROUNDED_H
#define TAKT_RUNTIME_MODEL_ROUNDED_H

#include "takt_layer.h"

/* The id of one copy of the maps' matrices, back to back. Adds the kernels that make it. */
uint32_t takt_layer_round_weights(takt_layer *layer, takt_pass pass, const takt_linear *parts,
                                  uint32_t count);

#endif
