#include "io/checkpoint/untrained.h"

#include <string.h>

#include "io/tensors/model_folder.h"

enum {
    MAX_DIMENSIONS = 8
};

typedef struct takt_untrained_tensor {
    struct takt_untrained_tensor *next;
    const char *name;
    char tag[sizeof((takt_header_entry *)0)->tag];
    uint32_t sizes[MAX_DIMENSIONS], dimensions;
    uint32_t file;
    uint64_t offset, bytes;
} tensor;

/* Leaves out what any of the first three says. */
typedef struct collector {
    const takt_language_names *language; /* its tensors */
    const takt_source *trained;          /* the tensors that it has */
    bool skips_weights;
    takt_source *source;
    tensor **end;
} collector;

static bool is_wanted(const collector *self, const char *name)
{
    const takt_language_names *language = self->language;
    const takt_stored_tensor *own = takt_catalog_find(&self->source->catalog, name);
    return !(language && (strncmp(name, language->prefix, strlen(language->prefix)) == 0 ||
                          strcmp(name, language->head) == 0)) &&
           !(self->trained && takt_source_has(self->trained, name)) &&
           !(self->skips_weights && (!own || takt_source_is_weight(own)));
}

static takt_status collect(void *context, takt_header_entry *entry, takt_error *error)
{
    collector *self = context;
    takt_catalog *catalog = &self->source->catalog;
    if (!is_wanted(self, entry->key)) {
        return TAKT_OK;
    }
    if (entry->sizes.count > MAX_DIMENSIONS) {
        return takt_fail(error, TAKT_INVALID, "tensor %s has more than %d dimensions; remove it",
                         entry->key, MAX_DIMENSIONS);
    }
    tensor *found = takt_catalog_take(catalog, sizeof *found);
    char *name = takt_catalog_take(catalog, strlen(entry->key) + 1);
    if (!found || !name) {
        return takt_scratch_exhausted(catalog->scratch, error);
    }
    *found = (tensor){.name = memcpy(name, entry->key, strlen(entry->key) + 1),
                      .file = self->source->current_file,
                      .offset = entry->offset,
                      .bytes = entry->bytes};
    memcpy(found->tag, entry->tag, sizeof found->tag);
    for (takt_json at = takt_json_first(entry->sizes); at.kind; at = takt_json_next(at)) {
        (void)takt_json_unsigned32(at, &found->sizes[found->dimensions++]);
    }
    *self->end = found;
    self->end = &found->next;
    return TAKT_OK;
}

static takt_status collect_all(takt_untrained *untrained, collector how, takt_error *error)
{
    takt_source *source = how.source = untrained->source;
    takt_status status = TAKT_OK;
    how.end = &untrained->first;
    for (uint32_t i = 0; status == TAKT_OK && i < source->file_count; i++) {
        source->current_file = i;
        status = takt_source_use_file(source, i, error);
        if (status == TAKT_OK) {
            status = takt_header_read(&source->files[i], source->buffer, source->tokens, collect,
                                      &how, error);
        }
    }
    return status;
}

void takt_untrained_list(const void *untrained, takt_header *header)
{
    for (const tensor *at = ((const takt_untrained *)untrained)->first; at; at = at->next) {
        takt_header_add_any(header, at->name, at->tag, at->sizes, at->dimensions, at->bytes);
    }
}

takt_status takt_untrained_append(const takt_untrained *untrained, takt_writer *writer,
                                  void *buffer, uint64_t buffer_bytes, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (const tensor *at = untrained->first; status == TAKT_OK && at; at = at->next) {
        status = takt_source_use_file(untrained->source, at->file, error);
        for (uint64_t done = 0; status == TAKT_OK && done < at->bytes; done += buffer_bytes) {
            uint64_t count = takt_min(buffer_bytes, at->bytes - done);
            status = takt_input_read(&untrained->source->files[at->file], at->offset + done, buffer,
                                     count, error);
            status = status == TAKT_OK ? takt_writer_append(writer, buffer, count, error) : status;
        }
    }
    return status;
}

static takt_status write_kept(const takt_untrained *untrained, takt_disk *disk, const char *copy,
                              takt_error *error)
{
    takt_writer writer = {0};
    uint64_t bytes = 0;
    takt_status status = takt_header_write(&writer, disk, copy, TAKT_UNTRAINED_NAME,
                                           takt_untrained_list, untrained, &bytes, error);
    if (status == TAKT_OK) {
        status = takt_untrained_append(untrained, &writer, untrained->source->buffer,
                                       TAKT_HEADER_WINDOW_BYTES, error);
    }
    status = status == TAKT_OK ? takt_writer_finish(&writer, NULL, error) : status;
    takt_writer_abandon(&writer);
    return status == TAKT_OK ? takt_access_sync_folder(disk, copy, error) : status;
}

/* *is_kept tells whether a run keeps a file of them. Close `source` afterwards. */
static takt_status find(takt_untrained *untrained, takt_disk *disk, const char *model_folder,
                        takt_arena *scratch, bool *is_kept, takt_error *error)
{
    takt_status status =
        takt_source_open_model(&untrained->source, disk, model_folder, scratch, error);
    const takt_language_names *language =
        status == TAKT_OK ? takt_language_names_of(untrained->source) : NULL;
    status = language ? collect_all(untrained, (collector){.language = language}, error) : status;
    *is_kept = language && status == TAKT_OK && (untrained->first || language->is_nested);
    return status;
}

uint64_t takt_untrained_bytes(takt_disk *disk, const char *model_folder, takt_arena scratch)
{
    takt_untrained untrained = {0};
    bool is_kept = false;
    takt_error ignored;
    (void)find(&untrained, disk, model_folder, &scratch, &is_kept, &ignored);
    takt_source_close(untrained.source);
    return is_kept ? takt_header_file_bytes(takt_untrained_list, &untrained) : 0;
}

takt_status takt_untrained_keep(const takt_tokenizer_copier *copier, const char *model_folder,
                                const char *copy, takt_error *error)
{
    takt_arena scratch = *copier->scratch;
    takt_untrained untrained = {0};
    bool is_kept = false;
    takt_status status =
        find(&untrained, copier->model_disk, model_folder, &scratch, &is_kept, error);
    status = is_kept ? write_kept(&untrained, copier->disk, copy, error) : status;
    takt_source_close(untrained.source);
    return status;
}

static takt_status open_kept(takt_untrained *untrained, takt_disk *disk, const char *copy,
                             takt_arena *scratch, takt_error *error)
{
    takt_status status = takt_source_create(&untrained->source, disk, copy, scratch, error);
    if (status != TAKT_OK) {
        return status;
    }
    untrained->source->files = TAKT_SCRATCH(scratch, takt_input, 1);
    if (!untrained->source->files) {
        return takt_scratch_exhausted(scratch, error);
    }
    return takt_source_add_file(untrained->source, TAKT_UNTRAINED_NAME, error);
}

takt_status takt_untrained_open(takt_untrained *untrained, const takt_source *checkpoint,
                                const char *model, const char *copy, takt_arena *scratch,
                                takt_error *error)
{
    const takt_language_names *language = takt_language_names_of(checkpoint);
    bool is_kept = false;
    takt_status status = TAKT_OK;
    *untrained = (takt_untrained){0};
    if (model) {
        status =
            takt_source_open_model(&untrained->source, checkpoint->disk, model, scratch, error);
        if (status == TAKT_OK && takt_language_names_of(untrained->source) != language) {
            return takt_fail(error, TAKT_INVALID,
                             "the tensors of %s are named otherwise than those of %s; give --model "
                             "the folder that the run started from",
                             model, checkpoint->folder);
        }
    } else if (copy) {
        status = takt_access_exists(checkpoint->disk, copy, TAKT_UNTRAINED_NAME, &is_kept, error);
        status = is_kept ? open_kept(untrained, checkpoint->disk, copy, scratch, error) : status;
    }
    if (status == TAKT_OK && !untrained->source && language && language->is_nested) {
        return takt_fail(error, TAKT_INVALID,
                         "%s holds only the text model, and the run's copy of the other tensors is "
                         "gone; give --model the folder that the run started from",
                         checkpoint->folder);
    }
    return status == TAKT_OK && untrained->source
               ? collect_all(untrained, (collector){language, .trained = checkpoint}, error)
               : status;
}

takt_status takt_untrained_of(takt_untrained *untrained, takt_source *model, takt_error *error)
{
    *untrained = (takt_untrained){.source = model};
    return collect_all(untrained, (collector){.skips_weights = true}, error);
}
