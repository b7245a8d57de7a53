#include "sched/compiler/plan.h"

#include <stdio.h>

static const struct {
    char name[16];
    takt_lane lane;
} kinds[] = {
    [TAKT_JOB_OPERATION] = {"operation", TAKT_LANE_COMPUTE},
    [TAKT_JOB_ZERO] = {"zero", TAKT_LANE_COMPUTE},
    [TAKT_JOB_ADD] = {"add", TAKT_LANE_COMPUTE},
    [TAKT_JOB_SUM_SQUARES] = {"sum squares", TAKT_LANE_COMPUTE},
    [TAKT_JOB_CLIP] = {"clip", TAKT_LANE_COMPUTE},
    [TAKT_JOB_UPDATE] = {"update", TAKT_LANE_COMPUTE},
    [TAKT_JOB_SEND] = {"send", TAKT_LANE_LINK},
    [TAKT_JOB_RECEIVE] = {"receive", TAKT_LANE_LINK},
    [TAKT_JOB_SHARE_INPUT] = {"share input", TAKT_LANE_LINK},
    [TAKT_JOB_SHARE_SUMS] = {"share sums", TAKT_LANE_LINK},
    [TAKT_JOB_STAGE_SUMS] = {"stage sums", TAKT_LANE_LINK},
    [TAKT_JOB_COLLECTIVE] = {"collective", TAKT_LANE_LINK},
    [TAKT_JOB_GATHER] = {"gather weight", TAKT_LANE_LINK},
    [TAKT_JOB_SCATTER] = {"sum gradient", TAKT_LANE_LINK},
    [TAKT_JOB_UPLOAD] = {"upload", TAKT_LANE_COPY},
    [TAKT_JOB_DOWNLOAD] = {"download", TAKT_LANE_COPY},
    [TAKT_JOB_SWAP_OUT] = {"swap out", TAKT_LANE_DISK},
    [TAKT_JOB_SWAP_IN] = {"swap in", TAKT_LANE_DISK},
    [TAKT_JOB_STREAM] = {"stream in", TAKT_LANE_DISK},
    [TAKT_JOB_RECALL] = {"recall input", TAKT_LANE_COPY},
    [TAKT_JOB_OFFLOAD] = {"offload", TAKT_LANE_COPY},
    [TAKT_JOB_FETCH] = {"fetch", TAKT_LANE_COPY},
    [TAKT_JOB_STORE] = {"store", TAKT_LANE_STORE},
};

takt_lane takt_job_lane(takt_job_kind kind)
{
    return kinds[kind].lane;
}

const char *takt_job_kind_name(takt_job_kind kind)
{
    return kinds[kind].name;
}

const char *takt_lane_name(takt_lane lane)
{
    static const char names[TAKT_LANE_COUNT][8] = {"compute", "link", "copy", "disk", "store"};
    return names[lane];
}

takt_words takt_job_describe(const takt_job *job)
{
    takt_words words;
    const char *name = takt_job_kind_name(job->kind);
    if (job->action != 0) {
        (void)snprintf(words.text, sizeof words.text, "%s of %u%c%u, layer %u", name, job->stage,
                       job->action, job->microbatch, job->layer);
    } else {
        (void)snprintf(words.text, sizeof words.text, "%s", name);
    }
    return words;
}

bool takt_plan_drops(const takt_step_plan *plan, uint32_t layer, uint32_t microbatch)
{
    const takt_strategy *strategy = &plan->strategy;
    return strategy->dropped && plan->graph->layers[layer].rebuild_cost > 0 &&
           strategy->dropped[(size_t)layer * strategy->schedule.microbatch_count + microbatch];
}
