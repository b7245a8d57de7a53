#include "runtime/strategy/choice.h"

#include "runtime/model/config.h"

bool takt_choice_swaps(const takt_choice *choice, unsigned holding)
{
    static const uint32_t bits[TAKT_SWAP_KINDS] = {TAKT_SWAP_WEIGHTS, TAKT_SWAP_GRADIENTS,
                                                   TAKT_SWAP_OPTIMIZER, TAKT_SWAP_ACTIVATIONS};
    return (choice->swap & bits[takt_holding_purpose(holding)]) != 0;
}

void takt_choice_fix_drops(const takt_choice *choice, uint8_t *dropped)
{
    const takt_config *config = choice->config;
    size_t cell = 0;
    for (uint32_t layer = 0; layer < choice->graph->layer_count; layer++) {
        for (uint32_t i = 0; i < choice->microbatch_count; i++, cell++) {
            bool wanted = config->recompute_mask ? config->recompute_mask[cell] != 0
                                                 : choice->recompute != TAKT_RECOMPUTE_AUTO;
            dropped[cell] = wanted && choice->recompute != TAKT_RECOMPUTE_NONE &&
                            choice->graph->layers[layer].rebuild_cost > 0;
        }
    }
}

/* The most bytes of its own buffers that a layer has live in a forward and a backward pass.
 * `uses` is zeroed, with an entry for each of the graph's tensors. */
static uint64_t peak_bytes(const takt_graph *graph, const takt_graph_layer *layer, uint32_t *uses)
{
    const uint32_t live_flag = 1U << 31;
    uint64_t live = 0;
    uint64_t peak = 0;
    for (unsigned counted = 0; counted < 2; counted++) {
        for (uint32_t i = layer->pass_start[0]; i < layer->pass_start[TAKT_PASS_COUNT]; i++) {
            const takt_graph_operation *operation = &graph->operations[i];
            uint64_t freed = 0;
            for (uint32_t t = 0; operation->needed && t < operation->touch_count; t++) {
                uint32_t index = graph->touches[operation->first_touch + t].target;
                if (!counted || graph->tensors[index].role != TAKT_ROLE_BUFFER) {
                    uses[index]++;
                    continue;
                }
                live += uses[index] & live_flag ? 0 : graph->tensors[index].bytes;
                uses[index] = (uses[index] | live_flag) - 1;
                freed += uses[index] == live_flag ? graph->tensors[index].bytes : 0;
            }
            peak = takt_max(peak, live);
            live -= freed;
        }
    }
    return peak;
}

/* Rows are looked up in the copy that another use holds, if there is one. */
static void add_frozen(takt_demand *demand, const takt_graph *graph, const takt_graph_weight *use)
{
    bool is_table = graph->weights[use->owner].is_table;
    demand->bytes[TAKT_HOLDING_FROZEN] += use->lookup_plane == 0 || is_table ? use->bytes : 0;
    demand->table_bytes += is_table ? use->bytes : 0;
    demand->passing_bytes += use->continues || use->lookup_plane > 0 ? 0 : use->bytes;
}

static takt_demand demand_of(const takt_choice *choice, uint32_t index, const uint8_t *dropped,
                             uint32_t *uses)
{
    const takt_graph *graph = choice->graph;
    const takt_graph_layer *layer = &graph->layers[index];
    uint32_t microbatches = choice->microbatch_count;
    uint32_t drops = 0;
    for (uint32_t i = 0; i < microbatches; i++) {
        drops += dropped[(size_t)index * microbatches + i];
    }
    takt_demand demand = {.rebuild_time = layer->rebuild_cost};
    for (uint32_t i = layer->first_weight; i < layer->first_weight + layer->weight_count; i++) {
        uint64_t bytes = graph->weights[i].bytes;
        if (graph->weights[i].in_file) {
            add_frozen(&demand, graph, &graph->weights[i]);
            continue;
        }
        demand.bytes[TAKT_HOLDING_WEIGHTS] += bytes;
        uint64_t trained = graph->weights[i].trainable ? bytes : 0;
        demand.bytes[TAKT_HOLDING_GRADIENTS] += trained;
        demand.bytes[TAKT_HOLDING_OPTIMIZER] += graph->weights[i].owner == i ? 2 * trained : 0;
    }
    uint64_t input_bytes = index > 0 ? graph->layers[index - 1].output_bytes : 0;
    demand.bytes[TAKT_HOLDING_INPUTS] = input_bytes;
    demand.bytes[TAKT_HOLDING_KEPT] =
        takt_scale(layer->kept_bytes, microbatches - drops, microbatches);
    demand.working_bytes = takt_excess(peak_bytes(graph, layer, uses), layer->kept_bytes) +
                           input_bytes + layer->output_bytes;
    uint64_t update = takt_rate_cost(choice->rates.update, demand.bytes[TAKT_HOLDING_OPTIMIZER]);
    demand.time = layer->pass_cost[TAKT_FORWARD] + layer->pass_cost[TAKT_INPUT] +
                  layer->pass_cost[TAKT_WEIGHT] +
                  takt_scale(layer->rebuild_cost, drops, microbatches) +
                  takt_scale(update, 1, (uint64_t)2 * microbatches);
    return demand;
}

takt_status takt_choice_assume(takt_choice *choice, takt_recompute recompute, uint32_t swap)
{
    const takt_config *config = choice->config;
    choice->recompute = recompute;
    choice->swap = swap;
    choice->chooses_drops =
        choice->limited && recompute == TAKT_RECOMPUTE_AUTO && !config->recompute_mask;
    choice->chooses_swap =
        choice->limited && swap == TAKT_SWAP_AUTO && takt_config_may_swap(config);

    const takt_graph *graph = choice->graph;
    takt_arena *arena = choice->arena;
    uint64_t mark = arena->used;
    uint32_t *uses = TAKT_SCRATCH(arena, uint32_t, graph->tensor_count);
    uint8_t *dropped = TAKT_SCRATCH(arena, uint8_t, takt_choice_mask_bytes(choice));
    if (!uses || !dropped) {
        return takt_scratch_exhausted(arena, choice->error);
    }
    takt_choice_fix_drops(choice, dropped);
    for (uint32_t i = 0; i < graph->layer_count; i++) {
        choice->layers[i] = demand_of(choice, i, dropped, uses);
    }
    takt_arena_rewind(arena, mark);
    return TAKT_OK;
}
