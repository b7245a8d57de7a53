/* Figures about a plan. */
#include "runtime/compile/launches.h"
#include "runtime/model/config.h"
#include "runtime/strategy/plan.h"
#include "takt_report.h"

void takt_plan_summarize(const takt_plan *plan, takt_plan_summary *summary)
{
    static const uint32_t swap_bits[TAKT_SWAP_KINDS] = {
        [TAKT_PURPOSE_WEIGHTS] = TAKT_SWAP_WEIGHTS,
        [TAKT_PURPOSE_GRADIENTS] = TAKT_SWAP_GRADIENTS,
        [TAKT_PURPOSE_OPTIMIZER] = TAKT_SWAP_OPTIMIZER,
        [TAKT_PURPOSE_ACTIVATIONS] = TAKT_SWAP_ACTIVATIONS,
    };
    const takt_graph *graph = &plan->description.graph;
    const takt_strategy *strategy = &plan->step.strategy;
    *summary = (takt_plan_summary){
        .schedule = plan->schedule_name,
        .chunks = strategy->schedule.chunk_count,
        .recompute = plan->recompute,
        .step_ns = plan->step.makespan,
        .operations = graph->operation_count,
    };
    uint32_t peers = takt_rank_count(plan) / plan->config.pp;
    for (const takt_rank_plan *rank = plan->step.ranks; rank < plan->step.ranks + plan->config.pp;
         rank++) {
        summary->read_bytes += (rank->swap_read_bytes + rank->streamed_bytes) * peers;
        summary->written_bytes += rank->swap_written_bytes * peers;
        takt_gpu_effort effort = takt_plan_effort(plan, rank);
        summary->launches = takt_max(summary->launches, effort.launches);
        summary->moved_bytes = takt_max(summary->moved_bytes, effort.bytes);
    }
    for (unsigned kind = 0; kind < TAKT_SWAP_KINDS; kind++) {
        summary->swap |= strategy->swap_share[kind] > 0 ? swap_bits[kind] : 0;
    }
    for (uint32_t layer = 0; layer < graph->layer_count; layer++) {
        for (uint32_t i = 0; i < strategy->schedule.microbatch_count; i++) {
            summary->dropped_count += takt_plan_drops(&plan->step, layer, i);
        }
    }
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        const takt_weight_entry *weight = &plan->description.weights[i];
        if (graph->weights[i].owner == i && !graph->weights[i].continues) {
            uint64_t elements = takt_rectangle_elements(takt_rectangle_whole(weight->shape));
            summary->parameters += elements;
            summary->trainable_parameters += graph->weights[i].trainable ? elements : 0;
        }
        if (graph->weights[i].owner == i && graph->weights[i].in_file) {
            bool has_parts = weight->split && weight->part.columns == weight->shape.columns;
            uint64_t bytes = graph->weights[i].bytes * (has_parts ? plan->config.tp : 1);
            summary->frozen_bytes += bytes;
            summary->streamed_bytes += takt_plan_streams(&plan->step, i) ? bytes : 0;
        }
    }
    for (uint32_t i = 0; i < graph->operation_count; i++) {
        summary->needed_operations += graph->operations[i].needed;
        summary->copies_weights |= graph->operations[i].needed && graph->operations[i].once;
    }
}

void takt_rank_summarize(const takt_plan *plan, uint32_t rank, takt_rank_summary *summary)
{
    takt_layout layout = takt_config_layout(&plan->config);
    const takt_rank_plan *own = &plan->step.ranks[takt_layout_coordinates(&layout, rank).pp];
    takt_gpu_effort effort = takt_plan_effort(plan, own);
    *summary = (takt_rank_summary){
        .launches = effort.launches,
        .moved_bytes = effort.bytes,
        .jobs = own->job_count,
        .packed_bytes = own->region_bytes[TAKT_REGION_MEMORY],
        .live_peak_bytes = own->live_peak_bytes,
        .swap_file_bytes = own->region_bytes[TAKT_REGION_DISK],
        .swap_written_bytes = own->swap_written_bytes,
        .swap_read_bytes = own->swap_read_bytes,
    };
    for (uint32_t tick = 0; tick < own->job_count; tick++) {
        summary->busy_ns += own->jobs[tick].lane == TAKT_LANE_COMPUTE ? own->jobs[tick].cost : 0;
        summary->longest_job_ns = takt_max(summary->longest_job_ns, own->jobs[tick].cost);
    }
}

void takt_stage_summarize(const takt_plan *plan, uint32_t stage, takt_stage_summary *summary)
{
    const takt_strategy *strategy = &plan->step.strategy;
    *summary = (takt_stage_summary){
        .pp_rank = strategy->schedule.stage_rank[stage],
        .first_layer = strategy->stage_start[stage],
        .layer_count = strategy->stage_start[stage + 1] - strategy->stage_start[stage],
    };
}
