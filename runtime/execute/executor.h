/* Replays programs. It decides nothing: it hands each lane its next job as soon as the events that
 * the job waits for are in place, and sets alarms for when there will be more to hand over. */
#ifndef TAKT_RUNTIME_EXECUTE_EXECUTOR_H
#define TAKT_RUNTIME_EXECUTE_EXECUTOR_H

#include "runtime/execute/disk_lane.h"
#include "runtime/execute/feeder.h"
#include "runtime/execute/translate.h"

/* Reserve it, and then set the fields up to wake_descriptor. */
typedef struct takt_executor {
    const takt_config *config;
    takt_board *board;
    takt_disk_lane *disk_lane;
    takt_counter *stored;
    const takt_groups *groups;
    int wake_descriptor;

    const takt_program *program; /* the latest that was begun */
    uint32_t microbatches;       /* those of it whose kernels run */

    /* Counts since init: what each lane has been given, and what it had when the program began. */
    uint64_t submitted[TAKT_LANE_COUNT];
    uint64_t base[TAKT_LANE_COUNT];
    uint64_t step;              /* the latest that was begun; 0 for none */
    takt_step_numbers *numbers; /* in the arena */
    uint64_t numbers_offset;    /* and in the block, after the plan's bytes */

    uint64_t stall_ns[TAKT_LANE_COUNT]; /* how long compute has stood still for each lane */
    uint64_t stalled_since_ns;
    takt_lane stalled_on; /* TAKT_LANE_COMPUTE when it is not stalled */
    uint32_t joined;      /* the latest compute jobs, which may be waiting to share a launch */
} takt_executor;

/* `plan_bytes` is what the programs take of the board's block. */
void takt_executor_reserve(takt_executor *executor, takt_arena *arena, uint64_t plan_bytes);

/* Counts the program's store jobs as handed over: its next updates will wait for them. */
void takt_executor_expect_save(takt_executor *executor, const takt_program *program);

/* Uploads the step's numbers and starts the program, once the one before has ended. `update` counts
 * the steps that were not skipped, this one too. `learnt` is that of all replicas. */
void takt_executor_begin(takt_executor *executor, const takt_program *program, uint64_t step,
                         uint64_t update, takt_learnt learnt);

/* False until every job of the program has ended. */
bool takt_executor_advance(takt_executor *executor);

/* For board jobs outside a program. Returns the lane's count once the job has ended. */
uint64_t takt_executor_submit(takt_executor *executor, takt_board_lane lane,
                              const takt_board_job *job);

/* Grows with the jobs that have ended since init. */
uint64_t takt_executor_progress(const takt_executor *executor);

/* The link job that the program is at or comes to next; null if it has none left. */
const takt_job *takt_executor_awaited(const takt_executor *executor);

takt_site takt_executor_site(const takt_executor *executor);

#endif
