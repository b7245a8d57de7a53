#include "runtime/data/examples.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "io/checkpoint/tokenizer.h"
#include "runtime/data/batch.h"
#include "runtime/model/config.h"

static_assert(sizeof((takt_dataset *)0)->model == TAKT_PATH_BYTES, "it holds any path");

/* One of a dataset's two parts, with all that goes with it. */
typedef struct side {
    takt_dataset_part *part;
    takt_examples_settings settings;
    bool trains;
} side;

static side side_of(takt_dataset *dataset, const takt_dataset_settings *settings, bool trains)
{
    const char *earlier = dataset->earlier[!trains];
    return (side){
        .part = trains ? &dataset->training : &dataset->held_out,
        .settings = {.files = trains ? settings->training : settings->held_out,
                     .model = *dataset->model ? dataset->model : settings->model,
                     .chat_template = settings->chat_template,
                     .learn = settings->learn,
                     .earlier = *earlier ? earlier : NULL,
                     .folder = *dataset->folder ? dataset->folder : settings->folder},
        .trains = trains,
    };
}

static void find_paths(takt_dataset *dataset, const takt_dataset_settings *settings,
                       const takt_config *config)
{
    const char *folder = config->checkpoint_folder;
    takt_file_facts facts;
    bool lacks_model =
        !settings->model || takt_fs_describe_path(NULL, settings->model, &facts) == -ENOENT;
    bool resumes = settings->resume || !takt_config_saves(config);
    if (folder && lacks_model && resumes && !takt_tokenizer_locate(NULL, folder, dataset->model)) {
        dataset->model[0] = '\0';
    }
    for (unsigned i = 0; folder && i < 2; i++) {
        const char *name = i == 0 ? TAKT_EXAMPLES_NAME : TAKT_EVAL_EXAMPLES_NAME;
        if (takt_path_join(dataset->earlier[i], folder, name) < 0) {
            dataset->earlier[i][0] = '\0';
        }
    }
}

/* The nearest folder to the checkpoints' that exists. If nothing can be written there, the load
 * will say so. */
static void find_folder(takt_dataset *dataset, const takt_config *config)
{
    const char *path = config->checkpoint_folder;
    int length = (int)takt_fs_existing_length(config->filesystem, path);
    (void)snprintf(dataset->folder, sizeof dataset->folder, "%.*s", length > 0 ? length : 1,
                   length > 0 ? path : ".");
    int file = takt_fs_open(config->filesystem, dataset->folder, TAKT_OPEN_UNNAMED);
    if (file >= 0) {
        (void)takt_fs_close(config->filesystem, file);
    } else {
        dataset->folder[0] = '\0';
    }
}

takt_status takt_dataset_find_examples(takt_dataset *dataset, const takt_dataset_settings *settings,
                                       const takt_config *config, takt_error *error)
{
    find_paths(dataset, settings, config);
    takt_status status = TAKT_OK;
    for (unsigned i = 0; status == TAKT_OK && i < 2; i++) {
        side own = side_of(dataset, settings, i == 0);
        if (own.settings.files.path) {
            status = takt_examples_recognize(&own.settings, &own.part->has_examples, error);
        }
    }
    return status;
}

static void report(const side *own, const takt_log *log)
{
    const takt_examples *examples = &own->part->examples;
    const takt_rows *rows = &own->part->rows;
    takt_phrase flag = takt_named(rows->settings.flag);
    if (examples->empty_count > 0) {
        takt_log_format(log, TAKT_LOG_NOTICE,
                        "%s: examples with nothing to learn are left out: %" PRIu64 " of %" PRIu64,
                        flag.text, examples->empty_count, examples->empty_count + examples->count);
    }
    takt_examples_note_shortened(examples, flag.text, log);
    if (examples->unfinished_count > 0) {
        takt_log_format(log, TAKT_LOG_NOTICE,
                        "%s: a last line that is still being written is left for the next run",
                        flag.text);
    }
    if (rows->lost_count > 0) {
        takt_log_format(
            log, TAKT_LOG_NOTICE,
            "%s: rows of %u tokens cut %" PRIu64 " of %" PRIu64
            " examples at the end of a turn and leave out %" PRIu64 ", which loses %" PRIu64
            " of %" PRIu64 " tokens to learn; --seq %u holds them all",
            flag.text, rows->settings.length, rows->cut_count, examples->count, rows->dropped_count,
            rows->lost_count, examples->learnt_count, rows->whole_length);
    }
}

static takt_status pack(const side *own, const takt_dataset_settings *wanted, takt_config *config,
                        void *scratch, size_t scratch_bytes, takt_error *error)
{
    const takt_file_data_settings *files = &own->settings.files;
    takt_dataset_part *part = own->part;
    takt_rows_settings settings = {
        .examples = &part->examples,
        .length = config->sequence_length,
        .order = !own->trains         ? TAKT_ROWS_NEAR_ORDER
                 : files->keeps_order ? TAKT_ROWS_IN_ORDER
                                      : TAKT_ROWS_SHUFFLED,
        .seed = files->seed,
        .epochs = files->epochs > 0 ? files->epochs : !own->trains || wanted->chooses_epochs,
        .folder = own->settings.folder,
        .flag = files->flag,
        .progress = files->progress,
    };
    takt_status status = takt_rows_open(&part->rows, &settings, scratch, scratch_bytes, error);
    if (status == TAKT_INVALID && wanted->context_length > 0 &&
        part->rows.whole_length > wanted->context_length) {
        takt_error_append(error, ", as is better for a model whose context is %u tokens",
                          wanted->context_length);
    }
    if (status != TAKT_OK) {
        return status;
    }
    takt_data data = takt_data_from_rows(&part->rows);
    data.kept = part->examples.is_new ? &part->examples : NULL;
    *(own->trains ? &config->data : &config->evaluation) = data;
    config->anchors |= own->trains && part->examples.has_anchors;
    part->sequence_count = part->rows.count;
    report(own, &config->log);
    return TAKT_OK;
}

takt_status takt_dataset_open_examples(takt_dataset *dataset, const takt_dataset_settings *settings,
                                       takt_config *config, void *scratch, size_t scratch_bytes,
                                       takt_error *error)
{
    if (takt_config_saves(config) && !settings->folder) {
        find_folder(dataset, config);
    }
    const side sides[] = {side_of(dataset, settings, true), side_of(dataset, settings, false)};
    takt_status status = TAKT_OK;
    for (unsigned i = 0; status == TAKT_OK && i < 2; i++) {
        takt_dataset_part *part = sides[i].part;
        if (part->has_examples) {
            status = takt_examples_prepare(&part->examples, &sides[i].settings, scratch,
                                           scratch_bytes, error);
            part->rows.file = -1;
            part->is_open = status == TAKT_OK;
        }
    }
    if (status == TAKT_OK && config->sequence_length == 0) {
        status = takt_batch_choose_length(dataset, settings->context_length, config, scratch,
                                          scratch_bytes, error);
    }
    for (unsigned i = 0; status == TAKT_OK && i < 2; i++) {
        if (sides[i].part->has_examples) {
            takt_batch_choose(&sides[i].part->examples, TAKT_EPOCH_STEPS, config);
            status = pack(&sides[i], settings, config, scratch, scratch_bytes, error);
        }
    }
    return status;
}
