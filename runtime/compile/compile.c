#include "runtime/compile/compile.h"

#include <inttypes.h>

#include "board/board.h"
#include "runtime/compile/device.h"
#include "runtime/compile/frozen.h"
#include "runtime/compile/launches.h"
#include "runtime/compile/prediction.h"
#include "runtime/compile/programs.h"
#include "runtime/compile/weight_copies.h"
#include "runtime/model/config.h"
#include "runtime/strategy/memory.h"
#include "runtime/strategy/strategy.h"
#include "takt_model_folder.h"

takt_status takt_scratch_bytes(const takt_config *config, size_t *bytes, takt_error *error)
{
    takt_status status = takt_config_check(config, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_config local = takt_config_localize(config);
    if (takt_may_copy_weights(&local)) {
        local.weight_copies = TAKT_WEIGHT_COPIES_ON; /* which takes more */
    }
    takt_graph counts;
    uint64_t others = 0;
    status = takt_describe_count(&counts, &local, error);
    if (status == TAKT_OK) {
        status = takt_programs_scratch_bytes(&local, &others, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    uint64_t jobs = takt_plan_job_bound(&counts, local.pp, local.microbatch_count);
    if (jobs > TAKT_MAX_JOBS) {
        return takt_fail(error, TAKT_NO_SPACE,
                         "a step could take %" PRIu64 " jobs, and this build allows %d "
                         "(TAKT_MAX_JOBS); use fewer --microbatches or a smaller model",
                         jobs, TAKT_MAX_JOBS);
    }
    uint64_t compiling =
        sizeof(takt_plan) + local.pp * sizeof(takt_rank_memory) + 3 * TAKT_BLOCK_OVERHEAD +
        TAKT_REPORT_SCRATCH_BYTES + takt_describe_scratch_bytes(&counts) + others +
        (TAKT_WITH_PLANNER && !local.frozen ? takt_strategy_scratch_bytes(&local, &counts)
                                            : takt_frozen_scratch_bytes(&local, &counts));
    if (takt_board_has_device() && (takt_config_swap_place(&local) || local.weight_map)) {
        /* Each move of the first level may be read in before and written out after. */
        compiling = takt_size_multiply(compiling, 4);
    }
    *bytes = (size_t)takt_min(takt_max(compiling, TAKT_FILE_SCRATCH_BYTES), SIZE_MAX);
    return TAKT_OK;
}

/* The plan is first made as if the machine had no limit, so that one which it meets changes
 * nothing. Only then is the limit a goal. */
static takt_status make_plan(takt_plan *plan, takt_error *error)
{
    const takt_config *config = &plan->config;
    uint64_t total = config->total_memory_bytes;
    if (!TAKT_WITH_PLANNER || config->frozen) {
        return takt_frozen_compile(plan, error);
    }
    uint64_t mark = plan->scratch.used;
    takt_status status = takt_strategy_choose(plan, 0, error);
    if (takt_board_has_device()) {
        return status == TAKT_OK ? takt_device_fit_host(plan, error) : status;
    }
    if (!total || (status == TAKT_OK ? takt_memory_total(plan) <= total : !plan->cramped)) {
        return status;
    }
    plan->scratch.peak = takt_min(plan->scratch.peak, takt_memory_for_planning(config));
    takt_arena_rewind(&plan->scratch, mark);
    return takt_strategy_choose(plan, total, error);
}

static takt_status check_total(takt_plan *plan, takt_error *error)
{
    uint64_t limit = plan->config.total_memory_bytes;
    uint64_t total = takt_memory_total(plan);
    plan->memory = takt_memory_of(plan, UINT64_MAX);
    if (limit && total > limit) {
        takt_refuse_limit(plan, true, total, true, error);
        return TAKT_NO_SPACE;
    }
    takt_scratch_trim(plan);
    return TAKT_OK;
}

static takt_status compile_plan(takt_plan *plan, takt_error *error)
{
    takt_status status = takt_programs_describe(plan, error);
    if (status == TAKT_OK) {
        status = make_plan(plan, error);
    }
    for (uint32_t i = 0; status == TAKT_OK && i < plan->program_count; i++) {
        status = takt_plan_verify(plan->programs[i].step, &plan->scratch, error);
    }
    if (TAKT_FOR_GPU && status == TAKT_OK) {
        takt_plan_join_tiles(plan);
    }
    if (TAKT_WITH_REPORTS && status == TAKT_OK) {
        status = takt_predict_here(plan, error);
    }
    return status == TAKT_OK ? check_total(plan, error) : status;
}

/* Starts from `fresh` again. The scratch memory's peak stays, as far as the limit allows it. */
static takt_status compile_anew(takt_plan *plan, const takt_plan *fresh, takt_weight_copies copies,
                                takt_error *error)
{
    uint64_t peak = takt_min(plan->scratch.peak, takt_memory_for_planning(&plan->config));
    takt_arena_rewind(&plan->scratch, fresh->scratch.used);
    *plan = *fresh;
    plan->scratch.peak = peak;
    plan->config.weight_copies = copies;
    return compile_plan(plan, error);
}

/* Copies of the weights come last, so that they never cost a plan its fit. */
static takt_status compile_with_spare_memory(takt_plan *plan, takt_error *error)
{
    const takt_plan fresh = *plan;
    takt_status status = compile_plan(plan, error);
    if (status != TAKT_OK || !takt_has_room_for_copies(plan)) {
        return status;
    }
    status = compile_anew(plan, &fresh, TAKT_WEIGHT_COPIES_ON, error);
    bool is_settled =
        status == TAKT_OK ? takt_plan_is_at_ease(plan) : plan->scratch.peak > plan->scratch_bytes;
    return is_settled ? status : compile_anew(plan, &fresh, TAKT_WEIGHT_COPIES_OFF, error);
}

takt_status takt_compile_within(takt_rank_measure *measure, uint64_t available_bytes,
                                takt_plan **plan, const takt_config *config, void *scratch,
                                size_t scratch_bytes, takt_error *error)
{
    *plan = NULL;
    size_t bound = 0;
    takt_status status = takt_scratch_bytes(config, &bound, error);
    if (status != TAKT_OK) {
        return status;
    }
    /* From a cache line on, so that what is counted does not depend on the block's address. */
    size_t lead = scratch ? takt_min(-(uintptr_t)scratch % TAKT_CACHE_LINE, scratch_bytes) : 0;
    takt_arena arena =
        takt_arena_over(scratch ? (char *)scratch + lead : NULL, scratch_bytes - lead);
    takt_plan *made = TAKT_SCRATCH(&arena, takt_plan, 1);
    takt_rank_memory *rank_memory = TAKT_SCRATCH(&arena, takt_rank_memory, config->pp);
    if (!made || !rank_memory) {
        return takt_scratch_exhausted(&arena, error);
    }
    made->config = takt_config_localize(config);
    bool may_copy = takt_may_copy_weights(&made->config);
    made->fits_available = available_bytes > 0;
    made->config.total_memory_bytes =
        available_bytes ? available_bytes : config->total_memory_bytes;
    made->measure = measure;
    made->scratch = arena;
    made->scratch_bytes = arena.capacity;
    made->rank_memory = rank_memory;
    status = may_copy ? compile_with_spare_memory(made, error) : compile_plan(made, error);
    *plan = status == TAKT_OK ? made : NULL;
    return status;
}
