#include "runtime/compile/retention.h"

#include "runtime/model/config.h"

enum {
    HEADER_BYTES_PER_TENSOR = 256,
    BYTES_PER_FILE = 8192,
    SLOWEST_MACHINE = 8 /* times a plan's estimate of a step */
};

uint64_t takt_checkpoint_rank_bytes(const takt_plan *plan, const takt_rank_plan *rank)
{
    uint64_t bytes = BYTES_PER_FILE;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        if (job->kind == TAKT_JOB_STORE && !plan->description.weights[job->subject].frozen) {
            bytes += takt_weight_saved_bytes(&plan->description.weights[job->subject],
                                             rank->touches[job->first_touch].bytes);
            bytes += job->part == 0 ? HEADER_BYTES_PER_TENSOR : 0;
        }
    }
    return bytes;
}

uint64_t takt_checkpoint_bytes(const takt_plan *plan)
{
    uint64_t bytes = BYTES_PER_FILE;
    for (uint32_t pp = 0; pp < plan->config.pp; pp++) {
        bytes += takt_checkpoint_rank_bytes(plan, &plan->step.ranks[pp]) *
                 (takt_rank_count(plan) / plan->config.pp);
    }
    return bytes;
}

uint64_t takt_config_last_step(const takt_config *config, uint64_t first,
                               const unsigned char *cursor)
{
    const takt_data *data = &config->data;
    const unsigned char start[TAKT_CURSOR_BYTES] = {0};
    uint64_t left = data->steps_left ? data->steps_left(data->context, cursor ? cursor : start,
                                                        takt_config_step_sequences(config))
                                     : UINT64_MAX;
    uint64_t last =
        config->more_steps > 0 ? takt_size_add(first, config->more_steps) : config->last_step;
    return takt_min(last, takt_size_add(first, left));
}

/* The multiples of `every` that lie between the two. */
static uint64_t multiples(uint64_t every, uint64_t first, uint64_t last)
{
    return every > 0 ? (last - 1) / every - first / every : 0;
}

uint64_t takt_checkpoints_at_once(const takt_config *config, uint64_t first, uint64_t last,
                                  uint64_t existing, uint64_t step_ns)
{
    if (last <= first) {
        return existing;
    }
    bool evaluates = config->evaluation.read != NULL;
    uint64_t for_best = evaluates ? multiples(config->evaluation_every_steps, first, last) : 0;
    double by_clock = config->checkpoint_every_seconds == 0
                          ? 0
                          : (double)(last - first - 1) * (double)step_ns * SLOWEST_MACHINE / 1e9 /
                                config->checkpoint_every_seconds;
    double saves = 1 + (double)multiples(config->checkpoint_every_steps, first, last) +
                   (double)for_best + by_clock;
    bool has_interim = for_best > 0 || (config->checkpoint_every_steps > 0 && by_clock >= 1);
    /* Nothing bounds a run that keeps all and does not say when it ends. */
    uint64_t kept = config->checkpoint_keep > 0 ? config->checkpoint_keep
                    : last == UINT64_MAX        ? existing
                                                : UINT32_MAX;
    uint64_t most = takt_max(kept + evaluates + has_interim, existing) + 1;
    return (double)existing + saves < (double)most ? existing + (uint64_t)saves : most;
}

void takt_measure_checkpoints(const takt_plan *plan, takt_checkpoint_usage *usage)
{
    const takt_config *config = &plan->config;
    *usage = (takt_checkpoint_usage){0};
    if (takt_config_saves(config)) {
        usage->each_bytes = takt_checkpoint_bytes(plan);
        usage->count = takt_checkpoints_at_once(config, 0, takt_config_last_step(config, 0, NULL),
                                                0, plan->step.makespan);
    }
}
