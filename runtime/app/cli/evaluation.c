#include "runtime/app/cli/evaluation.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/app/cli/adapters.h"
#include "runtime/app/cli/arguments.h"
#include "runtime/app/cli/data.h"
#include "runtime/app/cli/stall.h"
#include "runtime/app/cli/summary.h"
#include "runtime/app/run/dataset.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

#define REDRAW_NS 100000000U

/* --data takes all the words after it, so it may have taken the path too. */
static const char *take_back_path(flag_paths *data)
{
    struct stat facts;
    if (data->count < 2 || data->items[data->count - 1].follows_flag ||
        stat(data->items[data->count - 1].path, &facts) != 0 ||
        !(S_ISDIR(facts.st_mode) || takt_model_is_file(data->items[data->count - 1].path))) {
        return NULL;
    }
    return data->items[--data->count].path;
}

static takt_status choose_path(cli_options *options, const char **path, takt_error *error)
{
    const char *given[] = {options->parser.operands[0], take_back_path(&options->data),
                           options->start.model_folder, options->config.checkpoint_folder};
    /* Beside a checkpoint, --model can say where the model of its adapters is. */
    given[2] = given[0] || given[1] || given[3] ? NULL : given[2];
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        if (given[i] && *path) {
            return refuse(error, "%s and %s are two models to evaluate; give one", *path, given[i]);
        }
        *path = given[i] ? given[i] : *path;
    }
    if (!*path) {
        return refuse(error, "no model is given; give --model DIR or --checkpoint-dir DIR");
    }
    return options->data.count > 0
               ? TAKT_OK
               : refuse(
                     error,
                     "--data is missing; give conversations, text or token files to evaluate on");
}

takt_status evaluation_choose_model(cli_options *options, takt_error *error)
{
    static takt_checkpoint_info info;
    const char *path = NULL;
    void *scratch = NULL;
    takt_status status = choose_path(options, &path, error);
    if (status == TAKT_OK) {
        status = map_scratch(&scratch, TAKT_FILE_SCRATCH_BYTES, "reading a checkpoint", error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    stall_watch(options, path);
    bool is_model = path != options->config.checkpoint_folder && takt_model_is_in(path);
    status = path == options->start.model_folder
                 ? TAKT_END
                 : takt_checkpoint_peek(path, options->start.resume_step, scratch,
                                        TAKT_FILE_SCRATCH_BYTES, &info, &options->shape, error);
    stall_end();
    (void)munmap(scratch, TAKT_FILE_SCRATCH_BYTES);
    if (status == TAKT_OK) {
        arguments_inherit(options, info.arguments);
    }
    options->config.evaluates_only = true;
    const char *model = options->start.model_folder;
    if (model && model != path && (status == TAKT_END || (status == TAKT_OK && !info.lora.rank))) {
        return refuse(error, "%s and %s are two models to evaluate; give one", path, model);
    }
    if (status == TAKT_OK && options->start.adapter_folder) {
        return refuse(error, "--adapter is for a model, and %s holds checkpoints; export one first",
                      path);
    }
    options->start.model_folder = status == TAKT_END ? path : model;
    options->config.checkpoint_folder = status == TAKT_END ? NULL : path;
    options->start.resume = status == TAKT_OK;
    if (status == TAKT_OK && is_model && options->start.resume_step == 0) {
        return refuse(
            error,
            "%s holds both a model and checkpoints; give it as --model or as --checkpoint-dir",
            path);
    }
    if (status == TAKT_END && options->start.resume_step > 0) {
        return refuse(error, "--step is for checkpoints, and %s is a model; drop it", path);
    }
    if (status == TAKT_OK) {
        status = adapters_inherit(options, &info, error);
    }
    return status == TAKT_END ? TAKT_OK : status;
}

uint64_t evaluation_sequences(const cli_options *options)
{
    return evaluation_sequences_of(&options->config, options->eval_batches,
                                   data_opened()->held_out.sequence_count);
}

void evaluation_draw(const cli_options *options, const takt_statistics *statistics)
{
    static uint64_t drawn_ns;
    if (options->json || (statistics && clock_ns() - drawn_ns < REDRAW_NS) ||
        terminal_columns() == 0) {
        return;
    }
    drawn_ns = clock_ns();
    takt_error line = {0};
    explain(&line, "\r\033[K");
    if (statistics && statistics->evaluation.sequences > 0) {
        explain(&line, "%.0f%%  loss %.4f",
                100 * (double)statistics->evaluation.sequences /
                    (double)evaluation_sequences(options),
                statistics->evaluation.loss);
    }
    (void)write_all(STDOUT_FILENO, line.message, strlen(line.message));
}

static void print_json(const cli_run *run, const rank_report *reports, double tokens_per_s)
{
    const takt_statistics *state = &reports[0].statistics;
    uint64_t resident_bytes = 0;
    for (uint32_t rank = 0; rank < run->compiled.rank_count; rank++) {
        uint64_t own = reports[rank].peak_resident_bytes;
        resident_bytes = own > resident_bytes ? own : resident_bytes;
    }
    printf("{\"loss\": %s, \"perplexity\": %s, \"tokens\": %" PRIu64 ", \"sequences\": %" PRIu64
           ", \"steps\": %" PRIu64 ", \"digest\": \"%016" PRIx64 "\", \"tokens_per_s\": %.*f",
           as_json_number(state->evaluation.loss).text,
           as_json_number(exp(state->evaluation.loss)).text, state->evaluation.tokens,
           state->evaluation.sequences, state->steps, state->digest, tokens_per_s < 100 ? 4 : 1,
           tokens_per_s);
    takt_error counts = {0};
    dataset_explain_json(&counts, data_opened(), &run->options->config);
    printf("%s", counts.message);
    printf(", \"arena_bytes\": %" PRIu64 ", \"device_bytes\": %" PRIu64
           ", \"peak_rss_bytes\": %" PRIu64 "}\n",
           run->compiled.arena_bytes, run->compiled.device_bytes, resident_bytes);
}

static void print_text(const cli_run *run, const rank_report *first, double tokens_per_s)
{
    const cli_options *options = run->options;
    const takt_statistics *state = &first->statistics;
    printf("model       ");
    print_shape(&options->shape);
    if (options->config.lora.rank > 0) {
        printf("\nadapters    ");
        adapters_print(&options->config.lora);
    }
    printf("\nweights     ");
    if (options->config.checkpoint_folder) {
        printf("step %" PRIu64 " in ", state->steps);
    }
    print_plain(options->config.checkpoint_folder ? options->config.checkpoint_folder
                : options->start.adapter_folder   ? options->start.adapter_folder
                                                  : options->start.model_folder);
    printf("; digest %016" PRIx64 "\ndata        ", state->digest);
    print_plain(options->config.evaluation.name);
    const takt_dataset_part *part = &data_opened()->held_out;
    takt_error counts = {0};
    if (part->has_examples) {
        dataset_explain(&counts, part);
    } else {
        explain(&counts, "%" PRIu64 " of %" PRIu64 " windows of %u", state->evaluation.sequences,
                part->sequence_count, options->config.sequence_length);
    }
    printf(", %s\n", counts.message);
    printf("speed       %s, %s tokens/s with %s; %s in the largest arena\n\n",
           as_duration((double)first->evaluation_ns / 1e9).text, as_count(tokens_per_s).text,
           first->isa, as_bytes((double)run->compiled.arena_bytes).text);
    printf("tokens      %" PRIu64 "\nloss        %.6f\nperplexity  %.6g\n",
           state->evaluation.tokens, state->evaluation.loss, exp(state->evaluation.loss));
}

takt_status evaluation_report(const cli_run *run, const rank_report *reports, takt_error *error)
{
    const takt_statistics *state = &reports[0].statistics;
    if (reports[0].stopped) {
        return fail(error, TAKT_SYSTEM,
                    "a signal stopped the evaluation after %" PRIu64 " of %" PRIu64
                    " windows; --eval-batches makes it shorter",
                    state->evaluation.sequences, evaluation_sequences(run->options));
    }
    if (!isfinite(state->evaluation.loss)) {
        return fail(error, TAKT_NOT_FINITE,
                    "the loss is not finite, so this model has diverged; evaluate an earlier one");
    }
    if (run->options->environment.rank != 0) {
        return TAKT_OK;
    }
    double tokens = (double)state->evaluation.sequences * run->options->config.sequence_length;
    double tokens_per_s = tokens * 1e9 / fmax((double)reports[0].evaluation_ns, 1);
    if (run->options->json) {
        print_json(run, reports, tokens_per_s);
    } else {
        print_text(run, reports, tokens_per_s);
    }
    return TAKT_OK;
}
