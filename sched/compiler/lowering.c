#include "sched/compiler/lowering.h"

#include "takt_features.h"

void takt_lower_job(takt_lowering *lowering, takt_job_kind kind, uint32_t subject, uint32_t part,
                    uint64_t cost)
{
    takt_rank_plan *out = lowering->out;
    uint32_t tick = out->job_count++;
    if (out->jobs) {
        takt_job *job = &out->jobs[tick];
        *job = lowering->label;
        job->kind = (uint8_t)kind;
        job->lane = (uint8_t)takt_job_lane(kind);
        job->flags = 0;
        job->subject = subject;
        job->part = part;
        job->first_touch = out->touch_count;
        job->retire = tick;
        job->cost = cost;
    }
}

void takt_lower_flag(takt_lowering *lowering, unsigned flag)
{
    takt_rank_plan *out = lowering->out;
    if (out->jobs) {
        out->jobs[out->job_count - 1].flags |= (uint8_t)flag;
    }
}

void takt_lower_touch(takt_lowering *lowering, uint32_t buffer, uint32_t mode, uint64_t offset,
                      uint64_t bytes)
{
    takt_rank_plan *out = lowering->out;
    if (out->jobs) {
        out->touches[out->touch_count] = (takt_touch){buffer, mode, offset, bytes};
        out->jobs[out->job_count - 1].touch_count++;
    }
    out->touch_count++;
}

/* True for this share of the bytes that it is asked about, spread evenly. */
static bool spends(int64_t *credit, uint32_t share, uint64_t bytes)
{
    *credit += (int64_t)(bytes * share);
    if (*credit <= 0) {
        return false;
    }
    *credit -= (int64_t)(bytes * TAKT_SWAP_ALL);
    return true;
}

static bool chooses_swap(takt_lowering *lowering, takt_purpose purpose, uint64_t bytes)
{
    return purpose < TAKT_SWAP_KINDS && spends(&lowering->swap_credit[purpose],
                                               lowering->plan->strategy.swap_share[purpose], bytes);
}

uint32_t takt_lower_buffer(takt_lowering *lowering, uint32_t *entry, takt_purpose purpose,
                           uint64_t bytes, bool persistent)
{
    takt_rank_plan *out = lowering->out;
    if (*entry == 0) {
        *entry = ++out->buffer_count;
        if (out->buffers) {
            out->buffers[*entry - 1] = (takt_buffer){
                .bytes = bytes,
                .tag = TAKT_NONE,
                .purpose = (uint8_t)purpose,
                .persistent = persistent,
                .swaps = chooses_swap(lowering, purpose, bytes),
            };
        }
    }
    return *entry - 1;
}

uint32_t takt_lower_accumulator(takt_lowering *lowering, uint32_t *entry, takt_purpose purpose,
                                uint64_t bytes)
{
    if (*entry == 0) {
        uint32_t buffer = takt_lower_buffer(lowering, entry, purpose, bytes, false);
        takt_lower_job(lowering, TAKT_JOB_ZERO, 0, 0,
                       takt_rate_cost(lowering->plan->rates.sweep, bytes));
        takt_lower_touch(lowering, buffer, TAKT_WRITES, 0, bytes);
    }
    return *entry - 1;
}

void takt_lower_link_job(takt_lowering *lowering, takt_job_kind kind, uint32_t subject,
                         uint32_t part, uint64_t bytes)
{
    const takt_rates *rates = &lowering->plan->rates;
    takt_lower_job(lowering, kind, subject, part,
                   rates->link_latency + takt_rate_cost(rates->link, bytes));
}

void takt_lower_transfer(takt_lowering *lowering, bool sends, uint32_t peer, uint32_t stamp,
                         uint32_t buffer, uint64_t bytes)
{
    takt_lower_link_job(lowering, sends ? TAKT_JOB_SEND : TAKT_JOB_RECEIVE, peer, stamp, bytes);
    takt_lower_touch(lowering, buffer, sends ? TAKT_READS : TAKT_WRITES, 0, bytes);
}

void takt_lower_retire(takt_lowering *lowering, takt_job_kind kind, uint32_t *first)
{
    takt_rank_plan *out = lowering->out;
    for (; out->jobs && *first < out->job_count; ++*first) {
        if (out->jobs[*first].kind == kind && out->jobs[*first].action != 0) {
            out->jobs[*first].retire = out->job_count - 1;
        }
    }
}

/* Tables stream first, since a step needs few of their rows. The others are spread evenly, so that
 * each stage sheds as much, and the disk's load is even. */
takt_status takt_pass_choose_streams(takt_step_plan *plan, takt_arena *arena, takt_error *error)
{
    const takt_graph *graph = plan->graph;
    if (plan->strategy.stream_share == 0) {
        return TAKT_OK;
    }
    plan->streams = TAKT_SCRATCH(arena, bool, graph->weight_count);
    if (!plan->streams) {
        return takt_scratch_exhausted(arena, error);
    }
    int64_t credit = 0;
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        const takt_graph_weight *weight = &graph->weights[i];
        plan->streams[i] = weight->owner != i
                               ? plan->streams[weight->owner]
                               : weight->may_stream &&
                                     (weight->is_table ||
                                      spends(&credit, plan->strategy.stream_share, weight->bytes));
    }
    return TAKT_OK;
}

static uint32_t lower_from_file(takt_lowering *lowering, uint32_t *entry, uint32_t weight,
                                bool looks_up)
{
    const takt_graph *graph = lowering->graph;
    uint32_t index =
        takt_lower_buffer(lowering, entry, TAKT_PURPOSE_FROZEN, graph->weights[weight].bytes, true);
    if (lowering->out->buffers) {
        takt_buffer *buffer = &lowering->out->buffers[index];
        buffer->weight = weight + 1;
        buffer->looks_up = looks_up;
        buffer->swaps = takt_plan_streams(lowering->plan, weight);
        buffer->region =
            graph->shares_files && !buffer->swaps ? TAKT_REGION_SHARED : TAKT_REGION_MEMORY;
    }
    return index;
}

uint32_t takt_lower_rows(takt_lowering *lowering, uint32_t *entry, uint32_t weight)
{
    return lower_from_file(lowering, entry, weight, true);
}

/* The use whose value a layer reads. Away from its owner, that is a copy that arrives each step. */
static uint32_t holder_of(const takt_lowering *lowering, uint32_t weight)
{
    uint32_t owner = lowering->graph->weights[weight].owner;
    return lowering->layer_rank[lowering->graph->weights[owner].layer] == lowering->rank ? owner
                                                                                         : weight;
}

uint32_t takt_lower_value(takt_lowering *lowering, uint32_t weight)
{
    uint32_t owner = lowering->graph->weights[weight].owner;
    if (lowering->graph->weights[weight].in_file) {
        return lower_from_file(lowering, &lowering->values[owner], owner, false);
    }
    uint32_t holder = holder_of(lowering, weight);
    const takt_graph_weight *held = &lowering->graph->weights[holder];
    return takt_lower_buffer(lowering, &lowering->values[holder], TAKT_PURPOSE_WEIGHTS, held->bytes,
                             held->owner == holder);
}

takt_touch takt_lower_gradient(takt_lowering *lowering, uint32_t weight)
{
    if (lowering->graph->replicas <= 1) {
        return takt_lower_whole_gradient(lowering, weight);
    }
    uint64_t bytes = lowering->graph->weights[weight].bytes;
    return (takt_touch){takt_lower_accumulator(lowering, &lowering->gradients[weight],
                                               TAKT_PURPOSE_GRADIENTS, bytes),
                        .bytes = bytes};
}

uint32_t takt_lower_whole_value(takt_lowering *lowering, uint32_t weight)
{
    const takt_graph *graph = lowering->graph;
    uint32_t shard = takt_lower_value(lowering, weight);
    if (graph->replicas <= 1 || graph->weights[weight].in_file) {
        return shard;
    }
    uint32_t *entry = &lowering->wholes[(size_t)2 * holder_of(lowering, weight)];
    if (*entry == 0) {
        uint64_t bytes = graph->weights[weight].bytes * graph->replicas;
        uint32_t whole = takt_lower_buffer(lowering, entry, TAKT_PURPOSE_WEIGHTS, bytes, false);
        takt_lower_link_job(lowering, TAKT_JOB_GATHER, weight, 0, bytes);
        takt_lower_touch(lowering, whole, TAKT_WRITES, 0, bytes);
        takt_lower_touch(lowering, shard, TAKT_READS, 0, graph->weights[weight].bytes);
    }
    return *entry - 1;
}

takt_touch takt_lower_whole_gradient(takt_lowering *lowering, uint32_t weight)
{
    const takt_graph *graph = lowering->graph;
    uint64_t replicas = takt_max32(graph->replicas, 1);
    takt_touch whole = {.bytes = graph->weights[weight].bytes * replicas};
    uint32_t first = weight;
    while (TAKT_FOR_GPU && graph->weights[first].joins) {
        whole.offset += graph->weights[--first].bytes * replicas;
    }
    uint64_t all = whole.offset + whole.bytes;
    while (TAKT_FOR_GPU && ++weight < graph->weight_count && graph->weights[weight].joins) {
        all += graph->weights[weight].bytes * replicas;
    }
    uint32_t *entry =
        replicas > 1 ? &lowering->wholes[(size_t)2 * first + 1] : &lowering->gradients[first];
    whole.target = takt_lower_accumulator(lowering, entry, TAKT_PURPOSE_GRADIENTS, all);
    return whole;
}

uint32_t takt_lower_sums(takt_lowering *lowering)
{
    uint64_t bytes = lowering->graph->tile_count * sizeof(double) +
                     lowering->schedule->microbatch_count * takt_graph_loss_bytes(lowering->graph);
    return takt_lower_accumulator(lowering, &lowering->sums, TAKT_PURPOSE_RUNTIME, bytes);
}
