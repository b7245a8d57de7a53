#include "runtime/execute/dry_run.h"

static_assert(TAKT_LANE_COMPUTE == 0 && TAKT_LANE_LINK == 1, "the program starts with these lanes");

static bool has_room(const takt_executor *executor, takt_board_lane lane, uint64_t most_waiting)
{
    uint64_t submitted = executor->submitted[lane];
    bool has = submitted - takt_board_ended(executor->board, lane) <= most_waiting;
    takt_board_alarm(executor->board, lane, has ? TAKT_NEVER : submitted - most_waiting / 2);
    return has;
}

static bool run_program(takt_executor *executor, const takt_program *program, uint32_t *done)
{
    takt_site site = takt_executor_site(executor);
    for (; *done < program->lane_start[TAKT_LANE_LINK + 1]; ++*done) {
        const takt_bound_job *bound = &program->jobs[*done];
        takt_board_lane lane = (takt_board_lane)bound->job.lane;
        if (bound->job.kind == TAKT_JOB_OPERATION && bound->job.microbatch > 0) {
            continue;
        }
        if ((lane == TAKT_BOARD_LINK && !has_room(executor, TAKT_BOARD_COMPUTE, 0)) ||
            !has_room(executor, lane, TAKT_LANE_DEPTH - 1)) {
            return false;
        }
        takt_board_job job = takt_translate(&site, program, bound);
        (void)takt_executor_submit(executor, lane, &job);
    }
    return has_room(executor, TAKT_BOARD_COMPUTE, 0) && has_room(executor, TAKT_BOARD_LINK, 0);
}

bool takt_dry_run_advance(takt_dry_run *dry_run, takt_executor *executor,
                          const takt_program *programs, uint32_t count)
{
    while (dry_run->program < count &&
           run_program(executor, &programs[dry_run->program], &dry_run->job)) {
        *dry_run = (takt_dry_run){.program = dry_run->program + 1};
    }
    return dry_run->program == count;
}
