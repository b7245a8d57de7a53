/* Starting and closing a rank. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "runtime/compile/build_check.h"
#include "runtime/compile/machine.h"
#include "runtime/compile/retention.h"
#include "runtime/model/config.h"
#include "runtime/model/dtype.h"

#include "runtime/tasks/measure.h"
#include "runtime/tasks/runtime.h"

enum {
    TICK_INTERVAL_NS = 100000000,
    GIVEN_UP_DISK_WAIT_MS = 200
};

static takt_status open_descriptors(takt_runtime *runtime, takt_error *error)
{
    runtime->descriptor = epoll_create1(EPOLL_CLOEXEC);
    runtime->timer_descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    runtime->settings.wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct itimerspec interval = {{0, TICK_INTERVAL_NS}, {0, TICK_INTERVAL_NS}};
    struct epoll_event readable = {.events = EPOLLIN};
    int poller = runtime->descriptor;
    if (poller < 0 || runtime->timer_descriptor < 0 || runtime->settings.wake_descriptor < 0 ||
        timerfd_settime(runtime->timer_descriptor, 0, &interval, NULL) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, runtime->timer_descriptor, &readable) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, runtime->settings.wake_descriptor, &readable) != 0) {
        return takt_fail(error, TAKT_SYSTEM,
                         "cannot open a descriptor to wait on: %s; raise the limit (ulimit -n)",
                         takt_words_errno(errno).text);
    }
    return TAKT_OK;
}

static takt_status fill_constants(takt_runtime *runtime, const takt_plan *plan,
                                  const takt_rank_plan *own, takt_error *error)
{
    takt_rank *rank = &runtime->rank;
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < own->buffer_count; i++) {
        const takt_buffer *buffer = &own->buffers[i];
        if (buffer->region == TAKT_REGION_MEMORY && buffer->tag != TAKT_NONE) {
            plan->description.constants[buffer->tag].fill(
                plan->config.model.context, rank->checkpointer.tiles.buffer, buffer->bytes);
            status = takt_board_write(rank->board, takt_board_block(rank->board) + buffer->offset,
                                      rank->checkpointer.tiles.buffer, buffer->bytes, error);
        }
    }
    return status;
}

static void connect_parts(takt_runtime *runtime)
{
    takt_rank *rank = &runtime->rank;
    takt_executor *executor = &rank->executor;
    takt_tiles *tiles = &rank->checkpointer.tiles;
    takt_folders *folders = &rank->checkpointer.folders;
    executor->config = folders->config = &rank->config;
    tiles->program = rank->programs;
    executor->board = tiles->board = rank->board;
    executor->disk_lane = &rank->disk_lane;
    executor->stored = &tiles->stored;
    executor->groups = &rank->groups;
    executor->wake_descriptor = runtime->settings.wake_descriptor;
    takt_counter_init(&executor->disk_lane->worker.done, executor->wake_descriptor);
    rank->disk_lane.block =
        takt_board_has_device() ? rank->programs->host_slots : takt_board_block(rank->board);
    tiles->disk_lane = &rank->disk_lane;
    rank->disk_lane.files = rank->checkpointer.files = rank->files;
    tiles->cancel = &runtime->closing;

    tiles->place = (takt_shard_place){rank->groups.at.tp, rank->groups.at.pp,
                                      rank->groups.of[TAKT_GROUP_REPLICA].place};
    folders->rank = rank->world.place;
    folders->rank_count = rank->world.size;

    const takt_config *config = rank->feeder.config = &rank->config;
    takt_layout layout = takt_config_layout(config);
    rank->feeder.first_own = (uint64_t)takt_batch_index(&layout, rank->world.place) *
                             config->microbatch_count * config->microbatch_size;
    rank->feeder.reads = rank->groups.of[TAKT_GROUP_INPUT].place == 0;
    runtime->stepper.feed =
        (takt_feed){&config->data, rank->programs, .sequences_per_call = config->microbatch_size};
}

/* On one machine the ranks' regions of a swap device lie back to back. On several, a rank does not
 * know its neighbours, so each has room for the largest. No rank writes before the first vote,
 * which none passes unless all have come through init. */
static takt_device_region region_of(const takt_plan *plan, const takt_board_settings *settings)
{
    takt_device_region region = {.guest = settings->rank > 0};
    uint64_t largest = 0;
    for (uint32_t rank = 0; rank < settings->rank_count; rank++) {
        uint64_t bytes = TAKT_SWAP_EXTENT(takt_plan_of(plan, rank)->region_bytes[TAKT_REGION_DISK]);
        region.offset += rank < settings->rank ? bytes : 0;
        region.total_bytes += bytes;
        largest = takt_max(largest, bytes);
    }
    return settings->network || settings->address
               ? (takt_device_region){.offset = settings->local_rank * largest,
                                      .guest = settings->local_rank > 0}
               : region;
}

static void prepare_recorder(takt_rank *rank, const takt_plan *plan)
{
    takt_recorder *recorder = rank->world.place == 0 ? rank->checkpointer.recorder : NULL;
    rank->checkpointer.recorder = recorder;
    for (uint32_t pp_rank = 0; recorder && pp_rank < plan->config.pp; pp_rank++) {
        takt_usage usage;
        takt_plan_usage(plan, pp_rank, &usage);
        const takt_usage *most = &recorder->usage;
        if (usage.arena_bytes + usage.device_bytes > most->arena_bytes + most->device_bytes) {
            recorder->usage = usage;
        }
        recorder->isa = takt_board_isa(rank->board);
    }
}

static takt_status open_parts(takt_runtime *runtime, const takt_plan *plan, takt_error *error)
{
    takt_rank *rank = &runtime->rank;
    const takt_config *config = &rank->config;
    const takt_rank_plan *own = takt_plan_of(plan, rank->world.place);
    takt_status status = open_descriptors(runtime, error);
    if (status == TAKT_OK) {
        status = takt_programs_bind(rank->programs, plan, rank->world.place, error);
    }
    if (status == TAKT_OK) {
        status = takt_board_open(rank->board, &runtime->settings, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    connect_parts(runtime);

    status = fill_constants(runtime, plan, own, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_disk_options disk = {
        .settings = {.engine = config->disk_engine,
                     .timeout_ms = config->timeout_ms,
                     .require_direct = config->require & TAKT_REQUIRE_DIRECT,
                     .require_pinned = config->require & TAKT_REQUIRE_PINNED,
                     .log = takt_notices_log(runtime->notices)},
        .filesystem = config->filesystem,
        .cancel = &runtime->closing,
    };
    int wake = runtime->settings.wake_descriptor;
    if (TAKT_WITH_SWAP && config->swap_device) {
        rank->disk_lane.swap.region = region_of(plan, &runtime->settings);
    }
    if (TAKT_WITH_MODEL_FOLDERS && rank->files) {
        rank->files->board = rank->board;
        status = takt_file_weights_open(rank->files, plan, rank->programs, &runtime->settings,
                                        &disk, error);
    }
    if (TAKT_WITH_SWAP && status == TAKT_OK) {
        status =
            takt_disk_lane_open(&rank->disk_lane, plan, rank->groups.at.pp, &disk, wake, error);
    }
    if (status == TAKT_OK) {
        status = takt_feeder_open(&rank->feeder, wake, error);
    }
    if (TAKT_WITH_CHECKPOINTS) {
        rank->checkpointer.folders.shard_bytes = takt_checkpoint_rank_bytes(plan, own);
        rank->checkpointer.folders.checkpoint_bytes = takt_checkpoint_bytes(plan);
        rank->checkpointer.folders.step_ns = plan->step.makespan;
        prepare_recorder(rank, plan);
    }
    return status == TAKT_OK ? takt_checkpointer_open(&rank->checkpointer, &disk, wake, error)
                             : status;
}

static takt_status check_place(const takt_plan *plan, const takt_place *place, takt_error *error)
{
    if (place->rank >= takt_rank_count(plan)) {
        return takt_fail(error, TAKT_INVALID, "there is no rank %u in a job of %u; count from 0",
                         place->rank, takt_rank_count(plan));
    }
    takt_usage usage;
    takt_measure(plan, place->rank, &usage);
    if (!place->memory || place->memory_bytes < usage.arena_bytes) {
        takt_error_set(error, TAKT_NO_SPACE,
                       "rank %u needs %" PRIu64 " bytes and was given %zu; give it more (if a "
                       "header gave the size, write it anew), or set "
                       "%s so that takt plans for less:",
                       place->rank, usage.arena_bytes, place->memory ? place->memory_bytes : 0,
                       takt_named(takt_board_has_device() ? "--host-memory" : "--memory").text);
        takt_usage_append(&usage, error);
        return TAKT_NO_SPACE;
    }
    if ((uintptr_t)place->memory % TAKT_ARENA_ALIGNMENT != 0) {
        return takt_fail(error, TAKT_INVALID, "rank %u's memory must start at a multiple of %d",
                         place->rank, TAKT_ARENA_ALIGNMENT);
    }
    return takt_memory_check_rank(plan, place, usage.arena_bytes, error);
}

takt_status takt_init_checking(const takt_build_macro *macros, takt_runtime **runtime,
                               const takt_plan *plan, const takt_place *place, takt_error *error)
{
    *runtime = NULL;
    takt_board_settings settings = {
        .rank = place->rank,
        .rank_count = takt_rank_count(plan),
        .world_descriptor = place->world_descriptor,
        .world_memory = place->world_memory,
        .network = place->network,
        .dtype = plan->config.dtype,
        .timeout_ms = plan->config.timeout_ms,
        .isa = plan->config.isa,
        .arena = place->memory,
        .device = place->device,
        .local_rank = place->local_rank,
        .address = place->address,
        .key = place->key,
    };
    takt_status status = takt_build_check(plan, macros, error);
    if (status == TAKT_OK) {
        status = check_place(plan, place, error);
    }
    if (status != TAKT_OK) {
        takt_board_announce(NULL, &settings, error);
        return status;
    }
    takt_arena arena = takt_arena_guarded(place->memory, place->memory_bytes);
    takt_runtime *made = takt_runtime_reserve(&arena, plan, place->rank);
    takt_arena_seal(&arena);
    made->arena = arena;
    made->rank.config = plan->config;
    made->settings = settings;
    made->settings.arena_bytes = arena.used;
    made->settings.groups = made->rank.groups.of;
    made->settings.group_count = TAKT_GROUP_KINDS;
    made->loading.fingerprint = takt_fingerprint_of(plan);
    made->rank.position.loss = NAN;
    made->rank.position.validation =
        (takt_validation){.loss = NAN, .start_loss = NAN, .best_loss = NAN};
    status = open_parts(made, plan, error);
    if (status != TAKT_OK) {
        takt_board_announce(made->rank.board, &settings, error);
        (void)takt_close(made);
        return status;
    }
    if (TAKT_WITH_BF16 && place->rank == 0) {
        takt_dtype_advise(&plan->config);
    }
    *runtime = made;
    return TAKT_OK;
}

/* For a program that takes its address. */
takt_status(takt_init)(takt_runtime **runtime, const takt_plan *plan, const takt_place *place,
                       takt_error *error)
{
    return takt_init_checking(NULL, runtime, plan, place, error);
}

/* False if a thread is stuck in a disk. */
static bool close_disks(takt_runtime *runtime)
{
    takt_rank *rank = &runtime->rank;
    atomic_store(&runtime->closing, true);
    takt_worker *workers[] = {&rank->disk_lane.worker, &rank->checkpointer.worker,
                              &rank->feeder.worker};
    for (size_t i = 0; i < TAKT_COUNT_OF(workers); i++) {
        takt_worker_stop(workers[i]);
    }
    bool joined = true;
    for (size_t i = 0; i < TAKT_COUNT_OF(workers); i++) {
        bool has_given_up = !joined || runtime->failure->status == TAKT_TIMEOUT;
        joined &= takt_thread_join_within(
            &workers[i]->thread, has_given_up ? GIVEN_UP_DISK_WAIT_MS : rank->config.timeout_ms);
    }
    if (!joined) {
        return false;
    }
    /* Only rank 0 knows that a failed save will never be committed, and frees its space. */
    if (TAKT_WITH_CHECKPOINTS && runtime->failure->status == TAKT_IO &&
        runtime->saver.stage == TAKT_SAVING_SHARDS && rank->checkpointer.folders.store.locked) {
        takt_error ignored;
        (void)takt_store_tidy(&rank->checkpointer.folders.store, &ignored);
    }
    bool closed =
        !TAKT_WITH_SWAP || takt_disk_lane_close(&rank->disk_lane, !runtime->loading.is_done);
    return takt_checkpointer_close(&rank->checkpointer,
                                   !runtime->loading.is_done || rank->config.numbers_runs) &&
           closed;
}

bool takt_close(takt_runtime *runtime)
{
    if (!runtime) {
        return true;
    }
    takt_rank *rank = &runtime->rank;
    bool closed = close_disks(runtime);
    bool is_still = takt_board_close(rank->board) && closed;
    closed = is_still &&
             (!TAKT_WITH_MODEL_FOLDERS || !rank->files || takt_file_weights_close(rank->files));
    for (char line[TAKT_NOTICE_BYTES]; takt_notices_take(runtime->notices, line);) {
        bool speaks = rank->world.place == 0 && runtime->failure->status == TAKT_OK;
        takt_notices_say(runtime->notices,
                         speaks && runtime->loading.is_done ? &rank->config.log : NULL, line);
    }
    /* A stuck thread may yet wake the eventfd, so its number must not be given to another file. */
    const int descriptors[] = {runtime->descriptor, runtime->timer_descriptor,
                               closed ? runtime->settings.wake_descriptor : -1};
    for (size_t i = 0; i < TAKT_COUNT_OF(descriptors); i++) {
        if (descriptors[i] >= 0) {
            (void)close(descriptors[i]);
        }
    }
    takt_arena arena = runtime->arena;
    takt_arena_release(&arena);
    return closed;
}
