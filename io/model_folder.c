/* Finding the weight files of a Hugging Face folder. */
#include <string.h>

#include "io/source_files.h"

enum {
    MAX_WEIGHT_FILES = 1024
};

static bool has_file(const takt_source *source, const char *name)
{
    /* Backwards, since neighbours in an index mostly share their file. */
    uint32_t left = source->file_count;
    while (left > 0 && strcmp(source->files[left - 1].name, name) != 0) {
        left--;
    }
    return left > 0;
}

static takt_status add_indexed_files(takt_source *source, takt_json map, takt_error *error)
{
    if (map.kind != TAKT_JSON_OBJECT || map.count == 0) {
        return takt_fail(error, TAKT_INVALID,
                         "weight_map must give each tensor's file, but is %s; download it again",
                         takt_json_words(map).text);
    }
    takt_status status = TAKT_OK;
    for (takt_json key = takt_json_first(map); status == TAKT_OK && key.kind;
         key = takt_json_next(key)) {
        char name[256];
        takt_json file = takt_json_value(key);
        if (!takt_json_string(file, name, sizeof name) || !name[0] || strchr(name, '/')) {
            return takt_fail(error, TAKT_INVALID,
                             "weight_map puts %s in %s; name a file of this folder instead",
                             takt_json_words(key).text, takt_json_words(file).text);
        }
        if (has_file(source, name)) {
            continue;
        }
        if (source->file_count == MAX_WEIGHT_FILES) {
            return takt_fail(error, TAKT_INVALID,
                             "it lists more than %d files; save the model in larger shards",
                             MAX_WEIGHT_FILES);
        }
        status = takt_source_add_file(source, name, error);
    }
    return status;
}

static takt_status read_index(takt_source *source, takt_arena *scratch, takt_error *error)
{
    takt_input input = {source->disk, source->folder, .name = TAKT_INDEX_NAME};
    takt_json index = {0};
    takt_status status = takt_input_open(&input, error);
    if (status == TAKT_OK) {
        status = takt_input_json(&input, scratch, &index, error);
    }
    takt_input_close(&input);
    if (status != TAKT_OK) {
        return status;
    }
    status = add_indexed_files(source, takt_json_member(index, "weight_map"), error);
    return takt_input_blame(&input, status, error);
}

static takt_status explain_no_weights(const takt_source *source, takt_error *error)
{
    static const char pickles[][32] = {"pytorch_model.bin", "pytorch_model.bin.index.json"};
    for (size_t i = 0; i < TAKT_COUNT_OF(pickles); i++) {
        bool exists = false;
        (void)takt_access_exists(source->disk, source->folder, pickles[i], &exists, error);
        if (exists) {
            return takt_fail(error, TAKT_INVALID,
                             "%s holds %s, but takt reads only safetensors; load the model with "
                             "transformers and call save_pretrained",
                             source->folder, pickles[i]);
        }
    }
    return takt_fail(error, TAKT_INVALID,
                     "%s holds neither " TAKT_WEIGHTS_NAME " nor " TAKT_INDEX_NAME
                     ", or only a link that leads nowhere; download the weights into it",
                     source->folder);
}

/* As in transformers, a single file goes before an index. */
static takt_status find_files(takt_source *source, takt_arena *scratch, takt_error *error)
{
    bool single = false;
    bool indexed = false;
    takt_status status =
        takt_access_exists(source->disk, source->folder, TAKT_WEIGHTS_NAME, &single, error);
    if (status == TAKT_OK && !single) {
        status = takt_access_exists(source->disk, source->folder, TAKT_INDEX_NAME, &indexed, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    if (!single && !indexed) {
        return explain_no_weights(source, error);
    }
    source->files = TAKT_SCRATCH(scratch, takt_input, single ? 1 : MAX_WEIGHT_FILES);
    if (!source->files) {
        return takt_scratch_exhausted(scratch, error);
    }
    return single ? takt_source_add_file(source, TAKT_WEIGHTS_NAME, error)
                  : read_index(source, scratch, error);
}

takt_status takt_source_open_model(takt_source **source, takt_disk *disk, const char *folder,
                                   takt_arena *scratch, takt_error *error)
{
    takt_status status = takt_source_create(source, disk, folder, scratch, error);
    if (status == TAKT_OK) {
        status = find_files(*source, scratch, error);
    }
    if (status == TAKT_OK) {
        status = takt_source_read_headers(*source, error);
    }
    return takt_source_conclude(source, status);
}
