/* Keeping a history true and small. Only the run that has locked the folder may call these. */
#ifndef TAKT_IO_HISTORY_UPKEEP_H
#define TAKT_IO_HISTORY_UPKEEP_H

#include "io/history/record.h"

/* The checkpoint that a run goes on from; all zero for none. */
typedef struct takt_history_origin {
    uint64_t step;
    double loss;
    bool goes_back; /* later checkpoints stay, and a run may yet go on from one of those */
} takt_history_origin;

typedef struct takt_history_kept {
    takt_history_record evaluation; /* the last; all zero for none */
    bool has_changed_branch;        /* steps up to the origin's were replaced or dropped */
} takt_history_kept;

/* Leaves the records that led to the origin, durably. */
takt_status takt_history_rewind(takt_disk *disk, const char *folder, takt_history_origin origin,
                                takt_history_kept *kept, takt_error *error);

/* Merges the steps in the older half of the file into about a thousand records. */
takt_status takt_history_thin(takt_disk *disk, const char *folder, uint64_t last_step,
                              takt_error *error);

#endif
