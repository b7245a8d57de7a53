#include "sched/compiler/lower_state.h"

/* Stamps of the pipeline's own transfers are numbers of actions, which stay below this. */
#define WEIGHT_STAMP 0x80000000U

static uint32_t rank_of(const takt_lowering *lowering, uint32_t weight)
{
    return lowering->layer_rank[lowering->graph->weights[weight].layer];
}

static bool owns(const takt_lowering *lowering, uint32_t weight)
{
    return lowering->graph->weights[weight].owner == weight &&
           rank_of(lowering, weight) == lowering->rank;
}

static bool trains(const takt_lowering *lowering, uint32_t weight)
{
    return owns(lowering, weight) && lowering->graph->weights[weight].trainable;
}

static void label_weight(takt_lowering *lowering, uint32_t weight)
{
    lowering->label = (takt_job){.layer = (uint16_t)lowering->graph->weights[weight].layer};
}

/* Gives the latest job one tile of one plane of a weight's state. */
static void touch_state(takt_lowering *lowering, uint32_t index, unsigned plane, uint32_t tile,
                        uint32_t mode)
{
    const takt_graph_weight *weight = &lowering->graph->weights[index];
    uint64_t bytes = takt_tile_bytes(weight->bytes, tile);
    if (plane == TAKT_STATE_VALUE) {
        takt_lower_touch(lowering, takt_lower_value(lowering, index), mode, tile * TAKT_TILE_BYTES,
                         bytes);
        return;
    }
    uint32_t *entry = &lowering->moments[(size_t)2 * (weight->first_tile + tile) + plane - 1];
    takt_lower_touch(lowering,
                     takt_lower_buffer(lowering, entry, TAKT_PURPOSE_OPTIMIZER, bytes, true), mode,
                     0, bytes);
}

/* In the order of a checkpoint's bytes: tensor by tensor, and within one, plane by plane. */
static void lower_store(takt_lowering *lowering)
{
    const takt_graph *graph = lowering->graph;
    for (uint32_t first = 0, end = 0; first < graph->weight_count; first = end) {
        for (end = first + 1; end < graph->weight_count && graph->weights[end].continues;) {
            end++;
        }
        unsigned planes = owns(lowering, first) ? takt_plan_planes(lowering->plan, first) : 0;
        for (unsigned plane = 0; plane < planes; plane++) {
            for (uint32_t index = first; index < end; index++) {
                label_weight(lowering, index);
                lowering->label.pass = (uint8_t)plane;
                for (uint32_t tile = 0; tile < takt_tile_count(graph->weights[index].bytes);
                     tile++) {
                    takt_lower_job(lowering, TAKT_JOB_STORE, index, tile, 0);
                    touch_state(lowering, index, plane, tile, TAKT_READS);
                }
            }
        }
    }
}

static void lower_share(takt_lowering *lowering, takt_job_kind kind, uint32_t buffer,
                        uint64_t bytes)
{
    takt_lower_link_job(lowering, kind, 0, 0, bytes);
    takt_lower_touch(lowering, buffer, TAKT_READS | TAKT_WRITES, 0, bytes);
}

static bool looks_up_any(const takt_lowering *lowering)
{
    bool does = false;
    for (uint32_t i = 0; lowering->plan->streams && i < lowering->graph->weight_count; i++) {
        does |= rank_of(lowering, i) == lowering->rank && takt_lower_looks_up(lowering, i);
    }
    return does;
}

static void lower_inputs(takt_lowering *lowering)
{
    uint64_t bytes = lowering->graph->input_bytes * lowering->schedule->microbatch_count;
    if (bytes == 0) {
        return;
    }
    lowering->label = (takt_job){0};
    uint32_t buffer =
        takt_lower_buffer(lowering, &lowering->inputs, TAKT_PURPOSE_INPUT, bytes, false);
    /* Which ranks read the data is not the plan's concern: all upload, and the leader's stays. */
    takt_lower_job(lowering, TAKT_JOB_UPLOAD, 0, 0, 0);
    takt_lower_touch(lowering, buffer, TAKT_WRITES, 0, bytes);
    if (lowering->schedule->rank_count > 1 || lowering->graph->has_peers) {
        lower_share(lowering, TAKT_JOB_SHARE_INPUT, buffer, bytes);
        if (looks_up_any(lowering)) {
            /* It counts as a write, so that the lookups wait for it. */
            takt_lower_job(lowering, TAKT_JOB_RECALL, 0, 0, 0);
            takt_lower_touch(lowering, buffer, TAKT_READS | TAKT_WRITES, 0, bytes);
        }
    }
}

void takt_lower_opening(takt_lowering *lowering)
{
    lower_store(lowering);
    lower_inputs(lowering);
    for (uint32_t index = 0; index < lowering->graph->weight_count; index++) {
        const takt_graph_weight *weight = &lowering->graph->weights[index];
        uint32_t from = rank_of(lowering, weight->owner);
        uint32_t to = rank_of(lowering, index);
        bool sends = from == lowering->rank;
        if (from != to && !weight->in_file && (sends || to == lowering->rank)) {
            label_weight(lowering, index);
            takt_lower_transfer(lowering, sends, sends ? to : from, WEIGHT_STAMP | index,
                                takt_lower_value(lowering, index), weight->bytes);
        }
    }
}

static void lower_norm(takt_lowering *lowering, uint32_t index)
{
    const takt_graph_weight *weight = &lowering->graph->weights[index];
    uint32_t sums = takt_lower_sums(lowering);
    takt_touch gradient = takt_lower_gradient(lowering, index);
    for (uint32_t tile = 0; tile < takt_tile_count(weight->bytes); tile++) {
        uint64_t bytes = takt_tile_bytes(weight->bytes, tile);
        takt_lower_job(lowering, TAKT_JOB_SUM_SQUARES, index, tile,
                       takt_rate_cost(lowering->plan->rates.sweep, bytes));
        takt_lower_touch(lowering, sums, TAKT_WRITES, (weight->first_tile + tile) * sizeof(double),
                         sizeof(double));
        takt_lower_touch(lowering, gradient.target, TAKT_READS,
                         gradient.offset + tile * TAKT_TILE_BYTES, bytes);
    }
}

void takt_lower_starting_layer(takt_lowering *lowering, uint32_t layer)
{
    const takt_graph *graph = lowering->graph;
    for (uint32_t next = layer; graph->replicas > 1 && next <= layer + 1; next++) {
        if (next == graph->layer_count || lowering->layer_rank[next] != lowering->rank) {
            return;
        }
        for (uint32_t i = 0; i < graph->layers[next].weight_count; i++) {
            uint32_t weight = graph->layers[next].first_weight + i;
            if (!graph->weights[weight].in_file) {
                takt_lower_whole_value(lowering, weight);
            }
        }
    }
}

static void lower_scatter(takt_lowering *lowering, uint32_t index)
{
    uint64_t bytes = lowering->graph->weights[index].bytes;
    takt_touch whole = takt_lower_whole_gradient(lowering, index);
    uint32_t shard = takt_lower_buffer(lowering, &lowering->gradients[index],
                                       TAKT_PURPOSE_GRADIENTS, bytes, false);
    takt_lower_link_job(lowering, TAKT_JOB_SCATTER, index, 0, whole.bytes);
    takt_lower_touch(lowering, shard, TAKT_WRITES, 0, bytes);
    takt_lower_touch(lowering, whole.target, TAKT_READS, whole.offset, whole.bytes);
}

/* A norm that had to wait for other ranks would hold up the backward passes behind it. */
static bool has_early_norm(const takt_lowering *lowering, uint32_t weight)
{
    return lowering->graph->replicas <= 1 && !lowering->graph->weights[weight].shared;
}

void takt_lower_finished_layer(takt_lowering *lowering, uint32_t layer)
{
    const takt_graph *graph = lowering->graph;
    takt_lower_retire(lowering, TAKT_JOB_SCATTER, &lowering->first_held_scatter);
    for (uint32_t i = 0; i < graph->layers[layer].weight_count; i++) {
        uint32_t index = graph->layers[layer].first_weight + i;
        if (graph->replicas > 1 && graph->weights[index].trainable) {
            lower_scatter(lowering, index);
        } else if (trains(lowering, index) && has_early_norm(lowering, index)) {
            lower_norm(lowering, index);
        }
    }
}

/* Adds a later use's gradient to its owner's. The order is that of the uses, on any layout. A
 * shared weight's gradient has a buffer to itself. */
static void lower_shared_gradient(takt_lowering *lowering, uint32_t index)
{
    const takt_graph_weight *weight = &lowering->graph->weights[index];
    uint32_t from = rank_of(lowering, index);
    uint32_t to = rank_of(lowering, weight->owner);
    label_weight(lowering, index);
    if (from != to && from == lowering->rank) {
        takt_lower_transfer(lowering, true, to, WEIGHT_STAMP | index,
                            takt_lower_gradient(lowering, index).target, weight->bytes);
    }
    if (to != lowering->rank) {
        return;
    }
    if (from != to) {
        uint32_t arriving = takt_lower_buffer(lowering, &lowering->gradients[index],
                                              TAKT_PURPOSE_GRADIENTS, weight->bytes, false);
        takt_lower_transfer(lowering, false, from, WEIGHT_STAMP | index, arriving, weight->bytes);
    }
    uint32_t addend = takt_lower_gradient(lowering, index).target;
    uint32_t sum = takt_lower_gradient(lowering, weight->owner).target;
    takt_lower_job(lowering, TAKT_JOB_ADD, 0, 0,
                   takt_rate_cost(lowering->plan->rates.sweep, 2 * weight->bytes));
    takt_lower_touch(lowering, sum, TAKT_WRITES, 0, weight->bytes);
    takt_lower_touch(lowering, sum, TAKT_READS, 0, weight->bytes);
    takt_lower_touch(lowering, addend, TAKT_READS, 0, weight->bytes);
}

static uint32_t lower_clip(takt_lowering *lowering)
{
    lowering->label = (takt_job){0};
    uint64_t bytes =
        ((uint64_t)lowering->graph->tile_count + lowering->schedule->microbatch_count) *
        sizeof(double);
    uint32_t sums = takt_lower_sums(lowering);
    uint32_t result = takt_lower_buffer(lowering, &lowering->result, TAKT_PURPOSE_RUNTIME,
                                        TAKT_RESULT_BYTES, false);
    /* In two stages, so that the order of the sums does not depend on the number of stages. */
    if (lowering->graph->has_peers) {
        lower_share(lowering, TAKT_JOB_STAGE_SUMS, sums, bytes);
    }
    if (lowering->schedule->rank_count > 1) {
        lower_share(lowering, TAKT_JOB_SHARE_SUMS, sums, bytes);
    }
    takt_lower_job(lowering, TAKT_JOB_CLIP, 0, 0, 0);
    takt_lower_touch(lowering, result, TAKT_WRITES, 0, TAKT_RESULT_BYTES);
    takt_lower_touch(lowering, sums, TAKT_READS, 0, bytes);
    takt_lower_job(lowering, TAKT_JOB_DOWNLOAD, 0, 0, 0);
    takt_lower_touch(lowering, result, TAKT_READS, 0, TAKT_RESULT_BYTES);
    return result;
}

static void lower_update(takt_lowering *lowering, uint32_t index, uint32_t result)
{
    uint64_t weight_bytes = lowering->graph->weights[index].bytes;
    label_weight(lowering, index);
    takt_touch gradient = takt_lower_gradient(lowering, index);
    for (uint32_t tile = 0; tile < takt_tile_count(weight_bytes); tile++) {
        uint64_t bytes = takt_tile_bytes(weight_bytes, tile);
        takt_lower_job(lowering, TAKT_JOB_UPDATE, index, tile,
                       takt_rate_cost(lowering->plan->rates.update, bytes));
        takt_lower_flag(lowering, lowering->graph->weights[index].decays ? TAKT_JOB_DECAYS : 0);
        for (unsigned plane = 0; plane < TAKT_STATE_PLANES; plane++) {
            touch_state(lowering, index, plane, tile, TAKT_READS | TAKT_WRITES);
        }
        takt_lower_touch(lowering, gradient.target, TAKT_READS,
                         gradient.offset + tile * TAKT_TILE_BYTES, bytes);
        takt_lower_touch(lowering, result, TAKT_READS, 0, TAKT_RESULT_BYTES);
    }
}

static void adopt(takt_lowering *lowering, uint32_t entry, const takt_buffer *home)
{
    if (entry > 0) {
        takt_buffer *buffer = &lowering->out->buffers[entry - 1];
        buffer->home = home;
        buffer->swaps = home->region != buffer->region;
    }
}

/* The step's store jobs say where each weight rests, unless it is from a file. */
static void find_homes(takt_lowering *lowering, const takt_rank_plan *step)
{
    for (const takt_job *job = step->jobs; job < step->jobs + step->job_count; job++) {
        if (job->kind == TAKT_JOB_STORE && job->pass == TAKT_STATE_VALUE) {
            adopt(lowering, lowering->values[job->subject],
                  &step->buffers[step->touches[job->first_touch].target]);
        }
    }
    for (const takt_buffer *home = step->buffers; home < step->buffers + step->buffer_count;
         home++) {
        if (home->region == TAKT_REGION_MEMORY && home->tag != TAKT_NONE) {
            adopt(lowering, lowering->constants[home->tag], home);
        }
        if (home->weight > 0 && home->persistent && !home->looks_up) {
            adopt(lowering, lowering->values[home->weight - 1], home);
        }
    }
}

static void lower_losses(takt_lowering *lowering)
{
    lowering->label = (takt_job){0};
    uint32_t sums = takt_lower_sums(lowering);
    takt_lower_job(lowering, TAKT_JOB_DOWNLOAD, 0, 0, 0);
    takt_lower_touch(lowering, sums, TAKT_READS, lowering->graph->tile_count * sizeof(double),
                     lowering->schedule->microbatch_count * takt_graph_loss_bytes(lowering->graph));
}

static void lower_optimizer(takt_lowering *lowering)
{
    const takt_graph *graph = lowering->graph;
    for (uint32_t index = 0; index < graph->weight_count; index++) {
        if (graph->weights[index].owner != index && graph->weights[index].trainable) {
            lower_shared_gradient(lowering, index);
        }
    }
    for (uint32_t index = 0; index < graph->weight_count; index++) {
        if (trains(lowering, index) && !has_early_norm(lowering, index)) {
            label_weight(lowering, index);
            lower_norm(lowering, index);
        }
    }
    uint32_t result = lower_clip(lowering);
    for (uint32_t index = 0; index < graph->weight_count; index++) {
        if (trains(lowering, index)) {
            lower_update(lowering, index, result);
        }
    }
}

void takt_lower_closing(takt_lowering *lowering)
{
    (lowering->graph->evaluates ? lower_losses : lower_optimizer)(lowering);
    const takt_rank_plan *step = lowering->plan->strategy.beside;
    if (step && lowering->out->buffers) {
        find_homes(lowering, &step[lowering->rank]);
    }
}
