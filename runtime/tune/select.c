#include "runtime/tune/select.h"

#include <inttypes.h>
#include <math.h>

#include "arena/mix.h"
#include "runtime/data/batch.h"
#include "runtime/tune/mix.h"
#include "runtime/tune/shipped.h"

enum {
    FRESH = TAKT_TRIAL_FRESH,
    OLD = TAKT_TRIAL_OLD,
    OTHER = TAKT_TRIAL_GUARD /* the general conversations, or the guard's */
};

/* A version knows an example by its hash, whose lowest bit says that it was only held out. */
#define ONLY_HELD_OUT ((uint64_t)1)

typedef struct selection {
    takt_night *night;
    takt_arena scratch;
    takt_pool log, held_out, general, guard;
    takt_draw trained[TAKT_DRAW_KINDS], judged[TAKT_DRAW_KINDS];
    const uint64_t *seen;
    uint64_t seen_count;
    uint32_t epoch_steps;
    bool *is_had; /* by an example's index in the log: the new version will have seen it */
} selection;

static takt_status fetch_served(selection *self, const char *name, void **bytes, uint64_t *count,
                                takt_error *error)
{
    const takt_night *night = self->night;
    if (night->served.number == 0) {
        return TAKT_OK;
    }
    takt_folder folder = takt_version_folder(&night->out, night->served.number);
    takt_status status = takt_folder_fetch(&folder, name, &self->scratch, bytes, count, error);
    if (status == TAKT_END) {
        status = takt_fail(error, TAKT_DAMAGED, "%s lacks %s", folder.path, name);
    }
    if (status == TAKT_DAMAGED) {
        takt_error_append(error, "; go back to another version with --roll-back");
    }
    return status;
}

static bool open_draw(selection *self, takt_draw *draw, const takt_pool *pool)
{
    *draw = (takt_draw){pool, .items = takt_arena_take(&self->scratch, TAKT_PURPOSE_PLAN,
                                                       pool->examples.count * sizeof(takt_keyed),
                                                       TAKT_CACHE_LINE)};
    return draw->items != NULL;
}

static void add_unless_repeated(takt_draw *draw, takt_keyed item)
{
    if (draw->count == 0 || draw->items[draw->count - 1].key != item.key) {
        draw->items[draw->count++] = item;
    }
}

static takt_status draw_all(selection *self, takt_draw *draw, takt_pool *pool, takt_error *error)
{
    if (!open_draw(self, draw, pool)) {
        return takt_scratch_exhausted(&self->scratch, error);
    }
    takt_status status = takt_pool_hash(pool, self->night, &self->scratch, error);
    for (uint64_t i = 0; status == TAKT_OK && i < pool->examples.count; i++) {
        add_unless_repeated(draw, pool->items[i]);
    }
    return status;
}

static bool falls_out(const selection *self, takt_keyed item)
{
    const takt_tune_settings *settings = &self->night->settings;
    return settings->held_out.count == 0 &&
           ldexp((double)(self->log.prompts[item.index] >> 11), -53) < settings->held_out_share;
}

/* Puts each of the log's examples on its side, among the new or the old. When the share changes,
 * one that was trained on never judges, and one that only judged is new to training. */
static takt_status divide(selection *self, takt_error *error)
{
    const takt_pool *log = &self->log;
    takt_tune_result *result = &self->night->result;
    self->is_had = TAKT_SCRATCH(&self->scratch, bool, log->examples.count);
    bool has_room = self->is_had != NULL;
    for (unsigned kind = FRESH; kind <= OLD; kind++) {
        has_room &= open_draw(self, &self->trained[kind], log);
        has_room &= open_draw(self, &self->judged[kind], log);
    }
    if (!has_room) {
        return takt_scratch_exhausted(&self->scratch, error);
    }
    uint64_t next = 0;
    for (uint64_t i = 0; i < log->examples.count; i++) {
        takt_keyed item = log->items[i];
        while (next < self->seen_count && self->seen[next] >> 1 < item.key >> 1) {
            next++;
        }
        bool is_seen = next < self->seen_count && self->seen[next] >> 1 == item.key >> 1;
        bool is_learnt = is_seen && !(self->seen[next] & ONLY_HELD_OUT);
        bool is_held_out = !is_learnt && falls_out(self, item);
        bool is_old = is_held_out ? is_seen : is_learnt;
        add_unless_repeated(&(is_held_out ? self->judged : self->trained)[is_old ? OLD : FRESH],
                            item);
        self->is_had[item.index] = is_held_out;
        result->new_examples += !is_old;
        result->held_out_examples += is_held_out;
    }
    self->trained[FRESH].is_written = self->is_had;
    return TAKT_OK;
}

/* As when one pattern takes in the file of another flag. Both are in the order of their hashes. */
static void note_overlap(const selection *self, const takt_draw *judged, const takt_pool *trained)
{
    uint64_t count = 0;
    for (uint64_t i = 0, next = 0; i < trained->examples.count && next < judged->count;) {
        count += trained->items[i].key == judged->items[next].key;
        ++*(trained->items[i].key < judged->items[next].key ? &i : &next);
    }
    if (count > 0) {
        takt_log_format(&self->night->settings.config.log, TAKT_LOG_NOTICE,
                        "%" PRIu64 " of the %" PRIu64 " examples of %s are in %s too, so the "
                        "verdict rewards learning them by heart; keep the two apart",
                        count, judged->count, judged->pool->examples.name, trained->examples.name);
    }
}

static takt_status read_site(selection *self, takt_error *error)
{
    takt_night *night = self->night;
    takt_status status = takt_pool_read_log(&self->log, night, self->scratch, error);
    night->result.examples = self->log.examples.count;
    night->result.skipped_examples = self->log.examples.skipped_count;
    night->has_prepared |= self->log.examples.new_count > 0;
    takt_night_release(&night->scratch);
    void *seen = NULL;
    status = status == TAKT_OK ? takt_pool_hash(&self->log, night, &self->scratch, error) : status;
    if (status == TAKT_OK) {
        status = fetch_served(self, TAKT_SEEN_NAME, &seen, &self->seen_count, error);
    }
    self->seen = seen;
    self->seen_count /= sizeof *self->seen;
    status = status == TAKT_OK ? divide(self, error) : status;
    if (status != TAKT_OK || night->settings.held_out.count == 0) {
        return status;
    }
    status = takt_pool_read_files(&self->held_out, night, "--eval-data", night->settings.held_out,
                                  night->settings.learn, self->scratch, error);
    night->result.held_out_examples = self->held_out.examples.count;
    if (status == TAKT_OK) {
        status = draw_all(self, &self->judged[FRESH], &self->held_out, error);
        note_overlap(self, &self->judged[FRESH], &self->log);
    }
    return status;
}

/* --learn is for the site's examples. The guard would otherwise measure a question's header. */
static takt_status read_other(selection *self, bool guards, takt_error *error)
{
    const takt_night *night = self->night;
    takt_pool *pool = guards ? &self->guard : &self->general;
    const char *flag = guards ? "--guard" : "--general";
    takt_tune_files files = guards ? night->settings.guard : night->settings.general;
    size_t bytes = 0;
    const char *text = guards ? takt_night_guard_text(&bytes) : takt_night_general_text(&bytes);
    takt_status status =
        files.count > 0 ? takt_pool_read_files(pool, night, flag, files, TAKT_LEARN_ASSISTANT,
                                               self->scratch, error)
                        : takt_pool_read_text(pool, night, flag, text, bytes, self->scratch, error);
    return status == TAKT_OK
               ? draw_all(self, &(guards ? self->judged : self->trained)[OTHER], pool, error)
               : status;
}

static takt_night_stock stock_of(const selection *self)
{
    return (takt_night_stock){
        .fresh = self->trained[FRESH].count,
        .old = self->trained[OLD].count,
        .general = self->trained[OTHER].count,
        .fresh_held_out = self->judged[FRESH].count,
        .old_held_out = self->judged[OLD].count,
        .guard = self->judged[OTHER].count,
        .fresh_lines = self->night->result.new_examples,
    };
}

static takt_status end_without_work(selection *self, takt_tune_reason reason)
{
    self->night->result.reason = reason;
    return TAKT_END;
}

/* What is drawn depends on the examples and the seed, and not on their files or their order. The
 * trials are those of the lowest hashes, so they stay from night to night. */
static void take_dose(selection *self)
{
    takt_night *night = self->night;
    takt_night_stock stock = stock_of(self);
    takt_night_dose dose = takt_night_choose_dose(&night->settings, &stock);
    const uint64_t trained[] = {dose.taken.fresh, dose.taken.old, dose.taken.general};
    const uint64_t judged[] = {dose.taken.fresh_held_out, dose.taken.old_held_out,
                               dose.taken.guard};
    uint64_t key = night->settings.config.recipe.seed;
    for (uint64_t i = 0; i < stock.fresh; i++) {
        key = takt_mix_at(key, self->trained[FRESH].items[i].key);
    }
    for (unsigned kind = 0; kind < TAKT_DRAW_KINDS; kind++) {
        takt_draw *draw = &self->trained[kind];
        bool keeps_order = kind == FRESH && night->settings.keeps_order;
        for (takt_keyed *item = draw->items; draw->count && item < draw->items + draw->count;
             item++) {
            item->key = keeps_order ? item->index : takt_mix_at(key, item->key);
        }
        if (draw->count > 0) {
            takt_sort(draw->items, draw->pool->spare, draw->count);
        }
        draw->taken = trained[kind];
        self->judged[kind].taken = judged[kind];
    }
    self->trained[OTHER].marks = TAKT_TOKEN_ANCHORED;
    self->epoch_steps = dose.epoch_steps;
    night->work.epochs = dose.epochs;
}

static takt_status choose_length(selection *self, takt_config *config, takt_error *error)
{
    takt_night *night = self->night;
    const takt_llama_shape *shape = &night->shape;
    takt_arena scratch = self->scratch;
    takt_status status = takt_mix_training(night, self->trained, UINT32_MAX, scratch, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_dataset *dataset = TAKT_SCRATCH(&scratch, takt_dataset, 1);
    void *memory = TAKT_SCRATCH(&scratch, char, TAKT_ROWS_SCRATCH_BYTES);
    if (!dataset || !memory) {
        return takt_scratch_exhausted(&scratch, error);
    }
    dataset->training = (takt_dataset_part){.has_examples = true, .examples = night->training};
    uint32_t window = shape->sliding_window > 0 ? shape->sliding_window : UINT32_MAX;
    window = night->most_length > 0 ? takt_min32(window, night->most_length) : window;
    return takt_batch_choose_length(dataset, takt_min32(window, shape->max_positions), config,
                                    memory, TAKT_ROWS_SCRATCH_BYTES, error);
}

static uint64_t written_count(const takt_draw *draw)
{
    return takt_min(draw->taken, draw->count) - draw->dropped_count;
}

static takt_status write_training(selection *self, takt_error *error)
{
    takt_night *night = self->night;
    takt_config config = night->settings.config;
    takt_status status = config.sequence_length ? TAKT_OK : choose_length(self, &config, error);
    if (status == TAKT_OK) {
        status =
            takt_mix_training(night, self->trained, config.sequence_length, self->scratch, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    const takt_draw *fresh = &self->trained[FRESH];
    if (fresh->cut_count + fresh->dropped_count > 0) {
        takt_log_format(&config.log, TAKT_LOG_NOTICE,
                        "rows of %u tokens cut %" PRIu64 " new examples at the end of a turn, and "
                        "skip %" PRIu64 "; a larger --seq holds more",
                        config.sequence_length, fresh->cut_count, fresh->dropped_count);
    }
    night->result.skipped_examples += fresh->dropped_count;
    if (written_count(fresh) == 0) {
        return end_without_work(self,
                                night->served.number ? TAKT_TUNE_NOTHING_NEW : TAKT_TUNE_TOO_FEW);
    }
    night->result.trained_new = written_count(fresh);
    night->result.trained_old = written_count(&self->trained[OLD]);
    night->result.trained_general = written_count(&self->trained[OTHER]);
    takt_batch_choose(&night->training, self->epoch_steps, &config);
    night->work.sequence_length = config.sequence_length;
    night->work.microbatch_size = config.microbatch_size;
    night->work.microbatch_count = config.microbatch_count;
    return TAKT_OK;
}

static takt_status recall_baseline(selection *self, takt_error *error)
{
    takt_work *work = &self->night->work;
    void *stored = NULL;
    uint64_t bytes = 0;
    takt_status status = fetch_served(self, TAKT_BASELINE_NAME, &stored, &bytes, error);
    const takt_baseline *known = stored;
    for (uint64_t i = 0; status == TAKT_OK && i < bytes / sizeof *known; i++) {
        for (takt_trial *trial = work->trials; trial < work->trials + work->trial_count; trial++) {
            if (trial->kind == TAKT_TRIAL_GUARD && trial->hash == known[i].hash) {
                trial->frozen = known[i].loss;
            }
        }
    }
    return status;
}

/* Hashes stay when their logs go, so that a log which comes back is not new. */
static takt_status write_seen(selection *self, takt_error *error)
{
    const takt_pool *log = &self->log;
    uint64_t *all = TAKT_SCRATCH(&self->scratch, uint64_t, self->seen_count + log->examples.count);
    if (!all) {
        return takt_scratch_exhausted(&self->scratch, error);
    }
    uint64_t count = 0;
    for (uint64_t i = 0, old = 0; i < log->examples.count || old < self->seen_count;) {
        bool has_ended = i == log->examples.count;
        uint64_t own =
            has_ended ? 0 : (log->items[i].key & ~ONLY_HELD_OUT) | falls_out(self, log->items[i]);
        bool takes_old = has_ended || (old < self->seen_count && self->seen[old] < own);
        uint64_t hash = takes_old ? self->seen[old] : own;
        if ((takes_old || self->is_had[log->items[i].index]) &&
            (count == 0 || all[count - 1] >> 1 != hash >> 1)) {
            all[count++] = hash;
        }
        ++*(takes_old ? &old : &i);
    }
    return takt_folder_store(&self->night->run, TAKT_NEXT_SEEN_NAME, all, count * sizeof *all,
                             error);
}

static takt_status select_all(selection *self, takt_error *error)
{
    takt_night *night = self->night;
    takt_status status = read_site(self, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_night_stock stock = stock_of(self);
    if (stock.fresh == 0 && night->served.number > 0) {
        return end_without_work(self, TAKT_TUNE_NOTHING_NEW);
    }
    if (stock.fresh == 0 || !takt_night_has_enough(&stock)) {
        return end_without_work(self, TAKT_TUNE_TOO_FEW);
    }
    status = night->settings.general_share != 0 ? read_other(self, false, error) : TAKT_OK;
    status = status == TAKT_OK ? read_other(self, true, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    note_overlap(self, &self->judged[OTHER], &self->log);
    note_overlap(self, &self->judged[OTHER], &self->general);
    take_dose(self);
    status = write_training(self, error);
    if (status == TAKT_OK) {
        status = takt_mix_judged(night, self->judged, self->scratch, error);
    }
    status = status == TAKT_OK ? recall_baseline(self, error) : status;
    return status == TAKT_OK ? write_seen(self, error) : status;
}

takt_status takt_night_select(takt_night *night, takt_error *error)
{
    selection self = {.night = night, .scratch = takt_night_scratch(night)};
    takt_pool *pools[] = {&self.log, &self.held_out, &self.general, &self.guard};
    for (size_t i = 0; i < TAKT_COUNT_OF(pools); i++) {
        *pools[i] = takt_pool_closed();
    }
    takt_status status = select_all(&self, error);
    for (size_t i = 0; i < TAKT_COUNT_OF(pools); i++) {
        takt_examples_close(&pools[i]->examples);
    }
    takt_night_release(&night->scratch);
    if (status == TAKT_NO_SPACE) {
        takt_error_prefix(error, "%s is too little to prepare the data in; raise --total-memory: ",
                          takt_words_bytes(self.scratch.capacity).text);
    }
    return status;
}
