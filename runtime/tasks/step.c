#include "runtime/tasks/step.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/model/config.h"
#include "runtime/model/recipe.h"

/* The task's rounds: before the step, and after one whose result ends the run. */
enum {
    BEFORE,
    FAILING
};

enum {
    MOST_BLANK_BATCHES = 1000
};

void takt_step_request_data(takt_stepper *self)
{
    takt_rank *rank = self->rank;
    takt_feed_request_batch(&self->feed, rank->position.sequences,
                            takt_config_step_sequences(&rank->config), rank->position.cursor);
}

takt_status takt_step_prepare(takt_stepper *self, takt_vote *vote, takt_error *error)
{
    vote->pace = self->meter ? self->meter->pace : 0;
    takt_rank *rank = self->rank;
    if (rank->feeder.reads && !rank->config.data.read) {
        return takt_fail(error, TAKT_INVALID, "a step needs data; set config.data.read");
    }
    if (self->blank_batches == MOST_BLANK_BATCHES) {
        vote->data = TAKT_INVALID;
        (void)snprintf(vote->notice, sizeof vote->notice,
                       "%.300s has nothing to learn in %d batches in a row; give some tokens a "
                       "loss weight above 0",
                       rank->config.data.name ? rank->config.data.name : "the data",
                       MOST_BLANK_BATCHES);
        return TAKT_OK;
    }
    return rank->round == BEFORE ? takt_rank_poll_data(rank, &self->feed, vote) : TAKT_OK;
}

/* So that every checkpoint can be told from a better one. */
static bool begin_evaluation(takt_stepper *self)
{
    takt_rank *rank = self->rank;
    takt_evaluator *evaluator = self->evaluator;
    if (!TAKT_WITH_EVALUATION || !evaluator || evaluator->tally.wanted == 0 ||
        rank->config.tallies || evaluator->ended_step == rank->position.steps) {
        return false;
    }
    takt_evaluator_restart(evaluator, evaluator->tally.wanted);
    takt_rank_switch(rank, TAKT_TASK_EVALUATE, TAKT_SEQUEL_STEP);
    return true;
}

/* False while the step has to wait for a save: for the one before it, or for its own folder. */
static bool begin_due_save(takt_stepper *self)
{
    takt_rank *rank = self->rank;
    takt_saver *saver = self->saver;
    if (rank->settles) {
        saver->wait_ns += takt_clock_ns() - rank->voted_ns;
    }
    bool is_due = rank->ballot.votes[0].save_is_due;
    if (is_due && begin_evaluation(self)) {
        return false;
    }
    if (TAKT_WITH_CHECKPOINTS && is_due && saver->stage == TAKT_SAVING_NOTHING) {
        takt_saver_begin(saver);
    }
    rank->settles = is_due || saver->stage == TAKT_SAVING_FOLDER;
    return !rank->settles;
}

static takt_status refuse_result(const takt_stepper *self, takt_error *error)
{
    const takt_rank *rank = self->rank;
    const takt_position *position = &rank->position;
    takt_error_set(error, TAKT_NOT_FINITE,
                   "the loss or the gradient norm of step %" PRIu64
                   " is not finite, and the weights were left as they were; ",
                   position->steps + 1);
    if (position->skipped_steps > 0) {
        takt_error_append(error, "%" PRIu64 " such steps have been skipped, so ",
                          position->skipped_steps);
    }
    takt_error_append(error, "lower --lr, or let more steps be skipped with --skip-nonfinite");
    return TAKT_NOT_FINITE;
}

static void leave_batch(takt_stepper *self)
{
    takt_position *position = &self->rank->position;
    position->sequences += takt_config_step_sequences(&self->rank->config);
    memcpy(position->cursor, self->feed.request.cursor, TAKT_CURSOR_BYTES);
    takt_step_request_data(self);
}

/* A batch with nothing to learn has no mean loss, and must not move the weights by their momentum.
 */
static void begin_step(takt_stepper *self)
{
    takt_rank *rank = self->rank;
    const takt_position *position = &rank->position;
    takt_learnt learnt = takt_rank_learnt(rank);
    if (learnt.tokens == 0) {
        if (self->blank_batches++ == 0) {
            takt_log_format(takt_rank_log(rank), TAKT_LOG_NOTICE,
                            "passed over a batch with nothing to learn, before step %" PRIu64,
                            position->steps + 1);
        }
        leave_batch(self);
        return;
    }
    self->blank_batches = 0;
    takt_executor_begin(&rank->executor, rank->programs, position->steps + 1,
                        position->steps + 1 - position->skipped_steps, learnt);
    rank->phase = TAKT_PHASE_RUNNING;
}

takt_status takt_step_conclude(takt_stepper *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    if (rank->round == FAILING) {
        return self->saver->stage == TAKT_SAVING_NOTHING ? refuse_result(self, error)
                                                         : TAKT_PENDING;
    }
    takt_status data = takt_rank_check_data(rank, error);
    if (data != TAKT_OK) {
        return data;
    }
    if (!begin_due_save(self)) {
        return TAKT_PENDING;
    }
    if (takt_rank_stops(rank)) {
        return TAKT_STOPPED;
    }
    for (uint32_t i = 0; i < rank->world.size; i++) {
        const takt_vote *vote = &rank->ballot.votes[i];
        data = data == TAKT_END || vote->data == TAKT_OK ? data : (takt_status)vote->data;
    }
    if (data == TAKT_END) {
        takt_step_request_data(self);
        return TAKT_END;
    }
    if (data == TAKT_OK) {
        begin_step(self);
    }
    return TAKT_PENDING;
}

static void record_skip(takt_stepper *self)
{
    takt_rank *rank = self->rank;
    takt_position *position = &rank->position;
    if (position->recent_skip_count == TAKT_CHECKPOINT_RECENT_SKIPS) {
        memmove(position->recent_skips, position->recent_skips + 1,
                --position->recent_skip_count * sizeof position->recent_skips[0]);
    }
    position->recent_skips[position->recent_skip_count++] = position->steps;
    position->skipped_steps++;
    takt_log_format(takt_rank_log(rank), TAKT_LOG_NOTICE,
                    "skipped step %" PRIu64 ", whose loss or gradient norm is not finite (%" PRIu64
                    " of the %u that --skip-nonfinite allows)",
                    position->steps, position->skipped_steps, rank->config.max_skipped_steps);
}

/* Also of a step that ends the run, which the report then shows. */
static void record_step(const takt_stepper *self)
{
    const takt_rank *rank = self->rank;
    const takt_config *config = &rank->config;
    uint64_t step = rank->position.steps + 1;
    takt_history_record record = {
        .kind = TAKT_HISTORY_STEP,
        .steps = 1,
        .step = step,
        .loss = self->result.loss,
        .grad_norm = self->result.norm,
        .learning_rate = takt_recipe_learning_rate(&config->recipe, step),
        .seconds = (double)(takt_clock_ns() - rank->voted_ns) / 1e9,
        .tokens = takt_config_step_sequences(config) * config->sequence_length,
    };
    takt_recorder_add(rank->checkpointer.recorder, record);
}

/* By the votes that began this step, and so for the step before. */
static void compare_paces(takt_stepper *self)
{
    const takt_ballot *ballot = &self->rank->ballot;
    uint64_t slowest = 0;
    for (uint32_t i = 0; i < ballot->count; i++) {
        slowest = takt_max(slowest, ballot->votes[i].pace);
    }
    if (self->meter) {
        self->meter->own_paces += self->meter->pace;
        self->meter->slowest_paces += slowest;
    }
}

takt_status takt_step_finish(takt_stepper *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    const takt_config *config = &rank->config;
    takt_position *position = &rank->position;
    self->result = *(const takt_clip_result *)rank->programs->result;
    self->learnt_tokens = takt_rank_learnt(rank).tokens;
    compare_paces(self);
    takt_meter_add(self->meter, rank->programs);
    if (TAKT_WITH_CHECKPOINTS) {
        record_step(self);
    }
    if (!self->result.finite && position->skipped_steps >= config->max_skipped_steps) {
        /* A save of an earlier step that is under way is the best place to resume from. */
        rank->round = FAILING;
        rank->settles = true;
        return self->saver->stage == TAKT_SAVING_NOTHING ? refuse_result(self, error)
                                                         : TAKT_PENDING;
    }
    self->saver->step_ns = takt_clock_ns() - rank->voted_ns;
    position->steps++;
    position->tokens += takt_config_step_sequences(config) * config->sequence_length;
    position->loss = self->result.loss;
    position->validation.loss = NAN;
    leave_batch(self);
    if (!self->result.finite) {
        record_skip(self);
    }
    return TAKT_OK;
}
