/* `takt tune`: the night of takt_tune.h, from flags. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/header.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/peers.h"
#include "runtime/app/cli/placement.h"
#include "runtime/app/cli/stall.h"
#include "runtime/app/cli/trace.h"
#include "runtime/app/cli/waiting.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/night_sealed.h"
#include "runtime/app/run/stop.h"
#include "runtime/app/run/words.h"

/* Address space for what a night sets aside and hardly touches, so that only the limit binds. */
#define SLACK_BYTES ((uint64_t)64 << 20)

typedef struct tuner {
    night_run night; /* first, since its callbacks get only that */
    cli_run run;
    trace_file trace;
    takt_progress shown;
    int world_descriptor;
    waiting line;
} tuner;

static takt_status check_flags(const cli_options *options, takt_error *error)
{
    static const struct {
        const char *flags, *reason;
    } senseless[] = {
        {SHAPE_FLAGS, "a night tunes the --model that is served"},
        {"--no-save", "a night saves its work, so that the next can go on"},
        {"--endless", "a night ends, to be judged"},
        {"--resume-step",
         "a night goes on by itself, and --roll-back-to serves an earlier version"},
        {"--eval-batches", "a night chooses how many examples judge it"},
    };
    for (size_t i = 0; i < COUNT_OF(senseless); i++) {
        const char *given = flags_given(&options->parser, senseless[i].flags);
        if (given) {
            return refuse(error, "%s does not go with 'takt tune': %s; drop it", given,
                          senseless[i].reason);
        }
    }
    if (options->files.format != TAKT_FILE_FORMAT_AUTO) {
        return refuse(error,
                      "--data-format is for bare tokens, and a night needs examples; drop it");
    }
    if (flags_given(&options->parser, "--steps") && options->config.last_step == 0) {
        return refuse(error, "--steps 0 would train nothing; give more");
    }
    return TAKT_OK;
}

static takt_status list_files(takt_tune_files *files, const flag_paths *paths, takt_error *error)
{
    void *memory = NULL;
    takt_status status = map_scratch(&memory, (paths->count + 1) * sizeof(char *), "paths", error);
    const char **patterns = memory;
    for (uint32_t i = 0; status == TAKT_OK && i < paths->count; i++) {
        patterns[i] = paths->items[i].path;
    }
    *files = (takt_tune_files){patterns, paths->count};
    return status;
}

static takt_status take_settings(takt_tune_settings *settings, const cli_options *options,
                                 takt_error *error)
{
    *settings = options->tune;
    settings->model = options->start.model_folder;
    settings->adapter = options->start.adapter_folder;
    settings->learn = options->examples.learn;
    settings->chat_template = options->examples.chat_template;
    settings->epochs = options->files.epochs;
    settings->keeps_order = options->files.keeps_order;
    settings->config = options->config;
    settings->config.ranks_per_machine = options->environment.local_size;
    takt_status status = list_files(&settings->data, &options->data, error);
    status =
        status == TAKT_OK ? list_files(&settings->held_out, &options->eval_data, error) : status;
    status = status == TAKT_OK ? list_files(&settings->general, &options->general, error) : status;
    return status == TAKT_OK ? list_files(&settings->guard, &options->guard, error) : status;
}

/* Ranks that each compile their own plan must do so for the same memory. */
static takt_status map_memory(night_run *night, const cli_options *options, takt_error *error)
{
    uint64_t *total = &night->settings.config.total_memory_bytes;
    if (*total == 0) {
        *total = options->environment.kind == LAUNCHER_OWN ? takt_memory_available()
                                                           : machine_memory_bytes();
    }
    uint64_t most = machine_memory_bytes();
    night->bytes = (*total < most ? *total : most) + SLACK_BYTES;
    takt_status status = map_scratch(&night->memory, night->bytes, "the night", error);
    if (status != TAKT_OK) {
        explain(error, " or --total-memory");
    }
    return status;
}

static takt_status prepare_rank(night_run *night, uint32_t rank, takt_error *error)
{
    const cli_options *options = ((tuner *)night)->run.options;
    const takt_config *config = &options->config;
    takt_status status = swap_folders_name(rank, options_local_rank(options, rank), error);
    if (status == TAKT_OK && options->environment.kind == LAUNCHER_OWN) {
        core_share share = {rank, config->dp * config->pp * config->sp * config->tp};
        status = placement_apply(options, rank, share, error);
    }
    return status;
}

static void place_rank(night_run *night, takt_place *place)
{
    tuner *self = (tuner *)night;
    const cli_run *run = &self->run;
    const cli_options *options = run->options;
    place->world_descriptor = self->world_descriptor;
    place->network = run->network;
    place->address = run->address;
    place->key = run->key;
    place->device = options->device;
    place->local_rank = options_local_rank(options, place->rank);
    if (run->joins_trace) {
        trace_join(&self->trace);
    }
    self->line.due_ns = UINT64_MAX;
}

static takt_status observe(night_run *night, takt_tune_event event, takt_runtime *runtime,
                           const takt_statistics *statistics, takt_error *error)
{
    tuner *self = (tuner *)night;
    (void)error;
    if (event == TAKT_TUNE_TICKED) {
        peers_watch();
    } else if (event == TAKT_TUNE_LOADED && night->rank == 0) {
        trace_begin(&self->trace);
    } else if (event >= TAKT_TUNE_STEPPED &&
               statistics->steps - night->lines.first_step <= self->run.options->trace_steps) {
        trace_step(&self->trace, runtime);
    }
    return TAKT_OK;
}

static takt_status roll_back(tuner *self, takt_error *error)
{
    const cli_options *options = self->run.options;
    uint64_t served = 0;
    takt_status status = night_open(&self->night, error);
    if (status == TAKT_OK) {
        status = takt_tune_roll_back(
            self->night.night, options->rolls_back ? TAKT_TUNE_PREVIOUS : options->roll_back_to,
            &served, error);
    }
    if (status == TAKT_OK && options->json) {
        printf("{\"done\": true, \"rolled_back\": true, \"version\": %" PRIu64 "}\n", served);
    } else if (status == TAKT_OK && served > 0) {
        printf("version %" PRIu64 " is now served\n", served);
    } else if (status == TAKT_OK) {
        printf("no version is served now\n");
    }
    return status;
}

static void note_progress(void *context, const char *what, uint64_t done, uint64_t total)
{
    const takt_progress *shown = context;
    stall_note_progress();
    if (shown->report) {
        shown->report(shown->context, what, done, total);
    }
}

static takt_status gather(tuner *self, takt_error *error)
{
    night_run *night = &self->night;
    stall_watch(self->run.options, "--model, --data or --out");
    takt_status status = night_open(night, error);
    if (status == TAKT_OK && !night->follows) {
        status = takt_tune_gather(night->night, error);
    }
    stall_end();
    takt_plan *plan = status == TAKT_OK ? (takt_plan *)takt_tune_plan(night->night) : NULL;
    if (!plan) {
        return status;
    }
    self->run.compiled = (run_plan){.plan = plan, .rank_count = takt_rank_count(plan)};
    status = takt_memory_check(plan, error);
    return status == TAKT_OK ? trace_open(&self->trace, &self->run, error) : status;
}

/* Under another launcher rank 0 gathers, and the others then find its work on the disk. */
static takt_status work_as_peer(tuner *self, takt_status status, takt_error *error)
{
    uint32_t rank = self->run.options->environment.rank;
    if (status == TAKT_OK && rank == 0 && !self->run.compiled.plan) {
        status = error->status = TAKT_END;
    }
    status = peers_agree(status, error);
    status = status == TAKT_OK && rank > 0 ? gather(self, error) : status;
    status = status == TAKT_OK ? peers_start(&self->run, &self->world_descriptor, error) : status;
    status = status == TAKT_OK ? night_work_as(&self->night, rank, error) : status;
    status = status == TAKT_OK ? peers_agree(TAKT_OK, error) : status;
    return status == TAKT_END ? TAKT_OK : status;
}

static takt_status pass_sealed(tuner *self, takt_error *error)
{
    const cli_options *options = self->run.options;
    if (options->environment.kind != LAUNCHER_OWN) {
        return refuse(error, "a sealed night's ranks could not meet under %s; start takt by itself",
                      options->environment.launcher);
    }
    if (options->trace) {
        return refuse(error, "a sealed night could not write --trace; drop one of them");
    }
    night_sealing sealing = {options->sealing, .timeout_ms = options->config.timeout_ms};
    sealing.settings.log = options->config.log;
    /* Several processes write to the terminal, and none could wipe another's line. */
    self->line.redraws = self->night.lines.redraws = false;
    stop_catch(STOP_NOTED, options->config.log);
    return night_pass_sealed(&self->night, &sealing, error);
}

static takt_status pass_night(tuner *self, takt_error *error)
{
    const cli_options *options = self->run.options;
    night_run *night = &self->night;
    takt_progress shown = waiting_begin(&self->line, options->config.log);
    self->shown = options->quiet || night->follows ? (takt_progress){0} : shown;
    night->settings.config.progress = (takt_progress){note_progress, &self->shown};
    if (options->seal) {
        return pass_sealed(self, error);
    }
    takt_status status = night->follows ? TAKT_OK : gather(self, error);
    waiting_end(&self->line);
    self->line.due_ns = UINT64_MAX;
    if (!options->json && terminal_columns() > 0) {
        messages_share_terminal();
    }
    if (options->environment.kind != LAUNCHER_OWN) {
        status = work_as_peer(self, status, error);
    } else if (status == TAKT_OK) {
        status = night_work(night, error);
    }
    trace_close(&self->trace);
    if (status == TAKT_OK && !night->follows) {
        takt_tune_result result;
        stall_watch(options, "--out");
        status = night_conclude(night, &result, error);
        stall_end();
    }
    return status;
}

takt_status command_tune(cli_options *options, takt_error *error)
{
    static tuner self;
    self = (tuner){
        .night = {.lines = {.json = options->json,
                            .every_steps = options->print_every_steps,
                            .redraws = true},
                  .follows = options->environment.rank > 0,
                  .prepare = prepare_rank,
                  .place = place_rank,
                  .observe = observe},
        .run.options = options,
        .trace.descriptor = -1,
        .world_descriptor = -1,
    };
    takt_status status = check_flags(options, error);
    if (status == TAKT_OK && options->format == FORMAT_HEADER) {
        return header_write_night(options, error);
    }
    status = status == TAKT_OK ? run_read_layout(options, error) : status;
    status = status == TAKT_OK ? take_settings(&self.night.settings, options, error) : status;
    status = status == TAKT_OK ? map_memory(&self.night, options, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    stop_catch(STOP_EXITS, options->config.log);
    if (!flags_given(&options->parser, "--roll-back --roll-back-to")) {
        status = pass_night(&self, error);
    } else if (!self.night.follows) {
        status = roll_back(&self, error);
    }
    takt_tune_close(self.night.night);
    return status;
}
