#include "io/tensors/source.h"

#include <string.h>

#include "io/format/gguf.h"

enum {
    FILES_HELD_OPEN = 128 /* well within the usual limit of 1024 descriptors */
};

bool takt_path_is_gguf(takt_disk *disk, const char *path)
{
    takt_file_facts facts = {0};
    bool exists = TAKT_ACCESS(disk, describe_path, path, &facts) == 0;
    if (exists && facts.kind != TAKT_FILE_REGULAR) {
        return false;
    }
    const char *extension = strrchr(path, '.');
    if (extension && strcmp(extension, ".gguf") == 0) {
        return true;
    }
    takt_input input = {disk, "", .name = path};
    takt_file_start start = {0};
    takt_error ignored;
    if (exists && takt_input_open(&input, &ignored) == TAKT_OK) {
        (void)takt_file_start_read(&input, &start, &ignored);
    }
    takt_input_close(&input);
    return memcmp(start.bytes, TAKT_GGUF_MAGIC, strlen(TAKT_GGUF_MAGIC)) == 0;
}

bool takt_model_is_file(const char *path)
{
    return takt_path_is_gguf(NULL, path);
}

takt_status takt_source_create(takt_source **source, takt_disk *disk, const char *folder,
                               takt_arena *scratch, takt_error *error)
{
    *source = NULL;
    if (!folder[0] || strlen(folder) >= TAKT_PATH_BYTES) {
        return takt_fail(error, TAKT_INVALID, "a folder's path must have 1 to %d bytes",
                         TAKT_PATH_BYTES - 1);
    }
    uint64_t before = scratch->used;
    takt_source *self = TAKT_SCRATCH(scratch, takt_source, 1);
    char *buffer = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, TAKT_HEADER_WINDOW_BYTES, 64);
    void *tokens = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, TAKT_HEADER_SCRATCH_BYTES, 64);
    if (!self || !buffer || !tokens) {
        takt_arena_rewind(scratch, before);
        return takt_scratch_exhausted(scratch, error);
    }
    self->disk = disk;
    self->scratch_before = before;
    memcpy(self->folder, folder, strlen(folder) + 1);
    self->catalog.scratch = scratch;
    self->buffer = buffer;
    self->tokens = takt_arena_over(tokens, TAKT_HEADER_SCRATCH_BYTES);
    *source = self;
    return TAKT_OK;
}

void takt_source_close(takt_source *source)
{
    for (uint32_t index = 0; source && index < source->file_count; index++) {
        takt_input_close(&source->files[index]);
    }
}

takt_status takt_source_conclude(takt_source **source, takt_status status)
{
    if (status != TAKT_OK && *source) {
        takt_source_close(*source);
        takt_arena_rewind((*source)->catalog.scratch, (*source)->scratch_before);
        *source = NULL;
    }
    return status;
}

takt_status takt_source_add_file(takt_source *source, const char *name, takt_error *error)
{
    size_t bytes = strlen(name) + 1;
    char *copy = takt_catalog_take(&source->catalog, bytes);
    if (!copy) {
        return takt_scratch_exhausted(source->catalog.scratch, error);
    }
    source->files[source->file_count++] =
        (takt_input){.disk = source->disk, .folder = source->folder, .name = copy};
    memcpy(copy, name, bytes);
    return TAKT_OK;
}

takt_status takt_source_use_file(takt_source *source, uint32_t index, takt_error *error)
{
    takt_input *file = &source->files[index];
    if (file->open) {
        return TAKT_OK;
    }
    if (index >= FILES_HELD_OPEN) {
        if (source->borrower) {
            takt_input_close(source->borrower);
        }
        source->borrower = file;
    }
    return takt_input_open(file, error);
}

static takt_status open_files(takt_source *source, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint32_t index = 0; status == TAKT_OK && index < source->file_count; index++) {
        status = takt_source_use_file(source, index, error);
    }
    return status;
}

takt_status takt_source_read_headers(takt_source *source, takt_header_visitor *add,
                                     takt_error *error)
{
    /* All are opened before any is read, to leave pruning the least time to get in between. */
    takt_status status = open_files(source, error);
    for (uint32_t index = 0; status == TAKT_OK && index < source->file_count; index++) {
        source->current_file = index;
        status = takt_source_use_file(source, index, error);
        if (status == TAKT_OK) {
            status = takt_header_read(&source->files[index], source->buffer, source->tokens, add,
                                      source, error);
        }
    }
    return status;
}
