/* A checkpoint folder as rank 0 keeps it: locked, committed to and pruned. Calls block, on the
 * disk queue's thread.
 *
 * A job starts with open, chooses a checkpoint (io/steps.h, io/source.h), then calls resume_from
 * and tidy. In a save every rank writes a shard (io/shard.h); with all their receipts rank 0 calls
 * commit and prune, and without them tidy. */
#ifndef TAKT_IO_STORE_H
#define TAKT_IO_STORE_H

#include "io/steps.h"
#include "takt_checkpoint.h"

/* All zero is closed. */
typedef struct takt_store {
    takt_disk *disk;
    const char *folder; /* the caller's, until the store is closed */
    bool open;
    int lock;

    /* The checkpoints after `resumed`, up to `newest_passed`, were passed over. */
    takt_step_id resumed;
    takt_step_id newest_passed;
    bool passed_are_damaged;
} takt_store;

/* Creates the folder and its parents, and locks it until close or the end of the process; changes
 * nothing in it. If another job has it, waits up to `wait_ms`, since a job that was just killed
 * may still be dying, and then fails with TAKT_INVALID. A failure leaves the store closed. */
takt_status takt_store_open(takt_store *store, takt_disk *disk, const char *folder,
                            uint32_t wait_ms, takt_error *error);
void takt_store_close(takt_store *store);

/* The run goes on from `id`, so newer checkpoints no longer count among those to keep. If they
 * were passed over for damage, and not by the user's choice, the next pruning removes them. */
takt_status takt_store_resume_from(takt_store *store, takt_step_id id, bool newer_are_damaged,
                                   takt_error *error);

/* Removes what unfinished saves and pruning left. It would spoil a save in progress, so no rank may
 * begin a shard until it returns; a training step in between ensures that. A failure only costs
 * disk space. */
takt_status takt_store_tidy(takt_store *store, takt_error *error);

/* Makes the shards of step info->steps the newest checkpoint, at once and durably. *id may be
 * null. After a failure its files are removed where possible and earlier checkpoints stand. */
takt_status takt_store_commit(takt_store *store, const takt_checkpoint_info *info,
                              const takt_receipt *receipts, uint32_t receipt_count,
                              takt_step_id *id, takt_error *error);

/* After a commit, removes all behind the newest `keep` good checkpoints; 0 keeps every good one.
 * Ranks may be writing their next shards. A failure only costs disk space, and the next pruning
 * takes up the work. */
takt_status takt_store_prune(takt_store *store, uint32_t keep, takt_error *error);

#endif
