#include "io/disk/filesystem.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_ATTEMPTS = 1000, /* for a call that signals interrupt, and for an unused name */
    USUAL_ALIGNMENT = 4096
};

/* Whether the table has its own version of the call. */
#define REPLACES(filesystem, call) ((filesystem) && (filesystem)->call)

static int64_t outcome(int64_t result)
{
    return result < 0 ? -errno : result;
}

static bool interrupted(int64_t result, unsigned *attempts)
{
    return result == -EINTR && ++*attempts < MAX_ATTEMPTS;
}

/* A path as the *at calls take it. */
typedef struct location {
    int folder;
    const char *path;
} location;

static location locate(const takt_filesystem *filesystem, const char *path)
{
    const char *anchor = filesystem ? filesystem->anchor_path : NULL;
    size_t length = anchor ? strlen(anchor) : 0;
    if (length == 0 || strncmp(path, anchor, length) != 0 ||
        (path[length] && path[length] != '/' && anchor[length - 1] != '/')) {
        return (location){AT_FDCWD, path};
    }
    path += length + strspn(path + length, "/");
    return (location){filesystem->anchor, *path ? path : "."};
}

/* `mode` is for a file that this creates. */
static int open_path(location at, int flags, mode_t mode)
{
    int result = 0;
    unsigned attempts = 0;
    do {
        result = (int)outcome(openat(at.folder, at.path, flags | O_CLOEXEC | O_NOCTTY, mode));
    } while (interrupted(result, &attempts));
    return result;
}

static int create_file(location at, int direct, mode_t mode)
{
    int file = open_path(at, O_RDWR | O_CREAT | O_EXCL | direct, mode);
    if (file == -EINVAL && direct) {
        /* Linux creates the file before it refuses O_DIRECT. O_EXCL says that it is ours. */
        (void)unlinkat(at.folder, at.path, 0);
    }
    return file;
}

/* It holds weights and activations, and without O_TMPFILE has a name for a moment. */
static int create_unnamed(location at, int direct)
{
    int file = open_path(at, O_RDWR | O_TMPFILE | O_EXCL | direct, 0600);
    if (file != -EOPNOTSUPP && file != -EISDIR) {
        return file;
    }
    char path[TAKT_PATH_BYTES];
    file = -EEXIST;
    for (unsigned attempt = 0; attempt < MAX_ATTEMPTS && file == -EEXIST; attempt++) {
        char name[48];
        (void)snprintf(name, sizeof name, ".takt-%ld-%u", (long)getpid(), attempt);
        file = takt_path_join(path, at.path, name);
        file = file < 0 ? file : create_file((location){at.folder, path}, direct, 0600);
    }
    int unlinked = file < 0 ? 0 : (int)outcome(unlinkat(at.folder, path, 0));
    if (unlinked < 0) {
        (void)close(file);
        return unlinked;
    }
    return file;
}

static int open_existing(location at, int flags)
{
    /* Opening a pipe would wait for its other end. Left set, the flag would stop io_uring waiting.
     */
    int file = open_path(at, flags | O_NONBLOCK, 0);
    int cleared = file < 0 ? 0 : (int)outcome(fcntl(file, F_SETFL, flags));
    if (cleared < 0) {
        (void)close(file);
        return cleared;
    }
    return file;
}

int takt_fs_open(const takt_filesystem *filesystem, const char *path, unsigned flags)
{
    if (REPLACES(filesystem, open)) {
        return filesystem->open(filesystem->context, path, flags);
    }
    location at = locate(filesystem, path);
    int direct = flags & TAKT_OPEN_DIRECT ? O_DIRECT : 0;
    if (flags & TAKT_OPEN_UNNAMED) {
        return create_unnamed(at, direct);
    }
    if (flags & TAKT_OPEN_CREATE) {
        return create_file(at, direct, flags & TAKT_OPEN_PRIVATE ? 0600 : 0666);
    }
    int exclusive = flags & TAKT_OPEN_EXCLUSIVE ? O_EXCL : 0;
    return open_existing(at, (flags & TAKT_OPEN_WRITE ? O_RDWR : O_RDONLY) | direct | exclusive);
}

int takt_fs_close(const takt_filesystem *filesystem, int file)
{
    if (REPLACES(filesystem, close)) {
        return filesystem->close(filesystem->context, file);
    }
    return (int)outcome(close(file));
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec;
}

int takt_fs_describe(const takt_filesystem *filesystem, int file, takt_file_facts *facts)
{
    *facts = (takt_file_facts){0};
    if (REPLACES(filesystem, describe)) {
        return filesystem->describe(filesystem->context, file, facts);
    }
    struct stat status;
    if (fstat(file, &status) < 0) {
        return -errno;
    }
    facts->kind = S_ISREG(status.st_mode)   ? TAKT_FILE_REGULAR
                  : S_ISDIR(status.st_mode) ? TAKT_FILE_FOLDER
                  : S_ISBLK(status.st_mode) ? TAKT_FILE_BLOCK_DEVICE
                                            : TAKT_FILE_OTHER;
    off_t bytes = S_ISBLK(status.st_mode) ? lseek(file, 0, SEEK_END) : status.st_size;
    facts->bytes = (uint64_t)bytes;
    facts->device = status.st_dev;
    facts->inode = status.st_ino;
    facts->modified_ns = nanoseconds(status.st_mtim);
    facts->changed_ns = nanoseconds(status.st_ctim);
    return bytes < 0 ? -errno : 0;
}

int takt_fs_alignment(const takt_filesystem *filesystem, int file)
{
    if (REPLACES(filesystem, alignment)) {
        return filesystem->alignment(filesystem->context, file);
    }
#ifdef STATX_DIOALIGN
    struct statx status;
    if (statx(file, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
        (status.stx_mask & STATX_DIOALIGN)) {
        uint32_t offsets = status.stx_dio_offset_align;
        uint32_t memory = status.stx_dio_mem_align;
        return (int)(offsets > memory ? offsets : memory);
    }
#endif
    return USUAL_ALIGNMENT;
}

int64_t takt_fs_read(const takt_filesystem *filesystem, int file, void *memory, uint64_t bytes,
                     uint64_t offset)
{
    if (REPLACES(filesystem, read)) {
        return filesystem->read(filesystem->context, file, memory, bytes, offset);
    }
    int64_t result = 0;
    unsigned attempts = 0;
    do {
        result = outcome(pread(file, memory, bytes, (off_t)offset));
    } while (interrupted(result, &attempts));
    return result;
}

int64_t takt_fs_write(const takt_filesystem *filesystem, int file, const void *memory,
                      uint64_t bytes, uint64_t offset)
{
    if (REPLACES(filesystem, write)) {
        return filesystem->write(filesystem->context, file, memory, bytes, offset);
    }
    int64_t result = 0;
    unsigned attempts = 0;
    do {
        result = outcome(pwrite(file, memory, bytes, (off_t)offset));
    } while (interrupted(result, &attempts));
    return result;
}

uint64_t takt_fs_free_bytes(const takt_filesystem *filesystem, int file)
{
    struct statfs space;
    if (!takt_fs_is_native(filesystem) || fstatfs(file, &space) != 0 || space.f_blocks == 0) {
        return UINT64_MAX;
    }
    /* Some blocks are kept for root. */
    return (uint64_t)(geteuid() == 0 ? space.f_bfree : space.f_bavail) * (uint64_t)space.f_bsize;
}

/* fallocate takes every free block before it gives up, which would fail other runs' writes. */
static bool cannot_fit(int file, uint64_t bytes)
{
    struct stat status;
    return fstat(file, &status) == 0 && bytes > (uint64_t)status.st_size &&
           bytes - (uint64_t)status.st_size > takt_fs_free_bytes(NULL, file);
}

int takt_fs_allocate(const takt_filesystem *filesystem, int file, uint64_t bytes)
{
    if (REPLACES(filesystem, allocate)) {
        return filesystem->allocate(filesystem->context, file, bytes);
    }
    if (bytes > INT64_MAX || cannot_fit(file, bytes)) {
        return -ENOSPC;
    }
    int result = 0;
    unsigned attempts = 0;
    do {
        result = bytes == 0 ? 0 : (int)outcome(fallocate(file, 0, 0, (off_t)bytes));
    } while (interrupted(result, &attempts));
    return result;
}

int takt_fs_truncate(const takt_filesystem *filesystem, int file, uint64_t bytes)
{
    if (REPLACES(filesystem, truncate)) {
        return filesystem->truncate(filesystem->context, file, bytes);
    }
    int result = 0;
    unsigned attempts = 0;
    do {
        result = (int)outcome(ftruncate(file, (off_t)bytes));
    } while (interrupted(result, &attempts));
    return result;
}

int takt_fs_sync(const takt_filesystem *filesystem, int file)
{
    if (REPLACES(filesystem, sync)) {
        return filesystem->sync(filesystem->context, file);
    }
    return (int)outcome(fdatasync(file));
}

int takt_fs_lock(const takt_filesystem *filesystem, int file)
{
    if (REPLACES(filesystem, lock)) {
        return filesystem->lock(filesystem->context, file);
    }
    return (int)outcome(flock(file, LOCK_EX | LOCK_NB));
}

int takt_fs_sync_folder(const takt_filesystem *filesystem, const char *path)
{
    if (REPLACES(filesystem, sync_folder)) {
        return filesystem->sync_folder(filesystem->context, path);
    }
    int folder = open_path(locate(filesystem, path), O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0) {
        return folder;
    }
    int result = (int)outcome(fsync(folder));
    (void)close(folder);
    /* Some network filesystems cannot sync a folder, since their servers already have. */
    return result == -EINVAL ? 0 : result;
}

int takt_fs_rename(const takt_filesystem *filesystem, const char *from, const char *to)
{
    if (REPLACES(filesystem, rename)) {
        return filesystem->rename(filesystem->context, from, to);
    }
    location source = locate(filesystem, from);
    location target = locate(filesystem, to);
    return (int)outcome(renameat(source.folder, source.path, target.folder, target.path));
}

int takt_fs_remove(const takt_filesystem *filesystem, const char *path)
{
    if (REPLACES(filesystem, remove)) {
        return filesystem->remove(filesystem->context, path);
    }
    location at = locate(filesystem, path);
    int result = (int)outcome(unlinkat(at.folder, at.path, 0));
    return result == -EISDIR ? (int)outcome(unlinkat(at.folder, at.path, AT_REMOVEDIR)) : result;
}

int takt_fs_make_folder(const takt_filesystem *filesystem, const char *path)
{
    if (REPLACES(filesystem, make_folder)) {
        return filesystem->make_folder(filesystem->context, path);
    }
    location at = locate(filesystem, path);
    return (int)outcome(mkdirat(at.folder, at.path, 0777));
}

int takt_fs_make_link(const takt_filesystem *filesystem, const char *target, const char *path)
{
    if (REPLACES(filesystem, make_link)) {
        return filesystem->make_link(filesystem->context, target, path);
    }
    location at = locate(filesystem, path);
    return (int)outcome(symlinkat(target, at.folder, at.path));
}

static bool visit_entries(const char *entries, size_t bytes, takt_name_visitor *visit,
                          void *context)
{
    unsigned short length = 0;
    for (size_t at = 0; at < bytes; at += length) {
        memcpy(&length, entries + at + offsetof(struct dirent64, d_reclen), sizeof length);
        const char *name = entries + at + offsetof(struct dirent64, d_name);
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !visit(context, name)) {
            return false;
        }
    }
    return true;
}

int takt_fs_list(const takt_filesystem *filesystem, const char *path, takt_name_visitor *visit,
                 void *context)
{
    if (REPLACES(filesystem, list)) {
        return filesystem->list(filesystem->context, path, visit, context);
    }
    int folder = open_path(locate(filesystem, path), O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0) {
        return folder;
    }
    _Alignas(struct dirent64) char entries[2048];
    int64_t bytes = 0;
    do {
        bytes = outcome(syscall(SYS_getdents64, folder, entries, sizeof entries));
    } while (bytes > 0 && visit_entries(entries, (size_t)bytes, visit, context));
    (void)close(folder);
    return bytes < 0 ? (int)bytes : 0;
}
