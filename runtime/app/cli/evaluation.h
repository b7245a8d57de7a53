/* What `takt eval` and the validation of `takt train` need besides a training run's parts. */
#ifndef TAKT_CLI_EVALUATION_H
#define TAKT_CLI_EVALUATION_H

#include "runtime/app/cli/run.h"
#include "runtime/app/run/loop.h"

/* For `takt eval`, before run_open: finds out whether the path that was given is a model or a
 * checkpoint, and takes a checkpoint's shape. */
takt_status evaluation_choose_model(cli_options *options, takt_error *error);

/* Every row of the data to evaluate on, or as many as --eval-batches allows. */
uint64_t evaluation_sequences(const cli_options *options);

/* On a terminal, draws over the progress line of `takt eval`; null clears it. */
void evaluation_draw(const cli_options *options, const takt_statistics *statistics);

/* Prints the result of `takt eval`, or says why there is none. */
takt_status evaluation_report(const cli_run *run, const rank_report *reports, takt_error *error);

#endif
