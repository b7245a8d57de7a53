/* The gaps between a buffer's uses, as the swap pass measures and chooses them. */
#ifndef TAKT_SCHED_COMPILER_SWAP_GAPS_H
#define TAKT_SCHED_COMPILER_SWAP_GAPS_H

#include "sched/compiler/passes.h"

/* Counts the bytes that a rank's jobs touch. */
typedef struct takt_swap_clock {
    uint64_t *readings; /* [jobs + 1]: before each job */
    uint32_t job_count;
    uint64_t window;
} takt_swap_clock;

/* These two are false if the arena is too small. */
bool takt_swap_clock_build(takt_swap_clock *clock, const takt_rank_plan *rank, uint32_t lead,
                           takt_arena *arena);

/* Sets stays[touch] where the touch's buffer may stay through the gap before it, for all that
 * `budget` live bytes allow. `stays` starts zeroed. */
bool takt_swap_choose_gaps(const takt_rank_plan *rank, const takt_swap_clock *clock,
                           uint64_t budget, uint8_t *stays, takt_arena *scratch);

/* The tick at which a read of the buffer for the job at `tick` is posted. `product` is the latest
 * tick so far whose job used a weight that streams. */
uint32_t takt_swap_early(const takt_swap_clock *clock, const takt_buffer *buffer, uint32_t tick,
                         uint32_t product);

/* The tick at which a write that was posted at `tick` gives its buffer back. */
uint32_t takt_swap_late(const takt_swap_clock *clock, uint32_t tick);

/* Three windows: one for the write, one for the read, and one in which memory is gained. */
static inline bool takt_swap_is_long(const takt_swap_clock *clock, uint32_t retired, uint32_t tick)
{
    return clock->readings[tick] > clock->readings[retired + 1] + 3 * clock->window;
}

#endif
