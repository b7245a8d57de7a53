#include "runtime/app/cli/audit/past.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_examples.h"
#include "takt_history.h"

enum {
    MOST_CANDIDATES = 4096
};

const char *arithmetic_of(const char *isa)
{
    bool is_own = strcmp(isa, "amx") == 0 || strcmp(isa, "avx512bf16") == 0 ||
                  strncmp(isa, "sm_", strlen("sm_")) == 0;
    return is_own ? isa : "any CPU's plain kernels";
}

/* ---- The history ---- */

/* What decides the bits of a step, beside the state before it. */
static const char *const causes[] = {"the data", "the recipe", "--dp, --sp or --tp",
                                     "the arithmetic", "whether --epochs ended the run"};

typedef struct start_reader {
    run_past *past;
    bool has_start;
    bool went_back;  /* the run has left a branch, */
    bool leads_here; /* and the checkpoint is not on that */
    takt_error settings[COUNT_OF(causes)];
} start_reader;

static void note_data(run_past *self, const past_data *data)
{
    if (self->data_count > 0 &&
        strcmp(self->data[self->data_count - 1].identity, data->identity) == 0) {
        return;
    }
    if (self->data_count == PAST_MOST_DATA) {
        memmove(self->data, self->data + 1, --self->data_count * sizeof *data);
    }
    self->data[self->data_count++] = *data;
}

static void explain_number(takt_error *text, takt_json line, const char *key)
{
    explain(text, "%s ", takt_json_words(takt_json_member(line, key)).text);
}

static bool visit_start(void *context, const takt_history_record *record, takt_json line)
{
    start_reader *reader = context;
    run_past *self = reader->past;
    if (record->kind == TAKT_HISTORY_STEP && record->step == self->last.steps) {
        reader->leads_here = record->loss == self->last.loss;
    }
    if (record->kind != TAKT_HISTORY_START || record->step >= self->last.steps) {
        return true;
    }
    bool goes_back = false;
    (void)takt_json_boolean(takt_json_member(line, "went_back"), &goes_back);
    reader->went_back |= goes_back;
    if (record->step == 0) {
        (void)takt_json_string(takt_json_member(line, "model"), self->model, PATH_MAX);
        (void)takt_json_string(takt_json_member(line, "adapter"), self->adapter, PATH_MAX);
    }
    past_data data = {.first_step = record->step + 1};
    (void)takt_json_string(takt_json_member(line, "data"), data.name, sizeof data.name);
    (void)takt_json_string(takt_json_member(line, "data_identity"), data.identity,
                           sizeof data.identity);
    (void)takt_json_string(takt_json_member(line, "isa"), self->isa, sizeof self->isa);
    note_data(self, &data);

    takt_error now[COUNT_OF(causes)] = {0};
    self->knows_epochs =
        takt_json_boolean(takt_json_member(line, "whole_epochs"), &self->has_epochs);
    explain(&now[0], "%s", data.identity);
    takt_json key = takt_json_first(takt_json_member(line, "recipe"));
    for (; key.kind != TAKT_JSON_ABSENT; key = takt_json_next(key)) {
        explain(&now[1], "%s ", takt_json_words(takt_json_value(key)).text);
    }
    explain_number(&now[2], line, "dp");
    explain_number(&now[2], line, "sp");
    explain_number(&now[2], line, "tp");
    explain(&now[3], "%s", arithmetic_of(self->isa));
    explain(&now[4], "%d", self->has_epochs);
    for (size_t i = 0; reader->has_start && i < COUNT_OF(causes); i++) {
        if (strcmp(now[i].message, reader->settings[i].message) != 0) {
            self->since = record->step;
            self->change = causes[i];
            break;
        }
    }
    memcpy(reader->settings, now, sizeof now);
    reader->has_start = true;
    return true;
}

static bool visit_step(void *context, const takt_history_record *record, takt_json line)
{
    run_past *self = context;
    (void)line;
    if (record->kind == TAKT_HISTORY_STEP && record->steps == 1 && record->step > self->from &&
        record->step <= self->last.steps) {
        self->steps[record->step - self->from - 1] =
            (past_step){true, record->loss, record->grad_norm};
    }
    return true;
}

static takt_status read_history(const run_past *self, takt_history_visitor *visit, void *context,
                                takt_error *error)
{
    takt_status status = takt_history_read(NULL, self->folder, visit, context, error);
    return status == TAKT_END ? TAKT_OK : status;
}

/* ---- The checkpoints ---- */

typedef struct checkpoint_list {
    run_past *past;
    uint32_t count;
    struct {
        uint64_t step;
        bool is_alike; /* it has the settings of the last */
    } items[MOST_CANDIDATES];
} checkpoint_list;

static bool are_alike(const takt_checkpoint_info *one, const takt_checkpoint_info *other)
{
    bool alike = strcmp(one->data_identity, other->data_identity) == 0 &&
                 one->recipe.count == other->recipe.count;
    for (uint32_t i = 0; alike && i < one->recipe.count; i++) {
        alike = strcmp(one->recipe.items[i].value, other->recipe.items[i].value) == 0;
    }
    return alike;
}

static void visit_checkpoint(void *context, const takt_inspection *entry)
{
    checkpoint_list *list = context;
    const takt_checkpoint_info *last = &list->past->last;
    if (entry->info && entry->step < last->steps && list->count < MOST_CANDIDATES) {
        list->items[list->count].step = entry->step;
        list->items[list->count++].is_alike = are_alike(entry->info, last);
    }
}

/* Unless the user has chosen, a damaged checkpoint is a finding. One with other settings that the
 * history knows nothing of is of a branch that the run has left. */
static takt_status choose_from(run_past *self, bool has_to, void *scratch, takt_error *error)
{
    static checkpoint_list list;
    list = (checkpoint_list){.past = self};
    takt_status status = takt_checkpoint_inspect(self->folder, scratch, TAKT_FILE_SCRATCH_BYTES,
                                                 visit_checkpoint, &list, error);
    if (status != TAKT_OK && !has_to) {
        explain(error, "; --to chooses another checkpoint to audit");
        return status;
    }
    self->from = 0;
    for (uint32_t i = 0; i < list.count; i++) {
        uint64_t step = list.items[i].step;
        if (step > self->from && (step == self->since || list.items[i].is_alike)) {
            self->from = step;
        }
    }
    return TAKT_OK;
}

static takt_status check_range(const run_past *self, takt_error *error)
{
    if (self->from >= self->last.steps) {
        return refuse(error, "--from %" PRIu64 " is not before step %" PRIu64 "; give a lower one",
                      self->from, self->last.steps);
    }
    if (self->from < self->since) {
        return refuse(error,
                      "%s changed after step %" PRIu64 ", so no one run repeats steps %" PRIu64
                      " to %" PRIu64 "; give --from and --to of checkpoints on one side of that, "
                      "which 'takt inspect' lists",
                      self->change, self->since, self->from + 1, self->last.steps);
    }
    return TAKT_OK;
}

static takt_status read_range(run_past *self, uint64_t to, void *scratch, takt_error *error)
{
    static start_reader reader;
    reader = (start_reader){.past = self};
    takt_status status =
        takt_checkpoint_peek(self->folder, to == PAST_CHOOSE ? 0 : to, scratch,
                             TAKT_FILE_SCRATCH_BYTES, &self->last, &(takt_llama_shape){0}, error);
    if (status == TAKT_END) {
        return refuse(error, "%s is a model; give the folder of the run that made it",
                      self->folder);
    }
    status = status == TAKT_OK ? read_history(self, visit_start, &reader, error) : status;
    self->is_abandoned = reader.went_back && !reader.leads_here;
    if (self->is_abandoned) {
        self->since = self->data_count = 0;
        self->isa[0] = '\0';
        self->knows_epochs = false;
    }
    if (status == TAKT_OK && self->from == PAST_CHOOSE) {
        status = choose_from(self, to != PAST_CHOOSE, scratch, error);
    }
    return status == TAKT_OK ? check_range(self, error) : status;
}

takt_status past_read(run_past *self, const char *folder, uint64_t from, uint64_t to,
                      takt_error *error)
{
    *self = (run_past){.folder = folder, .from = from};
    void *memory = NULL;
    takt_status status = map_scratch(&memory, TAKT_FILE_SCRATCH_BYTES, folder, error);
    if (status != TAKT_OK) {
        return status;
    }
    status = read_range(self, to, memory, error);
    (void)munmap(memory, TAKT_FILE_SCRATCH_BYTES);
    if (status != TAKT_OK) {
        return status;
    }
    past_data own = {.first_step = self->data_count > 0 ? self->last.steps : 1};
    (void)snprintf(own.name, sizeof own.name, "%s", self->last.data_name);
    (void)snprintf(own.identity, sizeof own.identity, "%s", self->last.data_identity);
    note_data(self, &own);

    uint64_t count = self->last.steps - self->from;
    size_t bytes = count < SIZE_MAX / sizeof(past_step) ? count * sizeof(past_step) : SIZE_MAX;
    status = map_scratch(&memory, bytes, "the steps' records", error);
    self->steps = memory;
    return status == TAKT_OK && !self->is_abandoned ? read_history(self, visit_step, self, error)
                                                    : status;
}

const char *past_find_tokens(const run_past *self)
{
    static const char *const names[] = {"takt-examples", "training.tokens"};
    static char path[PATH_MAX + 32];
    void *scratch = NULL;
    takt_error ignored;
    if (map_scratch(&scratch, TAKT_EXAMPLES_SCRATCH_BYTES, "the examples", &ignored) != TAKT_OK) {
        return NULL;
    }
    bool is_found = false;
    for (size_t i = 0; !is_found && i < COUNT_OF(names); i++) {
        (void)snprintf(path, sizeof path, "%s/%s", self->folder, names[i]);
        takt_examples_settings settings = {.files.path = path};
        takt_examples examples;
        if (takt_examples_prepare(&examples, &settings, scratch, TAKT_EXAMPLES_SCRATCH_BYTES,
                                  &ignored) == TAKT_OK) {
            char checksum[20];
            (void)snprintf(checksum, sizeof checksum, "%016" PRIx64, examples.checksum);
            is_found = strstr(self->last.data_identity, checksum) != NULL;
            takt_examples_close(&examples);
        }
    }
    (void)munmap(scratch, TAKT_EXAMPLES_SCRATCH_BYTES);
    return is_found ? path : NULL;
}
