/* A night's folders and its own small files. Calls block. */
#ifndef TAKT_RUNTIME_TUNE_FILES_H
#define TAKT_RUNTIME_TUNE_FILES_H

#include "arena/arena.h"
#include "io/disk/filesystem.h"

#define TAKT_NIGHT_LOCK_NAME "tune.lock"

/* Its path leaves room for the names that a night adds. */
typedef struct takt_folder {
    const takt_filesystem *filesystem;
    char path[TAKT_PATH_BYTES];
} takt_folder;

/* The folder or file of that name in it. */
takt_folder takt_folder_in(const takt_folder *folder, const char *name);

bool takt_folder_has(const takt_folder *folder, const char *name);

/* Makes the folder and locks it, until *lock is closed. One that no night has locked before is
 * refused if it holds any of `own`, or with a null list anything. Lists end in null. */
takt_status takt_folder_claim(const takt_folder *folder, const char *const *own, int *lock,
                              takt_error *error);

takt_status takt_folder_sync(const takt_folder *folder, takt_error *error);

/* Both are durable. The second takes a file, a link or a folder of files, which may be missing. */
takt_status takt_folder_rename(const takt_folder *folder, const char *from, const char *to,
                               takt_error *error);
takt_status takt_folder_remove(const takt_folder *folder, const char *name, takt_error *error);

/* Removes all for which `goes` is true. */
takt_status takt_folder_sweep(const takt_folder *folder, bool (*goes)(const char *name),
                              takt_error *error);

/* Replaces the file, atomically and durably, by one that only its owner may read. A checksum
 * follows the bytes. */
takt_status takt_folder_store(const takt_folder *folder, const char *name, const void *bytes,
                              uint64_t count, takt_error *error);

/* What was stored, in `scratch`. TAKT_END if there is no such file, and else TAKT_DAMAGED. */
takt_status takt_folder_fetch(const takt_folder *folder, const char *name, takt_arena *scratch,
                              void **bytes, uint64_t *count, takt_error *error);

/* The same for a file of a known size, into *record. A failure leaves that alone. */
takt_status takt_folder_fetch_record(const takt_folder *folder, const char *name,
                                     takt_arena scratch, void *record, uint64_t count,
                                     takt_error *error);

#endif
