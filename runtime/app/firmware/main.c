/* takt as firmware: no arguments, a static arena, and ranks that feed a watchdog. */
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "runtime/app/firmware/firmware.h"
#include "runtime/app/run/stop.h"
#include "runtime/app/run/supervisor.h"

/* What the ranks leave for the first process. */
static struct outcome {
    _Atomic uint64_t saved_step;
    takt_statistics result;
    bool stopped;
} * outcome;

static void after_tick(rank_loop *loop)
{
    const takt_statistics *figures = &loop->report.statistics;
    watchdog_feed(figures->progress);
    if (figures->saved_step > outcome->saved_step) {
        outcome->saved_step = figures->saved_step;
    }
}

static takt_status print_line(rank_loop *loop, const progress_line *line, takt_error *error)
{
    (void)error;
    if (loop->report.statistics.steps == loop->lines.first_step + 1 &&
        !isnan(loop->report.loss_before)) {
        log_line(TAKT_LOG_INFO, "val loss %.4f before this step", loop->report.loss_before);
    }
    /* A log that nobody reads ends nothing. */
    (void)write_all(STDOUT_FILENO, line->text, line->length);
    return TAKT_OK;
}

static takt_status run_rank(void *context, uint32_t rank, takt_error *error)
{
    firmware_run *run = context;
    rank_loop loop = {
        .plan = &run->compiled,
        .config = &run->config,
        .evaluation_sequences = evaluation_sequences_of(&run->config, TAKT_EVAL_BATCHES,
                                                        run->dataset.held_out.sequence_count),
        .lines = {.json = TAKT_JSON, .every_steps = TAKT_PRINT_EVERY},
        .after_tick = after_tick,
        .print = rank == 0 ? print_line : NULL,
    };
    takt_place place = {
        .rank = rank, .world_descriptor = -1, .device = TAKT_DEVICE, .local_rank = rank};
    arena_place(&place);
    takt_start start = takt_start_from_header();
    start.resume = run->config.checkpoint_folder && !run->config.numbers_runs;
    takt_seal_settings sealing = seal_settings();
    sealing.log = rank == 0 ? log_sink() : (takt_log){0};

    takt_status status = loop_open(&loop, place, start, error);
    status = status == TAKT_OK ? loop_seal(&loop, &sealing, error) : status;
    status = status == TAKT_OK ? loop_train(&loop, error) : status;
    status = status == TAKT_OK ? loop_finish(&loop, error) : status;
    if (rank == 0) {
        outcome->result = loop.report.statistics;
        outcome->stopped = loop.report.stopped;
    }
    return loop_close(&loop, status, error);
}

static takt_status step_back(void *context, takt_error *error)
{
    plan_unmap_scratch(&((firmware_run *)context)->compiled);
    takt_seal_settings sealing = seal_settings();
    return seal_supervisor(&sealing, system_is_init(), error);
}

static takt_status watch(void *context, bool has_failed, takt_error *error)
{
    const firmware_run *run = context;
    failure_note_checkpoint(outcome->saved_step);
    return watchdog_stand_in(run->period, *run->compiled.progress, failure_is_counted(), has_failed,
                             error);
}

static takt_status run_ranks(firmware_run *run, takt_error *error)
{
    void *shared = NULL;
    takt_status status = map_shared(&shared, sizeof *outcome, error);
    status = status == TAKT_OK ? plan_share(&run->compiled, error) : status;
    /* A suspended rank is the watchdog's to notice. */
    status = status == TAKT_OK ? supervisor_open(TAKT_RANKS, 0, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    outcome = shared;
    log_line(TAKT_LOG_INFO, "firmware " TAKT_VERSION ": %lld rank%s in %" PRIu64 " bytes each",
             TAKT_RANKS, TAKT_RANKS == 1 ? "" : "s", run->compiled.arena_bytes);
    status =
        supervise(&(supervision){CHILD_RANK, TAKT_RANKS, run_rank, run, step_back, watch}, error);
    if (status == TAKT_OK) {
        log_result(run, &outcome->result, outcome->stopped);
    }
    return status;
}

/* Refuses a seal that is bound to fail. `arena_bytes` is 0 before there is a plan. */
static takt_status check_seal(uint64_t arena_bytes, takt_error *error)
{
    takt_seal_settings settings = seal_settings();
    return (TAKT_WITH_SEAL) ? takt_seal_check(&settings, arena_bytes, false, error) : TAKT_OK;
}

static takt_status train(takt_error *error)
{
    static firmware_run run;
    takt_status status = check_seal(0, error);
    status = status == TAKT_OK ? run_configure(&run, error) : status;
    status = status == TAKT_OK ? system_choose_folder(&run.config, error) : status;
    status = status == TAKT_OK ? run_compile(&run, true, error) : status;
    status = status == TAKT_OK ? check_seal(run.compiled.arena_bytes, error) : status;
    status = status == TAKT_OK ? watchdog_open(run.period, error) : status;
    return status == TAKT_OK ? run_ranks(&run, error) : status;
}

int main(int count, char **arguments)
{
    takt_error error;
    /* The kernel hands /init the words of its command line that it does not know. */
    if (count > 1 && !system_is_init()) {
        log_line(TAKT_LOG_NOTICE, "error: %s takes no arguments; its header set it up",
                 arguments[0]);
        return 2;
    }
    stop_catch(STOP_PATIENT, (takt_log){0});
    /* A log that nobody reads ends nothing, and a file size limit gives an error with a name. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    takt_status status = system_start(&error);
    if (status == TAKT_OK) {
        status = IS_NIGHT ? night_pass(&error) : train(&error);
    }
    if (status != TAKT_OK) {
        log_failure(&error);
    }
    system_end(status == TAKT_OK ? NULL : &error);
    return exit_status_of(status);
}
