#include "io/checkpoint/identity.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "arena/mix.h"

enum {
    BUFFER_BYTES = 2 << 20
};

typedef struct reader {
    takt_source *model;
    unsigned char *buffer;
    takt_identity_pulse *pulse;
    void *context;
} reader;

/* No program can change a file and keep this. It is 0 where the filesystem cannot tell. */
static takt_status stamp_files(takt_source *model, uint64_t *stamp, takt_error *error)
{
    bool is_known = true;
    *stamp = 0;
    for (uint32_t i = 0; i < model->file_count; i++) {
        takt_file_facts facts = {0};
        takt_status status = takt_source_use_file(model, i, error);
        if (status != TAKT_OK) {
            return status;
        }
        is_known &= TAKT_ACCESS(model->disk, describe, model->files[i].handle, &facts) == 0 &&
                    facts.changed_ns != 0;
        const uint64_t words[] = {facts.device, facts.inode, facts.bytes, facts.modified_ns,
                                  facts.changed_ns};
        *stamp = takt_mix_at(*stamp, takt_checksum_of(words, sizeof words));
    }
    *stamp = is_known ? *stamp : 0;
    return TAKT_OK;
}

/* Where the file's first tensor begins. What comes before, such as a template, is free to change.
 */
static uint64_t start_of_tensors(const takt_source *model, uint32_t file)
{
    uint64_t start = model->files[file].bytes;
    for (const takt_stored_tensor *tensor = model->catalog.first; tensor; tensor = tensor->next) {
        const takt_extent *extent = tensor->planes[TAKT_PLANE_WEIGHT];
        start = extent->file == file ? takt_min(start, extent->offset) : start;
    }
    return start;
}

/* A GGUF file's names and cuts are left out, since the model's code may have changed them. */
static uint64_t hash_places(const takt_source *model, uint32_t file, uint64_t start)
{
    uint64_t sum = 0;
    for (const takt_stored_tensor *tensor = model->catalog.first; tensor; tensor = tensor->next) {
        const takt_extent *extent = tensor->planes[TAKT_PLANE_WEIGHT];
        uint64_t shape =
            takt_mix_at(takt_max(tensor->uncut_rows, tensor->shape.rows), tensor->shape.columns);
        uint64_t place = takt_mix_at(shape + extent->type, extent->offset - start);
        sum += extent->file == file && !tensor->is_rest
                   ? takt_mix_text(place, model->metadata.kind ? "" : tensor->name)
                   : 0;
    }
    return sum;
}

static takt_status hash_bytes(const reader *self, const char *path, int handle, uint64_t start,
                              uint64_t end, uint64_t *hash, takt_error *error)
{
    takt_disk *disk = self->model->disk;
    takt_checksum checksum;
    takt_checksum_start(&checksum);
    for (uint64_t at = start; at < end;) {
        uint64_t skipped = at % TAKT_DISK_ALIGNMENT;
        int got = TAKT_ACCESS(disk, read, handle, self->buffer, BUFFER_BYTES, at - skipped);
        if (got <= (int)skipped) {
            return takt_fs_fail(error, got < 0 ? got : -EIO, "read", path);
        }
        uint64_t count = takt_min((uint64_t)got - skipped, end - at);
        takt_checksum_add(&checksum, self->buffer + skipped, count);
        at += count;
        if (self->pulse && self->pulse(self->context, error) != TAKT_OK) {
            return error->status;
        }
    }
    *hash = takt_checksum_value(&checksum);
    return TAKT_OK;
}

/* Past the page cache where that is allowed, since the model may be larger than memory. */
static takt_status add_file(const reader *self, uint32_t index, uint64_t *identity,
                            takt_error *error)
{
    takt_source *model = self->model;
    const takt_input *file = &model->files[index];
    char path[TAKT_PATH_BYTES];
    int handle = takt_path_join(path, file->folder, file->name);
    handle = handle < 0 ? handle : TAKT_ACCESS(model->disk, open, path, TAKT_OPEN_DIRECT);
    handle = handle == -EINVAL ? TAKT_ACCESS(model->disk, open, path, 0) : handle;
    if (handle < 0) {
        return takt_fs_fail(error, handle, "open", path);
    }
    uint64_t start = start_of_tensors(model, index);
    uint64_t hash = 0;
    takt_status status = hash_bytes(self, path, handle, start, file->bytes, &hash, error);
    (void)TAKT_ACCESS(model->disk, close, handle);
    *identity += takt_mix_at(hash_places(model, index, start), hash);
    return status;
}

/* From the root, so that it holds in any working folder. One that is too long is left out. */
static void note_path(takt_base_model *base, const char *path)
{
    size_t used = 0;
    if (path[0] != '/' && getcwd(base->path, sizeof base->path - 1)) {
        used = strlen(base->path);
        base->path[used] = '/';
        used += used > 1;
    }
    size_t room = sizeof base->path - used;
    if ((size_t)snprintf(base->path + used, room, "%s", path) >= room) {
        base->path[0] = '\0';
    }
}

takt_status takt_identity_update(takt_base_model *base, takt_source *model, takt_arena scratch,
                                 takt_identity_pulse *pulse, void *context, takt_error *error)
{
    uint64_t known = base->stamp;
    note_path(base, model->folder);
    takt_status status = stamp_files(model, &base->stamp, error);
    if (status != TAKT_OK || (known != 0 && known == base->stamp)) {
        return status;
    }
    reader self = {model,
                   takt_arena_take(&scratch, TAKT_PURPOSE_PLAN, BUFFER_BYTES, TAKT_DISK_ALIGNMENT),
                   pulse, context};
    if (!self.buffer) {
        return takt_scratch_exhausted(&scratch, error);
    }
    base->identity = 0;
    for (uint32_t i = 0; status == TAKT_OK && i < model->file_count; i++) {
        status = add_file(&self, i, &base->identity, error);
    }
    base->identity += base->identity == 0;
    status = status == TAKT_OK ? stamp_files(model, &known, error) : status;
    if (status == TAKT_OK && known != base->stamp) {
        return takt_fail(error, TAKT_INVALID,
                         "%s changed while it was read; start again when it is whole",
                         model->folder);
    }
    return status;
}

takt_status takt_identity_refuse(const takt_source *checkpoint, const char *model,
                                 takt_error *error)
{
    const takt_base_model *base = &checkpoint->info->base;
    return takt_fail(
        error, TAKT_INVALID, "the adapters in %s were trained on another model than %s: %s%s",
        checkpoint->folder, model,
        base->identity ? "the one that was then at " : "a fresh one, from a seed", base->path);
}
