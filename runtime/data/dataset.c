#include "takt_dataset.h"

#include "runtime/data/examples.h"

static void complete_files(takt_file_data_settings *files, const char *flag,
                           const takt_config *config)
{
    files->seed = config->recipe.seed;
    files->vocabulary = config->model.vocabulary;
    files->filesystem = files->filesystem ? files->filesystem : config->filesystem;
    files->flag = files->flag ? files->flag : flag;
    files->progress = config->progress;
}

static takt_dataset_settings complete(takt_dataset_settings settings, const takt_config *config)
{
    complete_files(&settings.training, "--data", config);
    complete_files(&settings.held_out, config->evaluates_only ? "--data" : "--eval-data", config);
    settings.held_out.shuffle = false;
    settings.held_out.epochs = 0;
    return settings;
}

takt_status takt_dataset_recognize(takt_dataset *dataset, const takt_dataset_settings *settings,
                                   const takt_config *config, takt_error *error)
{
    memset(dataset, 0, sizeof *dataset);
    takt_dataset_settings whole = complete(*settings, config);
    return TAKT_WITH_EXAMPLES ? takt_dataset_find_examples(dataset, &whole, config, error)
                              : TAKT_OK;
}

static void give_defaults(takt_config *config)
{
    const takt_config plain = takt_config_default();
    config->sequence_length =
        config->sequence_length ? config->sequence_length : plain.sequence_length;
    config->microbatch_size =
        config->microbatch_size ? config->microbatch_size : plain.microbatch_size;
    config->microbatch_count =
        config->microbatch_count ? config->microbatch_count : plain.microbatch_count;
}

static takt_status open_files(takt_dataset_part *part, takt_file_data_settings files,
                              uint32_t length, takt_data *data, takt_error *error)
{
    if (!files.path || part->has_examples) {
        return TAKT_OK;
    }
    files.sequence_length = length;
    takt_status status = takt_file_data_open(&part->file, &files, error);
    if (status == TAKT_OK) {
        part->is_open = true;
        part->sequence_count = part->file.window_count;
        *data = takt_data_from_file(&part->file);
    }
    return status;
}

takt_status takt_dataset_open(takt_dataset *dataset, const takt_dataset_settings *settings,
                              takt_config *config, void *scratch, size_t scratch_bytes,
                              takt_error *error)
{
    takt_dataset_settings whole = complete(*settings, config);
    takt_status status = takt_dataset_recognize(dataset, settings, config, error);
    if (!(whole.training.path ? dataset->training : dataset->held_out).has_examples) {
        give_defaults(config);
    }
    bool has_examples = dataset->training.has_examples || dataset->held_out.has_examples;
    if (TAKT_WITH_EXAMPLES && status == TAKT_OK && has_examples) {
        status = takt_dataset_open_examples(dataset, &whole, config, scratch, scratch_bytes, error);
    }
    if (status == TAKT_OK) {
        status = open_files(&dataset->training, whole.training, config->sequence_length,
                            &config->data, error);
    }
    if (status == TAKT_OK) {
        status = open_files(&dataset->held_out, whole.held_out, config->sequence_length,
                            &config->evaluation, error);
    }
    if (status != TAKT_OK) {
        takt_dataset_close(dataset);
    } else if (whole.training.path && config->data.steps_left) {
        config->last_step = UINT64_MAX;
    }
    return status;
}

static void close_part(takt_dataset_part *part)
{
    if (TAKT_WITH_EXAMPLES && part->is_open && part->has_examples) {
        takt_rows_close(&part->rows);
        takt_examples_close(&part->examples);
    } else if (part->is_open) {
        takt_file_data_close(&part->file);
    }
    part->is_open = false;
}

void takt_dataset_close(takt_dataset *dataset)
{
    close_part(&dataset->training);
    close_part(&dataset->held_out);
}
