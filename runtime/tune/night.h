/* What the parts of a night share. */
#ifndef TAKT_RUNTIME_TUNE_NIGHT_H
#define TAKT_RUNTIME_TUNE_NIGHT_H

#include "runtime/tune/recipe.h"
#include "runtime/tune/versions.h"
#include "takt_llama.h"
#include "takt_rows.h"

/* In run/, beside the checkpoints. Dropping a night's work leaves the first three. */
#define TAKT_NEXT_SEEN_NAME TAKT_SEEN_NAME ".next"
#define TAKT_LOG_TOKENS_NAME "log.tokens"
#define TAKT_MODEL_STAMP_NAME "model.stamp"
#define TAKT_TRAINING_TOKENS_NAME "training.tokens"
#define TAKT_JUDGED_TOKENS_NAME "judged.tokens"
#define TAKT_WORK_NAME "night"

enum {
    TAKT_MOST_TRIALS = 1024
};

/* The work in hand, as its file holds it. That file is written last and removed first, so without
 * it nothing else in run/ counts. */
typedef struct takt_work {
    uint64_t identity; /* of all that decides its outcome */
    uint64_t settings; /* a hash of those that do */
    uint64_t training_checksum, judged_checksum;
    takt_version version; /* that it would become */
    takt_recipe recipe;
    uint32_t sequence_length, microbatch_size, microbatch_count, epochs;
    takt_tune_result result; /* its counts, and how far training has come */
    uint32_t trial_count, before_count, after_count;
    bool has_diverged;
    bool is_ended; /* its verdict has been acted on */
    takt_trial trials[TAKT_MOST_TRIALS];
} takt_work;

struct takt_night {
    takt_tune_settings settings;
    takt_arena scratch; /* the rest of the memory; each phase takes a copy */
    takt_folder out, run;
    int locks[2];
    uint64_t began_ns;

    uint64_t model; /* its identity */
    takt_llama_shape shape;
    takt_llama llama;
    takt_version served;
    takt_error served_problem; /* which only going back can get past */

    takt_tune_result result; /* so far; the whole of it where there is no work */
    bool has_work;
    bool has_prepared; /* something that the next night need not do again */
    uint64_t found_headway;
    uint32_t most_length; /* of a row, if longer ones did not fit; else 0 */
    takt_work work;
    takt_folder training_file, judged_file, origin, events;
    takt_examples training, judged;
    takt_rows rows;

    takt_config config;
    char arguments[2048];
    bool resumes;
    takt_plan *plan;
    takt_arena planning; /* where that lies, and then the load's scratch memory */
    takt_place place;
    _Atomic uint32_t first_trial; /* of the next evaluation */
};

static inline bool takt_work_is_judged(const takt_work *work)
{
    return work->has_diverged || work->after_count == work->trial_count;
}

static inline uint64_t takt_work_headway(const takt_work *work)
{
    return work->before_count + work->result.steps + work->after_count;
}

/* The PEFT folder that the work starts from, or null. It has been planned. */
static inline const char *takt_night_origin(const takt_night *night)
{
    return night->work.version.parent > 0 ? night->origin.path : night->settings.adapter;
}

/* Whether work of this length should no longer begin, which leaves time to save. */
bool takt_night_stops(const takt_night *night, uint64_t work_ns);

/* Within a long loop: tells config.progress, and is TAKT_STOPPED once the night is. */
takt_status takt_night_pulse(const takt_night *night, const char *what, uint64_t done,
                             uint64_t total);

/* Whether the time is all used up. */
bool takt_night_is_late(const takt_night *night);

/* For a phase that has no plan: as much of the memory as --total-memory leaves. */
takt_arena takt_night_scratch(const takt_night *night);

/* Gives the pages of memory that is done with back to the system. */
void takt_night_release(const takt_arena *memory);

takt_status takt_night_save_work(const takt_night *night, takt_error *error);

/* TAKT_END if there is none. */
takt_status takt_night_read_work(takt_night *night, takt_error *error);

/* Empties run/ of all that is one night's. */
takt_status takt_night_drop_work(const takt_night *night, takt_error *error);

void takt_night_close_data(takt_night *night);

#endif
