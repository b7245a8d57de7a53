/* Remembers, for every byte of a rank's memory and swap space, the last job of each lane that read
 * it and that wrote it. It works on addresses, so the reuse of a dead buffer's bytes is a conflict
 * like any other. */
#ifndef TAKT_SCHED_COMPILER_HAZARDS_H
#define TAKT_SCHED_COMPILER_HAZARDS_H

#include "sched/compiler/plan.h"

typedef struct takt_hazards {
    const takt_rank_plan *rank;
    /* By touch: its range of bytes. Most touch a whole buffer, and share the range of its number.
     */
    uint32_t *ranges;
    uint32_t *edges; /* [ranges, 2]: each one's start and end, among all distinct ones */
    struct takt_hazard_node *tree;
    uint32_t leaves;
    uint32_t lane_counts[TAKT_LANE_COUNT];
} takt_hazards;

/* Offsets must be set. The tables are taken from `scratch`; false if it is too small. */
bool takt_hazards_begin(takt_hazards *hazards, const takt_rank_plan *rank, takt_arena *scratch);

/* Call it for each job in tick order. `needed` gets how many jobs of each other lane must end
 * before this one starts. */
void takt_hazards_next(takt_hazards *hazards, const takt_job *job,
                       uint32_t needed[TAKT_LANE_COUNT]);

uint64_t takt_hazards_scratch_bytes(uint64_t touch_count, uint64_t distinct_range_count);

/* One number for a byte of any region. */
static inline uint64_t takt_buffer_address(const takt_buffer *buffer)
{
    return (uint64_t)buffer->region << 61 | buffer->offset;
}

#endif
