#include "io/history/record.h"

#include <inttypes.h>
#include <math.h>

static const char kind_names[][8] = {"start", "step", "eval"};

void takt_history_write_head(takt_text *text, const takt_history_record *record)
{
    takt_text_format(text, "{\"event\":\"%s\",\"step\":%" PRIu64 ",\"time\":%s",
                     kind_names[record->kind], record->step,
                     takt_json_digits(record->time, 13).text);
}

void takt_history_write(takt_text *text, const takt_history_record *record)
{
    takt_history_write_head(text, record);
    takt_text_format(text, ",\"loss\":%s,\"tokens\":%" PRIu64,
                     takt_json_digits(record->loss, 17).text, record->tokens);
    if (record->kind == TAKT_HISTORY_STEP) {
        takt_text_format(text, ",\"grad_norm\":%s,\"lr\":%s,\"seconds\":%s",
                         takt_json_digits(record->grad_norm, 17).text,
                         takt_json_digits(record->learning_rate, 9).text,
                         takt_json_digits(record->seconds, 5).text);
    }
    if (record->kind == TAKT_HISTORY_EVALUATION) {
        takt_text_format(text, ",\"data\":%" PRIu64, record->data);
    }
    if (record->steps > 1) {
        takt_text_format(text, ",\"steps\":%" PRIu32, record->steps);
    }
    takt_text_bytes(text, "}\n", 2);
}

/* One step that was skipped must not blank all the others. */
static double mix(double mean, double next, double share)
{
    return !isfinite(mean) ? next : !isfinite(next) ? mean : mean + (next - mean) * share;
}

void takt_history_merge(takt_history_record *sum, const takt_history_record *next)
{
    takt_history_record before = *sum;
    *sum = *next;
    if (before.steps > 0) {
        sum->steps = (uint32_t)takt_min((uint64_t)before.steps + next->steps, UINT32_MAX);
        double share = (double)next->steps / sum->steps;
        sum->loss = mix(before.loss, next->loss, share);
        sum->grad_norm = mix(before.grad_norm, next->grad_norm, share);
        sum->learning_rate = mix(before.learning_rate, next->learning_rate, share);
        sum->seconds += before.seconds;
        sum->tokens += before.tokens;
    }
}

takt_status takt_history_open(takt_history_reader *reader, takt_disk *disk, const char *folder,
                              const char *name, takt_error *error)
{
    reader->log = (takt_json_log){.input = {disk, folder, .name = name},
                                  .memory = reader->memory,
                                  .memory_bytes = sizeof reader->memory};
    takt_status status = takt_input_open(&reader->log.input, error);
    return reader->log.input.missing ? TAKT_END : status;
}

static bool parse(takt_json line, takt_history_record *record)
{
    *record = (takt_history_record){
        .time = takt_json_real(line, "time"),
        .loss = takt_json_real(line, "loss"),
        .grad_norm = takt_json_real(line, "grad_norm"),
        .learning_rate = takt_json_real(line, "lr"),
        .seconds = takt_json_real(line, "seconds"),
        .tokens = takt_json_count(line, "tokens"),
        .data = takt_json_count(line, "data"),
    };
    for (unsigned kind = 0; kind < TAKT_COUNT_OF(kind_names); kind++) {
        if (takt_json_equals(takt_json_member(line, "event"), kind_names[kind])) {
            uint64_t steps = takt_max(1, takt_min(takt_json_count(line, "steps"), UINT32_MAX));
            record->kind = (takt_history_kind)kind;
            record->steps = kind == TAKT_HISTORY_STEP ? (uint32_t)steps : 0;
            return takt_json_unsigned(takt_json_member(line, "step"), &record->step) &&
                   record->steps <= record->step;
        }
    }
    return false;
}

takt_status takt_history_next(takt_history_reader *reader, takt_error *error)
{
    takt_status status;
    while ((status = takt_json_log_next(&reader->log, &reader->line, error)) == TAKT_OK &&
           !parse(reader->line, &reader->record)) {
    }
    return status;
}

takt_status takt_history_visit(takt_disk *disk, const char *folder, takt_history_visitor *visit,
                               void *context, takt_error *error)
{
    takt_history_reader reader;
    takt_status status = takt_history_open(&reader, disk, folder, TAKT_HISTORY_NAME, error);
    if (status != TAKT_OK) {
        return status;
    }
    while ((status = takt_history_next(&reader, error)) == TAKT_OK &&
           visit(context, &reader.record, reader.line)) {
    }
    takt_input_close(&reader.log.input);
    return status == TAKT_END ? TAKT_OK : status;
}

takt_status takt_history_read(const struct takt_filesystem *filesystem, const char *folder,
                              takt_history_visitor *visit, void *context, takt_error *error)
{
    takt_disk disk = {.options.filesystem = filesystem};
    return takt_history_visit(&disk, folder, visit, context, error);
}
