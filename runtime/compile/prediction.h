/* A plan is chosen for a nominal core, so that all machines agree on it. Its times need not be. */
#ifndef TAKT_RUNTIME_COMPILE_PREDICTION_H
#define TAKT_RUNTIME_COMPILE_PREDICTION_H

#include "runtime/strategy/plan.h"

/* Times the finished step again, with what its dtype gains on this machine's instruction set. It
 * changes no job's place or bytes, and nothing in a plan from a profile. */
takt_status takt_predict_here(takt_plan *plan, takt_error *error);

#endif
