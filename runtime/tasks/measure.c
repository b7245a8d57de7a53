#include "runtime/tasks/measure.h"

#include "runtime/model/config.h"
#include "runtime/tasks/runtime.h"

const takt_rank_plan *takt_plan_of(const takt_plan *plan, uint32_t rank)
{
    takt_layout layout = takt_config_layout(&plan->config);
    return &plan->step.ranks[takt_layout_coordinates(&layout, rank).pp];
}

static void add_needs(takt_board_needs *needs, const takt_plan_program *program, uint32_t pp_rank)
{
    const takt_rank_plan *own = &program->step->ranks[pp_rank];
    for (uint32_t tick = 0; tick < own->job_count; tick++) {
        const takt_job *job = &own->jobs[tick];
        if (job->kind == TAKT_JOB_OPERATION && job->microbatch == 0) {
            const takt_kernel *kernel = &program->description->kernels[job->subject];
            needs->workspace_bytes = takt_max(needs->workspace_bytes,
                                              takt_board_workspace_bytes(kernel, needs->threads));
        }
        if (takt_job_sums(job)) {
            const takt_touch *source = &own->touches[job->first_touch + job->touch_count - 1];
            needs->sum_bytes = takt_max(needs->sum_bytes, source->bytes);
        }
    }
}

static takt_board_needs needs_of(const takt_plan *plan, const takt_rank_plan *own)
{
    takt_board_needs needs = {.threads = plan->config.threads,
                              .rank_count = takt_rank_count(plan),
                              .traces = plan->config.trace};
    needs.block_bytes = own->region_bytes[TAKT_REGION_MEMORY] + sizeof(takt_step_numbers) +
                        needs.rank_count * sizeof(takt_vote);
    for (uint32_t i = 0; i < plan->program_count; i++) {
        add_needs(&needs, &plan->programs[i], (uint32_t)(own - plan->step.ranks));
    }
    takt_kernel norm = {TAKT_KERNEL_SUM_SQUARES,
                        .vector = {.count = TAKT_TILE_BYTES / sizeof(float)}};
    needs.workspace_bytes =
        takt_max(needs.workspace_bytes, takt_board_workspace_bytes(&norm, needs.threads));
    return needs;
}

takt_runtime *takt_runtime_reserve(takt_arena *arena, const takt_plan *plan, uint32_t rank)
{
    const takt_config *config = &plan->config;
    const takt_rank_plan *own = takt_plan_of(plan, rank);
    takt_board_needs needs = needs_of(plan, own);
    takt_purpose purpose = TAKT_PURPOSE_RUNTIME;
    takt_runtime measured = {0};
    takt_runtime *taken = takt_arena_array(arena, purpose, 1, sizeof *taken);
    takt_runtime *runtime = taken ? taken : &measured;
    takt_rank *parts = &runtime->rank;
    runtime->saver.rank = runtime->stepper.rank = runtime->loading.rank = parts;
    runtime->stepper.saver = &runtime->saver;
    runtime->loading.stepper = &runtime->stepper;

    parts->board = takt_board_reserve(arena, &needs);
    parts->programs = takt_programs_reserve(arena, plan, (uint32_t)(own - plan->step.ranks));
    parts->program_count = plan->program_count;
    takt_executor_reserve(&parts->executor, arena, own->region_bytes[TAKT_REGION_MEMORY]);
    if (TAKT_WITH_SWAP) {
        takt_disk_lane_reserve(&parts->disk_lane, arena, plan, own);
    }
    if (TAKT_WITH_MODEL_FOLDERS) {
        parts->files = takt_file_weights_reserve(arena, plan);
    }
    takt_checkpointer_reserve(&parts->checkpointer, arena, plan, own);
    if (TAKT_WITH_CHECKPOINTS && config->checkpoint_folder) {
        runtime->saver.folder =
            takt_arena_array(arena, TAKT_PURPOSE_CHECKPOINT, TAKT_PATH_BYTES, 1);
    }
    if (TAKT_WITH_EVALUATION) {
        runtime->stepper.evaluator = takt_evaluator_reserve(&runtime->saver, arena, plan);
    }
    parts->ballot = (takt_ballot){
        takt_arena_array(arena, purpose, needs.rank_count, sizeof(takt_vote)), needs.rank_count,
        .block_offset = own->region_bytes[TAKT_REGION_MEMORY] + sizeof(takt_step_numbers)};
    runtime->notices = takt_arena_array(arena, purpose, 1, sizeof(takt_notices));
    runtime->stepper.meter = takt_meter_reserve(arena, plan);
    runtime->failure = takt_arena_array(arena, purpose, 1, sizeof(takt_error));
    parts->data_failure = takt_arena_array(arena, purpose, 1, sizeof(takt_error));
    takt_feeder_reserve(&parts->feeder, arena, config);
    takt_layout layout = takt_config_layout(config);
    takt_groups_reserve(&parts->groups, arena, &layout, rank);
    parts->world = parts->groups.of[TAKT_GROUP_WORLD];
    return taken;
}

void takt_measure(const takt_plan *plan, uint32_t rank, takt_usage *usage)
{
    assert(rank < takt_rank_count(plan));
    takt_plan_usage(plan, (uint32_t)(takt_plan_of(plan, rank) - plan->step.ranks), usage);
}

void takt_plan_usage(const takt_plan *plan, uint32_t pp_rank, takt_usage *usage)
{
    uint32_t rank = pp_rank * plan->config.sp * plan->config.tp;
    takt_arena arena = takt_arena_measuring();
    (void)takt_runtime_reserve(&arena, plan, rank);
    uint32_t rank_count = takt_rank_count(plan);
    const takt_rank_plan *own = takt_plan_of(plan, rank);
    takt_arena device = takt_arena_measuring();
    takt_board_needs needs = needs_of(plan, own);
    takt_board_measure_device(&device, &needs);
    *usage = (takt_usage){
        .arena_bytes = arena.used,
        .device_bytes = device.used,
        .shared_bytes = takt_board_world_bytes(rank_count) / rank_count,
        .shared_frozen_bytes = own->region_bytes[TAKT_REGION_SHARED],
        .ring_bytes =
            (uint64_t)TAKT_DISK_RING_BYTES *
            (unsigned)((own->record_count > 0) + (plan->config.checkpoint_folder != NULL) +
                       (plan->config.weight_map != NULL)),
    };
    /* The block is listed by what lies in it at its fullest. */
    takt_arena *holder = takt_board_has_device() ? &device : &arena;
    holder->purpose_bytes[TAKT_PURPOSE_PACKING] -= own->live_peak_bytes;
    for (unsigned purpose = 0; purpose < TAKT_PURPOSE_CAPACITY; purpose++) {
        holder->purpose_bytes[purpose] += own->peak_purpose_bytes[purpose];
        usage->purpose_bytes[purpose] =
            arena.purpose_bytes[purpose] + device.purpose_bytes[purpose];
        usage->device_purpose_bytes[purpose] = device.purpose_bytes[purpose];
    }
}

uint64_t takt_world_bytes(const takt_plan *plan)
{
    return TAKT_WITH_MODEL_FOLDERS ? takt_file_weights_world_bytes(plan)
                                   : takt_board_world_bytes(takt_rank_count(plan));
}
