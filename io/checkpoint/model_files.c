#include "io/checkpoint/model_files.h"

#include <errno.h>
#include <string.h>

#include "io/checkpoint/listing.h"
#include "io/tensors/model_folder.h"
#include "takt_history.h"

/* One name serves every file on its way, since they are copied one at a time. */
#define UNFINISHED_NAME ".takt.partial"

static bool is_among(const char *name, const char names[][32], size_t count)
{
    while (count > 0 && strcmp(name, names[count - 1]) != 0) {
        count--;
    }
    return count > 0;
}

/* Anything may end in .bin. */
static bool speaks_of_weights(const char *name)
{
    static const char words[][16] = {"model",     "weight",       "param",
                                     "optimizer", "consolidated", "ggml"};
    bool found = false;
    for (size_t i = 0; i < TAKT_COUNT_OF(words); i++) {
        found |= strstr(name, words[i]) != NULL;
    }
    return found;
}

/* By its extension, which that of an index, of more data or of an unfinished file may follow. */
static bool names_weights(const char *name)
{
    static const char extensions[][32] = {
        ".safetensors", ".bin",    ".pt",       ".pth",    ".ckpt",    ".h5",
        ".hdf5",        ".keras",  ".msgpack",  ".gguf",   ".ggml",    ".onnx",
        ".ort",         ".ot",     ".npz",      ".tflite", ".mlmodel", ".mlpackage",
        ".nemo",        ".distcp", ".pdparams", ".pte",    ".engine",  ".llamafile"};
    static const char sequels[][12] = {".index", ".data", ".partial", ".incomplete", "_data"};
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        for (size_t i = 0; i < TAKT_COUNT_OF(extensions); i++) {
            size_t length = strlen(extensions[i]);
            if (strncmp(dot, extensions[i], length) != 0) {
                continue;
            }
            bool ends = dot[length] == '\0';
            for (size_t j = 0; j < TAKT_COUNT_OF(sequels); j++) {
                ends |= strncmp(dot + length, sequels[j], strlen(sequels[j])) == 0;
            }
            if (ends) {
                return strcmp(extensions[i], ".bin") != 0 || speaks_of_weights(name);
            }
        }
    }
    return false;
}

bool takt_is_run_entry(const char *name)
{
    static const char copies[][32] = {TAKT_COPY_NAME, TAKT_STAGED_COPY_NAME, TAKT_OLD_COPY_NAME};
    /* These have unfinished and former versions, whose names go on after a dot. */
    static const char stems[][32] = {TAKT_EXAMPLES_NAME, TAKT_EVAL_EXAMPLES_NAME,
                                     TAKT_HISTORY_STEM};
    char stem[sizeof *stems] = "";
    memcpy(stem, name, takt_min(strcspn(name, "."), sizeof stem - 1));
    return takt_is_step_name(name) || is_among(name, copies, TAKT_COUNT_OF(copies)) ||
           is_among(stem, stems, TAKT_COUNT_OF(stems));
}

static bool is_wanted(const takt_model_walk *walk, const char *name)
{
    static const char unwanted[][32] = {".git",
                                        ".cache",
                                        "lost+found",
                                        "takt-runs",
                                        UNFINISHED_NAME,
                                        TAKT_ADAPTER_NAME,
                                        TAKT_UNFINISHED_CONFIG_NAME};
    takt_model_part part = takt_tokenizer_has_file(name)         ? TAKT_MODEL_TOKENIZER
                           : strcmp(name, TAKT_CONFIG_NAME) == 0 ? TAKT_MODEL_CONFIG
                                                                 : TAKT_MODEL_REST;
    return (walk->depth > 0 || (walk->parts & part)) &&
           !is_among(name, unwanted, TAKT_COUNT_OF(unwanted)) && !names_weights(name) &&
           !takt_is_run_entry(name);
}

typedef struct listing {
    const takt_model_walk *walk;
    const char *after;
    char least[256]; /* the first wanted name after that one */
    uint32_t count;
    bool is_takts; /* a checkpoint folder, or one step's */
} listing;

static bool note_name(void *context, const char *name)
{
    listing *self = context;
    self->is_takts |= takt_is_run_entry(name) || takt_is_shard_name(name);
    bool is_first = !self->after[0];
    bool is_next =
        strcmp(name, self->after) > 0 && (!self->least[0] || strcmp(name, self->least) < 0);
    if ((is_first || is_next) && is_wanted(self->walk, name)) {
        self->count += is_first;
        if (is_next && strlen(name) < sizeof self->least) {
            memcpy(self->least, name, strlen(name) + 1);
        }
    }
    return self->count <= TAKT_MODEL_MAX_ENTRIES;
}

static takt_status refuse_size(const takt_model_walk *walk, const char *excess, takt_error *error)
{
    return takt_fail(error, TAKT_INVALID,
                     "beside its weights %s holds %s (at ./%.300s), and a run keeps a copy of all "
                     "that for its exports; move what is no part of the model elsewhere",
                     walk->folder, excess, walk->name);
}

/* Moves on to the next name in the current folder, or else back to the folder's own. */
static takt_status step_aside(takt_model_walk *walk, bool *found, takt_error *error)
{
    _Static_assert(TAKT_MODEL_MAX_ENTRIES == 2048, "see the message");
    char path[TAKT_PATH_BYTES];
    listing next = {walk, .after = walk->name + walk->leaf};
    takt_status status = takt_access_join(path, walk->folder, walk->name, error);
    if (status != TAKT_OK) {
        return status;
    }
    path[strlen(path) - strlen(next.after)] = '\0';
    int result = TAKT_ACCESS(walk->disk, list, path, note_name, &next);
    if (result < 0) {
        return takt_fs_fail(error, result, "list", path);
    }
    *found = next.least[0] && !(next.is_takts && walk->depth > 0);
    walk->entries += *found ? next.count : 0;
    if (walk->entries > TAKT_MODEL_MAX_ENTRIES) {
        return refuse_size(walk, "more than 2048 files and folders", error);
    }
    if (*found) {
        memcpy(walk->name + walk->leaf, next.least, strlen(next.least) + 1);
        return TAKT_OK;
    }
    if (walk->depth == 0) {
        return TAKT_END;
    }
    walk->depth--;
    walk->name[walk->leaf - 1] = '\0';
    const char *slash = strrchr(walk->name, '/');
    walk->leaf = slash ? (size_t)(slash + 1 - walk->name) : 0;
    return TAKT_OK;
}

/* Not one that leads back to where the walk has come from. */
static takt_status enter_folder(takt_model_walk *walk, takt_location place, takt_error *error)
{
    _Static_assert(TAKT_MODEL_MAX_DEPTH == 8, "see the message");
    bool is_left_out = takt_location_is(place, walk->destination) ||
                       takt_location_contains(walk->disk, place, walk->folder);
    for (uint32_t i = 0; i < walk->depth; i++) {
        is_left_out |= takt_location_is(place, walk->parents[i]);
    }
    if (is_left_out) {
        return TAKT_OK;
    }
    if (walk->depth == TAKT_MODEL_MAX_DEPTH) {
        return refuse_size(walk, "folders more than 8 deep", error);
    }
    walk->parents[walk->depth++] = place;
    walk->leaf = strlen(walk->name) + 1;
    memcpy(walk->name + walk->leaf - 1, "/", sizeof "/");
    return TAKT_OK;
}

/* Weights may have any name, such as that of a blob that model.safetensors links to. */
static takt_status take_file(takt_model_walk *walk, bool *taken, takt_error *error)
{
    takt_input input = {walk->disk, walk->folder, .name = walk->name};
    takt_file_start start = {0};
    takt_status status = takt_input_open(&input, error);
    status = status == TAKT_OK ? takt_file_start_read(&input, &start, error) : status;
    takt_input_close(&input);
    *taken = status == TAKT_OK && !takt_is_safetensors(&start);
    walk->file_bytes = input.bytes;
    walk->total_bytes += *taken ? takt_round_up(input.bytes, TAKT_DISK_ALIGNMENT) : 0;
    return status;
}

/* Passes over pipes, devices, sockets and links that lead nowhere. */
static takt_status look_at_entry(takt_model_walk *walk, bool *taken, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    takt_file_facts facts = {0};
    int result = takt_path_join(path, walk->folder, walk->name);
    result = result < 0 ? result : TAKT_ACCESS(walk->disk, describe_path, path, &facts);
    if (result < 0) {
        bool is_nothing =
            result == -ENOENT || result == -ENOTDIR || result == -ELOOP || result == -ENXIO;
        return is_nothing ? TAKT_OK : takt_fs_fail(error, result, "copy", path);
    }
    if (facts.kind == TAKT_FILE_FOLDER) {
        return enter_folder(walk, (takt_location){facts.device, facts.inode}, error);
    }
    return facts.kind == TAKT_FILE_REGULAR ? take_file(walk, taken, error) : TAKT_OK;
}

takt_status takt_model_walk_next(takt_model_walk *walk, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (bool taken = false; status == TAKT_OK && !taken;) {
        bool found = false;
        status = step_aside(walk, &found, error);
        status = status == TAKT_OK && found ? look_at_entry(walk, &taken, error) : status;
    }
    return status;
}

static takt_status pour(const takt_tokenizer_copier *copier, const takt_input *input,
                        const char *folder, takt_error *error)
{
    takt_writer writer = {0};
    takt_status status =
        takt_output_open(&writer, copier->disk, folder, UNFINISHED_NAME, input->bytes, error);
    for (uint64_t at = 0; status == TAKT_OK && at < input->bytes; at += copier->buffer_bytes) {
        uint64_t count = takt_min(copier->buffer_bytes, input->bytes - at);
        status = takt_input_read(input, at, copier->buffer, count, error);
        if (status == TAKT_OK) {
            status = takt_writer_append(&writer, copier->buffer, count, error);
        }
    }
    status = status == TAKT_OK ? takt_writer_finish(&writer, NULL, error) : status;
    takt_writer_abandon(&writer);
    return status;
}

takt_status takt_model_walk_copy(const takt_model_walk *walk, const takt_tokenizer_copier *copier,
                                 const char *to, takt_error *error)
{
    takt_disk *disk = copier->disk;
    char folder[TAKT_PATH_BYTES];
    int result = takt_path_join(folder, to, walk->name);
    (void)takt_path_cut(folder);
    result = result < 0 || walk->depth == 0 ? result : TAKT_ACCESS(disk, make_folders, folder);
    if (result < 0) {
        return takt_fs_fail(error, result, "create the folder", folder);
    }
    takt_input input = {walk->disk, walk->folder, .name = walk->name};
    takt_status status = takt_input_open(&input, error);
    status = status == TAKT_OK ? pour(copier, &input, folder, error) : status;
    takt_input_close(&input);
    if (status == TAKT_OK) {
        status = takt_access_rename(disk, folder, UNFINISHED_NAME, walk->name + walk->leaf, error);
    }
    if (status == TAKT_OK) {
        return takt_access_sync_folder(disk, folder, error);
    }
    takt_error ignored;
    (void)takt_access_remove(disk, folder, UNFINISHED_NAME, &ignored);
    return status;
}
