#include "sched/lower.h"

uint32_t takt_lower_job(takt_lowering *lowering, takt_job_kind kind, uint32_t subject,
                        uint32_t part, uint64_t cost)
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
    return tick;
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

/* Picks the strategy's share of each kind's bytes, spread evenly so that the disk's load is. */
static bool chooses_swap(takt_lowering *lowering, takt_purpose purpose, uint64_t bytes)
{
    if (purpose >= TAKT_SWAP_KINDS || lowering->plan->strategy.swap_share[purpose] == 0) {
        return false;
    }
    int64_t *credit = &lowering->swap_credit[purpose];
    *credit += (int64_t)(bytes * lowering->plan->strategy.swap_share[purpose]);
    if (*credit <= 0) {
        return false;
    }
    *credit -= (int64_t)(bytes * TAKT_SWAP_ALL);
    return true;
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

void takt_lower_transfer(takt_lowering *lowering, bool sends, uint32_t peer, uint32_t stamp,
                         uint32_t buffer, uint64_t bytes)
{
    const takt_rates *rates = &lowering->plan->rates;
    takt_lower_job(lowering, sends ? TAKT_JOB_SEND : TAKT_JOB_RECEIVE, peer, stamp,
                   rates->link_latency + takt_rate_cost(rates->link, bytes));
    takt_lower_touch(lowering, buffer, sends ? TAKT_READS : TAKT_WRITES, 0, bytes);
}

uint32_t takt_lower_value(takt_lowering *lowering, uint32_t weight)
{
    const takt_graph_weight *weights = lowering->graph->weights;
    uint32_t owner = weights[weight].owner;
    /* Away from its owner, a weight is a copy that arrives in each step. */
    bool is_here = lowering->layer_rank[weights[owner].layer] == lowering->rank;
    return takt_lower_buffer(lowering, &lowering->values[is_here ? owner : weight],
                             TAKT_PURPOSE_WEIGHTS, weights[weight].bytes, is_here);
}

uint32_t takt_lower_gradient(takt_lowering *lowering, uint32_t weight)
{
    return takt_lower_accumulator(lowering, &lowering->gradients[weight], TAKT_PURPOSE_GRADIENTS,
                                  lowering->graph->weights[weight].bytes);
}

uint32_t takt_lower_sums(takt_lowering *lowering)
{
    uint64_t count = (uint64_t)lowering->graph->tile_count + lowering->schedule->microbatch_count;
    return takt_lower_accumulator(lowering, &lowering->sums, TAKT_PURPOSE_RUNTIME,
                                  count * sizeof(double));
}
