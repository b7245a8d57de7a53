#include "test/runtime/stand_in_board.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "board/board.h"
#include "board/host/kernels/kernels.h"
#include "board/kernel.h"
#include "board/worker.h"
#include "test/support/run.h"

/* REQUIRE counts its successes, which costs more than most of the jobs here. */
#define DEMAND(condition) ((condition) ? (void)0 : test_abandon(#condition, __FILE__, __LINE__))

enum {
    NOT_A_NUMBER = 0xff,
    DISK_WAIT_MS = 20000
};

typedef struct queue {
    takt_board_job *ring;
    uint64_t submitted;
    takt_counter ended;
    uint64_t delayed_until;
} queue;

struct takt_board {
    queue lanes[TAKT_BOARD_LANES];
    takt_host_kernels kernels;
    unsigned char *block;
    uint64_t block_bytes;
    uint64_t transfers;
    const takt_board_group *groups;
    uint32_t group_count;
    uint32_t rank;
    int wake_descriptor;
};

static struct {
    takt_board *boards[TEST_MAX_RANKS];
    bool has_device;
    uint32_t rank_count;
    uint64_t random;
    uint64_t clock;
    stand_in_stamp *stamp;
    const void *context;
    stand_in_watcher *watch;
    void *watch_context;
    takt_error failure;
} world;

void stand_in_begin(uint64_t seed, stand_in_stamp *stamp, const void *context)
{
    world.random = seed;
    world.clock = 0;
    world.stamp = stamp;
    world.context = context;
    world.watch = NULL;
}

void stand_in_watch(stand_in_watcher *watch, void *context)
{
    world.watch = watch;
    world.watch_context = context;
}

void stand_in_use_device(bool has_device)
{
    world.has_device = has_device;
}

/* The port */

bool takt_board_has_device(void)
{
    return world.has_device;
}

static unsigned char *take_block(takt_arena *arena, const takt_board_needs *needs)
{
    return takt_arena_take(arena, TAKT_PURPOSE_PACKING, needs->block_bytes, TAKT_ARENA_ALIGNMENT);
}

void takt_board_measure_device(takt_arena *device, const takt_board_needs *needs)
{
    if (world.has_device) {
        (void)take_block(device, needs);
    }
}

bool takt_board_has_kernel(const takt_kernel *kernel)
{
    return !world.has_device || kernel->kind != TAKT_KERNEL_CUSTOM;
}

takt_machine_speeds takt_board_speeds(const char *isa)
{
    (void)isa;
    return takt_nominal_core();
}

uint64_t takt_board_cost_ns(const takt_kernel *kernel, uint32_t threads)
{
    return takt_kernel_cost_ns(kernel, threads);
}

uint64_t takt_board_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    return takt_host_workspace_bytes(kernel, threads);
}

uint64_t takt_board_world_bytes(uint32_t rank_count)
{
    (void)rank_count;
    return 0;
}

takt_board *takt_board_reserve(takt_arena *arena, const takt_board_needs *needs)
{
    takt_board laid = {.block_bytes = needs->block_bytes};
    laid.block = world.has_device ? NULL : take_block(arena, needs);
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        laid.lanes[i].ring = takt_arena_take(arena, TAKT_PURPOSE_RUNTIME,
                                             TAKT_LANE_DEPTH * sizeof(takt_board_job), 64);
    }
    takt_host_kernels_reserve(&laid.kernels, arena, needs->threads, needs->workspace_bytes);
    takt_board *board = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *board);
    return board ? memcpy(board, &laid, sizeof laid) : NULL;
}

takt_status takt_board_open(takt_board *board, const takt_board_settings *settings,
                            takt_error *error)
{
    if (world.has_device) {
        board->block = aligned_alloc(TAKT_ARENA_ALIGNMENT,
                                     takt_round_up(board->block_bytes, TAKT_ARENA_ALIGNMENT));
    }
    DEMAND(board->block);
    memset(board->block, NOT_A_NUMBER, board->block_bytes);
    board->rank = settings->rank;
    board->groups = settings->groups;
    board->group_count = settings->group_count;
    board->wake_descriptor = settings->wake_descriptor;
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        takt_counter_init(&board->lanes[i].ended, settings->wake_descriptor);
    }
    world.boards[board->rank] = board;
    world.rank_count = settings->rank_count;
    world.failure.status = TAKT_OK;
    return takt_host_kernels_open(&board->kernels, settings->isa, TAKT_DTYPE_FP32, error);
}

void takt_board_announce(takt_board *board, const takt_board_settings *settings,
                         const takt_error *failure)
{
    (void)board;
    (void)settings;
    world.failure = world.failure.status == TAKT_OK ? *failure : world.failure;
}

bool takt_board_close(takt_board *board)
{
    takt_host_kernels_close(&board->kernels);
    if (world.has_device) {
        free(board->block);
    }
    return true;
}

unsigned char *takt_board_block(const takt_board *board)
{
    return board->block;
}

const char *takt_board_isa(const takt_board *board)
{
    return board->kernels.isa;
}

static takt_board_lane lane_for(takt_board_job_kind kind)
{
    if (kind == TAKT_BOARD_UPLOAD || kind == TAKT_BOARD_DOWNLOAD) {
        return TAKT_BOARD_COPY;
    }
    return kind == TAKT_BOARD_KERNEL ? TAKT_BOARD_COMPUTE : TAKT_BOARD_LINK;
}

void takt_board_submit(takt_board *board, takt_board_lane lane, const takt_board_job *job)
{
    queue *own = &board->lanes[lane];
    DEMAND(lane_for(job->kind) == lane);
    DEMAND(own->submitted - takt_counter_read(&own->ended) < TAKT_LANE_DEPTH);
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        const queue *other = &board->lanes[i];
        DEMAND(job->after[i] <= other->submitted);
        if (job->after[i] > 0 && job->after[i] + TAKT_LANE_DEPTH > other->submitted) {
            DEMAND(other->ring[(job->after[i] - 1) % TAKT_LANE_DEPTH].signals);
        }
    }
    if (world.watch) {
        world.watch(world.watch_context, board->rank, lane, job);
    }
    own->ring[own->submitted++ % TAKT_LANE_DEPTH] = *job;
}

uint64_t takt_board_ended(takt_board *board, takt_board_lane lane)
{
    return takt_counter_read(&board->lanes[lane].ended);
}

void takt_board_alarm(takt_board *board, takt_board_lane lane, uint64_t count)
{
    takt_counter_alarm(&board->lanes[lane].ended, count);
}

takt_status takt_board_poll(takt_board *board, bool expecting, bool *own, takt_error *error)
{
    (void)board;
    (void)expecting;
    *own = false;
    if (world.failure.status != TAKT_OK) {
        *error = world.failure;
    }
    return world.failure.status;
}

static bool in_block(const takt_board *board, const void *memory, uint64_t bytes)
{
    uintptr_t offset = (uintptr_t)memory - (uintptr_t)board->block;
    return offset <= board->block_bytes && bytes <= board->block_bytes - offset;
}

/* These two run on other threads, from which a test cannot be ended. */
takt_status takt_board_read(takt_board *board, void *target, const void *source, uint64_t bytes,
                            takt_error *error)
{
    (void)error;
    assert(in_block(board, source, bytes) && !in_block(board, target, 1));
    memcpy(target, source, bytes);
    return TAKT_OK;
}

takt_status takt_board_write(takt_board *board, void *target, const void *source, uint64_t bytes,
                             takt_error *error)
{
    (void)error;
    assert(in_block(board, target, bytes) && !in_block(board, source, 1));
    memcpy(target, source, bytes);
    return TAKT_OK;
}

/* The lanes */

/* The lane's next job, if its events have happened. */
static const takt_board_job *ready_job(takt_board *board, takt_board_lane lane)
{
    const queue *own = &board->lanes[lane];
    uint64_t number = takt_counter_read(&own->ended);
    const takt_board_job *job = &own->ring[number % TAKT_LANE_DEPTH];
    bool ready = number < own->submitted;
    for (takt_board_lane other = 0; ready && other < TAKT_BOARD_LANES; other++) {
        ready = takt_board_ended(board, other) >= job->after[other];
    }
    return ready ? job : NULL;
}

static void end_job(takt_board *board, const takt_board_job *job)
{
    if (job->interval) {
        *job->interval = (takt_interval){takt_clock_ns(), takt_clock_ns()};
    }
    takt_counter_add(&board->lanes[lane_for(job->kind)].ended, 1);
}

static void run_kernel(takt_board *board, const takt_board_job *job)
{
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    DEMAND(takt_kernel_uses(&job->kernel, uses));
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && uses[i].access != TAKT_ACCESS_NONE; i++) {
        bool may_be_shared = !world.has_device && uses[i].access == TAKT_ACCESS_READ;
        DEMAND(may_be_shared || in_block(board, job->call.operands[i], uses[i].bytes));
    }
    DEMAND(in_block(board, job->call.numbers, sizeof *job->call.numbers));
    takt_kernel kernel = job->kernel;
    takt_board_call call = job->call;
    const uint32_t *count = call.operands[takt_kernel_count_operand(&kernel)];
    if (!job->skipped && (!kernel.counted || takt_kernel_shorten(&kernel, &call, *count))) {
        takt_host_kernels_run(&board->kernels, &kernel, &call);
    }
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (job->dying >> i & 1) {
            memset(job->call.operands[i], NOT_A_NUMBER, uses[i].bytes);
        }
    }
}

/* A send happens only while its peer stands at a receive from it. */
static bool run_send(takt_board *board, const takt_board_job *job)
{
    DEMAND(job->peer < world.rank_count && job->peer != board->rank);
    takt_board *peer = world.boards[job->peer];
    const takt_board_job *receive = ready_job(peer, TAKT_BOARD_LINK);
    if (!receive || receive->kind != TAKT_BOARD_RECEIVE || receive->peer != board->rank) {
        return false;
    }
    uint64_t sent = world.stamp(world.context, board->rank, board->transfers++);
    uint64_t expected = world.stamp(world.context, peer->rank, peer->transfers++);
    DEMAND(sent == expected && job->bytes == receive->bytes);
    DEMAND(in_block(board, job->source, job->bytes) && in_block(peer, receive->target, job->bytes));
    memcpy(receive->target, job->source, job->bytes);
    end_job(peer, receive);
    end_job(board, job);
    return true;
}

static void add_to(void *sum, const void *addend, const takt_board_job *job)
{
    for (uint64_t i = 0; job->doubles && i < job->bytes / sizeof(double); i++) {
        ((double *)sum)[i] += ((const double *)addend)[i];
    }
    for (uint64_t i = 0; !job->doubles && i < job->bytes / sizeof(float); i++) {
        ((float *)sum)[i] += ((const float *)addend)[i];
    }
}

/* What member `to` takes from member `from`. Members are served in order. */
static void exchange(const takt_board_job *const *jobs, uint32_t to, uint32_t from)
{
    const takt_board_job *job = jobs[to];
    unsigned char *target = job->target;
    const unsigned char *source = jobs[from]->source;
    if (job->kind == TAKT_BOARD_ALL_TO_ALL) {
        memcpy(target + from * job->bytes, source + to * job->bytes, job->bytes);
    } else if (job->kind == TAKT_BOARD_ALL_GATHER) {
        memmove(target + from * job->bytes, source, job->bytes);
    } else if (job->kind == TAKT_BOARD_REDUCE_SCATTER && from == 0) {
        memcpy(target, source + to * job->bytes, job->bytes);
    } else if (job->kind == TAKT_BOARD_REDUCE_SCATTER) {
        add_to(target, source + to * job->bytes, job);
    } else if (from == 0) {
        memmove(target, jobs[0]->target, job->bytes);
    } else if (to == 0 && job->kind == TAKT_BOARD_ALL_REDUCE) {
        add_to(job->target, jobs[from]->target, job);
    }
}

static bool is_declared(const takt_board *board, const takt_board_group *group)
{
    return group >= board->groups && group < board->groups + board->group_count;
}

/* A collective happens only while all members stand at one of the same group. */
static bool run_collective(const takt_board_job *job)
{
    const takt_board_group *group = job->group;
    const takt_board_job *jobs[TEST_MAX_RANKS];
    bool has_parts = job->kind == TAKT_BOARD_ALL_GATHER || job->kind == TAKT_BOARD_ALL_TO_ALL;
    for (uint32_t i = 0; i < group->size; i++) {
        takt_board *board = world.boards[group->members[i]];
        const takt_board_job *own = jobs[i] = ready_job(board, TAKT_BOARD_LINK);
        if (!own || own->kind == TAKT_BOARD_SEND || own->kind == TAKT_BOARD_RECEIVE ||
            own->group->size != group->size ||
            memcmp(own->group->members, group->members, group->size * sizeof(uint32_t)) != 0) {
            return false;
        }
        DEMAND(own->kind == job->kind && own->bytes == job->bytes && own->doubles == job->doubles);
        DEMAND(own->group->place == i && is_declared(board, own->group));
        DEMAND(in_block(board, own->target, own->bytes * (has_parts ? group->size : 1)));
    }
    for (uint32_t to = 0; to < group->size; to++) {
        for (uint32_t from = 0; from < group->size; from++) {
            exchange(jobs, to, from);
        }
    }
    for (uint32_t i = 0; i < group->size; i++) {
        end_job(world.boards[group->members[i]], jobs[i]);
    }
    return true;
}

static bool run_next(takt_board *board, takt_board_lane lane)
{
    const takt_board_job *job = ready_job(board, lane);
    if (!job || job->kind == TAKT_BOARD_RECEIVE) {
        return false;
    }
    if (lane == TAKT_BOARD_LINK) {
        return job->kind == TAKT_BOARD_SEND ? run_send(board, job)
                                            : job->group->place == 0 && run_collective(job);
    }
    if (job->kind == TAKT_BOARD_KERNEL) {
        run_kernel(board, job);
    } else {
        (job->kind == TAKT_BOARD_UPLOAD ? takt_board_write : takt_board_read)(
            board, job->target, job->source, job->bytes, NULL);
    }
    end_job(board, job);
    return true;
}

/* Delays are mostly short and now and then longer than a step, so that each lane gets to run as
 * far ahead of the others as its events let it. */
static bool run_lane(takt_board *board, takt_board_lane lane, bool hurried)
{
    queue *own = &board->lanes[lane];
    if (own->delayed_until > world.clock && !hurried) {
        return false;
    }
    uint32_t burst = 1U << test_below(&world.random, 8);
    uint32_t ran = 0;
    while (ran < burst && run_next(board, lane)) {
        ran++;
    }
    if (ran > 0 && test_below(&world.random, 2) == 0) {
        own->delayed_until = world.clock + (1U << test_below(&world.random, 8));
    }
    return ran > 0;
}

static uint64_t woken_ranks(int wait_ms)
{
    struct pollfd watched[TEST_MAX_RANKS];
    for (uint32_t rank = 0; rank < world.rank_count; rank++) {
        watched[rank] = (struct pollfd){world.boards[rank]->wake_descriptor, POLLIN, 0};
    }
    (void)poll(watched, world.rank_count, wait_ms);
    uint64_t woken = 0;
    for (uint32_t rank = 0; rank < world.rank_count; rank++) {
        woken |= (uint64_t)(watched[rank].revents != 0) << rank;
    }
    return woken;
}

static bool run_lanes(bool hurried)
{
    uint32_t count = world.rank_count * TAKT_BOARD_LANES;
    uint32_t first = test_below(&world.random, takt_max32(count, 1));
    bool ran = false;
    for (uint32_t i = 0; i < count && !(ran && hurried); i++) {
        uint32_t at = (first + i) % count;
        ran |= run_lane(world.boards[at / TAKT_BOARD_LANES], at % TAKT_BOARD_LANES, hurried);
    }
    return ran;
}

uint64_t stand_in_advance(void)
{
    world.clock++;
    if (run_lanes(false)) {
        return woken_ranks(0) & test_random(&world.random);
    }
    uint64_t woken = woken_ranks(0);
    if (woken == 0 && !run_lanes(true)) {
        /* Only a disk's thread can still be at work. */
        woken = woken_ranks(DISK_WAIT_MS);
        DEMAND(woken != 0);
    }
    return woken;
}
