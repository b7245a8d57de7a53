/* A night's settings, folders and model. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "board/thread.h"
#include "io/checkpoint/identity.h"
#include "io/tensors/model_folder.h"
#include "runtime/tune/gather.h"

enum {
    LONGEST_FOLDER = 3000, /* leaves room in a path for any names below it */
    TIMEOUT_MS = 600000,   /* a night that yields may wait long for a healthy disk */
    LOWEST_NICE = 19,
    IOPRIO_THREAD = 1,
    IOPRIO_IDLE = 3 << 13
};

takt_tune_settings takt_tune_default(void)
{
    takt_tune_settings settings = {
        .general_share = TAKT_TUNE_AUTO,
        .old_share = TAKT_TUNE_AUTO,
        .broken_share = 0.1,
        .version_count = 3,
        .config = takt_config_default(),
    };
    takt_config *config = &settings.config;
    config->sequence_length = config->microbatch_size = config->microbatch_count = 0;
    config->timeout_ms = TIMEOUT_MS;
    config->recipe.decay_steps = TAKT_DECAY_TO_END;
    takt_night_defaults(&settings);
    return settings;
}

static takt_status check_settings(const takt_tune_settings *settings, takt_error *error)
{
    const char *run = settings->config.checkpoint_folder;
    const char *events = settings->config.tensorboard_folder;
    if (!settings->model) {
        return takt_fail(error, TAKT_INVALID, "--model is missing; give the model that is served");
    }
    if (!settings->folder || !*settings->folder) {
        return takt_fail(error, TAKT_INVALID, "--out is missing; give a folder for the versions");
    }
    if (strlen(settings->folder) > LONGEST_FOLDER || (run && strlen(run) > LONGEST_FOLDER) ||
        (events && strlen(events) > LONGEST_FOLDER)) {
        return takt_fail(error, TAKT_INVALID,
                         "--out, --checkpoint-dir and --tensorboard may have %d characters; give a "
                         "shorter path",
                         LONGEST_FOLDER);
    }
    if (!(settings->held_out_share > 0 && settings->held_out_share < 1)) {
        return takt_fail(error, TAKT_INVALID, "--hold-out is a share; give one between 0 and 1");
    }
    if (!(settings->broken_share >= 0 && settings->broken_share <= 1)) {
        return takt_fail(error, TAKT_INVALID, "--max-broken is a share; give one from 0 to 1");
    }
    if (!(settings->general_share <= 100 && settings->old_share <= 100)) {
        return takt_fail(error, TAKT_INVALID, "--mix and --replay are ratios; give 100 at most");
    }
    return settings->version_count > 0
               ? TAKT_OK
               : takt_fail(error, TAKT_INVALID, "--keep-versions is 0; give 1 or more");
}

static takt_status lay_out(takt_night **night, const takt_tune_settings *settings, void *memory,
                           size_t bytes, takt_error *error)
{
    *night = NULL;
    takt_status status = check_settings(settings, error);
    if (status != TAKT_OK) {
        return status;
    }
    uint64_t own_bytes = takt_round_up(sizeof **night, TAKT_ARENA_ALIGNMENT);
    if (!memory || (uintptr_t)memory % TAKT_ARENA_ALIGNMENT != 0 || bytes <= own_bytes) {
        return takt_fail(error, TAKT_NO_SPACE,
                         "a night needs memory that starts at a multiple of %d, and some "
                         "megabytes of it; give more",
                         TAKT_ARENA_ALIGNMENT);
    }
    takt_night *self = *night = memset(memory, 0, sizeof *self);
    self->began_ns = takt_clock_ns();
    self->settings = *settings;
    self->scratch = takt_arena_over((char *)memory + own_bytes, bytes - own_bytes);
    self->locks[0] = self->locks[1] = self->training.file = self->judged.file = -1;
    self->out.filesystem = settings->config.filesystem;
    memcpy(self->out.path, settings->folder, strlen(settings->folder));
    self->run = takt_folder_in(&self->out, "run");
    const char *run = settings->config.checkpoint_folder;
    if (run) {
        memcpy(self->run.path, run, strlen(run) + 1);
    }
    self->training_file = takt_folder_in(&self->run, TAKT_TRAINING_TOKENS_NAME);
    self->judged_file = takt_folder_in(&self->run, TAKT_JUDGED_TOKENS_NAME);
    takt_tune_result *result = &self->result;
    result->reason = TAKT_TUNE_STOPPED;
    result->loss_before = result->loss_after = NAN;
    result->guard_frozen = result->guard_before = result->guard_after = result->guard_limit = NAN;
    if (!settings->keeps_priority) {
        (void)setpriority(PRIO_PROCESS, 0, LOWEST_NICE);
        (void)syscall(SYS_ioprio_set, IOPRIO_THREAD, 0, IOPRIO_IDLE);
    }
    return TAKT_OK;
}

static takt_status claim_folders(takt_night *night, takt_error *error)
{
    static const char names[][12] = {TAKT_CURRENT_NAME, TAKT_VERSIONS_NAME, "report.html"};
    const char *const own[] = {names[0], names[1], names[2], NULL};
    takt_status status = takt_folder_claim(&night->out, own, &night->locks[0], error);
    status = status == TAKT_OK ? takt_versions_open(&night->out, error) : status;
    /* Its second lock would otherwise look like another night's. */
    if (status == TAKT_OK && takt_folder_has(&night->run, TAKT_VERSIONS_NAME)) {
        return takt_fail(error, TAKT_INVALID,
                         "--checkpoint-dir %s holds a night's versions; choose another folder",
                         night->run.path);
    }
    return status == TAKT_OK ? takt_folder_claim(&night->run, NULL, &night->locks[1], error)
                             : status;
}

static takt_status pulse(void *context, takt_error *error)
{
    return error->status = takt_night_pulse(context, "reading the model", 0, 1);
}

static takt_status identify(takt_night *night, takt_source *model, takt_arena scratch,
                            takt_error *error)
{
    takt_base_model base = {0};
    takt_error ignored;
    (void)takt_folder_fetch_record(&night->run, TAKT_MODEL_STAMP_NAME, scratch, &base, sizeof base,
                                   &ignored);
    uint64_t stamp = base.stamp;
    takt_status status = takt_identity_update(&base, model, scratch, pulse, night, error);
    night->model = status == TAKT_OK ? base.identity : 0;
    night->has_prepared = status == TAKT_OK && base.stamp != stamp;
    return night->has_prepared
               ? takt_folder_store(&night->run, TAKT_MODEL_STAMP_NAME, &base, sizeof base, error)
               : status;
}

static takt_status withdraw(takt_night *night, takt_error *error)
{
    takt_log_format(&night->settings.config.log, TAKT_LOG_NOTICE,
                    "%s is not the model that version %" PRIu64 " was trained on, so that is no "
                    "longer served, and training starts afresh on all the data",
                    night->settings.model, night->served.number);
    night->served = (takt_version){0};
    night->result.withdrawn = true;
    return takt_version_serve(&night->out, 0, error);
}

static takt_status read_shape(takt_night *night, takt_error *error)
{
    takt_status status = takt_llama_shape_read(night->settings.model, night->scratch.base,
                                               night->scratch.capacity, &night->shape, error);
    return status == TAKT_OK ? takt_llama_model(&night->settings.config.model, &night->llama,
                                                &night->shape, error)
                             : status;
}

/* The old adapter goes before the shape is read, since that may refuse the new model. */
takt_status takt_tune_open(takt_night **night, const takt_tune_settings *settings, void *memory,
                           size_t bytes, takt_error *error)
{
    takt_status status = lay_out(night, settings, memory, bytes, error);
    takt_night *self = *night;
    if (!self) {
        return status;
    }
    takt_arena scratch = self->scratch;
    takt_source *model = NULL;
    status = takt_source_open_model(&model, NULL, settings->model, &scratch, error);
    status = status == TAKT_OK ? claim_folders(self, error) : status;
    if (status == TAKT_OK) {
        self->served_problem.status =
            takt_version_read_served(&self->out, scratch, &self->served, &self->served_problem);
        status = identify(self, model, scratch, error);
    }
    takt_source_close(model);
    if (status == TAKT_OK && self->served.number > 0 && self->served.model != self->model) {
        status = withdraw(self, error);
    }
    return status == TAKT_OK ? read_shape(self, error) : status == TAKT_STOPPED ? TAKT_OK : status;
}

takt_status takt_tune_follow(takt_night **night, const takt_tune_settings *settings, void *memory,
                             size_t bytes, takt_error *error)
{
    takt_status status = lay_out(night, settings, memory, bytes, error);
    status = status == TAKT_OK ? read_shape(*night, error) : status;
    status = status == TAKT_OK ? takt_night_read_work(*night, error) : status;
    if (status == TAKT_END) {
        return takt_fail(error, TAKT_INVALID,
                         "this rank finds no work in %s; give all ranks one folder that they share",
                         (*night)->run.path);
    }
    return status == TAKT_OK ? takt_night_take_up(*night, false, error) : status;
}

void takt_tune_close(takt_night *night)
{
    if (!night) {
        return;
    }
    takt_night_close_data(night);
    for (size_t i = 0; i < TAKT_COUNT_OF(night->locks); i++) {
        if (night->locks[i] >= 0) {
            (void)takt_fs_close(night->out.filesystem, night->locks[i]);
        }
        night->locks[i] = -1;
    }
}

takt_status takt_tune(const takt_tune_settings *settings, void *memory, size_t bytes,
                      takt_tune_result *result, takt_error *error)
{
    const takt_config *config = &settings->config;
    if (config->dp > 1 || config->pp > 1 || config->sp > 1 || config->tp > 1) {
        return takt_fail(error, TAKT_INVALID,
                         "takt_tune runs one rank; for several, call takt_tune_work on each");
    }
    takt_night *night = NULL;
    takt_status status = takt_tune_open(&night, settings, memory, bytes, error);
    status = status == TAKT_OK ? takt_tune_gather(night, error) : status;
    if (status == TAKT_OK && takt_tune_plan(night)) {
        takt_place place = takt_tune_place(night, 0);
        status = takt_tune_work(night, &place, error);
    }
    status = status == TAKT_OK ? takt_tune_conclude(night, result, error) : status;
    takt_tune_close(night);
    return status;
}
