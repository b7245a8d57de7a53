#include "io/checkpoint/export.h"

#include <inttypes.h>
#include <string.h>

#include "io/checkpoint/export_config.h"
#include "io/checkpoint/export_folder.h"
#include "io/checkpoint/export_gguf.h"
#include "io/checkpoint/export_peft.h"
#include "io/checkpoint/manifest.h"
#include "io/checkpoint/survey.h"
#include "io/checkpoint/untrained.h"
#include "io/tensors/peft_experts.h"
#include "takt_features.h"

enum {
    BUFFER_COUNT = 4,
    BUFFER_BYTES = 256 << 10
};

typedef struct exporter {
    takt_writer writer;
    takt_disk *disk;
    takt_export_folder out;
    takt_element element;
    takt_source *source;  /* the checkpoint */
    takt_adapted adapted; /* if it holds adapters */
    takt_export_config config;

    /* What is written: these weights, and unless the author is null, their description. */
    takt_source *weights;
    const char *weights_name, *config_name;
    takt_text_author *author;
    const void *described;
    takt_untrained untrained; /* after the weights */

    float *merged;
    void *narrowed;
    uint64_t bytes;
    const takt_stored_tensor *tensor; /* that is being written */
    uint64_t tensor_values;           /* written so far */
} exporter;

static takt_status parse_dtype(const char *name, takt_element *element, takt_error *error)
{
    for (*element = 0; *element < TAKT_ELEMENT_OTHER; ++*element) {
        if (!name || strcmp(name, takt_element_flag(*element)) == 0 ||
            strcmp(name, takt_element_torch(*element)) == 0 ||
            (*element == TAKT_ELEMENT_F16 && strcmp(name, "f16") == 0)) {
            return TAKT_OK;
        }
    }
    return takt_fail(error, TAKT_INVALID, "--dtype %s is unknown; use fp32, bf16 or fp16", name);
}

static takt_status open_step(exporter *self, const char *folder, takt_step_id id,
                             takt_arena *scratch, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    takt_status status = takt_step_path(path, folder, id, error);
    return status == TAKT_OK ? takt_survey_open(&self->source, self->disk, path, scratch, error)
                             : status;
}

/* TAKT_END if pruning got in the way, so that the folder should be listed again. */
static takt_status open_newest(exporter *self, const char *folder, const takt_log *log,
                               bool last_attempt, takt_arena *scratch, takt_error *error)
{
    takt_step_walk walk = {self->disk, folder, .kinds = TAKT_STEP_COMMITTED};
    takt_step_id id;
    takt_error damage = {0};
    takt_status status;
    while ((status = takt_steps_next(&walk, &id, error)) == TAKT_OK) {
        if (damage.status != TAKT_OK) {
            takt_log_format(log, TAKT_LOG_NOTICE, "%s; trying the checkpoint before it",
                            damage.message);
        }
        status = open_step(self, folder, id, scratch, &damage);
        if (status != TAKT_DAMAGED) {
            *error = takt_is_failure(status) ? damage : *error;
            return status;
        }
    }
    if (status != TAKT_END || (walk.outrun && damage.status == TAKT_OK && !last_attempt)) {
        return status;
    }
    if (damage.status != TAKT_OK) {
        return takt_fail(error, TAKT_DAMAGED, "%s; no checkpoint there is whole, so restore a copy",
                         damage.message);
    }
    return takt_fail(error, TAKT_INVALID,
                     "%s holds no finished checkpoint; let a run complete a save there", folder);
}

static takt_status open_among_steps(exporter *self, const char *folder,
                                    const takt_export_settings *settings, takt_arena *scratch,
                                    takt_error *error)
{
    takt_status status = TAKT_END;
    for (int attempt = 0; status == TAKT_END && attempt < TAKT_SURVEY_ATTEMPTS; attempt++) {
        takt_step_id id = {0};
        status = settings->has_step
                     ? takt_manifest_find(self->disk, folder, settings->step, *scratch, &id, error)
                     : open_newest(self, folder, &settings->log,
                                   attempt + 1 == TAKT_SURVEY_ATTEMPTS, scratch, error);
        if (status == TAKT_OK && settings->has_step) {
            status = open_step(self, folder, id, scratch, error);
        }
    }
    return status;
}

/* The checkpoint folder: this one, or for one step's the one that it lies in, if any. */
static takt_location find_run(takt_disk *disk, const char *path, takt_folder_kind kind)
{
    if (kind == TAKT_FOLDER_OF_STEPS) {
        return takt_location_of(disk, path);
    }
    char parent[TAKT_PATH_BYTES];
    takt_step_walk walk = {disk, parent, .kinds = TAKT_STEP_COMMITTED};
    takt_step_id id;
    takt_error ignored;
    bool has_steps =
        takt_path_join(parent, path, "..") == 0 && takt_steps_next(&walk, &id, &ignored) == TAKT_OK;
    return takt_location_of(disk, has_steps ? parent : NULL);
}

/* It stands in for a checkpoint of adapters that knows nothing of its model. */
static takt_status open_peft(exporter *self, const char *path, const takt_export_settings *settings,
                             takt_arena *scratch, takt_error *error)
{
    const char *model = settings->model_folder;
    if (!settings->merges || !model || !settings->describe || settings->has_step) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is an adapter, and has no steps; to add it to its model, give --merge "
                         "and --model",
                         path);
    }
    takt_checkpoint_info *info = TAKT_SCRATCH(scratch, takt_checkpoint_info, 1);
    if (!info) {
        return takt_scratch_exhausted(scratch, error);
    }
    uint64_t used = takt_min(takt_round_up(scratch->used, TAKT_CACHE_LINE), scratch->capacity);
    takt_status status = settings->describe(model, scratch->base + used, scratch->capacity - used,
                                            info->config, error);
    if (status == TAKT_OK) {
        status = takt_source_open_peft(&self->source, self->disk, path, false, &info->lora, scratch,
                                       error);
    }
    if (status == TAKT_OK) {
        self->source->info = info;
    }
    return status;
}

static takt_status open_checkpoint(exporter *self, const char *path,
                                   const takt_export_settings *settings, takt_arena *scratch,
                                   takt_error *error)
{
    takt_folder_kind kind = TAKT_FOLDER_OF_STEPS;
    takt_status status = takt_survey_folder(self->disk, path, &kind, error);
    if (status != TAKT_OK) {
        bool is_peft = false;
        takt_error ignored;
        (void)takt_access_exists(self->disk, path, TAKT_ADAPTER_NAME, &is_peft, &ignored);
        return is_peft ? open_peft(self, path, settings, scratch, error) : status;
    }
    if (kind == TAKT_FOLDER_OF_MODEL || kind == TAKT_FOLDER_OF_UNFINISHED_STEP) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is %s; name a folder that was given to --checkpoint-dir", path,
                         kind == TAKT_FOLDER_OF_MODEL ? "a model already" : "unfinished");
    }
    self->out.run = find_run(self->disk, path, kind);
    status = kind == TAKT_FOLDER_OF_STEPS
                 ? open_among_steps(self, path, settings, scratch, error)
                 : takt_survey_open(&self->source, self->disk, path, scratch, error);
    if (status == TAKT_END) {
        return takt_fail(error, TAKT_IO, "%s was pruned before takt could open it; try again",
                         path);
    }
    if (status == TAKT_OK && settings->has_step && self->source->info->steps != settings->step) {
        return takt_fail(error, TAKT_INVALID,
                         "%s holds step %" PRIu64 ", not %" PRIu64 "; name the folder above it",
                         self->source->folder, self->source->info->steps, settings->step);
    }
    return status;
}

static takt_status read_carried(const exporter *self, takt_arena *scratch, takt_json *carried,
                                takt_error *error)
{
    const char *text = self->source->info->config;
    takt_status status =
        text[0] ? takt_json_parse_python(text, strlen(text), scratch, carried, error) : TAKT_OK;
    if (status == TAKT_INVALID) {
        takt_error_prefix(error, "the " TAKT_CONFIG_NAME " that %s carries has ",
                          self->source->folder);
    }
    return status;
}

static takt_status choose_config(exporter *self, takt_config_editor *editor, const char *copy,
                                 takt_arena *scratch, takt_error *error)
{
    takt_json carried = {0};
    takt_status status = read_carried(self, scratch, &carried, error);
    if (status == TAKT_OK) {
        status = takt_export_config_choose(&self->config, self->disk, editor, carried, copy,
                                           self->out.tokenizer, self->element, scratch, error);
    }
    if (self->adapted.unties) {
        takt_config_edits_add(&self->config.edits, "tie_word_embeddings", "false");
    }
    self->out.files = self->config.folder;
    self->weights = self->adapted.base ? self->adapted.base : self->source;
    self->weights_name = TAKT_WEIGHTS_NAME;
    self->config_name = TAKT_CONFIG_NAME;
    self->author = self->config.base.kind ? takt_export_config_write : NULL;
    self->described = &self->config;
    return status;
}

static void choose_peft(exporter *self)
{
    self->weights = self->source;
    self->weights_name = TAKT_ADAPTER_WEIGHTS_NAME;
    self->config_name = TAKT_ADAPTER_NAME;
    self->author = takt_export_peft_write;
    self->described = &self->adapted;
}

static takt_status open_base(exporter *self, const takt_export_settings *settings,
                             takt_arena *scratch, takt_error *error)
{
    if (self->source->info->lora.rank > 0) {
        return takt_adapted_open(&self->adapted, self->source, settings->model_folder,
                                 settings->merges, scratch, error);
    }
    const takt_language_names *names = takt_language_names_of(self->source);
    if (settings->merges || (settings->model_folder && !(names && names->is_nested))) {
        return takt_fail(error, TAKT_INVALID,
                         "%s holds a whole model and no adapters; leave %s out",
                         self->source->folder, settings->merges ? "--merge" : "--model");
    }
    return TAKT_OK;
}

static takt_status arrange(const exporter *self, takt_source *weights, bool is_folder,
                           const takt_export_settings *settings, takt_arena *scratch,
                           takt_error *error)
{
    takt_json carried = {0};
    takt_status status = read_carried(self, scratch, &carried, error);
    return status == TAKT_OK && settings->arrange
               ? settings->arrange(carried, weights, is_folder, error)
               : status;
}

static takt_status fit_base(exporter *self, const takt_export_settings *settings,
                            takt_arena *scratch, takt_error *error)
{
    const takt_gguf_terms *terms = settings->gguf_terms;
    takt_source *base = self->adapted.base;
    takt_status status = !base->metadata.kind ? arrange(self, base, true, settings, scratch, error)
                         : terms              ? terms->adopt(terms->context, base, error)
                                              : TAKT_OK;
    return status == TAKT_OK ? takt_adapted_fit(&self->adapted, error) : status;
}

static takt_status check_given_tokenizer(const exporter *self, takt_error *error)
{
    if (self->out.tokenizer && !takt_tokenizer_find_in(self->disk, self->out.tokenizer)) {
        return takt_fail(error, TAKT_INVALID,
                         "--tokenizer %s holds no tokenizer.json, tokenizer.model or the like; "
                         "name the folder of the model that the run started from",
                         self->out.tokenizer);
    }
    return TAKT_OK;
}

/* A vocabulary of bytes needs no tokenizer. */
static void note_what_is_missing(const exporter *self, const takt_log *log)
{
    if (!self->config.base.kind) {
        takt_log_format(log, TAKT_LOG_NOTICE,
                        "the checkpoint carries no " TAKT_CONFIG_NAME "; exporting only weights");
    }
    uint64_t vocabulary = 0;
    if (takt_json_unsigned(takt_json_member(self->config.base, "vocab_size"), &vocabulary) &&
        vocabulary > 256 && !takt_tokenizer_find_in(self->disk, self->out.path)) {
        takt_log_format(log, TAKT_LOG_NOTICE,
                        "the export has no tokenizer, since none lies beside the checkpoints "
                        "in " TAKT_COPY_NAME "; --tokenizer DIR takes one from a model folder");
    }
}

/* The config.json of an export that was cut short is no obstacle to the same export. */
static takt_status is_own_config(const exporter *self, bool *own, takt_error *error)
{
    takt_input input = {self->disk, self->out.path, .name = self->config_name};
    uint64_t checksum = 0;
    takt_status status = takt_input_open(&input, error);
    if (status == TAKT_OK) {
        status =
            takt_input_checksum(&input, 0, self->narrowed, TAKT_VISIT_VALUES, &checksum, error);
    }
    takt_input_close(&input);
    *own = self->author && checksum == takt_output_checksum(self->author, self->described);
    return status;
}

/* Until the checkpoint is open, only weights can be judged. */
static takt_status refuse_existing_model(const exporter *self, takt_error *error)
{
    static const char names[][32] = {TAKT_WEIGHTS_NAME,         TAKT_INDEX_NAME,
                                     "pytorch_model.bin",       "pytorch_model.bin.index.json",
                                     TAKT_ADAPTER_WEIGHTS_NAME, TAKT_ADAPTER_NAME,
                                     TAKT_CONFIG_NAME};
    for (size_t i = 0; i < TAKT_COUNT_OF(names) - (self->config_name ? 0 : 2); i++) {
        bool exists = false;
        bool own = false;
        takt_status status =
            takt_access_exists(self->disk, self->out.path, names[i], &exists, error);
        if (status == TAKT_OK && exists && self->config_name &&
            strcmp(names[i], self->config_name) == 0) {
            status = is_own_config(self, &own, error);
        }
        if (status != TAKT_OK) {
            return status;
        }
        if (exists && !own) {
            return takt_fail(error, TAKT_INVALID,
                             "%s already holds a model's %s; export to another folder, or remove "
                             "that model first",
                             self->out.path, names[i]);
        }
    }
    return TAKT_OK;
}

static void list_weights(const void *context, takt_header *header)
{
    const exporter *self = context;
    for (const takt_stored_tensor *tensor = self->weights->catalog.first; tensor;
         tensor = tensor->next) {
        if (takt_source_is_weight(tensor)) {
            takt_header_add(header, takt_peft_name_of(self->weights, tensor->name).text,
                            self->element, tensor->shape, tensor->depth);
        }
    }
    takt_untrained_list(&self->untrained, header);
}

static takt_status append_values(void *context, const takt_stored_tensor *tensor,
                                 const float *values, uint64_t count, takt_error *error)
{
    exporter *self = context;
    uint64_t first = tensor == self->tensor ? self->tensor_values : 0;
    self->tensor = tensor;
    self->tensor_values = first + count;
    if (self->weights != self->source) {
        values = memcpy(self->merged, values, count * sizeof *values);
        if (takt_adapted_add(&self->adapted, tensor, first, count, self->merged, error) !=
            TAKT_OK) {
            return error->status;
        }
    }
    if (!takt_element_narrow(self->element, values, self->narrowed, count, tensor->name, first)) {
        return takt_fail(error, TAKT_INVALID,
                         "tensor %s holds a value too large for --dtype %s; use fp32", tensor->name,
                         takt_element_flag(self->element));
    }
    return takt_writer_append(&self->writer, self->narrowed,
                              count * takt_element_bytes(self->element), error);
}

static takt_status write_weights(exporter *self, takt_arena *scratch, takt_error *error)
{
    takt_status status =
        takt_header_write(&self->writer, self->disk, self->out.path, TAKT_UNFINISHED_WEIGHTS_NAME,
                          list_weights, self, &self->bytes, error);
    if (status == TAKT_OK) {
        status = takt_source_visit_weights(self->weights, scratch, append_values, self, error);
    }
    if (status == TAKT_OK) {
        status = takt_untrained_append(&self->untrained, &self->writer, self->narrowed,
                                       TAKT_VISIT_VALUES * sizeof(float), error);
    }
    if (status == TAKT_OK) {
        status = takt_writer_finish(&self->writer, NULL, error);
    }
    takt_writer_abandon(&self->writer);
    return status;
}

static takt_status publish(const exporter *self, const char *partial, const char *name,
                           takt_error *error)
{
    takt_status status = takt_access_rename(self->disk, self->out.path, partial, name, error);
    return status == TAKT_OK ? takt_access_sync_folder(self->disk, self->out.path, error) : status;
}

/* The weights are written first, since they are what may fail, and get their name last. */
static takt_status write_model(exporter *self, takt_arena *scratch, takt_error *error)
{
    const char *folder = self->out.path;
    takt_status status = write_weights(self, scratch, error);
    status = status == TAKT_OK ? takt_export_folder_fill(&self->out, error) : status;
    if (status == TAKT_OK && self->author) {
        status = takt_output_file(self->disk, folder, TAKT_UNFINISHED_CONFIG_NAME, self->author,
                                  self->described, error);
    }
    if (status == TAKT_OK && self->author) {
        status = publish(self, TAKT_UNFINISHED_CONFIG_NAME, self->config_name, error);
    }
    if (status == TAKT_OK) {
        status = publish(self, TAKT_UNFINISHED_WEIGHTS_NAME, self->weights_name, error);
    }
    if (status != TAKT_OK) {
        takt_error ignored;
        (void)takt_access_remove(self->disk, folder, TAKT_UNFINISHED_WEIGHTS_NAME, &ignored);
        (void)takt_access_remove(self->disk, folder, TAKT_UNFINISHED_CONFIG_NAME, &ignored);
    }
    return status;
}

/* After a failure, the folders that it has made go again if they are empty. */
static takt_status write_locked(exporter *self, takt_arena *scratch, takt_error *error)
{
    uint32_t existed = (uint32_t)TAKT_ACCESS(self->disk, existing_length, self->out.path);
    int lock = -1;
    takt_status status = takt_access_lock(self->disk, self->out.path, 0, &lock, error);
    if (status != TAKT_OK) {
        return status;
    }
    status = refuse_existing_model(self, error);
    status = status == TAKT_OK ? write_model(self, scratch, error) : status;
    if (status != TAKT_OK) {
        takt_fs_unmake_folders(takt_access_begin(self->disk), self->out.path, existed);
        (void)takt_access_end(self->disk, 0);
    }
    (void)TAKT_ACCESS(self->disk, close, lock);
    return status;
}

static takt_status check_folder(exporter *self, takt_arena *scratch, takt_error *error)
{
    self->narrowed = TAKT_SCRATCH(scratch, float, TAKT_VISIT_VALUES);
    self->merged = TAKT_SCRATCH(scratch, float, TAKT_VISIT_VALUES);
    if (!self->narrowed || !self->merged) {
        return takt_scratch_exhausted(scratch, error);
    }
    self->out.copier = (takt_tokenizer_copier){self->disk, self->narrowed,
                                               TAKT_VISIT_VALUES * sizeof(float), NULL, NULL};
    takt_text config = {0};
    if (self->author) {
        self->author(self->described, &config);
    }
    uint64_t bytes = takt_round_up(config.total_bytes, TAKT_DISK_ALIGNMENT) +
                     takt_round_up(takt_header_file_bytes(list_weights, self), TAKT_DISK_ALIGNMENT);
    return takt_export_folder_check(&self->out, bytes, error);
}

static takt_status find_untrained(exporter *self, const char *model, const char *copy,
                                  takt_arena *scratch, takt_error *error)
{
    takt_source *base = self->adapted.base;
    if (!base) {
        return takt_untrained_open(&self->untrained, self->source, model, copy, scratch, error);
    }
    return base->metadata.kind ? TAKT_OK : takt_untrained_of(&self->untrained, base, error);
}

/* A model's folder, or PEFT's for adapters that are not merged. */
static takt_status write_folder(exporter *self, const char *copy,
                                const takt_export_settings *settings, takt_config_editor *editor,
                                takt_arena *scratch, takt_error *error)
{
    if (self->out.tokenizer && takt_path_is_gguf(self->disk, self->out.tokenizer)) {
        return takt_fail(error, TAKT_INVALID,
                         "a folder cannot take its tokenizer from %s; give --tokenizer a model's "
                         "folder, or add --format gguf",
                         self->out.tokenizer);
    }
    bool is_peft = self->adapted.adapter && !settings->merges;
    takt_status status = TAKT_OK;
    self->out.copy = takt_location_of(self->disk, copy);
    if (is_peft) {
        choose_peft(self);
    } else {
        status = choose_config(self, editor, copy, scratch, error);
        if (status == TAKT_OK && (!self->adapted.base || self->adapted.base->metadata.kind)) {
            status = arrange(self, self->weights, false, settings, scratch, error);
        }
        if (status == TAKT_OK) {
            status = find_untrained(self, settings->model_folder, copy, scratch, error);
        }
    }
    status = status == TAKT_OK ? check_folder(self, scratch, error) : status;
    status = status == TAKT_OK ? write_locked(self, scratch, error) : status;
    if (status == TAKT_OK && !is_peft) {
        note_what_is_missing(self, &settings->log);
    }
    return status;
}

/* `keys` is the GGUF file that a whole model came from, or null. */
static takt_status write_gguf(exporter *self, const char *keys,
                              const takt_export_settings *settings, takt_arena *scratch,
                              takt_error *error)
{
    const bool is_adapter = self->adapted.adapter && !settings->merges;
    if (!TAKT_WITH_GGUF || !settings->gguf_terms) {
        return takt_fail(error, TAKT_INVALID,
                         "a GGUF export needs %s; or else use --format safetensors",
                         TAKT_WITH_GGUF ? "the model's gguf_terms"
                                        : "a library that is built with TAKT_WITH_GGUF");
    }
    if (self->out.tokenizer && (self->adapted.adapter || keys != self->out.tokenizer)) {
        return takt_fail(error, TAKT_INVALID,
                         "for a GGUF export, --tokenizer takes only a GGUF file, and only for a "
                         "run without adapters; leave it out");
    }
    if (!is_adapter && !keys) {
        return takt_fail(error, TAKT_INVALID,
                         "the model in %s did not come from a GGUF file, so it has no keys for "
                         "one; export a folder, and convert that with llama.cpp's "
                         "convert_hf_to_gguf.py",
                         self->source->folder);
    }
    self->element = settings->merges && !settings->dtype ? TAKT_ELEMENT_F16 : self->element;
    self->weights = settings->merges ? self->adapted.base : self->source;
    takt_gguf_export export = {self->disk,
                               self->out.path,
                               self->out.run,
                               settings->gguf_terms,
                               .weights = self->weights,
                               .adapted = settings->merges ? &self->adapted : NULL,
                               .lora = is_adapter ? &self->adapted.lora : NULL,
                               .base = self->adapted.base,
                               .keys = keys,
                               .element = self->element};
    takt_status status = read_carried(self, scratch, &export.config, error);
    return status == TAKT_OK ? takt_gguf_export_write(&export, *scratch, &self->bytes, error)
                             : status;
}

static takt_status write_export(exporter *self, const char *path,
                                const takt_export_settings *settings, takt_config_editor *editor,
                                takt_arena *scratch, takt_error *error)
{
    char copy[TAKT_PATH_BYTES];
    const bool has_copy = takt_tokenizer_locate(self->disk, path, copy);
    const takt_source *base = settings->merges ? self->adapted.base : NULL;
    const char *origin = base                    ? base->folder
                         : self->adapted.adapter ? NULL
                         : self->out.tokenizer   ? self->out.tokenizer
                         : has_copy              ? copy
                                                 : NULL;
    const char *keys = origin && takt_path_is_gguf(self->disk, origin) ? origin : NULL;
    takt_status status = base ? fit_base(self, settings, scratch, error) : TAKT_OK;
    if (status != TAKT_OK) {
        return status;
    }
    if (settings->format == TAKT_EXPORT_AUTO ? keys || takt_path_is_gguf(self->disk, self->out.path)
                                             : settings->format == TAKT_EXPORT_GGUF) {
        return write_gguf(self, keys, settings, scratch, error);
    }
    if (base && !keys && !self->out.tokenizer && takt_adapted_is_peft(&self->adapted)) {
        self->out.tokenizer = base->folder;
    }
    return write_folder(self, has_copy && !takt_path_is_gguf(self->disk, copy) ? copy : NULL,
                        settings, editor, scratch, error);
}

takt_status takt_export_through(takt_disk *disk, const char *path, const char *out_folder,
                                const takt_export_settings *settings, takt_config_editor *editor,
                                takt_arena *scratch, takt_export_result *result, takt_error *error)
{
    exporter self = {.disk = disk,
                     .out = {.path = out_folder, .tokenizer = settings->tokenizer_folder}};
    takt_status status = parse_dtype(settings->dtype, &self.element, error);
    status = status == TAKT_OK ? check_given_tokenizer(&self, error) : status;
    /* Checked again under the lock; this spares the user the wait for verifying. */
    status = status == TAKT_OK ? refuse_existing_model(&self, error) : status;
    status = status == TAKT_OK ? open_checkpoint(&self, path, settings, scratch, error) : status;
    status = status == TAKT_OK ? open_base(&self, settings, scratch, error) : status;
    if (status == TAKT_OK) {
        status = write_export(&self, path, settings, editor, scratch, error);
    }
    if (status == TAKT_OK && result) {
        takt_survey counts = {0};
        takt_survey_count(self.weights, &counts);
        *result = (takt_export_result){self.source->info->steps,
                                       counts.parameters,
                                       self.bytes,
                                       .weights_digest = self.source->info->weights_digest,
                                       .tokenizer_files = self.out.tokenizer_files,
                                       .dtype = takt_element_flag(self.element)};
    }
    takt_source_close(self.untrained.source);
    takt_source_close(self.adapted.base);
    takt_source_close(self.source);
    return status;
}

takt_status takt_export(const char *path, const char *out_folder,
                        const takt_export_settings *settings, takt_config_editor *editor,
                        void *scratch, size_t scratch_bytes, takt_export_result *result,
                        takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    takt_disk *disk = TAKT_SCRATCH(&arena, takt_disk, 1);
    if (disk) {
        takt_disk_reserve(disk, &arena, TAKT_PURPOSE_PLAN, BUFFER_COUNT, BUFFER_BYTES);
    }
    if (!disk || takt_arena_check(&arena, error) != TAKT_OK) {
        return takt_scratch_exhausted(&arena, error);
    }
    takt_disk_options options = {.filesystem = settings ? settings->filesystem : NULL};
    takt_status status = takt_disk_open(disk, &options, error);
    if (status == TAKT_OK) {
        status = takt_export_through(disk, path, out_folder,
                                     settings ? settings : &(takt_export_settings){0}, editor,
                                     &arena, result, error);
    }
    (void)takt_disk_close(disk);
    return status;
}
