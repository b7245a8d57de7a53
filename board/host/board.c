/* board.h over a driver whose calls block: each lane is a thread with a ring of jobs. The link
 * needs a block that the CPU can address. */
#include "board/board.h"

#include <string.h>

#include "arena/poison.h"
#include "board/host/driver.h"
#include "board/host/world.h"
#include "takt_config.h"

typedef struct lane_thread {
    takt_worker worker;
    takt_fault fault;
    takt_board *board;
    takt_board_job *ring;
} lane_thread;

struct takt_board {
    lane_thread lanes[TAKT_BOARD_LANES];
    takt_driver *driver;
    takt_link link;
};

uint64_t takt_board_world_bytes(uint32_t rank_count)
{
    return takt_link_world_bytes(rank_count);
}

/* Under AddressSanitizer a range is alive from when a kernel writes it until its last use. */
static void mark_operands(const takt_board_job *job, bool before)
{
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    if (!TAKT_POISONS || takt_board_has_device() || !takt_kernel_uses(&job->kernel, uses)) {
        return;
    }
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (before && uses[i].access == TAKT_ACCESS_WRITE) {
            takt_unpoison(job->call.operands[i], uses[i].bytes);
        }
        if (!before && job->dying >> i & 1) {
            takt_poison(job->call.operands[i], uses[i].bytes);
        }
    }
}

/* Drivers get only plain kernels. */
static takt_status run_counted(takt_driver *driver, const takt_board_job *job, takt_error *error)
{
    takt_kernel kernel = job->kernel;
    takt_board_call call = job->call;
    uint32_t count = 0;
    takt_status status = takt_driver_download(
        driver, &count, call.operands[takt_kernel_count_operand(&kernel)], sizeof count, error);
    return status == TAKT_OK && takt_kernel_shorten(&kernel, &call, count)
               ? takt_driver_run(driver, &kernel, &call, error)
               : status;
}

/* False if the lane must stop. takt_board_poll then says why. */
static bool perform(lane_thread *own, const takt_board_job *job)
{
    takt_driver *driver = own->board->driver;
    takt_error *error = &own->fault.error;
    takt_status status = TAKT_OK;
    if (job->kind == TAKT_BOARD_KERNEL) {
        mark_operands(job, true);
        if (!job->skipped) {
            status = job->kernel.counted ? run_counted(driver, job, error)
                                         : takt_driver_run(driver, &job->kernel, &job->call, error);
        }
        mark_operands(job, false);
    } else if (job->kind == TAKT_BOARD_UPLOAD) {
        status = takt_driver_upload(driver, job->target, job->source, job->bytes, error);
    } else if (job->kind == TAKT_BOARD_DOWNLOAD) {
        status = takt_driver_download(driver, job->target, job->source, job->bytes, error);
    } else {
        return takt_link_run(&own->board->link, job);
    }
    return takt_fault_note(&own->fault, status);
}

static bool await_events(lane_thread *own, const takt_board_job *job)
{
    for (unsigned other = 0; other < TAKT_BOARD_LANES;) {
        uint32_t heard = takt_bell_listen(&own->worker.bell);
        if (takt_counter_read(&own->board->lanes[other].worker.done) >= job->after[other]) {
            other++;
        } else if (atomic_load(&own->worker.stopping)) {
            return false;
        } else {
            takt_bell_wait(&own->worker.bell, heard);
        }
    }
    return true;
}

static bool run_job(void *context, uint64_t number)
{
    lane_thread *own = context;
    /* The ring's entry is the ticking thread's again as soon as the job counts as ended. */
    const takt_board_job *job = &own->ring[number % TAKT_LANE_DEPTH];
    bool signals = job->signals;
    if (!await_events(own, job)) {
        return false;
    }
    uint64_t start_ns = job->interval ? takt_clock_ns() : 0;
    if (!perform(own, job)) {
        return false;
    }
    if (job->interval) {
        *job->interval = (takt_interval){start_ns, takt_clock_ns()};
    }
    takt_counter_add(&own->worker.done, 1);
    for (unsigned other = 0; signals && other < TAKT_BOARD_LANES; other++) {
        takt_worker *worker = &own->board->lanes[other].worker;
        if (!takt_worker_is_idle(worker)) {
            takt_bell_ring(&worker->bell);
        }
    }
    return true;
}

static void attend_link(void *context, bool arriving)
{
    takt_link_attend(&((lane_thread *)context)->board->link, arriving);
}

/* Custom kernels, or MPI, which get the whole of TAKT_STACK_BYTES. */
static bool runs_foreign_code(unsigned lane)
{
#ifdef TAKT_MPI
    return lane != TAKT_BOARD_COPY;
#else
    return lane == TAKT_BOARD_COMPUTE;
#endif
}

takt_board *takt_board_reserve(takt_arena *arena, const takt_board_needs *needs)
{
    takt_board laid = {.driver = takt_driver_reserve(arena, needs)};
    takt_board *board = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *board);
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        laid.lanes[i].board = board;
        laid.lanes[i].ring =
            takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, TAKT_LANE_DEPTH, sizeof(takt_board_job));
        (runs_foreign_code(i) ? takt_worker_reserve
                              : takt_worker_reserve_small)(&laid.lanes[i].worker, arena);
    }
    takt_link_reserve(&laid.link, arena, needs->rank_count);
    return board ? memcpy(board, &laid, sizeof laid) : NULL;
}

takt_status takt_board_open(takt_board *board, const takt_board_settings *settings,
                            takt_error *error)
{
    takt_status status = takt_driver_open(board->driver, settings, error);
    if (status == TAKT_OK) {
        status = takt_link_open(&board->link, settings, error);
    }
    for (unsigned i = 0; status == TAKT_OK && i < TAKT_BOARD_LANES; i++) {
        takt_worker *worker = &board->lanes[i].worker;
        worker->run = run_job;
        worker->attend = i == TAKT_BOARD_LINK ? attend_link : NULL;
        worker->context = &board->lanes[i];
        status = takt_worker_start(worker, settings->wake_descriptor, true, error);
    }
    return status;
}

void takt_board_announce(takt_board *board, const takt_board_settings *settings,
                         const takt_error *failure)
{
    takt_link_announce(board ? &board->link : NULL, settings, failure);
}

bool takt_board_close(takt_board *board)
{
    takt_link_stop(&board->link);
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        takt_worker_stop(&board->lanes[i].worker);
    }
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        takt_thread_join(&board->lanes[i].worker.thread);
    }
    takt_link_close(&board->link);
    takt_driver_close(board->driver);
    return true;
}

unsigned char *takt_board_block(const takt_board *board)
{
    return takt_driver_block(board->driver);
}

const char *takt_board_isa(const takt_board *board)
{
    return takt_driver_isa(board->driver);
}

void takt_board_submit(takt_board *board, takt_board_lane lane, const takt_board_job *job)
{
    lane_thread *own = &board->lanes[lane];
    uint64_t number = atomic_load(&own->worker.released);
    assert(number - takt_counter_read(&own->worker.done) < TAKT_LANE_DEPTH);
    own->ring[number % TAKT_LANE_DEPTH] = *job;
    takt_worker_release(&own->worker);
}

uint64_t takt_board_ended(takt_board *board, takt_board_lane lane)
{
    return takt_counter_read(&board->lanes[lane].worker.done);
}

void takt_board_alarm(takt_board *board, takt_board_lane lane, uint64_t count)
{
    takt_counter_alarm(&board->lanes[lane].worker.done, count);
}

takt_status takt_board_poll(takt_board *board, bool expecting, bool *own, takt_error *error)
{
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        if (takt_fault_check(&board->lanes[i].fault, error) != TAKT_OK) {
            *own = true;
            return error->status;
        }
    }
    return takt_link_watch(&board->link, expecting, own, error);
}

takt_status takt_board_read(takt_board *board, void *target, const void *source, uint64_t bytes,
                            takt_error *error)
{
    return takt_driver_download(board->driver, target, source, bytes, error);
}

takt_status takt_board_write(takt_board *board, void *target, const void *source, uint64_t bytes,
                             takt_error *error)
{
    return takt_driver_upload(board->driver, target, source, bytes, error);
}
