#include "runtime/model/describe.h"

#include <string.h>

#include "arena/mix.h"
#include "arena/sort.h"
#include "board/board.h"
#include "runtime/model/config.h"
#include "runtime/model/halving.h"
#include "runtime/model/in_file.h"
#include "runtime/model/layer.h"

static bool is_alike(const takt_graph_layer *a, const takt_graph_layer *b)
{
    return memcmp(a->pass_start, b->pass_start, sizeof a->pass_start) == 0 &&
           a->tensor_count == b->tensor_count && a->output_bytes == b->output_bytes;
}

static takt_status describe_layers(takt_description *out, const takt_graph *planned,
                                   const takt_config *config, uint32_t rank, takt_error *error)
{
    const takt_model *model = &config->model;
    takt_graph *graph = &out->graph;
    takt_layout layout = takt_config_layout(config);
    graph->evaluates = planned ? planned->evaluates : config->evaluates_only;
    graph->tally_count = graph->evaluates && config->tallies ? TAKT_TALLIES : 0;
    takt_layer_info info = {
        .tally_count = graph->tally_count,
        .sequences = config->microbatch_size,
        .length = config->sequence_length,
        .step_tokens = (uint64_t)config->microbatch_size * config->sequence_length *
                       config->microbatch_count * config->dp,
        .dropout = graph->evaluates ? 0 : (float)config->recipe.dropout,
        .layout = &layout,
        .rank = rank,
        .anchors = config->anchors && !graph->evaluates,
        .adapts = config->lora.rank > 0,
        .fuses = takt_config_halves(config),
    };
    graph->replicas = layout.dp * layout.sp;
    graph->has_peers = graph->replicas * layout.tp > 1;
    graph->spares_disk = takt_config_spares_disk(config);
    graph->shares_files =
        config->weight_map && takt_layout_ranks(&layout) > 1 && !takt_board_has_device();
    takt_targets targets = {.lora = config->lora};
    takt_graph_layer before = {0};
    for (; graph->layer_count < model->layer_count; graph->layer_count++) {
        takt_layer layer = {
            .config = config,
            .layout = &layout,
            .model = planned,
            .out = out,
            .targets = &targets,
            .current = {.pass_start = {graph->operation_count},
                        .first_tensor = graph->tensor_count,
                        .first_weight = graph->weight_count},
            .index = graph->layer_count,
            .input_bytes = before.output_bytes,
            .has_twin_input = before.has_twin_output,
            .error = error,
        };
        info.index = layer.index;
        model->describe(model->context, &layer, &info);
        before = layer.current;
        if (layer.status == TAKT_OK && before.output_bytes == 0 &&
            layer.index + 1 < model->layer_count) {
            layer.status = takt_fail(error, TAKT_INVALID, "it has no output; declare one");
        }
        while (layer.pass < TAKT_PASS_COUNT) {
            layer.current.pass_start[++layer.pass] = graph->operation_count;
        }
        if (graph->evaluates) {
            /* The loss may come from the input pass, and no gradient has to be waited for. */
            layer.current.pass_start[TAKT_INPUT] = layer.current.pass_start[TAKT_WEIGHT];
        }
        takt_layer_require_fit(&layer,
                               !planned || is_alike(&layer.current, &planned->layers[layer.index]));
        if (layer.status != TAKT_OK && !layer.refused) {
            takt_error_prefix(error, "layer %u of the model: ", layer.index);
        }
        if (layer.status != TAKT_OK) {
            return layer.status;
        }
        if (graph->layers) {
            graph->layers[layer.index] = layer.current;
        }
    }
    return takt_targets_check(&targets, error);
}

takt_status takt_describe_count(takt_graph *counts, const takt_config *config, takt_error *error)
{
    takt_description description = {0};
    takt_status status = describe_layers(&description, NULL, config, 0, error);
    *counts = description.graph;
    if (status == TAKT_OK && counts->weight_count == 0) {
        return takt_fail(error, TAKT_INVALID, "the model has no weights to train; declare some");
    }
    return status;
}

takt_status takt_describe_rank(takt_description *own, const takt_graph *graph,
                               const takt_config *config, uint32_t rank, takt_error *error)
{
    takt_description tables = {.kernels = own ? own->kernels : NULL,
                               .weights = own ? own->weights : NULL};
    takt_status status = describe_layers(&tables, graph, config, rank, error);
    if (status != TAKT_OK) {
        takt_error_prefix(error, "rank %u: ", rank);
    }
    return status;
}

static bool is_same_tensor(const takt_weight_entry *a, const takt_weight_entry *b)
{
    return memcmp(&a->shape, &b->shape, sizeof a->shape) == 0 && a->fixed == b->fixed &&
           a->type == b->type && a->source == b->source;
}

/* A tensor's slices follow each other in one layer, and cover it unless it is split. */
static takt_status chain_slices(takt_description *description, takt_error *error)
{
    takt_graph *graph = &description->graph;
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        const takt_weight_entry *entry = &description->weights[i];
        uint32_t end = entry->part.row + entry->part.rows;
        bool goes_on = i + 1 < graph->weight_count &&
                       graph->weights[i + 1].layer == graph->weights[i].layer &&
                       (entry->split ? entry[1].part.row >= end : entry[1].part.row == end) &&
                       strcmp(entry[1].name, entry->name) == 0 && is_same_tensor(&entry[1], entry);
        bool has_gap = (entry->part.row > 0 && !graph->weights[i].continues) ||
                       (end < entry->shape.rows && !goes_on) ||
                       entry->part.columns < entry->shape.columns;
        if (has_gap && !entry->split) {
            return takt_fail(error, TAKT_INVALID,
                             "layer %u of the model: the slices of %s must follow each other and "
                             "cover all its rows",
                             graph->weights[i].layer, entry->name);
        }
        if (goes_on) {
            graph->weights[i + 1].continues = true;
        }
    }
    return TAKT_OK;
}

static bool is_joined(const takt_graph *graph, uint32_t weight)
{
    return graph->weights[weight].joins ||
           (weight + 1 < graph->weight_count && graph->weights[weight + 1].joins);
}

/* Makes the tensor whose slices start at `use` share those that start at `owner`. */
static takt_status share_tensor(takt_description *description, uint32_t owner, uint32_t use,
                                takt_error *error)
{
    takt_graph *graph = &description->graph;
    do {
        const takt_weight_entry *a = &description->weights[owner];
        const takt_weight_entry *b = &description->weights[use];
        if (TAKT_FOR_GPU && (is_joined(graph, owner) || is_joined(graph, use))) {
            return takt_fail(error, TAKT_INVALID,
                             "layers %u and %u of the model share %s, so neither may join it",
                             graph->weights[owner].layer, graph->weights[use].layer, a->name);
        }
        if (!is_same_tensor(a, b) || memcmp(&a->part, &b->part, sizeof a->part) != 0) {
            return takt_fail(error, TAKT_INVALID,
                             "layers %u and %u of the model share %s, but differ in its shape, "
                             "its slices or how it is kept",
                             graph->weights[owner].layer, graph->weights[use].layer, a->name);
        }
        graph->weights[use].trainable = graph->weights[owner].trainable;
        graph->weights[use++].owner = owner++;
    } while (use < graph->weight_count && graph->weights[use].continues);
    return TAKT_OK;
}

static takt_status find_shared(takt_description *description, takt_arena *scratch,
                               takt_error *error)
{
    const takt_graph *graph = &description->graph;
    const takt_weight_entry *entries = description->weights;
    uint64_t mark = scratch->used;
    takt_keyed *names = TAKT_SCRATCH(scratch, takt_keyed, (uint64_t)2 * graph->weight_count);
    if (!names) {
        return takt_scratch_exhausted(scratch, error);
    }
    uint32_t count = 0;
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        if (!graph->weights[i].continues) {
            names[count++] = (takt_keyed){takt_mix_text(0, entries[i].name), i};
        }
    }
    takt_sort(names, names + count, count);
    takt_status status = TAKT_OK;
    for (uint32_t i = 1, run = 0; status == TAKT_OK && i < count; i++) {
        run = names[i].key == names[run].key ? run : i;
        uint32_t first = run;
        while (strcmp(entries[names[first].index].name, entries[names[i].index].name) != 0) {
            first++;
        }
        if (first < i) {
            status = share_tensor(description, names[first].index, names[i].index, error);
        }
    }
    takt_arena_rewind(scratch, mark);
    return status;
}

/* Null if the layer's kernels write each of its tensors before they read it, and write all that
 * its neighbours expect; else what is missing. `written` is zeroed, one for each tensor. */
static const char *find_unwritten(const takt_graph *graph, uint32_t index, bool *written)
{
    const takt_graph_layer *layer = &graph->layers[index];
    bool output = index + 1 == graph->layer_count;
    bool input_gradient = index == 0;
    for (uint32_t i = layer->pass_start[0]; i < layer->pass_start[TAKT_PASS_COUNT]; i++) {
        const takt_touch *touches = &graph->touches[graph->operations[i].first_touch];
        for (uint32_t t = 0; t < graph->operations[i].touch_count; t++) {
            takt_role role = graph->tensors[touches[t].target].role;
            bool own = role == TAKT_ROLE_BUFFER || role == TAKT_ROLE_OUTPUT ||
                       role == TAKT_ROLE_INPUT_GRADIENT;
            if (own && touches[t].mode & TAKT_READS && !written[touches[t].target]) {
                return "a kernel reads a tensor that no kernel before it has written";
            }
            output |= role == TAKT_ROLE_OUTPUT;
            input_gradient |= role == TAKT_ROLE_INPUT_GRADIENT;
        }
        for (uint32_t t = 0; t < graph->operations[i].touch_count; t++) {
            written[touches[t].target] = true;
        }
    }
    return !output           ? "no kernel writes its output"
           : !input_gradient ? "no kernel writes its input's gradient"
                             : NULL;
}

/* Schedules interleave the two backward passes differently, so the order of such a sum would vary.
 */
static bool adds_in_both_passes(const takt_graph *graph, uint32_t index)
{
    const takt_graph_layer *layer = &graph->layers[index];
    for (uint32_t i = 0; i < layer->tensor_count; i++) {
        const takt_graph_tensor *tensor = &graph->tensors[layer->first_tensor + i];
        if (tensor->role == TAKT_ROLE_GRADIENT &&
            tensor->passes == (1 << TAKT_INPUT | 1 << TAKT_WEIGHT)) {
            return true;
        }
    }
    return false;
}

static takt_status check_writes(const takt_graph *graph, takt_arena *scratch, takt_error *error)
{
    uint64_t mark = scratch->used;
    bool *written = TAKT_SCRATCH(scratch, bool, graph->tensor_count);
    if (!written) {
        return takt_scratch_exhausted(scratch, error);
    }
    for (uint32_t index = 0; index < graph->layer_count; index++) {
        const char *fault =
            adds_in_both_passes(graph, index)
                ? "both backward passes add to one gradient; keep each gradient to one of them"
                : find_unwritten(graph, index, written);
        if (fault) {
            return takt_fail(error, TAKT_INVALID, "layer %u of the model: %s", index, fault);
        }
    }
    takt_arena_rewind(scratch, mark);
    return TAKT_OK;
}

static takt_status check_trains(const takt_graph *graph, const takt_config *config,
                                takt_error *error)
{
    bool trains = graph->evaluates;
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        trains |= graph->weights[i].trainable;
    }
    if (!trains && config->fixed_layers > 0) {
        return takt_fail(
            error, TAKT_INVALID,
            "--fixed-layers %u leaves no weight of the model's %u layers to train; use fewer",
            config->fixed_layers, graph->layer_count);
    }
    return trains ? TAKT_OK
                  : takt_fail(error, TAKT_INVALID,
                              "all of the model's weights are fixed; make some trainable");
}

static void take_tables(takt_description *description, const takt_graph *counts, takt_arena *arena)
{
    *description = (takt_description){.room = *counts};
    takt_graph *graph = &description->graph;
    graph->layers = TAKT_SCRATCH(arena, takt_graph_layer, counts->layer_count);
    graph->operations = TAKT_SCRATCH(arena, takt_graph_operation, counts->operation_count);
    graph->touches = TAKT_SCRATCH(arena, takt_touch, counts->touch_count);
    graph->tensors = TAKT_SCRATCH(arena, takt_graph_tensor, counts->tensor_count);
    graph->weights = TAKT_SCRATCH(arena, takt_graph_weight, counts->weight_count);
    description->kernels = TAKT_SCRATCH(arena, takt_kernel, counts->operation_count);
    description->weights = TAKT_SCRATCH(arena, takt_weight_entry, counts->weight_count);
    description->constants = TAKT_SCRATCH(arena, takt_constant_entry, counts->constant_count);
}

takt_status takt_describe(takt_description *description, const takt_config *config,
                          takt_arena *arena, takt_error *error)
{
    takt_graph counts;
    takt_status status = takt_describe_count(&counts, config, error);
    if (status == TAKT_OK) {
        take_tables(description, &counts, arena);
        status = takt_arena_check(arena, error);
    }
    if (status == TAKT_OK) {
        status = describe_layers(description, NULL, config, 0, error);
    }
    if (status == TAKT_OK) {
        status = chain_slices(description, error);
    }
    if (status == TAKT_OK) {
        status = find_shared(description, arena, error);
    }
    if (status == TAKT_OK) {
        status = check_trains(&description->graph, config, error);
    }
    if (takt_config_halves(config) && status == TAKT_OK) {
        takt_halve_buffers(description, config);
    }
    if (TAKT_WITH_MODEL_FOLDERS && status == TAKT_OK) {
        takt_find_lookups(description, config->microbatch_size);
    }
    if (status == TAKT_OK) {
        takt_graph_analyze(&description->graph);
        status = check_writes(&description->graph, arena, error);
    }
    return status;
}

uint64_t takt_describe_scratch_bytes(const takt_graph *counts)
{
    takt_arena measuring = takt_arena_measuring();
    takt_description description;
    take_tables(&description, counts, &measuring);
    return measuring.used + counts->tensor_count + 3 * TAKT_BLOCK_OVERHEAD +
           counts->weight_count * (2 * sizeof(takt_keyed) + sizeof(takt_weight_entry));
}
