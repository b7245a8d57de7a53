#include "runtime/execute/executor.h"

#include "runtime/model/config.h"
#include "runtime/model/recipe.h"

/* Bounds the time that one tick takes. */
enum {
    JOBS_PER_TICK = 256
};

static_assert((int)TAKT_LANE_COMPUTE == TAKT_BOARD_COMPUTE &&
                  (int)TAKT_LANE_LINK == TAKT_BOARD_LINK &&
                  (int)TAKT_LANE_COPY == TAKT_BOARD_COPY && (int)TAKT_LANE_DISK == TAKT_BOARD_LANES,
              "the board's lanes are the plan's first");

/* One tick's view of the lanes, and the counts that it wants to be woken at. */
typedef struct view {
    uint64_t ended[TAKT_LANE_COUNT];
    uint64_t alarms[TAKT_LANE_COUNT];
    takt_lane compute_waits_for;
} view;

void takt_executor_reserve(takt_executor *executor, takt_arena *arena, uint64_t plan_bytes)
{
    *executor = (takt_executor){
        .numbers = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof(takt_step_numbers)),
        .numbers_offset = plan_bytes,
    };
}

takt_site takt_executor_site(const takt_executor *executor)
{
    return (takt_site){executor->config, executor->groups, takt_board_block(executor->board),
                       executor->numbers_offset};
}

void takt_executor_expect_save(takt_executor *executor, const takt_program *program)
{
    executor->submitted[TAKT_LANE_STORE] += takt_program_count(program, TAKT_LANE_STORE);
}

void takt_executor_begin(takt_executor *executor, const takt_program *program, uint64_t step,
                         uint64_t update, takt_learnt learnt)
{
    const takt_recipe *recipe = &executor->config->recipe;
    takt_layout layout = takt_config_layout(executor->config);
    /* Replicas that repeat another's batch add their loss too. */
    uint32_t repeats = layout.dp / takt_batch_count(&layout);
    executor->program = program;
    executor->microbatches = learnt.microbatches;
    executor->step = program->evaluates ? executor->step : step;
    if (TAKT_WITH_SWAP) {
        takt_disk_lane_follow(executor->disk_lane, program, executor->submitted[TAKT_LANE_DISK]);
    }
    *executor->numbers = takt_step_numbers_of(recipe->seed, step, learnt.weight * repeats,
                                              takt_recipe_rates(recipe, step, update));
    takt_board_job upload = {.kind = TAKT_BOARD_UPLOAD,
                             .signals = true,
                             .target = takt_board_block(executor->board) + executor->numbers_offset,
                             .source = executor->numbers,
                             .bytes = sizeof *executor->numbers};
    (void)takt_executor_submit(executor, TAKT_BOARD_COPY, &upload);
    for (unsigned lane = 0; lane < TAKT_LANE_COUNT; lane++) {
        executor->base[lane] = executor->submitted[lane];
    }
}

static uint64_t ended_on(const takt_executor *executor, takt_lane lane)
{
    if (lane < TAKT_LANE_DISK) {
        return takt_board_ended(executor->board, (takt_board_lane)lane);
    }
    return takt_counter_read(lane == TAKT_LANE_DISK ? &executor->disk_lane->worker.done
                                                    : executor->stored);
}

static void set_alarm(const takt_executor *executor, takt_lane lane, uint64_t count)
{
    if (lane < TAKT_LANE_DISK) {
        takt_board_alarm(executor->board, (takt_board_lane)lane, count);
    } else {
        takt_counter_alarm(
            lane == TAKT_LANE_DISK ? &executor->disk_lane->worker.done : executor->stored, count);
    }
}

/* The count since init at which the first `jobs` of a lane's share of this step have ended. The
 * store lane's share is the latest save, which may be long over, or none. */
static uint64_t count_after(const takt_executor *executor, takt_lane lane, uint32_t jobs)
{
    uint64_t base = executor->base[lane];
    if (jobs == 0 || lane != TAKT_LANE_STORE) {
        return jobs == 0 ? 0 : base + jobs;
    }
    return base == 0 ? 0 : base - takt_program_count(executor->program, lane) + jobs;
}

/* False, with an alarm set, unless the lane's count has got there. */
static bool has_ended(view *seen, takt_lane lane, uint64_t count)
{
    if (seen->ended[lane] < count) {
        seen->alarms[lane] = takt_min(seen->alarms[lane], count);
    }
    return seen->ended[lane] >= count;
}

static bool may_submit(const takt_executor *executor, view *seen, const takt_job *job)
{
    takt_lane lane = (takt_lane)job->lane;
    uint64_t submitted = executor->submitted[lane];
    if (lane < TAKT_LANE_DISK && submitted - seen->ended[lane] >= TAKT_LANE_DEPTH) {
        return has_ended(seen, lane, submitted - TAKT_LANE_DEPTH / 2);
    }
    for (takt_lane other = 0; other < TAKT_LANE_COUNT; other++) {
        uint64_t count = count_after(executor, other, job->after[other]);
        /* Between its own lanes the board does the waiting. */
        if (lane < TAKT_LANE_DISK && other < TAKT_LANE_DISK ? executor->submitted[other] < count
                                                            : !has_ended(seen, other, count)) {
            seen->compute_waits_for = lane == TAKT_LANE_COMPUTE ? other : seen->compute_waits_for;
            return false;
        }
    }
    return true;
}

uint64_t takt_executor_submit(takt_executor *executor, takt_board_lane lane,
                              const takt_board_job *job)
{
    takt_board_submit(executor->board, lane, job);
    return ++executor->submitted[lane];
}

static void submit(takt_executor *executor, const takt_bound_job *bound)
{
    if (bound->job.lane == TAKT_LANE_DISK) {
        executor->submitted[TAKT_LANE_DISK]++;
        takt_worker_release(&executor->disk_lane->worker);
        return;
    }
    const takt_program *program = executor->program;
    takt_site site = takt_executor_site(executor);
    takt_board_job job = takt_translate(&site, program, bound);
    job.signals = bound->job.flags & TAKT_JOB_SIGNALS;
    job.skipped =
        bound->job.kind == TAKT_JOB_OPERATION && bound->job.microbatch >= executor->microbatches;
    if (TAKT_FOR_GPU && bound->job.lane == TAKT_LANE_COMPUTE) {
        job.joins = bound->job.flags & TAKT_JOB_JOINS;
        executor->joined = job.joins ? executor->joined + 1 : 0;
    }
    job.interval = program->intervals ? &program->intervals[bound - program->jobs] : NULL;
    for (takt_lane lane = 0; lane < TAKT_LANE_DISK; lane++) {
        job.after[lane] = count_after(executor, lane, bound->job.after[lane]);
    }
    /* The first kernel waits for the step's numbers, and the others follow it. */
    if (bound == takt_program_job(program, TAKT_LANE_COMPUTE, 0)) {
        job.after[TAKT_LANE_COPY] =
            takt_max(job.after[TAKT_LANE_COPY], executor->base[TAKT_LANE_COPY]);
    }
    takt_executor_submit(executor, (takt_board_lane)bound->job.lane, &job);
}

static const takt_bound_job *job_after(const takt_executor *executor, takt_lane lane,
                                       uint64_t count)
{
    uint64_t index = count - executor->base[lane];
    return index < takt_program_count(executor->program, lane)
               ? takt_program_job(executor->program, lane, (uint32_t)index)
               : NULL;
}

static void time_stall(takt_executor *executor, view *seen)
{
    uint64_t now = takt_clock_ns();
    if (executor->stalled_on != TAKT_LANE_COMPUTE) {
        executor->stall_ns[executor->stalled_on] += now - executor->stalled_since_ns;
    }
    bool stalled = seen->compute_waits_for >= TAKT_LANE_DISK &&
                   has_ended(seen, TAKT_LANE_COMPUTE,
                             executor->submitted[TAKT_LANE_COMPUTE] - executor->joined);
    executor->stalled_on = stalled ? seen->compute_waits_for : TAKT_LANE_COMPUTE;
    executor->stalled_since_ns = now;
}

/* Feeds the lanes in turn until none can take more, or the tick's share is spent. */
static void feed(takt_executor *executor, view *seen)
{
    unsigned budget = JOBS_PER_TICK;
    for (unsigned before = budget + 1; budget < before && budget > 0;) {
        before = budget;
        seen->compute_waits_for = TAKT_LANE_COMPUTE;
        for (takt_lane lane = TAKT_LANE_STORE; lane-- > 0;) {
            const takt_bound_job *bound = job_after(executor, lane, executor->submitted[lane]);
            for (; bound && budget > 0 && may_submit(executor, seen, &bound->job); budget--) {
                submit(executor, bound);
                bound = job_after(executor, lane, executor->submitted[lane]);
            }
        }
    }
    if (budget == 0) {
        takt_wake(executor->wake_descriptor);
    }
}

bool takt_executor_advance(takt_executor *executor)
{
    view seen = {0};
    for (takt_lane lane = 0; lane < TAKT_LANE_COUNT; lane++) {
        seen.ended[lane] = ended_on(executor, lane);
        seen.alarms[lane] = TAKT_NEVER;
    }
    feed(executor, &seen);
    time_stall(executor, &seen);
    bool finished = true;
    for (takt_lane lane = 0; lane < TAKT_LANE_STORE; lane++) {
        finished &= has_ended(
            &seen, lane, count_after(executor, lane, takt_program_count(executor->program, lane)));
    }
    for (takt_lane lane = 0; lane < TAKT_LANE_COUNT; lane++) {
        set_alarm(executor, lane, seen.alarms[lane]);
    }
    return finished;
}

uint64_t takt_executor_progress(const takt_executor *executor)
{
    /* The link and the copy lane also carry the votes of ranks that only wait for data. */
    return ended_on(executor, TAKT_LANE_COMPUTE) + ended_on(executor, TAKT_LANE_DISK) +
           ended_on(executor, TAKT_LANE_STORE);
}

const takt_job *takt_executor_awaited(const takt_executor *executor)
{
    const takt_bound_job *bound =
        job_after(executor, TAKT_LANE_LINK, ended_on(executor, TAKT_LANE_LINK));
    return bound ? &bound->job : NULL;
}
