/* Rank 0's record of a run: its history, and the events for TensorBoard. The ticking thread puts
 * records in a ring and never waits. The store lane's thread writes them between its requests. */
#ifndef TAKT_RUNTIME_STATE_RECORDER_H
#define TAKT_RUNTIME_STATE_RECORDER_H

#include "io/history/record.h"
#include "runtime/state/folders.h"

enum {
    TAKT_RECORDER_RING = 512
};

typedef struct takt_recorder {
    /* Set these before the load. */
    takt_folders *folders;
    const char *isa;
    takt_usage usage; /* of the rank that needs most */

    takt_history_record ring[TAKT_RECORDER_RING];
    _Atomic uint64_t added, written;

    /* The ticking thread's. */
    takt_history_record overflow; /* the steps for which the ring had no room, merged */
    uint64_t woken_ns;

    /* The writing thread's. */
    takt_history_record evaluation; /* the latest, which a resume does not write again */
    takt_words events_name;
    bool keeps_history, has_started, has_failed, has_complained;
    bool is_named; /* durably */
    size_t start_bytes;
    char start[TAKT_HISTORY_LINE_BYTES];
} takt_recorder;

/* For the ticking thread. Both do nothing for null. */

/* Stamps the record with the time. */
void takt_recorder_add(takt_recorder *self, takt_history_record record);

/* Whether to wake the writing thread now. */
bool takt_recorder_is_due(takt_recorder *self, uint64_t now_ns);

/* For the writing thread. */

/* At the end of a load. `resumed` is null for a run from step 0. Only an unfit folder for
 * TensorBoard is a failure. */
takt_status takt_recorder_begin(takt_recorder *self, const takt_checkpoint_info *resumed,
                                takt_error *error);

/* Writes what is in the ring. A failure costs those records and a notice, and not the run. */
void takt_recorder_write(takt_recorder *self, bool syncs);

/* Writes the rest, once the ticking thread adds no more. */
void takt_recorder_end(takt_recorder *self);

#endif
