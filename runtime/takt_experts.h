/* A mixture of experts, as a part of a layer. Public.
 *
 * A router sends each token to `chosen` of the experts, each a gated MLP, and their results are
 * added up with the router's gains. There are always tokens x chosen rows, and only the boundaries
 * between the experts depend on the data. */
#ifndef TAKT_EXPERTS_H
#define TAKT_EXPERTS_H

#include "takt_layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The weights are MODULE.gate_proj.weight and MODULE.up_proj.weight, [count x width, hidden], and
 * MODULE.down_proj.weight, [count x hidden, width]. docs/experts.md tells of their adapters. */
typedef struct takt_experts_spec {
    const char *module; /* ends in "experts" */
    const char *router; /* the name of its weight, [count, hidden] */
    uint32_t count, chosen;
    uint32_t hidden, width;
    float deviation; /* of fresh values */
    bool normalizes; /* see TAKT_KERNEL_ROUTE */
    bool is_linear;  /* "all-linear" takes the experts, and the router can be a target */
} takt_experts_spec;

typedef struct takt_experts {
    takt_tensor scores; /* as TAKT_KERNEL_ROUTE writes them */

    /* The rest is private. */
    takt_experts_spec spec;
    uint32_t tokens, slice_experts;
    takt_linear router;
    struct takt_experts_matrix {
        uint32_t outputs, inputs; /* of one expert */
        uint32_t first_id;        /* of the slices' values and gradients, which take turns */
        takt_stored stored;
    } matrices[3];
    struct takt_experts_adapter {
        takt_weight a, b;
        uint32_t rank;
        float scale;
        takt_tensor thin;
    } adapters[2];
    takt_tensor x, places, sources, gains, bounds, values[2];
    takt_tensor dy, dlogits, dvalues[2], gated;
} takt_experts;

takt_experts takt_layer_experts(takt_layer *layer, const takt_experts_spec *spec);

/* One call for each pass, in this order. x and y are [tokens, hidden]. An addend is added to the
 * result, and `dscores` is what a balancing loss gives; each may be no operand. */
void takt_experts_forward(takt_layer *layer, takt_experts *experts, uint32_t tokens, takt_tensor y,
                          takt_tensor x, takt_tensor addend);
void takt_experts_backward(takt_layer *layer, takt_experts *experts, takt_tensor dx, takt_tensor dy,
                           takt_tensor dscores, takt_tensor addend);
void takt_experts_learn(takt_layer *layer, takt_experts *experts);

#ifdef __cplusplus
}
#endif
#endif
