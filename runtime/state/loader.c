#include "runtime/state/loader.h"

#include <errno.h>
#include <inttypes.h>

#include "io/checkpoint/identity.h"
#include "io/checkpoint/open.h"
#include "io/checkpoint/tokenizer.h"
#include "io/tensors/peft.h"
#include "runtime/compile/retention.h"
#include "runtime/model/config.h"
#include "runtime/state/adapters.h"
#include "runtime/state/adopt.h"
#include "runtime/state/visit.h"

void takt_loader_close(takt_loader *loader)
{
    if (TAKT_WITH_CHECKPOINTS || TAKT_WITH_MODEL_FOLDERS) {
        takt_source_close(loader->source);
        takt_source_close(loader->frozen);
    }
    loader->source = loader->frozen = NULL;
}

static void start_over(takt_loader *loader)
{
    const takt_start *start = &loader->folders->start;
    takt_loader_close(loader);
    loader->scratch = takt_arena_over(start->scratch, start->scratch_bytes);
}

static takt_status open_model(takt_loader *loader, const char *folder, takt_source **source,
                              takt_error *error)
{
    takt_folders *folders = loader->folders;
    if (!folder) {
        return TAKT_OK;
    }
    if (!TAKT_WITH_MODEL_FOLDERS) {
        return takt_refuse_feature("a model's folder", "TAKT_WITH_MODEL_FOLDERS", error);
    }
    takt_status status =
        takt_source_open_model(source, &folders->model_disk, folder, &loader->scratch, error);
    const takt_model *model = &folders->config->model;
    if (status != TAKT_OK || !model->accept_folder) {
        return status;
    }
    const takt_arena *scratch = &loader->scratch;
    return model->accept_folder(model->context, *source, folders->start.changes & TAKT_CHANGE_MODEL,
                                scratch->base + scratch->used, scratch->capacity - scratch->used,
                                error);
}

static takt_status open_adapter(takt_loader *loader, takt_error *error)
{
    takt_folders *folders = loader->folders;
    if (!TAKT_WITH_MODEL_FOLDERS) {
        return takt_refuse_feature("an adapter's folder", "TAKT_WITH_MODEL_FOLDERS", error);
    }
    takt_lora_record *record = TAKT_SCRATCH(&loader->scratch, takt_lora_record, 1);
    if (!record) {
        return takt_scratch_exhausted(&loader->scratch, error);
    }
    takt_status status =
        takt_source_open_peft(&loader->source, &folders->model_disk, folders->start.adapter_folder,
                              !folders->config->evaluates_only, record, &loader->scratch, error);
    if (status == TAKT_OK) {
        status = takt_peft_claim_copies(loader->source, loader->frozen, error);
    }
    return status == TAKT_OK ? takt_adapters_check(loader->source, record, &folders->config->lora,
                                                   loader->tiles->program, error)
                             : status;
}

const char *takt_loader_origin(const takt_loader *loader)
{
    const takt_start *start = &loader->folders->start;
    return loader->folders->config->lora.rank > 0 ? start->adapter_folder : start->model_folder;
}

/* Opens what a run without a checkpoint starts from. */
static takt_status open_origin(takt_loader *loader, takt_error *error)
{
    const takt_start *start = &loader->folders->start;
    bool freezes = loader->folders->config->lora.rank > 0;
    start_over(loader);
    takt_status status =
        open_model(loader, start->model_folder,
                   freezes || start->adapter_folder ? &loader->frozen : &loader->source, error);
    return status == TAKT_OK && start->adapter_folder ? open_adapter(loader, error) : status;
}

/* `folder` is a model's or a run's, and may be null. */
static takt_status check_text(const takt_config *config, takt_disk *disk, const char *folder,
                              takt_error *error)
{
    bool trains_on_text = config->data.is_presumed_text && !config->evaluates_only;
    const takt_data *data = trains_on_text ? &config->data : &config->evaluation;
    if (!(TAKT_WITH_CHECKPOINTS || TAKT_WITH_MODEL_FOLDERS) || !folder || !data->is_presumed_text) {
        return TAKT_OK;
    }
    takt_disk_block(disk);
    const char *file = takt_tokenizer_find(folder);
    takt_disk_unblock(disk);
    if (!file) {
        return TAKT_OK;
    }
    return takt_fail(
        error, TAKT_INVALID,
        "%s %s is plain text, and the model in %s has a tokenizer (%s), so its bytes "
        "would be nonsense; %s, or add --data-format text if bytes are meant",
        takt_named(trains_on_text || config->evaluates_only ? "--data" : "--eval-data").text,
        data->name ? data->name : "", folder, file,
        TAKT_WITH_EXAMPLES ? "open it with takt_dataset_open"
                           : "use a library that is built with TAKT_WITH_EXAMPLES");
}

#if TAKT_WITH_CHECKPOINTS
takt_status takt_loader_verify(takt_loader *loader, takt_error *error)
{
    takt_folders *folders = loader->folders;
    const takt_step_id *id = folders->chosen.generation == TAKT_STAGING ? NULL : &folders->chosen;
    start_over(loader);
    takt_status status = takt_source_open_checkpoint(
        &loader->source, &folders->disk, takt_folders_path(folders), id, &loader->scratch, error);
    if (status == TAKT_OK) {
        status = takt_source_verify(loader->source, folders->rank, folders->rank_count, error);
    }
    if (TAKT_WITH_EVALUATION && status != TAKT_OK && !takt_config_saves(folders->config) &&
        takt_visit_is_pruned(folders)) {
        return takt_fail(error, TAKT_DAMAGED, "step %" PRIu64 " in %s has just been pruned",
                         folders->chosen.step, folders->base);
    }
    return status;
}

takt_status takt_loader_digest_model(takt_loader *loader, takt_error *error)
{
    takt_folders *folders = loader->folders;
    takt_file_facts facts;
    if (TAKT_ACCESS(&folders->model_disk, describe_path, takt_loader_origin(loader), &facts) ==
        -ENOENT) {
        return TAKT_END;
    }
    takt_status status = open_origin(loader, error);
    if (status == TAKT_OK) {
        takt_origin origin = {loader->source, .seed = loader->folders->config->recipe.seed};
        status = takt_tiles_digest(loader->tiles, &origin, error);
    }
    takt_loader_close(loader);
    return status;
}

static takt_status check_folder(takt_loader *loader, takt_checkpoint_info *info, takt_error *error)
{
    takt_folders *folders = loader->folders;
    const takt_config *config = folders->config;
    takt_status status = TAKT_OK;
    if (folders->has_chosen) {
        takt_adoption adoption = {config,
                                  folders->start.changes,
                                  &folders->log,
                                  takt_folders_path(folders),
                                  loader->source->info,
                                  info};
        status = check_text(config, &folders->disk, adoption.folder, error);
        if (status == TAKT_OK) {
            status = takt_adapters_check(loader->source, &adoption.saved->lora, &config->lora,
                                         loader->tiles->program, error);
        }
        status = status == TAKT_OK ? takt_adopt(&adoption, error) : status;
    }
    uint64_t first = folders->has_chosen ? info->steps : 0;
    const unsigned char *cursor = folders->has_chosen ? info->cursor : NULL;
    bool will_save = folders->store.open && takt_config_last_step(config, first, cursor) > first;
    return status == TAKT_OK && will_save
               ? takt_store_probe(&folders->store, folders->shard_bytes, false, error)
               : status;
}

/* Opens the model under a checkpoint's adapters: the one that is named, or else the last. */
static takt_status reopen_base(takt_loader *loader, takt_error *error)
{
    const takt_base_model *saved = &loader->source->info->base;
    const char *folder = loader->folders->start.model_folder;
    takt_status status = open_model(loader, folder || saved->identity == 0 ? folder : saved->path,
                                    &loader->frozen, error);
    if (status == TAKT_INVALID && !folder) {
        takt_error_append(error, "; if the adapters' model has moved, name it with --model");
    }
    return status;
}

/* Leaves in *base what checkpoints are to say of the frozen model, and refuses another than the
 * chosen checkpoint's. */
static takt_status identify_base(takt_loader *loader, takt_base_model *base, takt_error *error)
{
    takt_folders *folders = loader->folders;
    takt_status status = TAKT_OK;
    if (!folders->has_chosen) {
        *base = (takt_base_model){.seed = folders->config->recipe.seed};
    }
    if (loader->frozen) {
        status = takt_identity_update(base, loader->frozen, loader->scratch, takt_tiles_pulse,
                                      loader->tiles, error);
    }
    if (status != TAKT_OK || !folders->has_chosen || !loader->frozen ||
        base->identity == loader->source->info->base.identity) {
        return status;
    }
    status = takt_identity_refuse(loader->source, loader->frozen->folder, error);
    if (folders->start.changes & TAKT_CHANGE_MODEL) {
        takt_log_format(&folders->log, TAKT_LOG_NOTICE, "%s", error->message);
        return TAKT_OK;
    }
    takt_error_append(error, "; give that with --model");
    if (takt_config_saves(folders->config)) {
        takt_error_append(error, ", or add --allow-change model if it is meant");
    }
    return status;
}

static takt_status settle_base(takt_loader *loader, takt_checkpoint_info *info, takt_error *error)
{
    const takt_folders *folders = loader->folders;
    takt_status status = folders->has_chosen ? reopen_base(loader, error) : TAKT_OK;
    /* Rank 0 writes the manifests, and one reader is all that a disk needs. */
    return status == TAKT_OK && info && folders->rank == 0
               ? identify_base(loader, &info->base, error)
               : status;
}
#endif

takt_status takt_loader_load(takt_loader *loader, takt_checkpoint_info *info, takt_error *error)
{
    takt_folders *folders = loader->folders;
    const takt_config *config = folders->config;
    takt_status status =
        check_text(config, &folders->model_disk, folders->start.model_folder, error);
#if TAKT_WITH_CHECKPOINTS
    status = status == TAKT_OK ? check_folder(loader, info, error) : status;
#else
    (void)info;
#endif
    if (status == TAKT_OK && !folders->has_chosen) {
        status = open_origin(loader, error);
    }
#if TAKT_WITH_CHECKPOINTS
    status = status == TAKT_OK && config->lora.rank > 0 ? settle_base(loader, info, error) : status;
#endif
    if (status == TAKT_OK) {
        takt_origin frozen = {loader->frozen,
                              .seed = folders->has_chosen ? info->base.seed : config->recipe.seed};
        takt_origin origin = {loader->source, config->recipe.seed, folders->has_chosen, &frozen};
        status = takt_tiles_fill(loader->tiles, &origin, error);
    }
    takt_loader_close(loader);
    return status;
}
