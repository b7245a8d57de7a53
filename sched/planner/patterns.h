/* The schedules that have a name, such as 1f1b. */
#ifndef TAKT_SCHED_PLANNER_PATTERNS_H
#define TAKT_SCHED_PLANNER_PATTERNS_H

#include "sched/schedule/schedule.h"

/* The patterns' names, from index 0; null past the last. */
const char *takt_schedule_name(unsigned index);

/* The chunks that a pattern has unless asked for others; 0 if there is no such pattern. */
uint32_t takt_schedule_own_chunks(const char *name);
bool takt_schedule_takes_chunks(const char *name, uint32_t chunk_count);

/* Builds a named pattern, for any number of ranks and microbatches. `chunk_count` 0 takes the
 * pattern's own; one that the pattern cannot have is TAKT_INVALID. */
takt_status takt_schedule_named(takt_schedule *schedule, takt_arena *arena, const char *name,
                                uint32_t rank_count, uint32_t chunk_count,
                                uint32_t microbatch_count, takt_error *error);

/* gpipe for `wave` microbatches at a time: those pass each stage together, and only their
 * activations are held.  */
takt_status takt_schedule_waves(takt_schedule *schedule, takt_arena *arena, uint32_t rank_count,
                                uint32_t chunk_count, uint32_t microbatch_count, uint32_t wave,
                                takt_error *error);

#endif
