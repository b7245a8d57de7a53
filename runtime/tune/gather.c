#include "runtime/tune/gather.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arena/mix.h"
#include "io/disk/checksum.h"
#include "io/examples/prepared.h"
#include "io/tensors/model_folder.h"
#include "runtime/model/settings.h"
#include "runtime/model/targets.h"
#include "runtime/tune/plan.h"
#include "runtime/tune/select.h"

enum {
    SHORTEST_FITTED_LENGTH = 512
};

static uint64_t mix_text(uint64_t key, const char *text)
{
    return takt_mix_text(takt_mix(key), text ? text : "");
}

/* Files are left out: a shell gives other names as the logs grow, and the work has its tokens. */
static uint64_t hash_settings(const takt_tune_settings *settings)
{
    const takt_config *config = &settings->config;
    const double numbers[] = {
        settings->held_out_share,
        settings->general_share,
        settings->old_share,
        settings->epochs,
        settings->keeps_order,
        settings->learn,
        settings->held_out.count > 0,
        settings->general.count > 0,
        settings->guard.count > 0,
        (double)config->last_step,
        (double)config->more_steps,
        config->max_skipped_steps,
        config->lora.rank,
        config->lora.alpha,
        config->lora.is_rslora,
    };
    uint64_t hash = mix_text(takt_checksum_of(numbers, sizeof numbers), config->lora.targets);
    hash = mix_text(mix_text(hash, settings->adapter), settings->chat_template);
    takt_setting recipe[TAKT_LISTED_SETTINGS];
    for (uint32_t i = takt_settings_list(config, TAKT_USE_RECIPE, recipe); i-- > 0;) {
        hash = mix_text(hash, recipe[i].value);
    }
    for (uint32_t i = 0; i < config->model.setting_count; i++) {
        hash = mix_text(hash, config->model.settings[i].value);
    }
    return hash;
}

static takt_status open_tokens(takt_examples *examples, const takt_folder *file, uint64_t checksum,
                               takt_error *error)
{
    *examples = (takt_examples){.name = file->path,
                                .filesystem = file->filesystem,
                                .file = takt_fs_open(file->filesystem, file->path, 0)};
    takt_prepared_header header;
    takt_status status = examples->file < 0
                             ? takt_fs_fail(error, examples->file, "open", file->path)
                             : takt_prepared_check(examples, &header, error);
    if (status == TAKT_INVALID || (status == TAKT_OK && examples->checksum != checksum)) {
        return takt_fail(error, TAKT_DAMAGED, "%s is missing or damaged", file->path);
    }
    return status;
}

static bool note_checkpoint(void *context, const char *name)
{
    *(bool *)context |= strncmp(name, "step-", strlen("step-")) == 0;
    return true;
}

takt_status takt_night_take_up(takt_night *night, bool may_stop, takt_error *error)
{
    const takt_work *work = &night->work;
    takt_status status =
        open_tokens(&night->judged, &night->judged_file, work->judged_checksum, error);
    if (status == TAKT_OK && !takt_work_is_judged(work) &&
        !(may_stop && takt_night_stops(night, 0))) {
        (void)takt_fs_list(night->run.filesystem, night->run.path, note_checkpoint,
                           &night->resumes);
        status =
            open_tokens(&night->training, &night->training_file, work->training_checksum, error);
        status = status == TAKT_OK ? takt_night_plan(night, false, error) : status;
    }
    night->has_work = status == TAKT_OK;
    return status;
}

/* Null if the work can go on. */
static const char *obstacle_to(const takt_night *night, const takt_work *work)
{
    const takt_config *config = &night->settings.config;
    if (work->version.model != night->model) {
        return "is for another model";
    }
    if (work->version.parent != night->served.number &&
        work->version.number != night->served.number) {
        return "began from another version";
    }
    bool divides = work->microbatch_count % takt_max32(config->dp, 1) == 0 &&
                   work->sequence_length % takt_max32(config->sp, 1) == 0;
    return divides && work->settings == hash_settings(&night->settings) ? NULL
                                                                        : "has other settings";
}

/* TAKT_END if there is none to go on with. */
static takt_status resume(takt_night *night, takt_error *error)
{
    const takt_log *log = &night->settings.config.log;
    takt_status status = takt_night_read_work(night, error);
    if (status == TAKT_OK && night->work.is_ended) {
        return TAKT_END;
    }
    const char *obstacle = status == TAKT_OK ? obstacle_to(night, &night->work) : NULL;
    if (status == TAKT_OK && !obstacle) {
        takt_log_format(log, TAKT_LOG_INFO, "going on with the work in %s", night->run.path);
        night->found_headway = takt_work_headway(&night->work);
        status = takt_night_take_up(night, true, error);
    }
    if (!obstacle && status != TAKT_DAMAGED) {
        return status;
    }
    takt_log_format(log, TAKT_LOG_NOTICE, "%s%s; it starts anew",
                    obstacle ? "the unfinished night " : "", obstacle ? obstacle : error->message);
    takt_night_close_data(night);
    night->work.is_ended = false;
    return TAKT_END;
}

/* A version goes on with the adapters that it has. A flag that says otherwise about anything but
 * their rank is refused by the load. */
static takt_status choose_lora(takt_night *night, takt_lora_record *record, takt_error *error)
{
    const takt_tune_settings *settings = &night->settings;
    takt_lora lora = settings->config.lora;
    takt_lora_record origin = night->served.lora;
    if (night->served.number == 0 && settings->adapter &&
        takt_lora_read(settings->adapter, true, night->scratch.base, night->scratch.capacity,
                       &origin, error) != TAKT_OK) {
        return error->status;
    }
    if (night->served.number > 0 && lora.rank > 0 && lora.rank != origin.rank) {
        return takt_fail(error, TAKT_INVALID,
                         "--lora is %u, and the version being served has rank %u; leave the flag "
                         "out, or start afresh after --roll-back-to 0",
                         lora.rank, origin.rank);
    }
    if (origin.rank > 0) {
        lora.rank = lora.rank ? lora.rank : origin.rank;
        lora.alpha = lora.alpha != 0 ? lora.alpha : origin.alpha;
        lora.targets = lora.targets ? lora.targets : origin.targets;
        lora.is_rslora |= origin.is_rslora;
    } else {
        takt_night_complete_lora(&lora);
    }
    takt_targets targets = {.lora = lora};
    if (night->shape.tied &&
        takt_targets_take(&targets, takt_lora_module_of(TAKT_HEAD_NAME), true)) {
        return takt_fail(error, TAKT_INVALID,
                         "llama.cpp cannot serve an adapter on lm_head, which %s ties to its "
                         "embedding; give --lora-targets or an --adapter without it",
                         settings->model);
    }
    record->rank = lora.rank;
    record->alpha = lora.alpha;
    record->is_rslora = lora.is_rslora;
    if (snprintf(record->targets, sizeof record->targets, "%s", lora.targets ? lora.targets : "") >=
        TAKT_LORA_TARGETS_BYTES) {
        return takt_fail(error, TAKT_INVALID, "--lora-targets is too long; give fewer names");
    }
    return TAKT_OK;
}

static takt_status describe_work(takt_night *night, takt_error *error)
{
    takt_work *work = memset(&night->work, 0, sizeof night->work);
    takt_status status = choose_lora(night, &work->version.lora, error);
    if (status == TAKT_OK) {
        status = takt_versions_last(&night->out, UINT64_MAX, &work->version.number, error);
    }
    status = status == TAKT_OK ? takt_night_select(night, error) : status;
    work->version.number++;
    work->version.parent = night->served.number;
    work->version.model = night->model;
    work->settings = hash_settings(&night->settings);
    work->training_checksum = night->training.checksum;
    work->judged_checksum = night->judged.checksum;
    work->result = night->result;
    const uint64_t parts[] = {work->version.number, work->version.parent,    night->model,
                              work->settings,       work->training_checksum, work->judged_checksum};
    work->identity = takt_checksum_of(parts, sizeof parts) | 1;
    return status;
}

static takt_status store_work(takt_night *night, takt_error *error)
{
    takt_status status = takt_night_drop_work(night, error);
    if (status == TAKT_OK) {
        status = takt_folder_rename(&night->run, TAKT_NEXT_SEEN_NAME, TAKT_SEEN_NAME, error);
    }
    if (status == TAKT_OK) {
        status = takt_examples_save(&night->training, night->training_file.path, error);
    }
    if (status == TAKT_OK) {
        status = takt_examples_save(&night->judged, night->judged_file.path, error);
    }
    status = status == TAKT_OK ? takt_night_save_work(night, error) : status;
    night->has_work = night->has_prepared = status == TAKT_OK;
    return status;
}

/* `ended` is the identity of the last work, if that has had its verdict. */
static takt_status begin(takt_night *night, uint64_t ended, takt_error *error)
{
    const takt_work *work = &night->work;
    const takt_tune_result *counts = &night->result;
    const takt_log *log = &night->settings.config.log;
    takt_status status = describe_work(night, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (work->identity == ended) {
        takt_log_format(log, TAKT_LOG_INFO,
                        "the last night had these examples and settings, so its verdict stands");
        night->has_work = true;
        return takt_night_read_work(night, error);
    }
    status = takt_night_stops(night, 0) ? TAKT_STOPPED : takt_night_plan(night, true, error);
    status = status == TAKT_OK ? store_work(night, error) : status;
    if (status == TAKT_OK) {
        takt_log_format(log, TAKT_LOG_INFO,
                        "%" PRIu64 " steps on %" PRIu64 " new, %" PRIu64 " old and %" PRIu64
                        " general examples, in rows of %u",
                        work->result.last_step, counts->trained_new, counts->trained_old,
                        counts->trained_general, work->sequence_length);
    }
    return status;
}

/* A few long conversations must not make every night from now on too large for its memory. */
static takt_status begin_to_fit(takt_night *night, takt_error *error)
{
    const takt_work *work = &night->work;
    const takt_config *given = &night->settings.config;
    const uint64_t ended = work->is_ended ? work->identity : 0;
    const takt_tune_result blank = night->result;
    takt_status status = begin(night, ended, error);
    while (status == TAKT_NO_SPACE && given->sequence_length == 0 && !night->plan &&
           work->sequence_length > SHORTEST_FITTED_LENGTH) {
        takt_log_format(&given->log, TAKT_LOG_NOTICE,
                        "rows of %u tokens do not fit the memory, so shorter ones are tried",
                        work->sequence_length);
        const takt_error too_large = *error;
        night->most_length = takt_max32(work->sequence_length / 2, SHORTEST_FITTED_LENGTH);
        night->result = blank;
        takt_night_close_data(night);
        status = begin(night, ended, error);
        if (status == TAKT_END) {
            *error = too_large;
            return TAKT_NO_SPACE;
        }
    }
    return status;
}

takt_status takt_tune_gather(takt_night *night, takt_error *error)
{
    if (night->settings.data.count == 0) {
        return takt_fail(error, TAKT_INVALID, "--data is missing; give the site's conversations");
    }
    if (night->served_problem.status != TAKT_OK) {
        *error = night->served_problem;
        if (error->status == TAKT_DAMAGED) {
            takt_error_append(error,
                              "; remove " TAKT_CURRENT_NAME " from %s, and serve a version with "
                              "--roll-back-to",
                              night->out.path);
        }
        return error->status;
    }
    if (night->model == 0) {
        return TAKT_OK; /* it was stopped while it read the model */
    }
    takt_status status = resume(night, error);
    status = status == TAKT_END ? begin_to_fit(night, error) : status;
    night->plan = status == TAKT_OK ? night->plan : NULL;
    return status == TAKT_END || status == TAKT_STOPPED ? TAKT_OK : status;
}
