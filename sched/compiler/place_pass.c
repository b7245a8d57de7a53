#include "arena/packer.h"
#include "sched/compiler/passes.h"

static void find_lifetimes(takt_rank_plan *rank)
{
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        takt_buffer *buffer = &rank->buffers[i];
        buffer->first = buffer->persistent ? 0 : TAKT_NONE;
        buffer->last = buffer->persistent ? rank->job_count - 1 : 0;
    }
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        for (uint32_t i = 0; i < job->touch_count; i++) {
            const takt_touch *touch = &rank->touches[job->first_touch + i];
            takt_buffer *buffer = &rank->buffers[touch->target];
            buffer->exported |= job->lane != TAKT_LANE_COMPUTE && touch->mode & TAKT_READS;
            buffer->first = takt_min32(buffer->first, tick);
            buffer->last = takt_max32(buffer->last, job->retire);
        }
    }
}

/* Persistent buffers come first, in order, and the packer lays the others above them. */
static takt_status place_region(takt_rank_plan *rank, takt_region region, takt_lifetime *items,
                                uint32_t parts, takt_arena *scratch, takt_error *error)
{
    uint64_t base = rank->state_bytes[region];
    uint32_t count = 0;
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        takt_buffer *buffer = &rank->buffers[i];
        if (buffer->region == region && buffer->persistent) {
            buffer->offset = buffer->home ? buffer->home->offset : base;
            base += buffer->home ? 0 : takt_buffer_span(buffer);
        } else if (buffer->region == region) {
            items[count++] =
                (takt_lifetime){takt_buffer_span(buffer), buffer->first, buffer->last, 0};
        }
    }
    uint64_t packed = 0;
    takt_status status = takt_pack(items, count, parts, scratch, &packed, error);
    rank->state_bytes[region] = base;
    rank->region_bytes[region] = takt_size_add(base, packed);
    count = 0;
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        takt_buffer *buffer = &rank->buffers[i];
        if (buffer->region == region && !buffer->persistent) {
            buffer->offset = base + items[count++].offset;
        }
    }
    return status;
}

/* `changes` is zeroed, with room for one more than the jobs. */
static void find_peak(takt_rank_plan *rank, uint64_t *changes)
{
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        const takt_buffer *buffer = &rank->buffers[i];
        if (buffer->region == TAKT_REGION_MEMORY) {
            changes[buffer->first] += buffer->bytes;
            changes[buffer->last + 1] -= buffer->bytes;
        }
        rank->region_bytes[TAKT_REGION_SHARED] +=
            buffer->region == TAKT_REGION_SHARED ? takt_buffer_span(buffer) : 0;
    }
    uint32_t peak_tick = 0;
    uint64_t live = 0;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        live += changes[tick];
        if (live > rank->live_peak_bytes) {
            rank->live_peak_bytes = live;
            peak_tick = tick;
        }
    }
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        const takt_buffer *buffer = &rank->buffers[i];
        if (buffer->region == TAKT_REGION_MEMORY && buffer->first <= peak_tick &&
            peak_tick <= buffer->last) {
            rank->peak_purpose_bytes[buffer->purpose] += buffer->bytes;
        }
    }
}

takt_status takt_pass_lifetimes(takt_rank_plan *rank, takt_arena *scratch, takt_error *error)
{
    uint64_t mark = scratch->used;
    uint64_t *changes = TAKT_SCRATCH(scratch, uint64_t, (uint64_t)rank->job_count + 1);
    if (!changes) {
        return takt_scratch_exhausted(scratch, error);
    }
    find_lifetimes(rank);
    find_peak(rank, changes);
    rank->region_bytes[TAKT_REGION_MEMORY] = rank->live_peak_bytes;
    takt_arena_rewind(scratch, mark);
    return TAKT_OK;
}

takt_status takt_pass_place(takt_rank_plan *rank, uint32_t parts, takt_arena *scratch,
                            takt_error *error)
{
    uint64_t mark = scratch->used;
    takt_lifetime *items = TAKT_SCRATCH(scratch, takt_lifetime, rank->buffer_count);
    if (!items) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_status status = TAKT_OK;
    for (takt_region region = 0; status == TAKT_OK && region < TAKT_REGION_COUNT; region++) {
        status = place_region(rank, region, items, parts, scratch, error);
    }
    takt_arena_rewind(scratch, mark);
    return status;
}
