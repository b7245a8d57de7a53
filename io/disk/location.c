#include "io/disk/location.h"

#include <errno.h>
#include <string.h>

enum {
    /* Under a seal even the root may not be read, and so is never seen to be reached. */
    MOST_UNREADABLE = 32
};

takt_location takt_location_of(takt_disk *disk, const char *path)
{
    takt_file_facts facts = {0};
    bool known = path && TAKT_ACCESS(disk, describe_path, path, &facts) == 0;
    return known ? (takt_location){facts.device, facts.inode} : (takt_location){0};
}

/* Makes `folder` the path of its parent. False at the root, or when the path would be too long. */
static bool climb(takt_disk *disk, char folder[TAKT_PATH_BYTES])
{
    size_t length = strlen(folder);
    takt_file_facts below = {0};
    int result = TAKT_ACCESS(disk, describe_path, folder, &below);
    /* A folder that may not be read may still be passed through. */
    if ((below.inode == 0 && result != -EACCES) || length + sizeof "/.." > TAKT_PATH_BYTES) {
        return false;
    }
    memcpy(folder + length, "/..", sizeof "/..");
    return !takt_location_is(takt_location_of(disk, folder),
                             (takt_location){below.device, below.inode});
}

bool takt_location_contains(takt_disk *disk, takt_location outer, const char *folder)
{
    char path[TAKT_PATH_BYTES];
    bool found = false;
    unsigned unreadable = 0;
    for (bool more = takt_path_join(path, "", folder) == 0; more && !found;
         more = unreadable < MOST_UNREADABLE && climb(disk, path)) {
        takt_location here = takt_location_of(disk, path);
        unreadable = here.inode == 0 ? unreadable + 1 : 0;
        found = takt_location_is(here, outer);
    }
    return found;
}
