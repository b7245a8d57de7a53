#include "runtime/app/cli/options.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/app/run/words.h"
#include "takt_settings.h"

static_assert(sizeof(takt_recompute) == sizeof(uint32_t) &&
                  sizeof(takt_file_format) == sizeof(uint32_t) &&
                  sizeof(takt_learn) == sizeof(uint32_t) &&
                  sizeof(takt_format) == sizeof(uint32_t) &&
                  sizeof(takt_export_format) == sizeof(uint32_t) &&
                  sizeof(takt_dtype) == sizeof(uint32_t),
              "FLAG_CHOICE fills 32 bits");

static const flag_choice formats[] = {
    {.name = "text", .value = TAKT_FORMAT_TEXT},
    {.name = "json", .value = TAKT_FORMAT_JSON},
    {.name = "csv", .value = TAKT_FORMAT_CSV},
    {.name = "svg", .value = TAKT_FORMAT_SVG},
    {.name = "trace", .value = TAKT_FORMAT_TRACE},
    {.name = "header", .value = FORMAT_HEADER},
    {0},
};

static const flag_choice night_formats[] = {{.name = "header", .value = FORMAT_HEADER}, {0}};

static const flag_choice file_formats[] = {
    {.name = "safetensors", .value = TAKT_EXPORT_SAFETENSORS},
    {.name = "gguf", .value = TAKT_EXPORT_GGUF},
    {0},
};

static const flag_choice file_dtypes[] = {
    {.name = "fp32"}, {.name = "bf16"}, {.name = "fp16"}, {0}};

enum {
    NIGHT_COMMANDS = COMMAND_TUNE,
    TRAINING_COMMANDS = COMMAND_TUNE | COMMAND_TRAIN | COMMAND_PLAN | COMMAND_PROFILE,
    /* `takt plan` takes all of train's flags, so that a command line can be tried as it is. */
    RUN_COMMANDS = COMMAND_TUNE | COMMAND_TRAIN | COMMAND_PLAN,
    MODEL_COMMANDS = TRAINING_COMMANDS | COMMAND_EVAL,
    ALL_COMMANDS = MODEL_COMMANDS | COMMAND_EXPORT | COMMAND_INSPECT | COMMAND_GRID
};

#define FLAG_TARGET cli_options

/* clang-format off */
#define WORD(word, value) {word, value, #value},
#define WORDS(words) (const flag_choice[]){words(WORD) {0}}
#define TYPE_SWITCH() FLAG_SWITCH
#define TYPE_COUNT(low, high) FLAG_COUNT, .least = (low), .most = (high)
#define TYPE_REAL(low, high) FLAG_REAL
#define TYPE_SIZE() FLAG_SIZE
#define TYPE_SECONDS() FLAG_SECONDS
#define TYPE_TEXT() FLAG_TEXT
#define TYPE_TEXTS(high) FLAG_TEXTS, .most = (high)
#define TYPE_PATHS() FLAG_PATHS
#define TYPE_CHOICE(words) FLAG_CHOICE, .choices = WORDS(words)
#define TYPE_LIST(words) FLAG_LIST, .choices = WORDS(words)
#define GROUP(title, commands) FLAG_GROUP(title, commands),
#define ROW(flag, value, name, owner, field, type, initial, role, text) \
    {flag, value, TYPE_##type, .offset = offsetof(cli_options, TAKT_PATH_##owner(field)), \
     .bytes = sizeof(((cli_options *)0)->TAKT_PATH_##owner(field)), .help = (text), \
     .macro = (name), .use = TAKT_USE_##role},
#define DEFAULT(flag, value, name, owner, field, type, initial, role, text) \
    .TAKT_PATH_##owner(field) = initial, /* NOLINT(bugprone-macro-parentheses): it may be {0} */

/* The settings of a run, among the flags that only other commands have. */
static const flag flags[] = {
    FLAG_GROUP("Model", COMMAND_EVAL),
    FLAG("--model", "PATH", TEXT, start.model_folder, "a Hugging Face folder or a GGUF file"),
    FLAG("--checkpoint-dir", "DIR", TEXT, config.checkpoint_folder,
         "or the newest whole checkpoint here, or one step's folder; PATH may be any of these"),
    FLAG("--step", "N", COUNT, start.resume_step, "that checkpoint, and not the newest",
         .least = 1),

    FLAG_GROUP("Export", COMMAND_EXPORT),
    FLAG("--dtype", "TYPE", NAME, export.dtype, "of the weights (default fp32, and fp16 for those merged into GGUF)",
         .choices = file_dtypes),
    FLAG("--format", "NAME", CHOICE, export.format,
         "a folder or one file (default gguf for a name that ends so, or a whole model from GGUF)", .choices = file_formats),
    FLAG("--step", "N", COUNT, export.step, "that checkpoint, and not the newest"),
    FLAG("--tokenizer", "DIR", TEXT, export.tokenizer_folder,
         "take the tokenizer's files from here (default the copy that the run kept)"),
    FLAG("--merge", NULL, SWITCH, export.merges,
         "write the whole model with its adapters added in, and not the adapters alone"),
    FLAG("--model", "PATH", TEXT, export.model_folder,
         "the model of those adapters, or of a lost vision tower (default where it was last)"),

    TAKT_SETTINGS(GROUP, ROW)

    FLAG_GROUP("Output", COMMAND_TUNE),
    FLAG("--format", "NAME", CHOICE, format, "do no night, and write a firmware's header for one",
         .choices = night_formats),
    FLAG_GROUP("Output", COMMAND_PLAN),
    FLAG("--format", "NAME", CHOICE, format, "what to write (default text)", .choices = formats),
    FLAG("--freeze", NULL, SWITCH, freeze,
         "put the planner's choices in a header, so that the target needs no planner"),
    FLAG_GROUP("Output", COMMAND_PLAN | COMMAND_GRID),
    FLAG("--columns", "N", COUNT, columns, "the width of text (default the terminal's)",
         .least = 40, .most = 1000),

    FLAG_GROUP("Without a model", COMMAND_PLAN),
    FLAG("--activations", "U", REAL, activations,
         "microbatches' worth of activations that a rank may hold; --costs then takes F,I,W,C "
         "(default 1,1,1,0)"),
};
/* clang-format on */

static const flag_choice *const recomputes = WORDS(TAKT_RECOMPUTE_WORDS);
static const flag_choice *const swaps = WORDS(TAKT_SWAP_WORDS);

static const struct {
    const char *any_of;
    const char *needs;
} needs[] = {
    {SHAPE_FLAGS, "--layers"},       {SHAPE_FLAGS, "--hidden"},
    {SHAPE_FLAGS, "--heads"},        {"--resume --resume-step", "--checkpoint-dir"},
    {"--eval-every", "--eval-data"}, {"--trace-steps", "--trace"},
};

static const struct {
    const char *one;
    const char *other;
    const char *remedy;
} conflicts[] = {
    {"--model", SHAPE_FLAGS, "a model folder has its own shape"},
    {"--steps", "--epochs --more-steps --endless", "each says when to stop"},
    {"--epochs", "--more-steps --endless", "each says when to stop"},
    {"--more-steps", "--endless", "each says when to stop"},
    {"--no-save", "--checkpoint-dir --checkpoint-every --checkpoint-seconds --checkpoint-keep",
     "one keeps nothing, and the other is for saving"},
    {"--roll-back", "--roll-back-to", "each says which version to serve"},
    {"--eval-data", "--hold-out", "each says what to judge by"},
    {"--shuffle", "--no-shuffle", "each undoes the other"},
    {"--activations", "--model --layers", "a model's memory is limited by --memory"},
};

cli_options options_default(const char *command, unsigned command_bit)
{
    cli_options options = {.parser = {.flags = flags,
                                      .flag_count = COUNT_OF(flags),
                                      .command = command,
                                      .command_bit = command_bit},
                           TAKT_SETTINGS(TAKT_NO_GROUP, DEFAULT)};
    options.config.last_step = command_bit == COMMAND_PROFILE ? 6 : 100;
    if (command_bit == COMMAND_TUNE) {
        options.tune = takt_tune_default();
        options.config = options.tune.config;
    }
    options.config.threads = 0; /* placement_prepare counts the cores */
    return options;
}

static takt_status check_combinations(const flag_parser *parser, takt_error *error)
{
    for (size_t i = 0; i < COUNT_OF(conflicts); i++) {
        const char *other = flags_given(parser, conflicts[i].other);
        if (other && flags_given(parser, conflicts[i].one)) {
            return refuse(error, "%s and %s do not go together: %s; drop one", conflicts[i].one,
                          other, conflicts[i].remedy);
        }
    }
    /* A night has its own folder, held-out examples and decay. */
    if (parser->command_bit == COMMAND_TUNE) {
        return TAKT_OK;
    }
    if (parser->command_bit != COMMAND_EVAL && flags_given(parser, "--eval-batches") &&
        !flags_given(parser, "--eval-data")) {
        return refuse(error, "--eval-batches needs --eval-data; give that too");
    }
    if (flags_given(parser, "--min-lr") &&
        !flags_given(parser, "--decay-steps --epochs --resume --resume-step")) {
        return refuse(error, "--min-lr needs --decay-steps or --epochs; give one too");
    }
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        const char *given = flags_given(parser, needs[i].any_of);
        if (given && !flags_given(parser, needs[i].needs)) {
            return refuse(error, "%s needs %s; give that too", given, needs[i].needs);
        }
    }
    return TAKT_OK;
}

static takt_status complete_length(cli_options *options, takt_error *error)
{
    takt_config *config = &options->config;
    takt_recipe *recipe = &config->recipe;
    bool has_decay = flags_given(&options->parser, "--decay-steps") != NULL;
    if (options->endless || options->files.epochs > 0) {
        config->last_step = UINT64_MAX;
    }
    if (options->files.epochs > 0 && flags_given(&options->parser, "--min-lr") && !has_decay) {
        recipe->decay_steps = TAKT_DECAY_TO_END;
    }
    /* A load cannot tell an endless run from one whose end it was not told. */
    if (options->endless && has_decay && recipe->decay_steps > 0 &&
        recipe->min_learning_rate == 0 && recipe->learning_rate != 0) {
        return refuse(error,
                      "from --decay-steps %" PRIu64 " on the rate is 0, so an --endless run would "
                      "learn nothing; give --steps in its place, or a --min-lr above 0",
                      recipe->decay_steps);
    }
    return TAKT_OK;
}

takt_status options_parse(cli_options *options, char **arguments, takt_error *error)
{
    takt_status status = flags_parse(&options->parser, arguments, options, error);
    if (status == TAKT_OK) {
        status = check_combinations(&options->parser, error);
    }
    if (status == TAKT_OK && flags_given(&options->parser, "--lora-alpha") &&
        options->config.lora.alpha == 0) {
        return refuse(error,
                      "--lora-alpha is 0, so the adapters would do nothing; give a larger number");
    }
    options->export.has_step = flags_given(&options->parser, "--step") != NULL;
    options->config.trace = options->trace != NULL;
    status = status == TAKT_OK ? complete_length(options, error) : status;
    options->costs = options->config.costs_json; /* until its file is read */
    options->files.shuffle &= !options->files.keeps_order;
    if (options->parser.command_bit & RUN_COMMANDS & ~(unsigned)COMMAND_TUNE &&
        !options->config.checkpoint_folder && !options->no_save) {
        options->config.checkpoint_folder = TAKT_RUNS_FOLDER;
        options->config.numbers_runs = true;
    }
    bool whole_seal = (options->config.require & TAKT_REQUIRE_SEAL) != 0;
    options->sealing.required = whole_seal;
    options->seal |= whole_seal || options->sealing.left_out || options->sealing.profile;
    if (status == TAKT_OK && whole_seal && options->sealing.left_out) {
        return refuse(error, "--require seal and --seal-without do not go together: the first "
                             "means every part; drop one");
    }
    return status;
}

takt_status options_layout(const cli_options *options, takt_layout *layout, takt_error *error)
{
    const takt_config *config = &options->config;
    *layout = (takt_layout){config->dp, config->pp,       config->sp,
                            config->tp, config->sp_ranks, config->sync_input};
    return takt_layout_complete(layout, error);
}

const char *recompute_name(takt_recompute recompute)
{
    const flag_choice *choice = recomputes;
    while (choice->name && choice->value != recompute) {
        choice++;
    }
    return choice->name;
}

void print_swap_names(uint32_t swap)
{
    const char *separator = "";
    for (const flag_choice *choice = swaps; strcmp(choice->name, "all") != 0; choice++) {
        if (swap & choice->value) {
            printf("%s%s", separator, choice->name);
            separator = ",";
        }
    }
    printf("%s", *separator ? "" : "none");
}
