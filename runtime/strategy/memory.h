/* What a plan holds, on a rank and on a machine, and how it is held to --total-memory. */
#ifndef TAKT_RUNTIME_STRATEGY_MEMORY_H
#define TAKT_RUNTIME_STRATEGY_MEMORY_H

#include "runtime/strategy/plan.h"

/* The largest arena's, with the largest block on a device. Its shared frozen weights count in. */
takt_usage takt_plan_largest_usage(const takt_plan *plan);

/* The part of a rank's memory that --memory limits, as an arena: the device's, if there is one. */
void takt_plan_limited_usage(const takt_plan *plan, uint32_t pp_rank, takt_usage *usage);

uint32_t takt_machine_ranks(const takt_config *config);

/* Of a weight from a file that ranks hold together: how many different parts of it the ranks of a
 * tensor group read, and the room for each. Its columns all lie in the same rows. */
uint32_t takt_shared_parts(const takt_plan *plan, uint32_t weight);
uint64_t takt_shared_part_bytes(const takt_plan *plan, uint32_t weight);

/* The room for all such weights; 0 if there are none. */
uint64_t takt_shared_weight_bytes(const takt_plan *plan);

/* Notes a pipeline rank's usage, for the two calls below. */
void takt_memory_note(takt_plan *plan, uint32_t pp_rank, const takt_usage *usage);

/* By the ranks' notes, plan->kept_bytes and the scratch memory's peak. No arena counts for more
 * than `most_arena_bytes`. */
takt_memory takt_memory_of(const takt_plan *plan, uint64_t most_arena_bytes);

/* Notes every rank of plan->step, and gives the total. */
uint64_t takt_memory_total(takt_plan *plan);

/* The scratch memory that each rank may plan in; UINT64_MAX without a limit. */
uint64_t takt_memory_for_planning(const takt_config *config);

/* Lets the scratch memory end after so many bytes, or with UINT64_MAX where it really does. A plan
 * must not depend on the block that it is given, so only the first makes takt choose another. */
void takt_scratch_confine(takt_plan *plan, uint64_t bytes);

/* Starts the refusal of --total-memory, or else of --memory. `least_bytes` would do, and with
 * `exact` nothing less would. */
void takt_refuse_limit(const takt_plan *plan, bool by_total, uint64_t least_bytes, bool exact,
                       takt_error *error);

/* TAKT_NO_SPACE, for a total that planning alone would pass. */
takt_status takt_refuse_planning(const takt_plan *plan, takt_error *error);

/* Gives the system the pages of scratch memory that planning touched and the plan does not use. */
void takt_scratch_trim(const takt_plan *plan);

/* MADV_DONTNEED for pages that a seal has locked, from Linux 5.18 on. */
#define TAKT_DONTNEED_LOCKED 24

#endif
