/* Copies of a product's operands that are quantised ahead, for int16. A copy serves all the
 * products that read its operand alike, and changes no bit of their results. */
#ifndef TAKT_RUNTIME_MODEL_QUANTISED_H
#define TAKT_RUNTIME_MODEL_QUANTISED_H

#include "takt_features.h"
#include "takt_layer.h"

/* A product's operands, by their place. */
typedef enum takt_side {
    TAKT_SIDE_A = 1,
    TAKT_SIDE_B = 2
} takt_side;

/* Whether this layer's products gain from copies. */
bool takt_layer_gains_by_copies(const takt_layer *layer);

/* Inline, so that a build without int16 links none of this. */
static inline bool takt_layer_quantises(const takt_layer *layer)
{
    return TAKT_WITH_INT16 && takt_layer_gains_by_copies(layer);
}

/* Whether a copy of one operand of the product can be made from what its own kernel read. */
bool takt_layer_has_recipe(const takt_layer *layer, const takt_operation *product, takt_side side);

/* The id of a copy of one operand of the product, which is an activation. Adds the kernel that
 * makes it to the pass, unless there is one already. */
uint32_t takt_layer_quantise(takt_layer *layer, takt_pass pass, const takt_operation *product,
                             takt_side side);

/* The same for a b that is a weight, made once in a step. */
uint32_t takt_layer_quantise_weight(takt_layer *layer, takt_pass pass,
                                    const takt_operation *product);

/* The product over such a copy. An id of 0 changes nothing. */
takt_operation takt_over_copy(takt_operation product, takt_side side, uint32_t id);

#endif
