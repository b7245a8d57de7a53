/* The port, as the runtime's threads see it. Nothing here calls CUDA. */
#include <string.h>

#include "board/cuda/state.h"

enum {
    FEEDER_STACK_BYTES = 8000 << 10, /* with their data, the 8 MiB that the libraries are used to */
    NAP_US = 20000,
    OPENING_MS = 120000, /* beyond the timeout: pinning, or compiling PTX, can take long */
    ABORTING_MS = 5000
};

takt_board *takt_board_reserve(takt_arena *arena, const takt_board_needs *needs)
{
    takt_purpose purpose = TAKT_PURPOSE_RUNTIME;
    takt_arena device = takt_arena_measuring();
    takt_board laid = {.needs = *needs, .layout = takt_cuda_lay_out(&device, needs)};
    takt_board *board = takt_arena_array(arena, purpose, 1, sizeof *board);
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        takt_cuda_lane *lane = &laid.lanes[i];
        lane->ring = takt_arena_array(arena, purpose, TAKT_LANE_DEPTH, sizeof *lane->ring);
        lane->marks = takt_arena_array(arena, purpose, TAKT_LANE_DEPTH, sizeof *lane->marks);
    }
    takt_link_reserve(&laid.link, arena, needs->rank_count);
    takt_control_reserve(&laid.control, arena, needs->rank_count);
    takt_thread_reserve_stack(&laid.feeder, arena, FEEDER_STACK_BYTES);
    return board ? memcpy(board, &laid, sizeof laid) : NULL;
}

static takt_status join_ranks(takt_board *board, takt_error *error)
{
    takt_board_settings *settings = &board->settings;
    if (settings->address && settings->rank_count > 1) {
        takt_status status = takt_control_open(&board->control, settings, error);
        if (status != TAKT_OK) {
            return status;
        }
        settings->network = &board->control.network;
        board->bootstrap = &board->control.bootstrap;
    }
    takt_status status = takt_link_open(&board->link, settings, error);
    if (board->link.world) {
        board->bootstrap = &board->link.world->bootstrap;
    }
    return status;
}

static takt_status give_up(const takt_board *board, const char *deed, takt_error *error)
{
    return takt_fail(error, TAKT_TIMEOUT,
                     "rank %u's GPU did not %s in time (--timeout); look at nvidia-smi and dmesg",
                     board->settings.rank, deed);
}

/* The other ranks see this one live meanwhile. What they report waits for the first tick. */
static takt_status await_device(takt_board *board, takt_error *error)
{
    uint64_t naps = ((uint64_t)board->settings.timeout_ms + OPENING_MS) * 1000 / NAP_US;
    for (uint64_t nap = 0; nap < naps; nap++) {
        uint32_t heard = takt_bell_listen(&board->answers);
        bool own = false;
        takt_error later;
        (void)takt_link_watch(&board->link, false, &own, &later);
        if (atomic_load(&board->ready)) {
            return TAKT_OK;
        }
        if (takt_fault_check(&board->fault, error) != TAKT_OK) {
            return error->status;
        }
        takt_bell_wait_within(&board->answers, heard, NAP_US);
    }
    return give_up(board, "start", error);
}

takt_status takt_board_open(takt_board *board, const takt_board_settings *settings,
                            takt_error *error)
{
    assert(settings->group_count <= TAKT_CUDA_GROUPS);
    board->settings = *settings;
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        takt_counter_init(&board->lanes[i].ended, settings->wake_descriptor);
    }
    if (settings->isa || settings->network) {
        return takt_fail(
            error, TAKT_INVALID, "this is a build for GPUs; leave out %s",
            takt_named(settings->isa ? "--isa" : "the network, and give an address").text);
    }
    takt_status status = join_ranks(board, error);
    if (status == TAKT_OK) {
        status = takt_thread_start(&board->feeder, takt_cuda_feed, board, false, error);
    }
    return status == TAKT_OK ? await_device(board, error) : status;
}

void takt_board_announce(takt_board *board, const takt_board_settings *settings,
                         const takt_error *failure)
{
    if (board) {
        atomic_store(&board->failed, true);
    }
    if (board && board->bootstrap) {
        takt_link_announce(&board->link, &board->settings, failure);
    } else if (!settings->address) {
        takt_link_announce(NULL, settings, failure);
    }
}

bool takt_board_close(takt_board *board)
{
    takt_control_close(&board->control);
    atomic_store(&board->closing, true);
    takt_bell_ring(&board->bell);
    uint32_t wait_ms = atomic_load(&board->failed) ? 0 : board->settings.timeout_ms;
    if (!takt_thread_join_within(&board->feeder, takt_max32(wait_ms, ABORTING_MS))) {
        return false;
    }
    takt_link_close(&board->link);
    return true;
}

unsigned char *takt_board_block(const takt_board *board)
{
    return board->block;
}

const char *takt_board_isa(const takt_board *board)
{
    return board->isa;
}

void takt_board_submit(takt_board *board, takt_board_lane lane, const takt_board_job *job)
{
    takt_cuda_lane *own = &board->lanes[lane];
    uint64_t number = atomic_load(&own->submitted) + own->held;
    assert(number - takt_counter_read(&own->ended) < TAKT_LANE_DEPTH);
    own->ring[number % TAKT_LANE_DEPTH] = *job;
    own->held = job->joins ? own->held + 1 : 0;
    assert(own->held < TAKT_GPU_TILES);
    if (!job->joins) {
        atomic_store(&own->submitted, number + 1);
        takt_bell_ring(&board->bell);
    }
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
    /* Another rank's failure comes first: NCCL's complaint here may only be its echo. */
    takt_status status = takt_link_watch(&board->link, expecting, own, error);
    if (status == TAKT_OK) {
        status = takt_fault_check(&board->fault, error);
    }
    return status == TAKT_OK ? takt_cuda_watch(board, error) : status;
}

static takt_status run_request(takt_board *board, void *target, const void *source, uint64_t bytes,
                               enum cudaMemcpyKind kind, takt_error *error)
{
    takt_cuda_request *request = &board->request;
    uint64_t number = atomic_load(&request->asked);
    if (atomic_load(&request->done) < number) {
        return give_up(board, "copy", error);
    }
    request->target = target;
    request->source = source;
    request->bytes = bytes;
    request->kind = kind;
    atomic_store(&request->asked, ++number);
    takt_bell_ring(&board->bell);
    /* Naps are counted, so that time spent suspended is not. */
    for (uint64_t nap = 0; nap <= (uint64_t)board->settings.timeout_ms * 1000 / NAP_US + 1; nap++) {
        uint32_t heard = takt_bell_listen(&board->answers);
        if (atomic_load(&request->done) == number) {
            return TAKT_OK;
        }
        if (takt_fault_check(&board->fault, error) != TAKT_OK) {
            return error->status;
        }
        if (atomic_load(&board->failed)) {
            return takt_fail(error, TAKT_STOPPED, "the run has failed");
        }
        takt_bell_wait_within(&board->answers, heard, NAP_US);
    }
    return give_up(board, "copy", error);
}

takt_status takt_board_read(takt_board *board, void *target, const void *source, uint64_t bytes,
                            takt_error *error)
{
    return run_request(board, target, source, bytes, cudaMemcpyDeviceToHost, error);
}

takt_status takt_board_write(takt_board *board, void *target, const void *source, uint64_t bytes,
                             takt_error *error)
{
    return run_request(board, target, source, bytes, cudaMemcpyHostToDevice, error);
}
