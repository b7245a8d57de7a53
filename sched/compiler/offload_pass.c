/* Swap for a device, by the swap pass's one rule. It runs once with the host in the place of the
 * disk, and once more with the host's slots in the place of memory. */
#include "sched/compiler/passes.h"

/* Renames what the first run made, and chooses the slots that may go on to the disk, spread evenly
 * over the bytes of state, over those of weights from files, and over those of the rest. */
static void move_slots_to_host(takt_rank_plan *rank, const takt_strategy *strategy)
{
    const uint32_t shares[] = {strategy->spill_share, strategy->spill_share,
                               strategy->stream_spill_share};
    uint64_t seen[TAKT_COUNT_OF(shares)] = {0};
    uint64_t chosen[TAKT_COUNT_OF(shares)] = {0};
    for (uint32_t i = 0; i < rank->buffer_count; i++) {
        takt_buffer *buffer = &rank->buffers[i];
        buffer->swaps = false;
        if (buffer->region == TAKT_REGION_DISK || buffer->region == TAKT_REGION_FILE) {
            unsigned kind = buffer->weight > 0 ? 2 : buffer->persistent;
            uint64_t bytes = buffer->looks_up ? 0 : buffer->bytes;
            buffer->region = TAKT_REGION_HOST;
            buffer->tag = TAKT_NONE;
            seen[kind] += bytes;
            buffer->swaps = buffer->home ? buffer->home->region != TAKT_REGION_HOST
                                         : buffer->looks_up || chosen[kind] * TAKT_SWAP_ALL <
                                                                   seen[kind] * shares[kind];
            chosen[kind] += buffer->swaps ? bytes : 0;
        }
    }
    for (takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
        if (job->lane == TAKT_LANE_DISK) {
            job->kind = job->kind == TAKT_JOB_SWAP_OUT ? TAKT_JOB_OFFLOAD : TAKT_JOB_FETCH;
            job->lane = TAKT_LANE_COPY;
            job->subject = 0;
        }
    }
    rank->record_count = 0;
    rank->swap_written_bytes = rank->swap_read_bytes = rank->streamed_bytes = 0;
}

takt_status takt_pass_offload(const takt_step_plan *plan, takt_rank_plan *rank, takt_arena *arena,
                              takt_error *error)
{
    takt_step_plan level = *plan;
    level.rates.disk_latency = plan->rates.copy_latency;
    level.rates.disk_read = level.rates.disk_write = plan->rates.copy;
    takt_status status = takt_pass_swap(&level, rank, arena, error);
    if (status != TAKT_OK) {
        return status;
    }
    move_slots_to_host(rank, &plan->strategy);
    level.rates = plan->rates;
    level.strategy.swap_lead = takt_max32(plan->strategy.spill_lead, 1);
    level.strategy.swap_budget = NULL;
    return takt_pass_swap(&level, rank, arena, error);
}
