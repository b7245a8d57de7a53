#include "runtime/compile/launches.h"

/* A store waits for nothing, so the first cannot hold up what the second waits for. */
static bool may_join(const takt_job *job, const takt_job *next)
{
    bool may = next->kind == job->kind &&
               (job->kind == TAKT_JOB_SUM_SQUARES || job->kind == TAKT_JOB_UPDATE);
    for (unsigned lane = 0; lane < TAKT_LANE_STORE; lane++) {
        may &= next->after[lane] == 0;
    }
    return may;
}

void takt_plan_join_tiles(takt_plan *plan)
{
    for (takt_rank_plan *rank = plan->step.ranks; rank < plan->step.ranks + plan->config.pp;
         rank++) {
        takt_job *before = NULL;
        uint32_t place = 0; /* of a tile in its launch */
        for (takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
            if (job->lane != TAKT_LANE_COMPUTE) {
                continue;
            }
            place = before && may_join(before, job) ? (place + 1) % TAKT_GPU_TILES : 0;
            if (before && place > 0) {
                before->flags |= TAKT_JOB_JOINS;
            }
            before = job;
        }
    }
}

static takt_gpu_effort of_operation(const takt_plan *plan, const takt_job *job,
                                    const takt_touch *touches)
{
    bool adds_in_place = job->touch_count > 3 && takt_touches_overlap(&touches[0], &touches[3]);
    return takt_gpu_effort_of(&plan->description.kernels[job->subject], adds_in_place);
}

/* The last tile of a launch counts for all. */
static takt_gpu_effort of_sweep(const takt_job *job, const takt_touch *touches)
{
    takt_gpu_effort effort = {0};
    if (!(job->flags & TAKT_JOB_JOINS)) {
        effort.launches = job->kind == TAKT_JOB_SUM_SQUARES ? 2 : 1;
    }
    for (uint32_t i = 0; i < job->touch_count; i++) {
        effort.bytes += touches[i].bytes * (touches[i].mode == (TAKT_READS | TAKT_WRITES) ? 2 : 1);
    }
    return effort;
}

takt_gpu_effort takt_plan_effort(const takt_plan *plan, const takt_rank_plan *rank)
{
    takt_gpu_effort all = {0};
    for (uint32_t tick = 0; TAKT_FOR_GPU && tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        if (job->lane != TAKT_LANE_COMPUTE) {
            continue;
        }
        const takt_touch *touches = &rank->touches[job->first_touch];
        takt_gpu_effort own = job->kind == TAKT_JOB_OPERATION ? of_operation(plan, job, touches)
                                                              : of_sweep(job, touches);
        all.launches += own.launches;
        all.bytes = takt_size_add(all.bytes, own.bytes);
    }
    return all;
}
