#include "sched/compiler/graph.h"

enum {
    BACKWARD_PASSES = 1 << TAKT_INPUT | 1 << TAKT_WEIGHT
};

/* Whether something outside layer `index` wants the tensor. */
static bool is_result(const takt_graph *graph, uint32_t index, const takt_graph_tensor *tensor)
{
    switch (tensor->role) {
    case TAKT_ROLE_OUTPUT:
    case TAKT_ROLE_LOSS:
        return true;
    case TAKT_ROLE_GRADIENT:
        return graph->weights[tensor->index].trainable;
    case TAKT_ROLE_INPUT_GRADIENT:
        return index > 0 && graph->layers[index - 1].takes_gradient;
    default:
        return false;
    }
}

static void judge(takt_graph *graph, takt_graph_operation *operation)
{
    const takt_touch *first = &graph->touches[operation->first_touch];
    const takt_touch *end = first + operation->touch_count;
    /* One that writes nothing is there to watch the step, and stays in it. */
    operation->needed = !graph->evaluates;
    operation->once = first < end && first->mode == TAKT_WRITES &&
                      graph->tensors[first->target].role == TAKT_ROLE_DERIVED;
    for (const takt_touch *touch = first; touch < end; touch++) {
        operation->needed &= !(touch->mode & TAKT_WRITES);
    }
    for (const takt_touch *touch = first; touch < end; touch++) {
        takt_graph_tensor *tensor = &graph->tensors[touch->target];
        operation->needed |= touch->mode & TAKT_WRITES && tensor->wanted;
        /* A weight's gradient also holds what other microbatches have added. */
        tensor->wanted &= touch->mode != TAKT_WRITES || touch->bytes < tensor->bytes ||
                          tensor->role == TAKT_ROLE_GRADIENT;
    }
    for (const takt_touch *touch = first; operation->needed && touch < end; touch++) {
        graph->tensors[touch->target].wanted |= (touch->mode & TAKT_READS) != 0;
    }
}

/* Drops the operations whose results nothing needs, by walking the layer from its end to its start.
 * The backward pass ends in the first layer, so the layers before this one must have been pruned.
 */
static void prune(takt_graph *graph, uint32_t index)
{
    takt_graph_layer *layer = &graph->layers[index];
    takt_graph_tensor *first = &graph->tensors[layer->first_tensor];
    takt_graph_tensor *end = first + layer->tensor_count;
    for (takt_graph_tensor *tensor = first; tensor < end; tensor++) {
        tensor->wanted = is_result(graph, index, tensor);
        tensor->passes = 0;
    }
    for (uint32_t i = layer->pass_start[TAKT_PASS_COUNT]; i-- > layer->pass_start[0];) {
        judge(graph, &graph->operations[i]);
    }
    layer->takes_gradient = false;
    for (const takt_graph_tensor *tensor = first; tensor < end; tensor++) {
        layer->takes_gradient |= tensor->role == TAKT_ROLE_OUTPUT_GRADIENT && tensor->wanted;
    }
}

static void note_passes(takt_graph *graph, takt_graph_layer *layer)
{
    for (unsigned pass = 0; pass < TAKT_PASS_COUNT; pass++) {
        layer->pass_cost[pass] = 0;
        for (uint32_t i = layer->pass_start[pass]; i < layer->pass_start[pass + 1]; i++) {
            const takt_graph_operation *operation = &graph->operations[i];
            if (!operation->needed || operation->once) {
                continue;
            }
            layer->pass_cost[pass] = takt_size_add(layer->pass_cost[pass], operation->cost);
            for (uint32_t t = 0; t < operation->touch_count; t++) {
                uint32_t tensor = graph->touches[operation->first_touch + t].target;
                graph->tensors[tensor].passes |= (uint8_t)(1U << pass);
            }
        }
    }
}

static void count_held_bytes(takt_graph *graph, takt_graph_layer *layer)
{
    layer->kept_bytes = 0;
    layer->deferred_bytes = 0;
    for (uint32_t i = 0; i < layer->tensor_count; i++) {
        takt_graph_tensor *tensor = &graph->tensors[layer->first_tensor + i];
        bool is_buffer = tensor->role == TAKT_ROLE_BUFFER;
        tensor->rebuilt =
            is_buffer && tensor->passes & 1 << TAKT_FORWARD && tensor->passes & BACKWARD_PASSES;
        if (tensor->rebuilt) {
            layer->kept_bytes = takt_size_add(layer->kept_bytes, tensor->bytes);
        }
        bool is_held = is_buffer ? tensor->passes != 1 << TAKT_WEIGHT
                                 : tensor->role == TAKT_ROLE_OUTPUT_GRADIENT;
        if (is_held && tensor->passes & 1 << TAKT_WEIGHT) {
            layer->deferred_bytes = takt_size_add(layer->deferred_bytes, tensor->bytes);
        }
    }
}

/* Walks the forward pass backwards from what the backward passes need, so that a rebuild leaves
 * out the operations that only lead to the layer's output. */
static void choose_rebuilt_operations(takt_graph *graph, takt_graph_layer *layer)
{
    layer->rebuild_cost = 0;
    for (uint32_t i = layer->pass_start[TAKT_INPUT]; i-- > layer->pass_start[TAKT_FORWARD];) {
        takt_graph_operation *operation = &graph->operations[i];
        const takt_touch *touches = &graph->touches[operation->first_touch];
        operation->rebuilds = false;
        for (uint32_t t = 0; operation->needed && t < operation->touch_count; t++) {
            operation->rebuilds |=
                touches[t].mode & TAKT_WRITES && graph->tensors[touches[t].target].rebuilt;
        }
        if (!operation->rebuilds) {
            continue;
        }
        layer->rebuild_cost = takt_size_add(layer->rebuild_cost, operation->cost);
        for (uint32_t t = 0; t < operation->touch_count; t++) {
            takt_graph_tensor *tensor = &graph->tensors[touches[t].target];
            tensor->rebuilt |= tensor->role == TAKT_ROLE_BUFFER || tensor->role == TAKT_ROLE_OUTPUT;
        }
    }
}

void takt_graph_analyze(takt_graph *graph)
{
    for (uint32_t i = 0; i < graph->layer_count; i++) {
        prune(graph, i);
        note_passes(graph, &graph->layers[i]);
        count_held_bytes(graph, &graph->layers[i]);
        choose_rebuilt_operations(graph, &graph->layers[i]);
    }
    graph->tile_count = 0;
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        takt_graph_weight *weight = &graph->weights[i];
        if (weight->owner == i) {
            weight->first_tile = graph->tile_count;
            graph->tile_count += takt_weight_tiles(weight);
            weight->is_table = weight->lookup_plane > 0;
        } else {
            graph->weights[weight->owner].shared = true;
            graph->weights[weight->owner].is_table &= weight->lookup_plane > 0;
        }
    }
}
