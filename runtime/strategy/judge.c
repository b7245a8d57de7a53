#include "runtime/strategy/judge.h"

#include <string.h>

#include "arena/mix.h"
#include "runtime/strategy/build.h"
#include "runtime/strategy/memory.h"
#include "runtime/strategy/propose.h"

enum {
    SLACK_DIVISOR = 32,
    REACH_DIVISOR = 3,
    BYTES_PER_JOB = 256, /* of scratch memory, roughly */
    /* Once so many jobs have been packed, a plan is packed only if it may gain this part. */
    PACKING_LIMIT = 600000,
    GAIN_DIVISOR = 32
};

void takt_judge_reserve(takt_judge *judge, takt_plan *plan, const takt_choice *choice,
                        uint64_t total_bytes)
{
    uint64_t limit = plan->config.memory_limit_bytes ? plan->config.memory_limit_bytes : UINT64_MAX;
    *judge = (takt_judge){.plan = plan,
                          .choice = choice,
                          .arena_limit_bytes = limit,
                          .total_bytes = total_bytes,
                          .allowance.limit_bytes = limit,
                          .least_bytes = UINT64_MAX};
    takt_best_reserve(&judge->best, choice);
    judge->split = TAKT_SCRATCH(choice->arena, uint32_t, choice->graph->layer_count + 1);
    uint64_t **columns[] = {&judge->allowance.room, &judge->allowance.budget, &judge->arena_bytes,
                            &judge->unpacked_bytes, &judge->live_bytes};
    for (size_t i = 0; i < TAKT_COUNT_OF(columns); i++) {
        *columns[i] = TAKT_SCRATCH(choice->arena, uint64_t, choice->rank_count);
    }
}

void takt_judge_begin(takt_judge *judge)
{
    judge->tried.count = 0;
    /* To spare the disk, a plan may also win from another choice by writing less. */
    if (!judge->choice->graph->spares_disk || !judge->best.outcome.fits) {
        takt_best_begin(&judge->best);
    }
}

void takt_judge_allow(takt_judge *judge, uint64_t bytes)
{
    for (uint32_t rank = 0; rank < judge->choice->rank_count; rank++) {
        judge->allowance.room[rank] = judge->allowance.budget[rank] = bytes;
    }
}

static uint64_t hash_of(const takt_choice *choice, const takt_strategy *strategy)
{
    const takt_schedule *schedule = &strategy->schedule;
    uint64_t hash = takt_mix_at(takt_schedule_hash(schedule), strategy->swap_lead);
    for (uint32_t stage = 0; stage < takt_schedule_stage_count(schedule); stage++) {
        hash = takt_mix_at(hash, strategy->stage_start[stage]);
    }
    for (size_t cell = 0; cell < takt_choice_mask_bytes(choice); cell++) {
        hash = takt_mix_at(hash, strategy->dropped[cell]);
    }
    for (unsigned kind = 0; kind < TAKT_SWAP_KINDS; kind++) {
        hash = takt_mix_at(hash, strategy->swap_share[kind]);
    }
    hash = strategy->stream_share ? takt_mix_at(hash, strategy->stream_share) : hash;
    for (uint32_t rank = 0; strategy->swap_budget && rank < schedule->rank_count; rank++) {
        hash = takt_mix_at(hash, strategy->swap_budget[rank]);
    }
    return hash;
}

static bool set_has(const takt_strategy_set *set, uint64_t hash)
{
    for (uint32_t i = 0; i < set->count; i++) {
        if (set->hashes[i] == hash) {
            return true;
        }
    }
    return false;
}

static void set_add(takt_strategy_set *set, uint64_t hash)
{
    if (set->count < TAKT_COUNT_OF(set->hashes)) {
        set->hashes[set->count++] = hash;
    }
}

/* The largest arena with which the machine would be full, if only arenas above it changed. After
 * an overflow it falls each time, since the fullest rank may have nothing left to shed. */
static uint64_t level_of(const takt_judge *judge, uint64_t largest, takt_memory memory)
{
    uint64_t total = judge->total_bytes;
    if (memory.running_bytes <= total) {
        return largest + (total - memory.running_bytes) / memory.rank_count;
    }
    uint64_t low = 0;
    for (uint64_t high = largest; high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        *(takt_memory_of(judge->plan, middle).running_bytes <= total ? &low : &high) = middle;
    }
    uint64_t excess = (memory.running_bytes - total) / memory.rank_count;
    return takt_min(low, takt_excess(judge->allowance.limit_bytes, excess));
}

/* Sets all but the times. Returns the largest rank's usage. */
static takt_usage measure(takt_judge *judge, takt_outcome *outcome)
{
    takt_plan *plan = judge->plan;
    takt_usage largest = {0};
    outcome->jobs = outcome->written_bytes = 0;
    for (uint32_t rank = 0; rank < judge->choice->rank_count; rank++) {
        const takt_rank_plan *own = &plan->step.ranks[rank];
        takt_usage usage = {0};
        if (judge->choice->limited) {
            takt_plan_limited_usage(plan, rank, &usage);
        }
        takt_memory_note(plan, rank, &usage);
        /* The frozen weights that a rank reads count as its own, wherever they lie. */
        usage.arena_bytes += usage.shared_frozen_bytes;
        usage.purpose_bytes[TAKT_PURPOSE_FROZEN] += usage.shared_frozen_bytes;
        judge->arena_bytes[rank] = usage.arena_bytes;
        judge->live_bytes[rank] =
            takt_min(own->live_peak_bytes + usage.shared_frozen_bytes, usage.arena_bytes);
        outcome->jobs += own->job_count;
        outcome->written_bytes += own->swap_written_bytes;
        largest = usage.arena_bytes > largest.arena_bytes ? usage : largest;
    }
    uint64_t limit = judge->arena_limit_bytes;
    outcome->bytes = largest.arena_bytes;
    outcome->fits = outcome->bytes <= limit;
    outcome->has_slack = outcome->bytes < limit - limit / SLACK_DIVISOR;
    outcome->kept_bytes = plan->kept_bytes = plan->scratch.used;
    if (judge->total_bytes) {
        uint64_t total = judge->total_bytes;
        takt_memory memory = takt_memory_of(plan, UINT64_MAX);
        judge->allowance.limit_bytes =
            takt_min(limit, level_of(judge, largest.arena_bytes, memory));
        outcome->bytes =
            outcome->fits ? memory.total_bytes : TAKT_OVER_ARENA_LIMIT + outcome->bytes;
        outcome->fits = outcome->bytes <= total;
        outcome->has_slack &= memory.running_bytes < total - total / SLACK_DIVISOR;
    }
    return largest;
}

static bool is_worth_packing(const takt_judge *judge, takt_outcome bound)
{
    if (judge->packed_jobs > PACKING_LIMIT) {
        bound.bytes += bound.bytes / GAIN_DIVISOR;
        bound.makespan += bound.makespan / GAIN_DIVISOR;
    }
    return judge->goal == TAKT_GOAL_BYTES ? bound.bytes < judge->least_bytes
                                          : bound.fits && takt_best_prefers(&judge->best, &bound);
}

static void report_progress(const takt_judge *judge)
{
    /* Of the search for bytes, a run usually needs only the start. */
    takt_plan_progress(judge->plan,
                       judge->goal == TAKT_GOAL_TIME ? "planning" : "fitting the limit",
                       judge->progress_done, judge->progress_total);
}

static takt_status lower(takt_judge *judge, const takt_candidate *candidate, takt_outcome *outcome)
{
    takt_plan *plan = judge->plan;
    const takt_choice *choice = judge->choice;
    takt_status status = takt_plan_begin(&plan->step, choice->graph, &candidate->strategy,
                                         &choice->rates, choice->arena, choice->error);
    for (uint32_t rank = 0; status == TAKT_OK && rank < choice->rank_count; rank++) {
        report_progress(judge);
        status = takt_plan_lower(&plan->step, rank, choice->arena, choice->error);
    }
    if (status == TAKT_OK && judge->goal == TAKT_GOAL_TIME) {
        status = takt_plan_bound(&plan->step, choice->arena, choice->error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    /* The other programs are compiled only beside a packed step. */
    uint32_t program_count = plan->program_count;
    plan->program_count = 1;
    *outcome = (takt_outcome){.drops = candidate->recompute != TAKT_RECOMPUTE_NONE};
    (void)measure(judge, outcome);
    plan->program_count = program_count;
    outcome->makespan = outcome->unpacked_time = plan->step.makespan;
    outcome->unpacked_bytes = outcome->bytes;
    memcpy(judge->unpacked_bytes, judge->arena_bytes, choice->rank_count * sizeof(uint64_t));
    memcpy(judge->split, candidate->stage_start,
           (takt_schedule_stage_count(&candidate->strategy.schedule) + 1) * sizeof(uint32_t));
    /* Swap takes as long as lowering. */
    judge->work += outcome->jobs << (outcome->written_bytes > 0 || plan->step.streams);
    return TAKT_OK;
}

static takt_status pack(takt_judge *judge, const takt_candidate *candidate, takt_outcome *outcome)
{
    takt_plan *plan = judge->plan;
    const takt_choice *choice = judge->choice;
    takt_status status = TAKT_OK;
    for (uint32_t rank = 0; status == TAKT_OK && rank < choice->rank_count; rank++) {
        report_progress(judge);
        status = takt_plan_place(&plan->step, rank, choice->arena, choice->error);
    }
    status = status == TAKT_OK ? takt_plan_complete(plan, choice->error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    takt_usage largest = measure(judge, outcome);
    outcome->makespan = plan->step.makespan;
    judge->packed_jobs += outcome->jobs;
    if (judge->goal == TAKT_GOAL_BYTES && outcome->bytes < judge->least_bytes) {
        judge->least_bytes = outcome->bytes;
        judge->least = largest;
    }
    if (outcome->fits) {
        takt_best_offer(&judge->best, choice, candidate, outcome);
    }
    return TAKT_OK;
}

static takt_status run(takt_judge *judge, const takt_order *order, const takt_policy *policy,
                       takt_staging *staging, bool only_measures, takt_outcome *outcome)
{
    takt_candidate candidate = {.policy = policy, .allowance = &judge->allowance};
    takt_status status = takt_propose(judge->choice, order, staging, &candidate);
    judge->work += candidate.work;
    /* No limit is refused on an estimate. */
    bool steers = judge->goal == TAKT_GOAL_TIME && judge->allowance.room[0] != UINT64_MAX;
    if (status != TAKT_OK || (candidate.hopeless && steers)) {
        return status;
    }
    uint64_t hash = hash_of(judge->choice, &candidate.strategy);
    if (set_has(&judge->tried, hash)) {
        return TAKT_OK;
    }
    set_add(&judge->tried, hash);
    uint64_t limit_bytes = judge->allowance.limit_bytes;
    status = lower(judge, &candidate, outcome);
    if (status != TAKT_OK) {
        return status;
    }
    if (only_measures || set_has(&judge->packed, hash) || !is_worth_packing(judge, *outcome)) {
        outcome->fits &= judge->goal == TAKT_GOAL_TIME;
        return TAKT_OK;
    }
    judge->allowance.limit_bytes = limit_bytes;
    status = pack(judge, &candidate, outcome);
    if (status == TAKT_OK && (outcome->fits || judge->goal == TAKT_GOAL_BYTES)) {
        set_add(&judge->packed, hash);
    }
    return status;
}

takt_status takt_judge_try(takt_judge *judge, const takt_order *order, const takt_policy *policy,
                           takt_staging *staging, bool only_measures, takt_outcome *outcome)
{
    takt_arena *arena = &judge->plan->scratch;
    uint64_t mark = arena->used;
    uint64_t peak = arena->peak;
    /* A plan is judged by the scratch memory that it takes itself. */
    arena->peak = mark;
    takt_scratch_confine(judge->plan, judge->scratch_limit_bytes);
    *outcome = (takt_outcome){.skipped = true};
    takt_status status = run(judge, order, policy, staging, only_measures, outcome);
    if (status == TAKT_NO_SPACE && arena->peak > judge->scratch_limit_bytes) {
        *outcome = (takt_outcome){.skipped = true};
        arena->peak = judge->scratch_limit_bytes;
        judge->cramped = true;
        judge->work += judge->scratch_limit_bytes / BYTES_PER_JOB;
        status = TAKT_OK;
    }
    takt_scratch_confine(judge->plan, UINT64_MAX);
    arena->peak = takt_max(arena->peak, peak);
    takt_arena_rewind(arena, mark);
    return status;
}

bool takt_judge_is_within_reach(const takt_judge *judge, uint64_t bytes)
{
    uint64_t goal = judge->goal == TAKT_GOAL_BYTES ? judge->least_bytes
                    : judge->total_bytes           ? judge->total_bytes
                                                   : judge->arena_limit_bytes;
    if (judge->goal == TAKT_GOAL_TIME && bytes >= TAKT_OVER_ARENA_LIMIT) {
        bytes -= TAKT_OVER_ARENA_LIMIT;
        goal = judge->arena_limit_bytes;
    }
    return takt_excess(bytes, goal) <= goal / REACH_DIVISOR;
}
