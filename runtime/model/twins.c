/* The frozen model's forward pass beside the adapted one. Each operation's twin follows it at once,
 * so that one read of a streamed weight serves both. */
#include "runtime/model/layer.h"

void takt_layer_begin_twins(takt_layer *layer)
{
    layer->twins = true;
}

/* Null while tensors are only counted. */
static const takt_graph *known_graph(const takt_layer *layer)
{
    const takt_graph *graph = layer->model ? layer->model : &layer->out->graph;
    return graph->tensors ? graph : NULL;
}

/* A tensor without one is its own. */
static takt_tensor twin_of(const takt_layer *layer, takt_tensor tensor)
{
    const takt_graph *graph = known_graph(layer);
    tensor.id += graph && tensor.id > 0 && tensor.id < layer->current.tensor_count &&
                 graph->tensors[layer->current.first_tensor + tensor.id].is_twin;
    return tensor;
}

takt_tensor takt_layer_end_twins(takt_layer *layer, takt_tensor x)
{
    /* Not twin_of: the two must differ while tensors are only counted too. */
    x.id += layer->twins && layer->status == TAKT_OK;
    layer->twins = false;
    return x;
}

bool takt_layer_find_twins(const takt_layer *layer, takt_pass pass, const takt_operand_use *uses,
                           takt_tensor operands[TAKT_KERNEL_OPERANDS])
{
    if (!layer->twins || pass != TAKT_PASS_FORWARD || layer->status != TAKT_OK) {
        return false;
    }
    bool writes_twin = false;
    bool writes_other = false;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        takt_tensor twin = twin_of(layer, operands[i]);
        if (uses[i].access > TAKT_ACCESS_READ) {
            *(twin.id != operands[i].id ? &writes_twin : &writes_other) = true;
        }
        operands[i] = twin;
    }
    /* Counting may leave room for too many. */
    return !known_graph(layer) || (writes_twin && !writes_other);
}
