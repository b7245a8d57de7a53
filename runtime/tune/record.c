/* The nights so far are a file with a JSON line for each. It is written anew as a draft, from which
 * the page is made, and the draft takes its place last. So a night that is in it has its page. */
#include "runtime/tune/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "io/disk/append.h"
#include "io/format/json_log.h"
#include "runtime/tune/quotes.h"
#include "takt_page.h"

#define DRAFT_NAME "nights.draft"

enum {
    KEPT_NIGHTS = 1000,
    READER_BYTES = 192 << 10
};

static takt_words work_of(const takt_night_record *record)
{
    takt_words words;
    (void)snprintf(words.text, sizeof words.text, "%016" PRIx64, record->identity);
    return words;
}

/* A night may be run again at any moment, and then has no news. */
static bool repeats(const takt_night_record *record, takt_json line)
{
    const takt_tune_result *result = record->result;
    takt_json earlier = takt_json_member(line, "result");
    if (result->withdrawn || takt_json_count(earlier, "version") != result->version) {
        return false;
    }
    if (result->reason == TAKT_TUNE_NOTHING_NEW || result->reason == TAKT_TUNE_STOPPED) {
        return result->reason == TAKT_TUNE_NOTHING_NEW;
    }
    return takt_json_equals(takt_json_member(earlier, "reason"),
                            takt_tune_reason_name(result->reason)) &&
           (record->identity != 0
                ? takt_json_equals(takt_json_member(line, "work"), work_of(record).text)
                : takt_json_count(earlier, "examples") == result->examples);
}

/* Users' text is kept only until another night has trained. */
static void copy_night(takt_text *text, takt_json line, bool keeps_quotes)
{
    takt_json result = takt_json_member(line, "result");
    const takt_json_token *last = keeps_quotes || !result.kind ? line.token : result.token;
    takt_text_bytes(text, line.token->text, (size_t)(last->text + last->bytes - line.token->text));
    takt_text_format(text, "%s\n", last == line.token ? "" : "}");
}

typedef struct done_line {
    size_t count;
    char bytes[2048];
} done_line;

static void add_to_line(void *context, const char *bytes, size_t count)
{
    done_line *line = context;
    assert(count <= sizeof line->bytes - line->count);
    memcpy(line->bytes + line->count, bytes, count);
    line->count += count;
}

static void write_night(takt_text *text, const takt_night_record *record, uint64_t number,
                        takt_arena scratch)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now);
    takt_text_format(text, "{\"night\": %" PRIu64 ", \"time\": %" PRId64 ".%06ld", number,
                     (int64_t)now.tv_sec, now.tv_nsec / 1000);
    if (record->identity != 0) {
        takt_text_format(text, ", \"work\": \"%s\"", work_of(record).text);
    }
    if (record->identity != 0 && record->settings->config.checkpoint_folder) {
        takt_text_format(text, ", \"run\": ");
        takt_text_json(text, record->run_folder);
    }
    takt_text_format(text, ", \"result\": ");
    done_line done = {0};
    takt_tune_write_json(record->result, &(takt_sink){add_to_line, &done});
    takt_text_bytes(text, done.bytes, done.count - 1); /* without its newline */
    takt_quotes quotes = {record->settings, record->trials, record->trial_count, record->judged,
                          record->result->reason == TAKT_TUNE_FORGOT};
    takt_quotes_write(text, &quotes, scratch);
    takt_text_format(text, "}\n");
}

/* TAKT_END, with no draft, for a night that repeats the last, unless it `insists`. */
static takt_status write_draft(const takt_night_record *record, takt_disk *disk, bool insists,
                               takt_arena scratch, takt_error *error)
{
    const char *folder = record->settings->folder;
    char path[TAKT_PATH_BYTES];
    takt_json_log first = {.input = {disk, folder, .name = TAKT_NIGHTS_NAME},
                           .memory = TAKT_SCRATCH(&scratch, char, READER_BYTES),
                           .memory_bytes = READER_BYTES};
    if (!first.memory) {
        return takt_scratch_exhausted(&scratch, error);
    }
    takt_status status = takt_access_join(path, folder, DRAFT_NAME, error);
    status = status == TAKT_OK ? takt_input_open(&first.input, error) : status;
    status = first.input.missing ? TAKT_END : status;
    takt_json_log second = first;
    takt_json line;
    uint64_t count = 0;
    uint64_t number = 0;
    bool is_repeat = false;
    for (; status == TAKT_OK && (status = takt_json_log_next(&first, &line, error)) == TAKT_OK;
         count++) {
        number = takt_json_count(line, "night");
        is_repeat = !insists && repeats(record, line);
    }
    if (status == TAKT_END && !is_repeat) {
        takt_appender draft;
        takt_appender_replace(&draft, disk, path, TAKT_OPEN_PRIVATE);
        for (; count > 0 && (status = takt_json_log_next(&second, &line, error)) == TAKT_OK;
             count--) {
            if (count < KEPT_NIGHTS) {
                copy_night(&draft.text, line, record->identity == 0);
            }
        }
        write_night(&draft.text, record, number + 1, scratch);
        takt_status written = takt_appender_commit(&draft, error);
        status = takt_is_failure(status) ? status : written;
    }
    takt_input_close(&first.input);
    return status;
}

static takt_status write_page(const takt_night_record *record, const char *folder,
                              takt_arena scratch, takt_error *error)
{
    const takt_tune_settings *settings = record->settings;
    takt_page page = {settings->folder, DRAFT_NAME, .filesystem = settings->config.filesystem};
    char path[TAKT_PATH_BYTES];
    void *memory =
        takt_arena_take(&scratch, TAKT_PURPOSE_PLAN, TAKT_PAGE_SCRATCH_BYTES, TAKT_CACHE_LINE);
    if (!memory) {
        return takt_scratch_exhausted(&scratch, error);
    }
    takt_status status = takt_access_join(path, folder, TAKT_PAGE_NAME, error);
    return status == TAKT_OK ? takt_page_save(&page, path, memory, TAKT_PAGE_SCRATCH_BYTES, error)
                             : status;
}

takt_status takt_record_version(const takt_night_record *record, const char *version_folder,
                                takt_arena scratch, takt_error *error)
{
    takt_disk disk = {.options.filesystem = record->settings->config.filesystem};
    takt_status status = write_draft(record, &disk, true, scratch, error);
    return status == TAKT_OK ? write_page(record, version_folder, scratch, error) : status;
}

takt_status takt_record_night(const takt_night_record *record, takt_arena scratch,
                              takt_error *error)
{
    const char *folder = record->settings->folder;
    takt_disk disk = {.options.filesystem = record->settings->config.filesystem};
    takt_status status = write_draft(record, &disk, false, scratch, error);
    if (status != TAKT_OK) {
        return status == TAKT_END ? TAKT_OK : status;
    }
    /* A page that cannot be written must not cost the night its line. */
    takt_status shown = write_page(record, folder, scratch, error);
    status = takt_access_rename(&disk, folder, DRAFT_NAME, TAKT_NIGHTS_NAME, error);
    status = status == TAKT_OK ? takt_access_sync_folder(&disk, folder, error) : status;
    return status == TAKT_OK ? shown : status;
}
