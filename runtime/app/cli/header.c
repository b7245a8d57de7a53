#include "runtime/app/cli/header.h"

#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/data.h"
#include "runtime/app/cli/header_frozen.h"
#include "runtime/app/cli/header_settings.h"
#include "runtime/app/cli/literal.h"
#include "runtime/app/run/words.h"
#include "takt_memory.h"

static void print_sizes(const cli_run *run, uint64_t scratch_bytes)
{
    const cli_options *options = run->options;
    header_heading("Sizes");
    printf("/* The largest rank's arena: %s, on each of %u rank%s. */\n",
           as_bytes((double)run->compiled.arena_bytes).text, run->compiled.rank_count,
           run->compiled.rank_count == 1 ? "" : "s");
    header_count("ARENA_BYTES", run->compiled.arena_bytes, NULL);
    if (run->compiled.device_bytes) {
        printf("/* The largest block on a GPU. */\n");
        header_count("DEVICE_BYTES", run->compiled.device_bytes, NULL);
    }
    if ((options->start.model_folder || options->start.adapter_folder ||
         flags_given(&options->parser, "--checkpoint-dir")) &&
        scratch_bytes < TAKT_FILE_SCRATCH_BYTES) {
        scratch_bytes = TAKT_FILE_SCRATCH_BYTES;
    }
    printf("/* For takt_compile and takt_load, in a program of your own; free again after. */\n");
    header_count("SCRATCH_BYTES", scratch_bytes, NULL);
}

static void print_library(const cli_run *run)
{
    header_heading("The library that these sizes are for");
    header_count("STACK_BYTES", TAKT_STACK_BYTES, "of each thread");
    header_count("LANE_DEPTH", TAKT_LANE_DEPTH, "jobs that wait in a lane");
    if (run->options->freeze) {
        header_count("WITH_PLANNER", 0, "the strategy is frozen below");
    }
    if (run->compiled.device_bytes) {
        header_count("CUDA_SUM_BYTES", TAKT_CUDA_SUM_BYTES, "for other ranks' parts of a sum");
        header_count("WITH_CUDA", 1, "BOARD=cuda");
    }
}

static void print_unused(const cli_run *run)
{
    const cli_options *options = run->options;
    const takt_config *config = &options->config;
    const struct {
        const char *name;
        bool used;
    } features[] = {
        {"SWAP", run->summary.swap || run->summary.read_bytes || config->swap_folders[0] ||
                     config->swap_device},
        {"CHECKPOINTS", config->checkpoint_folder || config->tensorboard_folder},
        {"MODEL_FOLDERS", options->start.model_folder || options->start.adapter_folder},
        {"GGUF", options->start.model_folder && takt_model_is_file(options->start.model_folder)},
        {"EXAMPLES", options->has_examples},
        {"EVALUATION", config->evaluation.read != NULL},
        {"BF16", config->dtype == TAKT_DTYPE_BF16},
        {"INT16", config->dtype == TAKT_DTYPE_INT16},
    };
    const char *lead = "/* Features that this run can do without. */\n";
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if (!features[i].used) {
            printf("%s// #define TAKT_WITH_%s 0\n", lead, features[i].name);
            lead = "";
        }
    }
}

static void print_firmware(void)
{
    header_heading("The firmware as /init; runtime/app/firmware/template.h has more");
    printf("// #define TAKT_MOUNT_DEVICE \"/dev/nvme0n1p1\"\n"
           "// #define TAKT_MOUNT_DIR \"/data\"\n"
           "// #define TAKT_ON_END TAKT_POWER_OFF\n"
           "// #define TAKT_ON_FAILURE TAKT_REBOOT\n");
}

/* Compiles again as the target will, which shows that it gets the same plan, and in what. */
static takt_status freeze(const cli_run *run, takt_frozen *frozen, uint64_t *scratch_bytes,
                          takt_error *error)
{
    static cli_run again;
    again = (cli_run){.options = run->options};
    run->options->config.frozen = frozen;
    if (run->summary.copies_weights) {
        run->options->config.weight_copies = TAKT_WEIGHT_COPIES_ON;
    }
    takt_status status = takt_plan_freeze(run->compiled.plan, frozen, error);
    if (status == TAKT_OK) {
        status = run_compile(&again, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    if (again.compiled.total_bytes != run->compiled.total_bytes ||
        again.compiled.device_bytes != run->compiled.device_bytes ||
        again.summary.step_ns != run->summary.step_ns) {
        return fail(error, TAKT_INTERNAL, "the frozen strategy gives another plan; drop --freeze");
    }
    *scratch_bytes = takt_plan_scratch_used(again.compiled.plan);
    return TAKT_OK;
}

takt_status header_write(cli_options *options, takt_error *error)
{
    static cli_run run;
    takt_config *config = &options->config;
    const takt_config given = *config;
    takt_status status = run_open(&run, options, error);
    status = status == TAKT_OK ? data_plan(options, error) : status;
    if (status == TAKT_OK) {
        status = run_compile(&run, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    takt_frozen frozen;
    uint64_t scratch_bytes = takt_plan_scratch_used(run.compiled.plan);
    if (options->freeze) {
        status = freeze(&run, &frozen, &scratch_bytes, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    /* With epochs the default warmup follows the data, so the target completes the recipe. */
    if (!options->has_examples && options->files.epochs == 0) {
        takt_config_complete_recipe(config, options->start.model_folder != NULL);
    }
    /* run_open has put rank 0's number in them. */
    memcpy(config->swap_folders, given.swap_folders, sizeof config->swap_folders);

    header_check_flags(options);
    printf("/* A training run, written by 'takt plan --format header' of takt " TAKT_VERSION ".\n"
           " *\n"
           " * 'make CONFIG=<this file>' builds a library and a firmware for it. A program may\n"
           " * instead include it before <takt.h>, and <takt_header.h> makes a takt_config of it.\n"
           " * runtime/app/firmware/template.h explains each macro. */\n"
           "#ifndef TAKT_RUN_H\n#define TAKT_RUN_H\n");
    print_sizes(&run, scratch_bytes);
    header_print_run(options);
    print_library(&run);
    print_unused(&run);
    print_firmware();
    if (options->freeze) {
        header_print_frozen(&frozen, config->microbatch_count / config->dp);
    }
    printf("\n#endif\n");
    return TAKT_OK;
}

takt_status header_write_night(cli_options *options, takt_error *error)
{
    takt_config *config = &options->config;
    static const char *const needed[] = {"--model", "--data", "--out", "--total-memory"};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        if (!flags_given(&options->parser, needed[i])) {
            return refuse(error, "%s is missing; a night's header fixes the paths and the memory",
                          needed[i]);
        }
    }
    const takt_config given = *config;
    takt_status status = run_read_layout(options, error);
    if (status != TAKT_OK) {
        return status;
    }
    memcpy(config->swap_folders, given.swap_folders, sizeof config->swap_folders);
    uint64_t least = TAKT_LEAST_NIGHT_BYTES(config->dp * config->pp * config->sp * config->tp);
    if (config->total_memory_bytes < least) {
        return refuse(error, "--total-memory leaves a night no room; give more than %s",
                      as_bytes((double)least).text);
    }
    header_check_flags(options);
    printf(
        "/* A night, written by 'takt tune --format header' of takt " TAKT_VERSION ".\n"
        " *\n"
        " * 'make CONFIG=<this file> firmware' builds it. Its static arena is what\n"
        " * TAKT_TOTAL_MEMORY_BYTES leaves, and any model and data that fit may lie at its paths.\n"
        " * runtime/app/firmware/template.h explains each macro. */\n"
        "#ifndef TAKT_RUN_H\n#define TAKT_RUN_H\n");
    header_print_run(options);
    print_firmware();
    printf("\n#endif\n");
    return TAKT_OK;
}
