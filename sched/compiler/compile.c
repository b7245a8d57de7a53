#include "sched/compiler/compile.h"

#include "arena/packer.h"
#include "sched/compiler/hazards.h"
#include "sched/compiler/passes.h"
#include "takt_features.h"

/* Sets every job's events from what it reads and writes. */
static takt_status derive_events(takt_rank_plan *rank, takt_arena *scratch, takt_error *error)
{
    uint64_t mark = scratch->used;
    uint8_t *awaited = TAKT_SCRATCH(scratch, uint8_t, (uint64_t)rank->job_count + 1);
    takt_hazards hazards;
    if (!awaited || !takt_hazards_begin(&hazards, rank, scratch)) {
        return takt_scratch_exhausted(scratch, error);
    }
    uint32_t known[TAKT_LANE_COUNT][TAKT_LANE_COUNT] = {{0}};
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        takt_job *job = &rank->jobs[tick];
        takt_hazards_next(&hazards, job, job->after);
        for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
            if (job->after[lane] > known[job->lane][lane]) {
                known[job->lane][lane] = job->after[lane];
                awaited[job->after[lane]] |= (uint8_t)(1U << lane);
            } else {
                job->after[lane] = 0;
            }
        }
    }
    uint32_t counts[TAKT_LANE_COUNT] = {0};
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        takt_job *job = &rank->jobs[tick];
        if (awaited[++counts[job->lane]] >> job->lane & 1) {
            job->flags |= TAKT_JOB_SIGNALS;
        }
    }
    takt_arena_rewind(scratch, mark);
    return TAKT_OK;
}

/* A buffer's latest read or write. */
typedef struct use {
    uint32_t touch;
    uint32_t number; /* of its job on the lane, from 1; 0 for none */
    uint8_t lane;
} use;

/* Sets those events that no placement can spare: within one buffer, on its latest read and write.
 */
static takt_status sketch_events(takt_rank_plan *rank, takt_arena *scratch, takt_error *error)
{
    uint64_t mark = scratch->used;
    use *uses = TAKT_SCRATCH(scratch, use, (uint64_t)2 * rank->buffer_count);
    if (!uses) {
        return takt_scratch_exhausted(scratch, error);
    }
    uint32_t counts[TAKT_LANE_COUNT] = {0};
    for (takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
        counts[job->lane]++;
        for (uint32_t i = job->first_touch; i < job->first_touch + job->touch_count; i++) {
            const takt_touch *touch = &rank->touches[i];
            bool writes = touch->mode & TAKT_WRITES;
            use *latest = &uses[(size_t)2 * touch->target];
            for (const use *other = &latest[!writes]; other < latest + 2; other++) {
                if (other->lane != job->lane &&
                    takt_touches_overlap(touch, &rank->touches[other->touch])) {
                    job->after[other->lane] = takt_max32(job->after[other->lane], other->number);
                }
            }
            latest[writes] = (use){i, counts[job->lane], job->lane};
        }
    }
    takt_arena_rewind(scratch, mark);
    return TAKT_OK;
}

takt_status takt_plan_begin(takt_step_plan *plan, const takt_graph *graph,
                            const takt_strategy *strategy, const takt_rates *rates,
                            takt_arena *arena, takt_error *error)
{
    *plan = (takt_step_plan){.graph = graph, .strategy = *strategy, .rates = *rates};
    plan->ranks = TAKT_SCRATCH(arena, takt_rank_plan, strategy->schedule.rank_count);
    plan->timetable = TAKT_SCRATCH(arena, takt_timetable, 1);
    if (!plan->ranks || !plan->timetable) {
        return takt_scratch_exhausted(arena, error);
    }
    takt_status status = takt_pass_choose_streams(plan, arena, error);
    return status == TAKT_OK ? takt_timetable_build(plan->timetable, plan, arena, error) : status;
}

takt_status takt_plan_lower(takt_step_plan *plan, uint32_t index, takt_arena *arena,
                            takt_error *error)
{
    takt_rank_plan *rank = &plan->ranks[index];
    takt_status status = takt_pass_lower(plan, plan->timetable, index, arena, error);
    if (TAKT_WITH_SWAP && status == TAKT_OK) {
        status = plan->rates.copy ? takt_pass_offload(plan, rank, arena, error)
                                  : takt_pass_swap(plan, rank, arena, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    if (TAKT_WITH_EVALUATION && plan->strategy.beside) {
        takt_pass_share(rank, &plan->strategy.beside[index]);
    }
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        rank->lane_job_counts[rank->jobs[tick].lane]++;
    }
    rank->ends = TAKT_SCRATCH(arena, uint64_t, rank->job_count);
    if (!rank->ends) {
        return takt_scratch_exhausted(arena, error);
    }
    return takt_pass_lifetimes(rank, arena, error);
}

takt_status takt_plan_place(takt_step_plan *plan, uint32_t index, takt_arena *scratch,
                            takt_error *error)
{
    /* Many candidate plans are packed for every rank, so long pipelines pack more quickly. */
    uint32_t rank_count = plan->strategy.schedule.rank_count;
    uint32_t parts = takt_max32(1, rank_count * rank_count / 8);
    return takt_pass_place(&plan->ranks[index], parts, scratch, error);
}

takt_status takt_plan_bound(takt_step_plan *plan, takt_arena *scratch, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < plan->strategy.schedule.rank_count; i++) {
        status = sketch_events(&plan->ranks[i], scratch, error);
    }
    return status == TAKT_OK ? takt_plan_simulate(plan, scratch, error) : status;
}

takt_status takt_plan_finish(takt_step_plan *plan, takt_arena *scratch, takt_error *error)
{
    takt_status status = takt_plan_reserve_verifier(plan, scratch, error);
    for (uint32_t i = 0; status == TAKT_OK && i < plan->strategy.schedule.rank_count; i++) {
        status = derive_events(&plan->ranks[i], scratch, error);
    }
    return status == TAKT_OK ? takt_plan_simulate(plan, scratch, error) : status;
}

takt_status takt_plan_compile(takt_step_plan *plan, const takt_graph *graph,
                              const takt_strategy *strategy, const takt_rates *rates,
                              takt_arena *arena, takt_error *error)
{
    takt_status status = takt_plan_begin(plan, graph, strategy, rates, arena, error);
    for (uint32_t i = 0; status == TAKT_OK && i < strategy->schedule.rank_count; i++) {
        status = takt_plan_lower(plan, i, arena, error);
        status = status == TAKT_OK ? takt_plan_place(plan, i, arena, error) : status;
    }
    return status == TAKT_OK ? takt_plan_finish(plan, arena, error) : status;
}

/* What may swap stays while it fits into the step's working bytes, less a margin for packing. */
static uint64_t budget_of(const takt_rank_plan *step)
{
    uint64_t working = takt_excess(step->live_peak_bytes, step->state_bytes[TAKT_REGION_MEMORY]);
    uint64_t budget = working - working / 8 + step->region_bytes[TAKT_REGION_SHARED];
    for (const takt_buffer *kept = step->buffers; kept < step->buffers + step->buffer_count;
         kept++) {
        bool is_read = kept->region == TAKT_REGION_MEMORY && kept->persistent &&
                       kept->purpose != TAKT_PURPOSE_OPTIMIZER;
        budget += is_read ? kept->bytes : 0;
    }
    return budget;
}

takt_status takt_plan_compile_beside(takt_step_plan *plan, const takt_graph *graph,
                                     takt_step_plan *step, takt_arena *arena, takt_error *error)
{
    takt_strategy strategy = step->strategy;
    uint32_t rank_count = strategy.schedule.rank_count;
    uint64_t *budgets = TAKT_SCRATCH(arena, uint64_t, rank_count);
    if (!budgets) {
        return takt_scratch_exhausted(arena, error);
    }
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        budgets[rank] = budget_of(&step->ranks[rank]);
    }
    strategy.beside = step->ranks;
    strategy.swap_budget = strategy.stream_share > 0 ? budgets : NULL;
    for (unsigned kind = 0; kind < TAKT_SWAP_KINDS; kind++) {
        strategy.swap_budget = strategy.swap_share[kind] > 0 ? budgets : strategy.swap_budget;
    }
    takt_status status = takt_plan_compile(plan, graph, &strategy, &step->rates, arena, error);
    for (uint32_t rank = 0; status == TAKT_OK && rank < rank_count; rank++) {
        takt_rank_plan *both = &step->ranks[rank];
        both->record_count = plan->ranks[rank].record_count;
        for (unsigned region = 0; region < TAKT_REGION_COUNT; region++) {
            both->region_bytes[region] =
                takt_max(both->region_bytes[region], plan->ranks[rank].region_bytes[region]);
        }
    }
    return status;
}

/* The jobs that are not the graph's operations; none has more than five touches. */
static uint64_t added_job_bound(const takt_graph *graph, uint32_t rank_count, uint32_t microbatches)
{
    return (uint64_t)5 * graph->layer_count * microbatches + (uint64_t)5 * graph->tile_count +
           (uint64_t)8 * graph->weight_count + (uint64_t)8 * rank_count;
}

uint64_t takt_plan_job_bound(const takt_graph *graph, uint32_t rank_count, uint32_t microbatches)
{
    /* Any operation may be rebuilt. */
    return (uint64_t)2 * graph->operation_count * microbatches +
           added_job_bound(graph, rank_count, microbatches);
}

uint64_t takt_plan_scratch_bytes(const takt_graph *graph, uint32_t rank_count,
                                 uint32_t microbatches, bool swaps)
{
    uint64_t cells = (uint64_t)graph->layer_count * microbatches;
    uint64_t jobs = takt_plan_job_bound(graph, rank_count, microbatches);
    uint64_t touches = (uint64_t)2 * graph->touch_count * microbatches +
                       2 * added_job_bound(graph, rank_count, microbatches);
    uint64_t buffers = (uint64_t)2 * graph->tensor_count * microbatches + jobs;
    uint64_t ranges = touches;
    uint64_t tables =
        jobs * sizeof(takt_job) + touches * sizeof(takt_touch) + buffers * sizeof(takt_buffer);
    if (swaps) {
        /* At worst each touch has a buffer of its own, read in before it and written out after. */
        ranges += touches + buffers;
        buffers += touches;
        jobs += 2 * touches;
        touches *= 6;
        tables +=
            jobs * sizeof(takt_job) + touches * sizeof(takt_touch) + buffers * sizeof(takt_buffer);
    }
    tables += jobs * sizeof(uint64_t) + cells * 192 + graph->weight_count +
              rank_count * (sizeof(takt_rank_plan) + 256 + 8 * TAKT_BLOCK_OVERHEAD);
    /* The passes take turns. Those not listed need less than placing does. */
    uint64_t placing = takt_pack_scratch_bytes(buffers) + buffers * sizeof(takt_lifetime) +
                       jobs * (swaps ? 160 : 16);
    uint64_t ordering = takt_hazards_scratch_bytes(touches, ranges) + jobs;
    uint64_t timing = takt_schedule_scratch_bytes(
        rank_count, (uint32_t)takt_divide_up(graph->layer_count, rank_count), microbatches);
    return tables + takt_max(takt_max(placing, ordering), timing) + 32 * TAKT_BLOCK_OVERHEAD;
}
