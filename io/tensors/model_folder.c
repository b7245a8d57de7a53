#include "io/tensors/model_folder.h"

#include <stdio.h>
#include <string.h>

#include "io/format/json_file.h"
#include "io/tensors/gguf_source.h"
#include "takt_features.h"

enum {
    MAX_WEIGHT_FILES = 1024
};

const takt_language_names *takt_language_names_of(const takt_source *source)
{
    static const takt_language_names ways[] = {
        {"model.", TAKT_EMBEDDING_NAME, TAKT_HEAD_NAME, false},
        {TAKT_NESTED_PREFIX, TAKT_NESTED_PREFIX "embed_tokens.weight", TAKT_HEAD_NAME, true},
        {TAKT_OLD_NESTED_PREFIX, TAKT_OLD_NESTED_PREFIX "embed_tokens.weight",
         "language_model." TAKT_HEAD_NAME, true},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(ways); i++) {
        char norm[sizeof ways[i].prefix + sizeof "norm.weight"];
        (void)snprintf(norm, sizeof norm, "%.23snorm.weight", ways[i].prefix);
        if (takt_source_has(source, norm)) {
            return &ways[i];
        }
    }
    return NULL;
}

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
    takt_status status = takt_json_read_file(&input, scratch, &index, error);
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

/* As in transformers, a single file goes before an index. TAKT_END if there is neither. */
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
        return TAKT_END;
    }
    source->files = TAKT_SCRATCH(scratch, takt_input, single ? 1 : MAX_WEIGHT_FILES);
    if (!source->files) {
        return takt_scratch_exhausted(scratch, error);
    }
    return single ? takt_source_add_file(source, TAKT_WEIGHTS_NAME, error)
                  : read_index(source, scratch, error);
}

/* Stops at a file that transformers would load as well as the weights, or in their place. */
static bool refuse_rival(void *context, const char *name)
{
    static const char distributed[] = "shard-#####-model-#####-of-#####.safetensors";
    takt_error *refusal = context;
    size_t at = 0;
    while (name[at] && (name[at] >= '0' && name[at] <= '9' ? '#' : name[at]) == distributed[at]) {
        at++;
    }
    if (!name[at] && !distributed[at]) {
        takt_error_set(refusal, TAKT_INVALID,
                       "%s, a part of a distributed checkpoint, which transformers would load "
                       "first; load the model with transformers and call save_pretrained with "
                       "another folder",
                       name);
    } else if (strcmp(name, TAKT_ADAPTER_NAME) == 0) {
        takt_error_set(refusal, TAKT_INVALID,
                       TAKT_ADAPTER_NAME ", an adapter that transformers would add to the weights; "
                                         "move its files to a folder of their own, for --adapter");
    }
    return refusal->status == TAKT_OK;
}

static takt_status refuse_rivals(const takt_source *source, takt_error *error)
{
    takt_error refusal = {0};
    int result = TAKT_ACCESS(source->disk, list, source->folder, refuse_rival, &refusal);
    if (result < 0) {
        return takt_fs_fail(error, result, "open the model folder", source->folder);
    }
    return refusal.status == TAKT_OK
               ? TAKT_OK
               : takt_fail(error, TAKT_INVALID, "%s holds %s", source->folder, refusal.message);
}

takt_status takt_source_add_whole(void *context, takt_header_entry *entry, takt_error *error)
{
    takt_source *source = context;
    takt_catalog *catalog = &source->catalog;
    const takt_stored_tensor *known = takt_catalog_find(catalog, entry->key);
    if (known) {
        return takt_fail(error, TAKT_INVALID, "tensor %s is already in %s; save the model again",
                         entry->key, source->files[known->planes[TAKT_PLANE_WEIGHT]->file].name);
    }
    takt_extent extent = {NULL, takt_rectangle_whole(entry->shape), entry->offset,
                          source->current_file, .type = takt_element_type(entry->element)};
    return takt_catalog_add_whole(catalog, entry->key, entry->depth, extent, entry->shape, error);
}

static takt_status fill_from_folder(takt_source *source, takt_arena *scratch, takt_error *error)
{
    takt_status status = refuse_rivals(source, error);
    status = status == TAKT_OK ? find_files(source, scratch, error) : status;
    status = status == TAKT_END ? explain_no_weights(source, error) : status;
    return status == TAKT_OK ? takt_source_read_headers(source, takt_source_add_whole, error)
                             : status;
}

takt_status takt_source_open_model(takt_source **source, takt_disk *disk, const char *folder,
                                   takt_arena *scratch, takt_error *error)
{
    takt_status status = takt_source_create(source, disk, folder, scratch, error);
    if (status == TAKT_OK && !takt_path_is_gguf(disk, folder)) {
        status = fill_from_folder(*source, scratch, error);
    } else if (status == TAKT_OK && TAKT_WITH_GGUF) {
        status = takt_gguf_fill_source(*source, error);
    } else if (status == TAKT_OK) {
        status = takt_fail(error, TAKT_INVALID,
                           "%s needs a library that is built with TAKT_WITH_GGUF", folder);
    }
    return takt_source_conclude(source, status);
}

/* False if a file of theirs is missing, or is a Git LFS pointer. Any other fault is left for
 * takt_source_open_model to name. */
static bool has_weights(const char *folder, takt_arena scratch)
{
    takt_source *source = NULL;
    takt_error ignored;
    takt_status status = takt_source_create(&source, NULL, folder, &scratch, &ignored);
    status = status == TAKT_OK ? find_files(source, &scratch, &ignored) : status;
    for (uint32_t index = 0; status == TAKT_OK && index < source->file_count; index++) {
        takt_input *file = &source->files[index];
        takt_file_start start = {0};
        status = takt_input_open(file, &ignored);
        status = status == TAKT_OK ? takt_file_start_read(file, &start, &ignored) : status;
        takt_input_close(file);
        status = file->missing || takt_is_lfs_pointer(&start) ? TAKT_END : status;
    }
    return status != TAKT_END;
}

bool takt_model_is_in(const char *folder)
{
    bool exists = false;
    takt_error ignored;
    (void)takt_access_exists(NULL, folder, TAKT_CONFIG_NAME, &exists, &ignored);
    return exists;
}

static takt_status explain_no_config(const char *folder, takt_error *error)
{
    takt_file_facts facts = {0};
    int result = takt_fs_describe_path(NULL, folder, &facts);
    if (result < 0) {
        return takt_fs_fail(error, result, "open the model folder", folder);
    }
    if (facts.kind != TAKT_FILE_FOLDER) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is a file; name the folder that holds " TAKT_CONFIG_NAME
                         ", or a GGUF file",
                         folder);
    }
    bool is_adapter = false;
    (void)takt_access_exists(NULL, folder, TAKT_ADAPTER_NAME, &is_adapter, error);
    if (is_adapter) {
        return takt_fail(error, TAKT_INVALID,
                         "%s holds " TAKT_ADAPTER_NAME
                         " and no model; give it as --adapter, and its base as --model",
                         folder);
    }
    return takt_fail(error, TAKT_INVALID,
                     "%s holds no " TAKT_CONFIG_NAME
                     "; name a GGUF file itself, or a Hugging Face model folder, such as an export "
                     "(the download cache has them in "
                     "snapshots/, and `takt export` makes one of a checkpoint)",
                     folder);
}

static takt_status read_config(const char *folder, const takt_model_reader *reader,
                               takt_arena scratch, takt_error *error)
{
    bool exists = false;
    takt_status status = takt_access_exists(NULL, folder, TAKT_CONFIG_NAME, &exists, error);
    if (status != TAKT_OK || !exists || !folder[0]) {
        return status == TAKT_OK ? explain_no_config(folder, error) : status;
    }
    takt_input input = {.folder = folder, .name = TAKT_CONFIG_NAME};
    takt_json config = {0};
    status = takt_json_read_file(&input, &scratch, &config, error);
    return status == TAKT_OK
               ? takt_input_blame(&input, reader->read_config(reader->context, config, error),
                                  error)
               : status;
}

takt_status takt_model_folder_open(takt_source **source, const char *folder, takt_weights_need need,
                                   const takt_model_reader *reader, takt_arena *scratch,
                                   takt_error *error)
{
    const bool is_file = takt_model_is_file(folder);
    takt_status status = is_file ? TAKT_OK : read_config(folder, reader, *scratch, error);
    *source = NULL;
    if (status != TAKT_OK || need == TAKT_WEIGHTS_UNUSED ||
        (need == TAKT_WEIGHTS_OPTIONAL && !is_file && !has_weights(folder, *scratch))) {
        return status;
    }
    return takt_source_open_model(source, NULL, folder, scratch, error);
}

takt_status takt_model_folder_read(const char *folder, takt_weights_need need,
                                   const takt_model_reader *reader, void *scratch,
                                   size_t scratch_bytes, takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    takt_source *source = NULL;
    takt_status status = takt_model_folder_open(&source, folder, need, reader, &arena, error);
    if (status == TAKT_OK && source) {
        status = reader->check_weights(reader->context, source, error);
    }
    takt_source_close(source);
    return status;
}
