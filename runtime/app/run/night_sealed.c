#include "runtime/app/run/night_sealed.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/plan.h"
#include "runtime/app/run/supervisor.h"
#include "runtime/app/run/words.h"

enum {
    NAP_MS = 10,
    OTHER_PATHS = 3 /* the model, an adapter and a template */
};

typedef enum gathering {
    GATHERING,
    HAS_PLAN,
    HAS_NO_PLAN
} gathering;

static struct {
    const night_sealing *sealing;
    uint32_t rank_count;
    _Atomic gathering *gathered; /* shared, like the night's world after it */
    size_t world_bytes;
} sealed;

typedef struct path_list {
    const char **paths;
    size_t count;
    char *names; /* where the next folder's goes */
} path_list;

/* Adds the folder that holds this place in a path, or with null the path itself. */
static void add_path(path_list *list, const char *path, const char *place)
{
    while (place && place > path && place[-1] != '/') {
        place--;
    }
    if (place && place > path) {
        size_t length = (size_t)(place - path);
        path = memcpy(list->names, path, length);
        list->names += length + 1;
    }
    list->paths[list->count++] = place && place == path ? "." : path;
}

static takt_status seal_rank(const night_run *night, uint32_t rank, takt_error *error)
{
    const takt_tune_settings *own = &night->settings;
    const takt_tune_files *files[] = {&own->data, &own->held_out, &own->general, &own->guard};
    size_t count = OTHER_PATHS;
    size_t name_bytes = strlen(own->model) + 1;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        for (uint32_t at = 0; at < files[i]->count; at++, count++) {
            name_bytes += strlen(files[i]->patterns[at]) + 1;
        }
    }
    void *memory = NULL;
    size_t bytes = count * sizeof(char *) + name_bytes;
    if (map_scratch(&memory, bytes, "the seal", error) != TAKT_OK) {
        return error->status;
    }
    path_list readable = {memory, .names = (char *)memory + count * sizeof(char *)};
    /* The other parts of a split GGUF file lie beside the first. */
    const char *name = strrchr(own->model, '/');
    add_path(&readable, own->model, strstr(name ? name : own->model, "-of-"));
    add_path(&readable, own->adapter, NULL);
    add_path(&readable, own->chat_template, NULL);
    for (size_t i = 0; rank == 0 && i < COUNT_OF(files); i++) {
        for (uint32_t at = 0; at < files[i]->count; at++) {
            const char *pattern = files[i]->patterns[at];
            add_path(&readable, pattern, strpbrk(pattern, "*?["));
        }
    }
    const takt_config *config = &own->config;
    const char *writable[TAKT_SWAP_FOLDERS + 3] = {own->folder, config->checkpoint_folder,
                                                   config->tensorboard_folder};
    memcpy(writable + 3, config->swap_folders, sizeof config->swap_folders);

    takt_seal_settings settings = sealed.sealing->settings;
    settings.readable = readable.paths;
    settings.readable_count = readable.count;
    settings.writable = writable;
    settings.writable_count = COUNT_OF(writable);
    settings.block = night->memory;
    settings.block_bytes = night->bytes;
    settings.log = rank == 0 ? settings.log : (takt_log){0};
    takt_status status = TAKT_WITH_SEAL ? takt_seal(NULL, &settings, NULL, error) : TAKT_OK;
    (void)munmap(memory, bytes);
    return status;
}

static takt_status work(night_run *night, uint32_t rank, takt_error *error)
{
    if (sealed.rank_count > 1 &&
        takt_world_bytes(takt_tune_plan(night->night)) > sealed.world_bytes) {
        return fail(
            error, TAKT_NO_SPACE,
            "the ranks would share more than they mapped before the seal; give more memory");
    }
    return night_work_as(night, rank, error);
}

static takt_status lead(night_run *night, takt_error *error)
{
    takt_status status = takt_tune_gather(night->night, error);
    bool has_plan = status == TAKT_OK && takt_tune_plan(night->night);
    *sealed.gathered = has_plan ? HAS_PLAN : HAS_NO_PLAN;
    status = has_plan ? work(night, 0, error) : status;
    while (status == TAKT_OK && children_are_busy(1)) {
        (void)poll(NULL, 0, NAP_MS);
    }
    if (status == TAKT_OK && children_cause(1, sealed.rank_count - 1)) {
        return fail(error, TAKT_PEER, "another rank failed");
    }
    takt_tune_result result;
    return status == TAKT_OK ? night_conclude(night, &result, error) : status;
}

/* If the first rank dies, the supervisor ends the wait. */
static takt_status follow(night_run *night, uint32_t rank, takt_error *error)
{
    while (*sealed.gathered == GATHERING) {
        (void)poll(NULL, 0, NAP_MS);
    }
    if (*sealed.gathered == HAS_NO_PLAN) {
        return TAKT_OK;
    }
    night->follows = true;
    takt_status status = night_open(night, error);
    return status == TAKT_OK && takt_tune_plan(night->night) ? work(night, rank, error) : status;
}

static takt_status run_rank(void *context, uint32_t rank, takt_error *error)
{
    night_run *night = context;
    takt_status status = night->prepare ? night->prepare(night, rank, error) : TAKT_OK;
    night->prepare = NULL;
    status = status == TAKT_OK ? seal_rank(night, rank, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    return rank == 0 ? lead(night, error) : follow(night, rank, error);
}

static takt_status step_back(void *context, takt_error *error)
{
    (void)context;
    return seal_supervisor(&sealed.sealing->settings, sealed.sealing->is_init, error);
}

takt_status night_pass_sealed(night_run *night, const night_sealing *sealing, takt_error *error)
{
    const takt_config *config = &night->settings.config;
    if (TAKT_WITH_SEAL && config->swap_device) {
        return refuse(error, "a sealed night cannot examine a --swap-device; give --swap-dir");
    }
    sealed.sealing = sealing;
    sealed.rank_count = config->dp * config->pp * config->sp * config->tp;
    sealed.world_bytes = sealed.rank_count > 1 ? night->bytes : 0;
    takt_status status = TAKT_OK;
    if (TAKT_WITH_SEAL) {
        status =
            takt_seal_check(&sealing->settings, night->bytes + sealed.world_bytes, false, error);
    }
    void *shared = NULL;
    if (status == TAKT_OK) {
        status = map_shared(&shared, TAKT_ARENA_ALIGNMENT + sealed.world_bytes, error);
    }
    if (status == TAKT_OK) {
        sealed.gathered = shared;
        night->world = sealed.rank_count > 1 ? (char *)shared + TAKT_ARENA_ALIGNMENT : NULL;
        status = supervisor_open(sealed.rank_count, sealing->timeout_ms, error);
    }
    status = status == TAKT_OK ? night_open(night, error) : status;
    supervision ranks = {CHILD_RANK, sealed.rank_count, run_rank, night, step_back, sealing->watch};
    return status == TAKT_OK ? supervise(&ranks, error) : status;
}
