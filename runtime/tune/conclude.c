/* Acting on a night's verdict, and going back. Each step here can be taken twice. */
#include <inttypes.h>

#include "board/thread.h"
#include "runtime/tune/night.h"
#include "runtime/tune/record.h"
#include "takt_checkpoint.h"

static takt_status export_adapter(const takt_night *night, const char *to,
                                  takt_export_format format, takt_error *error)
{
    const takt_config *config = &night->settings.config;
    takt_export_settings settings = {
        .has_step = true,
        .step = night->work.result.steps,
        .model_folder = night->settings.model,
        .format = format,
        .filesystem = config->filesystem,
    };
    if (config->progress.report) {
        config->progress.report(config->progress.context, "exporting", format == TAKT_EXPORT_GGUF,
                                2);
    }
    return takt_checkpoint_export(night->run.path, to, &settings, night->scratch.base,
                                  night->scratch.capacity, NULL, error);
}

/* What the next night needs to know of this version. */
static takt_status hand_on(const takt_night *night, const takt_folder *draft, takt_error *error)
{
    const takt_work *work = &night->work;
    takt_arena scratch = night->scratch;
    takt_baseline *baseline = TAKT_SCRATCH(&scratch, takt_baseline, work->trial_count);
    if (!baseline) {
        return takt_scratch_exhausted(&scratch, error);
    }
    uint64_t count = 0;
    for (const takt_trial *trial = work->trials; trial < work->trials + work->trial_count;
         trial++) {
        if (trial->kind == TAKT_TRIAL_GUARD) {
            baseline[count++] = (takt_baseline){trial->hash, trial->frozen};
        }
    }
    void *seen = NULL;
    uint64_t bytes = 0;
    takt_status status =
        takt_folder_fetch(&night->run, TAKT_SEEN_NAME, &scratch, &seen, &bytes, error);
    if (status == TAKT_END) {
        return takt_fail(error, TAKT_DAMAGED, "%s lacks " TAKT_SEEN_NAME, night->run.path);
    }
    status =
        status == TAKT_OK ? takt_folder_store(draft, TAKT_SEEN_NAME, seen, bytes, error) : status;
    return status == TAKT_OK ? takt_folder_store(draft, TAKT_BASELINE_NAME, baseline,
                                                 count * sizeof *baseline, error)
                             : status;
}

static takt_status write_version(const takt_night *night, const takt_night_record *record,
                                 takt_error *error)
{
    const takt_version *version = &night->work.version;
    takt_folder draft;
    takt_status status = takt_version_begin(&night->out, version->number, &draft, error);
    if (status == TAKT_OK) {
        status = export_adapter(night, draft.path, TAKT_EXPORT_SAFETENSORS, error);
    }
    if (status == TAKT_OK) {
        status = export_adapter(night, takt_folder_in(&draft, "adapter.gguf").path,
                                TAKT_EXPORT_GGUF, error);
    }
    status = status == TAKT_OK ? hand_on(night, &draft, error) : status;
    /* The same work would fail here every night. */
    if (status == TAKT_DAMAGED || status == TAKT_INVALID) {
        takt_error ignored;
        (void)takt_folder_remove(&night->run, TAKT_WORK_NAME, &ignored);
        takt_error_append(error, "; the next night starts anew");
    }
    if (status == TAKT_OK) {
        status = takt_record_version(record, draft.path, night->scratch, error);
    }
    return status == TAKT_OK ? takt_version_commit(&night->out, version, error) : status;
}

static takt_status promote(takt_night *night, const takt_night_record *record, takt_error *error)
{
    const takt_version *version = &night->work.version;
    takt_version written;
    takt_status status =
        takt_version_read(&night->out, version->number, night->scratch, &written, error);
    status = status == TAKT_END ? write_version(night, record, error) : status;
    status = status == TAKT_OK ? takt_version_serve(&night->out, version->number, error) : status;
    if (status == TAKT_OK) {
        night->served = *version;
    }
    return status;
}

/* A verdict that stands has tonight's counts. */
static takt_tune_result result_of(const takt_night *night)
{
    const takt_work *work = &night->work;
    takt_tune_result result = night->has_work ? work->result : night->result;
    if (night->has_work && work->is_ended) {
        result.examples = night->result.examples;
        result.new_examples = night->result.new_examples;
        result.held_out_examples = night->result.held_out_examples;
        result.skipped_examples = night->result.skipped_examples;
    }
    bool has_time = !takt_night_is_late(night) || night->served.number == work->version.number;
    if (night->has_work && takt_work_is_judged(work)) {
        takt_night_judge(work->trials, work->trial_count, &result);
        result.reason = work->has_diverged                               ? TAKT_TUNE_NOT_BETTER
                        : result.reason == TAKT_TUNE_BETTER && !has_time ? TAKT_TUNE_STOPPED
                                                                         : result.reason;
    }
    result.promoted = result.reason == TAKT_TUNE_BETTER;
    result.withdrawn = night->result.withdrawn;
    result.version = result.promoted ? work->version.number : night->served.number;
    result.seconds = (double)(takt_clock_ns() - night->began_ns) / 1e9;
    return result;
}

/* Every later night would end as this one does. */
static void note_standstill(const takt_night *night)
{
    const takt_tune_settings *settings = &night->settings;
    bool has_advanced =
        night->has_prepared ||
        (night->has_work && takt_work_headway(&night->work) != night->found_headway);
    const takt_tune_hooks *hooks = &settings->hooks;
    if (!has_advanced && !(hooks->should_stop && hooks->should_stop(hooks->context))) {
        takt_log_format(&settings->config.log, TAKT_LOG_NOTICE,
                        "--max-seconds %s ran out before this night got any further than the "
                        "last; give more than it takes to load the model and take a step",
                        takt_json_number(settings->most_ms / 1000.0).text);
    }
}

takt_status takt_tune_conclude(takt_night *night, takt_tune_result *result, takt_error *error)
{
    takt_work *work = &night->work;
    takt_status status = night->has_work ? takt_night_read_work(night, error) : TAKT_OK;
    if (status == TAKT_END) {
        return takt_fail(error, TAKT_IO, "the work in %s was removed during the night",
                         night->run.path);
    }
    if (status != TAKT_OK) {
        return status;
    }
    night->plan = NULL;
    takt_night_release(&night->scratch);
    takt_tune_result outcome = result_of(night);
    if (outcome.reason == TAKT_TUNE_STOPPED) {
        note_standstill(night);
    }
    bool has_verdict = night->has_work && outcome.reason != TAKT_TUNE_STOPPED;
    takt_night_record record = {
        .settings = &night->settings,
        .run_folder = night->run.path,
        .identity = night->has_work ? work->identity : 0,
        .result = &outcome,
        .trials = work->trials,
        .trial_count = has_verdict ? work->trial_count : 0,
        .judged = &night->judged,
    };
    status = outcome.promoted ? promote(night, &record, error) : TAKT_OK;
    if (status != TAKT_OK) {
        return status;
    }
    /* The verdict holds, and the caller must learn of it whatever fails from here on. */
    *result = outcome;
    takt_error trouble;
    status = takt_record_night(&record, night->scratch, &trouble);
    if (has_verdict && !work->is_ended) {
        work->is_ended = true;
        if (outcome.promoted &&
            takt_versions_prune(&night->out, &night->served, night->settings.version_count,
                                &trouble) != TAKT_OK) {
            status = trouble.status;
        }
        status = takt_night_save_work(night, &trouble) == TAKT_OK ? status : trouble.status;
    }
    if (status != TAKT_OK) {
        takt_log_format(&night->settings.config.log, TAKT_LOG_NOTICE, "after the verdict: %s",
                        trouble.message);
    }
    return TAKT_OK;
}

static takt_status check_version(const takt_night *night, uint64_t number, takt_error *error)
{
    takt_version version = {0};
    takt_status status = takt_version_read(&night->out, number, night->scratch, &version, error);
    if (status == TAKT_END) {
        return takt_fail(error, TAKT_INVALID,
                         "%s keeps no version %" PRIu64 "; give --roll-back-to one that is in its "
                         "folder " TAKT_VERSIONS_NAME ", or 0 for none",
                         night->out.path, number);
    }
    if (status == TAKT_OK && version.model != night->model) {
        return takt_fail(error, TAKT_INVALID,
                         "version %" PRIu64 " was trained on another model than %s; choose another "
                         "version, or give its --model",
                         number, night->settings.model);
    }
    return status;
}

takt_status takt_tune_roll_back(takt_night *night, uint64_t version, uint64_t *served,
                                takt_error *error)
{
    if (night->model == 0) {
        return takt_fail(error, TAKT_TIMEOUT,
                         "stopped while reading the model; nothing has changed");
    }
    if (version == TAKT_TUNE_PREVIOUS && night->served.number == 0) {
        return takt_fail(error, TAKT_INVALID,
                         "%s serves no version to go back from; name one with --roll-back-to",
                         night->out.path);
    }
    uint64_t number = version == TAKT_TUNE_PREVIOUS ? night->served.parent : version;
    takt_status status = number > 0 ? check_version(night, number, error) : TAKT_OK;
    status = status == TAKT_OK ? takt_night_drop_work(night, error) : status;
    status = status == TAKT_OK ? takt_version_serve(&night->out, number, error) : status;
    if (status == TAKT_OK) {
        *served = number;
    }
    return status;
}
