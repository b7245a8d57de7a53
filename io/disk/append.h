/* Text added to a file through the page cache, for logs and other files that need no disk queue.
 * `disk` is as in io/disk/access.h. A failure is kept until the close, which reports it. */
#ifndef TAKT_IO_DISK_APPEND_H
#define TAKT_IO_DISK_APPEND_H

#include "io/disk/access.h"

/* It must stay in place while it is open. */
typedef struct takt_appender {
    takt_text text; /* write to this */
    takt_disk *disk;
    int handle;
    int result;     /* the first negative errno */
    uint64_t bytes; /* in the file, without what `text` still holds */
    char path[TAKT_PATH_BYTES];
} takt_appender;

/* Opens the file at its end, and creates it if need be. */
void takt_appender_open(takt_appender *self, takt_disk *disk, const char *folder, const char *name);

/* Or begins "<path>.partial" anew, for takt_appender_commit. `flags` is TAKT_OPEN_PRIVATE or 0. */
void takt_appender_replace(takt_appender *self, takt_disk *disk, const char *path, unsigned flags);

/* Cuts it to this size. */
void takt_appender_cut(takt_appender *self, uint64_t bytes);

/* Adds a part of another open file. */
void takt_appender_copy(takt_appender *self, int file, uint64_t begin, uint64_t end);

/* With `syncs` its bytes are then durable, but not its name. */
takt_status takt_appender_close(takt_appender *self, bool syncs, takt_error *error);

/* Closes it, and gives it its path atomically and durably. After a failure it is removed. */
takt_status takt_appender_commit(takt_appender *self, takt_error *error);

#endif
