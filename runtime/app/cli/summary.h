/* What `takt train` prints before the first step and after the last. */
#ifndef TAKT_CLI_SUMMARY_H
#define TAKT_CLI_SUMMARY_H

#include "runtime/app/cli/run.h"
#include "runtime/app/run/loop.h"

/* The model, the batch, the layout, and each rank's memory by purpose. Needs the plan. */
void print_layout(const cli_run *run);

/* The done line with --json, and otherwise the same for people. */
void print_summary(const cli_run *run, const rank_report *reports);

/* "Llama, 4 layers, hidden 64, ...", with no newline. */
void print_shape(const takt_llama_shape *shape);

#endif
