/* `takt audit`: two runs that only read the folder. The first loads the later checkpoint, which
 * shows that it is sound and that the model and the data are its own. The second repeats the steps
 * that led to it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/app/cli/audit/verdict.h"
#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/data.h"
#include "runtime/app/cli/launch.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/resume.h"
#include "runtime/app/cli/waiting.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

#define FLAG_TARGET auditor

/* Where things now lie, what a checkpoint may not say, and all that changes no bit. */
#define TRAIN_FLAGS                                                                                \
    "--model --adapter --data --pp --chunks --threads --cores --schedule --memory --total-memory " \
    "--host-memory --recompute --swap --swap-dir --swap-device --timeout --isa --device "          \
    "--disk-engine --json --quiet --data-format --learn --chat-template --sp-ranks --sync-input"

enum {
    MOST_EPOCHS = 1000000
};

typedef struct auditor {
    cli_options options;
    uint64_t from, to;

    char run_folder[PATH_MAX], version_folder[PATH_MAX];
    run_past past;
    const char *tokens;
    const char *model, *adapter; /* that training began with */
    cli_run run;
} auditor;

static const flag own_flags[] = {
    FLAG_GROUP("Steps", COMMAND_TRAIN),
    FLAG("--from", "N", COUNT, from,
         "the checkpoint to start at, or 0 for the start of training (default the one before --to)",
         .most = PAST_CHOOSE - 1),
    FLAG("--to", "N", COUNT, to, "the checkpoint to arrive at (default the newest)", .least = 1,
         .most = PAST_CHOOSE - 1),
};

/* A night trains in its run/, from one of its versions/, wherever the whole has moved since. */
static takt_status read_folder(auditor *self, const char *folder, takt_error *error)
{
    (void)snprintf(self->run_folder, PATH_MAX, "%s/run/tune.lock", folder);
    bool is_night = access(self->run_folder, F_OK) == 0;
    (void)snprintf(self->run_folder, PATH_MAX, "%s%s", folder, is_night ? "/run" : "");
    takt_status status = past_read(&self->past, self->run_folder, self->from, self->to, error);
    const char *version = NULL;
    for (const char *at = self->past.adapter; is_night && (at = strstr(at, "/versions/")); at++) {
        version = at;
    }
    (void)snprintf(self->version_folder, PATH_MAX, "%s%s", folder, version ? version : "");
    const takt_start *given = &self->options.start;
    self->model = given->model_folder ? given->model_folder
                  : *self->past.model ? self->past.model
                                      : NULL;
    self->adapter = given->adapter_folder ? given->adapter_folder
                    : version             ? self->version_folder
                    : *self->past.adapter ? self->past.adapter
                                          : NULL;
    return status;
}

/* The command line of a resume from the later checkpoint: the user's, without the audit's own. */
static takt_status list_arguments(auditor *self, char **given, char ***list, takt_error *error)
{
    static char step[24];
    size_t count = 0;
    while (given[count]) {
        count++;
    }
    void *memory = NULL;
    if (map_scratch(&memory, (count + 8) * sizeof *given, "the flags", error) != TAKT_OK) {
        return error->status;
    }
    char **next = *list = memory;
    (void)snprintf(step, sizeof step, "%" PRIu64, self->past.last.steps);
    *next++ = "--checkpoint-dir", *next++ = self->run_folder;
    *next++ = "--resume-step", *next++ = step;
    self->tokens = self->options.data.count == 0 ? past_find_tokens(&self->past) : NULL;
    if (self->tokens) {
        *next++ = "--data", *next++ = (char *)self->tokens;
    }
    for (char **at = given; *at; at++) {
        if (strcmp(*at, "--from") == 0 || strcmp(*at, "--to") == 0) {
            at++;
        } else if (*at != self->options.parser.operands[0] &&
                   strncmp(*at, "--from=", strlen("--from=")) != 0 &&
                   strncmp(*at, "--to=", strlen("--to=")) != 0) {
            *next++ = *at;
        }
    }
    return TAKT_OK;
}

static takt_status configure(auditor *self, char **given, takt_error *error)
{
    cli_options *options = &self->options;
    takt_config *config = &options->config;
    const takt_checkpoint_info *last = &self->past.last;
    char **arguments = NULL;
    takt_status status = list_arguments(self, given, &arguments, error);
    *options = options_default("audit", COMMAND_TRAIN);
    status = status == TAKT_OK ? options_parse(options, arguments, error) : status;
    status = status == TAKT_OK ? resume_inherit(options, arguments, error) : status;
    if (status == TAKT_OK && options->data.count == 0) {
        return refuse(error, "the checkpoint does not name all of its data (%s); give --data",
                      last->data_name);
    }
    if (last->lora.rank > 0) {
        self->model = options->start.model_folder;
    } else {
        options->start.model_folder = NULL;
    }
    options->start.adapter_folder = NULL;
    options->eval_data.count = 0;
    options->inherits_length = true;
    if (self->past.knows_epochs) {
        options->files.epochs = self->past.has_epochs ? MOST_EPOCHS : 0;
    }
    config->log = messages_log(options->quiet);
    config->replays = true;
    config->dp = last->dp, config->sp = last->sp, config->tp = last->tp;
    config->checkpoint_every_steps = config->evaluation_every_steps = 0;
    /* A step that is no longer finite is one that differs. */
    config->max_skipped_steps = UINT32_MAX;
    status = status == TAKT_OK ? run_open(&self->run, options, error) : status;
    status = status == TAKT_OK ? data_open(options, error) : status;
    config->last_step = last->steps;
    return status;
}

static takt_status only_load(void *context, rank_loop *loop, takt_error *error)
{
    (void)context, (void)loop, (void)error;
    return TAKT_OK;
}

static takt_status refuse_arithmetic(const run_past *past, const char *here, takt_error *error)
{
    return refuse(error,
                  "the run multiplied with %s, whose bits %s cannot give; audit it on a machine "
                  "like the one that trained it, and without --isa",
                  past->isa, here);
}

static takt_status check_start(const auditor *self, const takt_statistics *loaded,
                               takt_error *error)
{
    const run_past *past = &self->past;
    if (*past->isa && strcmp(arithmetic_of(past->isa), arithmetic_of(loaded->isa)) != 0) {
        return refuse_arithmetic(past, loaded->isa, error);
    }
    uint64_t origin = past->last.origin_digest;
    if (past->from > 0 || origin == 0 || origin == loaded->digest) {
        return TAKT_OK;
    }
    bool adapts = past->last.lora.rank > 0;
    const char *tried = adapts ? self->adapter : self->model;
    return refuse(error, "training began with other weights than %s%s; name them with %s",
                  tried ? "those of " : "fresh ones", tried ? tried : "",
                  adapts ? "--adapter" : "--model");
}

/* Every rank has each step's figures, so all end at the same one. */
static takt_status replay(void *context, rank_loop *loop, takt_error *error)
{
    const auditor *self = context;
    const run_past *past = &self->past;
    const takt_statistics *now = &loop->report.statistics;
    waiting line;
    takt_progress shown = waiting_begin(&line, loop->config->log);
    takt_status status = check_start(self, now, error);
    bool agrees = true;
    while (status == TAKT_OK && agrees && now->steps < past->last.steps) {
        status = loop_run_task(loop, takt_step_begin, error);
        agrees = status != TAKT_OK || !verdict_of_step(past, now);
        if (loop->print && !self->options.quiet) {
            shown.report(shown.context, "replaying", now->steps - past->from,
                         past->last.steps - past->from);
        }
    }
    waiting_end(&line);
    if (status == TAKT_STOPPED) {
        return fail(error, TAKT_SYSTEM,
                    "a signal stopped the audit after step %" PRIu64 ", up to which none differs",
                    now->steps);
    }
    if (status == TAKT_END) {
        return refuse(error, "the data ends after step %" PRIu64 ", so it is not the run's",
                      now->steps);
    }
    return status == TAKT_OK && agrees ? loop_run_task(loop, takt_digest_begin, error) : status;
}

static takt_status run_ranks(auditor *self, rank_work *work, rank_report **reports,
                             takt_error *error)
{
    self->run.work = work;
    self->run.context = self;
    takt_status status = run_compile(&self->run, error);
    return status == TAKT_OK ? launch(&self->run, reports, error) : status;
}

static void go_to_start(auditor *self, const char *isa_here)
{
    const run_past *past = &self->past;
    takt_start *start = &self->options.start;
    takt_config *config = &self->options.config;
    start->resume_step = past->from;
    start->changes = past->from == past->since ? TAKT_CHANGE_DATA | TAKT_CHANGE_RECIPE : 0;
    if (past->from == 0) {
        *start = (takt_start){.model_folder = self->model, .adapter_folder = self->adapter};
        config->checkpoint_folder = NULL;
    }
    /* A CPU with instructions for bf16 has AVX-512 as well, and may have both kinds of them. */
    const char *recorded = arithmetic_of(past->isa);
    if (*past->isa && !config->isa && strcmp(recorded, arithmetic_of(isa_here)) != 0) {
        config->isa = recorded == past->isa ? past->isa : "avx512";
    }
}

static takt_status audit(auditor *self, char **arguments, takt_error *error)
{
    rank_report *reports = NULL;
    takt_status status = read_folder(self, self->options.parser.operands[0], error);
    status = status == TAKT_OK ? configure(self, arguments, error) : status;
    status = status == TAKT_OK ? run_ranks(self, only_load, &reports, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    const char *isa_here = reports[0].isa;
    go_to_start(self, isa_here);
    status = run_ranks(self, replay, &reports, error);
    if (status == TAKT_INVALID && strstr(error->message, "--isa")) {
        return refuse_arithmetic(&self->past, isa_here, error);
    }
    return status == TAKT_OK
               ? verdict_print(&self->past, reports, self->tokens, self->options.json, error)
               : status;
}

takt_status command_audit(char **arguments, bool help, takt_error *error)
{
    static flag flags[MAX_FLAGS];
    static auditor self;
    flag_parser *parser = &self.options.parser;
    self.options = options_default("audit", COMMAND_TRAIN);
    self.from = self.to = PAST_CHOOSE;
    parser->most_operands = 1;
    flags_borrow(parser, flags, TRAIN_FLAGS, own_flags, COUNT_OF(own_flags));
    if (help) {
        flags_print_help(parser, &self);
        return TAKT_OK;
    }
    takt_status status = flags_parse(parser, arguments, &self, error);
    if (status == TAKT_OK && parser->operand_count == 0) {
        return refuse(error, "a path is missing; give 'takt audit DIR'");
    }
    return status == TAKT_OK ? audit(&self, arguments, error) : status;
}
