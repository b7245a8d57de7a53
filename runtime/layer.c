/* The functions of takt_layer.h. A tensor's id is its place in its layer, from 1. */
#include <string.h>

#include "board/kernel.h"
#include "runtime/describe.h"

/* Far beyond any machine, and small enough that sums of sizes cannot overflow. */
#define LARGEST_TENSOR_BYTES ((uint64_t)1 << 38)

#define REFUSE(layer, ...) ((layer)->status = takt_fail((layer)->error, TAKT_INVALID, __VA_ARGS__))

static takt_tensor add_tensor(takt_layer *layer, takt_role role, uint32_t index, uint64_t bytes)
{
    if (layer->status != TAKT_OK) {
        return (takt_tensor){0};
    }
    if (bytes == 0 || bytes > LARGEST_TENSOR_BYTES) {
        REFUSE(layer,
               "a tensor would take %s, and must take from 1 B to %s; change the model's "
               "sizes, --seq or --micro-batch",
               takt_words_bytes(bytes).text, takt_words_bytes(LARGEST_TENSOR_BYTES).text);
        return (takt_tensor){0};
    }
    takt_graph *graph = &layer->out->graph;
    if (graph->tensors) {
        graph->tensors[graph->tensor_count] =
            (takt_graph_tensor){.role = role, .index = index, .bytes = bytes};
    }
    graph->tensor_count++;
    return (takt_tensor){.id = ++layer->current.tensor_count};
}

static bool check_name(takt_layer *layer, const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/";
    size_t length = name ? strspn(name, allowed) : 0;
    if (layer->status == TAKT_OK && (length == 0 || length >= TAKT_NAME_BYTES || name[length])) {
        REFUSE(layer, "the name \"%.100s\" is not 1 to %d letters, digits and . _ - /",
               name ? name : "", TAKT_NAME_BYTES - 1);
    }
    return layer->status == TAKT_OK;
}

takt_weight takt_layer_weight(takt_layer *layer, const takt_weight_spec *spec)
{
    if (!check_name(layer, spec->name)) {
        return (takt_weight){0};
    }
    takt_weight_entry entry = {
        .shape = {spec->rows > 0 ? 2 : 1, takt_max32(spec->rows, 1), spec->columns},
        .mean = spec->mean,
        .deviation = spec->deviation,
    };
    memcpy(entry.name, spec->name, strlen(spec->name) + 1);
    entry.part = (takt_rectangle){.row = spec->first_row,
                                  .rows = spec->row_count ? spec->row_count : entry.shape.rows,
                                  .columns = spec->columns};
    if (!takt_rectangle_fits(entry.part, entry.shape)) {
        REFUSE(layer, "the slice of %s reaches past the tensor's end", entry.name);
    }
    takt_graph *graph = &layer->out->graph;
    uint32_t index = graph->weight_count;
    uint64_t bytes = takt_size_multiply(takt_rectangle_elements(entry.part), sizeof(float));
    takt_weight weight = {.value = add_tensor(layer, TAKT_ROLE_WEIGHT, index, bytes)};
    weight.gradient = add_tensor(layer, TAKT_ROLE_GRADIENT, index, bytes);
    if (layer->status != TAKT_OK) {
        return (takt_weight){0};
    }
    if (graph->weights) {
        graph->weights[index] =
            (takt_graph_weight){.layer = layer->index, .owner = index, .bytes = bytes};
        layer->out->weights[index] = entry;
    }
    graph->weight_count++;
    graph->tile_count =
        (uint32_t)takt_min((uint64_t)graph->tile_count + takt_tile_count(bytes), TAKT_MAX_JOBS);
    layer->current.weight_count++;
    return weight;
}

takt_flow takt_layer_input(takt_layer *layer)
{
    if (layer->status == TAKT_OK && layer->index == 0) {
        REFUSE(layer, "the first layer has no input; read the tokens instead");
    }
    takt_flow flow = {.value = add_tensor(layer, TAKT_ROLE_INPUT, 0, layer->input_bytes)};
    flow.gradient = add_tensor(layer, TAKT_ROLE_INPUT_GRADIENT, 0, layer->input_bytes);
    return flow;
}

takt_flow takt_layer_output(takt_layer *layer, uint64_t bytes)
{
    bool is_last = layer->index + 1 == layer->config->model.layer_count;
    if (layer->status == TAKT_OK && (is_last || layer->current.output_bytes > 0)) {
        REFUSE(layer, "each layer has one output, and the last has the loss instead");
    }
    layer->current.output_bytes = bytes;
    takt_flow flow = {.value = add_tensor(layer, TAKT_ROLE_OUTPUT, 0, bytes)};
    flow.gradient = add_tensor(layer, TAKT_ROLE_OUTPUT_GRADIENT, 0, bytes);
    return flow;
}

takt_tensor takt_layer_buffer(takt_layer *layer, uint64_t bytes)
{
    return add_tensor(layer, TAKT_ROLE_BUFFER, 0, bytes);
}

takt_tensor takt_layer_tokens(takt_layer *layer)
{
    return add_tensor(layer, TAKT_ROLE_TOKENS, 0, layer->out->graph.token_bytes);
}

takt_tensor takt_layer_targets(takt_layer *layer)
{
    return add_tensor(layer, TAKT_ROLE_TARGETS, 0, layer->out->graph.token_bytes);
}

takt_tensor takt_layer_loss(takt_layer *layer)
{
    if (layer->status == TAKT_OK && layer->index + 1 != layer->config->model.layer_count) {
        REFUSE(layer, "only the last layer has the loss");
    }
    return add_tensor(layer, TAKT_ROLE_LOSS, 0, sizeof(double));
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
        REFUSE(layer, "the constant %s needs one size and a function to fill it", name);
    }
    if (index == graph->constant_count) {
        graph->constant_count++;
        if (entries) {
            entries[index] = (takt_constant_entry){.bytes = bytes, .fill = fill};
            memcpy(entries[index].name, name, strlen(name) + 1);
        }
    }
    return add_tensor(layer, TAKT_ROLE_CONSTANT, index, bytes);
}

/* Null if a pass may do this to a tensor, else the rule that forbids it. */
static const char *broken_rule(takt_role role, unsigned pass, takt_access access)
{
    bool writes = access != TAKT_ACCESS_READ;
    switch (role) {
    case TAKT_ROLE_BUFFER:
        return NULL;
    case TAKT_ROLE_OUTPUT:
        return pass == TAKT_FORWARD ? NULL : "the output is for the forward pass only";
    case TAKT_ROLE_INPUT_GRADIENT:
        return pass == TAKT_INPUT ? NULL : "the input's gradient is for the input pass only";
    case TAKT_ROLE_OUTPUT_GRADIENT:
        return pass != TAKT_FORWARD && !writes ? NULL
                                               : "the output's gradient is for backward to read";
    case TAKT_ROLE_GRADIENT:
        return pass != TAKT_FORWARD ? NULL : "the forward pass may not touch a gradient";
    case TAKT_ROLE_LOSS:
        return pass != TAKT_WEIGHT ? NULL : "the weight pass may not touch the loss";
    default:
        return writes ? "inputs, weights, tokens and constants are read only" : NULL;
    }
}

static void add_touch(takt_layer *layer, const takt_operation *operation, unsigned operand,
                      takt_operand_use use)
{
    takt_graph *graph = &layer->out->graph;
    takt_tensor place = operation->operands[operand];
    const char *rule = NULL;
    if (place.id == 0 || place.id > layer->current.tensor_count) {
        rule = "it is no tensor of this layer";
    } else if (graph->touches) {
        uint32_t target = layer->current.first_tensor + place.id - 1;
        rule = broken_rule(graph->tensors[target].role, layer->pass, use.access);
        if (use.bytes == 0 || place.offset % sizeof(float) != 0 ||
            takt_size_add(place.offset, use.bytes) > graph->tensors[target].bytes) {
            rule = "it must lie within its tensor, at a multiple of 4 bytes";
        }
        graph->touches[graph->touch_count] =
            (takt_touch){target, (uint32_t)use.access, place.offset, use.bytes};
    }
    graph->touch_count++;
    if (rule && layer->status == TAKT_OK) {
        REFUSE(layer, "operand %u of its %s kernel is wrong: %s", operand,
               takt_kernel_name(&operation->kernel), rule);
    }
}

static_assert((int)TAKT_ACCESS_READ == TAKT_READS && (int)TAKT_ACCESS_WRITE == TAKT_WRITES &&
                  (int)TAKT_ACCESS_UPDATE == (TAKT_READS | TAKT_WRITES),
              "a kernel's access is a touch's mode");

void takt_layer_add(takt_layer *layer, takt_pass pass, const takt_operation *operation)
{
    takt_graph *graph = &layer->out->graph;
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    if (layer->status != TAKT_OK) {
        return;
    }
    if ((unsigned)pass < layer->pass || (unsigned)pass >= TAKT_PASS_COUNT) {
        REFUSE(layer, "add the forward pass first, then the input pass, then the weight pass");
        return;
    }
    if (!takt_kernel_uses(&operation->kernel, uses)) {
        REFUSE(layer, "its %s kernel has an impossible shape",
               takt_kernel_name(&operation->kernel));
        return;
    }
    if (graph->operation_count >= TAKT_MAX_JOBS) {
        REFUSE(layer, "the model has over %d operations (TAKT_MAX_JOBS)", TAKT_MAX_JOBS);
        return;
    }
    while (layer->pass < (unsigned)pass) {
        layer->current.pass_start[++layer->pass] = graph->operation_count;
    }
    uint32_t first_touch = graph->touch_count;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && layer->status == TAKT_OK; i++) {
        if (uses[i].access != TAKT_ACCESS_NONE && graph->touch_count - first_touch < i) {
            REFUSE(layer, "the operands of its %s kernel have a gap",
                   takt_kernel_name(&operation->kernel));
        } else if (uses[i].access != TAKT_ACCESS_NONE) {
            add_touch(layer, operation, i, uses[i]);
        }
    }
    if (graph->operations) {
        graph->operations[graph->operation_count] = (takt_graph_operation){
            .first_touch = first_touch,
            .touch_count = graph->touch_count - first_touch,
            .cost = takt_kernel_cost_ns(&operation->kernel, layer->config->threads),
        };
        layer->out->kernels[graph->operation_count] = operation->kernel;
    }
    graph->operation_count++;
}
