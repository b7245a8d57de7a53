#include "io/disk/append.h"

#include <errno.h>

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
    int result = self->result < 0 ? self->result : closed;
    return result < 0 ? takt_fs_fail(error, result, "write", self->path) : TAKT_OK;
}
