/* The operating system's files behind a table of functions, so that tests can put a whole runtime
 * on a simulated disk. Everything in io/ that touches a file comes through here.
 *
 * A null table means POSIX, and so does a null entry in a table. Calls return a negative errno on
 * failure, may block, and may come from any thread. */
#ifndef TAKT_IO_DISK_FILESYSTEM_H
#define TAKT_IO_DISK_FILESYSTEM_H

#include <stdbool.h>
#include <stdint.h>

#include "arena/status.h"
#include "io/disk/path.h"

/* With none of these, an existing file or folder is opened for reading. */
enum {
    TAKT_OPEN_WRITE = 1,      /* an existing file, for reading and writing */
    TAKT_OPEN_CREATE = 2,     /* a new file, for both; -EEXIST if the name is taken */
    TAKT_OPEN_UNNAMED = 4,    /* a new file, for both, in the folder `path`; gone once closed */
    TAKT_OPEN_DIRECT = 8,     /* past the page cache; -EINVAL, leaving no new file, if refused */
    TAKT_OPEN_EXCLUSIVE = 16, /* a block device; -EBUSY if it is mounted or another has it so */
    TAKT_OPEN_PRIVATE = 32    /* a new file that only its owner may read */
};

typedef enum takt_file_kind {
    TAKT_FILE_REGULAR,
    TAKT_FILE_FOLDER,
    TAKT_FILE_OTHER,
    TAKT_FILE_BLOCK_DEVICE
} takt_file_kind;

typedef struct takt_file_facts {
    takt_file_kind kind;
    uint64_t bytes;
    /* The rest is zero where a table does not know it. */
    uint64_t device, inode;
    uint64_t modified_ns;
    uint64_t changed_ns; /* no program can set this one back, but a rename moves it too */
} takt_file_facts;

/* Gets each name in a folder but "." and "..", in no order, and returns false to stop. It may call
 * the filesystem; names added or removed meanwhile may or may not be seen. */
typedef bool takt_name_visitor(void *context, const char *name);

/* Each entry does what the takt_fs_ function of the same name promises. */
typedef struct takt_filesystem {
    void *context;
    int (*open)(void *context, const char *path, unsigned flags);
    int (*close)(void *context, int file);
    int (*describe)(void *context, int file, takt_file_facts *facts);
    int (*alignment)(void *context, int file);
    int64_t (*read)(void *context, int file, void *memory, uint64_t bytes, uint64_t offset);
    int64_t (*write)(void *context, int file, const void *memory, uint64_t bytes, uint64_t offset);
    int (*allocate)(void *context, int file, uint64_t bytes);
    int (*truncate)(void *context, int file, uint64_t bytes);
    int (*sync)(void *context, int file);
    int (*lock)(void *context, int file);
    int (*sync_folder)(void *context, const char *path);
    int (*rename)(void *context, const char *from, const char *to);
    int (*remove)(void *context, const char *path);
    int (*make_folder)(void *context, const char *path);
    int (*list)(void *context, const char *path, takt_name_visitor *visit, void *visit_context);

    /* Stands in for a device that finishes out of order, late or never: a disk queue asks which of
     * its `count` transfers, oldest first, to perform now. A negative answer means none yet. */
    int (*choose)(void *context, uint32_t count, bool waiting);

    /* With POSIX, a path in `anchor_path` is looked up from the open folder `anchor`, wherever that
     * has been moved, and whatever has taken its name. Null for none. */
    const char *anchor_path;
    int anchor;

    int (*make_link)(void *context, const char *target, const char *path);
} takt_filesystem;

/* A handle, 0 or more. Follows symbolic links, and does not wait for the other end of a pipe. */
int takt_fs_open(const takt_filesystem *filesystem, const char *path, unsigned flags);

/* The handle is gone whatever this returns. */
int takt_fs_close(const takt_filesystem *filesystem, int file);

int takt_fs_describe(const takt_filesystem *filesystem, int file, takt_file_facts *facts);

/* What direct transfers must be multiples of; 0 if the file cannot do them. */
int takt_fs_alignment(const takt_filesystem *filesystem, int file);

/* The bytes moved, which may be fewer than asked for; reading gives 0 at the end of the file. */
int64_t takt_fs_read(const takt_filesystem *filesystem, int file, void *memory, uint64_t bytes,
                     uint64_t offset);
int64_t takt_fs_write(const takt_filesystem *filesystem, int file, const void *memory,
                      uint64_t bytes, uint64_t offset);

/* Claims space for the first `bytes`, and grows the file to that size. May be -EOPNOTSUPP. */
int takt_fs_allocate(const takt_filesystem *filesystem, int file, uint64_t bytes);
int takt_fs_truncate(const takt_filesystem *filesystem, int file, uint64_t bytes);

/* Makes the file's bytes and size durable, but not its name. After a failure, trust nothing that
 * was written since the last success. */
int takt_fs_sync(const takt_filesystem *filesystem, int file);

/* Locks a file or folder until the handle is closed; -EWOULDBLOCK at once if another has it. */
int takt_fs_lock(const takt_filesystem *filesystem, int file);

/* Makes durable the names that were created, renamed or removed in the folder. */
int takt_fs_sync_folder(const takt_filesystem *filesystem, const char *path);

/* Atomic; replaces a file or an empty folder. */
int takt_fs_rename(const takt_filesystem *filesystem, const char *from, const char *to);

/* A file or an empty folder. */
int takt_fs_remove(const takt_filesystem *filesystem, const char *path);
int takt_fs_make_folder(const takt_filesystem *filesystem, const char *path);

/* A symbolic link, which is as durable as its name. Renaming and removing act on the link. */
int takt_fs_make_link(const takt_filesystem *filesystem, const char *target, const char *path);

int takt_fs_list(const takt_filesystem *filesystem, const char *path, takt_name_visitor *visit,
                 void *context);

/* What this user may still write on the open file's filesystem; UINT64_MAX if that is unknown, as
 * for a table with files of its own. */
uint64_t takt_fs_free_bytes(const takt_filesystem *filesystem, int file);

/* Whether handles are descriptors, which the kernel's own queues can take. */
static inline bool takt_fs_is_native(const takt_filesystem *filesystem)
{
    return !filesystem || !(filesystem->open || filesystem->read || filesystem->write);
}

/* Built on the calls above. */

/* 0 once all of `bytes` are moved; -ENODATA if the file ends before that. */
int takt_fs_read_all(const takt_filesystem *filesystem, int file, void *memory, uint64_t bytes,
                     uint64_t offset);
int takt_fs_write_all(const takt_filesystem *filesystem, int file, const void *memory,
                      uint64_t bytes, uint64_t offset);

int takt_fs_describe_path(const takt_filesystem *filesystem, const char *path,
                          takt_file_facts *facts);

/* Makes the folder and its missing parents, durably. -ENOTDIR if a file is in the way. */
int takt_fs_make_folders(const takt_filesystem *filesystem, const char *path);

/* How many characters of the path lead to something that exists. Ask before making its folders, and
 * takt_fs_unmake_folders can take away those that were new, as far as they are empty. */
uint32_t takt_fs_existing_length(const takt_filesystem *filesystem, const char *path);
void takt_fs_unmake_folders(const takt_filesystem *filesystem, const char *path,
                            uint32_t existing_length);

/* Fills *error with "cannot <action> <path>: <cause>; <remedy>" for a negative errno. The status is
 * TAKT_INVALID where the path itself is wrong (missing, forbidden, of the wrong kind), TAKT_SYSTEM
 * where descriptors or memory ran out, and TAKT_IO otherwise. */
takt_status takt_fs_fail(takt_error *error, int result, const char *action, const char *path);

#endif
