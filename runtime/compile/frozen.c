#include "runtime/compile/frozen.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/model/config.h"
#include "runtime/model/costs.h"
#include "runtime/strategy/build.h"
#include "runtime/strategy/memory.h"
#include "takt_frozen.h"

static_assert(TAKT_FROZEN_SWAP_KINDS == TAKT_SWAP_KINDS, "a share for each kind");

enum {
    MOST_LEAD = 1024
};

takt_status takt_plan_freeze(takt_plan *plan, takt_frozen *frozen, takt_error *error)
{
    const takt_strategy *strategy = &plan->step.strategy;
    uint32_t stage_count = takt_schedule_stage_count(&strategy->schedule);
    uint32_t *stage_layers = TAKT_SCRATCH(&plan->scratch, uint32_t, stage_count);
    if (!stage_layers) {
        return takt_scratch_exhausted(&plan->scratch, error);
    }
    for (uint32_t stage = 0; stage < stage_count; stage++) {
        stage_layers[stage] = strategy->stage_start[stage + 1] - strategy->stage_start[stage];
    }
    size_t cells = (size_t)plan->config.model.layer_count * plan->config.microbatch_count;
    bool drops = false;
    for (size_t cell = 0; strategy->dropped && cell < cells; cell++) {
        drops |= strategy->dropped[cell] != 0;
    }
    *frozen = (takt_frozen){
        .actions = strategy->schedule.actions,
        .action_count = takt_schedule_action_count(&strategy->schedule),
        .stage_layers = stage_layers,
        .stage_count = stage_count,
        .recompute = plan->recompute,
        .dropped = drops ? strategy->dropped : NULL,
        .dropped_count = drops ? cells : 0,
        .swap_lead = strategy->swap_lead,
        .swap_budgets = strategy->swap_budget,
        .swap_budget_count = strategy->swap_budget ? plan->config.pp : 0,
        .spill_share = strategy->spill_share,
        .spill_lead = strategy->spill_lead,
        .stream_share = strategy->stream_share,
        .stream_spill_share = strategy->stream_spill_share,
    };
    memcpy(frozen->swap_shares, strategy->swap_share, sizeof frozen->swap_shares);
    return TAKT_OK;
}

uint64_t takt_plan_scratch_used(const takt_plan *plan)
{
    /* Other memory may start elsewhere in a page, and pad its first block differently. */
    return plan->scratch.peak + TAKT_ARENA_ALIGNMENT;
}

static takt_status check_counts(const takt_config *config, const takt_schedule *schedule,
                                takt_error *error)
{
    const takt_frozen *frozen = config->frozen;
    uint64_t layers = 0;
    for (uint32_t stage = 0; stage < frozen->stage_count; stage++) {
        if (frozen->stage_layers[stage] == 0) {
            return takt_fail(error, TAKT_INVALID, "it gives stage %u no layer", stage);
        }
        layers += frozen->stage_layers[stage];
    }
    uint64_t cells = (uint64_t)config->model.layer_count * config->microbatch_count;
    const struct {
        const char *things;
        uint64_t has, wanted;
    } counts[] = {
        {"pipeline ranks", schedule->rank_count, config->pp},
        {"microbatches for a replica", schedule->microbatch_count, config->microbatch_count},
        {"stages", frozen->stage_count, takt_schedule_stage_count(schedule)},
        {"chunks", schedule->chunk_count, config->chunks ? config->chunks : schedule->chunk_count},
        {"layers, counting the embedding and the head", layers, config->model.layer_count},
        {"recompute marks", frozen->dropped ? frozen->dropped_count : cells, cells},
        {"swap budgets", frozen->swap_budgets ? frozen->swap_budget_count : config->pp, config->pp},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(counts); i++) {
        if (counts[i].has != counts[i].wanted) {
            return takt_fail(error, TAKT_INVALID, "it has %" PRIu64 " %s, and the run has %" PRIu64,
                             counts[i].has, counts[i].things, counts[i].wanted);
        }
    }
    return TAKT_OK;
}

static takt_status check_moves(const takt_config *config, takt_error *error)
{
    const takt_frozen *frozen = config->frozen;
    uint32_t share = 0;
    for (unsigned kind = 0; kind < TAKT_SWAP_KINDS; kind++) {
        share = takt_max32(share, frozen->swap_shares[kind]);
    }
    if (takt_max32(share, frozen->spill_share) > TAKT_SWAP_ALL ||
        takt_max32(frozen->stream_share, frozen->stream_spill_share) > TAKT_SWAP_ALL ||
        takt_max32(frozen->swap_lead, frozen->spill_lead) > MOST_LEAD ||
        (share && !frozen->swap_lead) || (frozen->spill_share && !frozen->spill_lead) ||
        (unsigned)frozen->recompute > TAKT_RECOMPUTE_BUBBLE) {
        return takt_fail(error, TAKT_INVALID, "a share, a lead or its mode is out of range");
    }
    if ((share && !takt_config_may_swap(config)) ||
        (frozen->spill_share && !takt_config_swap_place(config))) {
        return takt_fail(error, TAKT_INVALID, "it swaps, and there is no --swap-dir");
    }
    if (frozen->stream_share && !(TAKT_WITH_SWAP && config->weight_map)) {
        return takt_fail(error, TAKT_INVALID,
                         "it streams frozen weights, which needs --model and TAKT_WITH_SWAP");
    }
    return TAKT_OK;
}

static takt_status thaw(takt_plan *plan, takt_strategy *strategy, takt_error *error)
{
    const takt_frozen *frozen = plan->config.frozen;
    const takt_graph *graph = &plan->description.graph;
    uint32_t microbatches = plan->config.microbatch_count;
    uint32_t *start = TAKT_SCRATCH(&plan->scratch, uint32_t, frozen->stage_count + 1);
    uint8_t *dropped =
        TAKT_SCRATCH(&plan->scratch, uint8_t, (uint64_t)graph->layer_count * microbatches);
    if (!start || !dropped) {
        return takt_scratch_exhausted(&plan->scratch, error);
    }
    for (uint32_t stage = 0; stage < frozen->stage_count; stage++) {
        start[stage + 1] = start[stage] + frozen->stage_layers[stage];
    }
    for (uint64_t cell = 0; frozen->dropped && cell < frozen->dropped_count; cell++) {
        dropped[cell] = frozen->dropped[cell] && graph->layers[cell / microbatches].rebuild_cost;
    }
    strategy->stage_start = start;
    strategy->dropped = dropped;
    memcpy(strategy->swap_share, frozen->swap_shares, sizeof strategy->swap_share);
    strategy->swap_lead = frozen->swap_lead ? frozen->swap_lead : TAKT_SWAP_LEAD;
    strategy->swap_budget = frozen->swap_budgets;
    strategy->spill_share = frozen->spill_share;
    strategy->spill_lead = frozen->spill_lead;
    strategy->stream_share = frozen->stream_share;
    strategy->stream_spill_share = frozen->stream_spill_share;
    takt_recompute plain = frozen->dropped ? TAKT_RECOMPUTE_FULL : TAKT_RECOMPUTE_NONE;
    plan->recompute = frozen->recompute == TAKT_RECOMPUTE_AUTO ? plain : frozen->recompute;
    plan->schedule_name = "frozen";
    return TAKT_OK;
}

static takt_status check_limits(const takt_plan *plan, takt_error *error)
{
    takt_usage largest = takt_plan_largest_usage(plan);
    uint64_t limited = largest.device_bytes ? largest.device_bytes : largest.arena_bytes;
    uint64_t limit = plan->config.memory_limit_bytes;
    uint64_t host_limit = plan->config.host_memory_limit_bytes;
    bool over = limit && limited > limit;
    if (over || (host_limit && largest.arena_bytes > host_limit)) {
        return takt_fail(error, TAKT_INVALID, "it takes %" PRIu64 " bytes, more than %s",
                         over ? limited : largest.arena_bytes,
                         takt_named(over ? "--memory" : "--host-memory").text);
    }
    return TAKT_OK;
}

takt_status takt_frozen_compile(takt_plan *plan, takt_error *error)
{
    const takt_config *config = &plan->config;
    if (!config->frozen) {
        return takt_fail(error, TAKT_INVALID,
                         "this library has no planner (TAKT_WITH_PLANNER); write the header with "
                         "'takt plan --format header --freeze'");
    }
    takt_rates rates;
    takt_status status =
        takt_costs_apply(&plan->description, config, &plan->scratch, &rates, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_strategy strategy = {0};
    status = takt_schedule_from_actions(&strategy.schedule, &plan->scratch, config->frozen->actions,
                                        config->frozen->action_count, error);
    if (status == TAKT_OK) {
        status = check_counts(config, &strategy.schedule, error);
    }
    if (status == TAKT_OK) {
        status = check_moves(config, error);
    }
    if (status == TAKT_OK) {
        status = thaw(plan, &strategy, error);
    }
    if (status == TAKT_OK) {
        status = takt_plan_build(plan, &strategy, &rates, error);
    }
    if (status == TAKT_OK) {
        status = check_limits(plan, error);
    }
    if (status == TAKT_INVALID) {
        takt_error_prefix(error, "the frozen strategy (TAKT_FROZEN_ACTIONS) does not fit: ");
        takt_error_append(error, "; write it anew with 'takt plan --format header --freeze'");
    }
    return status;
}

uint64_t takt_frozen_scratch_bytes(const takt_config *config, const takt_graph *counts)
{
    uint32_t microbatches = config->microbatch_count;
    uint64_t own =
        takt_schedule_scratch_bytes(1, 1, config->frozen ? config->frozen->action_count : 1) +
        ((uint64_t)counts->layer_count + 1) * (microbatches + 2 * sizeof(uint32_t)) +
        4 * TAKT_BLOCK_OVERHEAD + takt_costs_scratch_bytes(config);
    return takt_size_add(own, takt_plan_scratch_bytes(counts, config->pp, microbatches,
                                                      takt_config_may_move(config)));
}
