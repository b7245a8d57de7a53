/* The firmware of a header with TAKT_OUT_DIR: a night of `takt tune`. */
#include <inttypes.h>

#include "runtime/app/firmware/firmware.h"
#include "runtime/app/run/night_sealed.h"

/* What the ranks show the first process. */
static struct signs {
    _Atomic uint64_t progress, saved_step;
} * signs;

static watchdog_period period;

static void pulse(void)
{
    watchdog_feed(++signs->progress);
}

static void report(void *context, const char *what, uint64_t done, uint64_t total)
{
    pulse();
    log_progress(context, what, done, total);
}

static takt_status prepare(night_run *night, uint32_t rank, takt_error *error)
{
    (void)night;
    return swap_folders_name(rank, rank, error);
}

static void place(night_run *night, takt_place *where)
{
    (void)night;
    where->device = TAKT_DEVICE;
}

static takt_status observe(night_run *night, takt_tune_event event, takt_runtime *runtime,
                           const takt_statistics *figures, takt_error *error)
{
    (void)night, (void)event, (void)runtime, (void)error;
    if (figures->saved_step > signs->saved_step) {
        signs->saved_step = figures->saved_step;
    }
    return TAKT_OK;
}

static takt_status watch(void *context, bool has_failed, takt_error *error)
{
    (void)context;
    failure_note_checkpoint(signs->saved_step);
    return watchdog_stand_in(period, signs->progress, failure_is_counted(), has_failed, error);
}

takt_status night_pass(takt_error *error)
{
    static night_run night;
    static uint64_t reported_ms;
    takt_place arena = {0};
    arena_place(&arena);
    night = (night_run){
        .settings = takt_tune_from_header(),
        .memory = arena.memory,
        .bytes = arena.memory_bytes,
        .lines = {.json = TAKT_JSON, .every_steps = TAKT_PRINT_EVERY},
        .pulse = pulse,
        .prepare = prepare,
        .place = place,
        .observe = observe,
    };
    takt_config *config = &night.settings.config;
    reported_ms = clock_ms();
    config->log = log_sink();
    config->progress = (takt_progress){report, &reported_ms};
    night_sealing sealing = {seal_settings(), system_is_init(), .watch = watch};
    sealing.settings.log = config->log;

    void *shared = NULL;
    takt_status status = map_shared(&shared, sizeof *signs, error);
    signs = shared;
    status = status == TAKT_OK ? system_check_folder(night.settings.folder, error) : status;
    status = status == TAKT_OK ? swap_folders_adopt(config, error) : status;
    status = status == TAKT_OK ? period_of_night(&period, config, night.bytes, error) : status;
    status = status == TAKT_OK ? watchdog_open(period, error) : status;
    if (status == TAKT_OK) {
        log_line(TAKT_LOG_INFO,
                 "firmware " TAKT_VERSION ": a night on %lld rank%s in %zu bytes each", TAKT_RANKS,
                 TAKT_RANKS == 1 ? "" : "s", night.bytes);
        status = night_pass_sealed(&night, &sealing, error);
    }
    takt_tune_close(night.night);
    return status;
}
