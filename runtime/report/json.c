#include "runtime/report/json.h"

#include <inttypes.h>

#include "board/kernel.h"
#include "runtime/report/figures.h"
#include "runtime/report/report.h"

static const char *before_line(uint64_t index)
{
    return index == 0 ? "\n" : ",\n";
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void write_operands(const takt_rank_plan *rank, const takt_job *job, takt_text *text)
{
    static const char accesses[][12] = {"none", "read", "write", "read-write"};
    takt_text_format(text, ", \"operands\": [");
    for (uint32_t i = 0; i < job->touch_count; i++) {
        const takt_touch *touch = &rank->touches[job->first_touch + i];
        takt_text_format(text,
                         "%s{\"buffer\": %u, \"access\": \"%s\", \"offset\": %" PRIu64
                         ", \"bytes\": %" PRIu64 "}",
                         i == 0 ? "" : ", ", touch->target,
                         accesses[touch->mode & (TAKT_READS | TAKT_WRITES)], touch->offset,
                         touch->bytes);
    }
    takt_text_format(text, "]");
}

static void write_job(const takt_rank_plan *rank, uint32_t tick, const takt_kernel *kernels,
                      uint64_t time_divisor, takt_text *text)
{
    const takt_job *job = &rank->jobs[tick];
    takt_text_format(text, "%s{\"tick\": %u, \"lane\": \"%s\", \"kind\": \"%s\"", before_line(tick),
                     tick, takt_lane_name(job->lane), takt_job_kind_name(job->kind));
    if (kernels && job->kind == TAKT_JOB_OPERATION) {
        takt_text_format(text, ", \"kernel\": ");
        takt_text_json(text, takt_kernel_name(&kernels[job->subject]));
    }
    if (job->action != 0) {
        takt_text_format(text, ", \"action\": \"%c\", \"stage\": %u, \"microbatch\": %u",
                         job->action, job->stage, job->microbatch);
    }
    bool has_tile = job->kind == TAKT_JOB_SUM_SQUARES || job->kind == TAKT_JOB_UPDATE ||
                    job->kind == TAKT_JOB_STORE;
    if (kernels && (job->action != 0 || has_tile)) {
        takt_text_format(text, ", \"layer\": %u", job->layer);
    }
    if (job->flags & TAKT_JOB_REBUILDS) {
        takt_text_format(text, ", \"rebuild\": true");
    }
    if (job->kind == TAKT_JOB_SEND || job->kind == TAKT_JOB_RECEIVE) {
        takt_text_format(text, ", \"peer\": %u", job->subject);
    }
    const char *unit = kernels ? "_ns" : "";
    takt_text_format(text, ", \"start%s\": %s, \"end%s\": %s", unit,
                     takt_report_ratio(rank->ends[tick] - job->cost, time_divisor).text, unit,
                     takt_report_ratio(rank->ends[tick], time_divisor).text);
    if (kernels) {
        write_operands(rank, job, text);
    }
    takt_text_format(text, "}");
}

/* A job's events count the jobs of other lanes; `ticks` has room to turn those into ticks. */
static void write_events(const takt_rank_plan *rank, uint32_t *ticks, takt_text *text)
{
    uint32_t *lane_ticks[TAKT_LANE_COUNT];
    uint32_t seen[TAKT_LANE_COUNT] = {0};
    for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
        lane_ticks[lane] = ticks;
        ticks += rank->lane_job_counts[lane];
    }
    uint64_t count = 0;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
            if (job->after[lane] > 0) {
                takt_text_format(text, "%s{\"tick\": %u, \"waits_for\": %u}", before_line(count++),
                                 tick, lane_ticks[lane][job->after[lane] - 1]);
            }
        }
        lane_ticks[job->lane][seen[job->lane]++] = tick;
    }
}

takt_status takt_report_jobs_json(const takt_rank_plan *rank, const takt_kernel *kernels,
                                  uint64_t time_divisor, takt_arena *scratch, takt_text *text,
                                  takt_error *error)
{
    uint64_t mark = scratch->used;
    uint32_t *ticks = TAKT_SCRATCH(scratch, uint32_t, rank->job_count);
    if (!ticks) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_text_format(text, "\"jobs\": [");
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        write_job(rank, tick, kernels, time_divisor, text);
    }
    takt_text_format(text, "],\n\"events\": [");
    write_events(rank, ticks, text);
    takt_text_format(text, "]");
    takt_arena_rewind(scratch, mark);
    return TAKT_OK;
}

static void write_buffers(const takt_rank_plan *rank, takt_text *text)
{
    static const char regions[TAKT_REGION_COUNT][8] = {"memory", "disk", "host", "file", "shared"};
    takt_text_format(text, "\"buffers\": [");
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        const takt_buffer *buffer = &rank->buffers[i];
        takt_text_format(text,
                         "%s{\"buffer\": %u, \"purpose\": \"%s\", \"region\": \"%s\", "
                         "\"offset\": %" PRIu64 ", \"bytes\": %" PRIu64
                         ", \"first_tick\": %u, \"last_tick\": %u, \"persistent\": %s}",
                         before_line(i), i, takt_report_purpose_key(buffer->purpose),
                         regions[buffer->region], buffer->offset, buffer->bytes, buffer->first,
                         buffer->last, truth(buffer->persistent));
    }
    takt_text_format(text, "]");
}

static void write_rank_figures(const takt_plan *plan, uint32_t rank, takt_text *text)
{
    const takt_rank_plan *own = &plan->step.ranks[rank];
    uint64_t busy = takt_report_busy(own, TAKT_LANE_COMPUTE);
    takt_usage usage;
    plan->measure(plan, rank, &usage);
    takt_text_format(
        text,
        "\"rank\": %u, \"busy_ns\": %" PRIu64 ", \"idle_share\": %s,\n"
        "\"arena_bytes\": %" PRIu64 ", \"device_bytes\": %" PRIu64 ", \"mapped_bytes\": %" PRIu64
        ", \"packed_bytes\": %" PRIu64 ", \"live_peak_bytes\": %" PRIu64 ",\n\"purpose_bytes\": {",
        rank, busy, takt_report_idle(busy, plan->step.makespan).text, usage.arena_bytes,
        usage.device_bytes, usage.shared_bytes + usage.ring_bytes + usage.shared_frozen_bytes,
        own->region_bytes[TAKT_REGION_MEMORY], own->live_peak_bytes);
    for (unsigned purpose = 0; takt_purpose_name(purpose); purpose++) {
        takt_text_format(text, "%s\"%s\": %" PRIu64, purpose == 0 ? "" : ", ",
                         takt_report_purpose_key(purpose), usage.purpose_bytes[purpose]);
    }
    takt_text_format(text,
                     "},\n\"swap_file_bytes\": %" PRIu64 ", \"swap_read_bytes_per_step\": %" PRIu64
                     ", \"swap_written_bytes_per_step\": %" PRIu64
                     ", \"swap_written_bytes_per_day\": %" PRIu64 ",\n",
                     own->region_bytes[TAKT_REGION_DISK], own->swap_read_bytes,
                     own->swap_written_bytes,
                     takt_report_daily_bytes(plan, own->swap_written_bytes));
}

static void write_machine_figures(const takt_plan *plan, takt_text *text)
{
    takt_checkpoint_usage saved;
    takt_measure_checkpoints(plan, &saved);
    takt_text_format(
        text,
        "\"total_memory_bytes\": %" PRIu64 ", \"planning_bytes\": %" PRIu64
        ", \"ranks_per_machine\": %u,\n\"checkpoint_bytes\": %" PRIu64
        ", \"checkpoint_count\": %" PRIu64 ", \"checkpoint_disk_bytes\": %" PRIu64 ",\n",
        plan->memory.total_bytes, plan->memory.planning_bytes, plan->memory.rank_count,
        saved.each_bytes, saved.count, takt_size_multiply(saved.each_bytes, saved.count));
}

static void write_step_figures(const takt_plan *plan, takt_text *text)
{
    const takt_strategy *strategy = &plan->step.strategy;
    takt_plan_summary summary;
    takt_plan_summarize(plan, &summary);
    takt_text_format(text, "\"dp\": %u, \"sp\": %u, \"tp\": %u, \"step_tokens\": %" PRIu64 ",\n",
                     plan->config.dp, plan->config.sp, plan->config.tp,
                     takt_report_step_tokens(plan));
    takt_text_format(text, "\"rebuild_count\": %" PRIu64 ", \"swap\": [", summary.dropped_count);
    for (unsigned kind = 0, count = 0; kind < TAKT_SWAP_KINDS; kind++) {
        if (strategy->swap_share[kind] > 0) {
            takt_text_format(text, "%s\"%s\"", count++ == 0 ? "" : ", ",
                             takt_report_purpose_key(kind));
        }
    }
    takt_text_format(text,
                     "],\n\"read_bytes\": %" PRIu64 ", \"written_bytes\": %" PRIu64
                     ", \"frozen_bytes\": %" PRIu64 ", \"streamed_bytes\": %" PRIu64 ",\n",
                     summary.read_bytes, summary.written_bytes, summary.frozen_bytes,
                     summary.streamed_bytes);
    if (TAKT_FOR_GPU) {
        takt_text_format(text, "\"launches\": %" PRIu64 ", \"moved_bytes\": %" PRIu64 ",\n",
                         summary.launches, summary.moved_bytes);
    }
    uint32_t pp = strategy->schedule.rank_count;
    uint64_t busy = 0;
    for (uint32_t rank = 0; rank < pp; rank++) {
        busy += takt_report_busy(&plan->step.ranks[rank], TAKT_LANE_COMPUTE);
    }
    takt_text_format(
        text,
        "\"rank_count\": %u, \"parameters\": %" PRIu64 ", \"trainable_parameters\": %" PRIu64
        ",\n\"step_ns\": %" PRIu64
        ", \"idle_share\": %s, \"profiled\": %s, \"copies_weights\": %s,\n\"stages\": [",
        takt_rank_count(plan), summary.parameters, summary.trainable_parameters, summary.step_ns,
        takt_report_idle(busy, summary.step_ns * pp).text, truth(plan->config.costs_json != NULL),
        truth(summary.copies_weights));
    for (uint32_t index = 0; index < pp * summary.chunks; index++) {
        takt_stage_summary stage;
        takt_stage_summarize(plan, index, &stage);
        takt_text_format(
            text, "%s{\"stage\": %u, \"rank\": %u, \"first_layer\": %u, \"layer_count\": %u}",
            before_line(index), index, stage.pp_rank, stage.first_layer, stage.layer_count);
    }
    takt_text_format(text, "],\n");
}

takt_status takt_report_json(const takt_plan *plan, takt_arena *scratch, takt_text *text,
                             takt_error *error)
{
    takt_report_open_json(text, "takt-plan", takt_report_subject_of(plan));
    write_step_figures(plan, text);
    write_machine_figures(plan, text);
    takt_text_format(text, "\"ranks\": [");
    for (uint32_t rank = 0; rank < plan->step.strategy.schedule.rank_count; rank++) {
        const takt_rank_plan *own = &plan->step.ranks[rank];
        takt_text_format(text, "%s{", before_line(rank));
        write_rank_figures(plan, rank, text);
        takt_status status =
            takt_report_jobs_json(own, plan->description.kernels, 1, scratch, text, error);
        if (status != TAKT_OK) {
            return status;
        }
        takt_text_format(text, ",\n");
        write_buffers(own, text);
        takt_text_format(text, "}");
    }
    takt_text_format(text, "]}\n");
    return TAKT_OK;
}
