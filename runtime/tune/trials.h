/* The examples that a night is judged by, as a runtime's evaluation. */
#ifndef TAKT_RUNTIME_TUNE_TRIALS_H
#define TAKT_RUNTIME_TUNE_TRIALS_H

#include "runtime/tune/night.h"

/* An evaluation measures up to TAKT_TALLIES trials from `first` on, each under its own label. */
static inline uint32_t takt_trials_end(const takt_work *work, uint32_t first)
{
    return takt_min32(first + TAKT_TALLIES, work->trial_count);
}

/* Packs those from night->first_trial on into rows, in their order. */
takt_data takt_trials_data(takt_night *night);

#endif
