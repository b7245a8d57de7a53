#include "runtime/app/run/night_sealed.h"

#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/plan.h"
#include "runtime/app/run/supervisor.h"
#include "runtime/app/run/words.h"

enum {
    NAP_MS = 10,
    LIST_BYTES = 4 << 20,
    MATCH_BYTES = 1 << 20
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

/* What the night may read. The paths grow from the start of its memory, and names from the end. */
typedef struct path_list {
    const char **paths;
    size_t count;
    char *names;
    bool is_full;
} path_list;

static void add_path(path_list *list, const char *path, size_t length)
{
    list->is_full |=
        (size_t)(list->names - (char *)(list->paths + list->count)) <= length + sizeof path;
    if (!list->is_full) {
        list->names -= length + 1;
        list->paths[list->count++] = memcpy(list->names, path, length);
    }
}

/* Adds the folder that holds this place in a path, or with null the path itself. */
static void add_up_to(path_list *list, const char *path, const char *place)
{
    while (place && place > path && place[-1] != '/') {
        place--;
    }
    if (place && place == path) {
        add_path(list, ".", 1);
    } else if (path) {
        add_path(list, path, place ? (size_t)(place - path) : strlen(path));
    }
}

/* A folder that a wildcard matches may be a link to anywhere, so it needs a rule of its own. */
static takt_status add_pattern(path_list *list, const char *pattern, void *scratch,
                               takt_error *error)
{
    const char *wildcard = strpbrk(pattern, "*?[");
    add_up_to(list, pattern, wildcard);
    for (const char *end = wildcard; end && (end = strchr(end, '/')); end++) {
        char folders[PATH_MAX];
        (void)snprintf(folders, sizeof folders, "%.*s", (int)(end + 1 - pattern), pattern);
        takt_file_data_settings found = {0};
        if (takt_file_data_match(&found, (const char *[]){folders}, 1, scratch, MATCH_BYTES,
                                 error) != TAKT_OK) {
            return error->status;
        }
        for (uint32_t i = 0; i < found.part_count; i++) {
            add_up_to(list, found.parts[i].path, NULL);
        }
    }
    return TAKT_OK;
}

static takt_status list_readable(path_list *list, const takt_tune_settings *own, bool gathers,
                                 void *scratch, takt_error *error)
{
    /* The other parts of a split GGUF file lie beside the first. */
    const char *name = strrchr(own->model, '/');
    add_up_to(list, own->model, strstr(name ? name : own->model, "-of-"));
    add_up_to(list, own->adapter, NULL);
    add_up_to(list, own->chat_template, NULL);
    const takt_tune_files *files[] = {&own->data, &own->held_out, &own->general, &own->guard};
    takt_status status = TAKT_OK;
    for (size_t i = 0; gathers && i < COUNT_OF(files); i++) {
        for (uint32_t at = 0; status == TAKT_OK && at < files[i]->count; at++) {
            status = add_pattern(list, files[i]->patterns[at], scratch, error);
        }
    }
    if (list->is_full) {
        return refuse(error, "--data names too many files for the seal; give a pattern in quotes");
    }
    return status;
}

static takt_status seal_rank(const night_run *night, uint32_t rank, takt_error *error)
{
    const takt_tune_settings *own = &night->settings;
    void *memory = NULL;
    if (map_scratch(&memory, LIST_BYTES + MATCH_BYTES, "the seal", error) != TAKT_OK) {
        return error->status;
    }
    path_list readable = {memory, .names = (char *)memory + LIST_BYTES};
    takt_status status = list_readable(&readable, own, rank == 0, readable.names, error);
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
    if (TAKT_WITH_SEAL && status == TAKT_OK) {
        status = takt_seal(NULL, &settings, NULL, error);
    }
    (void)munmap(memory, LIST_BYTES + MATCH_BYTES);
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
