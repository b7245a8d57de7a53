/* A layer's declarations. A tensor's id is its place in its layer, from 1. */
#include "runtime/model/layer.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/model/halving.h"
#include "runtime/model/in_file.h"

/* Far beyond any machine, and small enough that sums of sizes cannot overflow. */
#define LARGEST_TENSOR_BYTES ((uint64_t)1 << 38)

static takt_tensor add_tensor(takt_layer *layer, takt_role role, uint32_t index, uint64_t bytes)
{
    if (layer->status != TAKT_OK) {
        return (takt_tensor){0};
    }
    if (bytes == 0 || bytes > LARGEST_TENSOR_BYTES) {
        TAKT_LAYER_REFUSE(
            layer,
            "a tensor would take %s, and must take from 1 B to %s; change the model's "
            "sizes, --seq or --micro-batch",
            takt_words_bytes(bytes).text, takt_words_bytes(LARGEST_TENSOR_BYTES).text);
        return (takt_tensor){0};
    }
    takt_graph *graph = &layer->out->graph;
    if (!takt_layer_has_room(layer, graph->tensor_count, layer->out->room.tensor_count)) {
        return (takt_tensor){0};
    }
    const takt_graph *model = layer->model;
    takt_layer_require_fit(
        layer, !model || (graph->tensor_count < model->tensor_count &&
                          model->tensors[graph->tensor_count].role == role &&
                          (role != TAKT_ROLE_PLANE ||
                           (model->tensors[graph->tensor_count].index == index &&
                            model->tensors[graph->tensor_count].bytes == bytes)) &&
                          takt_tensor_full_bytes(&model->tensors[graph->tensor_count]) >= bytes));
    if (graph->tensors) {
        graph->tensors[graph->tensor_count] =
            (takt_graph_tensor){.role = role, .index = index, .bytes = bytes};
    }
    graph->tensor_count++;
    return (takt_tensor){.id = ++layer->current.tensor_count};
}

static takt_tensor add_twinned(takt_layer *layer, takt_role role, uint64_t bytes, bool has_twin)
{
    takt_tensor tensor = add_tensor(layer, role, 0, bytes);
    takt_graph *graph = &layer->out->graph;
    if (has_twin && add_tensor(layer, role, 0, bytes).id && graph->tensors) {
        graph->tensors[graph->tensor_count - 1].is_twin = true;
    }
    return tensor;
}

static bool check_name(takt_layer *layer, const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/";
    size_t length = name ? strspn(name, allowed) : 0;
    if (layer->status == TAKT_OK && (length == 0 || length >= TAKT_NAME_BYTES || name[length])) {
        TAKT_LAYER_REFUSE(layer, "the name \"%.100s\" is not 1 to %d letters, digits and . _ - /",
                          name ? name : "", TAKT_NAME_BYTES - 1);
    }
    return layer->status == TAKT_OK;
}

/* Replicas share out a matrix by rows and a vector by words, padded so that all get as much. */
static uint64_t shard_bytes(const takt_weight_entry *entry, uint32_t replicas)
{
    uint64_t row_bytes = (uint64_t)entry->part.columns * takt_weight_element_bytes(entry);
    return entry->shape.dimensions == 2
               ? takt_divide_up(entry->part.rows, replicas) * row_bytes
               : takt_divide_up(row_bytes / sizeof(float), replicas) * sizeof(float);
}

/* A matrix takes the rows that hold it, as they are. */
static void keep_stored(takt_layer *layer, const takt_weight_entry *entry, uint64_t *bytes,
                        takt_stored *stored)
{
    takt_file_rows rows;
    const char *fault = takt_file_rows_of(layer->config->weight_map, entry, &rows);
    if (fault) {
        TAKT_LAYER_REFUSE(layer, "%s %s", entry->name, fault);
    } else if (entry->shape.dimensions == 2) {
        *bytes = rows.bytes;
        *stored = rows.stored;
    }
}

takt_weight takt_layer_weight(takt_layer *layer, const takt_weight_spec *spec)
{
    if (!check_name(layer, spec->name)) {
        return (takt_weight){0};
    }
    bool frozen = layer->config->lora.rank > 0 && spec->source != TAKT_WEIGHT_FROM_ADAPTER;
    takt_weight_entry entry = {
        .shape = {spec->rows > 0 ? 2 : 1, takt_max32(spec->rows, 1), spec->columns},
        .mean = spec->mean,
        .deviation = spec->deviation,
        .split = spec->split,
        .fixed = spec->fixed || frozen,
        .frozen = frozen,
        .type = (uint8_t)spec->type,
        .source = (uint8_t)spec->source,
    };
    memcpy(entry.name, spec->name, strlen(spec->name) + 1);
    entry.part =
        (takt_rectangle){.row = spec->first_row,
                         .rows = spec->row_count ? spec->row_count : entry.shape.rows,
                         .column = spec->first_column,
                         .columns = spec->column_count ? spec->column_count : spec->columns};
    if (!takt_rectangle_fits(entry.part, entry.shape)) {
        TAKT_LAYER_REFUSE(layer, "the slice of %s reaches past the tensor's end", entry.name);
    }
    if ((unsigned)spec->type > TAKT_WEIGHT_BF16 ||
        (unsigned)spec->source > TAKT_WEIGHT_FROM_ADAPTER) {
        TAKT_LAYER_REFUSE(layer, "the type or the source of %s is unknown", entry.name);
    } else if (spec->type != TAKT_WEIGHT_FP32 && (!spec->fixed || entry.part.columns % 2 != 0)) {
        TAKT_LAYER_REFUSE(
            layer, "%s is kept in bf16, so it must be fixed and have an even number of columns",
            entry.name);
    }
    takt_graph *graph = &layer->out->graph;
    uint32_t index = graph->weight_count;
    uint64_t elements = takt_rectangle_elements(entry.part);
    uint64_t bytes = takt_size_multiply(elements, takt_weight_element_bytes(&entry));
    takt_weight weight = {0};
    bool in_file = layer->config->weight_map && spec->source == TAKT_WEIGHT_FROM_MODEL &&
                   spec->type == TAKT_WEIGHT_FP32;
    if (TAKT_WITH_MODEL_FOLDERS && in_file && layer->status == TAKT_OK) {
        keep_stored(layer, &entry, &bytes, &weight.stored);
    }
    weight.value = add_tensor(layer, TAKT_ROLE_WEIGHT, index, bytes);
    weight.gradient =
        add_tensor(layer, TAKT_ROLE_GRADIENT, index, takt_size_multiply(elements, sizeof(float)));
    if (!takt_layer_has_room(layer, index, layer->out->room.weight_count)) {
        return (takt_weight){0};
    }
    bytes = in_file ? bytes : shard_bytes(&entry, graph->replicas);
    if (graph->weights) {
        graph->weights[index] = (takt_graph_weight){
            .layer = layer->index,
            .owner = index,
            .bytes = bytes,
            .trainable =
                !graph->evaluates && !entry.fixed && layer->index >= layer->config->fixed_layers,
            .decays = entry.shape.dimensions == 2,
            .in_file = in_file,
            .may_stream = in_file && entry.shape.dimensions == 2,
        };
    }
    if (layer->out->weights) {
        layer->out->weights[index] = entry;
    }
    graph->weight_count++;
    graph->tile_count = (uint32_t)takt_min(
        (uint64_t)graph->tile_count + (in_file ? 0 : takt_tile_count(bytes)), TAKT_MAX_JOBS);
    layer->current.weight_count++;
    return weight;
}

takt_flow takt_layer_input(takt_layer *layer)
{
    if (layer->status == TAKT_OK && layer->index == 0) {
        TAKT_LAYER_REFUSE(layer, "the first layer has no input; read a plane instead");
    }
    takt_flow flow = {
        .value = add_twinned(layer, TAKT_ROLE_INPUT, layer->input_bytes, layer->has_twin_input)};
    flow.gradient = add_tensor(layer, TAKT_ROLE_INPUT_GRADIENT, 0, layer->input_bytes);
    return flow;
}

takt_flow takt_layer_output(takt_layer *layer, uint64_t bytes)
{
    bool is_last = layer->index + 1 == layer->config->model.layer_count;
    if (layer->status == TAKT_OK && (is_last || layer->current.output_bytes > 0)) {
        TAKT_LAYER_REFUSE(layer, "each layer has one output, and the last has the loss instead");
    }
    layer->current.output_bytes = bytes;
    layer->current.has_twin_output = layer->twins;
    takt_flow flow = {.value = add_twinned(layer, TAKT_ROLE_OUTPUT, bytes, layer->twins)};
    flow.gradient = add_tensor(layer, TAKT_ROLE_OUTPUT_GRADIENT, 0, bytes);
    return flow;
}

takt_tensor takt_layer_buffer(takt_layer *layer, uint64_t bytes)
{
    return add_twinned(layer, TAKT_ROLE_BUFFER, bytes, layer->twins && layer->pass == TAKT_FORWARD);
}

takt_tensor takt_layer_derived(takt_layer *layer, uint64_t bytes)
{
    return add_tensor(layer, TAKT_ROLE_DERIVED, 0, bytes);
}

static takt_plane_kind plane_kind(const char *name)
{
    static const char names[TAKT_PLANE_KIND_OWN][16] = {"tokens", "targets", "loss_weights",
                                                        "positions"};
    takt_plane_kind kind = TAKT_PLANE_KIND_TOKENS;
    while (kind < TAKT_PLANE_KIND_OWN && strcmp(names[kind], name) != 0) {
        kind++;
    }
    return kind;
}

static uint64_t standard_plane_bytes(const takt_layer *layer)
{
    return (uint64_t)layer->config->sequence_length * sizeof(uint32_t);
}

takt_tensor takt_layer_plane(takt_layer *layer, const char *name, uint64_t sequence_bytes)
{
    if (!check_name(layer, name)) {
        return (takt_tensor){0};
    }
    takt_description *out = layer->out;
    uint32_t index = 0;
    while (index < out->plane_count && strcmp(out->planes[index].name, name) != 0) {
        index++;
    }
    takt_plane_entry entry = {.kind = plane_kind(name), sequence_bytes, out->graph.input_bytes};
    uint64_t expected = index < out->plane_count            ? out->planes[index].sequence_bytes
                        : entry.kind != TAKT_PLANE_KIND_OWN ? standard_plane_bytes(layer)
                                                            : sequence_bytes;
    if (index == TAKT_GRAPH_PLANES || strlen(name) >= sizeof entry.name) {
        TAKT_LAYER_REFUSE(layer, "a model has at most %d planes, with names of under %zu bytes",
                          TAKT_GRAPH_PLANES, sizeof entry.name);
    } else if (sequence_bytes != expected) {
        TAKT_LAYER_REFUSE(layer,
                          "the plane %s has %" PRIu64 " bytes for each sequence, not %" PRIu64,
                          name, expected, sequence_bytes);
    }
    uint64_t bytes = takt_size_multiply(sequence_bytes, layer->config->microbatch_size);
    takt_tensor tensor = add_tensor(layer, TAKT_ROLE_PLANE, index, bytes);
    if (layer->status == TAKT_OK && index == out->plane_count) {
        memcpy(entry.name, name, strlen(name) + 1);
        out->planes[out->plane_count++] = entry;
        out->graph.plane_offsets[index] = entry.offset;
        out->graph.input_bytes += takt_round_up(bytes, sizeof(double));
    }
    return tensor;
}

takt_tensor takt_layer_tokens(takt_layer *layer)
{
    return takt_layer_plane(layer, "tokens", standard_plane_bytes(layer));
}

takt_tensor takt_layer_targets(takt_layer *layer)
{
    return takt_layer_plane(layer, "targets", standard_plane_bytes(layer));
}

takt_tensor takt_layer_positions(takt_layer *layer)
{
    return takt_layer_plane(layer, "positions", standard_plane_bytes(layer));
}

takt_tensor takt_layer_loss_weights(takt_layer *layer)
{
    return takt_layer_plane(layer, "loss_weights", standard_plane_bytes(layer));
}

takt_tensor takt_layer_loss(takt_layer *layer)
{
    if (layer->status == TAKT_OK && layer->index + 1 != layer->config->model.layer_count) {
        TAKT_LAYER_REFUSE(layer, "only the last layer has the loss");
    }
    return add_tensor(layer, TAKT_ROLE_LOSS, 0, takt_graph_loss_bytes(&layer->out->graph));
}

takt_tensor takt_layer_constant(takt_layer *layer, const char *name, uint64_t bytes,
                                void (*fill)(const void *context, void *table, uint64_t bytes))
{
    if (!check_name(layer, name)) {
        return (takt_tensor){0};
    }
    takt_graph *graph = &layer->out->graph;
    takt_constant_entry *entries = layer->out->constants;
    uint32_t index = entries ? 0 : graph->constant_count;
    while (index < graph->constant_count && strcmp(entries[index].name, name) != 0) {
        index++;
    }
    if (!fill || (index < graph->constant_count && entries[index].bytes != bytes)) {
        TAKT_LAYER_REFUSE(layer, "the constant %s needs one size and a function to fill it", name);
    }
    if (index == graph->constant_count &&
        takt_layer_has_room(layer, index, layer->out->room.constant_count)) {
        graph->constant_count++;
        if (entries) {
            entries[index] = (takt_constant_entry){.bytes = bytes, .fill = fill};
            memcpy(entries[index].name, name, strlen(name) + 1);
        }
    }
    return add_tensor(layer, TAKT_ROLE_CONSTANT, index, bytes);
}

void takt_layer_refuse(takt_layer *layer, const char *message)
{
    if (layer->status == TAKT_OK) {
        char named[TAKT_MESSAGE_BYTES];
        TAKT_LAYER_REFUSE(layer, "%s", takt_name_settings(named, sizeof named, message));
        layer->refused = true;
    }
}

bool takt_layer_has_room(takt_layer *layer, uint32_t count, uint32_t room)
{
    if (layer->status == TAKT_OK && layer->out->graph.layers && count >= room) {
        TAKT_LAYER_REFUSE(layer, "the model said something else when it was asked before; "
                                 "describe the same in every call");
    }
    return layer->status == TAKT_OK;
}

void takt_layer_require_fit(takt_layer *layer, bool fits)
{
    if (!fits && layer->status == TAKT_OK) {
        TAKT_LAYER_REFUSE(layer,
                          "it differs from rank 0's in more than its kernels' numbers; "
                          "describe the same things on every rank, and rank 0's the largest");
    }
}
