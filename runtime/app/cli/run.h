/* From flags to a compiled plan: what train, plan and profile share. */
#ifndef TAKT_CLI_RUN_H
#define TAKT_CLI_RUN_H

#include "runtime/app/cli/bench/peak.h"
#include "runtime/app/cli/options.h"
#include "runtime/app/run/loop.h"
#include "takt_llama.h"

/* What a rank does once it has loaded. */
typedef takt_status rank_work(void *context, rank_loop *loop, takt_error *error);

typedef struct cli_run {
    cli_options *options;
    takt_llama llama;
    run_plan compiled;
    struct takt_network *network; /* null for shared memory */
    const char *address, *key;    /* likewise */
    bool joins_trace;             /* another process opened it, on this machine */
    cpu_peak peak;                /* measured by the process that prints the summary */
    rank_work *work;              /* null to train or to evaluate */
    void *context;

    /* Copied from the plan, so that they outlast it. */
    takt_plan_summary summary;
    char schedule[256];
} cli_run;

/* If --schedule names a file, reads it into the configuration. */
takt_status read_schedule_file(takt_config *config, takt_error *error);

/* Counts the threads, and reads the files of --schedule and --costs. */
takt_status run_read_layout(cli_options *options, takt_error *error);

/* Completes options->shape, and options->config.model, which points into *run. */
takt_status run_open(cli_run *run, cli_options *options, takt_error *error);

takt_status run_compile(cli_run *run, takt_error *error);

#endif
