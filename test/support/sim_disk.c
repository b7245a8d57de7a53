#include "test/support/sim_disk.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arena/mix.h"
#include "arena/size.h"
#include "test/support/sim_store.h"

enum {
    MAX_OPEN_FILES = 4352, /* each of 64 ranks may read 64 shards */
    FIRST_HANDLE = 1 << 20 /* so that one that strays into a real system call is refused */
};

/* What an operation is subject to. */
enum {
    NEEDS_SPACE = 1,
    SLOW = 2
};

typedef struct open_file {
    int handle; /* 0 in an unused entry. Never reused, so one from before a reboot is refused. */
    int node;
    bool writable;
    bool direct;
    bool locked;
} open_file;

struct sim_disk {
    takt_filesystem table;
    pthread_mutex_t mutex;
    pthread_cond_t faults_changed;
    sim_store store;
    open_file files[MAX_OPEN_FILES];
    int last_handle;
    sim_faults faults;
    uint64_t fault_settings; /* how often they were set */
    uint64_t operations;
    uint64_t seed;
    uint64_t choices;
    bool failed; /* the operation that holds the mutex is one that fail_at fails */
};

/* Faults */

/* Takes the mutex and counts an operation. Negative if a fault stops it. */
static int begin(sim_disk *disk, unsigned traits)
{
    pthread_mutex_lock(&disk->mutex);
    uint32_t delay_us = traits & SLOW ? disk->faults.delay_us : 0;
    if (delay_us > 0) {
        pthread_mutex_unlock(&disk->mutex);
        usleep(delay_us);
        pthread_mutex_lock(&disk->mutex);
    }
    const sim_faults *faults = &disk->faults;
    uint64_t number = ++disk->operations;
    while (faults->stall_at > 0 && number >= faults->stall_at) {
        for (uint64_t setting = disk->fault_settings; setting == disk->fault_settings;) {
            pthread_cond_wait(&disk->faults_changed, &disk->mutex);
        }
        number = ++disk->operations;
    }
    disk->failed = false;
    if (faults->cut_at > 0 && number >= faults->cut_at) {
        return -EIO;
    }
    bool lasts = faults->fail_for_good && (faults->fail_errno != ENOSPC || traits & NEEDS_SPACE);
    disk->failed =
        faults->fail_at > 0 && (number == faults->fail_at || (number > faults->fail_at && lasts));
    return disk->failed ? -(faults->fail_errno ? faults->fail_errno : EIO) : 0;
}

static int end(sim_disk *disk, int64_t result)
{
    pthread_mutex_unlock(&disk->mutex);
    return (int)result;
}

static uint32_t alignment_of(const sim_disk *disk)
{
    return disk->faults.alignment ? disk->faults.alignment : 4096;
}

/* Handles */

static open_file *find_handle(sim_disk *disk, int handle)
{
    for (size_t i = 0; i < MAX_OPEN_FILES; i++) {
        if (disk->files[i].handle == handle) {
            return &disk->files[i];
        }
    }
    return NULL;
}

/* As begin, for an operation on an open file. *file is null unless the handle is good. */
static int begin_on(sim_disk *disk, unsigned traits, int handle, open_file **file)
{
    int result = begin(disk, traits);
    *file = handle >= FIRST_HANDLE ? find_handle(disk, handle) : NULL;
    return result < 0 ? result : *file ? 0 : -EBADF;
}

static sim_node *node_of(sim_disk *disk, const open_file *file)
{
    return &disk->store.nodes[file->node];
}

static bool is_open(const sim_disk *disk, int node)
{
    for (size_t i = 0; i < MAX_OPEN_FILES; i++) {
        if (disk->files[i].handle && disk->files[i].node == node) {
            return true;
        }
    }
    return false;
}

static void close_file(sim_disk *disk, open_file *file)
{
    if (node_of(disk, file)->unnamed_in != SIM_NOWHERE) {
        sim_node_empty(node_of(disk, file));
    }
    *file = (open_file){0};
}

static uint64_t used_bytes(const sim_disk *disk)
{
    uint64_t bytes = 0;
    for (int number = 0; number < disk->store.node_count; number++) {
        const sim_node *node = &disk->store.nodes[number];
        if (node->content.bytes > 0 &&
            (node->place.folder != SIM_NOWHERE || is_open(disk, number))) {
            bytes += node->content.bytes;
        }
    }
    return bytes;
}

static int check_growth(sim_disk *disk, const open_file *file, uint64_t bytes)
{
    uint64_t size = node_of(disk, file)->content.bytes;
    uint64_t capacity = disk->faults.capacity_bytes;
    if (!file->writable) {
        return -EBADF;
    }
    bool full = bytes > size && capacity > 0 && used_bytes(disk) + (bytes - size) > capacity;
    return full || bytes > INT64_MAX ? -ENOSPC : 0;
}

/* The table */

static int node_to_open(sim_disk *disk, const char *path, unsigned flags)
{
    if (flags & TAKT_OPEN_DIRECT && disk->faults.refuse_direct) {
        return -EINVAL;
    }
    if (flags & TAKT_OPEN_CREATE) {
        return sim_path_create(&disk->store, path, false);
    }
    int node = sim_path_look_up(&disk->store, path, flags & TAKT_OPEN_UNNAMED);
    if (node >= 0 && flags & TAKT_OPEN_UNNAMED) {
        int unnamed = sim_store_add(&disk->store, false);
        disk->store.nodes[unnamed].unnamed_in = node;
        return unnamed;
    }
    return node >= 0 && disk->store.nodes[node].is_folder && flags & TAKT_OPEN_WRITE ? -EISDIR
                                                                                     : node;
}

static int sim_open(void *context, const char *path, unsigned flags)
{
    sim_disk *disk = context;
    int result = begin(disk, flags & (TAKT_OPEN_CREATE | TAKT_OPEN_UNNAMED) ? NEEDS_SPACE : 0);
    open_file *file = find_handle(disk, 0);
    int node = result < 0 ? result : file ? node_to_open(disk, path, flags) : -EMFILE;
    if (node < 0) {
        return end(disk, node);
    }
    *file = (open_file){.handle = FIRST_HANDLE + disk->last_handle++,
                        .node = node,
                        .writable = (flags & ~(unsigned)TAKT_OPEN_DIRECT) != 0,
                        .direct = flags & TAKT_OPEN_DIRECT};
    return end(disk, file->handle);
}

static int sim_close(void *context, int handle)
{
    sim_disk *disk = context;
    pthread_mutex_lock(&disk->mutex);
    open_file *file = handle >= FIRST_HANDLE ? find_handle(disk, handle) : NULL;
    if (file) {
        close_file(disk, file);
    }
    return end(disk, file ? 0 : -EBADF);
}

static int sim_describe(void *context, int handle, takt_file_facts *facts)
{
    open_file *file = NULL;
    int result = begin_on(context, 0, handle, &file);
    if (result == 0) {
        const sim_node *node = node_of(context, file);
        facts->kind = node->is_folder ? TAKT_FILE_FOLDER : TAKT_FILE_REGULAR;
        facts->bytes = node->content.bytes;
    }
    return end(context, result);
}

static int sim_alignment(void *context, int handle)
{
    open_file *file = NULL;
    int result = begin_on(context, 0, handle, &file);
    return end(context, result < 0 ? result : (int)alignment_of(context));
}

/* How many of the bytes one call moves, or a negative errno. */
static int64_t admit(sim_disk *disk, const open_file *file, const void *memory, uint64_t bytes,
                     uint64_t offset)
{
    uint64_t unit = file->direct ? alignment_of(disk) : 1;
    uint64_t cap = disk->faults.transfer_cap ? disk->faults.transfer_cap : 1U << 30;
    if (node_of(disk, file)->is_folder) {
        return -EISDIR;
    }
    if (((uintptr_t)memory | bytes | offset) % unit != 0) {
        return -EINVAL;
    }
    return (int64_t)takt_min(bytes, takt_max(takt_min(cap, 1U << 30) / unit, 1) * unit);
}

static int64_t sim_read(void *context, int handle, void *memory, uint64_t bytes, uint64_t offset)
{
    open_file *file = NULL;
    int64_t result = begin_on(context, SLOW, handle, &file);
    result = result < 0 ? result : admit(context, file, memory, bytes, offset);
    if (result > 0) {
        const sim_node *node = node_of(context, file);
        uint64_t left = node->content.bytes - takt_min(offset, node->content.bytes);
        result = (int64_t)takt_min((uint64_t)result, left);
        sim_node_read(node, memory, (uint64_t)result, offset);
    }
    return end(context, result);
}

static int64_t sim_write(void *context, int handle, const void *memory, uint64_t bytes,
                         uint64_t offset)
{
    open_file *file = NULL;
    int64_t count = begin_on(context, SLOW | NEEDS_SPACE, handle, &file);
    count = count < 0 ? count : admit(context, file, memory, bytes, offset);
    int64_t result = count < 0 ? count : check_growth(context, file, offset + (uint64_t)count);
    if (result == 0) {
        sim_node_write(node_of(context, file), memory, (uint64_t)count, offset);
    }
    return end(context, result < 0 ? result : count);
}

static int resize(sim_disk *disk, int handle, uint64_t bytes, bool allocates)
{
    open_file *file = NULL;
    int result = begin_on(disk, allocates ? NEEDS_SPACE : 0, handle, &file);
    if (result == 0) {
        bool refused = allocates && disk->faults.refuse_allocate;
        result = refused ? -EOPNOTSUPP : check_growth(disk, file, bytes);
    }
    if (result == 0 && (!allocates || bytes > node_of(disk, file)->content.bytes)) {
        sim_node_resize(node_of(disk, file), bytes);
    }
    return end(disk, result);
}

static int sim_allocate(void *context, int handle, uint64_t bytes)
{
    return resize(context, handle, bytes, true);
}

static int sim_truncate(void *context, int handle, uint64_t bytes)
{
    return resize(context, handle, bytes, false);
}

static int sim_sync(void *context, int handle)
{
    sim_disk *disk = context;
    open_file *file = NULL;
    int result = begin_on(disk, SLOW | NEEDS_SPACE, handle, &file);
    if (result == 0) {
        sim_node_sync(node_of(disk, file));
    } else if (file && disk->failed) {
        sim_node_lose_unsynced(node_of(disk, file));
    }
    return end(disk, result);
}

static int sim_lock(void *context, int handle)
{
    sim_disk *disk = context;
    open_file *file = NULL;
    int result = begin_on(disk, 0, handle, &file);
    for (size_t i = 0; result == 0 && i < MAX_OPEN_FILES; i++) {
        const open_file *other = &disk->files[i];
        result = other != file && other->locked && other->node == file->node ? -EWOULDBLOCK : 0;
    }
    if (result == 0) {
        file->locked = true;
    }
    return end(disk, result);
}

static int sim_sync_folder(void *context, const char *path)
{
    sim_disk *disk = context;
    int result = begin(disk, SLOW);
    int folder = result < 0 ? result : sim_path_look_up(&disk->store, path, true);
    if (folder >= 0) {
        sim_store_sync_folder(&disk->store, folder);
    }
    return end(disk, folder < 0 ? folder : 0);
}

static int sim_rename(void *context, const char *from, const char *to)
{
    sim_disk *disk = context;
    int result = begin(disk, 0);
    return end(disk, result < 0 ? result : sim_path_rename(&disk->store, from, to));
}

static int sim_remove(void *context, const char *path)
{
    sim_disk *disk = context;
    int result = begin(disk, 0);
    return end(disk, result < 0 ? result : sim_path_remove(&disk->store, path));
}

static int sim_make_folder(void *context, const char *path)
{
    sim_disk *disk = context;
    int result = begin(disk, NEEDS_SPACE);
    if (result == -ENOSPC && sim_path_look_up(&disk->store, path, false) >= 0) {
        result = -EEXIST; /* which needs no space */
    }
    result = result < 0 ? result : sim_path_create(&disk->store, path, true);
    return end(disk, result < 0 ? result : 0);
}

static int sim_make_link(void *context, const char *target, const char *path)
{
    sim_disk *disk = context;
    int result = begin(disk, NEEDS_SPACE);
    result = result < 0 ? result : sim_path_link(&disk->store, target, path);
    return end(disk, result < 0 ? result : 0);
}

/* Names come in a shuffled order, and the visitor runs without the mutex. */
static int sim_list(void *context, const char *path, takt_name_visitor *visit, void *visit_context)
{
    sim_disk *disk = context;
    int result = begin(disk, 0);
    int folder = result < 0 ? result : sim_path_look_up(&disk->store, path, true);
    sim_place *places = NULL;
    size_t count = 0;
    for (int node = 0; folder >= 0 && node < disk->store.node_count; node++) {
        if (disk->store.nodes[node].place.folder == folder) {
            places = sim_grow(places, count, sizeof *places);
            size_t at = takt_mix_at(disk->seed, (uint64_t)node) % (count + 1);
            memmove(places + at + 1, places + at, (count++ - at) * sizeof *places);
            places[at] = disk->store.nodes[node].place;
        }
    }
    result = end(disk, folder < 0 ? folder : 0);
    for (size_t i = 0; i < count && visit(visit_context, places[i].name); i++) {
    }
    free(places);
    return result;
}

static int sim_choose(void *context, uint32_t count, bool waiting)
{
    sim_disk *disk = context;
    pthread_mutex_lock(&disk->mutex);
    if (disk->faults.silent || !disk->faults.reorder) {
        return end(disk, disk->faults.silent ? -1 : 0);
    }
    uint64_t random = takt_mix_at(disk->seed, disk->choices++);
    return end(disk, waiting || random % 16 == 0 ? (int)(random / 16 % count) : -1);
}

/* Controls */

sim_disk *sim_disk_create(uint64_t seed)
{
    sim_disk *disk = sim_grow(NULL, 0, sizeof *disk);
    *disk = (sim_disk){.seed = takt_mix(seed),
                       .table = {disk, sim_open, sim_close, sim_describe, sim_alignment, sim_read,
                                 sim_write, sim_allocate, sim_truncate, sim_sync, sim_lock,
                                 sim_sync_folder, sim_rename, sim_remove, sim_make_folder, sim_list,
                                 sim_choose, .make_link = sim_make_link}};
    pthread_mutex_init(&disk->mutex, NULL);
    pthread_cond_init(&disk->faults_changed, NULL);
    sim_store_start(&disk->store);
    return disk;
}

void sim_disk_destroy(sim_disk *disk)
{
    if (disk) {
        sim_store_free(&disk->store);
        pthread_cond_destroy(&disk->faults_changed);
        pthread_mutex_destroy(&disk->mutex);
        free(disk);
    }
}

sim_disk *sim_disk_copy(sim_disk *disk)
{
    sim_disk *copy = sim_disk_create(0);
    sim_store_free(&copy->store);
    pthread_mutex_lock(&disk->mutex);
    sim_store_copy(&copy->store, &disk->store);
    copy->seed = disk->seed;
    pthread_mutex_unlock(&disk->mutex);
    return copy;
}

const takt_filesystem *sim_disk_filesystem(sim_disk *disk)
{
    return &disk->table;
}

static void replace_faults(sim_disk *disk, sim_faults faults)
{
    disk->faults = faults;
    disk->fault_settings++;
    disk->operations = 0;
    disk->choices = 0;
    pthread_cond_broadcast(&disk->faults_changed);
}

void sim_disk_set_faults(sim_disk *disk, sim_faults faults)
{
    pthread_mutex_lock(&disk->mutex);
    replace_faults(disk, faults);
    pthread_mutex_unlock(&disk->mutex);
}

uint64_t sim_disk_operations(sim_disk *disk)
{
    pthread_mutex_lock(&disk->mutex);
    uint64_t operations = disk->operations;
    pthread_mutex_unlock(&disk->mutex);
    return operations;
}

static void restart(sim_disk *disk, const uint64_t *power_cut_seed)
{
    pthread_mutex_lock(&disk->mutex);
    for (size_t i = 0; i < MAX_OPEN_FILES; i++) {
        if (disk->files[i].handle) {
            close_file(disk, &disk->files[i]);
        }
    }
    if (power_cut_seed) {
        sim_store_cut_power(&disk->store, *power_cut_seed);
    }
    replace_faults(disk, (sim_faults){0});
    pthread_mutex_unlock(&disk->mutex);
}

void sim_disk_reboot(sim_disk *disk, uint64_t seed)
{
    restart(disk, &seed);
}

void sim_disk_kill(sim_disk *disk)
{
    restart(disk, NULL);
}

bool sim_disk_flip(sim_disk *disk, const char *path, uint64_t bit)
{
    pthread_mutex_lock(&disk->mutex);
    sim_node *nodes = disk->store.nodes;
    int found = sim_path_look_up(&disk->store, path, false);
    for (int node = 0; found >= 0 && nodes[found].is_folder && node < disk->store.node_count;
         node++) {
        found = nodes[node].unnamed_in == found && is_open(disk, node) ? node : found;
    }
    bool flips = found >= 0 && bit / 8 < nodes[found].content.bytes;
    if (flips) {
        sim_node_flip(&nodes[found], bit);
    }
    return end(disk, flips);
}

uint64_t sim_disk_used_bytes(sim_disk *disk)
{
    pthread_mutex_lock(&disk->mutex);
    uint64_t bytes = used_bytes(disk);
    pthread_mutex_unlock(&disk->mutex);
    return bytes;
}

uint32_t sim_disk_open_files(sim_disk *disk)
{
    pthread_mutex_lock(&disk->mutex);
    int count = 0;
    for (size_t i = 0; i < MAX_OPEN_FILES; i++) {
        count += disk->files[i].handle != 0;
    }
    return (uint32_t)end(disk, count);
}
