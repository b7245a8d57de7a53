/* A layer's kernels and collectives. */
#include <string.h>

#include "board/board.h"
#include "board/kernel.h"
#include "runtime/model/costs.h"
#include "runtime/model/halving.h"
#include "runtime/model/layer.h"

/* Null if a pass may do this to a tensor, else the rule that forbids it. */
static const char *broken_rule(takt_role role, unsigned pass, takt_access access)
{
    bool writes = access != TAKT_ACCESS_READ;
    switch (role) {
    case TAKT_ROLE_BUFFER:
    case TAKT_ROLE_DERIVED:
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
        return writes ? "inputs, weights, planes and constants are read only" : NULL;
    }
}

static_assert((int)TAKT_ACCESS_READ == TAKT_READS && (int)TAKT_ACCESS_WRITE == TAKT_WRITES &&
                  (int)TAKT_ACCESS_UPDATE == (TAKT_READS | TAKT_WRITES),
              "a kernel's access is a touch's mode");

/* A kernel or a collective on its way into the graph. */
typedef struct entry {
    const char *name;
    takt_kernel kernel;
    uint32_t collective;
    uint64_t cost;
    takt_tensor operands[TAKT_KERNEL_OPERANDS];
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
} entry;

static bool touch_fits(const takt_layer *layer, takt_touch touch, bool exactly)
{
    uint32_t index = layer->out->graph.touch_count;
    const takt_touch *planned = &layer->model->touches[index];
    return index < layer->model->touch_count && planned->target == touch.target &&
           planned->mode == touch.mode && planned->offset == touch.offset &&
           (exactly ? planned->bytes == touch.bytes : planned->bytes >= touch.bytes);
}

/* Null, or the rule that the operand breaks. */
static const char *add_touch(takt_layer *layer, entry *added, unsigned operand)
{
    takt_graph *graph = &layer->out->graph;
    takt_tensor place = added->operands[operand];
    takt_operand_use use = added->uses[operand];
    takt_touch touch = {layer->current.first_tensor + place.id - 1, (uint32_t)use.access,
                        place.offset, use.bytes};
    if (place.id == 0 || place.id > layer->current.tensor_count) {
        return "it is no tensor of this layer";
    }
    if (TAKT_FOR_GPU && layer->model) {
        takt_halve_touch(layer->model, &touch, &added->kernel, operand);
    }
    takt_layer_require_fit(layer,
                           !layer->model || touch_fits(layer, touch, added->collective != 0));
    uint32_t index = graph->touch_count++;
    if (!graph->touches || !takt_layer_has_room(layer, index, layer->out->room.touch_count)) {
        return NULL;
    }
    graph->touches[index] = touch;
    const takt_graph_tensor *tensor = &graph->tensors[touch.target];
    if (use.bytes == 0 || place.offset % sizeof(float) != 0 ||
        takt_size_add(place.offset, use.bytes) > tensor->bytes) {
        return "it must lie within its tensor, at a multiple of 4 bytes";
    }
    return broken_rule(tensor->role, layer->pass, use.access);
}

static void enter_pass(takt_layer *layer, takt_pass pass)
{
    uint32_t operation_count = layer->out->graph.operation_count;
    if ((unsigned)pass < layer->pass || (unsigned)pass >= TAKT_PASS_COUNT) {
        TAKT_LAYER_REFUSE(layer,
                          "add the forward pass first, then the input pass, then the weight pass");
    } else if (operation_count >= TAKT_MAX_JOBS) {
        TAKT_LAYER_REFUSE(layer, "the model has over %d operations (TAKT_MAX_JOBS)", TAKT_MAX_JOBS);
    }
    while (layer->status == TAKT_OK && layer->pass < (unsigned)pass) {
        layer->current.pass_start[++layer->pass] = operation_count;
    }
}

static void add_entry(takt_layer *layer, takt_pass pass, entry *added)
{
    takt_graph *graph = &layer->out->graph;
    enter_pass(layer, pass);
    takt_graph_operation operation = {
        .first_touch = graph->touch_count, .cost = added->cost, .collective = added->collective};
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && layer->status == TAKT_OK; i++) {
        if (added->uses[i].access == TAKT_ACCESS_NONE) {
            continue;
        }
        const char *rule =
            operation.touch_count++ < i ? "there is a gap before it" : add_touch(layer, added, i);
        if (rule) {
            TAKT_LAYER_REFUSE(layer, "operand %u of its %s%s is wrong: %s", i, added->name,
                              added->collective ? "" : " kernel", rule);
        }
    }
    const takt_graph *model = layer->model;
    uint32_t index = graph->operation_count;
    takt_layer_require_fit(
        layer, !model || (index < model->operation_count &&
                          model->operations[index].touch_count == operation.touch_count &&
                          model->operations[index].collective == operation.collective));
    if (!takt_layer_has_room(layer, index, layer->out->room.operation_count)) {
        return;
    }
    if (graph->operations) {
        graph->operations[index] = operation;
    }
    if (layer->out->kernels) {
        layer->out->kernels[index] = added->kernel;
    }
    graph->operation_count++;
}

void takt_layer_count_rows(takt_layer *layer, takt_tensor count, uint32_t first_row)
{
    layer->count = count;
    layer->first_row = first_row;
}

/* Twins are left out, since they are not known while operations are only counted. */
static void note_writes(takt_layer *layer, const entry *added)
{
    if (!TAKT_WITH_INT16) {
        return;
    }
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (added->uses[i].access > TAKT_ACCESS_READ) {
            takt_copies_forget(&layer->copies, added->operands[i].id);
        }
    }
    takt_copies_note_recipe(&layer->copies, &added->kernel, added->operands);
    if (added->kernel.kind == TAKT_KERNEL_ATTENTION) {
        layer->attended = added->operands[0].id;
    }
}

static void add_twin(takt_layer *layer, takt_pass pass, entry added)
{
    if (takt_layer_find_twins(layer, pass, added.uses, added.operands)) {
        add_entry(layer, pass, &added);
    }
}

/* It is of no use once the layer is refused. */
static entry kernel_entry(takt_layer *layer, const takt_operation *operation)
{
    entry added = {.name = takt_kernel_name(&operation->kernel), .kernel = operation->kernel};
    memcpy(added.operands, operation->operands, sizeof added.operands);
    /* A product that cannot be counted is refused below. */
    added.kernel.counted = layer->count.id != 0 && (added.kernel.kind == TAKT_KERNEL_MATMUL ||
                                                    takt_kernel_can_count(&added.kernel));
    if (added.kernel.counted) {
        added.kernel.first_row = layer->first_row;
        added.operands[takt_kernel_count_operand(&added.kernel)] = layer->count;
    }
    added.kernel.dtype = layer->keeps_fp32 ? TAKT_DTYPE_FP32 : layer->config->dtype;
    added.kernel.halves = 0;
    if (added.kernel.kind == TAKT_KERNEL_DROPOUT && layer->out->graph.evaluates) {
        added.kernel.dropout.probability = 0; /* a model may have one of its own */
    }
    if (layer->status != TAKT_OK) {
        return added;
    }
    if (!takt_kernel_uses(&added.kernel, added.uses)) {
        TAKT_LAYER_REFUSE(layer, "its %s kernel has an impossible shape", added.name);
    } else if (!takt_board_has_kernel(&added.kernel)) {
        TAKT_LAYER_REFUSE(layer,
                          "this board lacks its kernel %s; use other kernels of takt_kernel.h, or "
                          "BOARD=host, which has all and runs custom ones",
                          added.name);
    } else {
        added.cost = takt_board_cost_ns(&added.kernel, layer->config->threads);
    }
    return added;
}

void takt_layer_add_pair(takt_layer *layer, takt_pass pass, const takt_operation *own,
                         const takt_operation *frozen)
{
    entry added = kernel_entry(layer, own);
    if (layer->status == TAKT_OK) {
        add_entry(layer, pass, &added);
        note_writes(layer, &added);
    }
    if (layer->twins && frozen) {
        add_twin(layer, pass, kernel_entry(layer, frozen));
    }
}

void takt_layer_add(takt_layer *layer, takt_pass pass, const takt_operation *operation)
{
    takt_layer_add_pair(layer, pass, operation, operation);
}

/* Null, or why the collective cannot be. */
static const char *judge_collective(const takt_layout *layout, const takt_collective *collective)
{
    takt_group_kind group = collective->group;
    takt_collective_kind kind = collective->kind;
    if (kind < TAKT_COLLECTIVE_ALL_REDUCE || kind > TAKT_COLLECTIVE_ALL_TO_ALL ||
        takt_layout_group(layout, 0, group, NULL).size == 0) {
        return "its kind or its group is unknown";
    }
    bool spans_stages =
        group == TAKT_GROUP_WORLD || group == TAKT_GROUP_PIPELINE ||
        (group == TAKT_GROUP_INPUT && layout->sp * layout->tp % layout->sync_input != 0);
    if (spans_stages && layout->pp > 1) {
        return "its group has ranks that run other layers; use --pp 1";
    }
    bool resizes = kind == TAKT_COLLECTIVE_REDUCE_SCATTER || kind == TAKT_COLLECTIVE_ALL_GATHER;
    if (resizes && group == TAKT_GROUP_SEQUENCE && layout->sp_ranks < takt_layout_ranks(layout)) {
        return "it means nothing on ranks that --sp-ranks leaves out";
    }
    if (collective->bytes % sizeof(float) != 0 || collective->source.id == collective->target.id) {
        return "it needs a multiple of 4 bytes, and a source that is not its target";
    }
    return NULL;
}

void takt_layer_communicate(takt_layer *layer, takt_pass pass, const takt_collective *collective)
{
    const char *fault = judge_collective(layer->layout, collective);
    if (layer->status == TAKT_OK && fault) {
        TAKT_LAYER_REFUSE(layer, "a collective is wrong: %s", takt_named(fault).text);
    }
    if (layer->status != TAKT_OK) {
        return;
    }
    takt_collective_kind kind = collective->kind;
    uint64_t part = collective->bytes;
    uint64_t all =
        takt_size_multiply(part, takt_layout_group(layer->layout, 0, collective->group, NULL).size);
    entry added = {
        .name = "collective",
        .collective = takt_collective_number(kind, collective->group),
        .operands = {collective->target, collective->source},
        .uses = {{TAKT_ACCESS_UPDATE, part}},
    };
    if (kind != TAKT_COLLECTIVE_ALL_REDUCE && kind != TAKT_COLLECTIVE_BROADCAST) {
        added.uses[0] = (takt_operand_use){TAKT_ACCESS_WRITE,
                                           kind == TAKT_COLLECTIVE_REDUCE_SCATTER ? part : all};
        added.uses[1] =
            (takt_operand_use){TAKT_ACCESS_READ, kind == TAKT_COLLECTIVE_ALL_GATHER ? part : all};
    }
    uint64_t bytes_per_ns = (1 << 20) / takt_rate_nominal_ns(TAKT_RATE_LINK);
    added.cost = takt_rate_nominal_ns(TAKT_RATE_LINK_LATENCY) +
                 takt_max(added.uses[0].bytes, added.uses[1].bytes) / bytes_per_ns;
    add_entry(layer, pass, &added);
    note_writes(layer, &added);
    add_twin(layer, pass, added);
}
