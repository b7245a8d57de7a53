/* Every flag of every command, and where its value goes. */
#ifndef TAKT_CLI_OPTIONS_H
#define TAKT_CLI_OPTIONS_H

#include "runtime/app/cli/environment.h"
#include "runtime/app/cli/flags.h"
#include "takt_checkpoint.h"
#include "takt_examples.h"
#include "takt_report.h"
#include "takt_seal.h"
#include "takt_tune.h"

#define SHAPE_FLAGS                                                                                \
    "--layers --hidden --heads --kv-heads --head-dim --ffn --vocab --tied --norm-eps --rope-theta" \
    " --model-type --sliding-window"

enum {
    COMMAND_TRAIN = 1,
    COMMAND_PLAN = 2,
    COMMAND_PROFILE = 4,
    COMMAND_EXPORT = 8,
    COMMAND_INSPECT = 16,
    COMMAND_GRID = 32,
    COMMAND_TUNE = 1024,
    COMMAND_EVAL = 64
};

/* The value of --format that takt_plan_write does not have. */
#define FORMAT_HEADER 255

typedef struct cli_options {
    flag_parser parser;

    takt_config config;
    takt_start start;
    takt_llama_shape shape;
    const takt_llama_shape *first_release_shape; /* of a run that release 0.1 began; else null */
    bool has_saved_lora; /* config.lora is from a checkpoint or from --adapter */
    takt_export_settings export;

    flag_paths data;
    takt_file_data_settings files;
    takt_examples_settings examples; /* only what flags give: `learn` and `chat_template` */
    bool has_examples;               /* or is taken to have, where the data is on another machine */
    bool inherits;                   /* a checkpoint's settings are the defaults */
    bool inherits_length;            /* and so is its last step */
    bool no_save;
    bool endless;
    flag_paths eval_data;
    uint64_t eval_batches;
    bool seal;
    takt_seal_settings sealing;
    uint32_t device;
    const char *rendezvous;
    const char *costs; /* a file, or F,I,W,C */
    double activations;

    takt_tune_settings tune; /* only what its own flags give */
    flag_paths general, guard;
    bool rolls_back;
    uint64_t roll_back_to;

    cli_environment environment;
    const char *cores;
    uint32_t cores_each; /* for a rank, where another launcher placed them; else 0 */

    bool json;
    bool quiet;
    uint64_t print_every_steps;
    const char *trace;
    uint64_t trace_steps;
    takt_format format;
    bool freeze;
    uint32_t columns;
} cli_options;

/* The defaults of a command, with the parser ready for it. */
cli_options options_default(const char *command, unsigned command_bit);

/* Parses, and refuses flags that contradict each other. */
takt_status options_parse(cli_options *options, char **arguments, takt_error *error);

static inline bool options_have_model(const cli_options *options)
{
    return options->start.model_folder || options->shape.layers != 0;
}

static inline uint32_t options_local_rank(const cli_options *options, uint32_t rank)
{
    return options->environment.kind == LAUNCHER_OWN ? rank : options->environment.local_rank;
}

/* The layout that the flags give, completed. */
takt_status options_layout(const cli_options *options, takt_layout *layout, takt_error *error);

const char *recompute_name(takt_recompute recompute);

/* Prints TAKT_SWAP_ bits as --swap takes them. */
void print_swap_names(uint32_t swap);

#endif
