/* Saving, in the background or as a task, and the digest. A save takes three rounds of votes. They
 * show that rank 0 has made its folder, that every shard is durable, and that the manifest is. */
#ifndef TAKT_RUNTIME_TASKS_SAVE_H
#define TAKT_RUNTIME_TASKS_SAVE_H

#include "runtime/tasks/rank.h"

typedef enum takt_saving {
    TAKT_SAVING_NOTHING,
    TAKT_SAVING_FOLDER,
    TAKT_SAVING_SHARDS,
    TAKT_SAVING_MANIFEST
} takt_saving;

/* All ranks change this together, on the same votes. */
typedef struct takt_saver {
    takt_rank *rank;
    char *folder; /* the ticking thread's copy of the store's path */
    takt_saving stage;
    bool has_begun; /* to save, or has loaded, */
    uint64_t step;  /* this step */
    uint64_t durable_step, resumed_step;
    uint64_t last_step;     /* at which the run means to end */
    uint64_t improved_step; /* the latest whose evaluation was the best so far */
    uint64_t digest, state_digest, digest_step;
    unsigned lost_count;
    bool is_reported;
    uint64_t began_ns, wait_ns;
    uint64_t step_ns; /* how long the latest step took */
} takt_saver;

/* Whether this rank would begin a save before the next step. */
bool takt_saver_is_due(const takt_saver *self);

/* Makes the configuration name the folder that the idle checkpointer holds. */
void takt_saver_note_folder(takt_saver *self);

/* Starts saving the present state in the background; no save may be under way. */
void takt_saver_begin(takt_saver *self);

/* Moves a save on by the latest votes. Called in every round, before the task concludes. */
takt_status takt_saver_advance(takt_saver *self, takt_error *error);

/* Reports a save as soon as this rank knows that it is durable. Called in every tick. */
void takt_saver_report(takt_saver *self);

takt_status takt_save_conclude(takt_saver *self, takt_error *error);
takt_status takt_digest_conclude(takt_saver *self);

#endif
