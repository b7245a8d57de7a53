#include "runtime/compile/launches.h"

static takt_gpu_effort of_operation(const takt_plan *plan, const takt_job *job,
                                    const takt_touch *touches)
{
    bool adds_in_place = job->touch_count > 3 && takt_touches_overlap(&touches[0], &touches[3]);
    return takt_gpu_effort_of(&plan->description.kernels[job->subject], adds_in_place);
}

static takt_gpu_effort of_sweep(const takt_job *job, const takt_touch *touches, bool is_first)
{
    takt_gpu_effort effort = {.launches = !is_first                           ? 0
                                          : job->kind == TAKT_JOB_SUM_SQUARES ? 2
                                                                              : 1};
    for (uint32_t i = 0; i < job->touch_count; i++) {
        effort.bytes += touches[i].bytes * (touches[i].mode == (TAKT_READS | TAKT_WRITES) ? 2 : 1);
    }
    return effort;
}

takt_gpu_effort takt_plan_effort(const takt_plan *plan, const takt_rank_plan *rank)
{
    takt_gpu_effort all = {0};
    const takt_job *before = NULL;
    uint32_t place = 0; /* of a tile in its launch */
    for (uint32_t tick = 0; TAKT_FOR_GPU && tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        if (job->lane != TAKT_LANE_COMPUTE) {
            continue;
        }
        const takt_touch *touches = &rank->touches[job->first_touch];
        place = before && takt_jobs_join(before, job) ? (place + 1) % TAKT_GPU_TILES : 0;
        before = job;
        takt_gpu_effort own = job->kind == TAKT_JOB_OPERATION ? of_operation(plan, job, touches)
                                                              : of_sweep(job, touches, place == 0);
        all.launches += own.launches;
        all.bytes = takt_size_add(all.bytes, own.bytes);
    }
    return all;
}
