/* Giving prepared examples a name. */
#include <errno.h>
#include <stdio.h>

#include "io/examples/prepared.h"

takt_status takt_examples_check_path(const takt_filesystem *filesystem, const char *path,
                                     takt_error *error)
{
    int file = takt_fs_open(filesystem, path, 0);
    if (file < 0) {
        return file == -ENOENT ? TAKT_OK : takt_fs_fail(error, file, "open", path);
    }
    takt_file_facts facts = {0};
    char head[16] = {0};
    bool is_replaceable =
        takt_fs_describe(filesystem, file, &facts) == 0 && facts.kind == TAKT_FILE_REGULAR &&
        takt_fs_read_all(filesystem, file, head, takt_min(sizeof head, facts.bytes), 0) == 0 &&
        (facts.bytes == 0 || takt_prepared_has_magic(head));
    (void)takt_fs_close(filesystem, file);
    return is_replaceable ? TAKT_OK
                          : takt_fail(error, TAKT_INVALID,
                                      "%s exists and holds no prepared examples; remove it, or use "
                                      "another name",
                                      path);
}

static int copy(const takt_examples *examples, int file)
{
    char buffer[16 << 10];
    takt_file_facts facts = {0};
    int result = takt_fs_describe(examples->filesystem, examples->file, &facts);
    for (uint64_t done = 0; result == 0 && done < facts.bytes; done += sizeof buffer) {
        uint64_t bytes = takt_min(sizeof buffer, facts.bytes - done);
        result = takt_fs_read_all(examples->filesystem, examples->file, buffer, bytes, done);
        if (result == 0) {
            result = takt_fs_write_all(examples->filesystem, file, buffer, bytes, done);
        }
    }
    return result < 0 ? result : takt_fs_sync(examples->filesystem, file);
}

takt_status takt_examples_save(const takt_examples *examples, const char *path, takt_error *error)
{
    const takt_filesystem *filesystem = examples->filesystem;
    takt_status status = takt_examples_check_path(filesystem, path, error);
    if (status != TAKT_OK) {
        return status;
    }
    char partial[TAKT_PATH_BYTES];
    int file = -ENAMETOOLONG;
    if (snprintf(partial, sizeof partial, "%s.partial", path) < TAKT_PATH_BYTES) {
        (void)takt_fs_remove(filesystem, partial); /* what a kill has left */
        file = takt_fs_open(filesystem, partial, TAKT_OPEN_CREATE | TAKT_OPEN_PRIVATE);
    }
    if (file < 0) {
        return takt_fs_fail(error, file, "create", path);
    }
    int result = copy(examples, file);
    (void)takt_fs_close(filesystem, file);
    result = result < 0 ? result : takt_fs_rename(filesystem, partial, path);
    if (result < 0) {
        (void)takt_fs_remove(filesystem, partial);
    } else {
        result = takt_fs_sync_folder(filesystem, takt_path_cut(partial) > 0 ? partial : ".");
    }
    return result < 0 ? takt_fs_fail(error, result, "write", path) : TAKT_OK;
}
