#include "runtime/app/cli/launch.h"

#include <poll.h>
#include <unistd.h>

#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/evaluation.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/peers.h"
#include "runtime/app/cli/placement.h"
#include "runtime/app/cli/seal.h"
#include "runtime/app/cli/trace.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/stop.h"
#include "runtime/app/run/supervisor.h"
#include "runtime/app/run/words.h"

enum {
    POLL_MS = 1000
};

typedef struct launcher {
    cli_run *run;
    trace_file trace;
    int world_descriptor;
    rank_report *reports;
} launcher;

static void after_tick(rank_loop *loop)
{
    const launcher *self = loop->context;
    peers_watch();
    if (loop->print && loop->config->evaluates_only) {
        evaluation_draw(self->run->options, &loop->report.statistics);
    }
}

static void after_step(rank_loop *loop)
{
    launcher *self = loop->context;
    if (loop->report.statistics.steps - loop->lines.first_step <= self->run->options->trace_steps) {
        trace_step(&self->trace, loop->runtime);
    }
}

/* A reader that pauses, such as a pager, pauses training; the ticks keep the other ranks from
 * taking that for death. A reader that has gone stops the run as SIGTERM would. */
static takt_status print_line(rank_loop *loop, const progress_line *line, takt_error *error)
{
    struct pollfd waits[] = {
        {.fd = STDOUT_FILENO, .events = POLLOUT},
        {.fd = takt_descriptor(loop->runtime), .events = POLLIN},
    };
    takt_status status = TAKT_OK;
    while (status == TAKT_OK && loop->report.output_errno == 0) {
        if (poll(waits, COUNT_OF(waits), POLL_MS) > 0 && waits[0].revents != 0) {
            loop->report.output_errno = write_all(STDOUT_FILENO, line->text, line->length);
            if (loop->report.output_errno != 0) {
                takt_stop(loop->runtime);
            }
            break;
        }
        status = takt_tick(loop->runtime, error);
        if (stop_is_asked() && poll(waits, 1, 0) <= 0) {
            break;
        }
    }
    return status;
}

static takt_status work(rank_loop *loop, const cli_options *options, uint32_t rank,
                        takt_error *error)
{
    if (options->config.evaluates_only) {
        takt_status status = loop_evaluate(loop, error);
        /* A load does not go over the weights that stay in their files. */
        if (status == TAKT_OK && loop->plan->maps_weights) {
            status = loop_run_task(loop, takt_digest_begin, error);
        }
        if (loop->print) {
            evaluation_draw(options, NULL);
        }
        loop->report.stopped = status == TAKT_STOPPED;
        return status == TAKT_STOPPED ? TAKT_OK : status;
    }
    takt_status status = loop_train(loop, error);
    if (status == TAKT_OK && options->parser.command_bit == COMMAND_PROFILE && rank == 0) {
        status = takt_profile_write(loop->runtime, &standard_output, error);
        status = status == TAKT_OK ? flush_standard_output(error) : status;
    }
    return status == TAKT_OK ? loop_finish(loop, error) : status;
}

static takt_status run_rank(launcher *self, uint32_t rank, rank_report *report, takt_error *error)
{
    cli_run *run = self->run;
    const cli_options *options = run->options;
    rank_loop loop = {
        .plan = &run->compiled,
        .config = &options->config,
        .evaluation_sequences = evaluation_sequences(options),
        .lines = {.json = options->json,
                  .every_steps = options->print_every_steps,
                  .redraws = true},
        .context = self,
        .after_tick = after_tick,
        .after_step = after_step,
        .print = rank == 0 && options->parser.command_bit != COMMAND_PROFILE ? print_line : NULL,
    };
    takt_place place = {
        .rank = rank,
        .world_descriptor = self->world_descriptor,
        .network = run->network,
        .address = run->address,
        .key = run->key,
        .device = options->device,
        .local_rank = options_local_rank(options, rank),
    };
    if (run->joins_trace) {
        trace_join(&self->trace);
    }
    takt_status status = loop_open(&loop, place, options->start, error);
    if (rank == 0) {
        (status == TAKT_OK ? trace_begin : trace_abandon)(&self->trace);
    }
    status = status == TAKT_OK ? seal_rank(options, &loop, error) : status;
    if (status == TAKT_OK) {
        status =
            run->work ? run->work(run->context, &loop, error) : work(&loop, options, rank, error);
    }
    status = loop_close(&loop, status, error);
    *report = loop.report;
    return status;
}

static takt_status run_child(void *context, uint32_t rank, takt_error *error)
{
    launcher *self = context;
    core_share share = {rank, self->run->compiled.rank_count};
    takt_status status = placement_apply(self->run->options, rank, share, error);
    return status == TAKT_OK ? run_rank(self, rank, &self->reports[rank], error) : status;
}

static takt_status step_back(void *context, takt_error *error)
{
    cli_run *run = ((launcher *)context)->run;
    plan_unmap_scratch(&run->compiled);
    return run->options->seal ? seal_supervisor(&run->options->sealing, false, error) : TAKT_OK;
}

static takt_status run_children(launcher *self, takt_error *error)
{
    const takt_config *config = &self->run->options->config;
    uint32_t count = self->run->compiled.rank_count;
    void *shared = NULL;
    takt_status status = map_shared(&shared, count * sizeof(rank_report), error);
    status = status == TAKT_OK ? plan_share(&self->run->compiled, error) : status;
    status = status == TAKT_OK ? supervisor_open(count, config->timeout_ms, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    self->reports = shared;
    stop_catch(STOP_NOTED, config->log);
    status =
        supervise(&(supervision){CHILD_RANK, count, run_child, self, .prepare = step_back}, error);
    /* Printing the outcome may wait for a reader. */
    stop_catch(STOP_EXITS, (takt_log){0});
    for (uint32_t rank = 0; rank < count; rank++) {
        self->reports[rank].peak_resident_bytes = child_peak_resident_bytes(rank);
    }
    bool was_cut_short = status == TAKT_PEER || status == TAKT_TIMEOUT;
    if (was_cut_short && !children_cause(0, count) && config->checkpoint_folder &&
        !config->replays) {
        explain(error, "; --resume goes on from the last checkpoint");
    }
    return status;
}

static takt_status run_as_rank(launcher *self, takt_error *error)
{
    const cli_options *options = self->run->options;
    rank_report report;
    stop_catch(STOP_EXITS, options->config.log);
    takt_status status = peers_start(self->run, &self->world_descriptor, error);
    if (status == TAKT_OK) {
        status = run_rank(self, options->environment.rank, &report, error);
    }
    return status == TAKT_OK ? peers_gather(&report, &self->reports, error) : status;
}

takt_status launch(cli_run *run, rank_report **reports, takt_error *error)
{
    launcher self = {.run = run, .world_descriptor = -1};
    takt_status status = trace_open(&self.trace, run, error);
    if (status == TAKT_OK) {
        bool forks = run->options->environment.kind == LAUNCHER_OWN;
        status = (forks ? run_children : run_as_rank)(&self, error);
    }
    trace_close(&self.trace);
    *reports = self.reports;
    return status;
}
