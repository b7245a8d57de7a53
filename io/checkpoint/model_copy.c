/* The copy of its model's files that a run keeps in its checkpoint folder. */
#include <errno.h>
#include <string.h>

#include "io/checkpoint/model_files.h"
#include "io/checkpoint/untrained.h"
#include "io/format/gguf.h"
#include "io/tensors/source.h"
#include "takt_features.h"

static bool append_name(void *context, const char *name)
{
    char *path = context;
    char folder[TAKT_PATH_BYTES];
    memcpy(folder, path, strlen(path) + 1);
    (void)takt_path_join(path, folder, name);
    return false;
}

/* Goes down to something that can be removed, again and again. A link goes at once, and what it
 * leads to is spared. */
static takt_status remove_tree(takt_disk *disk, const char *top, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    int result = takt_path_join(path, "", top);
    for (uint32_t calls = 0; result == 0; calls++) {
        result = TAKT_ACCESS(disk, remove, path);
        if (result == 0 || result == -ENOENT) {
            if (strcmp(path, top) == 0) {
                return TAKT_OK;
            }
            result = takt_path_join(path, "", top);
        } else if (result == -ENOTEMPTY || result == -EEXIST) {
            bool gives_up = calls > 2 * TAKT_MODEL_MAX_ENTRIES * (TAKT_MODEL_MAX_DEPTH + 2);
            result = gives_up ? result : TAKT_ACCESS(disk, list, path, append_name, path);
        }
    }
    return takt_fs_fail(error, result, "remove", path);
}

/* Under the name of an unfinished copy, so that half of one is never taken for the whole. */
static takt_status discard(takt_disk *disk, const char *checkpoint_folder, const char *name,
                           const char *staging, takt_error *error)
{
    bool exists = false;
    takt_status status = takt_access_exists(disk, checkpoint_folder, name, &exists, error);
    if (exists) {
        status = takt_access_rename(disk, checkpoint_folder, name, TAKT_STAGED_COPY_NAME, error);
        status =
            status == TAKT_OK ? takt_access_sync_folder(disk, checkpoint_folder, error) : status;
        status = status == TAKT_OK ? remove_tree(disk, staging, error) : status;
    }
    return status;
}

static takt_status copy_all(takt_model_walk *walk, const takt_tokenizer_copier *copier,
                            const char *to, takt_error *error)
{
    takt_status status = TAKT_OK;
    while (status == TAKT_OK && (status = takt_model_walk_next(walk, error)) == TAKT_OK) {
        status = takt_model_walk_copy(walk, copier, to, error);
    }
    return status == TAKT_END ? TAKT_OK : status;
}

/* The tokenizer that a run has kept so far goes before the model folder's. */
static takt_status stage_files(const takt_tokenizer_copier *copier, const char *model_folder,
                               const char *checkpoint_folder, const char *staging,
                               takt_error *error)
{
    takt_disk *disk = copier->disk;
    int result = TAKT_ACCESS(disk, make_folder, staging);
    if (result < 0) {
        return takt_fs_fail(error, result, "create the folder", staging);
    }
    takt_model_walk walk = {copier->model_disk, model_folder, TAKT_MODEL_ALL,
                            .destination = takt_location_of(disk, checkpoint_folder)};
    takt_status status = copy_all(&walk, copier, staging, error);
    if (TAKT_WITH_MODEL_FOLDERS && status == TAKT_OK && copier->scratch) {
        status = takt_untrained_keep(copier, model_folder, staging, error);
    }
    bool has_old = false;
    if (status == TAKT_OK) {
        status = takt_access_exists(disk, checkpoint_folder, TAKT_OLD_COPY_NAME, &has_old, error);
    }
    char old[TAKT_PATH_BYTES];
    if (has_old && takt_path_join(old, checkpoint_folder, TAKT_OLD_COPY_NAME) == 0) {
        walk = (takt_model_walk){disk, old, .parts = TAKT_MODEL_TOKENIZER};
        status = copy_all(&walk, copier, staging, error);
    }
    return status;
}

/* Leaves the file open, or not, for the caller to close. */
static takt_status skim(takt_input *model, takt_gguf_outline *outline, takt_error *error)
{
    takt_status status = takt_input_open(model, error);
    return status == TAKT_OK && TAKT_WITH_GGUF ? takt_gguf_skim(model, outline, error) : status;
}

static takt_status stage_keys(const takt_tokenizer_copier *copier, const char *model_file,
                              const char *staging, takt_error *error)
{
    takt_input model = {copier->model_disk, "", .name = model_file};
    takt_gguf_outline outline = {0};
    takt_writer writer = {0};
    takt_status status = skim(&model, &outline, error);
    const uint64_t end = outline.metadata_end;
    status =
        status == TAKT_OK ? takt_writer_open(&writer, copier->disk, staging, end, error) : status;
    for (uint64_t at = 0; status == TAKT_OK && at < end; at += copier->buffer_bytes) {
        uint64_t count = takt_min(copier->buffer_bytes, end - at);
        status = takt_input_read(&model, at, copier->buffer, count, error);
        if (at == 0) {
            memset((char *)copier->buffer + offsetof(takt_gguf_start, tensor_count), 0,
                   sizeof(uint64_t));
        }
        status =
            status == TAKT_OK ? takt_writer_append(&writer, copier->buffer, count, error) : status;
    }
    status = status == TAKT_OK ? takt_writer_finish(&writer, NULL, error) : status;
    takt_writer_abandon(&writer);
    takt_input_close(&model);
    return status;
}

static takt_status make_copy(const takt_tokenizer_copier *copier, const char *model_folder,
                             const char *checkpoint_folder, const char *staging, takt_error *error)
{
    takt_disk *disk = copier->disk;
    takt_status status = TAKT_WITH_GGUF && takt_path_is_gguf(copier->model_disk, model_folder)
                             ? stage_keys(copier, model_folder, staging, error)
                             : stage_files(copier, model_folder, checkpoint_folder, staging, error);
    if (status == TAKT_OK) {
        status = takt_access_rename(disk, checkpoint_folder, TAKT_STAGED_COPY_NAME, TAKT_COPY_NAME,
                                    error);
    }
    return status == TAKT_OK ? takt_access_sync_folder(disk, checkpoint_folder, error) : status;
}

static takt_status refuse_model_in_copy(takt_disk *disk, const char *model_folder,
                                        const char *checkpoint_folder, takt_error *error)
{
    static const char names[][32] = {TAKT_COPY_NAME, TAKT_STAGED_COPY_NAME, TAKT_OLD_COPY_NAME};
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        char path[TAKT_PATH_BYTES];
        if (takt_path_join(path, checkpoint_folder, names[i]) == 0 &&
            takt_location_contains(NULL, takt_location_of(disk, path), model_folder)) {
            return takt_fail(error, TAKT_INVALID,
                             "the model lies in %s, which a new run replaces; move the model, or "
                             "choose another --checkpoint-dir",
                             path);
        }
    }
    return TAKT_OK;
}

takt_status takt_tokenizer_keep(const takt_tokenizer_copier *copier, const char *model_folder,
                                const char *checkpoint_folder, bool resumes, takt_error *error)
{
    takt_disk *disk = copier->disk;
    bool has_copy = false;
    takt_status status =
        takt_access_exists(disk, checkpoint_folder, TAKT_COPY_NAME, &has_copy, error);
    /* A run that began without a copy goes on, even where none can be made of the model now. */
    uint64_t bytes = 0;
    if (status != TAKT_OK || (resumes && (has_copy || !model_folder ||
                                          takt_model_copy_bytes(model_folder, checkpoint_folder,
                                                                &bytes, error) == TAKT_INVALID))) {
        return status;
    }
    char staging[TAKT_PATH_BYTES];
    status = takt_access_join(staging, checkpoint_folder, TAKT_STAGED_COPY_NAME, error);
    if (status == TAKT_OK && model_folder) {
        status = refuse_model_in_copy(disk, model_folder, checkpoint_folder, error);
    }
    status = status == TAKT_OK ? remove_tree(disk, staging, error) : status;
    /* They are of a run that saved nothing, perhaps with another model. */
    if (status == TAKT_OK && !resumes) {
        status = discard(disk, checkpoint_folder, TAKT_OLD_COPY_NAME, staging, error);
        status = status == TAKT_OK
                     ? discard(disk, checkpoint_folder, TAKT_COPY_NAME, staging, error)
                     : status;
    }
    if (status != TAKT_OK || !model_folder) {
        return status;
    }
    status = make_copy(copier, model_folder, checkpoint_folder, staging, error);
    if (status != TAKT_OK) {
        takt_error ignored;
        (void)remove_tree(disk, staging, &ignored);
    }
    return status;
}

takt_status takt_model_copy_bytes(const char *model_folder, const char *checkpoint_folder,
                                  uint64_t *bytes, takt_error *error)
{
    if (model_folder && takt_model_is_file(model_folder)) {
        takt_input model = {NULL, "", .name = model_folder};
        takt_gguf_outline outline = {0};
        takt_status status = skim(&model, &outline, error);
        takt_input_close(&model);
        *bytes = takt_round_up(outline.metadata_end, TAKT_DISK_ALIGNMENT);
        return status;
    }
    takt_model_walk walk = {NULL, model_folder, TAKT_MODEL_ALL,
                            .destination = takt_location_of(NULL, checkpoint_folder)};
    takt_status status = model_folder ? TAKT_OK : TAKT_END;
    while (status == TAKT_OK) {
        status = takt_model_walk_next(&walk, error);
    }
    *bytes = walk.total_bytes;
    return status == TAKT_END ? TAKT_OK : status;
}
