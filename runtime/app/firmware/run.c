#include <inttypes.h>
#include <sys/resource.h>

#include "runtime/app/firmware/firmware.h"

static takt_status open_data(firmware_run *run, takt_error *error)
{
    /* Every file stays open, since the seal lets none be opened later. */
    struct rlimit files = {0};
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
    takt_dataset_settings settings;
    takt_status status = takt_dataset_from_header(&settings, error);
    settings.resume = run->config.checkpoint_folder && !run->config.numbers_runs;
    settings.chooses_epochs = LEAVES_LENGTH;
    /* An image need not have a folder for temporary files. */
    if (system_is_init() && !run->config.checkpoint_folder) {
        settings.folder = TAKT_MOUNT_DIR "/";
    }
    uint64_t reported_ms = clock_ms();
    run->config.progress = (takt_progress){log_progress, &reported_ms};
    if (status == TAKT_OK) {
        status = dataset_open(&run->dataset, &settings, &run->config, 1, error);
    }
    run->config.progress = (takt_progress){0};
    if (TAKT_WITH_EXAMPLES && status == TAKT_OK && run->dataset.training.has_examples) {
        takt_error counts = {0};
        dataset_explain(&counts, &run->dataset.training);
        log_line(TAKT_LOG_INFO, "TAKT_DATA has %s", counts.message);
    }
    return status;
}

takt_status run_configure(firmware_run *run, takt_error *error)
{
    takt_status status = takt_config_from_header(&run->config, &run->llama, error);
    run->config.log = log_sink();
    return status == TAKT_OK ? swap_folders_adopt(&run->config, error) : status;
}

takt_status run_compile(firmware_run *run, bool trains, takt_error *error)
{
    takt_status status = trains ? open_data(run, error) : TAKT_OK;
    /* A build that only measures may be on another machine than the run. */
    if (status == TAKT_OK) {
        status = plan_compile_model(
            &run->compiled, &run->config, takt_start_from_header().model_folder,
            trains ? TAKT_WEIGHTS_REQUIRED : TAKT_WEIGHTS_OPTIONAL, trains, error);
    }
#ifdef TAKT_ARENA_BYTES
    if (status == TAKT_OK && run->compiled.arena_bytes > (TAKT_ARENA_BYTES)) {
        return fail(error, TAKT_NO_SPACE,
                    "TAKT_ARENA_BYTES is %" PRIu64 ", and this run needs %" PRIu64
                    " with takt " TAKT_VERSION
                    "%s; set that, or write the header anew with 'takt plan --format header'",
                    (uint64_t)(TAKT_ARENA_BYTES), run->compiled.arena_bytes,
                    run->compiled.maps_weights
                        ? " and the types in which TAKT_MODEL_DIR now stores its weights"
                        : "");
    }
#endif
    return status == TAKT_OK ? period_choose(run, error) : status;
}
