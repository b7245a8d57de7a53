/* The builder behind takt_layer.h. */
#ifndef TAKT_RUNTIME_MODEL_LAYER_H
#define TAKT_RUNTIME_MODEL_LAYER_H

#include "runtime/model/copies.h"
#include "runtime/model/description.h"
#include "runtime/model/targets.h"

/* It fills those of the description's tables that are not null. */
struct takt_layer {
    const takt_config *config;
    const takt_layout *layout;
    const takt_graph *model; /* if not null, what the description must fit */
    takt_description *out;
    takt_targets *targets;
    takt_graph_layer current;
    uint32_t index;
    unsigned pass;
    uint64_t input_bytes;
    bool has_twin_input;
    bool twins;        /* between takt_layer_begin_twins and its end */
    takt_tensor count; /* these two from takt_layer_count_rows */
    uint32_t first_row;
    bool keeps_fp32; /* in the products that are added meanwhile, whatever the dtype */
    takt_copies copies;
    uint32_t attended; /* the latest result of attention, which its backward pass reads */
    takt_status status;
    bool refused; /* by the model itself, in its own words */
    takt_error *error;
};

#define TAKT_LAYER_REFUSE(layer, ...)                                                              \
    ((layer)->status = takt_fail((layer)->error, TAKT_INVALID, __VA_ARGS__))

/* For kernels to fill from weights, in order and as their first operand, once in a step. */
takt_tensor takt_layer_derived(takt_layer *layer, uint64_t bytes);

/* Replaces the operands by their twins. False if the operation is to have no twin. */
bool takt_layer_find_twins(const takt_layer *layer, takt_pass pass, const takt_operand_use *uses,
                           takt_tensor operands[TAKT_KERNEL_OPERANDS]);

/* Adds `own` as takt_layer_add does, but its twin is that of `frozen`, or none if that is null. */
void takt_layer_add_pair(takt_layer *layer, takt_pass pass, const takt_operation *own,
                         const takt_operation *frozen);

/* Refuses the layer unless this rank's description still fits rank 0's. */
void takt_layer_require_fit(takt_layer *layer, bool fits);

/* False, with the layer refused, unless a table of the graph has room for one more entry. */
bool takt_layer_has_room(takt_layer *layer, uint32_t count, uint32_t room);

#endif
