/* The feeder's loop: it moves jobs from the rings to the streams, and turns events into counts. */
#include "board/cuda/state.h"

enum {
    /* Jobs on a stream at once. A launch blocks when the driver's queue of about a thousand is
     * full, and if that waits for a dead peer, nobody is left to abort the transfer. */
    AHEAD = 64,
    BATCH = 16, /* the most kernels between two events */
    SHORTEST_NAP_US = 10,
    LONGEST_NAP_US = 160,
    MEETING_NAP_US = 1000,
    IDLE_NAP_US = 100000
};

static takt_cuda_marks *marks_of(const takt_cuda_lane *lane, uint64_t number)
{
    return &lane->marks[number % TAKT_LANE_DEPTH];
}

/* The first job from `number` on that has an event. The last one enqueued always has. */
static uint64_t next_recorded(const takt_cuda_lane *lane, uint64_t number)
{
    while (number + 1 < lane->enqueued && !marks_of(lane, number)->recorded) {
        number++;
    }
    return number;
}

static cudaError_t record_last(takt_cuda_lane *lane)
{
    takt_cuda_marks *marks = marks_of(lane, lane->enqueued - 1);
    if (lane->enqueued == takt_counter_read(&lane->ended) || marks->recorded) {
        return cudaSuccess;
    }
    marks->recorded = true;
    return cudaEventRecord(marks->end, lane->stream);
}

static bool is_idle(const takt_board *board)
{
    bool idle = !board->request.running && board->groups.stage == 0;
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        idle &= board->lanes[i].enqueued == takt_counter_read(&board->lanes[i].ended);
    }
    return idle;
}

/* What goes on the stream before a job. */
static cudaError_t begin_job(takt_board *board, takt_cuda_lane *lane, const takt_board_job *job)
{
    cudaError_t result = cudaSuccess;
    for (unsigned i = 0; result == cudaSuccess && i < TAKT_BOARD_LANES; i++) {
        const takt_cuda_lane *other = &board->lanes[i];
        if (other == lane || job->after[i] <= takt_counter_read(&other->ended)) {
            continue;
        }
        /* The jobs before a wait must not look stalled by it. */
        result = record_last(lane);
        if (result == cudaSuccess) {
            cudaEvent_t event = marks_of(other, next_recorded(other, job->after[i] - 1))->end;
            result = cudaStreamWaitEvent(lane->stream, event, 0);
        }
    }
    /* Times between events are floats, so they are taken from a new epoch after every lull. */
    if (result == cudaSuccess && board->epoch && is_idle(board)) {
        board->epoch_ns = takt_clock_ns();
        result = cudaEventRecord(board->epoch, lane->stream);
    }
    if (result == cudaSuccess && job->interval) {
        result = cudaEventRecord(marks_of(lane, lane->enqueued)->start, lane->stream);
    }
    return result;
}

/* A skipped kernel runs too, so that every step has the same launches. */
static takt_status enqueue_kernel(takt_board *board, takt_cuda_lane *lane,
                                  const takt_board_job *job)
{
    takt_kernel_kind kind = job->kernel.kind;
    if (lane->enqueued < lane->launched) {
        return TAKT_OK;
    }
    if (!job->joins || (kind != TAKT_KERNEL_SUM_SQUARES && kind != TAKT_KERNEL_ADAMW)) {
        return takt_cuda_kernels_enqueue(&board->kernels, &job->kernel, &job->call,
                                         &board->fault.error);
    }
    takt_cuda_tile tiles[TAKT_GPU_TILES];
    uint32_t count = 0;
    for (const takt_board_job *next = job; next && next->kernel.kind == kind;) {
        tiles[count++] = takt_cuda_tile_of(&next->kernel, next->call.operands);
        next = next->joins ? &lane->ring[(lane->enqueued + count) % TAKT_LANE_DEPTH] : NULL;
    }
    lane->launched = lane->enqueued + count;
    return takt_cuda_kernels_enqueue_tiles(&board->kernels, &job->kernel, &job->call, tiles, count,
                                           &board->fault.error);
}

static takt_status enqueue_job(takt_board *board, takt_cuda_lane *lane, const takt_board_job *job)
{
    bool continues = lane == &board->lanes[TAKT_BOARD_LINK] && board->groups.stage > 0;
    if (!continues && takt_cuda_check(board, begin_job(board, lane, job), "go on") != TAKT_OK) {
        return TAKT_SYSTEM;
    }
    if (job->kind == TAKT_BOARD_KERNEL) {
        return enqueue_kernel(board, lane, job);
    }
    if (job->kind != TAKT_BOARD_UPLOAD && job->kind != TAKT_BOARD_DOWNLOAD) {
        return takt_cuda_transfer(board, job);
    }
    enum cudaMemcpyKind kind =
        job->kind == TAKT_BOARD_UPLOAD ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    return takt_cuda_check(
        board, cudaMemcpyAsync(job->target, job->source, job->bytes, kind, lane->stream), "copy");
}

/* A wait for an event that has not been recorded yet would be no wait at all. */
static const takt_board_job *next_job(const takt_board *board, const takt_cuda_lane *lane)
{
    if (lane->enqueued == atomic_load(&lane->submitted)) {
        return NULL;
    }
    const takt_board_job *job = &lane->ring[lane->enqueued % TAKT_LANE_DEPTH];
    bool is_tile = job->joins || lane->enqueued < lane->launched; /* many make one launch */
    if (!is_tile && lane->enqueued - takt_counter_read(&lane->ended) >= AHEAD) {
        return NULL;
    }
    for (unsigned i = 0; i < TAKT_BOARD_LANES; i++) {
        if (job->after[i] > board->lanes[i].enqueued) {
            return NULL;
        }
    }
    return job;
}

static takt_status feed_lane(takt_board *board, takt_cuda_lane *lane, bool *moved)
{
    cudaError_t result = cudaSuccess;
    for (unsigned count = 0; result == cudaSuccess && count < BATCH; count++) {
        const takt_board_job *job = next_job(board, lane);
        if (!job) {
            break;
        }
        takt_status status = enqueue_job(board, lane, job);
        if (status == TAKT_PENDING) {
            break;
        }
        if (status != TAKT_OK) {
            return status;
        }
        *moved = true;
        marks_of(lane, lane->enqueued++)->recorded = false;
        if (job->kind != TAKT_BOARD_KERNEL || job->signals || job->interval) {
            result = record_last(lane);
        }
    }
    return takt_cuda_check(board, result == cudaSuccess ? record_last(lane) : result, "go on");
}

static cudaError_t read_time(const takt_board *board, cudaEvent_t event, uint64_t *time_ns)
{
    float milliseconds = 0;
    cudaError_t result = cudaEventElapsedTime(&milliseconds, board->epoch, event);
    *time_ns = board->epoch_ns + (milliseconds > 0 ? (uint64_t)((double)milliseconds * 1e6) : 0);
    return result;
}

static takt_status poll_lane(takt_board *board, takt_cuda_lane *lane, bool *moved)
{
    cudaError_t result = cudaSuccess;
    for (uint64_t ended = takt_counter_read(&lane->ended);
         result == cudaSuccess && ended < lane->enqueued; ended = takt_counter_read(&lane->ended)) {
        uint64_t number = next_recorded(lane, ended);
        const takt_cuda_marks *marks = marks_of(lane, number);
        takt_interval *interval = lane->ring[number % TAKT_LANE_DEPTH].interval;
        result = cudaEventQuery(marks->end);
        if (result == cudaSuccess && interval) {
            result = read_time(board, marks->start, &interval->start_ns);
        }
        if (result == cudaSuccess && interval) {
            result = read_time(board, marks->end, &interval->end_ns);
        }
        if (result == cudaSuccess) {
            takt_counter_add(&lane->ended, number + 1 - ended);
            *moved = true;
        }
    }
    return takt_cuda_check(board, result == cudaErrorNotReady ? cudaSuccess : result, "go on");
}

static takt_status serve_request(takt_board *board, bool *moved)
{
    takt_cuda_request *request = &board->request;
    cudaError_t result = cudaSuccess;
    if (request->running) {
        result = cudaEventQuery(request->end);
        if (result == cudaSuccess) {
            request->running = false;
            atomic_fetch_add(&request->done, 1);
            takt_bell_ring(&board->answers);
            *moved = true;
        }
    } else if (atomic_load(&request->done) < atomic_load(&request->asked)) {
        result = cudaMemcpyAsync(request->target, request->source, request->bytes, request->kind,
                                 request->stream);
        if (result == cudaSuccess) {
            result = cudaEventRecord(request->end, request->stream);
        }
        request->running = *moved = true;
    }
    return takt_cuda_check(board, result == cudaErrorNotReady ? cudaSuccess : result, "copy");
}

static takt_status make_round(takt_board *board, bool *moved)
{
    takt_status link = takt_cuda_groups_prepare(board);
    takt_status status = takt_is_failure(link) ? link : serve_request(board, moved);
    /* From the copy lane down, since short jobs must not queue behind a batch of kernels. */
    for (unsigned i = TAKT_BOARD_LANES; status == TAKT_OK && i-- > 0;) {
        status = poll_lane(board, &board->lanes[i], moved);
        if (status == TAKT_OK && (i != TAKT_BOARD_LINK || link == TAKT_OK)) {
            status = feed_lane(board, &board->lanes[i], moved);
        }
    }
    return status;
}

/* Polls, since a callback on a stream would hold it up, and is never called after an error. */
static takt_status run(takt_board *board)
{
    takt_status status = TAKT_OK;
    uint64_t watched_ns = 0;
    uint32_t nap_us = SHORTEST_NAP_US;
    while (status == TAKT_OK) {
        uint32_t heard = takt_bell_listen(&board->bell);
        if (atomic_load(&board->closing)) {
            break;
        }
        takt_thread_serve(&board->feeder, &board->bell);
        bool moved = false;
        status = make_round(board, &moved);
        if (status == TAKT_OK && takt_clock_ns() - watched_ns >= TAKT_WATCH_INTERVAL_NS) {
            watched_ns = takt_clock_ns();
            status = takt_cuda_groups_watch(board);
        }
        nap_us = moved ? SHORTEST_NAP_US : takt_min32(nap_us + nap_us / 4, LONGEST_NAP_US);
        if (status == TAKT_OK && !moved) {
            uint32_t lull_us = board->groups.connected ? IDLE_NAP_US : MEETING_NAP_US;
            takt_bell_wait_within(&board->bell, heard, is_idle(board) ? lull_us : nap_us);
        }
    }
    return status;
}

void takt_cuda_feed(void *context)
{
    takt_board *board = context;
    takt_link_attend(&board->link, true);
    takt_status status = takt_cuda_device_open(board);
    if (status == TAKT_OK) {
        atomic_store(&board->ready, true);
        takt_bell_ring(&board->answers);
        status = run(board);
    }
    (void)takt_fault_note(&board->fault, status);
    takt_bell_ring(&board->answers);
    takt_wake(board->settings.wake_descriptor);
    /* The others must hear the cause from the ticking thread before they see this rank leave. */
    for (uint32_t heard = takt_bell_listen(&board->bell); !atomic_load(&board->closing);
         heard = takt_bell_listen(&board->bell)) {
        takt_bell_wait(&board->bell, heard);
    }
    takt_link_attend(&board->link, false);
    takt_cuda_groups_close(board, status == TAKT_OK && !atomic_load(&board->failed) &&
                                      board->groups.connected && is_idle(board));
    takt_cuda_device_close(board);
}
