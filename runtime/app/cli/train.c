/* `takt train`; `takt profile`, a short run that reports its costs; and `takt eval`, a run without
 * steps. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "runtime/app/cli/arguments.h"
#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/data.h"
#include "runtime/app/cli/evaluation.h"
#include "runtime/app/cli/launch.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/probe/training.h"
#include "runtime/app/cli/seal.h"
#include "runtime/app/cli/summary.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

static takt_status prepare(cli_run *run, cli_options *options, takt_error *error)
{
    takt_status status = run_open(run, options, error);
    status = status == TAKT_OK ? data_open(options, error) : status;
    if (options->data.count == 0) {
        options->config.data = made_up_data(&options->shape.vocab); /* costs are the same */
    }
    options->config.arguments = arguments_list(options);
    if (status == TAKT_OK) {
        status = run_compile(run, error);
    }
    return status == TAKT_OK ? seal_check(options, run->compiled.arena_bytes, error) : status;
}

takt_status command_train(cli_options *options, takt_error *error)
{
    if (options->data.count == 0 && options_have_model(options)) {
        return refuse(error,
                      "--data is missing; give conversations, text or token files to train on");
    }
    static cli_run run;
    takt_status status = prepare(&run, options, error);
    if (status != TAKT_OK) {
        return status;
    }
    /* A reader that goes away must leave time to save. */
    (void)signal(SIGPIPE, SIG_IGN);
    bool prints = options->environment.rank == 0;
    if (prints) {
        run.peak = peak_measure(options, run.compiled.rank_count);
    }
    if (prints && !options->json) {
        print_layout(&run);
        if (terminal_columns() > 0) {
            messages_share_terminal();
        }
    }
    rank_report *reports = NULL;
    status = launch(&run, &reports, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (reports[0].output_errno != 0) {
        return fail(error, TAKT_IO,
                    "cannot write to standard output: %s; training stopped after step %" PRIu64
                    "%s",
                    strerror(reports[0].output_errno), reports[0].statistics.steps,
                    options->config.checkpoint_folder ? ", which is saved for --resume" : "");
    }
    if (prints) {
        print_summary(&run, reports);
    }
    return TAKT_OK;
}

takt_status command_eval(cli_options *options, takt_error *error)
{
    static cli_run run;
    rank_report *reports = NULL;
    takt_status status = evaluation_choose_model(options, error);
    if (status == TAKT_OK) {
        status = prepare(&run, options, error);
    }
    if (status == TAKT_OK) {
        status = launch(&run, &reports, error);
    }
    return status == TAKT_OK ? evaluation_report(&run, reports, error) : status;
}

takt_status command_profile(cli_options *options, takt_error *error)
{
    if (options->config.last_step < 2) {
        return refuse(error, "--steps %" PRIu64 ": the first step only warms up; give 2 or more",
                      options->config.last_step);
    }
    options->config.trace = true;
    static cli_run run;
    rank_report *reports = NULL;
    takt_status status = prepare(&run, options, error);
    return status == TAKT_OK ? launch(&run, &reports, error) : status;
}
