/* A file is a row of TFRecords, each of which holds an Event in the wire format of protobuf. */
#include "io/history/events.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_START "events.out.tfevents."
#define NAME_END ".takt"

/* A field's key is its number times 8, plus its wire type. */
enum {
    EVENT_WALL_TIME = 1 << 3 | 1,
    EVENT_STEP = 2 << 3,
    EVENT_FILE_VERSION = 3 << 3 | 2,
    EVENT_SUMMARY = 5 << 3 | 2,
    EVENT_SESSION_LOG = 7 << 3 | 2,
    SUMMARY_VALUE = 1 << 3 | 2,
    VALUE_TAG = 1 << 3 | 2,
    VALUE_SIMPLE = 2 << 3 | 5,
    SESSION_STATUS = 1 << 3,
    SESSION_START = 1
};

/* Short enough for each length in it to be one byte. */
typedef struct message {
    size_t count;
    unsigned char bytes[127];
} message;

static void put(message *self, unsigned char key, const void *bytes, size_t count)
{
    bool has_length = key % 8 == 2;
    assert(self->count + 1 + has_length + count <= sizeof self->bytes);
    self->bytes[self->count++] = key;
    if (has_length) {
        self->bytes[self->count++] = (unsigned char)count;
    }
    memcpy(self->bytes + self->count, bytes, count);
    self->count += count;
}

static void put_count(message *self, unsigned char key, uint64_t value)
{
    unsigned char groups[10];
    size_t count = 0;
    for (; value >= 128; value /= 128) {
        groups[count++] = (unsigned char)(value % 128 + 128);
    }
    groups[count++] = (unsigned char)value;
    put(self, key, groups, count);
}

static void put_scalar(message *summary, const char *tag, double number)
{
    message value = {0};
    float simple = (float)number;
    put(&value, VALUE_TAG, tag, strlen(tag));
    put(&value, VALUE_SIMPLE, &simple, sizeof simple);
    put(summary, SUMMARY_VALUE, value.bytes, value.count);
}

/* The bytes, and their CRC-32C under TFRecord's mask. */
static void write_checked(takt_text *file, const void *bytes, size_t count)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        crc ^= ((const unsigned char *)bytes)[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
        }
    }
    crc = (~crc >> 15 | ~crc << 17) + 0xa282ead8U;
    takt_text_bytes(file, bytes, count);
    takt_text_bytes(file, (const char *)&crc, sizeof crc);
}

static void write_event(takt_text *file, double time, uint64_t step, unsigned char key,
                        const void *bytes, size_t count)
{
    message event = {0};
    put(&event, EVENT_WALL_TIME, &time, sizeof time);
    put_count(&event, EVENT_STEP, step);
    put(&event, key, bytes, count);
    uint64_t length = event.count;
    write_checked(file, &length, sizeof length);
    write_checked(file, event.bytes, event.count);
}

void takt_events_begin(takt_text *file, double time, uint64_t first_step)
{
    static const char version[] = "brain.Event:2";
    static const unsigned char start[] = {SESSION_STATUS, SESSION_START};
    write_event(file, time, 0, EVENT_FILE_VERSION, version, sizeof version - 1);
    write_event(file, time, first_step, EVENT_SESSION_LOG, start, sizeof start);
}

void takt_events_write(takt_text *file, const takt_history_record *record)
{
    message summary = {0};
    if (record->kind == TAKT_HISTORY_STEP) {
        put_scalar(&summary, "train/loss", record->loss);
        put_scalar(&summary, "train/grad_norm", record->grad_norm);
        put_scalar(&summary, "train/lr", record->learning_rate);
        put_scalar(&summary, "train/tokens_per_second", (double)record->tokens / record->seconds);
    } else if (record->kind == TAKT_HISTORY_EVALUATION) {
        put_scalar(&summary, "eval/loss", record->loss);
    } else {
        return;
    }
    write_event(file, record->time, record->step, EVENT_SUMMARY, summary.bytes, summary.count);
}

static bool note_name(void *context, const char *name)
{
    uint64_t *next = context;
    char *end = NULL;
    if (strncmp(name, NAME_START, sizeof NAME_START - 1) == 0) {
        uint64_t seconds = strtoull(name + sizeof NAME_START - 1, &end, 10);
        *next = strcmp(end, NAME_END) == 0 ? takt_max(*next, seconds + 1) : *next;
    }
    return true;
}

/* Files are read in the order of their names, and an appliance's clock may go back. */
takt_status takt_events_name(takt_disk *disk, const char *folder, double time, takt_words *name,
                             bool *is_first, takt_error *error)
{
    uint64_t next = 0;
    int result = TAKT_ACCESS(disk, make_folders, folder);
    result = result < 0 ? result : TAKT_ACCESS(disk, list, folder, note_name, &next);
    *is_first = next == 0;
    (void)snprintf(name->text, sizeof name->text, NAME_START "%010" PRIu64 NAME_END,
                   takt_max(next, time > 0 ? (uint64_t)time : 0));
    return result < 0 ? takt_fs_fail(error, result, "use the folder", folder) : TAKT_OK;
}
