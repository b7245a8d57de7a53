/* The compiler's passes, in the order in which they run. */
#ifndef TAKT_SCHED_COMPILER_PASSES_H
#define TAKT_SCHED_COMPILER_PASSES_H

#include "arena/sort.h"
#include "sched/compiler/plan.h"

/* The schedule in simulated time, from which the global order of transfers follows. */
typedef struct takt_timetable {
    uint64_t *starts;  /* of each action */
    uint8_t *prebuilt; /* [stages, microbatches]: whether an R action does the rebuild */
    /* Rank r takes part in transfers[transfer_start[r]..transfer_start[r+1]), in that order. The
     * key is the time, and the index is the action whose result moves. */
    takt_keyed *transfers;
    uint32_t *transfer_start;
} takt_timetable;

takt_status takt_timetable_build(takt_timetable *timetable, const takt_step_plan *plan,
                                 takt_arena *arena, takt_error *error);

/* How many planes of a weight's state the plan keeps itself, and has store jobs for. */
static inline unsigned takt_plan_planes(const takt_step_plan *plan, uint32_t weight)
{
    return plan->strategy.beside || plan->graph->weights[weight].in_file ? 0
           : plan->graph->weights[weight].trainable                      ? TAKT_STATE_PLANES
                                                                         : 1;
}

/* The stage that takes an action's result, or TAKT_NONE. */
uint32_t takt_action_consumer(const takt_step_plan *plan, const takt_action *action);

/* Sets plan->streams, by the strategy's share. */
takt_status takt_pass_choose_streams(takt_step_plan *plan, takt_arena *arena, takt_error *error);

/* Fills a rank's jobs, touches and buffers. */
takt_status takt_pass_lower(takt_step_plan *plan, const takt_timetable *timetable, uint32_t rank,
                            takt_arena *arena, takt_error *error);

/* Sends buffers that may swap to the disk wherever they lie unused for long; a weight from a file
 * is there already. The rank's tables
 * must be the last in the arena, and the new ones take their place. */
takt_status takt_pass_swap(const takt_step_plan *plan, takt_rank_plan *rank, takt_arena *arena,
                           takt_error *error);

/* The same for a device: to slots on the host, and some of those on to the disk. */
takt_status takt_pass_offload(const takt_step_plan *plan, takt_rank_plan *rank, takt_arena *arena,
                              takt_error *error);

/* For an evaluation beside a step: gives the slots of state the step's records, and leaves the
 * step's state its room. */
void takt_pass_share(takt_rank_plan *rank, const takt_rank_plan *step);

/* Sets every buffer's lifetime, and what is live at the peak. */
takt_status takt_pass_lifetimes(takt_rank_plan *rank, takt_arena *scratch, takt_error *error);

/* Sets every buffer's offset. `parts` is as in takt_pack. */
takt_status takt_pass_place(takt_rank_plan *rank, uint32_t parts, takt_arena *scratch,
                            takt_error *error);

static inline uint64_t takt_buffer_span(const takt_buffer *buffer)
{
    bool on_disk = buffer->region == TAKT_REGION_DISK;
    return takt_round_up(buffer->bytes, on_disk ? TAKT_SLOT_ALIGNMENT : TAKT_BUFFER_ALIGNMENT);
}

#endif
