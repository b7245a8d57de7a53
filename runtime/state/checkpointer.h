/* The store lane: a thread for all that goes over the whole state or waits for a folder. It takes
 * one request at a time. The ticking thread sets a request's inputs before sending it, and reads
 * its results once the thread is idle again. */
#ifndef TAKT_RUNTIME_STATE_CHECKPOINTER_H
#define TAKT_RUNTIME_STATE_CHECKPOINTER_H

#include "runtime/state/loader.h"
#include "runtime/state/recorder.h"

typedef enum takt_request {
    TAKT_REQUEST_LOAD,
    TAKT_REQUEST_DIGEST,
    TAKT_REQUEST_VERIFY,
    TAKT_REQUEST_DIGEST_MODEL,
    TAKT_REQUEST_SAVE,
    /* The rest are rank 0's, and do nothing on the others. */
    TAKT_REQUEST_CHOOSE,
    TAKT_REQUEST_SETTLE,
    TAKT_REQUEST_PREPARE,
    TAKT_REQUEST_COMMIT
} takt_request;

/* What the other ranks learn of the latest request. */
typedef struct takt_reply {
    /* A checkpoint is damaged, the model is gone, or a save's files are. The run goes on, and
     * fault.error has the words. */
    bool has_setback;
    bool has_chosen, is_saved;
    takt_step_id chosen;
    takt_store_name store_name;
    takt_validation validation;
    takt_digests digests;
    takt_receipt receipt;
} takt_reply;

typedef struct takt_checkpointer {
    takt_worker worker;
    takt_fault fault;
    takt_tiles tiles;
    takt_folders folders;
    takt_loader loader;
    takt_file_weights *files; /* may be null */
    takt_recorder *recorder;  /* null on a rank that records nothing */

    takt_request request;
    bool has_setback;
    bool is_saved, is_interim; /* as for takt_folders_prepare and takt_folders_commit */
    takt_receipt receipt;
    /* These are null without a checkpoint folder. */
    takt_receipt *receipts;
    takt_checkpoint_info *info;
    char *model_folder; /* what folders.start points to */
} takt_checkpointer;

void takt_checkpointer_reserve(takt_checkpointer *checkpointer, takt_arena *arena,
                               const takt_plan *plan, const takt_rank_plan *rank);

/* Set what `tiles` asks for first, and the folders' config, rank and rank_count. */
takt_status takt_checkpointer_open(takt_checkpointer *checkpointer,
                                   const takt_disk_options *options, int wake_descriptor,
                                   takt_error *error);

/* For these three it must be idle. The descriptor wakes when a request is done. */
void takt_checkpointer_start_from(takt_checkpointer *checkpointer, const takt_start *start);
void takt_checkpointer_send(takt_checkpointer *checkpointer, takt_request request);
takt_reply takt_checkpointer_reply(const takt_checkpointer *checkpointer);

/* Has the thread write the recorder's records, if it is time to. Called in every tick. */
void takt_checkpointer_nudge(takt_checkpointer *checkpointer);

/* Once its thread has been joined. One that `abandons` removes the folders that it made, if they
 * are empty. False as for takt_disk_close. */
bool takt_checkpointer_close(takt_checkpointer *checkpointer, bool abandons);

#endif
