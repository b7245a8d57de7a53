/* Lowers a rank's row of the schedule to jobs, with its transfers woven in by simulated time. */
#include <assert.h>

#include "sched/compiler/lower_state.h"

enum {
    MAX_TOUCHES = 16
};

static uint32_t *tensor_entry(const takt_lowering *lowering, uint32_t tensor)
{
    bool is_shared = lowering->graph->tensors[tensor].role == TAKT_ROLE_DERIVED;
    uint32_t layer = lowering->label.layer;
    size_t row =
        lowering->tensor_base[layer] + tensor - lowering->graph->layers[layer].first_tensor;
    return &lowering->tensors[row * lowering->schedule->microbatch_count +
                              (is_shared ? 0 : lowering->label.microbatch)];
}

typedef enum flow {
    VALUE,
    GRADIENT,
    TWIN,
    FLOWS
} flow;

static flow flow_of(const takt_graph_tensor *tensor)
{
    bool is_value = tensor->role == TAKT_ROLE_INPUT || tensor->role == TAKT_ROLE_OUTPUT;
    return tensor->is_twin ? TWIN : is_value ? VALUE : GRADIENT;
}

/* A buffer between `layer` and the one before it. */
static uint32_t flow_buffer(takt_lowering *lowering, uint32_t layer, flow which)
{
    size_t row = (size_t)FLOWS * layer + which;
    uint32_t *entry =
        &lowering->flows[row * lowering->schedule->microbatch_count + lowering->label.microbatch];
    return takt_lower_buffer(lowering, entry, TAKT_PURPOSE_ACTIVATIONS,
                             lowering->graph->layers[layer - 1].output_bytes, false);
}

static uint32_t constant_buffer(takt_lowering *lowering, const takt_graph_tensor *tensor)
{
    uint32_t buffer = takt_lower_buffer(lowering, &lowering->constants[tensor->index],
                                        TAKT_PURPOSE_INPUT, tensor->bytes, true);
    if (lowering->out->buffers) {
        lowering->out->buffers[buffer].tag = tensor->index;
    }
    return buffer;
}

/* Turns a touch of a tensor into a touch of the buffer that holds it for this microbatch. */
static takt_touch resolve(takt_lowering *lowering, takt_touch touch, bool rebuilds)
{
    const takt_graph *graph = lowering->graph;
    const takt_graph_tensor *tensor = &graph->tensors[touch.target];
    uint32_t *own = tensor_entry(lowering, touch.target);
    uint32_t layer = lowering->label.layer;
    uint64_t microbatch = lowering->label.microbatch;
    /* A rebuild must not deliver the layer's output or loss a second time. */
    takt_role role = rebuilds && tensor->role == TAKT_ROLE_OUTPUT ? TAKT_ROLE_BUFFER : tensor->role;
    switch (role) {
    case TAKT_ROLE_BUFFER:
        touch.target =
            takt_lower_buffer(lowering, own, TAKT_PURPOSE_ACTIVATIONS, tensor->bytes, false);
        if (graph->spares_disk && lowering->out->buffers) {
            lowering->out->buffers[touch.target].swaps = false;
        }
        break;
    case TAKT_ROLE_INPUT:
    case TAKT_ROLE_INPUT_GRADIENT:
        touch.target = flow_buffer(lowering, layer, flow_of(tensor));
        break;
    case TAKT_ROLE_OUTPUT:
    case TAKT_ROLE_OUTPUT_GRADIENT:
        touch.target = flow_buffer(lowering, layer + 1, flow_of(tensor));
        break;
    case TAKT_ROLE_WEIGHT:
        touch.target = takt_lower_looks_up(lowering, tensor->index)
                           ? takt_lower_rows(lowering, own, tensor->index)
                           : takt_lower_whole_value(lowering, tensor->index);
        break;
    case TAKT_ROLE_GRADIENT:
        if (graph->weights[tensor->index].trainable) {
            takt_touch whole = takt_lower_whole_gradient(lowering, tensor->index);
            touch.target = whole.target;
            touch.offset += whole.offset;
        } else {
            /* A kernel that is needed for something else may add to a fixed weight's too. */
            touch.target =
                takt_lower_accumulator(lowering, own, TAKT_PURPOSE_ACTIVATIONS, tensor->bytes);
        }
        break;
    case TAKT_ROLE_PLANE:
        touch.target = lowering->inputs - 1;
        touch.offset += microbatch * graph->input_bytes + graph->plane_offsets[tensor->index];
        break;
    case TAKT_ROLE_LOSS:
        touch.target =
            rebuilds ? takt_lower_accumulator(lowering, own, TAKT_PURPOSE_RUNTIME, tensor->bytes)
                     : takt_lower_sums(lowering);
        touch.offset += rebuilds ? 0
                                 : graph->tile_count * sizeof(double) +
                                       microbatch * takt_graph_loss_bytes(graph);
        break;
    case TAKT_ROLE_DERIVED:
        touch.target = takt_lower_buffer(lowering, own, TAKT_PURPOSE_WEIGHTS, tensor->bytes, false);
        break;
    case TAKT_ROLE_CONSTANT:
        touch.target = constant_buffer(lowering, tensor);
        break;
    }
    return touch;
}

/* A transfer goes before the first operation that ends after its data is ready: so a receive is
 * posted early, and never into bytes that a job still running at that time is using. */
static void lower_transfers_before(takt_lowering *lowering, uint64_t time)
{
    const takt_timetable *timetable = lowering->timetable;
    const takt_schedule *schedule = lowering->schedule;
    takt_job label = lowering->label;
    for (; lowering->next_transfer < timetable->transfer_start[lowering->rank + 1] &&
           timetable->transfers[lowering->next_transfer].key < time;
         lowering->next_transfer++) {
        uint32_t index = timetable->transfers[lowering->next_transfer].index;
        const takt_action *action = &schedule->actions[index];
        uint32_t consumer = takt_action_consumer(lowering->plan, action);
        uint32_t layer = lowering->plan->strategy.stage_start[takt_max32(action->stage, consumer)];
        bool sends = action->rank == lowering->rank;
        lowering->label = (takt_job){.action = (uint8_t)action->kind,
                                     .stage = (uint16_t)action->stage,
                                     .layer = (uint16_t)layer,
                                     .microbatch = (uint16_t)action->microbatch};
        uint32_t peer = sends ? schedule->stage_rank[consumer] : action->rank;
        const takt_graph_layer *before = &lowering->graph->layers[layer - 1];
        flow which = consumer < action->stage ? GRADIENT : VALUE;
        takt_lower_transfer(lowering, sends, peer, index, flow_buffer(lowering, layer, which),
                            before->output_bytes);
        if (which == VALUE && before->has_twin_output) {
            takt_lower_transfer(lowering, sends, peer, index, flow_buffer(lowering, layer, TWIN),
                                before->output_bytes);
        }
    }
    lowering->label = label;
}

static void lower_operation(takt_lowering *lowering, uint32_t index, bool rebuilds)
{
    const takt_graph_operation *operation = &lowering->graph->operations[index];
    lowering->clock += operation->once ? 0 : operation->cost;
    lower_transfers_before(lowering, lowering->clock);
    takt_touch touches[MAX_TOUCHES];
    assert(operation->touch_count <= MAX_TOUCHES);
    for (uint32_t i = 0; i < operation->touch_count; i++) {
        touches[i] =
            resolve(lowering, lowering->graph->touches[operation->first_touch + i], rebuilds);
    }
    takt_job_kind kind = operation->collective ? TAKT_JOB_COLLECTIVE : TAKT_JOB_OPERATION;
    takt_lower_job(lowering, kind, index, operation->collective, operation->cost);
    takt_lower_flag(lowering, rebuilds ? TAKT_JOB_REBUILDS : 0);
    for (uint32_t i = 0; i < operation->touch_count; i++) {
        takt_lower_touch(lowering, touches[i].target, touches[i].mode, touches[i].offset,
                         touches[i].bytes);
    }
}

/* It goes where it is first needed, and counts as the first microbatch's, which is never skipped.
 * Operations that each write a part of the tensor follow each other. */
static void lower_if_new(takt_lowering *lowering, uint32_t index)
{
    const takt_graph *graph = lowering->graph;
    const takt_touch *written = &graph->touches[graph->operations[index].first_touch];
    uint16_t microbatch = lowering->label.microbatch;
    if (written->offset == 0) {
        lowering->derives = *tensor_entry(lowering, written->target) == 0;
    }
    if (lowering->derives) {
        lowering->label.microbatch = 0;
        lower_operation(lowering, index, false);
        lowering->label.microbatch = microbatch;
    }
}

static void lower_pass(takt_lowering *lowering, uint32_t index, unsigned pass, bool rebuilds)
{
    const takt_graph_layer *layer = &lowering->graph->layers[index];
    lowering->label.layer = (uint16_t)index;
    lowering->label.pass = (uint8_t)pass;
    for (uint32_t i = 0; rebuilds && i < layer->tensor_count; i++) {
        if (lowering->graph->tensors[layer->first_tensor + i].role != TAKT_ROLE_DERIVED) {
            *tensor_entry(lowering, layer->first_tensor + i) = 0;
        }
    }
    if (pass == TAKT_FORWARD) {
        takt_lower_starting_layer(lowering, index);
    }
    for (uint32_t i = layer->pass_start[pass]; i < layer->pass_start[pass + 1]; i++) {
        const takt_graph_operation *operation = &lowering->graph->operations[i];
        if (operation->once && operation->needed) {
            lower_if_new(lowering, i);
        } else if (rebuilds ? operation->rebuilds : operation->needed) {
            lower_operation(lowering, i, rebuilds);
        }
    }
    if (pass == TAKT_WEIGHT &&
        ++lowering->weight_passes[index] == lowering->schedule->microbatch_count) {
        takt_lower_finished_layer(lowering, index);
    }
}

static void lower_action(takt_lowering *lowering, const takt_action *action)
{
    const takt_step_plan *plan = lowering->plan;
    const uint32_t *start = &plan->strategy.stage_start[action->stage];
    takt_action_kind kind = action->kind;
    bool forward = kind == TAKT_ACTION_FORWARD;
    bool input = kind == TAKT_ACTION_INPUT || kind == TAKT_ACTION_BACKWARD;
    size_t cell = (size_t)action->stage * lowering->schedule->microbatch_count + action->microbatch;
    bool rebuilds = kind == TAKT_ACTION_REBUILD || (input && !lowering->timetable->prebuilt[cell]);
    lowering->label = (takt_job){.action = (uint8_t)kind,
                                 .stage = (uint16_t)action->stage,
                                 .microbatch = (uint16_t)action->microbatch};
    for (uint32_t i = 0; i < start[1] - start[0]; i++) {
        uint32_t layer = forward ? start[0] + i : start[1] - 1 - i;
        if (forward || (rebuilds && takt_plan_drops(plan, layer, action->microbatch))) {
            lower_pass(lowering, layer, TAKT_FORWARD, !forward);
        }
        if (input) {
            lower_pass(lowering, layer, TAKT_INPUT, false);
        }
        if (kind == TAKT_ACTION_WEIGHT || kind == TAKT_ACTION_BACKWARD) {
            lower_pass(lowering, layer, TAKT_WEIGHT, false);
        }
    }
}

static bool take_maps(takt_lowering *lowering, takt_arena *arena)
{
    const takt_graph *graph = lowering->graph;
    const takt_schedule *schedule = lowering->schedule;
    lowering->layer_rank = TAKT_SCRATCH(arena, uint32_t, graph->layer_count);
    lowering->tensor_base = TAKT_SCRATCH(arena, uint32_t, graph->layer_count);
    if (!lowering->layer_rank || !lowering->tensor_base) {
        return false;
    }
    uint32_t tensor_count = 0;
    for (uint32_t layer = 0, stage = 0; layer < graph->layer_count; layer++) {
        stage += layer == lowering->plan->strategy.stage_start[stage + 1];
        lowering->layer_rank[layer] = schedule->stage_rank[stage];
        lowering->tensor_base[layer] = tensor_count;
        tensor_count +=
            schedule->stage_rank[stage] == lowering->rank ? graph->layers[layer].tensor_count : 0;
    }
    uint64_t microbatches = schedule->microbatch_count;
    lowering->weight_passes = TAKT_SCRATCH(arena, uint32_t, graph->layer_count);
    lowering->tensors = TAKT_SCRATCH(arena, uint32_t, microbatches * tensor_count);
    lowering->flows = TAKT_SCRATCH(arena, uint32_t, FLOWS * microbatches * graph->layer_count);
    lowering->values = TAKT_SCRATCH(arena, uint32_t, graph->weight_count);
    lowering->gradients = TAKT_SCRATCH(arena, uint32_t, graph->weight_count);
    lowering->wholes = TAKT_SCRATCH(arena, uint32_t, (uint64_t)2 * graph->weight_count);
    lowering->moments = TAKT_SCRATCH(arena, uint32_t, (uint64_t)2 * graph->tile_count);
    lowering->constants = TAKT_SCRATCH(arena, uint32_t, graph->constant_count);
    return arena->peak <= arena->capacity;
}

static takt_status lower_once(takt_step_plan *plan, const takt_timetable *timetable, uint32_t rank,
                              takt_arena *arena, takt_error *error)
{
    const takt_schedule *schedule = &plan->strategy.schedule;
    takt_lowering lowering = {
        .plan = plan,
        .graph = plan->graph,
        .schedule = schedule,
        .timetable = timetable,
        .rank = rank,
        .out = &plan->ranks[rank],
        .next_transfer = timetable->transfer_start[rank],
    };
    uint64_t mark = arena->used;
    if (!take_maps(&lowering, arena)) {
        return takt_scratch_exhausted(arena, error);
    }
    takt_lower_opening(&lowering);
    for (uint32_t i = schedule->row_start[rank]; i < schedule->row_start[rank + 1]; i++) {
        lowering.clock = timetable->starts[i];
        lower_action(&lowering, &schedule->actions[i]);
        /* A send may have to wait for its peer, so it keeps its bytes through the next action. */
        takt_lower_retire(&lowering, TAKT_JOB_SEND, &lowering.first_held_send);
    }
    lower_transfers_before(&lowering, UINT64_MAX);
    takt_lower_closing(&lowering);
    takt_arena_rewind(arena, mark);
    return TAKT_OK;
}

takt_status takt_pass_lower(takt_step_plan *plan, const takt_timetable *timetable, uint32_t rank,
                            takt_arena *arena, takt_error *error)
{
    takt_rank_plan *out = &plan->ranks[rank];
    takt_status status = lower_once(plan, timetable, rank, arena, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_rank_plan counted = *out;
    *out = (takt_rank_plan){0};
    out->jobs = TAKT_SCRATCH(arena, takt_job, counted.job_count);
    out->touches = TAKT_SCRATCH(arena, takt_touch, counted.touch_count);
    out->buffers = TAKT_SCRATCH(arena, takt_buffer, counted.buffer_count);
    if (!out->jobs || !out->touches || !out->buffers) {
        return takt_scratch_exhausted(arena, error);
    }
    return lower_once(plan, timetable, rank, arena, error);
}
