/* What takt_compile leaves in the caller's scratch memory. */
#ifndef TAKT_RUNTIME_STRATEGY_PLAN_H
#define TAKT_RUNTIME_STRATEGY_PLAN_H

#include "runtime/model/describe.h"
#include "sched/compiler/compile.h"
#include "takt_memory.h"

typedef struct takt_rank_memory {
    uint64_t arena_bytes, mapped_bytes, frozen_bytes;
} takt_rank_memory;

/* The memory of the ranks at one place in the pipeline, for whatever plan->step now holds. Only
 * tasks/ knows all that a rank takes, so it hands this function down. */
typedef void takt_rank_measure(const takt_plan *plan, uint32_t pp_rank, takt_usage *usage);

/* One thing that the ranks can replay. */
typedef struct takt_plan_program {
    takt_description *description;
    takt_step_plan *step;
} takt_plan_program;

struct takt_plan {
    takt_config config; /* from takt_config_localize */
    takt_description description;
    takt_step_plan step;
    const char *schedule_name;
    takt_recompute recompute; /* never AUTO */
    /* The first is the two above, and holds the state. The others read that state, and follow the
     * same strategy in the bytes that are dead between its runs. */
    takt_plan_program *programs;
    uint32_t program_count;
    takt_arena scratch; /* the memory that all of this lies in */

    /* See memory.h. */
    takt_rank_measure *measure;
    uint64_t scratch_bytes;        /* its real size */
    uint64_t kept_bytes;           /* its part that the plan holds until takt_init is done */
    takt_rank_memory *rank_memory; /* [pp] */
    takt_memory memory;
    bool fits_available; /* config.total_memory_bytes is what the machine had, and no flag */
    bool cramped;        /* compiling failed, and was denied scratch memory by --total-memory */
};

/* Tells config.progress, if there is one. */
void takt_plan_progress(const takt_plan *plan, const char *what, uint64_t done, uint64_t total);

#endif
