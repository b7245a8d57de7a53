/* Turns the flags into the compiler's strategy. */
#include <string.h>

#include "runtime/compiled.h"

static const takt_rates nominal_rates = {
    .link_latency = 20000,
    .link = 200000,
    .disk_latency = 100000,
    .disk_write = 1000000,
    .disk_read = 700000,
    .sweep = 50000,
    .update = 300000,
};

static takt_status build_schedule(takt_plan *plan, takt_schedule *schedule, takt_error *error)
{
    const takt_config *config = &plan->config;
    takt_arena *arena = &plan->scratch;
    bool named = config->schedule && strcmp(config->schedule, "auto") != 0;
    plan->schedule_name = named ? config->schedule : config->chunks > 1 ? "interleaved" : "1f1b";
    if (config->actions) {
        return takt_schedule_from_actions(schedule, arena, config->actions, config->action_count,
                                          error);
    }
    if (config->schedule_csv) {
        return takt_fail(error, TAKT_INVALID, "schedule files cannot be read yet");
    }
    return takt_schedule_named(schedule, arena, plan->schedule_name, config->pp, config->chunks,
                               config->microbatch_count, error);
}

takt_status takt_strategy_choose(takt_plan *plan, takt_error *error)
{
    const takt_config *config = &plan->config;
    const takt_graph *graph = &plan->description.graph;
    takt_strategy strategy = {.swap_lead = TAKT_SWAP_LEAD};
    takt_status status = build_schedule(plan, &strategy.schedule, error);
    if (status != TAKT_OK) {
        return status;
    }
    uint32_t stages = takt_schedule_stage_count(&strategy.schedule);
    uint32_t most = config->model.max_stages ? config->model.max_stages : graph->layer_count;
    if (strategy.schedule.rank_count != config->pp ||
        strategy.schedule.microbatch_count != config->microbatch_count) {
        return takt_fail(error, TAKT_INVALID, "the schedule is for --pp %u and --microbatches %u",
                         strategy.schedule.rank_count, strategy.schedule.microbatch_count);
    }
    if (stages > most) {
        return takt_fail(error, TAKT_INVALID,
                         "%u stages are more than the model's %u layers; lower --pp or --chunks",
                         stages, most);
    }
    size_t cells = (size_t)graph->layer_count * config->microbatch_count;
    uint32_t *start = TAKT_SCRATCH(&plan->scratch, uint32_t, stages + 1);
    uint8_t *dropped = TAKT_SCRATCH(&plan->scratch, uint8_t, cells);
    if (!start || !dropped) {
        return takt_scratch_exhausted(&plan->scratch, error);
    }
    for (uint32_t stage = 1; stage < stages; stage++) {
        start[stage] = (graph->layer_count - most) / 2 + stage * most / stages;
    }
    start[stages] = graph->layer_count;
    plan->recompute =
        config->recompute == TAKT_RECOMPUTE_AUTO ? TAKT_RECOMPUTE_NONE : config->recompute;
    memset(dropped, plan->recompute != TAKT_RECOMPUTE_NONE, cells);
    strategy.stage_start = start;
    strategy.dropped = config->recompute_mask ? config->recompute_mask : dropped;
    strategy.swap_share[TAKT_PURPOSE_WEIGHTS] =
        config->swap & TAKT_SWAP_WEIGHTS ? TAKT_SWAP_ALL : 0;
    strategy.swap_share[TAKT_PURPOSE_GRADIENTS] =
        config->swap & TAKT_SWAP_GRADIENTS ? TAKT_SWAP_ALL : 0;
    strategy.swap_share[TAKT_PURPOSE_OPTIMIZER] =
        config->swap & TAKT_SWAP_OPTIMIZER ? TAKT_SWAP_ALL : 0;
    strategy.swap_share[TAKT_PURPOSE_ACTIVATIONS] =
        config->swap & TAKT_SWAP_ACTIVATIONS ? TAKT_SWAP_ALL : 0;
    return takt_plan_compile(&plan->step, graph, &strategy, &nominal_rates, &plan->scratch, error);
}

uint64_t takt_strategy_scratch_bytes(const takt_config *config, const takt_graph *counts)
{
    uint32_t chunks = (uint32_t)takt_divide_up(counts->layer_count, config->pp);
    return takt_plan_scratch_bytes(counts, config->pp, config->microbatch_count,
                                   config->swap_folders[0] != NULL) +
           takt_schedule_scratch_bytes(config->pp, chunks, config->microbatch_count);
}
