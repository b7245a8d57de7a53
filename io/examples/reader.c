#include "io/examples/reader.h"

#include <string.h>
#include <utf8proc.h>

#include "io/format/json_grammar.h"

enum {
    READ_BYTES = 128 << 10
};

#define ORDER_MARK "\xef\xbb\xbf"

void takt_reader_start(takt_reader *reader, const takt_example_file *file, char *window)
{
    *reader = (takt_reader){.file = file};
    reader->window = reader->at = reader->end = window;
    takt_checksum_start(&reader->checksum);
    /* A file's kind can change as it grows, and what was made of its start then does not hold. */
    takt_checksum_add(&reader->checksum, &file->kind, sizeof file->kind);
    reader->mark.checksum = takt_checksum_value(&reader->checksum);
}

static size_t held(const takt_reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static bool has_more(const takt_reader *reader)
{
    return reader->read < reader->file->facts.bytes;
}

/* Doubles what is held, so that looking through a long example again and again stays linear. */
static takt_status fill(takt_reader *reader, takt_error *error)
{
    size_t kept = held(reader);
    memmove(reader->window, reader->at, kept);
    uint64_t bytes = takt_min(takt_max(kept, READ_BYTES), TAKT_READER_WINDOW_BYTES - kept);
    bytes = takt_min(bytes, reader->file->facts.bytes - reader->read);
    reader->at = reader->window;
    reader->end = reader->at + kept + bytes;
    reader->read += bytes;
    return takt_example_file_read(reader->file, reader->at + kept, bytes, reader->read - bytes,
                                  error);
}

/* Moves the line and the column over `bytes`. */
static void count_lines(takt_reader *reader, size_t bytes)
{
    const char *end = reader->at + bytes;
    reader->column += bytes;
    for (const char *at = reader->at; (at = memchr(at, '\n', (size_t)(end - at))); at++) {
        reader->lines++;
        reader->column = (size_t)(end - at - 1);
    }
}

static void pass(takt_reader *reader, size_t bytes)
{
    takt_checksum_add(&reader->checksum, reader->at, bytes);
    count_lines(reader, bytes);
    reader->at += bytes;
    reader->offset += bytes;
}

static void set_mark(takt_reader *reader)
{
    reader->mark = (takt_bookmark){reader->offset, takt_checksum_value(&reader->checksum)};
}

takt_status takt_reader_skip(takt_reader *reader, uint64_t offset, takt_error *error)
{
    while (reader->offset < offset) {
        takt_status status = fill(reader, error);
        if (status != TAKT_OK) {
            return status;
        }
        pass(reader, takt_min(held(reader), offset - reader->offset));
    }
    set_mark(reader);
    return TAKT_OK;
}

takt_status takt_reader_seek(takt_reader *reader, const takt_bookmark *mark, bool *is_found,
                             takt_error *error)
{
    *is_found = mark->offset > 0 && mark->offset <= reader->file->facts.bytes;
    takt_status status = *is_found ? takt_reader_skip(reader, mark->offset, error) : TAKT_OK;
    reader->is_in_array = reader->file->kind == TAKT_KIND_ARRAY;
    *is_found &= reader->mark.checksum == mark->checksum;
    if (!*is_found) {
        takt_reader_start(reader, reader->file, reader->window);
    }
    return status;
}

/* How many of the bytes are whole characters. */
static size_t valid_bytes(const char *text, size_t bytes)
{
    size_t at = 0;
    for (utf8proc_ssize_t length = 1; at < bytes; at += (size_t)length) {
        utf8proc_int32_t point = 0;
        length = (text[at] & 0x80) == 0 ? 1
                                        : utf8proc_iterate((const utf8proc_uint8_t *)text + at,
                                                           (utf8proc_ssize_t)(bytes - at), &point);
        if (length < 0) {
            break;
        }
    }
    return at;
}

static takt_status refuse_encoding(const takt_reader *reader, size_t position, takt_error *error)
{
    takt_reader there = *reader;
    count_lines(&there, position);
    takt_error_set(error, TAKT_INVALID, "byte %zu is not UTF-8 text; %s", there.column + 1,
                   reader->at[position] == '\0'
                       ? "it is a NUL, so remove those, as with tr -d '\\0'"
                       : "save the file as UTF-8, as with iconv -f WINDOWS-1252 -t UTF-8");
    return takt_example_file_blame(reader->file, there.lines + 1, error);
}

static takt_status refuse_json(const takt_reader *reader, size_t position, const char *problem,
                               takt_error *error)
{
    takt_reader there = *reader;
    count_lines(&there, position);
    takt_error_set(error, TAKT_INVALID, "bad JSON at column %zu: %s; mend or remove that example",
                   there.column + 1, problem);
    return takt_example_file_blame(reader->file, there.lines + 1, error);
}

/* The length of what may stand between examples, if that is next. Joined files have several
 * byte-order marks or arrays. */
static size_t separator_bytes(takt_reader *reader)
{
    char next = *reader->at;
    if (reader->file->kind == TAKT_KIND_ARRAY && next == (reader->is_in_array ? ']' : '[')) {
        reader->is_in_array = !reader->is_in_array;
        return 1;
    }
    if (held(reader) >= 3 && memcmp(reader->at, ORDER_MARK, 3) == 0) {
        return 3;
    }
    return next != '\0' && strchr(" \t\r\n,", next);
}

static takt_status skip_separators(takt_reader *reader, takt_error *error)
{
    for (size_t bytes = 1; bytes > 0; pass(reader, bytes)) {
        takt_status status = held(reader) < 3 && has_more(reader) ? fill(reader, error) : TAKT_OK;
        if (status != TAKT_OK) {
            return status;
        }
        if (held(reader) == 0) {
            return reader->is_in_array ? refuse_json(reader, 0, "the array lacks its ']'", error)
                                       : TAKT_END;
        }
        bytes = separator_bytes(reader);
    }
    return TAKT_OK;
}

/* Reads on until the object that comes next has ended, or has turned out to be broken. */
static takt_status find_end(takt_reader *reader, size_t *bytes, takt_error *error)
{
    takt_example_kind kind = reader->file->kind;
    for (takt_status status = TAKT_OK; status == TAKT_OK; status = fill(reader, error)) {
        takt_json_scan scan = takt_json_check_first(reader->at, held(reader), true);
        size_t seen = takt_min(scan.position + (scan.problem != NULL), held(reader));
        const char *newline = kind == TAKT_KIND_LINES ? memchr(reader->at, '\n', seen) : NULL;
        *bytes = scan.position;
        if (newline) {
            return refuse_json(reader, (size_t)(newline - reader->at), "the line ends too soon",
                               error);
        }
        if (!scan.problem) {
            return TAKT_OK;
        }
        if (scan.position < held(reader) || (kind == TAKT_KIND_ARRAY && !has_more(reader))) {
            return refuse_json(reader, scan.position, scan.problem, error);
        }
        if (!has_more(reader)) {
            reader->is_unfinished = true;
            return TAKT_END;
        }
        if (held(reader) == TAKT_READER_WINDOW_BYTES) {
            takt_error_set(error, TAKT_INVALID,
                           "the example is longer than %s; split it, or give a long document as "
                           "a file of plain text",
                           takt_words_bytes(TAKT_READER_WINDOW_BYTES).text);
            return takt_example_file_blame(reader->file, reader->line, error);
        }
    }
    return error->status;
}

takt_status takt_reader_record(takt_reader *reader, takt_arena *scratch, takt_json *record,
                               takt_error *error)
{
    size_t bytes = 0;
    takt_status status = skip_separators(reader, error);
    reader->line = reader->lines + 1;
    status = status == TAKT_OK ? find_end(reader, &bytes, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    size_t valid = valid_bytes(reader->at, bytes);
    if (valid < bytes) {
        return refuse_encoding(reader, valid, error);
    }
    status = takt_json_parse_python(reader->at, bytes, scratch, record, error);
    if (status == TAKT_OK) {
        pass(reader, bytes);
        set_mark(reader);
    }
    return status;
}

takt_status takt_reader_skip_line(takt_reader *reader, takt_error *error)
{
    for (takt_status status = TAKT_OK; status == TAKT_OK; status = fill(reader, error)) {
        const char *newline = memchr(reader->at, '\n', held(reader));
        pass(reader, newline ? (size_t)(newline + 1 - reader->at) : held(reader));
        if (newline) {
            set_mark(reader);
            return TAKT_OK;
        }
        if (!has_more(reader)) {
            reader->is_unfinished = true;
            return TAKT_END;
        }
    }
    return error->status;
}

static void drop_returns(takt_reader *reader, char *from)
{
    char *to = from;
    for (; from < reader->end; from++) {
        if (*from != '\r' || from + 1 == reader->end || from[1] != '\n') {
            *to++ = *from;
        }
    }
    reader->end = to;
}

takt_status takt_reader_part(takt_reader *reader, size_t used, const char **text, size_t *bytes,
                             bool *is_last, takt_error *error)
{
    count_lines(reader, used);
    reader->at += used;
    reader->line = reader->lines + 1;
    size_t kept = held(reader);
    if (kept == TAKT_READER_WINDOW_BYTES) {
        takt_error_set(error, TAKT_INVALID, "it has no end of a word in %s; break the line",
                       takt_words_bytes(kept).text);
        return takt_example_file_blame(reader->file, reader->line, error);
    }
    bool is_first = reader->read == 0;
    takt_status status = fill(reader, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_checksum_add(&reader->checksum, reader->at + kept, held(reader) - kept);
    reader->offset = reader->read;
    set_mark(reader);
    reader->at += is_first && held(reader) >= 3 && memcmp(reader->at, ORDER_MARK, 3) == 0 ? 3 : 0;
    /* A return that ended the last part was held back, since its newline may follow only now. */
    drop_returns(reader, reader->at + kept - (kept > 0 && reader->at[kept - 1] == '\r'));
    *is_last = !has_more(reader);
    *text = reader->at;
    *bytes = valid_bytes(*text, strnlen(*text, held(reader)));
    if (held(reader) - *bytes >= (*is_last ? 1 : 4)) {
        return refuse_encoding(reader, *bytes, error);
    }
    *bytes -= !*is_last && *bytes > 0 && (*text)[*bytes - 1] == '\r';
    return TAKT_OK;
}
