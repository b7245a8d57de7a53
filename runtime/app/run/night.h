/* A night as a program runs it: with its lines on standard output, and ranks that it forks.
 *
 *     night_open, takt_tune_gather, night_work, night_conclude, takt_tune_close
 *
 * A signal that asks for a stop (see stop.h) ends it as stopped. */
#ifndef TAKT_RUN_NIGHT_H
#define TAKT_RUN_NIGHT_H

#include "runtime/app/run/progress.h"

/* Start it from zero, and set what applies of the first fields. */
typedef struct night_run {
    takt_tune_settings settings; /* but for its hooks */
    void *memory;
    size_t bytes;
    progress_meter lines; /* its settings */
    bool follows;         /* another process has opened the night and gathered */

    /* Whenever work gets done, in any phase but those that config.progress tells of. May be null.
     */
    void (*pulse)(void);

    /* In each rank's process: before any seal, before it starts, and at the night's events. All may
     * be null. */
    takt_status (*prepare)(struct night_run *run, uint32_t rank, takt_error *error);
    void (*place)(struct night_run *run, takt_place *place);
    takt_status (*observe)(struct night_run *run, takt_tune_event event, takt_runtime *runtime,
                           const takt_statistics *statistics, takt_error *error);

    takt_night *night;
    uint32_t rank;
    void *world;
    bool is_working;
    uint64_t progress; /* of the rank, as of the latest pulse */
} night_run;

takt_status night_open(night_run *self, takt_error *error);

/* All ranks, if there is a plan. Several are forked. */
takt_status night_work(night_run *self, takt_error *error);

/* One rank, in this process. */
takt_status night_work_as(night_run *self, uint32_t rank, takt_error *error);

/* Prints the last line too. */
takt_status night_conclude(night_run *self, takt_tune_result *result, takt_error *error);

#endif
