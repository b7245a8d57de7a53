/* What follows from a recipe. */
#ifndef TAKT_RUNTIME_MODEL_RECIPE_H
#define TAKT_RUNTIME_MODEL_RECIPE_H

#include "arena/status.h"
#include "takt_runtime.h"

/* Of one that is complete. */
takt_status takt_recipe_check(const takt_recipe *recipe, takt_error *error);

/* Of step `step`, from 1. */
double takt_recipe_learning_rate(const takt_recipe *recipe, uint64_t step);

/* The optimizer's kernel, and what a step gives it. `update` counts the steps not skipped. */
takt_kernel takt_recipe_adamw(const takt_recipe *recipe, uint32_t count, bool decays);
takt_step_rates takt_recipe_rates(const takt_recipe *recipe, uint64_t step, uint64_t update);

/* Whether the rate has decayed to 0 by an earlier step. */
bool takt_recipe_ends_before(const takt_recipe *recipe, uint64_t step);

#endif
