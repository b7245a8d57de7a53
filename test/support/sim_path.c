/* POSIX's rules for paths, over the simulated disk's store. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "test/support/sim_store.h"

/* A link's target is relative, and has only plain names. */
static int follow(const sim_store *store, int link)
{
    if (link == SIM_NOWHERE || !store->nodes[link].target[0]) {
        return link;
    }
    int node = store->nodes[link].place.folder;
    for (const char *at = store->nodes[link].target; *at && node != SIM_NOWHERE;) {
        sim_place place = {.folder = node};
        size_t length = strcspn(at, "/");
        memcpy(place.name, at, length);
        node = sim_store_find(store, &place);
        at += length + strspn(at + length, "/");
    }
    return node;
}

/* Finds where the path leads, and what is there: SIM_NOWHERE if only its last name is missing. */
static int resolve(const sim_store *store, const char *path, sim_place *place, int *node)
{
    *place = (sim_place){.folder = SIM_NOWHERE};
    *node = SIM_ROOT;
    if (!*path) {
        return -ENOENT;
    }
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        *node = follow(store, *node);
        if (*node == SIM_NOWHERE || !store->nodes[*node].is_folder) {
            return *node == SIM_NOWHERE ? -ENOENT : -ENOTDIR;
        }
        if (length >= SIM_NAME_BYTES) {
            return -ENAMETOOLONG;
        }
        *place = (sim_place){.folder = *node};
        memcpy(place->name, path, length);
        path += length;
        if (strcmp(place->name, "..") == 0) {
            *node = *node == SIM_ROOT ? SIM_ROOT : store->nodes[*node].place.folder;
        } else if (strcmp(place->name, ".") != 0) {
            *node = sim_store_find(store, place);
        }
    }
    return 0;
}

/* A link itself, and not what it leads to. */
static int look_at(const sim_store *store, const char *path)
{
    sim_place place;
    int node = SIM_NOWHERE;
    int result = resolve(store, path, &place, &node);
    return result < 0 ? result : node == SIM_NOWHERE ? -ENOENT : node;
}

int sim_path_look_up(const sim_store *store, const char *path, bool must_be_folder)
{
    int found = look_at(store, path);
    int node = found < 0 ? SIM_NOWHERE : follow(store, found);
    if (node == SIM_NOWHERE) {
        return found < 0 ? found : -ENOENT;
    }
    return must_be_folder && !store->nodes[node].is_folder ? -ENOTDIR : node;
}

int sim_path_create(sim_store *store, const char *path, bool is_folder)
{
    sim_place place;
    int node = SIM_NOWHERE;
    int result = resolve(store, path, &place, &node);
    if (result < 0 || node != SIM_NOWHERE) {
        return result < 0 ? result : -EEXIST;
    }
    node = sim_store_add(store, is_folder);
    sim_store_move(store, node, &place);
    return node;
}

int sim_path_link(sim_store *store, const char *target, const char *path)
{
    int node = sim_path_create(store, path, false);
    if (node >= 0) {
        (void)snprintf(store->nodes[node].target, SIM_NAME_BYTES, "%s", target);
    }
    return node;
}

static bool has_children(const sim_store *store, int folder)
{
    for (int node = 0; node < store->node_count; node++) {
        if (store->nodes[node].place.folder == folder) {
            return true;
        }
    }
    return false;
}

static int check_rename(const sim_store *store, int node, const sim_place *to, int replaced)
{
    const sim_node *nodes = store->nodes;
    for (int above = to->folder; above != SIM_NOWHERE; above = nodes[above].place.folder) {
        if (above == node) {
            return -EINVAL;
        }
    }
    if (replaced == SIM_NOWHERE || replaced == node) {
        return 0;
    }
    if (nodes[replaced].is_folder != nodes[node].is_folder) {
        return nodes[replaced].is_folder ? -EISDIR : -ENOTDIR;
    }
    return has_children(store, replaced) ? -ENOTEMPTY : 0;
}

int sim_path_rename(sim_store *store, const char *from, const char *to)
{
    sim_place place;
    int replaced = SIM_NOWHERE;
    int node = look_at(store, from);
    int result = node < 0 ? node : resolve(store, to, &place, &replaced);
    result = result < 0 ? result : check_rename(store, node, &place, replaced);
    if (result == 0 && replaced != node) {
        sim_store_move(store, node, &place);
    }
    return result;
}

int sim_path_remove(sim_store *store, const char *path)
{
    int node = look_at(store, path);
    if (node < 0 || node == SIM_ROOT || has_children(store, node)) {
        return node < 0 ? node : -ENOTEMPTY;
    }
    sim_store_move(store, node, &(sim_place){.folder = SIM_NOWHERE});
    return 0;
}
