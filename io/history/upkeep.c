#include "io/history/upkeep.h"

#include <errno.h>
#include <math.h>

#include "io/disk/append.h"

/* Of the checkpoints that a run went back from. */
#define FORMER_NAME TAKT_HISTORY_STEM ".former.jsonl"

enum {
    THINNED_RECORDS = 1024
};

/* The part of a file that may have led to a checkpoint. */
typedef struct prefix {
    const char *name;
    bool exists;
    bool is_certain; /* it ends in the checkpoint's own step */
    bool is_doubted; /* it was shortened, since the file followed another branch */
    uint64_t bytes, file_bytes;
    takt_history_record evaluation;
} prefix;

static bool is_same_loss(double one, double other)
{
    return one == other || (!isfinite(one) && !isfinite(other));
}

static takt_status find_prefix(takt_disk *disk, const char *folder, takt_history_origin origin,
                               prefix *found, takt_error *error)
{
    takt_history_reader reader;
    const takt_history_record *record = &reader.record;
    uint64_t fork = UINT64_MAX; /* where a run first went back */
    takt_status status = takt_history_open(&reader, disk, folder, found->name, error);
    found->exists = status == TAKT_OK;
    found->file_bytes = reader.log.input.bytes;
    while (status == TAKT_OK && (status = takt_history_next(&reader, error)) == TAKT_OK) {
        if (record->step >= origin.step && record->step - record->steps < origin.step) {
            found->is_certain = record->steps > 1 || is_same_loss(record->loss, origin.loss);
            fork = fork == UINT64_MAX ? 0 : fork;
        }
        if (record->step > origin.step ||
            (record->step == origin.step && record->kind == TAKT_HISTORY_START)) {
            break;
        }
        bool went_back = false;
        (void)takt_json_boolean(takt_json_member(reader.line, "went_back"), &went_back);
        fork = went_back ? takt_min(fork, reader.log.begin) : fork;
        found->evaluation = record->kind == TAKT_HISTORY_EVALUATION ? *record : found->evaluation;
        found->bytes = reader.log.end;
    }
    takt_input_close(&reader.log.input);
    if (!found->is_certain && fork < found->bytes) {
        found->is_doubted = true;
        found->bytes = fork;
        found->evaluation = (takt_history_record){0};
    }
    return status == TAKT_END ? TAKT_OK : status;
}

/* After a power cut between its two renames, the next run finds its steps in the former. */
static takt_status branch_off(takt_disk *disk, const char *folder, const prefix *source,
                              bool keeps_former, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    takt_input input = {disk, folder, .name = source->name};
    takt_status status = takt_access_join(path, folder, TAKT_HISTORY_NAME, error);
    status = status == TAKT_OK ? takt_input_open(&input, error) : status;
    if (status == TAKT_OK && keeps_former) {
        status = takt_access_rename(disk, folder, TAKT_HISTORY_NAME, FORMER_NAME, error);
    }
    if (status == TAKT_OK) {
        takt_appender copy;
        takt_appender_replace(&copy, disk, path, 0);
        takt_appender_copy(&copy, input.handle, 0, source->bytes);
        status = takt_appender_commit(&copy, error);
    }
    takt_input_close(&input);
    return status;
}

static takt_status cut(takt_disk *disk, const char *folder, uint64_t bytes, takt_error *error)
{
    takt_appender file;
    takt_appender_open(&file, disk, folder, TAKT_HISTORY_NAME);
    takt_appender_cut(&file, bytes);
    return takt_appender_close(&file, true, error);
}

takt_status takt_history_rewind(takt_disk *disk, const char *folder, takt_history_origin origin,
                                takt_history_kept *kept, takt_error *error)
{
    prefix own = {.name = TAKT_HISTORY_NAME};
    prefix former = {.name = FORMER_NAME};
    takt_status status = find_prefix(disk, folder, origin, &own, error);
    if (status == TAKT_OK && !own.is_certain) {
        status = find_prefix(disk, folder, origin, &former, error);
    }
    const prefix *source = former.is_certain ? &former : &own;
    *kept = (takt_history_kept){source->evaluation, former.is_certain || own.is_doubted};
    if (status != TAKT_OK || (source == &own && own.bytes == own.file_bytes)) {
        return status;
    }
    return source == &own && !origin.goes_back
               ? cut(disk, folder, own.bytes, error)
               : branch_off(disk, folder, source, own.exists, error);
}

/* The records of consecutive steps, on their way to becoming one of each kind. */
typedef struct bucket {
    uint64_t index;
    bool has_start;
    takt_history_record steps, evaluation;
} bucket;

static void pour(bucket *self, takt_text *text)
{
    if (self->steps.kind == TAKT_HISTORY_STEP) {
        takt_history_write(text, &self->steps);
    }
    if (self->evaluation.kind == TAKT_HISTORY_EVALUATION) {
        takt_history_write(text, &self->evaluation);
    }
    self->steps = self->evaluation = (takt_history_record){0};
}

/* Leaves the reader at the first record that stays as it is. */
static takt_status merge_older(takt_history_reader *reader, uint64_t width, takt_appender *out,
                               takt_error *error)
{
    const takt_history_record *record = &reader->record;
    bucket held = {0};
    takt_status status;
    while ((status = takt_history_next(reader, error)) == TAKT_OK &&
           reader->log.begin < reader->log.input.bytes / 2) {
        uint64_t index = takt_divide_up(record->step, width);
        if (index != held.index) {
            pour(&held, &out->text);
            held = (bucket){.index = index};
        }
        if (record->kind == TAKT_HISTORY_STEP) {
            takt_history_merge(&held.steps, record);
        } else if (record->kind == TAKT_HISTORY_EVALUATION) {
            held.evaluation = *record;
        } else if (!held.has_start) {
            pour(&held, &out->text);
            held.has_start = true;
            takt_appender_copy(out, reader->log.input.handle, reader->log.begin, reader->log.end);
        }
    }
    pour(&held, &out->text);
    return status;
}

takt_status takt_history_thin(takt_disk *disk, const char *folder, uint64_t last_step,
                              takt_error *error)
{
    /* As a power of two, it keeps the borders of what was merged before. */
    uint64_t width = 1;
    while (width < last_step / THINNED_RECORDS) {
        width *= 2;
    }
    takt_history_reader reader;
    takt_status status = takt_history_open(&reader, disk, folder, TAKT_HISTORY_NAME, error);
    if (status != TAKT_OK) {
        return status == TAKT_END ? TAKT_OK : status;
    }
    const takt_input *input = &reader.log.input;
    char path[TAKT_PATH_BYTES];
    (void)takt_path_join(path, folder, TAKT_HISTORY_NAME); /* the reader has opened it */
    takt_appender out;
    takt_appender_replace(&out, disk, path, 0);
    status = merge_older(&reader, width, &out, error);
    if (status == TAKT_OK) {
        takt_appender_copy(&out, input->handle, reader.log.begin, input->bytes);
    }
    out.result = takt_is_failure(status) ? -EIO : out.result;
    takt_input_close(&reader.log.input);
    return takt_appender_commit(&out, error);
}
