/* `takt plan`: of a model, or of a pipeline of equal stages. */
#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/data.h"
#include "runtime/app/cli/header.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/run.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

static takt_status read_costs(const char *text, takt_sketch *sketch, takt_error *error)
{
    double *costs[] = {&sketch->forward, &sketch->input, &sketch->weight, &sketch->transfer};
    const char *at = text;
    for (size_t i = 0; i < COUNT_OF(costs); i++) {
        at = read_real(at, costs[i]);
        if (!at || *at != (i + 1 < COUNT_OF(costs) ? ',' : '\0')) {
            return refuse(error,
                          "--costs %s: without a model, give four numbers F,I,W,C, none negative, "
                          "as in 1,1,1,0",
                          text);
        }
        at++;
    }
    return TAKT_OK;
}

static takt_status plan_sketch(cli_options *options, const takt_output *output, takt_error *error)
{
    takt_config *config = &options->config;
    const char *stray = flags_given(&options->parser,
                                    "--memory --total-memory --ranks-per-machine --swap --swap-dir "
                                    "--swap-device --seq --micro-batch --data --eval-data");
    if (stray) {
        return refuse(error, "%s needs a model; give --model or --layers, or drop it", stray);
    }
    if (options->activations == 0 && flags_given(&options->parser, "--activations")) {
        return refuse(error, "--activations 0 leaves no room for a microbatch; give more");
    }
    takt_status status = read_schedule_file(config, error);
    takt_sketch sketch = {
        .pp = config->pp,
        .chunks = config->chunks,
        .microbatch_count = config->microbatch_count,
        .activations = options->activations,
        .schedule_csv = config->schedule_csv,
        .schedule_csv_bytes = config->schedule_csv_bytes,
        .schedule = config->schedule,
        .recompute = config->recompute,
        .log = config->log,
    };
    size_t bytes = 0;
    void *scratch = NULL;
    if (status == TAKT_OK) {
        status = read_costs(options->costs ? options->costs : "1,1,1,0", &sketch, error);
    }
    if (status == TAKT_OK) {
        status = takt_sketch_scratch_bytes(&sketch, &bytes, error);
    }
    if (status == TAKT_OK) {
        status = map_scratch(&scratch, bytes, "planning", error);
    }
    return status == TAKT_OK ? takt_sketch_write(&sketch, scratch, bytes, output, error) : status;
}

/* A plan needs to know only that there will be data to evaluate on. */
static takt_status read_nothing(void *context, const takt_batch *batch, takt_error *error)
{
    (void)context;
    (void)batch;
    (void)error;
    return TAKT_END;
}

takt_status command_plan(cli_options *options, takt_error *error)
{
    takt_output output = {
        .sink = standard_output,
        .format = options->format,
        .columns = options->columns ? options->columns : terminal_columns(),
        .colour = terminal_has_colour(),
    };
    if (options->json && !flags_given(&options->parser, "--format")) {
        output.format = TAKT_FORMAT_JSON;
    }
    bool is_header = options->format == FORMAT_HEADER;
    if (options->freeze && !is_header) {
        return refuse(error, "--freeze needs --format header; give that too");
    }
    if (is_header && options->config.ranks_per_machine) {
        return refuse(error, "--ranks-per-machine: a header's ranks share one machine; drop it");
    }
    if (!options_have_model(options) && !is_header) {
        return plan_sketch(options, &output, error);
    }
    options->config.evaluation.read = options->eval_data.count > 0 ? read_nothing : NULL;
    if (is_header) {
        return header_write(options, error);
    }
    static cli_run run;
    takt_status status = run_open(&run, options, error);
    status = status == TAKT_OK ? data_plan(options, error) : status;
    if (status == TAKT_OK) {
        status = run_compile(&run, error);
    }
    return status == TAKT_OK ? takt_plan_write(run.compiled.plan, &output, error) : status;
}
