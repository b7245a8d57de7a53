/* The examples that a night is judged by, as a runtime's evaluation. */
#ifndef TAKT_RUNTIME_TUNE_TRIALS_H
#define TAKT_RUNTIME_TUNE_TRIALS_H

#include "runtime/tune/night.h"

/* It has one row, with night->trial alone in it. */
takt_data takt_trials_data(takt_night *night);

#endif
