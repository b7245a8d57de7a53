#include "io/examples/kind.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "io/data/token_file.h"
#include "io/examples/prepared.h"
#include "takt_tokenizer.h"

#define SPACE " \t\r\n"

/* Also before a later dot, as in a rotated log's chats.jsonl.1. */
static bool has_ending(const char *path, const char *ending)
{
    const char *name = strrchr(path, '/');
    size_t length = strlen(ending);
    for (const char *dot = strchr(name ? name : path, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (strncasecmp(dot + 1, ending, length) == 0 && strchr(".-", dot[1 + length])) {
            return true;
        }
    }
    return false;
}

/* Whether the first line is a table's heading, with several of the columns that data sets have. */
static bool names_columns(const char *line)
{
    static const char columns[][12] = {"prompt",   "completion", "instruction", "input", "output",
                                       "question", "answer",     "response",    "text",  "role",
                                       "content",  "messages",   "assistant",   "user",  "id"};
    unsigned known = 0;
    for (const char *end = line + strcspn(line, "\r\n"); line < end; line++) {
        line += strspn(line, " \"");
        size_t length = strcspn(line, "\",;\t\r\n");
        for (size_t i = 0; i < TAKT_COUNT_OF(columns); i++) {
            known += strlen(columns[i]) == length && strncasecmp(line, columns[i], length) == 0;
        }
        if (memchr(line, ' ', length)) {
            return false;
        }
        line += strcspn(line, ",;\t\r\n");
    }
    return known >= 2;
}

static const char *past(const char *text, char bracket)
{
    return *text == bracket ? text + 1 + strspn(text + 1, SPACE) : "";
}

/* Learning a table or JSON as a document would run, and teach the model its punctuation. */
static void judge_text(takt_example_file *file, const char *head)
{
    const char *path = file->path;
    if (memcmp(head, "\xff\xfe", 2) == 0 || memcmp(head, "\xfe\xff", 2) == 0) {
        file->problem = "in UTF-16; save it as UTF-8, as with iconv -f UTF-16 -t UTF-8";
    }
    head += memcmp(head, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    head += strspn(head, SPACE);
    const char *second = head + strcspn(head, "\n");
    bool is_named =
        has_ending(path, "jsonl") || has_ending(path, "json") || has_ending(path, "ndjson");
    bool is_prose = has_ending(path, "txt") || has_ending(path, "md");
    bool has_second = strncmp(second, "\n{\"", 3) == 0;
    if (*past(past(head, '['), '{') == '"' || (is_named && *head == '[' && !has_second)) {
        file->kind = TAKT_KIND_ARRAY;
    } else if (*past(head, '{') == '"') {
        bool breaks = strchr("\r\n", head[1 + strspn(head + 1, " \t")]);
        file->kind = breaks ? TAKT_KIND_OBJECTS : TAKT_KIND_LINES;
    } else if (is_named || (!is_prose && has_second)) {
        file->kind = TAKT_KIND_LINES; /* whose first line is broken */
    } else if (has_ending(path, "csv") || has_ending(path, "tsv") || names_columns(head)) {
        file->problem = "a CSV table; write each row as a line of JSON, such as "
                        "{\"prompt\": \"...\", \"completion\": \"...\"}, in a .jsonl file";
    } else if (has_ending(path, "parquet")) {
        file->problem = "named as a Parquet table; export its rows as JSON Lines";
    }
}

static takt_status judge(takt_example_file *file, takt_error *error)
{
    char head[TAKT_TOKEN_HEAD_BYTES + 1] = {0};
    takt_status status = takt_example_file_read(
        file, head, takt_min(TAKT_TOKEN_HEAD_BYTES, file->facts.bytes), 0, error);
    if (status != TAKT_OK || takt_prepared_has_magic(head)) {
        file->kind = TAKT_KIND_PREPARED;
        return status;
    }
    takt_file_part part = {.path = file->path};
    status = takt_token_file_recognize(&part, (const unsigned char *)head, file->facts.bytes,
                                       file->settings->format, error);
    if (status != TAKT_OK) {
        takt_error_prefix(error, "%s %s ", takt_named(file->settings->flag).text, file->path);
    } else if (part.is_text && file->settings->format == TAKT_FILE_FORMAT_AUTO) {
        judge_text(file, head);
    } else {
        file->kind = TAKT_KIND_TOKENS;
        file->problem = "a file of bare tokens or bytes, among examples; give files of one kind";
    }
    return status;
}

takt_status takt_example_file_open(takt_example_file *file, const takt_file_data_settings *settings,
                                   uint32_t index, takt_error *error)
{
    const char *path = settings->parts ? settings->parts[index].path : settings->path;
    *file =
        (takt_example_file){settings, path, .handle = takt_fs_open(settings->filesystem, path, 0)};
    int result = file->handle < 0
                     ? file->handle
                     : takt_fs_describe(settings->filesystem, file->handle, &file->facts);
    takt_status status = TAKT_OK;
    if (result < 0) {
        char action[96];
        (void)snprintf(action, sizeof action, "open %.64s", takt_named(settings->flag).text);
        status = takt_fs_fail(error, result, action, path);
    } else if (file->facts.kind != TAKT_FILE_REGULAR) {
        status = takt_fail(
            error, TAKT_INVALID, "%s %s is %s", takt_named(settings->flag).text, path,
            file->facts.kind == TAKT_FILE_FOLDER ? "a folder; name its files, as in FOLDER/*.jsonl"
                                                 : "a pipe or a device; give a regular file");
    } else {
        status = judge(file, error);
    }
    if (status != TAKT_OK) {
        takt_example_file_close(file);
    }
    return status;
}

void takt_example_file_close(takt_example_file *file)
{
    if (file->handle >= 0) {
        (void)takt_fs_close(file->settings->filesystem, file->handle);
    }
    file->handle = -1;
}

takt_status takt_example_file_read(const takt_example_file *file, void *memory, uint64_t bytes,
                                   uint64_t offset, takt_error *error)
{
    int result = takt_fs_read_all(file->settings->filesystem, file->handle, memory, bytes, offset);
    return result < 0 ? takt_fs_fail(error, result, "read", file->path) : TAKT_OK;
}

takt_status takt_example_file_blame(const takt_example_file *file, uint64_t line, takt_error *error)
{
    takt_phrase flag = takt_named(file->settings->flag);
    if (line > 0) {
        takt_error_prefix(error, "%s %s, line %" PRIu64 ": ", flag.text, file->path, line);
    } else {
        takt_error_prefix(error, "%s %s: ", flag.text, file->path);
    }
    return error->status;
}

takt_status takt_examples_recognize(const takt_examples_settings *settings, bool *are_examples,
                                    takt_error *error)
{
    takt_file_data_settings files = settings->files;
    files.flag = files.flag ? files.flag : "--data";
    takt_example_file file;
    takt_status status = takt_example_file_open(&file, &files, 0, error);
    takt_example_file_close(&file);
    *are_examples = status == TAKT_OK && file.kind != TAKT_KIND_TOKENS &&
                    (file.kind == TAKT_KIND_PREPARED ||
                     (settings->model && takt_tokenizer_find(settings->model)));
    return status;
}
