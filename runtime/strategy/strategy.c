/* Turns the flags into the compiler's strategy. A search that ignores the limit goes first, and
 * nothing else is tried until one of its plans fits. So the least limit that works is the smallest
 * of those, and every larger one works too. */
#include "runtime/strategy/strategy.h"

#include "runtime/model/config.h"
#include "runtime/model/costs.h"
#include "runtime/strategy/build.h"
#include "runtime/strategy/explore.h"
#include "runtime/strategy/memory.h"
#include "runtime/strategy/propose.h"
#include "sched/planner/planner.h"
#include "sched/schedule/csv.h"
#include "sched/schedule/rebuild.h"

/* Scratch memory that --memory never denies, and that finding the figure for a refusal may take. */
#define MODEST_SCRATCH_BYTES ((uint64_t)32 << 20)

static takt_status refuse_limit(const takt_judge *judge)
{
    const takt_config *config = &judge->plan->config;
    takt_error *error = judge->choice->error;
    bool by_total = judge->total_bytes > 0;
    judge->plan->cramped = judge->cramped;
    if (judge->least_bytes >= TAKT_OVER_ARENA_LIMIT) {
        return takt_refuse_planning(judge->plan, error);
    }
    takt_refuse_limit(judge->plan, by_total, judge->least_bytes, !judge->cramped, error);
    const struct {
        bool applies;
        const char *remedy;
    } remedies[] = {
        {!takt_config_may_swap(config), "add --swap-dir"},
        {takt_config_may_swap(config) && config->swap != TAKT_SWAP_AUTO, "leave out --swap"},
        {config->recompute != TAKT_RECOMPUTE_AUTO, "leave out --recompute"},
        {!takt_order_is_open(config), "leave out --schedule"},
        {config->microbatch_size > 1, "lower --micro-batch"},
        {!by_total && config->pp < takt_most_stages(config), "raise --pp"},
        {by_total && takt_machine_ranks(config) > 1, "use fewer ranks"},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(remedies); i++) {
        if (remedies[i].applies) {
            takt_error_append(error, ", or %s", takt_named(remedies[i].remedy).text);
        }
    }
    if (judge->cramped) {
        takt_error_append(
            error, ". Some plans had no room to be tried, so a limit between the two may do");
    }
    takt_error_append(error, ". The largest rank would then hold:");
    takt_usage_append(&judge->least, error);
    return TAKT_NO_SPACE;
}

/* Planning keeps within what --memory gives a pipeline, and takes more only where nothing else
 * fits. It passes its share of --total-memory only to say what would do. */
static takt_status find_any(takt_explorer *explorer)
{
    takt_judge *judge = &explorer->judge;
    uint64_t share = takt_memory_for_planning(judge->choice->config);
    uint64_t arenas = takt_size_multiply(judge->arena_limit_bytes, judge->choice->rank_count);
    const uint64_t bounds[] = {
        takt_min(share, takt_max(arenas, MODEST_SCRATCH_BYTES)),
        share,
        judge->total_bytes ? takt_max(share, MODEST_SCRATCH_BYTES) : share,
    };
    takt_status status = TAKT_OK;
    judge->scratch_limit_bytes = bounds[0];
    for (size_t i = 0; judge->choice->limited && status == TAKT_OK && i < TAKT_COUNT_OF(bounds);
         i++) {
        if (i == 0 || (judge->cramped && !judge->best.outcome.fits &&
                       bounds[i] > judge->scratch_limit_bytes)) {
            judge->scratch_limit_bytes = bounds[i];
            status = takt_explore(explorer, TAKT_GOAL_BYTES);
        }
    }
    return status;
}

static bool needs_search(const takt_choice *choice)
{
    const takt_config *config = choice->config;
    bool open = takt_order_is_open(config);
    bool places = config->recompute == TAKT_RECOMPUTE_AUTO && config->recompute_mask;
    return choice->limited || (choice->rank_count > 1 && (open || places)) ||
           (open && config->swap & ~(uint32_t)TAKT_SWAP_AUTO);
}

static takt_status build_first(takt_explorer *explorer, takt_plan *plan, takt_error *error)
{
    takt_policy policy = takt_policy_in_memory(true);
    takt_candidate candidate = {.policy = &policy, .allowance = &explorer->judge.allowance};
    takt_judge_allow(&explorer->judge, UINT64_MAX);
    takt_status status =
        takt_propose(&explorer->choice, &explorer->first, &(takt_staging){0}, &candidate);
    plan->recompute = candidate.recompute;
    return status == TAKT_OK
               ? takt_plan_build(plan, &candidate.strategy, &explorer->choice.rates, error)
               : status;
}

static takt_status build_best(takt_explorer *explorer, takt_plan *plan, takt_error *error)
{
    const takt_best *best = &explorer->judge.best;
    takt_status status = find_any(explorer);
    if (status == TAKT_OK && (best->outcome.fits || !explorer->choice.limited)) {
        status = takt_explore(explorer, TAKT_GOAL_TIME);
    }
    if (status != TAKT_OK) {
        return status;
    }
    if (!best->outcome.fits) {
        return refuse_limit(&explorer->judge);
    }
    plan->recompute = best->recompute;
    status = takt_plan_build(plan, &best->strategy, &explorer->choice.rates, error);
    /* What the plan was judged by, so that its figure can be given as a limit. */
    plan->kept_bytes = best->outcome.kept_bytes;
    return status;
}

takt_status takt_strategy_choose(takt_plan *plan, uint64_t total_bytes, takt_error *error)
{
    takt_explorer explorer;
    takt_status status = takt_explorer_open(&explorer, plan, total_bytes, error);
    if (status != TAKT_OK) {
        return status;
    }
    return needs_search(&explorer.choice) ? build_best(&explorer, plan, error)
                                          : build_first(&explorer, plan, error);
}

uint64_t takt_strategy_scratch_bytes(const takt_config *config, const takt_graph *counts)
{
    uint32_t ranks = config->pp;
    uint32_t microbatches = config->microbatch_count;
    uint32_t chunks = (uint32_t)takt_divide_up(counts->layer_count, ranks);
    uint64_t given = config->actions ? takt_schedule_scratch_bytes(1, 1, config->action_count)
                     : config->schedule_csv ? takt_csv_scratch_bytes(config->schedule_csv_bytes)
                                            : 0;
    uint64_t tables = (uint64_t)counts->layer_count * (1024 + (uint64_t)96 * microbatches) +
                      (uint64_t)ranks * 512 + counts->tensor_count * sizeof(uint32_t) +
                      56 * TAKT_BLOCK_OVERHEAD;
    const uint64_t parts[] = {
        given,
        tables,
        takt_costs_scratch_bytes(config),
        takt_size_multiply(2, takt_schedule_scratch_bytes(ranks, chunks, microbatches)),
        takt_planner_scratch_bytes(ranks, chunks, microbatches),
        takt_rebuild_scratch_bytes(ranks, chunks, microbatches),
        takt_plan_scratch_bytes(counts, ranks, microbatches, takt_config_may_move(config)),
    };
    uint64_t bytes = 0;
    for (size_t i = 0; i < TAKT_COUNT_OF(parts); i++) {
        bytes = takt_size_add(bytes, parts[i]);
    }
    return bytes;
}
