#include "io/disk/append.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define PARTIAL ".partial"

static void append(void *context, const char *bytes, size_t count)
{
    takt_appender *self = context;
    if (self->result >= 0) {
        self->result = TAKT_ACCESS(self->disk, write_all, self->handle, bytes, count, self->bytes);
        self->bytes += count;
    }
}

void takt_appender_open(takt_appender *self, takt_disk *disk, const char *folder, const char *name)
{
    *self = (takt_appender){.text = {.write = append, .context = self}, .disk = disk};
    int handle = takt_path_join(self->path, folder, name);
    handle = handle < 0 ? handle : TAKT_ACCESS(disk, open, self->path, TAKT_OPEN_WRITE);
    handle = handle == -ENOENT ? TAKT_ACCESS(disk, open, self->path, TAKT_OPEN_CREATE) : handle;
    takt_file_facts facts = {0};
    self->handle = handle;
    self->result = handle < 0 ? handle : TAKT_ACCESS(disk, describe, handle, &facts);
    self->bytes = facts.bytes;
}

void takt_appender_replace(takt_appender *self, takt_disk *disk, const char *path, unsigned flags)
{
    *self = (takt_appender){.text = {.write = append, .context = self}, .disk = disk};
    self->handle = self->result = -ENAMETOOLONG;
    if (snprintf(self->path, sizeof self->path, "%s" PARTIAL, path) < (int)sizeof self->path) {
        (void)TAKT_ACCESS(disk, remove, self->path);
        self->handle = self->result = TAKT_ACCESS(disk, open, self->path, TAKT_OPEN_CREATE | flags);
    }
}

void takt_appender_cut(takt_appender *self, uint64_t bytes)
{
    if (self->result >= 0 && self->bytes > bytes) {
        self->result = TAKT_ACCESS(self->disk, truncate, self->handle, bytes);
        self->bytes = bytes;
    }
}

void takt_appender_copy(takt_appender *self, int file, uint64_t begin, uint64_t end)
{
    char buffer[8192];
    takt_text_flush(&self->text);
    for (; self->result >= 0 && begin < end; begin += sizeof buffer) {
        size_t count = takt_min(sizeof buffer, end - begin);
        self->result = TAKT_ACCESS(self->disk, read_all, file, buffer, count, begin);
        append(self, buffer, count);
    }
}

takt_status takt_appender_close(takt_appender *self, bool syncs, takt_error *error)
{
    takt_text_flush(&self->text);
    if (syncs && self->result >= 0) {
        self->result = TAKT_ACCESS(self->disk, sync, self->handle);
    }
    int closed = self->handle < 0 ? 0 : TAKT_ACCESS(self->disk, close, self->handle);
    self->result = self->result < 0 ? self->result : closed;
    return self->result < 0 ? takt_fs_fail(error, self->result, "write", self->path) : TAKT_OK;
}

takt_status takt_appender_commit(takt_appender *self, takt_error *error)
{
    char path[TAKT_PATH_BYTES];
    (void)snprintf(path, sizeof path, "%.*s", (int)(strlen(self->path) - strlen(PARTIAL)),
                   self->path);
    int result = takt_appender_close(self, true, error) == TAKT_OK
                     ? TAKT_ACCESS(self->disk, rename, self->path, path)
                     : self->result;
    if (result < 0) {
        (void)(self->handle >= 0 && TAKT_ACCESS(self->disk, remove, self->path));
        return takt_fs_fail(error, result, "write", path);
    }
    return takt_access_sync_folder(self->disk, takt_path_cut(path) > 0 ? path : ".", error);
}
