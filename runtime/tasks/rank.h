/* What a rank's tasks share: its lanes, where training stands, and where the present task does.
 *
 * A task goes in rounds. It prepares a vote, concludes from all ranks' votes, and may then run a
 * program and finish. Each of those returns TAKT_PENDING to go on, or the task's outcome. */
#ifndef TAKT_RUNTIME_TASKS_RANK_H
#define TAKT_RUNTIME_TASKS_RANK_H

#include "runtime/execute/feeder.h"
#include "runtime/tasks/vote.h"

typedef enum takt_task {
    TAKT_TASK_NONE,
    TAKT_TASK_LOAD,
    TAKT_TASK_STEP,
    TAKT_TASK_SAVE,
    TAKT_TASK_DIGEST,
    TAKT_TASK_EVALUATE
} takt_task;

typedef enum takt_phase {
    TAKT_PHASE_PREPARING,
    TAKT_PHASE_VOTING,
    TAKT_PHASE_RUNNING
} takt_phase;

/* What follows a task that another has begun on its own. */
typedef enum takt_sequel {
    TAKT_SEQUEL_NONE,
    TAKT_SEQUEL_STEP, /* the step that wanted an evaluation for its save */
    TAKT_SEQUEL_FAIL  /* with the failure of the data, now that nothing is lost */
} takt_sequel;

/* Where training stands: with the state itself, all that a checkpoint holds. */
typedef struct takt_position {
    uint64_t steps, tokens, sequences, skipped_steps;
    uint64_t recent_skips[TAKT_CHECKPOINT_RECENT_SKIPS];
    uint32_t recent_skip_count;
    unsigned char cursor[TAKT_CURSOR_BYTES];
    double loss;
    uint64_t origin_digest;
    takt_validation validation;
} takt_position;

typedef struct takt_rank {
    takt_config config;
    takt_groups groups;
    takt_board_group world; /* as in `groups` */
    takt_board *board;
    takt_program *programs; /* as in the plan: the first holds the state */
    uint32_t program_count;
    takt_executor executor;
    takt_disk_lane disk_lane;
    takt_file_weights *files; /* null without a weight map */
    takt_checkpointer checkpointer;
    takt_feeder feeder;
    takt_ballot ballot;
    takt_position position;
    atomic_bool stop_wanted;
    takt_error *data_failure;

    takt_task task;
    takt_sequel sequel;
    takt_phase phase;
    unsigned round; /* the task's own count of how far it is */
    bool settles;   /* the next vote waits for the checkpointer */
    uint64_t voted_ns;
} takt_rank;

/* The log of rank 0, which speaks for all; null on the others. */
static inline const takt_log *takt_rank_log(const takt_rank *rank)
{
    return rank->world.place == 0 ? &rank->config.log : NULL;
}

void takt_rank_switch(takt_rank *rank, takt_task task, takt_sequel sequel);

/* Whether one of the latest votes asks to stop, which is then taken as done. */
bool takt_rank_stops(takt_rank *rank);

/* Asks for data. TAKT_PENDING while it is too early to vote; else sets the vote's `data`. */
takt_status takt_rank_poll_data(takt_rank *rank, takt_feed *feed, takt_vote *vote);

/* What the latest votes say of the next batch, over all replicas. */
takt_learnt takt_rank_learnt(const takt_rank *rank);

/* TAKT_OK unless some rank's data has failed. The task then gives way to a save, if there is
 * anything to lose. */
takt_status takt_rank_check_data(takt_rank *rank, takt_error *error);

#endif
