#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/peers.h"
#include "runtime/app/cli/resume.h"
#include "runtime/app/cli/seal.h"
#include "runtime/app/run/words.h"

typedef struct command {
    const char *name;
    const char *operands;
    const char *purpose;
    command_function *run;
    unsigned bit;
    unsigned operand_count;
    bare_command_function *run_bare; /* instead of the three above */
} command;

static const command commands[] = {
    {"tune", "", "Does a night's work: trains an adapter on --data, and serves it if it is better.",
     command_tune, COMMAND_TUNE, .operand_count = 0},
    {"train", "", "Trains a Llama across pipeline ranks.", command_train, COMMAND_TRAIN,
     .operand_count = 0},
    {"eval", " [PATH]", "Gives the loss and perplexity of a model or a checkpoint on --data.",
     command_eval, COMMAND_EVAL, .operand_count = 1},
    {"tokenize", "",
     "Shows what would be learnt from text and conversations, or writes its tokens.",
     .run_bare = command_tokenize},
    {"plan", "", "Shows the schedule, memory and swap traffic of a run, without training.",
     command_plan, COMMAND_PLAN, .operand_count = 0},
    {"profile", "", "Measures a model's costs on this machine, and prints them for --costs.",
     command_profile, COMMAND_PROFILE, .operand_count = 0},
    {"grid", "", "Draws the ranks of a layout by machine, with their coordinates and groups.",
     command_grid, COMMAND_GRID, .operand_count = 0},
    {"export", " CHECKPOINT_DIR OUT",
     "Writes the newest whole checkpoint as a Hugging Face or PEFT folder, or as GGUF.",
     command_export, COMMAND_EXPORT, .operand_count = 2},
    {"inspect", " PATH", "Describes a checkpoint folder or a model, and verifies every checksum.",
     command_inspect, COMMAND_INSPECT, .operand_count = 1},
    {"audit", " DIR",
     "Replays the steps between two checkpoints, and names the first that differs.",
     .run_bare = command_audit},
    {"report", " DIR", "Writes one HTML page on a run or on the nights so far.",
     .run_bare = command_report},
    {"bench", "", "Times each kernel, the link and the disk beside their ceilings.",
     .run_bare = command_bench},
    {"validate", "", "Accepts or rejects this machine, in about a minute.",
     .run_bare = command_validate},
};

takt_naming takt_program_naming(void)
{
    return TAKT_NAMING_FLAGS;
}

static void print_overview(void)
{
    printf("takt trains a model across pipeline stages, in memory whose size is known before it "
           "starts.\n\nUsage: takt COMMAND [FLAGS]\n\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        printf("  %-9s %s\n", commands[i].name, commands[i].purpose);
    }
    printf("\n'takt COMMAND --help' lists a command's flags, and 'takt --version' the release.\n"
           "To start: takt train --layers 4 --hidden 128 --heads 4 --data FILE --pp 2\n"
           "Exit status: 0 for success, 1 for a failure while running, 2 for bad input.\n");
}

static bool is_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static takt_status run_command(const command *chosen, char **arguments, bool help,
                               takt_error *error)
{
    static cli_options options;
    options = options_default(chosen->name, chosen->bit);
    options.parser.most_operands = chosen->operand_count;
    for (char **at = arguments; *at && strcmp(*at, "--") != 0; at++) {
        help = help || is_help(*at);
    }
    if (help) {
        printf("Usage: takt %s%s [FLAGS]\n%s\n", chosen->name, chosen->operands, chosen->purpose);
    }
    if (chosen->run_bare) {
        return chosen->run_bare(arguments, help, error);
    }
    if (help) {
        flags_print_help(&options.parser, &options);
        return TAKT_OK;
    }
    takt_status status = options_parse(&options, arguments, error);
    if (status == TAKT_OK && options.parser.operand_count < chosen->operand_count &&
        !strchr(chosen->operands, '[')) {
        status =
            refuse(error, "a path is missing; give 'takt %s%s'", chosen->name, chosen->operands);
    }
    if (status == TAKT_OK && chosen->bit != COMMAND_TUNE) {
        status = resume_inherit(&options, arguments, error);
    }
    options.config.log = messages_log(options.quiet);
    if (chosen->bit & (COMMAND_TUNE | COMMAND_TRAIN | COMMAND_EVAL | COMMAND_PROFILE) &&
        options.format != FORMAT_HEADER) {
        status = peers_join(&options, status, error);
        status = status == TAKT_OK ? seal_check(&options, 0, error) : status;
    }
    return status == TAKT_OK ? chosen->run(&options, error) : status;
}

static takt_status run(char **arguments, takt_error *error)
{
    bool help = *arguments && (is_help(*arguments) || strcmp(*arguments, "help") == 0);
    arguments += help;
    if (!*arguments && help) {
        print_overview();
        return TAKT_OK;
    }
    if (!*arguments) {
        return refuse(error, "no command is given; 'takt --help' lists them");
    }
    if (strcmp(*arguments, "--version") == 0) {
        printf("takt %s\n", TAKT_VERSION);
        return TAKT_OK;
    }
    suggestion search = {.typed = *arguments};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(*arguments, commands[i].name) == 0) {
            return run_command(&commands[i], arguments + 1, help, error);
        }
        suggestion_offer(&search, commands[i].name);
    }
    if (search.best) {
        return refuse(error, "'%s' is not a command; did you mean '%s'?", *arguments, search.best);
    }
    return refuse(error, "'%s' is not a command; 'takt --help' lists them", *arguments);
}

static void prepare_process(void)
{
    /* Otherwise a checkpoint could be opened as descriptor 1, and be printed into. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0) {
            (void)open("/dev/null", O_RDWR);
        }
    }
    /* A file size limit then gives an error that names the file. */
    (void)signal(SIGXFSZ, SIG_IGN);
}

int main(int count, char **arguments)
{
    prepare_process();
    takt_error error = {0};
    takt_status status = run(arguments + (count > 0), &error);
    if (status == TAKT_OK) {
        status = flush_standard_output(&error);
    }
    (void)fflush(stdout);
    peers_leave(status, &error);
    return exit_status_of(status);
}
