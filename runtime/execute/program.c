#include "runtime/execute/program.h"

#include <string.h>

#include "runtime/model/config.h"

static_assert(sizeof(takt_clip_result) == TAKT_RESULT_BYTES, "the plan has room for the result");

static takt_program reserve(takt_arena *arena, const takt_description *description,
                            const takt_rank_plan *rank, uint32_t microbatch_count)
{
    const takt_graph *graph = &description->graph;
    takt_program program = {.plane_count = description->plane_count,
                            .tile_count = graph->tile_count,
                            .input_bytes = graph->input_bytes,
                            .evaluates = graph->evaluates};
    for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
        program.lane_start[lane + 1] = program.lane_start[lane] + rank->lane_job_counts[lane];
    }
    takt_purpose purpose = TAKT_PURPOSE_PLAN;
    program.jobs = takt_arena_array(arena, purpose, rank->job_count, sizeof(takt_bound_job));
    program.operands = takt_arena_array(arena, purpose, rank->touch_count, sizeof(takt_operand));
    program.kernels = takt_arena_array(arena, purpose, graph->operation_count, sizeof(takt_kernel));
    program.planes =
        takt_arena_array(arena, purpose, program.plane_count, sizeof(takt_plane_entry));
    program.inputs = takt_arena_take(arena, TAKT_PURPOSE_INPUT,
                                     graph->input_bytes * microbatch_count, TAKT_CACHE_LINE);
    program.result = takt_arena_array(
        arena, TAKT_PURPOSE_RUNTIME, 1,
        graph->evaluates ? microbatch_count * takt_graph_loss_bytes(graph) : TAKT_RESULT_BYTES);
    return program;
}

takt_program *takt_programs_reserve(takt_arena *arena, const takt_plan *plan, uint32_t pp_rank)
{
    const takt_rank_plan *first = &plan->step.ranks[pp_rank];
    uint64_t host_bytes = first->region_bytes[TAKT_REGION_HOST];
    unsigned char *host_slots =
        host_bytes > 0 ? takt_arena_take(arena, TAKT_PURPOSE_SWAP, host_bytes, TAKT_ARENA_ALIGNMENT)
                       : NULL;
    takt_program *programs =
        takt_arena_array(arena, TAKT_PURPOSE_PLAN, plan->program_count, sizeof *programs);
    for (uint32_t i = 0; i < plan->program_count; i++) {
        takt_program program =
            reserve(arena, plan->programs[i].description, &plan->programs[i].step->ranks[pp_rank],
                    plan->config.microbatch_count);
        program.host_slots = host_slots;
        if (i == 0) {
            program.weight_count = plan->description.graph.weight_count;
            program.weights =
                takt_arena_array(arena, TAKT_PURPOSE_PLAN, plan->description.graph.weight_count,
                                 sizeof(takt_weight_entry));
        }
        if (plan->config.trace && !program.evaluates) {
            program.intervals =
                takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, program.lane_start[TAKT_LANE_COUNT],
                                 sizeof(takt_interval));
        }
        if (programs) {
            programs[i] = program;
        }
    }
    return programs;
}

static takt_bound_job bind_job(takt_program *program, const takt_rank_plan *rank, uint32_t tick)
{
    takt_bound_job bound = {.job = rank->jobs[tick]};
    for (uint32_t i = 0; i < bound.job.touch_count; i++) {
        const takt_touch *touch = &rank->touches[bound.job.first_touch + i];
        const takt_buffer *buffer = &rank->buffers[touch->target];
        bound.region = buffer->region;
        bound.shared |= (uint16_t)((buffer->region == TAKT_REGION_SHARED ? 1U : 0U) << i);
        program->operands[bound.job.first_touch + i] = (takt_operand){
            buffer->region == TAKT_REGION_DISK ? buffer->tag + touch->offset / TAKT_TILE_BYTES
                                               : buffer->offset + touch->offset,
            touch->bytes,
        };
        /* Another lane's read may still be under way when the last tick's job ends. */
        if (buffer->last == tick && !buffer->persistent && !buffer->exported) {
            bound.dying |= (uint16_t)(1U << i);
        }
    }
    /* A weight that is not split counts once in the norm. */
    if (bound.job.kind == TAKT_JOB_SUM_SQUARES && program->has_copies &&
        !program->weights[bound.job.subject].split) {
        bound.job.kind = TAKT_JOB_ZERO;
    }
    return bound;
}

static takt_rectangle shard_of(const takt_weight_entry *entry, uint64_t shard_bytes,
                               uint32_t replica)
{
    takt_rectangle part = entry->part;
    bool by_rows = entry->shape.dimensions == 2;
    uint32_t *first = by_rows ? &part.row : &part.column;
    uint32_t *count = by_rows ? &part.rows : &part.columns;
    uint64_t each = shard_bytes / takt_weight_element_bytes(entry) / (by_rows ? part.columns : 1);
    uint32_t skipped = (uint32_t)takt_min(each * replica, *count);
    *first += skipped;
    *count = (uint32_t)takt_min(each, *count - skipped);
    return part;
}

static takt_status bind(takt_program *program, const takt_plan *plan,
                        const takt_plan_program *planned, uint32_t world_rank, takt_error *error)
{
    const takt_graph *graph = &planned->description->graph;
    takt_description own = {.kernels = program->kernels, .weights = program->weights};
    takt_status status = takt_describe_rank(&own, graph, &plan->config, world_rank, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_layout layout = takt_config_layout(&plan->config);
    uint32_t replica = takt_layout_group(&layout, world_rank, TAKT_GROUP_REPLICA, NULL).place;
    takt_coordinates at = takt_layout_coordinates(&layout, world_rank);
    const takt_rank_plan *rank = &planned->step->ranks[at.pp];
    program->has_copies = at.tp > 0;
    for (uint32_t i = 0; i < program->plane_count; i++) {
        program->planes[i] = planned->description->planes[i];
        program->weighs |= program->planes[i].kind == TAKT_PLANE_KIND_LOSS_WEIGHTS;
    }
    for (uint32_t i = 0; program->weights && i < graph->weight_count; i++) {
        program->weights[i].fixed = !graph->weights[i].trainable;
        if (!graph->weights[i].in_file) {
            program->weights[i].part =
                shard_of(&program->weights[i], graph->weights[i].bytes, replica);
        }
    }
    uint32_t next[TAKT_LANE_COUNT];
    memcpy(next, program->lane_start, sizeof next);
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        program->jobs[next[rank->jobs[tick].lane]++] = bind_job(program, rank, tick);
    }
    return TAKT_OK;
}

takt_status takt_programs_bind(takt_program *programs, const takt_plan *plan, uint32_t world_rank,
                               takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < plan->program_count; i++) {
        status = bind(&programs[i], plan, &plan->programs[i], world_rank, error);
    }
    return status;
}
