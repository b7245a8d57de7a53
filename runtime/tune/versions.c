#include "runtime/tune/versions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PARTIAL ".partial"
#define NEW_LINK_NAME TAKT_CURRENT_NAME PARTIAL

static takt_words name_of(const char *lead, uint64_t number, const char *ending)
{
    takt_words name;
    (void)snprintf(name.text, sizeof name.text, "%s%" PRIu64 "%s", lead, number, ending);
    return name;
}

/* 0 unless it is spelt as takt spells it. */
static uint64_t number_in(const char *name, const char *ending)
{
    uint64_t number = strtoull(name, NULL, 10);
    return strcmp(name, name_of("", number, ending).text) == 0 ? number : 0;
}

static takt_status make_link(const takt_folder *out, uint64_t number, takt_error *error)
{
    takt_folder link = takt_folder_in(out, NEW_LINK_NAME);
    (void)takt_fs_remove(out->filesystem, link.path);
    int result = takt_fs_make_link(out->filesystem,
                                   name_of(TAKT_VERSIONS_NAME "/", number, "").text, link.path);
    if (result == -EPERM || result == -EOPNOTSUPP) {
        return takt_fail(error, TAKT_INVALID,
                         "--out %s is on a filesystem without symbolic links; choose another",
                         out->path);
    }
    return result < 0 ? takt_fs_fail(error, result, "make the link", link.path) : TAKT_OK;
}

takt_status takt_versions_open(const takt_folder *out, takt_error *error)
{
    takt_folder versions = takt_folder_in(out, TAKT_VERSIONS_NAME);
    int result = takt_fs_make_folders(out->filesystem, versions.path);
    takt_status status = result < 0 ? takt_fs_fail(error, result, "make the folder", versions.path)
                                    : takt_folder_sync(&versions, error);
    status = status == TAKT_OK ? make_link(out, 0, error) : status;
    return status == TAKT_OK ? takt_folder_remove(out, NEW_LINK_NAME, error) : status;
}

takt_folder takt_version_folder(const takt_folder *out, uint64_t number)
{
    return takt_folder_in(out, name_of(TAKT_VERSIONS_NAME "/", number, "").text);
}

takt_status takt_version_read(const takt_folder *out, uint64_t number, takt_arena scratch,
                              takt_version *version, takt_error *error)
{
    takt_folder folder = takt_version_folder(out, number);
    return takt_folder_fetch_record(&folder, TAKT_VERSION_NAME, scratch, version, sizeof *version,
                                    error);
}

takt_status takt_version_read_served(const takt_folder *out, takt_arena scratch,
                                     takt_version *version, takt_error *error)
{
    *version = (takt_version){0};
    takt_folder current = takt_folder_in(out, TAKT_CURRENT_NAME);
    takt_file_facts served = {0};
    takt_file_facts kept = {0};
    if (takt_fs_describe_path(out->filesystem, current.path, &served) == -ENOENT) {
        return TAKT_OK;
    }
    takt_status status = takt_folder_fetch_record(&current, TAKT_VERSION_NAME, scratch, version,
                                                  sizeof *version, error);
    (void)takt_fs_describe_path(out->filesystem, takt_version_folder(out, version->number).path,
                                &kept);
    /* Some ways of copying a folder turn its links into what they lead to. */
    if (status == TAKT_END || (status == TAKT_OK && served.inode != kept.inode)) {
        return takt_fail(error, TAKT_DAMAGED, "%s is not a link to one of the versions",
                         current.path);
    }
    return status;
}

typedef struct search {
    uint64_t limit, found;
} search;

static bool note_number(void *context, const char *name)
{
    search *self = context;
    uint64_t number = number_in(name, "");
    self->found = number < self->limit ? takt_max(self->found, number) : self->found;
    return true;
}

takt_status takt_versions_last(const takt_folder *out, uint64_t limit, uint64_t *number,
                               takt_error *error)
{
    takt_folder versions = takt_folder_in(out, TAKT_VERSIONS_NAME);
    search self = {.limit = limit};
    int result = takt_fs_list(out->filesystem, versions.path, note_number, &self);
    *number = self.found;
    return result < 0 ? takt_fs_fail(error, result, "list", versions.path) : TAKT_OK;
}

takt_status takt_version_begin(const takt_folder *out, uint64_t number, takt_folder *draft,
                               takt_error *error)
{
    takt_folder versions = takt_folder_in(out, TAKT_VERSIONS_NAME);
    takt_words name = name_of("", number, PARTIAL);
    *draft = takt_folder_in(&versions, name.text);
    takt_status status = takt_folder_remove(&versions, name.text, error);
    int result = status == TAKT_OK ? takt_fs_make_folders(out->filesystem, draft->path) : 0;
    return result < 0 ? takt_fs_fail(error, result, "make the folder", draft->path) : status;
}

takt_status takt_version_commit(const takt_folder *out, const takt_version *version,
                                takt_error *error)
{
    takt_folder versions = takt_folder_in(out, TAKT_VERSIONS_NAME);
    takt_words name = name_of("", version->number, PARTIAL);
    takt_folder draft = takt_folder_in(&versions, name.text);
    /* Storing syncs the folder, and so the names of all its files. */
    takt_status status =
        takt_folder_store(&draft, TAKT_VERSION_NAME, version, sizeof *version, error);
    return status == TAKT_OK ? takt_folder_rename(&versions, name.text,
                                                  name_of("", version->number, "").text, error)
                             : status;
}

takt_status takt_version_serve(const takt_folder *out, uint64_t number, takt_error *error)
{
    takt_folder current = takt_folder_in(out, TAKT_CURRENT_NAME);
    if (number == 0) {
        int result = takt_fs_remove(out->filesystem, current.path);
        return result < 0 && result != -ENOENT ? takt_fs_fail(error, result, "remove", current.path)
                                               : takt_folder_sync(out, error);
    }
    takt_status status = make_link(out, number, error);
    return status == TAKT_OK ? takt_folder_rename(out, NEW_LINK_NAME, TAKT_CURRENT_NAME, error)
                             : status;
}

static bool is_partial(const char *name)
{
    return number_in(name, PARTIAL) > 0;
}

takt_status takt_versions_prune(const takt_folder *out, const takt_version *served, uint32_t count,
                                takt_error *error)
{
    takt_folder versions = takt_folder_in(out, TAKT_VERSIONS_NAME);
    uint64_t parent = count > 1 ? served->parent : 0;
    uint64_t room = takt_excess(count, parent > 0 ? 2 : 1);
    uint64_t number = UINT64_MAX;
    takt_status status = takt_folder_sweep(&versions, is_partial, error);
    while (status == TAKT_OK &&
           (status = takt_versions_last(out, number, &number, error)) == TAKT_OK && number > 0) {
        if (number == served->number || number == parent) {
            continue;
        }
        if (room > 0) {
            room--;
        } else {
            status = takt_folder_rename(&versions, name_of("", number, "").text,
                                        name_of("", number, PARTIAL).text, error);
        }
    }
    return status == TAKT_OK ? takt_folder_sweep(&versions, is_partial, error) : status;
}
