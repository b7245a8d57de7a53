#include "runtime/state/checkpointer.h"

#include <stdio.h>

#include "runtime/compile/retention.h"
#include "runtime/model/config.h"
#include "runtime/state/visit.h"

enum {
    BUFFER_COUNT = 4,
    SMALLEST_BUFFER = 16 << 10,
    LARGEST_BUFFER = 1 << 20
};

static uint64_t state_bytes(const takt_plan *plan, const takt_rank_plan *rank)
{
    uint64_t bytes = 0;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        if (job->kind == TAKT_JOB_STORE && !plan->description.weights[job->subject].frozen) {
            bytes += rank->touches[job->first_touch].bytes;
        }
    }
    return bytes;
}

void takt_checkpointer_reserve(takt_checkpointer *checkpointer, takt_arena *arena,
                               const takt_plan *plan, const takt_rank_plan *rank)
{
    takt_folders *folders = &checkpointer->folders;
    takt_worker_reserve_small(&checkpointer->worker, arena);
    takt_tiles_reserve(&checkpointer->tiles, arena, plan, rank);
    if (TAKT_WITH_CHECKPOINTS && !plan->config.evaluates_only && !plan->config.replays &&
        (plan->config.checkpoint_folder || plan->config.tensorboard_folder)) {
        checkpointer->recorder =
            takt_arena_array(arena, TAKT_PURPOSE_CHECKPOINT, 1, sizeof(takt_recorder));
    }
    if (!TAKT_WITH_CHECKPOINTS || !plan->config.checkpoint_folder) {
        return;
    }
    uint64_t wanted = state_bytes(plan, rank) / 16;
    uint32_t buffer_bytes = SMALLEST_BUFFER;
    while (buffer_bytes < LARGEST_BUFFER && (uint64_t)buffer_bytes * BUFFER_COUNT < wanted) {
        buffer_bytes *= 2;
    }
    takt_purpose purpose = TAKT_PURPOSE_CHECKPOINT;
    takt_disk_reserve(&folders->disk, arena, purpose, BUFFER_COUNT, buffer_bytes);
    folders->walk = takt_arena_array(arena, purpose, 1, sizeof(takt_step_walk));
    checkpointer->model_folder = takt_arena_array(arena, purpose, TAKT_PATH_BYTES, 1);
    checkpointer->receipts =
        takt_arena_array(arena, purpose, takt_rank_count(plan), sizeof(takt_receipt));
    checkpointer->info = takt_arena_array(arena, purpose, 1, sizeof(takt_checkpoint_info));
}

#if TAKT_WITH_CHECKPOINTS
/* Takes that status for a setback. */
static takt_status survive(takt_checkpointer *self, takt_status status, takt_status setback)
{
    self->has_setback = status == setback;
    return self->has_setback ? TAKT_OK : status;
}

static takt_status save(takt_checkpointer *self, takt_error *error)
{
    takt_counter *stored = &self->tiles.stored;
    uint64_t all =
        takt_counter_read(stored) + takt_program_count(self->tiles.program, TAKT_LANE_STORE);
    takt_status status = takt_folders_follow(&self->folders, error);
    if (status == TAKT_OK) {
        status = takt_tiles_save(&self->tiles, &self->folders.store, self->info->steps,
                                 &self->receipt, error);
    }
    /* The step must not wait for a save that is lost. */
    if (status == TAKT_INVALID) {
        takt_counter_add(stored, all - takt_counter_read(stored));
    }
    return status;
}

static takt_status settle(takt_checkpointer *self, takt_error *error)
{
    takt_status status = takt_folders_settle(&self->folders, self->info, error);
    const takt_checkpoint_info *resumed = self->folders.has_chosen ? self->info : NULL;
    return status == TAKT_OK ? takt_recorder_begin(self->recorder, resumed, error) : status;
}

static void write_records(const takt_worker *worker)
{
    takt_recorder_write(((takt_checkpointer *)worker->context)->recorder, false);
}

static void write_last_records(void *context, bool arriving)
{
    if (!arriving) {
        takt_recorder_end(((takt_checkpointer *)context)->recorder);
    }
}

void takt_checkpointer_nudge(takt_checkpointer *checkpointer)
{
    if (takt_recorder_is_due(checkpointer->recorder, takt_clock_ns())) {
        takt_bell_ring(&checkpointer->worker.bell);
    }
}

/* In a save, TAKT_INVALID means that someone has changed the folder since the load found it fit. */
static takt_status serve_folder(takt_checkpointer *self, takt_error *error)
{
    takt_folders *folders = &self->folders;
    switch (self->request) {
    case TAKT_REQUEST_CHOOSE:
        return TAKT_WITH_EVALUATION && !takt_config_saves(folders->config)
                   ? takt_visit_choose(folders, error)
                   : takt_folders_choose(folders, error);
    case TAKT_REQUEST_VERIFY:
        return survive(self, takt_loader_verify(&self->loader, error), TAKT_DAMAGED);
    case TAKT_REQUEST_DIGEST_MODEL:
        return survive(self, takt_loader_digest_model(&self->loader, error), TAKT_END);
    case TAKT_REQUEST_SETTLE:
        return settle(self, error);
    case TAKT_REQUEST_PREPARE:
        return survive(self, takt_folders_prepare(folders, self->info, &self->is_saved, error),
                       TAKT_INVALID);
    case TAKT_REQUEST_SAVE:
        return survive(self, save(self, error), TAKT_INVALID);
    default:
        /* First, so that no checkpoint is durable before the steps that led to it. */
        takt_recorder_write(self->recorder, true);
        return survive(
            self, takt_folders_commit(folders, self->info, self->receipts, self->is_interim, error),
            TAKT_INVALID);
    }
}
#endif

static takt_status serve(takt_checkpointer *self, takt_error *error)
{
#if TAKT_WITH_CHECKPOINTS
    bool is_loading = self->request == TAKT_REQUEST_VERIFY || self->request == TAKT_REQUEST_LOAD;
    if (is_loading && takt_config_saves(self->folders.config) &&
        takt_folders_follow(&self->folders, error) != TAKT_OK) {
        return error->status;
    }
    /* Without a folder, nothing settles. */
    if (is_loading && self->recorder && !self->folders.base &&
        takt_recorder_begin(self->recorder, NULL, error) != TAKT_OK) {
        return error->status;
    }
    if (self->request > TAKT_REQUEST_DIGEST) {
        return serve_folder(self, error);
    }
#endif
    bool loads = self->request == TAKT_REQUEST_LOAD;
    takt_status status = loads ? takt_loader_load(&self->loader, self->info, error)
                               : takt_tiles_digest(&self->tiles, NULL, error);
    if (!TAKT_WITH_MODEL_FOLDERS || status != TAKT_OK || !self->files) {
        return status;
    }
    return loads ? takt_file_weights_load(self->files, error)
                 : takt_file_weights_digest(self->files, &self->tiles.digests.weights, error);
}

static bool run(void *context, uint64_t number)
{
    takt_checkpointer *self = context;
    (void)number;
    if (!takt_fault_note(&self->fault, serve(self, &self->fault.error))) {
        return false;
    }
    takt_counter_add(&self->worker.done, 1);
    return true;
}

takt_status takt_checkpointer_open(takt_checkpointer *checkpointer,
                                   const takt_disk_options *options, int wake_descriptor,
                                   takt_error *error)
{
    takt_folders *folders = &checkpointer->folders;
    takt_counter_init(&checkpointer->tiles.stored, wake_descriptor);
    folders->base = folders->config->checkpoint_folder;
    checkpointer->tiles.digests_moments = folders->config->replays;
    folders->log = options->settings.log;
    folders->model_disk.options.settings = options->settings;
    checkpointer->loader = (takt_loader){.folders = folders, .tiles = &checkpointer->tiles};
    checkpointer->worker.run = run;
    checkpointer->worker.context = checkpointer;
#if TAKT_WITH_CHECKPOINTS
    if (checkpointer->recorder) {
        checkpointer->recorder->folders = folders;
        checkpointer->worker.idle = write_records;
        checkpointer->worker.attend = write_last_records;
        folders->disk.options = *options; /* for the recorder, also if it is not opened */
    }
#endif
    takt_status status = TAKT_WITH_CHECKPOINTS && folders->base
                             ? takt_disk_open(&folders->disk, options, error)
                             : TAKT_OK;
    return status == TAKT_OK
               ? takt_worker_start(&checkpointer->worker, wake_descriptor, true, error)
               : status;
}

void takt_checkpointer_start_from(takt_checkpointer *checkpointer, const takt_start *start)
{
    takt_folders *folders = &checkpointer->folders;
    folders->start = *start;
    folders->start.resume |=
        start->resume_step > 0 || (folders->base && !takt_config_saves(folders->config));
    /* A save may have to copy its files again. A path that is cut here is too long anyway. */
    if (start->model_folder && checkpointer->model_folder) {
        (void)snprintf(checkpointer->model_folder, TAKT_PATH_BYTES, "%s", start->model_folder);
        folders->start.model_folder = checkpointer->model_folder;
    }
}

void takt_checkpointer_send(takt_checkpointer *checkpointer, takt_request request)
{
    takt_worker *worker = &checkpointer->worker;
    assert(takt_worker_is_idle(worker));
    checkpointer->request = request;
    checkpointer->has_setback = false;
    if (request < TAKT_REQUEST_CHOOSE || checkpointer->folders.rank == 0) {
        takt_counter_alarm(&worker->done, takt_counter_read(&worker->done) + 1);
        takt_worker_release(worker);
    }
}

takt_reply takt_checkpointer_reply(const takt_checkpointer *checkpointer)
{
    return (takt_reply){
        .has_setback = checkpointer->has_setback,
        .has_chosen = checkpointer->folders.has_chosen,
        .is_saved = checkpointer->is_saved,
        .chosen = checkpointer->folders.chosen,
        .store_name = checkpointer->folders.store.name,
        .validation = checkpointer->info ? checkpointer->info->validation : (takt_validation){0},
        .digests = checkpointer->tiles.digests,
        .receipt = checkpointer->receipt,
    };
}

bool takt_checkpointer_close(takt_checkpointer *checkpointer, bool abandons)
{
    takt_loader_close(&checkpointer->loader);
    if (TAKT_WITH_CHECKPOINTS) {
        (abandons ? takt_store_abandon : takt_store_close)(&checkpointer->folders.store);
    }
    return !TAKT_WITH_CHECKPOINTS || takt_disk_close(&checkpointer->folders.disk);
}
