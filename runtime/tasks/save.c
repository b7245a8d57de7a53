#include "runtime/tasks/save.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/compile/retention.h"
#include "runtime/model/config.h"
#include "runtime/state/adopt.h"

enum {
    MOST_LOST_SAVES = 3 /* in a row */
};

static bool is_covered(const takt_saver *self)
{
    const takt_rank *rank = self->rank;
    return self->has_begun && self->step == rank->position.steps;
}

static bool is_regular(const takt_saver *self)
{
    const takt_rank *rank = self->rank;
    uint64_t every = rank->config.checkpoint_every_steps;
    return every > 0 && rank->position.steps % every == 0;
}

/* Early by one step, so that no more than the period's work is ever at stake. */
static bool is_timely(const takt_saver *self)
{
    const takt_rank *rank = self->rank;
    uint64_t period_ns = (uint64_t)rank->config.checkpoint_every_seconds * 1000000000U;
    return period_ns > 0 && takt_clock_ns() + self->step_ns - self->began_ns >= period_ns;
}

bool takt_saver_is_due(const takt_saver *self)
{
    const takt_rank *rank = self->rank;
    uint64_t steps = rank->position.steps;
    return takt_config_saves(&rank->config) && steps > 0 && !is_covered(self) &&
           (is_regular(self) || is_timely(self) || self->lost_count > 0 ||
            self->improved_step == steps);
}

#if TAKT_WITH_CHECKPOINTS
void takt_saver_begin(takt_saver *self)
{
    takt_rank *rank = self->rank;
    const takt_position *position = &rank->position;
    takt_checkpointer *checkpointer = &rank->checkpointer;
    takt_checkpoint_info *info = checkpointer->info;
    takt_describe_run(&rank->config, info);
    info->steps = position->steps;
    info->tokens = position->tokens;
    info->sequences = position->sequences;
    info->skipped_steps = position->skipped_steps;
    info->recent_skip_count = position->recent_skip_count;
    memcpy(info->recent_skips, position->recent_skips, sizeof info->recent_skips);
    info->cursor_bytes = TAKT_CURSOR_BYTES;
    memcpy(info->cursor, position->cursor, TAKT_CURSOR_BYTES);
    info->loss = position->loss;
    info->origin_digest = position->origin_digest;
    info->last_step = self->last_step;
    info->validation = position->validation;

    /* One that only guards against a loss of work must not push out those that were asked for. */
    bool is_periodic = rank->config.checkpoint_every_steps == 0 && is_timely(self);
    checkpointer->is_interim = rank->task == TAKT_TASK_STEP && !is_regular(self) && !is_periodic;
    checkpointer->is_saved = is_covered(self);
    self->stage = TAKT_SAVING_FOLDER;
    self->has_begun = true;
    self->step = position->steps;
    if (!checkpointer->is_interim || is_timely(self)) {
        self->began_ns = takt_clock_ns();
    }
    takt_checkpointer_send(checkpointer, TAKT_REQUEST_PREPARE);
}

void takt_saver_note_folder(takt_saver *self)
{
    takt_rank *rank = self->rank;
    takt_checkpointer *checkpointer = &rank->checkpointer;
    if (checkpointer->folders.store.open) {
        (void)snprintf(self->folder, TAKT_PATH_BYTES, "%s", checkpointer->folders.store.folder);
        rank->config.checkpoint_folder = self->folder;
    }
}

static void begin_shards(takt_saver *self)
{
    takt_rank *rank = self->rank;
    const takt_vote *first = &rank->ballot.votes[0];
    rank->position.validation = first->reply.validation;
    self->stage = first->reply.is_saved ? TAKT_SAVING_NOTHING : TAKT_SAVING_SHARDS;
    if (!first->reply.is_saved) {
        rank->checkpointer.folders.store_name = first->reply.store_name;
        takt_executor_expect_save(&rank->executor, rank->programs);
        takt_checkpointer_send(&rank->checkpointer, TAKT_REQUEST_SAVE);
    }
}

static void begin_commit(takt_saver *self)
{
    takt_rank *rank = self->rank;
    takt_checkpointer *checkpointer = &rank->checkpointer;
    takt_digests digests = takt_ballot_digests(&rank->ballot);
    self->digest = digests.weights;
    self->digest_step = self->step;
    self->stage = TAKT_SAVING_MANIFEST;
    takt_saver_note_folder(self);
    if (rank->world.place != 0) {
        return;
    }
    checkpointer->info->weights_digest = digests.weights;
    checkpointer->info->state_digest = digests.state;
    for (uint32_t i = 0; i < rank->world.size; i++) {
        checkpointer->receipts[i] = rank->ballot.votes[i].reply.receipt;
    }
    self->is_reported = false;
    takt_checkpointer_send(checkpointer, TAKT_REQUEST_COMMIT);
}

void takt_saver_report(takt_saver *self)
{
    takt_rank *rank = self->rank;
    if (self->stage == TAKT_SAVING_MANIFEST && rank->world.place == 0 && !self->is_reported &&
        takt_worker_is_idle(&rank->checkpointer.worker) && !rank->checkpointer.has_setback) {
        self->is_reported = true;
        self->durable_step = self->step;
        takt_log_format(&rank->config.log, TAKT_LOG_INFO, "saved step %" PRIu64 " in %s",
                        self->step, rank->config.checkpoint_folder);
    }
}

/* Its files were taken away under it, so the state is saved again at the next chance. */
static takt_status lose(takt_saver *self, const takt_vote *setback, takt_error *error)
{
    takt_rank *rank = self->rank;
    rank->checkpointer.has_setback = false;
    self->stage = TAKT_SAVING_NOTHING;
    self->has_begun = false;
    if (++self->lost_count == MOST_LOST_SAVES) {
        return takt_fail(error, TAKT_IO, "%s", setback->notice);
    }
    takt_log_format(takt_rank_log(rank), TAKT_LOG_NOTICE,
                    "the save of step %" PRIu64 " was lost, and takt saves again: %s", self->step,
                    setback->notice);
    return TAKT_OK;
}

takt_status takt_saver_advance(takt_saver *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    for (uint32_t i = 0; i < rank->world.size; i++) {
        if (self->stage == TAKT_SAVING_NOTHING || !rank->ballot.votes[i].has_reply) {
            return TAKT_OK;
        }
    }
    const takt_vote *setback = takt_ballot_setback(&rank->ballot);
    if (setback) {
        return lose(self, setback, error);
    }
    if (self->stage == TAKT_SAVING_FOLDER) {
        begin_shards(self);
    } else if (self->stage == TAKT_SAVING_SHARDS) {
        begin_commit(self);
    } else {
        takt_saver_report(self);
        self->durable_step = self->step;
        self->stage = TAKT_SAVING_NOTHING;
        self->lost_count = 0;
    }
    return TAKT_OK;
}
#endif

takt_status takt_save_conclude(takt_saver *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    if (!TAKT_WITH_CHECKPOINTS || !rank->config.checkpoint_folder) {
        return takt_fail(error, TAKT_INVALID,
                         "there is no folder to save to; add --checkpoint-dir");
    }
    if (self->stage != TAKT_SAVING_NOTHING) {
        return TAKT_PENDING;
    }
    /* A step that was saved before this task began may have been deleted since. */
    if (rank->round > 0 && is_covered(self)) {
        return TAKT_OK;
    }
    rank->round++;
    takt_saver_begin(self);
    return TAKT_PENDING;
}

takt_status takt_digest_conclude(takt_saver *self)
{
    takt_rank *rank = self->rank;
    if (self->stage != TAKT_SAVING_NOTHING) {
        return TAKT_PENDING;
    }
    if (rank->round > 0) {
        takt_digests digests = takt_ballot_digests(&rank->ballot);
        self->digest = digests.weights;
        self->state_digest = rank->config.replays ? digests.state : 0;
        self->digest_step = rank->position.steps;
    }
    if (self->digest_step == rank->position.steps) {
        return TAKT_OK;
    }
    rank->round++;
    takt_checkpointer_send(&rank->checkpointer, TAKT_REQUEST_DIGEST);
    return TAKT_PENDING;
}
