/* The life of one rank, in a poll loop of its own:
 *
 *     loop_open, loop_seal, loop_train, loop_finish, loop_close
 *
 * A signal that asks for a stop (see stop.h) ends training after the step in hand. */
#ifndef TAKT_RUN_LOOP_H
#define TAKT_RUN_LOOP_H

#include <limits.h>

#include "runtime/app/run/plan.h"
#include "runtime/app/run/progress.h"
#include "runtime/app/run/ticks.h"

/* What a rank has done. After loop_close it may be copied to another process. */
typedef struct rank_report {
    takt_statistics
        statistics; /* as of the latest tick; closing moves its texts to the next three */
    char checkpoint_folder[PATH_MAX];
    char isa[32];
    char disk_engine[32];
    bool stopped;           /* before its last step */
    int output_errno;       /* why it could not write to standard output, or 0 */
    double loss_before;     /* of the evaluation before this run's first step, or NaN */
    uint64_t learnt_tokens; /* in this run's steps */
    uint64_t training_ns;
    uint64_t evaluation_ns;
    bool evaluated; /* the latest evaluation came to its end */
    uint64_t last_save_ns;
    tick_times ticks; /* of steps and evaluations */
    takt_seal_report seal;
    uint64_t peak_resident_bytes; /* filled by whoever started it */
} rank_report;

/* Start it from zero, and set what applies of the first fields. */
typedef struct rank_loop {
    run_plan *plan;
    const takt_config *config;
    uint64_t evaluation_sequences;
    progress_meter lines; /* its settings */

    void *context;
    void (*after_tick)(struct rank_loop *loop);
    void (*after_step)(struct rank_loop *loop);
    takt_status (*print)(struct rank_loop *loop, const progress_line *line, takt_error *error);

    takt_runtime *runtime;
    rank_report report;
    bool has_passed_stop_on;
} rank_loop;

/* Starts the runtime and loads it, which uses the plan up. It fills in the world of plan_share and
 * the scratch memory, and maps an arena if `place` has none. Close it after a failure too. */
takt_status loop_open(rank_loop *self, takt_place place, takt_start start, takt_error *error);

/* Unmaps the scratch memory first, which would count as locked. */
takt_status loop_seal(rank_loop *self, const takt_seal_settings *settings, takt_error *error);

/* Begins a task, such as takt_step_begin, and ticks until it ends. */
takt_status loop_run_task(rank_loop *self, void (*begin)(takt_runtime *), takt_error *error);

/* The steps that the configuration asks for, with their evaluations and their lines. */
takt_status loop_train(rank_loop *self, takt_error *error);
takt_status loop_evaluate(rank_loop *self, takt_error *error);

/* Saves if there is a folder and a step to keep. Either way it sets the digest. */
takt_status loop_finish(rank_loop *self, takt_error *error);

/* Returns `status`, which is how the rank has fared. */
takt_status loop_close(rank_loop *self, takt_status status, takt_error *error);

/* How many of `windows` an evaluation takes; with 0 batches, all. */
uint64_t evaluation_sequences_of(const takt_config *config, uint64_t batches, uint64_t windows);

#endif
