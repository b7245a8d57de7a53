#include "runtime/tune/files.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "io/disk/checksum.h"

enum {
    /* The ranks of a night that was killed hold its lock a moment longer. */
    LOCK_WAIT_MS = 1000,
    LOCK_NAP_MS = 20
};

takt_folder takt_folder_in(const takt_folder *folder, const char *name)
{
    takt_folder inner = {.filesystem = folder->filesystem};
    int result = takt_path_join(inner.path, folder->path, name);
    assert(result == 0);
    (void)result;
    return inner;
}

bool takt_folder_has(const takt_folder *folder, const char *name)
{
    takt_file_facts facts;
    return takt_fs_describe_path(folder->filesystem, takt_folder_in(folder, name).path, &facts) !=
           -ENOENT;
}

typedef struct inspection {
    const char *const *own;
    bool has_lock;
    char foreign[256];
} inspection;

static bool inspect_name(void *context, const char *name)
{
    inspection *self = context;
    bool is_in_the_way = !self->own && strcmp(name, "lost+found") != 0;
    for (const char *const *own = self->own; own && *own; own++) {
        is_in_the_way |= strcmp(*own, name) == 0;
    }
    if (is_in_the_way) {
        (void)snprintf(self->foreign, sizeof self->foreign, "%s", name);
    }
    self->has_lock |= strcmp(name, TAKT_NIGHT_LOCK_NAME) == 0;
    return true;
}

static takt_status await_lock(const takt_folder *folder, int lock, takt_error *error)
{
    int result = takt_fs_lock(folder->filesystem, lock);
    for (int waited = 0; result == -EWOULDBLOCK && waited < LOCK_WAIT_MS; waited += LOCK_NAP_MS) {
        (void)poll(NULL, 0, LOCK_NAP_MS);
        result = takt_fs_lock(folder->filesystem, lock);
    }
    if (result == -EWOULDBLOCK) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is in use by another night; wait for that one, or stop it",
                         folder->path);
    }
    return result < 0 ? takt_fs_fail(error, result, "lock", folder->path) : TAKT_OK;
}

takt_status takt_folder_claim(const takt_folder *folder, const char *const *own, int *lock,
                              takt_error *error)
{
    const takt_filesystem *filesystem = folder->filesystem;
    inspection found = {.own = own};
    int result = takt_fs_make_folders(filesystem, folder->path);
    result = result < 0 ? result : takt_fs_list(filesystem, folder->path, inspect_name, &found);
    if (result < 0) {
        return takt_fs_fail(error, result, "make the folder", folder->path);
    }
    if (!found.has_lock && *found.foreign) {
        return takt_fail(error, TAKT_INVALID,
                         "%s holds %s, which no night has made; move that "
                         "away, or choose another folder",
                         folder->path, found.foreign);
    }
    takt_folder file = takt_folder_in(folder, TAKT_NIGHT_LOCK_NAME);
    *lock = takt_fs_open(filesystem, file.path, TAKT_OPEN_CREATE | TAKT_OPEN_PRIVATE);
    *lock = *lock == -EEXIST ? takt_fs_open(filesystem, file.path, TAKT_OPEN_WRITE) : *lock;
    if (*lock < 0) {
        return takt_fs_fail(error, *lock, "open", file.path);
    }
    /* This also settles what a night that was killed had renamed here. */
    takt_status status = await_lock(folder, *lock, error);
    return status == TAKT_OK ? takt_folder_sync(folder, error) : status;
}

takt_status takt_folder_sync(const takt_folder *folder, takt_error *error)
{
    int result = takt_fs_sync_folder(folder->filesystem, folder->path);
    return result < 0 ? takt_fs_fail(error, result, "sync", folder->path) : TAKT_OK;
}

takt_status takt_folder_rename(const takt_folder *folder, const char *from, const char *to,
                               takt_error *error)
{
    takt_folder target = takt_folder_in(folder, to);
    int result = takt_fs_rename(folder->filesystem, takt_folder_in(folder, from).path, target.path);
    return result < 0 ? takt_fs_fail(error, result, "replace", target.path)
                      : takt_folder_sync(folder, error);
}

static bool remove_file(void *context, const char *name)
{
    const takt_folder *folder = context;
    (void)takt_fs_remove(folder->filesystem, takt_folder_in(folder, name).path);
    return true;
}

takt_status takt_folder_remove(const takt_folder *folder, const char *name, takt_error *error)
{
    takt_folder inner = takt_folder_in(folder, name);
    int result = takt_fs_remove(inner.filesystem, inner.path);
    if (result == -ENOTEMPTY || result == -EEXIST) {
        (void)takt_fs_list(inner.filesystem, inner.path, remove_file, &inner);
        (void)takt_fs_sync_folder(inner.filesystem, inner.path);
        result = takt_fs_remove(inner.filesystem, inner.path);
    }
    return result == -ENOENT ? TAKT_OK
           : result < 0      ? takt_fs_fail(error, result, "remove", inner.path)
                             : takt_folder_sync(folder, error);
}

typedef struct sweep {
    bool (*goes)(const char *name);
    char found[256];
} sweep;

static bool find_name(void *context, const char *name)
{
    sweep *self = context;
    if (strlen(name) < sizeof self->found && self->goes(name)) {
        memcpy(self->found, name, strlen(name) + 1);
    }
    return !self->found[0];
}

/* Removing lists a folder too, so it is done between listings. */
takt_status takt_folder_sweep(const takt_folder *folder, bool (*goes)(const char *name),
                              takt_error *error)
{
    takt_status status = TAKT_OK;
    while (status == TAKT_OK) {
        sweep self = {.goes = goes};
        int result = takt_fs_list(folder->filesystem, folder->path, find_name, &self);
        if (result < 0 || !self.found[0]) {
            return result < 0 ? takt_fs_fail(error, result, "list", folder->path) : TAKT_OK;
        }
        status = takt_folder_remove(folder, self.found, error);
    }
    return status;
}

takt_status takt_folder_store(const takt_folder *folder, const char *name, const void *bytes,
                              uint64_t count, takt_error *error)
{
    const takt_filesystem *filesystem = folder->filesystem;
    takt_words partial;
    (void)snprintf(partial.text, sizeof partial.text, "%s.partial", name);
    takt_folder draft = takt_folder_in(folder, partial.text);
    (void)takt_fs_remove(filesystem, draft.path);
    int file = takt_fs_open(filesystem, draft.path, TAKT_OPEN_CREATE | TAKT_OPEN_PRIVATE);
    if (file < 0) {
        return takt_fs_fail(error, file, "create", draft.path);
    }
    uint64_t checksum = takt_checksum_of(bytes, count);
    int result = takt_fs_write_all(filesystem, file, bytes, count, 0);
    if (result == 0) {
        result = takt_fs_write_all(filesystem, file, &checksum, sizeof checksum, count);
    }
    result = result < 0 ? result : takt_fs_sync(filesystem, file);
    (void)takt_fs_close(filesystem, file);
    return result < 0 ? takt_fs_fail(error, result, "write", draft.path)
                      : takt_folder_rename(folder, partial.text, name, error);
}

static takt_status refuse_damage(const takt_folder *folder, const char *name, takt_error *error)
{
    return takt_fail(error, TAKT_DAMAGED, "%s is damaged, or is from another release of takt",
                     takt_folder_in(folder, name).path);
}

takt_status takt_folder_fetch(const takt_folder *folder, const char *name, takt_arena *scratch,
                              void **bytes, uint64_t *count, takt_error *error)
{
    const takt_filesystem *filesystem = folder->filesystem;
    takt_folder stored = takt_folder_in(folder, name);
    int file = takt_fs_open(filesystem, stored.path, 0);
    if (file < 0) {
        return file == -ENOENT ? TAKT_END : takt_fs_fail(error, file, "open", stored.path);
    }
    takt_file_facts facts = {0};
    int result = takt_fs_describe(filesystem, file, &facts);
    char *memory = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, facts.bytes, TAKT_CACHE_LINE);
    if (result == 0 && memory) {
        result = takt_fs_read_all(filesystem, file, memory, facts.bytes, 0);
    }
    (void)takt_fs_close(filesystem, file);
    if (result < 0) {
        return takt_fs_fail(error, result, "read", stored.path);
    }
    if (!memory) {
        return takt_scratch_exhausted(scratch, error);
    }
    *bytes = memory;
    *count = takt_excess(facts.bytes, sizeof(uint64_t));
    uint64_t checksum = takt_checksum_of(memory, *count);
    return facts.bytes >= sizeof checksum &&
                   memcmp(memory + *count, &checksum, sizeof checksum) == 0
               ? TAKT_OK
               : refuse_damage(folder, name, error);
}

takt_status takt_folder_fetch_record(const takt_folder *folder, const char *name,
                                     takt_arena scratch, void *record, uint64_t count,
                                     takt_error *error)
{
    void *bytes = NULL;
    uint64_t found = 0;
    takt_status status = takt_folder_fetch(folder, name, &scratch, &bytes, &found, error);
    if (status != TAKT_OK || !bytes || found != count) {
        return status != TAKT_OK ? status : refuse_damage(folder, name, error);
    }
    memcpy(record, bytes, count);
    return TAKT_OK;
}
