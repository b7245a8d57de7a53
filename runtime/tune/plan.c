#include "runtime/tune/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "board/board.h"
#include "runtime/strategy/plan.h"
#include "runtime/tune/trials.h"
#include "takt_memory.h"
#include "takt_weight_map.h"

enum {
    /* Of small memory, the most for the map of the model's weights, and for loading. */
    MAP_DIVISOR = 64,
    LOADING_DIVISOR = 3,
    SAVES_IN_LIMIT = 4
};

static bool counts_steps(const takt_config *config)
{
    return config->last_step != UINT64_MAX || config->more_steps > 0;
}

static takt_status open_rows(takt_night *night, takt_error *error)
{
    const takt_tune_settings *own = &night->settings;
    takt_rows_settings settings = {
        .examples = &night->training,
        .length = night->work.sequence_length,
        .order = own->keeps_order ? TAKT_ROWS_IN_ORDER : TAKT_ROWS_SHUFFLED,
        .seed = own->config.recipe.seed,
        .epochs = counts_steps(&own->config) ? 0 : night->work.epochs,
        .folder = night->run.path,
        .flag = "--data",
        .progress = own->config.progress,
    };
    takt_status status = takt_rows_open(&night->rows, &settings, night->scratch.base,
                                        night->scratch.capacity, error);
    if (status != TAKT_OK) {
        night->rows = (takt_rows){0};
    }
    return status;
}

static void fit_recipe(takt_night *night)
{
    const takt_config *given = &night->settings.config;
    takt_work *work = &night->work;
    uint64_t epoch_steps =
        takt_divide_up(night->rows.count, (uint64_t)work->microbatch_size * work->microbatch_count);
    work->result.last_step = !counts_steps(given) ? epoch_steps * work->epochs
                             : given->more_steps  ? given->more_steps
                                                  : given->last_step;
    work->recipe = given->recipe;
    takt_night_complete_recipe(&work->recipe, work->result.last_step, night->shape.hidden);
}

/* With these, the checkpoints say how `takt train` would take the same steps. */
static const char *list_arguments(takt_night *night)
{
    const char *origin = takt_night_origin(night);
    char epochs[32] = "";
    if (night->rows.settings.epochs > 0) {
        (void)snprintf(epochs, sizeof epochs, "--epochs=%u\n", night->rows.settings.epochs);
    }
    size_t bytes =
        (size_t)snprintf(night->arguments, sizeof night->arguments, "%s--data=%s\n%s%s%s", epochs,
                         night->training_file.path, origin ? "--adapter=" : "",
                         origin ? origin : "", origin ? "\n" : "");
    return bytes < sizeof night->arguments ? night->arguments : NULL;
}

/* Each night counts its steps from 0, and in one folder would hide those before it. */
static const char *name_events(takt_night *night)
{
    const char *folder = night->settings.config.tensorboard_folder;
    if (!folder) {
        return NULL;
    }
    (void)snprintf(night->events.path, sizeof night->events.path,
                   "%s/version-%" PRIu64 "-%08" PRIx64, folder, night->work.version.number,
                   night->work.identity >> 32);
    return night->events.path;
}

static void configure(takt_night *night)
{
    const takt_work *work = &night->work;
    takt_config *config = &night->config;
    *config = night->settings.config;
    night->origin = takt_version_folder(&night->out, work->version.parent);
    config->sequence_length = work->sequence_length;
    config->microbatch_size = work->microbatch_size;
    config->microbatch_count = work->microbatch_count;
    config->recipe = work->recipe;
    config->lora = takt_lora_of(&work->version.lora);
    config->lora.targets = *work->version.lora.targets ? config->lora.targets : NULL;
    config->data = takt_data_from_rows(&night->rows);
    config->anchors = night->training.has_anchors;
    config->evaluation = takt_trials_data(night);
    config->tallies = true;
    config->evaluates_only = config->numbers_runs = false;
    config->checkpoint_folder = night->run.path;
    config->last_step = counts_steps(config) ? work->result.last_step : UINT64_MAX;
    config->more_steps = 0;
    config->tensorboard_folder = name_events(night);
    config->arguments = list_arguments(night);
    /* A step that outlasts the limit is abandoned, with all since the last save. */
    uint32_t period = night->settings.most_ms / 1000 / SAVES_IN_LIMIT;
    if (period > 0 && period < config->checkpoint_every_seconds) {
        config->checkpoint_every_seconds = period;
    }
    if (config->total_memory_bytes == 0) {
        /* A limit that nobody gave is no reason to take more. */
        if (config->weight_copies == TAKT_WEIGHT_COPIES_AUTO && !config->memory_limit_bytes) {
            config->weight_copies = TAKT_WEIGHT_COPIES_OFF;
        }
        uint64_t ranks = (uint64_t)config->dp * config->pp * config->sp * config->tp;
        config->total_memory_bytes =
            takt_size_multiply(night->scratch.capacity + 2 * TAKT_PROCESS_BYTES, ranks);
    }
}

/* Leaves night->place with the memory that the plan and the load do not need. */
static takt_status compile(takt_night *night, takt_arena memory, uint64_t *arena_bytes,
                           takt_error *error)
{
    takt_status status =
        takt_compile(&night->plan, &night->config, memory.base, memory.capacity, error);
    if (status != TAKT_OK) {
        return status;
    }
    uint64_t loading = takt_min(TAKT_FILE_SCRATCH_BYTES, memory.capacity / LOADING_DIVISOR);
    uint64_t kept =
        takt_round_up(takt_max(night->plan->scratch.used, loading), TAKT_ARENA_ALIGNMENT);
    kept = takt_min(kept, memory.capacity);
    night->planning = takt_arena_over(memory.base, kept);
    night->place = (takt_place){memory.base + kept, memory.capacity - kept, .world_descriptor = -1};
    *arena_bytes = 0;
    for (uint32_t rank = 0; rank < takt_rank_count(night->plan); rank++) {
        takt_usage usage;
        takt_measure(night->plan, rank, &usage);
        *arena_bytes = takt_max(*arena_bytes, usage.arena_bytes);
    }
    return TAKT_OK;
}

static takt_status compile_to_fit(takt_night *night, takt_error *error)
{
    takt_config *config = &night->config;
    const takt_arena *all = &night->scratch;
    uint64_t map_bytes = takt_min(TAKT_WEIGHT_MAP_BYTES, all->capacity / MAP_DIVISOR);
    map_bytes = takt_min(takt_round_up(map_bytes, TAKT_ARENA_ALIGNMENT), all->capacity);
    takt_arena rest = takt_arena_over(all->base + map_bytes, all->capacity - map_bytes);
    takt_status status =
        takt_weight_map_read(config, night->settings.model, TAKT_WEIGHTS_REQUIRED, all->base,
                             map_bytes, rest.base, rest.capacity, error);
    takt_night_release(&rest);
    uint64_t arena_bytes = 0;
    status = status == TAKT_OK ? compile(night, rest, &arena_bytes, error) : status;
    if (status == TAKT_OK && arena_bytes > night->place.memory_bytes) {
        *(takt_board_has_device() ? &config->host_memory_limit_bytes
                                  : &config->memory_limit_bytes) =
            takt_max(night->place.memory_bytes, 1);
        status = compile(night, rest, &arena_bytes, error);
    }
    if (status == TAKT_NO_SPACE && night->settings.config.sequence_length == 0) {
        takt_error_append(error, "; or give a --seq below %u", config->sequence_length);
    }
    return status;
}

takt_status takt_night_plan(takt_night *night, bool is_new, takt_error *error)
{
    takt_status status = open_rows(night, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (is_new) {
        fit_recipe(night);
    }
    configure(night);
    status = compile_to_fit(night, error);
    if (status != TAKT_OK) {
        night->plan = NULL;
        return status;
    }
    takt_memory memory;
    takt_measure_machine(night->plan, &memory);
    night->work.result.memory_bytes = memory.total_bytes;
    return TAKT_OK;
}

const takt_plan *takt_tune_plan(const takt_night *night)
{
    return night->plan;
}

const takt_config *takt_tune_config(const takt_night *night)
{
    return &night->config;
}

takt_place takt_tune_place(const takt_night *night, uint32_t rank)
{
    takt_place place = night->place;
    takt_usage usage;
    takt_measure(night->plan, rank, &usage);
    place.memory_bytes = takt_min(place.memory_bytes, usage.arena_bytes);
    place.rank = place.local_rank = rank;
    return place;
}
