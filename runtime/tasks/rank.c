#include "runtime/tasks/rank.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/model/config.h"

enum {
    IDLE_VOTE_INTERVAL_NS = 90000000
};

void takt_rank_switch(takt_rank *rank, takt_task task, takt_sequel sequel)
{
    rank->task = task;
    rank->sequel = sequel;
    rank->phase = TAKT_PHASE_PREPARING;
    rank->round = 0;
    rank->settles = task != TAKT_TASK_STEP && task != TAKT_TASK_EVALUATE;
    rank->voted_ns = takt_clock_ns();
}

takt_status takt_rank_poll_data(takt_rank *rank, takt_feed *feed, takt_vote *vote)
{
    if (atomic_load(&rank->stop_wanted)) {
        vote->data = TAKT_PENDING;
        return TAKT_OK;
    }
    bool is_late = false;
    takt_status answer = takt_feeder_poll(&rank->feeder, feed, &is_late, rank->data_failure);
    /* Votes go on while the data is late, so that stops and saves do too. */
    if (answer == TAKT_PENDING &&
        (!is_late || takt_clock_ns() - rank->voted_ns < IDLE_VOTE_INTERVAL_NS)) {
        return TAKT_PENDING;
    }
    vote->data = (uint8_t)answer;
    if (answer != TAKT_PENDING && !takt_is_failure(answer)) {
        vote->learnt = feed->learnt;
    }
    if (takt_is_failure(answer)) {
        (void)snprintf(vote->notice, sizeof vote->notice, "%.511s", rank->data_failure->message);
    }
    return TAKT_OK;
}

takt_learnt takt_rank_learnt(const takt_rank *rank)
{
    takt_layout layout = takt_config_layout(&rank->config);
    takt_learnt all = {0};
    for (uint32_t i = 0; i < rank->world.size; i += rank->world.size / takt_batch_count(&layout)) {
        const takt_learnt *own = &rank->ballot.votes[i].learnt;
        all.weight += own->weight;
        all.tokens += own->tokens;
        /* Replicas wait for each other anyway, and a model may let them exchange activations. */
        all.microbatches = takt_max32(all.microbatches, own->microbatches);
    }
    return all;
}

takt_status takt_rank_check_data(takt_rank *rank, takt_error *error)
{
    const takt_vote *vote = rank->ballot.votes;
    const takt_vote *end = vote + rank->world.size;
    while (vote < end && !takt_is_failure(vote->data)) {
        vote++;
    }
    if (vote == end) {
        return TAKT_OK;
    }
    takt_status status = takt_fail(rank->data_failure, vote->data, "%s", vote->notice);
    if (!TAKT_WITH_CHECKPOINTS || !takt_config_saves(&rank->config) || rank->position.steps == 0) {
        *error = *rank->data_failure;
        return status;
    }
    takt_error_append(rank->data_failure, "; step %" PRIu64 " is saved for --resume",
                      rank->position.steps);
    takt_rank_switch(rank, TAKT_TASK_SAVE, TAKT_SEQUEL_FAIL);
    return TAKT_PENDING;
}

bool takt_rank_stops(takt_rank *rank)
{
    for (uint32_t i = 0; i < rank->world.size; i++) {
        if (rank->ballot.votes[i].stop) {
            atomic_store(&rank->stop_wanted, false);
            return true;
        }
    }
    return false;
}
