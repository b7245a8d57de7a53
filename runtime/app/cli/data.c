#include "runtime/app/cli/data.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/app/cli/stall.h"
#include "runtime/app/cli/waiting.h"
#include "runtime/app/run/dataset.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_tokenizer.h"

enum {
    LEAST_LIST_BYTES = 16 << 10,
    MOST_LIST_BYTES = 256 << 20
};

static takt_dataset dataset;
static takt_dataset_settings wanted;

/* Data may take a quarter of the descriptors; checkpoints, swap and links need the rest. */
static uint32_t descriptors_for(uint32_t files)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t needed = (rlim_t)files * 4;
    if (limit.rlim_cur < needed) {
        limit.rlim_cur = needed < limit.rlim_max ? needed : limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
        (void)getrlimit(RLIMIT_NOFILE, &limit);
    }
    return limit.rlim_cur >= needed ? 0 : (uint32_t)(limit.rlim_cur / 4 + 1);
}

/* The list is no larger than it must be, since a seal makes all of it resident. */
takt_status data_list(takt_file_data_settings *settings, const flag_paths *paths, takt_error *error)
{
    takt_status status = TAKT_INVALID;
    size_t head_bytes = paths->count * sizeof(const char *);
    for (size_t bytes = LEAST_LIST_BYTES; status == TAKT_INVALID && bytes <= MOST_LIST_BYTES;
         bytes *= 4) {
        void *memory = NULL;
        if (map_scratch(&memory, head_bytes + bytes, settings->flag, error) != TAKT_OK) {
            return error->status;
        }
        const char **patterns = memory;
        for (uint32_t i = 0; i < paths->count; i++) {
            patterns[i] = paths->items[i].path;
        }
        stall_note_progress();
        status = takt_file_data_match(settings, patterns, paths->count, patterns + paths->count,
                                      bytes, error);
        if (status != TAKT_OK) {
            (void)munmap(memory, head_bytes + bytes);
        }
    }
    return status;
}

static void report(void *context, const char *what, uint64_t done, uint64_t total)
{
    const takt_progress *shown = context;
    stall_note_progress();
    if (shown->report) {
        shown->report(shown->context, what, done, total);
    }
}

static takt_status list_part(takt_file_data_settings *files, const cli_options *options,
                             const char *name, const flag_paths *paths, takt_error *error)
{
    *files = options->files;
    files->flag = name;
    takt_status status = paths->count > 0 ? data_list(files, paths, error) : TAKT_OK;
    files->most_open = descriptors_for(files->part_count);
    return status;
}

static bool leaves_length(const cli_options *options)
{
    return (options->parser.command_bit & (COMMAND_TRAIN | COMMAND_PLAN)) &&
           !options->inherits_length &&
           !flags_given(&options->parser, "--steps --epochs --more-steps --endless");
}

static takt_status list_all(const cli_options *options, takt_error *error)
{
    const takt_llama_shape *shape = &options->shape;
    /* Longer rows would give short examples the positions of long ones. */
    bool is_short = shape->rope_factor != 0 && shape->rope_scaling == TAKT_ROPE_LONGROPE;
    wanted = (takt_dataset_settings){
        .learn = options->examples.learn,
        .chat_template = options->examples.chat_template,
        .model = options->start.model_folder,
        .resume = options->start.resume || options->start.resume_step > 0,
        .context_length = is_short ? shape->rope_original_positions : shape->max_positions,
        .chooses_epochs = leaves_length(options),
    };
    if (options->config.evaluates_only) {
        return list_part(&wanted.held_out, options, "--data", &options->data, error);
    }
    takt_status status = list_part(&wanted.training, options, "--data", &options->data, error);
    return status == TAKT_OK
               ? list_part(&wanted.held_out, options, "--eval-data", &options->eval_data, error)
               : status;
}

static void leave_open(const cli_options *options, const char *name, uint32_t *setting)
{
    if (!options->inherits && !flags_given(&options->parser, name)) {
        *setting = 0;
    }
}

static takt_status open_listed(cli_options *options, takt_error *error)
{
    takt_config *config = &options->config;
    leave_open(options, "--seq", &config->sequence_length);
    leave_open(options, "--micro-batch", &config->microbatch_size);
    leave_open(options, "--microbatches", &config->microbatch_count);
    waiting line;
    takt_progress shown = waiting_begin(&line, config->log);
    shown = options->quiet || options->environment.rank != 0 ? (takt_progress){0} : shown;
    config->progress = (takt_progress){report, &shown};
    uint32_t processes = options->environment.local_size;
    takt_status status =
        dataset_open(&dataset, &wanted, config, processes > 0 ? processes : 1, error);
    config->progress = (takt_progress){0};
    waiting_end(&line);
    options->has_examples = dataset.training.has_examples || dataset.held_out.has_examples;
    if (status == TAKT_OK && dataset.training.has_examples) {
        options->files.epochs = dataset.training.rows.settings.epochs;
    }
    return status;
}

takt_status data_open(cli_options *options, takt_error *error)
{
    if (options->data.count == 0) {
        return TAKT_OK;
    }
    stall_watch(options, options->data.items[0].path);
    takt_status status = list_all(options, error);
    status = status == TAKT_OK ? open_listed(options, error) : status;
    stall_end();
    return status;
}

static bool names_examples(const cli_options *options, const flag_paths *paths)
{
    const char *ending = paths->count > 0 ? strrchr(paths->items[0].path, '.') : ".npy";
    bool names_tokens = ending && (strcmp(ending, ".npy") == 0 || strcmp(ending, ".bin") == 0);
    const char *model = options->start.model_folder;
    return !names_tokens && options->files.format == TAKT_FILE_FORMAT_AUTO && model &&
           takt_tokenizer_find(model);
}

/* Only their names say what files on another machine hold. */
static takt_status plan_unseen(cli_options *options, const takt_error *cause, takt_error *error)
{
    bool trains_on_examples = names_examples(options, &options->data);
    options->has_examples = trains_on_examples || names_examples(options, &options->eval_data);
    if (trains_on_examples && !options->inherits && !flags_given(&options->parser, "--seq")) {
        return refuse(error,
                      "--seq is chosen from the examples, so give it if they are on another "
                      "machine (%.800s)",
                      cause->message);
    }
    if (trains_on_examples && leaves_length(options)) {
        options->files.epochs = 1;
        options->config.last_step = UINT64_MAX;
    }
    return TAKT_OK;
}

takt_status data_plan(cli_options *options, takt_error *error)
{
    takt_error cause;
    if (options->data.count == 0) {
        return TAKT_OK;
    }
    if (list_all(options, &cause) != TAKT_OK ||
        takt_dataset_recognize(&dataset, &wanted, &options->config, &cause) != TAKT_OK) {
        return plan_unseen(options, &cause, error);
    }
    bool has_examples = dataset.training.has_examples || dataset.held_out.has_examples;
    takt_status status = has_examples ? open_listed(options, error) : TAKT_OK;
    if (status == TAKT_OK && dataset.training.has_examples) {
        takt_error text = {0};
        explain(&text, "--data has ");
        dataset_explain(&text, &dataset.training);
        options->config.log.write(options->config.log.context, TAKT_LOG_INFO, text.message);
    }
    return status;
}

const takt_dataset *data_opened(void)
{
    return &dataset;
}

const takt_file_part *data_file(size_t index)
{
    size_t first = wanted.training.part_count;
    return index < first                                ? &wanted.training.parts[index]
           : index - first < wanted.held_out.part_count ? &wanted.held_out.parts[index - first]
                                                        : NULL;
}

size_t data_list_reopened(const char **paths)
{
    size_t count = 0;
    for (size_t i = 0; data_file(i); i++) {
        bool trains = i < wanted.training.part_count;
        if (data_file(i)->file >= 0 ||
            (trains ? dataset.training.has_examples : dataset.held_out.has_examples)) {
            continue;
        }
        if (paths) {
            paths[count] = data_file(i)->path;
        }
        count++;
    }
    return count;
}
