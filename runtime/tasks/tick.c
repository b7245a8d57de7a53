/* Ticks: the rounds that every task is made of. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "runtime/model/config.h"
#include "runtime/tasks/runtime.h"
#include "runtime/tasks/watch.h"

enum {
    ROUNDS_PER_TICK = 4
};

static void begin(takt_runtime *runtime, takt_task task)
{
    if (runtime->failure->status != TAKT_OK) {
        return;
    }
    assert(runtime->rank.task == TAKT_TASK_NONE);
    takt_rank_switch(&runtime->rank, task, TAKT_SEQUEL_NONE);
    takt_wake(runtime->settings.wake_descriptor);
}

void takt_load_begin(takt_runtime *runtime, const takt_start *start)
{
    if (!runtime->loading.is_done) {
        takt_checkpointer_start_from(&runtime->rank.checkpointer, start);
    }
    begin(runtime, TAKT_TASK_LOAD);
}

void takt_step_begin(takt_runtime *runtime)
{
    begin(runtime, TAKT_TASK_STEP);
}

void takt_save_begin(takt_runtime *runtime)
{
    begin(runtime, TAKT_TASK_SAVE);
}

void takt_digest_begin(takt_runtime *runtime)
{
    begin(runtime, TAKT_TASK_DIGEST);
}

void takt_evaluate_begin(takt_runtime *runtime, uint64_t sequences)
{
    begin(runtime, TAKT_TASK_EVALUATE);
    if (TAKT_WITH_EVALUATION && runtime->stepper.evaluator) {
        takt_evaluator_restart(runtime->stepper.evaluator, sequences);
    }
}

void takt_stop(takt_runtime *runtime)
{
    atomic_store(&runtime->rank.stop_wanted, true);
    takt_wake(runtime->settings.wake_descriptor);
}

int takt_descriptor(const takt_runtime *runtime)
{
    return runtime->descriptor;
}

static const char *task_name(unsigned task)
{
    static const char names[][16] = {"nothing", "a load",   "a step",
                                     "a save",  "a digest", "an evaluation"};
    return names[task < TAKT_COUNT_OF(names) ? task : 0];
}

static takt_status check_task(const takt_runtime *runtime, takt_error *error)
{
    const takt_rank *rank = &runtime->rank;
    takt_task task = rank->task;
    if (runtime->loading.is_done == (task == TAKT_TASK_LOAD)) {
        return takt_fail(error, TAKT_INVALID, "call takt_load once, before any other task");
    }
    if (rank->config.evaluates_only && (task == TAKT_TASK_STEP || task == TAKT_TASK_SAVE)) {
        return takt_fail(error, TAKT_INVALID, "%s needs a plan without config.evaluates_only",
                         task_name(task));
    }
    if (rank->config.replays && task == TAKT_TASK_SAVE) {
        return takt_fail(error, TAKT_INVALID, "a save needs a plan without config.replays");
    }
    if (task == TAKT_TASK_EVALUATE && !TAKT_WITH_EVALUATION) {
        return takt_refuse_feature("an evaluation", "TAKT_WITH_EVALUATION", error);
    }
    if (task == TAKT_TASK_EVALUATE && !rank->config.evaluation.read) {
        return takt_fail(error, TAKT_INVALID,
                         "an evaluation needs data; set config.evaluation.read before compiling");
    }
    return TAKT_OK;
}

static takt_status prepare(takt_runtime *runtime, takt_vote *vote, takt_error *error)
{
    switch (runtime->rank.task) {
    case TAKT_TASK_LOAD:
        return takt_load_prepare(&runtime->loading, vote);
    case TAKT_TASK_STEP:
        return takt_step_prepare(&runtime->stepper, vote, error);
    case TAKT_TASK_EVALUATE:
        return TAKT_WITH_EVALUATION ? takt_evaluate_prepare(runtime->stepper.evaluator, vote)
                                    : TAKT_OK;
    default:
        return TAKT_OK;
    }
}

/* TAKT_OK once the vote is cast. */
static takt_status cast_vote(takt_runtime *runtime, takt_error *error)
{
    takt_rank *rank = &runtime->rank;
    const takt_checkpointer *checkpointer = &rank->checkpointer;
    takt_status status = check_task(runtime, error);
    if (status != TAKT_OK || (rank->settles && !takt_worker_is_idle(&checkpointer->worker))) {
        return status == TAKT_OK ? TAKT_PENDING : status;
    }
    takt_vote *vote = memset(&rank->ballot.votes[rank->world.place], 0, sizeof *vote);
    status = prepare(runtime, vote, error);
    if (status != TAKT_OK) {
        return status;
    }
    vote->task = (uint8_t)rank->task;
    vote->stop = atomic_load(&rank->stop_wanted);
    vote->save_is_due = takt_saver_is_due(&runtime->saver);
    vote->has_reply = takt_worker_is_idle(&checkpointer->worker);
    if (vote->has_reply) {
        vote->reply = takt_checkpointer_reply(checkpointer);
    }
    bool has_room = !takt_load_introduces(rank) && !takt_is_failure(vote->data);
    if (has_room && vote->reply.has_setback) {
        memcpy(vote->notice, checkpointer->fault.error.message, sizeof vote->notice - 1);
    } else if (has_room) {
        (void)takt_notices_take(runtime->notices, vote->notice);
    }
    takt_ballot_cast(&rank->ballot, &rank->executor);
    return TAKT_OK;
}

static takt_status conclude(takt_runtime *runtime, takt_error *error)
{
    takt_rank *rank = &runtime->rank;
    const takt_vote *votes = rank->ballot.votes;
    for (uint32_t i = 0; i < rank->world.size; i++) {
        if (votes[i].task != votes[0].task) {
            return takt_fail(error, TAKT_INVALID,
                             "rank 0 began %s and rank %u %s; all ranks must do the same tasks, so "
                             "give them the same --steps and --eval-every",
                             task_name(votes[0].task), i, task_name(votes[i].task));
        }
        if (!takt_load_introduces(rank) && !votes[i].reply.has_setback &&
            !takt_is_failure(votes[i].data) && votes[i].notice[0]) {
            takt_notices_say(runtime->notices, takt_rank_log(rank), votes[i].notice);
        }
    }
    if (TAKT_WITH_CHECKPOINTS && takt_saver_advance(&runtime->saver, error) != TAKT_OK) {
        return error->status;
    }
    switch (rank->task) {
    case TAKT_TASK_LOAD:
        return takt_load_conclude(&runtime->loading, error);
    case TAKT_TASK_STEP:
        return takt_step_conclude(&runtime->stepper, error);
    case TAKT_TASK_SAVE:
        return takt_save_conclude(&runtime->saver, error);
    case TAKT_TASK_EVALUATE:
        return TAKT_WITH_EVALUATION ? takt_evaluate_conclude(runtime->stepper.evaluator, error)
                                    : TAKT_OK;
    default:
        return takt_digest_conclude(&runtime->saver);
    }
}

/* What a task's outcome means for the one that the caller began. */
static takt_status follow_sequel(takt_runtime *runtime, takt_status status, takt_error *error)
{
    takt_rank *rank = &runtime->rank;
    if ((status != TAKT_OK && status != TAKT_END) || rank->sequel == TAKT_SEQUEL_NONE) {
        return status;
    }
    if (rank->sequel == TAKT_SEQUEL_FAIL) {
        *error = *rank->data_failure;
        return error->status;
    }
    takt_rank_switch(rank, TAKT_TASK_STEP, TAKT_SEQUEL_NONE);
    return TAKT_PENDING;
}

static takt_status advance(takt_runtime *runtime, takt_error *error)
{
    takt_rank *rank = &runtime->rank;
    for (unsigned round = 0; round < ROUNDS_PER_TICK; round++) {
        takt_status status = TAKT_OK;
        if (rank->phase == TAKT_PHASE_PREPARING) {
            status = cast_vote(runtime, error);
            if (status != TAKT_OK) {
                return status;
            }
            rank->phase = TAKT_PHASE_VOTING;
        }
        if (rank->phase == TAKT_PHASE_VOTING) {
            if (!takt_ballot_is_counted(&rank->ballot, &rank->executor)) {
                return TAKT_PENDING;
            }
            rank->phase = TAKT_PHASE_PREPARING;
            status = follow_sequel(runtime, conclude(runtime, error), error);
            rank->voted_ns = takt_clock_ns();
        } else {
            status = takt_executor_advance(&rank->executor) ? TAKT_OK : TAKT_PENDING;
            if (status != TAKT_OK) {
                return status;
            }
            rank->phase = TAKT_PHASE_PREPARING;
            status = TAKT_WITH_EVALUATION && rank->task == TAKT_TASK_EVALUATE
                         ? takt_evaluate_finish(runtime->stepper.evaluator)
                         : takt_step_finish(&runtime->stepper, error);
        }
        if (status != TAKT_PENDING) {
            return status;
        }
    }
    takt_wake(runtime->settings.wake_descriptor);
    return TAKT_PENDING;
}

takt_status takt_tick(takt_runtime *runtime, takt_error *error)
{
    takt_rank *rank = &runtime->rank;
    /* Cleared first, so that whatever happens from here on makes the descriptor readable again. */
    uint64_t count = 0;
    (void)!read(runtime->settings.wake_descriptor, &count, sizeof count);
    (void)!read(runtime->timer_descriptor, &count, sizeof count);

    takt_error *failure = runtime->failure;
    if (failure->status == TAKT_OK) {
        takt_status status = takt_watch(rank, &runtime->overdue_since_ns, failure);
        if (TAKT_WITH_CHECKPOINTS) {
            takt_saver_report(&runtime->saver);
        }
        if (status == TAKT_OK && rank->task != TAKT_TASK_NONE) {
            status = advance(runtime, failure);
        }
        if (TAKT_WITH_CHECKPOINTS) {
            takt_checkpointer_nudge(&rank->checkpointer);
        }
        rank->task = status == TAKT_PENDING ? rank->task : TAKT_TASK_NONE;
        failure->status = takt_is_failure(status) ? status : TAKT_OK;
        if (!takt_is_failure(status)) {
            return status;
        }
        takt_board_announce(rank->board, &runtime->settings, failure);
    }
    *error = *failure;
    return error->status;
}

static takt_status finish(takt_runtime *runtime, takt_error *error)
{
    /* Every wait of a task has a deadline, which ticks keep, except that for late data. */
    takt_status status = takt_tick(runtime, error);
    while (status == TAKT_PENDING) {
        (void)poll(&(struct pollfd){.fd = runtime->descriptor, .events = POLLIN}, 1, -1);
        status = takt_tick(runtime, error);
    }
    return status;
}

takt_status takt_load(takt_runtime *runtime, const takt_start *start, takt_error *error)
{
    takt_load_begin(runtime, start);
    return finish(runtime, error);
}

takt_status takt_step(takt_runtime *runtime, takt_error *error)
{
    takt_step_begin(runtime);
    return finish(runtime, error);
}

takt_status takt_save(takt_runtime *runtime, takt_error *error)
{
    takt_save_begin(runtime);
    return finish(runtime, error);
}

takt_status takt_digest(takt_runtime *runtime, takt_error *error)
{
    takt_digest_begin(runtime);
    return finish(runtime, error);
}

takt_status takt_evaluate(takt_runtime *runtime, uint64_t sequences, takt_error *error)
{
    takt_evaluate_begin(runtime, sequences);
    return finish(runtime, error);
}
