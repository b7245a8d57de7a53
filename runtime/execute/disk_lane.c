#include "runtime/execute/disk_lane.h"

#include "arena/poison.h"
#include "runtime/model/config.h"

enum {
    BUFFER_COUNT = 8,
    SMALLEST_BUFFER = 16 << 10,
    LARGEST_BUFFER = 512 << 10,
    BATCH = 32
};

/* Small reads that are due together go to the disk together, up to this much. */
#define BATCH_BYTES TAKT_TILE_BYTES

static_assert(TAKT_SLOT_ALIGNMENT % TAKT_DISK_ALIGNMENT == 0, "slots are aligned for the disk");
static_assert(TAKT_SWAP_FOLDERS <= TAKT_SWAP_MAX_FOLDERS, "the swapper takes every folder");

void takt_disk_lane_reserve(takt_disk_lane *lane, takt_arena *arena, const takt_plan *plan,
                            const takt_rank_plan *rank)
{
    lane->used = rank->record_count > 0;
    lane->streams = plan->step.streams != NULL;
    if (lane->used || lane->streams) {
        takt_worker_reserve_small(&lane->worker, arena);
    }
    if (!lane->used) {
        return;
    }
    uint64_t buffer_bytes = SMALLEST_BUFFER;
    while (buffer_bytes < LARGEST_BUFFER &&
           buffer_bytes * BUFFER_COUNT * 16 < rank->region_bytes[TAKT_REGION_MEMORY]) {
        buffer_bytes *= 2;
    }
    takt_swap_reserve(&lane->swap, arena, BUFFER_COUNT, (uint32_t)buffer_bytes);
    lane->records =
        takt_arena_array(arena, TAKT_PURPOSE_SWAP, rank->record_count, sizeof(takt_swap_record));
}

void takt_disk_lane_follow(takt_disk_lane *lane, const takt_program *program, uint64_t first)
{
    lane->program = program;
    lane->first = first;
}

/* Among all the program's jobs. */
static uint64_t index_of(const takt_disk_lane *lane, uint64_t number)
{
    return lane->program->lane_start[TAKT_LANE_DISK] + number - lane->first;
}

static const takt_job *job_at(const takt_disk_lane *lane, uint64_t number)
{
    return &lane->program->jobs[index_of(lane, number)].job;
}

static takt_operand buffer_of(const takt_disk_lane *lane, const takt_job *job)
{
    takt_operand buffer = lane->program->operands[job->first_touch];
    takt_unpoison(lane->block + buffer.address, buffer.bytes);
    return buffer;
}

static takt_status swap_out(takt_disk_lane *lane, const takt_job *job)
{
    takt_operand buffer = buffer_of(lane, job);
    takt_status status = TAKT_OK;
    for (uint32_t tile = 0; status == TAKT_OK && tile < takt_tile_count(buffer.bytes); tile++) {
        status = takt_swap_write(&lane->swap, &lane->records[job->subject + tile],
                                 lane->block + buffer.address + tile * TAKT_TILE_BYTES,
                                 &lane->fault.error);
    }
    return status;
}

/* Reads for the job `number`, and for those after it that fit the batch; *count gets how many. */
static takt_status swap_in(takt_disk_lane *lane, uint64_t number, uint64_t *count)
{
    uint64_t released = atomic_load(&lane->worker.released);
    takt_swap_request requests[BATCH];
    size_t waiting = 0;
    takt_status status = TAKT_OK;
    *count = 0;
    for (uint64_t bytes = 0; bytes < BATCH_BYTES && number + *count < released; ++*count) {
        const takt_job *job = job_at(lane, number + *count);
        if (job->kind != TAKT_JOB_SWAP_IN) {
            break;
        }
        takt_operand buffer = buffer_of(lane, job);
        bytes += buffer.bytes;
        for (uint32_t tile = 0; status == TAKT_OK && tile < takt_tile_count(buffer.bytes); tile++) {
            requests[waiting++] = (takt_swap_request){
                &lane->records[job->subject + tile],
                lane->block + buffer.address + tile * TAKT_TILE_BYTES,
            };
            if (waiting == BATCH) {
                status = takt_swap_read(&lane->swap, requests, waiting, &lane->fault.error);
                waiting = 0;
            }
        }
    }
    return status == TAKT_OK && waiting > 0
               ? takt_swap_read(&lane->swap, requests, waiting, &lane->fault.error)
               : status;
}

static takt_status swap(takt_disk_lane *lane, uint64_t number, uint64_t *count)
{
    const takt_job *job = job_at(lane, number);
    (void)pthread_mutex_lock(&lane->turn);
    takt_status status =
        job->kind == TAKT_JOB_SWAP_OUT ? swap_out(lane, job) : swap_in(lane, number, count);
    /* Before the swapper is left alone. */
    uint64_t next = number + *count;
    if (status == TAKT_OK && (next == atomic_load(&lane->worker.released) ||
                              job_at(lane, next)->kind == TAKT_JOB_STREAM)) {
        status = takt_swap_kick(&lane->swap, &lane->fault.error);
    }
    (void)pthread_mutex_unlock(&lane->turn);
    return status;
}

static bool run_job(void *context, uint64_t number)
{
    takt_disk_lane *lane = context;
    const takt_job *job = job_at(lane, number);
    uint64_t start_ns = takt_clock_ns();
    uint64_t count = 1;
    takt_status status = TAKT_WITH_MODEL_FOLDERS && job->kind == TAKT_JOB_STREAM
                             ? takt_file_weights_stream(lane->files, lane->program, job,
                                                        lane->block, &lane->fault.error)
                             : swap(lane, number, &count);
    if (!takt_fault_note(&lane->fault, status)) {
        return false;
    }
    uint64_t share_ns = (takt_clock_ns() - start_ns) / takt_max(count, 1);
    for (uint64_t i = 0; lane->program->intervals && i < count; i++) {
        lane->program->intervals[index_of(lane, number + i)] =
            (takt_interval){start_ns + i * share_ns, start_ns + (i + 1) * share_ns};
    }
    takt_counter_add(&lane->worker.done, count);
    return true;
}

static void place_slots(takt_disk_lane *lane, const takt_rank_plan *rank)
{
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        const takt_buffer *slot = &rank->buffers[i];
        for (uint32_t tile = 0;
             slot->region == TAKT_REGION_DISK && tile < takt_tile_count(slot->bytes); tile++) {
            lane->records[slot->tag + tile] = (takt_swap_record){
                .offset = slot->offset + tile * TAKT_TILE_BYTES,
                .bytes = takt_tile_bytes(slot->bytes, tile),
            };
        }
    }
}

static takt_status open_swap(takt_disk_lane *lane, const takt_plan *plan, uint32_t pp_rank,
                             const takt_disk_options *options, takt_error *error)
{
    const takt_config *config = &plan->config;
    const takt_rank_plan *rank = &plan->step.ranks[pp_rank];
    if (!lane->used && config->swap_device && !lane->swap.region.guest) {
        takt_status status = takt_swap_device_open(options->filesystem, config->swap_device,
                                                   &lane->swap.region, &lane->device, error);
        lane->holds_device = status == TAKT_OK;
        return status;
    }
    if (!lane->used) {
        return TAKT_OK;
    }
    for (uint32_t i = 0; i < plan->program_count; i++) {
        place_slots(lane, &plan->programs[i].step->ranks[pp_rank]);
    }
    takt_swap_settings settings = {.capacity_bytes = rank->region_bytes[TAKT_REGION_DISK],
                                   .disk = options->settings,
                                   .device = config->swap_device};
    for (unsigned i = 0; i < TAKT_SWAP_FOLDERS; i++) {
        settings.folders[i] = config->swap_folders[i];
    }
    lane->turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    settings.folders[0] = config->swap_device ? NULL : takt_config_swap_place(config);
    return takt_swap_start(&lane->swap, &settings, options->filesystem, options->cancel, error);
}

takt_status takt_disk_lane_open(takt_disk_lane *lane, const takt_plan *plan, uint32_t pp_rank,
                                const takt_disk_options *options, int wake_descriptor,
                                takt_error *error)
{
    lane->worker.run = run_job;
    lane->worker.context = lane;
    takt_status status = open_swap(lane, plan, pp_rank, options, error);
    return status == TAKT_OK && (lane->used || lane->streams)
               ? takt_worker_start(&lane->worker, wake_descriptor, false, error)
               : status;
}

takt_status takt_disk_lane_read(takt_disk_lane *lane, uint64_t record, void *tile,
                                takt_error *error)
{
    (void)pthread_mutex_lock(&lane->turn);
    takt_status status =
        takt_swap_read(&lane->swap, &(takt_swap_request){&lane->records[record], tile}, 1, error);
    (void)pthread_mutex_unlock(&lane->turn);
    return status;
}

takt_status takt_disk_lane_write(takt_disk_lane *lane, uint64_t record, const void *tile,
                                 takt_error *error)
{
    (void)pthread_mutex_lock(&lane->turn);
    takt_status status = takt_swap_write(&lane->swap, &lane->records[record], tile, error);
    (void)pthread_mutex_unlock(&lane->turn);
    return status;
}

bool takt_disk_lane_close(takt_disk_lane *lane, bool abandons)
{
    if (lane->holds_device) {
        (void)takt_fs_close(NULL, lane->device);
    }
    bool closed = !lane->used || takt_swap_close(&lane->swap);
    if (closed && abandons) {
        takt_swap_unmake_folders(&lane->swap);
    }
    return closed;
}
