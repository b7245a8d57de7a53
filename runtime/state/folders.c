#include "runtime/state/folders.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/checkpoint/manifest.h"
#include "io/checkpoint/open.h"
#include "io/checkpoint/tokenizer.h"
#include "io/checkpoint/untrained.h"
#include "runtime/compile/retention.h"
#include "takt_examples.h"

enum {
    LOCK_WAIT_MS = 1000
};

takt_status takt_folders_choose(takt_folders *folders, takt_error *error)
{
    takt_store *store = &folders->store;
    if (!store->open) {
        takt_status status =
            folders->config->numbers_runs
                ? takt_store_open_new(store, &folders->disk, folders->base, error)
                : takt_store_open(store, &folders->disk, folders->base, LOCK_WAIT_MS, error);
        if (status != TAKT_OK) {
            return status;
        }
        *folders->walk =
            (takt_step_walk){&folders->disk, store->folder, .kinds = TAKT_STEP_COMMITTED};
    }
    uint64_t wanted = folders->start.resume_step;
    takt_arena scratch = takt_arena_over(folders->start.scratch, folders->start.scratch_bytes);
    takt_status status = wanted > 0 ? takt_manifest_find(&folders->disk, store->folder, wanted,
                                                         scratch, &folders->chosen, error)
                                    : takt_steps_next(folders->walk, &folders->chosen, error);
    folders->has_chosen = status == TAKT_OK;
    if (folders->has_chosen && !folders->start.resume) {
        return takt_fail(error, TAKT_INVALID,
                         "--checkpoint-dir %s already holds checkpoints, up to step %" PRIu64
                         "; add --resume to go on from them, or choose another folder",
                         store->folder, folders->chosen.step);
    }
    return status == TAKT_END ? TAKT_OK : status;
}

takt_status takt_folders_follow(takt_folders *folders, takt_error *error)
{
    return folders->rank == 0 ? TAKT_OK
                              : takt_store_follow(&folders->store, &folders->disk, folders->base,
                                                  folders->store_name, error);
}

static takt_status keep_model_files(takt_folders *folders, bool resumes, takt_error *error)
{
    unsigned char buffer[8192];
    takt_tokenizer_copier copier = {&folders->disk, buffer, sizeof buffer, &folders->model_disk,
                                    NULL};
    /* The caller lends that memory only while a run starts. Adapters are merged into the model. */
    takt_arena scratch = takt_arena_over(folders->start.scratch, folders->start.scratch_bytes);
    copier.scratch = !resumes && folders->config->lora.rank == 0 ? &scratch : NULL;
    return takt_tokenizer_keep(&copier, folders->start.model_folder, folders->store.folder, resumes,
                               error);
}

static bool holds_step(takt_folders *folders, uint64_t step)
{
    takt_step_id id;
    takt_error ignored;
    return takt_steps_find(&folders->disk, folders->store.folder, step, &id, &ignored) == TAKT_OK;
}

/* Where the best checkpoint is gone, the next one that is evaluated takes its place. */
static void check_best(takt_folders *folders, takt_validation *validation, uint64_t step)
{
    if (validation->best_step != 0 && validation->best_step != step &&
        !holds_step(folders, validation->best_step)) {
        validation->best_loss = validation->loss;
        validation->best_step = isfinite(validation->loss) ? step : 0;
    }
}

/* After going back to an older checkpoint, the newest still knows best which is the best. */
static void recall_best(takt_folders *folders, takt_validation *validation)
{
    takt_arena scratch = takt_arena_over(folders->start.scratch, folders->start.scratch_bytes);
    takt_source *source = NULL;
    takt_error ignored;
    if (folders->start.resume_step > 0 &&
        takt_source_open_checkpoint(&source, &folders->disk, folders->store.folder,
                                    &folders->store.newest, &scratch, &ignored) == TAKT_OK) {
        const takt_validation *newest = &source->info->validation;
        double own_loss = newest->identity == validation->identity ? validation->loss : NAN;
        *validation = *newest;
        validation->loss = own_loss;
    }
    takt_source_close(source);
}

/* The checkpoint that the run goes on from needs no note, since it is evaluated anew. */
static void note_former_best(takt_folders *folders, const takt_validation *validation)
{
    takt_arena scratch = takt_arena_over(folders->start.scratch, folders->start.scratch_bytes);
    takt_error ignored;
    bool exists = validation->best_step > 0 &&
                  takt_manifest_find(&folders->disk, folders->store.folder, validation->best_step,
                                     scratch, &folders->former_best, &ignored) == TAKT_OK;
    bool is_chosen = memcmp(&folders->former_best, &folders->chosen, sizeof folders->chosen) == 0;
    folders->former_identity = exists && !is_chosen ? validation->identity : 0;
}

/* Losses on other data cannot show that it has been beaten, so it gets a name that is not pruned.
 */
static void set_former_best_aside(takt_folders *folders)
{
    takt_words from = takt_step_name(folders->former_best);
    char to[sizeof from.text + sizeof "best-"];
    (void)snprintf(to, sizeof to, "best-%s", from.text);
    takt_error error;
    if (takt_access_rename(&folders->disk, folders->store.folder, from.text, to, &error) ==
        TAKT_OK) {
        takt_log_format(&folders->log, TAKT_LOG_NOTICE,
                        "the validation data or its windows have changed; the best checkpoint on "
                        "the former is kept as %s in %s",
                        to, folders->store.folder);
    } else {
        takt_log_format(&folders->log, TAKT_LOG_NOTICE,
                        "the former best checkpoint was not set aside: %s", error.message);
    }
    folders->former_identity = 0;
}

/* *spare_bytes is what the checkpoints leave, and is left alone if none will be added. */
static takt_status check_room(takt_folders *folders, uint64_t first, uint64_t last,
                              uint64_t *spare_bytes, takt_error *error)
{
    uint64_t existing = 0;
    takt_step_id id;
    *folders->walk =
        (takt_step_walk){&folders->disk, folders->store.folder, .kinds = TAKT_STEP_COMMITTED};
    while (takt_steps_next(folders->walk, &id, error) == TAKT_OK) {
        existing++;
    }
    uint64_t count =
        takt_checkpoints_at_once(folders->config, first, last, existing, folders->step_ns);
    if (count == existing) {
        return TAKT_OK;
    }
    uint64_t copy_bytes = 0;
    takt_disk_block(&folders->model_disk);
    takt_status status =
        takt_model_copy_bytes(folders->has_chosen ? NULL : folders->start.model_folder,
                              folders->store.folder, &copy_bytes, error);
    takt_disk_unblock(&folders->model_disk);
    if (status != TAKT_OK) {
        return status;
    }
    const takt_start *start = &folders->start;
    if (TAKT_WITH_MODEL_FOLDERS && !folders->has_chosen && start->model_folder &&
        folders->config->lora.rank == 0) {
        copy_bytes += takt_untrained_bytes(&folders->model_disk, start->model_folder,
                                           takt_arena_over(start->scratch, start->scratch_bytes));
    }
    uint64_t free_bytes = takt_store_free_bytes(&folders->store);
    free_bytes -= takt_min(free_bytes, copy_bytes);
    if (free_bytes / folders->checkpoint_bytes < count - existing) {
        return takt_fail(error, TAKT_INVALID,
                         "%s has %s free, and needs room for %" PRIu64 " more checkpoint%s of %s; "
                         "make room, or choose another --checkpoint-dir%s",
                         folders->store.folder, takt_words_bytes(free_bytes).text, count - existing,
                         count - existing > 1 ? "s" : "",
                         takt_words_bytes(folders->checkpoint_bytes).text,
                         takt_named(count > 2 ? " or a lower --checkpoint-keep" : "").text);
    }
    *spare_bytes = free_bytes - (count - existing) * folders->checkpoint_bytes;
    /* A quota does not show in the free space. */
    return takt_store_probe(&folders->store, folders->shard_bytes, true, error);
}

/* The copy only saves the next run time, so this one goes on without it. */
static void keep_examples(takt_folders *folders, const takt_examples *examples, const char *name,
                          uint64_t *spare_bytes)
{
    takt_file_facts facts = {0};
    if (!TAKT_WITH_EXAMPLES || !examples ||
        takt_fs_describe(examples->filesystem, examples->file, &facts) < 0) {
        return;
    }
    char path[TAKT_PATH_BYTES];
    takt_error error;
    takt_status status = takt_access_join(path, folders->store.folder, name, &error);
    if (facts.bytes > *spare_bytes) {
        status = takt_fail(&error, TAKT_NO_SPACE, "checkpoints need the room");
    }
    if (status == TAKT_OK && takt_examples_save(examples, path, &error) == TAKT_OK) {
        *spare_bytes -= facts.bytes;
    } else {
        takt_log_format(&folders->log, TAKT_LOG_NOTICE,
                        "the tokens of %s are not kept, so a resume prepares them again: %s",
                        examples->name, error.message);
    }
}

takt_status takt_folders_settle(takt_folders *folders, takt_checkpoint_info *info,
                                takt_error *error)
{
    uint64_t first = folders->has_chosen ? info->steps : 0;
    takt_status status = TAKT_OK;
    if (folders->has_chosen) {
        status = takt_store_resume_from(&folders->store, folders->chosen,
                                        folders->start.resume_step == 0, error);
        recall_best(folders, &info->validation);
        check_best(folders, &info->validation, first);
        note_former_best(folders, &info->validation);
    }
    if (status == TAKT_OK && takt_store_tidy(&folders->store, error) != TAKT_OK) {
        takt_log_format(&folders->log, TAKT_LOG_NOTICE, "an unfinished save was not removed: %s",
                        error->message);
    }
    const takt_config *config = folders->config;
    uint64_t last = takt_config_last_step(config, first, folders->has_chosen ? info->cursor : NULL);
    uint64_t spare_bytes = UINT64_MAX;
    status = status == TAKT_OK ? check_room(folders, first, last, &spare_bytes, error) : status;
    status = status == TAKT_OK ? keep_model_files(folders, folders->has_chosen, error) : status;
    if (status == TAKT_OK) {
        keep_examples(folders, config->data.kept, TAKT_EXAMPLES_NAME, &spare_bytes);
        keep_examples(folders, config->evaluation.kept, TAKT_EVAL_EXAMPLES_NAME, &spare_bytes);
    }
    return status;
}

takt_status takt_folders_prepare(takt_folders *folders, takt_checkpoint_info *info, bool *is_saved,
                                 takt_error *error)
{
    bool is_intact = takt_store_holds_latest(&folders->store);
    *is_saved &= is_intact;
    if (*is_saved) {
        return TAKT_OK;
    }
    takt_status status = takt_store_begin(&folders->store, info->steps, &folders->log, error);
    if (status == TAKT_OK && !is_intact) {
        check_best(folders, &info->validation, info->steps);
        /* The weights matter more than these files, and --tokenizer can stand in for them. */
        if (keep_model_files(folders, true, error) != TAKT_OK) {
            takt_log_format(&folders->log, TAKT_LOG_NOTICE,
                            "the copy of the model's files is gone, and was not made anew: %s",
                            error->message);
        }
    }
    return status;
}

takt_status takt_folders_commit(takt_folders *folders, const takt_checkpoint_info *info,
                                const takt_receipt *receipts, bool is_interim, takt_error *error)
{
    takt_status status =
        takt_store_commit(&folders->store, info, receipts, folders->rank_count, error);
    if (status == TAKT_OK && folders->former_identity != 0 &&
        folders->former_identity != info->validation.identity) {
        set_former_best_aside(folders);
    }
    takt_retention rules = {.keep = folders->config->checkpoint_keep,
                            .best_step = info->validation.best_step,
                            .is_interim = is_interim};
    if (status == TAKT_OK && takt_store_prune(&folders->store, rules, error) != TAKT_OK) {
        takt_log_format(&folders->log, TAKT_LOG_NOTICE, "an old checkpoint was not removed: %s",
                        error->message);
    }
    return status;
}
