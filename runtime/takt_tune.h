/* A night: from a model and a site's conversations to a better adapter, or to the old one.
 * docs/tune.md tells what it does. Public.
 *
 *     takt_tune_settings settings = takt_tune_default();     then set the model, data and folder
 *     takt_tune(&settings, memory, bytes, &result, &error);
 *
 * All of it works in that one block of memory, and blocks the calling thread. However it ends, by a
 * failure, a kill or a power cut, the version being served is whole, and the next call goes on. */
#ifndef TAKT_TUNE_H
#define TAKT_TUNE_H

#include "takt_examples.h"
#include "takt_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Files, or patterns as takt_file_data_match takes them. */
typedef struct takt_tune_files {
    const char *const *patterns;
    uint32_t count;
} takt_tune_files;

typedef enum takt_tune_event {
    TAKT_TUNE_TICKED = 0,   /* after each tick; statistics.progress can feed a watchdog */
    TAKT_TUNE_LOADED = 1,   /* the rank has all its threads and files, and may be sealed */
    TAKT_TUNE_TRAINING = 2, /* before this call's first step */
    TAKT_TUNE_STEPPED = 3,
    TAKT_TUNE_VALIDATED = 4 /* a step whose statistics.evaluation.loss is the held-out examples' */
} takt_tune_event;

/* Both are called on the night's thread, and may be null. */
typedef struct takt_tune_hooks {
    void *context;
    /* Asked often, in every phase. Once it is true the night saves, and ends as stopped. */
    bool (*should_stop)(void *context);
    /* On each rank. It may read the runtime and tick it, but begins no task. A failure ends the
     * night. */
    takt_status (*observe)(void *context, takt_tune_event event, takt_runtime *runtime,
                           const takt_statistics *statistics, takt_error *error);
} takt_tune_hooks;

/* For a share that the night chooses. */
#define TAKT_TUNE_AUTO (-1.0)

/* Copied. What it points to must last until the night is closed. */
typedef struct takt_tune_settings {
    const char *model;  /* --model */
    const char *folder; /* --out */
    takt_tune_files data;
    takt_tune_files held_out; /* --eval-data: judge by these, and hold out none of the data */
    takt_tune_files general;  /* mixed in; none for those that come with takt */
    takt_tune_files guard;    /* on which forgetting is measured; likewise */
    takt_learn learn;
    const char *chat_template;
    const char *adapter; /* a PEFT folder to start from while no version is served; may be null */

    double held_out_share;  /* of the prompts */
    double general_share;   /* general conversations for each of the site's; 0 for none */
    double old_share;       /* old examples for each new one */
    double broken_share;    /* of the lines, the most that may be skipped */
    uint32_t epochs;        /* 0 to choose */
    bool keeps_order;       /* --no-shuffle */
    uint32_t version_count; /* how many are kept */
    uint32_t most_ms;       /* --max-seconds, counted from takt_tune_open; 0 for no limit */
    /* Without this the calling thread, and those that it starts, get the lowest priority for the
     * CPU and the disk. Linux does not give it back, so call from a thread of its own. */
    bool keeps_priority;

    /* The night sets the model, the data and the evaluation, and chooses what is left at
     * takt_tune_default's value. Steps count within the night. checkpoint_folder is in place of
     * run/. `log` and `progress` serve every phase. */
    takt_config config;
    takt_tune_hooks hooks;
} takt_tune_settings;

takt_tune_settings takt_tune_default(void);

typedef enum takt_tune_reason {
    TAKT_TUNE_BETTER = 0,
    TAKT_TUNE_NOT_BETTER = 1,
    TAKT_TUNE_FORGOT = 2,
    TAKT_TUNE_TOO_FEW = 3,
    TAKT_TUNE_NOTHING_NEW = 4,
    TAKT_TUNE_STOPPED = 5
} takt_tune_reason;

/* A loss that was not taken is NaN. */
typedef struct takt_tune_result {
    bool promoted;
    bool withdrawn; /* the model has changed, so this call took current/ away */
    takt_tune_reason reason;
    uint64_t version;               /* the one being served now; 0 for none */
    double loss_before, loss_after; /* on the held-out examples */
    /* The guard's measure: for the model alone, what was being served, and the new version. */
    double guard_frozen, guard_before, guard_after;
    double guard_limit; /* the most that guard_after may be */

    /* Of the data, with repeats. The new and the held-out ones overlap. */
    uint64_t examples, new_examples, held_out_examples, skipped_examples;
    /* What an epoch holds, without repeats. */
    uint64_t trained_new, trained_old, trained_general;
    uint64_t steps, last_step;
    uint64_t digest;       /* of the new adapters; 0 until they are trained */
    uint64_t memory_bytes; /* the plan's, as takt_measure_machine counts; 0 without a plan */
    double seconds;        /* of this call */
} takt_tune_result;

/* A whole night on one rank. `memory` is aligned to TAKT_ARENA_ALIGNMENT, and the plan is fitted to
 * it; only what is needed is touched. TAKT_OK whether or not a version passed. It is the caller's
 * again on return, unless that is TAKT_TIMEOUT: a thread may then be stuck in a disk. */
takt_status takt_tune(const takt_tune_settings *settings, void *memory, size_t bytes,
                      takt_tune_result *result, takt_error *error);

/* As --json spells it, such as "not_better". */
const char *takt_tune_reason_name(takt_tune_reason reason);

/* One line each: the JSON object whose "done" is true, and a sentence for people. */
void takt_tune_write_json(const takt_tune_result *result, const takt_sink *sink);
void takt_tune_write_text(const takt_tune_result *result, const takt_sink *sink);

/* ---- The same in parts, for a seal and for several ranks ----
 *
 *     open, [seal], gather, on each rank: work, then conclude, close */

typedef struct takt_night takt_night;

/* Yields, makes and locks the folders, and reads the model's shape and identity. It opens none of
 * the data. *night lies in `memory`; close it after a failure too. From here on the night writes
 * only in its folders and the swap's, and reads only those and the paths of its settings. */
takt_status takt_tune_open(takt_night **night, const takt_tune_settings *settings, void *memory,
                           size_t bytes, takt_error *error);

/* Takes up the work in hand, or reads the data and chooses tonight's. It starts no thread. */
takt_status takt_tune_gather(takt_night *night, takt_error *error);

/* In place of the two above, for a rank that is not forked from the process that made those calls.
 * Call it after they have returned, and only if there is a plan. */
takt_status takt_tune_follow(takt_night **night, const takt_tune_settings *settings, void *memory,
                             size_t bytes, takt_error *error);

/* After gathering. The plan is null if the ranks have nothing to do, and lasts until they work. */
const takt_plan *takt_tune_plan(const takt_night *night);
const takt_config *takt_tune_config(const takt_night *night);

/* The rank's arena within the night's memory. Several ranks add what they share. */
takt_place takt_tune_place(const takt_night *night, uint32_t rank);

/* One rank's part: judges what is served, trains, and judges the outcome. Ranks are processes, each
 * with its own copy of the night. All that they find goes to the disk. */
takt_status takt_tune_work(takt_night *night, const takt_place *place, takt_error *error);

/* Where the night was opened, once all ranks have ended: gives the verdict, and publishes. */
takt_status takt_tune_conclude(takt_night *night, takt_tune_result *result, takt_error *error);

/* Null is allowed. */
void takt_tune_close(takt_night *night);

/* ---- Going back ---- */

#define TAKT_TUNE_PREVIOUS UINT64_MAX

/* In place of gathering: serves a version that is kept, the one that the present version was
 * trained from, or with 0 none. It drops the work in hand. *served is the version's number. */
takt_status takt_tune_roll_back(takt_night *night, uint64_t version, uint64_t *served,
                                takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
