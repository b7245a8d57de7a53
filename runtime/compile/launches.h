/* What a step asks of a GPU. */
#ifndef TAKT_RUNTIME_COMPILE_LAUNCHES_H
#define TAKT_RUNTIME_COMPILE_LAUNCHES_H

#include "board/gpu.h"
#include "runtime/strategy/plan.h"

/* Sets TAKT_JOB_JOINS in a finished step. Only for a GPU. */
void takt_plan_join_tiles(takt_plan *plan);

/* Of the compute lane of one of the step's ranks. Zero on any other board. */
takt_gpu_effort takt_plan_effort(const takt_plan *plan, const takt_rank_plan *rank);

#endif
