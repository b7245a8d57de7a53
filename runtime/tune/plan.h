/* From the work in hand to its configuration and its plan, within the night's memory. */
#ifndef TAKT_RUNTIME_TUNE_PLAN_H
#define TAKT_RUNTIME_TUNE_PLAN_H

#include "runtime/tune/night.h"

/* The work's two files are open. Packs its rows, completes the recipe of work that `is_new`, and
 * compiles. */
takt_status takt_night_plan(takt_night *night, bool is_new, takt_error *error);

#endif
