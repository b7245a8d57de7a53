/* How every board cuts a collective among its members, so that all add in the same order. */
#ifndef TAKT_BOARD_PART_H
#define TAKT_BOARD_PART_H

#include "board/board.h"

typedef struct takt_part {
    uint64_t offset;
    uint64_t bytes;
} takt_part;

/* The first member's part is the largest, and later ones may be empty. */
static inline takt_part takt_part_of(const takt_board_job *job, uint32_t member)
{
    if (job->kind != TAKT_BOARD_ALL_REDUCE) {
        return (takt_part){member * job->bytes, job->bytes};
    }
    uint64_t size = takt_round_up(takt_divide_up(job->bytes, job->group->size), TAKT_CACHE_LINE);
    uint64_t offset = takt_min(member * size, job->bytes);
    return (takt_part){offset, takt_min(size, job->bytes - offset)};
}

#endif
