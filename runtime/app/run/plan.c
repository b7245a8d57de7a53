#include "runtime/app/run/plan.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_memory.h"

takt_status plan_compile(run_plan *self, const takt_config *config, bool runs_here,
                         takt_error *error)
{
    *self = (run_plan){0};
    void *scratch = NULL;
    takt_status status = takt_scratch_bytes(config, &self->scratch_bytes, error);
    if (status == TAKT_OK) {
        status = map_scratch(&scratch, self->scratch_bytes, "planning", error);
    }
    if (status == TAKT_OK) {
        self->scratch = scratch;
        status = (runs_here ? takt_compile_here : takt_compile)(&self->plan, config, scratch,
                                                                self->scratch_bytes, error);
    }
    self->rank_count = status == TAKT_OK ? takt_rank_count(self->plan) : 0;
    for (uint32_t rank = 0; rank < self->rank_count; rank++) {
        takt_usage usage;
        takt_measure(self->plan, rank, &usage);
        self->total_bytes +=
            usage.arena_bytes + usage.ring_bytes + takt_world_bytes(self->plan) / self->rank_count;
        if (usage.arena_bytes > self->arena_bytes) {
            self->arena_bytes = usage.arena_bytes;
        }
        if (usage.device_bytes > self->device_bytes) {
            self->device_bytes = usage.device_bytes;
        }
    }
    return status;
}

takt_status plan_compile_model(run_plan *self, const takt_config *config, const char *path,
                               takt_weights_need need, bool runs_here, takt_error *error)
{
    if (!TAKT_WITH_MODEL_FOLDERS || !path || !takt_config_freezes_model(config)) {
        return plan_compile(self, config, runs_here, error);
    }
    takt_config mapped = *config;
    void *memory = NULL;
    takt_status status = map_scratch(&memory, TAKT_WEIGHT_MAP_BYTES + TAKT_FILE_SCRATCH_BYTES,
                                     "reading the model", error);
    if (status != TAKT_OK) {
        return status;
    }
    char *scratch = (char *)memory + TAKT_WEIGHT_MAP_BYTES;
    status = takt_weight_map_read(&mapped, path, need, memory, TAKT_WEIGHT_MAP_BYTES, scratch,
                                  TAKT_FILE_SCRATCH_BYTES, error);
    (void)munmap(scratch, TAKT_FILE_SCRATCH_BYTES);
    status = status == TAKT_OK ? plan_compile(self, &mapped, runs_here, error) : status;
    self->weight_map = memory;
    self->maps_weights = true;
    return status;
}

/* Not a memfd, whose size counts against `ulimit -f`. */
takt_status plan_share(run_plan *self, takt_error *error)
{
    bool has_world = self->rank_count > 1;
    void *memory = NULL;
    self->shared_bytes = TAKT_ARENA_ALIGNMENT + (has_world ? takt_world_bytes(self->plan) : 0);
    takt_status status = map_shared(&memory, self->shared_bytes, error);
    if (status == TAKT_OK) {
        self->progress = memory;
        self->world = has_world ? (char *)memory + TAKT_ARENA_ALIGNMENT : NULL;
    }
    return status;
}

void plan_empty_scratch(run_plan *self)
{
    self->plan = NULL;
    (void)madvise(self->scratch, self->scratch_bytes, MADV_DONTNEED);
}

void plan_unmap_scratch(run_plan *self)
{
    if (self->scratch) {
        (void)munmap(self->scratch, self->scratch_bytes);
    }
    if (self->weight_map) {
        (void)munmap(self->weight_map, TAKT_WEIGHT_MAP_BYTES);
    }
    self->weight_map = NULL;
    self->plan = NULL;
    self->scratch = NULL;
    self->scratch_bytes = 0;
}

void plan_release(run_plan *self)
{
    plan_unmap_scratch(self);
    if (self->progress) {
        (void)munmap((void *)self->progress, self->shared_bytes);
    }
    self->progress = NULL;
    self->world = NULL;
}

static struct {
    const char *pattern;
    char name[PATH_MAX + 16];
} swap_folders[TAKT_SWAP_FOLDERS];

takt_status swap_folders_adopt(takt_config *config, takt_error *error)
{
    for (size_t i = 0; i < TAKT_SWAP_FOLDERS; i++) {
        swap_folders[i].pattern = config->swap_folders[i];
        config->swap_folders[i] = swap_folders[i].pattern ? swap_folders[i].name : NULL;
    }
    return swap_folders_name(0, 0, error);
}

takt_status swap_folders_name(uint32_t rank, uint32_t local_rank, takt_error *error)
{
    for (size_t i = 0; i < TAKT_SWAP_FOLDERS && swap_folders[i].pattern; i++) {
        char *name = swap_folders[i].name;
        size_t length = 0;
        for (const char *at = swap_folders[i].pattern; *at && length < PATH_MAX; at++) {
            bool is_local = strncmp(at, "{local_rank}", strlen("{local_rank}")) == 0;
            if (is_local || strncmp(at, "{rank}", strlen("{rank}")) == 0) {
                length += (size_t)snprintf(name + length, 16, "%u", is_local ? local_rank : rank);
                at = strchr(at, '}');
            } else {
                name[length++] = *at;
            }
        }
        name[length] = '\0';
        if (length >= PATH_MAX) {
            return refuse(error, "--swap-dir %.60s... is too long; name a shorter path", name);
        }
    }
    return TAKT_OK;
}

/* It holds none of the run's state, so its memory stays unlocked, and it has no drivers. Landlock
 * would keep /init from unmounting. */
takt_status seal_supervisor(const takt_seal_settings *of_ranks, bool is_init, takt_error *error)
{
    static const long calls[] = {SYS_wait4, SYS_kill,   SYS_sync, SYS_umount2,
                                 SYS_mount, SYS_reboot, SYS_ioctl};
    takt_seal_settings settings = {
        .left_out = of_ranks->left_out | TAKT_SEAL_MEMORY | (is_init ? TAKT_SEAL_LANDLOCK : 0),
        .names_macros = of_ranks->names_macros,
        .calls = calls,
        .call_count = is_init ? COUNT_OF(calls) : 2,
    };
    return TAKT_WITH_SEAL ? takt_seal(NULL, &settings, NULL, error) : TAKT_OK;
}
