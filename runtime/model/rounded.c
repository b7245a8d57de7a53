#include "runtime/model/rounded.h"

#include "runtime/model/halving.h"
#include "runtime/model/layer.h"

static uint64_t matrix_bytes(const takt_linear *parts, uint32_t count)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        bytes += (uint64_t)parts[i].outputs * parts[i].inputs * sizeof(float);
    }
    return bytes;
}

/* These are plain copies. Only products read them, so halving.c makes them bf16. */
uint32_t takt_layer_round_weights(takt_layer *layer, takt_pass pass, const takt_linear *parts,
                                  uint32_t count)
{
    takt_tensor copy = takt_layer_derived(layer, matrix_bytes(parts, count));
    for (uint32_t i = 0; i < count; i++) {
        uint64_t bytes = matrix_bytes(&parts[i], 1);
        takt_kernel kernel = {TAKT_KERNEL_COPY, .vector = {.count = bytes / sizeof(float)}};
        takt_layer_add_pair(layer, pass, &(takt_operation){kernel, {copy, parts[i].weight.value}},
                            NULL);
        copy.offset += bytes;
    }
    return copy.id;
}

/* Replicas would pad rows that they cannot share evenly, and the gradients must lie back to back.
 */
static bool may_join(const takt_layer *layer, const takt_linear *parts, uint32_t count)
{
    bool may = takt_config_halves(layer->config) && layer->config->lora.rank == 0 && count > 0 &&
               layer->status == TAKT_OK;
    for (uint32_t i = 0; may && i < count; i++) {
        may = parts[i].weight.gradient.id + 2 * (count - 1 - i) == layer->current.tensor_count &&
              !parts[i].is_fixed && parts[i].inputs == parts[0].inputs &&
              parts[i].inputs % HALVED_STEP == 0 && parts[i].outputs % HALVED_STEP == 0 &&
              parts[i].outputs % layer->out->graph.replicas == 0;
    }
    return may;
}

bool takt_linear_join(takt_layer *layer, const takt_linear *parts, uint32_t count,
                      takt_linear *joined)
{
    if (!may_join(layer, parts, count)) {
        return false;
    }
    takt_graph *graph = &layer->out->graph;
    takt_linear all = parts[0];
    for (uint32_t i = 1; i < count; i++) {
        all.outputs += parts[i].outputs;
        if (graph->weights) {
            graph->weights[graph->weight_count - count + i].joins = true;
        }
    }
    if (graph->tensors) {
        graph->tensors[layer->current.first_tensor + all.weight.gradient.id - 1].bytes =
            matrix_bytes(parts, count);
    }
    all.weight_copies[0] = takt_layer_round_weights(layer, TAKT_PASS_FORWARD, parts, count);
    *joined = all;
    return true;
}
