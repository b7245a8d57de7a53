/* `takt tokenize`. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/data.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/waiting.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

#define FLAG_TARGET tokenizing

typedef struct tokenizing {
    cli_options options;
    const char *out;
} tokenizing;

static const flag own_flags[] = {
    FLAG_GROUP("Output", COMMAND_TRAIN),
    FLAG("--out", "FILE", TEXT, out,
         "write the tokens to a file that --data reads, and show them only with --json"),
};

static void print_counts(FILE *stream, const takt_examples *examples)
{
    (void)fprintf(stream, "%" PRIu64 " example%s, %" PRIu64 " tokens, %" PRIu64 " of them learnt\n",
                  examples->count, examples->count == 1 ? "" : "s", examples->token_count,
                  examples->learnt_count);
    if (examples->empty_count > 0) {
        (void)fprintf(stream, "left out: %" PRIu64 " with nothing to learn\n",
                      examples->empty_count);
    }
    if (examples->shortened_count > 0) {
        (void)fprintf(stream,
                      "shortened: %" PRIu64
                      " turns, whose tool calls or text the template leaves out\n",
                      examples->shortened_count);
    }
    if (examples->unfinished_count > 0) {
        (void)fprintf(stream, "left for later: %" PRIu64 " unfinished at the end of a file\n",
                      examples->unfinished_count);
    }
}

static takt_status prepare(const tokenizing *self, takt_examples *examples, void *scratch,
                           takt_error *error)
{
    const cli_options *options = &self->options;
    takt_examples_settings settings = options->examples;
    waiting shown = {0};
    settings.model = options->start.model_folder;
    settings.files.flag = "--data";
    if (!options->quiet) {
        settings.files.progress = waiting_begin(&shown, messages_log(false));
    }
    char folder[4096] = ".";
    takt_status status = data_list(&settings.files, &options->data, error);
    if (status == TAKT_OK && self->out) {
        const char *slash = strrchr(self->out, '/');
        if (slash) {
            (void)snprintf(folder, sizeof folder, "%.*s", (int)(slash + 1 - self->out), self->out);
        }
        settings.earlier = self->out;
        settings.folder = folder;
        status = takt_examples_check_path(NULL, self->out, error);
    }
    if (status == TAKT_OK) {
        status =
            takt_examples_prepare(examples, &settings, scratch, TAKT_EXAMPLES_SCRATCH_BYTES, error);
    }
    waiting_end(&shown);
    return status == TAKT_OK && self->out ? takt_examples_save(examples, self->out, error) : status;
}

takt_status command_tokenize(char **arguments, bool help, takt_error *error)
{
    static flag flags[MAX_FLAGS];
    static tokenizing self;
    cli_options *options = &self.options;
    *options = options_default("tokenize", COMMAND_TRAIN);
    flags_borrow(&options->parser, flags, "--model --data --learn --chat-template --json --quiet",
                 own_flags, COUNT_OF(own_flags));
    if (help) {
        flags_print_help(&options->parser, &self);
        return TAKT_OK;
    }
    takt_status status = flags_parse(&options->parser, arguments, &self, error);
    if (status == TAKT_OK && (!options->start.model_folder || options->data.count == 0)) {
        return refuse(error, "%s is missing; give 'takt tokenize --model PATH --data FILE'",
                      options->start.model_folder ? "--data" : "--model");
    }
    void *scratch = NULL;
    takt_examples examples = {.file = -1};
    if (status == TAKT_OK) {
        status = map_scratch(&scratch, TAKT_EXAMPLES_SCRATCH_BYTES, "preparing", error);
    }
    status = status == TAKT_OK ? prepare(&self, &examples, scratch, error) : status;
    if (status == TAKT_OK && (options->json || !self.out)) {
        takt_examples_view view = terminal_has_colour() ? TAKT_VIEW_COLOUR : TAKT_VIEW_BRACKETS;
        status = takt_examples_write(&examples, options->json ? TAKT_VIEW_JSON : view,
                                     options->start.model_folder, &standard_output, scratch,
                                     TAKT_EXAMPLES_SCRATCH_BYTES, error);
    }
    if (status == TAKT_OK && !(options->json && options->quiet)) {
        print_counts(options->json ? stderr : stdout, &examples);
    }
    takt_examples_close(&examples);
    return status;
}
