#include "io/format/gguf.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "io/format/safetensors.h"

#define AGAIN "download or convert it again"

enum {
    MAX_ALIGNMENT = 1 << 20,
    MAX_DIMENSIONS = 4
};

/* ggml's types, by their numbers. */
static const char type_names[][8] = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4", "Q1_0"};

/* The least that one value takes. */
static const uint8_t kind_bytes[TAKT_GGUF_KIND_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

takt_words takt_gguf_type_words(uint32_t type_number)
{
    takt_words words;
    if (type_number < TAKT_COUNT_OF(type_names) && type_names[type_number][0]) {
        (void)snprintf(words.text, sizeof words.text, "%.7s", type_names[type_number]);
    } else {
        (void)snprintf(words.text, sizeof words.text, "number %" PRIu32, type_number);
    }
    return words;
}

uint32_t takt_gguf_type_number(takt_weight_type type)
{
    uint32_t number = 0;
    while (number + 1 < TAKT_COUNT_OF(type_names) &&
           strcmp(type_names[number], takt_weight_block_of(type)->name) != 0) {
        number++;
    }
    return number;
}

static takt_weight_type type_of(uint32_t number)
{
    const char *name = number < TAKT_COUNT_OF(type_names) ? type_names[number] : "";
    takt_weight_type type = 0;
    while (type < TAKT_WEIGHT_TYPE_COUNT && strcmp(name, takt_weight_block_of(type)->name) != 0) {
        type++;
    }
    return type;
}

/* Moving through the header. */

static takt_status check_room(const takt_gguf_walk *walk, uint64_t bytes, takt_error *error)
{
    uint64_t end = takt_size_add(walk->offset, bytes);
    if (end > walk->input->bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "it is cut short or damaged: its header goes on past its %" PRIu64
                         " bytes; " AGAIN,
                         walk->input->bytes);
    }
    if (end > TAKT_GGUF_MAX_HEADER_BYTES) {
        return takt_fail(error, TAKT_INVALID,
                         "its header is longer than the %d bytes that takt reads; " AGAIN,
                         TAKT_GGUF_MAX_HEADER_BYTES);
    }
    return TAKT_OK;
}

static takt_status skip(takt_gguf_walk *walk, uint64_t bytes, takt_error *error)
{
    takt_status status = check_room(walk, bytes, error);
    if (status == TAKT_OK) {
        uint32_t passed = (uint32_t)takt_min(bytes, walk->left);
        walk->at += passed;
        walk->left -= passed;
        walk->offset += bytes;
    }
    return status;
}

/* Passes over bytes that fit the window, and shows them there. */
static takt_status view(takt_gguf_walk *walk, uint64_t bytes, const char **at, takt_error *error)
{
    assert(bytes <= walk->window_bytes);
    const takt_input *input = walk->input;
    takt_status status = TAKT_OK;
    if (bytes > walk->left) {
        walk->at = 0;
        walk->left = (uint32_t)takt_min(walk->window_bytes, input->bytes - walk->offset);
        status = takt_input_read(input, walk->offset, walk->window, walk->left, error);
    }
    *at = walk->window + walk->at;
    return status == TAKT_OK ? skip(walk, bytes, error) : status;
}

static takt_status take(takt_gguf_walk *walk, uint32_t bytes, uint64_t *bits, takt_error *error)
{
    const char *at = NULL;
    takt_status status = view(walk, bytes, &at, error);
    *bits = 0;
    if (status == TAKT_OK) {
        memcpy(bits, at, bytes);
    }
    return status;
}

static takt_status take_number(takt_gguf_walk *walk, takt_gguf_kind kind, double *number,
                               takt_error *error)
{
    union {
        uint64_t bits;
        int8_t int8;
        int16_t int16;
        int32_t int32;
        int64_t int64;
        float float32;
        double float64;
    } read;
    takt_status status = take(walk, kind_bytes[kind], &read.bits, error);
    *number = kind == TAKT_GGUF_INT8      ? (double)read.int8
              : kind == TAKT_GGUF_INT16   ? (double)read.int16
              : kind == TAKT_GGUF_INT32   ? (double)read.int32
              : kind == TAKT_GGUF_INT64   ? (double)read.int64
              : kind == TAKT_GGUF_FLOAT32 ? (double)read.float32
              : kind == TAKT_GGUF_FLOAT64 ? read.float64
                                          : (double)read.bits;
    return status;
}

static bool is_printable(const char *text, uint64_t bytes)
{
    uint64_t good = 0;
    while (good < bytes && text[good] >= ' ' && text[good] <= '~') {
        good++;
    }
    return good == bytes;
}

static takt_status take_name(takt_gguf_walk *walk, const char *what, char *name, uint32_t capacity,
                             takt_error *error)
{
    const uint64_t start = walk->offset;
    uint64_t bytes = 0;
    const char *at = "";
    takt_status status = take(walk, 8, &bytes, error);
    status = status == TAKT_OK && bytes < capacity ? view(walk, bytes, &at, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    if (bytes == 0 || bytes >= capacity || !is_printable(at, bytes)) {
        return takt_fail(error, TAKT_INVALID,
                         "it is damaged: the %s at byte %" PRIu64 " is not 1 to %" PRIu32
                         " characters of ASCII; " AGAIN,
                         what, start, capacity - 1);
    }
    memcpy(name, at, bytes);
    name[bytes] = 0;
    return TAKT_OK;
}

/* Opening. */

static takt_status read_start(takt_gguf_walk *walk, takt_gguf_start *start, takt_error *error)
{
    takt_file_start first;
    takt_status status = takt_file_start_read(walk->input, &first, error);
    if (status != TAKT_OK) {
        return status;
    }
    memcpy(start, first.bytes, sizeof *start);
    if (takt_is_lfs_pointer(&first)) {
        return takt_fail(error, TAKT_INVALID,
                         "this is a Git LFS pointer, not the model; run `git lfs pull` there");
    }
    if (memcmp(start->magic, TAKT_GGUF_MAGIC, takt_min(sizeof start->magic, walk->input->bytes)) !=
        0) {
        return takt_fail(error, TAKT_INVALID, "this is not a GGUF file; " AGAIN);
    }
    status = skip(walk, sizeof *start, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (start->version > 0 && start->version % 65536 == 0) {
        return takt_fail(
            error, TAKT_INVALID,
            "it is big-endian; convert it with the gguf package's gguf-convert-endian");
    }
    if (start->version != 2 && start->version != 3) {
        return takt_fail(error, TAKT_INVALID,
                         "it has GGUF version %" PRIu32 ", but takt reads 2 and 3; " AGAIN,
                         start->version);
    }
    if (start->tensor_count > TAKT_GGUF_MAX_TENSORS || start->value_count > TAKT_GGUF_MAX_KEYS) {
        return takt_fail(error, TAKT_INVALID,
                         "it claims %" PRIu64 " tensors and %" PRIu64
                         " keys, but takt reads at most %d and %d; " AGAIN,
                         start->tensor_count, start->value_count, TAKT_GGUF_MAX_TENSORS,
                         TAKT_GGUF_MAX_KEYS);
    }
    return TAKT_OK;
}

static takt_status skip_items(takt_gguf_walk *walk, const takt_gguf_value *value, takt_error *error)
{
    uint64_t least_bytes = takt_size_multiply(value->count, kind_bytes[value->kind]);
    if (value->kind != TAKT_GGUF_STRING) {
        return skip(walk, least_bytes, error);
    }
    takt_status status = check_room(walk, least_bytes, error);
    for (uint64_t item = 0; status == TAKT_OK && item < value->count; item++) {
        uint64_t bytes = 0;
        status = take(walk, 8, &bytes, error);
        status = status == TAKT_OK ? skip(walk, bytes, error) : status;
    }
    return status;
}

static takt_status read_value(takt_gguf_walk *walk, takt_gguf_value *value, takt_error *error)
{
    uint64_t kind = 0;
    takt_status status = take(walk, 4, &kind, error);
    value->is_array = kind == TAKT_GGUF_ARRAY;
    status = status == TAKT_OK && value->is_array ? take(walk, 4, &kind, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    if (kind == TAKT_GGUF_ARRAY || kind >= TAKT_GGUF_KIND_COUNT) {
        return takt_fail(error, TAKT_INVALID, "%s is %s, which takt does not read; " AGAIN,
                         value->key,
                         kind == TAKT_GGUF_ARRAY ? "an array of arrays" : "of an unknown kind");
    }
    value->kind = (takt_gguf_kind)kind;
    if (!value->is_array && kind != TAKT_GGUF_STRING) {
        return take_number(walk, value->kind, &value->number, error);
    }
    status = take(walk, 8, &value->count, error);
    value->offset = walk->offset;
    if (status != TAKT_OK) {
        return status;
    }
    return value->is_array ? skip_items(walk, value, error) : skip(walk, value->count, error);
}

static takt_status read_values(takt_gguf *file, takt_gguf_walk *walk, takt_arena *scratch,
                               takt_error *error)
{
    const uint32_t count = file->value_count;
    takt_status status = TAKT_OK;
    for (file->value_count = 0; status == TAKT_OK && file->value_count < count;
         file->value_count++) {
        takt_gguf_value *value = &file->values[file->value_count];
        char key[TAKT_GGUF_KEY_BYTES];
        value->start = walk->offset;
        status = take_name(walk, "key", key, sizeof key, error);
        if (status != TAKT_OK) {
            return status;
        }
        if (takt_gguf_find(file, key)) {
            return takt_fail(error, TAKT_INVALID, "it has the key %s twice; " AGAIN, key);
        }
        char *copy = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, strlen(key) + 1, 1);
        if (!copy) {
            return takt_scratch_exhausted(scratch, error);
        }
        value->key = memcpy(copy, key, strlen(key) + 1);
        status = read_value(walk, value, error);
        value->end = walk->offset;
    }
    return status;
}

static takt_status read_alignment(takt_gguf *file, takt_error *error)
{
    const takt_gguf_value *value = takt_gguf_find(file, "general.alignment");
    file->alignment = !value                            ? TAKT_GGUF_ALIGNMENT
                      : value->kind == TAKT_GGUF_UINT32 ? (uint32_t)value->number
                                                        : 0;
    if (file->alignment == 0 || (file->alignment & (file->alignment - 1)) != 0 ||
        file->alignment > MAX_ALIGNMENT) {
        return takt_fail(error, TAKT_INVALID,
                         "general.alignment is not a power of two up to %d; " AGAIN, MAX_ALIGNMENT);
    }
    return TAKT_OK;
}

/* Its offset is left as the file gives it, from the start of the data. */
static takt_status read_tensor(takt_gguf_walk *walk, takt_gguf_tensor *tensor, takt_error *error)
{
    uint64_t dimensions = 0;
    uint64_t sizes[MAX_DIMENSIONS] = {1, 1, 1, 1};
    uint64_t type_number = 0;
    takt_status status = take_name(walk, "tensor name", tensor->name, sizeof tensor->name, error);
    status = status == TAKT_OK ? take(walk, 4, &dimensions, error) : status;
    for (uint64_t i = 0; status == TAKT_OK && i < takt_min(dimensions, MAX_DIMENSIONS); i++) {
        status = take(walk, 8, &sizes[i], error);
    }
    status = status == TAKT_OK ? take(walk, 4, &type_number, error) : status;
    status = status == TAKT_OK ? take(walk, 8, &tensor->offset, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    uint64_t rows = takt_size_multiply(takt_size_multiply(sizes[1], sizes[2]), sizes[3]);
    if (dimensions > MAX_DIMENSIONS || rows > UINT32_MAX || sizes[0] > UINT32_MAX) {
        return takt_fail(error, TAKT_INVALID, "tensor %s has an impossible shape; " AGAIN,
                         tensor->name);
    }
    tensor->shape = (takt_tensor_shape){(uint32_t)dimensions, (uint32_t)rows, (uint32_t)sizes[0]};
    if (dimensions == 3 && rows > 0) {
        tensor->shape.dimensions = 2;
        tensor->depth = (uint32_t)sizes[2];
    }
    tensor->type_number = (uint32_t)type_number;
    tensor->type = type_of(tensor->type_number);
    if (tensor->type == TAKT_WEIGHT_TYPE_COUNT) {
        return TAKT_OK;
    }
    const takt_weight_block *type = takt_weight_block_of(tensor->type);
    uint64_t row_bytes = sizes[0] / type->values * type->bytes;
    if (sizes[0] % type->values != 0 || row_bytes > UINT32_MAX) {
        return takt_fail(error, TAKT_INVALID,
                         "tensor %s has rows of %" PRIu64 " values, which %s cannot hold; " AGAIN,
                         tensor->name, sizes[0], type->name);
    }
    tensor->bytes = rows * row_bytes;
    return TAKT_OK;
}

static takt_status place_tensors(takt_gguf *file, uint64_t data_offset, takt_error *error)
{
    uint64_t end = 0;
    for (uint32_t index = 0; index < file->tensor_count; index++) {
        takt_gguf_tensor *tensor = &file->tensors[index];
        bool is_aligned = tensor->offset % file->alignment == 0;
        tensor->offset = takt_size_add(data_offset, tensor->offset);
        if (!is_aligned || tensor->offset < end) {
            return takt_fail(error, TAKT_INVALID,
                             "tensor %s is not aligned, or not after the one before it; " AGAIN,
                             tensor->name);
        }
        end = takt_size_add(tensor->offset, tensor->bytes);
    }
    if (end > file->input.bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "it is cut short, with %" PRIu64
                         " bytes where its header promises %" PRIu64 "; download or copy it again",
                         file->input.bytes, end);
    }
    return TAKT_OK;
}

static takt_status read_header(takt_gguf *file, takt_arena *scratch, takt_error *error)
{
    takt_gguf_walk walk = {.input = &file->input, .window_bytes = TAKT_GGUF_WINDOW_BYTES};
    takt_gguf_start start;
    takt_status status = read_start(&walk, &start, error);
    if (status != TAKT_OK) {
        return status;
    }
    file->tensor_count = (uint32_t)start.tensor_count;
    file->value_count = (uint32_t)start.value_count;
    walk.window = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, TAKT_GGUF_WINDOW_BYTES, 1);
    file->values = TAKT_SCRATCH(scratch, takt_gguf_value, file->value_count + 1);
    file->tensors = TAKT_SCRATCH(scratch, takt_gguf_tensor, file->tensor_count + 1);
    if (!walk.window || !file->values || !file->tensors) {
        return takt_scratch_exhausted(scratch, error);
    }
    status = read_values(file, &walk, scratch, error);
    status = status == TAKT_OK ? read_alignment(file, error) : status;
    for (uint32_t index = 0; status == TAKT_OK && index < file->tensor_count; index++) {
        status = read_tensor(&walk, &file->tensors[index], error);
    }
    return status == TAKT_OK
               ? place_tensors(file, takt_round_up(walk.offset, file->alignment), error)
               : status;
}

static takt_status open_input(takt_gguf *file, takt_disk *disk, const char *path, takt_error *error)
{
    if (strlen(path) >= sizeof file->path) {
        return takt_fail(error, TAKT_INVALID, "a path must have at most %d bytes",
                         TAKT_PATH_BYTES - 1);
    }
    memcpy(file->path, path, strlen(path) + 1);
    file->input = (takt_input){disk, "", .name = file->path};
    return takt_input_open(&file->input, error);
}

takt_status takt_gguf_open(takt_gguf **file, takt_disk *disk, const char *path, takt_arena *scratch,
                           takt_error *error)
{
    const uint64_t before = scratch->used;
    takt_gguf *self = TAKT_SCRATCH(scratch, takt_gguf, 1);
    *file = NULL;
    if (!self) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_status status = open_input(self, disk, path, error);
    if (status == TAKT_OK) {
        status = takt_input_blame(&self->input, read_header(self, scratch, error), error);
    }
    *file = status == TAKT_OK ? self : NULL;
    if (status != TAKT_OK) {
        takt_gguf_close(self);
        takt_arena_rewind(scratch, before);
    }
    return status;
}

void takt_gguf_close(takt_gguf *file)
{
    if (file) {
        takt_input_close(&file->input);
    }
}

takt_status takt_gguf_skim(const takt_input *input, takt_gguf_outline *outline, takt_error *error)
{
    char window[4096];
    takt_gguf_walk walk = {.input = input, .window = window, .window_bytes = sizeof window};
    takt_gguf_start start;
    *outline = (takt_gguf_outline){0};
    takt_status status = read_start(&walk, &start, error);
    for (uint64_t index = 0; status == TAKT_OK && index < start.value_count; index++) {
        char key[TAKT_GGUF_KEY_BYTES] = "";
        status = take_name(&walk, "key", key, sizeof key, error);
        outline->has_tokens |= strcmp(key, TAKT_GGUF_TOKENS_KEY) == 0;
        status =
            status == TAKT_OK ? read_value(&walk, &(takt_gguf_value){.key = key}, error) : status;
    }
    outline->metadata_end = walk.offset;
    return takt_input_blame(input, status, error);
}

/* Values. */

const takt_gguf_value *takt_gguf_find(const takt_gguf *file, const char *key)
{
    for (uint32_t index = 0; index < file->value_count; index++) {
        if (strcmp(file->values[index].key, key) == 0) {
            return &file->values[index];
        }
    }
    return NULL;
}

const takt_gguf_tensor *takt_gguf_find_tensor(const takt_gguf *file, const char *name)
{
    for (uint32_t index = 0; index < file->tensor_count; index++) {
        if (strcmp(file->tensors[index].name, name) == 0) {
            return &file->tensors[index];
        }
    }
    return NULL;
}

static takt_status refuse_kind(const takt_input *input, const char *key, const char *wanted,
                               takt_error *error)
{
    takt_error_set(error, TAKT_INVALID, "%s is not %s; " AGAIN, key, wanted);
    (void)takt_input_blame(input, TAKT_INVALID, error);
    return TAKT_INVALID;
}

static bool is_number(const takt_gguf_value *value)
{
    return !value->is_array && value->kind != TAKT_GGUF_STRING && value->kind != TAKT_GGUF_BOOL;
}

static bool is_string(const takt_gguf_value *value)
{
    return !value->is_array && value->kind == TAKT_GGUF_STRING;
}

takt_status takt_gguf_unsigned(const takt_gguf *file, const char *key, uint32_t *number,
                               takt_error *error)
{
    const takt_gguf_value *value = takt_gguf_find(file, key);
    if (value && !(is_number(value) && value->number >= 0 && value->number <= UINT32_MAX &&
                   value->number == (uint32_t)value->number)) {
        return refuse_kind(&file->input, key, "a whole number of 32 bits", error);
    }
    *number = value ? (uint32_t)value->number : *number;
    return TAKT_OK;
}

takt_status takt_gguf_number(const takt_gguf *file, const char *key, double *number,
                             takt_error *error)
{
    const takt_gguf_value *value = takt_gguf_find(file, key);
    if (value && !is_number(value)) {
        return refuse_kind(&file->input, key, "a number", error);
    }
    *number = value ? value->number : *number;
    return TAKT_OK;
}

takt_status takt_gguf_boolean(const takt_gguf *file, const char *key, bool *flag, takt_error *error)
{
    const takt_gguf_value *value = takt_gguf_find(file, key);
    if (value && (value->is_array || value->kind != TAKT_GGUF_BOOL)) {
        return refuse_kind(&file->input, key, "true or false", error);
    }
    *flag = value ? value->number != 0 : *flag;
    return TAKT_OK;
}

takt_status takt_gguf_string(const takt_gguf *file, const char *key, takt_arena *scratch,
                             const char **text, size_t *bytes, takt_error *error)
{
    const takt_gguf_value *value = takt_gguf_find(file, key);
    if (!value || !is_string(value)) {
        return value ? refuse_kind(&file->input, key, "a string", error) : TAKT_OK;
    }
    char *copy = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, value->count + 1, 1);
    if (!copy) {
        return takt_scratch_exhausted(scratch, error);
    }
    copy[value->count] = 0;
    *text = copy;
    if (bytes) {
        *bytes = value->count;
    }
    return takt_input_read(&file->input, value->offset, copy, value->count, error);
}

takt_status takt_gguf_word(const takt_gguf *file, const char *key, takt_words *word,
                           takt_error *error)
{
    const takt_gguf_value *value = takt_gguf_find(file, key);
    if (!value) {
        return TAKT_OK;
    }
    takt_words read = {""};
    bool fits = is_string(value) && value->count < sizeof read.text;
    takt_status status =
        fits ? takt_input_read(&file->input, value->offset, read.text, value->count, error)
             : TAKT_OK;
    if (status == TAKT_OK && !(fits && is_printable(read.text, value->count))) {
        return refuse_kind(&file->input, key, "a short name", error);
    }
    *word = status == TAKT_OK ? read : *word;
    return status;
}

static takt_status begin_walk(takt_gguf_walk *walk, const takt_gguf *file, const char *key,
                              bool of_strings, takt_arena *scratch, takt_error *error)
{
    const takt_gguf_value *value = takt_gguf_find(file, key);
    *walk = (takt_gguf_walk){
        .input = &file->input, .value = value, .window_bytes = TAKT_GGUF_WINDOW_BYTES};
    if (!value) {
        return TAKT_OK;
    }
    if (!value->is_array || (value->kind == TAKT_GGUF_STRING) != of_strings) {
        return refuse_kind(&file->input, key,
                           of_strings ? "an array of strings" : "an array of numbers", error);
    }
    walk->window = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, TAKT_GGUF_WINDOW_BYTES, 1);
    if (!walk->window) {
        return takt_scratch_exhausted(scratch, error);
    }
    walk->count = (uint32_t)value->count;
    walk->bytes = value->end - value->offset - value->count * kind_bytes[value->kind];
    walk->offset = value->offset;
    return TAKT_OK;
}

takt_status takt_gguf_walk_strings(takt_gguf_walk *walk, const takt_gguf *file, const char *key,
                                   takt_arena *scratch, takt_error *error)
{
    return begin_walk(walk, file, key, true, scratch, error);
}

takt_status takt_gguf_walk_numbers(takt_gguf_walk *walk, const takt_gguf *file, const char *key,
                                   takt_arena *scratch, takt_error *error)
{
    return begin_walk(walk, file, key, false, scratch, error);
}

takt_status takt_gguf_next_string(takt_gguf_walk *walk, const char **text, size_t *bytes,
                                  takt_error *error)
{
    if (walk->done == walk->count) {
        return TAKT_END;
    }
    walk->done++;
    uint64_t length = 0;
    takt_status status = take(walk, 8, &length, error);
    /* The file may have changed since it was opened, and callers make room by `bytes`. */
    uint64_t end = walk->offset + length + (uint64_t)(walk->count - walk->done) * 8;
    if (status == TAKT_OK && (length > TAKT_GGUF_WINDOW_BYTES || end > walk->value->end)) {
        return refuse_kind(walk->input, walk->value->key, "an array of strings of at most 64 KiB",
                           error);
    }
    *bytes = length;
    return status == TAKT_OK ? view(walk, length, text, error) : status;
}

takt_status takt_gguf_next_number(takt_gguf_walk *walk, double *number, takt_error *error)
{
    if (walk->done == walk->count) {
        return TAKT_END;
    }
    walk->done++;
    return take_number(walk, walk->value->kind, number, error);
}
