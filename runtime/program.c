#include "runtime/program.h"

#include <string.h>

void takt_program_reserve(takt_program *program, takt_arena *arena, const takt_plan *plan,
                          const takt_rank_plan *rank)
{
    const takt_graph *graph = &plan->description.graph;
    *program =
        (takt_program){.operation_count = graph->operation_count, .tile_count = graph->tile_count};
    for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
        program->lane_start[lane + 1] = program->lane_start[lane] + rank->lane_job_counts[lane];
    }
    program->jobs =
        takt_arena_array(arena, TAKT_PURPOSE_PLAN, rank->job_count, sizeof(takt_bound_job));
    program->operands =
        takt_arena_array(arena, TAKT_PURPOSE_PLAN, rank->touch_count, sizeof(takt_operand));
    program->kernels =
        takt_arena_array(arena, TAKT_PURPOSE_PLAN, graph->operation_count, sizeof(takt_kernel));
    program->weights =
        takt_arena_array(arena, TAKT_PURPOSE_PLAN, graph->weight_count, sizeof(takt_weight_entry));
}

static takt_bound_job bind_job(takt_program *program, const takt_rank_plan *rank, uint32_t tick)
{
    takt_bound_job bound = {.job = rank->jobs[tick]};
    for (uint32_t i = 0; i < bound.job.touch_count; i++) {
        const takt_touch *touch = &rank->touches[bound.job.first_touch + i];
        const takt_buffer *buffer = &rank->buffers[touch->target];
        bound.on_disk = buffer->region == TAKT_REGION_DISK;
        program->operands[bound.job.first_touch + i] = (takt_operand){
            bound.on_disk ? buffer->tag + touch->offset / TAKT_TILE_BYTES
                          : buffer->offset + touch->offset,
            touch->bytes,
        };
        /* Another lane's read may still be under way when the last tick's job ends. */
        if (buffer->last == tick && !buffer->persistent && !buffer->exported) {
            bound.dying |= (uint16_t)(1U << i);
        }
    }
    return bound;
}

void takt_program_bind(takt_program *program, const takt_plan *plan, const takt_rank_plan *rank)
{
    const takt_description *description = &plan->description;
    memcpy(program->kernels, description->kernels,
           description->graph.operation_count * sizeof(takt_kernel));
    memcpy(program->weights, description->weights,
           description->graph.weight_count * sizeof(takt_weight_entry));
    uint32_t next[TAKT_LANE_COUNT];
    memcpy(next, program->lane_start, sizeof next);
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        program->jobs[next[rank->jobs[tick].lane]++] = bind_job(program, rank, tick);
    }
}
