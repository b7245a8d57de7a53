/* What a night leaves for people to read. */
#ifndef TAKT_RUNTIME_TUNE_RECORD_H
#define TAKT_RUNTIME_TUNE_RECORD_H

#include "arena/arena.h"
#include "runtime/tune/recipe.h"

typedef struct takt_night_record {
    const takt_tune_settings *settings; /* its `folder`, `model` and config.filesystem */
    const char *run_folder;             /* the night's checkpoints */
    /* Of the work; 0 without any. After a kill, a night may be recorded again with the same. */
    uint64_t identity;
    const takt_tune_result *result;
    /* Trial i is example i. There are none unless the night came to a verdict by training. */
    const takt_trial *trials;
    uint32_t trial_count;
    const takt_examples *judged;
} takt_night_record;

/* Writes report.html durably into the version's folder, before the version is served and before the
 * night is added to the nights so far. */
takt_status takt_record_version(const takt_night_record *record, const char *version_folder,
                                takt_arena scratch, takt_error *error);

/* Adds the night to the nights so far, however it ended, and writes the page beside them. One that
 * only repeats the last changes nothing. */
takt_status takt_record_night(const takt_night_record *record, takt_arena scratch,
                              takt_error *error);

#endif
