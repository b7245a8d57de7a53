#include "runtime/app/cli/run.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/app/cli/adapters.h"
#include "runtime/app/cli/placement.h"
#include "runtime/app/cli/stall.h"
#include "runtime/app/cli/waiting.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_memory.h"

takt_status read_schedule_file(takt_config *config, takt_error *error)
{
    /* No schedule's name has a dot or a slash. */
    if (!config->schedule || !strpbrk(config->schedule, "./")) {
        return TAKT_OK;
    }
    const char *text = NULL;
    takt_status status =
        read_whole_file("--schedule", config->schedule, &text, &config->schedule_csv_bytes, error);
    config->schedule_csv = text;
    return status;
}

static takt_status read_costs_file(cli_options *options, takt_error *error)
{
    if (!options->costs) {
        return TAKT_OK;
    }
    if (strchr(options->costs, ',') && access(options->costs, F_OK) != 0) {
        return refuse(error,
                      "--costs %s: F,I,W,C is for 'takt plan' without a model; with one, give the "
                      "file that 'takt profile' wrote",
                      options->costs);
    }
    size_t bytes = 0;
    return read_whole_file("--costs", options->costs, &options->config.costs_json, &bytes, error);
}

static takt_status read_folder(cli_options *options, void *scratch, takt_error *error)
{
    const takt_start *start = &options->start;
    const size_t bytes = TAKT_FILE_SCRATCH_BYTES;
    if (options->first_release_shape) {
        return takt_llama_shape_reread(start->model_folder, options->first_release_shape, scratch,
                                       bytes, &options->shape, error);
    }
    bool plans = options->parser.command_bit == COMMAND_PLAN;
    return (plans ? takt_llama_shape_peek : takt_llama_shape_read)(start->model_folder, scratch,
                                                                   bytes, &options->shape, error);
}

static takt_status read_shape(cli_options *options, takt_error *error)
{
    takt_llama_shape *shape = &options->shape;
    if (!options_have_model(options)) {
        return refuse(error, "no model is given; give --model DIR, or the shape of a fresh one, as "
                             "in --layers 4 --hidden 128 --heads 4");
    }
    if (!options->start.model_folder) {
        if (shape->norm_epsilon == 0 || shape->rope_theta == 0) {
            return refuse(error, "%s is 0; give a larger number",
                          shape->rope_theta == 0 ? "--rope-theta" : "--norm-eps");
        }
        if (shape->head_width % 2 != 0) {
            return refuse(error, "--head-dim %u: rotary positions need an even width",
                          shape->head_width);
        }
        shape->ffn = shape->ffn ? shape->ffn : shape->hidden * 3 - shape->hidden / 4;
        return takt_llama_shape_complete(shape, error);
    }
    void *scratch = NULL;
    takt_status status = map_scratch(&scratch, TAKT_FILE_SCRATCH_BYTES, "reading --model", error);
    if (status == TAKT_OK) {
        stall_watch(options, options->start.model_folder);
        status = read_folder(options, scratch, error);
        stall_end();
        (void)munmap(scratch, TAKT_FILE_SCRATCH_BYTES);
    }
    return status;
}

takt_status run_read_layout(cli_options *options, takt_error *error)
{
    takt_status status = placement_prepare(options, error);
    status = status == TAKT_OK ? read_schedule_file(&options->config, error) : status;
    return status == TAKT_OK ? read_costs_file(options, error) : status;
}

takt_status run_open(cli_run *run, cli_options *options, takt_error *error)
{
    *run = (cli_run){.options = options};
    takt_config *config = &options->config;
    takt_status status = read_shape(options, error);
    if (status == TAKT_OK) {
        status = adapters_read(options, error);
    }
    if (status == TAKT_OK) {
        status = run_read_layout(options, error);
    }
    return status == TAKT_OK ? takt_llama_model(&config->model, &run->llama, &options->shape, error)
                             : status;
}

/* What is available differs by machine and by moment. So a plan that is only written ignores it,
 * and ranks that each compile their own are only checked against it. */
takt_status run_compile(cli_run *run, takt_error *error)
{
    const cli_options *options = run->options;
    takt_config config = options->config;
    bool runs = options->parser.command_bit != COMMAND_PLAN;
    bool is_one_rank = runs && options->environment.kind != LAUNCHER_OWN;
    if (is_one_rank) {
        config.ranks_per_machine = options->environment.local_size;
    }
    waiting shown;
    takt_progress progress = waiting_begin(&shown, config.log);
    if (!options->quiet && options->environment.rank == 0) {
        config.progress = progress;
    }
    takt_status status = plan_compile_model(&run->compiled, &config, options->start.model_folder,
                                            runs ? TAKT_WEIGHTS_REQUIRED : TAKT_WEIGHTS_OPTIONAL,
                                            runs && !is_one_rank, error);
    waiting_end(&shown);
    if (status != TAKT_OK) {
        return status;
    }
    takt_plan_summarize(run->compiled.plan, &run->summary);
    (void)snprintf(run->schedule, sizeof run->schedule, "%s", run->summary.schedule);
    run->summary.schedule = run->schedule;
    return is_one_rank ? takt_memory_check(run->compiled.plan, error) : TAKT_OK;
}
