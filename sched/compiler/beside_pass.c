/* Fits a plan in beside the step whose state it reads. */
#include "sched/compiler/passes.h"

void takt_pass_share(takt_rank_plan *rank, const takt_rank_plan *step)
{
    rank->record_count = step->record_count;
    for (takt_buffer *slot = rank->buffers; slot < rank->buffers + rank->buffer_count; slot++) {
        if (slot->region == TAKT_REGION_DISK) {
            slot->tag = slot->home ? slot->home->tag : rank->record_count;
            rank->record_count += slot->home ? 0 : takt_tile_count(slot->bytes);
        }
    }
    for (takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
        if (job->kind == TAKT_JOB_SWAP_OUT || job->kind == TAKT_JOB_SWAP_IN) {
            job->subject = rank->buffers[rank->touches[job->first_touch + 1].target].tag;
        }
    }
    for (unsigned region = 0; region < TAKT_REGION_COUNT; region++) {
        rank->state_bytes[region] = step->state_bytes[region];
    }
}
