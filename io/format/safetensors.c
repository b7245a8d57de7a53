#include "io/format/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "io/format/json.h"

#include "arena/mix.h"

enum {
    LENGTH_BYTES = 8
};

typedef struct header_reader {
    takt_header_visitor *visit;
    void *context;
    uint64_t data_offset;
    uint64_t data_end; /* the furthest that a tensor reaches, from data_offset */
    /* The ranges fill the data without holes or overlaps if each end but the last is another's
     * beginning. This sum of their hashes shows that without keeping or sorting them. */
    uint64_t balance;
} header_reader;

static takt_status read_shape(takt_json sizes, takt_header_entry *entry, uint64_t *elements,
                              takt_error *error)
{
    uint32_t size = 0;
    uint32_t before = 1;
    bool good = sizes.kind == TAKT_JSON_ARRAY;
    *elements = 1;
    for (takt_json at = takt_json_first(sizes); good && at.kind; at = takt_json_next(at)) {
        before = size;
        good = takt_json_unsigned32(at, &size);
        *elements = takt_size_multiply(*elements, size);
    }
    if (!good) {
        return takt_fail(error, TAKT_INVALID, "tensor %s has the bad shape %s", entry->key,
                         takt_json_words(sizes).text);
    }
    entry->shape = (takt_tensor_shape){.dimensions = sizes.count};
    if (sizes.count == 1 || sizes.count == 2) {
        entry->shape.rows = sizes.count == 2 ? before : 1;
        entry->shape.columns = size;
    } else if (sizes.count == 3 && size > 0 && before > 0 && *elements > 0 &&
               *elements / size <= UINT32_MAX) {
        entry->shape = (takt_tensor_shape){2, (uint32_t)(*elements / size), size};
        entry->depth = entry->shape.rows / before;
    }
    return TAKT_OK;
}

static takt_status read_entry(header_reader *reader, takt_json key, takt_error *error)
{
    takt_header_entry entry = {0};
    takt_json fields = takt_json_value(key);
    if (!takt_json_string(key, entry.key, sizeof entry.key)) {
        return takt_fail(error, TAKT_INVALID, "the tensor name %s is too long or holds a NUL",
                         takt_json_words(key).text);
    }
    takt_json range = takt_json_member(fields, "data_offsets");
    uint64_t begin = 0;
    uint64_t end = 0;
    if (!takt_json_string(takt_json_member(fields, "dtype"), entry.tag, sizeof entry.tag) ||
        range.count != 2 || !takt_json_unsigned(takt_json_first(range), &begin) ||
        !takt_json_unsigned(takt_json_next(takt_json_first(range)), &end) || begin > end) {
        return takt_fail(error, TAKT_INVALID, "tensor %s has a bad dtype or data_offsets",
                         entry.key);
    }
    while (entry.element < TAKT_ELEMENT_OTHER &&
           strcmp(entry.tag, takt_element_tag(entry.element)) != 0) {
        entry.element++;
    }
    uint64_t elements = 0;
    takt_status status = read_shape(takt_json_member(fields, "shape"), &entry, &elements, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (entry.element != TAKT_ELEMENT_OTHER &&
        takt_size_multiply(elements, takt_element_bytes(entry.element)) != end - begin) {
        return takt_fail(error, TAKT_INVALID,
                         "tensor %s has %" PRIu64 " bytes, which does not fit its shape and dtype",
                         entry.key, end - begin);
    }
    reader->data_end = takt_max(reader->data_end, end);
    reader->balance += takt_mix(end) - takt_mix(begin);
    entry.offset = takt_size_add(reader->data_offset, begin);
    entry.bytes = end - begin;
    entry.sizes = takt_json_member(fields, "shape");
    return reader->visit(reader->context, &entry, error);
}

/* TAKT_PENDING if more of the header follows the *used_bytes. */
static takt_status read_window(header_reader *reader, char *window, size_t bytes, uint64_t offset,
                               takt_arena tokens, size_t *used_bytes, takt_error *error)
{
    takt_json part = {0};
    bool more_follows = LENGTH_BYTES + offset + bytes < reader->data_offset;
    takt_status parsed = takt_json_parse_part(window, bytes, offset, more_follows, &tokens, &part,
                                              used_bytes, error);
    if (parsed == TAKT_NO_SPACE) {
        return takt_fail(error, TAKT_INVALID, "its header holds more values than tensors need");
    }
    if (parsed == TAKT_INVALID) {
        takt_error_prefix(error, "its header has ");
        error->status = parsed;
    }
    for (takt_json key = takt_json_first(part); key.kind; key = takt_json_next(key)) {
        if (!takt_json_equals(key, "__metadata__")) {
            takt_status status = read_entry(reader, key, error);
            if (status != TAKT_OK) {
                return status;
            }
        }
    }
    return parsed;
}

takt_status takt_file_start_read(const takt_input *input, takt_file_start *start, takt_error *error)
{
    *start = (takt_file_start){0};
    return takt_input_read(input, 0, start->bytes, takt_min(input->bytes, sizeof *start), error);
}

bool takt_is_lfs_pointer(const takt_file_start *start)
{
    return strncmp(start->bytes, "version https://git-lfs", 23) == 0;
}

bool takt_is_safetensors(const takt_file_start *start)
{
    uint64_t header_bytes = 0;
    memcpy(&header_bytes, start->bytes, LENGTH_BYTES);
    return header_bytes <= TAKT_HEADER_MAX_BYTES &&
           memcmp(start->bytes + LENGTH_BYTES, "{\"", 2) == 0;
}

static takt_status check_length(const takt_file_start *start, uint64_t file_bytes,
                                uint64_t *header_bytes, takt_error *error)
{
    if (takt_is_lfs_pointer(start)) {
        return takt_fail(error, TAKT_INVALID,
                         "this is a Git LFS pointer, not the weights; run `git lfs pull` there");
    }
    memcpy(header_bytes, start->bytes, LENGTH_BYTES);
    if (*header_bytes > TAKT_HEADER_MAX_BYTES) {
        return takt_fail(error, TAKT_INVALID,
                         "this is not a safetensors file; download or convert the model again");
    }
    if (LENGTH_BYTES + *header_bytes > file_bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "it is cut short within its header, after %" PRIu64
                         " bytes; download or copy it again",
                         file_bytes);
    }
    return TAKT_OK;
}

static takt_status check_data(const header_reader *reader, uint64_t file_bytes, takt_error *error)
{
    uint64_t expected = takt_size_add(reader->data_offset, reader->data_end);
    if (expected != file_bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "it is %s, with %" PRIu64 " bytes where its header promises %" PRIu64
                         "; download or copy it again",
                         file_bytes < expected ? "cut short" : "too long", file_bytes, expected);
    }
    if (reader->balance != takt_mix(reader->data_end) - takt_mix(0)) {
        return takt_fail(error, TAKT_INVALID,
                         "its tensors overlap or leave a hole; save the model again");
    }
    return TAKT_OK;
}

takt_status takt_header_read(const takt_input *input, char *window, takt_arena tokens,
                             takt_header_visitor *visit, void *context, takt_error *error)
{
    takt_file_start start;
    takt_status status = takt_file_start_read(input, &start, error);
    if (status != TAKT_OK) {
        return status;
    }
    uint64_t header_bytes = 0;
    status = check_length(&start, input->bytes, &header_bytes, error);
    header_reader reader = {visit, context, .data_offset = LENGTH_BYTES + header_bytes};
    uint64_t offset = 0; /* of the window, in the header */
    size_t kept = 0;
    for (bool more = status == TAKT_OK; more; more = status == TAKT_PENDING) {
        size_t bytes = takt_min(TAKT_HEADER_WINDOW_BYTES, header_bytes - offset);
        status = takt_input_read(input, LENGTH_BYTES + offset + kept, window + kept, bytes - kept,
                                 error);
        if (status != TAKT_OK) {
            return status;
        }
        size_t used = 0;
        status = read_window(&reader, window, bytes, offset, tokens, &used, error);
        offset += used;
        kept = bytes - used;
        memmove(window, window + used, kept);
    }
    if (status == TAKT_OK) {
        status = check_data(&reader, input->bytes, error);
    }
    return takt_input_blame(input, status, error);
}

struct takt_header {
    takt_text *text;
    uint64_t data_bytes;
};

void takt_header_add_any(takt_header *header, const char *key, const char *tag,
                         const uint32_t *sizes, uint32_t dimensions, uint64_t bytes)
{
    takt_text_bytes(header->text, ",", 1);
    takt_text_json(header->text, key);
    takt_text_format(header->text, ":{\"dtype\":");
    takt_text_json(header->text, tag);
    takt_text_format(header->text, ",\"shape\":[");
    for (uint32_t i = 0; i < dimensions; i++) {
        takt_text_format(header->text, "%s%" PRIu32, i > 0 ? "," : "", sizes[i]);
    }
    takt_text_format(header->text, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}",
                     header->data_bytes, header->data_bytes + bytes);
    header->data_bytes += bytes;
}

void takt_header_add(takt_header *header, const char *key, takt_element element,
                     takt_tensor_shape shape, uint32_t depth)
{
    const uint32_t sizes[] = {depth, depth > 0 ? shape.rows / depth : shape.rows, shape.columns};
    const uint32_t dimensions = depth > 0 ? 3 : shape.dimensions == 2 ? 2 : 1;
    takt_header_add_any(header, key, takt_element_tag(element), sizes + 3 - dimensions, dimensions,
                        (uint64_t)shape.rows * shape.columns * takt_element_bytes(element));
}

typedef struct header_draft {
    takt_header_author *author;
    const void *context;
    uint64_t header_bytes; /* with its padding; 0 while measuring */
    uint64_t *data_bytes;
} header_draft;

static void write_draft(const void *context, takt_text *text)
{
    const header_draft *draft = context;
    takt_header header = {.text = text};
    takt_text_bytes(text, (const char *)&draft->header_bytes, LENGTH_BYTES);
    /* transformers 4 refuses a file without this. */
    takt_text_format(text, "{\"__metadata__\":{\"format\":\"pt\"}");
    draft->author(draft->context, &header);
    takt_text_bytes(text, "}", 1);
    while (text->total_bytes % TAKT_DISK_ALIGNMENT != 0) {
        takt_text_bytes(text, " ", 1);
    }
    *draft->data_bytes = header.data_bytes;
}

uint64_t takt_header_file_bytes(takt_header_author *author, const void *context)
{
    uint64_t data_bytes = 0;
    takt_text counted = {0};
    write_draft(&(header_draft){author, context, .data_bytes = &data_bytes}, &counted);
    return counted.total_bytes + data_bytes;
}

takt_status takt_header_write(takt_writer *writer, takt_disk *disk, const char *folder,
                              const char *name, takt_header_author *author, const void *context,
                              uint64_t *file_bytes, takt_error *error)
{
    uint64_t data_bytes = 0;
    header_draft draft = {author, context, .data_bytes = &data_bytes};
    takt_text counted = {0};
    write_draft(&draft, &counted);
    draft.header_bytes = counted.total_bytes - LENGTH_BYTES;
    if (draft.header_bytes > TAKT_HEADER_MAX_BYTES) {
        return takt_fail(error, TAKT_INVALID,
                         "%s/%s would hold more tensors than a safetensors header can list; use "
                         "larger slices or more ranks",
                         folder, name);
    }
    *file_bytes = counted.total_bytes + data_bytes;
    takt_status status = takt_output_open(writer, disk, folder, name, *file_bytes, error);
    return status == TAKT_OK ? takt_output_text(writer, write_draft, &draft, error) : status;
}
