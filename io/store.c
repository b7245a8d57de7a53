#include "io/store.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "io/manifest.h"

takt_status takt_store_open(takt_store *store, takt_disk *disk, const char *folder,
                            uint32_t wait_ms, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    *store = (takt_store){.disk = disk, .folder = folder};
    takt_status status = takt_step_path(path, folder, (takt_step_id){0}, error);
    uint64_t version = 0;
    takt_error ignored;
    if (status == TAKT_OK && takt_manifest_version(disk, folder, &version, &ignored) == TAKT_OK) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is one step's folder; give --checkpoint-dir the folder that holds it",
                         folder);
    }
    if (status == TAKT_OK) {
        status = takt_access_lock(disk, folder, wait_ms, &store->lock, error);
        store->open = status == TAKT_OK;
    }
    /* A killed job may have left a commit that is visible but not yet durable. */
    if (status == TAKT_OK) {
        status = takt_access_sync_folder(disk, folder, error);
    }
    if (status != TAKT_OK) {
        takt_store_close(store);
    }
    return status;
}

void takt_store_close(takt_store *store)
{
    if (store->open) {
        (void)TAKT_ACCESS(store->disk, close, store->lock);
        store->open = false;
    }
}

/* Of all names that a commit could collide with, whatever they hold. TAKT_END if there is none. */
static takt_status newest_name(const takt_store *store, takt_step_id *id, takt_error *error)
{
    takt_step_walk walk = {store->disk, store->folder, .kinds = TAKT_STEP_ANY};
    takt_status status;
    while ((status = takt_steps_next(&walk, id, error)) == TAKT_OK &&
           id->generation == TAKT_STAGING) {
    }
    return status;
}

takt_status takt_store_resume_from(takt_store *store, takt_step_id id, bool newer_are_damaged,
                                   takt_error *error)
{
    assert(store->open);
    takt_step_id newest = id;
    takt_status status = newest_name(store, &newest, error);
    if (takt_is_failure(status)) {
        return status;
    }
    store->resumed = id;
    store->newest_passed = status == TAKT_OK ? newest : id;
    store->passed_are_damaged = newer_are_damaged;
    return TAKT_OK;
}

typedef struct shard_removal {
    takt_disk *disk;
    const char *step_folder;
    takt_status status;
    takt_error *error;
} shard_removal;

static bool remove_if_shard(void *context, const char *name)
{
    shard_removal *removal = context;
    if (takt_is_shard_name(name)) {
        removal->status =
            takt_access_remove(removal->disk, removal->step_folder, name, removal->error);
    }
    return removal->status == TAKT_OK;
}

static takt_status remove_shards(takt_disk *disk, const char *step_folder, takt_error *error)
{
    shard_removal removal = {disk, step_folder, TAKT_OK, error};
    int result = TAKT_ACCESS(disk, list, step_folder, remove_if_shard, &removal);
    return result < 0 ? takt_fs_fail(error, result, "list", step_folder) : removal.status;
}

/* Shards without a manifest count as damage, so the mark that takes the manifest's place must be
 * durable before the first of them goes, and must outlast the last. */
static takt_status empty_pruned(takt_disk *disk, const char *step_folder, takt_error *error)
{
    takt_status status = takt_access_sync_folder(disk, step_folder, error);
    if (status == TAKT_OK) {
        status = remove_shards(disk, step_folder, error);
    }
    if (status == TAKT_OK) {
        status = takt_access_sync_folder(disk, step_folder, error);
    }
    return status == TAKT_OK ? takt_access_remove(disk, step_folder, TAKT_PRUNED_NAME, error)
                             : status;
}

static takt_status empty_committed(takt_disk *disk, const char *step_folder, takt_error *error)
{
    bool has_manifest = false;
    takt_status status =
        takt_access_exists(disk, step_folder, TAKT_MANIFEST_NAME, &has_manifest, error);
    if (status == TAKT_OK && has_manifest) {
        status = takt_access_rename(disk, step_folder, TAKT_MANIFEST_NAME, TAKT_PRUNED_NAME, error);
    }
    return status == TAKT_OK ? empty_pruned(disk, step_folder, error) : status;
}

static takt_status empty_staging(takt_disk *disk, const char *step_folder, takt_error *error)
{
    takt_status status = remove_shards(disk, step_folder, error);
    return status == TAKT_OK ? takt_access_remove(disk, step_folder, TAKT_MANIFEST_NAME, error)
                             : status;
}

/* *stays if it holds anything. A link to a folder goes at once, and what it leads to is spared. */
static takt_status remove_folder(takt_disk *disk, const char *path, bool *stays, takt_error *error)
{
    takt_file_facts facts = {0};
    int result = TAKT_ACCESS(disk, describe_path, path, &facts);
    if (result >= 0 && facts.kind == TAKT_FILE_FOLDER) {
        result = TAKT_ACCESS(disk, remove, path);
    }
    *stays = result == -ENOTEMPTY || result == -EEXIST;
    return result >= 0 || result == -ENOENT || *stays ? TAKT_OK
                                                      : takt_fs_fail(error, result, "remove", path);
}

/* Removes takt's files from a step's folder, and the folder unless it holds others. */
static takt_status remove_step(const takt_store *store, takt_step_id id, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    bool stays = false;
    takt_status status = takt_step_path(path, store->folder, id, error);
    if (status == TAKT_OK) {
        status = remove_folder(store->disk, path, &stays, error);
    }
    if (status != TAKT_OK || !stays) {
        return status;
    }
    status = id.generation == TAKT_STAGING ? empty_staging(store->disk, path, error)
                                           : empty_committed(store->disk, path, error);
    return status == TAKT_OK ? remove_folder(store->disk, path, &stays, error) : status;
}

/* One step that cannot be removed must not keep the others on the disk. */
static void remove_or_note(const takt_store *store, takt_step_id id, takt_status *first_failure,
                           takt_error *error)
{
    takt_error later;
    takt_status status = remove_step(store, id, *first_failure == TAKT_OK ? error : &later);
    *first_failure = *first_failure == TAKT_OK ? status : *first_failure;
}

/* With `spare`, staging folders from `spared_step` on stay. */
static takt_status remove_leftovers(const takt_store *store, uint64_t spared_step, bool spare,
                                    takt_error *error)
{
    takt_step_walk walk = {store->disk, store->folder, .kinds = TAKT_STEP_LEFTOVER};
    takt_step_id id;
    takt_status failure = TAKT_OK;
    takt_status status;
    while ((status = takt_steps_next(&walk, &id, error)) == TAKT_OK) {
        if (!spare || id.generation != TAKT_STAGING || id.step < spared_step) {
            remove_or_note(store, id, &failure, error);
        }
    }
    return status == TAKT_END ? failure : status;
}

takt_status takt_store_tidy(takt_store *store, takt_error *error)
{
    assert(store->open);
    return remove_leftovers(store, 0, false, error);
}

static takt_status check_shard(const takt_store *store, const char *staging, takt_receipt receipt,
                               takt_error *error)
{
    takt_words name = takt_shard_name(receipt.place);
    takt_input shard = {store->disk, staging, .name = name.text};
    takt_status status = takt_input_open(&shard, error);
    takt_input_close(&shard);
    if (shard.missing || (status == TAKT_OK && shard.bytes != receipt.bytes)) {
        return takt_fail(error, TAKT_IO,
                         "rank 0 does not see %s/%s as it was written; --checkpoint-dir must be "
                         "one folder that all ranks share and nothing else changes",
                         staging, name.text);
    }
    return status;
}

/* Completes the staging folder, durably. */
static takt_status stage(const takt_store *store, const takt_manifest *manifest, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    takt_step_id staging = {manifest->info->steps, TAKT_STAGING};
    takt_status status = takt_step_path(path, store->folder, staging, error);
    for (uint32_t i = 0; status == TAKT_OK && i < manifest->receipt_count; i++) {
        status = check_shard(store, path, manifest->receipts[i], error);
    }
    if (status == TAKT_OK) {
        status = takt_manifest_write(store->disk, path, manifest, error);
    }
    return status == TAKT_OK ? takt_access_sync_folder(store->disk, path, error) : status;
}

/* A name that is free, and newer than all others. */
static takt_status choose_id(const takt_store *store, uint64_t step, takt_step_id *id,
                             takt_error *error)
{
    takt_step_id newest = {0};
    takt_status status = newest_name(store, &newest, error);
    *id = (takt_step_id){.step = step};
    if (status == TAKT_OK) {
        id->generation = newest.generation + (newest.step >= step);
    }
    return status == TAKT_END ? TAKT_OK : status;
}

takt_status takt_store_commit(takt_store *store, const takt_checkpoint_info *info,
                              const takt_receipt *receipts, uint32_t receipt_count,
                              takt_step_id *id, takt_error *error)
{
    assert(store->open && receipt_count > 0 && receipt_count <= TAKT_MAX_SHARDS);
    takt_step_id current = {info->steps, TAKT_STAGING};
    takt_step_id chosen = {0};
    takt_status status = stage(store, &(takt_manifest){info, receipts, receipt_count}, error);
    if (status == TAKT_OK) {
        status = choose_id(store, info->steps, &chosen, error);
    }
    if (status == TAKT_OK) {
        status = takt_access_rename(store->disk, store->folder, takt_step_name(current).text,
                                    takt_step_name(chosen).text, error);
    }
    if (status == TAKT_OK) {
        current = chosen;
        status = takt_access_sync_folder(store->disk, store->folder, error);
    }
    if (status != TAKT_OK) {
        takt_error ignored;
        (void)remove_step(store, current, &ignored);
    } else if (id) {
        *id = chosen;
    }
    return status;
}

typedef enum verdict {
    VERDICT_GOOD,
    VERDICT_DOUBTFUL, /* stays while it is among the newest, but does not count */
    VERDICT_DAMAGED,  /* as a resume has found */
    VERDICT_UNTOUCHABLE
} verdict;

static takt_status judge(const takt_store *store, takt_step_id id, verdict *result,
                         takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    uint64_t version = 0;
    takt_error cause;
    takt_status status = takt_step_path(path, store->folder, id, &cause);
    if (status == TAKT_OK) {
        status = takt_manifest_version(store->disk, path, &version, &cause);
    }
    bool passed =
        takt_step_is_newer(id, store->resumed) && !takt_step_is_newer(id, store->newest_passed);
    if (status != TAKT_OK && status != TAKT_DAMAGED) {
        *result = VERDICT_UNTOUCHABLE;
        *error = cause;
        return status;
    }
    if (status == TAKT_OK && version > TAKT_CHECKPOINT_VERSION) {
        *result = VERDICT_UNTOUCHABLE;
    } else if (passed && store->passed_are_damaged) {
        *result = VERDICT_DAMAGED;
    } else {
        *result = passed || status == TAKT_DAMAGED ? VERDICT_DOUBTFUL : VERDICT_GOOD;
    }
    return TAKT_OK;
}

/* *newest_step is left alone if there is no checkpoint. */
static takt_status remove_old(const takt_store *store, uint32_t keep, uint64_t *newest_step,
                              takt_error *error)
{
    takt_step_walk walk = {store->disk, store->folder, .kinds = TAKT_STEP_COMMITTED};
    takt_step_id id;
    takt_status failure = TAKT_OK;
    takt_status status;
    uint64_t good = 0;
    while ((status = takt_steps_next(&walk, &id, error)) == TAKT_OK) {
        if (keep == 0 && good > 0 && !takt_step_is_newer(id, store->resumed)) {
            return failure; /* nothing older can go */
        }
        verdict found = VERDICT_UNTOUCHABLE;
        status = judge(store, id, &found, error);
        failure = status == TAKT_OK ? failure : status;
        bool surplus = (keep > 0 && good >= keep) || (found == VERDICT_DAMAGED && good > 0);
        if (surplus && found != VERDICT_UNTOUCHABLE) {
            remove_or_note(store, id, &failure, error);
        } else if (found == VERDICT_GOOD && good++ == 0) {
            *newest_step = id.step;
        }
    }
    return status == TAKT_END ? failure : status;
}

takt_status takt_store_prune(takt_store *store, uint32_t keep, takt_error *error)
{
    assert(store->open);
    uint64_t newest_step = 0;
    takt_error later;
    takt_status status = remove_old(store, keep, &newest_step, error);
    takt_status tidied =
        remove_leftovers(store, newest_step, true, status == TAKT_OK ? error : &later);
    return status == TAKT_OK ? tidied : status;
}
