/* The part of filesystem.h that is built on the table, and so is the same for every filesystem. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "io/disk/filesystem.h"

int takt_fs_describe_path(const takt_filesystem *filesystem, const char *path,
                          takt_file_facts *facts)
{
    int file = takt_fs_open(filesystem, path, 0);
    if (file < 0) {
        return file;
    }
    int result = takt_fs_describe(filesystem, file, facts);
    (void)takt_fs_close(filesystem, file);
    return result;
}

/* Makes the folder named by the first `end` characters, whose last name starts at `start`. */
static int make_step(const takt_filesystem *filesystem, const char *path, size_t start, size_t end)
{
    char prefix[TAKT_PATH_BYTES];
    memcpy(prefix, path, end);
    prefix[end] = '\0';
    int made = takt_fs_make_folder(filesystem, prefix);
    if (made < 0 && made != -EEXIST) {
        return made;
    }
    prefix[start] = '\0';
    int synced = takt_fs_sync_folder(filesystem, start > 0 ? prefix : ".");
    /* A folder that exists may come from a run that was killed before this sync, so it is synced
     * too. Its parent may also be one that we cannot read, which we then did not change. */
    return made < 0 && (synced == -EACCES || synced == -EROFS) ? 0 : synced;
}

int takt_fs_make_folders(const takt_filesystem *filesystem, const char *path)
{
    if (strlen(path) >= TAKT_PATH_BYTES) {
        return -ENAMETOOLONG;
    }
    int result = 0;
    for (size_t start = strspn(path, "/"); result == 0 && path[start];) {
        size_t end = start + strcspn(path + start, "/");
        result = make_step(filesystem, path, start, end);
        start = end + strspn(path + end, "/");
    }
    takt_file_facts facts = {0};
    result = result < 0 ? result : takt_fs_describe_path(filesystem, path, &facts);
    return result == 0 && facts.kind != TAKT_FILE_FOLDER ? -ENOTDIR : result;
}

uint32_t takt_fs_existing_length(const takt_filesystem *filesystem, const char *path)
{
    char prefix[TAKT_PATH_BYTES];
    takt_file_facts facts;
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "%s", path);
    while (length > 0 && takt_fs_describe_path(filesystem, prefix, &facts) == -ENOENT) {
        length = takt_path_cut(prefix);
    }
    return (uint32_t)length;
}

void takt_fs_unmake_folders(const takt_filesystem *filesystem, const char *path,
                            uint32_t existing_length)
{
    char prefix[TAKT_PATH_BYTES];
    takt_file_facts facts;
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "%s", path);
    for (; length > existing_length; length = takt_path_cut(prefix)) {
        if (takt_fs_describe_path(filesystem, prefix, &facts) == 0 &&
            facts.kind == TAKT_FILE_FOLDER) {
            (void)takt_fs_remove(filesystem, prefix);
        }
    }
}

static const char *remedy_for(int number, takt_status *status)
{
    *status = TAKT_INVALID;
    switch (number) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
    case ENXIO:
    case ENAMETOOLONG:
        return "check the path";
    case EEXIST:
        return "remove it or choose another name";
    case EACCES:
    case EPERM:
        return "check its permissions and its folder's";
    case EMFILE:
    case ENFILE:
        *status = TAKT_SYSTEM;
        return "raise the limit on open files (ulimit -n)";
    case ENOMEM:
        *status = TAKT_SYSTEM;
        return "leave the kernel more memory";
    default:
        break;
    }
    *status = TAKT_IO;
    switch (number) {
    case ENOSPC:
    case EDQUOT:
        return "free some space or choose another disk";
    case EFBIG:
        return "raise the limit on file size (ulimit -f) or choose another disk";
    case ENODATA:
        return "it is shorter than it was; try again when no program is rewriting it";
    case EROFS:
        return "mount it for writing or choose another disk";
    default:
        return "check the disk and the kernel's log";
    }
}

int takt_fs_read_all(const takt_filesystem *filesystem, int file, void *memory, uint64_t bytes,
                     uint64_t offset)
{
    for (uint64_t done = 0; done < bytes;) {
        int64_t got =
            takt_fs_read(filesystem, file, (char *)memory + done, bytes - done, offset + done);
        if (got <= 0) {
            return got < 0 ? (int)got : -ENODATA;
        }
        done += (uint64_t)got;
    }
    return 0;
}

int takt_fs_write_all(const takt_filesystem *filesystem, int file, const void *memory,
                      uint64_t bytes, uint64_t offset)
{
    for (uint64_t done = 0; done < bytes;) {
        int64_t put = takt_fs_write(filesystem, file, (const char *)memory + done, bytes - done,
                                    offset + done);
        if (put <= 0) {
            return put < 0 ? (int)put : -EIO;
        }
        done += (uint64_t)put;
    }
    return 0;
}

takt_status takt_fs_fail(takt_error *error, int result, const char *action, const char *path)
{
    takt_status status = TAKT_IO;
    const char *remedy = remedy_for(-result, &status);
    /* A long path is cut, so that the cause and the remedy still fit. */
    return takt_fail(error, status, "cannot %s %.700s: %s; %s", action, path,
                     takt_words_errno(-result).text, remedy);
}
