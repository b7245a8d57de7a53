/* A step: get its data, agree on it, run the plan, and take in the result. */
#ifndef TAKT_RUNTIME_TASKS_STEP_H
#define TAKT_RUNTIME_TASKS_STEP_H

#include "runtime/execute/meter.h"
#include "runtime/tasks/evaluate.h"

typedef struct takt_stepper {
    takt_rank *rank;
    takt_saver *saver;
    takt_evaluator *evaluator; /* null without an evaluation's plan */
    takt_meter *meter;
    takt_feed feed;
    takt_clip_result result;
    uint64_t learnt_tokens; /* in the latest step */
    uint32_t blank_batches; /* with nothing to learn, since that step */
} takt_stepper;

/* Asks for the data of the step after the rank's position. */
void takt_step_request_data(takt_stepper *self);

takt_status takt_step_prepare(takt_stepper *self, takt_vote *vote, takt_error *error);
takt_status takt_step_conclude(takt_stepper *self, takt_error *error);
takt_status takt_step_finish(takt_stepper *self, takt_error *error);

#endif
