/* Whether a plan quantises its weights once in a step, where the configuration leaves that open. */
#ifndef TAKT_RUNTIME_COMPILE_WEIGHT_COPIES_H
#define TAKT_RUNTIME_COMPILE_WEIGHT_COPIES_H

#include "runtime/strategy/plan.h"

/* By the configuration alone. */
bool takt_may_copy_weights(const takt_config *local);

/* Whether the plan neither rebuilds nor goes to a disk. Copies are never worth that. */
bool takt_plan_is_at_ease(const takt_plan *plan);

/* For a plan without copies: whether it is at ease, and its limits leave about the room for them.
 */
bool takt_has_room_for_copies(takt_plan *plan);

#endif
