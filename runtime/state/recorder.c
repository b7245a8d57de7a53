#include "runtime/state/recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "io/disk/append.h"
#include "io/history/events.h"
#include "io/history/upkeep.h"
#include "runtime/model/settings.h"

enum {
    WAKE_INTERVAL_NS = 200000000,
    MOST_HISTORY_BYTES = 16 << 20
};

static double time_now(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static uint64_t unwritten(const takt_recorder *self)
{
    return atomic_load(&self->added) - atomic_load(&self->written);
}

static bool push(takt_recorder *self, const takt_history_record *record)
{
    if (unwritten(self) == TAKT_RECORDER_RING) {
        return false;
    }
    self->ring[atomic_load(&self->added) % TAKT_RECORDER_RING] = *record;
    atomic_fetch_add(&self->added, 1);
    return true;
}

/* False if it still has no room. */
static bool push_overflow(takt_recorder *self)
{
    if (self->overflow.steps > 0 && push(self, &self->overflow)) {
        self->overflow.steps = 0;
    }
    return self->overflow.steps == 0;
}

void takt_recorder_add(takt_recorder *self, takt_history_record record)
{
    record.time = time_now();
    if (self && !(push_overflow(self) && push(self, &record)) && record.steps > 0) {
        takt_history_merge(&self->overflow, &record);
    }
}

bool takt_recorder_is_due(takt_recorder *self, uint64_t now_ns)
{
    if (!self) {
        return false;
    }
    (void)push_overflow(self);
    uint64_t count = unwritten(self);
    if (count < (now_ns - self->woken_ns < WAKE_INTERVAL_NS ? TAKT_RECORDER_RING / 8 : 1)) {
        return false;
    }
    self->woken_ns = now_ns;
    return true;
}

static void keep_start(void *context, const char *bytes, size_t count)
{
    takt_recorder *self = context;
    count = takt_min(count, sizeof self->start - self->start_bytes);
    memcpy(self->start + self->start_bytes, bytes, count);
    self->start_bytes += count;
}

/* A text that would leave the line too little room is left out. */
static void write_member(takt_text *text, const char *key, const char *value)
{
    takt_text counted = {0};
    takt_text_json(&counted, value ? value : "");
    if (value && text->total_bytes + counted.total_bytes < TAKT_HISTORY_LINE_BYTES - 64) {
        takt_text_format(text, ",\"%s\":", key);
        takt_text_json(text, value);
    }
}

static void write_memory(takt_text *text, const takt_usage *usage)
{
    takt_text_format(text, ",\"memory\":{\"shared\":%" PRIu64,
                     usage->shared_bytes + usage->ring_bytes);
    for (unsigned i = 0; i < TAKT_PURPOSE_CAPACITY; i++) {
        uint64_t bytes =
            usage->purpose_bytes[i] + (i == TAKT_PURPOSE_FROZEN ? usage->shared_frozen_bytes : 0);
        if (bytes > 0) {
            takt_text_format(text, ",\"%s\":%" PRIu64, takt_purpose_name(i), bytes);
        }
    }
    takt_text_bytes(text, "}", 1);
}

/* Now, since the paths of a takt_start need not outlast the load. */
static void describe_start(takt_recorder *self, takt_history_origin origin)
{
    const takt_config *config = self->folders->config;
    takt_text text = {.write = keep_start, .context = self};
    takt_history_write_head(&text, &(takt_history_record){.step = origin.step, .time = time_now()});
    takt_text_format(&text, ",\"went_back\":%s,\"dp\":%u,\"pp\":%u,\"sp\":%u,\"tp\":%u",
                     origin.goes_back ? "true" : "false", config->dp, config->pp, config->sp,
                     config->tp);
    takt_text_format(&text, ",\"threads\":%u,\"lora\":%u", config->threads, config->lora.rank);
    takt_text_format(&text, ",\"whole_epochs\":%s", config->data.steps_left ? "true" : "false");
    write_memory(&text, &self->usage);
    takt_setting recipe[TAKT_LISTED_SETTINGS];
    uint32_t count = takt_settings_list(config, TAKT_USE_RECIPE, recipe);
    takt_text_format(&text, ",\"recipe\":{");
    for (uint32_t i = 0; i < count; i++) {
        takt_text_format(&text, "%s\"%s\":", i > 0 ? "," : "", recipe[i].name);
        takt_text_json(&text, recipe[i].value);
    }
    takt_text_bytes(&text, "}", 1);
    write_member(&text, "release", TAKT_VERSION);
    write_member(&text, "isa", self->isa);
    write_member(&text, "data_identity", config->data.identity);
    write_member(&text, "model", self->folders->start.model_folder);
    write_member(&text, "adapter", self->folders->start.adapter_folder);
    write_member(&text, "data", config->data.name);
    takt_text_bytes(&text, "}\n", 2);
    takt_text_flush(&text);
}

static void complain(takt_recorder *self, const takt_error *error)
{
    if (!self->has_complained) {
        takt_log_format(&self->folders->log, TAKT_LOG_NOTICE,
                        "training goes on, but its record will have a gap: %s", error->message);
    }
    self->has_complained = true;
}

static bool replay(void *context, const takt_history_record *record, takt_json line)
{
    (void)line;
    takt_events_write(context, record);
    return true;
}

/* A folder that lacks the steps so far, or has another branch's, gets them from the history. */
static takt_status begin_events(takt_recorder *self, uint64_t step, bool has_changed_branch,
                                takt_error *error)
{
    takt_folders *folders = self->folders;
    const char *folder = folders->config->tensorboard_folder;
    bool is_first = false;
    takt_status status =
        takt_events_name(&folders->disk, folder, time_now(), &self->events_name, &is_first, error);
    if (status == TAKT_OK) {
        bool starts_anew = step == 0 || is_first || has_changed_branch;
        takt_appender file;
        takt_appender_open(&file, &folders->disk, folder, self->events_name.text);
        takt_events_begin(&file.text, time_now(), starts_anew ? 0 : step + 1);
        if (starts_anew && self->keeps_history &&
            takt_is_failure(takt_history_visit(&folders->disk, folders->store.folder, replay,
                                               &file.text, error))) {
            complain(self, error);
        }
        status = takt_appender_close(&file, true, error);
    }
    status = status == TAKT_OK ? takt_access_sync_folder(&folders->disk, folder, error) : status;
    if (status != TAKT_OK) {
        takt_error_append(error, ", or choose another --tensorboard");
    }
    return status;
}

takt_status takt_recorder_begin(takt_recorder *self, const takt_checkpoint_info *resumed,
                                takt_error *error)
{
    takt_folders *folders = self->folders;
    takt_history_origin origin = {0};
    takt_history_kept kept = {0};
    if (resumed) {
        bool goes_back = takt_step_is_newer(folders->store.newest, folders->chosen);
        origin = (takt_history_origin){resumed->steps, resumed->loss, goes_back};
    }
    if (folders->store.locked) {
        describe_start(self, origin);
        /* One that cannot be cut is left alone, so that no step is in it twice. */
        self->keeps_history = takt_history_rewind(&folders->disk, folders->store.folder, origin,
                                                  &kept, error) == TAKT_OK;
        self->evaluation = kept.evaluation;
        if (!self->keeps_history) {
            complain(self, error);
        }
    }
    return folders->config->tensorboard_folder
               ? begin_events(self, origin.step, kept.has_changed_branch, error)
               : TAKT_OK;
}

static bool repeats(const takt_history_record *record, const takt_history_record *evaluation)
{
    return record->kind == TAKT_HISTORY_EVALUATION && evaluation->kind == record->kind &&
           record->step == evaluation->step && record->data == evaluation->data;
}

/* Gives each record before `end` to `write`, and returns the last evaluation. */
static takt_history_record write_each(const takt_recorder *self, uint64_t end, takt_text *text,
                                      void (*write)(takt_text *, const takt_history_record *))
{
    takt_history_record evaluation = self->evaluation;
    for (uint64_t i = atomic_load(&self->written); i < end; i++) {
        const takt_history_record *record = &self->ring[i % TAKT_RECORDER_RING];
        if (!repeats(record, &evaluation)) {
            write(text, record);
        }
        evaluation = record->kind == TAKT_HISTORY_EVALUATION ? *record : evaluation;
    }
    return evaluation;
}

/* Files are opened by name each time, so they follow a folder that is moved or made anew. */
void takt_recorder_write(takt_recorder *self, bool syncs)
{
    takt_disk *disk = &self->folders->disk;
    const char *folder = self->folders->store.folder;
    const char *events_folder = self->folders->config->tensorboard_folder;
    uint64_t end = atomic_load(&self->added);
    if (end == atomic_load(&self->written) && !(syncs && end > 0)) {
        return;
    }
    takt_history_record evaluation = self->evaluation;
    takt_appender file;
    takt_error error;
    if (events_folder) {
        takt_appender_open(&file, disk, events_folder, self->events_name.text);
        evaluation = write_each(self, end, &file.text, takt_events_write);
        if (takt_appender_close(&file, syncs, &error) != TAKT_OK) {
            complain(self, &error);
        }
    }
    bool is_large = false;
    if (self->keeps_history) {
        takt_appender_open(&file, disk, folder, TAKT_HISTORY_NAME);
        takt_text_bytes(&file.text, "\n", self->has_failed && file.bytes > 0);
        if (!self->has_started || file.bytes == 0) {
            self->is_named = false;
            takt_text_bytes(&file.text, self->start, self->start_bytes);
        }
        evaluation = write_each(self, end, &file.text, takt_history_write);
        self->has_failed = takt_appender_close(&file, syncs, &error) != TAKT_OK;
        self->has_started |= !self->has_failed;
        if (syncs && !self->is_named) {
            self->is_named = TAKT_ACCESS(disk, sync_folder, folder) >= 0;
        }
        is_large = !self->has_failed && file.bytes > MOST_HISTORY_BYTES;
    }
    uint64_t last_step = self->ring[(end - 1) % TAKT_RECORDER_RING].step;
    self->evaluation = evaluation;
    atomic_store(&self->written, end);
    if (self->has_failed ||
        (is_large && takt_history_thin(disk, folder, last_step, &error) != TAKT_OK)) {
        complain(self, &error);
    }
}

void takt_recorder_end(takt_recorder *self)
{
    takt_recorder_write(self, false);
    (void)push_overflow(self);
    takt_recorder_write(self, false);
}
