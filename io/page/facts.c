#include "io/page/facts.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "io/history/record.h"

/* A copy of a line that outlasts its reader. It is absent if there is no room. */
static takt_json keep(takt_json line, takt_arena *scratch)
{
    takt_json kept = {0};
    takt_error ignored;
    char *text = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, line.token->bytes, 1);
    if (text) {
        memcpy(text, line.token->text, line.token->bytes);
        (void)takt_json_parse_python(text, line.token->bytes, scratch, &kept, &ignored);
    }
    return kept;
}

/* The first pass counts, and the second keeps the last nights. */
static takt_status read_nights(takt_page_facts *facts, takt_input input, takt_arena *scratch,
                               takt_error *error)
{
    size_t memory_bytes = (size_t)2 * TAKT_NIGHT_LINE_BYTES;
    char *memory = TAKT_SCRATCH(scratch, char, memory_bytes);
    takt_status status = memory ? TAKT_END : takt_scratch_exhausted(scratch, error);
    uint64_t trained = 0;
    for (int pass = 0; pass < 2 && status == TAKT_END; pass++) {
        takt_json_log log = {input, memory, .memory_bytes = memory_bytes};
        takt_json line;
        for (uint64_t number = 1; (status = takt_json_log_next(&log, &line, error)) == TAKT_OK;
             number++) {
            if (pass == 0) {
                facts->night_count = number;
                trained = takt_json_is_set(takt_json_member(line, "work")) ? number : trained;
                continue;
            }
            uint64_t age = facts->night_count - number;
            takt_json kept =
                age < TAKT_SHOWN_NIGHTS || number == trained ? keep(line, scratch) : (takt_json){0};
            facts->trained = number == trained ? kept : facts->trained;
            if (age < TAKT_SHOWN_NIGHTS) {
                facts->nights[age] = kept;
                facts->shown_count++;
            }
        }
    }
    return status == TAKT_END ? TAKT_OK : status;
}

/* The first pass over the history finds what the second needs to know. */
typedef struct extent {
    uint64_t first_step, last_step;
    uint64_t start_count;
    uint64_t held_out_data;
} extent;

static bool measure(void *context, const takt_history_record *record, takt_json line)
{
    extent *found = context;
    (void)line;
    found->first_step = takt_min(found->first_step, record->step - record->steps);
    found->last_step = takt_max(found->last_step, record->step);
    found->start_count += record->kind == TAKT_HISTORY_START;
    if (record->kind == TAKT_HISTORY_EVALUATION) {
        found->held_out_data = record->data;
    }
    return true;
}

typedef struct gathering {
    takt_page_facts *facts;
    takt_arena *scratch;
    extent extent;
} gathering;

static void take_step(takt_page_facts *facts, const takt_history_record *record)
{
    bool is_finite = isfinite(record->loss) && isfinite(record->grad_norm);
    facts->first = facts->first.steps > 0 ? facts->first : *record;
    facts->last = *record;
    facts->failed_steps += !is_finite;
    takt_history_merge(&facts->all, record);
    takt_curve_add(&facts->loss, record->step, record->steps, is_finite ? record->loss : NAN);
    takt_curve_add(&facts->rate, record->step, record->steps, record->learning_rate);
    if (record->seconds > 0) {
        takt_curve_add(&facts->speed, record->step, record->steps,
                       (double)record->tokens / record->seconds);
    }
}

static void take_evaluation(takt_page_facts *facts, const takt_history_record *record)
{
    if (facts->first_held_out.kind != TAKT_HISTORY_EVALUATION) {
        facts->first_held_out = facts->best_held_out = *record;
    }
    if (isfinite(record->loss) && !(facts->best_held_out.loss <= record->loss)) {
        facts->best_held_out = *record;
    }
    facts->last_held_out = *record;
    takt_curve_add(&facts->held_out, record->step, 1, record->loss);
}

static bool take(void *context, const takt_history_record *record, takt_json line)
{
    gathering *self = context;
    takt_page_facts *facts = self->facts;
    facts->time = record->time;
    if (record->kind == TAKT_HISTORY_STEP) {
        take_step(facts, record);
    } else if (record->kind == TAKT_HISTORY_START) {
        bool is_last = ++facts->start_count == self->extent.start_count;
        facts->start = is_last ? keep(line, self->scratch) : facts->start;
    } else if (record->data == self->extent.held_out_data) {
        take_evaluation(facts, record);
    }
    return true;
}

static takt_status read_history(takt_page_facts *facts, takt_disk *disk, const char *folder,
                                takt_arena *scratch, takt_error *error)
{
    gathering self = {facts, scratch, {.first_step = UINT64_MAX}};
    takt_status status = takt_history_visit(disk, folder, measure, &self.extent, error);
    takt_curve *curves[] = {&facts->loss, &facts->held_out, &facts->rate, &facts->speed};
    for (size_t i = 0; i < TAKT_COUNT_OF(curves); i++) {
        curves[i]->first_step = self.extent.first_step;
        curves[i]->last_step = self.extent.last_step;
    }
    return status == TAKT_OK ? takt_history_visit(disk, folder, take, &self, error) : status;
}

/* A night is judged outside of its run. */
static void add_verdict(takt_page_facts *facts)
{
    takt_json result = takt_json_member(facts->trained, "result");
    facts->is_ahead = facts->time > takt_json_real(facts->trained, "time") ||
                      facts->trained.kind == TAKT_JSON_ABSENT;
    if (!facts->is_ahead && isfinite(takt_json_real(result, "loss_before"))) {
        takt_curve *curve = &facts->held_out;
        takt_curve_add(curve, 0, 1, takt_json_real(result, "loss_before"));
        if (!takt_json_equals(takt_json_member(result, "reason"), "stopped")) {
            takt_curve_add(curve, curve->last_step, 1, takt_json_real(result, "loss_after"));
        }
    }
}

/* What a run without a history still knows of its evaluations. */
static void recall_validation(takt_page_facts *facts)
{
    const takt_validation *saved = &facts->checkpoint.validation;
    takt_history_kind kind = TAKT_HISTORY_EVALUATION;
    if (facts->last_held_out.kind != kind && saved->identity != 0 && isfinite(saved->loss)) {
        facts->first_held_out = (takt_history_record){kind, .loss = saved->start_loss};
        facts->best_held_out =
            (takt_history_record){kind, .step = saved->best_step, .loss = saved->best_loss};
        facts->last_held_out =
            (takt_history_record){kind, .step = facts->checkpoint.steps, .loss = saved->loss};
    }
}

static takt_status read_run(takt_page_facts *facts, takt_disk *disk, const char *folder,
                            takt_arena *scratch, takt_error *error)
{
    takt_status status = read_history(facts, disk, folder, scratch, error);
    if (takt_is_failure(status)) {
        return status;
    }
    if (facts->night_count > 0) {
        add_verdict(facts);
        return TAKT_OK;
    }
    takt_status peeked =
        disk->options.filesystem
            ? TAKT_END
            : takt_manifest_peek(folder, 0, scratch->base + scratch->used,
                                 scratch->capacity - scratch->used, &facts->checkpoint, error);
    facts->has_checkpoint = peeked == TAKT_OK;
    recall_validation(facts);
    if (status == TAKT_OK || facts->has_checkpoint) {
        return TAKT_OK;
    }
    if (peeked != TAKT_END && peeked != TAKT_INVALID) {
        return peeked;
    }
    return takt_fail(error, TAKT_INVALID,
                     "%s holds no history, checkpoint or night; give a run's --checkpoint-dir, or "
                     "the --out of 'takt tune'",
                     facts->folder);
}

/* Where the checkpoints are: in the folder, in its run/, or where the latest night says. */
static takt_status find_run(const takt_page_facts *facts, takt_disk *disk,
                            char path[TAKT_PATH_BYTES], takt_error *error)
{
    bool is_own = false;
    bool is_below = false;
    if (takt_json_string(takt_json_member(facts->trained, "run"), path, TAKT_PATH_BYTES)) {
        return TAKT_OK;
    }
    takt_status status = takt_access_exists(disk, facts->folder, TAKT_HISTORY_NAME, &is_own, error);
    if (status == TAKT_OK && !is_own) {
        status =
            takt_access_exists(disk, facts->folder, "run/" TAKT_HISTORY_NAME, &is_below, error);
    }
    return status == TAKT_OK ? takt_access_join(path, facts->folder, is_below ? "run" : ".", error)
                             : status;
}

takt_status takt_page_gather(takt_page_facts **facts, const takt_page *page, takt_arena *scratch,
                             takt_error *error)
{
    takt_page_facts *self = *facts = TAKT_SCRATCH(scratch, takt_page_facts, 1);
    if (!self) {
        return takt_scratch_exhausted(scratch, error);
    }
    self->folder = page->folder;
    self->time = NAN;
    takt_file_facts found = {0};
    int result = takt_fs_describe_path(page->filesystem, page->folder, &found);
    if (result < 0 || found.kind != TAKT_FILE_FOLDER) {
        return takt_fs_fail(error, result < 0 ? result : -ENOTDIR, "report on", page->folder);
    }
    takt_disk disk = {.options.filesystem = page->filesystem};
    takt_input nights = {&disk, page->folder,
                         .name = page->nights ? page->nights : TAKT_NIGHTS_NAME};
    takt_status status = takt_input_open(&nights, error);
    status = status == TAKT_OK ? read_nights(self, nights, scratch, error)
             : nights.missing  ? TAKT_OK
                               : status;
    takt_input_close(&nights);
    char run[TAKT_PATH_BYTES];
    status = status == TAKT_OK ? find_run(self, &disk, run, error) : status;
    status = status == TAKT_OK ? read_run(self, &disk, run, scratch, error) : status;
    return status == TAKT_OK ? takt_arena_check(scratch, error) : status;
}
