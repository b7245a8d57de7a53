/* What a night chooses where its settings do not, and how it judges. Pure functions. */
#ifndef TAKT_RUNTIME_TUNE_RECIPE_H
#define TAKT_RUNTIME_TUNE_RECIPE_H

#include "takt_tune.h"

/* Changes the defaults that do not depend on the data. */
void takt_night_defaults(takt_tune_settings *settings);

/* Gives adapters that start afresh a rank, where it is 0, and what goes with it. */
void takt_night_complete_lora(takt_lora *lora);

/* Counts of different examples. */
typedef struct takt_night_stock {
    uint64_t fresh, old; /* on the training side: new to the served version, and not */
    uint64_t fresh_held_out, old_held_out;
    uint64_t general, guard;
    uint64_t fresh_lines; /* new examples with their repeats, on both sides */
} takt_night_stock;

/* Whether a night can be judged. `general` and `guard` are not counted yet. */
bool takt_night_has_enough(const takt_night_stock *stock);

typedef struct takt_night_dose {
    /* How many of each kind an epoch, or the judging, takes. Where the training side has fewer,
     * they are repeated in turn. */
    takt_night_stock taken;
    uint32_t epochs;
    uint32_t epoch_steps; /* to aim for, where the batch is left open */
} takt_night_dose;

takt_night_dose takt_night_choose_dose(const takt_tune_settings *settings,
                                       const takt_night_stock *stock);

/* Completes the rate, the warmup and the decay of so many steps on a model of this width. */
void takt_night_complete_recipe(takt_recipe *recipe, uint64_t steps, uint32_t hidden);

typedef enum takt_trial_kind {
    TAKT_TRIAL_FRESH, /* held out, and new to the served version */
    TAKT_TRIAL_OLD,
    TAKT_TRIAL_GUARD
} takt_trial_kind;

/* An example that a night is judged by, with its mean loss over the tokens that count. */
typedef struct takt_trial {
    uint64_t hash;
    uint32_t kind;
    uint32_t tokens; /* that count */
    double frozen;   /* of a guard's: for the model without adapters; else NaN */
    double before, after;
} takt_trial;

/* Whether a trial counts a token. Ask for each in turn, with a *place that starts at 0. */
bool takt_trial_weighs(uint32_t kind, uint32_t token, uint64_t *place);

/* Sets the result's losses, and its reason to better, not_better or forgot. Any `after` may be NaN
 * or infinite. */
void takt_night_judge(const takt_trial *trials, uint32_t count, takt_tune_result *result);

#endif
