#include "runtime/compile/prediction.h"

#include "runtime/model/costs.h"
#include "sched/compiler/simulate.h"

takt_status takt_predict_here(takt_plan *plan, takt_error *error)
{
    const takt_config *config = &plan->config;
    if (config->costs_json || config->dtype == TAKT_DTYPE_FP32 || takt_costs_follow_isa(config)) {
        return TAKT_OK;
    }
    takt_machine_speeds speeds = takt_costs_speeds(config);
    for (takt_rank_plan *rank = plan->step.ranks; rank < plan->step.ranks + config->pp; rank++) {
        for (takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
            if (job->kind == TAKT_JOB_OPERATION) {
                job->cost =
                    takt_cost_at(&speeds, &plan->description.kernels[job->subject], job->cost);
            }
        }
    }
    return takt_plan_simulate(&plan->step, &plan->scratch, error);
}
