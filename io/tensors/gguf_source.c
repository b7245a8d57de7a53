#include "io/tensors/gguf_source.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/format/json.h"

#define PART_SUFFIX "-%05" PRIu32 "-of-%05" PRIu32 ".gguf"

enum {
    MAX_PARTS = 1024,
    PART_SUFFIX_BYTES = sizeof "-00001-of-00002.gguf" - 1
};

/* The 1e-05 that its author wrote, and not 9.99999974e-06. */
static double as_written(float number)
{
    for (int digits = 0; digits < FLT_DECIMAL_DIG; digits++) {
        char text[32];
        (void)snprintf(text, sizeof text, "%.*e", digits, (double)number);
        double short_form = strtod(text, NULL);
        if ((float)short_form == number) {
            return short_form;
        }
    }
    return number;
}

enum {
    MOST_FLAGS = 256
};

static bool is_flag_list(const takt_gguf_value *value)
{
    return value->is_array && value->kind == TAKT_GGUF_BOOL && value->count > 0 &&
           value->count <= MOST_FLAGS;
}

static takt_status write_value(const takt_gguf *file, const takt_gguf_value *value, takt_text *text,
                               takt_error *error)
{
    if (is_flag_list(value)) {
        char flags[MOST_FLAGS];
        takt_status status =
            takt_input_read(&file->input, value->offset, flags, value->count, error);
        for (uint64_t i = 0; status == TAKT_OK && i < value->count; i++) {
            takt_text_format(text, "%s%s", i > 0 ? "," : "[", flags[i] ? "true" : "false");
        }
        takt_text_bytes(text, "]", 1);
        return status;
    }
    if (value->is_array) {
        takt_text_format(text, "[\"...\"]");
    } else if (value->kind == TAKT_GGUF_STRING) {
        takt_words word = {"..."};
        takt_status status = takt_gguf_word(file, value->key, &word, error);
        takt_text_json(text, word.text);
        return status == TAKT_INVALID ? TAKT_OK : status;
    } else if (value->kind == TAKT_GGUF_BOOL) {
        takt_text_format(text, "%s", value->number != 0 ? "true" : "false");
    } else if (value->kind == TAKT_GGUF_FLOAT32 || value->kind == TAKT_GGUF_FLOAT64) {
        takt_words number = takt_json_number(
            value->kind == TAKT_GGUF_FLOAT32 ? as_written((float)value->number) : value->number);
        takt_text_format(text, "%s", strcmp(number.text, "null") == 0 ? "NaN" : number.text);
    } else {
        takt_text_format(text, "%.0f", value->number);
    }
    return TAKT_OK;
}

static void append(void *context, const char *bytes, size_t count)
{
    char **end = context;
    memcpy(*end, bytes, count);
    *end += count;
}

takt_status takt_gguf_as_json(const takt_gguf *file, takt_arena *scratch, takt_json *metadata,
                              takt_error *error)
{
    /* Keys and words are printable ASCII, which escapes make at most twice as long. */
    uint64_t capacity = sizeof "{}";
    for (uint32_t index = 0; index < file->value_count; index++) {
        capacity +=
            2 * (strlen(file->values[index].key) + sizeof(takt_words)) + sizeof ",\"\":\"\"";
        capacity +=
            is_flag_list(&file->values[index]) ? file->values[index].count * sizeof "false" : 0;
    }
    char *start = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, capacity, 1);
    if (!start) {
        return takt_scratch_exhausted(scratch, error);
    }
    char *end = start;
    takt_text text = {.write = append, .context = (void *)&end};
    takt_error problem;
    takt_text_bytes(&text, "{", 1);
    for (uint32_t index = 0; index < file->value_count; index++) {
        takt_text_bytes(&text, ",", index > 0);
        takt_text_json(&text, file->values[index].key);
        takt_text_bytes(&text, ":", 1);
        if (write_value(file, &file->values[index], &text, &problem) != TAKT_OK) {
            *error = problem;
            return problem.status;
        }
    }
    takt_text_bytes(&text, "}", 1);
    takt_text_flush(&text);
    return takt_json_parse_python(start, text.total_bytes, scratch, metadata, error);
}

static takt_status add_tensor(takt_source *source, const takt_gguf_tensor *tensor,
                              takt_error *error)
{
    if (tensor->type == TAKT_WEIGHT_TYPE_COUNT) {
        return takt_fail(error, TAKT_INVALID,
                         "tensor %s has the type %s, which takt does not read; use a file of F32, "
                         "F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K to Q6_K, IQ4_NL or IQ4_XS",
                         tensor->name, takt_gguf_type_words(tensor->type_number).text);
    }
    if (takt_catalog_find(&source->catalog, tensor->name)) {
        return takt_fail(error, TAKT_INVALID,
                         "the model has tensor %s twice; download or convert it again",
                         tensor->name);
    }
    takt_extent extent = {NULL, takt_rectangle_whole(tensor->shape), tensor->offset,
                          source->file_count - 1, .type = tensor->type};
    return takt_catalog_add_whole(&source->catalog, tensor->name, tensor->depth, extent,
                                  tensor->shape, error);
}

/* The source reads through a handle of its own, which must lead to a file of the same size. */
static takt_status add_part(takt_source *source, const takt_gguf *part, takt_error *error)
{
    takt_status status = takt_source_add_file(source, part->path, error);
    if (status == TAKT_OK) {
        source->files[source->file_count - 1].folder = "";
        status = takt_source_use_file(source, source->file_count - 1, error);
    }
    if (status == TAKT_OK && source->files[source->file_count - 1].bytes != part->input.bytes) {
        return takt_fail(error, TAKT_IO, "%s changed while takt was reading it; try again",
                         part->path);
    }
    for (uint32_t index = 0; status == TAKT_OK && index < part->tensor_count; index++) {
        status =
            takt_input_blame(&part->input, add_tensor(source, &part->tensors[index], error), error);
    }
    return status;
}

typedef struct split {
    uint32_t number, count; /* the first part's number is 0 */
    uint32_t tensors;       /* of all parts */
} split;

static takt_status read_split(const takt_gguf *part, split *found, takt_error *error)
{
    *found = (split){.tensors = part->tensor_count};
    takt_status status = takt_gguf_unsigned(part, "split.no", &found->number, error);
    if (status == TAKT_OK) {
        status = takt_gguf_unsigned(part, "split.count", &found->count, error);
    }
    found->count = takt_max32(found->count, 1);
    return status == TAKT_OK && found->count > 1
               ? takt_gguf_unsigned(part, "split.tensors.count", &found->tensors, error)
               : status;
}

static takt_status check_first(const char *path, split whole, takt_error *error)
{
    char suffix[64];
    (void)snprintf(suffix, sizeof suffix, PART_SUFFIX, (uint32_t)1, whole.count);
    size_t length = strlen(path);
    if (whole.count > MAX_PARTS || whole.tensors > TAKT_GGUF_MAX_TENSORS) {
        return takt_fail(error, TAKT_INVALID,
                         "%s claims %" PRIu32 " parts with %" PRIu32
                         " tensors, but takt reads at most %d and %d",
                         path, whole.count, whole.tensors, MAX_PARTS, TAKT_GGUF_MAX_TENSORS);
    }
    if (whole.number > 0 ||
        (whole.count > 1 &&
         (length < PART_SUFFIX_BYTES || strcmp(path + length - PART_SUFFIX_BYTES, suffix) != 0))) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is part %" PRIu64 " of %" PRIu32
                         "; name the first part, whose name must end in %s",
                         path, (uint64_t)whole.number + 1, whole.count, suffix);
    }
    return TAKT_OK;
}

/* Counts its tensors off *left. */
static takt_status add_later_part(takt_source *source, split whole, uint32_t *left,
                                  takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    int stem = (int)strlen(source->folder) - PART_SUFFIX_BYTES;
    (void)snprintf(path, sizeof path, "%.*s" PART_SUFFIX, stem, source->folder,
                   source->file_count + 1, whole.count);
    takt_arena scratch = source->tokens;
    takt_gguf *part = NULL;
    split own = {0};
    takt_status status = takt_gguf_open(&part, source->disk, path, &scratch, error);
    status = status == TAKT_OK ? read_split(part, &own, error) : status;
    if (status == TAKT_OK && (own.number != source->file_count || own.count != whole.count ||
                              own.tensors != whole.tensors || part->tensor_count > *left)) {
        status = takt_fail(error, TAKT_INVALID,
                           "%s does not belong to the first part; download all parts again", path);
    }
    if (status == TAKT_OK) {
        *left -= part->tensor_count;
        status = add_part(source, part, error);
    }
    takt_gguf_close(part);
    return status;
}

static takt_status check_kind(const takt_gguf *file, takt_error *error)
{
    takt_words kind = {"model"};
    takt_status status = takt_gguf_word(file, "general.type", &kind, error);
    if (status == TAKT_OK && strcmp(kind.text, "adapter") == 0) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is an adapter for llama.cpp, not a model; give its base as --model, "
                         "and the adapter's PEFT folder as --adapter",
                         file->path);
    }
    if (status == TAKT_OK && strcmp(kind.text, "model") != 0) {
        return takt_fail(error, TAKT_INVALID,
                         "%s: general.type is \"%s\"; name the language model's own file",
                         file->path, kind.text);
    }
    return status;
}

static takt_status add_parts(takt_source *source, const takt_gguf *first, takt_error *error)
{
    split whole = {0};
    takt_status status = read_split(first, &whole, error);
    status = status == TAKT_OK ? check_first(first->path, whole, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    source->files = TAKT_SCRATCH(source->catalog.scratch, takt_input, whole.count);
    if (!source->files) {
        return takt_scratch_exhausted(source->catalog.scratch, error);
    }
    uint32_t left = (uint32_t)takt_excess(whole.tensors, first->tensor_count);
    status = add_part(source, first, error);
    while (status == TAKT_OK && source->file_count < whole.count) {
        status = add_later_part(source, whole, &left, error);
    }
    if (status == TAKT_OK && !source->catalog.first) {
        return takt_fail(error, TAKT_INVALID,
                         "%s holds no tensors; name the file of the whole model", first->path);
    }
    return status;
}

takt_status takt_gguf_fill_source(takt_source *source, takt_error *error)
{
    takt_arena *scratch = source->catalog.scratch;
    takt_gguf *first = NULL;
    source->catalog.name_bytes = TAKT_RENAMED_BYTES;
    takt_status status = takt_gguf_open(&first, source->disk, source->folder, scratch, error);
    status = status == TAKT_OK ? check_kind(first, error) : status;
    status = status == TAKT_OK ? add_parts(source, first, error) : status;
    if (status == TAKT_OK) {
        status = takt_gguf_as_json(first, scratch, &source->metadata, error);
    }
    takt_gguf_close(first);
    return status;
}
